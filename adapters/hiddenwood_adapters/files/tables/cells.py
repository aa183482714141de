"""Finding the header and the rows among a file's cells. No text is typed yet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiddenwood.arrays import Bools, Ints
from hiddenwood.errors import InputError, listing, warn
from hiddenwood_adapters.files.tables.grids import (
    SAMPLE_ROWS,
    Block,
    Cells,
    CsvGrid,
    Row,
    SheetGrid,
)
from hiddenwood_adapters.files.tables.writing import unguarded
from hiddenwood_adapters.labels import GAP_SPELLINGS

MAX_COLUMNS = 20_000
TOO_MANY_COLUMNS = f"more columns than the limit of {MAX_COLUMNS:,}."
ROWS_A_PIECE = 2**15 - 1  # so that a cell is a 16-bit position among its piece's distinct texts
_MOST_NOTES = 50
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")


def text_blocks(
    grid: CsvGrid | SheetGrid, cells_a_block: int, *, notes: bool = False
) -> Iterator[tuple[Cells, bool]]:
    """The rows under the header, in at least one block; and whether it is the last.

    With `notes`, rows may be shorter or longer than the header, and the caller judges them.
    """
    names, first = _head(grid, notes)
    parts = chain([first], grid.rest(len(names)))
    blocks = (part if isinstance(part, Block) else _block_of(part, names) for part in parts)
    named = {place: unguarded(name) for place, name in enumerate(names) if name}
    size, room, is_first = max(1, cells_a_block // len(names)), 0, True
    pieces = [_encoded(_block_of([], names), named)]
    for block in _data_rows(blocks, names, notes):
        while len(block.lines):
            if not room:
                if not is_first:
                    yield _joined(pieces, grid, named), False
                pieces, room, is_first = [], size, False
            count = min(room, ROWS_A_PIECE, len(block.lines))
            pieces.append(_encoded(block[:count], named))
            block, room = block[count:], room - count
    yield _joined(pieces, grid, named), True


def _head(grid: CsvGrid | SheetGrid, notes: bool) -> tuple[list[str], Block]:
    """The columns' names, and the rows that were read to find them."""
    head = []
    for line, cells in islice(grid.rows, SAMPLE_ROWS):
        if len(cells) > MAX_COLUMNS:
            raise InputError(TOO_MANY_COLUMNS, line=line)
        head.append((line, cells))
    header, *body = head[_header_position(head) :]
    if notes:
        header, *body = _evened(header, [*body, *grid.rows])
    names = _column_names(header, body)
    if not notes:
        _warn_of_a_second_header(header[0], body)
    return names, _block_of(body, names)


def _encoded(block: Block, names: dict[int, str]) -> Block:
    kind = pa.dictionary(pa.int16(), pa.string())
    columns = [block.cells[place].dictionary_encode().cast(kind) for place in names]
    return Block(block.lines, pa.table(columns, list(names.values())))


def _joined(pieces: list[Block], grid: CsvGrid | SheetGrid, names: dict[int, str]) -> Cells:
    lines = pieces[0].lines.append([piece.lines for piece in pieces[1:]]).rename("line")
    texts = pa.concat_tables(piece.cells for piece in pieces)
    return Cells(lines, texts, grid.take_stored(lines, names))


def _evened(header: Row, body: list[Row]) -> list[Row]:
    rows = [header, *(row for row in body if any(map(str.strip, row[1])))]
    line, widest = max(rows, key=lambda row: len(row[1]))
    if len(widest) > len(header[1]) + _MOST_NOTES:
        raise InputError(f"{len(widest)} cells, but the header has {len(header[1])}.", line=line)
    return [(line, cells + [""] * (len(widest) - len(cells))) for line, cells in rows]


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
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"the header has {listing(twice)} twice.", line=line)
    if any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in names[:1] + names[-1:]):
        raise InputError("expected a header of column names, but found numbers.", line=line)
    for place, name in enumerate(names):
        if not name and any(place < len(cells) and cells[place].strip() for _, cells in sample):
            names[place] = f"Unnamed: {place}"
    return names


def _block_of(rows: list[Row], names: list[str]) -> Block:
    """A row may lack or add empty cells after the last column that has a name."""
    width, needed = len(names), _n_needed(names)
    for line, cells in rows:
        if len(cells) != width:
            if any(map(str.strip, cells if len(cells) < needed else cells[width:])):
                raise InputError(f"{len(cells)} cells, but the header has {needed}.", line=line)
            cells[:] = (cells + [""] * width)[:width]
    lines = pd.Index([line for line, _ in rows], dtype=np.int64)
    if rows and rows[-1][0] - rows[0][0] == len(rows) - 1:
        lines = pd.RangeIndex(rows[0][0], rows[-1][0] + 1)  # which takes no memory
    columns = zip(*(cells for _, cells in rows), strict=True) if rows else [()] * width
    return Block(lines, pa.table([pa.array(each, pa.string()) for each in columns], names))


def _n_needed(names: list[str]) -> int:
    return max(place for place, name in enumerate(names) if name) + 1


def _data_rows(blocks: Iterable[Block], names: list[str], notes: bool) -> Iterator[Block]:
    """Without the rows whose cells are all empty."""
    first_empty, is_warned, last = np.inf, len(names) == 1, (0, "")
    for block in blocks:
        lines, cells = block.lines, block.cells
        for place in (place for place, name in enumerate(names) if not name):
            if (stray := np.flatnonzero(~_are(cells[place], ""))).size:
                words = f"{len(names)} cells, but the header has {_n_needed(names)}."
                raise InputError(words, line=int(lines[stray[0]]))
        if (again := _rows_like(cells, names)).size:
            raise InputError("the header appears again.", line=int(lines[again[0]]))
        if (empty := _rows_like(cells, [""] * len(names))).size:
            first_empty, kept = min(first_empty, lines[empty[0]]), np.arange(len(lines))
            lines, cells = lines.delete(empty), cells.take(np.delete(kept, empty))
        if not len(lines):
            continue
        last = lines[-1], cells[0][-1].as_py()
        if first_empty < last[0] and not is_warned:
            warn(f"Rows whose cells are all empty were skipped, the first on line {first_empty}.")
            is_warned = True
        yield Block(lines, cells)
    if not notes and re.fullmatch(r"(grand )?totals?:?|sum:?", last[1].strip().lower()):
        warn(f"Line {last[0]} looks like a row of totals, but was read as data.")


def _rows_like(cells: pa.Table, texts: Sequence[str]) -> Ints:
    rows = np.flatnonzero(_are(cells[0], texts[0]))
    for place, text in enumerate(texts):
        if not rows.size:
            break
        rows = rows[_are(cells[place].take(rows), text)]
    return rows


def _are(column: pa.ChunkedArray, text: str) -> Bools:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), text), dtype=bool)
