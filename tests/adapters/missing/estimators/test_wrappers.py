import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import get_scorer, log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBRegressor

import hiddenwood as hw
from tests.references import discrete_table, mixed_table, with_gaps

EM = hw.Mixture(method="em")


@parametrize_with_checks(
    [
        hw.Mixture(),
        hw.Circuit(max_iter=3),
        hw.ExpectedRegressor(DecisionTreeRegressor(random_state=0), density=EM),
        hw.ExpectedClassifier(DecisionTreeClassifier(random_state=0), density=EM),
    ]
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


def test_a_search_reaches_the_estimator_and_the_density_inside_a_pipeline():
    X, y = discrete_table(150)
    pipeline = make_pipeline(
        StandardScaler(), hw.ExpectedRegressor(DecisionTreeRegressor(), density=EM)
    )
    grid = {
        "expectedregressor__estimator__max_depth": [1, 4],
        "expectedregressor__density__n_components": [8],
    }
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(with_gaps(X, 0.2), y)
    assert search.best_params_["expectedregressor__estimator__max_depth"] == 4


def test_learning_from_gaps_beats_xgboosts_own_handling():
    def gain(seed):
        X, y = mixed_table(2400, seed)
        rows = with_gaps(X.astype({"kind": "category"}), 0.4)
        booster = XGBRegressor(n_estimators=60, learning_rate=0.1, enable_categorical=True)
        ours, theirs = (
            model.fit(rows[:600], y[:600]).score(rows[600:], y[600:])
            for model in (hw.ExpectedRegressor(booster, random_state=0), booster)
        )
        return ours - theirs

    assert np.mean([gain(seed) for seed in range(3)]) > 0.01


def test_an_estimator_that_refuses_gaps_is_grown_on_completions():
    X, y = mixed_table()
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, GradientBoostingRegressor(n_estimators=30))
    ours = hw.ExpectedRegressor(pipeline, random_state=0)
    ours.fit(with_gaps(X, 0.3), y, sample_weight=np.ones(len(y)))
    assert ours.trained_on_ == "completions"
    assert ours.score(X, y) > 0.8
    np.testing.assert_allclose(ours.to_native().predict(X), ours.predict(X), atol=1e-9)


@pytest.mark.parametrize("method", ["auto", "none"])
def test_a_refusal_of_gaps_is_understood_in_any_words(method):
    def strict(rows):
        if rows.isna().any(axis=None):
            raise ValueError("Lücken sind nicht erlaubt")
        return rows

    X, y = discrete_table(60)
    pipeline = make_pipeline(FunctionTransformer(strict), DecisionTreeRegressor())
    ours = hw.ExpectedRegressor(pipeline, density=EM, method=method).fit(with_gaps(X, 0.2), y)
    assert ours.trained_on_ == "completions"


def test_an_error_that_is_not_about_gaps_reaches_the_user():
    X, y = discrete_table(60)
    with pytest.raises(ValueError, match="max_depth"):
        hw.ExpectedRegressor(DecisionTreeRegressor(max_depth=-1), method="none").fit(
            with_gaps(X, 0.2), y
        )


@pytest.mark.parametrize("estimator", [None, LGBMClassifier(n_estimators=9, verbose=-1)], ids=repr)
def test_text_columns_train_as_categories(estimator):
    X, y = mixed_table(90)
    rows = with_gaps(X, 0.2)
    from_text, from_categories = (
        hw.ExpectedClassifier(estimator, density=EM, random_state=0).fit(each, y > 2)
        for each in (rows, rows.astype({"kind": "category"}))
    )
    np.testing.assert_array_equal(
        from_text.predict_proba(rows), from_categories.predict_proba(rows)
    )
    assert rows.kind.dtype == X.kind.dtype


def test_scikit_learns_scorers_take_an_expected_model():
    X, y = discrete_table(100)
    rows, tall = with_gaps(X, 0.3), y > 2
    model = hw.expect(DecisionTreeClassifier(max_depth=2).fit(X, tall), X, density=EM)
    chances = model.predict_proba(rows)
    np.testing.assert_allclose(chances.sum(axis=1), 1, rtol=1e-12)
    assert get_scorer("neg_log_loss")(model, rows, tall) == pytest.approx(-log_loss(tall, chances))
    model = hw.expect(DecisionTreeRegressor(max_depth=2).fit(X, y), X, density=EM)
    assert get_scorer("r2")(model, rows, y) == r2_score(y, model.predict(rows))
    with pytest.raises(hw.InputError, match="to_dict"):
        model.predict(rows.iloc[0])


def test_a_classifier_keeps_its_labels_and_repeats_with_a_seed():
    X, y = mixed_table()
    rows, labels = with_gaps(X.astype({"kind": "category"}), 0.3), np.where(y > 2, "tall", "short")
    first, second = (
        hw.ExpectedClassifier(LGBMClassifier(n_estimators=20, verbose=-1), random_state=0).fit(
            rows, labels
        )
        for _ in range(2)
    )
    assert (first.predict(X) == labels).mean() > 0.85
    np.testing.assert_array_equal(first.predict_proba(rows), second.predict_proba(rows))


def test_the_target_must_match_the_rows():
    X, y = discrete_table(20)
    with pytest.raises(hw.InputError, match="20 rows"):
        hw.ExpectedRegressor().fit(X, y[:5])


def test_an_estimator_is_told_of_an_outage_as_its_model_is():
    X, y = discrete_table()
    X = X.assign(a=X.a.mask(y > np.median(y)))
    options = {"density": EM, "keep_default": ["a"], "random_state": 0}
    estimator = hw.ExpectedRegressor(XGBRegressor(n_estimators=5), **options).fit(X, y)
    rows = X[X.a.isna()][:5]
    assert (estimator.predict(rows) != estimator.predict(rows, unknown=["a"])).all()
    spread = estimator.predict_std(rows, unknown=["a"])
    assert spread.any()
    np.testing.assert_array_equal(spread, estimator.model_.predict_std(rows, unknown=["a"]))
    low, high = estimator.predict_interval(rows, unknown=["a"])
    assert (low < high).any()
    assert estimator.rank_missing(rows, unknown=["a"]).a.max() > 0


def test_an_estimator_that_takes_no_text_is_told_the_column_and_a_pipeline_that_works():
    X = pd.DataFrame({"size": [1.0, 2.0] * 10, "kind": ["oak"] * 10 + ["yew"] * 10})
    y, options = 3.0 * (X.kind == "yew"), {"density": hw.Mixture(method="em")}
    with pytest.raises(hw.InputError, match="text in 'kind'") as refusal:
        hw.ExpectedRegressor(DecisionTreeRegressor(), **options).fit(X, y)
    code = "from sklearn.pipeline import *; from sklearn.compose import *\n"
    code += "from sklearn.preprocessing import *\n"
    names = {"estimator": DecisionTreeRegressor()}
    exec(f"{code}advised = {str(refusal.value).partition(', pass ')[2].rstrip('.')}", names)
    assert hw.ExpectedRegressor(names["advised"], **options).fit(X, y).score(X, y) == 1
