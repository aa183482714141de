"""Models that cannot be imported: how near the average over fixed completions is, and its cost."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random, outputs
from hiddenwood_experiments.missing.data import TableSource, chosen_tables
from hiddenwood_experiments.missing.methods import xgboost_model
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded
from hiddenwood_experiments.timing import peak_megabytes, seconds

_COMPLETIONS, _COMPARED_ROWS, _TIMED_ROWS, _MANY_ROWS = 3000, 100, 1000, 1_000_000


def _with_ratio(X: pd.DataFrame) -> pd.DataFrame:
    first, second = X.select_dtypes("number").columns[:2]
    return X.assign(ratio=X[first] / (1 + X[second].abs()))


def _encoded() -> Any:
    """A step that one-hot encodes the categorical columns, and scales the others."""
    categorical = make_column_selector(dtype_include="category")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((encoder, categorical), remainder=StandardScaler())


def _catboost(data: Dataset) -> Any:
    catboost = require("catboost")
    kind = catboost.CatBoostRegressor if data.classes is None else catboost.CatBoostClassifier
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return kind(iterations=100, cat_features=list(data.X.select_dtypes("category")), **quiet)


# Each kind of model: whether it suits a data set, and how it is made for one.
KINDS: dict[str, tuple[Callable[[Dataset], bool], Callable[[Dataset], Any]]] = {
    "ratio": (
        lambda data: data.X.select_dtypes("number").shape[1] > 1,
        lambda data: make_pipeline(FunctionTransformer(_with_ratio), xgboost_model(data)),
    ),
    "PCA": (lambda _: True, lambda data: make_pipeline(_encoded(), PCA(0.95), xgboost_model(data))),
    "calibrated": (
        lambda data: data.classes is not None,
        lambda data: CalibratedClassifierCV(xgboost_model(data), cv=3, ensemble=False),
    ),
    "transformed target": (
        lambda data: data.classes is None,
        lambda data: TransformedTargetRegressor(
            xgboost_model(data), func=np.arcsinh, inverse_func=np.sinh
        ),
    ),
    "CatBoost categories": (lambda data: "category" in list(data.X.dtypes), _catboost),
    "linear": (
        lambda _: True,
        lambda data: make_pipeline(
            _encoded(), Ridge() if data.classes is None else LogisticRegression(max_iter=1000)
        ),
    ),
}


def run(plan: Plan) -> Summary:
    tables, n_rows = chosen_tables(plan), _COMPARED_ROWS // (5 if plan.quick else 1)
    tasks = [
        Task(measure, (table, kind, n_rows, seed))
        for seed in range(plan.n_seeds)
        for table in tables
        for kind in KINDS
    ]
    tasks += [] if plan.quick else [Task(memory, (tables[0],))]
    results = plan.run(tasks, tables)
    by_kind = results.dropna(subset="distance").groupby("model", sort=False)
    summary = by_kind.agg(
        **{
            "tables": ("table", "nunique"),
            "mean distance": ("distance", "mean"),
            "largest distance": ("distance", "max"),
            "the reference's own": ("reference's own distance", "mean"),
            "median µs a row": ("µs a row", "median"),
            "median time over own": ("time over own", "median"),
            "largest time over own": ("time over own", "max"),
        }
    )
    found = {"With 30% of cells missing": summary.reset_index()}
    if not plan.quick:
        found["Memory"] = results.dropna(subset="peak MB")[["table", "model", "rows", "peak MB"]]
    return found


def measure(source: TableSource, kind: str, n_rows: int, seed: int) -> Measurements:
    """Distances are in units of the predictions' standard deviation, and means over gappy rows."""
    rng, (suits, make) = seeded(seed), KINDS[kind]
    train, test = _whole(source.load()).split(rng)
    if not suits(train):
        return []
    model = make(train).fit(train.X, train.y)
    ours = hw.expect(model, train.X, random_state=seed)
    if ours.imported_:  # No tree has split on the ratio, so there is nothing to measure.
        return []
    whole = test.X.sample(_TIMED_ROWS, replace=True, random_state=seed)
    X = at_random(0.3)(whole, rng)
    few = X[X.isna().any(axis=1)][:n_rows]

    def over_completions(row: int) -> Floats:
        completed = ours.density_.complete(few[row : row + 1], _COMPLETIONS, random_state=rng)
        return outputs(model, completed).reshape(_COMPLETIONS, -1).astype(float)

    drawn = np.array([over_completions(row) for row in range(len(few))])
    reference, found = drawn.mean(axis=1), outputs(ours, few).reshape(len(few), -1)
    spread = reference.std(axis=0).mean()
    # The reference is a mean of random draws, so this is its own mean absolute error.
    by_chance = drawn.std(axis=1).mean() * np.sqrt(2 / np.pi / _COMPLETIONS)
    own, theirs = seconds(lambda: outputs(ours, X), lambda: outputs(model, whole), repeats=1)
    return [
        {
            "table": source.name,
            "model": kind,
            "seed": seed,
            "distance": np.abs(found - reference).mean() / spread,
            "reference's own distance": by_chance / spread,
            "µs a row": 1e6 * own / len(X),
            "time over own": own / theirs,
        }
    ]


def memory(source: TableSource) -> Measurements:
    """The peak memory of a prediction, which must not grow with the rows beyond its output."""
    rng = seeded(0)
    train, test = _whole(source.load()).split(rng)
    numbers = train.X.select_dtypes("number")
    ours = hw.expect(Ridge().fit(numbers, train.y), numbers)
    X = at_random(0.3)(
        test.X[numbers.columns].sample(_MANY_ROWS, replace=True, random_state=0), rng
    )
    outputs(ours, X[:100])
    about = {"table": source.name, "model": "linear"}
    return [
        about | {"rows": n, "peak MB": peak_megabytes(partial(outputs, ours, X[:n]))}
        for n in (_MANY_ROWS // 10, _MANY_ROWS)
    ]


def _whole(data: Dataset) -> Dataset:
    """Most of these models cannot be trained on gaps, so those get a column's commonest value."""
    return replace(data, X=data.X.fillna(data.X.mode().iloc[0]))
