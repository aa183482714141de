"""Values that training did not show. Each gets the model's own answer, or is refused."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.labels import FLOAT_EXACT, refusal_at
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.predictors.base import Predictor

AnyPredictor = TypeVar("AnyPredictor", bound=Predictor)


def read(predictor: AnyPredictor, frame: Frame) -> tuple[AnyPredictor, Floats]:
    """As `encoded`, for a whole table, whose names are checked first."""
    predictor.columns.check_frame(frame)
    return encoded(predictor, frame, predictor.columns.match(frame))


def encoded(
    predictor: AnyPredictor, frame: Frame, places: Sequence[int | None], *, strict: bool = False
) -> tuple[AnyPredictor, Floats]:
    """A predictor that follows the table's unseen values, and the table's settled matrix."""
    columns = predictor.columns
    values, unseen = columns.encode(frame, places)
    for column, is_unseen in unseen.items():
        place, rows = places[column], np.flatnonzero(is_unseen)
        assert place is not None
        cells = np.asarray(frame.column(place), dtype=object)
        if strict:
            raise refusal_at(
                frame.native, int(rows[0]), _not_shown(columns, column, cells[rows[0]])
            )
        for row in rows.tolist() if columns.categories[column] else ():
            if fault := _no_category(cells[row]):
                reason = f"{cells[row]!r:.60}, in {columns.names[column]!r}, {fault}"
                raise refusal_at(frame.native, row, reason)
        if column in columns.others:
            is_whole = values[rows, column] % 1 == 0
            values[rows[is_whole], column] = columns.others[column]
            rows = rows[~is_whole]
        if not len(rows):
            continue
        categories = columns.categories[column]
        new, position = _distinct(cells[rows] if categories else values[rows, column])
        try:
            predictor = predictor.following(column, new)
        except InputError as error:
            first, cause = _first_refused(predictor, column, new, error)
            row = int(rows[np.argmax(position == first)])
            reason = (
                f"{_not_shown(columns, column, cells[row])} {cause.reason.rstrip('.')}. To have it "
                "filled in, pass a missing value in its place."
            )
            raise refusal_at(frame.native, row, reason) from cause
        if categories:
            values[rows, column] = len(categories) + position
    if predictor.density.variables.blocks:
        predictor.density.variables.settle(values)
    return predictor, values


def _no_category(cell: Any) -> str | None:
    """Why an unseen cell may be a known category that was changed on its way here."""
    if isinstance(cell, float) and FLOAT_EXACT <= abs(cell) < np.inf:
        return "is a float that has lost an id's last digits. Pass integers, or text."
    if not isinstance(cell, Hashable):
        return "is a container. Pass the category itself, or its text."
    return None


def _distinct(cells: Any) -> tuple[list[Any], Ints]:
    """In the order of their first rows, and the position of each cell among them."""
    texts = np.array([repr(cell) for cell in cells.tolist()], dtype=object)
    firsts, position = np.unique(texts, return_index=True, return_inverse=True)[1:]
    return cells[np.sort(firsts)].tolist(), firsts.argsort().argsort()[position]


def _first_refused(
    predictor: Predictor, column: int, new: Sequence[Any], error: InputError
) -> tuple[int, InputError]:
    """By bisection, among values that were refused together with this `error`."""
    start, stop = 0, len(new)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            predictor.following(column, new[start:middle])
            start = middle
        except InputError as narrower:
            stop, error = middle, narrower
    return start, error


def _not_shown(columns: Columns, column: int, value: Any) -> str:
    name, unnamed = columns.names[column], columns.unnamed.get(column)
    hidden = set(unnamed.places if unnamed else ())
    known = [each for at, each in enumerate(columns.categories[column] or ()) if at not in hidden]
    if not known:
        return f"Training did not show {value!r:.60} in {name!r}."
    return unknown_name(f"category of {name!r} called", str(value)[:60], known).reason
