"""What a row holds beside its setting and outcome: measured nodes, and the user's own cells."""

from typing import Any

from hiddenwood.arrays import GAP
from hiddenwood_adapters.causal.study.sheets import BATCH, UNNAMED, Entry
from hiddenwood_adapters.causal.study.store import Trial
from hiddenwood_adapters.labels import SPREADSHEET_DIGITS, spelling

Row = Entry | Trial
_ROW_NUMBERS = f"{UNNAMED}0"  # pandas saves its index there, and sorting changes it


def spelled_cells(row: Row) -> dict[str, str]:
    """The user's cells, in a spelling that saving a sheet again does not change."""
    cells = (row.own or {}).items()
    return {
        name: spelling(cell, SPREADSHEET_DIGITS) for name, cell in cells if name != _ROW_NUMBERS
    }


def changed_cell(entry: Entry, trial: Trial) -> str | None:
    """In words, a cell that both have filled in, and differently."""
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


def without_label(entry: Entry, trial: Trial) -> dict[str, Any]:
    """The entry's own cells, but for the name of its batch, which an export has added."""
    if trial.told_in is None:
        return entry.own
    label = spelling(trial.told_in)
    return {
        name: cell
        for name, cell in entry.own.items()
        if name.rstrip("_") != BATCH or spelling(cell) != label
    }
