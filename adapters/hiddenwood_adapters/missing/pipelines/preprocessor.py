"""All that stands between the matrix and the trees' features, as one function that can be probed.

That is the table's layout, the pipeline's steps, and the codes that a booster gives to categories.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.labels import NO_MATCH, Labels
from hiddenwood_adapters.missing.forests.calling import ModelFailure, transformed
from hiddenwood_adapters.missing.forests.imported import NotImportable, cannot_import
from hiddenwood_adapters.missing.forests.source_model import SourceModel
from hiddenwood_adapters.missing.frames.columns import MAX_CATEGORIES
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.layout import Layout
from hiddenwood_adapters.missing.pipelines.steps import CONTAINERS, encoders, transformers


class CategoryList(NamedTuple):
    """The categories that an encoder or a booster knows for one of its inputs."""

    categories: list[Any]
    takes_others: bool  # whether it answers for a value that is not listed


class Preprocessor:
    """`features` takes rows of the matrix (rows, columns) to (rows, features).

    `sample` has some training rows without gaps. This object does not hold the trees, so that a
    copy of it is small.

    Attributes
    ----------
    columns : list of int
        The matrix's columns in the order in which the model takes them.
    is_plain : bool
        Whether there are no steps, so that those columns are the features.
    is_sparse : bool
        Whether the steps hand the trees a sparse matrix.
    """

    def __init__(self, model: SourceModel, layout: Layout, sample: Floats) -> None:
        self._steps, self._inner_step = model.steps, model.interface.inner_step
        self._takes_new_categories = model.interface.takes_new_categories
        # scikit-learn's setting holds in one thread only, and a pipeline may rely on it.
        self._transform_output = sklearn.get_config()["transform_output"]
        self._typical_row = sample[0]
        self.layout = layout.in_pandas().with_wide_integers()
        self.columns = [field.column for field in layout.fields if field.column is not None]
        self.is_plain = not self._steps and self._inner_step is None

        handed_over = self._through_steps(self.layout.table(sample))
        self.is_sparse = hasattr(handed_over, "toarray")
        self._codes = model.codes  # by feature, the categories that the booster codes
        if self._steps and isinstance(handed_over, pd.DataFrame):
            self._codes = model.interface.categories(Frame(handed_over))
        # The columns whose numbers the trees see as they are.
        self.identity_columns = {
            column
            for feature, column in enumerate(self.columns)
            if self.is_plain and not (layout.columns.categories[column] or feature in self._codes)
        }

    @property
    def description(self) -> str:
        return ", ".join(type(step).__name__ for step in transformers(self._steps))

    def features(self, values: Floats) -> Floats:
        return self._features(self.layout.table(values))

    def features_with(self, new: Mapping[int, Sequence[Any]]) -> Floats:
        """The features of a typical row, into which some columns' `new` values are put in turn.

        The values are numbers, or categories that the column does not have yet.
        """
        rows, layout = np.tile(self._typical_row, (max(map(len, new.values())), 1)), self.layout
        for column, values in new.items():
            if n_known := layout.columns.n_categories(column):
                layout = layout.with_more_categories(column, values)
                values = range(n_known, n_known + len(values))
            rows[: len(values), column] = values
        return self._features(layout.table(rows))

    def rounded(self, values: Floats) -> Floats:
        """Rows of the matrix as the model gets them, if some columns have less precision."""
        rounded = values.copy()
        for field in self.layout.fields:
            if field.column is not None and field.numbers in ("float16", "float32"):
                with np.errstate(over="ignore"):
                    rounded[:, field.column] = values[:, field.column].astype(field.numbers)
        return rounded

    def category_lists(self) -> list[CategoryList]:
        """Those of all encoders, and of the booster. Which column each is for is not known."""
        lists = []
        for encoder in encoders([*self._steps, self._inner_step]):
            takes_others = getattr(encoder, "handle_unknown", "") != "error"
            for own in encoder.categories_:
                lists.append(CategoryList(own[~pd.isna(own)].tolist(), takes_others))
        for own in self._codes.values():
            known = np.asarray(own, dtype=object).tolist()
            lists.append(CategoryList(known, self._takes_new_categories))
        return lists

    def numeric_codes(self) -> list[Floats]:
        """Those of the `category_lists` that hold only numbers, each sorted."""
        return [
            np.unique(np.array(own, dtype=np.float64))
            for own, _ in self.category_lists()
            if all(isinstance(each, Real) for each in own)
        ]

    def only_looks_up(self, column: int) -> bool:
        """Whether a column meets no code of the user's, and no step that reads text.

        All that scikit-learn's other steps can do with a category is to look it up in a list.
        """
        name = str(self.layout.columns.names[column])
        for step in transformers(self._steps):
            module, function = type(step).__module__, getattr(step, "func", None)
            is_standard = module.startswith("sklearn.") and "feature_extraction" not in module
            has_no_own_code = is_standard and isinstance(function, np.ufunc | None)
            if has_no_own_code or type(step).__name__ in CONTAINERS:
                continue
            inputs = getattr(step, "feature_names_in_", None)
            if inputs is None or any(name in str(each) for each in inputs):
                return False
        return True

    def constants(self) -> Floats:
        """The numbers in the steps' options and in their code. A step may test for any of them."""
        pending: list[Any] = []
        for step in transformers(self._steps):
            options = step.get_params(deep=False) if hasattr(step, "get_params") else {}
            for each in (*options.values(), step.transform):
                code = getattr(each, "__code__", None)
                pending += [each, code.co_consts if code else ()]
        found: list[float] = []
        while pending and len(found) < MAX_CATEGORIES:
            each = pending.pop()
            if isinstance(each, dict):
                pending += each.items()
            elif isinstance(each, list | tuple | set | frozenset):
                pending += each
            elif isinstance(each, int | float) and abs(each) < 1e30:
                found.append(float(each))
        return np.unique(found)

    def _through_steps(self, table: Any) -> Any:
        with sklearn.config_context(transform_output=self._transform_output):
            return transformed(self._steps, table)

    def _features(self, table: Any) -> Floats:
        table = self._through_steps(table)
        if self._inner_step is not None:
            table = transformed([self._inner_step], table)
        try:
            frame = Frame(table.toarray() if hasattr(table, "toarray") else table)
        except InputError as error:
            raise cannot_import(f"what this pipeline's steps return: {error.reason}") from error
        if not self._codes and frame.names is None and frame.native.dtype.kind in "biuf":
            return np.asarray(frame.native, dtype=np.float64)
        return np.column_stack([self._feature(frame, place) for place in range(frame.n_columns)])

    def _feature(self, frame: Frame, place: int) -> Floats:
        """One column of what the steps return, as the numbers that the trees split on."""
        if place in self._codes:
            codes = Labels(self._codes[place]).codes(frame.column(place))
            if not self._takes_new_categories and (codes == NO_MATCH).any():
                raise ModelFailure("The booster takes no category that it was not trained on.")
            return np.where(codes < 0, np.nan, codes)
        try:
            return np.asarray(frame.column(place), dtype=np.float64)
        except (TypeError, ValueError) as error:
            # Without steps the fault is the table's, and averaging would not help either.
            raise (InputError if self.is_plain else NotImportable)(
                f"The column {frame.keys[place]!r} holds text, but the model takes numbers there. "
                "Give it the numbers of the model's training; only new rows may hold ranges."
            ) from error
