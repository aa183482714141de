"""`explain`: from a user's table to its Shapley values, by the table's own columns."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Bools, Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood.missing.explanation.shapley import Game, column_shares
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import as_file, read_whole
from hiddenwood_adapters.missing.explanation.gap_credits import credits_of_gaps
from hiddenwood_adapters.missing.explanation.result import Explanation, joined
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, is_partitioned
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import count_threads, in_threads, placing
from hiddenwood_adapters.missing.predictors.unseen import read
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
        if columns.named:
            columns.check_names(whole.names)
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
    columns, filling = predictor.columns, predictor.filling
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
    columns, variable = predictor.columns, predictor.expectation.coupling.variable
    base = _checked_base(predictor, frame.n_rows)
    shape = frame.n_rows, len(columns.inputs), base.shape[1]
    given, unseen = columns.encode(frame, columns.match(frame))
    predictor, settled = read(predictor, frame)
    filling = predictor.filling
    players = filling.without_open_blocks(settled)
    totals, adjustments = np.zeros((2, len(given), base.shape[1]))
    values, errors = np.zeros((2, *shape))
    places = np.array([columns.inputs.index(name) for name in columns.names])
    for part in batches(len(given), 2**20 // len(columns)):
        with placing(frame, range(part.start, part.stop)):
            of_players = filling.mean(players[part])
            credits = credits_of_gaps(predictor, settled[part])
            totals[part], values[part, places] = of_players - base, credits
            if predictor.corrections or predictor.aim.quantiles:
                expected = predictor.mean(settled[part])
                adjustments[part] = predictor.answers(settled[part]) - expected

    game = Game(filling.expectation, filling.rows)

    def work(rows: Ints) -> Ints:
        with placing(frame, rows):
            found = game.shapley(players[rows], totals[rows])
        shares = column_shares(given[rows], variable)[..., None]
        for into, by_variable in zip((values, errors), found, strict=True):
            into[np.ix_(rows, places)] += np.where(shares > 0, by_variable[:, variable] * shares, 0)
        return rows

    groups = in_threads(work, game.groups(players), count_threads(n_jobs))
    finished: Iterator[Any] = (row for rows in groups for row in rows)
    for _ in track(finished, "Explaining rows", len(given), shown=progress):
        pass

    def shaped(array: Floats) -> Floats:
        return array[..., 0] if predictor.classes is None and shape[2] == 1 else array

    decoded = {name: _as_read(columns, frame, given, unseen, name) for name in columns.names}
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


def _as_read(
    columns: Columns, frame: Frame, given: Floats, unseen: Mapping[int, Bools], name: Hashable
) -> Any:
    """A column in the model's own categories. An unseen one stays as it was given."""
    column = columns.names.index(name)
    if column not in unseen or columns.categories[column] is None:
        return columns.decode(column, given[:, column])
    cells = np.asarray(frame.column(columns.match(frame)[column] or 0), dtype=object)
    known = columns.decode(column, np.where(unseen[column], np.nan, given[:, column]))
    return np.where(unseen[column], cells, known)


def _other_columns(frame: Frame, columns: Columns) -> pd.DataFrame:
    """Those that the model does not read, such as ids, under the table's index."""
    if frame.names is None:
        return pd.DataFrame(index=range(frame.n_rows))
    taken = set(columns.match(frame))
    return frame.to_pandas().iloc[:, [p for p in range(frame.n_columns) if p not in taken]].copy()
