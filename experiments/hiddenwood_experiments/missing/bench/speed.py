"""The speed of expected prediction, and of training its density."""

import copy
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, as_codes, at_random
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.missing.methods import METHODS, Trained, xgboost_model
from hiddenwood_experiments.runner import Measurements, seeded
from hiddenwood_experiments.timing import compared, seconds

_ROWS, _IMPUTED_ROWS = 20_000, 1000
_OWN = "its own predict"


class _Arrays:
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

    def binary(self) -> tuple[hw.ExpectedModel, Any]:
        above = Dataset(self.train.X, (self.y > np.median(self.y)) * 1, [0, 1])
        booster = xgboost_model(above).fit(self.X, above.y)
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
    arrays, name = _Arrays(source), source.name
    ours, booster = arrays.models()
    exact = hw.expect(booster, arrays.X, density=hw.Mixture(correlated=False))
    rows, threaded = arrays.gappy(0.3), copy.copy(ours)
    threaded.n_jobs = 2
    one = rows[np.isnan(rows).sum(axis=1) == round(0.3 * rows.shape[1])][:1]

    trained = Trained(arrays.train)
    frame = at_random(0.3)(arrays.test.X[:_IMPUTED_ROWS], seeded(1))
    method: dict[str, Callable[[], object]] = {
        key: partial(each, trained, frame) for key, each in METHODS.items()
    }
    return [
        _against("30% missing", name, ours, booster, rows),
        _against("30% missing, correlated=False", name, exact, booster, rows),
        _against("90% missing", name, ours, booster, arrays.gappy(0.9)),
        _against("none missing", name, ours, booster, arrays.whole),
        _against("one row", name, ours, booster, one),
        _against("binary predict_proba", name, *arrays.binary(), rows, "predict_proba"),
        compared(
            "two threads",
            name,
            partial(threaded.predict, rows),
            "one thread",
            partial(ours.predict, rows),
        ),
        *(
            compared("30% missing, a frame", name, method["Expected"], peer, method[peer])
            for peer in ("Default branches", "kNN", "Hot-deck", "Gaussian copula")
        ),
    ]


def features(source: TableSource) -> Measurements:
    """What a model may be asked beyond `predict`, with 30% of cells missing."""
    arrays, name = _Arrays(source), source.name
    ours, booster = arrays.models()
    rows, main = arrays.gappy(0.3), int(booster.feature_importances_.argmax())
    outage = np.where(np.arange(rows.shape[1]) == main, np.nan, arrays.whole)
    adapted = ours.adapt(arrays.X, arrays.y, like=[main])
    keeping = hw.expect(booster, arrays.X, density=ours.density_, keep_default=[main])
    calibrated = ours.calibrate(as_codes(arrays.test.X), arrays.test.y)
    few, fewest = rows[:2000], rows[:100]
    works: dict[str, tuple[Callable[[Floats], object], Floats]] = {
        "adapted, in an outage": (adapted.predict, outage),
        "not adapted, in an outage": (ours.predict, outage),
        "unknown= of a kept column": (partial(keeping.predict, unknown=[main]), rows),
        "interval for the prediction": (ours.predict_interval, few),
        "interval for the outcome": (partial(calibrated.predict_interval, of="outcome"), few),
        "explain": (ours.explain, fewest),
    }
    return [
        compared(work, name, partial(call, X), _OWN, partial(booster.predict, X), repeats=2)
        for work, (call, X) in works.items()
    ]


def many_classes(source: TableSource) -> Measurements:
    arrays = _Arrays(source)
    ours, booster = arrays.models()
    work = f"predict_proba of {len(ours.classes_)} classes"
    return [
        _against(f"{work}, {share:.0%} missing", source.name, ours, booster, rows, "predict_proba")
        for share, rows in ((0.3, arrays.gappy(0.3)[:2000]), (0, arrays.whole[:2000]))
    ]


def tradeoff(source: TableSource) -> Measurements:
    train, test = source.load().split(seeded(0))
    trained, X = Trained(train), at_random(0.3)(test.X, seeded(1))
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
    arrays, name, n_trees = _Arrays(source), source.name, 5 if quick else 100
    rows = arrays.gappy(0.3)
    ours, _ = arrays.models(n_estimators=n_trees)
    larger, booster = arrays.models(n_estimators=10 * n_trees)
    most = np.tile(rows, (10, 1))
    forest = RandomForestRegressor(n_trees, random_state=0).fit(arrays.X, arrays.y)
    wide = _synthetic(1000 if quick else 6000, 200)
    wide_booster = xgboost_model(wide, n_estimators=n_trees).fit(wide.X.to_numpy(), wide.y)
    wide_rows = at_random(0.3)(wide.X, seeded(2)).to_numpy()
    return [
        compared(
            "10 times the rows",
            name,
            partial(ours.predict, most),
            "a tenth",
            partial(ours.predict, rows),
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
        _against("unpruned random forest", name, hw.expect(forest, arrays.X), forest, rows[:2000]),
        _against(
            "200 columns",
            "synthetic",
            hw.expect(wide_booster, wide.X.to_numpy()),
            wide_booster,
            wide_rows,
        ),
    ]


def wide_table(quick: bool) -> Measurements:
    """Sixty correlated columns, under the default density and under uncorrelated components."""
    data = _synthetic(300 if quick else 6000, 60)
    X, rows = data.X.to_numpy(), at_random(0.3)(data.X, seeded(3)).to_numpy()
    above = Dataset(data.X, (data.y > np.median(data.y)) * 1, [0, 1])
    booster, classifier = (xgboost_model(own).fit(X, own.y) for own in (data, above))
    ours, uncorrelated = hw.expect(booster, X), hw.Mixture(correlated=False)
    chances = hw.expect(classifier, X), classifier
    return [
        _against("60 columns, 30% missing", "synthetic", ours, booster, rows),
        _against("60 columns, none missing", "synthetic", ours, booster, X),
        _against("60 columns, binary predict_proba", "synthetic", *chances, rows, "predict_proba"),
        compared(
            "expect on 60 columns",
            "synthetic",
            partial(hw.expect, booster, X),
            "correlated=False",
            partial(hw.expect, booster, X, density=uncorrelated),
            repeats=1,
        ),
    ]


def width(quick: bool) -> Measurements:
    """`expect` on 500 rows, at ten times the columns."""

    def expecting(n_columns: int, *steps: Any) -> Callable[[], object]:
        data = _synthetic(500, n_columns)
        trees = xgboost_model(data, n_estimators=20, max_bin=32)
        model = make_pipeline(*steps, trees).fit(X := data.X.add_prefix("c"), data.y)
        return partial(hw.expect, model, X)

    few = 3 if quick else 200
    expecting(2)()  # imports and compilation aside
    return [
        compared(
            f"expect on {10 * few:,} columns{told}",
            "synthetic",
            expecting(10 * few, *map(clone, steps)),
            "a tenth",
            expecting(few, *map(clone, steps)),
            repeats=1,
            memory=False,
        )
        for told, steps in (("", []), (", scaled in a pipeline", [StandardScaler()]))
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
    """New processes that load a model and predict 100 rows, some of them whole."""
    arrays = _Arrays(source)
    ours, booster = arrays.models()
    with tempfile.TemporaryDirectory() as folder:
        hw.save(ours, Path(folder, "regressor.hw"))
        hw.save(arrays.binary()[0], Path(folder, "classifier.hw"))
        booster.save_model(Path(folder, "model.ubj"))
        np.save(Path(folder, "rows.npy"), np.vstack([arrays.gappy(0.3)[:90], arrays.whole[:10]]))

        def run(loading: str, *, is_first: bool = False) -> None:
            program = f"{loading}; import numpy; model.predict(numpy.load('rows.npy'))"
            cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if is_first else {}
            command = [sys.executable, "-c", program]
            subprocess.run(command, cwd=folder, env=os.environ | cache, check=True)

        loading = "import hiddenwood as hw; model = hw.load('{}.hw')"
        loaders = {kind: partial(run, loading.format(kind)) for kind in ("regressor", "classifier")}
        loaders["classifier, beside pandas"] = partial(
            run, f"import pandas; {loading.format('classifier')}"
        )
        theirs = "import xgboost; model = xgboost.XGBRegressor(); model.load_model('model.ubj')"
        works = [
            ("new process", loaders["regressor"], "XGBoost's wrapper", partial(run, theirs)),
            *(
                (f"first process, {kind}", partial(later, is_first=True), "a later one", later)
                for kind, later in loaders.items()
            ),
        ]
        return [
            compared(work, source.name, own, peer, other, repeats=2, memory=False)
            for work, own, peer, other in works
        ]


def _synthetic(n_rows: int, n_columns: int) -> Dataset:
    """Columns that share a few factors."""
    rng = seeded(n_rows, n_columns)
    factors = rng.normal(size=(n_rows, 5))
    X = (factors @ rng.normal(size=(5, n_columns)) + rng.normal(size=(n_rows, n_columns))).astype(
        np.float32
    )
    return Dataset(pd.DataFrame(X), np.sin(factors[:, 0]) + factors[:, 1] * factors[:, 2])
