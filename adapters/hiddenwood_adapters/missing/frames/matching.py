"""Matching a table of new rows to a model's columns, with the `unknown=` and `strict=` options.

`unknown` marks gaps that are not informative, as when a data feed is down. Those are filled in even
in a column whose gaps are otherwise left to the model.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.frames import is_records
from hiddenwood_adapters.missing.frames.columns import Columns, warn_of_absent
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.targets import ByRow, checked_offsets, split_named
from hiddenwood_adapters.rows import aligned

# Some columns, or a mask of the table's shape.
Unknown: TypeAlias = Collection[Hashable] | Table | None


@dataclass(frozen=True)
class MatchedTable:
    """A user's table, matched to a model's columns."""

    columns: Columns
    frame: Frame
    places: list[int | None]  # of each column in `frame`
    unknown: Bools  # (rows, columns): where a gap would say nothing
    excused: Bools  # (columns,): those that `unknown` names, which may be absent
    records: Any  # the table as given, if that is a list of dicts
    offsets: Floats | None

    @classmethod
    def of(
        cls, columns: Columns, X: Table, unknown: Unknown, offset: ByRow = None
    ) -> "MatchedTable":
        frame, (offset,) = split_named(columns.frame(X), columns.inputs, offset)
        places = columns.match(frame)
        excused = np.zeros(len(columns), dtype=bool)
        if unknown is not None and not are_columns(unknown):
            marked = _read_mask(columns, frame, places, unknown)
        else:
            excused[_named_columns(columns, unknown)] = True
            marked = np.broadcast_to(excused, (frame.n_rows, len(columns)))
        records = X if is_records(X) else None
        return cls(columns, frame, places, marked, excused, records, checked_offsets(offset, frame))

    def check_columns(self, *, strict: bool = False) -> None:
        """Refuse an absent column that may be misspelt; if `strict`, any that is not unknown."""
        columns, names = self.columns, self.frame.names
        if not columns.named or names is None:
            return
        excused = np.flatnonzero(self.excused).tolist()
        if not self.records:
            columns.check_names(names, excused)
        elif strict or not set(names) <= set(columns.inputs):
            self._check_keys(strict=strict)
        absent = columns.absent_from(names, excused)
        if strict and absent:
            raise InputError(f"The table has no column {absent[0]!r}.")
        warn_of_absent(absent)

    def _check_keys(self, *, strict: bool) -> None:
        """As `check_columns`, for a list of dicts. Each row is judged by its own keys."""
        is_lacking = self.absent() & ~self.unknown
        for row in np.flatnonzero(is_lacking.any(axis=1)).tolist():
            try:
                self.columns.check_names(self.records[row], np.flatnonzero(self.unknown[row]))
            except InputError as error:
                raise InputError(error.reason, row=row + 1) from None
            if strict:
                name = self.columns.names[is_lacking[row].argmax()]
                raise InputError(f"This row has no key {name!r}.", row=row + 1)

    def absent(self) -> Bools:
        """(rows, columns): the cells whose column, or whose key, is not there at all."""
        if not self.records or not self.columns.named:
            lacking = np.array([place is None for place in self.places])
            return np.broadcast_to(lacking, self.unknown.shape)
        wanted = list(map(str, self.columns.names))
        keys = (set(map(str, record)) for record in self.records)
        return np.array([[name not in own for name in wanted] for own in keys])


def are_columns(given: Any) -> bool:
    """Whether this names columns, rather than being a table."""
    if hasattr(given, "shape") or isinstance(given, Mapping):
        return len(getattr(given, "shape", ())) == 1
    if not isinstance(given, Collection):
        raise InputError(f"Expected a list of columns, or a table; got {given!r:.60}.")
    return not any(isinstance(each, list | Mapping | np.ndarray) for each in given)


def _named_columns(columns: Columns, unknown: Any) -> list[int]:
    names = [unknown] if isinstance(unknown, str) else [] if unknown is None else list(unknown)
    if any(isinstance(each, bool | np.bool_) for each in names):
        raise InputError("A mask for unknown must have the table's shape, (rows, columns).")
    return columns.indices_of(names)


def _read_mask(columns: Columns, frame: Frame, places: list[int | None], unknown: Any) -> Bools:
    """From a table of Booleans, shaped like the user's, to a mask of the matrix."""
    mask = Frame(aligned(unknown, frame.native, "unknown"))
    is_named = mask.names is not None and frame.names is not None
    if mask.n_rows != frame.n_rows or (mask.n_columns != frame.n_columns and not is_named):
        raise InputError(
            f"unknown has the shape {mask.native.shape}, but the table has {frame.native.shape}."
        )
    marked = np.zeros((frame.n_rows, len(columns)), dtype=bool)
    for column, place in enumerate(places):
        if place is None:
            continue
        if mask.names is not None and frame.names is not None:
            if frame.names[place] not in mask.names:
                raise InputError(f"unknown has no column {frame.names[place]!r}.")
            place = mask.names.index(frame.names[place])
        flags = np.asarray(mask.column(place))
        if flags.dtype.kind not in "biuf" or not np.isin(flags, (0, 1)).all():
            raise InputError(f"unknown must be True or False for {columns.names[column]!r}.")
        marked[:, column] = flags
    return marked
