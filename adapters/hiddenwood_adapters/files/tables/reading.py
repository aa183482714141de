"""Reading tables as people save them: CSV, TSV, xlsx and Parquet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.files.source import MIB, Source, naming, opened
from hiddenwood_adapters.files.tables.cell_types import Typer
from hiddenwood_adapters.files.tables.cells import csv_grid, sheet_grid, text_frames
from hiddenwood_adapters.files.tables.writing import unguarded

MAX_BYTES = 1024 * MIB
MAX_CELLS = 2**28


@dataclass(frozen=True)
class Dialect:
    """What the user can say about a file where its content is ambiguous."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table, indexed by their lines in the file."""

    values: pd.DataFrame  # typed
    cells: pd.DataFrame  # as they stood

    def kept(self, names: list[str]) -> pd.DataFrame:
        """Some columns, to be written again with nothing lost, not even an id's leading zeros."""
        kept = self.cells[names].copy()
        if self.cells is self.values:  # Parquet, whose cells have types
            return kept
        return kept.map(lambda cell: unguarded(cell.strip())).astype("string")


def read_table(
    source: Source,
    *,
    states: Mapping[str, Sequence[Any]] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, gzipped or not, as a pandas DataFrame.

    The delimiter, decimal mark, encoding and header row are found from the content. Cells are
    stripped and empty rows skipped. Empty cells, ``NA``, ``N/A``, ``NaN``, ``null`` and ``?``
    are gaps.

    Parameters
    ----------
    source : path or file object
    states : mapping of column to its known states, optional
        Such as ``structure.states``. Cells that match a state become that state, even ``NA``.
    decimal : {".", ","}, optional
        Settles numbers such as ``1,234``, where nothing else in the file does.
    encoding, sheet : str, optional

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Site survey\\n\\nplot;yield\\nnorth; 1,5\\nsouth;?\\n"))
        plot  yield
    0  north    1.5
    1  south    NaN
    """
    return read_by_line(source, Dialect(decimal, encoding, sheet), states).reset_index(drop=True)


def read_by_line(
    source: Source, dialect: Dialect, states: Mapping[str, Sequence[Any]] | None = None
) -> pd.DataFrame:
    """The whole table, with an index named ``line``, so that later errors can point at one."""
    chunks = read_chunks(source, dialect, states or {}, MAX_CELLS, limit=MAX_BYTES)
    table = next(chunks).values
    if next(chunks, None):
        with naming(source):
            raise InputError(f"the table has more cells than the limit of {MAX_CELLS:,}.")
    return table


def read_chunks(
    source: Source,
    dialect: Dialect,
    states: Mapping[str, Sequence[Any]],
    cells_a_chunk: int,
    *,
    columns: Collection[str] | None = None,
    limit: int | None = None,
) -> Iterator[Chunk]:
    """The table in at least one chunk. Only `columns`, if given, are typed."""
    with naming(source), opened(source, limit) as stream:
        magic = stream.read(4)
        stream.seek(0)
        if magic == b"PAR1":
            yield from _parquet_chunks(stream, cells_a_chunk, whole=limit is not None)
            return
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("this is an old or encrypted Excel file. Save it as xlsx or CSV.")
        is_workbook = magic == b"PK\x03\x04"
        grid = (
            sheet_grid(stream, dialect.sheet) if is_workbook else csv_grid(stream, dialect.encoding)
        )
        typer = Typer(grid.delimiter, dialect.decimal, states)
        for cells in text_frames(grid, cells_a_chunk):
            cells = cells.rename(columns=unguarded).rename_axis("line")
            wanted = [name for name in cells.columns if columns is None or name in columns]
            yield Chunk(typer.typed(cells[wanted]), cells)


def _parquet_chunks(stream: IO[bytes], cells_a_chunk: int, *, whole: bool) -> Iterator[Chunk]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        n_rows, n_columns = file.metadata.num_rows, max(1, file.metadata.num_columns)
        if whole and n_rows * n_columns > MAX_CELLS:
            raise InputError(f"the table has more cells than the limit of {MAX_CELLS:,}.")
        size = max(1, cells_a_chunk // n_columns)
        start = 1
        for batch in [file.read()] if whole or not n_rows else file.iter_batches(size):
            # Arrow's own types keep every chunk alike, and long ids with gaps out of floats.
            frame = batch.to_pandas(types_mapper=None if whole else pd.ArrowDtype)
            frame = frame.reset_index(drop=not any(frame.index.names))
            frame.index = pd.RangeIndex(start, start + len(frame), name="row")
            start += len(frame)
            yield Chunk(frame, frame)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"this is not a readable Parquet file ({error}).") from error
