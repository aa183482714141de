"""A table's gaps one by one: where each came from, what was done with it, and what it costs."""

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.missing.expected.spread import value_of_fetching
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.missing.frames.gaps import Reading, Unknown
from hiddenwood_adapters.missing.predictors.base import Predictor


def gap_report(predictor: Predictor, reading: Reading) -> pd.DataFrame:
    columns, frame = reading.columns, reading.frame
    strays = np.zeros(reading.unknown.shape, dtype=bool)
    values = columns.encode(frame, reading.places, {}, strays)
    given = np.isnan(values)
    predictor.density.variables.settle(values)
    gaps, kept = np.isnan(values), np.zeros(given.shape, dtype=bool)
    for own, rows in predictor.by_unknown(values, reading.unknown):
        kept[np.ix_(rows, np.array(own.kept, dtype=np.intp))] = True
    row, column = np.nonzero(given | gaps)
    causes = {"unseen": strays, "absent": reading.absent(), "missing": given}
    value = np.full(len(row), None)
    for own_column in np.flatnonzero(strays.any(axis=0)).tolist():
        chosen = (column == own_column) & strays[row, column]
        value[chosen] = reading.cells(frame, own_column)[row[chosen]]
    return pd.DataFrame(
        {
            "row": row,
            "column": np.fromiter(columns.names, dtype=object)[column],
            "cause": np.select([each[row, column] for each in causes.values()], [*causes], "block"),
            "value": pd.Series(value, dtype=object),
            "filled": ~(kept & gaps)[row, column],
        }
    )


def rank_missing(
    predictor: Predictor, X: Table, n_jobs: int | None, unknown: Unknown
) -> pd.DataFrame:
    def removed(own: Predictor, values: Floats) -> Floats:
        least = np.isnan(values) * np.finfo(float).tiny
        variance = value_of_fetching(own.expectation, own.rows(values))
        return np.maximum(variance / (1 + own.is_binary), least)  # two chances are one number

    columns, index = predictor.columns, X.index if isinstance(X, pd.DataFrame) else None
    ranked = pd.DataFrame(predictor.map(removed, X, n_jobs, unknown), index, list(columns.names))
    return ranked.reindex(columns=columns.inputs, fill_value=0.0)
