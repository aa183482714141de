"""All that an expected model predicts with, and its way from a user's table to results."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import check_count
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_unseen

PRECISIONS: dict[str, type] = {"single": np.float32, "double": np.float64}
_CELLS_A_BATCH, _MOST_ROWS, _FEWEST_ROWS_A_THREAD = 2**20, 16384, 256


@dataclass(frozen=True)
class Origin:
    """What is kept about the source model, besides its trees. `Imported` explains the fields."""

    classes: Any  # an array, or None for a regressor
    learning_rate: float | None
    score_scale: float
    fingerprint: str
    threshold: float | None
    aim: str | None

    def choose(self, chances: Floats) -> Ints:
        """The place of the class that the model predicts, for each row of chances."""
        if self.threshold is None:
            return np.asarray(chances.argmax(axis=1))
        return (chances[:, 1] > self.threshold).astype(np.intp)


@dataclass(frozen=True)
class Predictor:
    """What a saved model holds: plain arrays, and nothing of the source library."""

    expectation: Expectation
    density: TableDensity
    origin: Origin
    refitted: tuple[str, float] = ("none", 0.0)  # the method that made the leaves, and its l2

    @property
    def columns(self) -> Columns:
        return self.density.columns

    def with_leaves(self, values: Floats, method: str, l2: float) -> "Predictor":
        if method == "none":
            return self
        return replace(
            self, expectation=self.expectation.with_values(values), refitted=(method, l2)
        )

    def with_classes(self, classes: Any) -> "Predictor":
        return replace(self, origin=replace(self.origin, classes=classes))

    def rows(self, values: Floats) -> Rows:
        """Rows of the columns' matrix, whose one-hot blocks this settles in place."""
        variables = self.density.variables
        if np.isnan(values).any():
            bins = variables.settle(values)
        else:  # nothing will be drawn, so any bins do
            bins = np.zeros((len(values), len(variables.bins)), dtype=np.int32)
        return Rows(intervals(values, self.expectation.forest.edges), bins)

    def map(self, function: Callable[[Rows], Floats], X: Any, n_jobs: int | None) -> Floats:
        """Apply `function` batch by batch, so that working memory does not grow with the rows."""
        frame, columns = self.columns.frame(X), self.columns
        places = columns.match(frame)
        unseen: Unseen = {}

        def work(part: slice) -> Floats:
            return function(self.rows(columns.encode(frame.rows(part), places, unseen)))

        n_threads = min(count_threads(n_jobs), frame.n_rows // _FEWEST_ROWS_A_THREAD)
        largest = min(_MOST_ROWS, _CELLS_A_BATCH // len(columns) + 1)
        n_parts = max(1, n_threads) * -(-frame.n_rows // (largest * max(1, n_threads)))
        parts = batches(frame.n_rows, -(-frame.n_rows // max(1, n_parts)))
        if n_threads > 1:
            # A pool for each call: one that outlived the call would be dead after a fork.
            with ThreadPoolExecutor(n_threads) as pool:
                results = list(pool.map(work, parts))
        else:
            results = list(map(work, parts))
        warn_of_unseen(unseen)
        return results[0] if len(results) == 1 else np.concatenate(results)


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
