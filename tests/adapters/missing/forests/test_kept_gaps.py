"""A gap that is left to a pipeline gets the pipeline's own answer, however it is written."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from tests.adapters.missing.models import expect

RNG = np.random.default_rng(0)
GAPS, A = RNG.random(300) < 0.2, RNG.normal(size=300).round(1)
CODES, Y = RNG.integers(3, size=300), A - 4 * GAPS
CITIES = np.array(["x", "y", "z"], dtype=object)[CODES]


def table(values, gap, dtype=object):
    return pd.DataFrame({"a": A, "c": pd.Series(np.where(GAPS, gap, values), dtype=dtype)})


TABLES = {
    "NaN": table(CITIES, np.nan),
    "None": table(CITIES, None),
    "str": table(CITIES, np.nan).infer_objects(),
    "category": table(CITIES, np.nan, "category"),
    "codes": table(CODES, np.nan, float),
    "polars": pl.DataFrame({"a": A, "c": np.where(GAPS, None, CITIES).tolist()}),
}
ONE_HOT = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
TREE = DecisionTreeRegressor(max_depth=4)


def piped(step, last, X):
    steps = make_column_transformer((step, ["c"]), remainder="passthrough")
    return make_pipeline(steps, last).fit(X, Y)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        *((ONE_HOT, name) for name in TABLES),
        (OrdinalEncoder(), "str"),
        (TargetEncoder(), "None"),
        (SimpleImputer(add_indicator=True), "codes"),
        (make_pipeline(SimpleImputer(strategy="constant"), ONE_HOT), "NaN"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_a_gap_with_a_feature_or_a_code_of_its_own_is_found_and_imported(step, name):
    model = piped(step, TREE, X := TABLES[name])
    ours = expect(model, X, keep_default="auto")
    assert (ours.imported_, ours.keep_default_) == (True, ["c"])
    assert_allclose(ours.predict(X), model.predict(X), atol=1e-9)
    assert_allclose(ours.predict(X, unknown=["c"])[GAPS].mean(), 0, atol=0.3)


def test_text_that_the_trees_code_themselves_is_found():
    model = HistGradientBoostingRegressor(max_iter=20, categorical_features=["c"])
    ours = expect(model.fit(X := TABLES["str"], Y), X, keep_default="auto")
    assert_allclose(ours.predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("name", ["None", "str", "polars"])
def test_an_averaged_model_gets_gaps_as_training_wrote_them(name, tmp_path, may_be_averaged):
    model = piped(ONE_HOT, Ridge(), X := TABLES[name])
    hw.save(expect(model, X, keep_default="auto"), tmp_path / "model.hw")
    assert_allclose(hw.load(tmp_path / "model.hw", model=model).predict(X), model.predict(X))


def counting_gaps(X):
    return np.column_stack([np.nan_to_num(X), np.isnan(X).sum(axis=1)])


@pytest.mark.parametrize("step", [KNNImputer(), FunctionTransformer(counting_gaps)])
def test_a_gap_that_is_answered_from_other_columns_is_not_imported(step, may_be_averaged):
    X = np.column_stack([np.where(GAPS[::-1], np.nan, A), np.where(GAPS, np.nan, A + CODES)])
    model = make_pipeline(step, TREE).fit(X, Y + CODES)
    assert expect(model, X, keep_default=None).imported_
    ours = expect(model, X, keep_default=[0, 1])
    assert "rows that lack a keep_default column" in repr(ours)
    assert_allclose(ours.predict(X), model.predict(X))


def test_a_kept_column_whose_gaps_are_written_in_two_ways_is_refused():
    X = table(CITIES, np.where(CODES == 0, None, np.nan))
    with pytest.raises(hw.InputError, match=r"'c' are written as .* tells apart"):
        expect(piped(ONE_HOT, TREE, X), X, keep_default=["c"])
