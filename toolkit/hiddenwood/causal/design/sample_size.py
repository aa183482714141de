"""How many more trials a study needs to reach a wanted error."""

import math
from functools import cache

import numpy as np
from scipy.optimize import brentq

from hiddenwood.arrays import Ints
from hiddenwood.causal.fit.information import information
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.model.observations import Observations

_MOST_TRIALS = 1e10  # An error that needs more is out of reach.


def trials_needed(
    laplace: Laplace, n_told: int, served: Ints, runnable: Ints, share: float
) -> int | None:
    """About how many more trials cut the expected error to this `share` of it; None if none do.

    Future trials are taken to be as informative as the `n_told` past ones. A tenth of them are at
    the `runnable` settings, so that they also reach parameters which the past ones did not. The
    error is averaged over the `served` settings, and the result has two significant digits.
    """
    wanted = share * laplace.expected_error(served)
    if share >= 1 or not wanted:
        return 0
    one_in_all = Observations(runnable, np.full((len(runnable), 1), 1 / len(runnable)))
    per_trial = 0.9 * laplace.information / n_told + 0.1 * information(laplace.mode, one_in_all)

    # In logarithms the error is nearly linear, so the root is found in a few steps.
    @cache
    def log_excess(log_more: float) -> float:
        later = Laplace(laplace.mode, laplace.information + math.exp(log_more) * per_trial)
        return math.log(later.expected_error(served) / wanted)

    most = math.log(_MOST_TRIALS)
    if log_excess(most) > 0:
        return None
    log_more = brentq(log_excess, 0, most, xtol=0.03) if log_excess(0) > 0 else 0
    return int(float(f"{math.ceil(math.exp(log_more)):.2g}"))
