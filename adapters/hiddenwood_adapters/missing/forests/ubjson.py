"""UBJSON as XGBoost writes it. Its arrays of numbers are not copied, as those of JSON would be."""

from typing import Any

import numpy as np

_CONSTANTS = dict(zip(b"ZTF", (None, True, False), strict=True))
_NUMBERS = {
    ord(marker): np.dtype(f">{kind}") for marker, kind in zip("iUCIlLdD", "bBBhiqfd", strict=True)
}


def parse(content: bytes | bytearray) -> Any:
    """
    >>> parse(b"{i\\x01a[$U#i\\x02xy}")["a"].tolist()
    [120, 121]
    """
    return _value(content, 0)[0]


def is_whole(content: bytes) -> bool:
    """XGBoost's parser reads past a cut, and can crash.

    >>> document = b"{i\\x01a[$U#i\\x02xy}"
    >>> is_whole(document), any(is_whole(document[:end]) for end in range(len(document)))
    (True, False)
    """
    try:
        return _value(content, 0)[1] <= len(content)
    except (LookupError, RecursionError, ValueError, OverflowError):
        return False


def _length(content: bytes | bytearray, at: int) -> tuple[int, int]:
    """The length written at `at`, and the place after it."""
    end = at + 1 + _NUMBERS[content[at]].itemsize
    return int.from_bytes(content[at + 1 : end], "big"), end


def _text(content: bytes | bytearray, at: int) -> tuple[str, int]:
    size, at = _length(content, at)
    return content[at : at + size].decode(errors="replace"), at + size


def _value(content: bytes | bytearray, at: int) -> tuple[Any, int]:
    """The value written at `at`, and the place after it."""
    marker, at = content[at], at + 1
    if marker == ord("S"):
        return _text(content, at)
    if marker == ord("["):
        return _array(content, at)
    if marker == ord("{"):
        found = {}
        while content[at] != ord("}"):
            key, at = _text(content, at)
            found[key], at = _value(content, at)
        return found, at + 1
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    return np.frombuffer(content, _NUMBERS[marker], 1, at).item(), at + _NUMBERS[marker].itemsize


def _array(content: bytes | bytearray, at: int) -> tuple[Any, int]:
    if content[at] == ord("$"):  # one type for all elements, then "#" and their count
        count, start = _length(content, at + 3)
        numbers = np.frombuffer(content, _NUMBERS[content[at + 1]], count, start)
        return numbers, start + numbers.nbytes
    found: list[Any] = []
    count, at = _length(content, at + 1) if content[at] == ord("#") else (-1, at)
    while len(found) < count or (count < 0 and content[at] != ord("]")):
        element, at = _value(content, at)
        found.append(element)
    return found, at + (count < 0)
