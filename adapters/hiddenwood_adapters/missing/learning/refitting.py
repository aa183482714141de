"""`refit` and `expected_loss`, from the user's arguments to the toolkit's `refit.py`."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from hiddenwood.errors import InputError, unknown_name, warn
from hiddenwood.missing.expected.losses import SQUARED_ERROR, Targets, expected_losses
from hiddenwood.missing.expected.refit import Design
from hiddenwood.missing.expected.refit_methods import (
    DEFAULT_STRENGTHS,
    NO_REFIT,
    STRENGTHS,
    Recipe,
    choose,
)
from hiddenwood.missing.selection import FEWEST_ROWS, FOLDS, hold_out
from hiddenwood_adapters.missing.learning.label_checks import LabelChecks, check_predicts_outcome
from hiddenwood_adapters.missing.learning.labelled import LabelledRows, read_labelled
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor


def refit(
    predictor: TreePredictor,
    given: LabelledRows,
    validation: LabelledRows | None,
    method: str,
    l2: float | None,
    rng: np.random.Generator,
    trust_y: bool,
) -> TreePredictor:
    """The predictor with new leaves; or as it is, if the present ones are to stay."""
    check_recipe(method, l2)
    trained_for, rate = predictor.objective.trained_for, predictor.source_info.learning_rate
    if method == "none":
        return predictor
    if trained_for:
        reason = f"The model was trained for {trained_for}, which a refit would give up."
        if method != "auto":
            raise InputError(f'{reason} Use method="none", or train it again.')
        warn(f"{reason} The leaves are kept.")
        return predictor
    if method == "auto" and not trust_y:
        _check_y(given, predictor.expectation.link)

    design, targets = design_of(given)
    recipe = NO_REFIT
    if method != "auto":
        recipe = Recipe(method, DEFAULT_STRENGTHS.get(method, 0.0) if l2 is None else l2)
    elif validation is not None:
        recipe, _ = choose((design, targets), design_of(validation), rate, l2, rng)
    elif len(given.values) >= FEWEST_ROWS:
        parts = hold_out(len(given.values), 1 / FOLDS, rng)
        kept, held = ((design.rows(part), targets[part]) for part in parts)
        recipe, _ = choose(kept, held, rate, l2, rng)
    if recipe.method == "none":
        return predictor
    if predictor.corrections or predictor.calibration:
        warn("What adapt and calibrate learned does not hold for new leaves. Run them again.")
    refitted = predictor.with_leaves(recipe.apply(design, targets, rate, rng), recipe)
    adapted_on = predictor.adapted_on | given.as_seen()
    return replace(refitted, adapted_on=adapted_on, corrections=(), calibration=None)


def check_recipe(method: str, l2: float | None) -> None:
    if method != "auto" and method not in STRENGTHS:
        raise unknown_name("method", method, ["auto", *STRENGTHS])
    if l2 is not None and not (isinstance(l2, Real) and 0 <= float(l2) < np.inf):
        raise InputError(f"l2 must be a number of at least 0, or None; got {l2!r}.")


def _check_y(given: LabelledRows, link: str) -> None:
    """Refuse a y that the model does not predict, or predicts with a bias that may be intended.

    A refit may follow a target that has drifted. But a bias may also come from an offset or from
    class weights in training, and a refit must not undo those.
    """
    checks = LabelChecks(given)
    if given.targets.are_classes:
        may_be_intended = checks.lifts_rare_classes()
    else:
        checks.check_agreement()
        may_be_intended = link == "exp"  # Counts often come with an exposure as an offset.
    if may_be_intended and np.ptp(given.targets.weights) == 0 and given.predictor.offsets is None:
        checks.check_unbiased()


def design_of(given: LabelledRows) -> tuple[Design, Targets]:
    """What the toolkit's refits take, for rows that were read with imported trees."""
    given = given.without_offsets()
    predictor = given.predictor
    assert isinstance(predictor, TreePredictor)
    if (
        predictor.offsets is not None
        and predictor.objective.offset_link != predictor.expectation.link
    ):
        raise InputError("These trees hold probabilities, so a refit can take no offset.")
    rows = predictor.rows(given.values)
    return Design.of(predictor.expectation, rows, predictor.offsets), given.targets


def expected_loss(predictor: Predictor, X: Any, y: Any, sample_weight: Any) -> float:
    check_predicts_outcome(predictor.objective, "expected_loss")
    if predictor.objective.needs_offset:
        raise InputError("expected_loss takes no offset, which this model needs. Use evaluate.")
    given = read_labelled(predictor, X, y, sample_weight)
    predictor, targets = given.predictor, replace(given.targets, loss=SQUARED_ERROR)
    losses = predictor.mean(
        given.values, lambda rows: expected_losses(predictor.expectation, rows, targets)[:, None]
    )
    return float(np.average(losses[:, 0], weights=targets.weights))
