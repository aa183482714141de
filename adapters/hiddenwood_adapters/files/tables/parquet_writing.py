"""Writing a table that comes in parts as Parquet, which needs one type for each column.

A column may be empty in the first part, hold whole numbers in the second and fractions in the last.
So the parts wait in a temporary file, the *spool*, until the type that holds all values is known.
Where there is no such type, the column becomes text.
"""

import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hiddenwood_adapters.files.tables.parquet import with_known_dtypes

_TEXT = pa.large_string()
_DOES_NOT_FIT = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        for table in map(_as_table, frames):
            with pa.ipc.new_stream(spool, table.schema, options=options) as stream:
                stream.write_table(table)
        schema = _common_schema(spool)
        with pq.ParquetWriter(path, schema) as writer:
            for table in _spooled(spool):
                columns = [*map(_cast, table.columns, schema.types)]
                writer.write_table(pa.Table.from_arrays(columns, schema=schema))


def _as_table(frame: pd.DataFrame) -> pa.Table:
    frame = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype == object:
            frame.isetitem(place, _of_one_type(column))
    return with_known_dtypes(pa.Table.from_pandas(frame, preserve_index=False))


def _of_one_type(column: pd.Series) -> pd.Series:
    """These Python objects such that one Arrow type holds them all: as text, if need be."""
    cells = column.dropna()
    # Left to itself, Arrow takes True among floats for 1, and cuts the time off among dates.
    samples = {type(cell): cell for cell in cells}
    try:
        common = _promoted([pa.array([cell]).type for cell in samples.values()])
        if pa.types.is_floating(common) and all(float(cell) == cell for cell in cells):
            return column.where(column.notna(), None).astype(float)
        pa.array(column)
    except _DOES_NOT_FIT:
        return column.map(_as_text, na_action="ignore")
    return column


def _spooled(spool: IO[bytes]) -> Iterator[pa.Table]:
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        yield pa.ipc.open_stream(spool).read_all()


def _common_schema(spool: IO[bytes]) -> pa.Schema:
    """For each column, the type that holds all of its values; or text, if there is none."""
    schemas: list[pa.Schema] = []
    filled: dict[str, dict[pa.DataType, None]] = {}  # the types of a column's parts with values
    for table in _spooled(spool):
        if not schemas or not table.schema.equals(schemas[-1], check_metadata=True):
            schemas.append(table.schema)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count < len(column):
                filled.setdefault(name, {})[column.type] = None
    if not schemas:
        return pa.schema([])
    types = {field.name: field.type for field in schemas[0]}
    for name, own in filled.items():
        try:
            types[name] = _promoted(own)
        except _DOES_NOT_FIT:
            types[name] = _TEXT
    # Promotion goes by types alone, but a float cannot hold every long integer.
    for table in _spooled(spool):
        for name in filled:
            try:
                _cast(table[name], types[name])
            except _DOES_NOT_FIT:
                types[name] = _TEXT
    return pa.schema(types.items(), {"pandas": json.dumps(_common_notes(schemas, types))})


def _common_notes(schemas: list[pa.Schema], types: dict[str, pa.DataType]) -> dict[str, Any]:
    """pandas' notes of the dtypes, each from a frame in which the column had its final type."""
    columns = {
        note["field_name"]: note
        for schema in schemas
        for note in schema.pandas_metadata["columns"]
        if schema.field(note["field_name"]).type == types[note["field_name"]]
    }
    return {**schemas[0].pandas_metadata, "columns": list(columns.values())}


def _promoted(types: Collection[pa.DataType]) -> pa.DataType:
    """Arrow's common type, such as a float for integers and floats. It raises if there is none."""
    if not all(map(pa.types.is_dictionary, types)):
        types = [each.value_type if pa.types.is_dictionary(each) else each for each in types]
    schemas = [pa.schema({"column": each}) for each in (pa.null(), *types)]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _cast(column: pa.ChunkedArray, wanted: pa.DataType) -> Any:
    """The column in the `wanted` type. It raises if that would change a value."""
    if column.type == wanted:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), wanted)
    if wanted == _TEXT:
        cells = column.to_pylist()
        return pa.array([None if cell is None else _as_text(cell) for cell in cells], _TEXT)
    if pa.types.is_floating(wanted) and not pa.types.is_floating(column.type):
        # Arrow's own check would refuse every long integer, also one that a float holds exactly.
        floats = column.cast(wanted, safe=False)
        if floats.cast(column.type).equals(column):
            return floats
    return column.cast(wanted)


def _as_text(cell: Any) -> str:
    """A cell as text. 3.0 becomes "3", since pandas turns integers into floats in some parts."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
