"""A table's gaps: those marked as saying nothing, and those that come from a fault in the table."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.labels import aligned, refusal_at
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_absent
from hiddenwood_adapters.missing.frames.frame import Frame

# Some columns, or a mask of the table's shape.
Unknown: TypeAlias = Collection[Hashable] | Table | None


@dataclass(frozen=True)
class Reading:
    """A user's table, matched to a model's columns."""

    columns: Columns
    frame: Frame
    places: list[int | None]  # of each column in `frame`
    unknown: Bools  # (rows, columns): where a gap would say nothing
    excused: Bools  # (columns,): those that `unknown` names, which may be absent
    records: Any  # the table as given, if that is a list of dicts

    @classmethod
    def of(cls, columns: Columns, X: Table, unknown: Unknown) -> "Reading":
        frame = columns.frame(X)
        places = columns.match(frame, quiet=True)
        is_records = isinstance(X, list) and len(X) > 0 and isinstance(X[0], Mapping)
        marked = _marked(columns, frame, places, unknown)
        excused = marked if marked.ndim == 1 else np.zeros(len(columns), dtype=bool)
        marked = np.broadcast_to(marked, (frame.n_rows, len(columns)))
        return cls(columns, frame, places, marked, excused, X if is_records else None)

    def check_columns(self, *, strict: bool) -> None:
        """Warn of absent columns, or refuse them, unless they are marked as unknown."""
        names = self.columns.names
        if strict and (faults := self.absent() & ~self.unknown).any():
            row, column = divmod(int(faults.argmax()), len(names))
            given = self.records[row] if self.records else self.frame.names or ()
            spare = [each for each in given if each not in self.columns.inputs]
            others = f" It has {listing(spare)}, which the model does not take." if spare else ""
            if self.records:
                reason = f"This row has no key {names[column]!r}.{others}"
                raise InputError(reason, row=row + 1)
            raise InputError(f"The table has no column {names[column]!r}.{others}")
        columns = zip(names, self.places, self.excused, strict=True)
        warn_of_absent([name for name, place, excused in columns if place is None and not excused])

    def absent(self) -> Bools:
        """(rows, columns): the cells whose column, or whose key, is not there at all."""
        if not self.records or not self.columns.named:
            lacking = np.array([place is None for place in self.places])
            return np.broadcast_to(lacking, self.unknown.shape)
        wanted = list(map(str, self.columns.names))
        keys = (set(map(str, record)) for record in self.records)
        return np.array([[name not in own for name in wanted] for own in keys])

    def values(self, part: slice, unseen: Unseen, *, strict: bool) -> Floats:
        """Some rows of the matrix. A refusal counts rows from the first of them."""
        frame = self.frame.rows(part)
        strays = np.zeros((frame.n_rows, len(self.columns)), dtype=bool) if strict else None
        values = self.columns.encode(frame, self.places, unseen, strays)
        if strays is not None and strays.any():
            row, column = divmod(int(strays.argmax()), len(self.columns))
            value, known = self.cells(frame, column)[row], self.columns.categories[column]
            kind = f"category of {self.columns.names[column]!r} called"
            reason = f"Training did not show {value!r:.60} in {self.columns.names[column]!r}."
            if known:
                reason = unknown_name(kind, str(value)[:60], known).reason
            raise refusal_at(frame.native, row, reason)
        return values

    def cells(self, frame: Frame, column: int) -> Any:
        """A column's cells as the user gave them."""
        place = self.places[column]
        assert place is not None
        return np.asarray(frame.column(place), dtype=object)


def are_columns(given: Any) -> bool:
    """Whether this names columns, rather than being a table."""
    if hasattr(given, "shape") or isinstance(given, Mapping):
        return len(getattr(given, "shape", ())) == 1
    if not isinstance(given, Collection):
        raise InputError(f"Expected a list of columns, or a table; got {given!r:.60}.")
    return not any(isinstance(each, list | Mapping | np.ndarray) for each in given)


def _marked(columns: Columns, frame: Frame, places: list[int | None], unknown: Any) -> Bools:
    """(columns,) for a list of them, and (rows, columns) for a mask."""
    if unknown is None or are_columns(unknown):
        names = unknown if unknown is None or isinstance(unknown, str) else list(unknown)
        if any(isinstance(each, bool | np.bool_) for each in names or ()):
            raise InputError("A mask for unknown must have the table's shape, (rows, columns).")
        marked = np.zeros(len(columns), dtype=bool)
        marked[columns.places(names)] = True
        return marked
    mask = Frame(aligned(unknown, frame.native, "unknown"))
    if mask.native.shape != frame.native.shape:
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
