"""Sheets of trials: the tables that a study hands out, and reads back with their outcomes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.labels import Labels, refusal_at

TRIAL = "trial"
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
    outcomes = _outcomes_of(frame, codec) if outcomes is None else _aligned(outcomes, ids)
    counts = read_counts(codec, outcomes, len(frame))
    rows = zip(ids, codec.encode(frame).tolist(), counts.tolist(), strict=True)
    return [Entry(row, *each) for row, each in enumerate(rows)]


def _ids(frame: pd.DataFrame, codec: Codec) -> list[str | None]:
    named = [
        name for name in frame.columns if str(name).lower() == TRIAL and name not in codec.states
    ]
    if frame.index.name != TRIAL and not named:
        return [None] * len(frame)
    column = frame.index if frame.index.name == TRIAL else frame[named[0]]
    return [None if pd.isna(each) or not str(each).strip() else str(each) for each in column]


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


def _aligned(outcomes: Any, ids: Sequence[str | None]) -> Any:
    """Outcomes that carry trial ids follow those, whatever their order."""
    index = getattr(outcomes, "index", None)
    if getattr(index, "name", None) != TRIAL or list(outcomes.index) == list(ids) or not any(ids):
        return outcomes
    if not outcomes.index.is_unique or not set(outcomes.index) <= set(ids):
        raise InputError("The outcomes' trial ids repeat, or are not among those of the settings.")
    return outcomes.astype(object).reindex(ids)


def read_counts(codec: Codec, outcomes: Any, n_rows: int) -> Ints:
    """State names, or a count for each state, as (rows, target states). A null is no outcome."""
    states = codec.states[codec.target]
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
    if isinstance(outcomes, pd.DataFrame) and list(outcomes.columns) != count_columns(codec):
        named = Labels(states).codes(list(outcomes.columns))
        if sorted(named) != list(range(len(states))):
            raise InputError(f"Columns of counts must be named for the states {listing(states)}.")
        values = values[:, np.argsort(named)]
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
