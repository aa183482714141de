"""Noticing a number, such as -999, that stood for a gap in training and that the model has lost.

XGBoost's `missing` belongs to a wrapper or a matrix. Its boosters and its files do not record it.
"""

import numpy as np

from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.forests.imported import Imported
from hiddenwood_adapters.missing.forests.importers import Unwrapped, library_of
from hiddenwood_adapters.missing.forests.preprocessing import own_predictions, with_codes
from hiddenwood_adapters.missing.frames.frame import Frame

_USUAL_MARKERS = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (-1, 1)]


def check_no_lost_marker(model: Unwrapped, imported: Imported, frame: Frame) -> None:
    """Refuse a column that has a usual marker in place of the gaps which the trees were given."""
    if library_of(model.model) != "xgboost" or model.interface.gap_marker is not None:
        return
    for place in range(frame.n_columns):
        marker = _outlying_marker(frame, place)
        if marker is not None and _was_a_gap(model, imported, frame, place, marker):
            name = place if frame.names is None else frame.names[place]
            raise InputError(
                f"The model seems to have been trained with gaps in {name!r}. The table has none "
                f"there, but has {marker}, and XGBoost's boosters do not record what stood for a "
                f"gap. Pass missing={marker} or --missing {marker}; or nan, if it is a real value."
            )


def _outlying_marker(frame: Frame, place: int) -> int | None:
    """A usual marker that lies well apart from all other values of a column without gaps."""
    column = frame.column(place)
    if column.dtype.kind not in "iuf" or np.isnan(column).any():
        return None
    for end in (float(column.min()), float(column.max())):
        if end not in _USUAL_MARKERS:
            continue
        distances = np.abs(column[column != end].astype(np.float64) - end)
        if len(distances) and distances.min() > abs(end) / 10:
            return int(end)
    return None


def _was_a_gap(model: Unwrapped, imported: Imported, frame: Frame, place: int, marker: int) -> bool:
    """Either a split learned its default branch, or the table averages to its targets only so."""
    if imported.mean_target is None:
        return place in imported.with_learned_defaults
    given = frame.to_pandas()
    masked = given.copy()
    masked.isetitem(place, given.iloc[:, place].mask(frame.column(place) == marker))
    means = (own_predictions(model, with_codes(model, t)).mean(axis=0) for t in (masked, given))
    as_gap, as_number = (np.linalg.norm(mean - imported.mean_target) for mean in means)
    return bool(as_gap < as_number)
