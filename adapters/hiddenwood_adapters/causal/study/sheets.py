"""Reading a sheet of trials as a lab fills it in.

A sheet has a column for each input, and one for the target; if that has states, it may
have a column of counts for each instead. It may also have trial ids, measurements of hidden nodes,
columns of the user's own, and rows that are only notes. `read_sheet` sorts all that out, and knows
nothing of the store.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Bools
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import Settings
from hiddenwood_adapters.causal.answer_tables import as_numbers
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study.details import Row
from hiddenwood_adapters.causal.study.outcomes import count_columns, outcomes_in, read_outcomes
from hiddenwood_adapters.files.tables.header import UNNAMED
from hiddenwood_adapters.files.tables.reading import as_file, read_whole
from hiddenwood_adapters.labels import spelling
from hiddenwood_adapters.rows import refusal_of

TRIAL, BATCH, OBSERVED = "trial", "batch", "observed"  # the columns that we add to a sheet
_ID = r"\s*[tT][0-9a-fA-F]{6}-[0-9]{5,}\s*"  # the study's prefix, and the trial's number


@dataclass(frozen=True, kw_only=True)
class Entry(Row):
    """One row of a sheet."""

    row: int  # its position in the sheet's `frame`
    trial: str | None  # its id
    observed: bool | None  # whether it is an old record; None if nothing says so either way

    @property
    def is_empty(self) -> bool:
        """Whether it holds no more than `ask` wrote."""
        return not (self.is_told or self.measured or self.own)

    def without_label(self, batch: str | None) -> "Entry":
        """This row without the cell in which an export has put the name of its trial's batch."""
        own = {
            name: cell
            for name, cell in (self.own or {}).items()
            if name.rstrip("_") != BATCH or spelling(cell) != (batch and spelling(batch))
        }
        return replace(self, own=own)


@dataclass(frozen=True)
class Sheet:
    """The rows of a sheet that hold trials, as they were read and checked."""

    frame: pd.DataFrame  # the rows of the entries, from which a refusal takes their lines
    entries: list[Entry]
    n_notes: int  # rows that were passed over


def trial_id(prefix: str, number: int) -> str:
    return f"{prefix}-{number:05d}"


def trial_number(prefix: str, text: str) -> int | None:
    """The reverse of `trial_id`, or None for any other text."""
    found = re.fullmatch(rf"{prefix}-([0-9]{{1,18}})", text.strip().lower())
    return int(found[1]) if found else None


def label_column(label: str, columns: Iterable[Any]) -> str | None:
    """The column in which an export has put `BATCH` or `OBSERVED`.

    If the user has a column of that name, the export adds underscores to its own.
    """
    names = (name for name in map(str, columns) if name.rstrip("_") == label)
    return max(names, key=len, default=None)


def read_sheet(
    codec: PointCodec, table: Settings, outcomes: Any = None, *, observed: bool = False
) -> Sheet:
    """The rows of a table or a file. `outcomes` and `observed` are as for `Study.tell`."""
    known = {*codec.states, *count_columns(codec)}
    if file := as_file(table):
        # The user's own columns are kept as they were typed, with their leading zeros.
        whole = read_whole(file, codec.cell_states, columns=known, notes=True)
        typed = whole.kept(whole.names)
        columns = dict(typed) | dict(whole.values)
        if codec.is_numeric and codec.target in columns:
            # Only an empty cell is still to come. A text such as "NaN" must be seen, and refused.
            numbers = columns[codec.target].astype(object)
            texts = typed[codec.target].astype(object)
            columns[codec.target] = numbers.where(numbers.notna(), texts)
        table = pd.DataFrame(columns)
    with codec.reading(table) as frame:
        _check_measurements(codec, frame)
        ids, id_column = _ids(frame, codec)
    is_note = np.zeros(len(frame), dtype=bool)
    if outcomes is None:  # Otherwise each row has its outcome, and none may be dropped.
        is_note = _notes(codec, frame, ids)
    frame, ids = frame[~is_note], list(compress(ids, ~is_note))

    # The target's column is checked along with the others, so that one refusal lists all faults.
    has_states = outcomes is None and not codec.is_numeric
    checked = [*codec.inputs, *codec.measured] + ([codec.target] if has_states else [])
    codes = codec.encode_columns(frame, checked, gaps=True)
    settings, measured, _ = np.split(codes, np.cumsum([len(codec.inputs), len(codec.measured)]), 1)
    if outcomes is None:
        found = outcomes_in(frame, codec)
    else:
        found = read_outcomes(codec, _aligned(codec, outcomes, frame, ids), frame)
    _check_no_shifted_rows(codec, frame)

    others = frame.loc[:, ~frame.columns.isin([*known, id_column])]
    are_records: list[bool | None] = [observed or None] * len(frame)
    if not observed and (column := _records_column(others)):
        are_records = [{"true": True, "false": False}.get(spelling(c)) for c in others[column]]
        others = others.drop(columns=column)
    measurements = [
        states if max(states, default=GAP) > GAP else None for states in measured.tolist()
    ]
    cells = _own_cells(others)
    entries = [
        Entry(
            row=row,
            trial=ids[row],
            setting=setting,
            outcome=found[row],
            measured=measurements[row],
            own=cells[row],
            observed=are_records[row],
        )
        for row, setting in enumerate(settings.tolist())
    ]
    return Sheet(frame, entries, int(is_note.sum()))


def _aligned(codec: Codec, outcomes: Any, frame: pd.DataFrame, ids: Sequence[str | None]) -> Any:
    """Outcomes in the order of the rows. Those that carry trial ids may be for only some rows."""
    if isinstance(outcomes, Mapping) and all(re.fullmatch(_ID, str(key)) for key in outcomes):
        outcomes = pd.Series(outcomes, dtype=object)
    their_ids = _ids(outcomes, codec)[0] if hasattr(outcomes, "iloc") and any(ids) else []
    if not any(their_ids):
        return codec.in_order(outcomes, frame, "the outcomes")
    if their_ids == ids:
        return outcomes
    if len(set(their_ids)) < len(their_ids) or not set(their_ids) <= set(ids):
        raise InputError("The outcomes' trial ids repeat, or are not among those of the settings.")
    ordered = outcomes.astype(object).set_axis(their_ids).reindex(ids)
    ordered[~ordered.index.isin(their_ids)] = None
    return ordered


def _ids(table: Any, codec: Codec) -> tuple[list[str | None], Any]:
    """Each row's trial id, and the name of the column or index that holds them.

    They are found by their form, under any name. The name "trial" decides between several such
    columns. A column of that name counts even without valid ids, so that a wrong id is refused.
    """
    columns = [table.index.to_series()]
    columns += [column for name, column in pd.DataFrame(table).items() if name not in codec.states]
    with_ids = [
        c for c in columns if c.dtype.kind == "O" and c.astype(str).str.fullmatch(_ID).any()
    ]
    found = [c for c in with_ids or columns if str(c.name).lower() == TRIAL] or with_ids
    if not found:
        return [None] * len(table), None
    cells = found[0].tolist()
    if with_ids and any(column.tolist() != cells for column in found):
        raise InputError(f"The columns {listing(c.name for c in found)} hold different trial ids.")
    ids = [None if pd.isna(cell) or not str(cell).strip() else str(cell) for cell in cells]
    return ids, found[0].name


def _notes(codec: Codec, frame: pd.DataFrame, ids: Sequence[str | None]) -> Bools:
    """Which rows are notes, such as "plate 3 was late".

    A note has neither an id nor an input's state. It stands below all data, or has no outcome.
    """
    is_data = np.array([bool(re.fullmatch(_ID, each or "")) for each in ids], dtype=bool)
    for name in codec.inputs:
        is_data |= codec.codes(name, frame[name]) >= 0
    outcomes = frame.loc[:, frame.columns.isin([codec.target, *count_columns(codec)])]
    lacks_outcome = outcomes.isna().all(axis=1).to_numpy()
    is_below = np.arange(len(frame)) > np.flatnonzero(is_data).max(initial=-1)
    # If no row is data, the sheet is wrong, and its rows are refused later.
    return np.asarray(~is_data & (is_below | lacks_outcome) & is_data.any())


def _check_measurements(codec: Codec, frame: pd.DataFrame) -> None:
    """Refuse a column that holds a hidden node's states, under its name in another case."""
    absent = {str(node).casefold(): node for node in codec.measured if node not in frame}
    for name, column in frame.items():
        node = None if name in codec.states else absent.get(str(name).casefold())
        if node is not None and (codec.codes(node, column) >= 0).any():
            raise InputError(
                f"The column {name!r} looks like a measurement of the node {node!r}. If it "
                f"is one, name it {node!r}. If not, give it a name of its own."
            )


def _check_no_shifted_rows(codec: Codec, frame: pd.DataFrame) -> None:
    """An outcome just right of the last named column is no note: its row has a cell too many."""
    width = max(at for at, name in enumerate(frame, 1) if not str(name).startswith(UNNAMED))
    if width < frame.shape[1]:
        beside = frame.iloc[:, width]
        is_outcome = codec.codes(codec.target, beside) >= 0
        if codec.is_numeric:  # A decimal comma in a file with commas splits a number so.
            is_outcome = np.isfinite(as_numbers(beside))
        if rows := np.flatnonzero(is_outcome).tolist():
            reason = f"{width + 1} cells, but the header has {width}."
            raise refusal_of(frame, [(row, reason) for row in rows])


def _records_column(columns: pd.DataFrame) -> str | None:
    """The column in which an export says which rows are old records.

    An export always has a column for the batch too. Without that, this may be the user's own.
    """
    name = label_column(OBSERVED, columns)
    cells = set() if name is None else set(map(spelling, columns[name].dropna())) - {""}
    if not cells or not cells <= {"true", "false"}:
        return None
    if label_column(BATCH, columns) is not None:
        return name
    if "true" in cells:
        raise InputError(
            f"The column {name!r} may mark old records, as in an export. If it does, keep the "
            f"export's column {BATCH!r} too, or tell the records apart with observed=True or "
            "--observed. If it means something else, rename it."
        )
    return None


def _own_cells(columns: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row's cells that are not empty, as JSON can hold them."""

    def plain(cell: Any) -> Any:
        cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
        return cell if isinstance(cell, str | int | float) else str(cell).removesuffix(" 00:00:00")

    rows = columns.astype(object).where(columns.notna(), "").to_numpy()
    return [
        {str(name): plain(cell) for name, cell in zip(columns, row, strict=True) if str(cell)}
        for row in rows
    ]
