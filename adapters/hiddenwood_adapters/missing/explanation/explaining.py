"""`explain`: from a user's table to its Shapley values, by the table's own columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood.missing.explanation.shapley import Game, column_shares
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import as_file, read_whole
from hiddenwood_adapters.missing.explanation.result import Explanation, joined
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, is_partitioned
from hiddenwood_adapters.missing.predictors.base import (
    Predictor,
    count_threads,
    in_threads,
    placing,
)
from hiddenwood_adapters.progress import track

MAX_COLUMNS, MAX_VALUES = 1000, 2**26
_FEWEST_PARTS = 16  # between two signs of progress, so that the workers stay busy


def explain(
    predictor: Predictor, X: TableOrFile, n_jobs: int | None, progress: bool
) -> Explanation:
    columns = predictor.columns
    if (n_variables := len(predictor.density.variables.bins)) > MAX_COLUMNS:
        raise InputError(f"explain takes up to {MAX_COLUMNS:,} columns; this has {n_variables:,}.")
    if is_partitioned(X):
        return _of_partitions(predictor, X, n_jobs, progress)
    if (file := as_file(X)) is None:
        frame = columns.frame(X)
        return _explained(predictor, frame, _other_columns(frame, columns), n_jobs, progress)
    whole = read_whole(file, columns.states, columns=columns.header)
    table = whole.rows
    with naming(file.source):
        others = whole.kept([name for name in whole.names if name not in table])
        return _explained(predictor, Frame(table), others, n_jobs, progress)


def _of_partitions(predictor: Predictor, X: Any, n_jobs: int | None, progress: bool) -> Explanation:
    import dask

    from hiddenwood_adapters.missing.frames.partitions import Partitions

    partitions = Partitions(X)
    _checked_base(predictor, partitions.n_rows)
    parts = partitions.each(partial(explain, predictor, n_jobs=n_jobs, progress=False))
    steps = batches(len(parts), max(_FEWEST_PARTS, len(parts) // 10) if progress else len(parts))
    found = (each for step in steps for each in dask.compute(*parts[step]))
    return joined([*track(found, "Explaining partitions", len(parts), shown=progress)])


def _checked_base(predictor: Predictor, n_rows: int) -> Floats:
    """(1, outputs): the prediction for an empty row, unless the rows are too many."""
    columns = predictor.columns
    base = predictor.outputs(predictor.rows(np.full((1, len(columns)), np.nan)))
    if (n_values := n_rows * len(columns.inputs) * base.shape[1]) > MAX_VALUES:
        raise InputError(
            f"These rows have {n_values:,} values to explain; the limit is {MAX_VALUES:,}. "
            "Take a sample of them, or a part at a time."
        )
    return base


def _explained(
    predictor: Predictor, frame: Frame, others: pd.DataFrame, n_jobs: int | None, progress: bool
) -> Explanation:
    columns, variable = predictor.columns, predictor.expectation.variable
    base = _checked_base(predictor, frame.n_rows)
    shape = frame.n_rows, len(columns.inputs), base.shape[1]
    given = columns.read(frame)
    settled, (totals, adjustments) = given.copy(), np.zeros((2, len(given), base.shape[1]))
    for part in batches(len(given), 2**20 // len(columns)):
        with placing(frame, range(part.start, part.stop)):
            expected = predictor.outputs(predictor.rows(settled[part]))
            totals[part] = expected - base
            adjustments[part] = predictor.corrected(settled[part], expected) - expected

    game, (values, errors) = Game(predictor.expectation, predictor.rows), np.zeros((2, *shape))
    places = np.array([columns.inputs.index(name) for name in columns.names])

    def work(rows: Ints) -> Ints:
        with placing(frame, rows):
            found = game.shapley(settled[rows], totals[rows])
        shares = column_shares(given[rows], variable)[..., None]
        for into, by_variable in zip((values, errors), found, strict=True):
            into[np.ix_(rows, places)] = np.where(shares > 0, by_variable[:, variable] * shares, 0)
        return rows

    groups = in_threads(work, game.groups(settled), count_threads(n_jobs))
    finished: Iterator[Any] = (row for rows in groups for row in rows)
    for _ in track(finished, "Explaining rows", len(given), shown=progress):
        pass

    def shaped(array: Floats) -> Floats:
        return array[..., 0] if predictor.classes is None and shape[2] == 1 else array

    decoded = {
        name: columns.decode(place, given[:, place]) for place, name in enumerate(columns.names)
    }
    data = pd.DataFrame(decoded, others.index).reindex(columns=columns.inputs)
    bases = np.repeat(base, len(given), axis=0)
    return Explanation(
        shaped(values),
        shaped(bases),
        shaped(errors),
        shaped(adjustments),
        data,
        predictor.classes,
        others,
    )


def _other_columns(frame: Frame, columns: Columns) -> pd.DataFrame:
    """Those that the model does not read, such as ids, under the table's index."""
    if frame.names is None:
        return pd.DataFrame(index=range(frame.n_rows))
    read = set(columns.match(frame, quiet=True))
    return frame.to_pandas().iloc[:, [p for p in range(frame.n_columns) if p not in read]].copy()
