"""Sheets of trials: the tables that a study hands out, and reads back with their outcomes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.labels import refusal_at

TRIAL = "trial"
_ID = r"\s*[tT][0-9a-fA-F]{6}-[0-9]{5,}\s*"
_MOST_OUTCOMES = 10**9  # in one cell


@dataclass(frozen=True)
class Entry:
    """One row of a sheet."""

    row: int
    trial: str | None
    setting: list[int]
    counts: list[int]  # all 0 where the outcome is still to come


def trial_id(prefix: str, number: int) -> str:
    return f"{prefix}-{number:05d}"


def trial_number(prefix: str, text: str) -> int | None:
    found = re.fullmatch(rf"{prefix}-([0-9]{{1,18}})", text.strip().lower())
    return int(found[1]) if found else None


def count_columns(codec: Codec) -> list[str]:
    return [f"n({codec.target}={state})" for state in codec.states[codec.target]]


def make_sheet(
    codec: Codec, ids: Sequence[str], settings: Ints, counts: Ints | None = None
) -> pd.DataFrame:
    """With `counts`, a column for the target; and where a row has several outcomes, the counts."""
    sheet = codec.decode(settings).set_axis(pd.Index(ids, name=TRIAL))
    if counts is not None:
        single = codec.decode_column(codec.target, counts.argmax(axis=1)).astype(object)
        sheet[codec.target] = np.where(counts.sum(axis=1) == 1, single, None)
        if (counts.sum(axis=1) > 1).any():
            sheet[count_columns(codec)] = counts
    return sheet


def read_sheet(codec: Codec, frame: pd.DataFrame, outcomes: Any = None) -> list[Entry]:
    ids = _ids(frame, codec)
    if outcomes is None:
        counts = read_counts(codec, _outcomes_of(frame, codec), len(frame))
    else:
        counts = read_counts(codec, _aligned(codec, outcomes, frame, ids), len(frame))
        codec.check_unused_target(frame, counts)
    rows = zip(ids, codec.encode(frame).tolist(), counts.tolist(), strict=True)
    return [Entry(row, *each) for row, each in enumerate(rows)]


def _ids(table: Any, codec: Codec) -> list[str | None]:
    """From the index or the column that holds trial ids, whatever it is called by now."""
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
        return [None] * len(table)
    if any(own.tolist() != found[0].tolist() for own in found if with_ids):
        raise InputError(
            f"The columns {listing(own.name for own in found)} hold different trial ids."
        )
    return [None if pd.isna(each) or not str(each).strip() else str(each) for each in found[0]]


def _aligned(codec: Codec, outcomes: Any, frame: pd.DataFrame, ids: Sequence[str | None]) -> Any:
    """Outcomes that carry trial ids follow those, and may be for only some of the trials."""
    if isinstance(outcomes, Mapping) and all(re.fullmatch(_ID, str(key)) for key in outcomes):
        outcomes = pd.Series(outcomes, dtype=object)
    if not hasattr(outcomes, "iloc") or not any(ids) or not any(own := _ids(outcomes, codec)):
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
                f"{listing(count_columns(codec))}."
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
