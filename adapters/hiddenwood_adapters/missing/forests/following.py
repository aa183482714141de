"""Taking a value that the import never tried through the model's own steps, when a row has one.

New text, a category that only a step's own code knows, or a day far ahead cannot be tried in
advance. So a model from `expect` keeps a copy of its steps. A saved model does not.
"""

import pickle
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.forests.binding import Binding

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.forests.preprocessing import Preprocessor

_TURNS = threading.Lock()  # nothing says that the user's steps are safe in several threads


@dataclass(frozen=True)
class Steps:
    """A `Preprocessor` as it was at the import, so that training the pipeline again is harmless.

    It stays pickled until a row needs it, which spares a worker the import of its libraries.
    """

    pickled: bytes
    typical: Floats  # (columns,): a row that the steps take

    @classmethod
    def of(cls, preprocessor: "Preprocessor", typical: Floats) -> "Steps | None":
        """None for steps that cannot be copied, as when one holds a connection."""
        import cloudpickle

        with suppress(pickle.PicklingError, TypeError, AttributeError):
            return cls(cloudpickle.dumps(preprocessor), typical)
        return None

    def features(self, column: int, new: Sequence[Any]) -> Floats:
        with _TURNS:
            return self._preprocessor.features_with(self.typical, {column: new})

    @cached_property
    def _preprocessor(self) -> "Preprocessor":
        preprocessor: Preprocessor = pickle.loads(self.pickled)
        return preprocessor

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Steps, (self.pickled, self.typical)


@dataclass(frozen=True)
class Follower:
    steps: Steps
    binding: Binding
