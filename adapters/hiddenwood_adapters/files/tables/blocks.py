"""The form in which CSV files and workbooks are read: blocks of rows whose cells are all text.

A workbook knows which of its cells are numbers, and those must not be read again by a decimal mark.
So the text of such a cell starts with `STORED`, a character that no file's own text can hold.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError

STORED = "\0"
MAX_COLUMNS = 20_000  # Excel's own limit is 16,384.
MAX_CELLS = 2**28  # in a table that is read whole, which then takes 2 GiB as floats
HEAD_ROWS = 200  # The delimiter and the header are found from this many rows at the start.


@dataclass(frozen=True)
class Block:
    """Some rows of a file. Short rows are padded with empty cells."""

    lines: Ints  # the line on which each row starts
    widths: Ints  # how many cells each row has in the file
    cells: pa.Table

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> "Block":
        """The rows of a slice or of a Boolean mask."""
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        return Block(self.lines[rows], self.widths[rows], cells)


def stacked(tables: Iterable[pa.Table]) -> pa.Table:
    """Tables of text on top of each other. Columns that one lacks are empty there."""
    table = pa.concat_tables(tables, promote_options="default")
    return pa.table([column.fill_null("") for column in table.columns], table.column_names)


def joined(blocks: list[Block]) -> Block:
    return Block(
        np.concatenate([block.lines for block in blocks]),
        np.concatenate([block.widths for block in blocks]),
        stacked(block.cells for block in blocks),
    )


def regrouped(blocks: Iterable[Block], n_cells: int | None) -> Iterator[Block]:
    """The same rows in blocks of about `n_cells`; or else in one, within the limit on cells."""
    waiting, n_waiting = [], 0
    for block in blocks:
        waiting.append(block)
        n_waiting += len(block)
        if n_cells is None:
            check_cells(n_waiting * block.cells.num_columns)
            continue
        n_rows = max(1, n_cells // block.cells.num_columns)
        while n_waiting > n_rows:
            whole = joined(waiting)
            yield whole[:n_rows]
            waiting, n_waiting = [whole[n_rows:]], n_waiting - n_rows
    yield joined(waiting)


def stored_value(text: str) -> Any:
    """The number or Boolean that a text stands for, or else the text itself.

    >>> [stored_value(text) for text in ("1.5", STORED + "1.5", STORED + "True")]
    ['1.5', 1.5, True]
    """
    if not text.startswith(STORED):
        return text
    text = text.removeprefix(STORED)
    if text in ("True", "False"):
        return text == "True"
    return int(text) if text.removeprefix("-").isdigit() else float(text)


def check_width(n_columns: int, line: int | None = None) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"more columns than the limit of {MAX_COLUMNS:,}.", line=line)


def check_cells(n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise InputError(f"the table has more cells than the limit of {MAX_CELLS:,}.")
