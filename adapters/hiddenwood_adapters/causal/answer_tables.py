"""Checking the answers that an oracle or a table gives: numbers, or probabilities of states."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiddenwood.arrays import DRIFT, SUM_ROUNDING, Bools, Floats
from hiddenwood.errors import InputError, listing

_LEAST_SLACK = 1e-4  # in a sum. It allows for probabilities that are printed with five decimals.
# A row that shows at most so many decimals gets more slack. Fewer than three, as in 0.25 and 0.75,
# earn no further slack, since such a row is likelier exact than rounded.
_COARSE_DECIMALS = (4, 3)


class Answers(NamedTuple):
    """An oracle's reply as an array, with which rows are usable and why the others are not."""

    values: Floats  # (rows, target states); for a numeric outcome, (rows, 1)
    usable: Bools  # (rows,)
    fault: str  # what is wrong with the first row that is not usable


def read_numbers(values: Any, n_rows: int) -> Answers:
    """The answers of a numeric outcome, from an array with one cell for each row."""
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"Expected {n_rows} numbers; got shape {values.shape}.")
    numbers = as_numbers(values.ravel())
    usable = np.abs(numbers) < 1e300  # The difference of two larger numbers could overflow.
    fault = f"{listing(values.ravel()[~usable][:1])} is no finite number"
    return Answers(numbers[:, None], usable, fault)


def read_probabilities(values: Any, tolerance: float) -> Answers:
    """An array (rows, states) whose rows must sum to 1, up to what rounding explains.

    Each probability may also be off by the `tolerance`. Usable rows are scaled to sum to 1.
    """
    numbers = pd.to_numeric(values.ravel(), errors="coerce")
    probabilities = np.array(numbers, dtype=np.float64).reshape(values.shape)
    with np.errstate(invalid="ignore"):
        totals = probabilities.sum(axis=1)
        slack = np.maximum(_rounding_slack(probabilities), values.shape[1] * tolerance)
        is_negative = probabilities.min(axis=1) < -DRIFT
        usable = (np.abs(totals - 1) <= slack) & ~is_negative
    fault = ""
    if not usable.all():
        row = usable.argmin()
        if not np.isfinite(totals[row]):
            reason = "holds NaN, or something else that is no finite number"
        elif is_negative[row]:
            reason = "holds a negative probability"
        else:
            reason = f"does not sum to 1 but to {totals[row]:.6g}"
        fault = f"{values[row].tolist()} {reason}"
    # Exact answers keep their bits, so that a log that is read back gives the same model.
    is_off = usable & (np.abs(totals - 1) > SUM_ROUNDING)
    probabilities[is_off] /= totals[is_off, None]
    return Answers(probabilities, usable, fault)


def _rounding_slack(probabilities: Floats) -> Floats:
    """How far the sum of each row may be from 1, given the number of decimals that it shows."""
    slack = np.full(len(probabilities), _LEAST_SLACK)
    for decimals in _COARSE_DECIMALS:
        # Each entry is off by up to half of its last decimal, and by the error of a float32.
        is_rounded = (np.abs(probabilities - probabilities.round(decimals)) < 1e-7).all(axis=1)
        slack[is_rounded] = probabilities.shape[1] * 0.501 * 10.0**-decimals
    return slack


def as_numbers(values: Any) -> Floats:
    """A column as floats, with NaN for a cell that is no number."""
    if getattr(values, "dtype", None) in (np.float64, np.int64):
        return np.asarray(values, dtype=float)
    return np.array([*map(_as_number, values)], dtype=float)


def _as_number(value: Any) -> float:
    try:
        return float(value)  # pandas' own parser can be off in the last digit.
    except (TypeError, ValueError, OverflowError):
        return np.nan
