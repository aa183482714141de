"""The rare categories whose names a saved model leaves out, such as those of people.

Each gets a made-up *stand-in* for a name. `saving/privacy.py` chooses them. A short checksum of the
real name lets the loaded model tell such a category from a misspelling.
"""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from hiddenwood_adapters.labels import spelling

# One in this many other values has the checksum of an unnamed category. So a checksum catches a
# misspelling, but is too short to give the name back.
_SELECTIVITY = 1024


@dataclass(frozen=True)
class Unnamed:
    """Some categories of one column, which the model does not tell apart."""

    places: Sequence[int]  # among the column's categories
    # Checksums of their names. None are needed if the model answers any new category as it does
    # these, since it then makes no difference whether a value is among them.
    checksums: Sequence[int] = ()

    @classmethod
    def with_checksums(cls, categories: Sequence[Any], places: Sequence[int]) -> "Unnamed":
        checksums = {_checksum(categories[place], len(places)) for place in places}
        return cls(places, sorted(checksums))

    def __contains__(self, value: Any) -> bool:
        """Whether a value has the checksum of one of these categories."""
        return _checksum(value, len(self.places)) in self._checksums

    @cached_property
    def _checksums(self) -> frozenset[int]:
        return frozenset(self.checksums)


def _checksum(value: Any, n_unnamed: int) -> int:
    return zlib.crc32(spelling(value).encode(errors="replace")) % (_SELECTIVITY * n_unnamed - 1)


def made_up(categories: Sequence[Any]) -> Any:
    """A category of the same type as these, which is none of them."""
    return with_stand_ins([*categories, categories[0]], [len(categories)])[-1]


def with_stand_ins(categories: Sequence[Any], hidden: Collection[int]) -> tuple[Any, ...]:
    """The categories, with a made-up one of the same type at each of the places `hidden`.

    >>> with_stand_ins(["Ann", "Bob", "Cy"], [0, 2]), with_stand_ins([-1, 7], [1])
    (('<unnamed 1>', 'Bob', '<unnamed 2>'), (-1, -2))
    """
    taken, renamed = set(categories), list(categories)
    are_numbers = all(isinstance(each, int | float) for each in categories)
    numbered = (-number if are_numbers else f"<unnamed {number}>" for number in count(1))
    unused = (each for each in numbered if each not in taken)
    for place in hidden:
        renamed[place] = next(unused)
    return tuple(renamed)
