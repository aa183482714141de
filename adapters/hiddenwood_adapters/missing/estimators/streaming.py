"""Table files on either side of a model: its training rows, and its streamed predictions."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import unknown_name
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import Chunk, Dialect, read_by_line, read_chunks
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.labels import GAP_SPELLINGS
from hiddenwood_adapters.missing.estimators.model import ExpectedModel

_CELLS_A_CHUNK = 2**19


def read_for_model(
    model: Any, path: PathLike, dialect: Dialect, drop: Collection[str] = ()
) -> pd.DataFrame:
    """A table in which a category that the model knows, even "NA", is not taken for a gap."""
    from hiddenwood_adapters.missing.forests.importers import import_any
    from hiddenwood_adapters.missing.forests.preprocessing import matching_names

    table, imported = read_by_line(path, dialect), import_any(model).imported
    names = matching_names(imported.names or (), list(table.columns))
    if names and None not in names:
        texts = {
            place: sorted(table[name].dropna().unique(), key=str)
            for place, name in enumerate(names)
            if table[name].dtype.kind == "O"
        }
        known = {str(names[place]): own for place, own in imported.categories(texts).items()}
        if any(str(each).lower() in GAP_SPELLINGS for listed in known.values() for each in listed):
            table = read_by_line(path, dialect, known)
    for name in set(drop) - set(table.columns):
        raise unknown_name("column", name, table.columns)
    return table.drop(columns=list(drop))


def predict_file(
    model: ExpectedModel,
    source: PathLike,
    output: PathLike,
    dialect: Dialect,
    level: float | None = None,
) -> int:
    """Stream a table through a model, a chunk at a time. Returns the number of rows."""
    columns, n_rows = model.predictor_.columns, 0
    names = list(map(str, columns.names))
    states = {name: own for name, own in zip(names, columns.categories, strict=True) if own}

    def predicted() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        taken = names if columns.named else None
        for chunk in read_chunks(source, dialect, states, _CELLS_A_CHUNK, columns=taken):
            with naming(source):
                frame = _predictions(model, chunk, set(taken or chunk.cells), level)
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
        added = {"prediction": model.classes_[outputs.argmax(axis=1)]}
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
