"""A forest under a density whose components keep correlations.

A leaf is a box, and a box has no closed-form probability under a correlated Gaussian. So a row that
lacks one of the forest's variables is summed exactly, and one that lacks several is averaged over
fixed draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, Forest
from hiddenwood.missing.expected.kernels.completions import (
    DRAWS,
    fixed_uniforms,
    mean_margins,
    reached_leaves,
)
from hiddenwood.missing.expected.kernels.one_gap import margins_by_bin
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.rare_values import MOST_DRAWS
from hiddenwood.missing.expected.sides import Coupling

# Batches of 64 draws for a row with several gaps. The manual's benchmarks give the error of this.
_BATCHES = 2
_ENTRIES = 2**19
_UNCORRELATED_TOGETHER = 32  # well below the number of draws, which bounds it


@dataclass(frozen=True)
class CorrelatedExpectation(Expectation):
    density: CopulaMixture

    @property
    def is_exact(self) -> bool:
        return False

    @property
    def is_quick(self) -> bool:
        return self.link == "identity"

    def margins(self, rows: Rows) -> Floats:
        """The expected margins: (rows, margins)."""
        if rows.cells.min(initial=0) != GAP:
            return plain_margins(self.forest, rows.cells)
        lacking = np.where(rows.gaps & self._goes_both_ways, self.variable, -1)
        variable = lacking.max(axis=1)
        has_several = ((lacking >= 0) & (lacking != variable[:, None])).any(axis=1)
        margins = np.empty((len(rows), len(self.forest.base)))

        whole = variable < 0
        margins[whole] = plain_margins(self.forest, rows.cells[whole])
        for own in np.unique(variable[~whole & ~has_several]).tolist():
            chosen = np.flatnonzero((variable == own) & ~has_several)
            margins[chosen] = self._summed(rows[chosen], own)
        if (is_empty := has_several & rows.gaps.all(axis=1)).any():
            margins[is_empty], has_several = self._empty_margins, has_several & ~is_empty
        n_batches = np.maximum(self.batches_for_rare_values(rows), _BATCHES) * has_several
        for own in np.unique(n_batches[has_several]).tolist():
            chosen = np.flatnonzero(n_batches == own)
            margins[chosen] = self._averaged(rows[chosen], own)
        return margins

    def leaf_probabilities(self, rows: Rows) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The share of the draws that reach each leaf. A row and leaf may be listed twice."""
        for part, drawn in self._draws(rows, _BATCHES):
            row, leaf, share = reached_leaves(self.forest, self.coupling, rows.cells[part], drawn)
            yield row + part.start, leaf, share

    @cached_property
    def _goes_both_ways(self) -> Ints:
        """(columns,): whether a gap there leads down both branches of some split."""
        forest = self.forest
        splits = (forest.column != LEAF) & (forest.gap_goes == BOTH_WAYS)
        return np.bincount(forest.column[splits], minlength=len(forest.edges)) > 0

    @cached_property
    def _empty_margins(self) -> Floats:
        """For a row with no value. Every explanation starts from that, so it gets most draws."""
        cells = np.full((1, len(self.variable)), GAP, np.int32)
        bins = np.full((1, len(self.density.bins)), GAP, np.int32)
        return self._averaged(Rows(cells, bins), MOST_DRAWS // DRAWS)

    def _summed(self, rows: Rows, variable: int) -> Floats:
        """For rows that lack this variable, and no other that the forest splits on."""
        n_bins, margins = self.density.bins[variable].count, []
        for part in batches(len(rows), _ENTRIES // (n_bins * len(self.forest.base))):
            worth = margins_by_bin(self.forest, self.sides, rows.cells[part], n_bins)
            margins.append(self.density.mean_of(rows.bins[part], variable, worth))
        return np.concatenate(margins)

    def _averaged(self, rows: Rows, n_batches: int) -> Floats:
        forest, coupling = self.forest, self.coupling
        draws = self._draws(rows, n_batches)
        return np.concatenate([mean_margins(forest, coupling, rows.cells[p], d) for p, d in draws])

    def _draws(self, rows: Rows, n_batches: int) -> Iterator[tuple[slice, Ints]]:
        uniforms = uncorrelated_uniforms(self.density.n_uniforms, n_batches)
        for part in batches(len(rows), _ENTRIES // (n_batches * DRAWS * len(self.density.bins))):
            yield part, self.density.draw(rows.bins[part], uniforms)


@lru_cache(maxsize=16)
def uncorrelated_uniforms(n_uniforms: int, n_batches: int) -> Floats:
    """A Latin hypercube (n_uniforms, 1, draws) whose normal scores are all but uncorrelated.

    Chance correlations would be most of the error in the mean of a product of two gaps. They are
    removed by the method of Iman and Conover (1982), which only reorders each dimension's numbers.
    """
    from scipy.special import ndtri

    uniforms = np.hstack([fixed_uniforms(n_uniforms, batch)[:, 0] for batch in range(n_batches)])
    ascending = np.sort(uniforms[0])
    # New ranks bring a little correlation back, so the whitening is done three times.
    for part in 3 * batches(n_uniforms, _UNCORRELATED_TOGETHER):
        normals = ndtri(uniforms[part])
        whitened = np.linalg.solve(np.linalg.cholesky(normals @ normals.T), normals)
        uniforms[part] = ascending[whitened.argsort(axis=1).argsort(axis=1)]
    return uniforms[:, None]


def expectation_of(
    forest: Forest, link: str, density: Density, coupling: Coupling, dtype: type = np.float32
) -> Expectation:
    """The kind that suits the density."""
    if isinstance(density, CopulaMixture):
        return CorrelatedExpectation(forest, link, density, coupling, dtype)
    return Expectation(forest, link, density, coupling, dtype)
