"""Reading tables as people save them: CSV, TSV, xlsx and Parquet."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.files.encoding import as_text
from hiddenwood_adapters.files.source import MIB, Source, name_of, naming, opened
from hiddenwood_adapters.files.tables.blocks import STORED, regrouped, stored_value
from hiddenwood_adapters.files.tables.cell_types import CellParser, plain
from hiddenwood_adapters.files.tables.csv_blocks import csv_blocks
from hiddenwood_adapters.files.tables.header import under_header
from hiddenwood_adapters.files.tables.parquet import parquet_frames
from hiddenwood_adapters.files.tables.sheet_blocks import sheet_blocks

MAX_BYTES = 1024 * MIB  # of a file that is read whole, which then takes under a minute and 6 GB


@dataclass
class TableFile:
    """A table's file with the options for reading it, to be passed in place of the table.

    The function that gets it reads it with the states or categories that it knows, so that a state
    "NA" is not taken for a missing value. Errors name the file and the line. If no options are
    needed, a plain path does the same.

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

    values: pd.DataFrame  # the columns that were asked for, with their types
    texts: pa.Table | None = None  # every column as it stood; None for Parquet, which has types

    @property
    def names(self) -> list[str]:
        """The names of all columns, typed or not."""
        return list(self.values if self.texts is None else self.texts.column_names)

    @property
    def rows(self) -> pd.DataFrame:
        """The typed columns; or, if the table has none of those asked for, all as they stood."""
        return self.values if self.values.shape[1] else self.kept(self.names)

    def kept(self, names: list[str]) -> pd.DataFrame:
        """Some columns, to be written again with nothing lost, not even an id's leading zeros."""
        if self.texts is None:
            return self.values[names].copy()
        kept = {}
        for name in names:
            texts = [text or None for text in plain(self.texts[name]).to_pylist()]
            has_numbers = STORED in "".join(filter(None, texts))
            cells = [text and stored_value(text) for text in texts] if has_numbers else texts
            kept[name] = pd.Series(cells, self.values.index, object if has_numbers else "string")
        return pd.DataFrame(kept, self.values.index)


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
    are missing values. A workbook's numeric cells are taken as they are, whatever the decimal mark.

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
    """A path or a `TableFile` as the latter; or None for a table in memory."""
    if isinstance(table, str | os.PathLike):
        return TableFile(table)
    return table if isinstance(table, TableFile) else None


@contextmanager
def in_memory(table: object, states: Mapping[str, Sequence[Any]] | None = None) -> Iterator[Any]:
    """The table; or the content of its file, which refusals inside the block then name."""
    if (file := as_file(table)) is None:
        yield table
        return
    with naming(file.source):
        yield file.read(states)


def read_whole(file: TableFile, states: Mapping[str, Sequence[Any]], **options: Any) -> Chunk:
    """The table as one chunk. The `options` are those of `read_chunks`."""
    [whole] = read_chunks(file, states, None, **options)
    file.n_rows_ = len(whole.values)
    return whole


def read_chunks(
    file: TableFile,
    states: Mapping[str, Sequence[Any]],
    n_cells: int | None,
    *,
    columns: Collection[str] | None = None,
    notes: bool = False,
) -> Iterator[Chunk]:
    """The table in at least one chunk of about `n_cells`; or, within the limits, in a single one.

    Only `columns`, if given, are typed. With `notes`, rows need not be as wide as the header.
    """
    with naming(file.source), ExitStack() as stack:
        stream = stack.enter_context(opened(file.source, None if n_cells else MAX_BYTES))
        magic = stream.read(4)  # The first bytes tell the format, whatever the file's name.
        stream.seek(0)
        if magic == b"PAR1":
            for frame in parquet_frames(stream, n_cells):
                yield Chunk(frame[_without(file.drop, frame.columns)] if file.drop else frame)
            return
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("this is an old or encrypted Excel file. Save it as xlsx or CSV.")
        if magic == b"PK\x03\x04":  # A workbook is a zip file.
            expected = {**dict.fromkeys(columns or ()), **states}
            delimiter, blocks = ",", sheet_blocks(stream.read(), file.sheet, expected, MAX_BYTES)
        else:
            text = stack.enter_context(as_text(stream, file.encoding, name_of(file.source)))
            delimiter, blocks = csv_blocks(text)
        parser = CellParser(delimiter, file.decimal, states)
        header, blocks = under_header(blocks, notes=notes)
        names = _without(file.drop, header)
        wanted = [name for name in names if columns is None or name in columns]
        for block in regrouped(blocks, n_cells):
            lines = pd.Index(block.lines, name="line")
            yield Chunk(parser.typed(block.cells, wanted, lines), block.cells.select(names))


def _without(dropped: Sequence[str], names: Collection[str]) -> list[str]:
    if absent := [name for name in dropped if name not in names]:
        raise unknown_name("column", absent[0], names)
    return [name for name in names if name not in dropped]
