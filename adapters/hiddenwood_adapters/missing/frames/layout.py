"""The container and dtypes of a training table, and rows of the matrix put back into them."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, gap_values, in_dtype

CONTAINERS = ("numpy", "pandas", "polars", "pyarrow")
_NARROW = ("int8", "int16", "int32", "uint8", "uint16", "uint32")
_NUMBERS = {"boolean": "bool", "integer": "int64"}  # by what pandas infers of a column's objects


@dataclass(frozen=True)
class Field:
    """A column of the table, in terms that JSON can hold."""

    name: Hashable
    column: int | None  # of the matrix; None if the model never looks at it
    dtype: str  # as pandas spells it
    numbers: str = "float64"  # numpy's dtype for the numbers that it holds, or its categories
    categories: Sequence[Any] | None = None  # of a categorical dtype
    ordered: bool = False
    gap: str = "nan"  # one of `Frame.gap_spellings`

    def misfits(self, values: Floats) -> Bools:
        """Where the dtype would change a value, as one of whole numbers does a fraction."""
        if np.dtype(self.numbers).kind == "f":
            return np.zeros(len(values), dtype=bool)
        with np.errstate(invalid="ignore"):
            changed: Bools = values.astype(self.numbers) != values
        return changed if self.dtype == self.numbers else changed & ~np.isnan(values)

    def filled(self, matrix: Floats, columns: Columns) -> Any:
        """The column, as a numpy or pandas array."""
        if self.column is None:
            return pd.array([], dtype=self.dtype).take(np.full(len(matrix), -1), allow_fill=True)
        values = matrix[:, self.column]
        array = self._typed(values, columns.categories[self.column])
        if self.gap == "nan" or self.dtype != "object":
            return array
        return np.where(np.isnan(values), gap_values()[self.gap], np.asarray(array, dtype=object))

    def _typed(self, values: Floats, labels: Sequence[Any] | None) -> Any:
        if labels is not None:
            places = np.nan_to_num(values, nan=-1).astype(np.intp)
            return self._labelled(labels).take(places, allow_fill=True)
        if self.categories is not None:
            return self._labelled(values)
        with np.errstate(invalid="ignore", over="ignore"):
            numbers = values.astype(self.numbers)
        if self.dtype == self.numbers:
            return numbers
        return pd.Series(numbers).astype(self.dtype).mask(np.isnan(values)).array

    def _labelled(self, labels: Any) -> Any:
        if self.categories is None:
            return in_dtype(np.fromiter(labels, object), pd.api.types.pandas_dtype(self.dtype))
        codes = np.maximum(Labels(self.categories).codes(labels), -1)
        known = pd.Index(self.categories, None if self.numbers == "float64" else self.numbers)
        return pd.Categorical.from_codes(codes, known, self.ordered)


@dataclass(frozen=True)
class Layout:
    container: str
    fields: Sequence[Field]

    @classmethod
    def of(
        cls,
        frame: Frame,
        columns: Columns,
        column_at: Mapping[int, int],
        codes: Mapping[int, Sequence[Any]],
    ) -> "Layout":
        """`codes` has the categories of the columns that the model itself codes."""
        container = type(frame.native).__module__.partition(".")[0]
        container = container if container in CONTAINERS else "pandas"  # a subclass of DataFrame
        fields = []
        for place, (name, series) in enumerate(_as_pandas(frame, container).items()):
            own, gap = column_at.get(place), frame.gap_spellings(place)[0]
            field = Field(name, own, _spelled(series), _numbers_in(series), gap=gap)
            if own is not None and place in codes:
                known = np.asarray(codes[place], dtype=object).tolist()
                field = Field(name, own, "category", _whole_type(codes[place]), known)
            elif own is not None and field.dtype == "category":
                known = series.cat.categories.tolist()
                labels = Labels(known)
                added = [each for each in columns.categories[own] or () if labels.code(each) < 0]
                numbers = _whole_type(known + added if added else series.cat.categories)
                field = Field(name, own, "category", numbers, known + added, series.cat.ordered)
            fields.append(field)
        return cls("pandas" if codes else container, fields)

    def renamed(self, old: Columns, new: Columns) -> "Layout":
        """With the names that `new` has for the categories of `old`, in the dtypes too."""
        fields = list(self.fields)
        for place, field in enumerate(fields):
            if field.column is None or field.column not in new.unnamed or not field.categories:
                continue
            names = new.categories[field.column] or ()
            stand_ins = {code: names[code] for code in new.unnamed[field.column].places}
            codes = Labels(old.categories[field.column] or ()).codes(list(field.categories))
            categories = list(map(stand_ins.get, codes.tolist(), field.categories))
            fields[place] = replace(field, categories=categories)
        return replace(self, fields=fields)

    def with_more_categories(self, column: int, new: Sequence[Any]) -> "Layout":
        """With these at the end of a column's categorical dtype, if it has one."""
        fields = list(self.fields)
        for place, field in enumerate(fields):
            if field.column == column and field.categories is not None:
                labels = Labels(field.categories)
                added = [each for each in new if labels.code(each) < 0]
                fields[place] = replace(field, categories=[*field.categories, *added])
        return replace(self, fields=fields)

    def with_wide_integers(self) -> "Layout":
        """With 64 bits for each column of integers, so that a step's products do not overflow."""
        fields = list(self.fields)
        for place, field in enumerate(fields):
            if field.numbers in _NARROW and field.categories is None:
                dtype = re.sub(r"[uU]?([iI]nt)\d+", r"\g<1>64", field.dtype)
                fields[place] = replace(field, dtype=dtype, numbers="int64")
        return replace(self, fields=fields)

    def in_pandas(self) -> "Layout":
        """For a table of polars or Arrow. Its nulls still reach an encoder as None."""
        if self.container in ("numpy", "pandas"):
            return self
        fields = [
            replace(own, dtype="object") if own.gap != "nan" and own.categories is None else own
            for own in self.fields
        ]
        return Layout("pandas", fields)

    def with_whole_numbers(self, values: Floats) -> "Layout":
        """With integers in place of the floats that are all whole, as gaps leave them in pandas."""
        whole = (np.isnan(values) | (values == np.round(values))).all(axis=0)
        fields = [
            replace(
                field, dtype="object" if self.container == "numpy" else "int64", numbers="int64"
            )
            if field.column is not None and whole[field.column] and field.dtype == "float64"
            else field
            for field in self.fields
        ]
        return replace(self, fields=fields)

    def table(self, matrix: Floats, columns: Columns) -> Any:
        """The rows as one table. A column whose dtype would change a value holds floats."""
        return self._table(self._misfits(matrix, columns), matrix, columns)

    def tables(self, matrix: Floats, columns: Columns) -> Iterator[tuple[Ints, Any]]:
        """Some rows' places, and their table. One row's fraction changes no other row's dtype."""
        if not (misfits := self._misfits(matrix, columns)).any():
            yield np.arange(len(matrix)), self._table(misfits, matrix, columns)
            return
        keys = np.packbits(misfits, axis=1)
        _, firsts, kinds = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        for kind, first in enumerate(firsts):
            rows = np.flatnonzero(kinds == kind)
            yield rows, self._table(misfits[[first]], matrix[rows], columns)

    def _misfits(self, matrix: Floats, columns: Columns) -> Bools:
        misfits = np.zeros((len(matrix), len(self.fields)), dtype=bool)
        for place, field in enumerate(self.fields):
            if field.column is None or field.numbers == "float64":
                continue
            if columns.categories[field.column] is None:
                misfits[:, place] = field.misfits(matrix[:, field.column])
        return misfits

    def _table(self, misfits: Bools, matrix: Floats, columns: Columns) -> Any:
        fields = [
            Field(field.name, field.column, "float64") if own else field
            for field, own in zip(self.fields, np.any(misfits, axis=0).tolist(), strict=True)
        ]
        places = [f.column for f in fields if f.dtype == "float64" and f.column is not None]
        if len(places) == len(fields) and not any(columns.categories):
            table = matrix[:, places]  # column by column, a wide table would take far longer
            if self.container == "numpy":
                return table
            table = pd.DataFrame(table, columns=pd.Index([f.name for f in fields]), copy=False)
        else:
            matrix = np.asfortranarray(matrix)
            arrays = {field.name: field.filled(matrix, columns) for field in fields}
            if self.container == "numpy":
                return np.column_stack([np.asarray(each) for each in arrays.values()])
            # Bare objects would be taken for text.
            objects = {
                k: pd.Series(v, dtype=object) for k, v in arrays.items() if str(v.dtype) == "object"
            }
            table = pd.DataFrame(arrays | objects)
        if self.container == "pandas":
            return table
        if self.container == "pyarrow":
            return require("pyarrow").Table.from_pandas(table, preserve_index=False)
        polars = require("polars")
        enums = {field.name: polars.Enum(field.categories) for field in fields if field.ordered}
        return polars.from_pandas(table).cast(enums)


def _as_pandas(frame: Frame, container: str) -> pd.DataFrame:
    """With the nearest of pandas' dtypes. Whole numbers stay whole, even with nulls among them."""
    if container == "numpy":
        return pd.DataFrame(frame.native, dtype=frame.native.dtype)
    if container == "pandas":
        return frame.to_pandas()
    import narwhals

    schema = narwhals.from_native(frame.native).schema
    whole = {name: str(kind) for name, kind in schema.items() if kind.is_integer()}
    truths = {name: "boolean" for name, kind in schema.items() if kind == narwhals.Boolean}
    table = frame.to_pandas().astype(whole | truths)
    for name in (name for name, kind in schema.items() if kind == narwhals.Enum):
        table[name] = table[name].cat.as_ordered()
    return table


def _spelled(series: pd.Series) -> str:
    try:
        pd.api.types.pandas_dtype(str(series.dtype))
    except (TypeError, NotImplementedError):
        return "object"
    return str(series.dtype)


def _numbers_in(series: pd.Series) -> str:
    if series.dtype.kind in "biuf":
        return str(
            getattr(series.dtype, "numpy_dtype", getattr(series.dtype, "subtype", series.dtype))
        )
    return _NUMBERS.get(pd.api.types.infer_dtype(series), "float64")


def _whole_type(categories: Any) -> str:
    """XGBoost tells categories of one integer type from those of another."""
    dtype = getattr(categories, "dtype", None)
    return str(dtype) if isinstance(dtype, np.dtype) and dtype.kind in "iu" else "float64"
