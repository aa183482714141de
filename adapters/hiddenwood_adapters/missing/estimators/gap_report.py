"""A table's gaps one by one: where each came from, and what was done with it."""

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.frames.matching import MatchedTable
from hiddenwood_adapters.missing.frames.partly_known import PartlyKnown, cells_of
from hiddenwood_adapters.missing.predictors.base import Predictor


def gap_report(predictor: Predictor, table: MatchedTable) -> pd.DataFrame:
    """See `ExpectedModel.gap_report`."""
    partly: PartlyKnown = {}
    values, unseen = table.columns.encode(table.frame, table.places, partly)
    is_partial = cells_of(partly, values.shape)
    is_missing, is_unseen = np.isnan(values), np.zeros(values.shape, dtype=bool)
    for column, rows in unseen.items():
        is_unseen[:, column] = rows
    # A gap in a one-hot block counts as filled in if the rest of the block decides it.
    predictor.density.variables.settle(values)
    predictor.mark_unknown(values, table.unknown)
    is_filled = is_missing & (predictor.filled(values) | is_partial | ~np.isnan(values))

    cells = row, own_column = np.nonzero(is_missing | is_unseen)
    value = np.full(len(row), None)
    has_value = is_unseen | is_partial
    for column in np.flatnonzero(has_value.any(axis=0)).tolist():
        given = table.frame.cells(table.places[column])
        value[(own_column == column) & has_value[cells]] = given[has_value[:, column]]
    return pd.DataFrame(
        {
            "row": row,
            "column": np.fromiter(table.columns.names, dtype=object)[own_column],
            "cause": np.select(
                [is_unseen[cells], is_partial[cells], table.absent()[cells]],
                ["unseen", "partial", "absent"],
                "missing",
            ),
            "value": pd.Series(value, dtype=object),
            "filled": is_filled[cells],
        }
    )
