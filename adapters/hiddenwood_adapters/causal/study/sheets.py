"""Reading a sheet of trials as a lab fills it in.

A sheet has a column for each input, and either a column for the target or a column of counts for
each of its states. It may also have trial ids, measurements of hidden nodes, columns of the user's
own, and rows that are only notes. `read_sheet` sorts all that out, and knows nothing of the store.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Bools, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import Settings
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.files.tables.header import UNNAMED
from hiddenwood_adapters.files.tables.reading import as_file, read_whole
from hiddenwood_adapters.labels import near_misses, spelling
from hiddenwood_adapters.rows import refusal_at, refusal_of

TRIAL, BATCH, OBSERVED = "trial", "batch", "observed"  # the columns that we add to a sheet
_ID = r"\s*[tT][0-9a-fA-F]{6}-[0-9]{5,}\s*"  # the study's prefix, and the trial's number
_MOST_OUTCOMES = 10**9  # in one cell, so that no sum of counts can overflow


@dataclass(frozen=True)
class Entry:
    """One row of a sheet. States are given by their codes, with `GAP` for an empty cell."""

    row: int  # its position in the sheet's `frame`
    trial: str | None  # its id
    setting: list[int]
    counts: list[int]  # of each target state; all 0 where the outcome is still to come
    measured: list[int] | None  # the state of each hidden node, if any of them was measured
    own: dict[str, Any]  # the cells in the user's own columns, without the empty ones
    observed: bool | None  # whether it is an old record; None if nothing says so either way

    @property
    def is_empty(self) -> bool:
        """Whether it holds no more than `ask` wrote."""
        return not (any(self.counts) or self.measured or self.own)


@dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame  # the rows of the entries, from which a refusal takes their lines
    entries: list[Entry]
    n_notes: int  # rows that were passed over


def trial_id(prefix: str, number: int) -> str:
    return f"{prefix}-{number:05d}"


def trial_number(prefix: str, text: str) -> int | None:
    """The reverse of `trial_id`, or None for any other text."""
    found = re.fullmatch(rf"{prefix}-([0-9]{{1,18}})", text.strip().lower())
    return int(found[1]) if found else None


def count_columns(codec: Codec) -> list[str]:
    return [f"n({codec.target}={state})" for state in codec.states[codec.target]]


def label_column(label: str, columns: Iterable[Any]) -> str | None:
    """The column in which an export has put `BATCH` or `OBSERVED`.

    If the user has a column of that name, the export adds underscores to its own.
    """
    names = (name for name in map(str, columns) if name.rstrip("_") == label)
    return max(names, key=len, default=None)


def read_sheet(
    codec: Codec, table: Settings, outcomes: Any = None, *, observed: bool = False
) -> Sheet:
    """The rows of a table or a file. `outcomes` and `observed` are as for `Study.tell`."""
    known = {*codec.states, *count_columns(codec)}
    if file := as_file(table):
        # The user's own columns are kept as they were typed, with their leading zeros.
        whole = read_whole(file, codec.states, columns=known, notes=True)
        table = pd.DataFrame(dict(whole.kept(whole.names)) | dict(whole.values))
    with codec.reading(table) as frame:
        _check_measurements(codec, frame)
        ids, id_column = _ids(frame, codec)
    is_note = np.zeros(len(frame), dtype=bool)
    if outcomes is None:  # Otherwise each row has its outcome, and none may be dropped.
        is_note = _notes(codec, frame, ids)
    frame, ids = frame[~is_note], list(compress(ids, ~is_note))

    # The target's column is checked along with the others, so that one refusal lists all faults.
    checked = [*codec.inputs, *codec.measured] + ([codec.target] if outcomes is None else [])
    codes = codec.encode_columns(frame, checked, gaps=True)
    settings, measured, _ = np.split(codes, np.cumsum([len(codec.inputs), len(codec.measured)]), 1)
    if outcomes is None:
        counts = _counts_in(frame, codec)
    else:
        counts = read_counts(codec, _aligned(codec, outcomes, frame, ids), len(frame))
        codec.check_unused_target(frame, counts)
    _check_no_shifted_rows(codec, frame)

    others = frame.loc[:, ~frame.columns.isin([*known, id_column])]
    are_records: list[bool | None] = [observed or None] * len(frame)
    if not observed and (column := _records_column(others)):
        are_records = [{"true": True, "false": False}.get(spelling(c)) for c in others[column]]
        others = others.drop(columns=column)
    measurements = [
        states if max(states, default=GAP) > GAP else None for states in measured.tolist()
    ]
    fields = ids, settings.tolist(), counts.tolist(), measurements, _own_cells(others), are_records
    return Sheet(frame, list(map(Entry, range(len(frame)), *fields)), int(is_note.sum()))


def read_counts(codec: Codec, outcomes: Any, n_rows: int) -> Ints:
    """State names, or a count for each state, as (rows, target states). A null is no outcome."""
    states, outcomes = codec.states[codec.target], codec.by_state(outcomes)
    values = np.asarray(outcomes, dtype=object)
    if values.shape in ((n_rows,), (n_rows, 1)):
        column = outcomes if isinstance(outcomes, pd.Series) else values.ravel()
        codes = codec.encode_column(codec.target, column, gaps=True)
        return np.asarray(codes[:, None] == np.arange(len(states)), dtype=np.int64)
    if values.shape != (n_rows, len(states)):
        raise InputError(
            f"Expected {n_rows} outcomes, or counts of shape {(n_rows, len(states))}; got "
            f"shape {values.shape}."
        )
    if isinstance(outcomes, pd.DataFrame) and min(map(codec.state_in, outcomes.columns)) < 0:
        raise InputError(f"Columns of counts must be named for the states {listing(states)}.")
    cells = np.where(pd.isna(values), 0, values).ravel()
    numbers = pd.to_numeric(cells, errors="coerce").astype(float).reshape(values.shape)
    is_valid = (numbers == numbers.round().clip(0, _MOST_OUTCOMES)).all(axis=1)
    if not is_valid.all():
        row = int(is_valid.argmin())
        wanted = f"whole numbers from 0 to {_MOST_OUTCOMES:,}"
        raise refusal_at(outcomes, row, f"the counts {values[row].tolist()} must be {wanted}.")
    return np.asarray(numbers, dtype=np.int64)


def _counts_in(frame: pd.DataFrame, codec: Codec) -> Ints:
    """A sheet's own outcomes. Where it has both forms of them, each row may use either."""
    columns = count_columns(codec)
    forms = [frame[codec.target]] if codec.target in frame else []
    if set(columns) <= set(frame):
        forms.append(frame[columns])
    if not forms:
        raise InputError(
            f"The outcomes need a column {codec.target!r}, or the columns "
            f"{listing(columns)}.{near_misses([codec.target], frame)}"
        )
    counts = [read_counts(codec, form, len(frame)) for form in forms]
    first, last = counts[0], counts[-1]
    differs = first.any(axis=1) & last.any(axis=1) & (first != last).any(axis=1)
    if differs.any():
        raise refusal_at(frame, int(differs.argmax()), "the outcome and the counts differ.")
    return np.maximum(first, last)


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
    return outcomes.astype(object).set_axis(their_ids).reindex(ids)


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
        is_outcome = codec.codes(codec.target, frame.iloc[:, width]) >= 0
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
