"""The standard normal distribution, accurate far into its tails.

SciPy has these functions, but it would be a third of all that a served model has to install.
"""

import math

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.compiled import compiled

_LOG_HEIGHT = -0.5 * math.log(2 * math.pi)  # of the density at 0


def quantile(chances: Floats, *, refinements: int = 2) -> Floats:
    """The number that has each chance below it.

    The error starts at 5e-4, and each of the `refinements` squares it.

    >>> quantile(np.array([0, 0.025, 0.975])).round(2).tolist()
    [-inf, -1.96, 1.96]
    """
    with np.errstate(divide="ignore"):
        logs = np.log(np.minimum(chances, 1 - chances))
    return np.copysign(_in_lower_tail(logs, refinements), chances - 0.5)


def log_mass(low: Floats, high: Floats) -> Floats:
    """The log of the chance between two ends."""
    # A stretch above 0 is mirrored, since a chance near 1 would lose its digits.
    is_upper = low > 0
    larger = _log_cdf(np.where(is_upper, -low, high))
    smaller = _log_cdf(np.where(is_upper, -high, low))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(low < high, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


def truncated_quantile(low: Floats, high: Floats, shares: Floats) -> Floats:
    """The number that has these shares of the chance between two ends below it."""
    inside = log_mass(low, high)
    log_below = np.logaddexp(_log_cdf(low), inside + np.log(shares))
    log_above = np.logaddexp(_log_cdf(-high), inside + np.log1p(-shares))
    in_lower_tail = _in_lower_tail(np.minimum(log_below, log_above), 2)
    return np.where(log_below < log_above, in_lower_tail, -in_lower_tail)


def _in_lower_tail(logs: Floats, refinements: int) -> Floats:
    """Quantiles up to 0, from their chances' logs: Abramowitz and Stegun's formula 26.2.23.

    Newton's method refines them.
    """
    t = np.sqrt(-2 * logs)
    with np.errstate(invalid="ignore"):
        numerator = 2.515517 + t * (0.802853 + t * 0.010328)
        z = numerator / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
        for _ in range(refinements):
            reached = _log_cdf(z)
            z -= (reached - logs) * np.exp(reached - _LOG_HEIGHT + z * z / 2)
    return np.where(logs == -np.inf, -np.inf, z)


def _log_cdf(z: Floats) -> Floats:
    logs = np.array(z, dtype=np.float64, order="C")
    _take_log_cdf(logs.reshape(-1))
    return logs


@compiled
def _take_log_cdf(numbers: Floats) -> None:
    """In place. Where `erfc` would underflow, its asymptotic series is within 1e-8."""
    for place in range(len(numbers)):
        z = numbers[place]
        if z > -37:
            numbers[place] = math.log(0.5 * math.erfc(-z * 0.5**0.5))
        else:
            series = 1 - (1 - 3 / (z * z)) / (z * z)
            numbers[place] = _LOG_HEIGHT - z * z / 2 + math.log(series / -z)
