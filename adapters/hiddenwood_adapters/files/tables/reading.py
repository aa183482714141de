"""Reading tables as people save them: CSV, TSV, xlsx and Parquet."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from hiddenwood.arrays import batches
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.source import MIB, Source, as_text, name_of, naming, opened
from hiddenwood_adapters.files.tables.cell_types import CellParser, plain
from hiddenwood_adapters.files.tables.cells import MAX_COLUMNS, TOO_MANY_COLUMNS, text_blocks
from hiddenwood_adapters.files.tables.grids import Cells, CsvGrid, SheetGrid
from hiddenwood_adapters.files.tables.parquet import with_known_dtypes

MAX_BYTES = 1024 * MIB
MAX_CELLS, _CELLS_AT_ONCE = 2**28, 2**24
_TOO_MANY_CELLS = f"the table has more cells than the limit of {MAX_CELLS:,}."


@dataclass
class TableFile:
    """A table's file with the options for reading it, to be passed in place of the table.

    Whatever gets it reads it with the states or categories that it knows, so that a state "NA" is
    no gap, and names the file and the line in a refusal. Without options, a path does as well.

    Parameters
    ----------
    source : path
    decimal, encoding, sheet : str, optional
        As for `read_table`.
    drop : list of str
        Columns to leave out.

    Attributes
    ----------
    n_rows_ : int or None
        How many rows it had when it was last read whole.

    Examples
    --------
    >>> import io
    >>> TableFile(io.StringIO("n;kg\\n7;1,250"), decimal=",", drop=["n"]).read().to_dict("list")
    {'kg': [1.25]}
    """

    source: Source
    _: KW_ONLY
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    drop: Sequence[str] = ()
    n_rows_: int | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def columns(self) -> list[str]:
        """The names in the header."""
        return next(read_chunks(self, {}, 1, columns=())).names

    def read(self, states: Mapping[str, Sequence[Any]] | None = None) -> pd.DataFrame:
        """As `read_table` does, but indexed by the lines of the file."""
        return read_whole(self, states or {}).values


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table, indexed by their lines in the file."""

    values: pd.DataFrame  # typed
    cells: Cells | None = None  # all as they stood; not of Parquet, whose columns have types

    @property
    def names(self) -> list[str]:
        """Of all columns, typed or not."""
        return list(self.values if self.cells is None else self.cells.texts.column_names)

    @property
    def rows(self) -> pd.DataFrame:
        """The typed columns; or, if the table has none of those wanted, all as they stood."""
        return self.values if self.values.shape[1] else self.kept(self.names)

    def kept(self, names: list[str]) -> pd.DataFrame:
        """Some columns, to be written again with nothing lost, not even an id's leading zeros."""
        if self.cells is None:
            return self.values[names].copy()
        cells = self.cells
        texts = {name: plain(cells.texts[name].cast(pa.string())).to_pylist() for name in names}
        kept = pd.DataFrame(texts, cells.lines, dtype="string")
        if cells.stored is None:
            return kept
        # As text, an empty cell would make a column of numbers one of mixed types.
        others = kept.astype(object).where(kept != "", None)
        stored = cells.stored[names]
        return stored.where(stored.notna(), others)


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
    are gaps. A workbook's numeric cells are taken as they are, whatever the decimal mark.

    Parameters
    ----------
    source : path or file object
    states : mapping of column to its known states, optional
        Such as ``structure.states``. Cells that match a state become that state, even ``NA``.
    decimal : {".", ","}, optional
        Settles text such as ``1,234``, where nothing else in the file does.
    encoding, sheet : str, optional

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Site survey\\n\\nplot;yield\\nnorth; 1,5\\nsouth;?\\n"))
        plot  yield
    0  north    1.5
    1  south    NaN
    """
    file = TableFile(source, decimal=decimal, encoding=encoding, sheet=sheet)
    table = file.read(states)
    table.index = pd.RangeIndex(len(table))
    return table


def as_file(table: object) -> TableFile | None:
    """None for a table in memory."""
    if isinstance(table, str | os.PathLike):
        return TableFile(table)
    return table if isinstance(table, TableFile) else None


@contextmanager
def in_memory(
    table: TableOrFile, states: Mapping[str, Sequence[Any]] | None = None
) -> Iterator[Any]:
    """The table; or the content of its file, which refusals inside the block then name."""
    if (file := as_file(table)) is None:
        yield table
        return
    with naming(file.source):
        yield file.read(states)


def read_whole(file: TableFile, states: Mapping[str, Sequence[Any]], **options: Any) -> Chunk:
    [whole] = read_chunks(file, states, MAX_CELLS, limit=MAX_BYTES, **options)
    file.n_rows_ = len(whole.values)
    return whole


def read_chunks(
    file: TableFile,
    states: Mapping[str, Sequence[Any]],
    cells_a_chunk: int,
    *,
    columns: Collection[str] | None = None,
    limit: int | None = None,
    notes: bool = False,
) -> Iterator[Chunk]:
    """The table in at least one chunk. Only `columns`, if given, are typed.

    With a `limit` on its bytes, it must fit in one.
    """
    with naming(file.source), opened(file.source, limit) as stream:
        magic = stream.read(4)
        stream.seek(0)
        if magic == b"PAR1":
            for frame in _parquet_frames(stream, cells_a_chunk, whole=limit is not None):
                yield Chunk(frame[_without(file.drop, frame.columns)] if file.drop else frame)
            return
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("this is an old or encrypted Excel file. Save it as xlsx or CSV.")
        is_workbook = magic == b"PK\x03\x04"
        grid = (
            SheetGrid(stream, file.sheet, {*states, *(columns or ())})
            if is_workbook
            else CsvGrid(as_text(stream, file.encoding, name_of(file.source)))
        )
        parser = CellParser(grid.delimiter, file.decimal, states)
        for cells, is_last in text_blocks(grid, cells_a_chunk, notes=notes):
            if limit is not None and not is_last:
                raise InputError(_TOO_MANY_CELLS)
            names = _without(file.drop, cells.texts.column_names)
            cells = replace(cells, texts=cells.texts.select(names))
            wanted = [name for name in names if columns is None or name in columns]
            yield Chunk(parser.typed(cells, wanted), cells)


def _without(dropped: Sequence[str], names: Collection[str]) -> list[str]:
    for name in set(dropped) - set(names):
        raise unknown_name("column", name, names)
    return [name for name in names if name not in dropped]


def _parquet_frames(
    stream: IO[bytes], cells_a_chunk: int, *, whole: bool
) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        n_rows, n_columns = file.metadata.num_rows, max(1, file.metadata.num_columns)
        if n_columns > MAX_COLUMNS:
            raise InputError(TOO_MANY_COLUMNS)
        if whole and n_rows * n_columns > MAX_CELLS:
            raise InputError(_TOO_MANY_CELLS)
        # Arrow's own types keep every chunk alike, and long ids with gaps out of floats.
        parts = file.iter_batches(max(1, cells_a_chunk // n_columns)) if n_rows else [file.read()]
        frames = (part.to_pandas(types_mapper=pd.ArrowDtype) for part in parts)
        start = 1
        for read in [_whole_parquet(file)] if whole else frames:
            frame = read.reset_index(drop=not any(read.index.names))
            frame.index = pd.RangeIndex(start, start + len(frame), name="row")
            start += len(frame)
            yield frame
    except MemoryError:  # Arrow's own is also an ArrowException
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"this is not a readable Parquet file ({error}).") from error


def _whole_parquet(file: Any) -> pd.DataFrame:
    """Some columns at a time, or Arrow's copy would double the memory."""
    schema, frames = file.schema_arrow, []
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    for part in (parts := batches(len(names), _CELLS_AT_ONCE // max(1, file.metadata.num_rows))):
        table = file.read(names[part] if len(parts) > 1 else None, use_pandas_metadata=True)
        frames.append(frame := with_known_dtypes(table).to_pandas())
        for name, column in zip(table.schema.names, table.columns, strict=True):
            may_be_long = column.null_count and pa.types.is_integer(column.type) and name in frame
            if may_be_long and frame[name].abs().max() >= 2**53:
                frame[name] = pd.array(column.to_pylist())  # a float would lose digits
            elif pa.types.is_nested(column.type) and name in frame:  # likewise inside a record
                frame[name] = column.to_pandas(integer_object_nulls=True).to_numpy()
    return pd.concat(frames, axis=1)
