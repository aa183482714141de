"""A table's gaps one by one: where each came from, and what was done with it."""

import numpy as np
import pandas as pd

from hiddenwood.missing.batching import by_groups
from hiddenwood_adapters.missing.frames.gaps import Reading
from hiddenwood_adapters.missing.predictors.base import Predictor


def gap_report(predictor: Predictor, reading: Reading) -> pd.DataFrame:
    columns, frame = reading.columns, reading.frame
    values, unseen = columns.encode(frame, reading.places)
    is_missing, is_unseen = np.isnan(values), np.zeros(values.shape, dtype=bool)
    cells = {}
    for own, rows in unseen.items():
        is_unseen[:, own], cells[own] = rows, reading.cells(frame, own)
    predictor.density.variables.settle(values)
    is_left = is_unseen.copy()
    groups, variant_of = predictor.by_unknown(values, reading.unknown)
    is_left |= (
        is_missing
        & np.isnan(values)
        & ~by_groups(lambda group, rows: variant_of(group).filled(values[rows]), groups)
    )
    row, column = np.nonzero(is_missing | is_unseen)
    value = np.full(len(row), None)
    for own in unseen:
        chosen = (column == own) & is_unseen[row, column]
        value[chosen] = cells[own][row[chosen]]
    causes = is_unseen[row, column], reading.absent()[row, column]
    return pd.DataFrame(
        {
            "row": row,
            "column": np.fromiter(columns.names, dtype=object)[column],
            "cause": np.select(causes, ["unseen", "absent"], "missing"),
            "value": pd.Series(value, dtype=object),
            "filled": ~is_left[row, column],
        }
    )
