"""From a user's table to a predictor's results, a batch of rows at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.expected.averaged import Unanswered
from hiddenwood_adapters.labels import refusal_at
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.gaps import Reading, Unknown
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.unseen import encoded

_CELLS_A_BATCH, _MOST_ROWS, _FEWEST_ROWS_A_THREAD = 2**20, 16384, 256

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_batches(
    predictor: Predictor,
    function: Callable[[Predictor, Floats], Floats],
    X: Any,
    n_jobs: int | None,
    unknown: Unknown = None,
    strict: bool = False,
) -> Floats:
    """Apply `function` batch by batch, so that working memory does not grow with the rows.

    It gets the predictor for some rows of the matrix, and those rows.
    """
    reading = Reading.of(predictor.columns, X, unknown)
    reading.check_columns(strict=strict)
    frame = reading.frame

    def work(part: slice) -> Floats:
        with placing(frame, range(part.start, part.stop)):
            following, values = encoded(predictor, frame.rows(part), reading.places, strict=strict)
        found, order = [], []
        for own, rows in following.by_unknown(values, reading.unknown[part]):
            with placing(frame, rows + part.start):
                found.append(function(own, values if len(rows) == len(values) else values[rows]))
            order.append(rows)
        if len(found) == 1:
            return found[0]
        return np.concatenate(found)[np.argsort(np.concatenate(order))]

    n_threads = min(count_threads(n_jobs), frame.n_rows // _FEWEST_ROWS_A_THREAD)
    largest = min(_MOST_ROWS, _CELLS_A_BATCH // len(predictor.columns) + 1)
    n_parts = max(1, n_threads) * -(-frame.n_rows // (largest * max(1, n_threads)))
    parts = batches(frame.n_rows, -(-frame.n_rows // max(1, n_parts)))
    results = list(in_threads(work, parts, n_threads))
    return results[0] if len(results) == 1 else np.concatenate(results)


@contextmanager
def placing(frame: Frame, rows: Sequence[int] | Ints) -> Iterator[None]:
    """A block that works on some rows of a table, and names the one that a model fails on."""
    try:
        yield
    except Unanswered as error:
        raise refusal_at(frame.native, int(rows[error.place]), str(error)) from error.__cause__
    except InputError as error:
        if error.row and getattr(getattr(frame.native, "index", None), "name", None) != "row":
            error.row = int(rows[error.row - 1]) + 1  # it was counted within those rows
        raise


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> Iterator[Result]:
    if n_threads <= 1:
        yield from map(work, tasks)
        return
    # A pool for each call: one that outlived the call would be dead after a fork.
    with ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(work, tasks)


def count_threads(n_jobs: int | None) -> int:
    """As in scikit-learn: None is 1, and -1 is every processor."""
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, int) and n_jobs < 0:
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        return max(1, (usable or 1) + 1 + n_jobs)
    return check_count("n_jobs", n_jobs)
