"""Refusing a training table that ends in a row of totals, as a spreadsheet's often does."""

import numpy as np

from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.rows import refusal_at

_LABELS = ("total", "totals", "grand total", "sum")
# Up to this many blank rows at the end are skipped. A row of sums without a label is also refused
# only if this many rows precede it, since a few numbers, such as 1, 2, 3, 6, can add up by chance.
_FEW_ROWS = 10
_ROUNDING = 1e-3  # of a sum, which a sheet may show to only four digits


def check_no_totals(frame: Frame) -> None:
    """Raise an `InputError` if most numbers in the last row are the sums of their columns.

    If it has a label such as "Total", one sum is enough.
    """
    start = max(frame.n_rows - 1 - _FEW_ROWS, 0)
    tail = frame.rows(slice(start, frame.n_rows)).to_pandas()
    not_blank = np.flatnonzero(tail.notna().any(axis=1))
    if not len(not_blank) or start + not_blank[-1] < 2:
        return
    last, row = tail.iloc[not_blank[-1]], start + int(not_blank[-1])
    is_number = [dtype.kind in "iuf" for dtype in tail.dtypes]
    with_numbers = np.flatnonzero(last.notna().to_numpy() & is_number).tolist()
    n_sums = sum(_is_sum_of_those_above(frame, place, row) for place in with_numbers)
    texts = [cell.strip(" :").lower() for cell in (last.name, *last) if isinstance(cell, str)]
    is_labelled = any(text in _LABELS for text in texts)
    if (is_labelled and n_sums) or (row >= _FEW_ROWS and 2 * n_sums > len(with_numbers)):
        raise refusal_at(
            frame.native,
            row,
            "This row holds the totals of the rows above it, and would be learned as a case of its "
            "own. Delete it.",
        )


def _is_sum_of_those_above(frame: Frame, place: int, row: int) -> bool:
    column = frame.column(place)
    if column.dtype.kind not in "iuf":
        return False
    above = np.nan_to_num(column[:row].astype(np.float64), posinf=0, neginf=0)
    # A column of 1s and -1s often adds up to 0, or to one of its own values, by chance.
    is_ordinary = column[row] == 0 or column[row] in above
    return not is_ordinary and bool(np.isclose(column[row], above.sum(), rtol=_ROUNDING, atol=0))
