"""Offsets, weights, and the loss that a model was trained for."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import hiddenwood as hw
from hiddenwood.missing.expected.losses import Loss, Targets
from tests import sweeps
from tests.adapters.missing.models import QUIET_CATBOOST, Formula, expect
from tests.references import normal_table

X, RNG = normal_table(1800), np.random.default_rng(1)
OFFSET = RNG.uniform(-1, 3, len(X))
COUNTS = RNG.poisson(np.exp(OFFSET + X.a / 2 + X.b / 2 - 1))
IS_ILL = RNG.random(len(X)) < expit(OFFSET + X.a + X.b - 1)
TRAIN, HELD, TEST = slice(600), slice(600, 1200), slice(1200, None)
SMALL = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 3}


def lightgbm(objective="poisson", **options):
    source = LGBMRegressor(objective=objective, verbose=-1, **SMALL | options)
    source.fit(X[TRAIN], COUNTS[TRAIN], init_score=OFFSET[TRAIN])
    return source, lambda rows, offset: source.predict(rows) * np.exp(offset)


def xgboost():
    source = XGBRegressor(objective="reg:tweedie", tweedie_variance_power=1.2, **SMALL)
    source.fit(X[TRAIN], COUNTS[TRAIN], base_margin=OFFSET[TRAIN])
    return source, lambda rows, offset: source.predict(rows, base_margin=offset)


def xgboost_classes():
    source = XGBClassifier(**SMALL).fit(X[TRAIN], IS_ILL[TRAIN], base_margin=OFFSET[TRAIN])
    return source, lambda rows, offset: source.predict_proba(rows, base_margin=offset)


def averaged():
    source = make_pipeline(PCA(), XGBRegressor(objective="count:poisson", **SMALL))
    source.fit(X[TRAIN], COUNTS[TRAIN], xgbregressor__base_margin=OFFSET[TRAIN])
    return source, lambda rows, offset: source.predict(rows, base_margin=offset)


def catboost():
    source = CatBoostRegressor(loss_function="Poisson", **SMALL, **QUIET_CATBOOST)
    source.fit(Pool(X[TRAIN], COUNTS[TRAIN], baseline=OFFSET[TRAIN]))
    return source, lambda rows, offset: source.predict(Pool(rows, baseline=offset))


@pytest.mark.parametrize("make", [lightgbm, xgboost, xgboost_classes, averaged, catboost])
def test_an_offset_is_the_librarys_own(make, tmp_path):
    source, theirs = make()
    hw.save(expect(source, X[TRAIN]), tmp_path / "m.hw")
    model = hw.load(tmp_path / "m.hw", model=source)
    ours = getattr(model, "predict_proba", model.predict)
    assert_allclose(ours(X[:50], offset=OFFSET[:50]), theirs(X[:50], OFFSET[:50]), rtol=1e-4)

    rows, offset = X[:3].assign(b=[np.nan, 0, np.nan]), np.array([2.0, 0.5, -2])
    drawn = theirs(model.density_.complete(rows, 4000), offset.repeat(4000))
    drawn = drawn.reshape(3, 4000, *drawn.shape[1:])
    named = rows.assign(log_years=offset)
    assert_allclose(ours(named, offset="log_years"), drawn.mean(axis=1), rtol=0.05)
    assert_allclose(model.predict_std(rows, offset=offset), drawn.std(axis=1), rtol=0.1, atol=1e-3)
    low, high = model.predict_interval(rows, offset=offset)
    assert np.mean((low[:, None] - 1e-4 <= drawn) & (drawn <= high[:, None] + 1e-4)) > 0.88
    lazy = dd.from_pandas(named, 2)
    assert_allclose(ours(lazy, offset=lazy.log_years).compute(), ours(rows, offset=offset))


@pytest.fixture(scope="module")
def rates():
    source, _ = lightgbm()
    return source, expect(source, X[TRAIN])


def test_a_decision_takes_the_offset(rates):
    plan = rates[1].decide(X[:2].assign(b=None), threshold=2, offset=[-9, 9])
    assert plan[["decision", "stability"]].to_numpy().tolist() == [[False, 1], [True, 1]]


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        ([0, 1, 2], "offset has the shape"),
        ([0, -np.inf], "row 2: The offset is -inf"),
        ("t", "no column 't'"),
    ],
)
def test_a_senseless_offset_is_refused(rates, offset, message):
    with pytest.raises(hw.InputError, match=message):
        rates[1].predict(X[:2], offset=offset)


def test_an_offset_is_refused_where_its_scale_is_unknown():
    with pytest.raises(hw.InputError, match="on a scale that it tells"):
        expect(Formula(lambda rows: np.exp(rows.a)), X[:50]).predict(X[:2], offset=1)
    with pytest.raises(hw.InputError, match="on a scale that it tells"):
        expect(RidgeClassifier().fit(X, IS_ILL), X[:50]).predict(X[:2], offset=1)


@pytest.mark.parametrize("step", ["adapt", "calibrate", "refit"])
def test_a_model_that_had_an_offset_learns_nothing_without_it(rates, step):
    with pytest.raises(hw.InputError, match="offset="):
        getattr(rates[1], step)(X[HELD], COUNTS[HELD])


@pytest.mark.parametrize("power", [0, 1, 1.3, 2])
def test_losses_are_scikit_learns_and_offsets_can_be_taken_off(power):
    y, means, weights = (COUNTS + 0.5)[:, None], np.exp(X[["a"]].to_numpy()), RNG.random(len(X))
    with_offsets = means * np.exp(OFFSET)[:, None]
    wanted = metrics.mean_tweedie_deviance(y, with_offsets, sample_weight=weights, power=power)
    targets = Targets(y, weights, False, Loss(power))
    assert targets.weighted_losses(with_offsets).sum() / weights.sum() == pytest.approx(wanted)
    plain = targets.without_offsets("exp", OFFSET)
    assert plain.weighted_losses(means).sum() / weights.sum() == pytest.approx(wanted)


@pytest.mark.parametrize("objective", sweeps.sweep(["poisson", "tweedie"]))
def test_adapt_learns_a_rate_and_not_the_exposure(objective, tmp_path):
    # The model has hardly learned, and so leaves much to `adapt`.
    source, _ = lightgbm(objective, n_estimators=2, learning_rate=0.2)
    plain = expect(source, X[TRAIN])
    model = plain.adapt(X[HELD], COUNTS[HELD], like=["b"], offset=OFFSET[HELD], trust_y=True)
    hw.save(model, tmp_path / "m.hw")
    rows, offset = X[TEST].assign(b=np.nan), OFFSET[TEST]
    before, after = (m.predict(rows, offset=offset) for m in (plain, hw.load(tmp_path / "m.hw")))
    true = np.exp(offset + rows.a / 2 + 1 / 8 - 1)
    deviance = metrics.mean_poisson_deviance
    assert deviance(true, after) < deviance(true, before) / 2
    assert after.sum() == pytest.approx(true.sum(), rel=0.15)


def test_adapt_keeps_a_quantile():
    y = X.a + 2 * X.b + RNG.normal(size=len(X))
    source = LGBMRegressor(objective="quantile", alpha=0.9, verbose=-1, n_estimators=5)
    plain = expect(source.fit(X[TRAIN], y[TRAIN]), X[TRAIN])
    model, rows = plain.adapt(X[HELD], y[HELD], like=["b"]), X[TEST].assign(b=np.nan)
    before, after = (
        metrics.mean_pinball_loss(y[TEST], m.predict(rows), alpha=0.9) for m in (plain, model)
    )
    assert after < before
    assert np.mean(y[TEST] <= model.predict(rows)) == pytest.approx(0.9, abs=0.05)


def test_adapt_and_calibrate_follow_the_weights():
    counts = RNG.random(len(X)) < 0.5  # The other rows weigh nothing, and are far off.
    y = X.a**2 + X.b / 2 + np.where(counts, 0, 5)
    source = LGBMRegressor(verbose=-1, n_estimators=4).fit(X[TRAIN], y[TRAIN], counts[TRAIN])
    model = expect(source, X[TRAIN])
    model = model.adapt(X[HELD], y[HELD], like=["b"], sample_weight=counts[HELD], trust_y=True)
    model = model.calibrate(X[TEST], y[TEST], sample_weight=counts[TEST])
    rows = X[TRAIN].assign(b=np.nan)[counts[TRAIN]]
    assert model.adapted_
    assert np.mean(model.predict(rows) - y[rows.index]) == pytest.approx(0, abs=0.3)
    low, high = model.predict_interval(rows, of="outcome")
    assert y[rows.index].between(low, high).mean() == pytest.approx(0.9, abs=0.06)


def test_intervals_for_a_count_hold_at_short_and_long_exposures(rates):
    model = rates[1].calibrate(X[HELD], COUNTS[HELD], offset=OFFSET[HELD])
    low, high = model.predict_interval(X[TEST].assign(b=np.nan), of="outcome", offset=OFFSET[TEST])
    is_covered = pd.Series((low <= COUNTS[TEST]) & (COUNTS[TEST] <= high))
    assert is_covered.groupby(OFFSET[TEST] > 1).mean().between(0.84, 0.97).all()


def test_intervals_need_an_offset_just_if_their_calibration_had_one(tmp_path):
    years, rows = np.exp(OFFSET), X[:2]
    source = LGBMRegressor(objective="poisson", verbose=-1, **SMALL)
    model = expect(source.fit(X[TRAIN], (COUNTS / years)[TRAIN], years[TRAIN]), X[TRAIN])
    held = slice(600, 700)
    of_rates = model.calibrate(X[held], (COUNTS / years)[held], sample_weight=years[held])
    of_counts = model.calibrate(X[held], COUNTS[held], offset=OFFSET[held])
    for calibrated, right, wrong in (of_rates, None, 1), (of_counts, 1, None):
        hw.save(calibrated, tmp_path / "model.hw")
        for each in calibrated, hw.load(tmp_path / "model.hw"):
            each.predict_interval(rows, of="outcome", offset=right)
            with pytest.raises(hw.InputError, match="were calibrated with"):
                each.predict_interval(rows, of="outcome", offset=wrong)


def test_the_score_of_a_model_with_an_offset_takes_that(rates):
    model = rates[1]
    wanted = metrics.r2_score(COUNTS, model.predict(X, offset=OFFSET))
    assert model.score(X.assign(years=OFFSET), COUNTS, offset="years") == wanted
    with pytest.raises(hw.InputError, match="offset="):
        model.score(X, COUNTS)
    with pytest.raises(hw.InputError, match="takes no offset"):
        model.expected_loss(X, COUNTS)


@pytest.mark.parametrize("method", ["joint", "boosting"])
def test_a_refit_leaves_the_offset_out_of_the_leaves(rates, method):
    model = rates[1].refit(X[HELD], 2 * COUNTS[HELD], offset=OFFSET[HELD], method=method, l2=1)
    total = model.predict(X[TEST], offset=OFFSET[TEST]).sum()
    assert total == pytest.approx(2 * COUNTS[TEST].sum(), rel=0.1)

    source = LGBMClassifier(verbose=-1, **SMALL).fit(
        X[TRAIN], IS_ILL[TRAIN], init_score=OFFSET[TRAIN]
    )
    model = expect(source, X[TRAIN]).refit(
        X[HELD], IS_ILL[HELD], offset=OFFSET[HELD], method=method
    )
    chances = model.predict_proba(X[TEST], offset=OFFSET[TEST])[:, 1]
    assert chances.mean() == pytest.approx(IS_ILL[TEST].mean(), abs=0.05)


@pytest.mark.usefixtures("brief_evaluation")
def test_evaluate_scores_the_models_own_loss_with_offsets_and_weights():
    source, theirs = xgboost()
    table = X.assign(y=COUNTS, log_years=OFFSET, w=RNG.uniform(0, 2, len(X)))
    train, test = table[:300], table[1600:]
    options = {"test": (test, "y"), "offset": "log_years", "sample_weight": "w"}
    found = hw.evaluate(source, train, "y", **options)
    assert found.metric == "Tweedie deviance (power 1.2)"
    own = theirs(test[["a", "b"]], test.log_years)
    wanted = metrics.mean_tweedie_deviance(test.y, own, sample_weight=test.w, power=1.2)
    errors = found.by_share.set_index("method")["0% missing"]
    assert_allclose(errors.drop("Retraining"), wanted, rtol=1e-4)
    assert errors["Retraining"] < 2 * wanted

    rows = test[["a", "b"]].assign(**{found.advice.column[0]: np.nan})
    names = {
        "model": source,
        "X": train[["a", "b"]],
        "y": train.y,
        "weights": train.w,
        "rows": rows,
    }
    names |= {"hw": hw, "offset": train.log_years, "rows_offset": test.log_years}
    advised = eval(found.advice.code[0], names)
    scored = found.comparison.merge(found.advice[:1]).value[0]
    deviance = metrics.mean_tweedie_deviance(test.y, advised, sample_weight=test.w, power=1.2)
    assert deviance == pytest.approx(scored, rel=1e-4)
    median = hw.baseline(source, train, "y", "Median", offset="log_years")
    assert_allclose(median(test, offset="log_years"), own, rtol=1e-4)

    with pytest.raises(hw.InputError, match="no gamma deviance"):
        hw.evaluate(source, train, "y", metric="gamma", **options)
    with pytest.raises(hw.InputError, match="or be a pair"):
        hw.evaluate(source, train, "y", **options | {"offset": train.log_years})
