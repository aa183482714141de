import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.estimators.predictor import Predictor
from tests.references import mixed_table, with_gaps

PLAIN, Y = mixed_table(400)
X = PLAIN.astype({"kind": "category"})
TRAIN, TEST = (X[:300], Y[:300]), (with_gaps(X[300:], 0.2), Y[300:])


def error(evaluation, scenario, method):
    return evaluation.table.set_index(["scenario", "method"]).loc[scenario, method]


@pytest.mark.parametrize("from_file", [False, True])
def test_default_branches_are_the_boosters_own(tmp_path, monkeypatch, capsys, from_file):
    booster = XGBRegressor(n_estimators=9, enable_categorical=True).fit(*TRAIN)
    booster.save_model(tmp_path / "m.json")
    ours = Predictor.map
    monkeypatch.setattr(
        Predictor, "map", lambda *given: ours(*given) + 100
    )  # our import goes wrong
    found = hw.evaluate(tmp_path / "m.json" if from_file else booster, *TRAIN, test=TEST)
    for scenario, rows in [("0% missing", TEST[0]), ("without age", TEST[0].assign(age=np.nan))]:
        wanted = root_mean_squared_error(TEST[1], booster.predict(rows))
        assert error(found, scenario, "Default branches").value == pytest.approx(wanted)
        assert error(found, scenario, "Expected").value > 90
    assert "expected prediction:" not in found.recommendation
    assert tuple(capsys.readouterr()) == ("", "")


def test_a_model_without_trees_is_scored_too_but_a_classifier_needs_probabilities():
    train, test = (X[["size", "age"]][:60], Y[:60]), (X[["size", "age"]][300:], Y[300:])
    found = hw.evaluate(linear := Ridge().fit(*train), *train, test=test)
    wanted = root_mean_squared_error(test[1], linear.predict(test[0]))
    assert error(found, "0% missing", "Expected").value == pytest.approx(wanted)
    with pytest.raises(hw.InputError, match="needs predict_proba"):
        hw.evaluate(RidgeClassifier().fit(train[0], train[1] > 2), train[0], train[1] > 2)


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


def test_a_model_that_refuses_gaps_is_compared_with_imputers_alone(tmp_path):
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(steps, GradientBoostingRegressor(n_estimators=20)).fit(PLAIN, Y)
    found = hw.evaluate(model, PLAIN, Y)
    assert "Default branches" not in set(found.table.method)
    assert np.ptp(found.by_share["0% missing"]) < 1e-9
    assert "lower than with the median" in found.recommendation
    found.save(tmp_path / "page.html")
    assert found.recommendation in (tmp_path / "page.html").read_text("utf-8")


def test_no_row_is_left_out_in_silence():
    table = PLAIN.assign(y=np.where(np.arange(400) < 7, np.nan, Y))
    with pytest.warns(hw.HiddenwoodWarning) as said:
        found = hw.evaluate(None, table, "y", max_rows=200)
    assert [str(each.message)[:19] for each in said] == [
        "7 rows have no 'y' ",
        "200 of the 393 rows",
    ]
    assert found.n_test == 50
