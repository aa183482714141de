"""Writing files so that an interruption never leaves half of one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from hiddenwood.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place once the block has succeeded."""
    final = Path(path).expanduser().resolve()
    check_writable(path)
    temporary = final.with_name(f".{secrets.token_hex(6)}{final.suffix}")
    try:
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
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot become a file. Worth asking before long work."""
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
    source = source if isinstance(source, os.PathLike) else getattr(source, "name", source)
    if output is not None and isinstance(source, str | os.PathLike):
        with suppress(OSError):
            if Path(output).expanduser().resolve().samefile(Path(source).expanduser()):
                raise InputError(
                    "this output would replace an input. Name another.", file=str(output)
                )
