"""`calibrate`: a model's errors on held-out rows, under the gaps that it may meet."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.conformal import (
    Calibration,
    Masked,
    costly_groups,
    steps_of,
    with_more_gaps,
)
from hiddenwood_adapters.missing.learning.label_checks import check_outcomes, check_predicts_outcome
from hiddenwood_adapters.missing.learning.labelled import read_labelled
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.intervals import filled_variables, standard_deviation

_FEWEST_ROWS, _RANKING_ROWS, _MOST_ROWS = 20, 200, 5000
_MOST_CASES, _ENOUGH_ROWS = 50_000, 1000  # a wide table has many outages, and so gets fewer rows


def calibrate(
    predictor: Predictor, X: Any, y: Any, rng: np.random.Generator, trust_y: bool
) -> Calibration:
    if predictor.classes is not None:
        raise InputError("calibrate is for regressors. A classifier's doubt is in predict_proba.")
    check_predicts_outcome(predictor.aim, "calibrate")
    given = read_labelled(predictor, X, y)
    predictor, values, targets = given.predictor, given.values, given.targets
    if targets.values.shape[1] > 1:
        raise InputError("calibrate takes a model with one output.")
    if len(values) < _FEWEST_ROWS:
        raise InputError(f"calibrate needs {_FEWEST_ROWS} rows; got {len(values)}.")
    if given.are_among(predictor.trained_on | predictor.adapted_on):
        raise InputError(
            "Many of these rows are among those that expect, adapt or refit was given, so the "
            "intervals would be too narrow. Calibrate on rows that were kept apart from those."
        )
    variable, shuffled = predictor.expectation.coupling.variable, rng.permutation(len(values))
    removable = np.unique(np.delete(variable, predictor.kept))
    steps = steps_of(len(removable))
    outages = _outages(predictor, values[shuffled[:_RANKING_ROWS]])
    most = np.clip(_MOST_CASES // (len(steps) + len(outages)), _ENOUGH_ROWS, _MOST_ROWS)
    values, outcomes = values[shuffled[:most]], targets.values[shuffled[:most]]
    if not trust_y:
        check_outcomes(predictor, values, outcomes)
    gaps = filled_variables(predictor, values)

    def with_gaps(n_gaps: int) -> tuple[Predictor, Floats]:
        removed = np.zeros_like(gaps)
        removed[:, removable] = with_more_gaps(gaps[:, removable], n_gaps, rng)
        return predictor, np.where(removed[:, variable], np.nan, values)

    def without(outage: Bools) -> tuple[Predictor, Floats]:
        columns = outage[variable]
        return predictor.released(np.flatnonzero(columns)), np.where(columns, np.nan, values)

    at_random = _masked(map(with_gaps, steps.tolist()), outcomes)
    return Calibration.of(steps, at_random, outages, _masked(map(without, outages), outcomes))


def _outages(predictor: Predictor, values: Floats) -> Bools:
    """(outages, variables): each alone, the groups that were adapted to, and the costly ones."""
    alone = np.eye(len(predictor.density.variables.bins), dtype=bool)
    by_column, filling = alone[predictor.expectation.coupling.variable], predictor.filling
    adapted = (each.required @ by_column for each in predictor.corrections)
    told = [filling.mean(np.where(own, values, np.nan))[:, 0] for own in by_column.T]
    costly = (alone[group].any(axis=0) for group in costly_groups(np.array(told)))
    return np.unique([group for group in (*alone, *adapted, *costly) if group.any()], axis=0)


def _masked(cases: Iterable[tuple[Predictor, Floats]], outcomes: Floats) -> Masked:
    found = []
    for predictor, values in cases:
        expected = predictor.expected(values)
        answers = predictor.corrected(values, expected)
        errors, plain = (outcomes - answers)[:, 0], (outcomes - expected)[:, 0]
        gaps, spreads = filled_variables(predictor, values), standard_deviation(predictor, values)
        found.append((gaps, answers[:, 0], errors, plain, spreads[:, 0]))
    return Masked(*map(np.array, zip(*found, strict=True)))
