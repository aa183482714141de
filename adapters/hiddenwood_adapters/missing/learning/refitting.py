"""Checking the arguments of `refit` and `expected_loss`, and running them."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, unknown_name, warn
from hiddenwood.missing.expected import spread
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood.missing.expected.refit import Design, Targets
from hiddenwood.missing.expected.refit_methods import (
    DEFAULT_STRENGTHS,
    NO_REFIT,
    STRENGTHS,
    Recipe,
    choose,
)
from hiddenwood.missing.selection import hold_out
from hiddenwood_adapters.missing.learning.label_checks import (
    check_outcomes,
    check_predicts_outcome,
    check_unbiased,
    lifts_rare_classes,
)
from hiddenwood_adapters.missing.learning.labelled import LabelledRows, read_labelled
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor

_FEWEST_TO_CHOOSE = 20  # rows


def refit(
    predictor: TreePredictor,
    X: Any,
    y: Any,
    method: str,
    l2: float | None,
    validation: tuple[Any, Any] | None,
    sample_weight: Any,
    rng: np.random.Generator,
    trust_y: bool,
) -> TreePredictor:
    check_recipe(method, l2)
    rate, given = predictor.origin.learning_rate, read_labelled(predictor, X, y, sample_weight)
    if (purpose := predictor.aim.purpose) and method != "none":
        reason = f"The model was trained for {purpose}, which a refit would give up."
        if method != "auto":
            raise InputError(f'{reason} Use method="none", or train it again.')
        warn(f"{reason} The leaves are kept.")
        return predictor
    if method == "auto" and not trust_y:
        _check_y(given, is_weighted=sample_weight is not None)
    design, targets = design_of(given)
    if method != "auto":
        recipe = Recipe(method, DEFAULT_STRENGTHS.get(method, 0.0) if l2 is None else l2)
    elif validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise InputError("validation must be a pair (X, y).")
        held = design_of(read_labelled(predictor, *validation))
        recipe, _ = choose((design, targets), held, rate, l2, rng)
    elif len(given.values) < _FEWEST_TO_CHOOSE:
        recipe = NO_REFIT
    else:
        parts = hold_out(len(given.values), 0.2, rng)
        kept, left_out = ((design.rows(part), targets[part]) for part in parts)
        recipe, _ = choose(kept, left_out, rate, l2, rng)
    values = recipe.apply(design, targets, rate, rng)
    if recipe.method == "none":
        return predictor
    refitted = predictor.with_leaves(values, recipe.method, recipe.l2)
    return replace(
        refitted,
        adapted_on=predictor.adapted_on | given.as_seen(),
        corrections=(),
        calibration=None,
    )


def _check_y(given: LabelledRows[TreePredictor], *, is_weighted: bool) -> None:
    """A refit may follow a target that has drifted, but must not undo an offset or weights."""
    predictor, values, outcomes = given.predictor, given.values, given.targets.values
    if predictor.classes is None:
        check_outcomes(predictor, values, outcomes)
        may_be_tilted = predictor.expectation.link == "exp"  # counts often come with an exposure
    else:
        may_be_tilted = lifts_rare_classes(predictor, values, outcomes)
    if may_be_tilted and not is_weighted:
        check_unbiased(predictor, values, outcomes)


def design_of(given: LabelledRows[Any]) -> tuple[Design, Targets]:
    """For rows that were read with a `TreePredictor`."""
    return Design.of(given.predictor.expectation, given.rows), given.targets


def expected_loss(predictor: Predictor, X: Any, y: Any, sample_weight: Any) -> float:
    check_predicts_outcome(predictor.aim, "expected_loss")
    given = read_labelled(predictor, X, y, sample_weight)
    predictor, values, targets = given.predictor, given.values, given.targets
    is_open = predictor.open_blocks(values)
    plain, losses = np.flatnonzero(~is_open.any(axis=1)), np.empty(len(values))
    losses[plain] = _expected_losses(predictor, values[plain], targets[plain])
    for rows, cases in predictor.density.cases(values, is_open):
        by_case = _expected_losses(predictor, cases.values, targets[rows[cases.row]])
        losses[rows] = cases.mean(by_case[:, None])[:, 0]
    return float(np.average(losses, weights=targets.weights))


def _expected_losses(predictor: Predictor, values: Floats, targets: Targets) -> Floats:
    expectation, rows = predictor.expectation, predictor.rows(values)
    is_tree = isinstance(expectation, ForestExpectation) and expectation.forest.n_trees == 1
    if not (
        isinstance(expectation, ForestExpectation) and is_tree and expectation.link == "identity"
    ):
        return spread.summarised(
            expectation,
            rows,
            lambda draws: targets[draws.numbers].losses(draws.outputs).mean(axis=1),
        )
    forest, losses = expectation.forest, np.zeros(len(rows))
    for row, leaf, chance in expectation.leaf_probabilities(rows) if len(rows) else ():
        np.add.at(losses, row, chance * targets[row].losses(forest.base + forest.values[leaf]))
    return losses


def check_recipe(method: str, l2: float | None) -> None:
    if method != "auto" and method not in STRENGTHS:
        raise unknown_name("method", method, ["auto", *STRENGTHS])
    if l2 is not None and not (isinstance(l2, Real) and 0 <= float(l2) < np.inf):
        raise InputError(f"l2 must be a number of at least 0, or None; got {l2!r}.")
