"""A cursor over a text format, which knows its line for error messages.

The formats' tokens depend on their context (a state may be ``<7.5``, ``table`` or ``very low``),
and their tables run to millions of numbers. So readers take whole statements with regular
expressions and convert numbers in bulk, which a parser library's token-by-token work cannot match.
The patterns use possessive quantifiers (``*+``, ``++``), which never backtrack, so that no file can
make them slow.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.limits import MAX_NESTING

STRING = r'"(?:[^"\\]++|\\.)*+"'  # with backslash escapes, over any number of lines
C_COMMENT = r"(?<![a-z]:)//[^\n]*+|/\*.*?(?:\*/|\Z)"  # The slashes in http:// start none.
_SPACE = re.compile(r"[\s\x1a]*+")  # DOS ends a file with the character 1a.
_NUMBERS = re.compile(r"[-+.0-9eE\s,()]*+")
_TOKEN = re.compile(r"[^\s,()]++")
# How programs write an impossible entry, which is the first group, or an undefined one.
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
            steps = (1 if mark == "(" else -1 for mark in re.sub(r"[^()]++", "", self.text))
            if max(accumulate(steps)) > MAX_NESTING:
                raise self.error(f"parentheses nest deeper than the limit of {MAX_NESTING}.")
        if self.text.count("(") != self.text.count(")"):
            raise self.error(f"the parentheses in the table of {owner!r} do not match.")
        if (numbers := _as_numbers(self.text)) is not None:
            return numbers
        index, word = next(pair for pair in enumerate(self.words()) if _as_numbers(pair[1]) is None)
        raise InputError(
            f"{word[:40]!r}, in the table of {owner!r}, is no number.", line=self.line_of(index)
        )

    def words(self) -> list[str]:
        return self.text.translate(_SEPARATORS).split()

    def group_sizes(self) -> list[int]:
        """How many numbers each of the leading parentheses holds, from the innermost outwards.

        >>> Span("((1 0) (0 1) (1 0))", line=1).group_sizes()
        [2, 6]
        """
        n_leading = re.split(r"[^\s(]", self.text, maxsplit=1)[0].count("(")
        sizes: list[int] = []
        depth = start = size = 0
        for mark in re.finditer("[()]", self.text):
            if len(sizes) == n_leading:
                break
            depth += 1 if mark[0] == "(" else -1
            if mark[0] == ")" and depth < n_leading - len(sizes):  # This closes a leading one.
                size += len(Span(self.text[start : mark.start()], self.line).words())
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
    """The numbers in a text, or None if it holds anything else.

    numpy alone would also take ``1_0`` and ``inf``.
    """
    if not _NUMBERS.fullmatch(text):
        if not _NUMBERS.fullmatch(_NO_NUMBER.sub("", text)):
            return None
        text = _NO_NUMBER.sub(lambda found: "0" if found[1] else "nan", text)
    try:
        return np.array(text.translate(_SEPARATORS).split(), dtype=np.float64)
    except ValueError:
        return None


class Scanner:
    """Reads `text` from left to right, and passes over spaces and comments.

    `string` and `comment` are the format's patterns for a quoted string and for a comment.

    Attributes
    ----------
    line : int
        The line of what comes next.
    """

    def __init__(self, text: str, string: str, comment: str) -> None:
        def blanked(found: re.Match[str]) -> str:
            """A string as it is, and a comment as a space with its line breaks."""
            if found[0].startswith("/*") and not found[0][2:].endswith("*/"):
                line = 1 + text.count("\n", 0, found.start())
                raise InputError("a comment is never closed.", line=line)
            return found[0] if found[0][0] == '"' else " " + "\n" * found[0].count("\n")

        # The "?" makes the closing quote optional, so that an open string is scanned only once.
        self._text = re.sub(f"{string}?|{comment}", blanked, text, flags=re.DOTALL).rstrip()
        self._string, self._position, self.line = string, 0, 1
        self._move_to(0)

    def at_end(self) -> bool:
        return self._position == len(self._text)

    def take(self, pattern: str) -> re.Match[str] | None:
        """Move past `pattern`, if it comes next. Case is ignored."""
        found = _compiled(pattern).match(self._text, self._position)
        if found:
            self._move_to(found.end())
        return found

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        """As `take`, but anything else is refused. `what` describes the pattern in words."""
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

    def skip_block(self, what: str) -> None:
        """Move past a pair of braces, and any pairs inside."""
        self.expect(r"\{", f"the '{{' of {what}")
        up_to_a_brace = rf'(?:[^"{{}}]++|{self._string})*+([{{}}])'
        depth = 1
        while depth:
            mark = self.expect(up_to_a_brace, f"the rest of {what}")[1]
            depth += 1 if mark == "{" else -1
            if depth > MAX_NESTING:
                raise self.error(f"braces nest deeper than the limit of {MAX_NESTING}.")

    def error(self, message: str) -> InputError:
        return InputError(message, line=self.line)

    def _move_to(self, position: int) -> None:
        space = _SPACE.match(self._text, position)
        assert space  # The pattern also matches no space at all.
        self.line += self._text.count("\n", self._position, space.end())
        self._position = space.end()


@lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL | re.IGNORECASE)


def strings(text: str) -> list[str]:
    """The quoted strings in `text`, without their escapes."""
    found = re.findall(STRING, text, re.DOTALL)
    return [re.sub(r'\\(["\\])', r"\1", each[1:-1]) for each in found]
