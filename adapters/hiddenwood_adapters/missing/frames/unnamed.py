"""Stand-ins for the categories that a saved model does not name."""

from collections.abc import Collection, Sequence
from itertools import count
from typing import Any


def with_stand_ins(categories: Sequence[Any], hidden: Collection[int]) -> tuple[Any, ...]:
    """The categories, with a made-up one of the same type at each of the places `hidden`.

    >>> with_stand_ins(["Ann", "Bob", "Cy"], [0, 2]), with_stand_ins([-1, 7], [1])
    (('<unnamed 1>', 'Bob', '<unnamed 2>'), (-1, -2))
    """
    taken, renamed = set(categories), list(categories)
    are_numbers = all(isinstance(each, int | float) for each in categories)
    made_up = (-number if are_numbers else f"<unnamed {number}>" for number in count(1))
    unused = (each for each in made_up if each not in taken)
    for place in hidden:
        renamed[place] = next(unused)
    return tuple(renamed)
