"""Matching the values in users' tables to known labels: states, categories or classes.

A value seldom comes back as it was given out. A spreadsheet turns "true" into TRUE and "5%" into
0.05, and pandas turns 1 into 1.0 beside a missing value. Both wings undo such changes here.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from decimal import Context, Decimal, InvalidOperation
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Ints
from hiddenwood.errors import listing

NO_MATCH = -2  # the code of a value that is neither a label nor a gap
FLOAT_EXACT = 2**53  # From here on, a float cannot tell neighbouring whole numbers apart.
SPREADSHEET_DIGITS = 15  # Excel keeps this many significant digits of a number.
_FEWEST_DIGITS = 6  # It writes at least this many to CSV, so 0.3 is not a rounded third.
FEW_ROWS = 100  # Up to this length, a loop in Python is quicker than a call of pandas.
# Such a number, as in ">1.000" or "2.500-5.000", has a zero that a fraction would not need.
LIKE_THOUSANDS = re.compile(r"(?<![0-9.])([1-9][0-9]{0,2}\.[0-9]{2})0(?![0-9eE])")
GAP_SPELLINGS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})


class Labels:
    """Gives each value a *code*: the position of its label, or `GAP`, or `NO_MATCH`.

    Parameters
    ----------
    labels : list
    any_case : bool
        Whether "YES" matches "yes".
    spelled_gaps : bool
        Whether a text such as "n/a" is a gap, if it is no label.
    rounded : bool
        Whether a fraction may have lost its last digits, so that 0.333333333 matches a third.

    Examples
    --------
    >>> Labels(["0", "1", "true"]).codes([1.0, "TRUE", None, "N/A", "2"]).tolist()
    [1, 2, -1, -1, -2]
    """

    def __init__(
        self,
        labels: Sequence[Any],
        *,
        any_case: bool = False,
        spelled_gaps: bool = True,
        rounded: bool = False,
    ) -> None:
        self._labels, self._spelled_gaps, self._rounded = labels, spelled_gaps, rounded
        self._exact = {label: code for code, label in enumerate(labels)}
        # If a value equals no label, the two are compared by these keys, from strict to loose.
        self._keys: list[Callable[[Any], Hashable]] = [str, _retyped, _truth_as_number]
        if any_case:
            self._keys.append(_folded)
        self._lookups: dict[Callable[[Any], Hashable], dict[Any, int]] = {}

    def code(self, value: Any) -> int:
        """The code of one value."""
        if isinstance(value, float) and FLOAT_EXACT <= abs(value) < math.inf:
            # A long id in a column of floats has lost its last digits, and may fit several labels.
            return self._by(_as_float).get(value, NO_MATCH)
        try:
            return self._exact[value]
        except TypeError:  # The cell holds a list or the like.
            return NO_MATCH
        except KeyError:
            if _is_null(value):
                return GAP
        for key in self._keys:
            if key(value) in self._by(key):
                return self._by(key)[key(value)]
        if self._spelled_gaps and str(value).strip().lower() in GAP_SPELLINGS:
            return GAP
        code = self._code_of_percentage(value)
        return self._code_of_rounded(value) if code == NO_MATCH and self._rounded else code

    def codes(self, values: Any) -> Ints:
        """The code of each value in a column. In a long one, equal values are looked up once."""
        if len(values) <= FEW_ROWS and hasattr(values, "tolist"):
            return np.array([self.code(value) for value in values.tolist()], dtype=np.intp)
        import pandas as pd

        column = values if hasattr(values, "dtype") else np.array(values, dtype=object)
        try:
            positions, distinct = pd.factorize(column)
        except (TypeError, ValueError):  # A cell holds a list, or the bytes are swapped.
            positions, distinct = np.arange(len(column)), column
        # pandas gives a null the position -1, which picks the `GAP` at the end.
        found: Ints = np.array([*map(self.code, distinct.tolist()), GAP])[positions]
        return found

    def _by(self, key: Callable[[Any], Hashable]) -> dict[Any, int]:
        """The labels' codes by their `key`. A key that two labels share matches neither."""
        if key not in self._lookups:
            lookup: dict[Any, int] = {}
            for code, own in enumerate(map(key, self._labels)):
                if own is not None:
                    lookup[own] = NO_MATCH if own in lookup else code
            self._lookups[key] = lookup
        return self._lookups[key]

    def _code_of_percentage(self, value: Any) -> int:
        """The code of the label "5%" for "5,0 %", or for the 0.05 that a workbook makes of it."""
        by_share, share = self._by(_share), _share(value)
        if share is None:
            share = _retyped(value)
            if share and share in self._by(_percentage):  # The 0.05 could also mean "0.05%".
                return NO_MATCH
        return by_share.get(share, NO_MATCH)

    def _code_of_rounded(self, value: Any) -> int:
        """The code of the one label that gives `value` when it is rounded to as many digits."""
        shown = _retyped(value)
        if not isinstance(shown, Decimal) or not math.isfinite(number := float(shown)):
            return NO_MATCH
        last_digit = 10.0 ** min(int(shown.as_tuple().exponent), 0)
        slack = min(last_digit, abs(number) * 10.0 ** (1 - _FEWEST_DIGITS)) / 2
        slack += abs(number) * 10.0 ** (1 - SPREADSHEET_DIGITS)
        near = [
            code
            for label, code in self._by(_as_float).items()
            if abs(label - number) <= slack and not (label.is_integer() and number.is_integer())
        ]
        return near[0] if len(near) == 1 else NO_MATCH


def spelling(value: Any, digits: int = 28) -> str:
    """One text for all the ways in which a value may be typed. A fraction is rounded to `digits`.

    >>> spelling(" Yes"), spelling("12.0") == spelling(12)
    ('yes', True)
    """
    retyped = _retyped(value)
    if not isinstance(retyped, Decimal):
        return _folded(retyped)
    is_whole = retyped == retyped.to_integral_value()
    return str(retyped.normalize(None if is_whole else Context(digits, traps=[])))


def near_misses(wanted: Iterable[Any], columns: Iterable[Any]) -> str:
    """A sentence for a refusal, on the columns that differ from wanted ones by case or spaces."""
    folded = set(map(_folded, wanted))
    near = [column for column in columns if _folded(column) in folded]
    return f" The table has {listing(near)}, but a name must match exactly." if near else ""


def unused_name(name: str, taken: Container[Any]) -> str:
    """A name for a column that we add, which matches none of the user's.

    >>> unused_name("kind", ["kind", "kind_"])
    'kind__'
    """
    while name in taken:
        name += "_"
    return name


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _retyped(value: Any) -> Any:
    """The value as a spreadsheet takes its text: a Decimal, "true", "false", or stripped text."""
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def _truth_as_number(value: Any) -> Any:
    retyped = _retyped(value)
    return {"true": 1, "false": 0}.get(retyped, retyped)


def _folded(value: Any) -> str:
    return unicodedata.normalize("NFC", str(value)).strip().casefold()


def _as_float(value: Any) -> float | None:
    retyped = _retyped(value)
    return float(retyped) if isinstance(retyped, Decimal) else None


def _percentage(value: Any) -> Decimal | None:
    """The number before a per cent sign."""
    found = re.fullmatch(r"([+-]?[0-9]{1,9}(?:[.,][0-9]{1,15})?)\s*%", str(value).strip())
    return Decimal(found[1].replace(",", ".")) if found else None


def _share(value: Any) -> Decimal | None:
    percentage = _percentage(value)
    return None if percentage is None else percentage / 100
