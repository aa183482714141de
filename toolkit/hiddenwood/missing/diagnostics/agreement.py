"""Tests of whether some outcomes can be what a model was trained to predict.

They catch another target, other units, shuffled rows, and classes in another order. `predicted` and
`outcomes` are (rows, outputs). For classes, they are probabilities and one-hot rows.

A weak or an overfitted model must pass. So each test asks for a departure that is large, and also
beyond doubt by its standard error.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from hiddenwood.arrays import Floats
from hiddenwood.missing.selection import BEYOND_DOUBT, is_clearly_positive

# A booster that has hardly begun gives predictions that are too flat, by a factor of 10 after one
# round at the usual rate. Outcomes that vary by more than this factor are in other units.
_MOST_STRETCH = 12
# An unbiased model's mean is off by less than this share of the outcome's standard deviation.
# By Cohen's convention, that is the smallest difference worth noticing.
_MOST_BIAS = 0.2
# A useless model's squared error is a little above the outcome's variance, but not by this factor.
_FAR_WORSE = 1.25
# An overfitted model may lose by more. But its mean is off by less than so many standard deviations
# of the outcome, and its predictions have less than so many times the outcome's variance.
_MOST_OFFSET, _MOST_VARIANCE = 0.5, 2
# Overfitting moves the share of outcomes below a quantile towards one half, but not past it.
_MOST_MISSED_SHARE = 0.45


def numbers_disagree(predicted: Floats, outcomes: Floats) -> bool:
    """Whether the outcomes cannot be those of a model of a typical value, such as the mean."""
    if _is_too_flat(predicted, outcomes):
        return True
    variance = outcomes.var(axis=0).sum()
    is_shifted = np.square(np.mean(outcomes - predicted, axis=0)).sum() > _MOST_OFFSET**2 * variance
    varies_too_much = predicted.var(axis=0).sum() > _MOST_VARIANCE * variance
    is_odd = is_shifted or varies_too_much or _is_unrelated(predicted, outcomes)
    return _loses_to_a_constant(predicted, outcomes) and bool(is_odd)


def quantiles_disagree(predicted: Floats, outcomes: Floats, levels: Sequence[float]) -> bool:
    """Whether the outcomes cannot be those of a model of the quantiles at these `levels`.

    Squared error says nothing of such a model, so the share of outcomes below each one is tested.
    """
    below, reached = (outcomes < predicted).mean(axis=0), (outcomes <= predicted).mean(axis=0)
    missed = np.maximum(below - levels, levels - reached)
    return _is_too_flat(predicted, outcomes) or bool((missed > _MOST_MISSED_SHARE).any())


def classes_disagree(chances: Floats, outcomes: Floats) -> bool:
    """Whether the probabilities are both worse than a constant and unrelated to the outcomes.

    The first alone is not enough, since class weights can cause it too.
    """
    return _loses_to_a_constant(chances, outcomes) and _is_unrelated(chances, outcomes)


def is_biased(predicted: Floats, outcomes: Floats) -> bool:
    """Whether the predictions miss any output's mean, as under an offset or weights."""
    for own, outcome in zip(predicted.T, outcomes.T, strict=True):
        # A count or a rare class is judged by its mean, which may be far below its spread.
        scale = min(outcome.std(), outcome.mean()) if outcome.min() >= 0 else outcome.std()
        errors = outcome - own
        is_large = abs(errors.mean()) > _MOST_BIAS * scale > 0
        if is_large and is_clearly_positive(errors * np.sign(errors.mean()), BEYOND_DOUBT):
            return True
    return False


def best_order(chances: Floats, outcomes: Floats) -> list[int]:
    """For each of the model's classes, the outcome's class that it goes with best."""
    covariances = _centred(chances).T @ outcomes
    order: list[int] = linear_sum_assignment(covariances, maximize=True)[1].tolist()
    return order


def fits_better(chances: Floats, outcomes: Floats, order: list[int], than: list[int]) -> bool:
    """Whether one order of the outcome's classes goes with the model's better than another."""
    gains = _centred(chances) * (outcomes[:, order] - outcomes[:, than])
    return is_clearly_positive(gains.sum(axis=1), BEYOND_DOUBT)


def is_clear(chances: Floats, outcomes: Floats, order: list[int]) -> bool:
    """Whether an order of the classes fits better than it does with any two of them swapped."""
    for first, second in combinations(range(len(order)), 2):
        swapped = list(order)
        swapped[first], swapped[second] = order[second], order[first]
        if not fits_better(chances, outcomes, order, swapped):
            return False
    return True


def _loses_to_a_constant(predicted: Floats, outcomes: Floats) -> bool:
    """Whether the squared error is clearly and far above the outcome's variance."""
    errors = np.square(outcomes - predicted).sum(axis=1)
    of_the_mean = np.square(_centred(outcomes)).sum(axis=1)
    is_far_worse = errors.mean() > _FAR_WORSE * of_the_mean.mean() > 0
    return bool(is_far_worse) and is_clearly_positive(errors - of_the_mean, 3)


def _is_unrelated(predicted: Floats, outcomes: Floats) -> bool:
    """Whether their covariance is not clearly positive."""
    return not is_clearly_positive((_centred(predicted) * _centred(outcomes)).sum(axis=1))


def _is_too_flat(predicted: Floats, outcomes: Floats) -> bool:
    """Whether the outcomes are in far smaller units: their slope on the predictions is too steep.

    Other units would move the mean too, unless it is 0. A heavily shrunken model keeps it.
    """
    if np.allclose(outcomes.mean(axis=0), predicted.mean(axis=0), rtol=0.5, atol=0):
        return False
    # The slope is tried with an intercept and through 0. The latter shows in a weak model too.
    return any(
        is_clearly_positive((x * (y - _MOST_STRETCH * x)).sum(axis=1), 3)
        for x, y in ((_centred(predicted), _centred(outcomes)), (predicted, outcomes))
    )


def _centred(array: Floats) -> Floats:
    return np.asarray(array - array.mean(axis=0))
