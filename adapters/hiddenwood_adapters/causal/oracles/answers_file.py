"""The CSV file that keeps a command's answers, each added as it arrives."""

import csv
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.files.atomic import check_writable
from hiddenwood_adapters.files.tables.reading import TableFile
from hiddenwood_adapters.files.tables.writing import guarded


def read_answers(path: Path, codec: Codec) -> pd.DataFrame | None:
    """The answers so far. Only a last line that an interruption cut short is taken off the file."""
    check_writable(path)
    if not size_of(path):
        return None
    content = path.read_bytes()
    lines = content.decode("utf-8-sig", "replace").splitlines() or [""]
    if next(csv.reader(lines[:1])) != _header(codec) or "\ufffd" in "".join(lines[:-1]):
        raise InputError(
            "this is no file of answers for this structure, in UTF-8 with commas; or a newer "
            "hiddenwood wrote it. Name another.",
            file=str(path),
        )
    if not content.endswith((b"\n", b"\r")):
        if len(lines) == 1 or _is_whole(next(csv.reader(lines[-1:])), codec):
            with path.open("ab") as file:
                file.write(b"\r\n")
        else:
            truncate(path, max(content.rfind(b"\n"), content.rfind(b"\r")) + 1)
    return TableFile(path, decimal=".", encoding="utf-8-sig").read(codec.cell_states)


def add_answer(path: Path, codec: Codec, cells: Sequence[Any]) -> None:
    # Excel needs the byte-order mark to show accents.
    encoding = "utf-8" if str(codec.states).isascii() else "utf-8-sig"
    with path.open("a", encoding=encoding, newline="") as file:
        header = [] if file.tell() else [_header(codec)]
        csv.writer(file).writerows([*header, map(guarded, cells)])
        file.flush()
        os.fsync(file.fileno())


def _is_whole(cells: Sequence[str], codec: Codec) -> bool:
    if codec.is_numeric:  # there is no telling whether a number has all its digits
        return False
    with suppress(ValueError):
        total = sum(map(float, cells[len(codec.inputs) :]))
        return len(cells) == len(_header(codec)) and abs(total - 1) < 1e-13
    return False


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def truncate(path: Path, size: int) -> None:
    if size_of(path) > size:
        os.truncate(path, size)


def _header(codec: Codec) -> list[str]:
    return [guarded(name) for name in (*codec.inputs, *codec.answer_columns)]
