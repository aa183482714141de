"""A calibrated model's intervals for the outcome."""

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.missing.expected import spread
from hiddenwood_adapters.missing.predictors.base import Predictor


def outcome_interval(predictor: Predictor, values: Floats, level: float) -> Floats:
    """(rows, 1, 2)."""
    assert predictor.calibration is not None
    centres, gaps = predictor.answers(values), filled_variables(predictor, values)
    spreads = prediction_spread(predictor, values)
    halves = predictor.calibration.half_widths(gaps, spreads, level)[:, None]
    return np.stack([centres - halves, centres + halves], axis=2).clip(*predictor.bounds)


def filled_variables(predictor: Predictor, values: Floats) -> Bools:
    """(rows, variables): those that are filled in."""
    gaps = np.zeros((len(values), len(predictor.density.variables.bins)), dtype=bool)
    np.logical_or.at(gaps.T, predictor.expectation.variable, predictor.filled(values).T)
    return gaps


def prediction_spread(predictor: Predictor, values: Floats) -> Floats:
    return spread.standard_deviation(predictor.expectation, predictor.rows(values))[:, 0]
