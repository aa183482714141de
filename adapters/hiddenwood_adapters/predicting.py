"""Predicting a file that may be larger than memory, with a tree model or with a network."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.learned import ends_in, network_of
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.tables import check_gaps, net_with_unknown_state, system_of
from hiddenwood_adapters.files.atomic import PathLike, check_distinct
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import TableFile, as_file, read_chunks
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.labels import refusal_at, unused_name
from hiddenwood_adapters.missing.estimators.model import ExpectedModel, as_expected
from hiddenwood_adapters.networks.unknown_rows import known_answers
from hiddenwood_adapters.progress import track

_CELLS_A_CHUNK = 2**19


@dataclass(frozen=True)
class _Job:
    columns: Sequence[str] | None  # those that are read; None for all
    states: Mapping[str, Sequence[Any]]
    added: Callable[[pd.DataFrame], dict[str, Any]]
    keeps_inputs: bool = False
    check_header: Callable[[Sequence[str]], None] = lambda _: None


def predict_file(
    model: ExpectedModel | Network,
    table: TableFile | PathLike,
    output: PathLike,
    *,
    interval: float | None = None,
    of: Literal["prediction", "outcome"] = "prediction",
    unknown: Sequence[Hashable] | None = None,
    strict: bool = False,
    gaps: bool = False,
    target: str | None = None,
    progress: bool = False,
) -> int:
    """Predict each row of a table's file, however large, a chunk at a time. Returns their number.

    Parameters
    ----------
    model : ExpectedModel, a fitted ExpectedRegressor or ExpectedClassifier, or a pgmpy network
    table : path or TableFile
        For a network, settings of its inputs. An empty cell is averaged over, under its prior.
    output : path
        A table file, as for `write_table`. It gets the rows in order, with every column that a tree
        model does not take, then ``prediction`` and, for a classifier, a ``P(class)`` for each.
        For a network, it keeps all columns, and gets a ``P(target=state)`` for each state,
        unless the outcome is numeric.
    interval : float, optional
        Adds the ``low`` and ``high`` bounds of `predict_interval` at this level.
    of, unknown, strict
        As for `predict_interval` and `predict`; `unknown` is a list of columns.
    gaps : bool
        Adds a column ``gaps``, with what `gap_report` says of each row.
    target : str, optional
        A network's node. By default, the one without children.
    progress : bool
        Count the chunks on standard error.
    """
    is_network = hasattr(model := network_of(model), "cpds")
    if is_network and interval is not None:
        raise InputError("interval is for tree models. A network gives each state's probability.")
    if not is_network and target is not None:
        raise InputError("target is for networks. A tree model has only one.")
    if is_network and (unknown or strict or gaps):
        raise InputError("unknown, strict and gaps are for tree models, not for a network.")
    if of != "prediction" and interval is None:
        raise InputError(f"An interval of {of!r} needs its level, such as interval=0.9.")
    options = {"unknown": unknown, "strict": strict}
    job = (
        _of_network(model, target)
        if is_network
        else _of_model(as_expected(model), interval, of, options, gaps)
    )
    if (file := as_file(table)) is None:
        raise InputError(f"Expected a path or a TableFile; got a {type(table).__name__}.")
    check_distinct(output, file.source)
    n_rows = 0

    def predicted() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        for chunk in read_chunks(file, job.states, _CELLS_A_CHUNK, columns=job.columns):
            with naming(file.source):
                job.check_header(chunk.names)
                added = job.added(chunk.rows)
            left_out = set(() if job.keeps_inputs else job.columns or chunk.names)
            frame = chunk.kept([name for name in chunk.names if name not in left_out])
            for name, values in added.items():
                frame[unused_name(name, frame)] = values
            n_rows += len(frame)
            yield frame

    write_table(track(predicted(), "Predicting chunks", None, shown=progress), output)
    return n_rows


def _of_network(network: Network, target: str | None) -> _Job:
    structure, gates = system_of(network, target)
    tree = net_with_unknown_state(structure, gates)
    n_states = len(structure.states[structure.target])
    codec, ends = Codec.of(structure, network.nodes), ends_in(structure)

    def added(rows: pd.DataFrame) -> dict[str, Any]:
        settings = codec.encode(rows, gaps=True)
        try:
            check_gaps(structure, settings)
            chances = known_answers(tree.predict(settings), n_states, gates)
        except InputError as error:  # a row of this chunk is a line of the file
            raise refusal_at(rows, (error.row or 1) - 1, error.reason) from None
        if ends is not None:
            return {"prediction": chances @ ends}
        likeliest = codec.decode_column(structure.target, chances.argmax(axis=1))
        return {"prediction": likeliest, **dict(zip(codec.answer_columns, chances.T, strict=True))}

    return _Job(list(network.nodes), structure.states, added, True)


def _of_model(
    model: ExpectedModel, level: float | None, of: Any, options: Mapping[str, Any], gaps: bool
) -> _Job:
    columns = model.predictor_.columns

    def added(rows: pd.DataFrame) -> dict[str, Any]:
        outputs = _outputs(model, rows, level, of, options)
        return outputs | {"gaps": _gaps(model, rows, options["unknown"])} if gaps else outputs

    def check_header(names: Sequence[str]) -> None:
        if columns.named:
            columns.check_names(names, columns.places(options["unknown"]))

    return _Job(columns.header, columns.states, added, check_header=check_header)


def _gaps(model: ExpectedModel, rows: pd.DataFrame, unknown: Any) -> Any:
    """Each row's, such as "age: missing, filled; kind: unseen 'oka', left to the model"."""
    told: list[list[str]] = [[] for _ in range(len(rows))]
    for row, column, cause, value, filled in model.gap_report(rows, unknown=unknown).to_numpy():
        shown = f" {str(value)!r}" if cause == "unseen" else ""
        told[row].append(f"{column}: {cause}{shown}, {'filled' if filled else 'left to the model'}")
    return pd.array(["; ".join(each) for each in told], dtype="string")


def _outputs(
    model: ExpectedModel,
    rows: pd.DataFrame,
    level: float | None,
    of: Any,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    if hasattr(model, "classes_"):
        outputs, names = (
            model.predict_proba(rows, **options),
            [f"P({each})" for each in model.classes_],
        )
        chosen = model.classes_[model.predictor_.choose(outputs)]
        added = {"prediction": chosen if model.imported_ else model.predict(rows, **options)}
    else:
        outputs, added = np.column_stack([model.predict(rows, **options)]), {}
        names = [f"prediction {i}" for i in range(outputs.shape[1])]
        names = ["prediction"] if len(names) == 1 else names
    added |= dict(zip(names, outputs.T, strict=True))
    if level is not None:
        ends = zip(
            ("low", "high"),
            model.predict_interval(rows, level=level, of=of, **options),
            strict=True,
        )
        for end, bounds in ends:
            by_name = zip(names, bounds.reshape(outputs.shape).T, strict=True)
            added |= {f"{name} {end}": own for name, own in by_name}
    return added
