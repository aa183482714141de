import html
import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import log_loss, mean_pinball_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.advice import AUTO, OWN, CodeOptions, Comparison
from tests.adapters.missing.models import Formula
from tests.references import mixed_table, with_gaps

PLAIN, Y = mixed_table(400)
X = PLAIN.astype({"kind": "category"})
TRAIN, TEST = (X[:300], Y[:300]), (with_gaps(X[300:], 0.2), Y[300:])


def error(evaluation, scenario, method):
    return evaluation.table.set_index(["scenario", "method"]).loc[scenario, method]


@pytest.mark.usefixtures("brief_evaluation")
@pytest.mark.parametrize("from_file", [False, True])
def test_default_branches_are_the_boosters_own(tmp_path, monkeypatch, capsys, from_file):
    booster = XGBRegressor(n_estimators=9, enable_categorical=True).fit(*TRAIN)
    booster.save_model(tmp_path / "m.json")
    ours = hw.ExpectedModel.predict
    monkeypatch.setattr(
        hw.ExpectedModel, "predict", lambda *given, **named: ours(*given, **named) + 100
    )  # our import goes wrong
    found = hw.evaluate(tmp_path / "m.json" if from_file else booster, *TRAIN, test=TEST)
    for scenario, rows in [("0% missing", TEST[0]), ("without age", TEST[0].assign(age=np.nan))]:
        wanted = root_mean_squared_error(TEST[1], booster.predict(rows))
        assert error(found, scenario, "Default branches").value == pytest.approx(wanted)
        assert error(found, scenario, "Expected").value > 90
    assert not {"Expected", "Expected, auto"} & set(found.advice.method)
    assert tuple(capsys.readouterr()) == ("", "")


@pytest.mark.usefixtures("brief_evaluation")
def test_a_model_without_trees_is_scored_too_but_a_classifier_needs_probabilities():
    train, test = (X[["size", "age"]][:60], Y[:60]), (X[["size", "age"]][300:], Y[300:])
    found = hw.evaluate(linear := Ridge().fit(*train), *train, test=test)
    wanted = root_mean_squared_error(test[1], linear.predict(test[0]))
    assert error(found, "0% missing", "Expected").value == pytest.approx(wanted)
    with pytest.raises(hw.InputError, match="needs predict_proba"):
        hw.evaluate(RidgeClassifier().fit(train[0], train[1] > 2), train[0], train[1] > 2)


@pytest.mark.usefixtures("brief_evaluation")
def test_classes_go_by_label_and_the_standard_error_is_over_rows():
    y = np.array(["low", "mid", "top"])[np.digitize(Y, [0.5, 3])]
    model = LGBMClassifier(n_estimators=9, verbose=-1).fit(X[:300], y[:300])
    rows, labels = X[300:][y[300:] != "low"], y[300:][y[300:] != "low"]
    kept = y[:300] != "low"
    found = error(
        hw.evaluate(model, X[:300][kept], y[:300][kept], test=(rows, labels)),
        "0% missing",
        "Expected",
    )
    chances = model.predict_proba(rows)
    assert found.value == pytest.approx(log_loss(labels, chances, labels=model.classes_))
    losses = pd.Series(-np.log(chances[labels[:, None] == model.classes_]))
    assert (found.metric, found.standard_error) == ("log-loss", pytest.approx(losses.sem()))


@pytest.mark.usefixtures("brief_evaluation")
def test_a_model_that_refuses_gaps_is_compared_with_imputers_alone(tmp_path):
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(steps, GradientBoostingRegressor(n_estimators=20)).fit(PLAIN, Y)
    found = hw.evaluate(model, PLAIN, Y)
    assert set(found.table.query("method == 'Default branches'").scenario) == {"0% missing"}
    assert "Default branches" not in set(found.comparison.method)
    assert np.ptp(found.by_share.query("method != 'Retraining'")["0% missing"]) < 1e-9
    assert "lower than with median imputation" in found.recommendation
    found.save(tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert all(line.strip() in page for line in found.recommendation.splitlines())
    lead = page.partition('class="lead"')[2].partition("</div>")[0]
    assert found.recommendation.splitlines()[0] in lead
    assert "Expected, auto" not in page  # It would only repeat "Expected".


@pytest.mark.usefixtures("brief_evaluation")
def test_a_pipeline_that_takes_gaps_in_one_column_alone_is_scored_there(capsys):
    declined = np.arange(400) % 4 == 0
    rows, y = PLAIN.assign(kind=PLAIN.kind.mask(declined)), Y - 9 * declined
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(steps, GradientBoostingRegressor(n_estimators=40))
    model.fit(rows[:300], y[:300])
    found = hw.evaluate(model, rows[:300], y[:300], test=(rows[300:], y[300:]), progress=True)
    wanted = root_mean_squared_error(y[300::4], model.predict(rows[300::4]))
    assert error(found, "own gaps", OWN).value == pytest.approx(wanted)
    assert "missing already, change nothing" in found.recommendation
    assert found.by_column.dropna().column.tolist() == ["kind"]
    assert OWN not in set(found.comparison.query("gaps == 'at random'").method)
    assert "Comparing: 11 of 11" in capsys.readouterr().err


@pytest.mark.usefixtures("brief_evaluation")
def test_a_boosters_classes_get_the_labels_that_fit_them():
    labels, rows = np.array(["none", "some", "all"]), X[["size", "age"]]
    numbers = np.digitize(Y, [0.5, 3])
    booster, y = (
        LGBMClassifier(n_estimators=9, verbose=-1).fit(rows[:300], numbers[:300]),
        labels[numbers],
    )
    found = hw.evaluate(booster, rows[:300], y[:300], test=(rows[300:], y[300:]))
    wanted = log_loss(numbers[300:], booster.predict_proba(rows[300:]))
    assert error(found, "0% missing", OWN).value == pytest.approx(wanted)
    few = rows[:24], y[:24]
    with pytest.raises(hw.InputError, match="with classes="):
        hw.evaluate(booster, *few, test=(rows[300:], y[300:]))
    named = hw.evaluate(booster, *few, test=(rows[300:], y[300:]), classes=labels.tolist())
    assert error(named, "0% missing", OWN).value == pytest.approx(wanted)


@pytest.mark.usefixtures("brief_evaluation")
def test_a_quantile_is_scored_by_its_own_loss_and_a_target_in_other_units_is_refused():
    rows = X[["size", "age"]]
    model = GradientBoostingRegressor(n_estimators=9, loss="quantile", alpha=0.9)
    model.fit(rows[:100], Y[:100])
    found = hw.evaluate(model, rows[:100], Y[:100], test=(rows[300:], Y[300:]))
    wanted = mean_pinball_loss(Y[300:], model.predict(rows[300:]), alpha=0.9)
    own = error(found, "0% missing", OWN)
    assert (own.metric, own.value) == ("pinball loss", pytest.approx(wanted))
    retrained = hw.baseline(model, rows[:300], Y[:300], "Retraining")(rows[300:])
    assert (Y[300:] < retrained).mean() > 0.8
    with pytest.raises(hw.InputError, match="y contradicts"):
        hw.evaluate(model, rows[:100], Y[:100], test=(rows[300:], 1000 * Y[300:]))


@pytest.mark.usefixtures("brief_evaluation")
def test_class_weights_weigh_the_loss_and_no_method_gives_them_up():
    y = Y > 5
    model = LGBMClassifier(n_estimators=9, class_weight={True: 6}, verbose=-1).fit(X[:300], y[:300])
    found = hw.evaluate(model, X[:300], y[:300], test=(X[300:], y[300:]))
    weights = np.where(y, 6, 1)
    losses = log_loss(y[300:], model.predict_proba(X[300:]), sample_weight=weights[300:])
    wanted = losses * weights[300:].mean() / weights.mean()
    assert error(found, "0% missing", OWN).value == pytest.approx(wanted)
    assert "Retraining" not in set(found.table.method)


@pytest.mark.usefixtures("brief_evaluation")
def test_no_row_is_left_out_in_silence():
    table = PLAIN.assign(y=np.where(np.arange(400) < 7, np.nan, Y))
    table.loc[10::10, "age"] = np.nan
    with pytest.warns(hw.HiddenwoodWarning) as said:
        found = hw.evaluate(None, table, "y", max_rows=200)
    assert [str(each.message)[:19] for each in said] == [
        "7 rows have no 'y' ",
        "200 of the 393 rows",
    ]
    assert found.n_test == 50
    # Of the 39 rows with gaps, some 5 are test rows, 15 are trained on, and 19 were not drawn.
    assert (
        18 < int(re.search(r"missing already.*only (\d+) test rows", found.recommendation)[1]) < 31
    )


def test_meaningful_gaps_come_first_and_are_not_filled_in():
    rows = with_gaps(X, 0.2)
    y = Y + 8 * rows.age.isna().to_numpy()
    model = XGBRegressor(n_estimators=15, enable_categorical=True).fit(rows[:200], y[:200])
    found = hw.evaluate(model, rows[:200], y[:200], test=(rows[200:], y[200:]))
    assert found.table.scenario[0] == "own gaps"
    assert found.advice.gaps.tolist() == ["own gaps", "outage", "at random"]
    own = found.comparison.query("gaps == 'own gaps'").set_index("method")
    assert own.value["Expected"] > 2 * own.value["Expected, auto"]
    assert {"Adapted", "Retraining", "kNN"} < set(own.index)
    assert found.advice.method[0] != "Expected"
    damage = found.by_column.set_index("column")[AUTO]
    assert damage.index[0] == "age"
    assert damage["kind"] < 0.7 * error(found, "without kind", "Expected").value
    code = {"hw": hw, "model": model, "X": rows[:200], "y": y[:200], "rows": rows[200:]}
    code["HistGradientBoostingRegressor"] = HistGradientBoostingRegressor
    method, column = found.advice.method[1], found.advice.column[1]
    code["rows"] = code["rows"].assign(**{column: np.nan})
    advised = root_mean_squared_error(y[200:], eval(found.advice.code[1], code))
    assert advised == pytest.approx(error(found, f"without {column}", method).value)


@pytest.mark.usefixtures("brief_evaluation")
@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator], ids=["plain", "frozen"])
def test_without_test_rows_a_copy_is_scored_that_has_not_seen_them(wrap):
    rows, y = X[["size", "age"]][:120], Y[:120]
    trees = ExtraTreesRegressor(5, random_state=0).fit(rows, y)
    found = hw.evaluate(wrap(trees), rows, y)
    assert found.table.value.min() > 0.8  # the column that is left out adds 1.5
    assert np.isclose(found.model.predict(rows), y).sum() == 90
    assert np.allclose(trees.predict(rows), y)


@pytest.mark.usefixtures("brief_evaluation")
def test_a_copy_is_not_tested_on_categories_that_it_refuses():
    rows = PLAIN[:120].assign(kind=[*PLAIN.kind[:100], *(f"rare {n}" for n in range(20))])
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(steps, GradientBoostingRegressor(n_estimators=20)).fit(rows, Y[:120])
    assert 20 < hw.evaluate(model, rows, Y[:120]).n_test < 30


def test_rows_that_the_model_may_have_seen_are_refused():
    rows, y = X[["size", "age"]][:120], Y[:120]
    booster = XGBRegressor(n_estimators=5).fit(rows, y)
    inside = VotingRegressor([("frozen", FrozenEstimator(booster))]).fit(rows, y)
    for model in (booster.get_booster(), Formula(booster.predict), inside):
        with pytest.raises(hw.InputError, match="as test="):
            hw.evaluate(model, rows, y)
    with pytest.raises(hw.InputError, match="among X"):
        hw.evaluate(booster, rows, y, test=(rows[60:], y[60:]))


def test_on_its_own_gaps_a_model_is_left_unless_a_gain_is_beyond_its_paired_standard_error():
    rng = np.random.default_rng(0)
    usual, noise = rng.exponential(size=400) + 1, np.tile([-1, 1], 200)
    steady = Comparison("at random", {OWN: usual, AUTO: usual - 0.03 + noise / 100}, False)
    assert steady.difference(AUTO, OWN) == pytest.approx((-0.03, 0.01 / 399**0.5))
    assert (
        steady.code(CodeOptions(True, None, 0, gives_classes=True))
        == "hw.expect(model, X).predict_proba(rows)"
    )
    for gaps, losses, wanted in [
        ("own gaps", usual - 0.03 + noise, OWN),
        ("own gaps", usual * 0.999, OWN),
        ("at random", usual * 0.999, OWN),
        ("at random", usual - 0.03 + noise, AUTO),  # gaps that the model has never met
    ]:
        contest = Comparison(gaps, {OWN: usual, AUTO: losses}, False)
        assert (contest.choice, "change nothing" in contest.sentence("")) == (wanted, wanted == OWN)


def test_a_lucky_lead_does_not_unseat_adapt_or_the_expectation():
    usual, noise = np.linspace(1, 3, 400), np.tile([-1, 1], 200)  # a standard error of 0.05

    def choice(method, change):
        return Comparison("outage", {AUTO: usual, method: usual + change}, False).choice

    assert [choice("kNN", lead + noise) for lead in (-0.08, -0.12)] == [AUTO, "kNN"]
    assert [choice("Adapted", lag) for lag in (0.03 + noise, 0.08 + noise, 0)] == [
        "Adapted",
        AUTO,
        AUTO,
    ]


def test_a_gain_within_its_standard_error_is_not_given_as_a_figure():
    losses = np.arange(1.0, 9)
    level = Comparison("at random", {"Median": losses, AUTO: losses[::-1]}, True)
    assert level.sentence("RMSE").endswith(
        "about as well. This rests on only 8 test rows, so it may be due to chance."
    )
