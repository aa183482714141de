"""Recording a sheet's outcomes so that nothing counts twice."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.arrays import GAP
from hiddenwood.errors import InputError, unknown_name, warn
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study import batches
from hiddenwood_adapters.causal.study.sheets import (
    UNNAMED,
    Entry,
    Sheet,
    read_sheet,
    trial_id,
    trial_number,
)
from hiddenwood_adapters.causal.study.store import Records, Trial
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.tables.writing import writer_for
from hiddenwood_adapters.labels import refusal_of


@dataclass(frozen=True)
class Told:
    """What a `tell` did.

    Attributes
    ----------
    new, known : int
        Outcomes newly counted, and those that had been told before.
    blank : int
        Rows whose outcome is still to come.
    notes : int
        Rows that held no trial, and were taken for notes.
    """

    new: int
    known: int
    blank: int
    notes: int = field(default=0, repr=False, compare=False)


@dataclass(frozen=True)
class Telling:
    """How a sheet is told."""

    batch: str | None
    file_name: str | None
    observed: bool
    replace: bool


def record(records: Records, prefix: str, sheet: Sheet, how: Telling) -> Told:
    """Check every row against the store and write what is new, in the caller's transaction."""
    told = records.next_told()
    new = _record_trials(records, prefix, sheet, how, told)
    new += _record_others(records, prefix, sheet, how, told)
    n_outcomes = sum(sum(entry.counts) for entry in sheet.entries)
    blank = sum(not any(entry.counts) for entry in sheet.entries)
    return Told(new, n_outcomes - new, blank, sheet.n_notes)


def withdraw(records: Records, trials: Sequence[Trial]) -> None:
    """The rows stay in the file, and their outcomes among the corrections."""
    for trial in trials:
        records.note_correction(trial)
        records.change(trial.number, counts=None, told=None, cancelled=True)


def _record_trials(records: Records, prefix: str, sheet: Sheet, how: Telling, told: int) -> int:
    """The rows that have an id. Returns the number of new outcomes."""
    trials, faults, new = {trial.number: trial for trial in records.trials()}, [], 0
    counted: dict[int, list[int]] = {}
    for entry in (entry for entry in sheet.entries if entry.trial is not None):
        trial = trials.get(trial_number(prefix, entry.trial or "") or 0)
        if trial is None:
            faults.append((entry.row, f"this study has no trial {entry.trial!r}."))
            continue
        earlier = counted.get(trial.number, None if how.replace else trial.counts)
        if fault := _fault(entry, trial, earlier, how):
            faults.append((entry.row, f"trial {entry.trial} {fault}"))
            continue
        own = {n: v for n, v in entry.own.items() if not _is_our_label(n, v, trial)}
        changes: dict[str, Any] = {"own": (trial.own or {}) | own} if own else {}
        if entry.measured:
            pairs = zip(entry.measured, trial.measured or entry.measured, strict=True)
            changes["measured"] = [before if now == GAP else now for now, before in pairs]
        if any(entry.counts) and earlier is None:
            if trial.counts:
                records.note_correction(trial)
            changes |= {"counts": entry.counts, "told": told, "cancelled": False}
            changes["plate"] = trial.plate if trial.counts else how.batch or how.file_name
            counted[trial.number], new = entry.counts, new + sum(entry.counts)
        if changes:
            records.change(trial.number, **changes)
    if faults:
        raise refusal_of(sheet.frame, faults)
    return new


def _fault(entry: Entry, trial: Trial, earlier: list[int] | None, how: Telling) -> str | None:
    if any(
        now not in (GAP, asked) for now, asked in zip(entry.setting, trial.setting, strict=True)
    ):
        return "was asked with another setting. If this one was run instead, clear the id."
    if any(entry.counts) and earlier not in (None, entry.counts):
        return "already has another outcome. If that one was mistyped, correct it."
    if any(entry.counts) and trial.cancelled and trial.batch is not None:
        return f"was withdrawn with the batch {trial.batch!r}. To count it again, clear the id."
    if how.observed and not trial.observed:
        return "was set by design, so it is no observed record."
    pairs = zip(entry.measured or (), trial.measured or (), strict=False)
    if not how.replace and any(GAP not in pair and pair[0] != pair[1] for pair in pairs):
        return "already has another state of a hidden node. To change it, tell with replace."
    return None


def _is_our_label(name: str, cell: Any, trial: Trial) -> bool:
    """Whether this cell only repeats what an export added."""
    ours = {"batch": trial.told_in, "observed": bool(trial.observed)}
    return name.rstrip("_") in ours and str(cell).lower() == str(ours[name.rstrip("_")]).lower()


def _record_others(records: Records, prefix: str, sheet: Sheet, how: Telling, told: int) -> int:
    """The rows without an id. Returns the number of new outcomes."""
    rows = [entry for entry in sheet.entries if entry.trial is None and any(entry.counts)]
    if not rows:
        return 0
    trials, name = [t for t in records.trials() if not t.cancelled], how.batch or how.file_name
    if how.replace:
        if name not in (known := {trial.batch for trial in trials} - {None}):
            raise unknown_name("batch to replace named", name, known)
        withdraw(records, [trial for trial in trials if trial.batch == name])
        trials = [trial for trial in trials if trial.batch != name]
    else:
        name = batches.settle_name(rows, trials, how.batch, how.file_name)
    if how.observed and name is None:  # so that they can be withdrawn
        name = f"records {records.next_number()}"
    earlier = [trial for trial in trials if name is not None and trial.batch == name]
    # An export says which of its rows are records.
    seen = {e.row: str(e.own.get("observed")).lower() == "true" or how.observed for e in rows}
    if earlier and (was := any(trial.observed for trial in earlier)) != any(seen.values()):
        kind = "observed records" if was else "trials that were set"
        raise InputError(f"The batch {name!r} was told as {kind}. To change that, replace it.")
    new = batches.not_yet_told(sheet.frame, rows, trials, name, prefix)
    if how.batch is None and name is not None and not how.replace and how.file_name:
        batches.check_not_elsewhere(new, trials, name)
    kept = {_details(trial) for trial in earlier}
    known_rows = {entry.row for entry in rows} - {entry.row for entry in new}
    if any(
        _details(entry) not in kept
        for entry in rows
        if entry.row in known_rows and (entry.measured or entry.own)
    ):
        warn(
            f"Rows of the batch {name!r} came again with other measurements or notes. "
            "To keep those, replace it."
        )
    for entry in new:
        details = {
            "observed": seen[entry.row],
            "measured": entry.measured,
            "own": entry.own or None,
        }
        records.change(records.add(entry.setting, name), counts=entry.counts, told=told, **details)
    return sum(sum(entry.counts) for entry in new)


def _details(row: Entry | Trial) -> str:
    own = {name: cell for name, cell in (row.own or {}).items() if name != f"{UNNAMED}0"}
    return str((row.setting, row.measured, sorted((n, str(cell)) for n, cell in own.items())))


def check_replaceable(path: PathLike, codec: Codec, prefix: str, trials: Sequence[Trial]) -> None:
    """Refuse a file that exists, unless the study has recorded all that it holds."""
    writer_for(path)
    if not (file := Path(path).expanduser().resolve()).exists():
        return
    by_id = {trial_id(prefix, trial.number): trial for trial in trials}

    def is_recorded(entry: Entry) -> bool:
        if (trial := by_id.get(entry.trial or "")) is None or entry.own:
            return False
        if trial.cancelled:
            return not any(entry.counts)
        return entry.counts == trial.counts and entry.measured in (None, trial.measured)

    with suppress(InputError):
        sheet = read_sheet(codec, file)
        if all(map(is_recorded, sheet.entries)) and not (sheet.n_notes or _has_other_tabs(file)):
            return
    raise InputError(
        f"{path} exists, and may hold trials that are not recorded, or columns or tabs of your "
        "own. Tell it first, or name another file."
    )


def _has_other_tabs(file: Path) -> bool:
    if file.suffix.lower() != ".xlsx":
        return False
    tabs = pd.read_excel(file, None, header=None, nrows=100)
    return (
        sum(len(tab) > 0 for name, tab in tabs.items() if not re.fullmatch(r"choices\d+", name)) > 1
    )
