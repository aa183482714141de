"""Cells that say something about their value without giving it: ranges and sets, also as text."""

import math
import re
from collections.abc import Set
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError
from hiddenwood.ranges import Range
from hiddenwood_adapters.labels import LIKE_THOUSANDS

# What is known of a cell's value in the matrix: that it lies in a range, or is one of a set.
Known: TypeAlias = Range | frozenset[float]
# By a column of the matrix and what is known, the rows that have such a cell.
PartlyKnown: TypeAlias = dict[tuple[int, Known], list[int]]

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+|inf)(?:[eE][-+]?\d+)?"
# Each spelling of a range. An end that is `open` does not belong to it.
_RANGES = [
    re.compile(pattern)
    for pattern in (
        rf"(?:(?P<open_high><)|<=|≤) *(?P<high>{_NUMBER})",
        rf"(?:(?P<open_low>>)|>=|≥) *(?P<low>{_NUMBER})",
        rf"(?P<low>{_NUMBER}) *\+",
        rf"(?P<low>{_NUMBER}) *[-–] *(?P<high>{_NUMBER})",
        rf"(?:(?P<open_low>\()|\[)(?P<low>{_NUMBER}), *(?P<high>{_NUMBER})(?:(?P<open_high>\))|\])",
    )
]


def knowledge_in(cell: Any, *, ranges: bool = True) -> Range | frozenset[Any] | None:
    """The range or the set that a cell holds or spells, if any. `ranges` allows their texts.

    >>> knowledge_in("40-49"), knowledge_in("≤0.3"), sorted(knowledge_in("north | east"))
    (Range(40.0, 49.0), Range(None, 0.3), ['east', 'north'])
    """
    if isinstance(cell, Range):
        return cell
    if isinstance(cell, Set):
        if not cell:
            raise InputError("is an empty set, which leaves no value.")
        return frozenset(cell)
    if type(cell).__name__ == "Interval":  # This is pandas' own.
        cell = str(cell)
    if not isinstance(cell, str):
        return None
    text = cell.strip()
    if spells_a_set(text):
        members = text[1:-1].split(",") if text.startswith("{") else text.split("|")
        return frozenset(member.strip(" '\"") for member in members)
    try:
        found = _range_in(text) if ranges else None
    except InputError as error:
        raise InputError(f"is no range. {error.reason}") from None
    if found is not None and (doubtful := LIKE_THOUSANDS.search(text)):
        number = doubtful[0]
        raise InputError(
            f"is ambiguous. Write {number} as {float(number):g} or {number.replace('.', '')}, or "
            "give the file itself, and name its decimal mark with decimal= or --decimal."
        )
    return found


def spells_a_set(text: str) -> bool:
    """Whether a text has members with bars between, or in braces as Python prints them."""
    return "|" in text or (text.startswith("{") and text.endswith("}"))


def as_typed(numbers: Floats) -> Floats:
    """The numbers, with each float32 as the decimal that it stands for.

    >>> as_typed(np.array([np.float32(0.3), 1 / 3])).tolist()
    [0.3, 0.3333333333333333]
    """
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    return np.where(single == numbers, single.astype(str).astype(np.float64), numbers)


def _range_in(text: str) -> Range | None:
    for pattern in _RANGES:
        if found := pattern.fullmatch(text):
            parts = found.groupdict()
            low, high = float(parts.get("low", "-inf")), float(parts.get("high", "inf"))
            if parts.get("open_low") and math.isfinite(low):
                low = math.nextafter(low, math.inf)
            if parts.get("open_high") and math.isfinite(high):
                high = math.nextafter(high, -math.inf)
            return Range(low, high)
    return Range.from_text(text)


def cells_of(partly: PartlyKnown, shape: tuple[int, ...]) -> Bools:
    """(rows, columns): a mask of the partly known cells."""
    is_partial = np.zeros(shape, dtype=bool)
    for (column, _), rows in partly.items():
        is_partial[rows, column] = True
    return is_partial
