"""The CSV file that keeps a command's answers, so that a later run goes on from them."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.arrays import SUM_ROUNDING
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.files.atomic import check_writable, locked
from hiddenwood_adapters.files.tables.formula_guard import guarded
from hiddenwood_adapters.files.tables.reading import TableFile


class AnswersFile:
    """One run at a time may use the file, since two programs' answers must never be mixed."""

    def __init__(self, path: Path, codec: Codec) -> None:
        check_writable(path)
        self.path, self._codec = path, codec
        self._header = [guarded(name) for name in (*codec.inputs, *codec.answer_columns)]
        self._size: int | None = None  # the file's size when this run last let go of it

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs off the file. It is refused if one has it, or has changed it."""
        real = self.path.resolve()
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(real.with_name(f".{real.name}.lock"), timeout=0))
            except TimeoutError:
                raise self._in_use() from None
            if self._size not in (None, self._current_size()):
                raise self._in_use()
            try:
                yield
            finally:
                self._size = self._current_size()

    def read(self) -> pd.DataFrame | None:
        """The answers so far, or None if the file is new."""
        with self.held():
            if not self._current_size():
                return None
            content = self.path.read_bytes()
            lines = content.decode("utf-8-sig", "replace").splitlines() or [""]
            # The last line may end in the middle of a letter, so only the others must be UTF-8.
            if next(csv.reader(lines[:1])) != self._header or "\ufffd" in "".join(lines[:-1]):
                raise InputError(
                    "this is no file of answers for this structure, in UTF-8 with commas; or a "
                    "newer hiddenwood wrote it. Name another.",
                    file=str(self.path),
                )
            if not content.endswith((b"\n", b"\r")):  # An interruption may have cut a line short.
                if len(lines) == 1 or self._is_whole(lines[-1]):
                    with self.path.open("ab") as file:
                        file.write(b"\r\n")
                else:
                    os.truncate(self.path, max(map(content.rfind, b"\r\n")) + 1)
            table = TableFile(self.path, decimal=".", encoding="utf-8-sig")
            return table.read(self._codec.cell_states)

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        """Append rows, each of a setting's states and then its answer."""
        # Excel needs the byte-order mark to show accents.
        encoding = "utf-8" if str(self._codec.states).isascii() else "utf-8-sig"
        with self.path.open("a", encoding=encoding, newline="") as file:
            header = [] if file.tell() else [self._header]
            csv.writer(file).writerows([*header, *(map(guarded, cells) for cells in rows)])
            file.flush()
            os.fsync(file.fileno())

    def _is_whole(self, line: str) -> bool:
        """Probabilities are whole if they sum to 1. Whether a number has all digits is unknown."""
        cells = next(csv.reader([line]))
        if self._codec.is_numeric or len(cells) != len(self._header):
            return False
        try:
            return abs(sum(map(float, cells[len(self._codec.inputs) :])) - 1) < SUM_ROUNDING
        except ValueError:
            return False

    def _current_size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _in_use(self) -> InputError:
        return InputError(
            "another run is using this file of answers, or has changed it. Start again when that "
            "run has ended, or name another file with answers= or --answers.",
            file=str(self.path),
        )
