"""A table's columns as training saw them, and any later table as one matrix of numbers."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.labels import FLOAT_EXACT, NO_MATCH, Labels, refusal_at
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.unnamed import with_stand_ins

MAX_CATEGORIES = 10_000


class Stray(NamedTuple):
    """A column with values that matched none of its categories, and what they were taken for."""

    name: Hashable
    is_gap: bool  # or else they were taken for a rare category that a saved model does not name


Unseen = dict[Stray, dict[Any, None]]


@dataclass(frozen=True)
class Columns:
    """In the matrix, a categorical column holds positions in its categories, and a gap is NaN."""

    names: tuple[Hashable, ...]
    named: bool  # whether the names are the user's, rather than positions
    categories: tuple[tuple[Any, ...] | None, ...]
    gap_marker: float | None = None  # a number that stands for a gap, such as -999
    # By place in the user's table: columns that it has besides `names`, which the model never uses.
    unused: Mapping[int, Hashable] = field(default_factory=dict)
    # For some numeric columns, sorted rows (low, high). A number in none of them counts as unseen.
    domains: Mapping[int, Floats] = field(default_factory=dict)
    # For some columns of a saved model, the places of categories that have a stand-in for a name.
    # Any value that matches no category is taken for the first of them.
    unnamed: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        frame: Frame,
        known: Mapping[int, Sequence[Any]] | None = None,
        gap_marker: float | None = None,
        unused: Collection[int] = (),
    ) -> "Columns":
        """Text and categorical dtypes are categorical. `known` adds categories, by place."""
        if not frame.n_rows or not frame.n_columns:
            raise InputError(
                f"The training table has {frame.n_rows} sample(s) and {frame.n_columns} feature(s) "
                f"(shape={frame.native.shape}) while a minimum of 1 is required."
            )
        names = tuple(frame.names or range(frame.n_columns))
        categories = []
        for place, name in enumerate(names):
            if place in unused:
                continue
            own = frame.declared_categories(place)
            own = _text_categories(frame.column(place), name) if own is None else own
            added = (known or {}).get(place, ())
            if own is None and any(isinstance(each, str) for each in added):
                # Text that is known for a column of numbers was made by some earlier step.
                own = [] if np.isnan(_numbers(frame.column(place), name, frame)).all() else None
            if own is None and any(isinstance(e, int) and abs(e) >= FLOAT_EXACT for e in added):
                own = []  # codes too long for the matrix
            if own is not None:
                own = list(
                    dict.fromkeys([*(own or ()), *(e for e in added if e == e and e is not None)])
                )
            if own is not None and len(own) > MAX_CATEGORIES:
                raise InputError(
                    f"The column {name!r} has {len(own):,} categories; the limit is "
                    f"{MAX_CATEGORIES:,}. Is it an id?"
                )
            categories.append(tuple(own) if own else None)
        return cls(
            tuple(name for place, name in enumerate(names) if place not in unused),
            frame.names is not None,
            tuple(categories),
            gap_marker,
            {place: names[place] for place in sorted(unused)},
        )

    def with_categories(self, known: Mapping[int, Sequence[Any]]) -> "Columns":
        """Make some columns categorical, with the `known` categories first."""
        categories = list(self.categories)
        for place, own in known.items():
            labels = Labels(own)
            categories[place] = (
                *own,
                *(each for each in categories[place] or () if labels.code(each) < 0),
            )
        return replace(self, categories=tuple(categories))

    def with_unnamed(self, column: int, places: Ints) -> "Columns":
        categories, hidden = list(self.categories), places.tolist()
        categories[column] = with_stand_ins(categories[column] or (), hidden)
        return replace(self, categories=tuple(categories), unnamed={**self.unnamed, column: hidden})

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _labels(self) -> dict[int, Labels]:
        return {place: Labels(own) for place, own in enumerate(self.categories) if own is not None}

    @cached_property
    def inputs(self) -> list[Hashable]:
        """Every column of the user's table, in its order."""
        inputs = list(self.names)
        for place, name in sorted(self.unused.items()):
            inputs.insert(place, name)
        return inputs

    @property
    def header(self) -> list[str] | None:
        """The names that are read from a file; None for all."""
        return list(map(str, self.names)) if self.named else None

    @property
    def states(self) -> dict[str, tuple[Any, ...]]:
        """The categories by name, with which a file is read."""
        return {
            str(name): own for name, own in zip(self.names, self.categories, strict=True) if own
        }

    def places(self, given: Collection[Hashable] | str | None) -> list[int]:
        """The places of columns that are given by name, or by position in the user's table."""
        places = []
        for name in [given] if isinstance(given, str) else given or ():
            if name not in self.inputs:
                if not (isinstance(name, int | np.integer) and 0 <= name < len(self.inputs)):
                    raise unknown_name("column", name, self.inputs)
                name = self.inputs[name]
            if name in self.names:
                places.append(self.names.index(name))
        return places

    def frame(self, table: Any) -> Frame:
        return Frame(table, self.names)

    def match(self, frame: Frame, *, quiet: bool = False) -> list[int | None]:
        """Each column's place in `frame`: by name where both have names, else by position."""
        if self.named and frame.names is not None:
            found = {str(name): place for place, name in enumerate(frame.names)}
            places = [found.get(str(name)) for name in self.names]
            absent = [name for name, place in zip(self.names, places, strict=True) if place is None]
            if len(absent) == len(self):
                raise InputError(f"The table has none of the model's columns: {listing(absent)}.")
            if not quiet:
                warn_of_absent(absent)
            return places
        self.check_width(frame, "the model")
        places = [place for place in range(frame.n_columns) if place not in self.unused]
        if frame.names is not None and set(frame.names) == set(range(frame.n_columns)):
            return [frame.names.index(place) for place in places]  # labels that are positions
        return list(places)

    def check_width(self, frame: Frame, owner: str) -> None:
        if frame.n_columns != len(self.inputs) and not (self.named and frame.names is not None):
            raise InputError(
                f"X has {frame.n_columns} features, but {owner} is expecting {len(self.inputs)} "
                "features as input. Without names, columns are matched by position."
            )

    def encode(
        self,
        frame: Frame,
        places: Sequence[int | None],
        unseen: Unseen,
        strays: Bools | None = None,
    ) -> Floats:
        """A new matrix (rows, columns). Unknown categories become gaps, noted in `unseen`.

        `strays`, of the same shape, is set where they stood.
        """

        def note(own: int, where: Bools, shown: Iterable[str]) -> None:
            unseen.setdefault(Stray(self.names[own], own not in self.unnamed), {}).update(
                dict.fromkeys(shown)
            )
            if strays is not None:
                strays[:, own] |= where

        all_numbers = frame.names is None and not self._labels and not self.unused
        if all_numbers and frame.native.dtype.kind in "biuf":
            values = np.array(frame.native, dtype=np.float64, order="C")
        else:
            values = np.full((frame.n_rows, len(self)), np.nan)
            for own, place in enumerate(places):
                if place is None:
                    continue
                column = frame.column(place)
                if own not in self._labels:
                    values[:, own] = _numbers(column, self.names[own], frame)
                    continue
                codes = self._labels[own].codes(column)
                values[:, own] = np.where(codes >= 0, codes, np.nan)
                unknown, unnamed = codes == NO_MATCH, self.unnamed.get(own, ())
                if unnamed:
                    values[unknown, own] = unnamed[0]
                # Where no category has a name, as in a column of ids, none can be misspelt.
                if unknown.any() and len(unnamed) < len(self.categories[own] or ()):
                    note(own, unknown, map(str, np.asarray(column, dtype=object)[unknown][:100]))
        if self.gap_marker is not None:
            marked = values.astype(np.float32) == np.float32(self.gap_marker)
            marked[:, list(self._labels)] = False
            values[marked] = np.nan
        for own, domain in self.domains.items():
            column = values[:, own]
            nearest = np.maximum(np.searchsorted(domain[:, 0], column, side="right") - 1, 0)
            if (unknown := (column < domain[nearest, 0]) | (column > domain[nearest, 1])).any():
                note(own, unknown, map("{:.15g}".format, column[unknown][:100]))
                column[unknown] = np.nan
        return values

    def read(self, frame: Frame) -> Floats:
        """`match` and `encode` a whole table, with their warnings."""
        unseen: Unseen = {}
        values = self.encode(frame, self.match(frame), unseen)
        warn_of_unseen(unseen)
        return values

    def decode(self, place: int, values: Floats) -> Any:
        """A column of the matrix as the user's own values."""
        if (categories := self.categories[place]) is None:
            return values
        lookup = np.array([*categories, np.nan], dtype=object)
        return lookup[np.nan_to_num(values, nan=-1).astype(np.intp)]


def warn_of_absent(names: Sequence[Hashable]) -> None:
    if names:
        warn(f"The table has no column {listing(names)}: taken as missing in every row.")


def warn_of_unseen(unseen: Unseen) -> None:
    findings = {
        True: "Values that training did not show are taken as missing.",
        False: "Values that the saved model does not name are taken for its rare categories.",
    }
    for is_gap, finding in findings.items():
        own = {stray.name: values for stray, values in unseen.items() if stray.is_gap == is_gap}
        if told := "; ".join(f"{name!r}: {listing(values, 4)}" for name, values in own.items()):
            warn(f"{finding} {told}.")


def _text_categories(column: Any, name: Hashable) -> list[Any] | None:
    """The sorted values of a column that holds text; None for a column of numbers."""
    if column.dtype.kind in "biuf":
        return None
    if column.dtype.kind in "mMc":
        raise InputError(f"The column {name!r} holds {column.dtype}. Convert it to numbers first.")
    import pandas as pd

    try:
        distinct = pd.unique(column[pd.notna(column)]).tolist()
    except TypeError as error:
        raise UnreadableCell(
            f"A cell of the column {name!r} is a container: the argument must be a string "
            "or a number."
        ) from error
    if all(
        isinstance(value, Real | np.bool_) or type(value).__name__ == "Decimal"
        for value in distinct
    ):
        return None
    return sorted(distinct, key=str)


class UnreadableCell(InputError, TypeError):
    """scikit-learn's conventions call this a TypeError."""


def _numbers(column: Any, name: Hashable, frame: Frame) -> Floats:
    if column.dtype.kind in "biuf":
        return np.asarray(column)
    if column.dtype.kind not in "mMc":
        try:
            return np.asarray(column, dtype=np.float64)
        except (TypeError, ValueError):
            pass
    truths = Labels([False, True])
    numbers = np.empty(len(column))
    for row, value in enumerate(column.tolist() if column.dtype.kind == "O" else map(str, column)):
        try:
            numbers[row] = value
        except (TypeError, ValueError):
            if (code := truths.code(value)) == NO_MATCH:
                raise refusal_at(
                    frame.native, row, f"{value!r:.60}, in the column {name!r}, is not a number."
                ) from None
            numbers[row] = np.nan if code == GAP else code
    return numbers
