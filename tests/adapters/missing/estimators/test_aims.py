"""A model keeps what it was trained for, and all of its outputs agree."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests.adapters.missing.models import QUIET_CATBOOST, Formula, expect
from tests.references import normal_table, with_gaps

X, NEW = normal_table(600), normal_table(1000, seed=1)
Y, NEW_Y = (2 * own.a + own.b + 0.5 * normal_table(len(own), seed=2).a for own in (X, NEW))
OUT = NEW.assign(a=np.nan)
BLIND = hw.Mixture(method="em", correlated=False, n_components=1)


def light(**options):
    return LGBMRegressor(n_estimators=40, learning_rate=0.2, num_leaves=8, verbose=-1, **options)


def boosted(**options):
    return XGBRegressor(**{"n_estimators": 30, "max_depth": 3} | options)


def cat(**options):
    return CatBoostRegressor(iterations=40, depth=3, learning_rate=0.4, **QUIET_CATBOOST, **options)


def histogram(**options):
    return HistGradientBoostingRegressor(max_iter=40, learning_rate=0.2, max_depth=3, **options)


UPPER = {
    "LightGBM": light(objective="quantile", alpha=0.9),
    "XGBoost": boosted(objective="reg:quantileerror", quantile_alpha=0.9),
    "CatBoost": cat(loss_function="Quantile:alpha=0.9"),
    "histogram": histogram(loss="quantile", quantile=0.9),
    "boosting": GradientBoostingRegressor(loss="quantile", n_estimators=30, learning_rate=0.3),
    "linear": QuantileRegressor(quantile=0.9, alpha=0),
    "bagged": BaggingRegressor(QuantileRegressor(quantile=0.9, alpha=0), 2, random_state=0),
}


@pytest.mark.parametrize("name", UPPER)
def test_a_quantile_stays_one_in_an_outage_also_after_load(name, tmp_path):
    source = UPPER[name].fit(X, Y)
    hw.save(expect(source, X), tmp_path / "m.hw")
    model, rows = hw.load(tmp_path / "m.hw", model=source), OUT[:300]
    assert not model.exact_
    assert_allclose(model.predict(NEW), source.predict(NEW), atol=1e-5)
    found, (low, high) = model.predict(rows), model.predict_interval(rows, level=0.5)
    assert 0.88 < (NEW_Y[:300] < found).mean() < 0.98  # the mean over the gaps is above 65%
    assert ((low <= found) & (found <= high)).all()
    assert_allclose(model.decision_function(rows[:9]), found[:9])
    assert_allclose(model.explain(rows[:2]).to_frame().prediction, found[:2])


def test_a_median_stays_a_median_and_an_expectile_an_expectile():
    median = expect(light(objective="l1").fit(X, np.exp(1.5 * X.a)), X)
    assert_allclose(median.predict(OUT[:5]), 1, atol=0.25)  # the mean is 3
    expectile = expect(cat(loss_function="Expectile:alpha=0.9").fit(X, X.a), X)
    assert_allclose(expectile.predict(OUT[:5]), 0.86, atol=0.15)  # of a standard normal


POSITIVE = np.exp(Y / 3)
OTHER_AIMS = {
    "the median": DecisionTreeRegressor(criterion="absolute_error", max_depth=2),
    "huber": light(objective="huber"),
    "MAPE": cat(loss_function="MAPE"),
    "cox": boosted(objective="survival:cox"),
    "squaredlog": boosted(objective="reg:squaredlogerror"),
    "custom": boosted(objective=lambda y, guess: (guess - y, np.ones_like(y))),
    "monotone constraints": histogram(monotonic_cst={"a": 1}),
    "monotone c": light(monotone_constraints=[1, 0]),
    "monotone co": boosted(monotone_constraints=(1, 0)),
    "monotone con": cat(monotone_constraints=[1, 0]),
    "monotone cons": DecisionTreeRegressor(monotonic_cst=[1, 0], max_depth=3),
}


@pytest.mark.parametrize("purpose", OTHER_AIMS)
def test_no_step_that_fits_a_mean_touches_a_model_with_another_aim(purpose):
    source, rows = OTHER_AIMS[purpose], with_gaps(X, 0.2)
    model = expect(source.fit(X, POSITIVE), X, density=BLIND)
    with pytest.raises(hw.InputError, match=purpose):
        model.refit(rows, POSITIVE, method="joint")
    if model.predictor_.objective.loss.quantile is None:  # `adapt` can fit a quantile too.
        with pytest.raises(hw.InputError, match=purpose):
            model.adapt(X, POSITIVE, like=["a"])
    with pytest.warns(hw.HiddenwoodWarning, match="leaves are kept"):
        assert_array_equal(model.refit(rows, POSITIVE).predict(NEW), model.predict(NEW))


def test_an_estimator_with_another_aim_is_trained_as_it_would_be_alone():
    rows, cox = with_gaps(X, 0.2), boosted(objective="survival:cox", random_state=0)
    model = hw.ExpectedRegressor(cox, density=BLIND).fit(rows, POSITIVE)
    assert (model.method_, model.trained_on_) == ("none", "rows")
    assert_allclose(model.predict(NEW), cox.fit(rows, POSITIVE).predict(NEW), rtol=1e-4)
    for score in (model.model_.calibrate, lambda *given: hw.evaluate(cox, *given)):
        with pytest.raises(hw.InputError, match="not meant to match y"):
            score(NEW, np.exp(NEW_Y / 3))


def test_an_xgboost_file_shows_a_monotone_constraint_in_its_trees(tmp_path):
    for constraints, method in [((1, 0), "none"), (None, "joint")]:
        boosted(monotone_constraints=constraints).fit(X, Y).save_model(tmp_path / "m.json")
        model = expect(tmp_path / "m.json", X, density=BLIND)
        assert model.refit(X, Y, method=method).method_ == method
        assert model.predictor_.objective.trained_for == (constraints and "monotone constraints")


def test_an_aim_that_a_model_does_not_tell_shows_in_the_labelled_rows():
    upper = QuantileRegressor(quantile=0.95, alpha=0)
    with pytest.raises(hw.InputError, match="would give that up"):
        expect(Formula(lambda rows: 2 * rows.a + rows.b + 0.8), X).adapt(X, Y, like=["a"])
    mixed = VotingRegressor([("upper", upper), ("mean", LinearRegression())]).fit(X, Y)
    with pytest.raises(hw.InputError, match="quantile"):
        expect(mixed, X).adapt(X, Y, like=["a"])
    years = np.random.default_rng(0).uniform(1.2, 2, len(X))
    counts = np.random.default_rng(1).poisson(years * np.exp(X.a / 2))
    poisson = boosted(objective="count:poisson", base_score=1)
    rates = expect(poisson.fit(X, counts, base_margin=np.log(years)), X)
    for learn in (rates.refit, lambda *given: rates.adapt(*given, like=["a"])):
        with pytest.raises(hw.InputError, match=r"offset.*trust_y"):
            learn(X, counts)
    assert rates.refit(X, counts, trust_y=True).predict(X).mean() > 0.9 * counts.mean()


def test_lightgbm_shows_an_offset_and_without_one_a_biased_model_may_be_adapted():
    rng = np.random.default_rng(0)
    y, new_y = (rng.gamma(0.3, np.exp(5 + own.a / 3)) for own in (X, NEW))
    shifted = light(objective="gamma").fit(X, y, init_score=np.full(len(X), 0.01))
    with pytest.raises(hw.InputError, match="trained with an offset"):
        expect(shifted.booster_, X).adapt(X, y, like=["a"])
    overfitted = expect(LGBMRegressor(objective="gamma", verbose=-1).fit(X, y), X)
    assert overfitted.predict(NEW).mean() < 0.75 * new_y.mean()
    assert overfitted.adapt(NEW, new_y, like=["a"]).adapted_


def test_a_refit_does_not_undo_class_weights_that_a_booster_has_lost():
    y, new_y = Y > 3, NEW_Y + normal_table(1000, seed=3).a > 4
    weighted = LGBMClassifier(n_estimators=9, num_leaves=4, class_weight="balanced", verbose=-1)
    with pytest.raises(hw.InputError, match="weights"):
        expect(weighted.fit(X, y).booster_, X).refit(NEW, new_y)


def test_a_gap_that_says_nothing_is_not_kept_for_a_quantile_but_one_that_does_is():
    rows = X.assign(a=with_gaps(X, 0.25).a)
    for shift, kept in [(0, []), (-4, ["a"]), (4, ["a"])]:
        source = light(objective="quantile", alpha=0.9).fit(rows, Y + shift * rows.a.isna())
        assert expect(source, rows).keep_default_ == kept


@pytest.mark.parametrize(
    "source", [LogisticRegression(), LGBMClassifier(n_estimators=9, verbose=-1)], ids=type
)
def test_after_adapt_scores_classes_and_intervals_follow_the_chances(source):
    train, new = (own.assign(twin=own.a + own.b / 5) for own in (X, NEW))
    source.fit(train.assign(twin=0), train.a > 0)
    model = expect(source, train, density=BLIND).adapt(new[:200], new.a[:200] > 0, like=["a"])
    rows, y = new[200:400].assign(a=np.nan), new.a[200:400] > 0
    chances, scores = model.predict_proba(rows), model.decision_function(rows)
    area = roc_auc_score(y, chances[:, 1])
    assert area > 0.95
    assert get_scorer("roc_auc")(model, rows, y) == pytest.approx(area, abs=1e-12)
    assert_allclose(expit(scores), chances[:, 1], atol=1e-6)
    assert_array_equal(scores > 0, model.predict(rows))
    low, high = model.predict_interval(rows, level=0.2)
    assert ((low >= 0) & (low <= chances) & (chances <= high) & (high <= 1)).all()


@pytest.mark.parametrize(
    "source",
    [
        PoissonRegressor(alpha=0),
        GammaRegressor(alpha=0),
        TweedieRegressor(power=1.5, alpha=0),
        DecisionTreeRegressor(criterion="poisson", max_depth=2),
        BaggingRegressor(PoissonRegressor(alpha=0), 2, random_state=0),
        TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp),
    ],
    ids=type,
)
def test_an_interval_for_the_outcome_ends_where_the_models_range_does(source, tmp_path):
    y, new_y = (np.random.default_rng(0).exponential(np.exp(own.a / 2)) for own in (X, NEW))
    hw.save(expect(source.fit(X, y), X).calibrate(NEW[:60], new_y[:60]), tmp_path / "m.hw")
    model = hw.load(tmp_path / "m.hw", model=source)
    assert model.predict_interval(X[:50], of="outcome")[0].min() == 0


@pytest.mark.parametrize("gaps", [[], ["b"]])
def test_intervals_for_a_skewed_outcome_cover_in_every_tenth_of_the_predictions(gaps, tmp_path):
    table = normal_table(6000, seed=5)
    y = np.random.default_rng(1).gamma(4, np.exp(table.a + table.b / 3) / 4)
    source = light(objective="gamma").fit(table[:1500], y[:1500])
    hw.save(expect(source, table[:1500]).calibrate(table[1500:2300], y[1500:2300]), tmp_path / "m")
    model, rows = hw.load(tmp_path / "m"), table[2300:].assign(**dict.fromkeys(gaps, np.nan))
    low, high = model.predict_interval(rows, of="outcome")
    is_covered = ((low <= y[2300:]) & (y[2300:] <= high))[model.predict(rows).argsort()]
    assert is_covered.reshape(10, -1).mean(axis=1).min() > 0.8
    assert is_covered.mean() == pytest.approx(0.9, abs=0.025)
