"""A Gaussian process, conditioned on measurements. All of it is on the warped scale.

The formulas are those of Rasmussen and Williams, "Gaussian Processes for Machine Learning": chapter
2 for predictions, and section 5.4 for the evidence and for points that are left out. Whole
functions are drawn by Matheron's rule (Wilson and others, "Efficiently sampling functions from
Gaussian process posteriors", 2020).
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import chdtrc

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.surface.measurements import Warped

# No outcome is taken to be more exact than this variance.
LEAST_NOISE = 1e-8
# Rounding errors grow with a kernel's scale, so its diagonal is raised by this share to cover them.
JITTER = 1e-9
_ENTRIES_A_BATCH = 2**21  # 16 MB for each array of a kernel's working memory
_SIMULATIONS = 4000  # of a test's statistic, so that one of three tests can reach p < 0.001


class Prior(Protocol):
    """A Gaussian process whose hyperparameters are fitted."""

    @property
    def noise(self) -> float:
        """The variance of one outcome around the function."""

    @property
    def penalty(self) -> float:
        """What the choice of this prior costs in log evidence."""

    def encode(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean at each point, and the points as the other methods take them."""

    def kernel(self, first: Floats, second: Floats) -> Floats: ...

    def variance(self, encoded: Floats) -> Floats: ...

    def sampler(self, n_draws: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """Functions from the prior less its mean, which take encoded points to (points, draws)."""


class Posterior:
    """A Gaussian process prior that is conditioned on the measurements."""

    def __init__(self, prior: Prior, data: Warped) -> None:
        self.prior, self.data = prior, data
        offsets, self._known = prior.encode(data.data.points)
        covariance = np.empty((len(offsets), len(offsets)))
        for rows in self._batches(len(offsets)):
            covariance[rows] = prior.kernel(self._known[rows], self._known)
        self._noise = data.noise_of_means(prior.noise)
        covariance[np.diag_indices_from(covariance)] *= 1 + JITTER
        covariance[np.diag_indices_from(covariance)] += self._noise
        self._root = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        residuals = data.means - offsets
        self._weights = self._solve(residuals)
        of_means = -residuals @ self._weights / 2 - np.log(np.diag(self._root)).sum()
        of_scatter = data.log_likelihood_of_scatter(np.log(prior.noise))
        self.log_evidence = float(of_means + of_scatter + data.log_jacobian - prior.penalty)

    def moments(self, points: Floats) -> tuple[Floats, Floats]:
        """The function's mean and variance at each point."""
        means, variances = np.empty((2, len(points)))
        for rows in self._batches(len(points)):
            offsets, encoded = self.prior.encode(points[rows])
            cross = self.prior.kernel(encoded, self._known)
            means[rows] = offsets + cross @ self._weights
            variances[rows] = self.prior.variance(encoded) - (self._whitened(cross) ** 2).sum(0)
        return means, np.maximum(variances, 0)

    def covariance(self, points: Floats) -> Floats:
        _, encoded = self.prior.encode(points)
        explained = self._whitened(self.prior.kernel(encoded, self._known))
        return np.asarray(self.prior.kernel(encoded, encoded) - explained.T @ explained)

    def deviations(self, points: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
        """Functions from the posterior less its mean: (points, draws).

        With generators in the same state, the functions are the same whatever the points.
        """
        draw = self.prior.sampler(n_draws, rng)
        noise = np.sqrt(self._noise)[:, None] * rng.standard_normal((len(self._noise), n_draws))
        weights, parts = self._solve(draw(self._known) + noise), []
        for rows in self._batches(len(points)):
            _, encoded = self.prior.encode(points[rows])
            parts.append(draw(encoded) - self.prior.kernel(encoded, self._known) @ weights)
        return np.concatenate(parts)

    def left_out(self, places: Ints) -> tuple[Floats, Floats]:
        """The function's mean and variance at some measured points, each given all the others."""
        picks = np.zeros((len(places), len(self._weights)))
        picks[np.arange(len(places)), places] = 1
        precisions = (self._whitened(picks) ** 2).sum(axis=0)
        means = self.data.means[places] - self._weights[places] / precisions
        return means, np.maximum(1 / precisions - self._noise[places], 0)

    def p_value(self, alternative: Floats, rng: np.random.Generator) -> float:
        """The p-value of the score test for a missing process with the kernel `alternative`.

        The statistic is how well that kernel lines up with the residuals (Lin, "Variance component
        testing in generalised linear models with random effects", 1997). It is simulated with the
        signs of the whitened residuals flipped at random, which keeps noise of unequal size.
        """
        signs = rng.choice([-1.0, 1.0], (len(self._weights), _SIMULATIONS))
        signs[:, 0] = 1
        flipped = signs * (self._root.T @ self._weights)[:, None]
        weights = solve_triangular(self._root, flipped, lower=True, trans="T", check_finite=False)
        statistics = (weights * (alternative @ weights)).sum(axis=0)
        return float((statistics >= statistics[0]).mean())

    def lack_of_fit(self) -> float:
        """The p-value of the means' distance from the model, given the replicates' noise."""
        whitened = self._root.T @ self._weights
        return float(chdtrc(len(whitened), whitened @ whitened))

    def _solve(self, values: Floats) -> Floats:
        return np.asarray(cho_solve((self._root, True), values, check_finite=False))

    def _whitened(self, cross: Floats) -> Floats:
        return np.asarray(solve_triangular(self._root, cross.T, lower=True, check_finite=False))

    def _batches(self, n_rows: int) -> list[slice]:
        return batches(n_rows, _ENTRIES_A_BATCH // max(self._known.shape))
