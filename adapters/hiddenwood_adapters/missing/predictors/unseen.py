"""Encoding rows that may hold values which training did not show.

An unseen value is never taken for a gap. It gets the model's own answer, in one of two ways. If the
model is known to answer all unseen values of a column alike, it becomes the one that stands for
them (`Columns.others`). Otherwise the predictor is extended by it. If that fails, it is refused.
"""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.labels import FLOAT_EXACT
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.partly_known import PartlyKnown
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.rows import refusal_at

AnyPredictor = TypeVar("AnyPredictor", bound=Predictor)


def read(predictor: AnyPredictor, frame: Frame) -> tuple[AnyPredictor, Floats]:
    """As `encoded`, for a whole table, whose names are checked first."""
    predictor.columns.check_frame(frame)
    return encoded(predictor, frame, predictor.columns.match(frame))


def encoded(
    predictor: AnyPredictor,
    frame: Frame,
    places: Sequence[int | None],
    partly: PartlyKnown | None = None,
    *,
    strict: bool = False,
) -> tuple[AnyPredictor, Floats]:
    """A predictor that answers for the table's unseen values, and the table's matrix.

    `places` has the position in `frame` of each of the predictor's columns, or None if it is
    absent. `partly` is as for `Columns.encode`. With `strict`, every unseen value is refused.
    """
    columns = predictor.columns
    values, unseen = columns.encode(frame, places, partly)
    for column, is_unseen in unseen.items():
        cells, rows = frame.cells(places[column]), np.flatnonzero(is_unseen)
        n_categories = columns.n_categories(column)
        if strict:
            raise refusal_at(
                frame.native, int(rows[0]), _not_shown(columns, column, cells[rows[0]])
            )
        for row in rows.tolist() if n_categories else ():
            if fault := _fault_of(cells[row]):
                reason = f"{cells[row]!r:.60}, in {columns.names[column]!r}, {fault}"
                raise refusal_at(frame.native, row, reason)
        if column in columns.others:  # A fraction is no code, and may have another answer.
            is_whole = values[rows, column] % 1 == 0
            values[rows[is_whole], column] = columns.others[column]
            rows = rows[~is_whole]
        if not len(rows):
            continue
        new, position = _distinct(cells[rows] if n_categories else values[rows, column])
        try:
            predictor = predictor.with_unseen(column, new)
        except InputError as error:
            first, cause = _first_refused(predictor, column, new, error)
            row = int(rows[np.argmax(position == first)])
            reason = (
                f"{_not_shown(columns, column, cells[row])} {cause.reason.rstrip('.')}. To have it "
                "filled in, pass a missing value in its place."
            )
            raise refusal_at(frame.native, row, reason) from cause
        if n_categories:
            values[rows, column] = n_categories + position
    if predictor.density.variables.blocks:
        predictor.density.variables.settle(values)
    return predictor, values


def _fault_of(cell: Any) -> str | None:
    """Why a cell cannot be taken for a new category, if it cannot."""
    if isinstance(cell, float) and FLOAT_EXACT <= abs(cell) < np.inf:
        return "is a float that has lost an id's last digits. Pass integers, or text."
    if not isinstance(cell, Hashable):
        return "is a container. Pass the category itself, or its text."
    return None


def _distinct(cells: Any) -> tuple[list[Any], Ints]:
    """The distinct cells in the order in which they first occur, and each cell's position there.

    They are compared by their `repr`, since 1, 1.0 and True are equal, but not to an encoder.
    """
    by_text = {repr(cell): cell for cell in cells.tolist()}
    position = {text: place for place, text in enumerate(by_text)}
    return list(by_text.values()), np.array([position[repr(cell)] for cell in cells.tolist()])


def _first_refused(
    predictor: Predictor, column: int, new: Sequence[Any], error: InputError
) -> tuple[int, InputError]:
    """By bisection, the position of the first of the `new` values that is refused, and why."""
    start, stop = 0, len(new)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            predictor.with_unseen(column, new[start:middle])
            start = middle
        except InputError as narrower:
            stop, error = middle, narrower
    return start, error


def _not_shown(columns: Columns, column: int, value: Any) -> str:
    """The start of a refusal, with the nearest known category if there is one."""
    name, unnamed = columns.names[column], columns.unnamed.get(column)
    hidden = set(unnamed.places if unnamed else ())
    known = [each for at, each in enumerate(columns.categories[column] or ()) if at not in hidden]
    if not known:
        return f"Training did not show {value!r:.60} in {name!r}."
    return unknown_name(f"category of {name!r} called", str(value)[:60], known).reason
