"""The columns that a pipeline drops, such as ids and dates, found by trying it on changed tables.

Such a column may hold anything or be absent, and the density neither learns nor saves it. Columns
are given by their places in the table.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import clone

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.forests.calling import ModelFailure, calling, transformed
from hiddenwood_adapters.missing.forests.source_model import SourceModel, is_frozen, split_pipeline
from hiddenwood_adapters.missing.frames.frame import Frame

# The training rows that a pipeline is tried on. They take hardly longer than one row does.
PROBED_ROWS = 256
# In a test of many columns at once, nearly every column that matters shows in so many rows.
_ROWS_A_COLUMN = 3


def unused_by(steps: Sequence[Any], frame: Frame, among: Sequence[int] | None = None) -> list[int]:
    """The columns whose cells can be shuffled, emptied or made unreadable without any effect."""
    rows = pd.DataFrame(_without_gaps(frame, _probed_rows(frame)))

    def features(changed: dict[int, Any]) -> pd.DataFrame | None:
        """What the steps make of the rows with some columns replaced; None if they fail."""
        table = rows.copy()
        for place, cells in changed.items():
            table.isetitem(place, cells)
        try:
            found = transformed(steps, table if frame.names else table.to_numpy(copy=True))
        except InputError:
            return None
        return Frame(found.toarray() if hasattr(found, "toarray") else found).to_pandas()

    usual = features({})
    if usual is None:
        return []
    usual_numbers = _numbers_in(usual)

    def not_seen_to_matter(places: Sequence[int]) -> list[int]:
        """A quick first test of many columns in one call. Each is changed in rows of its own."""
        every_row = np.arange(len(rows))
        # Each row belongs to one column, which takes the previous row's cell there.
        owner = every_row % max(len(places), 1)
        changed = {
            place: rows.iloc[:, place].array.take(every_row - (owner == turn))
            for turn, place in enumerate(places)
        }
        numbers = _numbers_in(features(changed))
        if numbers.shape != usual_numbers.shape or len(numbers) != len(rows):
            return list(places)
        differs = ~np.isclose(numbers, usual_numbers, equal_nan=True).all(axis=1)
        return np.delete(places, owner[differs]).tolist()  # type: ignore[no-any-return]

    def is_unused(place: int) -> bool:
        column = rows.iloc[:, place]
        others = [np.roll(column.array, 1), column.mask(np.ones(len(rows), dtype=bool)).array]
        if column.dtype.kind not in "mM":  # A step may drop dates because of their dtype.
            others.append(np.full(len(rows), _Unreadable()))
        return all(usual.equals(features({place: cells})) for cells in others)

    places = range(frame.n_columns) if among is None else among
    calls = batches(len(places), len(rows) // _ROWS_A_COLUMN)
    unused = [
        each for part in calls for each in not_seen_to_matter(places[part]) if is_unused(each)
    ]
    return unused if len(unused) < frame.n_columns else []


def unused_in_training(estimator: Any, frame: Frame, y: Any) -> list[int]:
    """The columns that an unfitted pipeline will drop, found by fitting its steps alone."""
    if is_frozen(estimator):
        steps, _ = split_pipeline(estimator)
    else:
        steps, _ = split_pipeline(getattr(estimator, "estimator", estimator))  # That of a search.
        steps, rows = clone(steps), _probed_rows(frame)
        try:
            with calling(estimator):
                table = _without_gaps(frame, rows) if steps else None
                for step in steps:
                    table = step.fit_transform(table, y[rows])
        except ModelFailure:  # The real fit will say what is wrong, if anything is.
            return []
    return unused_by(steps, frame) if steps else []


def unused_inside(model: SourceModel, frame: Frame) -> list[int]:
    """The columns of text or dates that a pipeline inside a scikit-learn meta-estimator drops."""
    places = [p for p in range(frame.n_columns) if frame.column(p).dtype.kind not in "biuf"]
    if not (places and type(model.estimator).__module__.startswith("sklearn")):
        return []
    as_step = SimpleNamespace(transform=lambda table: np.column_stack([model.model.predict(table)]))
    return unused_by([as_step], frame, places)


def _numbers_in(table: pd.DataFrame | None) -> Floats:
    """The numeric columns of a table; an empty array for None."""
    numbers = pd.DataFrame(table).select_dtypes(["number", "bool"], "timedelta")
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def _probed_rows(frame: Frame) -> Ints:
    """Rows from all over the table, which may be sorted."""
    return np.linspace(0, frame.n_rows - 1, min(frame.n_rows, PROBED_ROWS), dtype=int)


def _without_gaps(frame: Frame, rows: Ints) -> Any:
    """Some rows as a pandas table or an array, with each gap filled by its column's first value."""
    table = frame.take(rows).to_pandas()
    for place, is_known in enumerate(table.notna().to_numpy().T):
        sources = np.where(is_known, np.arange(len(is_known)), is_known.argmax())
        table.isetitem(place, table.iloc[:, place].array.take(sources))
    # A copy joins the columns in blocks again, or a step would go through them one by one.
    return table.copy() if frame.names else table.to_numpy()


class _Unreadable:
    """A cell that makes any step fail that looks at it."""

    def _fail(self, *_: object) -> NoReturn:
        raise RuntimeError("this cell was read")  # pandas would swallow a TypeError.

    __eq__ = __hash__ = __str__ = __bool__ = _fail
