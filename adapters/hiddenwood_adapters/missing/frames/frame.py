"""One way to read the tables that users pass: numpy, pandas, polars, Arrow, dicts and lists.

Dicts become a pandas table and lists an array. polars and Arrow are read through narwhals, which
gives them one interface. pandas is imported only where it is needed, since a service that passes
arrays should start without it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.ranges import Range
from hiddenwood_adapters.frames import as_table, has_long_numbers, is_file, is_pandas

_PLAIN = float, int, str, type(None), np.floating, np.integer, np.bool_, Range, set, frozenset


class Frame:
    """A read-only view of a table, whose columns are addressed by position (their `place`).

    `native` is the table itself. `names` is None for an array.

    A dict of single values is one row, and a dict of lists is several. If it has both, the keys
    that are `wanted` decide.
    """

    def __init__(self, table: Any, wanted: Collection[Hashable] = ()) -> None:
        self.native = as_table(table, wanted)
        self.n_rows, self.n_columns = self.native.shape
        self.names: list[Hashable] | None = None
        self._narwhals: Any = None
        if is_pandas(self.native):
            self.names = list(self.native.columns)
        elif not isinstance(self.native, np.ndarray):
            import narwhals

            self._narwhals = narwhals.from_native(self.native, eager_only=True)
            self.names = self._narwhals.columns
        if len(set(self.keys)) < self.n_columns:
            twice = [name for name, count in Counter(self.names).items() if count > 1]
            raise InputError(f"The table has two columns named {listing(twice)}.")

    @property
    def keys(self) -> Sequence[Hashable]:
        """What the user calls each column: its name, or in an array its position."""
        return self.names or range(self.n_columns)

    def rows(self, part: slice) -> Frame:
        """A run of rows, without a copy."""
        if part.stop - part.start == self.n_rows:
            return self
        return Frame(self.native.iloc[part] if is_pandas(self.native) else self.native[part])

    def take(self, rows: Ints) -> Frame:
        """The rows at some positions, which must be sorted and distinct."""
        if len(rows) == self.n_rows:
            return self
        if self._narwhals is not None:
            return Frame(self._narwhals[rows].to_native())
        return Frame(self.native.take(rows, axis=0))

    def column(self, place: int) -> Any:
        """A numpy array or a pandas Series. Numbers come as numbers, with NaN for gaps.

        Whole numbers that a float would round come as objects, where they have gaps among them.
        """
        if self.names is None:
            return self.native[:, place]
        if self._narwhals is not None:
            import narwhals

            column = self._narwhals[:, place]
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

    def cells(self, place: int | None) -> Any:
        """A column that is present, as an array of the objects that the user gave."""
        assert place is not None
        return np.asarray(self.column(place), dtype=object)

    def category_order(self, place: int) -> list[Any] | None:
        """The categories of a dtype that fixes their codes: pandas' categorical, or an Enum."""
        if self.names is None:
            return None
        table = self.native if self._narwhals is None else self._narwhals
        categories = getattr(table[self.names[place]].dtype, "categories", None)
        return None if categories is None else list(categories)

    def declared_categories(self, place: int) -> list[Any] | None:
        """The categories of any categorical dtype; None for a column of another dtype."""
        if self._narwhals is None:
            return self.category_order(place)
        import narwhals

        column = self._narwhals[:, place]
        if column.dtype in (narwhals.Categorical, narwhals.Enum):
            return sorted(set(column.to_list()) - {None})
        return None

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
        """The table as a pandas DataFrame, which may share its data."""
        import pandas as pd

        if self.names is None:
            return pd.DataFrame(self.native).infer_objects()
        return pd.DataFrame(self.native if self._narwhals is None else self._narwhals.to_pandas())

    def with_categorical(self, categories: Sequence[Sequence[Any] | None]) -> Frame:
        """In a pandas table, give the categorical dtype to each column that has `categories`."""
        if not is_pandas(self.native):
            return self
        import pandas as pd

        dtypes = {
            self.keys[place]: pd.CategoricalDtype(own)
            for place, own in enumerate(categories)
            if own and self.declared_categories(place) is None
        }
        return Frame(self.native.astype(dtypes))

    def without_unused_categories(self) -> Frame:
        """In a pandas table, drop from the categorical dtypes what no row holds."""
        if not is_pandas(self.native):
            return self
        table = self.native.copy(deep=False)
        for place, dtype in enumerate(table.dtypes):
            if dtype == "category":
                table.isetitem(place, table.iloc[:, place].cat.remove_unused_categories())
        return Frame(table)

    def rebuilt(self, rows: Ints, fills: Mapping[Any, tuple[Bools, Any]]) -> Any:
        """A copy of some `rows`, with new values in some cells, in the table's own container.

        `fills` has, by a column's key, a mask over those rows and the values to put there. A column
        that the table lacks is added. A column keeps its dtype unless that would change a value.
        """
        if self.names is None:
            has_text = any(values.dtype == object for _, values in fills.values())
            table = self.native[rows].astype(object if has_text else self.native.dtype)
            for place, (mask, values) in fills.items():
                table[mask, place] = values
            return table
        if self._narwhals is not None:
            return _filled_with_narwhals(self._narwhals[rows], fills)
        return _filled_with_pandas(self.native.take(rows), fills)


class RowFrame(Frame):
    """One row as a dict. Making a pandas table of it would take longer than its prediction."""

    def __init__(self, row: Mapping[Hashable, Any]) -> None:
        self._row, self._narwhals, self.names = row, None, list(row)
        self._cells = np.fromiter(row.values(), dtype=object)[:, None]
        self.n_rows, self.n_columns = 1, len(row)

    @staticmethod
    def takes(table: Any) -> bool:
        """Whether this is a dict of cells that need no conversion."""
        return isinstance(table, dict) and all(isinstance(each, _PLAIN) for each in table.values())

    @cached_property
    def native(self) -> Any:
        return as_table([self._row])

    def column(self, place: int) -> Any:
        return self._cells[place]


def _filled_with_pandas(table: Any, fills: Mapping[Any, tuple[Bools, Any]]) -> Any:
    import pandas as pd

    columns = {name: column.array for name, column in table.items()}
    for name, (mask, values) in fills.items():
        old = columns.get(name, np.full(len(mask), None))
        cells = np.array(old, dtype=object)
        cells[mask] = values
        dtype = table.dtypes.get(name)
        if values.dtype != object and isinstance(dtype, pd.StringDtype):
            with suppress(ValueError):  # Only cells such as "<0.3" had made text of its numbers.
                cells, dtype = pd.to_numeric(cells), None
        columns[name] = in_dtype(cells, dtype)
    # Each dtype is stated, since pandas would otherwise take an array of objects for text.
    series = {name: pd.Series(each, dtype=each.dtype) for name, each in columns.items()}
    return pd.DataFrame(series).set_axis(table.index)


def _filled_with_narwhals(table: Any, fills: Mapping[Any, tuple[Bools, Any]]) -> Any:
    import narwhals

    for name, (mask, values) in fills.items():
        dtype, are_numbers = table.schema.get(name, narwhals.Unknown()), values.dtype != object
        cells = np.full(len(mask), None)
        if name in table.columns:
            cells[:] = table[name].to_list()
        cells[mask] = values
        listed = [float(cell) if are_numbers and cell is not None else cell for cell in cells]
        column = narwhals.new_series(name, listed, backend=table.implementation)
        is_lossy = are_numbers and (
            dtype == narwhals.String or (dtype.is_integer() and (values % 1).any())
        )
        if dtype == narwhals.Enum:  # A loaded density may draw a stand-in for a rare name.
            is_lossy = not set(values) <= set(dtype.categories)
        if not is_lossy and dtype != narwhals.Unknown:
            column = column.cast(dtype)
        table = table.with_columns(column)
    return table.to_native()


def loaded(table: Any, states: Mapping[str, Sequence[Any]] | None = None) -> Any:
    """A context manager that gives the table; or, for a file, its content.

    `states` has the known categories by column, so that a cell such as "1" or "NA" is read as one
    of those. A refusal inside the block names the file.
    """
    if not is_file(table):
        return nullcontext(table)
    from hiddenwood_adapters.files.tables.reading import in_memory

    return in_memory(table, states)


def gap_values() -> dict[str, Any]:
    """For each name that `Frame.gap_spellings` gives, the object that it stands for."""
    import pandas as pd

    return {"nan": np.nan, "None": None, "NA": pd.NA}


def holds_booleans_as_text(column: Any) -> bool:
    """Whether a pandas column is what Dask makes of Boolean objects: "True" and "False" as text."""
    import pandas as pd

    is_text = isinstance(column.dtype, pd.StringDtype) and column.notna().any()
    return bool(is_text and column.dropna().isin(["True", "False"]).all())


def in_dtype(cells: Any, dtype: Any) -> Any:
    """The cells as a pandas array of `dtype`. If that would change one, pandas chooses the dtype.

    A categorical dtype gains the categories that it lacks.
    """
    import pandas as pd

    natural = pd.Series(np.asarray(cells, dtype=object)).infer_objects()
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
