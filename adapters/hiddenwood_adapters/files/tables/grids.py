"""The cells of a CSV file or of a sheet, as text, with their lines; and a sheet's stored values."""

import csv
import io
import re
import zipfile
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.files.source import MIB

MAX_LINE = 4 * MIB
MAX_SHEET_BYTES = 1024 * MIB
SAMPLE_ROWS = 200
_DELIMITERS = "\t;,|"
_LEAST_BLOCK, _BLOCK_A_COLUMN = 2**18, 2**12  # characters that are parsed at once

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Block:
    """Rows of one width."""

    lines: pd.Index
    cells: pa.Table

    def __getitem__(self, rows: slice) -> "Block":
        return Block(self.lines[rows], self.cells[rows])


@dataclass(frozen=True)
class Cells:
    """Rows under their columns' names, not yet typed."""

    lines: pd.Index
    texts: pa.Table  # dictionary-encoded
    stored: pd.DataFrame | None  # a workbook's numbers and Booleans, with None for other cells


class CsvGrid:
    """Arrow reads the stretches in which each line is one full row.

    It cannot count lines, nor take ragged rows, so the other stretches are read a row at a time.
    """

    def __init__(self, text: IO[str]) -> None:
        self._text, self._held, self._n_lines = text, deque[str](), 0
        head = list(islice(self._lines(), SAMPLE_ROWS))
        if head and (hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):  # Excel's own marker
            self.delimiter, head[0] = hint[1], "\n"
        else:
            scores = {each: _regularity(head, each) for each in _DELIMITERS}
            self.delimiter = max(scores, key=scores.__getitem__) if any(scores.values()) else ","
        self._held, self._n_lines = deque(head), 0
        self.rows = self._rows()

    def take_stored(self, lines: pd.Index, names: Mapping[int, str]) -> None:
        """A text file stores nothing but text."""

    def rest(self, width: int) -> Iterator[Block | list[Row]]:
        """What has not been taken from `rows`."""
        size = max(_LEAST_BLOCK, _BLOCK_A_COLUMN * width)
        while stretch := self._text.read(size) + self._text.readline(MAX_LINE):
            if (cells := _by_arrow(stretch, self.delimiter, width)) is not None:
                first, self._n_lines = self._n_lines + 1, self._n_lines + len(cells)
                yield Block(pd.RangeIndex(first, first + len(cells)), cells)
                continue
            self._held.extend(io.StringIO(stretch, newline=""))
            rows = []
            while self._held and (row := next(self.rows, None)):
                rows.append(row)
            yield rows

    def _lines(self) -> Iterator[str]:
        while line := self._held.popleft() if self._held else self._text.readline(MAX_LINE):
            number = self._n_lines = self._n_lines + 1
            if len(line) >= MAX_LINE:
                raise InputError(f"longer than the limit of {MAX_LINE // MIB} MiB.", line=number)
            if "\0" in line:
                raise InputError("binary data. Expected CSV, TSV, xlsx or Parquet.", line=number)
            yield (line.removeprefix("\ufeff") if number == 1 else line.rstrip("\x1a")) or "\n"

    def _rows(self) -> Iterator[Row]:
        # The reader pads nothing and, given this last line, shows a quote that was never closed.
        lines, line = chain(self._lines(), ["\0"]), 1
        try:
            for cells in csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True):
                if cells == ["\0"]:
                    return
                if cells and cells[-1].endswith("\0"):
                    raise InputError("a quote is never closed.", line=line)
                if len(cells) > 1 or (cells and cells[0].strip()):
                    yield line, cells
                line = self._n_lines + 1
        except csv.Error as error:
            what = re.sub("field larger.*", "a cell passes the limit of 128 KiB", str(error))
            raise InputError(f"{what}. Is a quote left open?", line=line) from None


class SheetGrid:
    """A sheet's rows as text, by which the header and the data are found.

    A number's text would be open to another decimal mark, so `take_stored` hands out the numbers.
    """

    delimiter = ","

    def __init__(self, stream: IO[bytes], sheet: str | None, columns: Collection[str]) -> None:
        """`columns` are names that the table is expected to have."""
        self._stored: dict[int, dict[int, Any]] = {}  # by line, then by place in the row
        self.rows = self._rows(_sheet_rows(stream.read(), sheet, columns))

    def rest(self, width: int) -> Iterator[Block | list[Row]]:
        return iter(lambda: list(islice(self.rows, 1 + _LEAST_BLOCK // width)), [])

    def take_stored(self, lines: pd.Index, names: Mapping[int, str]) -> pd.DataFrame:
        """The numbers and Booleans on these lines, with None for other cells, and forget them."""
        rows = [self._stored.pop(line) for line in lines]
        values = [[row.get(place) for place in names] for row in rows]
        return pd.DataFrame(values, lines, list(names.values()), dtype=object)

    def _rows(self, rows: Iterator[tuple[int, list[Any]]]) -> Iterator[Row]:
        width = 0
        for line, values in rows:
            cells = [_cell_text(value) for value in values]
            width = max(width, len(cells))
            if any(cells):
                self._stored[line] = {
                    place: value
                    for place, value in enumerate(values)
                    if isinstance(value, bool | int | float)
                }
                yield line, cells + [""] * (width - len(cells))


def _by_arrow(stretch: str, delimiter: str, width: int) -> pa.Table | None:
    """None unless every line is a row of this width, which `CsvGrid.rows` would read alike."""
    quotes = (f'{delimiter} "', '  "', '\n "', '\r "') if '"' in stretch else ()
    odd = ("\0", "\x1a", "\ufeff", *quotes)
    if delimiter not in _DELIMITERS or stretch.startswith(' "') or any(o in stretch for o in odd):
        return None
    lines = stretch.encode().splitlines()
    if max(map(len, lines)) > csv.field_size_limit():
        return None
    lines.append(delimiter.join("0" * width).encode())  # a quote left open would swallow it
    content, names = b"\n".join(lines), [str(place) for place in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return cells[:-1] if len(cells) == len(lines) else None


def _regularity(lines: list[str], delimiter: str) -> int:
    """How many rows share the commonest width above one."""
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
    except csv.Error:
        return 0
    regular = max((count for width, count in widths.items() if width > 1), default=0)
    return regular if 4 * regular >= widths.total() else 0


def _sheet_rows(
    content: bytes, name: str | None, columns: Collection[str]
) -> Iterator[tuple[int, list[Any]]]:
    from openpyxl import load_workbook

    try:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > MAX_SHEET_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_SHEET_BYTES // MIB} MiB.")
        books = [
            load_workbook(io.BytesIO(content), read_only=True, data_only=values)
            for values in (True, False)
        ]
        title = _choose_sheet(books[0], name, columns)
        for book in books:
            book[title].reset_dimensions()  # some programs record them wrongly
        for line, pair in enumerate(zip(*(book[title].rows for book in books), strict=True), 1):
            yield (
                line,
                [_cell_value(cell, source, line) for cell, source in zip(*pair, strict=True)],
            )
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise InputError(f"this is not a readable xlsx workbook ({error}).") from error


def _choose_sheet(book: Any, name: str | None, columns: Collection[str]) -> str:
    if name is not None:
        if name not in book.sheetnames:
            raise unknown_name("sheet", name, book.sheetnames)
        return name
    filled: list[str] = [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(any(row) for row in sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True))
    ]
    if more := [title for title in filled[1:] if _has_header(book[title], columns)]:
        raise InputError(
            f"beside {filled[0]!r}, the workbook has rows of this table in {listing(more)}. Name "
            "one sheet at a time, with sheet= or --sheet."
        )
    if len(filled) > 1:
        warn(f"Read the sheet {filled[0]!r}. The workbook also has {listing(filled[1:])}.")
    return filled[0] if filled else str(book.sheetnames[0])


def _has_header(sheet: Any, columns: Collection[str]) -> bool:
    """Whether a row names two of the columns. One name alone may well stand in a note."""
    names = {str(name).strip().casefold() for name in columns}
    return any(
        len({str(cell).strip().casefold() for cell in row} & names) > 1
        for row in sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True)
    )


def _cell_value(cell: Any, source: Any, line: int) -> Any:
    if cell.value is None and source.data_type == "f" and cell.data_type not in ("s", "str"):
        raise InputError(
            f"the formula in {source.coordinate} has no stored result. "
            "Open the file in a spreadsheet and save it.",
            line=line,
        )
    # Excel writes out large floats in full, and openpyxl takes them for integers.
    is_huge = isinstance(cell.value, int) and abs(cell.value) >= 2**63
    return float(cell.value) if is_huge else cell.value


def _cell_text(value: Any) -> str:
    return "" if value is None else str(value).removesuffix(" 00:00:00")
