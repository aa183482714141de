"""A model under a density: its mean prediction over each row's gaps.

This file has what every kind of model shares: the rows, and the average over draws with its
stopping rule. `of_forest.py` and `of_function.py` have the two kinds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.batching import by_batches, by_groups
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.expected.rare_values import draws_for_rare_values
from hiddenwood.missing.sampling import MOST_DRAWS, fixed_hypercube


@dataclass(frozen=True)
class Rows:
    """The same rows as the model reads them, and as the density does."""

    inputs: Floats  # (rows, columns): numbers for a function, and cells for a forest
    bins: Ints  # (rows, variables)
    gaps: Bools  # (rows, columns): the gaps to fill in. The model gets any others as they are
    numbers: Ints  # (rows,): each row's position among the rows that the caller was given

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, chosen: slice | Ints) -> "Rows":
        return Rows(self.inputs[chosen], self.bins[chosen], self.gaps[chosen], self.numbers[chosen])

    def by_gaps(
        self, of_whole: Callable[["Rows"], Floats], of_gappy: Callable[["Rows"], Floats]
    ) -> Floats:
        """One function's results for the rows with nothing to fill in, another's for the rest."""
        has_gaps = self.gaps.any(axis=1)
        if len(self) and has_gaps.all():  # The rows then need not be copied.
            return of_gappy(self)
        return by_groups(
            lambda gappy, rows: (of_gappy if gappy else of_whole)(self[rows]), has_gaps
        )


@dataclass(frozen=True)
class Expectation(ABC):
    density: Density
    coupling: Coupling
    # (variables,): the least draws for a row that lacks each. `with_draws_for_rare_values` sets it.
    least_draws: Ints | None = field(default=None, kw_only=True)

    pilot_draws: ClassVar[int]  # that every row with gaps gets

    @property
    def is_exact(self) -> bool:
        """Whether `predict` takes no draws."""
        return False

    @property
    def is_quick(self) -> bool:
        """Whether `predict` costs no more than `draw` does with a few dozen draws."""
        return False

    @abstractmethod
    def inputs_of(self, values: Floats, gaps: Bools) -> Floats:
        """From numbers (rows, columns), with NaN for a gap, and `Rows.gaps` to `Rows.inputs`."""

    @abstractmethod
    def evaluate(self, inputs: Floats) -> Floats:
        """The model's own outputs (rows, outputs), with NaN for a row that it refuses."""

    @abstractmethod
    def on_draws(self, rows: Rows, drawn: Ints) -> Floats:
        """The outputs (rows, outputs, draws) on the completions (variables, rows, draws)."""

    @abstractmethod
    def tolerance(self, means: Floats) -> Floats | float:
        """The standard error at which these means (rows, outputs) have had enough draws."""

    def on_whole_rows(self, rows: Rows) -> Floats:
        return self.evaluate(rows.inputs)

    def predict(self, rows: Rows) -> Floats:
        """The expected prediction: (rows, outputs)."""
        return rows.by_gaps(self.on_whole_rows, self._mean_over_draws)

    def draw(self, rows: Rows, uniforms: Floats) -> Floats:
        """Outputs (rows, outputs, draws), for uniform numbers as `Density.draw` takes them."""
        return self.on_draws(rows, self.density.draw(rows.bins, uniforms))

    def over_fixed_draws(
        self, rows: Rows, n_draws: int, summary: Callable[[Rows, Ints], Floats]
    ) -> Floats:
        """A `summary` of some rows and their fixed completions, a batch of rows at a time."""
        uniforms = fixed_hypercube(self.density.n_uniforms, n_draws)

        def summarise(part: slice) -> Floats:
            return summary(rows[part], self.density.draw(rows.bins[part], uniforms))

        return by_batches(summarise, len(rows), n_draws * self.cells_a_draw)

    @property
    def cells_a_draw(self) -> int:
        """About how many numbers one completion takes in memory."""
        return len(self.density.bins) + len(self.coupling.variable)

    def with_draws_for_rare_values(self) -> Self:
        """A copy that takes more draws wherever a rare value would otherwise be lost."""
        if self.is_exact:
            return self
        least = draws_for_rare_values(
            self.density, lambda places: self.evaluate(self.coupling.columns_at(places))
        )
        return replace(self, least_draws=least)

    def least_draws_of(self, rows: Rows) -> Ints:
        """(rows,): the draws that the rare values of each row's missing variables need."""
        if self.least_draws is None:
            return np.zeros(len(rows), dtype=int)
        return np.asarray((rows.gaps * self.least_draws[self.coupling.variable]).max(axis=1))

    def _mean_over_draws(self, rows: Rows) -> Floats:
        """Two-stage sampling (Stein, 1945): a pilot sample tells how many draws a row needs.

        The need is reckoned as if the draws were independent. They are evenly spread, so the true
        error is about a third of the tolerance.
        """
        n_pilot = self.pilot_draws

        def moments(some: Rows, drawn: Ints) -> Floats:
            outputs = self.on_draws(some, drawn)
            return np.stack([outputs.mean(axis=2), outputs.var(axis=2)], axis=1)

        means, variances = self.over_fixed_draws(rows, n_pilot, moments).swapaxes(0, 1)
        allowed = np.maximum(np.square(self.tolerance(means)), 1e-150)
        needed = np.maximum((variances / allowed).max(axis=1), self.least_draws_of(rows))
        # Rounded to powers of two, the needs fall into a few groups that share a hypercube.
        needed = 2 ** np.log2(needed.clip(n_pilot, MOST_DRAWS)).round().astype(int)

        def refined(n_draws: int, chosen: Ints) -> Floats:
            if n_draws == n_pilot:
                return np.asarray(means[chosen])
            second = self.over_fixed_draws(rows[chosen], n_draws, moments)[:, 0]
            return np.asarray(second + (means[chosen] - second) * n_pilot / (n_pilot + n_draws))

        return by_groups(refined, needed)
