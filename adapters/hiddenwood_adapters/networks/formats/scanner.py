"""A cursor over a text format, which knows its line for error messages.

The formats' tokens depend on their context (a state may be ``<7.5``, ``table`` or ``very low``),
and their tables run to millions of numbers. So readers take whole statements with regular
expressions and convert numbers in bulk, which a parser library's token-by-token work cannot match.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError

MAX_NESTING = 200

STRING = r'"(?:[^"\\]++|\\.)*+"'  # with backslash escapes, over any number of lines
C_COMMENT = r"(?<![a-z]:)//[^\n]*+|/\*.*?(?:\*/|\Z)"  # but not the slashes of an address
_SPACE = re.compile(r"[\s\x1a]*+")
_NUMBERS = re.compile(r"[-+.0-9eE\s,()]*+")
_TOKEN = re.compile(r"[^\s,()]++")
_NO_NUMBER = re.compile(r"(?<![^\s,()])(?:(@imposs)|@undef|\*|-?nan|na)(?![^\s,()])", re.IGNORECASE)
_SEPARATORS = str.maketrans(",()", "   ")


@dataclass(frozen=True)
class Span:
    """Some text, and the line on which it starts."""

    text: str
    line: int

    def numbers(self, owner: str) -> Floats:
        """The numbers in the text, whether commas, spaces or parentheses part them.

        An entry marked impossible is 0, and one marked undefined is NaN.
        """
        if self.text.count("(") > MAX_NESTING:
            codes = np.frombuffer(re.sub(r"[^()]++", "", self.text).encode(), dtype=np.int8)
            if np.cumsum(81 - 2 * codes, dtype=np.int32).max() > MAX_NESTING:
                raise self.error(f"parentheses nest deeper than the limit of {MAX_NESTING}.")
        if self.text.count("(") != self.text.count(")"):
            raise self.error(f"the parentheses in the table of {owner!r} do not match.")
        if (numbers := _as_numbers(self.text)) is not None:
            return numbers
        tokens = enumerate(_TOKEN.findall(self.text))
        index, token = next(pair for pair in tokens if _as_numbers(pair[1]) is None)
        raise InputError(
            f"{token[:40]!r}, in the table of {owner!r}, is no number.", line=self.line_of(index)
        )

    def group_sizes(self) -> list[int]:
        """How many numbers each of the leading parentheses holds, from the innermost outwards."""
        depth = re.split(r"[^\s(]", self.text, maxsplit=1)[0].count("(")
        sizes: list[int] = []
        level = start = size = 0
        for mark in re.finditer(r"[()]", self.text):
            if len(sizes) == depth:
                break
            level += 1 if mark[0] == "(" else -1
            if mark[0] == ")" and level < depth - len(sizes):
                size += len(self.text[start : mark.start()].translate(_SEPARATORS).split())
                sizes.append(size)
                start = mark.start()
        return sizes

    def line_of(self, index: int) -> int:
        """The line of the number at `index`."""
        token = next(islice(_TOKEN.finditer(self.text), index, None), None)
        return self.line + self.text.count("\n", 0, token.start() if token else 0)

    def error(self, message: str) -> InputError:
        return InputError(message, line=self.line)


def _as_numbers(text: str) -> Floats | None:
    if not _NUMBERS.fullmatch(text):
        if not _NUMBERS.fullmatch(_NO_NUMBER.sub("", text)):
            return None
        text = _NO_NUMBER.sub(lambda found: "0" if found[1] else "nan", text)
    try:
        return np.array(text.translate(_SEPARATORS).split(), dtype=np.float64)
    except ValueError:
        return None


class Scanner:
    """Reads `text` from left to right, with its comments blanked out."""

    def __init__(self, text: str, string: str, comment: str) -> None:
        def blanked(found: re.Match[str]) -> str:
            if found[0].startswith("/*") and not found[0][2:].endswith("*/"):
                line = 1 + text.count("\n", 0, found.start())
                raise InputError("a comment is never closed.", line=line)
            return found[0] if found[0][0] == '"' else " " + "\n" * found[0].count("\n")

        # An unclosed string is taken to its end too, so that it is not scanned again and again.
        self._text = re.sub(f"{string}?|{comment}", blanked, text, flags=re.DOTALL)
        self._position = 0
        self._patterns: dict[str, re.Pattern[str]] = {}

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self._text)]

    @property
    def line(self) -> int:
        self._skip_space()
        return 1 + bisect_left(self._line_ends, min(self._position, len(self._text) - 1))

    def at_end(self) -> bool:
        self._skip_space()
        return self._position == len(self._text)

    def take(self, pattern: str) -> re.Match[str] | None:
        """Move past `pattern`, if it comes next."""
        if pattern not in self._patterns:
            self._patterns[pattern] = re.compile(pattern, re.DOTALL | re.IGNORECASE)
        self._skip_space()
        found = self._patterns[pattern].match(self._text, self._position)
        if found:
            self._position = found.end()
        return found

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        if self.at_end():
            raise self.error(f"the file ends where {what} should be.")
        next_words = self._text[self._position : self._position + 40].partition("\n")[0]
        raise self.error(f"expected {what}, but found {next_words!r}.")

    def span(self, pattern: str, what: str) -> Span:
        """The first group of `pattern`, which must come next."""
        line = self.line
        return Span(self.expect(pattern, what)[1], line)

    def skip_block(self, string: str, what: str) -> None:
        """Move past a pair of braces, and any pairs inside."""
        self.expect(r"\{", f"the '{{' of {what}")
        depth = 1
        while depth:
            mark = self.expect(rf'(?:[^"{{}}]++|{string})*+([{{}}])', f"the rest of {what}")[1]
            depth += 1 if mark == "{" else -1
            if depth > MAX_NESTING:
                raise self.error(f"braces nest deeper than the limit of {MAX_NESTING}.")

    def error(self, message: str) -> InputError:
        return InputError(message, line=self.line)

    def _skip_space(self) -> None:
        if space := _SPACE.match(self._text, self._position):
            self._position = space.end()


def strings(text: str) -> list[str]:
    """The quoted strings in `text`, without their escapes."""
    found = re.findall(STRING, text, re.DOTALL)
    return [re.sub(r'\\(["\\])', r"\1", each[1:-1]) for each in found]
