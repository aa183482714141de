"""What a sheet's row and a stored trial have in common, and how two are compared and merged.

A row's *details* are what it holds beside its setting and outcome: the states of hidden nodes that
were measured, and the cells in the user's own columns, such as a date or an operator.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from hiddenwood.arrays import GAP
from hiddenwood_adapters.files.tables.header import UNNAMED
from hiddenwood_adapters.labels import SPREADSHEET_DIGITS, spelling

Outcome = list[int] | float  # how often each state of the target came out, or one measured number
_ROW_NUMBERS = f"{UNNAMED}0"  # pandas saves its index there, which sorting changes.


@dataclass(frozen=True, kw_only=True)
class Row:
    """A setting with its outcome and its details."""

    setting: list[int]  # each input's code, or `GAP`
    outcome: Outcome | None  # None while it is still to come
    measured: list[int] | None = None  # each hidden node's code or `GAP`, if any was measured
    own: dict[str, Any] | None = None  # the cells in the user's own columns, but for empty ones

    @property
    def is_told(self) -> bool:
        return self.outcome is not None

    @property
    def n_outcomes(self) -> int:
        return sum(self.outcome) if isinstance(self.outcome, list) else int(self.is_told)

    def has_outcome_of(self, other: "Row") -> bool:
        return key_of(self.outcome) == key_of(other.outcome)


def key_of(outcome: Outcome | None) -> Hashable:
    """What outcomes are compared by. A number that a spreadsheet has rounded keeps its key."""
    if isinstance(outcome, float):
        return float(f"{outcome:.{SPREADSHEET_DIGITS}g}")
    return tuple(outcome or ())


def spelled_cells(row: Row) -> dict[str, str]:
    """The user's cells, in a spelling that saving a sheet again does not change."""
    cells = (row.own or {}).items()
    return {
        name: spelling(cell, SPREADSHEET_DIGITS) for name, cell in cells if name != _ROW_NUMBERS
    }


def changed_cell(entry: Row, trial: Row) -> str | None:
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
