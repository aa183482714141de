"""Reading a Parquet file, whole or in parts, without losing digits of its whole numbers."""

import json
from collections.abc import Iterable, Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hiddenwood.arrays import batches
from hiddenwood.errors import InputError
from hiddenwood_adapters.files.tables.blocks import MAX_CELLS, check_cells, check_width
from hiddenwood_adapters.labels import FLOAT_EXACT


def parquet_frames(stream: IO[bytes], n_cells: int | None) -> Iterator[pd.DataFrame]:
    """The table in frames of about `n_cells`, or else in one. Rows are numbered from 1."""
    try:
        file = pq.ParquetFile(stream)
        n_rows, n_columns = file.metadata.num_rows, max(1, file.metadata.num_columns)
        check_width(n_columns)
        frames: Iterable[pd.DataFrame]
        if n_cells and n_rows:
            # Arrow's own types keep every chunk alike, and keep long ids with gaps out of floats.
            parts = file.iter_batches(max(1, n_cells // n_columns))
            frames = (part.to_pandas(types_mapper=pd.ArrowDtype) for part in parts)
        else:
            check_cells(n_rows * n_columns)
            frames = [_whole_frame(file)]
        start = 1
        for stored in frames:
            frame = stored.reset_index(drop=not any(stored.index.names))
            frame.index = pd.RangeIndex(start, start + len(frame), name="row")
            start += len(frame)
            yield frame
    except MemoryError:  # Arrow's own is also an ArrowException, but is no sign of damage.
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"this is not a readable Parquet file ({error}).") from error


def _whole_frame(file: pq.ParquetFile) -> pd.DataFrame:
    """The table with numpy's types. Converting all columns at once would double the memory."""
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in file.schema_arrow.names if name not in index]
    cells_at_once = MAX_CELLS // 16
    groups = batches(len(names), cells_at_once // max(1, file.metadata.num_rows))
    frames = []
    for group in groups:
        table = file.read(names[group] if len(groups) > 1 else None, use_pandas_metadata=True)
        frame = with_known_dtypes(table).to_pandas()
        for name in frame.columns.intersection(table.column_names):
            # Beside a null, pandas makes floats of integers, and a long id then loses digits.
            column = table[name]
            if pa.types.is_nested(column.type):
                frame[name] = column.to_pandas(integer_object_nulls=True).to_numpy()
            elif pa.types.is_integer(column.type) and column.null_count:
                is_long = frame[name].abs().max() >= FLOAT_EXACT
                frame[name] = pd.array(column.to_pylist()) if is_long else frame[name]
        frames.append(frame)
    return pd.concat(frames, axis=1)


def with_known_dtypes(table: pa.Table) -> pa.Table:
    """pandas notes each column's dtype in the file, but cannot parse some of these notes again.

    They are replaced by `object`. Arrow's lists are such a case.
    """
    notes = table.schema.pandas_metadata
    if not notes:
        return table
    for note in notes["columns"]:
        try:
            pd.api.types.pandas_dtype(note["numpy_type"])
        except (TypeError, ValueError, NotImplementedError):
            note["numpy_type"] = "object"
    return table.replace_schema_metadata({"pandas": json.dumps(notes)})
