"""Checking the arguments of `refit` and `expected_loss`, and running them."""

from numbers import Real
from typing import Any

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError, unknown_name, warn
from hiddenwood.missing.expected import spread
from hiddenwood.missing.expected.expectation import Expectation
from hiddenwood.missing.expected.links import RISING
from hiddenwood.missing.expected.refit import Design
from hiddenwood.missing.expected.refit_methods import (
    DEFAULT_STRENGTHS,
    NO_REFIT,
    STRENGTHS,
    Recipe,
    choose,
)
from hiddenwood_adapters.missing.forests.xgboost_rate import USUAL_RATE
from hiddenwood_adapters.missing.learning.labelled import labelled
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
) -> TreePredictor:
    check_recipe(method, l2)
    if predictor.expectation.link in RISING:
        raise InputError("A model of several quantiles or expectiles cannot be refitted.")
    rate = learning_rate(predictor)
    rows, targets = labelled(predictor, X, y, sample_weight)
    if (aim := predictor.origin.aim) and method != "none":
        outcome = "The leaves are kept" if method == "auto" else "The new leaves do so"
        warn(f"The model was trained for {aim}, which a refit would give up. {outcome}.")
        if method == "auto":
            return predictor
    design = Design.of(predictor.expectation, rows)
    if method != "auto":
        recipe = Recipe(method, DEFAULT_STRENGTHS.get(method, 0.0) if l2 is None else l2)
    elif validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise InputError("validation must be a pair (X, y).")
        held_rows, held_targets = labelled(predictor, *validation, None)
        held = Design.of(predictor.expectation, held_rows), held_targets
        recipe, _ = choose((design, targets), held, rate, l2, rng)
    elif len(rows) < _FEWEST_TO_CHOOSE:
        recipe = NO_REFIT
    else:
        kept, left_out = ((design.rows(part), targets[part]) for part in hold_out(len(rows), rng))
        recipe, _ = choose(kept, left_out, rate, l2, rng)
    if recipe.method == "boosting" and rate != predictor.origin.learning_rate:
        warn(f"The model's learning rate is not recorded in it. The refit used {rate}.")
    return predictor.with_leaves(recipe.apply(design, targets, rate, rng), recipe.method, recipe.l2)


def learning_rate(predictor: TreePredictor) -> float | None:
    rate = predictor.origin.learning_rate
    return USUAL_RATE if rate is not None and np.isnan(rate) else rate


def expected_loss(predictor: Predictor, X: Any, y: Any, sample_weight: Any) -> float:
    rows, targets = labelled(predictor, X, y, sample_weight)
    expectation = predictor.expectation
    is_tree = isinstance(expectation, Expectation) and expectation.forest.n_trees == 1
    if isinstance(expectation, Expectation) and is_tree and expectation.link == "identity":
        forest, losses = expectation.forest, np.zeros(len(rows))
        for row, leaf, chance in expectation.leaf_probabilities(rows):
            np.add.at(losses, row, chance * targets[row].losses(forest.base + forest.values[leaf]))
    else:
        losses = spread.summarised(
            expectation, rows, lambda drawn, part: targets[part].losses(drawn).mean(axis=1)
        )
    return float(np.average(losses, weights=targets.weights))


def check_recipe(method: str, l2: float | None) -> None:
    if method != "auto" and method not in STRENGTHS:
        raise unknown_name("method", method, ["auto", *STRENGTHS])
    if l2 is not None and not (isinstance(l2, Real) and 0 <= float(l2) < np.inf):
        raise InputError(f"l2 must be a number of at least 0, or None; got {l2!r}.")


def hold_out(n_rows: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Four fifths of the rows, and the rest."""
    order = rng.permutation(n_rows)
    return np.sort(order[n_rows // 5 :]), np.sort(order[: n_rows // 5])
