"""The way from a user's columns to a model's features: its pipeline, and its category codes."""

import copy
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.labels import NO_MATCH, Labels
from hiddenwood_adapters.missing.forests.imported import NotImportable, refusal
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import (
    CONTAINERS,
    ModelFailure,
    calling,
    encoders,
    transformed,
    transformers,
)
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.layout import Layout

_MOST_CONSTANTS = 10_000


def own_predictions(model: Unwrapped, table: Any) -> Floats:
    """What the user's whole model says of a table that it takes as it is: (rows, outputs)."""
    method = "predict" if model.interface.classes is None else "predict_proba"
    whole = getattr(model.model, method, None) if model.steps else None
    table = copy.deepcopy(table)  # a step may work in place
    with calling(model.model):
        predicted = (
            whole(table) if whole else model.interface.predict(transformed(model.steps, table))
        )
    return np.asarray(predicted, dtype=np.float64).reshape(len(predicted), -1)


def with_codes(model: Unwrapped, table: Any, *, plain_only: bool = False) -> Any:
    """`table`, with the columns that the model codes in the categorical dtype of its training."""
    frame = Frame(table)
    places = [
        place for place in model.codes if not plain_only or frame.declared_categories(place) is None
    ]
    if not places:
        return table
    table = frame.to_pandas().copy()
    for place in places:
        known = model.codes[place]
        codes = np.maximum(Labels(list(known)).codes(frame.column(place)), -1)
        table.isetitem(place, pd.Categorical.from_codes(codes, known))
    return table


class CategoryList(NamedTuple):
    categories: list[Any]
    takes_others: bool  # whether its owner answers for a value that is not listed


class Preprocessor:
    """Runs rows of the columns' matrix through everything that stands before the trees.

    `frame` is the model's training table. `column_at` gives the matrix's column for each place in
    it; a place that is not there is one that the model never uses. It does not hold the trees.
    """

    def __init__(
        self, model: Unwrapped, frame: Frame, columns: Columns, column_at: Mapping[int, int]
    ) -> None:
        self._steps, self._inner_step = model.steps, model.interface.inner_step
        self._takes_new_categories = model.interface.takes_new_categories
        self._output = sklearn.get_config()["transform_output"]
        self._columns, self.column_at = columns, column_at
        self.places = list(column_at.values())
        layout = Layout.of(frame, columns, column_at, model.codes).in_pandas()
        self._layout = layout.with_wide_integers()
        self._codes, self._place_of = model.codes, {own: at for at, own in enumerate(self.places)}
        self.is_plain = not model.steps and model.interface.inner_step is None

    @property
    def description(self) -> str:
        return ", ".join(type(step).__name__ for step in transformers(self._steps))

    def settle_codes(self, model: Unwrapped, sample: Floats) -> None:
        """Ask the model for its category codes, given what its steps hand it."""
        if self._steps and isinstance(table := self.model_input(sample), pd.DataFrame):
            self._codes = model.interface.categories(Frame(table))

    def features_with(self, typical: Floats, new: Mapping[int, Sequence[Any]]) -> Floats:
        """The features of a typical row, with each of some columns' `new` values in turn."""
        rows = np.tile(typical, (max(map(len, new.values())), 1))
        columns, layout = self._columns, self._layout
        for column, values in new.items():
            if categories := columns.categories[column]:
                columns = columns.with_more_categories(column, values)
                layout = layout.with_more_categories(column, values)
                values = range(len(categories), len(categories) + len(values))
            rows[: len(values), column] = values
        return self._features(layout.table(rows, columns))

    def category_lists(self) -> list[CategoryList]:
        """Those of the encoders and of the model."""
        lists = [
            CategoryList(
                own[~pd.isna(own)].tolist(), getattr(encoder, "handle_unknown", "") != "error"
            )
            for encoder in encoders([*self._steps, self._inner_step])
            for own in encoder.categories_
        ]
        native = (np.asarray(own, dtype=object).tolist() for own in self._codes.values())
        return lists + [CategoryList(own, self._takes_new_categories) for own in native]

    def numeric_codes(self) -> list[Floats]:
        """Those of the `category_lists` that hold only numbers."""
        return [
            np.unique(np.array(own, dtype=np.float64))
            for own, _ in self.category_lists()
            if all(isinstance(each, Real) for each in own)
        ]

    def only_looks_up(self, column: int) -> bool:
        """Whether a column meets no code of the user's, and no step that reads text.

        All that scikit-learn's other steps can do with a category is to look it up in a list.
        """
        name = str(self._columns.names[column])
        for step in transformers(self._steps):
            module, function = type(step).__module__, getattr(step, "func", None)
            is_container = type(step).__name__ in CONTAINERS
            is_standard = module.startswith("sklearn.") and "feature_extraction" not in module
            if is_container or (is_standard and isinstance(function, np.ufunc | None)):
                continue
            given = getattr(step, "feature_names_in_", None)
            if given is None or any(name in str(each) for each in given):
                return False
        return True

    def constants(self) -> Floats:
        """The numbers in the steps' options and in their code. A step may test for one."""
        pending: list[Any] = []
        for step in transformers(self._steps):
            options = step.get_params(deep=False) if hasattr(step, "get_params") else {}
            for each in (*options.values(), getattr(step, "transform", None)):
                pending += [each, getattr(getattr(each, "__code__", None), "co_consts", ())]
        found: list[float] = []
        while pending and len(found) < _MOST_CONSTANTS:
            if isinstance(each := pending.pop(), dict):
                pending += each.items()
            elif isinstance(each, list | tuple | set | frozenset):
                pending += each
            elif isinstance(each, int | float) and abs(each) < 1e30:
                found.append(float(each))
        return np.unique(found)

    def is_identity_column(self, column: int) -> bool:
        """Whether the trees simply see the number in this column."""
        is_number = self.is_plain and self._columns.categories[column] is None
        return is_number and self._place_of[column] not in self._codes

    def as_taken(self, values: Floats) -> Floats:
        """`values` as the model gets them: rounded, in columns of less than double precision."""
        taken = values.copy()
        for field in self._layout.fields:
            is_number = field.column is not None and not self._columns.categories[field.column]
            if is_number and np.dtype(field.numbers).kind == "f":
                with np.errstate(over="ignore"):
                    taken[:, field.column] = values[:, field.column].astype(field.numbers)
        return taken

    def model_input(self, values: Floats) -> Any:
        """What the tree model itself would be called with."""
        return self._through_steps(self.table(values))

    def _through_steps(self, table: Any) -> Any:
        with sklearn.config_context(transform_output=self._output):
            return transformed(self._steps, table)

    def features(self, values: Floats) -> Floats:
        return self._features(self.table(values))

    def _features(self, table: Any) -> Floats:
        table = self._through_steps(table)
        if self._inner_step is not None:
            table = transformed([self._inner_step], table)
        try:
            frame = Frame(table.toarray() if hasattr(table, "toarray") else table)
        except InputError as error:
            raise refusal(f"what this pipeline's steps return: {error.reason}") from error
        if not self._codes and frame.names is None and frame.native.dtype.kind in "biuf":
            return np.asarray(frame.native, dtype=np.float64)
        features = np.empty((frame.n_rows, frame.n_columns))
        for place in range(frame.n_columns):
            if place in self._codes:
                codes = Labels(self._codes[place]).codes(frame.column(place))
                if not self._takes_new_categories and (codes == NO_MATCH).any():
                    raise ModelFailure("The booster takes no category that it was not trained on.")
                features[:, place] = np.where(codes < 0, np.nan, codes)
                continue
            try:
                features[:, place] = np.asarray(frame.column(place), dtype=np.float64)
            except (TypeError, ValueError) as error:
                name = place if frame.names is None else frame.names[place]
                raise (InputError if self.is_plain else NotImportable)(
                    f"The column {name!r} holds text, but the model takes numbers there."
                ) from error
        return features

    def table(self, values: Floats) -> Any:
        """Rows of the matrix as the user would pass them."""
        return self._layout.table(values, self._columns)
