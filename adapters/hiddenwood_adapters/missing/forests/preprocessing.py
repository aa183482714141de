"""The way from a user's columns to a model's features: its pipeline, and its category codes."""

import copy
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.tables.reading import as_file, in_memory
from hiddenwood_adapters.labels import GAP_SPELLINGS, Labels
from hiddenwood_adapters.missing.forests.imported import Categories
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame


@contextmanager
def training_table(model: Unwrapped | None, X: TableOrFile) -> Iterator[Any]:
    """`X`, or its file's content. A category that the model knows, even "NA", is no gap there."""
    with in_memory(X) as table:
        if model is not None and (file := as_file(X)):
            names = matching_names(model.imported.names or (), list(table.columns))
            texts = {
                place: sorted(table[name].dropna().unique(), key=str)
                for place, name in enumerate(names)
                if name is not None and table[name].dtype.kind == "O"
            }
            coded = model.imported.categories(texts) if names and None not in names else {}
            known = {str(names[place]): own for place, own in coded.items()}
            if any(str(each).lower() in GAP_SPELLINGS for own in known.values() for each in own):
                table = file.read(known)
        yield table


def own_predictions(model: Unwrapped, table: Any) -> Floats:
    """What the model itself says of a table of its columns: (rows, outputs)."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # such as that an array has no feature names
        table = copy.deepcopy(table)  # a step may work in place
        for step in model.steps:
            table = step.transform(table)
        if not model.steps and isinstance(table, pd.DataFrame):
            declared = Columns.of(Frame(table)).categories
            listed = {place: list(own) for place, own in enumerate(declared) if own}
            for place, known in model.imported.categories(listed).items():
                table.isetitem(place, _categorical(table.iloc[:, place], known))
        predicted = model.imported.predict(table)
    return np.asarray(predicted, dtype=np.float64).reshape(len(predicted), -1)


def _categorical(column: Any, known: Sequence[Any]) -> Any:
    return pd.Categorical.from_codes(np.maximum(Labels(list(known)).codes(column), -1), known)


def model_table(model: Unwrapped, frame: Frame) -> Frame:
    """The columns of the training table that the model takes, in its order."""
    first = model.steps[0] if model.steps else None
    names = model.imported.names if first is None else getattr(first, "feature_names_in_", None)
    if names is None or frame.names is None:
        expected = model.imported.n_features
        if first is not None:
            expected = getattr(first, "n_features_in_", frame.n_columns)
        if frame.n_columns != expected:
            raise InputError(
                f"The model takes {expected} columns, but the table has {frame.n_columns}."
            )
        if names is None:
            return frame
        return Frame(pd.DataFrame(frame.native, columns=list(names)).infer_objects())
    chosen = matching_names(names, frame.names)
    if absent := [name for name, own in zip(names, chosen, strict=True) if own is None]:
        raise InputError(f"The training table lacks the model's column {listing(absent)}.")
    if chosen == frame.names:
        return frame
    return Frame(
        frame.native.select(chosen) if hasattr(frame.native, "select") else frame.native[chosen]
    )


def matching_names(
    wanted: Sequence[Hashable], columns: Sequence[Hashable]
) -> list[Hashable | None]:
    """The column for each of a model's names. LightGBM writes spaces in them as underscores."""
    found = {str(name).replace(" ", "_"): name for name in columns}
    found |= {str(name): name for name in columns}
    return [found.get(str(name)) for name in wanted]


def encoder_categories(model: Unwrapped, frame: Frame) -> Categories:
    """Categories that the model's encoders know, which a sample of the table may not show."""
    names: Sequence[Hashable] = frame.names or ()
    found: dict[int, list[Any]] = {}
    for encoder in _transformers([*model.steps, model.imported.inner_step]):
        listed = zip(
            getattr(encoder, "feature_names_in_", ()),
            getattr(encoder, "categories_", ()),
            strict=False,
        )
        found |= {names.index(name): own.tolist() for name, own in listed if name in names}
    return found


def _transformers(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        for attribute in ("transformers_", "steps", "transformer_list"):
            yield from _transformers([part[1] for part in getattr(step, attribute, ())])


class Preprocessor:
    """Runs rows of the columns' matrix through everything that stands before the trees.

    `places` are the columns that the model takes, in its order; `frame` is its training table.
    """

    def __init__(
        self, model: Unwrapped, frame: Frame, columns: Columns, places: Sequence[int]
    ) -> None:
        self._model, self._columns, self.places = model, columns, list(places)
        self._names = frame.names
        self._declared = [
            frame.declared_categories(place) is not None for place in range(len(places))
        ]
        self._single = [
            getattr(frame.column(p), "dtype", None) == np.float32 for p in range(len(places))
        ]
        self._codes: Categories = {}
        self.is_plain = not model.steps and model.imported.inner_step is None

    @property
    def description(self) -> str:
        steps = (step for step in _transformers(self._model.steps) if not isinstance(step, str))
        return ", ".join(type(step).__name__ for step in steps)

    def settle_codes(self, sample: Floats) -> None:
        """Ask the model for its category codes, given the categories that its input declares."""
        if self._model.steps:
            table = self.model_input(sample)
            dtypes = table.dtypes if isinstance(table, pd.DataFrame) else []
            declared = {
                p: list(d.categories) for p, d in enumerate(dtypes) if hasattr(d, "categories")
            }
        else:
            own = [self._columns.categories[place] for place in self.places]
            declared = {place: list(each) for place, each in enumerate(own) if each is not None}
        self._codes = self._model.imported.categories(declared)

    def is_identity_column(self, column: int) -> bool:
        """Whether the trees simply see the number in this column."""
        is_number = self.is_plain and self._columns.categories[column] is None
        return is_number and self.places.index(column) not in self._codes

    def as_taken(self, values: Floats) -> Floats:
        """`values` as the model gets them: rounded, in columns that were single precision."""
        taken = values.copy()
        single = [place for place, own in zip(self.places, self._single, strict=True) if own]
        taken[:, single] = taken[:, single].astype(np.float32)
        return taken

    def model_input(self, values: Floats) -> Any:
        """What the tree model itself would be called with."""
        table = self.table(values)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            for step in self._model.steps:
                table = step.transform(table)
        return table

    def features(self, values: Floats) -> Floats:
        table = self.model_input(values)
        if self._model.imported.inner_step is not None:
            table = self._model.imported.inner_step.transform(table)
        frame = Frame(table.toarray() if hasattr(table, "toarray") else table)
        features = np.empty((frame.n_rows, frame.n_columns))
        for place in range(frame.n_columns):
            if place in self._codes:
                codes = Labels(self._codes[place]).codes(frame.column(place))
                features[:, place] = np.where(codes < 0, np.nan, codes)
                continue
            try:
                features[:, place] = np.asarray(frame.column(place), dtype=np.float64)
            except (TypeError, ValueError) as error:
                name = place if frame.names is None else frame.names[place]
                raise InputError(
                    f"The column {name!r} holds text, but the model takes numbers there."
                ) from error
        return features

    def table(self, values: Floats) -> Any:
        """Rows of the matrix as the user would pass them."""
        columns = []
        for feature, place in enumerate(self.places):
            column = self._columns.decode(place, values[:, place])
            if not self._model.steps and feature in self._codes:
                column = _categorical(column, self._codes[feature])
            elif self._declared[feature] and column.dtype == object and not self.is_plain:
                column = pd.Categorical(column, self._columns.categories[place])
            elif self._single[feature]:
                with np.errstate(over="ignore"):
                    column = column.astype(np.float32)
            columns.append(column)
        if self._names is None and not self._codes:
            return np.column_stack(columns)
        table = pd.DataFrame(dict(zip(self._names or range(len(columns)), columns, strict=True)))
        return table.infer_objects()
