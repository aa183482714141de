"""All that an expected model predicts with, and its way from a user's table to results."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.expected.averaged import Unanswered
from hiddenwood.missing.expected.protocol import Completing
from hiddenwood_adapters.labels import refusal_at
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_unseen
from hiddenwood_adapters.missing.frames.frame import Frame

_CELLS_A_BATCH, _MOST_ROWS, _FEWEST_ROWS_A_THREAD = 2**20, 16384, 256

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Predictor(ABC):
    """What a saved model holds: a `TreePredictor`, or an `AveragingPredictor`."""

    density: TableDensity
    classes: Any  # an array, or None for a regressor
    threshold: float | None  # the chance above which it predicts the second of two classes
    expectation: Completing[Any]

    @abstractmethod
    def rows(self, values: Floats) -> Any:
        """Rows of the columns' matrix, whose one-hot blocks this settles in place."""

    @abstractmethod
    def scores(self, rows: Any) -> Floats:
        """The expected `decision_function`: (rows, scores)."""

    def outputs(self, rows: Any) -> Floats:
        """The expected values, or chances of the classes: (rows, outputs)."""
        return self.expectation.predict(rows)

    def choices(self, rows: Any) -> Ints:
        """The place of each row's class."""
        return self.choose(self.outputs(rows))

    def choose(self, chances: Floats) -> Ints:
        if self.threshold is None:
            return np.asarray(chances.argmax(axis=1))
        return (chances[:, 1] > self.threshold).astype(np.intp)

    def shares_as_scores(self, outputs: Floats) -> Floats:
        """For a model without margins: its outputs, or the lead of the second of two classes."""
        is_binary = self.classes is not None and len(self.classes) == 2
        return np.diff(outputs, axis=1) if is_binary else outputs

    @property
    def columns(self) -> Columns:
        return self.density.columns

    def map(self, function: Callable[[Any], Floats], X: Any, n_jobs: int | None) -> Floats:
        """Apply `function` batch by batch, so that working memory does not grow with the rows."""
        frame, columns = self.columns.frame(X), self.columns
        places = columns.match(frame)
        unseen: Unseen = {}

        def work(part: slice) -> Floats:
            with placing(frame, range(part.start, part.stop)):
                return function(self.rows(columns.encode(frame.rows(part), places, unseen)))

        n_threads = min(count_threads(n_jobs), frame.n_rows // _FEWEST_ROWS_A_THREAD)
        largest = min(_MOST_ROWS, _CELLS_A_BATCH // len(columns) + 1)
        n_parts = max(1, n_threads) * -(-frame.n_rows // (largest * max(1, n_threads)))
        parts = batches(frame.n_rows, -(-frame.n_rows // max(1, n_parts)))
        results = list(in_threads(work, parts, n_threads))
        warn_of_unseen(unseen)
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
