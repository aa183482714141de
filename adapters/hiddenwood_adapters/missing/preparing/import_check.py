"""Comparing imported trees with the user's own model, before anything is predicted with them."""

import copy
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.links import LINKS
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.imported import refusal
from hiddenwood_adapters.missing.forests.importers import Unwrapped, import_trees, unwrap
from hiddenwood_adapters.missing.forests.inputs import ModelFailure, calling
from hiddenwood_adapters.missing.forests.preprocessing import (
    Preprocessor,
    own_predictions,
    with_codes,
)
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.missing.preparing.training import Training


def check_every_row(
    model: Unwrapped, training: Training, preprocessor: Preprocessor, forest: Forest, link: str
) -> None:
    """Compare on each row of the training table, with any gaps filled in at random."""
    rng = np.random.default_rng(0)
    for frame, values in training.parts():
        rows = preprocessor.as_taken(training.filled(values, rng))
        found = LINKS[link](plain_margins(forest, intervals(rows, forest.edges)))
        # Our own table went through our reading of the categories and dtypes. The user's has not.
        is_given = ((rows == values) | np.isnan(rows)).all(axis=1)
        if is_given.any():
            given = with_codes(model, frame.take(np.flatnonzero(is_given)).native, plain_only=True)
            try:
                _compare(model, forest, found[is_given], own_predictions(model, given))
            except ModelFailure:  # a container or a dtype that only we take
                is_given[:] = False
        if not is_given.all():
            theirs = own_predictions(model, preprocessor.table(rows[~is_given]))
            _compare(model, forest, found[~is_given], theirs)


def check_import(
    model: Unwrapped,
    training: Training,
    preprocessor: Preprocessor,
    ours: TreePredictor,
    rng: np.random.Generator,
) -> None:
    """Compare on rows that were moved onto the thresholds, on classes, and on kept gaps."""
    moved = _on_thresholds(ours.expectation.forest, training, preprocessor, rng)
    rows = np.vstack([training.sample, moved])
    table = preprocessor.table(rows)
    found = ours.expectation.predict(ours.rows(preprocessor.as_taken(rows)))
    _compare(model, ours.expectation.forest, found, own_predictions(model, table))
    _compare_classes(model, ours, found, table)
    if ours.kept:
        _compare_on_kept_gaps(model, training, preprocessor, ours)
    # Our table went through our reading of the categories and dtypes. The user's has not.
    given = with_codes(model, training.sample_as_given(), plain_only=True)
    try:
        theirs = own_predictions(model, given)
    except InputError:  # a container or a dtype that only we take
        return
    _compare(model, ours.expectation.forest, found[: len(theirs)], theirs)


def check_source(model: Any, ours: TreePredictor) -> None:
    """That a model has the splits of a loaded one, and its leaves unless those were refitted."""
    imported, forest = import_trees(unwrap(model)), ours.expectation.forest
    is_same = imported.fingerprint() == ours.origin.fingerprint
    if is_same and ours.refitted[0] == "none":
        given = flatten(imported)
        is_same = all(
            mine.shape == theirs.shape and np.allclose(mine, theirs, rtol=1e-6, atol=0)
            for mine, theirs in ((forest.values, given.values), (forest.base, given.base))
        )
    if not is_same:
        raise InputError("this was saved with another model: the one given predicts differently.")


def _on_thresholds(
    forest: Forest, training: Training, preprocessor: Preprocessor, rng: np.random.Generator
) -> Floats:
    columns, moved = training.columns, training.sample.copy()
    for column in np.unique(forest.column[forest.column != LEAF]).tolist():
        edges = forest.edges[column][np.abs(forest.edges[column]) < 1e30]
        is_number = columns.categories[column] is None and column not in columns.domains
        if preprocessor.is_identity_column(column) and is_number and len(edges):
            chosen = rng.choice(edges, len(moved))
            beside = np.where(rng.random(len(moved)) < 0.5, chosen, np.nextafter(chosen, np.inf))
            moved[:, column] = np.where(np.abs(chosen) > 1e-30, beside, moved[:, column])
    return moved


def _compare_on_kept_gaps(
    model: Unwrapped, training: Training, preprocessor: Preprocessor, ours: TreePredictor
) -> None:
    """A step may answer a gap from other columns, as an imputer by neighbours does."""
    rows, rng = training.sample.copy(), np.random.default_rng(0)
    shares = rng.random((len(rows), 1))  # from one gap a row to all
    rows[:, ours.kept] = np.where(
        rng.random((len(rows), len(ours.kept))) < shares, np.nan, rows[:, ours.kept]
    )
    rows = preprocessor.as_taken(rows)
    ours.density.variables.settle(rows)
    encoded = ours.rows(rows)
    if not len(left := np.flatnonzero(~ours.filled(rows).any(axis=1))):
        return
    try:
        theirs = own_predictions(model, preprocessor.table(rows[left]))
    except InputError:  # it has no answer of its own to differ from
        return
    found = ours.expectation.predict(encoded[left])
    _compare(model, ours.expectation.forest, found, theirs, "rows with gaps in keep_default")


def _compare(
    model: Unwrapped, forest: Forest, found: Floats, theirs: Floats, rows: str = "whole rows"
) -> None:
    largest_leaf = np.abs(forest.values).max()
    allowed = 1e-4 * np.ptp(theirs) + 2e-5 * np.abs(theirs).max() + 1e-6 * largest_leaf + 1e-12
    off = np.abs(found - theirs).max() if found.shape == theirs.shape else np.inf
    if not off <= allowed:
        raise refusal(
            f"this {model.name}: on {rows}, the imported trees differ from its "
            f"own predictions by up to {off:.3g}"
        )


def _compare_classes(model: Unwrapped, ours: TreePredictor, chances: Floats, table: Any) -> None:
    """A classifier may have its own way from the chances to a class."""
    if not hasattr(model.model, "predict_proba") or ours.classes is None:
        return
    with calling(model.model):
        theirs = np.ravel(model.model.predict(copy.deepcopy(table)))
    places = Labels(ours.classes.tolist()).codes(theirs)
    # A class may win by rounding alone.
    favoured = chances + 1e-3 * (2 * np.eye(chances.shape[1])[np.maximum(places, 0)] - 1)
    if (ours.choose(favoured) != places).any():
        raise refusal(f"this {model.name}: it does not predict its likeliest class")
