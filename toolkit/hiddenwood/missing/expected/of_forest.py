"""A forest under a density: its expected margins, and the chance of reaching each leaf.

A leaf is a box, so the expected margin is the sum of the leaves' values times their boxes' chances
(Khosravi, Vergari, Choi, Liang and Van den Broeck, "Handling Missing Data in Decision Trees: A
Probabilistic Approach", 2020). Each kind of density has its own way to those chances, and so its
own class. Through a link, such as a sigmoid, the mean has no closed form, and is taken over draws.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.missing.batching import by_batches, by_groups, row_batches
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.density.protocol import Density, Tractable
from hiddenwood.missing.density.restricted_copula import RestrictedCopula
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.forest import KEPT, Forest
from hiddenwood.missing.expected.kernels import completions
from hiddenwood.missing.expected.kernels.completions import WORD
from hiddenwood.missing.expected.kernels.exact import ROWS_A_BLOCK, Kernel
from hiddenwood.missing.expected.kernels.masses import Masses
from hiddenwood.missing.expected.kernels.one_gap import margins_by_bin
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.links import LINKS, RISING
from hiddenwood.missing.expected.sides import Sides, find_sides, leaf_boxes
from hiddenwood.missing.sampling import MOST_DRAWS, fixed_hypercube

# Tolerances of a probability, and of a positive mean as a share of itself. The manual's benchmarks
# give the resulting errors, and that of the draws under correlated components.
_TOLERANCE_OF_A_CHANCE, _RELATIVE_TOLERANCE = 0.033, 0.01
_CORRELATED_DRAWS = 2 * WORD

# In pieces: rows, the leaves that they can reach, and the chances of that.
LeafChances: TypeAlias = Iterator[tuple[Ints, Ints, Floats]]


@dataclass(frozen=True)
class ForestExpectation(Expectation):
    forest: Forest
    link: str
    dtype: type  # of the exact kernel's chances. Sums over leaves are always in float64

    pilot_draws = WORD

    @property
    def is_exact(self) -> bool:
        return self.link == "identity"

    @property
    def is_quick(self) -> bool:
        return self.link == "identity"

    @property
    def cells_a_draw(self) -> int:
        return 2 * (len(self.density.bins) + len(self.forest.base))

    @cached_property
    def sides(self) -> Sides:
        return find_sides(self.forest, self.coupling, self.density.bins)

    @cached_property
    def under_uniform(self) -> "UnderMixture":
        """The forest under a uniform density: the cheapest way to the leaves that rows reach."""
        bins = self.density.bins
        tables = np.concatenate([np.full((each.count, 1), 1 / each.count) for each in bins])
        uniform = BinnedMixture(bins, np.ones(1), tables)
        return UnderMixture(uniform, self.coupling, self.forest, self.link, self.dtype)

    @abstractmethod
    def leaf_probabilities(self, rows: Rows) -> LeafChances:
        """The chances of each row's leaves. If a row and leaf are listed twice, the two add up."""

    @abstractmethod
    def _margins_over_gaps(self, rows: Rows) -> Floats:
        """`margins`, for rows that all have gaps."""

    def with_values(self, values: Floats) -> Self:
        """A copy with other values in the leaves."""
        changed = replace(self, forest=self.forest.with_values(values))
        return changed if self.least_draws is None else changed.with_draws_for_rare_values()

    def margins(self, rows: Rows) -> Floats:
        """The expected margins: (rows, margins)."""
        return rows.by_gaps(
            lambda whole: plain_margins(self.forest, whole.inputs), self._margins_over_gaps
        )

    def predict(self, rows: Rows) -> Floats:
        return self.margins(rows) if self.link == "identity" else super().predict(rows)

    def inputs_of(self, values: Floats, gaps: Bools) -> Ints:
        cells = intervals(values, self.forest.edges)
        cells[(cells == GAP) & ~gaps] = KEPT
        return cells

    def evaluate(self, inputs: Ints) -> Floats:
        return LINKS[self.link](plain_margins(self.forest, inputs))

    def on_draws(self, rows: Rows, drawn: Ints) -> Floats:
        # The fast kernel takes a row's draws `WORD` at a time, as the bits of one integer.
        if drawn.shape[2] % WORD == 0:
            margins = completions.margins(self.forest, self.coupling, rows.inputs, drawn)
            return LINKS[self.link](margins)
        outputs = self.evaluate(self.coupling.completed(rows.inputs, rows.gaps, drawn))
        return outputs.reshape(*drawn.shape[1:], -1).mT

    def tolerance(self, means: Floats) -> Floats | float:
        if self.link in RISING:  # several quantiles have no scale to judge by
            return 0.0
        return _RELATIVE_TOLERANCE * means if self.link == "exp" else _TOLERANCE_OF_A_CHANCE


@dataclass(frozen=True)
class UnderMixture(ForestExpectation):
    """Within a component the columns are independent, so a box's chance is a product."""

    density: BinnedMixture

    def leaf_probabilities(self, rows: Rows) -> LeafChances:
        for part in batches(len(rows), ROWS_A_BLOCK):
            trees, block = range(self.forest.n_trees), rows[part]
            row, leaf, chance = self.kernel.leaves(block.inputs, self._posterior(block), trees)
            yield row + part.start, leaf, chance

    def _margins_over_gaps(self, rows: Rows) -> Floats:
        # Rows with like gaps share work. In the order of a Gray code, neighbours differ least.
        # Each row's gaps are decoded from that code, and then read as a binary fraction.
        digits = np.logical_xor.accumulate(rows.gaps[:, self._main_columns], axis=1)
        order = np.argsort(digits @ 0.5 ** np.arange(digits.shape[1]), kind="stable")
        margins = np.empty((len(rows), len(self.forest.base)))
        for part in batches(len(rows), ROWS_A_BLOCK):
            block = rows[order[part]]
            margins[order[part]] = self.kernel.margins(block.inputs, self._posterior(block))
        return margins

    def _posterior(self, rows: Rows) -> Floats:
        return self.density.posterior(rows.bins, self.dtype)[0]

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel.of(self.forest, Masses.of(self.density, self.forest, self.sides, self.dtype))

    @cached_property
    def _main_columns(self) -> Ints:
        """The columns that a row meets most on its way down, as many as a float64 has digits."""
        weights = np.zeros(len(self.forest.edges))
        for depth, splits in enumerate(self.forest.levels):
            weights += np.bincount(self.forest.column[splits], minlength=len(weights)) * 0.5**depth
        return np.argsort(-weights, kind="stable")[:52]


@dataclass(frozen=True)
class UnderTractable(ForestExpectation):
    """A circuit or a network works out the chance of each box itself, a tree at a time."""

    density: Tractable

    @property
    def is_quick(self) -> bool:
        return False

    def leaf_probabilities(self, rows: Rows) -> LeafChances:
        forest, density = self.forest, self.density
        for tree in range(forest.n_trees):
            boxes = leaf_boxes(forest, self.sides, density.bins, tree)
            for part in batches(len(rows), ROWS_A_BLOCK):
                block = rows[part]
                ones: Floats = np.ones((len(block), 1), self.dtype)
                row, leaf, _ = self.under_uniform.kernel.leaves(
                    block.inputs, ones, range(tree, tree + 1)
                )
                order = np.argsort(row, kind="stable")
                row, leaf = row[order], leaf[order]
                box = leaf - forest.leaf_starts[tree]
                chance = density.box_probability(block.bins, boxes, row, box)
                # Rescaled, the chances of a row's leaves add up to exactly 1.
                yield row + part.start, leaf, chance / np.bincount(row, chance)[row]

    def _margins_over_gaps(self, rows: Rows) -> Floats:
        forest = self.forest
        margins = np.tile(forest.base, (len(rows), 1))
        for row, leaf, chance in self.leaf_probabilities(rows):
            outputs = forest.output_of_leaf[leaf, None] + np.arange(forest.values.shape[1])
            np.add.at(margins, (row[:, None], outputs), chance[:, None] * forest.values[leaf])
        return margins


@dataclass(frozen=True)
class UnderCopula(ForestExpectation):
    """A box has no closed-form chance under a correlated Gaussian.

    So a row that lacks one of the forest's variables is summed exactly over that variable's bins,
    and a row that lacks several is averaged over fixed draws.
    """

    density: CopulaMixture | RestrictedCopula

    @property
    def is_exact(self) -> bool:
        return False

    def leaf_probabilities(self, rows: Rows) -> LeafChances:
        """A leaf's chance is taken to be the share of the draws that reach it."""
        uniforms = fixed_hypercube(self.density.n_uniforms, _CORRELATED_DRAWS)
        for part in row_batches(len(rows), _CORRELATED_DRAWS * self.cells_a_draw):
            drawn = self.density.draw(rows.bins[part], uniforms)
            row, leaf, share = completions.reached_leaves(
                self.forest, self.coupling, rows.inputs[part], drawn
            )
            yield row + part.start, leaf, share

    def _margins_over_gaps(self, rows: Rows) -> Floats:
        lacking = self.coupling.by_variable(rows.gaps & self._is_split_on)
        n_lacking = lacking.sum(axis=1)
        is_empty = (rows.bins == GAP).all(axis=1) & (rows.gaps | ~self._is_split_on).all(axis=1)
        n_draws = np.maximum(self.least_draws_of(rows), _CORRELATED_DRAWS)

        margins = np.tile(self.forest.base, (len(rows), 1))
        chosen = n_lacking == 0
        margins[chosen] = plain_margins(self.forest, rows.inputs[chosen])
        if (chosen := n_lacking == 1).any():
            summed = partial(self._summed, rows[chosen])
            margins[chosen] = by_groups(summed, lacking[chosen].argmax(axis=1))
        is_left = (n_lacking > 1) | np.isnan(margins[:, 0])  # A restricted density may give NaN.
        if (chosen := is_left & ~is_empty).any():
            margins[chosen] = by_groups(partial(self._averaged, rows[chosen]), n_draws[chosen])
        if (chosen := is_left & is_empty).any():
            margins[chosen] = self._empty_margins
        return margins

    @cached_property
    def _is_split_on(self) -> Bools:
        """(columns,): whether any tree splits on each."""
        return np.isin(np.arange(len(self.forest.edges)), self.forest.column)

    @cached_property
    def _empty_margins(self) -> Floats:
        """For a row with no value. Every explanation starts from that, so it gets most draws."""
        cells = np.full((1, len(self.forest.edges)), GAP, np.int32)
        bins = np.full((1, len(self.density.bins)), GAP, np.int32)
        only = np.zeros(1, dtype=int)
        return self._averaged(Rows(cells, bins, cells == GAP, only), MOST_DRAWS, only)

    def _summed(self, rows: Rows, variable: int, chosen: Ints) -> Floats:
        """For the `chosen` rows, which lack this variable and no other that is split on."""
        n_bins = self.density.bins[variable].count

        def summed(part: slice) -> Floats:
            some = rows[chosen[part]]
            margins = margins_by_bin(self.forest, self.sides, some.inputs, n_bins)
            return self.density.mean_of(some.bins, variable, margins)

        return by_batches(summed, len(chosen), 2 * n_bins * len(self.forest.base))

    def _averaged(self, rows: Rows, n_draws: int, chosen: Ints) -> Floats:
        """The mean margins of the `chosen` rows, over `n_draws` fixed completions of each."""

        def averaged(some: Rows, drawn: Ints) -> Floats:
            return completions.mean_margins(self.forest, self.coupling, some.inputs, drawn)

        return self.over_fixed_draws(rows[chosen], n_draws, averaged)


def expectation_of(
    forest: Forest, link: str, density: Density, coupling: Coupling, dtype: type = np.float32
) -> ForestExpectation:
    """The kind that suits the density."""
    kinds = {BinnedMixture: UnderMixture, CopulaMixture: UnderCopula}
    kind: type = kinds.get(type(density), UnderTractable)
    return kind(density, coupling, forest, link, dtype)  # type: ignore[no-any-return]
