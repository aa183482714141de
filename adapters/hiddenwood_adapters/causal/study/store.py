"""A study's SQLite file. It knows trials as numbers, and nothing of models."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hiddenwood.errors import HiddenwoodError, InputError
from hiddenwood_adapters.files.atomic import PathLike, check_writable

SCHEMA_VERSION = 3
_APPLICATION_ID = 0x48775374  # "HwSt"
_WAIT_SECONDS = 120
_TRANSIENT = (
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_READONLY",
    "SQLITE_IOERR",
    "SQLITE_FULL",
    "SQLITE_CANTOPEN",
    "SQLITE_PERM",
)

# A fork copies the locks of a transaction but not the thread that would release them, SQLite's
# own locks too. So threads take turns at all studies, and a fork waits for its turn.
_TURN = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release
    )

_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    # `setting` lists each input's state by position, or -1, and `counts` each target state's
    # outcomes. `told` numbers the call that brought them; both are null while a trial is pending.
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
# Schemas 1 and 2 have the tables above. They are read as they are, and upgraded by the first write.
_UPGRADE = (
    *(
        f"ALTER TABLE trials ADD COLUMN {column}"
        for column in (
            "plate TEXT",  # the batch that a trial with an id was told in
            "observed INTEGER NOT NULL DEFAULT 0",
            "cancelled INTEGER NOT NULL DEFAULT 0",
            "measured TEXT",  # each hidden node's state by position, or -1
            "own TEXT",  # the user's other cells, by column
        )
    ),
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


@dataclass(frozen=True)
class Trial:
    number: int
    setting: list[int]
    counts: list[int] | None
    told: int | None
    batch: str | None
    plate: str | None = None
    observed: bool = False
    cancelled: bool = False
    measured: list[int] | None = None
    own: dict[str, Any] | None = None

    @property
    def n_outcomes(self) -> int:
        return sum(self.counts or ())

    @property
    def told_in(self) -> str | None:
        """The name of its batch, whether it came with an id or without."""
        return self.batch or self.plate


_AS_JSON = {"setting", "counts", "measured", "own"}


class Records:
    """Reading and writing, within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    @contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        """Whatever fails on stored content means that it is damaged."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise sqlite3.DatabaseError(f"{what} cannot be read") from error

    def check_whole(self) -> None:
        """A damaged page can hide rows without any query failing."""
        if (verdict := self._run("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        if not (type(self.fact("seed")) is int and type(self.fact("prefix")) is str):
            raise sqlite3.DatabaseError("its seed or the prefix of its ids is gone")

    def check_fits(self, inputs: Sequence[int], hidden: Sequence[int], n_outcomes: int) -> None:
        """Check all that is stored against the number of states of each node."""
        with self.parsing("its examples, exclusions or plates"):
            for setting in (*self.fact("examples"), *self.exclusions()):
                _check_numbers(setting, -1, inputs)
            last = self.next_number()
            for ends in self.plates():
                _check_numbers(ends, 1, [last] * 2)
            self.corrections()
            self.files()
        for trial in self.trials():
            with self.parsing(f"its trial number {trial.number}"):
                _check_numbers(trial.setting, -1, inputs)
                if trial.measured is not None:
                    _check_numbers(trial.measured, -1, hidden)
                if trial.counts is not None:
                    _check_numbers(trial.counts, 0, [2**63] * n_outcomes)
                if not isinstance(trial.own or {}, dict):
                    raise TypeError(trial.own)

    def fact(self, name: str) -> Any:
        found = self._run("SELECT json FROM facts WHERE name = ?", (name,)).fetchone()
        return found and json.loads(found[0])

    def set_fact(self, name: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def trials(self) -> list[Trial]:
        rows = self._run("SELECT * FROM trials ORDER BY number")
        names = [column[0] for column in rows.description]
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
        """By a file's name, the other names that its rows were told under."""
        return dict(self.fact("files") or {})

    def corrections(self) -> set[tuple[int, tuple[int, ...]]]:
        """The outcomes that were corrected or withdrawn, as (trial number, counts)."""
        rows = self._run("SELECT number, was FROM corrections")
        return {(number, tuple(json.loads(was) or ())) for number, was in rows}

    def next_told(self) -> int:
        return int(self._run("SELECT COALESCE(MAX(told), 0) + 1 FROM trials").fetchone()[0])

    def next_number(self) -> int:
        return int(self._run("SELECT COALESCE(MAX(number), 0) + 1 FROM trials").fetchone()[0])

    def add(self, setting: Sequence[int], batch: str | None = None) -> int:
        added = self._run(
            "INSERT INTO trials (setting, batch) VALUES (?, ?)", (json.dumps(setting), batch)
        )
        return int(added.lastrowid or 0)

    def add_plate(self, settings: Sequence[Sequence[int]]) -> list[int]:
        numbers = [self.add(setting) for setting in settings]
        if numbers:
            self.set_fact("plates", [*self.plates(), [numbers[0], numbers[-1]]])
        return numbers

    def change(self, number: int, **values: Any) -> None:
        """Set some fields of a `Trial`."""
        stored = [
            json.dumps(v) if n in _AS_JSON and v is not None else v for n, v in values.items()
        ]
        columns = ", ".join(f"{name} = ?" for name in values)
        self._run(f"UPDATE trials SET {columns} WHERE number = ?", (*stored, number))

    def note_correction(self, trial: Trial) -> None:
        self._run(
            "INSERT INTO corrections (number, was) VALUES (?, ?)",
            (trial.number, json.dumps(trial.counts)),
        )

    def exclusions(self) -> list[list[int]]:
        return [
            json.loads(row[0])
            for row in self._run("SELECT pattern FROM exclusions ORDER BY pattern")
        ]

    def set_excluded(self, pattern: Sequence[int], excluded: bool) -> int:
        """Returns how many patterns that changed."""
        change = (
            "INSERT OR IGNORE INTO exclusions VALUES (?)"
            if excluded
            else "DELETE FROM exclusions WHERE pattern = ?"
        )
        return self._run(change, (json.dumps(pattern),)).rowcount


def _check_numbers(numbers: Sequence[int], least: int, limits: Sequence[int]) -> None:
    pairs = zip(numbers, limits, strict=True)
    if not all(type(number) is int and least <= number < limit for number, limit in pairs):
        raise ValueError(numbers)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


class Store:
    """A file is connected to for each transaction, so processes, threads and forks can share it."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else Path(path).expanduser().absolute()
        self._name = "The study" if path is None else str(path)
        self._memory = _in_memory() if path is None else None

    def __getstate__(self) -> tuple[Path | None, str, bytes | None]:
        """A copy shares a file, but has its own memory."""
        with _TURN:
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
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in (*_SCHEMA, *_UPGRADE):
                    connection.execute(statement)
                for name, value in facts.items():
                    Records(connection).set_fact(name, value)

    @contextmanager
    def reading(self) -> Iterator[Records]:
        with self._transaction("BEGIN") as connection:
            yield self._checked(connection)

    @contextmanager
    def writing(self) -> Iterator[Records]:
        """All or nothing, and no other writer in between."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            records = self._checked(connection)
            if _version(connection) < SCHEMA_VERSION:
                for statement in _UPGRADE:
                    connection.execute(statement)
            yield records

    def trials(self) -> list[Trial]:
        """Those that count: none is cancelled or withdrawn."""
        with self.reading() as records:
            return [trial for trial in records.trials() if not trial.cancelled]

    def _checked(self, connection: sqlite3.Connection) -> Records:
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError(f"{self._name} is not a hiddenwood study.")
        if (version := _version(connection)) > SCHEMA_VERSION:
            raise InputError(
                f"A newer hiddenwood made {self._name}, with schema {version}. Upgrade."
            )
        return Records(connection)

    @contextmanager
    def _transaction(self, begin: str, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        if not create and self.path is not None and not self.path.is_file():
            raise InputError(f"There is no study at {self._name}.")
        with _TURN:
            connection = self._memory
            try:
                if connection is None:
                    assert self.path is not None
                    connection = sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)
                    connection.execute("PRAGMA synchronous = FULL")
                    connection.execute("PRAGMA trusted_schema = OFF")
                connection.execute(begin)
                with connection:
                    yield connection
            except (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT):
                    raise HiddenwoodError(
                        f"{self._name} cannot be used now: {error}. Nothing was changed."
                    ) from error
                raise InputError(
                    f"{self._name} is not a hiddenwood study, or is damaged: {error}."
                ) from error
            finally:
                if connection is not None and connection is not self._memory:
                    connection.close()
