"""Binding imported trees to the training table, and checking the result against the model."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.density.encoding import Ragged
from hiddenwood.missing.expected.expectation import Expectation
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood.missing.expected.sides import Coupling
from hiddenwood_adapters.missing.densities.base import Auxiliary, DensityEstimator
from hiddenwood_adapters.missing.densities.binning import empty_columns
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.estimators.predictor import Origin, Predictor
from hiddenwood_adapters.missing.forests.binding import Binder
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.preprocessing import (
    Preprocessor,
    encoder_categories,
    own_predictions,
)
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame

_CHECKED_ROWS = 256


@dataclass(frozen=True)
class Bound:
    """A model's trees over a table's columns, with the table's training rows."""

    forest: Forest
    columns: Columns
    preprocessor: Preprocessor
    frame: Frame  # the rows that `values` encodes, as the user gave them
    values: Floats
    sample: Floats  # rows of `values` with their gaps filled in
    categorical: set[int]  # numeric columns that the model treats as codes


def bind_to_table(
    model: Unwrapped,
    frame: Frame,
    density: DensityEstimator,
    keep_default: Collection[Hashable],
    rng: np.random.Generator,
) -> Bound:
    """A density that is fitted already brings its own columns."""
    fitted = getattr(density, "fitted_", None)
    imported, encoded = model.imported, encoder_categories(model, frame)
    if fitted is not None:
        columns = replace(fitted.columns, gap_marker=imported.gap_marker)
    else:
        columns = Columns.of(frame, encoded, imported.gap_marker)
        if not model.steps:
            declared = {place: own for place, own in enumerate(columns.categories) if own}
            columns = columns.with_categories(imported.categories(declared))
        columns = density._widen_columns(frame, columns)
    matched = columns.match(frame, quiet=True)
    if absent := [n for place, n in enumerate(frame.names or ()) if place not in matched]:
        raise InputError(f"The fitted density has no column {listing(absent)}.")
    places = [matched.index(place) for place in range(frame.n_columns)]
    sampled = frame.take(density._sample_rows(frame.n_rows, rng))
    values = columns.encode(sampled, matched, {})

    seen = [np.unique(column[np.isfinite(column)]) for column in values.T]
    categorical = set()
    for position, listed in encoded.items():
        place = places[position]
        if columns.categories[place] is None and not any(isinstance(each, str) for each in listed):
            categorical.add(place)
            known = np.array(listed, dtype=np.float64)
            seen[place] = np.union1d(seen[place], known[np.isfinite(known)])
    sample = _filled(values[rng.permutation(len(values))[:_CHECKED_ROWS]], seen, rng)
    preprocessor = Preprocessor(model, frame, columns, places)
    preprocessor.settle_codes(sample)
    sparse = imported.sparse_zeros_are_gaps and hasattr(preprocessor.model_input(sample), "toarray")
    over_features = flatten(imported, zeros_are_gaps=sparse)
    empty = empty_columns(values) if fitted is None else fitted.empty
    kept = {*columns.places(keep_default), *empty}
    forest = Binder(over_features, preprocessor, columns, sample, seen).bind(kept)
    if preprocessor.is_plain:
        categorical |= {
            places[tree.feature[node]] for tree in imported.trees for node in tree.subsets
        }
    return Bound(forest, columns, preprocessor, sampled, values, sample, categorical)


def _filled(rows: Floats, seen: list[Floats], rng: np.random.Generator) -> Floats:
    for column, own in zip(rows.T, seen, strict=True):
        gaps = ~np.isfinite(column)
        column[gaps] = rng.choice(own, gaps.sum()) if len(own) else np.nan
    return rows


def own_auxiliary(model: Unwrapped, bound: Bound) -> Auxiliary:
    """The model's own prediction for each whole training row."""
    usable = np.isfinite(bound.values) | np.isnan(bound.sample[0])
    whole, auxiliary = usable.all(axis=1), np.full(len(bound.values), np.nan)
    is_class = model.imported.classes is not None and len(model.imported.classes) > 2
    if whole.any():
        predicted = own_predictions(model, bound.preprocessor.table(bound.values[whole]))
        auxiliary[whole] = predicted.argmax(axis=1) if is_class else predicted[:, -1]
    return Auxiliary(auxiliary, is_class)


def _couple(forest: Forest, density: TableDensity) -> Coupling:
    held = [each for _, each in sorted(density.variables.column_values().items())]
    cells = [np.searchsorted(forest.edges[column], own) for column, (_, own) in enumerate(held)]
    return Coupling(np.array([variable for variable, _ in held]), Ragged.of(cells, np.int32))


def make_predictor(model: Unwrapped, bound: Bound, density: TableDensity, dtype: type) -> Predictor:
    own, coupling = model.imported, _couple(bound.forest, density)
    classes = None if own.classes is None else np.array(own.classes)
    return Predictor(
        Expectation(bound.forest, own.link, density.binned, coupling, dtype),
        replace(density, columns=bound.columns),
        Origin(classes, own.learning_rate, own.score_scale, own.fingerprint()),
    )


def check_import(model: Unwrapped, bound: Bound, ours: Predictor, rng: np.random.Generator) -> None:
    """Compare with the model itself: on training rows, and on rows moved onto its thresholds."""
    forest, moved = bound.forest, bound.sample.copy()
    for column in np.unique(forest.column[forest.column != LEAF]).tolist():
        edges = forest.edges[column][np.abs(forest.edges[column]) < 1e30]
        is_number = bound.columns.categories[column] is None and column not in bound.categorical
        if bound.preprocessor.is_identity_column(column) and is_number and len(edges):
            chosen = rng.choice(edges, len(moved))
            beside = np.where(rng.random(len(moved)) < 0.5, chosen, np.nextafter(chosen, np.inf))
            moved[:, column] = np.where(np.abs(chosen) > 1e-30, beside, moved[:, column])
    rows = np.vstack([bound.sample, moved])
    theirs = own_predictions(model, bound.preprocessor.table(rows))
    whole = np.flatnonzero(np.isfinite(bound.values).all(axis=1))[:_CHECKED_ROWS]
    if model.steps and len(whole):  # a step may tell the user's own dtypes from our rebuilt ones
        given = bound.frame.take(whole).native
        rows = np.vstack([rows, bound.values[whole]])
        theirs = np.vstack([theirs, own_predictions(model, given)])
    found = ours.expectation.predict(ours.rows(bound.preprocessor.as_taken(rows)))
    allowed = (
        1e-4 * np.ptp(theirs) + 2e-5 * np.abs(theirs).max() + 1e-6 * np.abs(forest.values).max()
    )
    if found.shape != theirs.shape or not np.abs(found - theirs).max() <= allowed + 1e-12:
        off = np.abs(found - theirs).max() if found.shape == theirs.shape else np.inf
        raise InputError(
            f"hiddenwood cannot represent this {type(model.model).__name__}: on whole rows, the "
            f"imported trees differ from its own predictions by up to {off:.3g}."
        )
