"""A last test for a system with sharp rules: the settings at which all inputs pull one way.

An outcome such as "every part is sound" or "every test is passed" needs many conditions at once,
so random settings do not meet it. A model that lacks it has no boundary there to aim probes at.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.exact.answers import AnswerLog, OutOfBudget, few_distinct
from hiddenwood.causal.exact.thresholds.axis import Axis

Predict = Callable[[Floats], Floats]  # It answers as the oracle does.

_N_PREDICTIONS = 50_000  # The inputs' directions are found from at most about so many.


def fails_at_a_corner(log: AnswerLog, axes: Sequence[Axis], predict: Predict, goal: float) -> bool:
    """Ask the corners that have no answer yet, and say whether the model misses the goal at any."""
    if not few_distinct(log.as_given):
        return False  # A smooth system shows a fault at almost any setting.
    corners = _corners(axes, predict, log.settings).astype(log.settings.dtype)
    if not len(new := corners[log.is_new(corners)]):
        return False
    try:
        return bool(np.abs(predict(new) - log.ask_as_given(new, "probe")).max() > goal)
    except OutOfBudget:
        return False


def _corners(axes: Sequence[Axis], predict: Predict, answered: Floats) -> Floats:
    """Settings with all inputs low, central or high, or all for or against one of the outcomes."""
    low, high = np.transpose([axis.ends for axis in axes])
    central = [axis.nearest(np.array([sum(axis.ends) / 2]))[0] for axis in axes]
    contexts = answered[:: 1 + 2 * answered.size // _N_PREDICTIONS]

    def mean_with(node: int, value: float) -> Floats:
        settings = contexts.copy()
        settings[:, node] = value
        return np.asarray(predict(settings).mean(axis=0))

    # For each outcome and input, this says whether the high end favours the outcome.
    rises = np.transpose([mean_with(n, high[n]) > mean_with(n, low[n]) for n in range(len(axes))])
    return np.vstack([low, central, high, np.where(rises, high, low), np.where(rises, low, high)])
