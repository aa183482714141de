"""Recording a sheet's outcomes so that none is lost, and none counts twice.

A row with an id fills in the trial that `ask` proposed. A row without one becomes a new trial,
unless its batch was told before and had that row. `batches` defines batches and plates. Wherever
it is unclear whether rows are new, the sheet is refused with the option that settles it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed

from hiddenwood.arrays import GAP
from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood_adapters.causal.study import batches
from hiddenwood_adapters.causal.study.batches import Naming, Plates
from hiddenwood_adapters.causal.study.details import changed_cell, details_of, merged, without_label
from hiddenwood_adapters.causal.study.sheets import Entry, Sheet, trial_id, trial_number
from hiddenwood_adapters.causal.study.store import Records, Trial
from hiddenwood_adapters.rows import refusal_of

_IF_REPLICATE = "If this is a replicate, clear its id."
_REPLACE = "pass replace=True or --replace"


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


def withdraw(records: Records, trials: Iterable[Trial]) -> None:
    """Take the trials' outcomes back. Their rows stay, and their counts go to the corrections."""
    for trial in trials:
        records.note_correction(trial)
        records.change(trial.number, counts=None, told=None, cancelled=True)


class Recording:
    """Checks a sheet against the store and writes what is new, in the caller's transaction."""

    def __init__(
        self, records: Records, prefix: str, sheet: Sheet, naming: Naming, *, replace: bool
    ) -> None:
        self._records, self._prefix, self._sheet = records, prefix, sheet
        self._naming, self._replace = naming, replace
        # `run` removes the trials that it has dealt with, so that no row is matched to them again.
        self._trials = {trial.number: trial for trial in records.trials()}
        self._plates = Plates(records.plates(), self._trials.values())
        self._told = records.next_told()

    def run(self) -> Told:
        entries = self._sheet.entries
        n_before = sum(trial.n_outcomes for trial in self._trials.values())
        with_ids = self._matched([entry for entry in entries if entry.trial is not None])
        trials = [trial for _, trial in with_ids]
        without_ids = [entry for entry in entries if entry.trial is None and any(entry.counts)]
        batch = self._batch_without_ids(trials) if without_ids or self._replace else None
        if without_ids and not trials:
            self._note_file(batch)
        if self._replace:
            withdrawn = self._withdraw_replaced(trials, batch, bool(without_ids))
            without_ids = _of_same_kind(without_ids, withdrawn, batch)
        self._check_ids_came_late(with_ids)

        n_new = 0
        for entry, trial in with_ids:
            n_new += self._record_with_id(entry, self._trials.pop(trial.number))
        if without_ids:
            n_new += self._record_without_ids(without_ids, batch, trials)
        n_after = sum(t.n_outcomes for t in self._records.trials()) if self._replace else n_before
        return Told(
            new=n_new,
            known=sum(sum(entry.counts) for entry in entries) - n_new,
            blank=sum(not any(entry.counts) for entry in entries),
            notes=self._sheet.n_notes,
            withdrawn=max(n_before - n_after, 0),
        )

    def _matched(self, entries: Sequence[Entry]) -> list[tuple[Entry, Trial]]:
        """Each row that has an id, with its trial. One refusal lists all that do not fit."""
        found: dict[int, tuple[Entry, Trial]] = {}
        faults = []
        for entry in entries:
            trial = self._trials.get(trial_number(self._prefix, entry.trial or "") or 0)
            if trial is None:
                faults.append((entry.row, f"this study has no trial {entry.trial!r}."))
                continue
            entry = without_label(entry, trial)
            # A row that was left empty may stand beside a filled-in one for the same trial.
            is_repeated = trial.number in found and not found[trial.number][0].is_empty
            if is_repeated and not entry.is_empty:
                faults.append((entry.row, f"trial {entry.trial} stands twice. {_IF_REPLICATE}"))
            elif fault := self._fault(entry, trial):
                faults.append((entry.row, f"trial {entry.trial} {fault}"))
            elif not is_repeated:
                found[trial.number] = (entry, trial)
        if faults:
            raise refusal_of(self._sheet.frame, faults)
        return list(found.values())

    def _fault(self, entry: Entry, trial: Trial) -> str | None:
        """Why a row cannot be taken for this trial, as the end of a sentence; or None."""
        states = zip(entry.setting, trial.setting, strict=True)
        if any(now not in (GAP, asked) for now, asked in states):
            remedy = f"clear the id and {_REPLACE}" if trial.counts else "clear the id"
            return f"was asked with another setting. If this one was run instead, {remedy}."
        if any(entry.counts) and trial.cancelled and trial.batch is not None:
            return f"was withdrawn with the batch {trial.batch!r}. To count it again, clear the id."
        if entry.observed and not trial.observed:
            return "was set by design, so it is no observed record."
        if self._replace or not trial.counts:
            return None
        if any(entry.counts) and entry.counts != trial.counts:
            return f"already has another outcome. If that was mistyped, correct it. {_IF_REPLICATE}"
        if cell := changed_cell(entry, trial):
            return f"was told with {cell}. To change that, {_REPLACE}. {_IF_REPLICATE}"
        return None

    def _batch_without_ids(self, trials: Sequence[Trial]) -> str | None:
        """The batch of the rows without an id. `trials` are those of the other rows.

        On the sheet of one plate, they join that plate's batch. Otherwise the sheet names it.
        """
        asked = [trial for trial in trials if trial.batch is None]
        if not self._naming.file or len({self._plates.of(trial) for trial in asked}) != 1:
            return self._naming.name
        name = self._naming.batch or asked[0].plate or self._plates.name(asked[0], self._naming)
        if asked[0].plate is None:  # The name must be found again while the plate is pending.
            self._records.change(asked[0].number, plate=name)
        return name

    def _note_file(self, batch: str | None) -> None:
        """Remember that a file was told under another name than its own.

        From then on, its name alone does not say which batch it holds, and the user must.
        """
        if (file := self._naming.file) is None:
            return
        files = self._records.files()
        if self._naming.batch is None and (others := files.get(file)):
            raise InputError(
                f"A file of this name was told as the batch {listing(others)}. Say which batch "
                "these rows are, or name a new one, with batch= or --batch."
            )
        if batch not in (file, *files.get(file, ())):
            self._records.set_fact("files", files | {file: [*files.get(file, ()), batch]})

    def _withdraw_replaced(
        self, trials: Sequence[Trial], batch: str | None, has_rows_without_ids: bool
    ) -> list[Trial]:
        """For `replace`: withdraw and return what the batch held beyond this sheet's `trials`."""
        known = {trial.told_in for trial in self._trials.values() if trial.told_in}
        if (has_rows_without_ids or not trials) and batch not in known:
            raise unknown_name("batch to replace named", batch, sorted(known))
        if batch is None:  # Then only outcomes change, each by its id.
            return []
        numbers = {trial.number for trial in trials}
        plates = {self._plates.of(trial) for trial in trials}
        calls = {trial.told for trial in trials}
        left_out = []
        for trial in self._trials.values():
            if not trial.counts or trial.number in numbers:
                continue
            is_named_by_user = trial.told_in == self._naming.batch == batch
            if is_named_by_user or (trial.batch == batch and has_rows_without_ids):
                left_out.append(trial)
            elif self._plates.of(trial) in plates or trial.batch == batch:
                # A few corrections, or one part of a plate, must not withdraw the rest of it.
                was_told_with_these = trial.told in calls or not trials
                if not (was_told_with_these and self._naming.stands_for(trial.told_in)):
                    raise _unclear_replacement(trial)
                left_out.append(trial)
            elif trial.told_in == batch and not trials:  # This may be another plate's old name.
                raise _unclear_replacement(trial)
        withdraw(self._records, left_out)
        return [self._trials.pop(trial.number) for trial in left_out]

    def _check_ids_came_late(self, with_ids: Sequence[tuple[Entry, Trial]]) -> None:
        """A plate that was told without its ids is still pending, and must not count again."""
        fresh = [(entry, t) for entry, t in with_ids if any(entry.counts) and not t.counts]
        if not (fresh and self._naming.name):
            return
        # Neither rows told before the plate was asked, nor its own extra rows, can be its trials.
        first = min(trial.number for _, trial in fresh)
        plates = {trial.plate for _, trial in with_ids}
        since = [
            trial
            for trial in self._trials.values()
            if trial.counts and trial.number > first and not trial.observed
            if trial.batch not in (None, *plates) and self._naming.batch in (None, trial.batch)
        ]
        rows = [changed(entry, setting=trial.setting) for entry, trial in fresh]
        batches.check_not_told_without_ids(rows, since)

    def _record_with_id(self, entry: Entry, trial: Trial) -> int:
        """Update a trial from its row, and return the number of new outcomes."""
        is_replaced = self._replace and self._naming.name is not None
        is_new = any(entry.counts) and (self._replace or not trial.counts)
        if is_replaced or (is_new and trial.cancelled):
            changes = details_of(entry)
        elif trial.counts and not self._replace:  # The stored cells keep their spelling.
            changes = merged(entry, trial)
        else:
            changes = merged(trial, entry)
        if trial.counts and (is_new or is_replaced):
            self._records.note_correction(trial)
            changes |= {"counts": None, "told": None}
        if is_new:
            told = trial.told or self._told
            changes |= {"counts": entry.counts, "told": told, "cancelled": False}
            if not trial.counts and trial.batch is None:
                changes["plate"] = self._plates.name(trial, self._naming)
        self._records.change(trial.number, **changes)
        return sum(entry.counts) if is_new else 0

    def _record_without_ids(
        self, rows: Sequence[Entry], name: str | None, trials: Sequence[Trial]
    ) -> int:
        """Add the rows that are new to the batch `name`, and return their number of outcomes.

        `trials` are those that the sheet's other rows have the ids of.
        """
        told = [trial for trial in self._trials.values() if trial.counts]
        if name is None and any(entry.observed for entry in rows):
            # Old records may turn out to be biased, and need a name by which to be withdrawn.
            name = f"records {self._records.next_number()}"
        is_named_by_file = self._naming.batch is None and self._naming.file is not None
        # If several plates were pasted into one file, the rows may be from any of their batches.
        names = {name, *(trial.plate for trial in trials if is_named_by_file)} - {None}
        earlier = [trial for trial in told if trial.batch in names]
        if is_named_by_file and earlier and trials and not any(trial.told_in for trial in trials):
            raise InputError(
                f"The batch {name!r} has rows without an id from another sheet. For the same rows, "
                f"pass batch={name!r} or --batch {name!r}. For new ones, name a new batch."
            )
        if is_named_by_file and not (earlier or self._replace):
            # A plate's few extra rows may equal some of the trials with ids, and be no copy.
            alike = [trial for trial in told if trial.batch or not trials]
            batches.check_no_copy(rows, alike, str(name))
        repeated = batches.told_before(self._sheet.frame, rows, earlier, self._prefix)
        if is_named_by_file and len(repeated) < len(earlier):
            raise InputError(
                f"The batch {name!r} was told before, with {len(earlier):,} rows, and these are "
                f"only {len(rows):,}. If the others were removed on purpose, {_REPLACE}. If these "
                "are new trials, name a new batch with batch= or --batch."
            )
        if is_named_by_file and not self._replace:
            if trials and len(repeated) < len(rows):
                self._check_no_id_cleared(trials, name)
            elif earlier and not trials:
                self._check_same_log(rows, repeated, str(name))
        if self._naming.folder and not trials:
            self._records.set_fact(
                "folders", {**self._records.folders(), name: self._naming.folder}
            )
        _check_kind(rows, earlier, repeated)
        for entry in rows:
            if trial := repeated.get(entry.row):
                self._records.change(trial.number, **merged(entry, trial))
            else:
                self._records.change(
                    self._records.add(entry.setting, name),
                    counts=entry.counts,
                    told=self._told,
                    observed=bool(entry.observed),
                    **details_of(entry),
                )
        return sum(sum(entry.counts) for entry in rows if entry.row not in repeated)

    def _check_no_id_cleared(self, trials: Sequence[Trial], name: str | None) -> None:
        """If a told plate comes again with an id fewer, a new row may be that trial."""
        plates = {self._plates.of(trial) for trial in trials if trial.counts}
        for trial in self._trials.values():
            if trial.counts and trial.batch is None and self._plates.of(trial) in plates:
                raise InputError(
                    f"This sheet lacks the told trial {trial_id(self._prefix, trial.number)}, and "
                    f"has a new row without an id. If that row takes its place, {_REPLACE}. If "
                    f"it is a new trial, pass batch={name!r} or --batch {name!r}."
                )

    def _check_same_log(self, rows: Sequence[Entry], repeated: dict[int, Trial], name: str) -> None:
        """Refuse where another sheet of the same name may hold the batch's rows by chance."""
        folder = self._records.folders().get(name, self._naming.folder)
        has_moved = any(entry.row not in repeated for entry in rows[: len(repeated)])
        if folder != self._naming.folder:
            doubt = "came from another folder"
        elif has_moved and len(rows) > 2 * len(repeated):  # A log seldom doubles and is sorted too.
            doubt = f"has only {len(repeated):,} of these {len(rows):,} rows, and in other places"
        else:
            return
        raise InputError(
            f"The batch {name!r} {doubt}. If this is the same sheet, pass batch={name!r} or "
            f"--batch {name!r}. If all its rows are new trials, name a new batch."
        )


def _of_same_kind(rows: list[Entry], replaced: Sequence[Trial], batch: str | None) -> list[Entry]:
    """Rows that take the place of records are records, unless they say otherwise."""
    kinds = {bool(trial.observed) for trial in replaced if trial.batch == batch}
    if not any(kinds) or all(entry.observed is not None for entry in rows):
        return rows
    if not all(kinds):
        raise InputError(
            f"The batch {batch!r} holds both observed records and trials, and this sheet does "
            "not say which are which. Withdraw the batch, and tell the two kinds apart."
        )
    return [changed(entry, observed=entry.observed is not False) for entry in rows]


def _unclear_replacement(trial: Trial) -> InputError:
    if (batch := trial.told_in) is None:
        return InputError(
            "This sheet lacks some told trials of its plate, which has no batch name. To change "
            "single outcomes, correct them. To replace the plate, leave their outcomes empty."
        )
    return InputError(
        f"This sheet lacks some trials of the batch {batch!r}. To withdraw those, pass "
        f"batch={batch!r} or --batch {batch!r}. To keep them, add them to the sheet, or "
        "change single outcomes with `correct`."
    )


def _check_kind(
    rows: Sequence[Entry], earlier: Sequence[Trial], repeated: dict[int, Trial]
) -> None:
    """Records do not turn into trials, nor trials into records, as their batch comes again."""
    kinds = {bool(trial.observed) for trial in earlier}
    for entry in rows:
        allowed = {bool(repeated[entry.row].observed)} if entry.row in repeated else kinds
        if allowed and bool(entry.observed) not in allowed:
            if entry.observed:
                remedy = f"trials that were set. To make them records, also {_REPLACE}"
            else:
                remedy = "observed records. Pass observed=True or --observed, or withdraw it"
            raise InputError(f"The batch {earlier[0].batch!r} was told as {remedy}.")
