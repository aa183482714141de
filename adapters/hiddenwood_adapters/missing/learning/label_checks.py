"""Refusing labelled rows whose y cannot be what the model predicts.

`predicted` and `outcomes` are (rows, outputs). For classes, they are chances and one-hot rows.
A weak or overfitted model must pass, so each check asks for a large and a significant departure.
"""

from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.missing.forests.aims import Aim
from hiddenwood_adapters.missing.predictors.base import Predictor

_MOST_ROWS = 2000  # to judge by
_CONTRADICTS = "y contradicts the model"
_WAY_PAST = "If y is right, pass trust_y=True or --trust-y."
_FAR_WORSE = 1.25  # than a constant, in squared error
_MOST_OFFSET = 0.5  # of the mean prediction from y's mean, in y's standard deviations
# An overfitted model's predictions vary as much as y does, but not twice as much.
_MOST_VARIANCE = 2.0
# A booster that has hardly begun needs stretching too. One round at the usual rate needs 10.
_MOST_STRETCH = 12.0
# Overfitting moves the share of rows below a quantile as far as one half, but not past it.
_MOST_MISSED_SHARE = 0.45
_MOST_BIAS = 0.2  # of a model of the mean, as a share of y's spread, or of a positive y's mean


def check_outcomes(predictor: Predictor, values: Floats, outcomes: Floats) -> None:
    """Refuse another target, other units, shuffled rows, and classes in another order."""
    classes = None if predictor.classes is None else predictor.classes.tolist()
    rows = _spread_over(values)
    check_agreement(predictor.answers(values[rows]), outcomes[rows], classes, predictor.aim)


def check_predicts_outcome(aim: Aim, step: str) -> None:
    if not aim.predicts_outcome:
        raise InputError(
            f"The model was trained for {aim.purpose}, so its predictions are not meant to match "
            f"y, as {step} needs."
        )


def check_agreement(
    predicted: Floats, outcomes: Floats, classes: Sequence[Hashable] | None, aim: Aim
) -> None:
    if classes is not None and (order := fitting_order(predicted, outcomes)) != sorted(order):
        raise InputError(
            f"{_CONTRADICTS}: its classes {listing(classes)} behave as "
            f"{listing(classes[place] for place in order)}. Check their order. {_WAY_PAST}"
        )
    if _is_unlike(predicted, outcomes, is_class=classes is not None, aim=aim):
        raise InputError(
            f"{_CONTRADICTS}, whose predictions are far from it, or unrelated. Check that it is "
            f"the model's target, in the same units, and in the order of the rows. {_WAY_PAST}"
        )


def _is_unlike(predicted: Floats, outcomes: Floats, *, is_class: bool, aim: Aim) -> bool:
    varying, guessed = outcomes - outcomes.mean(axis=0), predicted - predicted.mean(axis=0)
    errors = np.square(outcomes - predicted).sum(axis=1)
    of_a_constant = np.square(varying).sum(axis=1)
    variance, together = of_a_constant.mean(), (varying * guessed).sum(axis=1)
    is_worse = errors.mean() > _FAR_WORSE * variance > 0 and _is_positive(errors - of_a_constant)
    is_unrelated = not _is_positive(together, by=2)
    if is_class:  # class weights make chances far off, but leave them related to y
        return is_worse and is_unrelated

    squares = np.square(guessed).sum(axis=1)
    # Other units would move the mean too, unless it is 0. A heavily shrunken model keeps it.
    keeps_mean = np.allclose(outcomes.mean(axis=0), predicted.mean(axis=0), rtol=0.5, atol=0)
    needs_stretching = not keeps_mean and _is_positive(together - _MOST_STRETCH * squares)
    if aim.quantiles:  # it loses to a constant by design
        below, reached = (outcomes < predicted).mean(axis=0), (outcomes <= predicted).mean(axis=0)
        missed = np.maximum(below - aim.quantiles, aim.quantiles - reached)
        return needs_stretching or bool((missed > _MOST_MISSED_SHARE).any())

    residuals = (outcomes - predicted).sum(axis=1)
    offset, size = abs(residuals.mean()), np.sqrt(np.square(predicted).sum(axis=1).mean())
    is_dwarfed = offset > _MOST_STRETCH * size and _is_positive(
        residuals * np.sign(residuals.sum())
    )
    is_shifted = offset**2 > _MOST_OFFSET**2 * variance
    varies_too_much = squares.mean() > _MOST_VARIANCE * variance
    is_far_off = is_worse and (is_unrelated or is_shifted or varies_too_much)
    return bool(needs_stretching or is_dwarfed or is_far_off)


def check_unbiased(predictor: Predictor, values: Floats, outcomes: Floats) -> None:
    """Refuse a y whose mean the model misses, both on all rows and on the whole ones.

    Gaps that mean something can explain a miss on either alone.
    """
    if predictor.aim.has_no_offset:
        return
    values, outcomes = values[_spread_over(values)], outcomes[_spread_over(values)]
    predicted, whole = predictor.answers(values), ~predictor.filled(values).any(axis=1)
    if (
        whole.any()
        and is_biased(predicted, outcomes)
        and is_biased(predicted[whole], outcomes[whole])
    ):
        raise InputError(
            f"y averages {outcomes[:, -1].mean():.3g}, and the model's predictions "
            f"{predicted[:, -1].mean():.3g}. If it was trained with an offset, weights or a "
            f"transformed target, fitting the mean of this y would give that up. {_WAY_PAST}"
        )


def lifts_rare_classes(predictor: Predictor, values: Floats, outcomes: Floats) -> bool:
    """Whether a classifier spreads its chances more evenly than y does, as under class weights."""
    chances = predictor.answers(values[_spread_over(values)]).mean(axis=0)
    return bool(np.square(chances).sum() < np.square(outcomes.mean(axis=0)).sum())


def is_biased(predicted: Floats, outcomes: Floats) -> bool:
    for own, outcome in zip(predicted.T, outcomes.T, strict=True):
        scale = min(outcome.std(), outcome.mean()) if outcome.min() >= 0 else outcome.std()
        errors = outcome - own
        is_large = abs(errors.mean()) > _MOST_BIAS * scale > 0
        if is_large and _is_positive(errors * np.sign(errors.mean()), by=4):
            return True
    return False


def fitting_order(chances: Floats, outcomes: Floats) -> list[int]:
    """For each of a model's classes, the class of y that it stands for: itself, unless clear."""
    order = best_order(chances, outcomes)
    return order if _fits_better(chances, outcomes, order, sorted(order)) else sorted(order)


def best_order(chances: Floats, outcomes: Floats) -> list[int]:
    agreement = (chances - chances.mean(axis=0)).T @ outcomes
    order: list[int] = linear_sum_assignment(agreement, maximize=True)[1].tolist()
    return order


def is_clear(chances: Floats, outcomes: Floats, order: list[int]) -> bool:
    """Whether an order of the classes fits clearly better than with any two of them swapped."""
    for first, second in combinations(range(len(order)), 2):
        swapped = list(order)
        swapped[first], swapped[second] = order[second], order[first]
        if not _fits_better(chances, outcomes, order, swapped):
            return False
    return True


def _fits_better(chances: Floats, outcomes: Floats, order: list[int], than: list[int]) -> bool:
    gains = (chances - chances.mean(axis=0)) * (outcomes[:, order] - outcomes[:, than])
    return _is_positive(gains.sum(axis=1), by=4)


def _spread_over(values: Floats) -> Ints:
    """Rows to judge by, from all over a table, which may be sorted."""
    return np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS]


def _is_positive(by_row: Floats, by: float = 3) -> bool:
    """Whether the mean is, by so many standard errors."""
    return bool(by_row.mean() > by * by_row.std() / np.sqrt(len(by_row)))
