"""Turning columns of text into numbers, truth values or text, as people spell them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiddenwood.arrays import Bools, Ints
from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.files.tables.cells import ROWS_A_PIECE
from hiddenwood_adapters.files.tables.grids import Block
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

    def typed(self, block: Block, names: Sequence[str]) -> pd.DataFrame:
        """One column at a time, to spare memory. Ambiguous ones wait for what the others show."""
        typed, waiting = dict.fromkeys(names), []
        for name in names:
            column = _Column(block, name, self._states.get(name))
            if len(column.marks) == 1:
                self._marks_seen |= column.marks
                self._column_marks[name] = next(iter(column.marks))
            if column.unclear is None:
                typed[name] = self._values(column)
            else:
                waiting.append(name)
        for name, (mark, refusal) in self._settled.items():
            if self._mark_for(name, mark) != mark:  # earlier blocks would now be read otherwise
                raise refusal
        for name in waiting:
            typed[name] = self._values(_Column(block, name, None))
        return pd.DataFrame(typed, index=block.lines, copy=False)

    def _values(self, column: "_Column") -> Any:
        if column.states is not None:
            label = _labeller(column.states)
            return column.spread(lambda texts: [*map(label, texts.to_pylist())], object)
        if column.has_texts and not column.marks and column.all_match("(?i:true|false)"):
            kind = object if column.has_gaps else bool
            return column.spread(lambda texts: _matches(texts, "(?i:true)").tolist(), kind)
        if not column.marks or column.has_a_code():
            column.warn_if_nearly_numeric()
            return column.as_text()
        column.respell(_RESPELLING[self._mark(column)])
        if column.has_texts and column.all_match("-?[0-9]{1,18}"):
            if not column.has_gaps:
                return column.spread(_as_whole, np.int64)
            if any(np.abs(_as_whole(texts)).max(initial=0) > 2**53 for texts in column.texts):
                whole = column.spread(lambda texts: _as_whole(texts).tolist(), object)
                return pd.array(whole, dtype="Int64")
        return column.spread(lambda texts: texts.cast(pa.float64()).to_numpy(), np.float64)

    def _mark(self, column: "_Column") -> str:
        if (unclear := column.unclear) is None:
            return max(column.marks)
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
    """A column in parts. Each has its texts, gaps aside, and its rows' positions among them."""

    def __init__(self, block: Block, name: str, states: Sequence[Any] | None) -> None:
        self.name, self.states, self._lines = name, states, block.lines
        self.texts: list[pa.Array] = []
        self._positions: list[Ints] = []  # -1 for a gap
        known = pa.array([] if states is None else map(str, states), pa.string())
        gaps = pa.array(sorted(GAP_SPELLINGS), pa.string())
        for raw, positions in _parts(block.cells[name]):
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
        self.has_texts = any(map(len, self.texts))
        self.has_gaps = any((positions < 0).any() for positions in self._positions)
        self.marks = {m for m in _NUMBER if states is None and self.all_match(_NUMBER[m])}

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

    def spread(self, convert: Callable[[pa.Array], Any], dtype: Any) -> Any:
        """The whole column, from a value for each text."""
        column, start = np.empty(len(self._lines), dtype), 0
        for texts, positions in zip(self.texts, self._positions, strict=True):
            values = np.full(len(texts) + 1, np.nan if self.has_gaps else 0, dtype)
            values[:-1] = convert(texts)
            column[start : (start := start + len(positions))] = values[positions]
        return column

    def as_text(self) -> Any:
        parts = [
            pd.Series([*texts.to_pylist(), np.nan], dtype=_TEXT).take(positions)
            for texts, positions in zip(self.texts, self._positions, strict=True)
        ]
        return pd.concat((part.reset_index(drop=True) for part in parts), ignore_index=True).array

    def line_of(self, text: str) -> int:
        is_it = self.spread(lambda texts: np.asarray(pc.equal(texts, text)), np.float32) == 1
        return int(self._lines[is_it.argmax()])

    def warn_if_nearly_numeric(self) -> None:
        like_numbers = sum(_matches(texts, _DECORATED).sum() for texts in self.texts)
        if like_numbers <= 0.3 * sum(map(len, self.texts)):
            return
        distinct = pa.chunked_array(self.texts).unique()
        commas, points = (_matches(distinct, f".*[{mark}].*").sum() for mark in ",.")
        odd = self.first(_NUMBER["," if commas > points else "."], matching=False)
        if odd is not None and _matches(distinct, _DECORATED).sum() > max(8, 0.7 * len(distinct)):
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


def _labeller(states: Sequence[Any]) -> Callable[[str], Any]:
    """From a text to the state that it spells, or else to itself."""
    labels = Labels(states)

    @cache
    def label(text: str) -> Any:
        code = labels.code(text)
        if code < 0 and re.fullmatch(_NUMBER[","], text):
            code = labels.code(text.translate(str.maketrans(_RESPELLING[","])))
        return states[code] if code >= 0 else text

    return label
