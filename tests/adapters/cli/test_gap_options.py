import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.learning import adapting
from tests.adapters.cli.running import refused, run
from tests.references import mixed_table

X, Y = mixed_table(500)
X = X.astype({"kind": "category"}).assign(age=X.age.mask(np.arange(500) % 4 == 0))
Y = Y + 9 * X.age.isna()


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X[:200].assign(y=Y).to_csv("train.csv", index=False)
    X[200:].assign(y=Y).to_csv("held.csv", index=False)
    (tmp_path / "new.csv").write_text("id,size,kind\n1,1.5,ash\n2,,oka\n")


def test_fit_and_predict_take_the_options_of_a_service():
    LGBMRegressor(n_estimators=20, verbose=-1).fit(X[:200], Y[:200]).booster_.save_model("m.txt")
    fit = "fit m.txt train.csv -o m.hw --adapt age --calibrate held.csv"
    assert "--outcome" in refused(fit)
    assert run(f"{fit} --outcome y")["keep_default"] == ["age"]
    predict = "predict m.hw new.csv -o out.csv"
    assert "no column 'age'" in refused(f"{predict} --strict")
    assert "new.csv, line 3" in refused(f"{predict} --strict --unknown age")
    assert "but there is 'id'" in refused(predict)
    hw.predict_file(hw.load("m.hw"), "new.csv", "out.csv", unknown=["age"], gaps=True)
    assert hw.read_table("out.csv").gaps.tolist() == [
        "age: absent, filled",
        "size: missing, filled; age: absent, filled; kind: unseen 'oka', left to the model",
    ]
    run("predict m.hw held.csv -o out.csv --interval 0.8 --interval-of outcome --gaps --strict")
    out = hw.read_table("out.csv")
    inside = out.y.between(out["prediction low"], out["prediction high"])
    assert inside.mean() == pytest.approx(0.8, abs=0.03)
    assert out.gaps[0] == "age: missing, left to the model"


def test_classes_get_their_names():
    booster = LGBMClassifier(n_estimators=9, verbose=-1).fit(X, Y > 6)
    booster.booster_.save_model("m.txt")
    run("fit m.txt train.csv -o m.hw --classes small,big --keep-default age")
    run("predict m.hw held.csv -o out.csv")
    np.testing.assert_allclose(
        hw.read_table("out.csv")["P(big)"], booster.predict_proba(X[200:])[:, 1]
    )


def test_a_model_adapts_to_the_gaps_of_a_file(monkeypatch):
    monkeypatch.setattr(adapting, "_ROUNDS", [25])
    monkeypatch.setattr(adapting, "ENOUGH_ROWS", 1)
    LGBMRegressor(n_estimators=2, verbose=-1).fit(X[:200], Y[:200]).booster_.save_model("m.txt")
    X[200:].drop(columns="size").assign(age=1).to_csv("recent.csv", index=False)
    fit = "fit m.txt held.csv --keep-default none --outcome y --adapt recent.csv"
    assert "recent.csv" in refused(f"{fit} -o recent.csv")
    assert run(f"{fit} -o m.hw")["adapted"]
    adapted, rows = hw.load("m.hw"), X[:200].fillna({"age": 1})
    plain = hw.expect("m.txt", X, density=adapted.density_, keep_default=None)
    for column, changes in [("size", True), ("kind", False)]:
        out = rows.assign(**{column: np.nan})
        assert (adapted.predict(out) != plain.predict(out)).any() == changes


def test_decisions_and_sets_are_those_of_the_library(tmp_path):
    LGBMClassifier(n_estimators=9, verbose=-1).fit(X[:200], Y[:200] > 3).booster_.save_model(
        "m.txt"
    )
    X[200:].assign(y=1 * (Y > 3)).to_csv("held.csv", index=False)
    run("fit m.txt train.csv -o m.hw --keep-default none --outcome y --calibrate held.csv")
    (tmp_path / "new.csv").write_text("id,size,age,kind\n01,,,\n02,<0.2,0,oak\n")
    (tmp_path / "costs.csv").write_text('column,cost\n"size,age",2\n')
    prices, costs = "--costs costs.csv --cost kind=90", {("size", "age"): 2, "kind": 90}
    run(f"decide m.hw new.csv -o out.csv --threshold 0.3 {prices}")
    model, out = hw.load("m.hw"), hw.read_table("out.csv")
    assert out.fetch.fillna("").tolist() == ["size,age", ""]
    assert out.id.tolist() == ["01", "02"]
    plan = model.decide("new.csv", threshold=0.3, costs=costs)
    np.testing.assert_allclose(out.stability, plan.stability)
    assert "price of 'kind'" in refused("decide m.hw new.csv -o out.csv --cost kind=-1")
    assert "COLUMNS=PRICE" in refused("decide m.hw new.csv -o out.csv --cost kind")

    facts = run(f"cost-curve m.hw held.csv {prices} --max-rows 9 --picture curve.png")
    assert facts["full_cost"] == 92
    run("predict m.hw new.csv -o out.csv --set 0.9")
    sets = hw.read_table("out.csv")[["in set(0)", "in set(1)"]]
    np.testing.assert_array_equal(sets, model.predict_set("new.csv"))


@pytest.mark.usefixtures("brief_evaluation")
def test_a_column_of_offsets_reaches_every_command():
    offset = np.random.default_rng(0).uniform(0, 3, len(X))
    table = X.assign(log_years=offset, y=np.exp(offset) * Y.clip(0))
    booster = LGBMRegressor(objective="poisson", n_estimators=30, learning_rate=0.3, verbose=-1)
    booster.fit(X[:200], table.y[:200], init_score=offset[:200]).booster_.save_model("m.txt")
    table[:200].to_csv("train.csv", index=False)
    table[200:].to_csv("held.csv", index=False)
    fit = "fit m.txt train.csv -o m.hw --outcome y --calibrate held.csv"
    assert "--offset" in refused(fit)
    run(f"{fit} --offset log_years")
    run("predict m.hw held.csv -o out.csv --offset log_years --gaps")
    out = hw.read_table("out.csv")
    np.testing.assert_allclose(out.prediction, booster.predict(X[200:]) * np.exp(out.log_years))
    evaluate = "evaluate train.csv --target y --model m.txt --test held.csv --offset log_years"
    assert run(f"{evaluate} --metric tweedie")["metric"] == "Tweedie deviance (power 1.5)"
