"""Conditional Shapley values: their error beside TreeSHAP's on Gaussian columns, and their time."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import norm, qmc
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import hiddenwood as hw
from hiddenwood.arrays import Bools, Floats
from hiddenwood.missing.explanation.coalitions import coalitions_of
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, outputs
from hiddenwood_experiments.missing.generated import chain
from hiddenwood_experiments.missing.methods import xgboost_model
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_TRAINING_ROWS, _COLUMNS, _TRUE_DRAWS = 6000, 6, 1024
_CORRELATIONS = (0.0, 0.5, 0.9)
_SIZES = ((1000, 10), (100, 50))  # rows and columns
_MODELS = ("regressor", "classifier", "PCA and regressor")


def run(plan: Plan) -> Summary:
    parts = plan.chosen(["error", "time"])
    n_compared, fewer = (5, 50) if plan.quick else (100, 1)
    tasks = []
    if "error" in parts:
        seeds = range(plan.n_seeds)
        tasks += [Task(error, (c, n_compared, s)) for s in seeds for c in _CORRELATIONS]
    if "time" in parts:
        tasks += [Task(speed, (kind, n // fewer, width)) for n, width in _SIZES for kind in _MODELS]
    results, summary = plan.run(tasks), {}
    if "error" in parts:
        means = results.groupby("correlation")[["ours", "TreeSHAP", "mean value"]].mean()
        means["ratio"] = means["ours"] / means["TreeSHAP"]
        summary["Mean distance from the true conditional values"] = means.reset_index()
    if "time" in parts:
        timed = results.dropna(subset="seconds").dropna(axis=1)
        summary["Time on one thread"] = timed.astype({"rows": int, "columns": int})
    return summary


def error(correlation: float, n_rows: int, seed: int) -> Measurements:
    """The mean distance of our values, and of TreeSHAP's, from the true conditional ones."""
    rng, covariance = seeded(seed), chain(_COLUMNS, correlation)
    train, X = _table(covariance, _TRAINING_ROWS, rng), _table(covariance, n_rows, rng).X
    model = xgboost_model(train).fit(train.X, train.y)
    truth = np.array(
        [true_values(model.get_booster().inplace_predict, row, covariance) for row in X.to_numpy()]
    )
    ours = hw.expect(model, train.X, random_state=seed).explain(X).values
    theirs = model.get_booster().predict(require("xgboost").DMatrix(X), pred_contribs=True)[:, :-1]
    distances = {"ours": ours - truth, "TreeSHAP": theirs - truth, "mean value": truth}
    about = {"correlation": correlation, "seed": seed}
    return [about | {name: np.abs(each).mean() for name, each in distances.items()}]


def speed(kind: str, n_rows: int, n_columns: int) -> Measurements:
    """The time of `explain`, also as a number of the model's own predictions for each row."""
    rng, covariance = seeded(0), chain(n_columns, 0.5)
    train, X = _table(covariance, _TRAINING_ROWS, rng), _table(covariance, n_rows, rng).X
    if kind == "classifier":
        train = Dataset(train.X, (train.y > np.median(train.y)).astype(int), [0, 1])
    model = xgboost_model(train)
    model = make_pipeline(PCA(), model) if kind.startswith("PCA") else model
    ours = hw.expect(model.fit(train.X, train.y), train.X)
    ours.explain(X[:1])
    many = pd.concat([train.X] * 10)
    started = time.perf_counter()
    outputs(model, many)
    between = time.perf_counter()
    found = ours.explain(X)
    seconds = time.perf_counter() - between
    return [
        {
            "model": kind,
            "rows": n_rows,
            "columns": n_columns,
            "seconds": seconds,
            "own predictions a row": seconds / n_rows / ((between - started) / len(many)),
            "standard error over value": found.standard_errors.mean() / np.abs(found.values).mean(),
        }
    ]


def _table(covariance: Floats, n_rows: int, rng: np.random.Generator) -> Dataset:
    """In each six columns, the target has a slope, a wave and a product, and ignores two."""
    X = rng.multivariate_normal(np.zeros(len(covariance)), covariance, n_rows)
    y = rng.normal(0, 0.3, n_rows)
    for first in range(0, len(covariance) - 5, 6):
        y += X[:, first] + np.sin(2 * X[:, first + 2]) + 0.5 * X[:, first + 3] * X[:, first + 5]
    return Dataset(pd.DataFrame(X).add_prefix("x"), y)


def true_values(predict: Callable[[Floats], Floats], row: Floats, covariance: Floats) -> Floats:
    """The model's values under the Gaussian itself, whose conditionals are known."""
    normals = norm.ppf(qmc.Sobol(len(row), rng=0).random(_TRUE_DRAWS))
    free = normals @ np.linalg.cholesky(covariance).T

    def worth(coalitions: Bools) -> Floats:
        # An unconditional draw becomes a conditional one if its known columns are moved to the
        # row's values, and the others follow by their regression on those.
        completed = [
            free
            + (row - free)[:, known]
            @ np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
            for known in coalitions
        ]
        predicted = predict(np.concatenate(completed))
        return np.asarray(predicted.reshape(len(coalitions), -1, 1).mean(axis=1, dtype=float))

    every = coalitions_of(len(row))
    leads = (worth(every.members) - worth(~every.members)) / 2
    nothing, all_known = worth(np.repeat([[False], [True]], len(row), axis=1))
    return every.shapley(leads, np.zeros(leads.shape), all_known - nothing)[0][:, 0]
