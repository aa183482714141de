"""An import agrees with what the user would call, on the user's own table."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests.adapters.missing.models import (
    QUIET_CATBOOST,
    catboost_model,
    expect,
    histogram_model,
    lightgbm_model,
    xgboost_model,
)
from tests.references import crossed, mixed_table, with_gaps


@pytest.mark.parametrize("grades", [[10, 20, 30], [1, 2, 3], [3, 0, 2]])
@pytest.mark.parametrize("n_shops", [3, 6])
def test_lightgbm_with_an_ordered_category_given_plain(grades, n_shops):
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"shop": rng.integers(0, n_shops, 300), "grade": rng.choice(grades, 300)})
    typed = plain.assign(grade=pd.Categorical(plain.grade, grades, ordered=True))
    y = typed.grade.cat.codes + 3 * np.sin(7 * plain.shop)
    fitted = lightgbm_model().fit(typed, y, categorical_feature=["shop"])
    assert_allclose(expect(fitted, plain).predict(plain), fitted.predict(typed), atol=1e-4)


def test_lightgbm_is_refused_where_the_values_cannot_tell_its_categorical_column():
    plain = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (300, 2)), columns=["u", "v"])
    typed = plain.assign(u=pd.Categorical(plain.u, [2, 0, 1], ordered=True))
    with pytest.raises(hw.InputError, match="'u', 'v'"):
        expect(lightgbm_model().fit(typed, plain.u + 3 * plain.v), plain)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_xgboost_with_whole_numbers_as_categories(dtype):
    plain, y = crossed((3, 1, 2))
    typed = plain.assign(a=plain.a.astype(dtype).astype("category"))
    fitted = xgboost_model().fit(typed, y)
    for table in (typed, plain):
        assert_allclose(expect(fitted, table).predict(table), fitted.predict(typed), atol=1e-4)


def test_xgboosts_file_keeps_its_categories_and_its_early_stop(tmp_path):
    plain, y = crossed(("low", "mid", "high"))
    typed = plain.assign(a=pd.Categorical(plain.a, ["low", "mid", "high"]))
    fitted = xgboost_model(n_estimators=9, learning_rate=0.5, early_stopping_rounds=2)
    fitted.fit(typed, y, eval_set=[(typed, y / 2 + 5)], verbose=False).save_model(
        tmp_path / "m.json"
    )
    assert fitted.best_iteration + 1 < fitted.get_booster().num_boosted_rounds()
    ours = expect(tmp_path / "m.json", plain)
    assert_allclose(ours.predict(plain), fitted.predict(typed), atol=1e-4)
    assert_allclose(ours.to_native().inplace_predict(typed), fitted.predict(typed), atol=1e-4)


def test_an_old_xgboost_file_without_categories_needs_their_order(tmp_path):
    plain, y = crossed(("ash", "oak", "yew"))
    booster = xgboost_model().fit(plain.astype({"a": "category"}), y).get_booster()
    document = json.loads(bytes(booster.save_raw("json")))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(hw.InputError, match="which category of 'a' has which code"):
        expect(tmp_path / "m.json", plain)
    model = expect(tmp_path / "m.json", plain.astype({"a": "category"}))
    assert_allclose(model.predict(plain), y, atol=1e-4)


def test_two_levels_of_column_names():
    X, y = crossed()
    X.columns = pd.MultiIndex.from_tuples([("flow", "min"), ("flow", "max")])
    ours = expect(xgboost_model().fit(X, y), X.iloc[:, ::-1])
    assert_allclose(ours.predict(X), y, atol=1e-4)
    assert ours.feature_names_in_.tolist() == list(X)


def test_catboosts_own_threshold_holds_everywhere(tmp_path):
    X, y = crossed()
    fitted = CatBoostClassifier(iterations=20, depth=2, **QUIET_CATBOOST)
    usual = fitted.fit(X, (y + np.arange(len(y)) % 7 * 3 > 18) * 1).predict(X)
    fitted.set_probability_threshold(0.8)
    assert (usual != fitted.predict(X)).any()
    fitted.save_model(str(tmp_path / "m.cbm"))
    hw.save(expect(tmp_path / "m.cbm", X), tmp_path / "m.hw")
    X.to_csv(tmp_path / "in.csv", index=False)
    hw.predict_file(hw.load(tmp_path / "m.hw"), tmp_path / "in.csv", tmp_path / "out.csv")
    ours = expect(fitted, X)
    for found in (
        ours.predict(X),
        ours.to_native().predict(X),
        pd.read_csv(tmp_path / "out.csv").prediction,
    ):
        assert_array_equal(found, fitted.predict(X))


class Cautious(DecisionTreeClassifier):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.9) * 1]


class Doubled(Pipeline):
    def predict(self, X):
        return 2 * super().predict(X)


class Raised(lightgbm.LGBMRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    "model",
    [
        Cautious(max_depth=1),
        Doubled([("scale", StandardScaler()), ("tree", DecisionTreeRegressor())]),
        Raised(n_estimators=2, verbose=-1),
    ],
    ids=type,
)
def test_a_model_that_changes_its_trees_answer_is_averaged(model, may_be_averaged):
    X, y = crossed()
    ours = expect(model.fit(X, (y > 10) * 1), X)
    assert not ours.imported_
    assert type(model).__name__ in repr(ours)
    assert_allclose(ours.predict(X), model.predict(X))


def test_to_native_keeps_lightgbms_early_stop():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    booster = lightgbm.train(
        {"learning_rate": 0.9, "verbose": -1},
        lightgbm.Dataset(X, X.a + 2 * X.b),
        40,
        valid_sets=[lightgbm.Dataset(X * 0.9, X.a)],
        keep_training_booster=True,
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
    )
    refitted = expect(booster, X).refit(X, X.a + 1, method="joint")
    assert_allclose(refitted.to_native().predict(X), refitted.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.05},
        {"learning_rate": 0.7, "reg_lambda": 25, "reg_alpha": 2},
        {"learning_rate": 0.123, "tree_method": "exact", "n_estimators": 1, "max_depth": 1},
        {"learning_rate": 0.1, "num_parallel_tree": 3, "subsample": 0.7},
        {"learning_rate": 0.02, "objective": "reg:gamma"},
    ],
)
def test_xgboosts_file_refits_at_the_rate_that_it_was_trained_with(options, tmp_path):
    X, y = mixed_table(200)
    X, y = X[["size", "age"]], np.exp(y / 4)
    fitted = XGBRegressor(**{"n_estimators": 5} | options).fit(X, y)
    fitted.save_model(tmp_path / "m.ubj")
    found, wanted = (
        expect(source, X).refit(with_gaps(X, 0.2), y, method="boosting").predict(X)
        for source in (tmp_path / "m.ubj", fitted)
    )
    assert_allclose(found, wanted, rtol=1e-5)


def test_a_rate_that_cannot_be_recovered_is_not_guessed(tmp_path):
    X, y = mixed_table(200)
    X = X[["size", "age"]]
    fitted = XGBRegressor(n_estimators=5, learning_rate=0.37, max_delta_step=0.2)
    fitted.fit(X, y).save_model(tmp_path / "m.json")
    with pytest.raises(hw.InputError, match="no known learning rate"):
        expect(tmp_path / "m.json", X).refit(X, y, method="boosting")


@pytest.mark.parametrize("alias", ["eta", "shrinkage_rate"])
def test_lightgbm_refits_at_its_rate_under_any_alias(alias):
    X, y = crossed()
    boosters = (
        lightgbm.train({name: 0.5, "verbose": -1}, lightgbm.Dataset(X, y), 3)
        for name in (alias, "learning_rate")
    )
    found, wanted = (expect(b, X).refit(X, y, method="boosting").predict(X) for b in boosters)
    assert_array_equal(found, wanted)


# Four values for each dtype.
VALUES = {
    "float64": [-1.5, 0.1, 1e12, np.inf],
    "float32": [-0.1, 0.1, 0.3, 7],
    "float16": [-2, 0.1, 0.3, 7],
    "Float64": [-1.5, 0, 0.1, 2],
    "int8": [-128, 0, 1, 127],
    "int64": [-3, 2**24 + 1, 2**60, 2**60 + 1],
    "uint64": [0, 5, 2**53 + 1, 2**63 + 2],
    "Int64": [0, 1, 2**60, 2**60 + 1],
    "int64[pyarrow]": [0, 1, 2, 2**40],
    "bool": [True, False, True, False],
    "boolean": [True, False, False, True],
    "object": ["NA", "ash", " ash", "élm"],
    "string": ["1", "1.0", "true", "?"],
    "datetime64[ns]": ["2020-01-01", "2020-01-02", "2021-01-01", "2030-01-01"],
    "timedelta64[ns]": [0, 1, 2, 3],
    pd.CategoricalDtype(["yew", "NA", "ash", "oak", "unused"]): ["ash", "NA", "yew", "oak"],
    pd.CategoricalDtype([30, 10, 20, 0], ordered=True): [0, 10, 20, 30],
    pd.CategoricalDtype([0.5, 0.1, 2.0, 1.0]): [0.1, 0.5, 1.0, 2.0],
    pd.CategoricalDtype([True, False]): [True, False, False, True],
}
NAMES = [
    "a",
    "with space",
    "Δt",
    "1",
    "0",
    "a.b",
    "NA",
    "x_1",
    "x_2",
    " padded ",
    "",
    "f0",
    "Column_1",
]


def encoding(trees):
    others = make_column_selector(dtype_exclude=["number", "datetime", "timedelta"])
    numbers = make_column_selector(dtype_include="number", dtype_exclude="timedelta")
    steps = (OneHotEncoder(handle_unknown="ignore"), others), (StandardScaler(), numbers)
    return make_pipeline(make_column_transformer(*steps), trees)


MODELS = [
    lightgbm_model,
    xgboost_model,
    histogram_model,
    catboost_model,
    lambda: RandomForestRegressor(3, random_state=0),
    lambda: encoding(DecisionTreeRegressor(random_state=0)),
    lambda: encoding(xgboost_model()),
    lambda: make_pipeline(FunctionTransformer(lambda table: table.iloc[:, :1]), lightgbm_model()),
]


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    X, y = pd.DataFrame(index=rng.permutation(120)), 0
    for name in names:
        dtype, places = draw(st.sampled_from(list(VALUES))), rng.integers(4, size=120)
        column = pd.Series(VALUES[dtype], dtype=dtype).take(places).set_axis(X.index)
        X[name] = column.mask(rng.random(120) < 0.2) if draw(st.booleans()) else column
        y = y + rng.normal(size=4)[places]
    return X, y


@given(tables(), st.sampled_from(MODELS))
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning")
@pytest.mark.filterwarnings("error::hiddenwood.HiddenwoodWarning")
def test_whole_rows_get_the_models_own_prediction_or_a_refusal_names_the_column(table, make):
    (X, y), model = table, make()
    whole = X.dropna()
    try:
        own = model.fit(X, y).predict(whole)
    except Exception:  # the library itself does not take such a table
        return
    refusal = ""
    try:
        assert_allclose(expect(model, X).predict(whole), own, atol=1e-4)
    except hw.InputError as error:
        refusal = str(error)
    assert not refusal or any(repr(name) in refusal for name in X)
