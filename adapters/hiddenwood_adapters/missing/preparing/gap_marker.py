"""Noticing a number, such as -999, that stood for a gap in training and that the model has lost.

XGBoost's `missing` belongs to a wrapper or a matrix. Its boosters and its files do not record it.
"""

import numpy as np

from hiddenwood.errors import InputError
from hiddenwood.missing.density.quantiles import SMALLEST_GROUP
from hiddenwood_adapters.missing.forests.calling import own_predictions, with_codes
from hiddenwood_adapters.missing.forests.imported import ImportedModel
from hiddenwood_adapters.missing.forests.source_model import SourceModel, library_of
from hiddenwood_adapters.missing.frames.frame import Frame

# They are -99, 99, -999, 999 and so on.
_USUAL_MARKERS = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (-1, 1)]
# A column with fewer distinct values may hold codes, among which a distant one is nothing special.
_FEWEST_VALUES = 10


def check_no_lost_marker(model: SourceModel, imported: ImportedModel, frame: Frame) -> None:
    """Refuse a column that has a marker in place of the gaps which the trees were given."""
    if library_of(model.model) != "xgboost" or model.interface.gap_marker is not None:
        return
    for place in range(frame.n_columns):
        marker = _outlying_marker(frame, place)
        if marker is not None and _was_a_gap(model, imported, frame, place, marker):
            name, shown = frame.keys[place], f"{marker:.10g}"
            raise InputError(
                f"The model seems to have been trained with missing values in {name!r}. The table "
                f"has none there, but has {shown}, and XGBoost's boosters do not record what stood "
                f"for one. Pass missing={shown} or --missing {shown}; or nan, if it is a value."
            )


def _outlying_marker(frame: Frame, place: int) -> float | None:
    """The least or greatest value of a column without gaps, if it lies apart from all others."""
    column = frame.column(place)
    if column.dtype.kind not in "iuf" or not np.isfinite(column).all():
        return None
    values, counts = np.unique(column.astype(np.float64), return_counts=True)
    for end, others in ((0, values[1:]), (-1, values[:-1])) if len(values) > 1 else ():
        marker = float(values[end])
        distance = np.abs(others - marker).min()
        if marker in _USUAL_MARKERS and distance > abs(marker) / 10:
            return marker
        # Any other number must be frequent to look like a marker.
        is_frequent = counts[end] >= SMALLEST_GROUP and len(others) >= _FEWEST_VALUES
        if is_frequent and distance > column[column != marker].std():
            return marker
    return None


def _was_a_gap(
    model: SourceModel, imported: ImportedModel, frame: Frame, place: int, marker: float
) -> bool:
    """Whether the trees show that they were trained with gaps where the table has the marker.

    Either a split on the column has learned its default branch, or the predictions average to the
    training targets' mean only if the marker is read as a gap.
    """
    if marker not in _USUAL_MARKERS and not model.interface.is_bare:
        return False  # A wrapper that was trained here knows its own marker.
    if imported.mean_target is None or marker not in _USUAL_MARKERS:
        return place in imported.with_learned_defaults
    given = frame.to_pandas()
    masked = given.copy()
    masked.isetitem(place, given.iloc[:, place].mask(frame.column(place) == marker))
    as_gap, as_number = (own_predictions(model, with_codes(model, t)) for t in (masked, given))
    return imported.is_nearer_its_mean(as_gap, as_number)
