"""Recording a sheet's outcomes so that none is lost, and none counts twice.

It takes three steps, all in the caller's transaction:

1. With `replace`, what the sheet's batch held beyond this sheet is withdrawn (`replacing.py`).
2. Each row with an id fills in the trial that `ask` proposed. That is this file's job.
3. Each row without an id becomes a new trial, unless its batch had it already (`extra_rows.py`).

`batches.py` defines batches and plates. Wherever it is unclear whether rows are new, the sheet is
refused with the option that settles it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed

from hiddenwood.arrays import GAP
from hiddenwood_adapters.causal.study import extra_rows, replacing
from hiddenwood_adapters.causal.study.batches import REPLACE, TellCall, check_not_told_without_ids
from hiddenwood_adapters.causal.study.details import changed_cell, details_of, merged
from hiddenwood_adapters.causal.study.sheets import Entry, trial_number
from hiddenwood_adapters.causal.study.store import Trial
from hiddenwood_adapters.rows import refusal_of

_IF_REPLICATE = "If this is a replicate, clear its id."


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
    withdrawn : int
        With `replace`: how many fewer outcomes the study holds than before.
    """

    new: int
    known: int
    blank: int
    notes: int = field(default=0, repr=False, compare=False)
    withdrawn: int = field(default=0, repr=False, compare=False)


def record(call: TellCall) -> Told:
    """Check the sheet against the store, and write what is new."""
    entries = call.sheet.entries
    n_before = sum(trial.n_outcomes for trial in call.unmatched.values())
    with_ids = _matched(call, [entry for entry in entries if entry.trial is not None])
    listed = [trial for _, trial in with_ids]
    extras = [entry for entry in entries if entry.trial is None and entry.is_told]
    batch = extra_rows.batch_of(call, listed) if extras or call.replace else None
    if extras and not listed:
        extra_rows.note_file(call, batch)
    if call.replace:
        extras = replacing.withdraw_the_rest(call, listed, extras, batch)
    _check_ids_came_late(call, with_ids)

    n_new = 0
    for entry, trial in with_ids:
        n_new += _fill_in(call, entry, call.unmatched.pop(trial.number))
    if extras:
        n_new += extra_rows.record(call, extras, batch, listed)
    n_after = sum(t.n_outcomes for t in call.store.trials()) if call.replace else n_before
    return Told(
        new=n_new,
        known=sum(entry.n_outcomes for entry in entries) - n_new,
        blank=sum(not entry.is_told for entry in entries),
        notes=call.sheet.n_notes,
        withdrawn=max(n_before - n_after, 0),
    )


def _matched(call: TellCall, entries: Sequence[Entry]) -> list[tuple[Entry, Trial]]:
    """Each row that has an id, with its trial. One refusal lists all that do not fit."""
    found: dict[int, tuple[Entry, Trial]] = {}
    faults = []
    for entry in entries:
        trial = call.unmatched.get(trial_number(call.prefix, entry.trial or "") or 0)
        if trial is None:
            faults.append((entry.row, f"this study has no trial {entry.trial!r}."))
            continue
        entry = entry.without_label(trial.told_in)
        # A row that was left empty may stand beside a filled-in one for the same trial.
        is_repeated = trial.number in found and not found[trial.number][0].is_empty
        if is_repeated and not entry.is_empty:
            faults.append((entry.row, f"trial {entry.trial} stands twice. {_IF_REPLICATE}"))
        elif fault := _fault(entry, trial, replace=call.replace):
            faults.append((entry.row, f"trial {entry.trial} {fault}"))
        elif not is_repeated:
            found[trial.number] = (entry, trial)
    if faults:
        raise refusal_of(call.sheet.frame, faults)
    return list(found.values())


def _fault(entry: Entry, trial: Trial, *, replace: bool) -> str | None:
    """Why a row cannot be taken for this trial, as the end of a sentence; or None."""
    states = zip(entry.setting, trial.setting, strict=True)
    if any(now not in (GAP, asked) for now, asked in states):
        remedy = f"clear the id and {REPLACE}" if trial.is_told else "clear the id"
        return f"was asked with another setting. If this one was run instead, {remedy}."
    if entry.is_told and trial.cancelled and trial.batch is not None:
        return f"was withdrawn with the batch {trial.batch!r}. To count it again, clear the id."
    if entry.observed and not trial.observed:
        return "was set by design, so it is no observed record."
    if replace or not trial.is_told:
        return None
    if entry.is_told and not entry.has_outcome_of(trial):
        return f"already has another outcome. If that was mistyped, correct it. {_IF_REPLICATE}"
    if cell := changed_cell(entry, trial):
        return f"was told with {cell}. To change that, {REPLACE}. {_IF_REPLICATE}"
    return None


def _check_ids_came_late(call: TellCall, with_ids: Sequence[tuple[Entry, Trial]]) -> None:
    """A plate that was told without its ids is still pending, and must not count again."""
    fresh = [(entry, trial) for entry, trial in with_ids if entry.is_told and not trial.is_told]
    if not (fresh and call.naming.name):
        return
    # Neither rows told before the plate was asked, nor its own extra rows, can be its trials.
    first = min(trial.number for _, trial in fresh)
    plates = {trial.plate for _, trial in with_ids}
    since = [
        trial
        for trial in call.told
        if trial.number > first and not trial.observed
        if trial.batch not in (None, *plates) and call.naming.batch in (None, trial.batch)
    ]
    check_not_told_without_ids([changed(e, setting=trial.setting) for e, trial in fresh], since)


def _fill_in(call: TellCall, entry: Entry, trial: Trial) -> int:
    """Update a trial from its row, and return the number of new outcomes."""
    is_replaced = call.replace and call.naming.name is not None
    is_new = entry.is_told and (call.replace or not trial.is_told)
    if is_replaced or (is_new and trial.cancelled):
        changes = details_of(entry)
    elif trial.is_told and not call.replace:  # The stored cells keep their spelling.
        changes = merged(entry, trial)
    else:
        changes = merged(trial, entry)
    if trial.is_told and (is_new or is_replaced):
        call.store.note_correction(trial)
        changes |= {"outcome": None, "told": None}
    if is_new:
        told = trial.told or call.number
        changes |= {"outcome": entry.outcome, "told": told, "cancelled": False, "failed": False}
        if not trial.is_told and trial.batch is None:
            changes["plate"] = call.plates.name(trial, call.naming)
    call.store.change(trial.number, **changes)
    return entry.n_outcomes if is_new else 0
