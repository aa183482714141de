"""Tests of a response surface's assumptions: its wiring, and that old records can be trusted."""

import math

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.causal.surface.ensemble import Surface
from hiddenwood.causal.surface.fitting import TEMPERATURE
from hiddenwood.causal.surface.process import LEVEL_VARIANCE

# Tables follow a range's effect only at a few knots. They may miss a kink by this share of the
# outcomes' standard deviation, which is no fault of the wiring.
_SPLINE_ERROR = 0.05


def wiring_p_value(surface: Surface) -> float:
    """The p-value of the given wiring's tables explaining all but the noise; 1 without a wiring.

    What they miss may show as a pattern in their residuals; given replicates, in the residuals'
    size; or in the lead of a tree that was found, since a Bayes factor bounds a p-value. The wiring
    passes if it does so on any of the scales that were tried.
    """
    kernel, tree, p_values = _best_kernel(surface), surface.best("tree"), []
    for rival in surface.rivals:
        if rival.kind != "tables":
            continue
        if surface.problem.space.has_ranges and rival.prior.noise < _SPLINE_ERROR**2:
            return 1
        posterior = surface.posterior_of(rival)
        lead = max(tree.log_evidence - rival.log_evidence, 0) if tree else 0
        tests = [
            posterior.p_value(kernel, surface.rng()),
            posterior.lack_of_fit(),
            math.exp(-lead / TEMPERATURE),
        ]
        p_values.append(min(1, len(tests) * min(tests)))
    return max(p_values, default=1)


def records_p_value(surface: Surface, is_record: Bools) -> float:
    """The p-value of old records following the same function as the other points."""
    sides = is_record - is_record.mean()
    difference = np.outer(sides, sides) * (_best_kernel(surface) + LEVEL_VARIANCE)
    return surface.posterior_of(surface.rivals[0]).p_value(difference, surface.rng())


def _best_kernel(surface: Surface) -> Floats:
    """The covariance of the best process at the measured points, without its constant part."""
    best = surface.best("process")
    assert best is not None
    _, encoded = best.prior.encode(surface.data.points)
    return best.prior.kernel(encoded, encoded) - LEVEL_VARIANCE
