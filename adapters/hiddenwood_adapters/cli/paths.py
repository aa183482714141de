"""The files that a command names: reading a system, and checking outputs before the work."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import hiddenwood as hw
from hiddenwood_adapters.cli.options import names


def suffix_of(path: Path) -> str:
    """In lower case, and without any ``.gz`` after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_network(path: Path) -> bool:
    """Whether a file is to be read as a network, and not as a saved model.

    A saved model may have any name. It is a safetensors file, which starts with the size of its
    header in 8 bytes, and then a "{". A booster's file goes to `load` too, which refuses it.
    """
    if suffix_of(path) in ("", ".hw", ".json", ".ubj", ".txt", ".cbm", ".pkl", ".joblib"):
        return False
    with path.expanduser().open("rb") as file:
        # The size is little-endian and far below 4 GB, so its last four bytes are 0.
        return file.read(9)[4:] != b"\0\0\0\0{"


def is_study(path: Path) -> bool:
    if not path.expanduser().is_file():  # A pipe can be read only once.
        return False
    with path.expanduser().open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_system(files: list[Path], mission_time: float | None = None) -> Any:
    """A structure or a network, as the files' names say."""
    if len(files) == 1 and suffix_of(files[0]) in (".yaml", ".yml", ".json"):
        return hw.read_structure(files[0])
    return hw.read_network(files, mission_time=mission_time)


def part_of(system: Any, target: str | None, inputs: list[str] | None) -> hw.Structure:
    """The part of a network or structure that --target and --inputs choose."""
    return hw.Structure.from_network(system, target, inputs=names(inputs, system.nodes))


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input or another output, or that cannot become a file."""
    taken = [path.expanduser().resolve() for path in inputs if path]
    for path in filter(None, outputs):
        real = path.expanduser().resolve()
        is_linked = real.exists() and any(each.exists() and real.samefile(each) for each in taken)
        if real in taken or is_linked:
            raise hw.InputError(
                "this output would replace an input, or another output. Name another file.",
                file=str(path),
            )
        if real.exists() and not real.is_file():
            raise hw.InputError("cannot be written: it is a folder or a device.", file=str(path))
        rehearse(path, Path.touch)
        taken.append(real)


def rehearse(path: Path | None, write: Callable[[Path], object]) -> None:
    """Write a stand-in beside `path`, so that what would fail after the work fails before it."""
    if path is None:
        return
    try:
        with tempfile.TemporaryDirectory(dir=path.expanduser().resolve().parent) as folder:
            write(Path(folder, path.name))
    except OSError as error:
        raise hw.InputError(f"cannot be written: {error.strerror}.", file=str(path)) from error
    except hw.InputError as error:
        error.file = str(path)
        raise
