"""A study's SQLite file, and all the SQL that reads and writes it.

`Store` opens each `Transaction`, which has the queries that can run within it. States are
stored by their codes, so this module needs to know nothing of names or models.

The table `trials` has a row for each `Trial`, and `exclusions` one for each pattern of settings
that is ruled out. `corrections` keeps the outcomes that trials had before they were changed.
`facts` holds named JSON values, such as the structure, the seed, and the prefix of the trials' ids.
"""

import json
import math
import os
import sqlite3
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hiddenwood.arrays import GAP
from hiddenwood.errors import HiddenwoodError, InputError
from hiddenwood_adapters.causal.points import Pattern
from hiddenwood_adapters.causal.study.details import Row, key_of
from hiddenwood_adapters.files.atomic import PathLike, check_writable

SCHEMA_VERSION = 4
_APPLICATION_ID = 0x48775374  # These bytes spell "HwSt", and mark a file as a study.
_WAIT_SECONDS = 120  # for another process's transaction, such as the telling of a long sheet
# These errors come from the circumstances, and do not mean that the file is damaged.
_TRANSIENT = (
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_READONLY",
    "SQLITE_IOERR",
    "SQLITE_FULL",
    "SQLITE_CANTOPEN",
    "SQLITE_PERM",
)

# A fork in the middle of a transaction would copy SQLite's locks, but not the thread that releases
# them. So every transaction holds this lock, and a fork waits for it.
_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )

_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    """CREATE TABLE trials (
        number INTEGER PRIMARY KEY AUTOINCREMENT, setting TEXT NOT NULL, counts TEXT,
        told INTEGER, batch TEXT
    )""",
    "CREATE INDEX trials_by_batch ON trials (batch)",
    "CREATE TABLE exclusions (pattern TEXT PRIMARY KEY)",
    """CREATE TABLE corrections (
        number INTEGER NOT NULL, was TEXT, at TEXT DEFAULT CURRENT_TIMESTAMP
    )""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
# The tables above are those of schemas 1 and 2. Here is what each later one adds. An older file is
# read as it is, and upgraded in the transaction of its first write.
_UPGRADES = {
    3: (
        "ALTER TABLE trials ADD COLUMN plate TEXT",
        "ALTER TABLE trials ADD COLUMN observed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE trials ADD COLUMN cancelled INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE trials ADD COLUMN measured TEXT",
        "ALTER TABLE trials ADD COLUMN own TEXT",
    ),
    4: ("ALTER TABLE trials ADD COLUMN failed INTEGER NOT NULL DEFAULT 0",),
}


@dataclass(frozen=True, kw_only=True)
class Trial(Row):
    """A row of the table `trials`: one setting, with the outcomes of one or more runs at it.

    A trial that `ask` proposed has an id, and is pending until it is told. Until then, `outcome`
    and `told` are None. Users may also tell rows that were never asked for, which come without an
    id.
    """

    number: int
    told: int | None  # which call of `tell` brought the outcome, counting from 1
    batch: str | None  # the name of its batch, if it came as a row without an id
    plate: str | None = None  # the name of its batch, if `ask` proposed it
    observed: bool = False  # whether it is an old record, whose inputs were seen and not set
    cancelled: bool = False  # whether it was given up, or withdrawn
    failed: bool = False  # whether it was given up because its run gave no outcome

    @property
    def told_in(self) -> str | None:
        """The name of its batch, whether it came with an id or without."""
        return self.batch or self.plate


_AS_JSON = {"setting", "outcome", "measured", "own"}
_OUTCOME = "counts"  # the column that holds a trial's outcome, also if that is a number


class Transaction:
    """Reading and writing, within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def value(self, query: str) -> Any:
        """The result of a query that gives one value."""
        return self._run(query).fetchone()[0]

    def upgrade(self) -> None:
        for version, statements in _UPGRADES.items():
            if self.value("PRAGMA user_version") < version:
                for statement in (*statements, f"PRAGMA user_version = {version}"):
                    self._run(statement)

    @contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        """Turn an error in parsing `what` into a `DatabaseError`, which is reported as damage."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise sqlite3.DatabaseError(f"{what} cannot be read") from error

    def check_whole(self) -> None:
        """Run SQLite's integrity check, since a damaged page can hide rows without an error."""
        if (verdict := self.value("PRAGMA integrity_check(1)")) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        if not (type(self.fact("seed")) is int and type(self.fact("prefix")) is str):
            raise sqlite3.DatabaseError("its seed or the prefix of its ids is gone")

    def check_fits(
        self, inputs: Sequence[int], hidden: Sequence[int], n_outcomes: int | None
    ) -> None:
        """Raise a `DatabaseError` unless all that is stored parses, and every code is in range.

        The arguments are the numbers of states of each input, each hidden node, and the target.
        That is None for a number.
        """
        with self.parsing("its examples, exclusions or plates"):
            for setting in self.fact("examples"):
                _check_numbers(setting, GAP, inputs)
            for pattern in self.exclusions():
                for end in min, max:
                    ends = [end(each) if isinstance(each, list) else each for each in pattern]
                    _check_numbers(ends, GAP, inputs)
            next_number = self.next_number()
            for first_and_last in self.plates():
                _check_numbers(first_and_last, 1, [next_number] * 2)
            self.corrections()  # Reading these three is their check.
            self.files()
            self.folders()
        for trial in self.trials():
            with self.parsing(f"its trial number {trial.number}"):
                _check_numbers(trial.setting, GAP, inputs)
                if trial.measured is not None:
                    _check_numbers(trial.measured, GAP, hidden)
                outcome: Any = trial.outcome
                if trial.is_told and n_outcomes is not None:
                    _check_numbers(outcome, 0, [2**63] * n_outcomes)
                elif trial.is_told and not (type(outcome) is float and math.isfinite(outcome)):
                    raise ValueError(outcome)
                if not isinstance(trial.own or {}, dict):
                    raise TypeError(trial.own)

    def fact(self, name: str) -> Any:
        """The value that is stored under a name, or None if there is none."""
        found = self._run("SELECT json FROM facts WHERE name = ?", (name,)).fetchone()
        return found and json.loads(found[0])

    def set_fact(self, name: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def trials(self) -> list[Trial]:
        rows = self._run("SELECT * FROM trials ORDER BY number")
        names = ["outcome" if name == _OUTCOME else name for name, *_ in rows.description]
        trials = []
        for row in rows:
            with self.parsing(f"its trial number {row[0]}"):
                cells = zip(names, row, strict=True)
                fields = {n: json.loads(v) if v and n in _AS_JSON else v for n, v in cells}
                trials.append(Trial(**fields))
        return trials

    def plates(self) -> list[list[int]]:
        """The first and last trial number of each `add_plate`."""
        return self.fact("plates") or []

    def files(self) -> dict[str, list[str]]:
        """For each told file's name, the batches that it was told as, other than that name."""
        return dict(self.fact("files") or {})

    def folders(self) -> dict[str, str]:
        """For each batch of rows without ids, a digest of the folder that its file last came from.

        This tells apart two files that have the same name.
        """
        return dict(self.fact("folders") or {})

    def corrections(self) -> set[tuple[int, Hashable]]:
        """The outcomes that were corrected or withdrawn, as (trial number, their key)."""
        rows = self._run("SELECT number, was FROM corrections")
        return {(number, key_of(json.loads(was))) for number, was in rows}

    def next_told(self) -> int:
        return int(self.value("SELECT COALESCE(MAX(told), 0) + 1 FROM trials"))

    def next_number(self) -> int:
        return int(self.value("SELECT COALESCE(MAX(number), 0) + 1 FROM trials"))

    def add(self, setting: Sequence[int], batch: str | None = None) -> int:
        """Add a pending trial, and return its number."""
        added = self._run(
            "INSERT INTO trials (setting, batch) VALUES (?, ?)", (json.dumps(setting), batch)
        )
        return int(added.lastrowid or 0)

    def add_plate(self, settings: Sequence[Sequence[int]]) -> list[int]:
        """Add the trials of one `ask`, and return their numbers."""
        numbers = [self.add(setting) for setting in settings]
        if numbers:
            self.set_fact("plates", [*self.plates(), [numbers[0], numbers[-1]]])
        return numbers

    def change(self, number: int, **values: Any) -> None:
        """Set some fields of a `Trial`."""
        stored = [
            json.dumps(v) if n in _AS_JSON and v is not None else v for n, v in values.items()
        ]
        columns = ", ".join(f"{_OUTCOME if name == 'outcome' else name} = ?" for name in values)
        self._run(f"UPDATE trials SET {columns} WHERE number = ?", (*stored, number))

    def note_correction(self, trial: Trial) -> None:
        """Keep the outcome that a trial had, before it is changed."""
        self._run(
            "INSERT INTO corrections (number, was) VALUES (?, ?)",
            (trial.number, json.dumps(trial.outcome)),
        )

    def exclusions(self) -> list[Pattern]:
        """The settings that are ruled out, in which `GAP` stands for every state."""
        return [
            json.loads(row[0])
            for row in self._run("SELECT pattern FROM exclusions ORDER BY pattern")
        ]

    def set_excluded(self, pattern: Pattern, excluded: bool) -> int:
        """Add or remove an exclusion. Returns 1 if that changed anything, and else 0."""
        change = (
            "INSERT OR IGNORE INTO exclusions VALUES (?)"
            if excluded
            else "DELETE FROM exclusions WHERE pattern = ?"
        )
        return self._run(change, (json.dumps(pattern),)).rowcount


def _check_numbers(numbers: Sequence[int], least: int, limits: Sequence[int]) -> None:
    """There must be one whole number for each limit, from `least` to below that limit."""
    pairs = zip(numbers, limits, strict=True)
    if not all(type(number) is int and least <= number < limit for number, limit in pairs):
        raise ValueError(numbers)


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


class Store:
    """A study's database, in a file or in memory.

    Each transaction has its own connection to the file, so processes and threads can share it.
    """

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else Path(path).expanduser().absolute()
        self._name = "The study" if path is None else str(path)
        self._memory = _in_memory() if path is None else None

    def __getstate__(self) -> tuple[Path | None, str, bytes | None]:
        """For pickling. The copy shares a file, but a study in memory is duplicated."""
        with _LOCK:
            return self.path, self._name, self._memory.serialize() if self._memory else None

    def __setstate__(self, state: tuple[Path | None, str, bytes | None]) -> None:
        self.path, self._name, content = state
        self._memory = None
        if content is not None:
            self._memory = _in_memory()
            self._memory.deserialize(content)

    def create(self, facts: Mapping[str, Any]) -> None:
        """Make the study, unless the file holds something already."""
        if self.path is not None:
            check_writable(self.path)
        with self._transaction("BEGIN IMMEDIATE", create=True) as connection:
            stored = Transaction(connection)
            if not stored.value("SELECT COUNT(*) FROM sqlite_master"):
                for statement in _SCHEMA:
                    connection.execute(statement)
                stored.upgrade()
                for name, value in facts.items():
                    stored.set_fact(name, value)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self._transaction("BEGIN") as connection:
            yield self._checked(connection)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """A transaction that is kept whole or not at all, with no other writer in between."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            stored = self._checked(connection)
            stored.upgrade()
            yield stored

    def trials(self) -> list[Trial]:
        """The told and the pending trials, without those that were cancelled or withdrawn."""
        with self.reading() as stored:
            return [trial for trial in stored.trials() if not trial.cancelled]

    def _checked(self, connection: sqlite3.Connection) -> Transaction:
        stored = Transaction(connection)
        if stored.value("PRAGMA application_id") != _APPLICATION_ID:
            raise InputError(f"{self._name} is not a hiddenwood study.")
        if (version := stored.value("PRAGMA user_version")) > SCHEMA_VERSION:
            raise InputError(
                f"A newer hiddenwood made {self._name}, with schema {version}. Upgrade."
            )
        return stored

    @contextmanager
    def _transaction(self, begin: str, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        if not create and self.path is not None and not self.path.is_file():
            raise InputError(f"There is no study at {self._name}.")
        try:
            # Entering the connection itself makes it commit at the end, or roll back on an error.
            with _LOCK, self._connected() as connection, connection:
                connection.execute(begin)
                yield connection
        except (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT):
                raise HiddenwoodError(
                    f"{self._name} cannot be used now: {error}. Nothing was changed."
                ) from error
            raise InputError(
                f"{self._name} is not a hiddenwood study, or is damaged: {error}."
            ) from error

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        if self._memory:
            yield self._memory
            return
        with closing(sqlite3.connect(str(self.path), _WAIT_SECONDS, isolation_level=None)) as file:
            file.execute("PRAGMA synchronous = FULL")  # A commit must survive a power cut.
            file.execute("PRAGMA trusted_schema = OFF")  # The file may be a stranger's.
            yield file
