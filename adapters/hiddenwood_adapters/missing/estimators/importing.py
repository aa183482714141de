"""Binding imported trees to the training table's columns, and to their density."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.density.encoding import Ragged
from hiddenwood.missing.expected.expectation import Expectation
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.sides import Coupling
from hiddenwood_adapters.missing.densities.base import Auxiliary, DensityEstimator
from hiddenwood_adapters.missing.densities.binning import empty_columns
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.estimators.predictor import Origin, Predictor
from hiddenwood_adapters.missing.forests.binding import over_columns
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.imported import Imported
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import encoder_categories
from hiddenwood_adapters.missing.forests.preprocessing import Preprocessor, own_predictions
from hiddenwood_adapters.missing.forests.probing import Probe
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_unseen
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
    sample: Floats  # some rows of `values`, with their gaps filled in
    sampled: Ints  # which
    categorical: set[int]  # numeric columns that the model treats as codes


def bind_to_table(
    model: Unwrapped,
    frame: Frame,
    density: DensityEstimator,
    keep_default: Collection[Hashable],
    rng: np.random.Generator,
) -> Bound:
    imported, fitted = model.imported, getattr(density, "fitted_", None)
    columns = _columns(model, frame, density)
    matched = columns.match(frame, quiet=True)
    column_at = {
        place: matched.index(place) for place in range(frame.n_columns) if place in matched
    }
    if absent := set(range(frame.n_columns)) - {*column_at, *model.unused}:
        names = [(frame.names or range(frame.n_columns))[place] for place in sorted(absent)]
        raise InputError(f"The fitted density has no column {listing(names)}.")
    training = frame.take(density._sample_rows(frame.n_rows, rng))
    values = _encoded(columns, training, matched)

    seen = [np.unique(column[np.isfinite(column)]) for column in values.T]
    sampled = rng.permutation(len(values))[:_CHECKED_ROWS]
    sample = _filled(values[sampled], seen, rng)
    preprocessor = Preprocessor(model, frame, columns, column_at)
    preprocessor.settle_codes(sample)
    sparse = imported.sparse_zeros_are_gaps and hasattr(preprocessor.model_input(sample), "toarray")
    over_features = flatten(imported, zeros_are_gaps=sparse)
    empty = empty_columns(values) if fitted is None else fitted.empty
    probe = Probe(over_features, preprocessor, columns, sample, seen)
    forest = over_columns(
        over_features, probe, len(columns), {*columns.places(keep_default), *empty}
    )

    codes = probe.codes | _native_codes(imported, preprocessor, frame)
    domains = {column: np.array([ends]) for column, ends in probe.ranges.items()}
    for column, own in codes.items():
        rounding = np.where(own % 1, 1e-7 * np.abs(own), 0)  # such as that of single precision
        domains[column] = np.column_stack([own - rounding, own + rounding])
    columns = replace(columns, domains=domains)
    return Bound(forest, columns, preprocessor, training, values, sample, sampled, set(codes))


def _columns(model: Unwrapped, frame: Frame, density: DensityEstimator) -> Columns:
    """A density that is fitted already brings its own."""
    marker = model.imported.gap_marker
    if (fitted := getattr(density, "fitted_", None)) is not None:
        columns: Columns = replace(fitted.columns, gap_marker=marker, domains={})
        return columns
    columns = Columns.of(frame, encoder_categories(model, frame), marker, model.unused)
    codes = {place: np.asarray(own, dtype=object).tolist() for place, own in model.codes.items()}
    return density._widen_columns(frame, columns.with_categories(codes))


def _encoded(columns: Columns, frame: Frame, matched: list[int | None]) -> Floats:
    unseen: Unseen = {}
    values = columns.encode(frame, matched, unseen)
    for name, strays in unseen.items():
        if np.isnan(values[:, own := columns.names.index(name)]).all():
            raise InputError(
                f"The column {name!r} holds {listing(strays, 4)}, but its categories are "
                f"{listing(columns.categories[own] or (), 4)}."
            )
    warn_of_unseen(unseen)
    return values


def _native_codes(
    imported: Imported, preprocessor: Preprocessor, frame: Frame
) -> dict[int, Floats]:
    """The codes of numeric columns that the trees split into sets: theirs, and the table's."""
    listed: dict[int, set[int]] = defaultdict(set)
    for tree in imported.trees if preprocessor.is_plain else ():
        for node, (codes, _) in tree.subsets.items():
            listed[int(tree.feature[node])].update(codes)
    return {
        column: np.union1d([*own], np.array(frame.distinct(place), dtype=np.float64))
        for place, own in listed.items()
        if preprocessor.is_identity_column(column := preprocessor.column_at[place])
    }


def _filled(rows: Floats, seen: list[Floats], rng: np.random.Generator) -> Floats:
    """Infinities are replaced too, which a model may refuse, unless a column has nothing else."""
    for column, finite in zip(rows.T, seen, strict=True):
        gaps, own = ~np.isfinite(column), finite if len(finite) else column[np.isinf(column)]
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
        Origin(
            classes, own.learning_rate, own.score_scale, own.fingerprint(), own.threshold, own.aim
        ),
    )
