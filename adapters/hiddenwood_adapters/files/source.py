"""Opening users' files: gzipped or not, within a size limit, in whatever encoding."""

import codecs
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
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def name_of(source: Source) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return str(os.fspath(name)) if isinstance(name, str | os.PathLike) else "<stream>"


def suffix_of(name: PathLike) -> str:
    return Path(Path(name).name.lower().removesuffix(".gz")).suffix


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Start every refusal inside the block with the file's name."""
    try:
        yield
    except InputError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise InputError(f"{name_of(source)}{joint}{error}") from error.__cause__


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
    except UnicodeError as error:
        raise InputError(f"the text is damaged, or in another encoding ({error}).") from error


def read_text(source: Source, limit: int, encoding: str | None = None) -> str:
    """The whole text, with Unix line ends."""
    with opened(source, limit) as stream:
        text = stream.read().decode(_rewound_encoding(stream, encoding))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def as_text(stream: IO[bytes], encoding: str | None) -> IO[str]:
    return io.TextIOWrapper(stream, _rewound_encoding(stream, encoding), newline="")


def _buffered(stream: IO[Any], limit: int | None) -> IO[bytes]:
    content = stream.read(-1 if limit is None else limit + 1)
    if isinstance(content, str):
        content = content.removeprefix("\ufeff").encode("utf-8-sig")
    return io.BytesIO(content)


def _rewound_encoding(stream: IO[bytes], given: str | None) -> str:
    stream.seek(0)
    encoding = _guess_encoding(stream) if given is None else given
    stream.seek(0)
    if not _is_encoding(encoding):
        raise InputError(f"there is no text encoding {encoding!r}.")
    return encoding


def _guess_encoding(stream: IO[bytes]) -> str:
    head = stream.read(4096)
    for mark, encoding in _BOMS.items():
        if head.startswith(mark):
            return encoding
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    declared = re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""", head)
    if (
        declared
        and not declared[1].lower().startswith(b"utf")
        and _is_encoding(declared[1].decode())
    ):
        return declared[1].decode()

    decoder = codecs.getincrementaldecoder("utf-8")()
    block = head
    try:
        while block:
            decoder.decode(block)
            block = stream.read(MIB)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return _legacy_encoding(block + stream.read(MIB) or head)
    return "utf-8"


def _legacy_encoding(sample: bytes) -> str:
    """Western accents stand alone among plain letters. Other scripts come in long runs."""
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(map(len, runs)) >= 1.9 * len(runs) > 0:
        from charset_normalizer import from_bytes

        lines = b"\n".join(line for line in sample.splitlines()[:-1] if not line.isascii())
        pages = ["gb18030", "big5", "cp932", "cp949", "cp1251", "cp1252", "cp1253"]
        if guesses := list(from_bytes(lines, cp_isolation=pages)):
            guess = min(guesses, key=lambda g: (g.chaos, -g.coherence, pages.index(g.encoding)))
            warn(f"The file is not UTF-8 and was read as {guess.encoding}. Check its names.")
            return guess.encoding
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", sample) else "cp1252"


def _is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        return False
    return True
