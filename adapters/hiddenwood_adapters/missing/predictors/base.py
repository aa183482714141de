"""All that an expected model predicts with, and its way from a user's table to results."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, batches
from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.expected.averaged import Unanswered
from hiddenwood.missing.expected.conformal import Calibration
from hiddenwood.missing.expected.correction import Correction
from hiddenwood.missing.expected.links import RANGES
from hiddenwood.missing.expected.protocol import Completing
from hiddenwood_adapters.labels import refusal_at
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_unseen
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.gaps import Reading, Unknown

_CELLS_A_BATCH, _MOST_ROWS, _FEWEST_ROWS_A_THREAD = 2**20, 16384, 256
_MOST_VARIANTS = 8  # kept ready, each with the tables of its own kernel

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Predictor(ABC):
    """What a saved model holds: a `TreePredictor`, or an `AveragingPredictor`."""

    density: TableDensity
    classes: Any  # an array, or None for a regressor
    threshold: float | None  # the chance above which it predicts the second of two classes
    expectation: Completing[Any]
    # The columns whose gaps are left to the model.
    kept: tuple[int, ...] = field(default=(), kw_only=True)
    # What `adapt` and `calibrate` learned. Of two corrections for a row, the later holds.
    corrections: tuple[Correction, ...] = field(default=(), kw_only=True)
    calibration: Calibration | None = field(default=None, kw_only=True)
    # Fingerprints of rows. They are not saved: a file must not tell who was among them.
    trained_on: Ints = field(default_factory=lambda: np.empty(0, np.int64), kw_only=True)
    adapted_on: Ints = field(default_factory=lambda: np.empty(0, np.int64), kw_only=True)

    @abstractmethod
    def rows(self, values: Floats) -> Any:
        """Rows of the columns' matrix, whose one-hot blocks this settles in place."""

    @abstractmethod
    def scores(self, rows: Any) -> Floats:
        """The expected `decision_function`: (rows, scores)."""

    @abstractmethod
    def rare_and_untold(self, column: int) -> Floats:
        """The rare values of a categorical column whose names a saved model may do without.

        For imported trees these are all its rare values, which `save` narrows by the splits.
        For any other model they are those that it answers as it does a made-up value.
        """

    def with_columns(self, columns: Columns) -> Self:
        """With other names for some categories."""
        return replace(self, density=replace(self.density, columns=columns))

    def with_values(self, column: int, values: Floats) -> Self:
        """With other numbers in place of a categorical column's values."""
        return replace(self, density=self.density.with_values(column, values))

    def outputs(self, rows: Any) -> Floats:
        """The expected values, or chances of the classes: (rows, outputs)."""
        return self.expectation.predict(rows)

    def choices(self, rows: Any) -> Ints:
        """The place of each row's class."""
        return self.choose(self.outputs(rows))

    def filled(self, values: Floats) -> Bools:
        """(rows, columns): the gaps that are not left to the model."""
        gaps: Bools = np.isnan(values)
        gaps[:, self.kept] = False
        return gaps

    def correction_of(self, values: Floats) -> Ints:
        """The place of each row's correction, or -1. The rows must be settled."""
        found = np.full(len(values), -1)
        for place, correction in enumerate(self.corrections):
            found[correction.covers(self.filled(values))] = place
        return found

    def answers(self, values: Floats) -> Floats:
        """`outputs` for rows of the matrix, with the corrections."""
        return self.corrected(values, self.outputs(self.rows(values)))

    def corrected(self, values: Floats, outputs: Floats) -> Floats:
        """The `outputs` of settled rows, with the corrections."""
        if not self.corrections:
            return outputs
        places, outputs = self.correction_of(values), outputs.copy()
        for place, correction in enumerate(self.corrections):
            if (own := places == place).any():
                features = self.density.without_rare(values[own])
                outputs[own] = np.clip(correction.apply(features, outputs[own]), *self.bounds)
        return outputs

    def decisions(self, values: Floats) -> Any:
        """The class of each row of the matrix, with the corrections."""
        choices = self.choices(self.rows(values))
        if (own := self.correction_of(values) >= 0).any():
            choices[own] = self.choose(self.answers(values[own]))
        return self.classes[choices]

    def released(self, columns: Collection[int]) -> Self:
        """One that fills in these columns' gaps, where the density knows the column."""
        freed = set(columns) - set(self.density.empty)
        if (kept := tuple(each for each in self.kept if each not in freed)) == self.kept:
            return self
        if (variant := self._variants.get(kept)) is None:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            variant = self._variants[kept] = self.keeping(kept)
        return variant

    def keeping(self, kept: tuple[int, ...]) -> Self:
        """One that leaves only these columns' gaps to the model."""
        return replace(self, kept=kept)

    @cached_property
    def _variants(self) -> dict[tuple[int, ...], Self]:
        return {}

    def by_unknown(self, values: Floats, unknown: Bools) -> Iterator[tuple[Self, Ints]]:
        """The rows in groups, each with the predictor that fills in its unknown gaps."""
        kept = np.array(self.kept, dtype=np.intp)
        marked = unknown[:, kept]
        if not marked.any():
            yield self, np.arange(len(values))
            return
        # A column that is marked throughout needs no group for the rows that have it.
        freed = marked & (np.isnan(values[:, kept]) | marked.all(axis=0))
        patterns, group = np.unique(freed, axis=0, return_inverse=True)
        for place, pattern in enumerate(patterns):
            yield self.released(kept[pattern].tolist()), np.flatnonzero(group == place)

    def choose(self, chances: Floats) -> Ints:
        if self.threshold is None:
            return np.asarray(chances.argmax(axis=1))
        return (chances[:, 1] > self.threshold).astype(np.intp)

    def shares_as_scores(self, outputs: Floats) -> Floats:
        """For a model without margins: its outputs, or the lead of the second of two classes."""
        return np.diff(outputs, axis=1) if self.is_binary else outputs

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @property
    def bounds(self) -> tuple[float, float]:
        """Of any prediction."""
        return RANGES.get(getattr(self.expectation, "link", ""), (-np.inf, np.inf))

    @property
    def columns(self) -> Columns:
        return self.density.columns

    def map(
        self,
        function: Callable[["Predictor", Floats], Floats],
        X: Any,
        n_jobs: int | None,
        unknown: Unknown = None,
        strict: bool = False,
    ) -> Floats:
        """Apply `function` batch by batch, so that working memory does not grow with the rows.

        It gets rows of the matrix, and the predictor for them.
        """
        reading = Reading.of(self.columns, X, unknown)
        reading.check_columns(strict=strict)
        frame, columns = reading.frame, self.columns
        unseen: Unseen = {}

        def work(part: slice) -> Floats:
            with placing(frame, range(part.start, part.stop)):
                values = reading.values(part, unseen, strict=strict)
            found, order = [], []
            for predictor, rows in self.by_unknown(values, reading.unknown[part]):
                with placing(frame, rows + part.start):
                    found.append(
                        function(predictor, values if len(rows) == len(values) else values[rows])
                    )
                order.append(rows)
            if len(found) == 1:
                return found[0]
            return np.concatenate(found)[np.argsort(np.concatenate(order))]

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
