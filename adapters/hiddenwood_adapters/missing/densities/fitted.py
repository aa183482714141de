"""A fitted density over a user's table: plain arrays, with no need of torch or scikit-learn.

Rows go from the table to the matrix by `columns`, and from that to bins by `variables`. The
toolkit's density, `binned`, knows only bins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.batching import by_batches, row_batches
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.density.open_blocks import MOST_CASES, Cases, cases_of
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.density.variables import Variables
from hiddenwood_adapters.missing.frames.columns import Columns


def with_auxiliary(rows: Ints, auxiliary: Floats, bins: Sequence[Bins]) -> Ints:
    """Rows of bins, with one more variable for each of `bins`, all holding `auxiliary` (rows,)."""
    copies = np.repeat(auxiliary[:, None], len(bins), axis=1)
    return np.hstack([rows, intervals(copies, Ragged.of([each.edges for each in bins]))])


@dataclass(frozen=True)
class TableDensity:
    columns: Columns
    variables: Variables
    binned: Density
    empty: tuple[int, ...]  # columns that training never saw a value of
    # `binned` with the *auxiliary* variables that it was trained with, if those were kept. They
    # are copies of a prediction or a label, which steer the density to what matters for that.
    joint: Density | None = None

    def categorical_columns(self) -> list[int]:
        """The columns that the density takes for categories, but for one-hot blocks."""
        pairs = zip(self.variables.members, self.variables.bins, strict=True)
        return [members[0] for members, bins in pairs if len(members) == 1 and not bins.ordered]

    def bins_of(self, column: int) -> Bins:
        """Those of the column's variable."""
        return self.variables.bins[int(self.variables.coupling.variable[column])]

    def frequent(self, column: int) -> Floats:
        """The values of a categorical column that the density tells apart."""
        bins = self.bins_of(column)
        return bins.values[: len(bins.values) - bins.n_rare]

    def rare(self, column: int) -> Floats:
        """The values of a categorical column that share the last bin, each being too rare.

        If there is such a bin, declared categories that training did not show are among them.
        """
        if not self.bins_of(column).n_rare:
            return np.empty(0)
        categories = self.columns.categories[column]
        values = self.bins_of(column).values if categories is None else np.arange(len(categories))
        return np.setdiff1d(values, self.frequent(column))

    def without_rare(self, values: Floats) -> Floats:
        """Rows of the matrix, with a gap in place of each rare or unseen category."""
        values = values.copy()
        for column in self.categorical_columns():
            values[~np.isin(values[:, column], self.frequent(column)), column] = np.nan
        return values

    def with_values(self, column: int, values: Floats) -> "TableDensity":
        """With other values in place of a categorical column's, and the same chances."""
        bins = list(self.variables.bins)
        bins[self.variables.coupling.variable[column]] = replace(
            self.bins_of(column), values=values
        )
        return replace(self, variables=replace(self.variables, bins=bins))

    def cases(self, values: Floats, is_open: Bools) -> Iterator[tuple[Ints, Cases]]:
        """The rows with partly known one-hot blocks, a batch at a time, and their cases.

        `is_open` is (rows, columns), and marks the cells of those blocks.
        """
        rows = np.flatnonzero(is_open.any(axis=1))
        for part in row_batches(len(rows), 2 * MOST_CASES * len(self.columns)) if len(rows) else ():
            own = rows[part]
            yield own, cases_of(self.variables, self.binned, values[own], is_open[own])

    def score_samples(self, table: Any) -> Floats:
        """(rows,): the log-probability of each row's observed bins."""
        values = self.columns.read(self.columns.frame(table))
        bins = self.variables.settle(values)
        scores = self.binned.log_likelihood(bins)
        for rows, cases in self.cases(values, self.variables.partly_known(values)):
            scores[rows] = cases.log_likelihood
        for column in self.categorical_columns():
            variable = self.variables.coupling.variable[column]
            is_unseen = (bins[:, variable] == GAP) & ~np.isnan(values[:, column])
            if is_unseen.any():
                scores[is_unseen] += self._rarest(variable)
        return scores

    def _rarest(self, variable: int) -> float:
        """The log-probability of a variable's rarest bin, which bounds that of an unseen value."""
        n_bins = self.variables.bins[variable].count
        rows = np.full((n_bins, len(self.variables.bins)), GAP, np.int32)
        rows[:, variable] = np.arange(n_bins)
        return float(self.binned.log_likelihood(rows).min())

    def complete(
        self, table: Any, n_draws: int, rng: np.random.Generator, auxiliary: Floats | None = None
    ) -> Any:
        """Each row `n_draws` times, with its gaps drawn, in the table's own container.

        If there is a `joint` density, the draws can be given the `auxiliary` values (rows,) too.
        """
        frame = self.columns.frame(table)
        places, given = self.columns.match(frame), self.columns.read(frame)
        completed = self.completed(given.copy(), n_draws, rng, auxiliary)
        changed = np.repeat(np.isnan(given), n_draws, axis=0)
        fills = {}
        for column in np.flatnonzero(changed.any(axis=0)).tolist():
            place, mask = places[column], changed[:, column]
            key = self.columns.names[column] if place is None else frame.keys[place]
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
        """Each row of the matrix `n_draws` times, with its gaps drawn.

        `values` is changed in place: a one-hot block's gaps are filled where the rest decides them.
        """
        bins, density = self.variables.settle(values), self.binned
        if auxiliary is not None and self.joint is not None:
            density = self.joint
            bins = with_auxiliary(bins, auxiliary, density.bins[bins.shape[1] :])
        gaps = np.isnan(values)
        gaps[:, self.empty] = False

        def drawn_rows(part: slice) -> Floats:
            uniforms = 1 - rng.random((density.n_uniforms, len(bins[part]), n_draws))
            drawn = density.draw(bins[part], uniforms)
            return self.variables.coupling.completed(values[part], gaps[part], drawn)

        completed = by_batches(drawn_rows, len(values), n_draws * density.n_uniforms)
        # A row with a partly known block is drawn anew: first one of its cases, then the rest.
        for rows, cases in self.cases(values, self.variables.partly_known(values)):
            picked = cases.values[cases.draw(rng.random((len(rows), n_draws))).ravel()]
            own_auxiliary = None if auxiliary is None else np.repeat(auxiliary[rows], n_draws)
            copies = (rows[:, None] * n_draws + np.arange(n_draws)).ravel()
            completed[copies] = self.completed(picked, 1, rng, own_auxiliary)
        return completed
