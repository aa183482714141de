"""Recording a sheet's outcomes so that nothing counts twice."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study import batches
from hiddenwood_adapters.causal.study.sheets import Entry, read_sheet, trial_id, trial_number
from hiddenwood_adapters.causal.study.store import Records, Trial
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.tables.writing import writer_for
from hiddenwood_adapters.labels import refusal_at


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


def record(
    records: Records,
    prefix: str,
    sheet: pd.DataFrame,
    entries: Sequence[Entry],
    batch: str | None,
    file_name: str | None,
) -> Told:
    """Check every row against the store and write what is new, in the caller's transaction."""
    trials = {trial.number: trial for trial in records.trials()}
    told, new = records.next_told(), 0
    counted: dict[int, list[int]] = {}
    for entry in entries:
        if entry.trial is None:
            continue
        trial = trials.get(trial_number(prefix, entry.trial) or 0)
        if trial is None:
            raise refusal_at(sheet, entry.row, f"this study has no trial {entry.trial!r}.")
        if trial.setting != entry.setting:
            raise refusal_at(
                sheet,
                entry.row,
                f"trial {entry.trial} was asked with another setting. If this "
                "one was run instead, clear the id.",
            )
        earlier = counted.get(trial.number, trial.counts)
        if any(entry.counts) and earlier is None:
            records.set_counts(trial.number, entry.counts, told)
            counted[trial.number], new = entry.counts, new + sum(entry.counts)
        elif any(entry.counts) and earlier != entry.counts:
            raise refusal_at(
                sheet,
                entry.row,
                f"trial {entry.trial} already has another outcome. If that one "
                "was mistyped, correct it.",
            )
    observations = [entry for entry in entries if entry.trial is None and any(entry.counts)]
    batch = batches.settle_name(observations, list(trials.values()), batch, file_name)
    for entry in batches.not_yet_told(sheet, observations, list(trials.values()), batch, prefix):
        records.set_counts(records.add(entry.setting, batch), entry.counts, told)
        new += sum(entry.counts)
    blank = sum(not any(entry.counts) for entry in entries)
    return Told(new, sum(sum(entry.counts) for entry in entries) - new, blank)


def check_replaceable(path: PathLike, codec: Codec, prefix: str, trials: Sequence[Trial]) -> None:
    """Refuse a file that exists, unless the study has recorded all that it holds."""
    writer_for(path)
    if not (file := Path(path).expanduser().resolve()).exists():
        return
    told = {trial_id(prefix, trial.number): trial.counts for trial in trials}
    with suppress(InputError), codec.reading(file) as sheet:
        if all(told.get(entry.trial or "") == entry.counts for entry in read_sheet(codec, sheet)):
            others = [
                name for name in sheet if name not in codec.states and codec.state_in(name) < 0
            ]
            # One other column holds the ids.
            if sheet[others].notna().any().sum() <= 1 and not _has_other_tabs(file):
                return
    raise InputError(
        f"{path} exists, and may hold trials that are not recorded, or columns or tabs of your "
        "own. Tell it first, or name another file."
    )


def _has_other_tabs(file: Path) -> bool:
    if file.suffix.lower() != ".xlsx":
        return False
    return (
        sum(len(tab) > 0 for tab in pd.read_excel(file, None, header=None, nrows=100).values()) > 1
    )
