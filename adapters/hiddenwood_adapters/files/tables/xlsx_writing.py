"""Writing a table as an xlsx workbook, in which no value changes and no text becomes a formula."""

import math
import re
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.labels import SPREADSHEET_DIGITS

_LONGEST_TEXT = 32_767  # This is Excel's limit for a cell.
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"  # XML cannot hold these characters.


def write_xlsx(frames: Iterable[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.xml.constants import MAX_COLUMN, MAX_ROW

    book = Workbook()
    sheet, n_rows = book.active, 0
    for index, frame in enumerate(frames):
        n_rows += len(frame)
        if n_rows >= MAX_ROW or frame.shape[1] > MAX_COLUMN:
            raise InputError(
                f"a sheet holds under {MAX_ROW:,} rows, and {MAX_COLUMN:,} columns. Use CSV."
            )
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        for row in [list(frame.columns), *rows] if index == 0 else rows:
            sheet.append(list(map(_cell_value, row, frame.columns)))
    sheet.freeze_panes = "A2"  # The header stays in view.
    for cells in sheet.iter_cols(max_row=min(n_rows + 1, 1000)):  # The first rows set the widths.
        longest = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[cells[0].column_letter].width = min(max(longest + 3, 10), 60)
    if n_rows:
        _add_drop_downs(book, frame, n_rows)
    for cell in (cell for tab in book for row in tab.iter_rows() for cell in row):
        if isinstance(cell.value, str):
            cell.data_type = "s"  # openpyxl takes text that starts with "=" for a formula.
        elif isinstance(cell.value, float):
            # openpyxl would write 16 digits, where a float needs up to 17.
            cell.value = repr(cell.value).removesuffix(".0")
            cell.data_type = "n"
    book.save(path)


def _add_drop_downs(book: Any, frame: pd.DataFrame, n_rows: int) -> None:
    """Give a drop-down to each categorical column that is empty, such as a plate's outcomes."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    for place, (name, column) in enumerate(frame.items(), 1):
        if column.dtype != "category" or column.notna().any() or column.cat.categories.empty:
            continue
        # The choices go on a hidden tab. Spelled out, a list is limited and is split at commas.
        tab, letter = book.create_sheet(f"choices{place}"), get_column_letter(place)
        tab.sheet_state = "hidden"
        for choice in column.cat.categories:
            tab.append([_cell_value(choice, name)])
        choices = f"{tab.title}!$A$1:$A${tab.max_row}"
        menu = DataValidation("list", choices, allow_blank=True, showErrorMessage=True)
        menu.add(f"{letter}2:{letter}{n_rows + 1}")
        book.active.add_data_validation(menu)


def _cell_value(value: Any, column: Any) -> Any:
    """What a cell cannot hold as it is goes in as text."""
    if isinstance(value, np.number | np.bool_ | np.ndarray):
        value = value.tolist()
    is_decimal = isinstance(value, Decimal) and value.is_finite()
    if (
        value is None
        or (isinstance(value, int) and abs(value) < 10**SPREADSHEET_DIGITS)
        or (isinstance(value, float) and math.isfinite(value))
        or (is_decimal and len(value.as_tuple().digits) <= SPREADSHEET_DIGITS)
        or (isinstance(value, date) and value.year >= 1900 and not getattr(value, "tzinfo", None))
        or (isinstance(value, time) and not value.tzinfo)
    ):
        return value
    if len(text := str(value)) > _LONGEST_TEXT or re.search(_CONTROL, text):
        raise InputError(
            f"a cell of the column {column!r:.80} has control characters, or more than "
            f"{_LONGEST_TEXT:,} letters, which xlsx cannot hold. Use CSV."
        )
    return text
