"""A model's training table, read as a matrix, and the density that is learned from it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.labels import NO_MATCH, Labels
from hiddenwood_adapters.missing.densities.base import (
    DensityEstimator,
    Guide,
    TrainingMatrix,
    sample_rows,
)
from hiddenwood_adapters.missing.densities.binning import empty_columns
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import encoder_categories
from hiddenwood_adapters.missing.forests.interface import Categories
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.fingerprints import SeenRows, digest_of, fingerprints
from hiddenwood_adapters.missing.frames.frame import Frame

_CHECKED_ROWS = 256
_CELLS_A_PART = 2**21


@dataclass(frozen=True)
class Training:
    columns: Columns
    column_at: Mapping[int, int]  # the matrix's column, for each place in `frame` that is used
    table: Frame  # all rows, as the user gave them
    frame: Frame  # those that the density learns from, which `values` encodes
    values: Floats
    seen: list[Floats]  # each column's finite values
    empty: tuple[int, ...]  # the columns that have none
    sample: Floats  # some rows of `values`, with their gaps filled in
    sampled: Ints  # which

    @classmethod
    def of(
        cls,
        model: Unwrapped,
        frame: Frame,
        density: DensityEstimator,
        rng: np.random.Generator,
        known: Categories | None = None,
    ) -> "Training":
        """`known` adds categories to those of the table and the model, by place in `frame`."""
        columns = _columns(model, frame, density, known or {})
        matched = columns.match(frame)
        column_at = {
            place: matched.index(place) for place in range(frame.n_columns) if place in matched
        }
        if absent := set(range(frame.n_columns)) - {*column_at, *model.unused}:
            names = [(frame.names or range(frame.n_columns))[place] for place in sorted(absent)]
            raise InputError(f"The fitted density has no column {listing(names)}.")
        table, frame = frame, frame.take(sample_rows(frame.n_rows, density.max_rows, rng))
        values = _encoded(columns, frame, matched)
        seen = [np.unique(column[np.isfinite(column)]) for column in values.T]
        fitted = getattr(density, "fitted_", None)
        empty = empty_columns(values) if fitted is None else fitted.empty
        sampled = rng.permutation(len(values))[:_CHECKED_ROWS]
        sample = _filled(values[sampled], seen, rng)
        return cls(columns, column_at, table, frame, values, seen, empty, sample, sampled)

    @property
    def whole(self) -> Any:
        """Which rows of `values` any model takes."""
        return (np.isfinite(self.values) | np.isnan(self.sample[0])).all(axis=1)

    def parts(self) -> Iterator[tuple[Frame, Floats]]:
        """All rows of the table, some at a time, with their matrix. An unseen value is a gap."""
        places = self.columns.match(self.table)
        for part in batches(self.table.n_rows, _CELLS_A_PART // self.table.n_columns):
            frame = self.table.rows(part)
            values, unseen = self.columns.encode(frame, places)
            for column, rows in unseen.items():
                values[rows, column] = np.nan
            yield frame, values

    def seen_rows(self, density: TableDensity) -> SeenRows:
        prints, digest = [], 0
        for _, values in self.parts():
            digest += digest_of(density.variables.settle(values))
            prints.append(fingerprints(values))
        return SeenRows.of(np.concatenate(prints), digest % 2**64)

    def filled(self, values: Floats, rng: np.random.Generator) -> Floats:
        """A copy of some rows, with their gaps filled in as the sample's are."""
        return _filled(values.copy(), self.seen, rng)

    def sample_as_given(self) -> Any:
        """The sample's rows of the user's table. Only their gaps are filled in."""
        frame, filled = self.frame, ~np.isfinite(self.values[self.sampled]) & ~np.isnan(self.sample)
        fills = {
            (frame.names or range(frame.n_columns))[place]: (
                filled[:, own],
                self.columns.decode(own, self.sample[filled[:, own], own]),
            )
            for place, own in self.column_at.items()
            if filled[:, own].any()
        }
        return frame.rebuilt(self.sampled, fills)

    def learn(
        self,
        density: DensityEstimator,
        predict: Callable[[Floats], Floats],
        is_classifier: bool,
        categorical: Collection[int],
        rng: np.random.Generator,
    ) -> TableDensity:
        """The density, unless it is fitted already. The model's own prediction guides it."""
        if (fitted := getattr(density, "fitted_", None)) is None:
            guide, is_class, whole = np.full(len(self.values), np.nan), False, self.whole
            if whole.any():
                predicted = predict(self.values[whole])
                is_class = is_classifier and predicted.shape[1] > 2
                guide[whole] = predicted.argmax(axis=1) if is_class else predicted[:, -1]
            matrix = TrainingMatrix(self.columns, self.values, categorical, Guide(guide, is_class))
            fitted = replace(density.fit_matrix(matrix, rng), guided=None)
        return replace(fitted, columns=self.columns)


def _columns(
    model: Unwrapped, frame: Frame, density: DensityEstimator, known: Categories
) -> Columns:
    """A density that is fitted already brings its own, to which the table may add categories."""
    marker, listed = model.interface.gap_marker, encoder_categories(model, frame)
    if (fitted := getattr(density, "fitted_", None)) is not None:
        return _widened(replace(fitted.columns, gap_marker=marker, domains={}, others={}), frame)
    # A dtype may declare categories that no row has, and that a step would refuse.
    shown = frame.without_unused_categories() if model.steps else frame
    columns = Columns.of(shown, {**known, **listed}, marker, model.unused)
    codes = {place: np.asarray(own, dtype=object).tolist() for place, own in model.codes.items()}
    columns = columns.with_categories(codes, alone=not model.interface.takes_new_categories)
    return density.with_own_categories(columns, frame)


def _widened(columns: Columns, frame: Frame) -> Columns:
    frame = frame.without_unused_categories()
    for column, place in enumerate(columns.match(frame)):
        if place is not None and (categories := columns.categories[column]):
            shown = frame.distinct(place)
            labels = Labels(categories, any_case=True, spelled_gaps=False)
            new = [each for each in shown if labels.code(each) == NO_MATCH]
            if len(new) < len(shown):  # else it is another column altogether, and will be refused
                columns = columns.with_more_categories(column, new)
    return columns


def _encoded(columns: Columns, frame: Frame, matched: list[int | None]) -> Floats:
    """Categories that the model does not know are left out, unless a column has no others."""
    values, unseen = columns.encode(frame, matched)
    for column, rows in unseen.items():
        values[rows, column] = np.nan
        if np.isnan(values[:, column]).all():
            raise InputError(
                f"The column {columns.names[column]!r} holds "
                f"{listing(frame.distinct(matched[column] or 0), 4)}, but its categories are "
                f"{listing(columns.categories[column] or (), 4)}."
            )
    return values


def _filled(rows: Floats, seen: list[Floats], rng: np.random.Generator) -> Floats:
    """Infinities are replaced too, which a model may refuse, unless a column has nothing else."""
    for column, finite in zip(rows.T, seen, strict=True):
        gaps, own = ~np.isfinite(column), finite if len(finite) else column[np.isinf(column)]
        column[gaps] = rng.choice(own, gaps.sum()) if len(own) else np.nan
    return rows
