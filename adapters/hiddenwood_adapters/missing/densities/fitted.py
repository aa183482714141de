"""A fitted density over a user's table: plain arrays, with no need of torch or scikit-learn.

Rows go from the table to the matrix by `columns`, and from that to bins by `variables`. The
toolkit's density, `binned`, knows only bins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.batching import by_batches, by_groups, row_batches
from hiddenwood.missing.density.bins import Allowed, Bins, Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.density.open_blocks import MOST_CASES, Cases, cases_of
from hiddenwood.missing.density.protocol import Density, Trained
from hiddenwood.missing.density.variables import Variables
from hiddenwood.ranges import Range
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.partly_known import Known, PartlyKnown, as_typed
from hiddenwood_adapters.rows import refusal_at


def with_auxiliary(rows: Ints, auxiliary: Floats, bins: Sequence[Bins]) -> Ints:
    """Rows of bins, with one more variable for each of `bins`, all holding `auxiliary` (rows,)."""
    copies = np.repeat(auxiliary[:, None], len(bins), axis=1)
    return np.hstack([rows, intervals(copies, Ragged.of([each.edges for each in bins]))])


@dataclass(frozen=True)
class TableDensity:
    columns: Columns
    variables: Variables
    binned: Trained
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

    def restrictions(
        self, partly: PartlyKnown, values: Floats, frame: Frame
    ) -> tuple[Ints, list[Allowed]]:
        """Each row's group, and what the groups' partly known cells allow. Group 0 has none.

        A cell that leaves only one value gets that in `values`, the matrix of `frame`.
        """
        if not partly:
            return np.zeros(len(values), dtype=int), [{}]
        coupling = self.variables.coupling
        options: list[tuple[int, Bools]] = []
        option_of_cell = np.full(values.shape, -1)
        for (column, known), rows in partly.items():
            try:
                possible = self._possible(column, known)
            except InputError as error:
                raise refusal_at(frame.native, rows[0], error.reason) from None
            if len(possible) == 1:
                values[rows, column] = possible[0]
            elif not (is_allowed := np.isin(coupling.held[column], possible)).all():
                option_of_cell[rows, column] = len(options)
                options.append((int(coupling.variable[column]), is_allowed))
        self.variables.settle(values)
        with_none = np.pad(option_of_cell, [(1, 0), (0, 0)], constant_values=-1)
        patterns, groups = np.unique(with_none, axis=0, return_inverse=True)
        return groups[1:], [dict(options[at] for at in own if at >= 0) for own in patterns]

    def _possible(self, column: int, known: Known) -> Floats:
        """The density's values that a cell leaves; or if there is none, the cell's own nearest."""
        held, name = np.unique(self.variables.coupling.held[column]), self.columns.names[column]
        if isinstance(known, Range):
            (low, high), typed = as_typed(np.array(known.ends, dtype=float)), as_typed(held)
            inside = held[(low <= typed) & (typed <= high)]
            if not len(inside) and column in self.columns.domains:
                raise InputError(f"Training showed no value of {name!r} from {known}.")
            # In a column of whole numbers, the nearest one to 79 in ">79" is 80.
            if (held == held.round()).all() and np.ceil(low) <= np.floor(high):
                low, high = np.ceil(low), np.floor(high)
            nearest = held.clip(low, high)
            return inside if len(inside) else nearest[[np.abs(nearest - held).argmin()]]
        members = np.array(sorted(known))
        if self.columns.categories[column]:  # A category that no training row had has no chance.
            return np.intersect1d(members, held) if np.isin(members, held).any() else members[:1]
        if len(strange := np.setdiff1d(as_typed(members), as_typed(held))):
            raise InputError(
                f"A set in {name!r} holds {listing(strange)}, which is no frequent value of "
                "training, and so has no chance to be weighed by. Pass a Range."
            )
        return np.asarray(held[np.isin(as_typed(held), as_typed(members))])

    def restricted(self, allowed: Allowed) -> "TableDensity":
        """For rows whose gaps in some variables have `allowed` values. It is not to be saved."""
        return replace(self, binned=cast(Trained, self.binned.restricted(allowed)), joint=None)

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
        self.columns.check_frame(frame)
        places = self.columns.match(frame)
        partly: PartlyKnown = {}
        given, _ = self.columns.encode(frame, places, partly)
        changed = np.repeat(np.isnan(given), n_draws, axis=0)
        groups, allowed = self.restrictions(partly, given, frame)

        def of_group(group: int, rows: Ints) -> Floats:
            density = self.restricted(allowed[group]) if group else self
            own = None if auxiliary is None else auxiliary[rows]
            drawn = density.completed(given[rows], n_draws, rng, own)
            return drawn.reshape(len(rows), n_draws, len(self.columns))

        completed = by_groups(of_group, groups).reshape(changed.shape)
        fills = {}
        for column in np.flatnonzero(changed.any(axis=0)).tolist():
            place, mask = places[column], changed[:, column]
            key = self.columns.names[column] if place is None else frame.keys[place]
            mask = mask & ~np.isnan(completed[:, column])  # An empty column's gaps stay.
            if mask.any():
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
        bins = self.variables.settle(values)
        density: Density = self.binned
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
