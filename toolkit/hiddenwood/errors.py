"""The errors and the warning that hiddenwood raises, and help in wording them."""

import difflib
import numbers
import warnings
from collections.abc import Iterable
from inspect import currentframe
from types import FrameType
from typing import Any

_PACKAGES = ("hiddenwood", "hiddenwood_adapters", "hiddenwood_experiments")


class HiddenwoodError(Exception):
    """The base of every error that hiddenwood raises."""


class InputError(HiddenwoodError, ValueError):
    """A file, name, setting, outcome or option was refused.

    Attributes
    ----------
    reason : str
        The message without its place.
    file : str or None
        The file at fault.
    line, row : int or None
        The line of that file; or else the row of a table. Both count from 1.
    """

    def __init__(
        self,
        *args: object,
        file: str | None = None,
        line: int | None = None,
        row: int | None = None,
    ) -> None:
        super().__init__(*args)
        self.reason, self.file, self.line, self.row = super().__str__(), file, line, row

    def __str__(self) -> str:
        parts = self.file, self.line and f"line {self.line}", self.row and f"row {self.row}"
        place = ", ".join(part for part in parts if part)
        return f"{place}: {self.reason}" if place else self.reason


class OracleError(HiddenwoodError):
    """An oracle failed or gave an unusable answer.

    Attributes
    ----------
    log : pandas.DataFrame
        Every answer obtained so far. Pass it to ``fit(..., known=error.log)`` to go on.
    is_resumable : bool
        False if a setting got two different answers. Then the log is nothing to go on from.
    """

    def __init__(self, message: str, log: Any = None, *, is_resumable: bool = True) -> None:
        super().__init__(message)
        self.log, self.is_resumable = log, is_resumable


class HiddenwoodWarning(UserWarning):
    """A result stands, with a caveat that the user should read."""


def warn(message: str) -> None:
    """Warn, and point at the user's own line of code, however deep this call is."""
    frame: FrameType | None = currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HiddenwoodWarning, stacklevel=level)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, quoted and cut short.

    >>> listing("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    shown = [repr(name.item() if hasattr(name, "item") else name)[:80] for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown_name(kind: str, name: object, known: Iterable[object], most: int = 8) -> InputError:
    """The refusal of a name, with the nearest known one or a list of them."""
    names = [str(each) for each in known]
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {listing(names, most)}."
    return InputError(f"There is no {kind} {name!r}. {hint}")


def check_count(name: str, value: object, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def check_share(name: str, value: object, *, zero: bool = False) -> float:
    """`value` as a float, if it lies strictly between 0 and 1 (or is 0, where `zero` allows)."""
    if isinstance(value, numbers.Real) and (0 < float(value) < 1 or (zero and value == 0)):
        return float(value)
    span = "at least 0 and below 1" if zero else "between 0 and 1"
    raise InputError(f"{name} must be a number {span}; got {value!r}.")
