"""Shapley values as a weighted regression on coalitions, each paired with its complement.

Over all coalitions the regression is exact (Lundberg and Lee, "A Unified Approach to Interpreting
Model Predictions", 2017). Pairs make a sample of them far more accurate (Covert and Lee,
"Improving KernelSHAP", 2021). The sample here is stratified by size.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from hiddenwood.arrays import Bools, Floats

PAIRS = 1024  # so up to 11 players, every pair is taken
# Each term of the regression is fitted to at least so many pairs.
_PAIRS_A_TERM = 8


@dataclass(frozen=True)
class Coalitions:
    """The smaller coalition of each pair, sorted by size, and the regression on them."""

    members: Bools  # (pairs, players)
    taken: Floats  # (pairs,): the share of all pairs of its size that are here
    design: Floats  # (pairs, terms): a term for each player, then intercepts for the sampled sizes
    solver: Floats  # (terms, pairs): from the pairs' worths to the weighted least-squares fit

    def shapley(self, leads: Floats, noise: Floats, total: Floats) -> tuple[Floats, Floats]:
        """The values and their standard errors, each (players, outputs). They add up to `total`.

        `leads` (pairs, outputs) is half of each coalition's worth less its complement's, and
        `noise` the variance with which that was measured.
        """
        n_players = self.members.shape[1]
        # The regression is on what is left after an even split of the total. Each pair's residual,
        # corrected for its leverage, estimates the variance from sampling that size of coalition.
        uneven = leads - (self.members.mean(axis=1, keepdims=True) - 0.5) * total
        terms = self.solver @ uneven
        leverage = np.einsum("pt,tp->p", self.design, self.solver)[:, None]
        misfit = np.square(uneven - self.design @ terms) / np.maximum(1 - leverage, 1e-9)
        taken = self.taken[:, None]
        variances = np.square(self.solver[:n_players]) @ ((1 - taken) * misfit + taken * noise)
        return terms[:n_players] + total / n_players, np.sqrt(variances)


@lru_cache(maxsize=4)
def coalitions_of(n_players: int) -> Coalitions:
    """The same on every call, so that a row's values do not depend on the other rows."""
    rng = np.random.default_rng(n_players)
    members, weights, taken = [np.empty((0, n_players), dtype=bool)], [], []
    for size, weight, count, possible in _strata(n_players):
        members.append(_of_size(n_players, size, count, possible, rng))
        weights += [weight / count] * count
        taken += [count / possible] * count
    chosen = np.concatenate(members)
    sizes = chosen.sum(axis=1, keepdims=True)

    # Where columns are redundant, a coalition's worth depends much on its size alone. So each size
    # that is only sampled gets an intercept, which keeps that out of the players' terms.
    sampled, counts = np.unique(sizes[np.array(taken) < 1], return_counts=True)
    with_intercept = sampled[(counts >= _PAIRS_A_TERM) & (2 * sampled < n_players)]
    design = np.hstack([chosen - sizes / n_players, sizes == with_intercept])
    weighted = design.T * weights
    gram = weighted @ design
    # The players' terms are departures from an even split, so only their differences are fitted.
    # This makes them sum to 0, and the matrix invertible.
    gram[:n_players, :n_players] += 1
    return Coalitions(chosen, np.array(taken), design, np.linalg.solve(gram, weighted))


def _strata(n_players: int) -> list[tuple[int, float, int, int]]:
    """Each size, its weight, how many pairs it gets, and how many there are.

    The weight is the Shapley kernel's, summed over the size. Pairs are shared out in proportion to
    it. Small coalitions weigh most and are few, so they are taken whole and leave more to the rest.
    """
    sizes = range(1, n_players // 2 + 1)
    # This is 2 where both sides of a pair have the same size, since there are half as many pairs.
    halved = [1 + (2 * size == n_players) for size in sizes]
    weights = [1 / (s * (n_players - s) * h) for s, h in zip(sizes, halved, strict=True)]
    left, strata = max(PAIRS, _PAIRS_A_TERM * n_players), []
    for place, size in enumerate(sizes):
        possible = math.comb(n_players, size) // halved[place]
        fair = max(1, round(left * weights[place] / sum(weights[place:])))
        count = possible if size == 1 or 2 ** (n_players - 1) <= PAIRS else min(possible, fair)
        strata.append((size, weights[place], count, possible))
        left -= count
    return strata


def _of_size(
    n_players: int, size: int, count: int, possible: int, rng: np.random.Generator
) -> Bools:
    """(count, players): random coalitions of one size, out of so many `possible` pairs."""
    if possible > 20 * count:  # They are too many to list, and a repeat is rare.
        return rng.permuted(np.tile(np.arange(n_players) < size, (count, 1)), axis=1)
    # Of two halves, the one with the first player comes first.
    listed = np.array(list(combinations(range(n_players), size))[:possible])
    members = np.zeros((count, n_players), dtype=bool)
    np.put_along_axis(members, listed[np.sort(rng.permutation(possible)[:count])], True, axis=1)
    return members
