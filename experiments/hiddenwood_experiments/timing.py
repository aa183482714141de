"""Measuring the time and memory of our code beside a peer's."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

# Quick calls are repeated beyond `repeats`, up to either of these, since their times are noisy.
_SECONDS, _MOST_REPEATS = 1.0, 200


def seconds(*calls: Callable[[], object], repeats: int) -> list[float]:
    """The least time of each call. They take turns, so a busy machine slows them alike.

    Each runs at least `repeats` times.
    """
    least, started = [float("inf")] * len(calls), time.perf_counter()
    for turn in range(_MOST_REPEATS):
        if turn >= repeats and time.perf_counter() - started > _SECONDS:
            break
        for place, call in enumerate(calls):
            before = time.perf_counter()
            call()
            least[place] = min(least[place], time.perf_counter() - before)
    return least


def peak_megabytes(call: Callable[[], object]) -> float:
    """The most that Python, numpy and numba hold at once during a call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def compared(
    work: str,
    data: str,
    ours: Callable[[], object],
    peer: str,
    theirs: Callable[[], object],
    *,
    repeats: int = 3,
    memory: bool = True,
) -> dict[str, Any]:
    """A row of results: our time for some `work` on some `data`, and its ratio to the peer's."""
    own, other = seconds(ours, theirs, repeats=repeats)
    about = {"work": work, "data": data, "against": peer, "seconds": own, "ratio": own / other}
    return about | ({"peak MB": peak_megabytes(ours)} if memory else {})
