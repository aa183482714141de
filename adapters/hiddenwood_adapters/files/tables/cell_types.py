"""Turning columns of text into numbers, truth values or text, as people spell them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.files.tables.writing import unguarded
from hiddenwood_adapters.labels import GAP_SPELLINGS, Labels

_GROUPING = " '’\u00a0\u202f"
_OTHER = {".": ",", ",": "."}
# For each decimal mark: the pattern of a number, and how to respell one for Python.
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))"
    )
    for mark, other in _OTHER.items()
}
_RESPELLING = {
    mark: str.maketrans(f"{mark}−", ".-", other + _GROUPING) for mark, other in _OTHER.items()
}
_CODE = re.compile(r"0[0-9]+|[0-9]{19,}")  # a postcode or an id: a number would lose digits
_DECORATED = re.compile(r"[-(]?[$€£¥]? ?-?[0-9][0-9., ]*(?:[%$€£¥)-]| ?[A-Za-z°]{1,3})?")


class CellParser:
    """Types the frames of one file, and remembers its decimal mark from frame to frame."""

    def __init__(
        self, delimiter: str, decimal: str | None, states: Mapping[str, Sequence[Any]]
    ) -> None:
        if decimal not in (None, *_OTHER):
            raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
        self._delimiter, self._decimal, self._states = delimiter, decimal, states
        self._marks_seen: set[str] = set()
        self._column_marks: dict[str, str] = {}
        self._settled: dict[
            str, tuple[str, InputError]
        ] = {}  # columns whose numbers were ambiguous

    def typed(self, cells: pd.DataFrame) -> pd.DataFrame:
        columns = [_Column(name, cells[name], self._states.get(name)) for name in cells.columns]
        for column in columns:
            if len(column.marks) == 1:
                self._marks_seen |= column.marks
                self._column_marks[column.name] = next(iter(column.marks))
        for name, (mark, refusal) in self._settled.items():
            if self._mark_for(name, mark) != mark:  # earlier frames would now be read otherwise
                raise refusal
        typed = {column.name: self._values(column) for column in columns}
        return pd.DataFrame(typed, index=cells.index)

    def _values(self, column: "_Column") -> Any:
        texts = column.texts
        if column.labels is not None:
            return column.spread([self._label(column.labels, text) for text in texts], object)
        if texts and all(text.lower() in ("true", "false") for text in texts):
            truths = [text.lower() == "true" for text in texts]
            return column.spread(truths, object if column.has_gaps else bool)
        if not column.marks or any(map(_CODE.fullmatch, texts)):
            column.warn_if_nearly_numeric()
            return column.spread(texts, object)
        respelling = _RESPELLING[self._mark(column)]
        plain = [text.translate(respelling) for text in texts]
        if texts and all(re.fullmatch(r"[-+]?[0-9]{1,18}", text) for text in plain):
            whole = [int(text) for text in plain]
            if not column.has_gaps:
                return column.spread(whole, np.int64)
            if max(map(abs, whole)) > 2**53:
                return pd.array(column.spread(whole, object), dtype="Int64")
        return column.spread([float(text) for text in plain], np.float64)

    def _label(self, labels: tuple[Labels, Sequence[Any]], text: str) -> Any:
        matcher, known = labels
        code = matcher.code(text)
        if code < 0 and _NUMBER[","].fullmatch(text):
            code = matcher.code(text.translate(_RESPELLING[","]))
        return known[code] if code >= 0 else text

    def _mark(self, column: "_Column") -> str:
        if len(column.marks) == 1:
            return next(iter(column.marks))
        unclear = next((text for text in column.texts if "." in text or "," in text), None)
        if unclear is None:
            return "."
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
    """A column's distinct texts, gaps aside, and the decimal marks under which all are numbers."""

    def __init__(self, name: str, cells: pd.Series, states: Sequence[Any] | None) -> None:
        self.name, self._lines = name, cells.index
        self.labels = None if states is None else (Labels(states), states)
        known = set() if states is None else {str(state) for state in states}
        positions, distinct = pd.factorize(cells.to_numpy())
        texts = [text if text in known else unguarded(text.strip()) for text in distinct]
        kept = np.array([t in known or t.lower() not in GAP_SPELLINGS for t in texts], dtype=bool)
        self.texts = [text for text, keep in zip(texts, kept, strict=True) if keep]
        self._positions = np.where(kept, kept.cumsum() - 1, -1)[positions]
        self.has_gaps = not kept.all()
        self.marks = {
            mark
            for mark, number in _NUMBER.items()
            if states is None and all(map(number.fullmatch, self.texts))
        }

    def spread(self, values: list[Any], dtype: Any) -> Any:
        """One value for each distinct text, as a whole column."""
        return np.array([*values, np.nan] if self.has_gaps else values, dtype)[self._positions]

    def line_of(self, text: str) -> int:
        return int(self._lines[np.argmax(self._positions == self.texts.index(text))])

    def warn_if_nearly_numeric(self) -> None:
        odd = [text for text in self.texts if not _NUMBER["."].fullmatch(text)]
        if self._has_decimal_commas():
            odd = [text for text in self.texts if not _NUMBER[","].fullmatch(text)]
        like_numbers = sum(bool(_DECORATED.fullmatch(text)) for text in self.texts)
        if odd and like_numbers > max(8, 0.7 * len(self.texts)):
            warn(
                f"The column {self.name!r} was read as text, because {odd[0][:40]!r} on line "
                f"{self.line_of(odd[0])} is not a plain number."
            )

    def _has_decimal_commas(self) -> bool:
        return sum("," in text for text in self.texts) > sum("." in text for text in self.texts)
