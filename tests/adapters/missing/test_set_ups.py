"""Ordinary ways of setting up scikit-learn, the boosters, Dask and a spreadsheet."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.estimators import expect as expecting
from tests.adapters.missing.models import QUIET_CATBOOST, expect, lightgbm_model
from tests.references import normal_table, with_gaps

X = normal_table(200)
Y = X.a + X.b
EM = hw.Mixture(method="em", n_components=4)


class Doubling(TransformerMixin, BaseEstimator):
    def __init__(self, attributes):
        self.attributes = attributes

    def fit(self, X, y=None):
        vars(self).update(self.attributes, feature_names_in_=list(X))
        return self

    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize(
    "attributes",
    [
        {"steps": 3},
        {"transformers_": {"a": StandardScaler()}},
        {"transformers_": [StandardScaler()], "transformer_list": None},
        {"categories_": {"a": ["x"]}},
    ],
    ids=str,
)
def test_a_step_may_use_the_names_of_scikit_learns_attributes(attributes):
    source = make_pipeline(Doubling(attributes), DecisionTreeRegressor(max_depth=3)).fit(X, Y)
    model = expect(source, X)
    assert model.imported_
    assert_allclose(model.predict(X), source.predict(X))


def test_an_encoder_may_get_no_column():
    steps = make_column_transformer((OneHotEncoder(), []), remainder="passthrough")
    source = make_pipeline(steps, DecisionTreeRegressor(max_depth=3)).fit(X, Y)
    assert_allclose(expect(source, X).predict(X), source.predict(X))


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_a_pipeline_that_needs_its_output_setting_works_in_threads_and_later(output):
    table = normal_table(600)
    with sklearn.config_context(transform_output=output):
        named = make_column_transformer(("passthrough", ["a"]))
        source = make_pipeline(StandardScaler(), named, Ridge()).fit(table, table.a)
        model, wanted = expect(source, table, n_jobs=2), source.predict(table)
    assert_allclose(model.predict(table), wanted)


@pytest.mark.usefixtures("brief_evaluation")
def test_polars_output_changes_no_evaluation():
    source = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X[:60], Y[:60])
    given = source, X[:60], Y[:60]
    with sklearn.config_context(transform_output="polars"):
        found = hw.evaluate(*given, test=(X[160:], Y[160:])).table
    pd.testing.assert_frame_equal(found, hw.evaluate(*given, test=(X[160:], Y[160:])).table)


def test_metadata_routing_reaches_a_model_and_an_estimator():
    tree, weights = DecisionTreeRegressor(max_depth=3, random_state=0), np.arange(200.0)
    model = expect(tree.fit(X, Y), X)
    estimator = hw.ExpectedRegressor(make_pipeline(StandardScaler(), tree), density=EM)
    wanted = estimator.fit(X, Y, sample_weight=weights).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline("passthrough", model).fit(X, Y)
        assert pipeline.score(X, Y, sample_weight=weights) == model.score(X, Y, weights)
        assert_allclose(pipeline.predict(X[["b"]], unknown=["a"]), model.predict(X.assign(a=None)))
        assert_allclose(estimator.fit(X, Y, sample_weight=weights).predict(X), wanted)
        estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        scores = cross_validate(estimator, X, Y, cv=2, params={"sample_weight": weights})
    assert scores["test_score"].min() > 0.6


@pytest.mark.parametrize(
    "booster",
    [
        XGBRegressor(n_estimators=300, early_stopping_rounds=2),
        make_pipeline(StandardScaler(), XGBRegressor(n_estimators=300, early_stopping_rounds=2)),
        LGBMClassifier(n_estimators=300, learning_rate=0.5, early_stopping_round=2, verbose=-1),
        CatBoostRegressor(300, 0.9, 3, early_stopping_rounds=2, **QUIET_CATBOOST),
    ],
    ids=type,
)
def test_a_booster_that_stops_early_gets_rows_to_stop_by(booster, capsys):
    is_class = isinstance(booster, LGBMClassifier)
    kind, y = (hw.ExpectedClassifier, Y > 0) if is_class else (hw.ExpectedRegressor, Y)
    scores = []
    for seed in range(3):  # Nine rows decide when to stop, so one fit's score is mostly luck.
        fitted = kind(booster, density=EM, random_state=seed)
        fitted.fit(with_gaps(X, 0.2)[:90], y[:90], sample_weight=np.ones(90))
        assert fitted.model_.predictor_.expectation.forest.n_trees < 100
        scores.append(fitted.score(X[90:], y[90:]))
    assert np.mean(scores) > 0.6
    assert tuple(capsys.readouterr()) == ("", "")


@pytest.mark.parametrize("truths", [(True, False), ("True", "False")], ids=["objects", "texts"])
@pytest.mark.parametrize("last", [DecisionTreeRegressor(max_depth=3), Ridge()], ids=type)
def test_a_column_of_boolean_objects_works_on_dask_as_in_memory(truths, last):
    flags = pd.Series([*truths, np.nan, truths[0]] * 50, dtype=object)
    table = X.assign(flag=flags)
    step = (
        OneHotEncoder() if isinstance(truths[0], str) or isinstance(last, Ridge) else "passthrough"
    )
    steps = make_column_transformer((step, ["flag"]), remainder="passthrough")
    source = make_pipeline(steps, last).fit(table, Y + 5 * (flags == truths[0]))
    parts, wanted = dd.from_pandas(table, npartitions=2), expect(source, table)
    model = expect(source, parts)
    assert model.imported_ == wanted.imported_
    assert_allclose(model.predict(parts).compute(), wanted.predict(table), atol=1e-6)


def test_a_density_learns_boolean_objects_on_dask_as_booleans():
    table = X.assign(flag=pd.Series([True, False, None, True] * 50, dtype=object))
    density = hw.Mixture(method="em").fit(dd.from_pandas(table, npartitions=2))
    assert set(density.complete(table, random_state=0).flag) == {True, False}


@pytest.mark.parametrize(
    "options", [{"keep_default": ["aa"]}, {"density": hw.Mixture(n_bins=1)}], ids=str
)
def test_a_fault_of_the_options_is_no_reason_to_average(options, monkeypatch):
    monkeypatch.setattr(expecting.Averaging, "of", lambda *_: pytest.fail("It averaged."))
    with pytest.raises(hw.InputError):
        expect(lightgbm_model().fit(X, Y), X, **options)


@pytest.mark.parametrize("label", ["Total", "Gesamt", None])
def test_a_row_of_totals_is_refused_wherever_rows_are_learned_from(label):
    table = (10 + X[:60]).round(1)
    source, y = Ridge().fit(table, table.a), pd.concat([table.a, pd.Series(table.a.sum(), [label])])
    summed = pd.concat([table, table.sum().round().to_frame(label).T])
    model = expect(source, table + 0.01)
    for learn in (
        lambda: expect(source, summed),
        lambda: expect(source, summed.reset_index(drop=True).reindex(range(63))),
        lambda: model.calibrate(summed, y),
        lambda: hw.evaluate(source, summed, y),
        lambda: hw.ExpectedRegressor().fit(summed, y),
        lambda: hw.Mixture().fit(summed),
    ):
        with pytest.raises(hw.InputError, match="row 61: This row holds the totals"):
            learn()


def test_a_last_row_that_only_happens_to_be_a_sum_is_data():
    doses = pd.DataFrame({"dose": [1.0, 2, 3, 6], "operation": ["max", "min", "mean", "mode"]})
    assert hw.Mixture(method="em").fit(doses).n_features_in_ == 2
    named = X[:30].assign(operation=["max", "sum"] * 15)
    assert hw.Mixture(method="em").fit(named).n_features_in_ == 3


def test_an_index_that_may_only_count_rows_is_not_taken_for_labels():
    shuffled, source = X.sample(frac=1, random_state=0), Ridge().fit(X, Y)
    model, counted = expect(source, X), Y[shuffled.index].reset_index(drop=True)
    for use in (model.score, model.calibrate, hw.ExpectedRegressor().fit):
        with pytest.raises(hw.InputError, match="only counts"):
            use(shuffled, counted)
    labelled = shuffled.rename(index=str)
    assert model.score(labelled, Y.rename(index=str)) == pytest.approx(1, abs=1e-3)
