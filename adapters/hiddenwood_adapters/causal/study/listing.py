"""A study's trials and batches as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Ints
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study.outcomes import count_columns
from hiddenwood_adapters.causal.study.sheets import BATCH, OBSERVED, TRIAL, label_column, trial_id
from hiddenwood_adapters.causal.study.store import Trial


def arrays(codec: Codec, trials: Sequence[Trial]) -> tuple[Ints, Any]:
    """Codes (trials, inputs and hidden nodes), and outcomes.

    Those are counts (trials, states), which are 0 while pending; or numbers, which are NaN then.
    """
    unmeasured, n_states = [GAP] * len(codec.measured), len(codec.states[codec.target])
    states = np.array([t.setting + (t.measured or unmeasured) for t in trials], dtype=np.int64)
    states = states.reshape(-1, len(codec.inputs) + len(unmeasured))
    if codec.is_numeric:
        return states, np.array([trial.outcome for trial in trials], dtype=float)
    counts = np.array([trial.outcome or [0] * n_states for trial in trials], dtype=np.int64)
    return states, counts.reshape(-1, n_states)


def plate_of(codec: Codec, prefix: str, numbers: Sequence[int], settings: Ints) -> pd.DataFrame:
    """The inputs of some trials, indexed by their ids."""
    ids = pd.Index([trial_id(prefix, number) for number in numbers], name=TRIAL)
    return codec.decode(settings[:, : len(codec.inputs)]).set_axis(ids)


def table_of(codec: Codec, prefix: str, trials: Sequence[Trial]) -> pd.DataFrame:
    """What `Study.trials` returns. A column for which no trial has a value is left out."""
    states, counts = arrays(codec, trials)
    table = plate_of(codec, prefix, [trial.number for trial in trials], states)
    for name, codes in zip(codec.measured, states[:, len(codec.inputs) :].T, strict=True):
        if (codes != GAP).any():
            table[name] = codec.decode_column(name, codes)
    own = pd.DataFrame([trial.own or {} for trial in trials], table.index)
    for name, column in own.items():
        if column.dtype == object and len({*map(type, column.dropna())}) > 1:
            own[name] = column.map(str, na_action="ignore")  # Parquet has no mixed columns.
    table = pd.concat([table, own], axis=1)
    batches = [trial.told_in if trial.is_told else None for trial in trials]
    are_records = [bool(trial.observed) for trial in trials]
    # If the user has a column "observed", ours must be there too. Otherwise theirs would be taken
    # for ours when this table is told again.
    marks_records = any(are_records) or label_column(OBSERVED, own) is not None
    labels: dict[str, Sequence[object]] = {}
    if any(batches) or marks_records:
        labels[BATCH] = batches
    if marks_records:
        labels[OBSERVED] = are_records
    for label, values in labels.items():
        # If one of the user's columns has this name, ours gets an underscore more.
        taken = label_column(label, [*table, codec.target])
        table[f"{taken}_" if taken else label] = values
    if codec.is_numeric:
        table[codec.target] = counts
        return table
    # The target's column holds single outcomes. A row with several has only its counts.
    single = np.where(counts.sum(axis=1) == 1, counts.argmax(axis=1), GAP)
    table[codec.target] = codec.decode_column(codec.target, single).astype(object)
    if (counts.sum(axis=1) > 1).any():
        table[count_columns(codec)] = counts
    return table


def batches_of(trials: Sequence[Trial]) -> pd.DataFrame:
    """By name, each batch's rows, outcomes and old records, and whether it has only those."""
    rows = [
        (name, 1, trial.n_outcomes, int(trial.observed))
        for trial in trials
        if trial.is_told and (name := trial.told_in)
    ]
    table = pd.DataFrame(rows, columns=["batch", "rows", "outcomes", "records"])
    totals = table.groupby("batch", sort=False).sum()
    totals.insert(2, "observed", totals.records == totals.rows)
    return totals
