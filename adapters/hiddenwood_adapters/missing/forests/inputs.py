"""Which of a table's columns a model takes, which of them it codes, and which it never uses."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import clone

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.tables.reading import as_file, in_memory
from hiddenwood_adapters.labels import GAP_SPELLINGS
from hiddenwood_adapters.missing.forests.importers import (
    Unwrapped,
    derives_from,
    is_frozen,
    taken_apart,
)
from hiddenwood_adapters.missing.forests.interface import Categories
from hiddenwood_adapters.missing.frames.frame import Frame, holds_truths

_PROBED_ROWS, _ROWS_A_COLUMN = 256, 3
# scikit-learn's steps that hold other steps, and the attribute that lists those.
CONTAINERS = {
    "Pipeline": "steps",
    "ColumnTransformer": "transformers_",
    "FeatureUnion": "transformer_list",
}


@contextmanager
def training_table(model: Unwrapped | None, X: TableOrFile) -> Iterator[Any]:
    """`X`, or its file's content. A text that the model knows, even "NA" or "1", stays one."""
    with in_memory(X) as table:
        if model is not None and (file := as_file(X)):
            names = _matching_names(model.interface.names or (), list(table.columns))
            coded = (
                model.interface.categories(Frame(table[names]))
                if names and None not in names
                else {}
            )
            known = {str(names[place]): own for place, own in coded.items()}
            for place, own in (
                encoder_categories(model, Frame(table)).items() if model.steps else ()
            ):
                known[str(table.columns[place])] = [each for each in own if not pd.isna(each)]
            known = {name: own for name, own in known.items() if _is_misread(table[name], own)}
            if known:
                table = file.read(known)
            table = as_in_training(table, model) if model.steps else table
        yield table


def _is_misread(column: pd.Series, categories: Sequence[Any]) -> bool:
    """Whether a file's column holds these categories as gaps, numbers or other texts."""
    if all(isinstance(each, Real | np.bool_) for each in categories):
        return False
    is_gap_among = any(str(each).strip().lower() in GAP_SPELLINGS for each in categories)
    return is_gap_among or not set(column.dropna().unique()) <= set(categories)


def as_in_training(table: pd.DataFrame, model: Unwrapped) -> pd.DataFrame:
    """Rows from Dask or from a file, with the objects that were turned into text on the way.

    "True" and "False" become Booleans again, unless an encoder knows those texts. A gap becomes
    what the column's encoder knows it as, since an encoder tells None from NaN.
    """
    truths, steps = {"True": True, "False": False}, [*model.steps, model.interface.inner_step]
    texts = {each for step in encoders(steps) for own in step.categories_ for each in own}
    listed, table = encoder_categories(model, Frame(table)), table.copy(deep=False)
    for place, (_, column) in enumerate(table.items()):
        is_text = isinstance(column.dtype, pd.StringDtype)
        if not (is_text or column.dtype == object) or column.isna().all():
            continue
        if holds_truths(column) and texts.isdisjoint(truths):
            column = column.astype(object).map(truths)
        gap = next((each for each in listed.get(place, ()) if pd.isna(each)), np.nan)
        objects = column.to_numpy(dtype=object, na_value=gap)
        is_usual = isinstance(gap, float) and column.dtype != object
        table.isetitem(place, pd.Series(objects, table.index, None if is_usual else object))
    return table


def model_table(model: Unwrapped, frame: Frame) -> Frame:
    """The columns of the training table that the model takes, in its order."""
    first = model.steps[0] if model.steps else None
    names = model.interface.names if first is None else getattr(first, "feature_names_in_", None)
    if names is None or frame.names is None:
        expected = model.interface.n_features
        if first is not None:
            expected = getattr(first, "n_features_in_", frame.n_columns)
        if expected not in (None, frame.n_columns):
            raise InputError(
                f"The model takes {expected} columns, but the table has {frame.n_columns}."
            )
        if names is None:
            return frame
        return Frame(pd.DataFrame(frame.native, columns=list(names)).infer_objects())
    chosen = _matching_names(names, frame.names)
    if absent := [name for name, own in zip(names, chosen, strict=True) if own is None]:
        if model.steps:  # they may never look at what is absent
            widened = Frame(frame.to_pandas().reindex(columns=names))
            unused = [names[place] for place in _unused_columns(model.steps, widened)]
            if not (absent := [name for name in absent if name not in unused]):
                return widened
        raise InputError(f"The training table lacks the model's column {listing(absent)}.")
    if chosen == frame.names:
        return frame
    return Frame(
        frame.native.select(chosen) if hasattr(frame.native, "select") else frame.native[chosen]
    )


def _matching_names(
    wanted: Sequence[Hashable], columns: Sequence[Hashable]
) -> list[Hashable | None]:
    """The column for each of a model's names.

    LightGBM writes spaces in them as underscores, and XGBoost joins a name's levels with spaces.
    """
    found = {" ".join(map(str, name)): name for name in columns if isinstance(name, tuple)}
    spelled = {str(name).replace(" ", "_"): name for name in columns}
    spelled |= found | {str(name): name for name in columns}
    return [spelled.get(str(name)) for name in wanted]


def read_with(model: Unwrapped, frame: Frame) -> Unwrapped:
    """The model, with what its training table tells of its columns."""
    if model.steps:
        return replace(model, unused=_unused_columns(model.steps, frame))
    return replace(model, codes=model.interface.categories(frame))


def unused_in_training(estimator: Any, frame: Frame, y: Any) -> list[int]:
    """The columns that an estimator will never use, found by fitting its transformers alone."""
    frozen = is_frozen(estimator)
    steps, _ = taken_apart(estimator if frozen else getattr(estimator, "estimator", estimator))
    if steps and not frozen:
        steps, rows = clone(steps), _probed_rows(frame)
        table = _without_gaps(frame, rows)
        try:
            with _quietly():
                for step in steps:
                    table = step.fit_transform(table, y[rows])
        except Exception:  # the real fit will say what is wrong, if anything is
            return []
    return _unused_columns(steps, frame) if steps else []


def unused_inside(model: Unwrapped, frame: Frame) -> list[int]:
    """Text and dates that a pipeline drops, within one of scikit-learn's meta-estimators."""
    if not type(model.last).__module__.startswith("sklearn"):
        return []
    places = [p for p in range(frame.n_columns) if frame.column(p).dtype.kind not in "biuf"]
    whole = SimpleNamespace(transform=lambda table: np.column_stack([model.model.predict(table)]))
    return _unused_columns([whole], frame, places) if places else []


def _unused_columns(
    steps: Sequence[Any], frame: Frame, among: Iterable[int] | None = None
) -> list[int]:
    """The columns whose cells can be shuffled, emptied or made unreadable without any effect."""

    def outcome(table: Any) -> Any:
        try:
            features = transformed(
                steps, table.copy() if frame.names else table.to_numpy(copy=True)
            )
        except InputError:
            return None
        return Frame(features.toarray() if hasattr(features, "toarray") else features).to_pandas()

    def is_unused(place: int, column: pd.Series) -> bool:
        others = [np.roll(column.array, 1), column.mask(np.ones(len(column), dtype=bool)).array]
        if column.dtype.kind not in "mM":  # a step may drop dates for their dtype
            others.append(np.full(len(column), _Unreadable()))
        for other in others:
            changed = rows.copy(deep=False)
            changed.isetitem(place, other)
            if not usual.equals(outcome(changed)):
                return False
        return True

    def not_seen_to_matter(places: Sequence[int]) -> list[int]:
        """One call tries many columns, each in rows of its own."""
        changed, every = rows.copy(deep=False), np.arange(len(rows))
        for turn, place in enumerate(places):
            sources = every - (every % len(places) == turn)
            changed.isetitem(place, rows.iloc[:, place].array.take(sources))
        if (found := _numbers_in(outcome(changed))).shape != numbers.shape:
            return list(places)
        differs = np.asarray(~np.isclose(found, numbers, equal_nan=True).all(axis=1))
        return [
            place for turn, place in enumerate(places) if not differs[turn :: len(places)].any()
        ]

    rows = pd.DataFrame(_without_gaps(frame, _probed_rows(frame)))
    if (usual := outcome(rows)) is None:
        return []
    places = list(range(frame.n_columns) if among is None else among)
    if len(numbers := _numbers_in(usual)) == len(rows):
        parts = batches(len(places), len(rows) // _ROWS_A_COLUMN)
        places = [place for part in parts for place in not_seen_to_matter(places[part])]
    unused = [place for place in places if is_unused(place, rows.iloc[:, place])]
    return unused if len(unused) < frame.n_columns else []


def _numbers_in(table: pd.DataFrame | None) -> Floats:
    numbers = pd.DataFrame(table).select_dtypes(["number", "bool"], "timedelta")
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def _probed_rows(frame: Frame) -> Ints:
    return np.unique(np.linspace(0, frame.n_rows - 1, min(frame.n_rows, _PROBED_ROWS), dtype=int))


def _without_gaps(frame: Frame, rows: Ints) -> Any:
    table = frame.take(rows).to_pandas()
    for place, known in enumerate(table.notna().to_numpy().T):
        sources = np.where(known, np.arange(len(known)), known.argmax())
        table.isetitem(place, table.iloc[:, place].array.take(sources))
    table = table.copy()  # joins its columns again: a step would crawl through them one by one
    return table if frame.names else table.to_numpy()


class _Unreadable:
    """A cell that fails any step which looks at it."""

    def _fail(self, *_: object) -> NoReturn:
        raise RuntimeError("this cell was read")  # pandas would swallow a TypeError

    __eq__ = __hash__ = __str__ = __bool__ = _fail


def transformed(steps: Sequence[Any], table: Any) -> Any:
    for step in steps:
        with calling(step):
            table = step.transform(table)
    return table


class ModelFailure(InputError):
    """The user's own code raised an error on rows that hiddenwood gave it."""


@contextmanager
def calling(model: Any) -> Iterator[None]:
    """A block that runs the user's own code on rows of our making, without its warnings."""
    with failures_of(model), _quietly():
        yield


@contextmanager
def failures_of(model: Any) -> Iterator[None]:
    """A block that runs the user's own code, whose errors may be of any kind."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InputError) and error.__cause__ else error
        raise ModelFailure(f"The {type(model).__name__} fails: {first_line(cause)}") from cause


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # such as that an array has no feature names
        yield


def transformers(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps, and those inside scikit-learn's containers. Other classes are not looked into."""
    for step in steps:
        if not hasattr(step, "transform"):  # such as "drop", or None
            continue
        yield step
        for container, attribute in CONTAINERS.items():
            if derives_from(step, container):
                yield from transformers(part[1] for part in getattr(step, attribute, ()))


def encoders(steps: Iterable[Any]) -> list[Any]:
    """scikit-learn's fitted encoders among the steps. One that got no column stays unfitted."""
    found = (step for step in transformers(steps) if derives_from(step, "_BaseEncoder"))
    return [encoder for encoder in found if hasattr(encoder, "categories_")]


def encoder_categories(model: Unwrapped, frame: Frame) -> Categories:
    """Categories that the model's encoders know, which a sample of the table may not show."""
    names: Sequence[Hashable] = frame.names or ()
    found: dict[int, list[Any]] = {}
    for encoder in encoders([*model.steps, model.interface.inner_step]):
        listed = zip(getattr(encoder, "feature_names_in_", ()), encoder.categories_, strict=False)
        found |= {names.index(name): own.tolist() for name, own in listed if name in names}
    return found
