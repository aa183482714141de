"""Checking the arguments of `refit` and `expected_loss`, and running them."""

from numbers import Real
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood.missing.expected import spread
from hiddenwood.missing.expected.expectation import Expectation
from hiddenwood.missing.expected.links import RANGES, RISING
from hiddenwood.missing.expected.recipes import (
    DEFAULT_STRENGTHS,
    NO_REFIT,
    STRENGTHS,
    Recipe,
    choose,
)
from hiddenwood.missing.expected.refit import Design, Targets
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.labels import Labels, aligned, refusal_at
from hiddenwood_adapters.missing.estimators.predictor import Predictor
from hiddenwood_adapters.missing.estimators.tree_predictor import TreePredictor
from hiddenwood_adapters.missing.frames.frame import Frame

_FEWEST_TO_CHOOSE = 20  # rows
_USUAL_RATE = 0.3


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
    return _USUAL_RATE if rate is not None and np.isnan(rate) else rate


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


def labelled(predictor: Predictor, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Targets]:
    rows = predictor.rows(predictor.columns.read(predictor.columns.frame(X)))
    return rows, _targets(predictor, rows, X, y, sample_weight)


def read_labelled(predictor: Predictor, X: TableOrFile, y: Any) -> tuple[Floats, Targets]:
    """The settled matrix of a table or a file, and its targets. `y` may name their column."""
    columns, states = predictor.columns, predictor.columns.states
    if np.ndim(y) == 0 and predictor.classes is not None:
        states |= {str(y): tuple(predictor.classes.tolist())}
    with in_memory(X, states) as table:
        if np.ndim(y) == 0:
            if y not in (whole := Frame(table).to_pandas()):
                raise unknown_name("column", y, whole.columns)
            table, y = whole.drop(columns=[y]), whole[y]
        values = columns.read(columns.frame(table))
        return values, _targets(predictor, predictor.rows(values), table, y, None)


def _targets(predictor: Predictor, rows: Any, X: Any, y: Any, sample_weight: Any) -> Targets:
    y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
    labels, classes = np.asarray(y), predictor.classes
    if not len(rows) or labels.shape[:1] != (len(rows),):
        raise InputError(
            f"X has {len(rows)} rows and y has shape {labels.shape}. Expected as many, and some."
        )
    bad: Any
    if classes is not None:
        codes = Labels(classes.tolist()).codes(labels.ravel())
        bad, values = codes < 0, np.eye(len(classes))[np.maximum(codes, 0)]
        wanted = f"one of the classes {listing(classes)}"
    else:
        try:
            values = labels.astype(np.float64).reshape(len(rows), -1)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must hold numbers: {error}.") from error
        low, high = RANGES.get(getattr(predictor.expectation, "link", ""), (-np.inf, np.inf))
        bad = ~np.all(np.isfinite(values) & (values >= low) & (values <= high), axis=1)
        wanted = "a finite number that the model can predict"
    n_outputs = predictor.outputs(rows[:0]).shape[1]
    if values.shape != (len(rows), n_outputs):
        raise InputError(f"y has shape {labels.shape}, which is not what the model predicts.")
    if bad.any():
        row = int(bad.argmax())
        raise refusal_at(
            y, row, f"{listing(labels[row : row + 1].ravel())}, in y, is not {wanted}."
        )
    return Targets(values, checked_weights(sample_weight, len(rows)), classes is not None)


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = (
        np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    )
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must hold {n_rows} finite numbers, none of them negative.")
    if not weights.any():
        raise InputError(
            "Every sample_weight is zero. At least one weight must be a non-zero number."
        )
    return weights
