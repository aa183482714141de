"""A labelled table's targets and weights, brought into the order of its rows."""

from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.rows import aligned


def split_target(frame: Frame, y: Any) -> tuple[Frame, Any]:
    """The table without its target, and the target. `y` has a value a row, or names a column."""
    check_no_totals(frame)
    shape = np.asarray(y).shape
    if not shape:
        table = frame.to_pandas()
        if y not in table:
            raise unknown_name("column", y, table.columns)
        return Frame(table.drop(columns=[y])), table[y]
    if shape[0] != frame.n_rows:
        raise InputError(f"X has {frame.n_rows} rows, but y has {shape[0]}.")
    return frame, aligned(y, frame.native, "y")


def checked_weights(sample_weight: Any, frame: Frame) -> Floats:
    """(rows,): the weights; all 1 if none are given."""
    if sample_weight is None:
        return np.ones(frame.n_rows)
    weights = np.asarray(aligned(sample_weight, frame.native, "sample_weight"), dtype=np.float64)
    if weights.shape != (frame.n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            f"sample_weight must hold {frame.n_rows} finite numbers, none of them negative."
        )
    if not weights.any():
        raise InputError(
            "Every sample_weight is zero. At least one weight must be a non-zero number."
        )
    return weights
