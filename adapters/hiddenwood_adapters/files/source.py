"""Opening users' files, gzipped or not and within a size limit, and naming them in refusals."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from hiddenwood.errors import InputError
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.encoding import as_text

Source: TypeAlias = PathLike | IO[bytes] | IO[str]

MIB = 2**20


def name_of(source: Source) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "<stream>"


def suffix_of(name: PathLike) -> str:
    """In lower case, and without any ``.gz`` after it."""
    return Path(Path(name).name.lower().removesuffix(".gz")).suffix


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Name the file in every refusal inside the block that names none."""
    try:
        yield
    except InputError as error:
        error.file = error.file or name_of(source)
        raise


@contextmanager
def opened(source: Source, limit: int | None) -> Iterator[IO[bytes]]:
    """The content as a seekable binary stream, unpacked, of at most `limit` bytes."""
    try:
        with ExitStack() as stack:
            stream: Any
            if isinstance(source, str | os.PathLike):
                stream = stack.enter_context(Path(source).expanduser().open("rb"))
                if not stream.seekable():  # It is a pipe.
                    stream = _buffered(stream, limit)
            elif hasattr(source, "read"):
                stream = _buffered(source, limit)
            else:
                raise InputError(f"expected a path or a file object; got {type(source).__name__}.")
            is_gzip = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            if is_gzip:
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            if limit is not None:
                stream.seek(limit)  # On gzip data, this unpacks without keeping anything.
                if stream.read(1):
                    raise InputError(f"the content is larger than the limit of {limit // MIB} MiB.")
                stream.seek(0)
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is damaged or cut short ({error}).") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from error
    except MemoryError:
        raise InputError("there is not enough memory to read it.") from None
    except UnicodeError as error:
        raise InputError(f"the text is damaged ({error}), or needs another encoding=.") from error


def read_text(source: Source, limit: int, encoding: str | None = None) -> str:
    """The whole text, with Unix line ends."""
    with opened(source, limit) as stream, as_text(stream, encoding, name_of(source)) as decoded:
        text = decoded.read()
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _buffered(stream: IO[Any], limit: int | None) -> IO[bytes]:
    """A copy in memory. Text gets a byte-order mark, so that its encoding need not be guessed."""
    content = stream.read(-1 if limit is None else limit + 1)
    if isinstance(content, str):
        content = content.removeprefix("\ufeff").encode("utf-8-sig")
    return io.BytesIO(content)
