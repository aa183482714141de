"""`calibrate`, and the intervals for the outcome that it allows."""

from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError, warn
from hiddenwood.missing.expected import spread
from hiddenwood.missing.expected.conformal import Calibration, steps_of, with_more_gaps
from hiddenwood_adapters.missing.estimators.predictor import Predictor
from hiddenwood_adapters.missing.frames.fingerprints import are_among

_FEWEST_ROWS, _MOST_ROWS = 20, 5000


def calibrate(predictor: Predictor, X: Any, y: Any, rng: np.random.Generator) -> Calibration:
    from hiddenwood_adapters.missing.estimators.refitting import read_labelled  # loads SciPy

    if predictor.classes is not None:
        raise InputError("calibrate is for regressors. A classifier's doubt is in predict_proba.")
    values, targets = read_labelled(predictor, X, y)
    if targets.values.shape[1] > 1:
        raise InputError("calibrate takes a model with one output.")
    if len(values) < _FEWEST_ROWS:
        raise InputError(f"calibrate needs {_FEWEST_ROWS} rows; got {len(values)}.")
    if are_among(values, np.union1d(predictor.trained_on, predictor.adapted_on)):
        warn(
            "The model was given most of these rows before, so its intervals will be too narrow. "
            "Calibrate on rows that it has not seen."
        )
    chosen = rng.permutation(len(values))[:_MOST_ROWS]
    values, outcomes = values[chosen], targets.values[chosen, 0]
    gaps, variable = _gaps(predictor, values), predictor.expectation.variable
    removable = np.unique(np.delete(variable, predictor.kept))
    steps, errors, spreads = steps_of(len(removable)), [], []
    for n_gaps in steps.tolist():
        removed = np.zeros_like(gaps)
        removed[:, removable] = with_more_gaps(gaps[:, removable], n_gaps, rng)
        masked = np.where(removed[:, variable], np.nan, values)
        errors.append(outcomes - predictor.answers(masked)[:, 0])
        spreads.append(_spread(predictor, masked))
    return Calibration.of(steps, np.array(errors), np.array(spreads))


def outcome_interval(predictor: Predictor, values: Floats, level: float) -> Floats:
    """(rows, 1, 2)."""
    assert predictor.calibration is not None
    centres, n_gaps = predictor.answers(values), _gaps(predictor, values).sum(axis=1)
    halves = predictor.calibration.half_widths(n_gaps, _spread(predictor, values), level)[:, None]
    return np.stack([centres - halves, centres + halves], axis=2)


def _gaps(predictor: Predictor, values: Floats) -> Bools:
    """(rows, variables): those that are filled in."""
    gaps = np.zeros((len(values), len(predictor.density.variables.bins)), dtype=bool)
    np.logical_or.at(gaps.T, predictor.expectation.variable, predictor.filled(values).T)
    return gaps


def _spread(predictor: Predictor, values: Floats) -> Floats:
    return spread.standard_deviation(predictor.expectation, predictor.rows(values))[:, 0]
