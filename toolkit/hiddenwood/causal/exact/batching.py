"""Gathering the experiments of many pieces of work into one round.

A piece of work is a generator that yields settings and is sent their answers. That lets many
nodes be learned side by side, each written as if it were alone.
"""

from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import TypeAlias, TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.answers import AnswerLog

Returned = TypeVar("Returned")
Work: TypeAlias = Generator[Ints, Floats, Returned]


def run_together(works: Iterable[Work[None]], log: AnswerLog, kind: str) -> None:
    """Advance each work as far as known answers take it. Then ask what all of them wait for."""
    started = ((work, next(work, None)) for work in works)
    waiting = {work: request for work, request in started if request is not None}
    while waiting:
        advancing, waiting = waiting, {}
        for work, request in advancing.items():
            with suppress(StopIteration):  # A work that has ended waits for nothing.
                while log.knows(request):
                    request = work.send(log.ask(request, kind))
                waiting[work] = request
        if waiting:
            log.ask(np.concatenate([*waiting.values()]), kind)
