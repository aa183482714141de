"""What the inputs do to a function: mean effects, and shares of its variance.

A function takes points to (points, versions), where the versions are an estimate and then draws
from a posterior. Every result here has that last axis too. The inputs are independent.

The shares come from swapping inputs between two samples. An input's *total effect* is estimated as
by Jansen, "Analysis of variance designs for model output" (1999). A pair's *total interaction* is
that of Liu and Owen, "Estimating mean dimensionality of analysis of variance decompositions"
(2006): the variance of all terms that hold both inputs.

A share is a mean of squares, so a draw's own error adds to it, and no draw has the share 0. Each
share therefore comes twice. The second time, only that part of a draw's effect counts which goes
the way of the estimate's. That is never more than the share, and is 0 if it goes the other way.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from hiddenwood.arrays import Floats, batches, split_by
from hiddenwood.causal.surface.space import Space

_EVALUATIONS = 2**15  # of the function for one question, which take a few seconds
_FEWEST, _MOST = 128, 4096  # points behind one mean
_TINY = 1e-300  # A constant function has no variance to divide by.


@dataclass(frozen=True)
class Sensitivity:
    """Averages a function over independent inputs, by quasi-Monte Carlo."""

    function: Callable[[Floats], Floats]
    space: Space
    priors: Sequence[Floats | None]  # of the inputs, with None for a uniform one

    def mean(self, held: Floats) -> Floats:
        """The mean (rows, versions) at each point, over the inputs that are gaps there."""
        has_gaps = np.isnan(held).any(axis=1)
        whole = self.function(held[~has_gaps])
        means = np.empty((len(held), whole.shape[1]))
        means[~has_gaps] = whole
        first, _ = self._samples(has_gaps.sum())
        for rows in batches(has_gaps.sum(), _MOST // len(first) * 4):
            places = np.flatnonzero(has_gaps)[rows]
            filled = np.where(np.isnan(held[places, None]), first, held[places, None])
            values = self.function(filled.reshape(-1, held.shape[1]))
            means[places] = values.reshape(len(places), len(first), whole.shape[1]).mean(axis=1)
        return means

    def main_effects(self) -> list[Floats]:
        """For each input, (knots, versions): how far holding it at each knot moves the mean."""
        sizes = [axis.n_states for axis in self.space.axes]
        held = np.full((sum(sizes), len(sizes)), np.nan)
        inputs = np.repeat(np.arange(len(sizes)), sizes)
        held[np.arange(len(held)), inputs] = np.concatenate([a.knots for a in self.space.axes])
        means = self.mean(np.vstack([held, np.full(len(sizes), np.nan)]))
        return split_by(means[:-1] - means[-1], sizes)

    def total_effects(self) -> Floats:
        """Each input's total effect, in both of the forms above: (2, inputs, versions)."""
        n_inputs = len(self.priors)
        swapped = self._swapper(n_inputs)
        base = swapped()
        return self._as_shares((base - swapped(one)) / 2**0.5 for one in range(n_inputs))

    def interactions(self, inputs: Sequence[int]) -> Floats:
        """The total interaction of each of the `combinations` of two: (2, pairs, versions)."""
        pairs = list(combinations(inputs, 2))
        swapped = self._swapper(len(pairs))
        base, singles = swapped(), {one: swapped(one) for one in inputs}
        return self._as_shares(
            (base - singles[one] - singles[other] + swapped(one, other)) / 2 for one, other in pairs
        )

    def _as_shares(self, effects: Iterable[Floats]) -> Floats:
        """Each of the `effects` is (points, versions)."""
        variances = []
        for effect in effects:
            squares = (effect**2).mean(axis=0)
            along = np.maximum(effect[:, 0] @ effect / len(effect), 0)
            variances.append([squares, along**2 / max(squares[0], _TINY)])
        parts = np.reshape(variances, (-1, 2, len(self._variance))).swapaxes(0, 1)
        return np.asarray(parts / np.maximum(self._variance, _TINY)).clip(0, 1)

    @cached_property
    def _variance(self) -> Floats:
        return np.asarray(self.function(np.vstack(self._samples(1))).var(axis=0))

    def _swapper(self, n_swaps: int) -> Callable[..., Floats]:
        """The function on the first sample, with some inputs taken from the second."""
        first, second = self._samples(n_swaps)
        places = np.arange(first.shape[1])
        return lambda *inputs: self.function(np.where(np.isin(places, inputs), second, first))

    def _samples(self, n_uses: int) -> tuple[Floats, Floats]:
        """Two independent samples of the inputs, as large as so many uses allow."""
        n_rows = int(
            np.clip(2 ** (_EVALUATIONS // max(int(n_uses), 1)).bit_length() // 2, _FEWEST, _MOST)
        )
        twice = Space([*self.space.axes] * 2)
        points = twice.at_quantiles(
            twice.shares(n_rows, np.random.default_rng(0)), [*self.priors] * 2
        )
        first, second = np.hsplit(points, 2)
        return first, second
