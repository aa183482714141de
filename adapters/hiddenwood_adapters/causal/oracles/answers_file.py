"""The CSV file that keeps a command's answers, each added as it arrives."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.files.atomic import check_writable
from hiddenwood_adapters.files.tables.reading import TableFile
from hiddenwood_adapters.files.tables.writing import guarded


def read_answers(path: Path, codec: Codec) -> pd.DataFrame | None:
    """The answers so far. A last line that an interruption cut short is dropped."""
    check_writable(path)
    if not size_of(path):
        return None
    content = path.read_bytes()
    if next(csv.reader(content.decode("utf-8-sig", "replace").splitlines())) != _header(codec):
        raise InputError(
            "this is no file of answers for this structure. Name another.", file=str(path)
        )
    truncate(path, content.rfind(b"\n") + 1)
    return TableFile(path, decimal=".").read(codec.states) if size_of(path) else None


def add_answer(path: Path, codec: Codec, cells: Sequence[Any]) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        header = [] if file.tell() else [_header(codec)]
        csv.writer(file).writerows([*header, map(guarded, cells)])
        file.flush()
        os.fsync(file.fileno())


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def truncate(path: Path, size: int) -> None:
    if size_of(path) > size:
        os.truncate(path, size)


def _header(codec: Codec) -> list[str]:
    return [guarded(name) for name in (*codec.inputs, *codec.answer_columns)]
