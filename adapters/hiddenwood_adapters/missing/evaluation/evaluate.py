"""`evaluate`: removing cells from test rows, and scoring each way of handling the gaps."""

import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_count, listing, unknown_name, warn
from hiddenwood_adapters.aliases import Model, TableOrFile, Values
from hiddenwood_adapters.files.source import name_of
from hiddenwood_adapters.files.tables.reading import as_file
from hiddenwood_adapters.labels import Labels, aligned
from hiddenwood_adapters.missing.estimators.expect import expect
from hiddenwood_adapters.missing.evaluation import dataset
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random, outage, outputs
from hiddenwood_adapters.missing.evaluation.imputers import Imputers
from hiddenwood_adapters.missing.evaluation.report import OURS, OWN, TYPICAL_SHARE, Evaluation
from hiddenwood_adapters.missing.forests.importers import Unwrapped, unwrap
from hiddenwood_adapters.missing.forests.inputs import model_table, read_with, training_table
from hiddenwood_adapters.missing.forests.preprocessing import own_predictions, with_codes
from hiddenwood_adapters.missing.frames.frame import Frame, in_dtype
from hiddenwood_adapters.randomness import Seed, generator

_SHARES, _LEVELS = (0.0, 0.1, TYPICAL_SHARE, 0.5, 0.7), (0.5, 0.8, 0.9, 0.95)
_TASKS = {None: None, "regression": False, "classification": True}


def evaluate(
    model: Model,
    X: TableOrFile,
    y: Values | Hashable,
    *,
    test: tuple[TableOrFile, Values | Hashable] | None = None,
    task: Literal["regression", "classification"] | None = None,
    max_rows: int | None = dataset.MOST_ROWS,
    random_state: Seed = 0,
) -> Evaluation:
    """Measure what gaps cost a model, and find the way of handling them that costs least.

    Cells are removed from test rows at random, and a column at a time. Expected prediction is
    compared with the model's own way with gaps, where it has one, and with four imputers.

    Parameters
    ----------
    model : fitted model, path or None
        Any that `expect` takes. With None, scikit-learn's histogram gradient boosting is trained.
    X : table, path or TableFile
        The rows that the density and the imputers learn from.
    y : a target for each row, or the name of X's column that holds them
        Rows without one are left out, with a warning.
    test : (X, y), optional
        Rows that the model has not seen, all of which are used. By default, a quarter of X.
    task : {"regression", "classification"}, optional
        Without a model. By default, a target of text or of two values is a class.
    max_rows : int or None
        A larger X is sampled down, with a warning, as the imputers are slow. None uses every row.
    random_state : int or numpy Generator

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> list(evaluate(None, X[["bmi", "s5"]], y).table)
    ['scenario', 'method', 'metric', 'value', 'standard_error']
    """
    if task not in _TASKS:
        raise unknown_name("task", task, ["regression", "classification"])
    if not (test is None or (isinstance(test, tuple | list) and len(test) == 2)):
        raise InputError("test must be a pair (X, y).")
    most = None if max_rows is None else check_count("max_rows", max_rows, least=20)
    rng, source = generator(random_state), None if model is None else unwrap(model)
    seed = random_state if isinstance(random_state, int) else int(rng.integers(2**31))
    classify = _TASKS[task] if source is None else source.interface.classes is not None
    parts = [_labelled(source, *each) for each in ((X, y), test) if each is not None]
    columns = parts[0][0] if source else dataset.without_ids(parts[0][0])
    source = source and read_with(source, Frame(columns))
    unused = columns.iloc[:1, list(source.unused) if source else []]
    used = [name for name in columns if name not in unused]
    train, held = _split(parts, used, source, classify, most, rng)

    about = "A gradient-boosted model was trained on rows other than the test rows."
    if source is None:
        kind = HistGradientBoostingClassifier if train.classes else HistGradientBoostingRegressor
        booster = kind(max_depth=6, early_stopping=False, random_state=seed)
        source, columns = unwrap(booster.fit(train.X, train.y)), train.X
    else:
        name = Path(model).name if isinstance(model, str | os.PathLike) else type(model).__name__
        about = (
            f"The model is {name}. If it was trained on the test rows, its errors are flattering."
        )

    def as_given(rows: pd.DataFrame) -> pd.DataFrame:
        """A model may tell the user's dtypes from ours."""
        constant = unused.take(np.zeros(len(rows), dtype=int))
        typed = {
            name: constant[name].array if name in unused else in_dtype(rows[name], kind)
            for name, kind in columns.dtypes.items()
        }
        return with_codes(source, pd.DataFrame(typed))

    def own(rows: pd.DataFrame) -> Floats:
        return own_predictions(source, as_given(rows))

    expected, imputers = (
        expect(source.model, as_given(train.X), random_state=seed),
        Imputers(train.X),
    )
    has_chances = source.interface.is_bare or hasattr(source.model, "predict_proba")
    if hasattr(expected, "classes_") and not (train.classes and has_chances):
        raise InputError(
            f"The {source.name} needs predict_proba and classes_: classes are scored by log-loss."
        )
    methods: dict[str, Callable[[pd.DataFrame], Floats]] = {
        OURS: lambda rows: outputs(expected, rows),
        OWN: own,
        "Median": lambda rows: own(imputers.median(rows)),
        "kNN": lambda rows: own(imputers.knn(rows)),
        "Iterative, linear": lambda rows: own(imputers.iterative_linear(rows)),
        "Hot-deck": lambda rows: imputers.hot_deck(rows, own),
    }
    try:
        own(at_random(1)(held.X[:2], np.random.default_rng(0)))
    except Exception:  # each library has errors of its own for a gap
        del methods[OWN]

    def scored(rows: pd.DataFrame, names: Any, **scenario: Any) -> list[dict[str, Any]]:
        found = {name: held.error_and_spread(methods[name](rows)) for name in names}
        return [
            scenario
            | {"method": name, "metric": held.metric, "value": value, "standard_error": spread}
            for name, (value, spread) in found.items()
        ]

    masked, errors = {share: at_random(share)(held.X, rng) for share in _SHARES}, []
    for share, rows in masked.items():
        errors += scored(rows, methods, scenario=f"{share:.0%} missing", share=share)
    for column in held.X:
        rows, names = outage(column)(held.X, rng), [name for name in (OURS, OWN) if name in methods]
        errors += scored(rows, names, scenario=f"without {column}", column=str(column))
    covered = [dataset.coverage(expected, held.X, masked[TYPICAL_SHARE], each) for each in _LEVELS]
    table = Path(name_of(file.source)).name if (file := as_file(X)) else "the table"
    target = "" if parts[0][1].name is None else f": predicting {parts[0][1].name}"
    return Evaluation(
        held.metric,
        len(held.y),
        pd.DataFrame({"level": _LEVELS, "coverage": covered}),
        pd.DataFrame(errors),
        f"Gaps in {table}{target}",
        about,
    )


def _labelled(model: Unwrapped | None, X: TableOrFile, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    """The columns that the model takes, and the target."""
    with training_table(model, X) as table:
        frame = Frame(table).to_pandas()
        if np.ndim(y) == 0:
            frame, y = dataset.apart(frame, y)
        values = np.asarray(aligned(y, table, "y"), dtype=object)
        if values.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(f"X has {len(frame)} rows, but y has shape {values.shape}.")
        if model is not None:
            named = isinstance(frame.columns, pd.RangeIndex) and model.interface.names is not None
            frame = model_table(model, Frame(frame.to_numpy() if named else frame)).to_pandas()
    return frame, pd.Series(values.ravel(), name=getattr(y, "name", None)).infer_objects()


def _split(
    parts: list[tuple[pd.DataFrame, pd.Series]],
    columns: list[Hashable],
    model: Unwrapped | None,
    classify: bool | None,
    most: int | None,
    rng: np.random.Generator,
) -> tuple[Dataset, Dataset]:
    """Rows to learn from and rows to test on, with their categories and classes coded alike."""
    if absent := [name for name in columns if name not in parts[-1][0]]:
        raise InputError(f"The test table has no column {listing(absent)}.")
    X = pd.concat([each[columns] for each, _ in parts], ignore_index=True)
    y = pd.concat([each for _, each in parts], ignore_index=True).rename(parts[0][1].name)
    data = Dataset.of(X, y, classify=classify)
    if model is not None and data.classes is not None:
        data = _in_classes_of(model, data)
    n_given = int(parts[0][1].notna().sum())
    if most is not None and n_given > most:
        warn(f"{most:,} of the {n_given:,} rows were drawn to work on. Raise max_rows to use more.")
    if len(parts) == 1:
        return data.split(rng, most)
    if min(n_given, len(data.y) - n_given) < 2:
        raise InputError("X and the test table each need rows with a target.")
    train = data.take(np.sort(rng.permutation(n_given)[:most]))
    if model is None and data.classes and (lacking := set(data.y) - set(train.y)):
        names = listing(data.classes[place] for place in sorted(lacking))
        raise InputError(f"No row to train on has the class {names}.")
    return train, data.take(np.arange(n_given, len(data.y)))


def _in_classes_of(model: Unwrapped, data: Dataset) -> Dataset:
    """A bare booster knows its classes only as 0, 1, ... They stand for the sorted labels."""
    own, labels = np.asarray(model.interface.classes).tolist(), data.classes or []
    places = Labels(own).codes(labels)
    if (places < 0).any():
        if own != list(range(len(labels))):
            raise InputError(
                f"The model's classes are {listing(own)}, but y holds {listing(labels)}."
            )
        warn(f"The model's classes are numbers, and were taken to be {listing(labels)} in turn.")
        return data
    return replace(data, y=places[data.y], classes=own)
