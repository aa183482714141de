"""The speed of expected prediction, and of training its density."""

import copy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, as_codes, at_random
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.missing.methods import METHODS, Trained, xgboost_model
from hiddenwood_experiments.runner import Measurements, seeded
from hiddenwood_experiments.timing import compared, seconds

_ROWS, _IMPUTED_ROWS = 10_000, 1000
_OWN = "its own predict"


class _Setting:
    """A table as an array of codes, which spares both sides the reading of a frame."""

    def __init__(self, source: TableSource) -> None:
        self.train, self.test = source.load().split(seeded(0))
        self.X, self.y = as_codes(self.train.X), self.train.y
        self.whole = np.resize(as_codes(self.test.X.dropna()), (_ROWS, self.X.shape[1]))

    def gappy(self, share: float) -> Floats:
        return np.where(seeded(share).random(self.whole.shape) < share, np.nan, self.whole)

    def models(self, **options: Any) -> tuple[hw.ExpectedModel, Any]:
        booster = xgboost_model(self.train, **options).fit(self.X, self.y)
        return hw.expect(booster, self.X), booster


def _against(
    work: str, data: str, ours: Any, theirs: Any, rows: Floats, method: str = "predict"
) -> dict[str, Any]:
    return compared(
        work,
        data,
        partial(getattr(ours, method), rows),
        _OWN,
        partial(getattr(theirs, method), rows),
    )


def prediction(source: TableSource) -> Measurements:
    setting, name = _Setting(source), source.name
    ours, booster = setting.models()
    rows, threaded = setting.gappy(0.3), copy.copy(ours)
    threaded.n_jobs = 2
    one = rows[np.isnan(rows).sum(axis=1) == round(0.3 * rows.shape[1])][:1]
    above = Dataset(setting.train.X, (setting.y > np.median(setting.y)) * 1, [0, 1])
    classifier = xgboost_model(above).fit(setting.X, above.y)

    trained = Trained(setting.train, xgboost_model)
    frame = at_random(0.3)(setting.test.X[:_IMPUTED_ROWS], seeded(1))
    method: dict[str, Callable[[], object]] = {
        key: partial(each, trained, frame) for key, each in METHODS.items()
    }
    return [
        _against("30% missing", name, ours, booster, rows),
        _against("90% missing", name, ours, booster, setting.gappy(0.9)),
        _against("none missing", name, ours, booster, setting.whole),
        _against("one row", name, ours, booster, one),
        _against(
            "binary predict_proba",
            name,
            hw.expect(classifier, setting.X),
            classifier,
            rows,
            "predict_proba",
        ),
        compared(
            "two threads",
            name,
            partial(threaded.predict, rows),
            "one thread",
            partial(ours.predict, rows),
        ),
        *(
            compared("30% missing, a frame", name, method["Expected"], peer, method[peer])
            for peer in ("Default branches", "kNN", "Hot-deck")
        ),
    ]


def tradeoff(source: TableSource) -> Measurements:
    train, test = source.load().split(seeded(0))
    trained, X = Trained(train, xgboost_model), at_random(0.3)(test.X, seeded(1))
    ways: dict[str, Callable[[], Floats]] = {
        name: partial(METHODS[name], trained, X)
        for name in ("Median", "kNN", "Iterative, linear", "Hot-deck")
    }
    for size, members in ((8, 1), (32, 1), (128, 1), (256, 1), (256, 4)):
        model = trained.expect(hw.Mixture(n_components=size, n_members=members))
        ways[f"Expected {size * members}"] = partial(model.predict, X)
    errors = [test.error(way()) for way in ways.values()]
    own, *times = seconds(partial(trained.predict, X), *ways.values(), repeats=2)
    return [
        {
            "work": "trade-off",
            "data": source.name,
            "method": name,
            "ratio": time / own,
            "error": error,
        }
        for name, time, error in zip(ways, times, errors, strict=True)
    ]


def scaling(source: TableSource, quick: bool) -> Measurements:
    setting, name, n_trees = _Setting(source), source.name, 5 if quick else 100
    rows = setting.gappy(0.3)
    (ours, _) = setting.models(n_estimators=n_trees)
    (larger, booster) = setting.models(n_estimators=10 * n_trees)
    many = np.tile(rows, (2, 1))
    most = np.tile(many, (10, 1))
    forest = RandomForestRegressor(n_trees, random_state=0).fit(setting.X, setting.y)
    wide = _synthetic(1000 if quick else 6000, 200)
    wide_booster = xgboost_model(wide, n_estimators=n_trees).fit(wide.X.to_numpy(), wide.y)
    wide_rows = at_random(0.3)(wide.X, seeded(2)).to_numpy()
    return [
        _against(f"{len(many):,} rows", name, ours, setting.models(n_estimators=n_trees)[1], many),
        compared(
            "10 times the rows",
            name,
            partial(ours.predict, most),
            "a tenth",
            partial(ours.predict, many),
            repeats=2,
        ),
        compared(
            "10 times the trees",
            name,
            partial(larger.predict, rows),
            "a tenth",
            partial(ours.predict, rows),
            repeats=2,
        ),
        _against(f"{10 * n_trees:,} trees", name, larger, booster, rows),
        _against("unpruned random forest", name, hw.expect(forest, setting.X), forest, rows[:2000]),
        _against(
            "200 columns",
            "synthetic",
            hw.expect(wide_booster, wide.X.to_numpy()),
            wide_booster,
            wide_rows,
        ),
    ]


def training(quick: bool) -> Measurements:
    data = _synthetic(5000 if quick else 1_000_000, 50)
    X, density = data.X.to_numpy(), hw.Mixture(random_state=0)
    density.fit(X[:100])  # imports and compilation aside
    work = f"density on {len(X):,} rows of 50 columns"
    return [
        compared(
            work,
            "synthetic",
            partial(density.fit, X),
            "training XGBoost",
            partial(xgboost_model(data).fit, X, data.y),
            repeats=1,
        )
    ]


def cold_start(source: TableSource) -> Measurements:
    setting = _Setting(source)
    ours, booster = setting.models()
    programs = (
        "import hiddenwood as hw; model = hw.load('model.hw')",
        "import xgboost; model = xgboost.XGBRegressor(); model.load_model('model.ubj')",
    )
    with tempfile.TemporaryDirectory() as folder:
        hw.save(ours, Path(folder, "model.hw"))
        booster.save_model(Path(folder, "model.ubj"))
        np.save(Path(folder, "rows.npy"), setting.gappy(0.3)[:100])
        own, theirs = (
            partial(
                subprocess.run,
                [
                    sys.executable,
                    "-c",
                    f"{each}; import numpy; model.predict(numpy.load('rows.npy'))",
                ],
                cwd=folder,
                check=True,
            )
            for each in programs
        )
        return [
            compared(
                "new process, load and predict",
                source.name,
                own,
                "XGBoost's wrapper",
                theirs,
                memory=False,
            )
        ]


def _synthetic(n_rows: int, n_columns: int) -> Dataset:
    """Columns that share a few factors."""
    rng = seeded(n_rows, n_columns)
    factors = rng.normal(size=(n_rows, 5))
    X = (factors @ rng.normal(size=(5, n_columns)) + rng.normal(size=(n_rows, n_columns))).astype(
        np.float32
    )
    return Dataset(pd.DataFrame(X), np.sin(factors[:, 0]) + factors[:, 1] * factors[:, 2])
