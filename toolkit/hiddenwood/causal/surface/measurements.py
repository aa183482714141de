"""Measured numbers, and the scales on which their noise may be Gaussian.

A skewed or bounded outcome is modelled after a monotone *warp* (Snelson and others, "Warped
Gaussian processes", 2003). On that scale, the replicates at a point are summed up by their mean and
their scatter, so the cost of a fit depends only on the number of distinct points.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import roots_hermitenorm

from hiddenwood.arrays import Bools, Floats, Ints

# Each shape takes the outcomes as shares of their range. The first is no warp. The logarithms suit
# a long tail on either side, and the logit suits outcomes that pile up at both ends.
SHAPES = {
    "linear": lambda share: share,
    "log": lambda share: np.log(0.5 + share),
    "reversed log": lambda share: -np.log(1.5 - share),
    "logit": lambda share: np.log((0.1 + share) / (1.1 - share)),
}
_SHARES = np.linspace(0, 1, 65)  # A warp is linear between these.
_FAR = 1e6  # It goes on straight for so many times the outcomes' range, so that it never explodes.
# At most one value in so many is far out, by so many times the range of the others. A misplaced
# decimal point moves most values further than that.
_ONE_IN, _FAR_OUT = 12, 2
_NODES, _WEIGHTS = roots_hermitenorm(9)  # for means under a normal distribution


@dataclass(frozen=True)
class Measurements:
    """Outcomes, grouped by the distinct points at which they were measured."""

    points: Floats  # the distinct ones: (points, inputs)
    values: Floats  # (outcomes,)
    where: Ints  # each outcome's point
    # For each point, noise that is known beforehand, as a variance. A frequency has some.
    known_noise: Floats

    @classmethod
    def pooled(cls, points: Floats, values: Floats) -> "Measurements":
        distinct, where = distinct_points(points)
        return cls(distinct, values, where, np.zeros(len(distinct)))

    @property
    def has_gap(self) -> Bools:
        """For each point, whether an input was not written down."""
        return np.asarray(np.isnan(self.points).any(axis=1))

    def at(self, is_kept: Bools) -> "Measurements":
        """The measurements at only those points for which `is_kept` is true."""
        rows, number = is_kept[self.where], np.cumsum(is_kept) - 1
        where = number[self.where[rows]]
        return Measurements(
            self.points[is_kept], self.values[rows], where, self.known_noise[is_kept]
        )


def far_out(values: Floats) -> Bools:
    """The few highest or lowest values that stand far apart from all the others, if any do."""
    for sign in 1, -1:
        ordered = np.sort(sign * values)
        for n_out in range(len(values) // _ONE_IN, 0, -1):
            width = ordered[-n_out - 1] - ordered[0]
            if 0 < _FAR_OUT * width < ordered[-n_out] - ordered[-n_out - 1]:
                return np.asarray(sign * values >= ordered[-n_out])
    return np.zeros(len(values), dtype=bool)


def distinct_points(points: Floats) -> tuple[Floats, Ints]:
    """The distinct points, among which gaps count as equal, and each row's place among them."""
    keys = np.nan_to_num(points, nan=np.inf)
    _, firsts, where = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return points[firsts], where


@dataclass(frozen=True)
class Warp:
    """A rising, piecewise linear function, after which the outcomes have mean 0 and variance 1."""

    shape: str
    outcomes: Floats  # its knots
    warped: Floats  # its values there
    bounds: tuple[float, float]  # No outcome lies outside these.

    @classmethod
    def of(cls, shape: str, data: Measurements, bounds: tuple[float, float]) -> "Warp":
        least_spread = math.sqrt(data.known_noise.mean())
        low, width = data.values.min(), max(np.ptp(data.values), least_spread)
        width = width or max(abs(low), 1)  # If all outcomes are equal, any scale will do.
        inner = SHAPES[shape](_SHARES)
        first, last = np.diff(inner)[[0, -1]] / _SHARES[1]
        outcomes = low + width * np.r_[-_FAR, _SHARES, 1 + _FAR]
        warped = np.r_[inner[0] - _FAR * first, inner, inner[-1] + _FAR * last]
        values = np.interp(data.values, outcomes, warped)
        spread = max(values.std(), least_spread / width) or 1
        return cls(shape, outcomes, (warped - values.mean()) / spread, bounds)

    def __call__(self, outcomes: Floats) -> Floats:
        return np.interp(outcomes, self.outcomes, self.warped)

    def slopes(self, outcomes: Floats) -> Floats:
        pieces = np.searchsorted(self.outcomes[1:-1], outcomes)
        return np.asarray(np.diff(self.warped)[pieces] / np.diff(self.outcomes)[pieces])

    def inverse(self, warped: Floats) -> Floats:
        return np.clip(np.interp(warped, self.warped, self.outcomes), *self.bounds)

    def mean(self, warped: Floats, variance: Any) -> Floats:
        """The outcome's mean if it is normal on the warped scale, by Gauss-Hermite quadrature."""
        spread = np.sqrt(variance)
        nodes = zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True)
        mean = sum(weight * self.inverse(warped + node * spread) for node, weight in nodes)
        return np.asarray(mean).clip(*self.bounds)


@dataclass(frozen=True)
class Warped:
    """Measurements on a warp's scale. Arrays have an entry for each point."""

    data: Measurements
    warp: Warp

    def at_most(self, n_points: int) -> "Warped":
        """These measurements at no more than `n_points` of their points, chosen at random."""
        is_kept = np.random.default_rng(0).permutation(len(self.data.points)) < n_points
        return replace(self, data=self.data.at(is_kept))

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.data.where).astype(float)

    @cached_property
    def means(self) -> Floats:
        return np.bincount(self.data.where, self.warp(self.data.values)) / self.counts

    @cached_property
    def extra_noise(self) -> Floats:
        """The variance of a point's mean, beside the noise that is fitted.

        An input that was not written down could explain all of the outcome's variance, which is 1.
        """
        known = self.data.known_noise * self.warp.slopes(self.data.values[:1]) ** 2
        return np.asarray(known + self.data.has_gap)

    @cached_property
    def scatter(self) -> tuple[float, float]:
        """The sum of squares of the replicates around their means, and its degrees of freedom."""
        deviations = self.warp(self.data.values) - self.means[self.data.where]
        squares = np.bincount(self.data.where, deviations**2)
        is_whole = ~self.data.has_gap  # The other rows need not be replicates of one another.
        return float(squares[is_whole].sum()), float((self.counts[is_whole] - 1).sum())

    @cached_property
    def log_jacobian(self) -> float:
        """The term that turns a log density of the warped outcomes into one of the outcomes."""
        weights = np.where(self.data.has_gap, 1 / self.counts, 1)[self.data.where]
        return float(weights @ np.log(self.warp.slopes(self.data.values)))

    def noise_of_means(self, noise: float) -> Floats:
        """The variance of each point's mean, if one outcome has the variance `noise`."""
        return noise / self.counts + self.extra_noise

    def log_likelihood_of_scatter(self, log_noise: Any) -> Any:
        """What the replicates add to the likelihood of the means. It takes a tensor too."""
        squares, freedom = self.scatter
        return -(freedom * log_noise + squares * math.e**-log_noise) / 2
