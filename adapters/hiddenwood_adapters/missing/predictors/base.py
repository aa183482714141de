"""All that an expected model predicts with, as functions of rows of the matrix.

An answer is built in four layers, each of which calls the one before:

1. `outputs` is the toolkit's expectation: the model's mean over the gaps.
2. `mean` also takes rows whose one-hot blocks are partly known.
3. `expected` gives a model of a quantile that quantile over the gaps, in place of the mean.
4. `answers` adds the corrections that `adapt` has learned.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.batching import by_groups
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.open_blocks import MOST_CASES, Cases
from hiddenwood.missing.diagnostics.seen_rows import SeenRows
from hiddenwood.missing.expected import spread
from hiddenwood.missing.expected.conformal import Calibration
from hiddenwood.missing.expected.correction import Correction
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.links import RANGES, SEPARABLE, shifted
from hiddenwood.missing.sampling import SPREAD_DRAWS
from hiddenwood_adapters.missing.densities.fitted import Restrictions, TableDensity
from hiddenwood_adapters.missing.forests.objectives import MEAN, Objective
from hiddenwood_adapters.missing.frames.columns import Columns

# In the matrix, a gap that is filled in even in a kept column. Like R's NA, it is a NaN with bits
# of its own, so it stays with its cell through every copy, and is to all other code a gap.
UNKNOWN = np.uint64(0x7FF8_0000_0000_0001).view(np.float64)
# A sum in single precision may be off by this share of its size.
SINGLE_ROUNDING = 1e-6


@dataclass(frozen=True)
class Predictor(ABC):
    """What a saved model holds: a `TreePredictor`, or an `AveragingPredictor`.

    `values` are rows of the matrix, (rows, columns). They have been through `Variables.settle`,
    which fills in the gaps of a one-hot block that its known cells decide. A gap is *kept* if it is
    left to the model, and otherwise *filled* in. A block is *open* if it has some 0s and some gaps.
    """

    density: TableDensity
    classes: Any  # an array, or None for a regressor
    threshold: float | None  # the chance above which it predicts the second of two classes
    expectation: Expectation
    objective: Objective = field(default=MEAN, kw_only=True)
    # The columns whose gaps are left to the model.
    kept: tuple[int, ...] = field(default=(), kw_only=True)
    # The method and the L2 strength with which `refit` made the leaves.
    refitted: tuple[str, float] = field(default=("none", 0.0), kw_only=True)
    # What `adapt` and `calibrate` learned. Of two corrections for a row, the later holds.
    corrections: tuple[Correction, ...] = field(default=(), kw_only=True)
    calibration: Calibration | None = field(default=None, kw_only=True)
    # The rows that `expect` got, and those that `adapt` or `refit` learned from since.
    trained_on: SeenRows = field(default_factory=SeenRows, kw_only=True)
    adapted_on: SeenRows = field(default_factory=SeenRows, kw_only=True)
    # In a copy for certain rows: what is added to the margins of each, (rows,).
    offsets: Floats | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def description(self) -> str:
        """In words, how the model is summed or averaged."""

    @abstractmethod
    def with_unseen(self, column: int, new: Sequence[Any]) -> Self:
        """A copy that answers for some unseen values of a column too; or else an `InputError`.

        New categories get the positions after the column's own.
        """

    @abstractmethod
    def scores(self, rows: Rows) -> Floats:
        """The expected `decision_function`: (rows, scores)."""

    @abstractmethod
    def scores_of(self, outputs: Floats) -> Floats:
        """The `decision_function` that goes with these values, or chances."""

    @abstractmethod
    def removable_categories(self, column: int) -> Floats:
        """The rare values of a categorical column whose names a saved model can leave out.

        For imported trees these are all its rare values, of which `save` keeps those that a split
        tells apart. For any other model, they are those that it answers as it does a made-up value.
        """

    @abstractmethod
    def is_constant(self, values: Floats, column: int, numbers: Floats) -> bool:
        """Whether some rows' outputs are the same at `numbers` beyond a column's training range."""

    @abstractmethod
    def coupling_to(self, density: TableDensity) -> Coupling:
        """How the model's inputs derive from a density's draws."""

    def with_columns(self, columns: Columns) -> Self:
        """A copy with these columns, which may have other names for some categories."""
        return replace(self, density=replace(self.density, columns=columns))

    def with_values(self, column: int, values: Floats) -> Self:
        """A copy in which other numbers replace a categorical column's values."""
        return replace(self, density=self.density.with_values(column, values))

    def restricted(self, restrictions: Restrictions) -> Self:
        """A copy for rows whose partly known cells set these `restrictions`.

        It has no corrections, since those were learned from wholly missing values.
        """
        density = self.density.restricted(restrictions)
        # Such rows are slow anyway, so they can afford the draws of an interval.
        least = self.expectation.least_draws
        least = np.full(len(density.binned.bins), SPREAD_DRAWS).clip(0 if least is None else least)
        coupling = self.coupling_to(density)
        expectation = replace(
            self.expectation, density=density.binned, coupling=coupling, least_draws=least
        )
        return replace(self, density=density, expectation=expectation, corrections=())

    def with_offsets(self, offsets: Floats | None) -> Self:
        """A copy for the rows that have these offsets, as a user gives them."""
        return self if offsets is None else replace(self, offsets=self.objective.shifts(offsets))

    def for_rows(self, rows: Ints | Bools) -> Self:
        """A copy that holds the offsets of only these rows."""
        return self if self.offsets is None else replace(self, offsets=self.offsets[rows])

    @property
    def has_separable_offsets(self) -> bool:
        """Whether it has offsets that can be applied to a mean, and need no draws."""
        return self.offsets is not None and self.objective.offset_link in SEPARABLE

    def _shifted(self, outputs: Floats, rows: Any = ..., sign: int = 1) -> Floats:
        """The outputs of some rows with their offsets added, or with `sign` -1 taken off."""
        if self.offsets is None:
            return outputs
        return shifted(str(self.objective.offset_link), outputs, sign * self.offsets[rows])

    def rows(self, values: Floats, numbers: Ints | None = None) -> Rows:
        """The rows as `expectation` takes them. An open block counts as wholly missing there."""
        variables = self.density.variables
        if np.isnan(values).any():
            values = self.without_open_blocks(values)
            bins = variables.settle(values)
        else:  # Nothing will be drawn, so any bins do.
            bins = np.zeros((len(values), len(variables.bins)), dtype=np.int32)
        numbers = np.arange(len(values)) if numbers is None else numbers
        gaps = self.filled(values)
        return Rows(self.expectation.inputs_of(values, gaps), bins, gaps, numbers)

    def outputs(self, rows: Rows) -> Floats:
        """The expected values, or chances of the classes: (rows, outputs)."""
        return self.expectation.predict(rows)

    def choices(self, values: Floats) -> Ints:
        """Each row's class, as a position in `classes`, without the corrections."""
        return self.choose(self.mean(values))

    def expected(self, values: Floats) -> Floats:
        """(rows, outputs): the answers without the corrections.

        They are means over the gaps. The mean of a quantile would be too close to the middle, so a
        model of a quantile gets that same quantile over the gaps, and likewise for an expectile.
        """
        levels = self.objective.quantiles
        if not levels:
            return self.mean(values)
        statistic = spread.expectiles if self.objective.are_expectiles else spread.quantiles
        found = self.spread(values, partial(statistic, levels))
        # There is one level for all outputs, or one for each.
        return found[..., 0] if len(levels) == 1 else found.diagonal(axis1=1, axis2=2).copy()

    def mean(
        self,
        values: Floats,
        function: Callable[[Rows], Floats] | None = None,
        numbers: Ints | None = None,
    ) -> Floats:
        """(rows, outputs): the mean over the gaps, open blocks included.

        `function` takes the mean for `Rows`, and is by default `outputs`. `numbers` are the rows'
        positions for an error message, if they are only some of a table's.
        """
        if self.offsets is not None and not self.has_separable_offsets:
            return self.spread(values, lambda draws: draws.outputs.mean(axis=2))
        mean_of = function or self.outputs
        means = self._over_open_blocks(
            values, numbers, mean_of, lambda _, cases, of_cases: cases.mean(mean_of(of_cases))
        )
        return self._shifted(means)

    def spread(
        self, values: Floats, summary: Callable[[spread.Draws], Floats], n_draws: int = SPREAD_DRAWS
    ) -> Floats:
        """A `summary` of each row's draws, such as their standard deviation."""

        def of_draws(draws: spread.Draws) -> Floats:
            outputs = self._shifted(draws.outputs, draws.numbers)
            return summary(draws._replace(outputs=outputs))

        return self._over_open_blocks(
            values,
            None,
            partial(spread.summarised, self.expectation, summary=of_draws, n_draws=n_draws),
            lambda *rows: of_draws(spread.draws_over_cases(self.expectation, n_draws, *rows)),
        )

    def _over_open_blocks(
        self,
        values: Floats,
        numbers: Ints | None,
        of_plain: Callable[[Rows], Floats],
        of_open: Callable[[Rows, Cases, Rows], Floats],
    ) -> Floats:
        """One function's results for the rows without open blocks, and another's for the rest.

        A row with open blocks stands for several *cases*, one for each way to complete the blocks.
        `of_open` gets some such rows, their cases, and the `Rows` of those cases.
        """
        rows, is_open = self.rows(values, numbers), self.open_blocks(values)
        if not is_open.any():
            return of_plain(rows)
        rows = replace(rows, gaps=self.filled(values))

        def work(are_open: bool, chosen: Ints) -> Floats:
            if not are_open:
                return of_plain(rows[chosen])
            found = []
            for own, cases in self.density.cases(values, is_open):
                of_cases = self.rows(cases.values, rows.numbers[own][cases.row])
                found.append(of_open(rows[own], cases, of_cases))
            return np.concatenate(found)

        return by_groups(work, is_open.any(axis=1))

    def open_blocks(self, values: Floats) -> Bools:
        """(rows, columns): the partly known one-hot blocks that are not left to the model."""
        variables = self.density.variables
        is_open, is_kept = variables.open_blocks(values), np.isnan(values) & ~self.filled(values)
        for variable in variables.blocks:
            if not set(columns := variables.members[variable]).isdisjoint(self.kept):
                is_open[:, columns] &= ~is_kept[:, columns].any(axis=1, keepdims=True)
        return is_open

    def without_open_blocks(self, values: Floats) -> Floats:
        """The rows, with every cell of their `open_blocks` turned into a gap."""
        is_open = self.open_blocks(values)
        return np.where(is_open, UNKNOWN, values) if is_open.any() else values

    def filled(self, values: Floats) -> Bools:
        """(rows, columns): the gaps that are not left to the model."""
        gaps: Bools = np.isnan(values)
        if self.kept:
            gaps[:, self.kept] = values[:, self.kept].view(np.uint64) == UNKNOWN.view(np.uint64)
        return gaps

    def correctable_gaps(self, values: Floats) -> Bools:
        """The `filled` gaps that a correction may apply to, as a mask (rows, columns).

        A row with an open block has none, since a correction would take that block for wholly
        missing.
        """
        gaps = self.filled(values)
        gaps[self.open_blocks(values).any(axis=1)] = False
        return gaps

    def correction_of(self, values: Floats) -> Ints:
        """For each row, the position of the correction that applies to it, or -1."""
        found = np.full(len(values), -1)
        for place, correction in enumerate(self.corrections):
            found[correction.covers(self.correctable_gaps(values))] = place
        return found

    def answers(self, values: Floats) -> Floats:
        """(rows, outputs): what a regressor predicts, or a classifier's chances."""
        return self.corrected(values, self.expected(values))

    def corrected(self, values: Floats, outputs: Floats) -> Floats:
        """The `expected` outputs, with the corrections."""
        if not self.corrections:
            return outputs
        if self.has_separable_offsets:  # The corrections were learned without those.
            plain = replace(self, offsets=None).corrected(values, self._shifted(outputs, sign=-1))
            return self._shifted(plain)
        places, outputs = self.correction_of(values), outputs.copy()
        for place, correction in enumerate(self.corrections):
            if (own := places == place).any():
                features = self.density.without_rare(values[own])
                outputs[own] = np.clip(correction.apply(features, outputs[own]), *self.bounds)
        return outputs

    def final_choices(self, values: Floats) -> Ints:
        """Each row's class, as a position in `classes`, with the corrections."""
        choices = self.choices(values)
        if (own := self.correction_of(values) >= 0).any():
            choices[own] = self.choose(self.for_rows(own).answers(values[own]))
        return choices

    def decisions(self, values: Floats) -> Any:
        """The class of each row of the matrix."""
        return self.classes[self.final_choices(values)]

    def decision_scores(self, values: Floats) -> Floats:
        """The expected `scores`; but where the answer is no mean, those that go with the answer."""
        if self.offsets is not None:
            return self.scores_of(self.answers(values))
        scores = self.mean(values, self.scores)
        is_quantile = bool(self.objective.quantiles) & self.filled(values).any(axis=1)
        if (own := is_quantile | (self.correction_of(values) >= 0)).any():
            scores[own] = self.scores_of(self.answers(values[own]))
        return scores

    @property
    def choosing(self) -> Self:
        """A copy on whose outputs `choose` gives the model's own class for every whole row."""
        return self

    @property
    def ranking(self) -> Self:
        """A copy whose outputs rank the classes of every row, as prediction sets need."""
        return self

    @property
    def filling_all(self) -> Self:
        """A copy that fills in every gap. Spreads use it, since a kept gap hides a value too."""
        return self.filling_in(self.kept)

    def filling_in(self, columns: Collection[int]) -> Self:
        """A copy that fills in these columns' gaps, where the density knows the column."""
        freed = set(columns) - set(self.density.empty)
        kept = tuple(column for column in self.kept if column not in freed)
        return self if kept == self.kept else replace(self, kept=kept)

    def mark_unknown(self, values: Floats, unknown: Bools) -> None:
        """Turn the gaps in a mask (rows, columns) into `UNKNOWN`, in place.

        A column that the density does not know cannot be filled in.
        """
        if columns := [column for column in self.kept if column not in self.density.empty]:
            own = values[:, columns]
            values[:, columns] = np.where(unknown[:, columns] & np.isnan(own), UNKNOWN, own)

    def choose(self, chances: Floats) -> Ints:
        """From each row's probabilities to its class, as a position in `classes`."""
        if self.threshold is None:
            return np.asarray(chances.argmax(axis=1))
        return (chances[:, 1] > self.threshold).astype(np.intp)

    def shares_as_scores(self, outputs: Floats) -> Floats:
        """Scores for a model without margins: its outputs, or for two classes their difference."""
        return np.diff(outputs, axis=1) if self.is_binary else outputs

    @property
    def n_outputs(self) -> int:
        no_rows = np.empty((0, len(self.columns)))  # Predicting those gives just the shape.
        return int(self.outputs(self.rows(no_rows)).shape[1])

    @property
    def largest_term(self) -> float:
        """The largest term in an output's sum. Rounding grows with it, even if terms cancel."""
        return 0.0

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest prediction that the model can make."""
        if self.classes is not None:
            return 0, 1
        return RANGES.get(getattr(self.expectation, "link", ""), self.objective.bounds)

    @property
    def is_exact(self) -> bool:
        """Whether no answer takes draws."""
        variables = self.density.variables
        most_cases = math.prod(variables.bins[block].count - 1 for block in variables.blocks)
        return (
            self.expectation.is_exact and not self.objective.quantiles and most_cases <= MOST_CASES
        )

    @property
    def columns(self) -> Columns:
        return self.density.columns
