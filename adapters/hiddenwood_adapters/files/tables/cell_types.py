"""Turning columns of text into numbers, truth values or text, as people spell them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiddenwood.arrays import Bools, Ints, batches
from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.files.tables.cells import ROWS_A_PIECE
from hiddenwood_adapters.files.tables.grids import Cells
from hiddenwood_adapters.files.tables.writing import unguarded
from hiddenwood_adapters.labels import GAP_SPELLINGS, Labels

_GROUPING = " '’\u00a0\u202f"
_OTHER = {".": ",", ",": "."}
# For each decimal mark: the pattern of a number, and how to respell one plainly.
_NUMBER = {
    mark: rf"[-+−]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))"
    for mark, other in _OTHER.items()
}
_RESPELLING = {
    mark: dict.fromkeys(f"+{other}{_GROUPING}", "") | {",": "." * (mark == ","), "−": "-"}
    for mark, other in _OTHER.items()
}
_CODE = r"0[0-9]+|[0-9]{19,}"  # a postcode or an id: a number would lose digits
_DECORATED = r"[-(]?[$€£¥]? ?-?[0-9][0-9., ]*(?:[%$€£¥)-]| ?[A-Za-z°]{1,3})?"
_TEXT = pd.Series([""]).dtype  # as this pandas holds it


class CellParser:
    """Types the blocks of one file, and remembers its decimal mark from block to block."""

    def __init__(
        self, delimiter: str, decimal: str | None, states: Mapping[str, Sequence[Any]]
    ) -> None:
        if decimal not in (None, *_OTHER):
            raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
        self._delimiter, self._decimal, self._states = delimiter, decimal, states
        self._marks_seen: set[str] = set()
        self._column_marks: dict[str, str] = {}
        self._settled: dict[str, tuple[str, InputError]] = {}  # whose numbers were ambiguous

    def typed(self, cells: Cells, names: Sequence[str]) -> pd.DataFrame:
        """One column at a time, to spare memory. Ambiguous ones wait for what the others show."""
        typed, waiting = dict.fromkeys(names), []
        for name in names:
            column = _Column(cells, name, self._states.get(name))
            if len(column.marks) == 1:
                self._column_marks[name] = next(iter(column.marks))
                if column.states is None:  # a state's name may be spelled with either mark
                    self._marks_seen |= column.marks
            if column.states is None and column.unclear is None:
                typed[name] = self._values(column)
            else:
                waiting.append(name)
        for name, (mark, refusal) in self._settled.items():
            if self._mark_for(name, mark) != mark:  # earlier blocks would now be read otherwise
                raise refusal
        for name in waiting:
            typed[name] = self._values(_Column(cells, name, self._states.get(name)))
        return pd.DataFrame(typed, index=cells.lines, copy=False)

    def _values(self, column: "_Column") -> Any:
        if column.states is not None:
            return self._as_states(column, column.states)
        if not column.marks and not column.numbers and column.all_match("(?i:true|false)"):
            kind = object if column.has_gaps else bool
            return column.spread(lambda texts: _matches(texts, "(?i:true)").tolist(), kind)
        if not column.marks or column.has_a_code():
            column.warn_if_nearly_numeric()
            return column.as_text()
        unclear = column.unclear
        column.respell(_RESPELLING[self._mark(column, unclear) if unclear else max(column.marks)])
        if column.is_whole():
            if not column.has_gaps:
                return column.spread(_as_whole, np.int64)
            parts = [np.array(column.numbers, np.int64), *map(_as_whole, column.texts)]
            if any(np.abs(part).max(initial=0) > 2**53 for part in parts):
                whole = column.spread(lambda texts: _as_whole(texts).tolist(), object)
                return pd.array(whole, dtype="Int64")
        return column.spread(lambda texts: texts.cast(pa.float64()).to_numpy(), np.float64)

    def _as_states(self, column: "_Column", states: Sequence[Any]) -> Any:
        """Each cell as the state that it matches, or else as itself."""
        labels, names = Labels(states, rounded=True), set(map(str, states))

        def state(cell: Any) -> Any:
            code = labels.code(cell)
            return states[code] if code >= 0 else cell

        @cache
        def spelled(text: str) -> Any:
            readings = _readings(text)
            if text in names or all(labels.code(each) < 0 for each in readings.values()):
                return state(text)
            is_unclear = len(set(readings.values())) > 1
            return state(readings[self._mark(column, text) if is_unclear else max(readings)])

        return column.spread(lambda texts: [*map(spelled, texts.to_pylist())], object, state)

    def _mark(self, column: "_Column", unclear: str) -> str:
        """The decimal mark of a text that is a number under either."""
        refusal = InputError(
            f"{unclear!r}, in the column {column.name!r}, is ambiguous: it may hold a decimal mark "
            "or a thousands separator. Name the decimal mark with decimal= or --decimal.",
            line=column.line_of(unclear),
        )
        usual = "." if "." in unclear and self._delimiter != ";" else None
        if (mark := self._mark_for(column.name, usual)) is None:
            raise refusal
        self._settled.setdefault(column.name, (mark, refusal))
        return mark

    def _mark_for(self, name: str, usual: str | None) -> str | None:
        """What the column itself has shown, else what the user said, else the rest of the file."""
        if mark := self._column_marks.get(name, self._decimal):
            return mark
        if not self._marks_seen:
            return usual
        return next(iter(self._marks_seen)) if len(self._marks_seen) == 1 else None


class _Column:
    """A column in parts. Each has its texts, gaps aside, and its rows' positions among them.

    A workbook's numeric cells are held apart: they neither show a decimal mark nor obey one.
    """

    def __init__(self, cells: Cells, name: str, states: Sequence[Any] | None) -> None:
        self.name, self.states, self._lines = name, states, cells.lines
        stored = [] if cells.stored is None else cells.stored[name].tolist()
        self._number_rows = [row for row, cell in enumerate(stored) if type(cell) in (int, float)]
        self.numbers: list[int | float] = [stored[row] for row in self._number_rows]
        self.texts: list[pa.Array] = []
        self._positions: list[Ints] = []  # -1 for a gap
        names = [str(state) for state in states or ()]
        known = pa.array([*names, *(name.strip() for name in names if name.strip())], pa.string())
        gaps = pa.array(sorted(GAP_SPELLINGS), pa.string())
        for raw, positions in _parts(_blanked(cells.texts[name], self._number_rows)):
            if _signs(raw) or len(known):
                texts = pc.if_else(pc.is_in(raw, known), raw, plain(raw))
                kept = ~np.asarray(pc.is_in(pc.ascii_lower(texts), gaps))
            else:
                texts, kept = raw, np.asarray(pc.binary_length(raw)) > 0
            if len(known):
                kept |= np.asarray(pc.is_in(texts, known))
            self.texts.append(texts if kept.all() else texts.filter(kept))
            self._positions.append(
                np.where(kept, kept.cumsum() - 1, -1).astype(np.int16)[positions]
            )
        n_without_text = sum((positions < 0).sum() for positions in self._positions)
        self.has_gaps = n_without_text > len(self.numbers)
        self.marks = {mark for mark in _NUMBER if self.all_match(_NUMBER[mark])}

    @cached_property
    def unclear(self) -> str | None:
        """A number that depends on the decimal mark, if all are numbers under either."""
        return self.first(".*[.,].*") if len(self.marks) == 2 else None

    def all_match(self, pattern: str) -> bool:
        return self.first(pattern, matching=False) is None

    def first(self, pattern: str, *, matching: bool = True) -> str | None:
        for texts in self.texts:
            if (found := np.flatnonzero(_matches(texts, pattern) == matching)).size:
                return str(texts[found[0]].as_py())
        return None

    def is_whole(self) -> bool:
        """Whether it has values, all of them integers. Its texts must be spelled plainly."""
        if not (self.numbers or any(map(len, self.texts))):
            return False
        return float not in map(type, self.numbers) and self.all_match("-?[0-9]{1,18}")

    def has_a_code(self) -> bool:
        def may_be_codes(texts: pa.Array) -> pa.Array:
            is_long = pc.greater(pc.binary_length(texts), 18)
            return texts.filter(pc.or_(pc.starts_with(texts, "0"), is_long))

        return any(_matches(may_be_codes(texts), _CODE).any() for texts in self.texts)

    def respell(self, respelling: Mapping[str, str]) -> None:
        for at, texts in enumerate(self.texts):
            content = _signs(texts) + b"."
            for old, new in respelling.items():
                if old.encode() in content:
                    self.texts[at] = pc.replace_substring(self.texts[at], old, new)

    def spread(
        self,
        convert: Callable[[pa.Array], Any],
        dtype: Any,
        convert_number: Callable[[int | float], Any] = lambda number: number,
    ) -> Any:
        """The whole column, from a value for each text and for each numeric cell."""
        column, start = np.empty(len(self._lines), dtype), 0
        for texts, positions in zip(self.texts, self._positions, strict=True):
            values = np.full(len(texts) + 1, np.nan if self.has_gaps else 0, dtype)
            values[:-1] = convert(texts)
            column[start : (start := start + len(positions))] = values[positions]
        column[self._number_rows] = [*map(convert_number, self.numbers)]
        return column

    def as_text(self) -> Any:
        parts = [
            pd.Series([*texts.to_pylist(), np.nan], dtype=_TEXT).take(positions)
            for texts, positions in zip(self.texts, self._positions, strict=True)
        ]
        column = pd.concat((part.reset_index(drop=True) for part in parts), ignore_index=True).array
        if self.numbers:
            column[self._number_rows] = [*map(str, self.numbers)]
        return column

    def line_of(self, text: str) -> int:
        hits = self.spread(lambda texts: np.asarray(pc.equal(texts, text)), np.float32, lambda _: 0)
        return int(self._lines[(hits == 1).argmax()])

    def warn_if_nearly_numeric(self) -> None:
        n_numbers = len(set(self.numbers))
        like_numbers = n_numbers + sum(_matches(texts, _DECORATED).sum() for texts in self.texts)
        if like_numbers <= 0.3 * (n_numbers + sum(map(len, self.texts))):
            return
        distinct = pa.chunked_array(self.texts).unique()
        commas, points = (_matches(distinct, f".*[{mark}].*").sum() for mark in ",.")
        odd = self.first(_NUMBER["," if commas > points else "."], matching=False)
        like_numbers = n_numbers + _matches(distinct, _DECORATED).sum()
        if odd is not None and like_numbers > max(8, 0.7 * (n_numbers + len(distinct))):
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


def _blanked(column: pa.ChunkedArray, rows: list[int]) -> pa.ChunkedArray:
    """With the cells of these rows empty, and their texts gone from the pieces' dictionaries."""
    if not rows:
        return column
    texts = np.array(column.cast(pa.string()), dtype=object)
    texts[rows] = ""
    pieces = (pa.array(texts[part], pa.string()) for part in batches(len(texts), ROWS_A_PIECE))
    return pa.chunked_array([piece.dictionary_encode() for piece in pieces])


def _parts(column: pa.ChunkedArray) -> Iterator[tuple[pa.Array, Ints]]:
    """Short pieces are joined, since each pattern is compiled anew for every array."""
    texts, positions, n_texts, n_rows = list[pa.Array](), list[Ints](), 0, 0
    for piece in column.chunks:
        if n_rows + len(piece) > ROWS_A_PIECE:
            yield pa.concat_arrays(texts), np.concatenate(positions)
            texts, positions, n_texts, n_rows = [], [], 0, 0
        texts.append(piece.dictionary)
        positions.append(piece.indices.to_numpy() + n_texts)
        n_texts, n_rows = n_texts + len(texts[-1]), n_rows + len(piece)
    if texts:
        yield pa.concat_arrays(texts), np.concatenate(positions)


def _signs(texts: pa.Array) -> bytes:
    """All of their characters that the plainest numbers lack."""
    return bytes(texts.buffers()[2] or b"").translate(None, b"0123456789.-")


def _matches(texts: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), dtype=bool)


def _as_whole(texts: pa.Array) -> Ints:
    return np.asarray(texts.cast(pa.int64()))


def _readings(text: str) -> dict[str, str]:
    """The text spelled plainly, by each decimal mark under which it is a number."""
    return {
        mark: text.translate(str.maketrans(_RESPELLING[mark]))
        for mark, pattern in _NUMBER.items()
        if re.fullmatch(pattern, text)
    }
