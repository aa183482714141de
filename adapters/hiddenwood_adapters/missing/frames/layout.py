"""The inverse of `Columns.encode`: from rows of the matrix back to a table that the model takes.

A user's model may rely on the container and the dtypes of its training table, and even on whether a
gap is None or NaN. A `Layout` records those. Tables are built in pandas, and then converted.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, gap_values, in_dtype

_CONTAINERS = ("numpy", "pandas", "polars", "pyarrow")


@dataclass(frozen=True)
class Field:
    """A column of the user's table, in terms that JSON can hold."""

    name: Hashable
    column: int | None  # of the matrix; None if the model never looks at it
    dtype: str  # as pandas spells it
    numbers: str = "float64"  # numpy's dtype for the numbers that it holds, or for its categories
    categories: Sequence[Any] | None = None  # of a categorical dtype
    ordered: bool = False  # whether that dtype is ordered
    gap: str = "nan"  # how a gap is written: a key of `gap_values`

    def misfits(self, values: Floats) -> Bools:
        """Which values the dtype cannot hold, such as a fraction in a column of integers."""
        if np.dtype(self.numbers).kind == "f":
            return np.zeros(len(values), dtype=bool)
        with np.errstate(invalid="ignore"):
            is_changed: Bools = values.astype(self.numbers) != values
        holds_gaps = self.dtype != self.numbers  # as pandas' "Int64" does, and numpy's does not
        return is_changed & ~np.isnan(values) if holds_gaps else is_changed

    def cells(self, matrix: Floats, columns: Columns) -> Any:
        """This column for rows of the matrix, as a numpy or pandas array. If unused, all gaps."""
        if self.column is None:
            return pd.array([], dtype=self.dtype).take(np.full(len(matrix), -1), allow_fill=True)
        values, categories = matrix[:, self.column], columns.categories[self.column]
        if categories is not None:
            positions = np.nan_to_num(values, nan=-1).astype(np.intp)
            array = self._as_categories(categories).take(positions, allow_fill=True)
        elif self.categories is not None:
            array = self._as_categories(values)
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                array = values.astype(self.numbers)
            if self.dtype != self.numbers:
                array = pd.Series(array).astype(self.dtype).mask(np.isnan(values)).array
        if self.gap == "nan" or self.dtype != "object":
            return array
        return np.where(np.isnan(values), gap_values()[self.gap], np.asarray(array, dtype=object))

    def _as_categories(self, labels: Any) -> Any:
        """Some categories as a pandas array of this column's dtype."""
        if self.categories is None:
            return in_dtype(np.fromiter(labels, object), pd.api.types.pandas_dtype(self.dtype))
        codes = np.maximum(Labels(self.categories).codes(labels), -1)
        known = pd.Index(self.categories, None if self.numbers == "float64" else self.numbers)
        return pd.Categorical.from_codes(codes, known, self.ordered)


@dataclass(frozen=True)
class Layout:
    container: str  # the name of the table's library
    fields: Sequence[Field]  # one for each column of the user's table
    columns: Columns

    @classmethod
    def of(
        cls,
        frame: Frame,
        columns: Columns,
        column_at: Mapping[int, int],
        codes: Mapping[int, Sequence[Any]],
    ) -> "Layout":
        """The layout of a training table. `column_at` leads from its places to the matrix.

        `codes` has, by place, the categories that a booster was trained with. Such a column gets
        that categorical dtype, even if the table has it as plain text.
        """
        container = type(frame.native).__module__.partition(".")[0]
        if container not in _CONTAINERS:  # It is a subclass of pandas' DataFrame.
            container = "pandas"
        fields = []
        for place, (name, series) in enumerate(_as_pandas(frame, container).items()):
            column, gap = column_at.get(place), frame.gap_spellings(place)[0]
            field = Field(name, column, _dtype_name(series), _number_type(series), gap=gap)
            if column is not None and place in codes:
                known = np.asarray(codes[place], dtype=object).tolist()
                field = Field(name, column, "category", _integer_type(codes[place]), known)
            elif column is not None and field.dtype == "category":
                declared = series.cat.categories
                known = _extended(declared.tolist(), columns.categories[column] or ())
                numbers = _integer_type(declared if len(known) == len(declared) else known)
                field = Field(name, column, "category", numbers, known, series.cat.ordered)
            fields.append(field)
        return cls("pandas" if codes else container, fields, columns)

    def with_more_categories(self, column: int, new: Sequence[Any]) -> "Layout":
        """With these after a column's categories, in the matrix and in any categorical dtype."""

        def extended(field: Field) -> Field:
            if field.column != column or field.categories is None:
                return field
            return replace(field, categories=_extended(field.categories, new))

        columns = self.columns.with_more_categories(column, new)
        return replace(self._with_fields(extended), columns=columns)

    def with_stand_ins(self, renamed: Columns) -> "Layout":
        """With the stand-ins that `renamed` has for its unnamed categories, in the dtypes too."""

        def anonymous(field: Field) -> Field:
            column = field.column
            if column is None or column not in renamed.unnamed or not field.categories:
                return field
            new_names = renamed.categories[column] or ()
            stand_ins = {code: new_names[code] for code in renamed.unnamed[column].places}
            codes = Labels(self.columns.categories[column] or ()).codes(field.categories).tolist()
            return replace(field, categories=list(map(stand_ins.get, codes, field.categories)))

        return replace(self._with_fields(anonymous), columns=renamed)

    def with_wide_integers(self) -> "Layout":
        """With 64 bits for each column of integers, so that a step's products do not overflow."""

        def widened(field: Field) -> Field:
            if field.categories is not None or not re.fullmatch(r"u?int(8|16|32)", field.numbers):
                return field
            dtype = re.sub(r"[uU]?([iI]nt)\d+", r"\g<1>64", field.dtype)
            return replace(field, dtype=dtype, numbers="int64")

        return self._with_fields(widened)

    def with_whole_numbers(self, values: Floats) -> "Layout":
        """With integers for each column of floats whose `values` are all whole.

        pandas turns a column of integers into floats as soon as it has a gap.
        """
        is_whole = (np.isnan(values) | (values == np.round(values))).all(axis=0)
        dtype = "object" if self.container == "numpy" else "int64"

        def as_integers(field: Field) -> Field:
            if field.column is None or field.dtype != "float64" or not is_whole[field.column]:
                return field
            return replace(field, dtype=dtype, numbers="int64")

        return self._with_fields(as_integers)

    def in_pandas(self) -> "Layout":
        """With pandas in place of polars or Arrow. Their nulls still reach an encoder as None."""
        if self.container in ("numpy", "pandas"):
            return self

        def holding_none(field: Field) -> Field:
            has_none = field.gap != "nan" and field.categories is None
            return replace(field, dtype="object") if has_none else field

        return replace(self._with_fields(holding_none), container="pandas")

    def _with_fields(self, change: Callable[[Field], Field]) -> "Layout":
        return replace(self, fields=list(map(change, self.fields)))

    def table(self, matrix: Floats) -> Any:
        """The rows as one table. A column whose dtype cannot hold all its values holds floats."""
        return self._table(matrix, self._misfits(matrix).any(axis=0))

    def tables(self, matrix: Floats) -> Iterator[tuple[Ints, Any]]:
        """The rows in groups, each as its positions and its table.

        Rows are grouped by the columns that must hold floats. So one row's fraction does not change
        the dtype, and with it perhaps the prediction, of another row.
        """
        misfits = self._misfits(matrix)
        group = np.zeros(len(matrix), dtype=int)
        if misfits.any():
            bits = np.packbits(misfits, axis=1)  # Bytes sort far quicker than rows do.
            _, group = np.unique(bits.view(f"V{bits.shape[1]}").ravel(), return_inverse=True)
        for number in range(group.max(initial=0) + 1):
            rows = np.flatnonzero(group == number)
            yield rows, self._table(matrix[rows], misfits[rows[:1]].any(axis=0))

    def _misfits(self, matrix: Floats) -> Bools:
        """(rows, fields): the numbers that their column's dtype cannot hold."""
        misfits = np.zeros((len(matrix), len(self.fields)), dtype=bool)
        for place, field in enumerate(self.fields):
            if field.column is None or field.numbers == "float64":
                continue
            if self.columns.categories[field.column] is None:
                misfits[:, place] = field.misfits(matrix[:, field.column])
        return misfits

    def _table(self, matrix: Floats, as_floats: Any) -> Any:
        fields = [
            Field(field.name, field.column, "float64") if is_float else field
            for field, is_float in zip(self.fields, as_floats, strict=True)
        ]
        floats = [f.column for f in fields if f.dtype == "float64" and f.column is not None]
        if len(floats) == len(fields) and not any(self.columns.categories):
            # A wide table is made far quicker in one block than column by column.
            table = matrix[:, floats]
            if self.container == "numpy":
                return table
            table = pd.DataFrame(table, columns=pd.Index([f.name for f in fields]), copy=False)
        else:
            matrix = np.asfortranarray(matrix)
            arrays = {field.name: field.cells(matrix, self.columns) for field in fields}
            if self.container == "numpy":
                return np.column_stack([np.asarray(each) for each in arrays.values()])
            # pandas would take a bare array of objects for text.
            for name, array in arrays.items():
                if str(array.dtype) == "object":
                    arrays[name] = pd.Series(array, dtype=object)
            table = pd.DataFrame(arrays)
        if self.container == "pandas":
            return table
        if self.container == "pyarrow":
            return require("pyarrow").Table.from_pandas(table, preserve_index=False)
        polars = require("polars")
        enums = {field.name: polars.Enum(field.categories) for field in fields if field.ordered}
        return polars.from_pandas(table).cast(enums)


def _extended(categories: Sequence[Any], more: Sequence[Any]) -> list[Any]:
    """The categories, and after them those of `more` that match none."""
    labels = Labels(categories)
    return [*categories, *(each for each in more if labels.code(each) < 0)]


def _as_pandas(frame: Frame, container: str) -> pd.DataFrame:
    """With the nearest of pandas' dtypes. Integers stay integers, even with nulls among them."""
    if container == "numpy":
        return pd.DataFrame(frame.native, dtype=frame.native.dtype)
    table = frame.to_pandas()
    if container == "pandas":
        return table
    import narwhals

    for name, dtype in narwhals.from_native(frame.native).schema.items():
        if dtype == narwhals.Enum:  # Only an ordered dtype becomes an Enum again.
            table[name] = table[name].cat.as_ordered()
        elif dtype == narwhals.Boolean:
            table[name] = table[name].astype("boolean")
        elif dtype.is_integer():
            table[name] = table[name].astype(str(dtype))
    return table


def _dtype_name(series: pd.Series) -> str:
    """The name of a column's dtype, or "object" if pandas cannot make that dtype from its name."""
    try:
        pd.api.types.pandas_dtype(str(series.dtype))
    except (TypeError, NotImplementedError):
        return "object"
    return str(series.dtype)


def _number_type(series: pd.Series) -> str:
    """numpy's dtype for the numbers in a column, which may be nullable, sparse or of objects."""
    dtype = series.dtype
    if dtype.kind in "biuf":
        return str(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
    return {"boolean": "bool", "integer": "int64"}.get(pd.api.types.infer_dtype(series), "float64")


def _integer_type(categories: Any) -> str:
    """The dtype of categories that are integers, since XGBoost tells int32 from int64."""
    dtype = getattr(categories, "dtype", None)
    return str(dtype) if isinstance(dtype, np.dtype) and dtype.kind in "iu" else "float64"
