"""A table's columns as training saw them, and any later table as one matrix of numbers."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.labels import FLOAT_EXACT, NO_MATCH, Labels, refusal_at
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.unnamed import Unnamed, with_stand_ins

MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class Columns:
    """In the matrix, a categorical column holds positions in its categories, and a gap is NaN.

    A value is *unseen* if it matches no category, or lies outside its column's domain. An unseen
    category gets the position after the last.
    """

    names: tuple[Hashable, ...]
    named: bool  # whether the names are the user's, rather than positions
    categories: tuple[tuple[Any, ...] | None, ...]
    gap_marker: float | None = None  # a number that stands for a gap, such as -999
    # By place in the user's table: columns that it has besides `names`, which the model never uses.
    unused: Mapping[int, Hashable] = field(default_factory=dict)
    # For some numeric columns, sorted rows (low, high). A number in none of them counts as unseen.
    domains: Mapping[int, Floats] = field(default_factory=dict)
    # For some columns, what the matrix holds for any unseen category or whole number, since the
    # model is known to answer all of them alike.
    others: Mapping[int, float] = field(default_factory=dict)
    # For some columns of a saved model, the categories that have a stand-in for a name.
    unnamed: Mapping[int, Unnamed] = field(default_factory=dict)
    # The training table's further columns, such as its ids and its target.
    further_names: tuple[str, ...] = ()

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

    def with_categories(self, known: Mapping[int, Sequence[Any]], *, alone: bool) -> "Columns":
        """Make some columns categorical, with the `known` categories first, or `alone`."""
        categories = list(self.categories)
        for place, own in known.items():
            labels = Labels(own)
            further = [each for each in categories[place] or () if labels.code(each) < 0]
            categories[place] = tuple(own) if alone else (*own, *further)
        return replace(self, categories=tuple(categories))

    def with_more_categories(self, column: int, new: Sequence[Any]) -> "Columns":
        categories = list(self.categories)
        categories[column] = (*(categories[column] or ()), *new)
        return replace(self, categories=tuple(categories))

    def with_unnamed(self, column: int, unnamed: Unnamed) -> "Columns":
        categories = list(self.categories)
        categories[column] = with_stand_ins(categories[column] or (), unnamed.places)
        return replace(
            self, categories=tuple(categories), unnamed={**self.unnamed, column: unnamed}
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _labels(self) -> dict[int, Labels]:
        categorical = ((place, own) for place, own in enumerate(self.categories) if own is not None)
        return {place: Labels(own, any_case=True, spelled_gaps=False) for place, own in categorical}

    @cached_property
    def _known_names(self) -> frozenset[str]:
        return frozenset([*map(str, self.inputs), *self.further_names])

    @cached_property
    def inputs(self) -> list[Hashable]:
        """Every column of the user's table, in its order."""
        inputs = list(self.names)
        for place, name in sorted(self.unused.items()):
            inputs.insert(place, name)
        return inputs

    def feature_names(self) -> Any:
        """scikit-learn's `feature_names_in_`, which an estimator lacks without names."""
        if not self.named:
            raise AttributeError("The training table had no column names.")
        return np.fromiter(self.inputs, dtype=object)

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

    def match(self, frame: Frame) -> list[int | None]:
        """Each column's place in `frame`: by name where both have names, else by position."""
        if self.named and frame.names is not None:
            found = {str(name): place for place, name in enumerate(frame.names)}
            places = [found.get(str(name)) for name in self.names]
            if places.count(None) == len(self):
                raise InputError(
                    f"The table has none of the model's columns: {listing(self.names)}."
                )
            return places
        self.check_width(frame, "the model")
        places = [place for place in range(frame.n_columns) if place not in self.unused]
        if frame.names is not None and set(frame.names) == set(range(frame.n_columns)):
            return [frame.names.index(place) for place in places]  # labels that are positions
        return list(places)

    def check_names(self, given: Collection[Hashable], excused: Collection[int] = ()) -> None:
        """Refuse a table or a row that lacks a column, beside a name that may be its misspelling.

        The columns at the places `excused` may be absent in any case.
        """
        given = list(map(str, given))
        if not (spare := [name for name in given if name not in self._known_names]):
            return
        if absent := self.absent_from(given, excused):
            raise InputError(
                f"There is no column {listing(absent)}, but there is {listing(spare)}, which "
                "training did not know. Correct the name; or, if the values are missing, add the "
                "column with gaps, or name it in unknown= or --unknown."
            )

    def absent_from(self, given: Collection[Hashable], excused: Collection[int]) -> list[Hashable]:
        present = set(map(str, given))
        wanted = (name for place, name in enumerate(self.names) if place not in excused)
        return [name for name in wanted if str(name) not in present]

    def check_width(self, frame: Frame, owner: str) -> None:
        if frame.n_columns != len(self.inputs) and not (self.named and frame.names is not None):
            raise InputError(
                f"X has {frame.n_columns} features, but {owner} is expecting {len(self.inputs)} "
                "features as input. Without names, columns are matched by position."
            )

    def encode(self, frame: Frame, places: Sequence[int | None]) -> tuple[Floats, dict[int, Bools]]:
        """A new matrix (rows, columns), and the rows of each column that have unseen values."""
        unseen: dict[int, Bools] = {}
        all_numbers = frame.names is None and not self._labels and not self.unused
        if all_numbers and frame.native.dtype.kind in "biuf":
            values = np.array(frame.native, dtype=np.float64, order="C")
        else:
            values = np.full((frame.n_rows, len(self)), np.nan)
            for own, place in enumerate(places):
                if place is None:
                    continue
                if own in self._labels:
                    values[:, own] = self._positions(own, frame.column(place))
                    unseen[own] = values[:, own] == len(self.categories[own] or ())
                else:
                    values[:, own] = _numbers(frame.column(place), self.names[own], frame)
        if self.gap_marker is not None:
            marked = values.astype(np.float32) == np.float32(self.gap_marker)
            marked[:, list(self._labels)] = False
            values[marked] = np.nan
        for own, domain in self.domains.items():
            column = values[:, own]
            nearest = np.maximum(np.searchsorted(domain[:, 0], column, side="right") - 1, 0)
            unseen[own] = (column < domain[nearest, 0]) | (column > domain[nearest, 1])
        return values, {own: rows for own, rows in unseen.items() if rows.any()}

    def _positions(self, column: int, cells: Any) -> Floats:
        codes = self._labels[column].codes(cells)
        if self.gap_marker is not None:
            codes[(codes == NO_MATCH) & (Labels([self.gap_marker]).codes(cells) == 0)] = GAP
        is_unmatched = codes == NO_MATCH
        if (unnamed := self.unnamed.get(column)) and unnamed.checksums:
            unmatched = np.asarray(cells, dtype=object)[is_unmatched]
            codes[is_unmatched] = [
                unnamed.places[0] if c in unnamed else NO_MATCH for c in unmatched
            ]
        codes[codes == NO_MATCH] = len(self.categories[column] or ())
        return np.where(codes == GAP, np.nan, codes)

    def check_frame(self, frame: Frame) -> None:
        """Refuse a table as `check_names` does, and warn of any other absent column."""
        self.match(frame)
        if self.named and frame.names is not None:
            self.check_names(frame.names)
            warn_of_absent(self.absent_from(frame.names, ()))

    def read(self, frame: Frame) -> Floats:
        """The matrix of a whole table, whose names are checked."""
        self.check_frame(frame)
        return self.encode(frame, self.match(frame))[0]

    def decode(self, place: int, values: Floats) -> Any:
        """A column of the matrix as the user's own values. It must hold no unseen category."""
        if (categories := self.categories[place]) is None:
            return values
        lookup = np.array([*categories, np.nan], dtype=object)
        return lookup[np.nan_to_num(values, nan=-1).astype(np.intp)]


def warn_of_absent(names: Sequence[Hashable]) -> None:
    if names:
        warn(f"The table has no column {listing(names)}: taken as missing in every row.")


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
