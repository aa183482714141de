"""Tests of a response surface's assumptions: its wiring, and that old records can be trusted."""

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.causal.surface.ensemble import Surface
from hiddenwood.causal.surface.process import LEVEL_VARIANCE


def wiring_p_value(surface: Surface) -> float:
    """That of the given wiring's tables explaining all but the noise, or 1 if none was given.

    What they miss may show as a pattern in their residuals or, given replicates, in their size. The
    wiring passes if it does so on any of the scales that were tried.
    """
    kernel, p_values = _best_kernel(surface), []
    for rival in surface.rivals:
        if rival.kind == "tables":
            posterior = surface.posterior_of(rival)
            of_pattern = posterior.p_value(kernel, surface.rng())
            p_values.append(min(1, 2 * of_pattern, 2 * posterior.lack_of_fit()))
    return max(p_values, default=1)


def records_p_value(surface: Surface, is_record: Bools) -> float:
    """That of the points which are records having the same function as the others."""
    sides = is_record - is_record.mean()
    difference = np.outer(sides, sides) * (_best_kernel(surface) + LEVEL_VARIANCE)
    return surface.posterior_of(surface.rivals[0]).p_value(difference, surface.rng())


def _best_kernel(surface: Surface) -> Floats:
    """The covariance of the best process at the measured points, without its constant part."""
    best = surface.best("process")
    assert best is not None
    _, encoded = best.prior.encode(surface.data.points)
    return best.prior.kernel(encoded, encoded) - LEVEL_VARIANCE
