"""Writing tables as CSV, TSV, xlsx or Parquet, with text that no spreadsheet takes as a formula."""

import codecs
import gzip
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.files.atomic import PathLike, check_writable, replacing
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.parquet import write_parquet

# A leading apostrophe makes a CSV cell text. Text that starts like a guarded cell gets one too,
# so that reading takes off exactly what writing put on.
_NEEDS_GUARD = re.compile(r"'*[\t\r\n]|'* *[=+\-@]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_LETTERS = 1_048_576, 16_384, 32_767
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike) -> None:
    """Write a table, without its index, so that `read_table` and spreadsheets read it rightly.

    The file is replaced only once the new one is whole. Text never becomes a formula.

    Parameters
    ----------
    table : pandas.DataFrame, or an iterable of them
        Several are written in turn, and must have the same columns. In Parquet, a column gets the
        type that holds its values in all of them, or else becomes text.
    path : path
        Ends in ``.csv``, ``.tsv``, either with ``.gz``, ``.xlsx`` or ``.parquet``.
    """
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame | Iterator | list | tuple):
        raise InputError(f"Expected a pandas DataFrame, or several; got a {type(table).__name__}.")
    write = writer_for(path)
    with naming(path), replacing(path) as temporary:
        write([table] if isinstance(table, pd.DataFrame) else _alike(table), temporary, Path(path))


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


def writer_for(path: PathLike) -> Callable[[Iterable[pd.DataFrame], Path, Path], None]:
    """The writer for a path's suffix; an error if there is none, or the path is unusable."""
    check_writable(path)
    for suffix, writer in _WRITERS.items():
        if Path(path).name.lower().endswith(suffix):
            return writer
    raise InputError(f"end a table's name in one of {', '.join(_WRITERS)}.", file=str(path))


def guarded(cell: Any) -> Any:
    """
    >>> guarded("=1+1"), guarded("-2.5"), unguarded(guarded("'=x"))
    ("'=1+1", '-2.5', "'=x")
    """
    risky = isinstance(cell, str) and _NEEDS_GUARD.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell


def _write_text(frames: Iterable[pd.DataFrame], temporary: Path, final: Path) -> None:
    opener: Any = gzip.open if final.suffix.lower() == ".gz" else open
    separator = "\t" if ".tsv" in final.name.lower() else ","
    is_plain = True
    with opener(temporary, "wt", encoding="utf-8", newline="") as file:
        for index, frame in enumerate(frames):
            safe = frame.copy(deep=False)
            for place, dtype in enumerate(frame.dtypes):
                if dtype.kind not in "biufmM":
                    column = frame.iloc[:, place].astype(object)
                    safe.isetitem(place, column.map(guarded, na_action="ignore"))
            safe.columns = [guarded(name) for name in frame.columns]
            text = safe.to_csv(sep=separator, index=False, header=index == 0, lineterminator="\r\n")
            is_plain &= text.isascii()
            file.write(text)
    if not is_plain and opener is open:  # Excel needs a byte-order mark to show accents
        with tempfile.TemporaryFile(dir=temporary.parent) as copy, temporary.open("rb+") as written:
            shutil.copyfileobj(written, copy)
            copy.seek(0)
            written.seek(0)
            written.write(codecs.BOM_UTF8)
            shutil.copyfileobj(copy, written)


def _write_xlsx(frames: Iterable[pd.DataFrame], temporary: Path, final: Path) -> None:
    from openpyxl import Workbook

    book = Workbook()
    sheet, n_rows = book.active, 0
    for index, frame in enumerate(frames):
        n_rows += len(frame)
        if n_rows >= _XLSX_ROWS or frame.shape[1] > _XLSX_COLUMNS:
            raise InputError(
                f"a sheet holds under {_XLSX_ROWS:,} rows, and {_XLSX_COLUMNS:,} columns. Use CSV."
            )
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        for row in [list(frame.columns), *rows] if index == 0 else rows:
            sheet.append([_xlsx_value(*pair) for pair in zip(row, frame.columns, strict=True)])
    sheet.freeze_panes = "A2"
    for cells in sheet.iter_cols(max_row=min(n_rows + 1, 1000)):
        longest = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[cells[0].column_letter].width = min(max(longest + 3, 10), 60)
    if n_rows:
        _offer_choices(book, frame, n_rows)
    for row in (row for tab in book for row in tab.iter_rows()):
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # openpyxl takes text that starts with "=" as a formula
            elif isinstance(cell.value, float):
                # openpyxl would write 16 digits, where a float needs up to 17.
                cell.value = repr(cell.value).removesuffix(".0")
                cell.data_type = "n"
    book.save(temporary)


def _offer_choices(book: Any, frame: pd.DataFrame, n_rows: int) -> None:
    """A categorical column that is left to be filled in gets a drop-down."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    for place, (name, column) in enumerate(frame.items(), 1):
        if column.dtype != "category" or column.notna().any() or column.cat.categories.empty:
            continue
        # In a formula, a list would be limited in length, and split at commas.
        tab, letter = book.create_sheet(f"choices{place}"), get_column_letter(place)
        tab.sheet_state = "hidden"
        for choice in column.cat.categories:
            tab.append([_xlsx_value(choice, name)])
        choices = f"{tab.title}!$A$1:$A${tab.max_row}"
        menu = DataValidation("list", choices, allow_blank=True, showErrorMessage=True)
        menu.add(f"{letter}2:{letter}{n_rows + 1}")
        book.active.add_data_validation(menu)


def _xlsx_value(value: Any, column: Any) -> Any:
    """What a cell cannot hold as it is goes in as text."""
    if isinstance(value, np.number | np.bool_ | np.ndarray):
        value = value.tolist()
    if (
        value is None
        or (isinstance(value, int) and abs(value) < 10**15)  # Excel keeps 15 digits
        or (isinstance(value, float) and math.isfinite(value))
        or (isinstance(value, Decimal) and value.is_finite() and len(value.as_tuple().digits) <= 15)
        or (isinstance(value, date) and value.year >= 1900 and not getattr(value, "tzinfo", None))
        or (isinstance(value, time) and not value.tzinfo)
    ):
        return value
    if len(text := str(value)) > _XLSX_LETTERS or re.search(_CONTROL, text):
        raise InputError(
            f"a cell of the column {column!r:.80} has control characters, or more than "
            f"{_XLSX_LETTERS:,} letters, which xlsx cannot hold. Use CSV."
        )
    return text


_WRITERS = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".csv.gz": _write_text,
    ".tsv.gz": _write_text,
    ".xlsx": _write_xlsx,
    ".parquet": write_parquet,
}
