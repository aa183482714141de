"""Decoding a text file whose encoding is not given.

chardet makes the guess. Called bare, it misreads ordinary tables in two ways, which the settings
here mend. It looks only at the start of a file, which may be all ASCII. And from a few accents
alone, it often picks a rare code page over the Western one.
"""

import io
import re
from typing import IO

from hiddenwood.errors import InputError, warn

# Unicode, and the code pages that Windows saves in.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5"),
)
# Another encoding must be this much likelier than the Western one. The tests' words, in six code
# pages, are all read rightly with these odds.
_PRIOR_ODDS = {"cp1252": 1.7}


def as_text(stream: IO[bytes], encoding: str | None, name: str) -> IO[str]:
    """A seekable stream as text, with its line ends as they are. A warning calls it `name`."""
    encoding = _guess(stream, name) if encoding is None else encoding
    stream.seek(0)
    try:
        return io.TextIOWrapper(stream, encoding, newline="")
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}.") from None


def _guess(stream: IO[bytes], name: str) -> str:
    import chardet

    sample = _sample(stream, chardet.DEFAULT_MAX_BYTES)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda g: g["confidence"] * _PRIOR_ODDS.get(g["encoding"] or "", 1))
    encoding = best["encoding"] or "ascii"
    # An XML file names its own encoding, and a confident guess there needs no warning.
    is_declared = re.match(rb"<\?xml[^>]*encoding", sample) and best["confidence"] > 0.9
    if not (encoding.startswith(("ascii", "utf")) or is_declared):
        warn(
            f"{name} is not UTF-8, and was read as {encoding}. If its text looks wrong, name the "
            "right one with encoding= or --encoding."
        )
    return "utf-8" if encoding == "ascii" else encoding


def _sample(stream: IO[bytes], size: int) -> bytearray:
    """About `size` bytes: the first line, and then the lines that are not plain ASCII."""
    sample = bytearray(stream.readline(size))
    while len(sample) <= size and (lines := stream.read(size) + stream.readline(size)):
        if not _is_plain(lines):
            sample += b"".join(line for line in io.BytesIO(lines) if not _is_plain(line))
    return sample


def _is_plain(text: bytes) -> bool:
    return text.isascii() and b"\0" not in text  # UTF-16 has a zero beside each ASCII letter.
