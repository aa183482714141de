"""Choosing trials on a response surface, and finding its best setting.

A batch is picked greedily. After each pick, the covariance shrinks as if its outcome had come, so
the next pick goes elsewhere unless a replicate is worth more. To learn, a pick most lowers the
variance at the served points (Cohn, "Neural network exploration using optimal experiment design",
1996). To find the best, it has the highest upper confidence bound (Desautels and others,
"Parallelizing exploration-exploitation tradeoffs in Gaussian process bandit optimization", 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hiddenwood.arrays import Bools, Floats, all_states
from hiddenwood.causal.surface.measurements import distinct_points
from hiddenwood.causal.surface.process import KERNELS, Process
from hiddenwood.causal.surface.space import Space, inside

# The upper bound is so many standard deviations above the mean. With 1, a search of measured yields
# stuck to its first good setting; 2 and 3 did alike.
_OPTIMISM = 2.5
_POOL = 1000  # candidates, whose covariance matrix is held
_MOST_LISTED = 20_000  # Up to so many settings, all are looked at.
_MOST_PICKS = 500  # A larger batch is filled up at random, since so many picks cover the space.
_GENERATIONS, _ELITE = 12, 50  # In each generation, so many of the best points are varied.


class Predictive(Protocol):
    """A normal approximation to the distribution of the mean outcome, which guides the design."""

    def moments(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean outcome at each point, and the variance of that mean."""

    def joint(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The means, their covariance matrix, and the variance of one outcome's noise."""


@dataclass(frozen=True)
class PriorPredictive:
    """What is expected before any outcome. It leads to balanced trials that fill the space."""

    space: Space

    def moments(self, points: Floats) -> tuple[Floats, Floats]:
        return np.zeros(len(points)), np.ones(len(points))

    def joint(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        process = Process.expected(self.space, KERNELS["rough"])
        means, encoded = process.encode(points)
        return means, process.kernel(encoded, encoded), means + process.noise


@dataclass(frozen=True)
class SampledPredictive:
    """The distribution of a probability, from a function that gives it as (points, draws)."""

    draws: Callable[[Floats], Floats]

    def moments(self, points: Floats) -> tuple[Floats, Floats]:
        drawn = self.draws(points)
        return drawn.mean(axis=1), drawn.var(axis=1)

    def joint(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        drawn = self.draws(points)
        noise = (drawn * (1 - drawn)).mean(axis=1)
        return drawn.mean(axis=1), np.atleast_2d(np.cov(drawn)), noise


@dataclass(frozen=True)
class Region:
    """The settings that can be run."""

    space: Space
    excluded: Floats  # boxes
    held: Floats  # a point, with a gap for each input that is free
    fails: Callable[[Floats], Bools] | None = None  # where a run is likely to give no outcome

    @property
    def is_listed(self) -> bool:
        """Whether `sample` gives every setting."""
        free = self._free
        return not free.has_ranges and free.n_knots <= _MOST_LISTED

    def sample(self, rng: np.random.Generator) -> Floats:
        """Many settings in random order. Ranges are often at an end, where trials tell most."""
        if self.is_listed:
            free, states = self._free, all_states([axis.n_states for axis in self._free.axes])
            points = np.tile(self.held, (len(states), 1))
            if free.axes:
                points[:, np.isnan(self.held)] = free.at_knots(states)
            return self.allowed(rng.permutation(points))
        shares = rng.random((4 * _POOL, len(self.held)))
        is_at_end = (rng.random(shares.shape) < 0.2) & [bool(axis.span) for axis in self.space.axes]
        return self.allowed(self.space.at_positions(np.where(is_at_end, shares.round(), shares)))

    def allowed(self, points: Floats) -> Floats:
        """The points with the held inputs set, and without those that cannot be run."""
        points = np.where(np.isnan(self.held), points, self.held)
        points = points[~inside(points, self.excluded)]
        if self.fails is None:
            return points
        works = ~self.fails(points)
        return points[works] if works.any() else points

    def varied(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Neighbours of the points. In each, about two inputs have moved, a range by any amount."""
        points = rng.choice(points, _POOL)
        others = self.space.at_positions(rng.random(points.shape))
        for place, axis in enumerate(self.space.axes):
            if axis.span is not None:
                moves = 10 ** rng.uniform(-2.5, 0, _POOL) * rng.standard_normal(_POOL)
                others[:, place] = axis.at_positions(axis.positions(points[:, place]) + moves)
        is_moved = rng.random(points.shape) < min(0.5, 2 / points.shape[1])
        return self.allowed(np.where(is_moved, others, points))

    @property
    def _free(self) -> Space:
        return Space(
            [self.space.axes[place] for place in np.flatnonzero(np.isnan(self.held)).tolist()]
        )


def highest(
    score: Callable[[Floats], Floats], region: Region, starts: Floats, rng: np.random.Generator
) -> Floats:
    """Search the region, and return points in the order of their score, the highest first.

    A region that is too large to list is searched by evolution. The best of the first sample stay
    among them, so that they do not all crowd on one peak.
    """

    def ranked(points: Floats) -> Floats:
        points = points[np.unique(distinct_points(points)[1], return_index=True)[1]]
        return points[np.argsort(-score(points), kind="stable")]

    first = ranked(np.vstack([region.sample(rng), region.allowed(starts)]))[: _POOL // 2]
    if region.is_listed or not len(first):
        return first
    elite = first[:_ELITE]
    for _ in range(_GENERATIONS):
        elite = ranked(np.vstack([elite, region.varied(elite, rng)]))[:_ELITE]
    return ranked(np.vstack([elite, region.varied(elite, rng)[: _POOL // 4], first]))


def choose(
    predictive: Predictive,
    region: Region,
    n_trials: int,
    rng: np.random.Generator,
    *,
    sign: int,
    served: Floats,
    tried: Floats,
    awaited: Floats,
) -> Floats:
    """The next points, or none if the region is empty.

    `sign` is 1 to find the highest outcome, -1 the lowest, and 0 to predict well at the `served`
    points. The `tried` points start the search. The `awaited` ones count as picked already.
    """

    def upper_bound(points: Floats) -> Floats:
        means, variances = predictive.moments(points)
        return np.asarray(sign * means + _OPTIMISM * np.sqrt(variances))

    everywhere = region.sample(rng)
    if sign:
        pool, served = highest(upper_bound, region, tried, rng), served[:0]
    else:
        pool = distinct_points(
            np.vstack([everywhere[:_POOL], region.allowed(served)[: _POOL // 4]])
        )[0]
        pool = rng.permutation(pool)
    if not len(pool):
        return pool
    awaited, served = awaited[-_MOST_PICKS:], served[: _POOL // 2]
    means, covariance, noise = predictive.joint(np.vstack([pool, awaited, served]))
    noise = noise + 1e-10 * covariance.diagonal().max() + 1e-300  # Rounding must not outweigh it.
    in_pool, in_served = slice(len(pool)), slice(len(pool) + len(awaited), None)

    def observe(place: int) -> None:
        column = covariance[place] / np.sqrt(max(covariance[place, place], 0) + noise[place])
        covariance[:] -= np.outer(column, column)

    for place in range(len(awaited)):
        observe(len(pool) + place)
    picks = []
    for _ in range(min(n_trials, _MOST_PICKS)):
        variances = np.maximum(covariance.diagonal()[in_pool], 0)
        if sign:
            scores = sign * means[in_pool] + _OPTIMISM * np.sqrt(variances)
        else:
            scores = (covariance[in_pool, in_served] ** 2).sum(1) / (variances + noise[in_pool])
        picks.append(int(scores.argmax()))
        observe(picks[-1])
    rest = np.resize(everywhere, (n_trials - len(picks), pool.shape[1]))
    return np.vstack([pool[picks], rest])
