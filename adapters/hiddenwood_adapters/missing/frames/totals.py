"""Refusing a training table that ends in a row of totals, as a spreadsheet's often does."""

from typing import Any

import numpy as np

from hiddenwood_adapters.labels import refusal_at
from hiddenwood_adapters.missing.frames.frame import Frame

_LABELS = ("total", "totals", "grand total", "sum")
_FEWEST_ROWS = 10  # above an unlabelled row. Among fewer, such as 1, 2, 3 and 6, chance gives sums
_MOST_BLANK_ROWS = 10  # below it
_ROUNDING = 1e-3  # of a sum, as a sheet shows it


def check_no_totals(frame: Frame) -> None:
    """The last row is one of totals if it says so, or if most of its numbers are column sums."""
    n_rows = frame.n_rows
    while n_rows and _last_row(frame, n_rows).isna().all(axis=None):
        n_rows -= 1
        if n_rows < frame.n_rows - _MOST_BLANK_ROWS:
            return
    frame = frame.rows(slice(0, n_rows))
    if frame.n_rows < 3:
        return
    last = _last_row(frame, n_rows)
    numeric = [place for place, dtype in enumerate(last.dtypes) if dtype.kind in "iuf"]
    has_value = last.notna().to_numpy()[0]
    filled = [place for place in numeric if has_value[place]]
    n_sums = sum(_ends_in_its_sum(frame, place) for place in filled)
    is_labelled = any(_is_label(cell) for cell in (last.index[0], *last.iloc[0]))
    is_unmistakable = frame.n_rows > _FEWEST_ROWS and 2 * n_sums > len(filled)
    if is_unmistakable or (is_labelled and n_sums):
        raise refusal_at(
            frame.native,
            frame.n_rows - 1,
            "This row holds the totals of the rows above it, and would be learned as a case of its "
            "own. Delete it.",
        )


def _last_row(frame: Frame, n_rows: int) -> Any:
    return frame.rows(slice(n_rows - 1, n_rows)).to_pandas()


def _is_label(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip(" :").lower() in _LABELS


def _ends_in_its_sum(frame: Frame, place: int) -> bool:
    if (column := frame.column(place)).dtype.kind not in "iuf":
        return False
    above, last = np.nan_to_num(column[:-1].astype(np.float64), posinf=0, neginf=0), column[-1]
    is_a_sum = last != 0 and last not in above  # a sum of signs often equals one of them
    return bool(is_a_sum and np.isclose(last, above.sum(), rtol=_ROUNDING, atol=0))
