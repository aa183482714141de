"""Fitting a model with parameters, and taking it for a Gaussian process around that fit.

The parameters have a standard normal prior. Their mode is found by damped Gauss-Newton steps, each
followed by MacKay's update of the noise ("Bayesian interpolation", 1992). The model is then
replaced by its tangent there, which is the Laplace approximation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from hiddenwood.arrays import Floats
from hiddenwood.causal.surface.measurements import Warped
from hiddenwood.causal.surface.posterior import LEAST_NOISE

# From parameters to the predictions (points,), and a function for their Jacobian (parameters,
# points), which a step that is rejected never needs.
Function = Callable[[Floats], tuple[Floats, Callable[[], Floats]]]

FULL_STEPS = 60
_TRIES_A_STEP = 6
_SETTLED = 0.02  # A step that gains less than this in log density is the last.


class Model(Protocol):
    """A function of parameters that predicts the outcome at any points."""

    def at(self, points: Floats) -> Function: ...


@dataclass(frozen=True)
class Mode:
    """The most probable parameters and noise, and the Laplace approximation to the evidence."""

    parameters: Floats
    noise: float
    log_evidence: float  # It leaves out what all models share on one warp's scale.


def find_mode(function: Function, data: Warped, start: Floats, noise: float, n_steps: int) -> Mode:
    """The mode near `start`. `noise` is a first guess at the variance of an outcome."""
    parameters, damping, identity = start, 1.0, np.eye(len(start))
    squares, freedom = data.scatter
    predicted, jacobian = function(parameters)
    is_settled = False
    for steps_left in range(n_steps, -1, -1):
        scales = data.noise_of_means(noise) ** -0.5
        slopes, residuals = jacobian() * scales, (data.means - predicted) * scales
        precision = slopes @ slopes.T + identity
        precision[np.diag_indices_from(precision)] *= 1 + 1e-11  # This outweighs rounding errors.
        root = dpotrf(precision, lower=True)[0]
        cost = (residuals @ residuals + parameters @ parameters) / 2
        if is_settled or not steps_left:
            break
        downhill, gain = slopes @ residuals - parameters, 0.0
        for _ in range(_TRIES_A_STEP):
            moved = parameters + dposv(precision + damping * identity, downhill)[1]
            found = function(moved)
            moved_cost = ((((data.means - found[0]) * scales) ** 2).sum() + moved @ moved) / 2
            if moved_cost < cost:
                parameters, (predicted, jacobian) = moved, found
                damping, gain = damping / 4, cost - moved_cost
                break
            damping = max(damping, 1) * 6
        # The noise is scaled by the ratio of the squared residuals to those that it would give.
        # Each point counts by the share of its variance that is this noise.
        n_fitted = len(start) - (dtrtri(root, lower=True)[0] ** 2).sum()
        shares = noise / data.counts * scales**2
        seen = shares @ ((data.means - predicted) * scales) ** 2 + squares / noise
        ratio = (seen + 1) / (shares.sum() * (1 - n_fitted / len(shares)) + freedom + 1)
        noise = max(noise * np.clip(ratio, 0.2, 5), LEAST_NOISE)
        is_settled = gain < _SETTLED and (abs(ratio - 1) < _SETTLED or noise == LEAST_NOISE)
    volume = np.log(scales).sum() - np.log(np.diag(root)).sum()
    log_evidence = volume - cost + data.log_likelihood_of_scatter(np.log(noise))
    return Mode(parameters, float(noise), float(log_evidence))


@dataclass(frozen=True)
class Linearised:
    """A model's tangent at its mode, as a `Prior`. A point is encoded by its gradient."""

    model: Model
    mode: Mode
    penalty: float = 0

    @property
    def noise(self) -> float:
        return self.mode.noise

    def encode(self, points: Floats) -> tuple[Floats, Floats]:
        predicted, jacobian = self.model.at(points)(self.mode.parameters)
        slopes = jacobian().T
        return predicted - slopes @ self.mode.parameters, slopes

    def kernel(self, first: Floats, second: Floats) -> Floats:
        return first @ second.T

    def variance(self, encoded: Floats) -> Floats:
        return np.asarray((encoded**2).sum(axis=1))

    def sampler(self, n_draws: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        parameters = rng.standard_normal((len(self.mode.parameters), n_draws))
        return lambda encoded: encoded @ parameters

    def refitted(self, data: Warped) -> "Linearised":
        function = self.model.at(data.data.points)
        mode = find_mode(function, data, self.mode.parameters, self.noise, FULL_STEPS)
        return Linearised(self.model, mode, self.penalty)
