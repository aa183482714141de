"""What a row's gaps leave open: in the model's prediction and, once calibrated, in the outcome.

A gap that is left to the model hides a value like any other, so all spreads are over every gap.
"""

from functools import partial

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.missing.expected import spread
from hiddenwood_adapters.missing.predictors.base import Predictor


def standard_deviation(predictor: Predictor, values: Floats) -> Floats:
    """(rows, outputs): the standard deviation of the model's output over each row's gaps."""
    return predictor.filling_all.spread(values, spread.standard_deviation)


def value_of_fetching(predictor: Predictor, values: Floats) -> Floats:
    """(rows, columns): how much of the prediction's variance knowing each value would remove.

    Every gap gets more than 0, so that it ranks above the values that are known.
    """
    filling = predictor.filling_all
    variance = filling.spread(values, partial(spread.value_of_fetching, filling.expectation))
    variance /= 1 + predictor.is_binary  # The probabilities of two classes are only one number.
    return np.maximum(variance, np.isnan(values) * np.finfo(float).tiny)


def prediction_interval(predictor: Predictor, values: Floats, level: float) -> Floats:
    """(rows, outputs, 2): bounds on the prediction for the whole row, which also hold the answer.

    A gap that means something moves the answer. It may have an effect of its own, or it may show
    that the hidden value is unusual, and no table can tell which. So the interval is widened by
    that move, and holds in either case.
    """
    filling = predictor.filling_all
    bounds = filling.spread(values, partial(spread.quantiles, [(1 - level) / 2, (1 + level) / 2]))
    gappy = np.flatnonzero(filling.filled(values).any(axis=1))
    rows, predictor = values[gappy], predictor.for_rows(gappy)
    expected = predictor.expected(rows)
    answers = predictor.corrected(rows, expected)
    move = expected - predictor.filling_all.expected(rows) if predictor.kept else 0
    low = np.minimum(bounds[gappy, :, 0] + np.minimum(move, 0), answers)
    high = np.maximum(bounds[gappy, :, 1] + np.maximum(move, 0), answers)
    bounds[gappy] = np.stack([low, high], axis=2).clip(*predictor.bounds)
    return bounds


def outcome_interval(predictor: Predictor, values: Floats, level: float) -> Floats:
    """(rows, 1, 2): the conformal interval around the answer, cut to what the model can predict."""
    assert predictor.calibration is not None
    centres, gaps = predictor.answers(values), filled_variables(predictor, values)
    spreads = standard_deviation(predictor, values)[:, 0]
    halves = predictor.calibration.half_widths(centres[:, 0], gaps, spreads, level)[:, None]
    return np.stack([centres - halves, centres + halves], axis=2).clip(*predictor.bounds)


def prediction_set(predictor: Predictor, values: Floats, level: float) -> Bools:
    """(rows, classes): the conformal set of classes."""
    assert predictor.calibration is not None
    gaps = filled_variables(predictor, values)
    return predictor.calibration.sets(predictor.ranking.answers(values), gaps, level)


def filled_variables(predictor: Predictor, values: Floats) -> Bools:
    """(rows, variables): those that are filled in."""
    return predictor.expectation.coupling.by_variable(predictor.filled(values))
