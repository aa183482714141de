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
