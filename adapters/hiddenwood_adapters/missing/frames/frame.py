"""Users' tables (numpy, pandas, polars, Arrow), read column by column and rebuilt in kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.frames import as_table, has_long_numbers, is_pandas
from hiddenwood_adapters.frames import is_partitioned as is_partitioned


class Frame:
    """A read-only view of a table. An array's columns have positions, but no names.

    Whether a dict is one row or several is decided by its `wanted` keys, if it has any.
    """

    def __init__(
        self,
        table: Any,
        wanted: Collection[Hashable] = (),
        states: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self.native = as_table(table, wanted, states)
        self.names: list[Hashable] | None = None
        self._foreign: Any = None
        if not isinstance(self.native, np.ndarray):
            if not is_pandas(self.native):
                import narwhals

                self._foreign = narwhals.from_native(self.native, eager_only=True)
            self.names = list((self.native if self._foreign is None else self._foreign).columns)
            if len(set(self.names)) < len(self.names):
                twice = [name for name, count in Counter(self.names).items() if count > 1]
                raise InputError(f"The table has two columns named {listing(twice)}.")
        self.n_rows, self.n_columns = self.native.shape

    def rows(self, part: slice) -> Frame:
        if part.stop - part.start == self.n_rows:
            return self
        return Frame(self.native.iloc[part] if is_pandas(self.native) else self.native[part])

    def take(self, rows: Ints) -> Frame:
        """The rows at some sorted, distinct places."""
        if len(rows) == self.n_rows:
            return self
        if self._foreign is not None:
            return Frame(self._foreign[rows].to_native())
        return Frame(self.native.take(rows, axis=0))

    def column(self, place: int) -> Any:
        """A numpy array or a pandas Series. Numbers come as numbers, with NaN for gaps.

        Whole numbers that a float would round come as objects, where they have gaps among them.
        """
        if self.names is None:
            return self.native[:, place]
        if self._foreign is not None:
            import narwhals

            column = self._foreign[:, place]
            # Arrow turns the nulls of a dictionary into one of its values.
            if not (column.dtype == narwhals.Categorical and column.null_count()):
                array = column.to_numpy()
                if array.ndim == 1 and not (column.dtype.is_integer() and has_long_numbers(array)):
                    return array
            return np.array(column.to_list(), dtype=object)
        column = self.native[self.names[place]]
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy()
        if column.dtype.kind not in "biuf":
            return column
        array = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if column.dtype.kind in "iu" and has_long_numbers(array):
            return column.to_numpy(dtype=object, na_value=None)
        return array

    def declared_categories(self, place: int) -> list[Any] | None:
        """The categories of a categorical dtype, in their order."""
        if self.names is None:
            return None
        if self._foreign is not None:
            import narwhals

            column = self._foreign[:, place]
            if column.dtype in (narwhals.Categorical, narwhals.Enum):
                return sorted(set(column.to_list()) - {None})
            return None
        categories = getattr(self.native[self.names[place]].dtype, "categories", None)
        return None if categories is None else list(categories.tolist())

    def category_order(self, place: int) -> list[Any] | None:
        """The declared categories, if the dtype fixes their codes, as pandas' and an Enum do."""
        if self._foreign is None:
            return self.declared_categories(place)
        categories = getattr(self._foreign[:, place].dtype, "categories", None)
        return None if categories is None else list(categories)

    def distinct(self, place: int) -> list[Any]:
        """A column's declared categories; or else its values, without the gaps."""
        import pandas as pd

        if (declared := self.declared_categories(place)) is not None:
            return declared
        column = self.column(place)
        values: list[Any] = pd.unique(column[pd.notna(column)]).tolist()
        return values

    def gap_spellings(self, place: int) -> list[str]:
        """How a column's gaps are written, the commonest first. An encoder tells None from NaN."""
        import pandas as pd

        if (column := self.column(place)).dtype != object:
            return ["nan"]
        names = {type(gap): name for name, gap in gap_values().items()}
        counts = Counter(names.get(type(gap), "nan") for gap in column[pd.isna(column)])
        return [name for name, _ in counts.most_common()] or ["nan"]

    def is_categorical(self, place: int) -> bool:
        """Whether a column has a categorical dtype, or holds text."""
        if self.declared_categories(place) is not None:
            return True
        is_number = self.column(place).dtype.kind in "biuf"
        return not is_number and any(isinstance(each, str) for each in self.distinct(place))

    def to_pandas(self) -> Any:
        import pandas as pd

        if self.names is None:
            return pd.DataFrame(self.native).infer_objects()
        return pd.DataFrame(self.native if self._foreign is None else self._foreign.to_pandas())

    def with_categorical(self, categories: Sequence[Sequence[Any] | None]) -> Frame:
        """A pandas table with the categorical dtype for each column that has `categories`."""
        if self.names is None or self._foreign is not None:
            return self
        import pandas as pd

        dtypes = {
            self.names[place]: pd.CategoricalDtype(own)
            for place, own in enumerate(categories)
            if own and self.declared_categories(place) is None
        }
        return Frame(self.native.astype(dtypes)) if dtypes else self

    def without_unused_categories(self) -> Frame:
        """A pandas table whose categorical dtypes declare only what its rows hold."""
        if self.names is None or self._foreign is not None:
            return self
        table = self.native.copy(deep=False)
        for place, dtype in enumerate(table.dtypes):
            if dtype == "category":
                table.isetitem(place, table.iloc[:, place].cat.remove_unused_categories())
        return Frame(table)

    def rebuilt(self, rows: Ints, fills: Mapping[Any, tuple[Any, Any]]) -> Any:
        """The given rows in the table's own container and, where they fit, its dtypes.

        `fills` maps a column's name (in an array, its place) to a mask and the values to put there.
        """
        if self.names is None:
            textual = any(values.dtype == object for _, values in fills.values())
            table = self.native[rows].astype(object if textual else self.native.dtype)
            for place, (mask, values) in fills.items():
                table[mask, place] = values
            return table
        if self._foreign is not None:
            return self._rebuilt_foreign(rows, fills)
        import pandas as pd

        table = self.native.take(rows)
        columns = {name: table[name].array for name in self.names}
        for name, (mask, values) in fills.items():
            filled = _filled(
                table[name].to_numpy(dtype=object) if name in table else None, mask, values
            )
            columns[name] = in_dtype(filled, table[name].dtype if name in table else None)
        series = {name: pd.Series(each, dtype=each.dtype) for name, each in columns.items()}
        return pd.DataFrame(series).set_axis(table.index)

    def _rebuilt_foreign(self, rows: Ints, fills: Mapping[Any, tuple[Any, Any]]) -> Any:
        import narwhals

        table, backend = self._foreign[rows], narwhals.get_native_namespace(self._foreign)
        for name, (mask, values) in fills.items():
            present = name in table.columns
            old = np.array(table[name].to_list(), dtype=object) if present else None
            filled = _filled(old, mask, values).tolist()
            if values.dtype != object:
                filled = [None if each is None else float(each) for each in filled]
            column = narwhals.new_series(name, filled, backend=backend)
            if present and table[name].dtype != narwhals.Unknown:
                dtype = table[name].dtype
                lossy = dtype.is_integer() and values.dtype != object and (values % 1).any()
                if isinstance(dtype, narwhals.Enum):  # a loaded density may draw a stand-in
                    lossy = not {*values} <= {*dtype.categories}
                column = column if lossy else column.cast(dtype)
            table = table.with_columns(column)
        return table.to_native()


def gap_values() -> dict[str, Any]:
    """What stands in a column of objects for each of the `gap_spellings`."""
    import pandas as pd

    return {"nan": np.nan, "None": None, "NA": pd.NA}


def holds_truths(column: Any) -> bool:
    """Whether a pandas column is what Dask makes of Boolean objects: "True" and "False" as text."""
    import pandas as pd

    is_text = isinstance(column.dtype, pd.StringDtype) and column.notna().any()
    return bool(is_text and column.dropna().isin(["True", "False"]).all())


def _filled(old: Any, mask: Any, values: Any) -> Any:
    filled = np.full(len(mask), None) if old is None else np.array(old, dtype=object)
    filled[mask] = values
    return filled


def in_dtype(filled: Any, dtype: Any) -> Any:
    """A pandas array of `dtype`, unless that would change a value."""
    import pandas as pd

    natural = pd.Series(np.asarray(filled, dtype=object)).infer_objects()
    if dtype is None:
        return natural.array
    if isinstance(dtype, pd.CategoricalDtype):
        new = [each for each in natural.dropna().unique() if each not in dtype.categories]
        categories = dtype.categories.append(pd.Index(new)) if new else dtype.categories
        return pd.Categorical(natural, categories, dtype.ordered)
    try:
        cast = (natural.astype("Float64") if dtype.kind == "b" else natural).astype(dtype)
    except (TypeError, ValueError):
        return natural.array
    return natural.array if dtype.kind in "iu" and (cast != natural).any() else cast.array
