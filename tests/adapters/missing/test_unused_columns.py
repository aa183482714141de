"""Columns that a pipeline drops are no obstacle, and their values are never saved."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from tests import sweeps
from tests.adapters.missing.models import expect
from tests.references import crossed, with_gaps

pytestmark = pytest.mark.filterwarnings("error::hiddenwood.HiddenwoodWarning")
PHONE = 447700900123.0


def table():
    X, y = crossed()
    X.insert(0, "day", pd.date_range("2024-01-01", periods=len(X), tz="UTC"))
    X.insert(2, "email", [f"customer{i}@example.org" for i in range(len(X))])
    return X.assign(phone=PHONE + X.index, tags=[["new"]] * len(X)), y


def keeping(columns=("a", "b")):
    steps = make_column_transformer(("passthrough", list(columns)))
    return make_pipeline(steps, DecisionTreeRegressor())


@pytest.mark.parametrize(
    "fit",
    sweeps.sweep(
        [
            lambda X, y: expect(keeping().fit(X, y), X),
            lambda X, y: expect(keeping().fit(X, y), X[["b", "a"]]),
            lambda X, y: expect(keeping().fit(X, y), pl.from_pandas(X)),
            lambda X, y: expect(
                keeping().fit(X, y), X, density=hw.Mixture(method="em").fit(X[["a", "b"]])
            ),
            lambda X, y: expect(
                make_pipeline(
                    FunctionTransformer(lambda t: t[["b", "a"]]), DecisionTreeRegressor()
                ).fit(X, y),
                X,
            ),
            lambda X, y: hw.ExpectedRegressor(
                keeping(), density=hw.Mixture(method="em"), random_state=0
            ).fit(X.assign(b=with_gaps(X[["b"]], 0.05)), y),
        ],
        0,
        4,
    ),
)
def test_dropped_columns_are_neither_read_nor_saved(fit, tmp_path):
    X, y = table()
    hw.save(fit(X, y), tmp_path / "m.hw")
    content, model = (tmp_path / "m.hw").read_bytes(), hw.load(tmp_path / "m.hw")
    assert b"example.org" not in content
    assert np.float64(PHONE).tobytes() not in content
    for rows in (X[:2].assign(a=np.nan, email="new@example.org"), X[:2][["a", "b"]].assign(a=None)):
        assert_allclose(model.predict(rows), [10, 11], atol=0.6)


def test_an_array_keeps_its_positions():
    X, y = table()
    X = X.drop(columns="tags").to_numpy()
    model = expect(keeping([1, 3]).fit(X, y), X, keep_default=[0])
    row = [[None, None, "new@example.org", 2.0, None]]
    assert model.n_features_in_ == 5
    assert_allclose(model.predict(row), [11], atol=0.5)
    assert model.rank_missing(row).gt(0).to_numpy().tolist() == [[False, True, False, False, False]]
    assert model.density_.complete(row)[0, 1] in (1, 2, 3)


def test_a_column_that_a_step_reads_counts_even_if_the_table_shows_no_effect():
    X, y = crossed(("plain", "other", "rare"))
    flag = FunctionTransformer(lambda t: t.assign(a=t.a == "rare"))
    pipeline = make_pipeline(flag, DecisionTreeRegressor()).fit(X, y)
    model = expect(pipeline, X[X.a != "rare"])
    np.testing.assert_allclose(model.predict(X), pipeline.predict(X))


@pytest.mark.usefixtures("brief_evaluation")
def test_evaluate_removes_only_the_columns_that_count():
    X, y = table()
    scenarios = set(hw.evaluate(keeping().fit(X, y), X, y).table.scenario)
    assert {each for each in scenarios if "without" in each} == {"without a", "without b"}
