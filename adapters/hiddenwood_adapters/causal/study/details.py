"""Comparing and merging the *details* of a sheet's row and of a stored trial.

Details are what a row holds beside its setting and outcome: the states of hidden nodes that were
measured, and the cells in the user's own columns, such as a date or an operator.
"""

from dataclasses import replace
from typing import Any

from hiddenwood.arrays import GAP
from hiddenwood_adapters.causal.study.sheets import BATCH, Entry
from hiddenwood_adapters.causal.study.store import Trial
from hiddenwood_adapters.files.tables.header import UNNAMED
from hiddenwood_adapters.labels import SPREADSHEET_DIGITS, spelling

Row = Entry | Trial
_ROW_NUMBERS = f"{UNNAMED}0"  # pandas saves its index there, which sorting changes.


def spelled_cells(row: Row) -> dict[str, str]:
    """The user's cells, in a spelling that saving a sheet again does not change."""
    cells = (row.own or {}).items()
    return {
        name: spelling(cell, SPREADSHEET_DIGITS) for name, cell in cells if name != _ROW_NUMBERS
    }


def changed_cell(entry: Entry, trial: Trial) -> str | None:
    """Words for a detail that the entry gives otherwise than the trial, if there is one."""
    pairs = zip(entry.measured or (), trial.measured or (), strict=False)
    if any(GAP not in pair and pair[0] != pair[1] for pair in pairs):
        return "another state of a hidden node"
    before = spelled_cells(trial)
    for name, cell in spelled_cells(entry).items():
        if before.get(name, cell) != cell:
            return f"{(trial.own or {})[name]!r} in the column {name!r}"
    return None


def details_of(row: Row) -> dict[str, Any]:
    """The fields `measured` and `own`, as the store takes them."""
    return {"measured": row.measured, "own": row.own or None}


def merged(fallback: Row, preferred: Row) -> dict[str, Any]:
    """As `details_of`, with each cell from the preferred row if it has one."""
    measured = preferred.measured or fallback.measured
    if preferred.measured and fallback.measured:
        pairs = zip(fallback.measured, preferred.measured, strict=True)
        measured = [other if state == GAP else state for other, state in pairs]
    own = (fallback.own or {}) | (preferred.own or {})
    return {"measured": measured, "own": own or None}


def without_label(entry: Entry, trial: Trial) -> Entry:
    """The entry without the cell in which an export has put the name of the trial's batch."""
    label = trial.told_in and spelling(trial.told_in)
    own = {
        name: cell
        for name, cell in entry.own.items()
        if name.rstrip("_") != BATCH or spelling(cell) != label
    }
    return replace(entry, own=own)
