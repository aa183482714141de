import pickle
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from catboost import CatBoostClassifier
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hiddenwood as hw
from tests import sweeps
from tests.adapters.missing.models import QUIET_CATBOOST, Formula, expect
from tests.references import FIXTURES, discrete_table, enumerated, mixed_table, with_gaps


def tree():
    return DecisionTreeRegressor(max_depth=5, random_state=0)


def ratio(X):
    return X.assign(ratio=X.a / X.c)


def interplay(X):
    return X.a * X.b * 10 + np.log(X.c) * X.d


@pytest.fixture(scope="module")
def averaged():
    X, _ = discrete_table()
    return X, expect(Formula(interplay), X)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(FunctionTransformer(ratio), tree()),
        make_pipeline(PCA(), tree()),
        CalibratedClassifierCV(DecisionTreeClassifier(max_depth=3), cv=2),
        TransformedTargetRegressor(tree(), func=np.arcsinh, inverse_func=np.sinh),
    ],
    ids=["ratio", "PCA", "calibrated", "transformed target"],
)
def test_whole_rows_get_the_own_prediction_and_gaps_the_enumerated_mean(model):
    X, y = discrete_table()
    classifies = hasattr(model, "predict_proba")
    method = "predict_proba" if classifies else "predict"
    model.fit(X, np.where(y > 2, "tall", "short") if classifies else y)
    ours, rows, own = expect(model, X), with_gaps(X[:20], 0.4), getattr(model, method)
    assert not ours.imported_
    assert_array_equal(ours.predict(X), model.predict(X))
    assert_array_equal(getattr(ours, method)(X), own(X))
    wanted, _ = enumerated(own, ours.density_, X, rows)
    assert np.abs(getattr(ours, method)(rows) - wanted).mean() < 0.02 * own(X).std()


@sweeps.examples(10)
@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_a_rows_answer_does_not_depend_on_the_other_rows(averaged, seed, share):
    X, ours = averaged
    rows, chosen = with_gaps(X[:12], share, seed), np.random.default_rng(seed).permutation(12)[:5]
    assert_array_equal(ours.predict(rows.iloc[chosen]), ours.predict(rows)[chosen])


def test_threads_pickles_and_partitions_give_the_same_bits(averaged):
    import dask.dataframe

    X, ours = averaged
    rows = with_gaps(pd.concat([X] * 2, ignore_index=True), 0.3)
    wanted, threaded = ours.predict(rows), pickle.loads(pickle.dumps(ours)).set_params(n_jobs=3)
    assert_array_equal(threaded.predict(rows), wanted)
    lazy = ours.predict(dask.dataframe.from_pandas(rows, npartitions=3))
    assert_array_equal(lazy.compute(), wanted)
    assert ours.predict(X[:0]).shape == ours.predict_std(X[:0]).shape == (0,)


def test_a_model_that_is_not_safe_in_threads_is_called_in_turns():
    def with_scratch(X):
        model.scratch = X
        time.sleep(0.002)
        return model.scratch.a

    X, model = discrete_table(1200)[0], Formula(with_scratch)
    assert_array_equal(expect(model, X, n_jobs=4).predict(X), X.a)


def test_calls_stay_small_however_many_the_rows():
    X, sizes = np.random.default_rng(0).integers(3, size=(100, 40)) * 1.0, []
    ours = expect(Formula(lambda rows: (sizes.append(rows.size), rows[:, 0])[1]), X)
    ours.predict(np.full((1500, 40), np.nan))
    assert sum(sizes) > 1500 * 40 * 32 > 2**20 >= max(sizes)


def test_the_spread_and_the_ranking_match_enumeration(averaged):
    X, ours = averaged
    rows = with_gaps(X[:20], 0.5)
    _, variances = enumerated(interplay, ours.density_, X, rows)
    assert_allclose(ours.predict_std(rows), np.sqrt(variances), atol=0.1)
    assert_array_equal(ours.predict_interval(X), [interplay(X)] * 2)
    row = {"a": 0.0, "b": None, "c": None, "d": 1.0}  # b does not matter where a is 0
    assert_allclose(ours.predict_interval(row), [[0], [np.log(40)]])
    assert_allclose(ours.rank_missing(row), [[0, 0, ours.predict_std(row)[0] ** 2, 0]], atol=0.05)
    loss = ours.expected_loss(rows, ours.predict(rows))
    assert loss == pytest.approx(variances.mean(), rel=0.05)


def typed_table(n_rows=60):
    cycle = np.arange(n_rows) % 3
    return pd.DataFrame(
        {
            "single": cycle.astype("float32") / 10,
            "small": cycle.astype("int8"),
            "nullable": pd.array(cycle, "Int32"),
            "truth": cycle > 0,
            "maybe": pd.array(cycle > 1, "boolean"),
            "text": pd.array(np.array(["x", "y", "z"])[cycle], "string"),
            "objects": pd.Series(cycle.tolist(), dtype=object),
            "graded": pd.Categorical.from_codes(cycle, ["low", "mid", "high", "unused"], True),
            "long": cycle + 2**60,
        }
    )


def as_polars(X):
    grades = pl.Enum(list(X.graded.cat.categories))
    return pl.from_pandas(X.drop(columns="objects")).cast({"graded": grades})


@pytest.mark.parametrize(
    ("contain", "schema"),
    [
        (lambda X: X, lambda X: X.dtypes.tolist()),
        (as_polars, lambda X: X.schema),
        (lambda X: pa.table(X[["single", "small", "truth"]]), lambda X: X.schema.types),
        (lambda X: X[["single", "small"]].to_numpy("float32"), lambda X: X.dtype),
        (lambda X: X[["small", "text"]].to_numpy(), lambda X: list(map(type, X[0]))),
    ],
    ids=["pandas", "polars", "Arrow", "float32", "objects"],
)
def test_the_model_gets_the_container_and_dtypes_of_its_training(contain, schema, tmp_path):
    X = contain(typed_table())

    def check(rows):
        assert (type(rows), schema(rows)) == (type(X), schema(X))
        if "long" in getattr(rows, "dtypes", ()):
            assert set(rows["long"]) <= set(X["long"])
        return np.ones(len(rows))

    hw.save(ours := expect(Formula(check), X), tmp_path / "m.hw")
    for each in (ours, hw.load(tmp_path / "m.hw", model=Formula(check))):
        assert each.predict([[None] * X.shape[1], [1] + [None] * (X.shape[1] - 1)]).sum() == 2


def test_one_rows_fraction_changes_neither_its_value_nor_the_others_dtype():
    X = pd.DataFrame({"n": [1, 2, 3] * 20})
    ours = expect(Formula(lambda rows: rows.n + 100.0 * (rows.n.dtype.kind == "f")), X)
    assert ours.predict({"n": [1, 2.5, 3]}).tolist() == [1, 102.5, 3]


def test_catboost_gets_whole_numbers_back_from_a_table_with_gaps(tmp_path):
    X, y = mixed_table(200)
    X["shop"] = np.arange(200) % 4
    model = CatBoostClassifier(iterations=5, cat_features=["kind", "shop"], **QUIET_CATBOOST)
    model.fit(X, np.where(y > 2, "tall", "short")).save_model(tmp_path / "model.cbm")
    ours = expect(tmp_path / "model.cbm", with_gaps(X, 0.1))
    assert_array_equal(ours.predict_proba(X), model.predict_proba(X))
    assert_array_equal(ours.predict(X), model.predict(X))


def test_a_bare_booster_without_trees_is_still_a_classifier():
    X, y = discrete_table()
    options = {"booster": "gblinear", "objective": "binary:logistic"}
    booster = xgboost.train(options, xgboost.DMatrix(X, y > 2), 5)
    ours, own = expect(booster, X), booster.predict(xgboost.DMatrix(X))
    assert_array_equal(ours.predict_proba(X)[:, 1], own)
    assert_array_equal(ours.predict(X), own > 0.5)


def test_a_classifiers_own_threshold_holds_for_rows_with_gaps_too():
    X, y = discrete_table()
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.15).fit(X, y > 3)
    ours, rows = expect(model, X), with_gaps(X[:100], 0.5)
    chances = ours.predict_proba(rows)[:, 1]
    assert ((chances > 0.15) & (chances < 0.5)).any()
    assert_array_equal(ours.predict(rows), chances > 0.15)
    assert_allclose(ours.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    "model",
    [
        RidgeClassifier(),
        KMeans(3, n_init=1, random_state=0),
        Formula(lambda X: np.where(X.c > 2, "big", "small")),
    ],
    ids=type,
)
def test_labels_without_probabilities_are_voted_on_and_never_averaged(model):
    X, y = discrete_table()
    if hasattr(model, "fit"):
        model.fit(X, pd.qcut(y, 3, labels=False) * 10)
    ours, rows = expect(model, X), with_gaps(X[:12], 0.5)
    votes, _ = enumerated(
        lambda t: model.predict(t)[:, None] == ours.classes_, ours.density_, X, rows
    )
    assert_allclose(ours.predict_proba(rows), votes, atol=0.05)
    assert_array_equal(ours.predict(X), model.predict(X))
    assert set(ours.predict(rows)) <= set(model.predict(X))


def test_keep_default_hands_the_model_its_gaps():
    X, y = discrete_table()
    ours = expect(Formula(lambda rows: rows.a.fillna(-50) + rows.d), X, keep_default=["a"])
    found = ours.predict({"a": [None, None], "b": 1, "c": 1, "d": [1, None]})
    assert found[0] == -49
    assert -50 < found[1] < -49
    with pytest.raises(hw.InputError, match="'a' has no default branch"):
        expect(Ridge().fit(X, y), X, keep_default=["a"])


@pytest.mark.parametrize("raises", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_completions_that_cannot_occur_are_left_out_and_a_bad_row_is_named(raises):
    def duration(X):
        if raises and (X.end <= X.start).any():
            raise ValueError("it ends before it starts")
        return np.log(X.end - X.start)

    X = pd.DataFrame({"start": [0.0, 0, 0, 2] * 30, "end": [1.0, 3, 3, 3] * 30})
    ours = expect(
        Formula(duration), X, density=hw.Mixture(correlated=False, n_components=1, method="em")
    )
    assert ours.predict({"start": 2.0, "end": None}) == 0  # an end of 3 is all that is left
    with pytest.raises(hw.InputError, match=r"row 2: .*(before it starts|no finite prediction)"):
        ours.predict({"start": [0.0, 5.0], "end": None})


@pytest.mark.slow
def test_a_pipeline_inside_a_calibration_still_drops_its_ids_and_dates(tmp_path):
    X, y = mixed_table(100)
    X = X.assign(id=[f"secret{i}" for i in range(100)], day=pd.date_range("2020", periods=100))
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["age"]))
    model = CalibratedClassifierCV(make_pipeline(steps, LogisticRegression()), cv=2).fit(X, y > 2)
    hw.save(expect(model, X), tmp_path / "m.hw")
    found = hw.load(tmp_path / "m.hw", model=model).predict_proba(X.drop(columns=["id", "day"]))
    assert_allclose(found, model.predict_proba(X))
    assert b"secret" not in (tmp_path / "m.hw").read_bytes()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Formula(lambda X: X.a - X.a.mean()), "with the other rows"),
        (Formula(lambda X: np.random.default_rng().random(len(X))), "from call to call"),
        (Formula(lambda X: X.a[:1]), "shape"),
        (Formula(lambda X: X["absent"]), "absent"),
        (MultiOutputClassifier(RidgeClassifier()), "several classes a row"),
        (len, "predict method"),
    ],
)
def test_what_cannot_be_averaged_is_refused(model, words):
    X, y = discrete_table()
    if hasattr(model, "fit"):
        model.fit(X, np.column_stack([y > 1, y > 3]))
    with pytest.raises(hw.InputError, match=words):
        expect(model, X)


def test_a_whole_row_that_the_model_refuses_is_named_in_any_batch():
    X = np.arange(40.0).reshape(20, 2)
    ours, rows = expect(Ridge().fit(X, X[:, 0]), X, n_jobs=2), np.ones((600, 2))
    rows[450, 1] = np.inf
    with pytest.raises(hw.InputError, match="row 451: The Ridge fails on this row"):
        ours.predict(rows)
    with pytest.raises(hw.InputError, match="row 451: 'many'"):
        ours.predict(np.where(rows > 1, "many", rows.astype(object)))


def test_what_needs_leaves_says_so_and_the_display_says_why(averaged):
    X, ours = averaged
    for call in (lambda: ours.refit(X, X.a), ours.to_native):
        with pytest.raises(hw.InputError, match=r"needs the leaves.*Formula"):
            call()
    for shown in (repr(ours), ours._repr_html_()):
        assert "averaged over completions" in shown
        assert "Formula" in shown


def test_the_estimator_trains_a_model_without_trees_on_incomplete_rows():
    X, y = discrete_table()
    density, labels = hw.Mixture(method="em", n_components=8), np.where(y > 2, "tall", "short")
    ours = hw.ExpectedClassifier(LogisticRegression(), density=density, random_state=0)
    ours.fit(with_gaps(X, 0.2), labels)
    assert ours.score(X, labels) > 0.85
    assert_array_equal(ours.predict_proba(X), ours.to_native().predict_proba(X))


def test_load_takes_the_model_back_and_refuses_another(tmp_path):
    X, y = discrete_table()
    model, path = FixedThresholdClassifier(LogisticRegression()).fit(X, y > 2), tmp_path / "m.hw"
    hw.save(ours := expect(model, X), path)
    loaded, rows = hw.load(path, model=pickle.loads(pickle.dumps(model))), with_gaps(X[:20], 0.4)
    for method in ("predict", "predict_proba", "decision_function", "predict_std"):
        assert_array_equal(getattr(loaded, method)(rows), getattr(ours, method)(rows))
    with pytest.raises(hw.InputError, match=r"m\.hw: .*model=\.\.\."):
        hw.load(path)
    retrained = FixedThresholdClassifier(LogisticRegression()).fit(X[1:], y[1:] > 2)
    for other in (retrained, Ridge().fit(X, y), model.set_params(threshold=0.4)):
        with pytest.raises(hw.InputError, match=r"m\.hw: this was saved with another model"):
            hw.load(path, model=other)


def test_load_checks_the_source_of_imported_trees_too(tmp_path):
    X, y = discrete_table()
    hw.save(expect(model := tree().fit(X, y), X), path := tmp_path / "m.hw")
    assert_allclose(hw.load(path, model=model).to_native().predict(X), model.predict(X))
    with pytest.raises(hw.InputError, match="another model"):
        hw.load(path, model=tree().fit(X, 2 * y))  # the same splits


def test_categories_that_a_file_cannot_hold_are_refused_on_saving(tmp_path):
    X = pd.DataFrame({"band": pd.cut(np.arange(60), 3)})
    ours = expect(Formula(lambda rows: rows.band.cat.codes * 1.0), X)
    with pytest.raises(hw.InputError, match="'band'"):
        hw.save(ours, tmp_path / "m.hw")
    assert not list(tmp_path.iterdir())


def test_format_version_2_still_opens_with_an_averaged_model():
    """`kind` is "a" where n is 1, and "b" where it is 2. They are equally common."""
    model = Formula(lambda X: 10.0 * X.n + X.kind.cat.codes)
    loaded = hw.load(FIXTURES / "model-v2-averaged.hw", model=model)
    rows = {"n": [2, None, None], "kind": ["a", "b", None]}
    assert_allclose(loaded.predict(rows), [20, 21, 15.5], atol=0.2)


def test_categories_of_a_small_integer_type_reach_xgboost_in_that_type():
    X, y = discrete_table()
    X = X.assign(b=pd.Categorical(X.b.rank(method="dense").astype("int8")))
    booster = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True)
    model = TransformedTargetRegressor(booster, func=np.arcsinh, inverse_func=np.sinh).fit(X, y)
    expected, rows = expect(model, X), X[:20]
    assert_allclose(expected.predict(rows), model.predict(rows), rtol=1e-6)
    filled = [
        model.predict(rows.assign(b=X.b.take([at] * 20).array))
        for at in X.b.drop_duplicates().index
    ]
    without = expected.predict(rows.assign(b=None))
    assert (
        (np.min(filled, axis=0) - 1e-5 <= without) & (without <= np.max(filled, axis=0) + 1e-5)
    ).all()
