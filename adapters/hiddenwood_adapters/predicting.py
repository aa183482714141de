"""Predicting a file that may be larger than memory, with a tree model, a network or a study."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.learned import ends_in, network_of
from hiddenwood_adapters.causal.numeric_inputs import encode_with_ramps, predict_on_ramps
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.tables import check_gaps, net_with_unknown_state, system_of
from hiddenwood_adapters.files.atomic import PathLike, check_distinct
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import Chunk, TableFile, as_file, read_chunks
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.labels import unused_name
from hiddenwood_adapters.missing.estimators.model import ExpectedModel, as_expected
from hiddenwood_adapters.networks.unknown_rows import known_answers
from hiddenwood_adapters.progress import track
from hiddenwood_adapters.rows import refusal_at

_CELLS_A_CHUNK = 2**19  # This takes a few megabytes, and makes the cost of each call small.


@dataclass(frozen=True)
class _Job:
    """What differs between predicting with a tree model and with a network."""

    columns: Sequence[str] | None  # those that the prediction needs; None for all
    states: Mapping[str, Sequence[Any]]  # with which these columns are read
    predict: Callable[[Chunk], dict[str, Any]]  # It gives the columns to add, by their names.
    left_out: Sequence[str] | None = ()  # the columns that the output does not repeat; None for all


def predict_file(
    model: ExpectedModel | Network,
    table: TableFile | PathLike,
    output: PathLike,
    *,
    interval: float | None = None,
    of: Literal["prediction", "outcome"] = "prediction",
    sets: float | None = None,
    decide: Mapping[str, Any] | None = None,
    offset: str | None = None,
    unknown: Sequence[Hashable] | None = None,
    strict: bool = False,
    gaps: bool = False,
    target: str | None = None,
    progress: bool = False,
) -> int:
    """Predict each row of a table's file, however large, a chunk at a time. Returns their number.

    Parameters
    ----------
    model : ExpectedModel, a fitted ExpectedRegressor or ExpectedClassifier, network or Study
    table : path or TableFile
        For a network or a study, settings. An empty cell is averaged over, under its prior.
    output : path
        A table file, as for `write_table`. It gets the rows in order, with every column that a tree
        model does not take, then ``prediction`` and, for a classifier, a ``P(class)`` for each.
        For a network or a study, it keeps all columns, and gets a ``P(target=state)`` for each
        state, unless the outcome is numeric.
    interval : float, optional
        Adds the ``low`` and ``high`` bounds of `predict_interval` at this level.
    sets : float, optional
        Adds an ``in set(class)`` for each class, from `predict_set` at this level.
    decide : dict, optional
        The `threshold`, `costs` and `confidence` of `ExpectedModel.decide`, whose columns then take
        the place of the predictions. A panel to fetch is written with commas between its columns.
    offset : str, optional
        The column that holds the offsets.
    of, unknown, strict
        As for `predict_interval` and `predict`; `unknown` is a list of columns.
    gaps : bool
        Adds a column ``gaps``, with what `gap_report` says of each row.
    target : str, optional
        A network's node. By default, the one without children.
    progress : bool
        Count the chunks on standard error.
    """
    if of != "prediction" and interval is None:
        raise InputError(f"An interval of {of!r} needs its level, such as interval=0.9.")
    # A study predicts by its own fit, unless it has no outcomes or another node is asked for.
    is_study = hasattr(model, "analysis_of") and target is None and getattr(model, "n_trials", True)
    model = model if is_study else network_of(model)
    if is_study or hasattr(model, "cpds"):
        refused = (sets, decide, offset, None if is_study else interval)
        if unknown or strict or gaps or any(each is not None for each in refused):
            raise InputError(
                "sets, decide, offset, unknown, strict and gaps are for tree models, and interval "
                "for those and for studies. A network gives each state's probability."
            )
        job = _study_job(model, interval, of) if is_study else _network_job(model, target)
    elif target is None:
        if decide is None:
            answer = partial(_predictions, level=interval, of=of, sets=sets)
        elif interval is None and sets is None:
            answer = partial(_decisions, **decide)
        else:
            raise InputError("decide gives no intervals and no sets. Ask for those apart.")
        job = _model_job(
            as_expected(model), answer, gaps, offset=offset, unknown=unknown, strict=strict
        )
    else:
        raise InputError("target is for networks. A tree model has only one.")
    if (file := as_file(table)) is None:
        raise InputError(f"Expected a path or a TableFile; got a {type(table).__name__}.")
    check_distinct(output, file.source)
    n_rows = 0

    def predicted() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        for chunk in read_chunks(file, job.states, _CELLS_A_CHUNK, columns=job.columns):
            with naming(file.source):
                added = job.predict(chunk)
            left_out = set(chunk.names if job.left_out is None else job.left_out)
            frame = chunk.kept([name for name in chunk.names if name not in left_out])
            for name, values in added.items():
                frame[unused_name(name, frame)] = values
            n_rows += len(frame)
            yield frame

    write_table(track(predicted(), "Predicting chunks", None, shown=progress), output)
    return n_rows


def _network_job(network: Network, target: str | None) -> _Job:
    structure, gates = system_of(network, target)
    # Table rows that were not given lead to an extra state, at which `known_answers` refuses.
    net = net_with_unknown_state(structure, gates)
    n_states = len(structure.states[structure.target])
    codec, ends = Codec.of(structure, network.nodes), ends_in(structure)

    def predict(chunk: Chunk) -> dict[str, Any]:
        settings, on_ramps = encode_with_ramps(codec, chunk.rows)
        with _naming_the_line(chunk):
            check_gaps(structure, settings)
            chances = known_answers(
                predict_on_ramps(net, codec, settings, on_ramps), n_states, gates
            )
        if ends is not None:  # The outcome is a number, and the two states are its extremes.
            return {"prediction": chances @ ends}
        likeliest = codec.decode_column(structure.target, chances.argmax(axis=1))
        return {"prediction": likeliest, **dict(zip(codec.answer_columns, chances.T, strict=True))}

    return _Job(list(network.nodes), structure.states, predict)


def _study_job(study: Any, level: float | None, of: str) -> _Job:
    codec = Codec.of(study.structure)
    names = ["prediction"] if codec.is_numeric else codec.answer_columns

    def predict(chunk: Chunk) -> dict[str, Any]:
        with _naming_the_line(chunk):
            added = {"prediction": study.predict(chunk.rows)}
            if not codec.is_numeric:
                added |= zip(names, study.predict_proba(chunk.rows).T, strict=True)
            if level is not None:
                added |= _bounds(names, study.predict_interval(chunk.rows, level=level, of=of))
        return added

    return _Job(study.structure.nodes, codec.cell_states, predict)


@contextmanager
def _naming_the_line(chunk: Chunk) -> Iterator[None]:
    """Make a refusal that names a row of this chunk name the file's line instead."""
    try:
        yield
    except InputError as error:
        if error.row is None:
            raise
        raise refusal_at(chunk.rows, error.row - 1, error.reason) from None


def _bounds(names: Sequence[str], interval: Sequence[Any]) -> dict[str, Any]:
    """The columns for the low and the high bounds of the outputs with these names."""
    return {
        f"{name} {end}": column
        for end, bounds in zip(("low", "high"), interval, strict=True)
        for name, column in zip(names, bounds.reshape(-1, len(names)).T, strict=True)
    }


def _model_job(
    model: ExpectedModel, answer: Callable[..., dict[str, Any]], gaps: bool, **options: Any
) -> _Job:
    columns, unknown = model.predictor_.columns, options["unknown"]
    further = [name for name in [options["offset"]] if name and name not in columns.inputs]

    def predict(chunk: Chunk) -> dict[str, Any]:
        # `chunk.rows` has only the model's columns, so a misspelt name shows only in `chunk.names`.
        if columns.named:
            columns.check_names(
                [name for name in chunk.names if name not in further], columns.indices_of(unknown)
            )
        added = answer(model, chunk.rows, **options)
        return (
            added | {"gaps": _gaps_in_words(model, chunk.rows.drop(columns=further), unknown)}
            if gaps
            else added
        )

    header = columns.header
    return _Job(header and header + further, columns.states, predict, left_out=header)


def _decisions(model: ExpectedModel, rows: pd.DataFrame, **options: Any) -> dict[str, Any]:
    plan = model.decide(rows, **options)
    fetch = [",".join(map(str, key)) if isinstance(key, tuple) else key for key in plan.fetch]
    return dict(plan.items()) | {"fetch": pd.array(fetch, dtype="string")}


def _predictions(
    model: ExpectedModel,
    rows: pd.DataFrame,
    level: float | None,
    of: Any,
    sets: float | None,
    **options: Any,
) -> dict[str, Any]:
    """The columns of predictions, and of any probabilities, intervals at `level` and sets."""
    added = {}
    if hasattr(model, "classes_"):
        outputs = model.predict_proba(rows, **options)
        names = [f"P({each})" for each in model.classes_]
        if model.imported_:  # The class then follows from the probabilities, without a second pass.
            added["prediction"] = model.classes_[model.predictor_.choose(outputs)]
        else:
            added["prediction"] = model.predict(rows, **options)
    else:
        outputs = np.column_stack([model.predict(rows, **options)])
        n_outputs = outputs.shape[1]
        names = ["prediction"] if n_outputs == 1 else [f"prediction {i}" for i in range(n_outputs)]
    added.update(zip(names, outputs.T, strict=True))
    if level is not None:
        added |= _bounds(names, model.predict_interval(rows, level=level, of=of, **options))
    if sets is not None:
        members = model.predict_set(rows, level=sets, **options)
        added |= {
            f"in set({name})": own for name, own in zip(model.classes_, members.T, strict=True)
        }
    return added


def _gaps_in_words(model: ExpectedModel, rows: pd.DataFrame, unknown: Any) -> Any:
    """Each row's, such as "age: missing, filled; kind: unseen 'oka', left to the model"."""
    parts: list[list[str]] = [[] for _ in range(len(rows))]
    for row, column, cause, value, filled in model.gap_report(rows, unknown=unknown).to_numpy():
        shown = f" {str(value)!r}" if cause in ("unseen", "partial") else ""
        parts[row].append(
            f"{column}: {cause}{shown}, {'filled' if filled else 'left to the model'}"
        )
    return pd.array(["; ".join(each) for each in parts], dtype="string")
