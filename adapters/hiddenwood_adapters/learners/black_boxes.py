"""Real systems as oracles: a complete table of outcomes, or a user's own program."""

import csv
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.formats.atomic import check_writable
from hiddenwood_adapters.formats.source import naming
from hiddenwood_adapters.formats.table_writing import guarded
from hiddenwood_adapters.formats.tables import Dialect, read_by_line
from hiddenwood_adapters.labels import place_of
from hiddenwood_adapters.learners.consulting import answer_columns, read_answered
from hiddenwood_adapters.networks.settings import Codec

_LONGEST_LINE = 2**20


class TableOracle:
    """Looks answers up in a table of settings, with a column for the target or its probabilities."""

    def __init__(self, codec: Codec, table: pd.DataFrame) -> None:
        self._codec = codec
        self.settings, self.answers = read_answered(codec, table)
        self._row: dict[bytes, int] = {}
        for row, setting in enumerate(self.settings):
            first = self._row.setdefault(setting.tobytes(), row)
            if (self.answers[first] != self.answers[row]).any():
                raise InputError(
                    f"{place_of(table, row)}: the setting of {place_of(table, first)} has "
                    "another outcome here."
                )
        if not self._row:
            raise InputError("the table has no rows.")

    def __call__(self, settings: pd.DataFrame) -> Floats:
        rows = [self._row.get(setting.tobytes(), -1) for setting in self._codec.encode(settings)]
        if -1 in rows:
            raise InputError(
                f"The table is not complete: it lacks {settings.iloc[rows.index(-1)].to_dict()}."
            )
        return self.answers[rows]


class Journal:
    """A CSV file of answers, to which each one is added as it arrives."""

    def __init__(self, codec: Codec, path: Path) -> None:
        check_writable(path)
        self._codec, self.path = codec, path
        self._header = [*codec.inputs, *answer_columns(codec)]

    def read(self) -> pd.DataFrame | None:
        """The answers so far. A last line that an interruption cut short is dropped."""
        if not self.path.exists() or not (content := self.path.read_bytes()):
            return None
        with naming(self.path):
            first = next(csv.reader(content.decode("utf-8-sig", "replace").splitlines()))
            if first != list(map(guarded, self._header)):
                raise InputError("this is no file of answers for this structure. Name another.")
        self.truncate(content.rfind(b"\n") + 1)
        return (
            read_by_line(self.path, Dialect(decimal="."), self._codec.states)
            if self.size()
            else None
        )

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def truncate(self, size: int) -> None:
        if self.size() > size:
            os.truncate(self.path, size)

    def add(self, setting: Sequence[Any], answer: Floats) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            rows = (
                [[*setting, *answer.tolist()]]
                if file.tell()
                else [self._header, [*setting, *answer.tolist()]]
            )
            csv.writer(file).writerows(map(guarded, row) for row in rows)
            file.flush()
            os.fsync(file.fileno())


class CommandOracle:
    """Runs a program once for each batch, without a shell.

    The program reads settings as CSV with a header. It writes a line for each, in order: a state
    of the target, or a probability for each state. It may start with a header of its own.
    """

    def __init__(
        self, codec: Codec, arguments: Sequence[str], timeout: float, journal: Journal
    ) -> None:
        self._codec, self._arguments, self._timeout, self._journal = (
            codec,
            arguments,
            timeout,
            journal,
        )

    def __call__(self, settings: pd.DataFrame) -> Floats:
        answers: list[Floats] = []
        rows, start, columns = settings.to_numpy().tolist(), self._journal.size(), None
        with closing(self._run(settings)) as lines:
            for number, cells in enumerate(
                filter(None, csv.reader(lines, skipinitialspace=True)), 1
            ):
                cells = [cell.strip() for cell in cells]
                if number == 1 and (columns := self._answer_places(cells)):
                    continue
                answers.append(
                    self._answer(
                        [cells[c] for c in columns if c < len(cells)] if columns else cells, number
                    )
                )
                if len(answers) > len(rows):
                    break
                self._journal.add(rows[len(answers) - 1], answers[-1])
        if len(answers) != len(rows):
            self._journal.truncate(start)  # there is no telling which line answers which setting
            count = "more than that many" if len(answers) > len(rows) else len(answers)
            raise OracleError(f"Given {len(rows)} settings, the program wrote {count} answers")
        return np.array(answers)

    def _answer_places(self, cells: list[str]) -> list[int] | None:
        """If `cells` is a header, where the answers stand."""
        target, states = self._codec.target, list(map(str, self._codec.states[self._codec.target]))
        for names in ([target], answer_columns(self._codec), states):
            if set(names) <= set(cells) and not self._is_answer(cells):
                return [cells.index(name) for name in names]
        return None

    def _is_answer(self, cells: list[str]) -> bool:
        with suppress(OracleError):
            return self._answer(cells, 1) is not None
        return False

    def _answer(self, cells: list[str], number: int) -> Floats:
        try:
            return np.asarray(self._codec.outcomes(cells if len(cells) == 1 else [cells], 1)[0])
        except InputError as error:
            reason = str(error).removeprefix("row 1: ")
            raise OracleError(
                f"Line {number} of the program's output is no answer: {reason}"
            ) from None

    def _run(self, settings: pd.DataFrame) -> Generator[str, None, None]:
        """The program's lines as they come. It is ended, with its children, however this ends."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as complaints:
            given.write(settings.to_csv(index=False, lineterminator="\n").encode())
            given.seek(0)
            try:
                process = subprocess.Popen(
                    self._arguments,
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=complaints,
                    start_new_session=True,
                )
            except OSError as error:
                raise OracleError(f"Cannot run {self._arguments[0]!r}: {error.strerror}") from None
            lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            threading.Thread(
                target=_pump, args=(process.stdout, lines, 2 * len(settings) + 9), daemon=True
            ).start()
            deadline = time.monotonic() + self._timeout
            try:
                while line := lines.get(timeout=max(0, deadline - time.monotonic())):
                    if not line.endswith(b"\n") and process.wait(
                        max(0, deadline - time.monotonic())
                    ):
                        break  # cut short by a crash
                    yield line.decode("utf-8-sig", "replace")
                if status := process.wait(max(0, deadline - time.monotonic())):
                    complaints.seek(max(0, complaints.seek(0, os.SEEK_END) - 300))
                    last = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise OracleError(f"The program ended with status {status}. {last}")
            except (queue.Empty, subprocess.TimeoutExpired):
                raise OracleError(
                    f"The program passed its time limit of {self._timeout:g} s"
                ) from None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL) if hasattr(
                        os, "killpg"
                    ) else process.kill()
                process.wait()


def _pump(output: IO[bytes], lines: "queue.SimpleQueue[bytes]", most: int) -> None:
    with output:
        for _ in range(most):
            if not (line := output.readline(_LONGEST_LINE)):
                break
            lines.put(line)
    lines.put(b"")
