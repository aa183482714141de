"""Opening users' files: gzipped or not, within a size limit, in whatever encoding."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.files.atomic import PathLike

Source: TypeAlias = PathLike | IO[bytes] | IO[str]

MIB = 2**20
_SAMPLE_BYTES = 200_000
# Unicode, and the code pages that Windows saves in. Rarer ones would only draw false guesses.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5"),
)
# A few accents fit many code pages alike. Another must be this much likelier than the Western.
_ODDS = {"cp1252": 1.7}


def name_of(source: Source) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return str(os.fspath(name)) if isinstance(name, str | os.PathLike) else "<stream>"


def suffix_of(name: PathLike) -> str:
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
                if not stream.seekable():
                    stream = _buffered(stream, limit)
            elif hasattr(source, "read"):
                stream = _buffered(source, limit)
            else:
                raise InputError(f"expected a path or a file object; got {type(source).__name__}.")
            packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            if packed:
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            if limit is not None:
                stream.seek(limit)  # unpacks without keeping anything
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


def as_text(stream: IO[bytes], encoding: str | None, name: str) -> IO[str]:
    encoding = _guess_encoding(stream, name) if encoding is None else encoding
    stream.seek(0)
    try:
        return io.TextIOWrapper(stream, encoding, newline="")
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}.") from None


def _guess_encoding(stream: IO[bytes], name: str) -> str:
    import chardet

    sample = bytearray(stream.readline(MIB))
    while len(sample) <= _SAMPLE_BYTES and (lines := stream.read(2**16) + stream.readline(MIB)):
        if not _is_plain(lines):  # plain lines would only drown the evidence
            sample += b"".join(line for line in io.BytesIO(lines) if not _is_plain(line))
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_SAMPLE_BYTES,
        compat_names=False,
        include_encodings=_ENCODINGS,
    )
    best = max(guesses, key=lambda each: each["confidence"] * _ODDS.get(each["encoding"] or "", 1))
    encoding = best["encoding"] or "ascii"
    is_declared = re.match(rb"<\?xml[^>]*encoding", sample) and best["confidence"] > 0.9
    if not (encoding.startswith(("ascii", "utf")) or is_declared):
        warn(
            f"{name} is not UTF-8, and was read as {encoding}. If its text looks wrong, name the "
            "right one with encoding= or --encoding."
        )
    return "utf-8" if encoding == "ascii" else encoding


def _is_plain(text: bytes) -> bool:
    return text.isascii() and b"\0" not in text


def _buffered(stream: IO[Any], limit: int | None) -> IO[bytes]:
    content = stream.read(-1 if limit is None else limit + 1)
    if isinstance(content, str):
        content = content.removeprefix("\ufeff").encode("utf-8-sig")
    return io.BytesIO(content)
