"""Turning columns of text into numbers, truth values, states or text, as people spell them.

The hard part is the decimal mark, since ``1,234`` may be a fraction or over a thousand. A column's
mark is the one that its own cells show, or else the one that the user named, or else the one that
the other columns show. Failing all that, a point is taken for the mark, unless the delimiter is a
semicolon. Anything else is refused. The numbers in a range, such as ``<0,3``, count too.

A cell that starts with `STORED`, the character 0 (``\\x00`` in the patterns), was no text in its
file, but a typed value such as a workbook's number. Its decimal mark is always a point.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.files.tables.blocks import HEAD_ROWS, STORED, stored_value
from hiddenwood_adapters.files.tables.formula_guard import unguarded
from hiddenwood_adapters.labels import FLOAT_EXACT, GAP_SPELLINGS, LIKE_THOUSANDS, Labels

_GROUPING = " '’\u00a0\u202f"  # what may stand between thousands, beside the other mark
_OTHER_MARK = {".": ",", ",": "."}
_STORED_NUMBER = r"\x00-?[0-9].*"
# For each decimal mark: the pattern of a number, and the changes that spell one as Python does.
_NUMBER = {
    mark: rf"[-+−]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))|{_STORED_NUMBER}"
    for mark, other in _OTHER_MARK.items()
}
_RESPELLING = {
    mark: dict.fromkeys(f"+{other}{_GROUPING}", "") | {mark: ".", "−": "-"}
    for mark, other in _OTHER_MARK.items()
}
_CODE = r"0[0-9]+|[0-9]{19,}"  # a postcode or an id, which would lose digits as a number
_NUMBER_WITH_UNIT = (
    rf"[-(]?[$€£¥]? ?-?[0-9][0-9., ]*(?:[%$€£¥)-]| ?[A-Za-z°]{{1,3}})?|{_STORED_NUMBER}"
)
_BOUND = r"[<>≤≥]=? *[-−]?[0-9.,]+"
_BAND = r"[0-9.,]+(?: *(?:[-–]|to) *[0-9.,]+|\+)|[(\[][0-9.,]+, [0-9.,]+[)\]]"
# What stands beside the numbers in a range or a set, such as "<0.3", "40-49", "(1, 5]" or "2|3".
_BETWEEN_NUMBERS = re.compile(r"([<>≤≥=(){}\[\]|]|, | to |\.\.|(?<=[0-9 ])[-–+])")


class CellParser:
    """Types the blocks of one file, and remembers its decimal mark from block to block.

    `states` has the known states of some columns. One that has ``()`` is known to hold numbers.
    """

    def __init__(
        self, delimiter: str, decimal: str | None, states: Mapping[str, Sequence[Any]]
    ) -> None:
        if decimal not in (None, *_OTHER_MARK):
            raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
        self._delimiter, self._decimal, self._states = delimiter, decimal, states
        self._file_marks: set[str] = set()
        self._column_marks: dict[str, str] = {}
        # By column, the mark that was taken for an ambiguous number, and that number's refusal.
        self._assumed: dict[str, tuple[str, InputError]] = {}

    def typed(self, cells: pa.Table, names: Sequence[str], lines: pd.Index) -> pd.DataFrame:
        """The columns `names`. Ambiguous ones wait for the decimal mark that the others show."""
        typed, waiting = dict.fromkeys(names), []
        for name in names:
            column = _Column(name, cells[name], lines, self._states.get(name) or None)
            marks = column.marks
            if not marks and (self._states.get(name) == () or column.has_bounds()):
                marks = column.inner.marks
            if len(marks) == 1:
                self._column_marks[name] = marks[0]
                if column.states is None:  # A state's name may be spelled with either mark.
                    self._file_marks.add(marks[0])
            if column.states is None and column.ambiguous is None and column.marks:
                typed[name] = self._values(column)
            else:
                waiting.append(column)
        for name, (mark, refusal) in self._assumed.items():
            if self._known_mark(name, mark) != mark:  # Earlier blocks were then read wrongly.
                raise refusal
        typed |= {column.name: self._values(column) for column in waiting}
        return pd.DataFrame(typed, index=lines, copy=False)

    def _values(self, column: "_Column") -> Any:
        """A value for each row."""
        if column.states is not None:
            distinct = self._as_states(column, column.states)
        elif column.marks and column.first(_CODE) is None:
            mark = self._mark(column, column.ambiguous) if column.ambiguous else column.marks[0]
            distinct = _as_numbers(column.texts, mark)
        elif column.first(r"\x00?(?i:true|false)", matching=False) is None:
            distinct = _matches(column.texts, r"\x00?(?i:true)").to_pandas()
        elif self._states.get(column.name) == ():
            texts = self._respelled(column)
            cells = [float(text) if text and "." in _readings(text) else text for text in texts]
            distinct = pd.Series(cells, dtype=object)
        else:
            column.warn_if_nearly_numeric()
            is_respelled = column.has_bounds() or self._would_be_misread(column)
            spelled = pa.array(self._respelled(column)) if is_respelled else column.texts
            distinct = pc.utf8_ltrim(spelled, STORED).to_pandas()
        if distinct.dtype == object:
            distinct = distinct.where(distinct.notna(), np.nan)
        return distinct.array.take(column.positions)

    def _would_be_misread(self, column: "_Column") -> bool:
        """Whether it holds measurements, some as bands with points between their thousands.

        Only a plain number with a point shows that. Other bands may be categories, and stay.
        """
        numbers = "|".join(_NUMBER.values())
        if column.first(f"{_BAND}|{_BOUND}|{numbers}", matching=False):
            return False
        if not column.first(r"[0-9]+\.[0-9.,]*"):
            return False
        usual = None if self._delimiter == ";" else "."
        marks = column.inner.marks
        return marks == [","] or ("," in marks and self._known_mark(column.name, usual) != ".")

    def _respelled(self, column: "_Column") -> list[str | None]:
        """The texts of numbers and ranges, with each number as Python spells it: ``<0.3``."""
        inner = column.inner
        if not inner.marks:
            raise InputError(f"The column {column.name!r} has numbers with either decimal mark.")
        mark = self._mark(inner, inner.ambiguous) if inner.ambiguous else inner.marks[0]
        texts = ["".join(_spelled(piece, mark) for piece in own) for own in column.pieces]
        if not inner.ambiguous or self._known_mark(column.name, None):
            # The mark is no mere guess, so a model need not refuse "<1.500" as ambiguous.
            texts = [LIKE_THOUSANDS.sub(r"\1", text) for text in texts]
        return [text or None for text in texts]

    def _as_states(self, column: "_Column", states: Sequence[Any]) -> pd.Series:
        """Each distinct text as the state that it matches, or else as itself."""
        labels, names = Labels(states, rounded=True), set(map(str, states))

        def state_of(text: str) -> Any:
            cell = stored_value(text)
            readings = _readings(text) if cell == text and text not in names else {}
            if any(labels.code(each) >= 0 for each in readings.values()):
                is_ambiguous = len(set(readings.values())) > 1  # If not, any reading will do.
                cell = readings[self._mark(column, text) if is_ambiguous else max(readings)]
            code = labels.code(cell)
            return states[code] if code >= 0 else cell

        return pd.Series([text and state_of(text) for text in column.texts.tolist()], dtype=object)

    def _mark(self, column: "_Column", ambiguous: str) -> str:
        """The decimal mark to read a text with, which is a number under either mark.

        The choice is remembered, so that the file is refused if a later block contradicts it.
        """
        refusal = InputError(
            f"{ambiguous!r}, in the column {column.name!r}, is ambiguous: it may hold a decimal "
            "mark or a thousands separator. Name the decimal mark with decimal= or --decimal.",
            line=column.line_of(ambiguous),
        )
        usual = "." if "." in ambiguous and self._delimiter != ";" else None
        if (mark := self._known_mark(column.name, usual, has_comma="," in ambiguous)) is None:
            raise refusal
        self._assumed.setdefault(column.name, (mark, refusal))
        return mark

    def _known_mark(self, name: str, usual: str | None, *, has_comma: bool = False) -> str | None:
        """What the column itself has shown, else what the user said, else the rest of the file."""
        if mark := self._column_marks.get(name, self._decimal):
            return mark
        if not self._file_marks:
            return usual
        if self._delimiter == ";" and "." in self._file_marks and has_comma:
            return None  # Where people use semicolons, a comma is seldom between thousands.
        return min(self._file_marks) if len(self._file_marks) == 1 else None


class _Column:
    """A column as its distinct `texts`, null for a gap, and each row's position among them.

    `marks` are the decimal marks under which all texts are numbers. If both are, `ambiguous` is a
    text whose value depends on the mark.
    """

    def __init__(
        self, name: str, cells: pa.ChunkedArray, lines: pd.Index, states: Sequence[Any] | None
    ) -> None:
        self.name, self.states, self.lines = name, states, lines
        encoded = cells.dictionary_encode().combine_chunks()
        self.positions = encoded.indices.to_numpy()
        texts = plain(encoded.dictionary)
        is_gap = pc.is_in(pc.ascii_lower(texts), pa.array(GAP_SPELLINGS))
        self.texts = pc.if_else(is_gap, None, texts)
        if states:  # A state keeps its name, even if that is "NA" or has spaces around it.
            names = pa.array(map(str, states))
            for spelling in texts, encoded.dictionary:
                self.texts = pc.if_else(pc.is_in(spelling, names), spelling, self.texts)
        self.marks = [m for m in _NUMBER if self.first(_NUMBER[m], matching=False) is None]
        self.ambiguous = self.first(r"[^\x00]*[.,].*") if len(self.marks) == 2 else None

    def first(self, pattern: str, *, matching: bool = True) -> str | None:
        """The first text that matches a pattern, or that does not."""
        # Most searches end within the first few texts, which spares reading the others.
        for texts in self.texts[:HEAD_ROWS], self.texts[HEAD_ROWS:]:
            if len(texts) and (place := _matches(texts, pattern).index(matching).as_py()) >= 0:
                return str(texts[place].as_py())
        return None

    def has_bounds(self) -> bool:
        """Whether it holds bounds and at most numbers besides, as a lab's results do."""
        is_other = self.first("|".join([_BOUND, *_NUMBER.values()]), matching=False)
        if self.states or is_other or not self.first(_BOUND):
            return False
        # The two sides of one number, such as "<50,000" and "≥50,000", are names of categories.
        return not (len(self.inner.texts) == 1 and self.first("[<≤].*") and self.first("[>≥].*"))

    @cached_property
    def pieces(self) -> list[list[str]]:
        """Each text, cut into its numbers and what stands between them."""
        return [_BETWEEN_NUMBERS.split(text or "") for text in self.texts.tolist()]

    @cached_property
    def inner(self) -> "_Column":
        """The numbers within the texts, as a column of their own, which shows the decimal mark."""
        numbers: list[str] = []
        text_of: list[int] = []
        for place, own in enumerate(self.pieces):
            numbers += [piece.strip() for piece in own[::2] if _readings(piece.strip())]
            text_of += [place] * (len(numbers) - len(text_of))
        lines = self.lines[np.unique(self.positions, return_index=True)[1]][text_of]
        return _Column(self.name, pa.chunked_array([numbers], pa.string()), lines, None)

    def line_of(self, text: str) -> int:
        is_there = self.positions == self.texts.index(text).as_py()
        return int(self.lines[is_there.argmax()])

    def warn_if_nearly_numeric(self) -> None:
        """Warn of a column that a few units or stray words have kept from being numbers."""
        texts = self.texts.drop_null()
        n_like_numbers = _matches(texts, _NUMBER_WITH_UNIT).true_count
        if n_like_numbers <= max(8, 0.7 * len(texts)):  # Fewer are as likely to be categories.
            return
        commas, points = (pc.match_substring(texts, mark).true_count for mark in ",.")
        if odd := self.first(_NUMBER["," if commas > points else "."], matching=False):
            warn(
                f"The column {self.name!r} was read as text, because {odd[:40]!r} on line "
                f"{self.line_of(odd)} is not a plain number."
            )


def plain(texts: pa.Array) -> pa.Array:
    """Stripped, and without the guard that we write before what looks like a formula."""
    texts = pc.utf8_trim_whitespace(texts)
    if pc.any(pc.starts_with(texts, "'")).as_py():
        return pa.array(map(unguarded, texts.to_pylist()), pa.string())
    return texts


def _as_numbers(texts: pa.Array, mark: str) -> pd.Series:
    """Integers if all are whole and none is a gap. Beside gaps, floats if they lose no digit."""
    content, respelled = bytes(texts.buffers()[2] or b""), texts
    for old, new in _RESPELLING[mark].items():
        if old != new and old.encode() in content:
            respelled = pc.replace_substring(respelled, old, new)
    if STORED.encode() in content:
        respelled = pc.if_else(
            pc.starts_with(texts, STORED), pc.utf8_ltrim(texts, STORED), respelled
        )
    try:
        respelled[:HEAD_ROWS].cast(pa.int64())  # Arrow is slow to fail on a long column.
        whole = respelled.cast(pa.int64())
    except pa.ArrowInvalid:
        return respelled.cast(pa.float64()).to_pandas()
    numbers = whole.to_pandas()
    if whole.null_count and numbers.abs().max() >= FLOAT_EXACT:
        return pd.Series(whole.to_pylist(), dtype="Int64")
    return numbers


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def _spelled(text: str, mark: str) -> str:
    """A number as Python spells it; any other text as it is."""
    if text.startswith(STORED):
        return text.lstrip(STORED)
    return _readings(text.strip()).get(mark, text)


def _readings(text: str) -> dict[str, str]:
    """The text as Python spells a number, by each decimal mark under which it is one."""
    return {
        mark: text.translate(str.maketrans(_RESPELLING[mark]))
        for mark, pattern in _NUMBER.items()
        if re.fullmatch(pattern, text)
    }
