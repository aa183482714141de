"""A workbook's sheet as blocks of text cells, read by openpyxl."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.files.source import MIB
from hiddenwood_adapters.files.tables.blocks import HEAD_ROWS, MAX_COLUMNS, STORED, Block

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a cell's format, text that scales nothing


class PastOne(tuple[()]):
    """Stands for ``()`` as the states of a column of numbers, and says that its range goes past 1.

    In such a column, a cell that shows 88% might mean 88 as well as 0.88.
    """


def sheet_blocks(
    content: bytes, sheet: str | None, columns: Mapping[str, Any], limit: int
) -> Iterator[Block]:
    """The rows that are not empty, of a workbook that unpacks to at most `limit` bytes.

    `columns` has the names that the table is expected to have, each with its states, if known.
    A column of numbers has ``()``.
    """
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(part.file_size for part in parts) > limit:
            raise InputError(f"unpacks to more than the limit of {limit // MIB} MiB.")
        filled = (row for row in _rows(content, sheet, columns) if any(row[1]))
        while rows := dict(islice(filled, HEAD_ROWS)):
            texts = zip_longest(*rows.values(), fillvalue="")
            cells = pa.table({str(place): column for place, column in enumerate(texts)})
            # No row of a sheet is too short, since a sheet does not store empty cells.
            yield Block(np.array(list(rows)), np.full(len(rows), MAX_COLUMNS), cells)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise InputError(f"this is not a readable xlsx workbook ({error}).") from error


def _rows(
    content: bytes, sheet: str | None, columns: Mapping[str, Any]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and texts. The book is opened twice, for its values and its formulas."""
    from openpyxl import load_workbook

    values = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    formulas = load_workbook(io.BytesIO(content), read_only=True)
    title = _default_sheet(values, columns) if sheet is None else sheet
    if title not in values.sheetnames:
        raise unknown_name("sheet", title, values.sheetnames)
    for book in values, formulas:
        book[title].reset_dimensions()  # Some programs record them wrongly.
    numeric = {
        str(name): own for name, own in columns.items() if isinstance(own, tuple) and not own
    }
    rows = _checked(values[title].rows, numeric) if numeric else values[title].rows
    pairs = zip(rows, formulas[title].rows, strict=True)
    yield from _filled_down((list(map(_text, *pair)) for pair in pairs), values[title])


def _checked(rows: Iterator[Any], numeric: Mapping[str, Any]) -> Iterator[Any]:
    """The rows of cells, unless a column with plain numbers past 1 also has a percentage.

    A cell that shows 88% holds 0.88, which is seldom meant beside an 85.
    """
    names: dict[int, str] = {}
    percentages: dict[str, Any] = {}
    past_one = {name for name, own in numeric.items() if isinstance(own, PastOne)}
    for row in rows:
        for place, cell in enumerate(row):
            if (text := str(cell.value).strip()) in numeric:
                names[place] = text
            elif place in names and cell.value and cell.data_type == "n":
                if "%" in _LITERAL.sub("", cell.number_format):
                    percentages.setdefault(names[place], cell)
                elif cell.value > 1:
                    past_one.add(names[place])
        for name, cell in percentages.items():
            if name in past_one:
                raise InputError(
                    f"{cell.coordinate} shows {100 * cell.value:g}%, but holds {cell.value:g}, "
                    f"and {name!r} goes past 1. Format the column as plain numbers, and type "
                    "those that you mean.",
                    line=cell.row,
                )
        yield row


def _filled_down(rows: Iterator[list[str]], sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """The numbered rows, with a merged cell's text in each row that it spans.

    The text stays in its first column, so that a title across the table is not taken for a header.
    """
    from openpyxl.utils import column_index_from_string

    ends: dict[int, dict[int, int]] = defaultdict(dict)  # the last line, by first line and column
    # In read-only mode, openpyxl does not list the merged cells.
    with sheet._get_source() as xml:  # noqa: SLF001
        for column, first, last in _MERGED.findall(xml.read()):
            ends[int(first)][column_index_from_string(column.decode()) - 1] = int(last)
    spanning: dict[int, tuple[str, int]] = {}  # the text and its last line, by column
    for line, texts in enumerate(rows, 1):
        spanning = {at: span for at, span in spanning.items() if span[1] >= line}
        if any(texts):  # A row with nothing of its own only makes the one above it taller.
            for at, (text, _) in spanning.items():
                texts += [""] * (at + 1 - len(texts))
                texts[at] = text
        spanning |= {at: (texts[at], end) for at, end in ends.pop(line, {}).items() if texts[at:]}
        yield line, texts


def _default_sheet(book: Any, columns: Collection[str]) -> str:
    """The first that is visible and not empty. No other one may hold rows of the same table."""
    heads = {
        sheet.title: list(sheet.iter_rows(max_row=HEAD_ROWS, values_only=True))
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    filled = [title for title, rows in heads.items() if any(map(any, rows))]
    first, *others = filled or book.sheetnames[:1]
    names = _folded(columns)
    # One name alone may well stand in a note, so it takes two to make a header.
    if more := [t for t in others if any(len(_folded(row) & names) > 1 for row in heads[t])]:
        raise InputError(
            f"beside {first!r}, the workbook has rows of this table in {listing(more)}. Name "
            "one sheet at a time, with sheet= or --sheet."
        )
    if others:
        warn(f"Read the sheet {first!r}. The workbook also has {listing(others)}.")
    return str(first)


def _folded(cells: Collection[Any]) -> set[str]:
    return {str(cell).strip().casefold() for cell in cells}


def _text(cell: Any, formula: Any) -> str:
    """The text of a cell, from the book of values. `formula` is the same cell in the other."""
    value = cell.value
    if value is None and formula.data_type == "f" and cell.data_type not in ("s", "str"):
        raise InputError(
            f"the formula in {formula.coordinate} has no stored result. "
            "Open the file in a spreadsheet and save it.",
            line=formula.row,
        )
    if isinstance(value, int | float):
        # Excel writes out large floats in full, and openpyxl takes them for integers.
        return f"{STORED}{value if abs(value) < 2**63 else float(value)}"
    return "" if value is None else str(value).removesuffix(" 00:00:00")
