import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from xgboost import XGBClassifier, XGBRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.forests.imported import float32_threshold
from tests import sweeps
from tests.references import discrete_table, enumerated, mixed_table, with_gaps

EM = hw.Mixture(correlated=False, method="em")  # under which the sum over leaves is exact
FEW = {"n_estimators": 8, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "min_child_samples": 3}
CAT = {"iterations": 8, "depth": 3, "verbose": 0, "allow_writing_files": False}

EXACT_REGRESSORS = [
    tree.DecisionTreeRegressor(),
    tree.ExtraTreeRegressor(random_state=0),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.ExtraTreesRegressor(**FEW),
    ensemble.BaggingRegressor(max_features=3, **FEW),
    ensemble.GradientBoostingRegressor(loss="huber", **FEW),
    ensemble.HistGradientBoostingRegressor(max_iter=8),
    ensemble.HistGradientBoostingRegressor(max_iter=8, categorical_features=["c"]),
    XGBRegressor(**FEW),
    XGBRegressor(booster="dart", rate_drop=0.3, **FEW),
    XGBRegressor(num_parallel_tree=3, subsample=0.7, gamma=5, tree_method="exact", **FEW),
    LGBMRegressor(**LIGHT),
    LGBMRegressor(zero_as_missing=True, **LIGHT),
    LGBMRegressor(boosting_type="rf", subsample=0.7, subsample_freq=1, **LIGHT),
    CatBoostRegressor(**CAT),
    CatBoostRegressor(grow_policy="Depthwise", **CAT),
]
LOG_LINKS = [
    ensemble.HistGradientBoostingRegressor(max_iter=8, loss="poisson"),
    XGBRegressor(objective="reg:gamma", **FEW),
    LGBMRegressor(objective="tweedie", **LIGHT),
    CatBoostRegressor(loss_function="Poisson", **CAT),
]
CLASSIFIERS = [
    tree.DecisionTreeClassifier(max_depth=5),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.BaggingClassifier(**FEW),
    ensemble.GradientBoostingClassifier(learning_rate=0.5, **FEW),
    ensemble.HistGradientBoostingClassifier(max_iter=8, learning_rate=0.5),
    XGBClassifier(**FEW),
    LGBMClassifier(learning_rate=0.5, sigmoid=1.5, **LIGHT),
    CatBoostClassifier(learning_rate=0.5, **CAT),
]
QUICK, QUICK_CAT = (
    {"n_estimators": 20, "learning_rate": 0.5},
    {"iterations": 60, "learning_rate": 0.5},
)
ONE_OF_EACH = [
    (tree.DecisionTreeRegressor(), tree.DecisionTreeClassifier()),
    (ensemble.GradientBoostingRegressor(**QUICK), ensemble.GradientBoostingClassifier(**QUICK)),
    (
        ensemble.HistGradientBoostingRegressor(max_iter=20, learning_rate=0.5),
        ensemble.HistGradientBoostingClassifier(max_iter=20, learning_rate=0.5),
    ),
    (XGBRegressor(**QUICK), XGBClassifier(**QUICK)),
    (LGBMRegressor(verbose=-1, **QUICK), LGBMClassifier(verbose=-1, **QUICK)),
    (CatBoostRegressor(**CAT | QUICK_CAT), CatBoostClassifier(**CAT | QUICK_CAT)),
]


def kind(model):
    return type(model[0] if isinstance(model, tuple) else model).__name__


@pytest.mark.parametrize("model", EXACT_REGRESSORS, ids=kind)
def test_a_regressor_gets_its_enumerated_expectation(model):
    X, y = discrete_table()
    fitted = clone(model).fit(X, y)
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:25], 0.45)
    wanted, _ = enumerated(fitted.predict, ours.density_, X, rows)
    np.testing.assert_allclose(ours.predict(rows), wanted, atol=2e-5)


@pytest.mark.parametrize("kind", ["quantile", "expectile"])
@pytest.mark.parametrize("levels", [0.8, [0.45, 0.5, 0.55]])
def test_quantiles_and_expectiles_keep_the_order_that_xgboost_gives_them(kind, levels):
    if kind == "expectile":
        pytest.importorskip("xgboost", minversion="3.3")
    X, y = discrete_table()
    fitted = XGBRegressor(objective=f"reg:{kind}error", **{f"{kind}_alpha": levels}, **FEW).fit(
        X, y
    )
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:25], 0.45)
    np.testing.assert_allclose(ours.predict(X), fitted.predict(X), atol=2e-5)
    drawn = fitted.predict(ours.density_.complete(rows, 4000, random_state=0))
    drawn = drawn.reshape(len(rows), 4000, -1)
    found = ours.predict(rows).reshape(len(rows), 1, -1)
    if kind == "quantile":
        assert ((drawn < found - 1e-4).mean(axis=1) < np.add(levels, 0.05)).all()
        assert ((drawn <= found + 1e-4).mean(axis=1) > np.subtract(levels, 0.05)).all()
    else:
        pulls = np.abs(np.array(levels) - (drawn < found)) * (drawn - found)
        np.testing.assert_allclose(pulls.mean(axis=1), 0, atol=0.1)


@pytest.mark.parametrize(
    "model", [*EXACT_REGRESSORS[:4], ensemble.RandomForestClassifier(**FEW)], ids=kind
)
def test_scikit_learns_categorical_trees(model):
    pytest.importorskip("sklearn", minversion="1.10")
    X, y = discrete_table()
    X["b"] = X.b.map({-1: "low", 0: "NA", 1: "mid", 2: "top"})
    method = "predict_proba" if is_classifier(model) else "predict"
    fitted = clone(model).set_params(categorical_features=["b", "d"])
    fitted.fit(X, y > y.mean() if is_classifier(model) else y)
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:25], 0.45)
    wanted, _ = enumerated(getattr(fitted, method), ours.density_, X, rows)
    np.testing.assert_allclose(getattr(ours, method)(rows), wanted, atol=2e-5)


@pytest.mark.parametrize("model", LOG_LINKS, ids=kind)
def test_a_log_link_gets_the_mean_of_predictions_within_a_percent(model):
    X, y = discrete_table()
    fitted = clone(model).fit(X, np.exp(y / 2))
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:40], 0.45)
    wanted, _ = enumerated(fitted.predict, ours.density_, X, rows)
    assert np.abs(ours.predict(rows) / wanted - 1).mean() < 0.01
    np.testing.assert_allclose(ours.predict(X), fitted.predict(X), rtol=1e-5)


@pytest.mark.parametrize("n_classes", sweeps.sweep([2, 3], 1))
@pytest.mark.parametrize("model", CLASSIFIERS, ids=kind)
def test_a_classifier_gets_its_enumerated_probabilities(model, n_classes):
    X, y = discrete_table()
    fitted = clone(model).fit(X, pd.qcut(y, n_classes, labels=False))
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:40], 0.45)
    wanted, _ = enumerated(fitted.predict_proba, ours.density_, X, rows)
    assert np.abs(ours.predict_proba(rows) - wanted).mean() < 0.01
    np.testing.assert_allclose(ours.predict_proba(X), fitted.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(ours.predict_proba(rows)[5:], ours.predict_proba(rows[5:]))


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_the_expected_margin_is_exact(loss):
    X, y = discrete_table()
    fitted = ensemble.GradientBoostingClassifier(loss=loss, **FEW).fit(
        X, np.where(y > 2, "hi", "lo")
    )
    ours, rows = hw.expect(fitted, X, density=EM, precision="double"), with_gaps(X[:20], 0.5)
    wanted, _ = enumerated(fitted.decision_function, ours.density_, X, rows)
    np.testing.assert_allclose(ours.decision_function(rows), wanted, atol=1e-11)
    assert list(ours.predict(X)) == list(fitted.predict(X))


@pytest.mark.parametrize("models", ONE_OF_EACH, ids=kind)
@pytest.mark.parametrize("compiled_mixture", [None])  # these need the steps by gradient too
def test_the_small_cases_that_default_branches_get_wrong(models):
    regressor, classifier = map(clone, models)
    x, y = np.array([[1.0], [2.0]] * 100), np.array([0, 10] * 100)
    alone = hw.expect(clone(regressor).fit(x, y), x).predict([[np.nan]])
    assert alone == pytest.approx(5, abs=0.05)

    twice = np.hstack([x, x])
    told = hw.expect(regressor.fit(twice, y), twice).predict([[np.nan, 1], [2, np.nan]])
    assert told == pytest.approx([0, 10], abs=0.05)

    labels = np.array([0, 1] * 100) * (np.arange(200) % 8 != 1)
    mean = classifier.fit(x, labels).predict_proba(x[:2]).mean(axis=0)
    assert hw.expect(classifier, x).predict_proba([[np.nan]])[0] == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize("models", ONE_OF_EACH, ids=kind)
def test_whole_rows_on_and_beside_thresholds_get_the_models_own_prediction(models):
    X, y = mixed_table(200)
    X = X[["size", "age"]].to_numpy()
    fitted = clone(models[0]).fit(X, y)
    ours = hw.expect(fitted, X, density=EM)
    ordered = np.sort(X, axis=0)
    marks = np.vstack([ordered, ordered[1:] / 2 + ordered[:-1] / 2, [[-1e30, 1e30], [1e30, 0]]])
    single = marks.astype(np.float32)
    rows = [marks, single, *(np.nextafter(a, end) for a in (marks, single) for end in (-99, 99))]
    rows = np.vstack(rows).astype(np.float64)
    np.testing.assert_allclose(ours.predict(rows), fitted.predict(rows), atol=2e-4)


@given(st.floats(-1e30, 1e30), st.booleans())
def test_a_float32_threshold_is_the_last_float64_that_goes_left(threshold, strict):
    found = float32_threshold(np.array([threshold]), strict=strict)[0]
    goes_left = np.less if strict else np.less_equal
    assert goes_left(float(np.float32(found)), threshold)
    assert not goes_left(float(np.float32(np.nextafter(found, np.inf))), threshold)


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(enable_categorical=True, **FEW),
        LGBMRegressor(min_data_per_group=5, **LIGHT),
        ensemble.HistGradientBoostingRegressor(max_iter=8),
    ],
    ids=kind,
)
def test_native_categorical_splits_follow_names_not_codes(model):
    X, y = discrete_table()
    names = {0.0: "yew", 0.1: "élm", 0.2: "ash", 0.3: "oak", 0.4: "fir"}
    X["a"] = pd.Categorical(X.a.round(1).map(names), list(names.values()))
    fitted = clone(model).fit(X, y)
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:25], 0.45)
    wanted, _ = enumerated(fitted.predict, ours.density_, X, rows)
    np.testing.assert_allclose(ours.predict(rows.astype({"a": object})), wanted, atol=2e-5)
    reordered = rows.assign(a=rows.a.cat.reorder_categories(sorted(names.values())))
    np.testing.assert_allclose(ours.predict(reordered), wanted, atol=2e-5)


def test_categorical_codes_in_an_array():
    X, y = discrete_table()
    X["a"] = (X.a * 30).round()
    fitted = LGBMRegressor(min_data_per_group=5, **LIGHT).fit(X, y, categorical_feature=["a"])
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:25], 0.45)
    wanted, _ = enumerated(fitted.predict, ours.density_, X, rows)
    np.testing.assert_allclose(ours.predict(rows.to_numpy()), wanted, atol=2e-5)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (XGBClassifier(**FEW), "model.json"),
        (XGBClassifier(objective="multi:softmax", num_class=3, **FEW), "model.ubj"),
        (LGBMClassifier(**LIGHT), "model.txt"),
        (CatBoostClassifier(**CAT), "model.cbm"),
    ],
)
def test_a_model_file_predicts_as_its_model_does(model, name, tmp_path):
    X, y = discrete_table()
    X = X.rename(columns={"a": "with space"})
    fitted = clone(model).fit(X, pd.qcut(y, 3, labels=False))
    getattr(fitted, "booster_", fitted).save_model(str(tmp_path / name))
    ours = hw.expect(tmp_path / name, X.assign(extra=y)[["extra", *X.columns[::-1]]], density=EM)
    np.testing.assert_allclose(ours.predict_proba(X), fitted.predict_proba(X), atol=1e-6)

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    with pytest.raises(hw.InputError, match=name):
        hw.expect(tmp_path / name, X)


def test_a_pickle_is_never_opened(tmp_path):
    X, y = discrete_table()
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(XGBRegressor(**FEW).fit(X, y)))
    with pytest.raises(hw.InputError, match="pickle"):
        hw.expect(tmp_path / "model.pkl", X)


def test_early_stopping_follows_each_objects_own_predict():
    X, y = mixed_table()
    X = X[["size", "age"]]
    fitted = XGBRegressor(n_estimators=60, learning_rate=0.9, early_stopping_rounds=3)
    fitted.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    booster = fitted.get_booster()
    assert np.abs(booster.predict(xgboost.DMatrix(X)) - fitted.predict(X)).max() > 0.1
    for model, own in ((fitted, fitted.predict(X)), (booster, booster.predict(xgboost.DMatrix(X)))):
        np.testing.assert_allclose(hw.expect(model, X, density=EM).predict(X), own, atol=1e-4)


def test_xgboosts_own_gap_marker_is_a_gap():
    X, y = discrete_table()
    marked = with_gaps(X, 0.2).fillna(-999)
    ours = hw.expect(XGBRegressor(missing=-999, **FEW).fit(marked, y), marked, density=EM)
    np.testing.assert_array_equal(ours.predict(marked), ours.predict(with_gaps(X, 0.2)))
    assert ours.density_.complete(with_gaps(X, 0.9)).min().min() > -999


def test_wrappers_around_a_model_are_looked_through():
    X, y = discrete_table()
    search = GridSearchCV(tree.DecisionTreeRegressor(), {"max_depth": [2, 4]}).fit(X, y)
    ours = hw.expect(FrozenEstimator(search), X, density=EM)
    np.testing.assert_allclose(ours.predict(X), search.predict(X))


class Shifted(tree.DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("model", "word"),
    [
        (LinearRegression(), "LinearRegression"),
        (ensemble.AdaBoostRegressor(**FEW), "AdaBoostRegressor"),
        (ensemble.BaggingRegressor(LinearRegression()), "LinearRegression"),
        (ensemble.GradientBoostingRegressor(init=LinearRegression(), **FEW), "init"),
        (XGBRegressor(booster="gblinear"), "gblinear"),
        (LGBMRegressor(linear_tree=True, **LIGHT), "linear_tree"),
        (LGBMClassifier(objective="multiclassova", **LIGHT), "multiclassova"),
        (CatBoostRegressor(cat_features=["d"], **CAT), "'d'"),
        (Shifted(), "differ from its own predictions"),
    ],
)
def test_what_cannot_be_imported_is_averaged_and_says_why(model, word, may_be_averaged):
    X, y = discrete_table()
    X["d"] = X.d.astype(int)
    model.fit(X, pd.qcut(y, 3, labels=False) if is_classifier(model) else y)
    ours, rows = hw.expect(model, X, density=EM), with_gaps(X[:6], 0.4)
    assert not ours.imported_
    assert word in repr(ours)
    np.testing.assert_array_equal(ours.predict(X), model.predict(X))
    method = "predict_proba" if is_classifier(model) else "predict"
    wanted, _ = enumerated(getattr(model, method), ours.density_, X, rows)
    spread = getattr(model, method)(X).std()
    np.testing.assert_allclose(getattr(ours, method)(rows), wanted, atol=0.08 * spread)


@pytest.mark.parametrize("models", ONE_OF_EACH, ids=kind)
def test_an_unfitted_model_is_refused(models):
    with pytest.raises(hw.InputError, match="not fitted"):
        hw.expect(clone(models[0]), discrete_table()[0])


@pytest.mark.parametrize("models", ONE_OF_EACH, ids=kind)
@pytest.mark.parametrize("classify", [False, True])
def test_to_native_has_the_new_leaves_and_leaves_the_source_alone(models, classify):
    X, y = discrete_table()
    y = pd.qcut(y, 3, labels=False) if classify else y
    fitted, method = clone(models[classify]).fit(X, y), "predict_proba" if classify else "predict"
    before = getattr(fitted, method)(X)
    better = hw.expect(fitted, X, density=EM).refit(with_gaps(X, 0.4), y, method="joint", l2=1)
    after = getattr(better.to_native(), method)(X)
    np.testing.assert_allclose(after, getattr(better, method)(X), atol=1e-4)
    assert np.abs(after - before).max() > 1e-2
    np.testing.assert_array_equal(getattr(fitted, method)(X), before)


def test_boosted_trees_of_many_classes_get_a_larger_default_density():
    X, y = discrete_table()
    classes = pd.qcut(y, 6, labels=False)
    boosted = XGBClassifier(n_estimators=2).fit(X, classes)
    assert hw.expect(boosted, X).density_.n_members == 3
    assert hw.expect(boosted, X, density=EM).density_.n_members == 1
    assert hw.expect(tree.DecisionTreeClassifier().fit(X, classes), X).density_.n_members == 1
