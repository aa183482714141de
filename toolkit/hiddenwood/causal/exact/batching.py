"""Gathering the experiments of many pieces of work into one round.

A piece of work is a generator that yields settings and is sent their answers. That lets many
nodes be learned side by side, each written as if it were alone.
"""

from collections.abc import Callable, Generator, Iterable
from typing import TypeAlias, TypeVar

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints

Result = TypeVar("Result")
Work: TypeAlias = Generator[Ints, Floats, Result]


def run_together(
    works: Iterable[Work[None]], ask: Callable[[Ints], Floats], is_new: Callable[[Ints], Bools]
) -> None:
    """Advance all works, with one call of `ask` for all that are waiting for new answers."""

    def advanced(work: Work[None], request: Ints) -> tuple[Work[None], Ints] | None:
        try:
            while not is_new(request).any():
                request = work.send(ask(request))
        except StopIteration:
            return None
        return work, request

    waiting = [(work, request) for work in works if (request := next(work, None)) is not None]
    while waiting := [step for pair in waiting if (step := advanced(*pair))]:
        ask(np.concatenate([request for _, request in waiting]))
