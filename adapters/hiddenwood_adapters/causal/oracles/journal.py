"""The file that keeps a command's answers, so that none is paid for twice."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.oracles.consulting import answer_columns
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.files.atomic import check_writable
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import Dialect, read_by_line
from hiddenwood_adapters.files.tables.writing import guarded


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
        if not self.size():
            return None
        return read_by_line(self.path, Dialect(decimal="."), self._codec.states)

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def truncate(self, size: int) -> None:
        if self.size() > size:
            os.truncate(self.path, size)

    def add(self, setting: Sequence[Any], answer: Floats) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            header = [] if file.tell() else [self._header]
            rows = [*header, [*setting, *answer.tolist()]]
            csv.writer(file).writerows(map(guarded, row) for row in rows)
            file.flush()
            os.fsync(file.fileno())
