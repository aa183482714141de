"""A copy of a user's object that stays pickled until it is needed."""

import pickle
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Snapshot:
    """An object as it was, whatever happens to it later.

    A process that receives a snapshot need not import the object's libraries. That saves time, and
    unpickling a booster after a fork can hang.
    """

    pickled: bytes

    @classmethod
    def of(cls, value: Any) -> "Snapshot | None":
        """None for an object that cannot be pickled, such as a step that holds a connection."""
        import cloudpickle

        try:
            return cls(cloudpickle.dumps(value))
        except (pickle.PicklingError, TypeError, AttributeError):
            return None

    def restore(self) -> Any:
        """A new copy of the object."""
        return pickle.loads(self.pickled)
