"""Writing files so that an interruption never leaves half of one.

A file is written under a hidden name, beside a lock that its writer holds. The system frees a
lock however its holder ends, so a later writer can tell what a killed one has left.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from hiddenwood.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_LOCK_NAME = ".hiddenwood-{}.lock"  # with 16 random hexadecimal digits


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place once the block has succeeded."""
    final = Path(path).expanduser().resolve()
    check_writable(path)
    lock = final.with_name(_LOCK_NAME.format(secrets.token_hex(8)))
    try:
        _remove_abandoned(final.parent)
        with _partial_file(lock, timeout=-1) as temporary:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if final.exists():
                shutil.copymode(final, temporary)
            temporary.replace(final)
    except OSError as error:
        raise InputError(
            f"cannot be written: {error.strerror or error}.", file=str(path)
        ) from error


@contextmanager
def locked(lock: Path, timeout: float) -> Iterator[None]:
    """Hold a lock file, and remove it afterwards. Past `timeout` seconds, raise `TimeoutError`."""
    from filelock import FileLock

    with FileLock(lock, timeout=timeout):
        try:
            yield
        finally:
            # It must go before it is released, since a new holder may then take it. Windows
            # cannot remove a file that is open, but there filelock removes it.
            with suppress(OSError):
                lock.unlink()


@contextmanager
def _partial_file(lock: Path, timeout: float) -> Iterator[Path]:
    """Hold a lock, give the path of the partial file that it guards, and then remove both."""
    partial = lock.with_suffix(".partial")
    with locked(lock, timeout):
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    """Remove the partial files whose writers are dead."""
    for lock in folder.glob(_LOCK_NAME.format("[0-9a-f]" * 16)):
        # An error means that the writer is alive, or that the files are another user's.
        with suppress(OSError), _partial_file(lock, timeout=0):
            pass


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot become a file. Call this before long work, to fail early."""
    final = Path(path).expanduser().resolve()
    if not final.parent.is_dir():
        raise InputError("cannot be written: its folder does not exist.", file=str(path))
    if final.exists() and not final.is_file():
        raise InputError("cannot be written: it is a folder or a device.", file=str(path))


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def check_distinct(output: PathLike | None, source: object) -> None:
    """Refuse an output that is `source`, under any spelling of its path or through a link."""
    # The source may also be a file object, which has its path as its name, or a table in memory.
    source = source if isinstance(source, os.PathLike) else getattr(source, "name", source)
    if output is not None and isinstance(source, str | os.PathLike):
        with suppress(OSError):
            if Path(output).expanduser().resolve().samefile(Path(source).expanduser()):
                raise InputError(
                    "this output would replace an input. Name another.", file=str(output)
                )
