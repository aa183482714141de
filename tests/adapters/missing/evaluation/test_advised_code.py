"""Whichever method `evaluate` advises, its line of code runs, and gives what was scored."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.advice import CodeOptions, Comparison
from tests.references import mixed_table, with_gaps

WHOLE, Y = mixed_table(120)
X, ROWS = with_gaps(WHOLE[:80], 0.2).assign(id="x"), with_gaps(WHOLE[80:], 0.3, 1).assign(id="y")


def errors_of_lines(found, names, error, monkeypatch, kinds):
    """For each method, as if it were advised: what was scored, and what its line gives."""
    scored = found.table.set_index(["scenario", "method"]).value
    for place, (gaps, column) in enumerate(found.advice[["gaps", "column"]].to_numpy()):
        scenario = {"outage": f"without {column}", "at random": "0% missing"}.get(gaps, gaps)
        rows = ROWS.mask(np.broadcast_to(ROWS.columns == column, ROWS.shape))
        chosen = ROWS.isna().any(axis=1) | (gaps != "own gaps")
        for method in scored[scenario].index if gaps in kinds else ():
            monkeypatch.setattr(Comparison, "choice", method)
            answers = eval(found.advice.code[place], names | {"hw": hw, "rows": rows[chosen]})
            yield scored[scenario, method], error(chosen.to_numpy(), answers)


def pipeline():
    steps = [(OneHotEncoder(handle_unknown="ignore"), ["kind"]), ("passthrough", ["size", "age"])]
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    return make_pipeline(make_column_transformer(*steps), tree).fit(X, Y[:80])


def test_the_line_for_an_imputer_takes_text_and_an_id(monkeypatch):
    monkeypatch.setattr(Comparison, "choice", "Median")
    code, model = Comparison("own gaps", {}, True).code(CodeOptions(True, None, 0)), pipeline()
    typical = {"size": X["size"].median(), "age": X.age.median(), "kind": X.kind.mode()[0]}
    answers = eval(code, {"hw": hw, "model": model, "X": X, "y": Y[:80], "rows": ROWS})
    np.testing.assert_allclose(answers, model.predict(ROWS.fillna(typical)))


@pytest.mark.slow
def test_every_method_under_every_kind_of_gaps(monkeypatch):
    names = {"model": pipeline(), "X": X, "y": Y[:80]}
    found = hw.evaluate(*names.values(), test=(ROWS, Y[80:]), random_state=3)

    def error(chosen, values):
        return root_mean_squared_error(Y[80:][chosen], values)

    kinds = ["own gaps", "outage", "at random"]
    errors = np.array([*errors_of_lines(found, names, error, monkeypatch, kinds)])
    assert len(errors) == 26
    np.testing.assert_allclose(*errors.T, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("is_trained", [False, True])
def test_for_a_file_or_no_model_and_classes_in_words(monkeypatch, tmp_path, is_trained):
    y, path, table = np.where(Y > 2, "tall", "low"), tmp_path / "m.json", X.drop(columns="id")
    booster = XGBClassifier(n_estimators=5, enable_categorical=True)
    booster.fit(table.astype({"kind": "category"}), Y[:80] > 2).save_model(path)
    found = hw.evaluate(None if is_trained else path, table, y[:80], test=(ROWS, y[80:]))
    names = {"model": found.model if is_trained else path, "X": table, "y": y[:80]}

    def error(chosen, chances):
        return log_loss(y[80:][chosen], chances / chances.sum(axis=1, keepdims=True))

    errors = np.array([*errors_of_lines(found, names, error, monkeypatch, ["own gaps", "outage"])])
    assert len(errors) == 18
    np.testing.assert_allclose(*errors.T, rtol=1e-5)


@pytest.mark.parametrize("method", ["Median", "Hot-deck"])
def test_a_baseline_hands_a_new_category_to_the_model(method):
    model, rows = pipeline(), WHOLE[80:].assign(id="y", kind=["fir", "oak"] * 20)
    found = hw.baseline(model, X, Y[:80], method)(rows)
    np.testing.assert_allclose(found, model.predict(rows))


def test_a_baseline_refuses_what_it_does_not_know():
    rows = WHOLE[["size", "age"]]
    tree = DecisionTreeRegressor(max_depth=2).fit(rows, Y)
    for message, method, gaps in [
        ("Did you mean 'Hot-deck'", "Hotdeck", "own"),
        ("a list of columns", "Retraining", "age"),
        ("Did you mean 'age'", "Retraining", ["agee"]),
    ]:
        with pytest.raises(hw.InputError, match=message):
            hw.baseline(tree, rows, Y, method, gaps=gaps)
