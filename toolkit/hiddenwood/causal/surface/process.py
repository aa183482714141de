"""The Gaussian process that assumes no wiring, with a length scale for each input.

Its hyperparameters are one vector of logarithms: the *relevance* of each block of coordinates,
which is its length scale to the power -2; then the function's variance; then that of the noise.
They have normal priors, and are set to the mode of their posterior by L-BFGS.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpotri
from scipy.optimize import minimize

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.surface.measurements import Warped
from hiddenwood.causal.surface.posterior import JITTER, LEAST_NOISE
from hiddenwood.causal.surface.space import Space

LEVEL_VARIANCE = 1.0  # of the function's constant part, in units of the outcomes' variance
_MOST_POINTS = 400  # The hyperparameters are fitted to so many, since that work is cubic.
_FREQUENCIES = 256  # in the random Fourier features of a drawn function
_LARGEST_LOG = 8  # With a larger relevance, rounding errors would outweigh the `JITTER`.


@dataclass(frozen=True)
class Kernel:
    """A correlation as a function of the squared distance, with a prior on the relevances.

    `typical` is the median of their sum, and `spread` the standard deviation of their logarithms.
    `variance` has the mean and the standard deviation of the logarithm of the function's variance.
    """

    is_smooth: bool
    typical: float
    spread: float
    variance: tuple[float, float]

    def correlation(self, squares: Any, exp: Any = np.exp) -> tuple[Any, Any]:
        """The correlation and its derivative. With torch's `exp`, it takes tensors."""
        if self.is_smooth:
            squared_exponential = exp(-squares / 2)
            return squared_exponential, -squared_exponential / 2
        distances = (3 * squares + 1e-30) ** 0.5  # The floor keeps torch's gradient finite at 0.
        decay = exp(-distances)
        return (1 + distances) * decay, -1.5 * decay

    def hyperprior(self, n_blocks: int) -> tuple[Floats, Floats]:
        """The means and standard deviations of the hyperparameters.

        The noise is expected to be a twentieth of the outcomes' variance. That is vague, since a
        program's run time may have no noise, and a yield may be mostly noise.
        """
        means = np.r_[np.full(n_blocks, np.log(self.typical / n_blocks)), self.variance[0], -3]
        return means, np.r_[np.full(n_blocks, self.spread), self.variance[1], 3]


# The first expects a smooth function of a few inputs. With long scales and a large variance, it is
# nearly a polynomial. The second is Matérn's, of order 3/2, and expects a rough function of most
# inputs. The numbers were chosen by trial, on five measured tables and ten test functions.
KERNELS = {"smooth": Kernel(True, 0.1, 3.5, (2, 3)), "rough": Kernel(False, 2.0, 1.25, (0, 1))}

# From a kernel, coordinates, their blocks and data to a function that gives the negative log
# posterior of the hyperparameters, and its gradient.
Objective = Callable[[Kernel, Floats, Ints, Warped], Callable[[Floats], tuple[float, Floats]]]


def squared_distances(first: Any, second: Any) -> Any:
    lengths = (first**2).sum(-1)[:, None] + (second**2).sum(-1)
    return (lengths - 2 * first @ second.T).clip(0)


def closed_form(
    kernel: Kernel, coordinates: Floats, blocks: Ints, data: Warped
) -> Callable[[Floats], tuple[float, Floats]]:
    """The `Objective`, with the gradient of Rasmussen and Williams, equation 5.9."""
    centre, spread = kernel.hyperprior(blocks.max() + 1)
    squares, freedom = data.scatter
    identity = np.eye(len(coordinates))

    def objective(hyper: Floats) -> tuple[float, Floats]:
        scaled, (variance, noise) = coordinates * np.exp(hyper[blocks] / 2), np.exp(hyper[-2:])
        correlation, slopes = kernel.correlation(squared_distances(scaled, scaled))
        correlation += JITTER * identity
        covariance = variance * correlation + LEVEL_VARIANCE + identity * data.noise_of_means(noise)
        root = cholesky(covariance, lower=True, check_finite=False)
        lower = dpotri(root, lower=True)[0]
        precision = lower + np.tril(lower, -1).T
        weights, surprise = precision @ data.means, (hyper - centre) / spread
        value = (data.means @ weights + surprise @ surprise) / 2 + np.log(np.diag(root)).sum()
        value -= data.log_likelihood_of_scatter(hyper[-1])

        # This is the log-likelihood's gradient in each entry of the covariance matrix.
        by_entry = (np.outer(weights, weights) - precision) / 2
        by_square = by_entry * variance * slopes
        by_coordinate = 2 * (by_square.sum(1) @ scaled**2 - (by_square @ scaled * scaled).sum(0))
        by_variance = variance * (by_entry * correlation).sum()
        by_noise = noise * (np.diag(by_entry) / data.counts).sum() + (squares / noise - freedom) / 2
        gradient = np.r_[np.bincount(blocks, by_coordinate), by_variance, by_noise]
        return float(value), surprise / spread - gradient

    return objective


@dataclass(frozen=True)
class Process:
    """A stationary Gaussian process with given hyperparameters. It implements `Prior`."""

    space: Space
    shape: Kernel
    hyper: Floats
    objective: Objective = closed_form

    @classmethod
    def expected(cls, space: Space, kernel: Kernel) -> "Process":
        """The process with the hyperparameters that are likeliest before any data."""
        _, blocks = space.coordinates(np.empty((0, len(space.axes))))
        return cls(space, kernel, kernel.hyperprior(blocks.max() + 1)[0])

    @property
    def noise(self) -> float:
        return float(np.exp(self.hyper[-1]))

    @property
    def penalty(self) -> float:
        centre, spread = self.shape.hyperprior(len(self.hyper) - 2)
        return float((((self.hyper - centre) / spread) ** 2).sum() / 2)

    @property
    def relevances(self) -> Floats:
        """The relevance of each input, which is the sum over its blocks of coordinates."""
        n_blocks = [
            len(axis.coordinates(np.empty(0), bends=self.space.bends)) for axis in self.space.axes
        ]
        return np.bincount(np.repeat(np.arange(len(n_blocks)), n_blocks), np.exp(self.hyper[:-2]))

    def encode(self, points: Floats) -> tuple[Floats, Floats]:
        coordinates, blocks = self.space.coordinates(points)
        return np.zeros(len(points)), coordinates * np.exp(self.hyper[blocks] / 2)

    def kernel(self, first: Floats, second: Floats) -> Floats:
        correlation, _ = self.shape.correlation(squared_distances(first, second))
        return np.asarray(np.exp(self.hyper[-2]) * correlation + LEVEL_VARIANCE)

    def variance(self, encoded: Floats) -> Floats:
        return np.full(len(encoded), np.exp(self.hyper[-2]) + LEVEL_VARIANCE)

    def sampler(self, n_draws: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """Draw functions from the prior by random Fourier features.

        A Matérn kernel's frequencies follow Student's t, and a smooth kernel's are normal.
        """
        width = self.encode(np.empty((0, len(self.space.axes))))[1].shape[1]
        frequencies = rng.standard_normal((width, _FREQUENCIES))
        if not self.shape.is_smooth:
            frequencies /= np.sqrt(rng.chisquare(3, _FREQUENCIES) / 3)
        size = np.sqrt(np.exp(self.hyper[-2]) / _FREQUENCIES)
        of_sines, of_cosines = size * rng.standard_normal((2, _FREQUENCIES, n_draws))
        levels = np.sqrt(LEVEL_VARIANCE) * rng.standard_normal(n_draws)

        def draw(encoded: Floats) -> Floats:
            phases = encoded @ frequencies
            return np.asarray(np.sin(phases) @ of_sines + np.cos(phases) @ of_cosines + levels)

        return draw

    def refitted(self, data: Warped) -> "Process":
        """The process with the hyperparameters that are likeliest given the data."""
        data = data.at_most(_MOST_POINTS)
        objective = self.objective(self.shape, *self.space.coordinates(data.data.points), data)
        limits = [(np.log(LEAST_NOISE), _LARGEST_LOG)] * len(self.hyper)
        found = minimize(objective, self.hyper, jac=True, bounds=limits, tol=1e-5)
        return replace(self, hyper=found.x)
