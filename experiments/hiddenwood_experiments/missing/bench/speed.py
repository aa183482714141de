"""The speed of expected prediction, and of training its density.

Each function is one part of `hiddenwood bench speed`. It times some work of ours beside a peer's,
in turns, so that a busy machine slows both alike. Unless a name says otherwise, the model is the
standard XGBoost model, and 30% of the cells are missing.
"""

import copy
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, as_codes, at_random, outputs
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.missing.methods import METHODS, Trained, xgboost_model
from hiddenwood_experiments.runner import Measurements, seeded
from hiddenwood_experiments.timing import compared, seconds

_ROWS = 20_000  # of a batch
_FEW_ROWS = 2000  # of a batch for work that is slow


class _Race:
    """A model and our version of it, on arrays, which spares both the reading of a frame."""

    def __init__(self, name: str, train: Dataset, whole: Floats, model: Any = None) -> None:
        self.name, self.train, self.whole, self.X = name, train, whole, as_codes(train.X)
        self.theirs = (xgboost_model(train) if model is None else model).fit(self.X, train.y)
        self.ours = hw.expect(self.theirs, self.X)
        self.rows = self.with_gaps(0.3)

    @classmethod
    def on(cls, table: TableSource) -> "_Race":
        train, test = table.load().split(seeded(0))
        return cls(
            table.name, train, np.resize(as_codes(test.X.dropna()), (_ROWS, train.X.shape[1]))
        )

    @classmethod
    def on_synthetic(cls, n_rows: int, n_columns: int) -> "_Race":
        data = _synthetic(n_rows, n_columns)
        return cls("synthetic", data, data.X.to_numpy())

    def of(self, model: Any) -> "_Race":
        """Another model of the same table."""
        return _Race(self.name, self.train, self.whole, model)

    def binary(self) -> "_Race":
        """A classifier of whether the target is above its median."""
        is_above = self.train.y > np.median(self.train.y)
        return _Race(self.name, replace(self.train, y=is_above * 1, classes=[0, 1]), self.whole)

    def with_gaps(self, share: float) -> Floats:
        return np.where(seeded(share).random(self.whole.shape) < share, np.nan, self.whole)

    def timed(self, work: str, rows: Floats | None = None, call: Any = None) -> dict[str, Any]:
        """Our prediction, or another `call` on the rows, against the model's own prediction."""
        rows = self.rows if rows is None else rows
        ours = partial(call or partial(outputs, self.ours), rows)
        theirs = partial(outputs, self.theirs, rows)
        return compared(work, self.name, ours, "its own predict", theirs, repeats=2 if call else 3)


def prediction(table: TableSource) -> Measurements:
    race = _Race.on(table)
    exact = hw.expect(race.theirs, race.X, density=hw.Mixture(correlated=False))
    n_gaps = np.isnan(race.rows).sum(axis=1)
    typical_row = race.rows[n_gaps == round(0.3 * race.rows.shape[1])][:1]
    one_thread = partial(race.ours.predict, race.rows)
    two_threads = partial(copy.copy(race.ours).set_params(n_jobs=2).predict, race.rows)

    train, test = table.load().split(seeded(0))
    trained, frame = Trained(train), at_random(0.3)(test.X[:1000], seeded(1))
    on_frame = {name: partial(method, trained, frame) for name, method in METHODS.items()}
    return [
        race.timed("30% missing"),
        race.timed("30% missing, correlated=False", call=exact.predict),
        race.timed("90% missing", race.with_gaps(0.9)),
        race.timed("none missing", race.whole),
        race.timed("one row", typical_row),
        race.binary().timed("binary predict_proba"),
        compared("two threads", table.name, two_threads, "one thread", one_thread),
        *(
            compared("30% missing, a frame", table.name, on_frame["Expected"], peer, on_frame[peer])
            for peer in ("Default branches", "kNN", "Hot-deck", "Gaussian copula")
        ),
    ]


def features(table: TableSource) -> Measurements:
    """What a model may be asked beyond `predict`."""
    race, (_, test) = _Race.on(table), table.load().split(seeded(0))
    ours, rows, main = race.ours, race.rows, int(race.theirs.feature_importances_.argmax())
    outage = np.where(np.arange(rows.shape[1]) == main, np.nan, race.whole)
    adapted = ours.adapt(race.X, race.train.y, like=[main])
    keeping = hw.expect(race.theirs, race.X, density=ours.density_, keep_default=[main])
    of_outcome = partial(ours.calibrate(as_codes(test.X), test.y).predict_interval, of="outcome")
    return [
        race.timed("adapted, in an outage", outage, adapted.predict),
        race.timed("not adapted, in an outage", outage),
        race.timed("unknown= of a kept column", rows, partial(keeping.predict, unknown=[main])),
        race.timed("interval for the prediction", rows[:_FEW_ROWS], ours.predict_interval),
        race.timed("interval for the outcome", rows[:_FEW_ROWS], of_outcome),
        race.timed("explain", rows[:100], ours.explain),
    ]


def many_classes(table: TableSource) -> Measurements:
    race = _Race.on(table)
    work = f"predict_proba of {len(race.ours.classes_)} classes"
    return [
        race.timed(f"{work}, {share:.0%} missing", race.with_gaps(share)[:_FEW_ROWS])
        for share in (0.3, 0)
    ]


def tradeoff(table: TableSource) -> Measurements:
    """The error and the time of some imputers, and of densities of several sizes."""
    train, test = table.load().split(seeded(0))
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
    about = {"work": "trade-off", "data": table.name}
    return [
        about | {"method": name, "ratio": time / own, "error": error}
        for name, time, error in zip(ways, times, errors, strict=True)
    ]


def scaling(table: TableSource, quick: bool) -> Measurements:
    """More rows, more trees, larger trees and more columns."""
    race, n_trees = _Race.on(table), 5 if quick else 100
    usual, larger = (race.of(xgboost_model(race.train, n_estimators=n * n_trees)) for n in (1, 10))
    forest = race.of(RandomForestRegressor(n_trees, random_state=0))
    a_tenth = partial(usual.ours.predict, race.rows)
    tenfold = {
        "10 times the rows": partial(usual.ours.predict, np.tile(race.rows, (10, 1))),
        "10 times the trees": partial(larger.ours.predict, race.rows),
    }
    return [
        *(
            compared(w, table.name, call, "a tenth", a_tenth, repeats=2)
            for w, call in tenfold.items()
        ),
        larger.timed(f"{10 * n_trees:,} trees"),
        forest.timed("unpruned random forest", race.rows[:_FEW_ROWS]),
        _Race.on_synthetic(200 if quick else 6000, 200).timed("200 columns"),
    ]


def wide_table(quick: bool) -> Measurements:
    """Sixty correlated columns, under the default density and under uncorrelated components."""
    race = _Race.on_synthetic(300 if quick else 6000, 60)
    usual = partial(hw.expect, race.theirs, race.X)
    uncorrelated = partial(usual, density=hw.Mixture(correlated=False))
    return [
        race.timed("60 columns, 30% missing"),
        race.timed("60 columns, none missing", race.whole),
        race.binary().timed("60 columns, binary predict_proba"),
        compared(
            "expect on 60 columns", race.name, usual, "correlated=False", uncorrelated, repeats=1
        ),
    ]


def service(quick: bool) -> Measurements:
    """A large LightGBM model of 45 columns: single rows as dicts, and a mask for `unknown`."""
    data = _synthetic(300 if quick else 6000, 45)
    whole, kept = data.X.add_prefix("c").astype(float), [f"c{place}" for place in range(12)]
    X = at_random(0.1)(whole, seeded(0))
    options = {"n_estimators": 6 if quick else 600, "n_jobs": 1, "verbose": -1}
    booster = require("lightgbm").LGBMRegressor(**options).fit(X, data.y).booster_
    ours, rows = hw.expect(booster, X, keep_default=kept), []
    for work, table in ("whole", whole), ("10% missing", X):
        as_dicts, as_arrays = table[:20].to_dict("records"), table[:20].to_numpy()[:, None]
        one_by_one = partial(_each, ours.predict, as_dicts)
        theirs = partial(_each, partial(booster.predict, num_threads=1), as_arrays)
        rows.append(compared(f"20 dicts, {work}", "synthetic", one_by_one, "arrays", theirs))
    batch = at_random(0.3)(whole[:_FEW_ROWS], seeded(1))
    by_cell = partial(ours.predict, batch, unknown=seeded(2).random(batch.shape) < 0.5)
    by_column = partial(ours.predict, batch, unknown=kept)
    return [*rows, compared("unknown= as a mask", "synthetic", by_cell, "as columns", by_column)]


def _each(call: Callable[[Any], object], rows: Any) -> None:
    for row in rows:
        call(row)


def width(quick: bool) -> Measurements:
    """`expect` on 500 rows, at ten times the columns."""

    def expecting(n_columns: int, is_scaled: bool) -> Callable[[], object]:
        data = _synthetic(500, n_columns)
        X, steps = data.X.add_prefix("c"), [StandardScaler()] if is_scaled else []
        model = make_pipeline(*steps, xgboost_model(data, n_estimators=20, max_bin=32))
        return partial(hw.expect, model.fit(X, data.y), X)

    few, rows = 3 if quick else 200, []
    expecting(2, False)()  # This takes the imports and the compilation out of the timing.
    for is_scaled, suffix in ((False, ""), (True, ", scaled in a pipeline")):
        wide, narrow = expecting(10 * few, is_scaled), expecting(few, is_scaled)
        work = f"expect on {10 * few:,} columns{suffix}"
        rows.append(compared(work, "synthetic", wide, "a tenth", narrow, repeats=1, memory=False))
    return rows


def training(quick: bool) -> Measurements:
    data = _synthetic(5000 if quick else 1_000_000, 50)
    X, density = data.X.to_numpy(), hw.Mixture()
    density.fit(X[:100])  # This takes the imports and the compilation out of the timing.
    ours, theirs = partial(density.fit, X), partial(xgboost_model(data).fit, X, data.y)
    work = f"density on {len(X):,} rows of 50 columns"
    return [compared(work, "synthetic", ours, "training XGBoost", theirs, repeats=1)]


def cold_start(table: TableSource) -> Measurements:
    """New processes that load a model and predict 100 rows, some of them whole."""
    race = _Race.on(table)
    with tempfile.TemporaryDirectory() as folder:
        hw.save(race.ours, Path(folder, "regressor.hw"))
        hw.save(race.binary().ours, Path(folder, "classifier.hw"))
        race.theirs.save_model(Path(folder, "model.ubj"))
        np.save(Path(folder, "rows.npy"), np.vstack([race.rows[:90], race.whole[:10]]))

        def run(loading: str, *, is_first: bool = False) -> None:
            """The first process on a machine finds no compiled code in numba's cache."""
            program = f"{loading}; import numpy; model.predict(numpy.load('rows.npy'))"
            cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if is_first else {}
            command = [sys.executable, "-c", program]
            subprocess.run(command, cwd=folder, env=os.environ | cache, check=True)

        loading = "import hiddenwood as hw; model = hw.load('{}.hw')"
        programs = {kind: loading.format(kind) for kind in ("regressor", "classifier")}
        programs["classifier, beside pandas"] = f"import pandas; {programs['classifier']}"
        theirs = "import xgboost; model = xgboost.XGBRegressor(); model.load_model('model.ubj')"
        timed = partial(compared, repeats=2, memory=False)
        ours = partial(run, programs["regressor"])
        rows = [timed("new process", table.name, ours, "XGBoost's wrapper", partial(run, theirs))]
        for kind, program in programs.items():
            first, later = partial(run, program, is_first=True), partial(run, program)
            rows.append(timed(f"first process, {kind}", table.name, first, "a later one", later))
        return rows


def _synthetic(n_rows: int, n_columns: int) -> Dataset:
    """Columns that share five factors, of which the target depends on three."""
    rng = seeded(n_rows, n_columns)
    factors = rng.normal(size=(n_rows, 5))
    X = factors @ rng.normal(size=(5, n_columns)) + rng.normal(size=(n_rows, n_columns))
    y = np.sin(factors[:, 0]) + factors[:, 1] * factors[:, 2]
    return Dataset(pd.DataFrame(X.astype(np.float32)), y)
