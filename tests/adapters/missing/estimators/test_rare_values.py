"""A value that one row in 200 has still counts in an average over draws."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import hiddenwood as hw
from tests.adapters.missing.models import Formula
from tests.references import normal_table

IS_RARE = np.arange(5000) < 25
OTHERS = normal_table(5000, "bc").assign(c=lambda own: own.b + 0.3 * own.c)
X = OTHERS.assign(flag=IS_RARE * 1.0)
ROWS = OTHERS[:20].assign(c=np.nan, flag=np.nan)
TREES = {"n_estimators": 30, "learning_rate": 0.3, "min_child_samples": 5, "verbose": -1}


@pytest.mark.parametrize("correlated", ["auto", False])
def test_a_linear_models_mean_includes_a_rare_flag(correlated):
    linear = LinearRegression().fit(X, 1000 * X.flag + X.b)
    model = hw.expect(linear, X, density=hw.Mixture(correlated=correlated))
    right = 1000 * model.density_.complete(ROWS, n_draws=10_000, random_state=0).flag.mean()
    assert (model.predict(ROWS) - ROWS.b).mean() == pytest.approx(right, rel=0.2)
    if correlated:
        assert_allclose(model.predict(ROWS) - ROWS.b, 5, rtol=0.1)


@pytest.mark.parametrize(
    ("column", "is_it"),
    [
        (np.where(IS_RARE, "m", np.resize(["a", "z"], 5000)), lambda own: own == "m"),
        (np.where(IS_RARE, 2, np.resize([1, 3], 5000)), lambda own: own == 2),
        (np.arange(5000.0) ** 0.5, lambda own: own < 5),
    ],
    ids=["category", "between usual values", "tail"],
)
def test_any_kind_of_rare_value_counts_in_every_row(column, is_it):
    model = hw.expect(Formula(lambda rows: 1000.0 * is_it(rows.flag)), OTHERS.assign(flag=column))
    assert_allclose(model.predict(ROWS), 5, rtol=0.2)


@pytest.mark.parametrize(
    ("trees", "y"),
    [
        (LGBMRegressor(**TREES), 1000 * X.flag + 0.1 * X.c),
        (LGBMRegressor(objective="poisson", **TREES), 1 + 200 * X.flag),
        (LGBMClassifier(reg_lambda=1, **TREES), IS_RARE),
    ],
    ids=["no link", "Poisson", "classifier"],
)
def test_trees_count_a_rare_flag_after_saving_too(trees, y, tmp_path):
    model = hw.expect(trees.fit(X, y), X)
    hw.save(model, tmp_path / "m.hw")
    method = "predict_proba" if hasattr(trees, "predict_proba") else "predict"
    found, loaded = (getattr(each, method)(ROWS) for each in (model, hw.load(tmp_path / "m.hw")))
    assert_array_equal(loaded, found)
    wanted = getattr(trees, method)(X).mean(axis=0)
    assert_allclose(found, np.broadcast_to(wanted, found.shape), rtol=0.2)


def test_a_model_without_such_a_value_is_called_no_more_often():
    calls = []
    model = hw.expect(Formula(lambda rows: calls.append(len(rows)) or rows.b + rows.c), X)
    calls.clear()
    model.predict(ROWS)
    assert sum(calls) <= 64 * len(ROWS)
