"""`gap_report`: each gap of a table, where it came from, and what was done with it."""

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.estimators.predictor import Predictor
from hiddenwood_adapters.missing.frames.gaps import Reading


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
