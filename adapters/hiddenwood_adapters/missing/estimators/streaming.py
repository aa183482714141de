"""Predicting a file that may be larger than memory."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.files.atomic import PathLike, check_distinct
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import Chunk, TableFile, as_file, read_chunks
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.missing.estimators.model import ExpectedModel, as_expected

_CELLS_A_CHUNK = 2**19


def predict_file(
    model: ExpectedModel,
    table: TableFile | PathLike,
    output: PathLike,
    *,
    interval: float | None = None,
) -> int:
    """Predict each row of a table's file, however large, a chunk at a time. Returns their number.

    Parameters
    ----------
    model : ExpectedModel, or a fitted ExpectedRegressor or ExpectedClassifier
    table : path or TableFile
    output : path
        A table file, as for `write_table`. It gets the rows in order, with every column that the
        model does not take, then ``prediction`` and, for a classifier, a ``P(class)`` for each.
    interval : float, optional
        Adds the ``low`` and ``high`` bounds of `predict_interval` at this level.
    """
    model, file = as_expected(model), as_file(table)
    if file is None:
        raise InputError(f"Expected a path or a TableFile; got a {type(table).__name__}.")
    check_distinct(output, file.source)
    columns, n_rows = model.predictor_.columns, 0
    names = list(map(str, columns.names))
    states = {name: own for name, own in zip(names, columns.categories, strict=True) if own}

    def predicted() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        taken = names if columns.named else None
        for chunk in read_chunks(file, states, _CELLS_A_CHUNK, columns=taken):
            with naming(file.source):
                frame = _predictions(model, chunk, set(taken or chunk.cells), interval)
            n_rows += len(frame)
            yield frame

    write_table(predicted(), output)
    return n_rows


def _predictions(
    model: ExpectedModel, chunk: Chunk, taken: Collection[str], level: float | None
) -> pd.DataFrame:
    rows = chunk.values if chunk.values.shape[1] else chunk.cells
    if hasattr(model, "classes_"):
        outputs, names = model.predict_proba(rows), [f"P({each})" for each in model.classes_]
        added = {"prediction": model.classes_[model.predictor_.origin.choose(outputs)]}
    else:
        outputs, added = np.column_stack([model.predict(rows)]), {}
        names = (
            ["prediction"]
            if outputs.shape[1] == 1
            else [f"prediction {i}" for i in range(outputs.shape[1])]
        )
    added |= dict(zip(names, outputs.T, strict=True))
    if level is not None:
        for end, bounds in zip(
            ("low", "high"), model.predict_interval(rows, level=level), strict=True
        ):
            added |= {
                f"{name} {end}": own
                for name, own in zip(names, bounds.reshape(outputs.shape).T, strict=True)
            }
    frame = chunk.kept([name for name in chunk.cells if name not in taken])
    for name, values in added.items():
        while name in frame:
            name += "_"
        frame[name] = values
    return frame
