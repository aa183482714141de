"""`keep_default="auto"`, `unknown=`, strict mode and the report of gaps."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests.adapters.missing.models import Formula, catboost_model, expect, lightgbm_model
from tests.references import crossed, mixed_table, with_gaps

WHOLE = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=["a", "b", "c"])
GAPPY = with_gaps(WHOLE, 0.2)
Y = WHOLE.sum(axis=1) + 4 * GAPPY.a.isna()  # only the gaps of `a` mean something
TREES = LGBMRegressor(n_estimators=25, learning_rate=0.3, num_leaves=8, verbose=-1).fit(GAPPY, Y)
FORMULA = Formula(lambda rows: rows.a.fillna(4) + rows.b.fillna(0) + rows.c.fillna(0))


@pytest.fixture(scope="module", params=[TREES, FORMULA], ids=["imported", "averaged"])
def models(request):
    """By the columns that each keeps, under one density."""
    density = hw.Mixture(method="em", n_components=4, random_state=0).fit(GAPPY)
    kept = {"": None, "a": ["a"], "b": ["b"], "ab": ["a", "b"], "auto": "auto"}
    made = {
        k: hw.expect(request.param, GAPPY, density=density, keep_default=v) for k, v in kept.items()
    }
    return made | {"source": request.param}


def test_auto_keeps_the_column_whose_gaps_mean_something_and_no_other(models):
    assert models["auto"].keep_default_ == ["a"]
    rows = WHOLE[:20].assign(a=np.nan)
    assert_allclose(models["auto"].predict(rows), models["source"].predict(rows), atol=1e-5)
    assert (models["auto"].predict(rows) - models[""].predict(rows)).mean() > 3


def test_the_default_keeps_such_gaps():
    assert expect(TREES, GAPPY).keep_default_ == ["a"]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_depth=3, random_state=0),
        HistGradientBoostingRegressor(max_iter=10, learning_rate=0.3),
        XGBRegressor(n_estimators=10, max_depth=3),
        LGBMRegressor(n_estimators=10, learning_rate=0.3, verbose=-1),
        catboost_model(),
    ],
    ids=type,
)
def test_default_branches_are_kept_only_if_training_chose_them(model):
    X, y = WHOLE.assign(a=GAPPY.a), 2 * WHOLE.a + WHOLE.b
    assert expect(clone(model).fit(WHOLE, y), X).keep_default_ == []
    for shift in (-4, 4):
        assert expect(clone(model).fit(X, y + shift * X.a.isna()), X).keep_default_ == ["a"]


def test_a_kept_gap_still_hides_a_value(models):
    kept, filling, rows = models["a"], models[""], WHOLE[:200].assign(a=np.nan)
    assert_allclose(kept.predict_std(rows), filling.predict_std(rows))
    assert_allclose(kept.predict_std(rows), 1, atol=0.3)
    assert (kept.rank_missing(rows).a > 0.5).all()
    low, high = kept.predict_interval(rows)
    whole, answers = kept.predict(WHOLE[:200]), kept.predict(rows)
    assert ((low <= whole) & (whole <= high)).mean() >= 0.85
    assert ((low < answers) & (answers < high)).all()


def test_an_explanation_credits_a_gap_with_what_it_means(models):
    rows = pd.concat([WHOLE[:3], WHOLE[:3].assign(a=np.nan), WHOLE[:3].assign(a=np.nan, b=np.nan)])
    found = models["ab"].explain(rows)
    assert_allclose(found.base_values + found.values.sum(axis=1), models["ab"].predict(rows))
    assert_allclose(found.values[:3], models[""].explain(rows[:3]).values, atol=0.05)
    assert_allclose(found.values[3:, 0], 4, atol=0.7)
    assert_allclose(found.values[6:, 1], 0, atol=0.7)


def test_auto_keeps_gaps_whose_rows_are_unlike_the_rest_though_their_effects_cancel():
    X = WHOLE.assign(a=WHOLE.a.mask(WHOLE.b > 0.5))
    model = Formula(lambda rows: rows.a.fillna(np.sign(rows.c)))
    assert expect(model, X, keep_default="auto").keep_default_ == ["a"]


def test_a_gap_whose_meaning_depends_on_another_column_is_kept():
    y = WHOLE.sum(axis=1) + 3 * GAPPY.a.isna() * np.sign(WHOLE.b)
    X = GAPPY.assign(b=WHOLE.b)
    assert expect(clone(TREES).fit(X, y), X).keep_default_ == ["a"]


def test_auto_finds_nothing_in_a_model_that_refuses_gaps_and_a_column_may_be_called_auto():
    assert expect(Ridge().fit(WHOLE, Y), GAPPY, keep_default="auto").keep_default_ == []
    X = GAPPY.rename(columns={"b": "auto"})
    trees = lightgbm_model().fit(X, Y)
    assert expect(trees, X).keep_default_ == ["a"]
    assert expect(trees, X, keep_default=["auto"]).keep_default_ == ["auto"]


def test_an_estimator_keeps_meaningful_gaps():
    density = hw.Mixture(method="em", n_components=4)
    fitted = hw.ExpectedRegressor(TREES, density=density, random_state=0)
    assert fitted.fit(GAPPY, Y).model_.keep_default_ == ["a"]
    row = {"a": None, "b": 0, "c": 0}
    assert_allclose([fitted.predict(row), fitted.predict(row, unknown=["a"])], [[4], [0]], atol=0.7)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(gaps=arrays(bool, (6, 3)), unknown=arrays(bool, (6, 3)))
def test_an_unknown_gap_is_answered_as_by_a_model_that_never_kept_its_column(models, gaps, unknown):
    rows = WHOLE[:6].mask(gaps)
    wanted = [
        models["a" * (not marks[0]) + "b" * (not marks[1])].predict(rows[at : at + 1])[0]
        for at, marks in enumerate(unknown.tolist())
    ]
    tolerance = 1e-5 if models["ab"].imported_ else 0.1  # each model has its own number of draws
    assert_allclose(models["ab"].predict(rows, unknown=unknown), wanted, atol=tolerance)
    report = models["ab"].gap_report(rows, unknown=unknown)
    assert report.filled.tolist() == (unknown | [False, False, True])[gaps].tolist()


def test_a_feed_that_is_down_may_be_absent_and_gets_a_spread(models):
    rows, kept = WHOLE[:5], models["a"]
    for method in ("predict", "predict_std", "predict_interval", "decision_function"):
        found = getattr(kept, method)(rows.drop(columns="a"), unknown=["a"], strict=True)
        assert_allclose(found, getattr(models[""], method)(rows.assign(a=np.nan)))
    mask = rows.isna().assign(a=True)[["c", "a", "b"]]
    assert (kept.predict_std(rows.assign(a=np.nan), unknown=mask) > 0.5).all()


@pytest.mark.parametrize(
    ("unknown", "message"),
    [
        (["aa"], "Did you mean 'a'"),
        ([True, False, False], "shape"),
        (np.ones((2, 3), bool), "shape"),
        (WHOLE[:5], "True or False"),
        (3, "list of columns"),
    ],
)
def test_a_bad_unknown_is_refused(models, unknown, message):
    with pytest.raises(hw.InputError, match=message):
        models["a"].predict(GAPPY[:5], unknown=unknown)


def test_kept_columns_are_saved(models, tmp_path):
    hw.save(models["ab"], tmp_path / "m.hw")
    source = None if models["ab"].imported_ else models["source"]
    loaded = hw.load(io.BytesIO((tmp_path / "m.hw").read_bytes()), model=source)
    assert loaded.keep_default_ == ["a", "b"]
    assert_allclose(loaded.predict(GAPPY[:50], unknown="b"), models["a"].predict(GAPPY[:50]))


@pytest.fixture(scope="module")
def service():
    X, y = mixed_table(200)
    X = X.astype({"kind": "category"})
    return expect(lightgbm_model().fit(X, y), X)


GOOD = {"size": 1.0, "age": None, "kind": "oak"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"size": 1.0, "agee": 3, "kind": "oak"}, "no column 'age', but there is 'agee'"),
        ([GOOD, {"size": 1.0, "agee": 3, "kind": "oak"}], "row 2: .* 'age', but there is 'agee'"),
        ([GOOD, {"size": 1.0, "kind": "oak"}], "row 2: This row has no key 'age'"),
        ([GOOD] * 700 + [GOOD | {"kind": "oakk"}], "row 701: .*'oakk'. Did you mean 'oak'"),
    ],
)
def test_strict_mode_refuses_a_misspelt_key_or_category_by_its_row(service, rows, message):
    with pytest.raises(hw.InputError, match=message):
        service.set_params(n_jobs=2).predict(rows, strict=True)
    assert_array_equal(service.predict(GOOD | {"id": 7}, strict=True), service.predict(GOOD))


def test_the_report_tells_each_gap_and_its_cause_without_a_warning(service):
    report = service.gap_report([GOOD, GOOD | {"age": 2}, {"age": 1, "kind": "okk"}])
    assert report.to_numpy().tolist() == [
        [0, "age", "missing", None, True],
        [2, "size", "absent", None, True],
        [2, "kind", "unseen", "okk", False],
    ]
    assert service.gap_report(GOOD | {"age": 2}).shape == (0, 5)


def test_classes_can_be_given_their_names():
    X, y = crossed()
    booster = LGBMClassifier(n_estimators=20, verbose=-1).fit(X, y > 15).booster_
    model = expect(booster, X, classes=["short", "long"])
    assert_array_equal(model.predict(X), np.where(y > 15, "long", "short"))
    for names in (["one"], ["same", "same"], "ab"):
        with pytest.raises(hw.InputError, match="a name of its own"):
            expect(booster, X, classes=names)
