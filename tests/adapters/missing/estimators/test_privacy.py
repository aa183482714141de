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
def test_the_names_that_the_model_tells_apart_stay(is_imported, tmp_path):
    X, y = PEOPLE[["name", "age"]], OLD + 100 * PEOPLE.index.isin([0, 7])
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["name"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, stump(3)).fit(X, y)
    _, loaded, content = saved(model if is_imported else Formula(model.predict), X, tmp_path)
    assert [name for name in X.name if name.encode() in content] == ["person-0000", "person-0007"]
    rows = pd.concat([X, X[:2].assign(name="newcomer")])
    assert_allclose(loaded.predict(rows), model.predict(rows))
    with pytest.raises(hw.InputError, match="person-007"):
        loaded.predict({"name": "person-007", "age": 30}, strict=True)


@pytest.mark.parametrize(
    "encoder",
    [OneHotEncoder(), OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)],
    ids=type,
)
def test_a_misspelling_is_not_taken_for_a_category_without_a_name(encoder, tmp_path):
    rare = [f"willow-{number}" for number in range(10)]
    X = pd.DataFrame({"kind": ["oak", "ash"] * 145 + rare})
    model = make_pipeline(encoder, stump(2)).fit(X, X.kind.map({"ash": 1, "oak": 2}).fillna(3))
    _, loaded, content = saved(model, X, tmp_path)
    assert b"willow" not in content
    assert_allclose(loaded.predict(X), model.predict(X))
    assert_allclose(loaded.predict({"kind": " Willow-3"}), [3])
    if isinstance(encoder, OneHotEncoder):
        with pytest.raises(hw.InputError, match="Did you mean 'oak'"):
            loaded.predict({"kind": "oakk"})
    else:
        assert_allclose(loaded.predict({"kind": "oakk"}), [1])


@pytest.mark.parametrize("marker", [np.nan, -999])
def test_codes_that_are_fractions_or_stand_beside_a_marker_are_not_saved(marker, tmp_path):
    if np.isnan(marker):
        X = PEOPLE.assign(ssn=PEOPLE.salary)[["ssn", "name", "age"]]
        model = encoded(OneHotEncoder(), stump())
    else:
        X = NUMBERS[["ssn", "age"]].assign(ssn=np.arange(300) * 37.0 + 1001)
        X.loc[::10, "ssn"] = marker
        options = {"feature_types": ["c", "q"], "enable_categorical": True, "missing": marker}
        X, model = X.to_numpy(), XGBRegressor(n_estimators=1, max_depth=2, **options)
    y = OLD + np.arange(300) % 7 / 100
    ours, loaded, content = saved(model.fit(X, y), X, tmp_path)
    codes = np.unique(np.asarray(X)[:, 0]).astype(float)
    spellings = ([f" {code:.10g},".encode(), code.tobytes()] for code in codes)
    n_saved = sum(any(each in content for each in own) for own in spellings)
    assert n_saved < (1 if np.isnan(marker) else 0.7 * len(codes))  # XGBoost's splits list some
    assert_allclose(loaded.predict(X), ours.predict(X))
