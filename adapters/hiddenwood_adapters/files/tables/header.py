"""Finding a table's header and its rows among a file's cells, which are still text.

People put titles and comments above a table, units below its header, and totals at its end. Titles
and comments are skipped. The others cannot be told from data for sure, and get a warning.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hiddenwood.arrays import Bools, Ints
from hiddenwood.errors import InputError, listing, warn
from hiddenwood_adapters.files.tables.blocks import STORED, Block, joined
from hiddenwood_adapters.files.tables.formula_guard import unguarded
from hiddenwood_adapters.labels import GAP_SPELLINGS

UNNAMED = "Unnamed: "  # as pandas starts the name of a column that has none
_NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")


def under_header(blocks: Iterator[Block], *, notes: bool) -> tuple[list[str], Iterator[Block]]:
    """The names of the table's columns, and its rows in at least one block.

    With `notes`, the file may have remarks among its rows. So a row may be shorter or longer than
    the header, and the caller judges it.
    """
    blocks = filter(len, blocks)
    first = list(islice(blocks, None if notes else 1))
    if not first:
        raise InputError("the file is empty.")
    head = joined(first)
    rows = _stripped_rows(head)
    position = _header_position(rows, head.lines)
    header, body = rows[position], rows[position + 1 :]
    line = int(head.lines[position])
    if notes:
        header = header + [""] * (head.cells.num_columns - len(header))
    elif _looks_like_a_header(body):
        warn(
            f"Line {line} was read as the header, but line {head.lines[position + 1]} has words "
            "where all later lines have numbers. If one of the two is a title or holds units, "
            "delete it."
        )
    names = _column_names(header, body, line)
    data = _data_rows(chain([head[position + 1 :]], blocks), names, notes=notes)
    return [unguarded(name) for name in names if name], data


def _stripped_rows(block: Block) -> list[list[str]]:
    rows = zip(*block.cells.to_pydict().values(), strict=True)
    return [
        [cell.removeprefix(STORED).strip() for cell in row[:width]]
        for row, width in zip(rows, block.widths, strict=True)
    ]


def _header_position(rows: list[list[str]], lines: Ints) -> int:
    """The first row that is about as full as the table is wide. Rows above it are a title."""
    filled = [[cell for cell in row if cell] for row in rows]
    # The later rows show how wide the table is, since a title can only be among the first.
    usual_width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    width = min(max(map(len, filled)), usual_width)
    if not width:
        raise InputError("the file is empty.")
    for position, (row, cells) in enumerate(zip(rows, filled, strict=True)):
        is_comment = row[0].startswith(("# ", "//")) and len(cells) != width
        is_full = len(cells) >= min(width, max(2, 0.7 * width))
        lacks_only_an_index = len(cells) == width - 1 and not row[0]
        if (is_full or lacks_only_an_index) and not is_comment:
            if position and all(map(_NUMERAL.fullmatch, cells)):
                line = int(lines[position])
                raise InputError("this row has more cells than the header above it.", line=line)
            return position
    return 0


def _looks_like_a_header(body: list[list[str]]) -> bool:
    """Whether the first row has words above every column of numbers, as a row of units does."""
    if len(body) < 2 or any(_NUMERAL.fullmatch(cell.lstrip("<>≤≥= ")) for cell in body[0]):
        return False
    tops = []
    for top, *below in zip(*filter(any, body), strict=False):
        values = [cell for cell in below if cell.lower() not in GAP_SPELLINGS]
        if values and all(map(_NUMERAL.fullmatch, values)):
            tops.append(top.lower())
    return bool(tops) and not any(top in GAP_SPELLINGS or "inf" in top for top in tops)


def _column_names(header: list[str], body: list[list[str]], line: int) -> list[str]:
    """A name for each column. One with neither a name nor values gets an empty one."""
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"the header has {listing(twice)} twice.", line=line)
    if any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in (header[0], header[-1])):
        raise InputError("expected a header of column names, but found numbers.", line=line)
    fallbacks = {at: f"{UNNAMED}{at}" for row in body for at, cell in enumerate(row) if cell}
    return [name or fallbacks.get(place, "") for place, name in enumerate(header)]


def _data_rows(blocks: Iterable[Block], names: list[str], *, notes: bool) -> Iterator[Block]:
    """The named columns, without the rows whose cells are all empty."""
    named = {place: unguarded(name) for place, name in enumerate(names) if name}
    n_needed = max(named) + 1
    empty_lines: list[int] = []
    last_line, last_start = 0, ""
    for block in blocks:
        padding = [pa.repeat("", len(block))] * (len(names) - block.cells.num_columns)
        columns = [*block.cells.columns, *padding]
        is_empty = _rows_like(columns, [""] * len(columns))
        # A row does not fit if it is too short, or has a value in a column without a name.
        is_misfit = (block.widths < n_needed) & ~is_empty & (not notes)
        for place in set(range(len(columns))) - named.keys():
            is_misfit |= ~_rows_like([columns[place]], [""])
        if is_misfit.any():
            row = is_misfit.argmax()
            width = min(block.widths[row], len(columns))
            line = int(block.lines[row])
            raise InputError(f"{width} cells, but the header has {n_needed}.", line=line)
        if (repeats := block.lines[_rows_like(columns, names)]).size:
            raise InputError("the header appears again.", line=int(repeats[0]))
        cells = pa.table({name: columns[place] for place, name in named.items()})
        block = Block(block.lines, block.widths, cells)
        if is_empty.any():
            empty_lines.append(block.lines[is_empty][0])
            block = block[~is_empty]
        if len(block):
            last_line, last_start = block.lines[-1], block.cells[0][-1].as_py()
        yield block
    if empty_lines and empty_lines[0] < last_line and len(names) > 1:
        warn(f"Rows whose cells are all empty were skipped, the first on line {empty_lines[0]}.")
    if not notes and re.fullmatch(r"(grand )?totals?:?|sum:?", last_start.strip().lower()):
        warn(f"Line {last_line} looks like a row of totals, but was read as data.")


def _rows_like(columns: Sequence[pa.ChunkedArray], texts: Sequence[str]) -> Bools:
    """Which rows have these texts in their first cells, ignoring spaces around them."""
    is_like = np.ones(len(columns[0]), dtype=bool)
    for column, text in zip(columns, texts, strict=False):
        if not is_like.any():
            break
        is_like &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), text), dtype=bool)
    return is_like
