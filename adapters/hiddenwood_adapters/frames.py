"""The one reader of whatever users pass as a table, for both wings.

That may be an array, a frame of pandas, polars or Arrow, a dict of columns, a dict for one row, a
list of rows, or a file. pandas is imported only for those that need it, because it is slow to load.
"""

import os
import sys
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import DataFrame
from hiddenwood_adapters.labels import FLOAT_EXACT


def as_table(
    table: Any,
    wanted: Collection[Hashable] = (),
) -> Any:
    """The table as a 2D array, or as a frame of pandas, polars or Arrow. A frame is not copied.

    Whether a dict is one row or several is decided by its `wanted` keys, if it has any.
    A caller that knows the states in a file should read it first, with `reading.in_memory`.

    >>> as_table({"age": 41, "tags": ["new", "rural"]}, wanted=["age"]).shape
    (1, 2)
    """
    if is_pandas(table):
        return table
    if is_file(table):
        from hiddenwood_adapters.files.tables.reading import in_memory

        with in_memory(table) as content:
            return content
    if type(table).__module__.partition(".")[0] in ("polars", "pyarrow"):
        if hasattr(table, "collect"):
            return table.collect()
        if len(getattr(table, "shape", ())) == 2:
            return table
    if is_partitioned(table):
        raise InputError(
            "Only Mixture.fit, expect, explain and a model's predictions take a Dask DataFrame."
        )
    if hasattr(table, "toarray"):
        raise InputError("Sparse input is not supported: it cannot tell missing from zero.")
    if hasattr(table, "to_frame"):
        raise InputError(
            "Expected a 2D table; got a Series. For one row, pass its to_dict(). For one column, "
            "pass its to_frame()."
        )
    if isinstance(table, Mapping) or is_records(table):
        return _from_dicts(table, wanted)
    return _as_array(table)


def as_frame(
    table: Any, wanted: Collection[Hashable] = (), by_position: Sequence[Hashable] | None = None
) -> DataFrame:
    """As `as_table`, but always in pandas, and a Series is one row.

    The columns of an array get the names `by_position`.
    """
    import pandas as pd

    if isinstance(table, Iterator):
        table = list(table)
    if isinstance(table, list) and not table:
        return pd.DataFrame(columns=by_position)
    if not hasattr(table, "to_pandas"):
        table = as_table(table.to_dict() if isinstance(table, pd.Series) else table, wanted)
    if not isinstance(table, np.ndarray):
        return pd.DataFrame(table if is_pandas(table) else table.to_pandas())
    if by_position is not None and table.shape[1] != len(by_position):
        raise InputError(
            f"The table needs a column for each of {listing(by_position)}; it has {table.shape[1]}."
        )
    return pd.DataFrame(table, columns=by_position).infer_objects()


def is_pandas(table: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame)


def is_file(table: Any) -> bool:
    """Whether this is a path or a `TableFile`."""
    return isinstance(table, str | os.PathLike) or type(table).__name__ == "TableFile"


def is_partitioned(table: Any) -> bool:
    """Whether this is a Dask DataFrame."""
    return hasattr(type(table), "map_partitions")


def is_records(table: Any) -> bool:
    """Whether this is a list with a dict for each row."""
    return isinstance(table, list) and len(table) > 0 and isinstance(table[0], Mapping)


def has_long_numbers(array: Any) -> bool:
    """Whether some of these floats may have been whole numbers with more digits, such as ids."""
    return array.dtype.kind == "f" and bool(((abs(array) >= FLOAT_EXACT) & ~np.isinf(array)).any())


def _from_dicts(table: Any, wanted: Collection[Hashable]) -> DataFrame:
    import pandas as pd

    if isinstance(table, Mapping):
        names = set(map(str, wanted))
        # A set is one cell, which says that the value is among its members.
        lengths = {
            key: len(own)
            for key, own in table.items()
            if pd.api.types.is_list_like(own, allow_sets=False)
        }
        deciding = [key for key in table if str(key) in names] or table
        n_rows = {lengths[key] for key in deciding if key in lengths}
        if len(n_rows) > 1:
            raise InputError(f"The columns differ in length: {listing(sorted(n_rows))}.")
        # A list of another length, under a key that is not wanted, is no column of the table.
        misfits = [key for key, length in lengths.items() if length not in n_rows]
        table = {key: table[key] for key in table if key not in misfits} if n_rows else [table]
    frame = pd.DataFrame(table)
    floats = [name for name, dtype in frame.dtypes.items() if dtype == np.float64]
    # pandas makes floats of whole numbers beside a null, which rounds long ids. They are read anew.
    if rounded := [name for name in floats if has_long_numbers(frame[name].to_numpy())]:
        frame[rounded] = pd.DataFrame(table, dtype=object)[rounded]
    return frame


def _as_array(table: Any) -> Any:
    if isinstance(table, np.ma.MaskedArray):
        table = np.where(np.ma.getmaskarray(table), np.nan, table.data.astype(object))
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise InputError(f"The rows differ in length: {error}") from error
    # numpy has made text of the numbers beside a text, or floats of the ids beside a fraction.
    if array.dtype.kind in "US" or (isinstance(table, list | tuple) and has_long_numbers(array)):
        array = np.array(table, dtype=object)
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table of rows and columns; got shape {array.shape}. Reshape your data: "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column."
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    return array
