"""`expect`: from a fitted tree model and its training table to a model that handles gaps."""

import warnings
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from hiddenwood.arrays import Floats
from hiddenwood.density.encoding import Ragged
from hiddenwood.errors import InputError, listing
from hiddenwood.expected.expectation import Expectation
from hiddenwood.expected.forest import LEAF, Forest
from hiddenwood.expected.sides import Coupling
from hiddenwood_adapters.densities.base import Guide, TableModel, empty_columns
from hiddenwood_adapters.densities.columns import Columns
from hiddenwood_adapters.densities.fitted import TableDensity
from hiddenwood_adapters.densities.frames import Frame, is_partitioned
from hiddenwood_adapters.densities.mixture import Mixture
from hiddenwood_adapters.estimators.model import PRECISIONS, ExpectedModel, Origin, count_threads
from hiddenwood_adapters.forests.binding import Binder
from hiddenwood_adapters.forests.flatten import flatten
from hiddenwood_adapters.forests.front import Front, encoder_categories, model_table
from hiddenwood_adapters.forests.importers import Unwrapped, import_any
from hiddenwood_adapters.randomness import Seed, generator

_CHECKED_ROWS = 256


def expect(
    model: Any,
    X: Any,
    *,
    density: Any = None,
    keep_default: Collection[Hashable] = (),
    precision: Literal["single", "double"] = "single",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> ExpectedModel:
    """Make a fitted tree model answer rows with gaps by its expected prediction.

    A whole row gets the model's own prediction. A row with gaps gets the model's mean over the
    values that the gaps may have, given the rest of the row.

    Parameters
    ----------
    model : fitted model, or path
        A tree model of scikit-learn, XGBoost, LightGBM or CatBoost; a pipeline that encodes or
        scales columns before one; or a file that one of those boosters saved. It is not changed.
    X : table
        The training rows, or a sample of them, as the model takes them. They may have gaps.
    density : Mixture, Circuit or NetworkDensity, optional
        The default is `Mixture()`. A clone is fitted to X, unless it is fitted already.
    keep_default : list of columns
        Columns whose gaps carry information, and take the model's own default branch.
    precision : {"single", "double"}
        Of the probabilities in the fast kernel. Single is off by about 1e-6 of the leaves' size.
    random_state : int or numpy Generator
        For a density that has none of its own.
    n_jobs : int, optional
        Threads for prediction; -1 for all. Results do not depend on it.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> model = expect(DecisionTreeRegressor().fit(X, y), X)
    >>> model.predict([[2.0], [None]]).round(1).tolist()
    [10.0, 5.0]
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'single' or 'double'; got {precision!r}.")
    count_threads(n_jobs)
    unwrapped, density = import_any(model), own_density(density)
    rng = generator(
        random_state if getattr(density, "random_state", None) is None else density.random_state
    )
    if is_partitioned(X):
        from hiddenwood_adapters.densities.partitions import Partitions

        partitions = Partitions(X)
        X = partitions.gather(density._sample(partitions.n_rows, rng)).native
    bound = _bind(unwrapped, model_table(unwrapped, Frame(X)), density, keep_default, rng)
    if not hasattr(density, "_fitted"):
        guided = density._train(
            bound.columns, bound.values, rng, bound.categorical, _guide(unwrapped, bound)
        )
        density._adopt(guided.unguided())
    expectation = Expectation(
        bound.forest,
        unwrapped.imported.link,
        density._fitted.model,
        _couple(bound.forest, density._fitted),
        PRECISIONS[precision],
    )
    table = replace(density._fitted, columns=bound.columns)
    result = ExpectedModel(
        expectation, table, Origin.of(unwrapped), n_jobs, unwrapped.model, density
    )
    _check_import(unwrapped, bound, result, rng)
    return result


def own_density(density: Any) -> Any:
    """A density that is ours to fit, or the user's own if it is fitted."""
    if density is None:
        return Mixture()
    if not isinstance(density, TableModel):
        raise InputError(
            f"density must be a Mixture, Circuit or NetworkDensity; got {density!r:.80}."
        )
    if hasattr(density, "_fitted"):
        return type(density)(**density.get_params(deep=False))._adopt(density._fitted)
    return clone(density)


@dataclass(frozen=True)
class _Bound:
    """A model's trees over a table's columns, with the table's training rows."""

    forest: Forest
    columns: Columns
    front: Front
    values: Floats
    sample: Floats  # rows of `values` with their gaps filled in
    categorical: set[int]  # numeric columns that the model treats as codes


def _bind(
    model: Unwrapped,
    frame: Frame,
    density: Any,
    keep_default: Collection[Hashable],
    rng: np.random.Generator,
) -> _Bound:
    imported, encoded = model.imported, encoder_categories(model, frame)
    if hasattr(density, "_fitted"):
        columns = replace(density._fitted.columns, gap_marker=imported.gap_marker)
    else:
        columns = Columns.of(frame, encoded, imported.gap_marker)
        if not model.steps:
            declared = {place: own for place, own in enumerate(columns.categories) if own}
            columns = columns.with_categories(imported.categories(declared))
        columns = density._columns_for(frame, columns)
    matched = columns.match(frame, quiet=True)
    if absent := [n for place, n in enumerate(frame.names or ()) if place not in matched]:
        raise InputError(f"The fitted density has no column {listing(absent)}.")
    places = [matched.index(place) for place in range(frame.n_columns)]
    values = columns.encode(frame.take(density._sample(frame.n_rows, rng)), matched, {})

    seen = [np.unique(column[np.isfinite(column)]) for column in values.T]
    categorical = {places[place] for place in encoded}
    for place in categorical:
        if columns.categories[place] is None:
            known = np.array(encoded[places.index(place)], dtype=np.float64)
            seen[place] = np.union1d(seen[place], known[np.isfinite(known)])
    sample = _filled(values[rng.permutation(len(values))[:_CHECKED_ROWS]], seen, rng)
    front = Front(model, frame, columns, places)
    front.settle_codes(sample)
    sparse = imported.sparse_zeros_are_gaps and hasattr(front.model_input(sample), "toarray")
    over_features = flatten(imported, zeros_are_gaps=sparse)
    empty = density._fitted.empty if hasattr(density, "_fitted") else empty_columns(values)
    kept = {*columns.places(keep_default), *empty}
    forest = Binder(over_features, front, columns, sample, seen).bind(kept)
    if front.is_plain:
        categorical |= {
            places[tree.feature[node]] for tree in imported.trees for node in tree.subsets
        }
    return _Bound(forest, columns, front, values, sample, categorical)


def _filled(rows: Floats, seen: list[Floats], rng: np.random.Generator) -> Floats:
    for column, own in zip(rows.T, seen, strict=True):
        gaps = ~np.isfinite(column)
        column[gaps] = rng.choice(own, gaps.sum()) if len(own) else np.nan
    return rows


def _own_predictions(model: Unwrapped, front: Front, values: Floats) -> Floats:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as that an array has no feature names
        predicted = model.imported.predict(front.model_input(values))
    return np.asarray(predicted, dtype=np.float64).reshape(len(values), -1)


def _guide(model: Unwrapped, bound: _Bound) -> Guide:
    """The model's own prediction for each whole training row."""
    usable = np.isfinite(bound.values) | np.isnan(bound.sample[0])
    whole, guide = usable.all(axis=1), np.full(len(bound.values), np.nan)
    is_class = model.imported.classes is not None and len(model.imported.classes) > 2
    if whole.any():
        predicted = _own_predictions(model, bound.front, bound.values[whole])
        guide[whole] = predicted.argmax(axis=1) if is_class else predicted[:, -1]
    return Guide(guide, is_class)


def _couple(forest: Forest, density: TableDensity) -> Coupling:
    held = [each for _, each in sorted(density.variables.column_values().items())]
    cells = [np.searchsorted(forest.edges[column], own) for column, (_, own) in enumerate(held)]
    return Coupling(np.array([variable for variable, _ in held]), Ragged.of(cells, np.int32))


def _check_import(
    model: Unwrapped, bound: _Bound, ours: ExpectedModel, rng: np.random.Generator
) -> None:
    """Compare with the model itself: on training rows, and on rows moved onto its thresholds."""
    forest, moved = bound.forest, bound.sample.copy()
    for column in np.unique(forest.column[forest.column != LEAF]).tolist():
        edges = forest.edges[column][np.abs(forest.edges[column]) < 1e30]
        is_number = bound.columns.categories[column] is None and column not in bound.categorical
        if bound.front.is_identity_column(column) and is_number and len(edges):
            chosen = rng.choice(edges, len(moved))
            beside = np.where(rng.random(len(moved)) < 0.5, chosen, np.nextafter(chosen, np.inf))
            moved[:, column] = np.where(np.abs(chosen) > 1e-30, beside, moved[:, column])
    rows = np.vstack([bound.sample, moved])
    theirs = _own_predictions(model, bound.front, rows)
    found = ours._expectation.predict(ours._rows(bound.front.as_taken(rows)))
    allowed = (
        1e-4 * np.ptp(theirs) + 2e-5 * np.abs(theirs).max() + 1e-6 * np.abs(forest.values).max()
    )
    if found.shape != theirs.shape or not np.abs(found - theirs).max() <= allowed + 1e-12:
        off = np.abs(found - theirs).max() if found.shape == theirs.shape else np.inf
        raise InputError(
            f"hiddenwood cannot represent this {type(model.model).__name__}: on whole rows, the "
            f"imported trees differ from its own predictions by up to {off:.3g}."
        )
