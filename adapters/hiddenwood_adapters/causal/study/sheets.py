"""Reading a sheet of trials as a lab fills it in: ids, settings, outcomes and all beside them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Bools, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import Settings
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.files.tables.reading import as_file, read_whole
from hiddenwood_adapters.labels import near_misses, spelling
from hiddenwood_adapters.rows import refusal_at, refusal_of

TRIAL, BATCH, OBSERVED = "trial", "batch", "observed"
_ID = r"\s*[tT][0-9a-fA-F]{6}-[0-9]{5,}\s*"
UNNAMED = "Unnamed: "
_MOST_OUTCOMES = 10**9  # in one cell
_KINDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Entry:
    """One row of a sheet."""

    row: int
    trial: str | None
    setting: list[int]
    counts: list[int]  # all 0 where the outcome is still to come
    measured: list[int] | None  # if any hidden node was
    own: dict[str, Any]  # the cells of the user's other columns
    observed: bool | None  # whether it is an old record; None if nothing says so either way

    @property
    def is_empty(self) -> bool:
        """Whether it holds no more than `ask` wrote."""
        return not (any(self.counts) or self.measured or self.own)


@dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame  # for the places of its rows
    entries: list[Entry]
    n_notes: int


def trial_id(prefix: str, number: int) -> str:
    return f"{prefix}-{number:05d}"


def trial_number(prefix: str, text: str) -> int | None:
    found = re.fullmatch(rf"{prefix}-([0-9]{{1,18}})", text.strip().lower())
    return int(found[1]) if found else None


def count_columns(codec: Codec) -> list[str]:
    return [f"n({codec.target}={state})" for state in codec.states[codec.target]]


def read_sheet(
    codec: Codec, table: Settings, outcomes: Any = None, *, observed: bool = False
) -> Sheet:
    if (file := as_file(table)) is not None:
        known = {*codec.states, *count_columns(codec)}
        whole = read_whole(file, codec.states, columns=known, notes=True)
        text = whole.kept([name for name in whole.names if name not in known])
        table = pd.concat([whole.values[[*known & {*whole.names}]], text.astype(object)], axis=1)[
            whole.names
        ]
    with codec.reading(table) as frame:
        pass
    ids, id_column = _ids(frame, codec)
    for name in set(codec.measured) - set(frame.columns):
        for other in (
            each
            for each in frame
            if each not in codec.states and str(each).casefold() == str(name).casefold()
        ):
            if (codec.codes(name, frame[other]) >= 0).any():
                raise InputError(
                    f"The column {other!r} looks like a measurement of the node {name!r}. If it "
                    f"is one, name it {name!r}. If not, give it a name of its own."
                )
    is_note = _notes(codec, frame, ids, is_apart=outcomes is not None)
    frame, ids = (
        frame[~is_note],
        [each for each, note in zip(ids, is_note, strict=True) if not note],
    )
    n_inputs, names = len(codec.inputs), [*codec.inputs, *codec.measured]
    codes = codec.encode_columns(frame, names + [codec.target] * (outcomes is None), gaps=True)
    if outcomes is None:
        counts = read_counts(codec, _outcomes_of(frame, codec), len(frame))
    else:
        counts = read_counts(codec, _aligned(codec, outcomes, frame, ids), len(frame))
        codec.check_unused_target(frame, counts)
    _check_alignment(codec, frame)
    others = frame.loc[:, ~frame.columns.isin([*codec.states, *count_columns(codec), id_column])]
    kinds: list[bool | None] = [observed or None] * len(frame)
    if not observed and (column := _records_column(others)):
        kinds = [_KINDS.get(spelling(cell)) for cell in others[column]]
        others = others.drop(columns=column)
    states = codes[:, : len(names)].tolist()
    rows = zip(ids, states, counts.tolist(), _own(others), kinds, strict=True)
    entries = [
        Entry(row, trial, states[:n_inputs], seen, _if_any(states[n_inputs:]), own, kind)
        for row, (trial, states, seen, own, kind) in enumerate(rows)
    ]
    return Sheet(frame, entries, int(is_note.sum()))


def label_column(label: str, columns: Iterable[Any]) -> str | None:
    """Where an export has put a label: it adds underscores to get past the user's columns."""
    names = (name for name in map(str, columns) if name.rstrip("_") == label)
    return max(names, key=len, default=None)


def _records_column(columns: pd.DataFrame) -> str | None:
    """The column in which an export says which rows are old records. It stands beside the batch."""
    if (name := label_column(OBSERVED, columns)) is None:
        return None
    cells = {spelling(cell) for cell in columns[name].dropna()} - {""}
    if not cells or not cells <= _KINDS.keys():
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


def _if_any(states: list[int]) -> list[int] | None:
    return states if max(states, default=GAP) > GAP else None


def _own(columns: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row's cells that are not empty, as JSON can hold them."""

    def plain(cell: Any) -> Any:
        cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
        return cell if isinstance(cell, str | int | float) else str(cell).removesuffix(" 00:00:00")

    names, cells = [*map(str, columns)], columns.astype(object).where(columns.notna(), "")
    return [
        {name: plain(cell) for name, cell in zip(names, row, strict=True) if str(cell)}
        for row in cells.to_numpy()
    ]


def _notes(
    codec: Codec, frame: pd.DataFrame, ids: Sequence[str | None], *, is_apart: bool
) -> Bools:
    """Rows with neither an id nor an input's state: below the table, or without an outcome."""
    if is_apart:  # then rows go by their place
        return np.zeros(len(frame), dtype=bool)
    is_data = np.array([bool(re.fullmatch(_ID, each or "")) for each in ids], dtype=bool)
    for name in codec.inputs:
        is_data |= codec.codes(name, frame[name]) >= 0
    outcomes = frame.loc[:, frame.columns.isin([codec.target, *count_columns(codec)])]
    is_below = np.arange(len(frame)) > np.flatnonzero(is_data).max(initial=-1)
    is_note = ~is_data & (is_below | outcomes.isna().all(axis=1).to_numpy())
    return np.asarray(is_note & is_data.any())


def _check_alignment(codec: Codec, frame: pd.DataFrame) -> None:
    """An outcome just right of the last named column is no note: its row has a cell too many."""
    named = [at for at, name in enumerate(frame.columns) if not str(name).startswith(UNNAMED)]
    if named[-1] + 1 < frame.shape[1]:
        stray = codec.codes(codec.target, frame.iloc[:, named[-1] + 1]) >= 0
        if rows := np.flatnonzero(stray).tolist():
            reason = f"{named[-1] + 2} cells, but the header has {named[-1] + 1}."
            raise refusal_of(frame, [(row, reason) for row in rows])


def _ids(table: Any, codec: Codec) -> tuple[list[str | None], Any]:
    """From the index or the column that holds trial ids, under whatever name; and that name."""
    columns = [
        table.index.to_series(),
        *(own for name, own in pd.DataFrame(table).items() if name not in codec.states),
    ]
    with_ids = [
        own for own in columns if own.dtype.kind == "O" and own.astype(str).str.fullmatch(_ID).any()
    ]
    named = [own for own in columns if str(own.name).lower() == TRIAL]
    if not (
        found := [own for own in named if any(own is each for each in with_ids)]
        or with_ids
        or named
    ):
        return [None] * len(table), None
    if any(own.tolist() != found[0].tolist() for own in found if with_ids):
        raise InputError(
            f"The columns {listing(own.name for own in found)} hold different trial ids."
        )
    ids = [None if pd.isna(each) or not str(each).strip() else str(each) for each in found[0]]
    return ids, found[0].name


def _aligned(codec: Codec, outcomes: Any, frame: pd.DataFrame, ids: Sequence[str | None]) -> Any:
    """Outcomes that carry trial ids follow those, and may be for only some of the trials."""
    if isinstance(outcomes, Mapping) and all(re.fullmatch(_ID, str(key)) for key in outcomes):
        outcomes = pd.Series(outcomes, dtype=object)
    if not hasattr(outcomes, "iloc") or not any(ids) or not any(own := _ids(outcomes, codec)[0]):
        return codec.in_order(outcomes, frame, "the outcomes")
    if own == ids:
        return outcomes
    if len(set(own)) < len(own) or not set(own) <= set(ids):
        raise InputError("The outcomes' trial ids repeat, or are not among those of the settings.")
    return outcomes.astype(object).set_axis(own).reindex(ids)


def _outcomes_of(frame: pd.DataFrame, codec: Codec) -> Any:
    """A sheet's own outcomes: a column for the target, columns of counts, or a row in either."""
    has_counts = set(count_columns(codec)) <= set(frame.columns)
    if not has_counts:
        if codec.target not in frame.columns:
            raise InputError(
                f"The outcomes need a column {codec.target!r}, or the columns "
                f"{listing(count_columns(codec))}.{near_misses([codec.target], frame.columns)}"
            )
        return frame[codec.target]
    counts = read_counts(codec, frame[count_columns(codec)], len(frame))
    if codec.target in frame.columns:
        single = read_counts(codec, frame[codec.target], len(frame))
        clash = single.any(axis=1) & counts.any(axis=1) & (single != counts).any(axis=1)
        if clash.any():
            raise refusal_at(frame, int(clash.argmax()), "the outcome and the counts differ.")
        counts = np.maximum(counts, single)
    return counts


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
    whole = (numbers >= 0) & (numbers <= _MOST_OUTCOMES) & (numbers == np.round(numbers))
    good = whole.all(axis=1)
    if not good.all():
        row = int(good.argmin())
        raise refusal_at(
            outcomes,
            row,
            f"the counts {values[row].tolist()} must be whole "
            f"numbers from 0 to {_MOST_OUTCOMES:,}.",
        )
    return np.asarray(numbers.astype(np.int64))
