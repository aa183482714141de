"""`baseline`: one of the methods that `evaluate` compares hiddenwood with, ready for new rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_count, unknown_name
from hiddenwood_adapters.aliases import Model, TableOrFile, Values
from hiddenwood_adapters.missing.evaluation.advice import OWN, RETRAINED
from hiddenwood_adapters.missing.evaluation.methods import PEERS, Gaps, Method, Methods
from hiddenwood_adapters.missing.evaluation.problem import Problem
from hiddenwood_adapters.missing.forests.source_model import unwrap
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, loaded
from hiddenwood_adapters.missing.frames.targets import ByRow, checked_offsets, split_named


def baseline(
    model: Model,
    X: TableOrFile,
    y: Values | Hashable,
    method: str,
    *,
    gaps: Gaps = "own",
    sample_weight: ByRow = None,
    offset: ByRow = None,
    classes: Sequence[Hashable] | None = None,
    missing: float | None = None,
    random_state: int = 0,
) -> Callable[..., Floats]:
    """Fit one of the other methods that `evaluate` scores, for when it advises that method.

    Returns a function from rows to a regressor's predictions, or to a classifier's probabilities in
    the order of its classes. The function also takes the rows' ``offset=``. It keeps X in memory,
    and cannot be saved.

    Parameters
    ----------
    model, X, y, sample_weight, offset, classes, missing
        As for `evaluate`, but there must be a model. Every row is used.
    method : {"Default branches", "Median", "kNN", "Iterative, linear", "Hot-deck", "Retraining"}
    gaps : "own", "random" or a list of columns
        What "Retraining" trains on: X as it is, copies with up to 70% of the cells removed, or X
        without those columns.
    random_state : int

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[1.0], [2.0], [6.0]] * 10, [10.0, 20.0, 60.0] * 10
    >>> baseline(LinearRegression().fit(X, y), X, y, "Median")([[None]]).round().tolist()
    [20.0]
    """
    if method not in (OWN, *PEERS):
        raise unknown_name("method", method, [OWN, *PEERS])
    if isinstance(gaps, str) and gaps not in ("own", "random"):
        raise InputError(f'gaps must be "own", "random" or a list of columns; got {gaps!r:.60}.')
    problem = Problem.of(
        unwrap(model, missing), [(X, y, sample_weight, offset)], None, classes, missing
    )
    train = problem.data
    seed = check_count("random_state", random_state, least=0)
    methods = problem.methods(train, seed)
    if train.classes and not methods.gives_chances:
        raise InputError(f"The {methods.source.name} needs predict_proba.")
    if method == RETRAINED:
        methods.source.interface.objective.check_has_offset(offset)
    if method == RETRAINED and not methods.can_retrain:
        raise InputError("The model was not trained for the mean of y, which retraining would fit.")
    unused = {place: problem.columns.columns[place] for place in methods.source.unused}
    columns = replace(
        Columns.of(Frame(train.X)),
        unused=unused,
        gap_marker=methods.source.interface.gap_marker,
        further_names=problem.others,
    )
    if not isinstance(gaps, str):
        gaps = [columns.names[column] for column in columns.indices_of(gaps)]

    def method_of(own: Methods) -> Method:
        return own.own if method == OWN else own.peer(method, gaps)

    usual = method_of(methods)

    def on_rows(rows: TableOrFile, *, offset: ByRow = None) -> Floats:
        with loaded(rows, columns.states) as given:
            frame, (offset,) = split_named(columns.frame(given), columns.inputs, offset)
            offsets = checked_offsets(offset, frame)
            columns.check_frame(frame)
            known = _with_new_categories(columns, frame)
            values = known.encode_known(frame)
        if not frame.n_rows:
            return on_rows(train.X[:1])[:0]
        table, predict = train.X, usual
        if known is not columns:  # The method must be fitted again, with room for the new ones.
            pairs = zip(known.names, known.categories, strict=True)
            table = table.astype({name: pd.CategoricalDtype(own) for name, own in pairs if own})
            predict = method_of(problem.methods(replace(train, X=table), seed))
        cells = {name: known.decode(at, values[:, at]) for at, name in enumerate(known.names)}
        found = np.asarray(predict(pd.DataFrame(cells).astype(table.dtypes)))
        return methods.shifted(found if train.classes else found.reshape(len(values)), offsets)

    return on_rows


def _with_new_categories(columns: Columns, frame: Frame) -> Columns:
    """The columns, with the table's unseen categories added. Without any, the same object."""
    places = columns.match(frame)
    for column, is_unseen in columns.encode(frame, places)[1].items():
        cells = frame.cells(places[column])
        columns = columns.with_more_categories(column, pd.unique(cells[is_unseen]).tolist())
    return columns
