"""A fitted density over a user's table: plain arrays, with no need of torch or scikit-learn.

Rows go from the table to the matrix by `columns`, and from that to bins by `variables`. The
toolkit's density, `binned`, knows only bins.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, cast

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.batching import by_batches, by_groups, row_batches
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.density.open_blocks import MOST_CASES, Cases, cases_of
from hiddenwood.missing.density.protocol import Density, Trained
from hiddenwood.missing.density.ranges import Restriction, within_range
from hiddenwood.missing.density.variables import Variables
from hiddenwood.ranges import Range
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.partly_known import Known, PartlyKnown, as_typed
from hiddenwood_adapters.rows import refusal_at

# By variable, what a row's partly known cells say.
Restrictions: TypeAlias = Mapping[int, Restriction]
# Whether a model's output is the same at several numbers in a column: (rows, column, numbers).
IsConstant: TypeAlias = Callable[[Floats, int, Floats], bool]

# A value with this probability is one that rows have exactly, and not a quantile between others.
_POINT_MASS = 0.05
_POINT_MASS_DRAWS = 1024  # which tell that probability to within 0.007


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
        """The bins of the variable that a column belongs to."""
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
        """A copy in which other numbers replace a categorical column's values."""
        bins = list(self.variables.bins)
        bins[self.variables.coupling.variable[column]] = replace(
            self.bins_of(column), values=values
        )
        return replace(self, variables=replace(self.variables, bins=bins))

    def restrictions(
        self,
        partly: PartlyKnown,
        values: Floats,
        frame: Frame,
        is_constant: IsConstant = lambda *_: True,
    ) -> tuple[Ints, list[Restrictions]]:
        """Group the rows by their partly known cells: each row's group, and each group's cells.

        Group 0 has no such cell. A cell that leaves only one value gets that value in `values`,
        which is the matrix of `frame`.
        """
        if not partly:
            return np.zeros(len(values), dtype=int), [{}]
        coupling = self.variables.coupling
        options: list[tuple[int, Restriction]] = []
        option_of_cell = np.full(values.shape, -1)
        for (column, known), rows in partly.items():
            is_flat = partial(is_constant, values[rows], column)
            try:
                bins, is_allowed = restriction = self._restriction(column, known, is_flat)
            except InputError as error:
                raise refusal_at(frame.native, rows[0], error.reason) from None
            is_original = bins is self.bins_of(column)
            possible = np.unique(
                (coupling.held[column] if is_original else bins.values)[is_allowed]
            )
            if len(possible) == 1 or column in self.empty:
                values[rows, column] = possible[len(possible) // 2]
            elif not (is_original and is_allowed.all()):
                option_of_cell[rows, column] = len(options)
                options.append((int(coupling.variable[column]), restriction))
        self.variables.settle(values)
        with_none = np.pad(option_of_cell, [(1, 0), (0, 0)], constant_values=-1)
        patterns, groups = np.unique(with_none, axis=0, return_inverse=True)
        return groups[1:], [dict(options[at] for at in own if at >= 0) for own in patterns]

    def _restriction(
        self, column: int, known: Known, is_flat: Callable[[Floats], bool]
    ) -> Restriction:
        """The values of a column's variable that a partly known cell allows: at least one."""
        bins, name = self.bins_of(column), self.columns.names[column]
        typed = as_typed(self.variables.coupling.held[column])
        if not isinstance(known, Range):
            members = np.array(sorted(known))
            is_member = np.isin(typed, as_typed(members))
            if not self.columns.categories[column]:
                if len(strange := np.setdiff1d(as_typed(members), typed)):
                    raise InputError(
                        f"A set in {name!r} holds {listing(strange)}, which is no frequent value "
                        "of training, and so has no probability to be weighed by. Pass a Range."
                    )
            elif not is_member.any():
                if len(members) == 1:
                    return Restriction(Bins.of_categories(members), np.ones(1, dtype=bool))
                raise InputError(
                    f"No training row has any of the categories of a set in {name!r}, so they have "
                    "no probabilities to be weighed by. Pass one of them, or a missing value."
                )
            return Restriction(bins, is_member)

        low, high = as_typed(np.array(known.ends, dtype=float))
        is_inside = (low <= typed) & (typed <= high)
        if not bins.ordered or column in self.columns.domains or np.isinf(typed).all():
            if not is_inside.any():
                raise InputError(
                    f"The density knows no value of {name!r} from {low:g} to {high:g}, and takes "
                    "the column to have no others. Pass a number, or a missing value."
                )
            return Restriction(bins, is_inside)

        def check_open_end(numbers: Floats) -> None:
            if not is_flat(numbers):
                side, end = ("above", low) if numbers[-1] > numbers[0] else ("below", high)
                spelled = f"{end:g} to X" if side == "above" else f"X to {end:g}"
                raise InputError(
                    f"Training has next to no values of {name!r} {side} {end:g}, and the model's "
                    f"output keeps changing there. Give the range both its ends, as '{spelled}', "
                    "where X is as far as the value may plausibly be."
                )

        return within_range(
            bins, is_inside, self._point_masses[column], (low, high), check_open_end
        )

    @cached_property
    def _point_masses(self) -> list[Floats]:
        """For each column, the values that a good share of all rows have exactly."""
        empty_row = np.full((1, len(self.columns)), np.nan)
        drawn = self.completed(empty_row, _POINT_MASS_DRAWS, np.random.default_rng(0))
        counted = (np.unique(column, return_counts=True) for column in drawn.T)
        return [values[counts >= _POINT_MASS * len(drawn)] for values, counts in counted]

    def restricted(self, restrictions: Restrictions) -> "TableDensity":
        """The density given some `restrictions`, for rows that lack those variables.

        The result is only for drawing and predicting, and cannot be saved.
        """
        variables, binned = self.variables, cast(Any, self.binned)
        if any(each.bins is not variables.bins[at] for at, each in restrictions.items()):
            bins = list(variables.bins)
            for variable, each in restrictions.items():
                bins[variable] = each.bins
            variables, binned = replace(variables, bins=bins), replace(binned, bins=bins)
        allowed = {variable: each.is_allowed for variable, each in restrictions.items()}
        return replace(self, variables=variables, binned=binned.restricted(allowed), joint=None)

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
        for rows, cases in self.cases(values, self.variables.open_blocks(values)):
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
        groups, restrictions = self.restrictions(partly, given, frame)

        def of_group(group: int, rows: Ints) -> Floats:
            density = self.restricted(restrictions[group]) if group else self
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
        for rows, cases in self.cases(values, self.variables.open_blocks(values)):
            picked = cases.values[cases.draw(rng.random((len(rows), n_draws))).ravel()]
            own_auxiliary = None if auxiliary is None else np.repeat(auxiliary[rows], n_draws)
            copies = (rows[:, None] * n_draws + np.arange(n_draws)).ravel()
            completed[copies] = self.completed(picked, 1, rng, own_auxiliary)
        return completed
