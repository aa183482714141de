"""Writing tables as CSV, TSV, xlsx or Parquet, with text that no spreadsheet takes as a formula."""

import codecs
import gzip
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.atomic import PathLike, check_writable, replacing
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.formula_guard import guarded
from hiddenwood_adapters.files.tables.parquet_writing import write_parquet
from hiddenwood_adapters.files.tables.reading import as_file
from hiddenwood_adapters.files.tables.xlsx_writing import write_xlsx


def write_table(table: TableOrFile | Iterable[pd.DataFrame], path: PathLike) -> None:
    """Write a table, without its index, so that `read_table` and spreadsheets read it rightly.

    The file is replaced only once the new one is whole. Text never becomes a formula.

    Parameters
    ----------
    table : DataFrame, or an iterable of them; or a path or TableFile, to convert that file
        Several are written in turn, and must have the same columns. In Parquet, a column gets the
        type that holds its values in all of them, or else becomes text.
    path : path
        Ends in ``.csv``, ``.tsv``, either with ``.gz``, ``.xlsx`` or ``.parquet``.
    """
    if file := as_file(table):
        table = file.read()
    elif hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame | Iterator | list | tuple):
        raise InputError(f"Expected a pandas DataFrame, or several; got a {type(table).__name__}.")
    write = writer_for(path)
    with naming(path), replacing(path) as temporary:
        write([table] if isinstance(table, pd.DataFrame) else _alike(table), temporary)


def _alike(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Refuse a frame whose values would land under another column's name."""
    header = None
    for number, frame in enumerate(frames, 1):
        header = frame.columns if header is None else header
        if not frame.columns.equals(header):
            raise InputError(
                f"part {number} has the columns {listing(frame.columns)}, but the first has "
                f"{listing(header)}. Give all parts the same columns, in the same order."
            )
        yield frame


def writer_for(path: PathLike) -> Callable[[Iterable[pd.DataFrame], Path], None]:
    """The writer for a path's suffix; an error if there is none, or the path is unusable."""
    check_writable(path)
    for suffix, writer in _WRITERS.items():
        if Path(path).name.lower().endswith(suffix):
            return writer
    raise InputError(f"end a table's name in one of {', '.join(_WRITERS)}.", file=str(path))


def _write_text(
    frames: Iterable[pd.DataFrame], path: Path, separator: str, opener: Any = open
) -> None:
    is_ascii = True
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        for index, frame in enumerate(frames):
            safe = frame.copy(deep=False)
            for place, dtype in enumerate(frame.dtypes):
                if dtype.kind not in "biufmM":
                    column = frame.iloc[:, place].astype(object)
                    safe.isetitem(place, column.map(guarded, na_action="ignore"))
            safe.columns = [guarded(name) for name in frame.columns]
            text = safe.to_csv(sep=separator, index=False, header=index == 0, lineterminator="\r\n")
            is_ascii &= text.isascii()
            file.write(text)
    # Excel needs a byte-order mark to show accents, and other programs may stumble over one. So it
    # is put in front only now that it is known to be needed.
    if not is_ascii and opener is open:
        with tempfile.TemporaryFile(dir=path.parent) as copy, path.open("rb+") as written:
            shutil.copyfileobj(written, copy)
            copy.seek(0)
            written.seek(0)
            written.write(codecs.BOM_UTF8)
            shutil.copyfileobj(copy, written)


_WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], Path], None]] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".csv.gz": partial(_write_text, separator=",", opener=gzip.open),
    ".tsv.gz": partial(_write_text, separator="\t", opener=gzip.open),
    ".xlsx": write_xlsx,
    ".parquet": write_parquet,
}
