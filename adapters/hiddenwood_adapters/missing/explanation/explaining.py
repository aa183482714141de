"""`explain`: from a user's table to its Shapley values, by the table's own columns.

A row's prediction is split in three. The toolkit's Shapley values share out the mean with every gap
filled in, less that of an empty row. `gap_credits.py` credits what the gaps themselves tell. What a
correction or a quantile adds to that is the row's *adjustment*.
"""

from collections.abc import Hashable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Bools, Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.explanation.shapley import Game, column_shares
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import as_file, read_whole
from hiddenwood_adapters.frames import is_partitioned
from hiddenwood_adapters.missing.explanation.gap_credits import credits_of_gaps
from hiddenwood_adapters.missing.explanation.result import Explanation, joined
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import count_threads, in_threads, naming_rows
from hiddenwood_adapters.missing.predictors.unseen import read
from hiddenwood_adapters.progress import track

# Documented limits. The first bounds the time of a row, and the second the result to 1 GiB.
MAX_COLUMNS, MAX_VALUES = 1000, 2**26
_FEWEST_PARTS = 16  # of a Dask table that are computed at once, so that its workers stay busy


def explain(
    predictor: Predictor, X: TableOrFile, n_jobs: int | None, progress: bool
) -> Explanation:
    columns = predictor.columns
    if (n_variables := len(predictor.density.variables.bins)) > MAX_COLUMNS:
        raise InputError(f"explain takes up to {MAX_COLUMNS:,} columns; this has {n_variables:,}.")
    if is_partitioned(X):
        return _of_partitions(predictor, X, n_jobs, progress)
    file = as_file(X)
    if file is None:
        frame = columns.frame(X)
        return _explained(predictor, frame, _other_columns(frame, columns), n_jobs, progress)
    whole = read_whole(file, columns.states, columns=columns.header)
    table = whole.rows
    with naming(file.source):
        if columns.named:
            columns.check_names(whole.names)
        others = whole.kept([name for name in whole.names if name not in table])
        return _explained(predictor, Frame(table), others, n_jobs, progress)


def _of_partitions(predictor: Predictor, X: Any, n_jobs: int | None, progress: bool) -> Explanation:
    """For a Dask DataFrame, whose partitions are explained by its workers."""
    import dask

    from hiddenwood_adapters.missing.frames.partitions import Partitions

    partitions = Partitions(X)
    _checked_base(predictor, partitions.n_rows)
    parts = partitions.each(partial(explain, predictor, n_jobs=n_jobs, progress=False))
    # To show progress, they are computed a tenth at a time.
    steps = batches(len(parts), max(_FEWEST_PARTS, len(parts) // 10) if progress else len(parts))
    found = (each for step in steps for each in dask.compute(*parts[step]))
    return joined([*track(found, "Explaining partitions", len(parts), shown=progress)])


def _checked_base(predictor: Predictor, n_rows: int) -> Floats:
    """(1, outputs): the prediction for an empty row, unless the rows are too many."""
    columns, filling = predictor.columns, predictor.filling_all
    base = filling.mean(np.full((1, len(columns)), np.nan))
    if (n_values := n_rows * len(columns.inputs) * base.shape[1]) > MAX_VALUES:
        raise InputError(
            f"These rows have {n_values:,} values to explain; the limit is {MAX_VALUES:,}. "
            "Take a sample of them, or a part at a time."
        )
    return base


def _explained(
    predictor: Predictor, frame: Frame, others: pd.DataFrame, n_jobs: int | None, progress: bool
) -> Explanation:
    """`others` has the table's columns that the model does not read, which the result keeps."""
    columns, variable = predictor.columns, predictor.expectation.coupling.variable
    base = _checked_base(predictor, frame.n_rows)
    given, unseen = columns.encode(frame, columns.match(frame))
    predictor, settled = read(predictor, frame)
    filling = predictor.filling_all
    known = filling.without_open_blocks(settled)  # what the Shapley values take each row to know
    totals, adjustments = np.zeros((2, frame.n_rows, base.shape[1]))
    values, errors = np.zeros((2, frame.n_rows, len(columns.inputs), base.shape[1]))
    places = np.array([columns.inputs.index(name) for name in columns.names])
    for part in row_batches(frame.n_rows, len(columns)):
        with naming_rows(frame, range(part.start, part.stop)):
            totals[part] = filling.mean(known[part]) - base
            values[part, places] = credits_of_gaps(predictor, settled[part])
            if predictor.corrections or predictor.objective.quantiles:
                adjustments[part] = predictor.answers(settled[part]) - predictor.mean(settled[part])

    game = Game(filling.expectation, filling.rows)

    def add_shapley_values(rows: Ints) -> Ints:
        with naming_rows(frame, rows):
            found = game.shapley(known[rows], totals[rows])
        shares = column_shares(given[rows], variable)[..., None]
        for into, by_variable in zip((values, errors), found, strict=True):
            into[np.ix_(rows, places)] += np.where(shares > 0, by_variable[:, variable] * shares, 0)
        return rows

    finished = in_threads(add_shapley_values, game.groups(known), count_threads(n_jobs))
    for _ in track(chain.from_iterable(finished), "Explaining rows", frame.n_rows, shown=progress):
        pass

    # A regressor with one output gets no axis for that.
    at = (..., 0) if predictor.classes is None and base.shape[1] == 1 else ...
    arrays = values[at], np.repeat(base, frame.n_rows, axis=0)[at], errors[at], adjustments[at]
    data = pd.DataFrame(_as_read(columns, frame, given, unseen), others.index)
    return Explanation(*arrays, data.reindex(columns=columns.inputs), predictor.classes, others)


def _as_read(
    columns: Columns, frame: Frame, given: Floats, unseen: Mapping[int, Bools]
) -> dict[Hashable, Any]:
    """Each column by its name, in the model's own categories. An unseen one stays as given."""
    decoded = {}
    for column, (name, place) in enumerate(zip(columns.names, columns.match(frame), strict=True)):
        decoded[name] = columns.decode(column, given[:, column])
        if column in unseen and columns.categories[column]:
            decoded[name] = np.where(unseen[column], frame.cells(place), decoded[name])
    return decoded


def _other_columns(frame: Frame, columns: Columns) -> pd.DataFrame:
    """Those that the model does not read, such as ids, under the table's index."""
    if frame.names is None:
        return pd.DataFrame(index=range(frame.n_rows))
    taken = set(columns.match(frame))
    return frame.to_pandas().iloc[:, [p for p in range(frame.n_columns) if p not in taken]].copy()
