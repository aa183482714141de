"""Checking that a UBJSON document is whole. XGBoost's parser reads past a cut, and can crash."""

_SIZES = dict(zip(b"ZTFiUCIlLdD", (0, 0, 0, 1, 1, 1, 2, 4, 8, 4, 8), strict=True))


def is_whole(content: bytes) -> bool:
    """
    >>> document = b"{i\\x01a[$U#i\\x02xy}"
    >>> is_whole(document), any(is_whole(document[:end]) for end in range(len(document)))
    (True, False)
    """
    try:
        return _after_value(content, 0) <= len(content)
    except (LookupError, RecursionError):
        return False


def _length(content: bytes, at: int) -> tuple[int, int]:
    """The length written at `at`, and the place after it."""
    end = at + 1 + _SIZES[content[at]]
    return int.from_bytes(content[at + 1 : end], "big"), end


def _after_value(content: bytes, at: int) -> int:
    marker, at = content[at], at + 1
    if marker == ord("S"):
        return sum(_length(content, at))
    if marker == ord("{"):
        while content[at] != ord("}"):
            at = _after_value(content, sum(_length(content, at)))
        return at + 1
    if marker != ord("["):
        return at + _SIZES[marker]
    if content[at] == ord("$"):  # one type for all elements, then "#" and their count
        count, start = _length(content, at + 3)
        return start + count * _SIZES[content[at + 1]]
    if content[at] == ord("#"):
        count, at = _length(content, at + 1)
        for _ in range(count):
            at = _after_value(content, at)
        return at
    while content[at] != ord("]"):
        at = _after_value(content, at)
    return at + 1
