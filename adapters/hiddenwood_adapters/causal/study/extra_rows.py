"""Recording a sheet's rows that have no id: old records, replicates, and trials of the user's own.

Such a row is known only by its batch. If the user names the batch, that settles it. If only the
file's name does, the same name may stand for a log that grew, a corrected sheet or new trials, and
each check here refuses one case in which the rows do not say which.

Throughout, `listed` are the trials that the sheet's other rows have the ids of.
"""

from collections.abc import Sequence

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.study.batches import REPLACE, TellCall, check_no_copy, told_before
from hiddenwood_adapters.causal.study.details import details_of, merged
from hiddenwood_adapters.causal.study.sheets import Entry, trial_id
from hiddenwood_adapters.causal.study.store import Trial


def batch_of(call: TellCall, listed: Sequence[Trial]) -> str | None:
    """The batch for rows without ids: that of the sheet's one plate, or else the sheet's name."""
    naming, asked = call.naming, [trial for trial in listed if trial.batch is None]
    if not naming.file or len({call.plates.of(trial) for trial in asked}) != 1:
        return naming.name
    name = naming.batch or asked[0].plate or call.plates.name(asked[0], naming)
    if asked[0].plate is None:  # The name must be found again while the plate is pending.
        call.store.change(asked[0].number, plate=name)
    return name


def note_file(call: TellCall, batch: str | None) -> None:
    """Remember that a file was told under another name than its own.

    From then on, its name alone does not say which batch it holds, and the user must.
    """
    if (file := call.naming.file) is None:
        return
    files = call.store.files()
    if call.naming.batch is None and (others := files.get(file)):
        raise InputError(
            f"A file of this name was told as the batch {listing(others)}. Say which batch "
            "these rows are, or name a new one, with batch= or --batch."
        )
    if batch not in (file, *files.get(file, ())):
        call.store.set_fact("files", files | {file: [*files.get(file, ()), batch]})


def record(call: TellCall, rows: Sequence[Entry], name: str | None, listed: Sequence[Trial]) -> int:
    """Add the rows that are new to the batch `name`, and return their number of outcomes."""
    store, naming = call.store, call.naming
    if name is None and any(entry.observed for entry in rows):
        # Old records may turn out to be biased, and need a name by which to be withdrawn.
        name = f"records {store.next_number()}"
    is_named_by_file = naming.batch is None and naming.file is not None
    # If several plates were pasted into one file, the rows may be from any of their batches.
    names = {name, *(trial.plate for trial in listed if is_named_by_file)} - {None}
    earlier = [trial for trial in call.told if trial.batch in names]
    if is_named_by_file:
        _check_name_is_theirs(call, rows, str(name), listed, earlier)
    repeated = told_before(call.sheet.frame, rows, earlier, call.prefix)
    if is_named_by_file:
        _check_none_is_gone(rows, str(name), earlier, repeated)
    if is_named_by_file and not call.replace:
        if listed and len(repeated) < len(rows):
            _check_no_id_cleared(call, listed, name)
        elif earlier and not listed:
            _check_same_log(call, rows, repeated, str(name))
    _check_kind(rows, earlier, repeated)

    if naming.folder and not listed:
        store.set_fact("folders", {**store.folders(), name: naming.folder})
    for entry in rows:
        if trial := repeated.get(entry.row):
            store.change(trial.number, **merged(entry, trial))
        else:
            store.change(
                store.add(entry.setting, name),
                outcome=entry.outcome,
                told=call.number,
                observed=bool(entry.observed),
                **details_of(entry),
            )
    return sum(entry.n_outcomes for entry in rows if entry.row not in repeated)


def _check_name_is_theirs(
    call: TellCall,
    rows: Sequence[Entry],
    name: str,
    listed: Sequence[Trial],
    earlier: Sequence[Trial],
) -> None:
    """Refuse an old name on a new plate's sheet, and a new name on a copy of old rows."""
    if earlier and listed and not any(trial.told_in for trial in listed):
        raise InputError(
            f"The batch {name!r} has rows without an id from another sheet. For the same rows, "
            f"pass batch={name!r} or --batch {name!r}. For new ones, name a new batch."
        )
    if not (earlier or call.replace):
        # A plate's few extra rows may equal some of the trials with ids, and be no copy.
        check_no_copy(rows, [trial for trial in call.told if trial.batch or not listed], name)


def _check_none_is_gone(
    rows: Sequence[Entry], name: str, earlier: Sequence[Trial], repeated: dict[int, Trial]
) -> None:
    if len(repeated) < len(earlier):
        raise InputError(
            f"The batch {name!r} was told before, with {len(earlier):,} rows, and these are "
            f"only {len(rows):,}. If the others were removed on purpose, {REPLACE}. If these "
            "are new trials, name a new batch with batch= or --batch."
        )


def _check_no_id_cleared(call: TellCall, listed: Sequence[Trial], name: str | None) -> None:
    """Refuse a told plate that lacks one of its ids, since a new row may be that very trial."""
    plates = {call.plates.of(trial) for trial in listed if trial.is_told}
    for trial in call.told:
        if trial.batch is None and call.plates.of(trial) in plates:
            raise InputError(
                f"This sheet lacks the told trial {trial_id(call.prefix, trial.number)}, and "
                f"has a new row without an id. If that row takes its place, {REPLACE}. If "
                f"it is a new trial, pass batch={name!r} or --batch {name!r}."
            )


def _check_same_log(
    call: TellCall, rows: Sequence[Entry], repeated: dict[int, Trial], name: str
) -> None:
    """Refuse where another sheet of the same name may hold the batch's rows by chance."""
    folder = call.naming.folder
    has_moved = any(entry.row not in repeated for entry in rows[: len(repeated)])
    if call.store.folders().get(name, folder) != folder:
        doubt = "came from another folder"
    elif has_moved and len(rows) > 2 * len(repeated):  # A log seldom doubles and is sorted too.
        doubt = f"has only {len(repeated):,} of these {len(rows):,} rows, and in other places"
    else:
        return
    raise InputError(
        f"The batch {name!r} {doubt}. If this is the same sheet, pass batch={name!r} or "
        f"--batch {name!r}. If all its rows are new trials, name a new batch."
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
                remedy = f"trials that were set. To make them records, also {REPLACE}"
            else:
                remedy = "observed records. Pass observed=True or --observed, or withdraw it"
            raise InputError(f"The batch {earlier[0].batch!r} was told as {remedy}.")
