"""Every table may be a file, and the estimators offer what `ExpectedModel` does."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests.adapters.missing.models import expect
from tests.references import mixed_table, with_gaps

WHOLE, Y = mixed_table(200)
WHOLE = WHOLE[["size", "age"]].round(2)
X = with_gaps(WHOLE, 0.2).dropna(how="all")
Y = np.asarray(Y)[X.index].round(2)
EM = hw.Mixture(method="em", n_components=4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "rows.csv"
    X.assign(y=Y).to_csv(path, index=False)
    return path


def test_a_file_gives_what_its_table_does(path):
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, Y)
    model = expect(tree, path)
    for method in ("predict", "predict_std", "predict_interval", "rank_missing", "gap_report"):
        assert_array_equal(getattr(model, method)(path), getattr(model, method)(X))
    for method in (model.score, model.expected_loss):
        assert method(path, "y") == method(X, Y)
    refits = (model.refit(*given, method="joint") for given in [(path, "y"), (X, Y)])
    assert_allclose(*(each.predict(X) for each in refits))
    assert_allclose(model.density_.score_samples(path), model.density_.score_samples(X))
    median = hw.baseline(tree, path, "y", "Median")
    assert_allclose(median(path), median(X))


def test_an_estimator_learns_from_a_file_and_by_default_learns_the_same_again(path):
    estimator = hw.ExpectedRegressor(DecisionTreeRegressor(max_features=1), density=EM)
    assert_array_equal(estimator.fit(path, "y").predict(X), estimator.fit(X, Y).predict(X))


def test_an_estimator_has_the_methods_and_attributes_of_its_model():
    estimator = hw.ExpectedRegressor(DecisionTreeRegressor(max_depth=3), density=EM)
    with pytest.raises(NotFittedError):
        estimator.gap_report(X)
    model = estimator.fit(X[:100], Y[:100]).model_
    public = {name for name, _ in inspect.getmembers(model) if not name.startswith("_")}
    assert {name for name in public if not hasattr(estimator, name)} <= {
        "decision_function",
        "predict_proba",
    }
    intervals = (
        each.calibrate(X[100:], Y[100:]).predict_interval(X, of="outcome")
        for each in (estimator, model)
    )
    assert_array_equal(*intervals)


def test_a_refitted_booster_keeps_a_column_name_with_a_backslash():
    rows = pd.DataFrame({"domain\\user": WHOLE["size"], "é": WHOLE["age"]})
    y = rows.sum(axis=1)
    refitted = expect(XGBRegressor(n_estimators=2).fit(rows, y), rows).refit(rows, y)
    assert refitted.to_native().predict(rows) == pytest.approx(refitted.predict(rows), abs=1e-4)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_booster_is_trained_on_the_text_of_an_arrow_table(library):
    booster = XGBRegressor if library == "xgboost" else partial(LGBMRegressor, verbose=-1)
    rows = pa.table({"kind": ["oak", "ash"] * 60, "size": [1.0, 2.0, 3.0] * 40})
    model = hw.ExpectedRegressor(booster(n_estimators=40), method="joint").fit(rows, [0, 5] * 60)
    assert model.predict(rows)[:2] == pytest.approx([0, 5], abs=0.1)


def test_adapt_reads_the_gaps_to_expect_from_a_path_given_as_text(tmp_path):
    rows = WHOLE[["size", "age"]]
    model = expect(XGBRegressor(n_estimators=5).fit(rows, y := rows.sum(axis=1)), rows)
    hw.write_table(recent := rows.assign(age=float("nan")), path := tmp_path / "recent.csv")
    adapted = (model.adapt(rows, y, like=like) for like in (str(path), recent))
    assert_array_equal(*(each.predict(recent) for each in adapted))


@pytest.mark.usefixtures("brief_evaluation")
def test_the_advised_code_runs_on_text_for_a_booster_that_knows_categories():
    X, y = mixed_table(800)
    is_gap = X.index % 5 == 0
    X, y = X.assign(age=X.age.mask(is_gap)), y - 4 * is_gap
    model = LGBMRegressor(n_estimators=30, verbose=-1)
    model.fit(X[:500].astype({"kind": "category"}), y[:500])
    advice = hw.evaluate(model, X[:500], y[:500], test=(X[500:], y[500:])).advice
    names = {"hw": hw, "model": model, "X": X[:500], "y": y[:500], "rows": X[500:]}
    assert abs(eval(advice.code[0], names) - y[500:]).mean() < y.std() / 2


def test_xgboosts_binary_file_is_read_whole_and_refused_if_cut(tmp_path):
    rows = pd.DataFrame({"domain\\user": WHOLE["size"], "é": WHOLE["age"]})
    booster = XGBRegressor(n_estimators=2).fit(rows, rows.sum(axis=1))
    booster.save_model(path := tmp_path / "m.ubj")
    assert expect(path, rows).imported_
    content = path.read_bytes()
    for end in [*range(100, len(content), 199), *range(len(content) - 40, len(content))]:
        path.write_bytes(content[:end])
        with pytest.raises(hw.InputError, match="cut short"):
            expect(path, rows)
