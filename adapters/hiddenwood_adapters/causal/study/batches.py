"""Telling which batch a sheet's rows belong to, and which of them were told before.

A *batch* is a set of rows that can be withdrawn or replaced together. It has the name that the user
gives, or else that of its file. A *plate* is the set of trials that one `ask` proposed.

A trial is known by its id, and a row without an id by the name of its batch. Likeness alone never
makes two rows the same, since two days of one design can give the very same sheet.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.study.details import Row, changed_cell, key_of, spelled_cells
from hiddenwood_adapters.causal.study.sheets import Entry, Sheet, trial_id
from hiddenwood_adapters.causal.study.store import Transaction, Trial
from hiddenwood_adapters.rows import refusal_at

REPLACE = "pass replace=True or --replace"


@dataclass(frozen=True)
class Naming:
    """The names that a sheet comes with."""

    batch: str | None  # the name that the user gave
    file: str | None  # the file's name without its suffix, and any name of a workbook's sheet
    folder: str | None  # a digest of where the file lies

    @property
    def name(self) -> str | None:
        return self.batch or self.file

    def stands_for(self, batch: str | None) -> bool:
        """Whether the sheet goes by this batch's name. `plate.csv` also stands for `plate#2`."""
        if self.batch or not (self.file and batch):
            return batch is not None and batch == self.batch
        return bool(re.fullmatch(rf"{re.escape(self.file)}(#[0-9]+)?", batch))


class Plates:
    """Gives each plate a batch of its own, also where one file's name is used for every plate."""

    def __init__(self, ranges: Sequence[Sequence[int]], trials: Collection[Trial]) -> None:
        """`ranges` has the first and the last number of each plate."""
        self._first = {n: first for first, last in ranges for n in range(first, last + 1)}
        self._taken = {trial.told_in for trial in trials}
        self._names = {self.of(t): t.plate for t in trials if t.plate and not t.batch}

    def of(self, trial: Trial) -> Hashable:
        """A key that the trials of one plate share.

        Older studies have no ranges. There, the trials that were told together count as a plate.
        """
        return self._first.get(trial.number, (trial.told, trial.plate))

    def name(self, trial: Trial, naming: Naming) -> str | None:
        """The batch for a trial that has none yet.

        That is the one that the user gave, or else its plate's. A plate that has none gets the
        file's name, with ``#2``, ``#3`` and so on if that is taken.
        """
        plate = self.of(trial)
        if naming.batch is None and naming.file and plate not in self._names:
            names = (naming.file if n == 1 else f"{naming.file}#{n}" for n in count(1))
            self._names[plate] = next(name for name in names if name not in self._taken)
            self._taken.add(self._names[plate])
        return naming.batch or self._names.get(plate)


class TellCall:
    """One call of `tell`: its sheet and options, and the study as it found it."""

    def __init__(
        self, store: Transaction, prefix: str, sheet: Sheet, naming: Naming, *, replace: bool
    ) -> None:
        self.store, self.prefix, self.sheet = store, prefix, sheet
        self.naming, self.replace = naming, replace
        self.number = store.next_told()
        # By their numbers. A trial leaves once it is dealt with, so that no row is matched to it.
        self.unmatched = {trial.number: trial for trial in store.trials()}
        self.plates = Plates(store.plates(), self.unmatched.values())

    @property
    def told(self) -> list[Trial]:
        """Those of the `unmatched` trials that have an outcome."""
        return [trial for trial in self.unmatched.values() if trial.is_told]


def _copies(rows: Sequence[Entry], trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    """The batches that hold all of these rows, or that the rows hold all of, in any order."""
    batches: dict[str | int | None, list[Trial]] = defaultdict(list)
    for trial in trials:
        batches[trial.told_in or trial.told].append(trial)
    for earlier in batches.values():
        short, long = map(Counter, sorted(_keys(rows, earlier), key=len))
        # One or two rows may well be among many by chance.
        if short == long or (short.total() > 2 and short <= long):
            yield earlier


def check_not_told_without_ids(rows: Sequence[Entry], trials: Iterable[Trial]) -> None:
    """Refuse the outcomes of pending trials, if they may be among `trials`, which had no ids."""
    if rows and (earlier := next(_copies(rows, trials), None)):
        raise InputError(
            f"This sheet has rows identical to the batch {earlier[0].batch!r}, which was told "
            "without ids. If they are the same trials, withdraw that batch first. If they are "
            "new trials, name a new batch with batch= or --batch."
        )


def check_no_copy(rows: Sequence[Entry], trials: Sequence[Trial], name: str) -> None:
    """Refuse a new file with the very rows of an earlier batch. Only the user knows what it is.

    A log that has grown, or was cut or sorted, still has those very rows.
    """
    if earlier := next(_copies(rows, trials), None):
        other = earlier[0].told_in
        if earlier[0].batch is None:
            source, remedy = "trials that were told before", "leave them out, or give their ids"
        else:
            source, remedy = f"the batch {other!r}", f"pass batch={other!r} or --batch {other!r}"
        raise InputError(
            f"This sheet has rows identical to {source}. If they are a copy, "
            f"{remedy}. If they are new trials, pass batch={name!r} or --batch {name!r}."
        )


def told_before(
    sheet: pd.DataFrame, rows: Sequence[Entry], earlier: Sequence[Trial], prefix: str
) -> dict[int, Trial]:
    """For each row that repeats one of the `earlier` trials of its batch, that trial.

    A sheet may have more rows than before. If it has a new row and also lacks an earlier one, a row
    was edited, and that is refused.
    """
    keys_now, keys_before = _keys(rows, earlier)
    added = list(zip(rows, keys_now, strict=True))
    gone = list(zip(earlier, keys_before, strict=True))
    found: dict[int, Trial] = {}
    # Rows with equal keys are paired in three rounds. First come those with the same place and the
    # same details, so that a refusal names the row that was edited. Then come those that have
    # moved, and last those that have gained or lost details.
    marks: list[Callable[[int, Row], Hashable]] = [
        lambda place, row: (place, _details(row)),
        lambda _, row: _details(row),
        lambda *_: None,
    ]
    for mark in marks:
        waiting: dict[Hashable, list[Trial]] = defaultdict(list)
        for place, (trial, key) in enumerate(gone):
            waiting[key, mark(place, trial)].append(trial)
        for place, (entry, key) in enumerate(added):
            candidates = waiting[key, mark(place, entry)]
            if match := next((t for t in candidates if not changed_cell(entry, t)), None):
                found[entry.row] = match
                candidates.remove(match)
        paired = {trial.number for trial in found.values()}
        added = [(entry, key) for entry, key in added if entry.row not in found]
        gone = [(trial, key) for trial, key in gone if trial.number not in paired]
    if gone and added:
        entry = added[0][0]
        trial = min((trial for trial, _ in gone), key=lambda trial: trial.setting != entry.setting)
        raise refusal_at(
            sheet,
            entry.row,
            f"the batch {trial.batch!r} was told before, with trial "
            f"{trial_id(prefix, trial.number)} in place of this row. If this sheet corrects it, "
            "pass replace=True or --replace. If these are new trials, name a new batch with "
            "batch= or --batch.",
        )
    return found


def _details(row: Row) -> Hashable:
    return tuple(row.measured or ()), frozenset(spelled_cells(row).items())


def _keys(rows: Sequence[Entry], trials: Sequence[Trial]) -> tuple[list[Hashable], list[Hashable]]:
    """What each row and each trial is compared by.

    That is its setting and outcome, and the user's own cells that all of them have, such as a date.
    """
    every: list[Row] = [*rows, *trials]
    cells = list(map(spelled_cells, every))
    shared = [name for name in cells[0] if all(name in own for own in cells)]
    keys: list[Hashable] = [
        (*row.setting, key_of(row.outcome), *(own[name] for name in shared))
        for row, own in zip(every, cells, strict=True)
    ]
    return keys[: len(rows)], keys[len(rows) :]
