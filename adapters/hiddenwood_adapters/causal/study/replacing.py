"""Taking outcomes back: those of a batch, or those that a replacing sheet no longer has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace as changed

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.causal.study.batches import TellCall
from hiddenwood_adapters.causal.study.sheets import Entry
from hiddenwood_adapters.causal.study.store import Transaction, Trial


def withdraw(store: Transaction, trials: Iterable[Trial]) -> None:
    """Take the trials' outcomes back. Their rows stay, and their outcomes go to the corrections."""
    for trial in trials:
        store.note_correction(trial)
        store.change(trial.number, outcome=None, told=None, cancelled=True)


def withdraw_the_rest(
    call: TellCall, listed: Sequence[Trial], extras: list[Entry], batch: str | None
) -> list[Entry]:
    """Withdraw what the batch holds beyond the trials that the sheet has `listed` by their ids.

    That includes its rows without ids, which the sheet's `extras` replace. Those are returned,
    marked as records if the rows that they replace were.
    """
    known = {trial.told_in for trial in call.unmatched.values() if trial.told_in}
    if (extras or not listed) and batch not in known:
        raise unknown_name("batch to replace named", batch, sorted(known))
    if batch is None:  # Then only outcomes change, each by its id.
        return extras
    numbers = {trial.number for trial in listed}
    plates = {call.plates.of(trial) for trial in listed}
    calls = {trial.told for trial in listed}
    left_out = []
    for trial in call.told:
        if trial.number in numbers:
            continue
        is_named_by_user = trial.told_in == call.naming.batch == batch
        if is_named_by_user or (trial.batch == batch and extras):
            left_out.append(trial)
        elif call.plates.of(trial) in plates or trial.batch == batch:
            # A few corrections, or one part of a plate, must not withdraw the rest of it.
            was_told_with_these = trial.told in calls or not listed
            if not (was_told_with_these and call.naming.stands_for(trial.told_in)):
                raise _unclear_replacement(trial)
            left_out.append(trial)
        elif trial.told_in == batch and not listed:  # This may be another plate's old name.
            raise _unclear_replacement(trial)
    withdraw(call.store, left_out)
    for trial in left_out:
        del call.unmatched[trial.number]
    return _of_same_kind(extras, left_out, batch)


def _of_same_kind(rows: list[Entry], replaced: Sequence[Trial], batch: str) -> list[Entry]:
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
