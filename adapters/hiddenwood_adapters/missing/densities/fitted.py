"""A fitted density over a user's table: plain arrays, with no need of torch or scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.density.protocol import Density
from hiddenwood_adapters.missing.densities.variables import Variables
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_unseen

_ENTRIES_A_BATCH = 2**20


def with_auxiliary(rows: Ints, auxiliary: Floats, bins: Sequence[Bins]) -> Ints:
    """`rows` with one more variable for each of `bins`, all holding `auxiliary`."""
    copies = np.repeat(auxiliary[:, None], len(bins), axis=1)
    return np.hstack([rows, intervals(copies, Ragged.of([each.edges for each in bins]))])


@dataclass(frozen=True)
class TableDensity:
    columns: Columns
    variables: Variables
    binned: Density
    empty: tuple[int, ...]  # columns that training never saw a value of
    # The same with the auxiliary variables that it was trained with, until `without_auxiliary`.
    guided: Density | None = None

    def without_auxiliary(self) -> "TableDensity":
        return replace(self, guided=None)

    def categorical_columns(self) -> list[int]:
        """The columns that the density takes for categories, but for one-hot blocks."""
        pairs = zip(self.variables.members, self.variables.bins, strict=True)
        return [members[0] for members, bins in pairs if len(members) == 1 and not bins.ordered]

    def bins_of(self, column: int) -> Bins:
        return self.variables.bins[self.variables.members.index([column])]

    def frequent(self, column: int) -> Floats:
        """The values of a categorical column that the density tells apart."""
        bins = self.bins_of(column)
        return bins.values[: len(bins.values) - bins.n_rare]

    def rare(self, column: int) -> Floats:
        """Its other values and, if there are any, the categories that training did not show."""
        if not self.bins_of(column).n_rare:
            return np.empty(0)
        categories = self.columns.categories[column]
        values = self.bins_of(column).values if categories is None else np.arange(len(categories))
        return np.setdiff1d(values, self.frequent(column))

    def without_rare(self, values: Floats) -> Floats:
        """Rows of the matrix, with a gap in place of each rare category."""
        values = values.copy()
        for column in self.categorical_columns():
            if self.bins_of(column).n_rare:
                values[~np.isin(values[:, column], self.frequent(column)), column] = np.nan
        return values

    def with_values(self, column: int, values: Floats) -> "TableDensity":
        """With other values in place of a categorical column's, and the same chances."""
        bins = list(self.variables.bins)
        bins[self.variables.members.index([column])] = replace(self.bins_of(column), values=values)
        return replace(self, variables=replace(self.variables, bins=bins))

    def score_samples(self, table: Any) -> Floats:
        values = self.columns.read(self.columns.frame(table))
        return self.binned.log_likelihood(self.variables.settle(values))

    def complete(
        self, table: Any, n_draws: int, rng: np.random.Generator, auxiliary: Floats | None = None
    ) -> Any:
        """With `auxiliary`, it draws given those variables, if it still has them."""
        frame = self.columns.frame(table)
        unseen: Unseen = {}
        places = self.columns.match(frame)
        given = self.columns.encode(frame, places, unseen)
        warn_of_unseen(unseen)
        values = given.copy()
        completed = self.completed(values, n_draws, rng, auxiliary)
        changed = np.repeat(np.isnan(given) | np.isnan(values), n_draws, axis=0)
        fills = {}
        for column in np.flatnonzero(changed.any(axis=0)).tolist():
            place, mask = places[column], changed[:, column]
            key = self.columns.names[column]
            if place is not None:
                key = place if frame.names is None else frame.names[place]
            if column not in self.empty:
                fills[key] = mask, self.columns.decode(column, completed[mask, column])
        return frame.rebuilt(np.repeat(np.arange(frame.n_rows), n_draws), fills)

    def completed(
        self,
        values: Floats,
        n_draws: int,
        rng: np.random.Generator,
        auxiliary: Floats | None = None,
    ) -> Floats:
        """Each row of the matrix `n_draws` times, with its gaps drawn. It settles `values`."""
        bins, density = self.variables.settle(values), self.binned
        if auxiliary is not None and self.guided is not None:
            density = self.guided
            bins = with_auxiliary(bins, auxiliary, density.bins[bins.shape[1] :])
        completed = np.repeat(values[:, None], n_draws, axis=1)
        held = self.variables.column_values()
        for part in batches(len(values), _ENTRIES_A_BATCH // (n_draws * density.n_uniforms)):
            uniforms = 1 - rng.random((density.n_uniforms, len(bins[part]), n_draws))
            drawn = density.draw(bins[part], uniforms)
            for column, (variable, own) in held.items():
                gaps = np.isnan(values[part, column]) & (column not in self.empty)
                completed[part][gaps, :, column] = own[drawn[variable, gaps]]
        return completed.reshape(-1, values.shape[1])
