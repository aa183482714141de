"""Comparing imported trees with the user's own model, before anything is predicted with them."""

import copy
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.forest import LEAF
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.estimators.importing import Bound
from hiddenwood_adapters.missing.estimators.predictor import Predictor
from hiddenwood_adapters.missing.forests.imported import refusal
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import calling
from hiddenwood_adapters.missing.forests.preprocessing import own_predictions, with_codes


def check_import(model: Unwrapped, bound: Bound, ours: Predictor, rng: np.random.Generator) -> None:
    """Compare on the user's own rows, and on rows that were moved onto the thresholds."""
    rows = np.vstack([bound.sample, _on_thresholds(bound, rng)])
    table = bound.preprocessor.table(rows)
    found = ours.expectation.predict(ours.rows(bound.preprocessor.as_taken(rows)))
    _compare(model, ours, found, own_predictions(model, table))
    _compare_classes(model, ours, found, table)
    # Our table went through our reading of the categories and dtypes. The user's has not.
    given = with_codes(model, _as_given(bound), plain_only=True)
    try:
        theirs = own_predictions(model, given)
    except InputError:  # a container or a dtype that only we take
        return
    _compare(model, ours, found[: len(theirs)], theirs)


def _on_thresholds(bound: Bound, rng: np.random.Generator) -> Floats:
    forest, moved = bound.forest, bound.sample.copy()
    for column in np.unique(forest.column[forest.column != LEAF]).tolist():
        edges = forest.edges[column][np.abs(forest.edges[column]) < 1e30]
        is_number = bound.columns.categories[column] is None and column not in bound.categorical
        if bound.preprocessor.is_identity_column(column) and is_number and len(edges):
            chosen = rng.choice(edges, len(moved))
            beside = np.where(rng.random(len(moved)) < 0.5, chosen, np.nextafter(chosen, np.inf))
            moved[:, column] = np.where(np.abs(chosen) > 1e-30, beside, moved[:, column])
    return moved


def _as_given(bound: Bound) -> Any:
    """The sample's rows of the user's table. Only their gaps are filled in."""
    frame, filled = bound.frame, ~np.isfinite(bound.values[bound.sampled]) & ~np.isnan(bound.sample)
    fills = {
        (frame.names or range(frame.n_columns))[place]: (
            filled[:, own],
            bound.columns.decode(own, bound.sample[filled[:, own], own]),
        )
        for place, own in bound.preprocessor.column_at.items()
        if filled[:, own].any()
    }
    return frame.rebuilt(bound.sampled, fills)


def _compare(model: Unwrapped, ours: Predictor, found: Floats, theirs: Floats) -> None:
    largest_leaf = np.abs(ours.expectation.forest.values).max()
    allowed = 1e-4 * np.ptp(theirs) + 2e-5 * np.abs(theirs).max() + 1e-6 * largest_leaf + 1e-12
    off = np.abs(found - theirs).max() if found.shape == theirs.shape else np.inf
    if not off <= allowed:
        raise refusal(
            f"this {type(model.model).__name__}: on whole rows, the imported trees differ from its "
            f"own predictions by up to {off:.3g}"
        )


def _compare_classes(model: Unwrapped, ours: Predictor, chances: Floats, table: Any) -> None:
    """A classifier may have its own way from the chances to a class."""
    if not hasattr(model.model, "predict_proba") or ours.origin.classes is None:
        return
    with calling(model.model):
        theirs = np.ravel(model.model.predict(copy.deepcopy(table)))
    places = Labels(ours.origin.classes.tolist()).codes(theirs)
    # A class may win by rounding alone.
    favoured = chances + 1e-3 * (2 * np.eye(chances.shape[1])[np.maximum(places, 0)] - 1)
    if (ours.origin.choose(favoured) != places).any():
        raise refusal(f"this {type(model.model).__name__}: it does not predict its likeliest class")
