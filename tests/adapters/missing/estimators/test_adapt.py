"""`adapt` and `calibrate`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from hiddenwood.missing.diagnostics.seen_rows import SeenRows, fingerprints
from hiddenwood.missing.expected.correction import Booster
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.from_sklearn import import_model
from hiddenwood_adapters.missing.forests.objectives import MEAN
from hiddenwood_adapters.missing.learning import adapting
from hiddenwood_adapters.missing.learning.label_checks import check_agreement
from tests.adapters.missing.models import Formula, expect, histogram_model
from tests.references import with_gaps

FIXTURES = Path(__file__).parents[3] / "fixtures"
BLIND = {
    "density": hw.Mixture(correlated=False, method="em", n_components=1)
}  # it sees no dependence


def table(n_rows, seed):
    """`b` is nearly `a`, and y is 3 a + c with a noise of 0.5."""
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, n_rows))
    return pd.DataFrame({"a": a, "b": a + 0.2 * b, "c": c}), 3 * a + c + 0.5 * noise


(X, Y), (NEW, NEW_Y) = table(400, 0), table(1500, 1)
OUT = NEW.assign(a=np.nan)
TRUTH = Formula(lambda rows: 3 * rows.a + rows.c)


@pytest.fixture(scope="module")
def plain():
    """The tree knows its rows by heart."""
    return expect(DecisionTreeRegressor(random_state=0).fit(X, Y), X, **BLIND)


@pytest.fixture(scope="module")
def adapted(plain):
    return plain.adapt(X, Y, like=["a"])


def test_adapt_recovers_what_the_density_misses_and_touches_no_other_row(plain, adapted):
    assert (plain.adapted_, adapted.adapted_) == (False, True)
    assert root_mean_squared_error(NEW_Y, plain.predict(OUT)) > 2
    assert root_mean_squared_error(NEW_Y, adapted.predict(OUT)) < 1.1  # 0.77 at best
    for rows in (NEW, NEW.assign(b=np.nan), OUT.assign(c=np.nan)):
        assert_array_equal(adapted.predict(rows), plain.predict(rows))


def test_a_booster_trained_on_quantiles_treats_each_number_as_its_nearest_quantile(plain):
    density, values = plain.predictor_.density, NEW.to_numpy()
    quantiles = adapting._quantiles(density, values)
    features = adapting._anonymous(density, quantiles, values)
    trees = HistGradientBoostingRegressor(max_iter=20).fit(features, NEW_Y)
    booster = Booster(flatten(import_model(trees)), "identity", is_stacked=False)
    found = adapting._for_any_numbers(booster, quantiles).predict(values, np.zeros((len(NEW), 1)))
    assert_allclose(found[:, 0], trees.predict(features))


@pytest.mark.slow
def test_a_model_that_knows_its_rows_by_heart_is_not_judged_on_them():
    y = 3 * X.b + np.random.default_rng(2).normal(size=len(X)) * 3
    tree = DecisionTreeRegressor(random_state=0).fit(X.assign(a=0), y)  # it never reads `a`
    model = expect(tree, X, **BLIND)
    before, after = (m.predict(OUT) for m in (model, model.adapt(X, y, like=["a"])))
    assert np.std(after - 3 * NEW.b) < 0.8 * np.std(before - 3 * NEW.b)


@pytest.mark.slow
def test_a_model_too_simple_for_its_own_rows_is_not_mistaken_for_a_booster():
    y, new_y = Y + 3 * X.c**2, NEW_Y + 3 * NEW.c**2
    model = expect(LinearRegression().fit(X, y), X).adapt(X, y, like=["a"])
    assert root_mean_squared_error(new_y, model.predict(OUT)) < 2.2  # the line alone has 4.3


@pytest.mark.slow
def test_a_density_that_knows_its_rows_by_heart_is_not_judged_on_them():
    """It is guided by predictions that repeat y, so on these rows it even foresees y's noise."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2600, 8)), columns=[*"abcdefgh"])
    y = 2 * rows.a + 2 * rows.b * (rows.c > 0) + rng.normal(size=len(rows))
    tree = DecisionTreeRegressor(random_state=0).fit(rows[:600], y[:600])
    model = expect(tree, rows[:600], density=hw.Mixture(method="em"))
    adapted, out = model.adapt(rows[:600], y[:600], like=["a"]), rows[600:].assign(a=np.nan)
    before, after = (root_mean_squared_error(y[600:], m.predict(out)) for m in (model, adapted))
    assert after < before


def test_no_change_is_chosen_where_there_is_nothing_to_gain_under_a_bar(capsys):
    assert not expect(TRUTH, X).adapt(NEW[:200], NEW_Y[:200], like=["b"], progress=True).adapted_
    assert "held-out rows: 5 of 5" in capsys.readouterr().err


def test_a_classifier_adapts_to_the_gaps_of_recent_rows():
    names = np.array(["low", "mid", "top"])
    y, new_y = (names[np.digitize(each, [-1.5, 1.5])] for each in (Y, NEW_Y))
    model = expect(LGBMClassifier(n_estimators=15, verbose=-1).fit(X, y), X, **BLIND)
    recent = NEW.assign(a=NEW.a.mask(np.arange(len(NEW)) % 2 == 0))
    adapted = model.adapt(NEW[:120], new_y[:120], like=recent)
    chances = adapted.predict_proba(OUT)
    assert log_loss(new_y, chances) < 0.85 * log_loss(new_y, model.predict_proba(OUT))
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(adapted.predict(OUT), names[chances.argmax(axis=1)])
    assert_array_equal(adapted.predict_proba(recent)[1::2], model.predict_proba(NEW)[1::2])


def test_an_outage_in_a_kept_column_leaves_its_meaningful_gaps_alone(capsys):
    trees = LGBMRegressor(n_estimators=20, verbose=-1).fit(X, Y)
    model = expect(trees, X, keep_default=["a"], **BLIND).adapt(NEW[:200], NEW_Y[:200], like=["a"])
    assert_allclose(model.predict(OUT), trees.predict(OUT), atol=1e-5)
    assert root_mean_squared_error(NEW_Y, model.predict(OUT, unknown=["a"])) < 1.3
    assert tuple(capsys.readouterr()) == ("", "")


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), share=st.floats(0, 0.7))
def test_a_booster_predicts_as_scikit_learn_does(seed, share):
    rows, new = with_gaps(X, share, seed).to_numpy(), with_gaps(NEW, 0.3, seed).to_numpy()
    trees = HistGradientBoostingRegressor(max_iter=5).fit(rows, Y + np.isnan(rows[:, 0]))
    booster = Booster(flatten(import_model(trees)), "identity", is_stacked=False)
    assert_allclose(booster.predict(new, None)[:, 0], trees.predict(new))


@pytest.fixture(scope="module")
def calibrated():
    return expect(TRUTH, X, **BLIND).calibrate(*table(600, 2))


@pytest.mark.parametrize(
    ("gaps", "deviation"), [([], 0.5), (["b"], 0.5), (["c"], 1.12), (["a", "b", "c"], 3.2)]
)
def test_intervals_for_the_outcome_are_as_wide_as_the_true_ones(calibrated, gaps, deviation):
    rows = NEW[:500].assign(**dict.fromkeys(gaps, np.nan))
    low, high = calibrated.predict_interval(rows, of="outcome")
    assert 0.85 < ((low <= NEW_Y[:500]) & (NEW_Y[:500] <= high)).mean() < 0.95
    assert_allclose(high - low, 2 * 1.645 * deviation, rtol=0.12)
    assert_allclose((low + high) / 2, calibrated.predict(rows))


def covered(model, rows, y, **options):
    low, high = model.predict_interval(rows, of="outcome", **options)
    return ((low <= y) & (y <= high)).mean()


def test_intervals_hold_in_an_outage_of_a_column_whose_gaps_mean_something(tmp_path):
    """Who declined is lost with the column, and the spread over its values does not show that."""
    rows, y = table(2400, 3)
    declined = np.random.default_rng(4).random(len(y)) < 0.25
    rows, y = rows.assign(c=rows.c.mask(declined)), y - 5 * declined
    trees = LGBMRegressor(n_estimators=30, learning_rate=0.2, num_leaves=8, verbose=-1)
    model = expect(trees.fit(rows[:800], y[:800]), rows[:800], keep_default=["c"])
    hw.save(model.calibrate(rows[800:1600], y[800:1600]), tmp_path / "m.hw")
    model = hw.load(tmp_path / "m.hw")
    for out in ([], ["c"], ["b", "c"], ["a"]):
        new = rows[1600:].assign(**dict.fromkeys(out, np.nan))
        assert 0.86 < covered(model, new, y[1600:], unknown=out) < 0.94, out


@pytest.mark.slow
def test_intervals_narrow_in_an_outage_that_was_adapted_to():
    rows, y = table(1600, 5)
    rows["twin"] = rows.a
    model = expect(TRUTH, rows[:500], **BLIND).adapt(rows[:500], y[:500], like=["a", "b"])
    model = model.calibrate(rows[500:1000], y[500:1000])
    assert 0.86 < covered(model, rows[1000:].assign(a=np.nan, b=np.nan), y[1000:]) < 0.94


@pytest.mark.slow
def test_intervals_hold_where_a_further_gap_takes_a_row_out_of_an_adapted_outage():
    rows, y = table(3000, 3)
    declined = np.random.default_rng(4).random(len(y)) < 0.4
    rows, y = rows.assign(c=rows.c.mask(declined)), y - 6 * declined
    trees = LGBMRegressor(n_estimators=30, learning_rate=0.2, num_leaves=8, verbose=-1)
    model = expect(trees.fit(rows[:800], y[:800]), rows[:800], keep_default=["c"])
    model = model.adapt(rows[:800], y[:800], like=["c"]).calibrate(rows[800:1800], y[800:1800])
    for out in (["c"], ["b", "c"]):
        new = rows[1800:].assign(**dict.fromkeys(out, np.nan))
        assert 0.86 < covered(model, new, y[1800:], unknown=out) < 0.94, out


def test_an_interval_for_a_count_stays_above_zero():
    counts = np.random.default_rng(0).poisson(np.exp(X.a))
    trees = LGBMRegressor(objective="poisson", n_estimators=9, num_leaves=4, verbose=-1)
    model = expect(trees.fit(X[:300], counts[:300]), X[:300]).calibrate(X[300:], counts[300:])
    assert model.predict_interval(NEW[:50], of="outcome")[0].min() == 0


def test_rows_that_the_model_has_learned_from_are_refused(plain, tmp_path):
    hw.save(plain, tmp_path / "m.hw")
    loaded, mixed = hw.load(tmp_path / "m.hw"), pd.concat([X[:100], NEW[:200]], ignore_index=True)
    new, new_y = NEW[:100], NEW_Y[:100]
    for model, rows, y in [
        (loaded, X[::-1], Y[::-1]),
        (plain, mixed, np.concatenate([Y[:100], NEW_Y[:200]])),
        (plain.adapt(new, new_y, like=["a"]), new, new_y),
        (plain.refit(new, new_y, method="closed_form"), new, new_y),
    ]:
        with pytest.raises(hw.InputError, match="too narrow"):
            model.calibrate(rows, y)
    assert 0.8 < covered(loaded.calibrate(new, new_y), NEW[100:], NEW_Y[100:]) < 0.97


@pytest.mark.parametrize("shape", [(4, 5), (5, 5), (10, 2), (2, 2), (3, 30)])
def test_rows_that_repeat_by_chance_are_not_taken_for_training_rows(shape):
    for seed in range(30):
        rows = np.random.default_rng(seed).integers(shape[1], size=(500, shape[0]))
        seen = SeenRows.of(fingerprints(rows[:400]))
        assert not seen.include(fingerprints(rows[400:]))
        assert seen.include(fingerprints(rows[:100])) == (shape != (2, 2))


def test_a_weak_model_is_calibrated_if_it_keeps_the_mean_or_y_is_trusted():
    shrunken = expect(Formula(lambda rows: 100 + rows.a / 50), X, **BLIND)
    assert covered(shrunken.calibrate(NEW[:300], 100 + NEW_Y[:300]), NEW, 100 + NEW_Y) > 0.85
    useless = expect(Formula(lambda rows: 4 * np.sin(99 * rows.a)), X, **BLIND)
    assert covered(useless.calibrate(NEW[:300], NEW_Y[:300], trust_y=True), NEW, NEW_Y) > 0.85


def test_training_rows_are_known_beyond_the_densitys_sample():
    density = hw.Mixture(method="em", n_components=1, max_rows=50)
    with pytest.raises(hw.InputError, match="too narrow"):
        expect(TRUTH, NEW, density=density).calibrate(NEW[:200], NEW_Y[:200])


@pytest.mark.parametrize("wrong", [NEW_Y + 10, NEW_Y * 1000, NEW_Y / 1000, -NEW_Y, NEW_Y[::-1]])
def test_a_y_that_the_model_does_not_predict_is_refused(plain, wrong):
    rows, y = NEW[:100], wrong[:100]
    for learn in (plain.calibrate, plain.refit, partial(plain.adapt, like=["a"])):
        with pytest.raises(hw.InputError, match="y contradicts the model"):
            learn(rows, y)


def test_a_model_that_overfits_until_it_loses_to_a_constant_can_be_calibrated():
    y, new_y = (own + 5 * np.random.default_rng(3).normal(size=len(own)) for own in (Y, NEW_Y))
    model = expect(DecisionTreeRegressor(random_state=0).fit(X, y), X, **BLIND)
    assert model.score(NEW, new_y) < -0.25
    assert 0.86 < covered(model.calibrate(NEW[:500], new_y[:500]), NEW[500:], new_y[500:]) < 0.94


def test_classes_in_another_order_are_refused_but_not_chances_that_weights_bend():
    y, new_y = (np.digitize(each, [-1.5, 1.5]) for each in (Y, NEW_Y[:100]))
    trees = LGBMClassifier(n_estimators=9, verbose=-1).fit(X, y)
    model = expect(trees, X, classes=["mid", "top", "low"], **BLIND)
    with pytest.raises(hw.InputError, match="behave as 'low', 'mid', 'top'"):
        model.adapt(NEW[:100], np.array(["low", "mid", "top"])[new_y], like=["c"])
    rare = np.eye(2)[(NEW_Y > 6).astype(int)]
    bent = np.clip(0.4 + NEW.a.to_numpy() / 10, 0, 1)
    check_agreement(np.column_stack([1 - bent, bent]), rare, ["no", "yes"], MEAN)
    with pytest.raises(hw.InputError, match="unrelated"):
        check_agreement(np.column_stack([1 - bent, bent])[::-1], rare, ["no", "yes"], MEAN)


def test_what_was_learned_is_saved_and_a_damaged_correction_is_refused(adapted, tmp_path):
    model, path = adapted.calibrate(NEW[:50], NEW_Y[:50]), tmp_path / "m.hw"
    hw.save(model, path)
    rows = pd.concat([OUT[:20], with_gaps(NEW[:20], 0.4)])
    found, wanted = (m.predict_interval(rows, of="outcome") for m in (hw.load(path), model))
    assert_array_equal(found, wanted)
    (correction,) = model.predictor_.corrections
    forest = correction.boosters[0].forest
    wrong = replace(correction.boosters[0], forest=replace(forest, output=forest.output + 1))
    corrections = (replace(correction, boosters=(wrong,), weights=(1.0,)),)
    hw.save(hw.ExpectedModel(replace(model.predictor_, corrections=corrections), None), path)
    with pytest.raises(hw.InputError, match="damaged"):
        hw.load(path)


def test_a_stored_model_keeps_its_correction_and_its_calibration():
    """y is 10 where x is 2, and else 0, ± 1. `twin` equals x, which the density does not know."""
    model = hw.load(FIXTURES / "model-v2-adapted.hw")
    rows = {"x": [2, None, None, None], "twin": [2, 1, 2, None]}
    assert_allclose(model.predict(rows), [10, 0, 10, 5], atol=0.5)
    low, high = model.predict_interval({"x": 2, "twin": 2}, of="outcome")
    assert_allclose([low, high], [[9], [11]], atol=0.01)


def test_an_explanation_ends_at_the_adapted_prediction(plain, adapted):
    rows = pd.concat([OUT[:2], NEW[:1]], ignore_index=True)
    explanation, wanted = adapted.explain(rows), adapted.predict(rows)
    assert_allclose(explanation.adjustments, wanted - plain.predict(rows), atol=1e-9)
    assert_allclose(explanation.to_frame().prediction, wanted)
    [axes] = explanation.plot(row=0).axes
    assert axes.get_yticklabels()[-2].get_text() == "adjustment for missing values"
    assert axes.lines[-1].get_xdata()[-1] == pytest.approx(wanted[0])


def test_intervals_hold_when_columns_that_stand_in_for_each_other_go_together():
    def cars(n_rows, seed):
        rng = np.random.default_rng(seed)
        age, others = rng.gamma(3, 2.5, n_rows), rng.normal(size=(n_rows, 4))
        rows = pd.DataFrame(others).add_prefix("x").assign(age=age, km=age + others[:, 0] / 4)
        return rows, np.exp(-age / 8) * rng.lognormal(0, 0.15, n_rows)

    train, held, (rows, prices) = cars(600, 0), cars(1000, 1), cars(1500, 2)
    model = expect(LGBMRegressor(n_estimators=30, verbose=-1).fit(*train), train[0])
    model = model.calibrate(*held, random_state=0)
    for out in ["age", "km"], ["age", "km", "x2"]:
        low, high = model.predict_interval(rows.assign(**dict.fromkeys(out)), of="outcome")
        assert ((low <= prices) & (prices <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_a_lesser_cluster_of_columns_is_calibrated_on_too():
    def sensors(n_rows, seed):
        rng = np.random.default_rng(seed)
        z, w, noise = rng.normal(size=(3, n_rows))
        copies = np.transpose([z] * 5 + [w] * 3) + 0.2 * rng.normal(size=(n_rows, 8))
        return pd.DataFrame(copies, columns=[*"abcde", *"uvw"]), 3 * z + 2 * w + 0.3 * noise

    train, held, (rows, y) = sensors(400, 0), sensors(1000, 1), sensors(1500, 2)
    model = expect(LGBMRegressor(n_estimators=30, verbose=-1).fit(*train), train[0])
    out = rows.assign(u=None, v=None, w=None)
    low, high = model.calibrate(*held, random_state=0).predict_interval(out, of="outcome")
    assert ((low <= y) & (y <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_misuse_is_told(plain, adapted):
    model = plain.calibrate(NEW[:30], NEW_Y[:30])
    with pytest.warns(hw.HiddenwoodWarning, match="Run them again"):
        assert not adapted.refit(X, Y, method="closed_form").adapted_
    with pytest.warns(hw.HiddenwoodWarning, match="without what adapt adds"):
        adapted.to_native()
    rising = histogram_model(loss="absolute_error", monotonic_cst={"a": 1})
    median = expect(rising.fit(X, Y), X)
    refusals = {
        "needs 99 rows": lambda: model.predict_interval(NEW[:1], level=0.99, of="outcome"),
        "calibrate": lambda: plain.predict_interval(NEW[:1], of="outcome"),
        "Did you mean 'outcome'": lambda: model.predict_interval(NEW[:1], of="outcomes"),
        "Say which to": lambda: plain.adapt(X, Y),
        "no missing value": lambda: plain.adapt(X, Y, like=NEW),
        "needs 50 rows": lambda: plain.adapt(X[:9], Y[:9], like=["a"]),
        "row 2: nan": lambda: plain.calibrate(X[:2], [1, np.nan]),
        "monotone": lambda: median.adapt(X, Y, like=["a"]),
    }
    for message, call in refusals.items():
        with pytest.raises(hw.InputError, match=message):
            call()
