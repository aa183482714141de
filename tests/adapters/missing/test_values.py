"""Gaps, codes, long numbers, infinities and labels mean the same in every table and model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

import hiddenwood as hw
from tests.adapters.missing.models import (
    QUIET_CATBOOST,
    catboost_model,
    expect,
    histogram_model,
    lightgbm_model,
    xgboost_model,
)
from tests.references import crossed, mixed_table, network_of, with_gaps

LONG = [2**60, 2**60 + 1, 2**60 + 2]


def after(step, column="a"):
    steps = make_column_transformer((step, [column]), remainder="passthrough")
    return make_pipeline(steps, DecisionTreeRegressor())


@pytest.mark.parametrize("container", [pa.Table.from_pandas, pl.from_pandas])
def test_a_null_among_categories_is_a_gap_in_training_and_later(container):
    X, y = crossed(("ash", "oak", "yew"))
    X = X.astype({"a": "category"})
    fitted = lightgbm_model().fit(X, y)
    gappy = container(X.assign(a=X.a.mask(X.index < 150)))
    rows = container(pd.DataFrame({"a": pd.Categorical(["yew", None, "ash"]), "b": 1.0}))
    assert_allclose(expect(fitted, gappy, keep_default=None).predict(rows), [20, 10, 0], atol=0.5)


@pytest.mark.parametrize(
    ("fit", "as_array"),
    [
        (histogram_model(categorical_features=["a"]).fit, False),
        (histogram_model(categorical_features=[0]).fit, True),
        (lambda X, y: lightgbm_model().fit(X, y, categorical_feature=[0]), True),
        (xgboost_model(feature_types=["c", "q"]).fit, True),
        (after(OneHotEncoder(handle_unknown="ignore"), 0).fit, True),
        (after(make_pipeline(SimpleImputer(), OneHotEncoder(handle_unknown="ignore"))).fit, False),
        (after(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)).fit, False),
    ],
)
def test_an_unseen_code_gets_the_models_own_answer_also_after_load(fit, as_array, tmp_path):
    X, y = crossed((1, 4, 7))
    rows = pd.DataFrame({"a": [7, 5, 99, 1, -3, 4.5], "b": 1.0})
    X, rows = (X.to_numpy(), rows.to_numpy()) if as_array else (X, rows)
    source = fit(X, y)
    hw.save(model := expect(source, X), tmp_path / "m.hw")
    assert_allclose(model.predict(rows), source.predict(rows), atol=1e-5)
    loaded = hw.load(tmp_path / "m.hw")
    assert_allclose(loaded.predict(rows[:-1]), source.predict(rows[:-1]), atol=1e-5)


def test_a_code_that_only_the_encoder_knows_keeps_its_prediction():
    X, y = crossed((1, 4, 7))
    fitted = after(make_pipeline(SimpleImputer(), OneHotEncoder(handle_unknown="ignore"))).fit(X, y)
    assert_allclose(expect(fitted, X[X.a != 4]).predict(X), y)


def test_a_fitted_density_does_not_hide_an_unseen_code():
    X, y = crossed((1, 4, 7))
    model = expect(after(OneHotEncoder()).fit(X, y), X, density=hw.Mixture(method="em").fit(X))
    with pytest.raises(hw.InputError, match=r"did not show 5 in 'a'.*unknown categories"):
        model.predict({"a": 5, "b": 1})


def test_codes_in_place_of_a_models_categories_are_refused():
    X, y = crossed(("ash", "oak", "yew"))
    X = X.astype({"a": "category"})
    with pytest.raises(hw.InputError, match="'a'"):
        expect(lightgbm_model().fit(X, y), X.assign(a=X.a.cat.codes))


@pytest.mark.parametrize("encoded", [False, True])
def test_long_ids_stay_apart_in_every_container(encoded):
    X, y = crossed(LONG)
    X = X if encoded else X.astype({"a": "category"})
    model = expect((after(OneHotEncoder()) if encoded else lightgbm_model()).fit(X, y), X)
    rows = {"a": [*LONG, None], "b": [1.0] * 4}
    nullable = pd.DataFrame(rows | {"a": pd.array(rows["a"], "Int64")})
    records = [{"a": each, "b": 1.0} for each in rows["a"]]
    lists = [[np.nan if each is None else each, 1.0] for each in rows["a"]]
    for table in (rows, nullable, records, lists, pa.table(rows), pl.DataFrame(rows)):
        assert_allclose(model.predict(table), [0, 10, 20, 10], atol=0.5)
    with pytest.raises(hw.InputError, match="in 'a', is a float that has lost"):
        model.predict(nullable.astype(float))


@pytest.mark.parametrize("values", [(-np.inf, 1, 2, 3), (1, 2, 3, np.inf), (-np.inf, np.inf)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy")
@pytest.mark.parametrize("model", [lightgbm_model(), histogram_model(), catboost_model()], ids=type)
def test_infinite_training_values_have_their_weight(model, values):
    X, y = crossed(values)
    own = model.fit(X, y).predict(X)
    ours = expect(model, X)
    assert_allclose(ours.predict(X), own, atol=1e-4)
    assert_allclose(ours.predict({"a": None, "b": 1}), own[X.b == 1].mean(), atol=0.5)
    assert_allclose(ours.to_native().predict(X), own, atol=1e-4)


def test_a_step_may_have_its_own_way_with_infinity():
    X, y = crossed((np.inf, 1.0, 2.0))
    fitted = after(FunctionTransformer(lambda table: table.replace(np.inf, 0))).fit(X, y)
    assert_allclose(expect(fitted, X).predict(X), y)


def test_an_extra_key_does_not_decide_the_number_of_rows():
    X, y = crossed()
    model, extra = (
        expect(lightgbm_model().fit(X, y), X),
        {"tags": ["x", "y", "z"], "more": {"k": 1}},
    )
    assert_allclose(model.predict({"a": 2.0, "b": 1} | extra), [10], atol=1e-4)
    assert_allclose(model.predict({"a": [2.0, 3.0], "b": 1} | extra), [10, 20], atol=1e-4)
    with pytest.raises(hw.InputError, match="length"):
        model.predict({"a": [2.0, 3.0], "b": [1]})


def test_a_useless_gap_still_ranks_above_an_observed_value():
    X, y = crossed()
    model = expect(DecisionTreeRegressor(max_depth=1).fit(X, y), X)
    ranked = model.rank_missing({"a": 1.0, "b": None})
    assert ranked.a[0] == 0 < ranked.b[0] < 1e-100


def test_columns_labelled_with_their_positions_go_by_the_labels():
    X, y = crossed()
    model = expect(DecisionTreeRegressor().fit(X.to_numpy(), y), X.to_numpy())
    assert_allclose(model.predict(pd.DataFrame(X.to_numpy())[[1, 0]]), y)


@pytest.mark.usefixtures("brief_evaluation")
def test_targets_and_weights_go_by_their_index():
    X, y = mixed_table(120)
    X = with_gaps(X[["size", "age"]], 0.2).set_axis(np.arange(120) + 1000)
    y, weights = pd.Series(np.asarray(y), X.index), pd.Series(np.arange(120) % 5, X.index)
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    model = expect(tree.fit(X, y), X)
    estimator = hw.ExpectedRegressor(tree, density=model.density_, method="none", random_state=0)
    for use in (
        lambda y, w: model.refit(X, y, method="joint", sample_weight=w).predict(X),
        lambda y, w: model.expected_loss(X, y, sample_weight=w),
        lambda y, w: estimator.fit(X, y, w).predict(X),
        lambda y, _: hw.evaluate(tree, X, y).table.value,
    ):
        assert_array_equal(use(y.sort_values(), weights[::-1]), use(y, weights))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=2, class_weight={1: 20}),
        make_pipeline(
            SimpleImputer(), LGBMClassifier(n_estimators=5, class_weight={1: 20}, verbose=-1)
        ),
        CatBoostClassifier(iterations=5, class_weights={2: 1, 1: 20}, **QUIET_CATBOOST),
        CatBoostClassifier(
            iterations=5, class_names=[2, 1], class_weights=[1, 20], **QUIET_CATBOOST
        ),
    ],
)
def test_class_weights_go_to_the_classes_that_they_name(model):
    X, y = mixed_table(200)
    X, y = X[["size", "age"]], np.where(y > np.median(y), 2, 1)
    ours = hw.ExpectedClassifier(model, density=hw.Mixture(method="em")).fit(X, y)
    assert_array_equal(ours.predict(X), np.ravel(model.fit(X, y).predict(X)))
    assert_allclose(ours.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=2, class_weight="balanced"),
        LGBMClassifier(n_estimators=5, is_unbalance=True, verbose=-1),
        XGBClassifier(n_estimators=5, scale_pos_weight=20),
        CatBoostClassifier(iterations=5, auto_class_weights="Balanced", **QUIET_CATBOOST),
        histogram_model(loss="quantile", quantile=0.9),
        lightgbm_model(objective="quantile", alpha=0.9),
    ],
    ids=type,
)
def test_a_refit_does_not_undo_class_weights_or_a_quantile(model):
    X, y = mixed_table(200)
    X = with_gaps(X[["size", "age"]], 0.15)
    y = (y > np.quantile(y, 0.8)) * 1 if "Classifier" in type(model).__name__ else y
    with pytest.warns(hw.HiddenwoodWarning, match="give up"):
        assert expect(model.fit(X, y), X).refit(X, y).method_ == "none"


def test_the_estimators_keep_class_weights_under_gaps_and_score_by_index():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), np.arange(400) + 1, ["a", "b"])
    y = (X.a + rng.normal(size=400) > 1.5) * 1
    tree = DecisionTreeClassifier(max_depth=2, class_weight={0: 1, 1: 20})
    ours = hw.ExpectedClassifier(tree, density=hw.Mixture(method="em"), random_state=0)
    assert ours.fit(with_gaps(X, 0.15), y).predict(X[y == 1]).mean() > 0.85
    assert ours.score(X, y.sort_values()) == (ours.predict(X) == y).mean()


def test_a_column_that_names_a_node_of_the_density_is_not_ignored_in_silence():
    X, y = crossed()
    states = {"a": [1, 2, 3], "b": [1, 2], "c": [0, 1]}
    network = network_of({"a": ["c"]}, states, np.random.default_rng(0))
    with pytest.warns(hw.HiddenwoodWarning, match="'c' names a node"):
        model = hw.expect(
            lightgbm_model().fit(X, y), X.assign(c=1), density=hw.NetworkDensity(network)
        )
    with pytest.warns(hw.HiddenwoodWarning, match="'c' names a node"):
        model.density_.score_samples(X.assign(c=1))
