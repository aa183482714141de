"""Checking a sheet of outcomes, and recording it so that nothing counts twice."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study.store import Records, Trial
from hiddenwood_adapters.labels import Labels, place_of

TRIAL = "trial"
_MOST_OUTCOMES = 10**9  # in one cell


@dataclass(frozen=True)
class Entry:
    """One row of a sheet."""

    place: str
    trial: str | None
    setting: list[int]
    counts: list[int]  # all 0 where the outcome is still to come


@dataclass(frozen=True)
class Told:
    """What a `tell` did.

    Attributes
    ----------
    new, known : int
        Outcomes newly counted, and those that had been told before.
    blank : int
        Rows whose outcome is still to come.
    """

    new: int
    known: int
    blank: int


def trial_id(prefix: str, number: int) -> str:
    return f"{prefix}-{number:05d}"


def trial_number(prefix: str, text: str) -> int | None:
    found = re.fullmatch(rf"{prefix}-([0-9]{{1,18}})", text.strip().lower())
    return int(found[1]) if found else None


def count_columns(codec: Codec) -> list[str]:
    return [f"n({codec.target}={state})" for state in codec.states[codec.target]]


def read_sheet(codec: Codec, settings: Any, outcomes: Any) -> list[Entry]:
    frame = codec.frame(settings)
    ids = _ids(frame, codec)
    outcomes = _outcomes_of(frame, codec) if outcomes is None else _aligned(outcomes, ids)
    counts = read_counts(codec, outcomes, len(frame))
    rows = zip(ids, codec.encode(frame).tolist(), counts.tolist(), strict=True)
    return [Entry(place_of(frame, row), *each) for row, each in enumerate(rows)]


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
            raise InputError(
                f"{place_of(frame, int(clash.argmax()))}: the outcome and the counts differ."
            )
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
        raise InputError(
            f"{place_of(outcomes, row)}: the counts {values[row].tolist()} must be whole "
            f"numbers from 0 to {_MOST_OUTCOMES:,}."
        )
    return np.asarray(numbers.astype(np.int64))


def record(records: Records, prefix: str, entries: Sequence[Entry], batch: str | None) -> Told:
    """Check every row against the store and write what is new, in the caller's transaction."""
    trials = {trial.number: trial for trial in records.trials()}
    told, new = records.next_told(), 0
    counted: dict[int, list[int]] = {}
    for entry in entries:
        if entry.trial is None:
            continue
        trial = trials.get(trial_number(prefix, entry.trial) or 0)
        if trial is None:
            raise InputError(f"{entry.place}: this study has no trial {entry.trial!r}.")
        if trial.setting != entry.setting:
            raise InputError(
                f"{entry.place}: trial {entry.trial} was asked with another setting. If this "
                "one was run instead, clear the id."
            )
        earlier = counted.get(trial.number, trial.counts)
        if any(entry.counts) and earlier is None:
            records.set_counts(trial.number, entry.counts, told)
            counted[trial.number], new = entry.counts, new + sum(entry.counts)
        elif any(entry.counts) and earlier != entry.counts:
            raise InputError(
                f"{entry.place}: trial {entry.trial} already has another outcome. If that one "
                "was mistyped, correct it."
            )
    observations = [entry for entry in entries if entry.trial is None and any(entry.counts)]
    for entry in _not_yet_told(observations, list(trials.values()), batch):
        records.set_counts(records.add(entry.setting, batch), entry.counts, told)
        new += sum(entry.counts)
    blank = sum(not any(entry.counts) for entry in entries)
    return Told(new, sum(sum(entry.counts) for entry in entries) - new, blank)


def _not_yet_told(
    observations: Sequence[Entry], trials: Sequence[Trial], batch: str | None
) -> list[Entry]:
    """A named batch may come again: in part, reordered or with more rows. It may not differ."""
    earlier = Counter(
        _key(t) for t in trials if batch is not None and t.batch == batch and t.counts
    )
    new = []
    for entry in observations:
        key = _key(entry)
        if earlier[key] > 0:
            earlier[key] -= 1
        else:
            new.append(entry)
    if new and earlier.total():
        raise InputError(
            f"{new[0].place}: the batch {batch!r} was told before with other rows. If "
            "these are new observations, give the batch another name; if one was mistyped, "
            "correct it."
        )
    return new


def _key(row: Entry | Trial) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """What makes two observations the same."""
    return tuple(row.setting), tuple(row.counts or ())


def batch_holding(records: Records, entries: Sequence[Entry]) -> str | None:
    """The name of an earlier batch that has exactly the observations among `entries`."""
    wanted = Counter(_key(entry) for entry in entries if entry.trial is None and any(entry.counts))
    batches: dict[str, Counter[Any]] = defaultdict(Counter)
    for trial in records.trials():
        if trial.batch is not None and trial.counts:
            batches[trial.batch][_key(trial)] += 1
    return next((name for name, rows in batches.items() if rows == wanted), None)
