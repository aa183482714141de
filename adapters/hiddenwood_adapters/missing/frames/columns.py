"""A table's columns as training saw them, and the encoding of any later table as *the matrix*.

The matrix is (rows, columns) of float64, and is what all later steps work on. It has only the
columns that the model uses, in the order of training. A `column` is a position in the matrix, and a
`place` is a position in the user's table.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood.ranges import Range
from hiddenwood_adapters.labels import FLOAT_EXACT, NO_MATCH, Labels
from hiddenwood_adapters.missing.frames.frame import Frame, RowFrame
from hiddenwood_adapters.missing.frames.partly_known import (
    Known,
    PartlyKnown,
    knowledge_in,
    spells_a_set,
)
from hiddenwood_adapters.missing.frames.unnamed import Unnamed
from hiddenwood_adapters.rows import refusal_at

# A documented limit. A column with more distinct texts is most likely an id.
MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class Columns:
    """In the matrix, a categorical column holds positions in its categories, and a gap is NaN.

    A value is *unseen* if it matches no category, or lies outside its column's domain. An unseen
    category gets the position after the last.
    """

    names: tuple[Hashable, ...]
    named: bool  # whether the names are the user's, rather than positions
    categories: tuple[tuple[Any, ...] | None, ...]  # None for a column of numbers
    gap_marker: float | None = None  # a number that stands for a gap, such as -999
    # By place in the user's table: columns that it has besides `names`, which the model never uses.
    unused: Mapping[int, Hashable] = field(default_factory=dict)
    # For some numeric columns, sorted rows (low, high). A number in none of them counts as unseen.
    domains: Mapping[int, Floats] = field(default_factory=dict)
    # For some columns, what the matrix holds for any unseen category or whole number, since the
    # model is known to answer all of them alike.
    others: Mapping[int, float] = field(default_factory=dict)
    # For some columns of a saved model, the rare categories whose names were left out for privacy.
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
        used = [place for place in range(frame.n_columns) if place not in unused]
        return cls(
            tuple(frame.keys[place] for place in used),
            frame.names is not None,
            tuple(_categories(frame, place, (known or {}).get(place, ())) for place in used),
            gap_marker,
            {place: frame.keys[place] for place in sorted(unused)},
        )

    def with_categories(self, column: int, new: Sequence[Any]) -> "Columns":
        """A copy in which a column has these categories in place of its own."""
        categories = list(self.categories)
        categories[column] = tuple(new)
        return replace(self, categories=tuple(categories))

    def with_more_categories(self, column: int, new: Sequence[Any]) -> "Columns":
        return self.with_categories(column, [*(self.categories[column] or ()), *new])

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _labels(self) -> dict[int, Labels]:
        """For each categorical column, the lookup from a cell to its category."""
        return {
            column: Labels(own, any_case=True, spelled_gaps=False)
            for column, own in enumerate(self.categories)
            if own is not None
        }

    @cached_property
    def _with_listed_categories(self) -> set[int]:
        """The columns in which a text such as "oak|ash" is one category, and so never a set."""
        listed = enumerate(self.categories)
        return {column for column, own in listed if any(map(spells_a_set, map(str, own or ())))}

    @cached_property
    def _known_names(self) -> set[str]:
        return {*map(str, self.inputs), *self.further_names}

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

    @cached_property
    def states(self) -> dict[str, tuple[Any, ...]]:
        """The categories by name, with which a file is read. A column of numbers has none."""
        return {str(name): own or () for name, own in zip(self.names, self.categories, strict=True)}

    def indices_of(self, given: Collection[Hashable] | str | None) -> list[int]:
        """The matrix's column for each of some names, or positions in the user's table.

        A column that the model does not use is skipped.
        """
        indices = []
        for name in [given] if isinstance(given, str) else given or ():
            if name not in self.inputs:
                if not (isinstance(name, int | np.integer) and 0 <= name < len(self.inputs)):
                    raise unknown_name("column", name, self.inputs)
                name = self.inputs[name]
            if name in self.names:
                indices.append(self.names.index(name))
        return indices

    def frame(self, table: Any) -> Frame:
        """A view of a table that is meant to have these columns."""
        return RowFrame(table) if RowFrame.takes(table) else Frame(table, self.names)

    def match(self, frame: Frame) -> list[int | None]:
        """Each column's place in `frame`: by name where both have names, else by position.

        A column that is absent gets None.
        """
        if self.named and frame.names is not None:
            found = {str(name): place for place, name in enumerate(frame.names)}
            places = [found.get(str(name)) for name in self.names]
            if places.count(None) == len(self):
                raise InputError(
                    f"The table has none of the model's columns: {listing(self.names)}."
                )
            return places
        if frame.n_columns != len(self.inputs):
            raise InputError(  # scikit-learn's checks of an estimator look for this wording.
                f"X has {frame.n_columns} features, but hiddenwood is expecting {len(self.inputs)} "
                "features as input. Without names, columns are matched by position."
            )
        places = [place for place in range(frame.n_columns) if place not in self.unused]
        if frame.names is not None and set(frame.names) == set(range(frame.n_columns)):
            return [frame.names.index(place) for place in places]  # Its names are positions.
        return list(places)

    def check_names(self, given: Collection[Hashable], excused: Collection[int] = ()) -> None:
        """Refuse a table or a row that lacks a column, beside a name that may be its misspelling.

        The `excused` columns, which are positions in the matrix, may be absent in any case.
        """
        given = list(map(str, given))
        if not (spare := [name for name in given if name not in self._known_names]):
            return
        if absent := self.absent_from(given, excused):
            raise InputError(
                f"There is no column {listing(absent)}, but there is {listing(spare)}, which "
                "training did not know. Correct the name; or, if the values are missing, add the "
                "column with NaN, or name it in unknown= or --unknown."
            )

    def absent_from(self, given: Collection[Hashable], excused: Collection[int]) -> list[Hashable]:
        """The names of the columns that are neither `given` nor `excused`."""
        present = set(map(str, given))
        wanted = (name for column, name in enumerate(self.names) if column not in excused)
        return [name for name in wanted if str(name) not in present]

    def encode(
        self, frame: Frame, places: Sequence[int | None], partly: PartlyKnown | None = None
    ) -> tuple[Floats, dict[int, Bools]]:
        """A new matrix; and for each column that has unseen values, a mask of their rows.

        `places` is what `match` gives for the table. A partly known cell becomes a gap, and is
        noted in `partly`. Without that, it is refused.
        """
        unseen: dict[int, Bools] = {}
        is_matrix_already = frame.names is None and not self._labels and not self.unused
        if is_matrix_already and frame.native.dtype.kind in "biuf":
            values = np.array(frame.native, dtype=np.float64, order="C")
        else:
            values = np.full((frame.n_rows, len(self)), np.nan)
            for column, place in enumerate(places):
                if place is None:
                    continue
                if column in self._labels:
                    values[:, column] = self._positions(column, frame.column(place))
                    is_odd = unseen[column] = values[:, column] == self.n_categories(column)
                    odd_rows = np.flatnonzero(is_odd).tolist()
                else:
                    values[:, column], odd_rows = _numbers(frame.column(place))
                if odd_rows:
                    rows = self._note_partly_known(frame, place, column, odd_rows, partly)
                    values[rows, column] = np.nan
                    if column in unseen:
                        unseen[column][rows] = False
        if self.gap_marker is not None:  # XGBoost compares it in single precision.
            is_marked = values.astype(np.float32) == np.float32(self.gap_marker)
            is_marked[:, list(self._labels)] = False
            values[is_marked] = np.nan
        for column, domain in self.domains.items():
            numbers = values[:, column]
            nearest = np.maximum(np.searchsorted(domain[:, 0], numbers, side="right") - 1, 0)
            low, high = domain[nearest].T
            unseen[column] = (numbers < low) | (numbers > high)
        return values, {column: rows for column, rows in unseen.items() if rows.any()}

    def _note_partly_known(
        self, frame: Frame, place: int, column: int, rows: list[int], partly: PartlyKnown | None
    ) -> list[int]:
        """Of some rows whose cells are no number or no category, those that are partly known."""
        cells, noted = np.asarray(frame.column(place), dtype=object), []
        by_text: dict[str, Known | None] = {}
        for row in rows:
            cell, text = cells[row], repr(cells[row])
            try:
                if text not in by_text:
                    by_text[text] = self._known(column, cell)
                if (known := by_text[text]) is None:
                    continue
                if partly is None:
                    raise InputError("is partly known, which only predictions and complete take.")
            except InputError as error:
                reason = f"{text:.60}, in the column {frame.keys[place]!r}, {error.reason}"
                raise refusal_at(frame.native, row, reason) from None
            partly.setdefault((column, known), []).append(row)
            noted.append(row)
        return noted

    def _known(self, column: int, cell: Any) -> Known | None:
        """What such a cell says of its value in the matrix; None if it is an unseen category."""
        categories = self.categories[column]
        if categories is None:
            return _known_of_a_number(knowledge_in(cell))
        if isinstance(cell, str) and column in self._with_listed_categories:
            return None
        are_numbers = all(isinstance(each, Real) for each in categories)
        known = knowledge_in(cell, ranges=are_numbers or not isinstance(cell, str))
        if known is None:
            return None
        if isinstance(known, Range):
            inside = [at for at, own in enumerate(categories) if are_numbers and own in known]
            if not inside:
                raise InputError("holds none of its categories. Pass a set of those.")
            return frozenset(inside)
        positions = self._positions(column, np.fromiter(known, dtype=object))
        if (is_category := positions < len(categories)).all():
            return frozenset(positions.tolist())
        if isinstance(cell, str) and not is_category.any():
            return None
        strange = unknown_name("category", list(known)[is_category.argmin()], categories)
        raise InputError(f"must list only categories. {strange.reason}")

    def encode_known(self, frame: Frame) -> Floats:
        """The matrix, with a gap in place of each unseen value."""
        values, unseen = self.encode(frame, self.match(frame))
        for column, rows in unseen.items():
            values[rows, column] = np.nan
        return values

    def n_categories(self, column: int) -> int:
        """0 for a column of numbers."""
        return len(self.categories[column] or ())

    def _positions(self, column: int, cells: Any) -> Floats:
        """What the matrix holds for the cells of a categorical column."""
        codes = self._labels[column].codes(cells)
        if self.gap_marker is not None:
            is_marked = Labels([self.gap_marker]).codes(cells) == 0
            codes[(codes == NO_MATCH) & is_marked] = GAP
        unnamed = self.unnamed.get(column)
        if unnamed and unnamed.checksums:
            # The model answers all its unnamed categories alike, so the first stands for any.
            rows = np.flatnonzero(codes == NO_MATCH)
            is_unnamed = [cell in unnamed for cell in np.asarray(cells, dtype=object)[rows]]
            codes[rows[is_unnamed]] = unnamed.places[0]
        codes[codes == NO_MATCH] = self.n_categories(column)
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

    def decode(self, column: int, values: Floats) -> Any:
        """A column of the matrix as the user's own values. An unseen category becomes a gap."""
        categories = self.categories[column]
        if categories is None:
            return values
        lookup = np.array([*categories, np.nan], dtype=object)
        return lookup[np.nan_to_num(values, nan=-1).astype(np.intp)]


def warn_of_absent(names: Sequence[Hashable]) -> None:
    if names:
        warn(f"The table has no column {listing(names)}: taken as missing in every row.")


def _categories(frame: Frame, place: int, known: Sequence[Any]) -> tuple[Any, ...] | None:
    """A training column's categories, with those that the model knows; None for numbers."""
    name, shown = frame.keys[place], frame.declared_categories(place)
    if shown is None:
        shown = _text_categories(frame.column(place), name)
    if shown is None:
        # Numbers stay numbers, with two exceptions. An empty column is text if the model knows
        # text for it, and codes that a float would round cannot stand in the matrix.
        knows_text = any(isinstance(each, str) for each in known)
        is_empty_text = knows_text and np.isnan(_numbers(frame.column(place))[0]).all()
        if not (is_empty_text or has_long_integers(known)):
            return None
    without_gaps = [each for each in known if each is not None and each == each]
    categories = tuple(dict.fromkeys([*(shown or ()), *without_gaps]))
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"The column {name!r} has {len(categories):,} categories; the limit is "
            f"{MAX_CATEGORIES:,}. Is it an id?"
        )
    return categories or None


def has_long_integers(values: Sequence[Any]) -> bool:
    """Whether a float would round any of these."""
    return any(isinstance(each, int) and abs(each) >= FLOAT_EXACT for each in values)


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
    are_numbers = all(isinstance(value, Real | np.bool_ | Decimal) for value in distinct)
    return None if are_numbers else sorted(distinct, key=str)


class UnreadableCell(InputError, TypeError):
    """scikit-learn's conventions call this a TypeError."""


def _numbers(column: Any) -> tuple[Floats, list[int]]:
    """A column as numbers, and the rows that hold none. Text may spell one, a Boolean or a gap."""
    if column.dtype.kind not in "mMc":
        with suppress(TypeError, ValueError):
            return np.asarray(column, dtype=np.float64), []
    booleans, numbers, odd_rows = Labels([False, True]), np.empty(len(column)), []
    cells = column.tolist() if column.dtype.kind == "O" else map(str, column)
    for row, cell in enumerate(cells):
        try:
            numbers[row] = cell
        except (TypeError, ValueError):
            code = booleans.code(cell)
            numbers[row] = code if code >= 0 else np.nan
            if code == NO_MATCH:
                odd_rows.append(row)
    return numbers, odd_rows


def _known_of_a_number(known: Range | frozenset[Any] | None) -> Known:
    """What a cell says, checked for a column of numbers."""
    if known is None:
        raise InputError("is not a number, nor a range such as '<0.3' or '40-49'.")
    if isinstance(known, Range):
        if known.step is not None:
            raise InputError("has a step. Pass its ends alone, or the set of its numbers.")
        return known
    numbers, _ = _numbers(np.fromiter(known, dtype=object))
    if np.isnan(numbers).any():
        raise InputError("must list only numbers.")
    return frozenset(numbers.tolist())
