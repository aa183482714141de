"""How often a state came out, as a number that a response surface can take.

A system's tables are linear in probabilities, so frequencies are modelled as they are, and not as
log odds. Their noise is the binomial's, at a first estimate of each probability. That is one step
of iteratively reweighted least squares.
"""

from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.surface.fitting import Problem
from hiddenwood.causal.surface.measurements import Measurements, Warp, Warped
from hiddenwood.causal.surface.posterior import Posterior
from hiddenwood.causal.surface.process import KERNELS, Process

# A point's own frequency outweighs its neighbours' once it has so many trials. With fewer, its
# extreme outcomes would get the most weight.
_OWN_TRIALS = 20
_LEAST_SHARE = 0.25  # A first estimate of 0 may be wrong, so each keeps this share of the mean.


def frequencies(problem: Problem, points: Floats, hits: Floats, totals: Floats) -> Measurements:
    """The state came out in `hits` of the `totals` trials at each point."""
    places, mean = np.arange(len(points)), (hits.sum() + 1) / (totals.sum() + 2)
    data = Measurements(points, hits / totals, places, mean * (1 - mean) / totals)
    warped = Warped(data, Warp.of("linear", data, (0, 1)))
    process = Process.expected(problem.space, KERNELS["rough"]).refitted(warped)
    estimates = warped.warp.inverse(Posterior(process, warped).left_out(places)[0])
    estimates += _LEAST_SHARE * (mean - estimates)
    chances = (hits + _OWN_TRIALS * estimates) / (totals + _OWN_TRIALS)
    return replace(data, known_noise=chances * (1 - chances) / totals)
