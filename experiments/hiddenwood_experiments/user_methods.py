"""Choosing a reproduction's methods, and checking what a user's own methods return."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, unknown_name


@dataclass(frozen=True)
class Added:
    """A method that a user adds to a comparison.

    It takes a problem, such as training data, and returns a function that predicts.
    """

    name: str
    method: Callable[[Any], Callable[[Any], Any]] = field(repr=False)

    def predictor(self, problem: object) -> Callable[[Any], Any]:
        predict = self.method(problem)
        if not callable(predict):
            raise InputError(
                f"The method {self.name!r} must return a function that predicts, such as a fitted "
                f"model's own; got a {type(predict).__name__}."
            )
        return predict

    def checked(self, predicted: Any, shape: tuple[int, ...]) -> Floats:
        """The method's predictions, which must be finite numbers of this shape."""
        try:
            values = np.asarray(predicted, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The method {self.name!r} must predict numbers: {error}.") from error
        if values.shape != shape:
            raise InputError(
                f"The method {self.name!r} predicted shape {values.shape}, not {shape}."
            )
        if not np.isfinite(values).all():
            raise InputError(f"The method {self.name!r} predicted NaN or infinity.")
        return values


def choose_methods(
    known: Collection[str], methods: Sequence[str] | None, add: Mapping[str, Any] | None
) -> tuple[list[str], list[Added]]:
    """The built-in methods to run, by default all, and the user's own."""
    chosen = known if methods is None else methods
    if isinstance(chosen, str):
        chosen = [chosen]
    for name in chosen:
        if name not in known:
            raise unknown_name("method", name, known, most=len(known))
    if not isinstance(add, Mapping | None):
        raise InputError(f"add must map names to functions; got {add!r:.80}.")
    added = [Added(str(name), method) for name, method in (add or {}).items()]
    for each in added:
        if each.name in known:
            raise InputError(f"{each.name!r} is a built-in method. Give yours another name.")
        if not callable(each.method):
            raise InputError(f"The method {each.name!r} must be a function.")
    if not chosen and not added:
        raise InputError("There is no method to run.")
    return list(dict.fromkeys(chosen)), added
