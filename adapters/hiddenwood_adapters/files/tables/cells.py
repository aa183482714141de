"""Finding the header and the rows in a CSV file or a sheet. Every cell stays text."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

import pandas as pd

from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.files.source import MIB, as_text
from hiddenwood_adapters.labels import GAP_SPELLINGS

MAX_COLUMNS = 20_000
MAX_LINE = 4 * MIB
MAX_SHEET_BYTES = 1024 * MIB
_SAMPLE_ROWS, _MOST_NOTES = 200, 50
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Grid:
    rows: Iterator[Row]
    delimiter: str


def csv_grid(stream: IO[bytes], encoding: str | None, name: str) -> Grid:
    lines = _lines(as_text(stream, encoding, name))
    head = list(islice(lines, _SAMPLE_ROWS))
    if head and (hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):  # Excel's own marker
        delimiter, head[0] = hint[1], "\n"
    else:
        delimiter = max("\t;,|", key=lambda candidate: _regularity(head, candidate))
        if not _regularity(head, delimiter):
            delimiter = ","
    return Grid(_csv_rows(chain(head, lines), delimiter), delimiter)


def sheet_grid(stream: IO[bytes], sheet: str | None) -> Grid:
    return Grid(_sheet_rows(stream.read(), sheet), ",")


def text_frames(grid: Grid, cells_a_frame: int, *, notes: bool = False) -> Iterator[pd.DataFrame]:
    """The rows under the header, at least one frame of them, indexed by line.

    With `notes`, rows may be shorter or longer than the header, and the caller judges them.
    """
    rows = (row for row in grid.rows if row[1])
    head = list(islice(rows, _SAMPLE_ROWS))
    start = _header_position(head)
    if notes:
        head = _evened(head[start], [*head[start + 1 :], *rows])
        start = 0
    names = _column_names(head[start], head[start + 1 :])
    if not notes:
        _warn_of_a_second_header(head[start][0], head[start + 1 :])
    body = _full_rows(chain(head[start + 1 :], rows), names, notes)
    size, first = max(1, cells_a_frame // len(names)), True
    while (chunk := list(islice(body, size))) or first:
        cells = [row for _, row in chunk]
        frame = pd.DataFrame(cells, [line for line, _ in chunk], range(len(names)), dtype=object)
        kept = [place for place, name in enumerate(names) if name]
        yield frame[kept].set_axis([names[place] for place in kept], axis=1)
        first = False


def _evened(header: Row, body: list[Row]) -> list[Row]:
    rows = [header, *(row for row in body if any(map(str.strip, row[1])))]
    line, widest = max(rows, key=lambda row: len(row[1]))
    if len(widest) > len(header[1]) + _MOST_NOTES:
        raise InputError(f"{len(widest)} cells, but the header has {len(header[1])}.", line=line)
    return [(line, cells + [""] * (len(widest) - len(cells))) for line, cells in rows]


def _lines(text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise InputError(f"longer than the limit of {MAX_LINE // MIB} MiB.", line=number)
        if "\0" in line:
            raise InputError("binary data. Expected CSV, TSV, xlsx or Parquet.", line=number)
        yield line.removeprefix("\ufeff") if number == 1 else line.rstrip("\x1a")


def _regularity(lines: list[str], delimiter: str) -> int:
    """How many rows share the commonest width above one."""
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
    except csv.Error:
        return 0
    regular = max((count for width, count in widths.items() if width > 1), default=0)
    return regular if 4 * regular >= widths.total() else 0


def _csv_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    # The reader pads nothing and, given this last line, shows a quote that was never closed.
    reader = csv.reader(chain(lines, ["\0"]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                raise InputError("a quote is never closed.", line=line)
            yield line, cells if len(cells) > 1 or (cells and cells[0].strip()) else []
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{error}. Is a quote left open?", line=line) from None


def _sheet_rows(content: bytes, name: str | None) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > MAX_SHEET_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_SHEET_BYTES // MIB} MiB.")
        books = [
            load_workbook(io.BytesIO(content), read_only=True, data_only=values)
            for values in (True, False)
        ]
        title = _choose_sheet(books[0], name)
        for book in books:
            book[title].reset_dimensions()  # some programs record them wrongly
        width = 0
        for line, pair in enumerate(zip(*(book[title].rows for book in books), strict=True), 1):
            cells = [_cell_text(cell, source, line) for cell, source in zip(*pair, strict=True)]
            width = max(width, len(cells))
            yield line, cells + [""] * (width - len(cells)) if any(cells) else []
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise InputError(f"this is not a readable xlsx workbook ({error}).") from error


def _choose_sheet(book: Any, name: str | None) -> str:
    if name is not None:
        if name not in book.sheetnames:
            raise unknown_name("sheet", name, book.sheetnames)
        return name
    filled: list[str] = [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(any(row) for row in sheet.iter_rows(max_row=_SAMPLE_ROWS, values_only=True))
    ]
    if len(filled) > 1:
        warn(f"Read the sheet {filled[0]!r}. The workbook also has {listing(filled[1:])}.")
    return filled[0] if filled else str(book.sheetnames[0])


def _cell_text(cell: Any, source: Any, line: int) -> str:
    if cell.value is None and source.data_type == "f" and cell.data_type not in ("s", "str"):
        raise InputError(
            f"the formula in {source.coordinate} has no stored result. "
            "Open the file in a spreadsheet and save it.",
            line=line,
        )
    return "" if cell.value is None else str(cell.value).removesuffix(" 00:00:00")


def _header_position(head: list[Row]) -> int:
    """The first row that is about as full as the table is wide. Rows above it are a title."""
    filled = [[place for place, cell in enumerate(cells) if cell.strip()] for _, cells in head]
    width = max(map(len, filled), default=0)
    if not width:
        raise InputError("the file is empty.")
    usual = Counter(len(cells) for _, cells in head[len(head) // 2 :]).most_common(1)[0][0]
    width = min(width, usual)
    for position, ((_, cells), places) in enumerate(zip(head, filled, strict=True)):
        is_comment = cells[0].startswith(("# ", "//")) and len(places) != width
        # An index column comes first and has no name.
        unnamed_index = len(places) == width - 1 and not cells[0].strip()
        if not is_comment and (len(places) >= min(width, max(2, 0.7 * width)) or unnamed_index):
            if position and all(re.fullmatch(r"[-+\d.,]+", cells[p].strip()) for p in places):
                raise InputError(
                    "this row has more cells than the header above it.", line=head[position][0]
                )
            return position
    return 0


def _warn_of_a_second_header(line: int, rows: list[Row]) -> None:
    """Words above nothing but numbers are a header under a full-width title, or units."""
    if len(rows) < 2 or any(_NUMERAL.fullmatch(cell) for cell in rows[0][1]):
        return
    tops = []
    for top, *below in zip(*(cells for _, cells in rows if any(cells)), strict=False):
        values = [cell for cell in below if cell.strip().lower() not in GAP_SPELLINGS]
        if values and all(map(_NUMERAL.fullmatch, values)):
            tops.append(top.strip().lower())
    if tops and not GAP_SPELLINGS.intersection(tops) and not any("inf" in top for top in tops):
        warn(
            f"Line {line} was read as the header, but line {rows[0][0]} has words where all later "
            "lines have numbers. If one of the two is a title or holds units, delete it."
        )


def _column_names(header: Row, sample: list[Row]) -> list[str]:
    """Stripped names. A column with neither a name nor values gets none, and is dropped."""
    line, names = header[0], [cell.strip() for cell in header[1]]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"more columns than the limit of {MAX_COLUMNS:,}.", line=line)
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"the header has {listing(twice)} twice.", line=line)
    if any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in names[:1] + names[-1:]):
        raise InputError("expected a header of column names, but found numbers.", line=line)
    for place, name in enumerate(names):
        if not name and any(place < len(cells) and cells[place].strip() for _, cells in sample):
            names[place] = f"Unnamed: {place}"
    return names


def _full_rows(rows: Iterable[Row], names: list[str], notes: bool) -> Iterator[Row]:
    width = len(names)
    needed = max(place for place, name in enumerate(names) if name) + 1
    nameless = [place for place, name in enumerate(names) if not name]
    empty_line, warned, last = None, False, (0, [""])
    for line, cells in rows:
        if not any(map(str.strip, cells)):
            empty_line = empty_line or line
            continue
        if empty_line and not warned:
            warn(f"Rows whose cells are all empty were skipped, the first on line {empty_line}.")
            warned = True
        if len(cells) != width or nameless:
            stray = cells[width:] + [cells[place] for place in nameless if place < len(cells)]
            if len(cells) < needed or any(map(str.strip, stray)):
                raise InputError(f"{len(cells)} cells, but the header has {needed}.", line=line)
            cells = (cells + [""] * width)[:width]
        if cells[0].strip() == names[0] and [cell.strip() for cell in cells] == names:
            raise InputError("the header appears again.", line=line)
        last = line, cells
        yield last
    if not notes and re.fullmatch(r"(grand )?totals?:?|sum:?", last[1][0].strip().lower()):
        warn(f"Line {last[0]} looks like a row of totals, but was read as data.")
