"""A saved model gives no training values away, and predicts as the one that was saved."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests.adapters.missing.models import Formula
from tests.references import with_gaps

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "ssn": RNG.integers(10**8, 10**9, 300),
        "name": [f"person-{number:04}" for number in range(300)],
        "salary": RNG.normal(5e4, 1e4, 300).round(2),
        "age": RNG.integers(20, 70, 300),
    }
)
OLD = (PEOPLE.age > 45) * 1.0
NUMBERS = PEOPLE.drop(columns="name")
TYPED = PEOPLE.astype({"name": "category", "ssn": "category"})


def stump(depth=1):
    return DecisionTreeRegressor(max_depth=depth, random_state=0)


def encoded(encoder, last):
    return make_pipeline(
        make_column_transformer((encoder, ["ssn", "name"]), remainder="passthrough"), last
    )


def n_found(values, content):
    """As text, or as a float, or as the midpoint of two neighbours."""
    spellings = ([str(value).encode()] for value in values)
    if values.dtype.kind in "if":
        ordered = np.sort(values).astype(float)
        middles = np.append(ordered[:-1] / 2 + ordered[1:] / 2, np.pi)
        spellings = (
            [str(v).encode(), np.float64(v).tobytes(), m.tobytes()]
            for v, m in zip(values, middles, strict=True)
        )
    return sum(any(each in content for each in own) for own in spellings)


def saved(model, X, folder, **options):
    ours = hw.expect(model, X, **options)
    hw.save(ours, folder / "m.hw")
    return ours, hw.load(folder / "m.hw", model=model), (folder / "m.hw").read_bytes()


DROPPING = make_pipeline(make_column_transformer(("passthrough", ["age"])), Ridge())
CASES = {
    "tree": (stump(), NUMBERS, {}),
    "circuit": (stump(), NUMBERS, {"density": hw.Circuit(max_iter=2)}),
    "uncorrelated": (stump(), NUMBERS, {"density": hw.Mixture(correlated=False)}),
    "named as codes": (stump(), NUMBERS, {"density": hw.Mixture(categorical=["ssn"])}),
    "XGBoost": (XGBRegressor(n_estimators=1, max_depth=1, enable_categorical=True), TYPED, {}),
    "LightGBM": (LGBMRegressor(n_estimators=1, num_leaves=2, verbose=-1), TYPED, {}),
    "one-hot": (encoded(OneHotEncoder(), stump()), PEOPLE, {}),
    "ordinal": (encoded(OrdinalEncoder(), stump()), PEOPLE, {}),
    "wrapped pipeline": (TransformedTargetRegressor(DROPPING), PEOPLE, {}),
    "own wrapper": (Formula(lambda rows: rows.age * 1.0), PEOPLE, {}),
    "own wrapper, typed": (Formula(lambda rows: rows.age * 1.0), TYPED, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_ids_names_and_salaries_that_the_model_ignores_are_not_saved(case, tmp_path):
    model, X, options = CASES[case]
    model = model.fit(X, OLD) if hasattr(model, "fit") else model
    ours, loaded, content = saved(model, X, tmp_path, **options)
    assert n_found(PEOPLE.ssn, content) == n_found(PEOPLE.name, content) == 0
    assert n_found(PEOPLE.salary, content) <= 1  # one quantile equals a salary by chance
    for rows in (X, with_gaps(X, 0.3)):
        assert_allclose(loaded.predict(rows), ours.predict(rows), atol=1e-9)
    hw.save(loaded, tmp_path / "again.hw")
    assert_allclose(
        hw.load(tmp_path / "again.hw", model=model).predict(X), model.predict(X), atol=1e-6
    )


def test_the_boosters_of_adapt_hold_no_training_values(tmp_path):
    X = TYPED.assign(twin=TYPED.age + np.arange(300) % 3)
    formula, blind = (
        Formula(lambda rows: rows.age * 1.0),
        hw.Mixture(correlated=False, n_components=1),
    )
    y = X.age + np.random.default_rng(1).normal(0, 5, 300)
    ours = hw.expect(formula, X, density=blind).adapt(X, y, like=["age"])
    hw.save(ours, tmp_path / "m.hw")
    content, rows = (tmp_path / "m.hw").read_bytes(), X.assign(age=None)
    assert ours.adapted_
    assert n_found(PEOPLE.ssn, content) == n_found(PEOPLE.name, content) == 0
    assert n_found(PEOPLE.salary, content) <= 1
    assert_allclose(hw.load(tmp_path / "m.hw", model=formula).predict(rows), ours.predict(rows))


def test_one_split_on_salary_does_not_save_every_salary(tmp_path):
    X = PEOPLE[["salary"]]
    hw.save(hw.expect(stump().fit(X, X.salary), X), tmp_path / "m.hw")
    assert n_found(X.salary, (tmp_path / "m.hw").read_bytes()) <= 1


@pytest.mark.parametrize("is_imported", [True, False])
def test_the_names_that_the_model_tells_apart_stay_and_a_misspelling_is_told(is_imported, tmp_path):
    X, y = PEOPLE[["name", "age"]], OLD + 100 * PEOPLE.index.isin([0, 7])
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["name"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, stump(3)).fit(X, y)
    _, loaded, content = saved(model if is_imported else Formula(model.predict), X, tmp_path)
    assert [name for name in X.name if name.encode() in content] == ["person-0000", "person-0007"]
    with pytest.warns(hw.HiddenwoodWarning, match="rare categories. 'name': 'person-0001'"):
        assert_allclose(loaded.predict(X), model.predict(X))
    with pytest.raises(hw.InputError, match="person-007"):
        loaded.predict({"name": "person-007", "age": 30}, strict=True)


def test_a_rare_category_with_a_branch_of_its_own_is_not_what_a_misspelling_gets(tmp_path):
    X = pd.DataFrame({"kind": ["oak", "ash"] * 149 + ["yew"] * 2})
    model = make_pipeline(OneHotEncoder(), stump()).fit(X, 100.0 * (X.kind == "yew"))
    hw.save(hw.expect(model, X), tmp_path / "m.hw")
    with pytest.warns(hw.HiddenwoodWarning, match="as missing"):
        found = hw.load(tmp_path / "m.hw").predict({"kind": ["yew", "oka"]})
    assert_allclose(found, [100, 100 * 2 / 300], rtol=0.3)
