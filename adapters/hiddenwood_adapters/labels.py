"""Matching the values in users' tables to known labels: states, categories or classes."""

import math
import re
import unicodedata
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from decimal import Context, Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Ints
from hiddenwood.errors import InputError, listing

NO_MATCH = -2
_MOST_FAULTS = 100  # in one message
FLOAT_EXACT = 2**53  # from here on, a float cannot tell whole numbers apart
SPREADSHEET_DIGITS = 15  # that a spreadsheet keeps of a number
_SHOWN_DIGITS = 6  # the fewest that it writes to CSV, unless a cell's format asks for fewer
FEW_ROWS = 100  # below this, grouping equal values first costs more than it saves
GAP_SPELLINGS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})


class Labels:
    """Finds a value among labels by equality, by its text, or as a spreadsheet retypes it.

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
        """With `spelled_gaps`, a text such as "n/a" that is no label is a gap.

        With `rounded`, a fraction may have lost its last digits: 0.333333333 is a third.
        """
        self._labels, self._any_case, self._spelled_gaps = labels, any_case, spelled_gaps
        self._may_be_rounded = rounded
        self._exact = {label: code for code, label in enumerate(labels)}

    @cached_property
    def _looser(self) -> list[tuple[Callable[[Any], Hashable], dict[Hashable, int]]]:
        """Ever looser ways to compare. A key that two labels share matches neither."""
        lookups = []
        keys: tuple[Callable[[Any], Hashable], ...] = (str, _retyped, _as_truth)
        for key in (*keys, _folded) if self._any_case else keys:
            lookup: dict[Hashable, int] = {}
            for code, label in enumerate(self._labels):
                lookup[key(label)] = NO_MATCH if key(label) in lookup else code
            lookups.append((key, lookup))
        return lookups

    @cached_property
    def _rounded(self) -> dict[float, int]:
        """A long id in a column of floats has lost its last digits, and may fit several labels."""
        lookup: dict[float, int] = {}
        for code, label in enumerate(self._labels):
            if isinstance(number := _retyped(label), Decimal):
                lookup[float(number)] = NO_MATCH if float(number) in lookup else code
        return lookup

    @cached_property
    def _percentages(self) -> dict[Decimal, int]:
        lookup: dict[Decimal, int] = {}
        for code, label in enumerate(self._labels):
            if (number := _percentage(label)) is not None:
                lookup[number] = NO_MATCH if number in lookup else code
        return lookup

    def _as_percentage(self, value: Any) -> int:
        """A workbook holds a typed 5% as 0.05. Where 0.05% is a label too, that may mean either."""
        if (number := _percentage(value)) is not None:
            return self._percentages.get(number, NO_MATCH)
        share, known = _retyped(value), self._percentages
        if share and share in known:
            return NO_MATCH
        return next((code for number, code in known.items() if number / 100 == share), NO_MATCH)

    def _before_rounding(self, value: Any) -> int:
        """The one label that gives `value` when it is rounded to as many digits."""
        if not isinstance(shown := _retyped(value), Decimal) or not math.isfinite(float(shown)):
            return NO_MATCH
        number, last_digit = float(shown), 10.0 ** min(int(shown.as_tuple().exponent), 0)
        slack = min(last_digit, abs(number) * 10.0 ** (1 - _SHOWN_DIGITS)) / 2
        slack += abs(number) * 10.0 ** (1 - SPREADSHEET_DIGITS)
        near = [
            code
            for label, code in self._rounded.items()
            if abs(label - number) <= slack and not (label.is_integer() and number.is_integer())
        ]
        return near[0] if len(near) == 1 else NO_MATCH

    def code(self, value: Any) -> int:
        """The position of the label that `value` matches, or `GAP`, or `NO_MATCH`."""
        if isinstance(value, float) and FLOAT_EXACT <= abs(value) < math.inf:
            return self._rounded.get(value, NO_MATCH)
        try:
            return self._exact[value]
        except TypeError:
            return NO_MATCH
        except KeyError:
            if _is_null(value):
                return GAP
        for key, lookup in self._looser:
            if key(value) in lookup:
                return lookup[key(value)]
        is_gap = self._spelled_gaps and str(value).strip().lower() in GAP_SPELLINGS
        code = GAP if is_gap else self._as_percentage(value)
        return self._before_rounding(value) if code == NO_MATCH and self._may_be_rounded else code

    def codes(self, values: Any) -> Ints:
        """`code` for each value of a column."""
        if len(values) <= FEW_ROWS and hasattr(values, "tolist"):
            return np.array([self.code(value) for value in values.tolist()], dtype=np.intp)
        if isinstance(values, np.ndarray) and values.dtype.kind in "biufU":
            distinct, positions = np.unique(values, return_inverse=True)
        else:
            import pandas as pd

            column = values if hasattr(values, "dtype") else np.array(values, dtype=object)
            try:
                positions, distinct = pd.factorize(column)
            except TypeError:  # a cell holds a list or the like
                positions, distinct = np.arange(len(column)), column
        found: Ints = np.array([*map(self.code, distinct.tolist()), GAP])[positions]
        return found


def aligned(values: Any, table: Any, what: str | None) -> Any:
    """`values` in the order of the table's rows, if both are indexed by the same labels.

    Where one index only counts 0, 1, 2, it may or may not be meant as labels, so `what` is refused.
    """
    if not (hasattr(values, "iloc") and hasattr(table, "iloc")):
        return values
    own, wanted = values.index, table.index
    if own.equals(wanted) or len(own) != len(wanted) or own.nlevels != wanted.nlevels:
        return values
    if not (own.isin(wanted).all() and wanted.isin(own).all()):
        return values
    if not (own.is_unique and wanted.is_unique):
        raise InputError(
            f"The index of {what or 'the answers'} is the table's in another order, and repeats "
            "labels. Give unique labels, or an array."
        )
    if what and any(each.tolist() == list(range(len(own))) for each in (own, wanted)):
        raise InputError(
            f"The index of {what} is the table's in another order, and one of the two only counts "
            "its rows. To match rows by position, pass .to_numpy(). To match them by the index, "
            "pass .loc[table.index]."
        )
    return values.iloc[own.get_indexer(wanted)]


def unused_name(name: str, taken: Container[Any]) -> str:
    """For a column that we add beside the user's.

    >>> unused_name("kind", ["kind", "kind_"])
    'kind__'
    """
    while name in taken:
        name += "_"
    return name


def place_of(table: Any, row: int) -> tuple[str, int]:
    """A row's line if the table came from a file, and else its number: ``("line", 7)``."""
    index = getattr(table, "index", None)
    name = getattr(index, "name", None)
    if index is not None and name in ("line", "row") and index.dtype.kind == "i":
        return name, int(index[row])
    return "row", row + 1


def refusal_at(table: Any, row: int, reason: str) -> InputError:
    error = InputError(reason)
    setattr(error, *place_of(table, row))
    return error


def refusal_of(table: Any, faults: Sequence[tuple[int, str]]) -> InputError:
    """One refusal for many (row, reason), so that all can be mended at once."""
    (row, first), *others = sorted(faults, key=lambda fault: fault[0])
    lines = [
        "Also {} {}: {}".format(*place_of(table, at), why) for at, why in others[:_MOST_FAULTS]
    ]
    if len(others) > _MOST_FAULTS:
        lines.append(f"And {len(others) - _MOST_FAULTS:,} more.")
    return refusal_at(table, row, "\n".join([first, *lines]))


def spelling(value: Any, digits: int = 28) -> str:
    """One text for the ways in which a label may be typed. A fraction is rounded to `digits`.

    >>> spelling(" Yes"), spelling("12.0") == spelling(12)
    ('yes', True)
    """
    retyped = _retyped(value)
    if not isinstance(retyped, Decimal):
        return str(_folded(retyped))
    is_whole = retyped == retyped.to_integral_value()
    return str(retyped.normalize(None if is_whole else Context(digits, traps=[])))


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _retyped(value: Any) -> Hashable:
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def _folded(value: Any) -> Hashable:
    return unicodedata.normalize("NFC", str(value)).strip().casefold()


def _as_truth(value: Any) -> Hashable:
    retyped = _retyped(value)
    return {"true": 1, "false": 0}.get(retyped, retyped) if isinstance(retyped, str) else retyped


def _percentage(value: Any) -> Decimal | None:
    found = re.fullmatch(r"([+-]?[0-9]{1,9}(?:[.,][0-9]{1,15})?)\s*%", str(value).strip())
    return Decimal(found[1].replace(",", ".")) if found else None


def near_misses(wanted: Iterable[Any], columns: Iterable[Any]) -> str:
    """The end of a refusal: the columns that differ from wanted ones by case or spaces alone."""
    folded = set(map(_folded, wanted))
    near = [column for column in columns if _folded(column) in folded]
    return f" The table has {listing(near)}, but a name must match exactly." if near else ""
