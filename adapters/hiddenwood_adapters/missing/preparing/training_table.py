"""A model's training table, read as the matrix, with a sample of whole rows to try the model on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters.labels import NO_MATCH, Labels
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.binning import empty_columns
from hiddenwood_adapters.missing.forests.calling import with_codes
from hiddenwood_adapters.missing.forests.interface import Categories
from hiddenwood_adapters.missing.forests.source_model import SourceModel
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.layout import Layout
from hiddenwood_adapters.missing.pipelines.steps import encoder_categories
from hiddenwood_adapters.missing.pipelines.unused_columns import PROBED_ROWS


@dataclass(frozen=True)
class TrainingTable:
    model: SourceModel
    columns: Columns
    column_at: Mapping[int, int]  # the matrix's column for each place in the table that is used
    whole_table: Frame  # all rows, as the user gave them
    frame: Frame  # the rows that the density learns from: all, or `max_rows` of them
    values: Floats  # the matrix of `frame`
    seen: list[Floats]  # each column's distinct, finite values
    empty: tuple[int, ...]  # the columns that have no value
    sample: Floats  # some rows of `values`, with random values in place of their gaps
    sampled: Ints  # which rows those are

    @classmethod
    def of(
        cls,
        model: SourceModel,
        table: Frame,
        density: DensityEstimator,
        rng: np.random.Generator,
        known: Categories | None = None,
    ) -> "TrainingTable":
        """`known` has more categories, by place, than the table and the model show."""
        columns = _columns(model, table, density, known or {})
        places = columns.match(table)
        column_at = {
            place: places.index(place) for place in range(table.n_columns) if place in places
        }
        if absent := set(range(table.n_columns)) - {*column_at, *model.unused}:
            names = [table.keys[place] for place in sorted(absent)]
            raise InputError(f"The fitted density has no column {listing(names)}.")
        frame = table.take(sample_rows(table.n_rows, density.max_rows, rng))
        values, unseen = columns.encode(frame, places)
        # Categories that the model does not know count as gaps, unless a column has no others.
        for column, rows in unseen.items():
            values[rows, column] = np.nan
            if np.isnan(values[:, column]).all():
                raise InputError(
                    f"The column {columns.names[column]!r} holds "
                    f"{listing(frame.distinct(places[column] or 0), 4)}, but its categories are "
                    f"{listing(columns.categories[column] or (), 4)}."
                )
        empty = density.fitted_.empty if hasattr(density, "fitted_") else empty_columns(values)
        seen = [np.unique(column[np.isfinite(column)]) for column in values.T]
        sampled = rng.permutation(len(values))[:PROBED_ROWS]
        sample = filled_at_random(values[sampled], seen, rng)
        return cls(model, columns, column_at, table, frame, values, seen, empty, sample, sampled)

    def layout(self) -> Layout:
        return Layout.of(self.frame, self.columns, self.column_at, self.model.codes)

    def whole_rows(self) -> Ints:
        """The rows of `values` that any model takes: finite in all columns that are not empty."""
        return np.flatnonzero((np.isfinite(self.values) | np.isnan(self.sample[0])).all(axis=1))

    def parts(self) -> Iterator[tuple[Frame, Floats]]:
        """Every row of the whole table, some at a time, with their matrix."""
        for part in row_batches(self.whole_table.n_rows, self.whole_table.n_columns):
            frame = self.whole_table.rows(part)
            yield frame, self.columns.encode_known(frame)

    def sample_as_given(self) -> Any:
        """The sample, made of the user's own cells wherever those are not gaps.

        A table from the `layout` has been through our reading of the categories and dtypes. This
        one has not, so the model's answers to the two show whether that reading is right.
        """
        is_filled = ~np.isfinite(self.values[self.sampled]) & ~np.isnan(self.sample)
        fills = {}
        for place, column in self.column_at.items():
            if (mask := is_filled[:, column]).any():
                cells = self.columns.decode(column, self.sample[mask, column])
                fills[self.frame.keys[place]] = mask, cells
        return with_codes(self.model, self.frame.rebuilt(self.sampled, fills), plain_only=True)


def filled_at_random(values: Floats, seen: list[Floats], rng: np.random.Generator) -> Floats:
    """A copy of some rows, with one of its column's `seen` values in each gap.

    An infinity, which a model may refuse, is replaced too, unless its column has nothing else.
    """
    filled = values.copy()
    for column, finite in zip(filled.T, seen, strict=True):
        donors = finite if len(finite) else column[np.isinf(column)]
        gaps = ~np.isfinite(column)
        column[gaps] = rng.choice(donors, gaps.sum()) if len(donors) else np.nan
    return filled


def _columns(
    model: SourceModel, table: Frame, density: DensityEstimator, known: Categories
) -> Columns:
    """The table's columns, with all the categories that the model or the density knows."""
    marker = model.interface.gap_marker
    if hasattr(density, "fitted_"):
        columns = replace(density.fitted_.columns, gap_marker=marker, domains={}, others={})
        return _with_categories_of(table, columns)
    # A dtype may declare categories that no row has, and that a step would refuse.
    shown = table.without_unused_categories() if model.steps else table
    columns = Columns.of(shown, {**known, **encoder_categories(model, table)}, marker, model.unused)
    # A booster's own categories come first, so that their positions are its codes.
    for column, codes in model.codes.items():
        categories = np.asarray(codes, dtype=object).tolist()
        if model.interface.takes_new_categories:
            labels = Labels(categories)
            categories += [c for c in columns.categories[column] or () if labels.code(c) < 0]
        columns = columns.with_categories(column, categories)
    return density.with_own_categories(columns, table)


def _with_categories_of(table: Frame, columns: Columns) -> Columns:
    """The columns of a density that was fitted to other rows, with this table's new categories."""
    table = table.without_unused_categories()
    for column, place in enumerate(columns.match(table)):
        categories = columns.categories[column]
        if place is not None and categories:
            labels = Labels(categories, any_case=True, spelled_gaps=False)
            shown = table.distinct(place)
            new = [each for each in shown if labels.code(each) == NO_MATCH]
            if len(new) < len(shown):  # Otherwise it is another column altogether, and is refused.
                columns = columns.with_more_categories(column, new)
    return columns
