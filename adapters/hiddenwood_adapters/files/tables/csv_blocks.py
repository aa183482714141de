"""A CSV file as blocks of text cells, parsed by Arrow a stretch of lines at a time.

Arrow neither counts lines nor takes rows of different widths, so this module adds both.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hiddenwood.errors import InputError
from hiddenwood_adapters.files.source import MIB
from hiddenwood_adapters.files.tables.blocks import HEAD_ROWS, Block, check_width, stacked

MAX_LINE = 4 * MIB  # Without this limit, a file with no line ends would be read whole.
_STRETCH = 2**14  # characters for each column, so that Arrow's cost per column stays small


def csv_blocks(text: IO[str]) -> tuple[str, Iterator[Block]]:
    """The file's delimiter, and its rows without the blank lines."""
    head = list(islice(iter(lambda: text.readline(MAX_LINE), ""), HEAD_ROWS))
    delimiters = "\t;,|"
    if head and (marker := re.fullmatch(r'\ufeff?"?sep=([\t -~])"?\s*', head[0])):
        delimiters, head[0] = marker[1], "\n"  # Excel names its delimiter in this way.
    sample = "".join(head).removeprefix("\ufeff")
    delimiter, width = _layout(sample, delimiters)
    check_width(width)
    return delimiter, _blocks(sample, text, delimiter, width)


def _layout(sample: str, delimiters: str) -> tuple[str, int]:
    """The delimiter that gives the most rows of one width, and that width.

    `csv.Sniffer` gives up on a file that has a title above the table, or a single column.
    """
    layout, most_rows = (delimiters if len(delimiters) == 1 else ",", 1), 0
    for delimiter in delimiters:
        # With a width of 1, Arrow sets aside every row that this delimiter splits.
        unsplit, split = _parse(sample + "\n", delimiter, width=1)
        n_filled = len(split) + np.count_nonzero(unsplit[0])
        for width, n_rows in Counter(row.actual_columns for row in split).most_common(1):
            # A table of one column may have a delimiter in a few of its cells.
            if n_rows > most_rows and n_rows >= n_filled / 4:
                layout, most_rows = (delimiter, width), n_rows
    return layout


def _blocks(stretch: str, text: IO[str], delimiter: str, width: int) -> Iterator[Block]:
    """The rows of a first stretch, and then those of the rest of the text."""
    first_line = 1
    while stretch := stretch.rstrip("\x1a"):  # DOS ends a file with this character.
        following = text.read(_STRETCH * width) + text.readline(MAX_LINE)
        lines = _checked_lines(stretch, first_line)
        block = _block(stretch, delimiter, width, first_line)
        if block is None:
            # The stretch ends within quotes, so its last row is read again with the next one.
            block = _block(stretch + '"', delimiter, width, first_line)
            assert block is not None
            last_start = int(block.lines[-1])
            unfinished = b"".join(lines[last_start - first_line :]).decode()
            if not following or len(unfinished) > MAX_LINE:
                raise InputError("a quote is never closed.", line=last_start)
            block, lines = block[:-1], lines[: last_start - first_line]
            following = unfinished + following
        is_blank = np.fromiter(map(bytes.isspace, lines), bool)[block.lines - first_line]
        yield block[~is_blank] if is_blank.any() else block
        stretch, first_line = following, first_line + len(lines)


def _checked_lines(stretch: str, first_line: int) -> list[bytes]:
    lines = stretch.encode().splitlines(keepends=True)
    if "\0" in stretch or max(map(len, lines)) >= MAX_LINE:
        for number, line in enumerate(lines, first_line):
            if b"\0" in line:
                raise InputError("binary data. Expected CSV, TSV, xlsx or Parquet.", line=number)
            if len(line) >= MAX_LINE:
                raise InputError(f"longer than the limit of {MAX_LINE // MIB} MiB.", line=number)
    return lines


def _block(stretch: str, delimiter: str, width: int, first_line: int) -> Block | None:
    """Every row of a stretch, or None if a quote is still open at its end."""
    # An open quote would swallow this last row, which is too wide to be taken for data.
    end_mark = "\0" + delimiter * width
    line_end = "" if stretch.endswith(("\n", "\r")) else "\n"
    cells, ragged = _parse(stretch + line_end + end_mark, delimiter, width)
    if not ragged or ragged.pop().text != end_mark:
        return None
    rows = np.arange(len(cells) + len(ragged))
    widths = np.full(len(rows), width, dtype=np.int32)
    if ragged:  # These rows are padded to one width, parsed, and put back in their places.
        places = [row.number - 1 for row in ragged]
        widths[places] = [row.actual_columns for row in ragged]
        widest = int(widths.max())
        check_width(widest, line=first_line + int(widths.argmax()))
        padded = "".join(f"{r.text}{delimiter * (widest - r.actual_columns)}\n" for r in ragged)
        cells = stacked([cells, _parse(padded, delimiter, widest)[0]])
        cells = cells.take(np.argsort([*np.delete(rows, places), *places]))
    if '"' in stretch and len(rows) < len(stretch.encode().splitlines()):
        # Quoted cells hold line breaks, which move all later rows down.
        counts = [pc.count_substring_regex(column, r"\r\n?|\n") for column in cells.columns]
        rows[1:] += np.sum(counts, axis=0).cumsum()[:-1]
    return Block(first_line + rows, widths, cells)


def _parse(stretch: str, delimiter: str, width: int) -> tuple[pa.Table, list[Any]]:
    """The rows that have `width` cells or none, and Arrow's description of each other row."""
    ragged = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    if ' "' in stretch:  # Arrow takes a quote as one only at the very start of a cell.
        quoted_cell = rf'(?<![^{re.escape(delimiter)}\r\n]) *+("(?:[^"]++|"")*+"?)'
        stretch = re.sub(quoted_cell, r"\1", stretch)
    content, names = stretch.encode(), [str(place) for place in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return cells, ragged
