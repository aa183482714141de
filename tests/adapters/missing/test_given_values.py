"""A value that was given is never replaced: it gets the model's own answer, or is refused."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoost, CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests import sweeps
from tests.adapters.missing.models import (
    QUIET_CATBOOST,
    Formula,
    expect,
    histogram_model,
    lightgbm_model,
    xgboost_model,
)
from tests.references import crossed, normal_table

KINDS = ("ash", "oak", "yew")
X, Y = crossed(KINDS)


def after(step, last=None, column=("a",)):
    chosen = column if isinstance(column, str) else list(column)
    steps = make_column_transformer((step, chosen), remainder="passthrough")
    return make_pipeline(steps, last or DecisionTreeRegressor(random_state=0))


def reloaded(model, folder, source=None):
    hw.save(model, folder / "m.hw")
    return hw.load(folder / "m.hw", model=source)


@pytest.fixture(scope="module")
def numbers():
    table = normal_table(200, ["income", "age"])
    y = table.income + 10 * table.age
    return expect(DecisionTreeRegressor().fit(table, y), table.assign(id=range(200))), table, y


def test_a_misspelt_column_is_refused_at_every_entry(numbers, tmp_path):
    model, table, y = numbers
    rows = table.rename(columns={"age": "agee"})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    calls = [
        lambda: model.predict(rows),
        lambda: model.predict_interval(rows.iloc[0].to_dict()),
        lambda: model.predict([{"income": 0, "age": 1}, {"income": 0, "agee": 1}]),
        lambda: model.predict(dd.from_pandas(rows, npartitions=2)),
        lambda: model.rank_missing(rows),
        lambda: model.explain(rows),
        lambda: model.explain(tmp_path / "rows.csv"),
        lambda: model.refit(rows, y),
        lambda: model.calibrate(rows, y),
        lambda: model.adapt(table, y, like=rows),
        lambda: model.density_.complete(rows),
        lambda: hw.predict_file(model, tmp_path / "rows.csv", tmp_path / "out.csv"),
        lambda: hw.baseline(Ridge().fit(table, y), table, y, "Median")(rows),
    ]
    for call in calls:
        with pytest.raises(hw.InputError, match="no column 'age', but there is 'agee'"):
            call()


def test_a_column_may_be_absent_if_it_is_named_or_training_knew_every_name(numbers, tmp_path):
    model = reloaded(numbers[0], tmp_path)
    wanted = model.predict({"income": 1, "age": None})
    assert model.predict({"income": 1, "note": "x"}, unknown=["age"]) == wanted
    with pytest.warns(hw.HiddenwoodWarning, match="no column 'age'"):
        assert model.predict({"income": 1, "id": 7}) == wanted
    records = [{"income": 1, "age": 0, "note": "x"}, {"income": 1}]
    assert model.predict(records)[1] == pytest.approx(wanted)


def test_another_case_matches_only_where_one_category_fits():
    table, y = crossed(("ash", "Oak", "oak"))
    model = expect(after(OneHotEncoder()).fit(table, y), table)
    assert_allclose(model.predict({"a": [" ASH", "Oak", "oak"], "b": 1}), [0, 10, 20])
    with pytest.raises(hw.InputError, match="no category of 'a' called 'OAK'"):
        model.predict({"a": "OAK", "b": 1})


TAKING = {
    "ignored": after(OneHotEncoder(handle_unknown="ignore")),
    "infrequent": after(OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=2)),
    "ordinal": after(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=7)),
    "target": after(TargetEncoder(target_type="continuous")),
    "imputed": after(
        make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    ),
    "linear": after(OneHotEncoder(handle_unknown="ignore"), Ridge()),
    "CatBoost": CatBoostRegressor(iterations=5, cat_features=["a"], **QUIET_CATBOOST),
    "histogram": histogram_model(),
    "LightGBM": lightgbm_model(),
}


@pytest.mark.parametrize("name", TAKING)
def test_a_new_category_gets_the_models_own_answer_also_after_load(name, tmp_path):
    dtypes = {"a": "category"} if name in ("histogram", "LightGBM") else {}
    source = TAKING[name].fit(X.astype(dtypes), Y)
    model = expect(source, X)
    rows = pd.DataFrame({"a": ["fir", "oak", "elm", "fir"], "b": [1.0, 2, 2, 2]})
    wanted = source.predict(rows.astype(dtypes))
    for each in (model, reloaded(model, tmp_path, source)):
        assert_allclose(each.predict(rows), wanted, atol=1e-5)
        assert_allclose(each.predict({"a": "fir", "b": None}), wanted[[0, 3]].mean(), atol=0.15)
        explanation = each.explain(rows)
        assert explanation.data.a.tolist() == rows.a.tolist()
        assert_allclose(explanation.to_frame().prediction, wanted, atol=1e-5)


def test_a_text_that_spells_a_gap_is_a_category_in_memory():
    source = TAKING["ignored"].fit(X, Y)
    rows = pd.DataFrame({"a": ["NA", "?", "null", ""], "b": 1.0})
    assert_allclose(expect(source, X).predict(rows), source.predict(rows))


@pytest.mark.parametrize(
    "values",
    [
        (" Private", " State", " ?"),
        ("1", "2", "10"),
        ("TRUE", "FALSE"),
        (True, False, None),
        tuple(pd.interval_range(0, 3)),
    ],
    ids=str,
)
def test_categories_that_a_file_retypes_reach_the_pipeline_as_they_were(values, tmp_path):
    table, y = crossed(values)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    source = TAKING["ignored"].fit(table, y)
    hw.predict_file(expect(source, path), path, tmp_path / "out.csv", strict=True)
    assert_allclose(hw.read_table(tmp_path / "out.csv").prediction, source.predict(table))


def test_an_interval_that_became_a_record_is_not_taken_for_a_new_category():
    table, y = crossed(tuple(pd.interval_range(0, 3)))
    model = expect(TAKING["ignored"].fit(table, y), table)
    records = [{"left": each.left, "right": each.right} for each in table.a]  # as polars holds them
    with pytest.raises(hw.InputError, match="is a container"):
        model.predict(pl.DataFrame({"a": records, "b": table.b}))


def test_a_category_that_only_an_encoder_without_names_knows_is_not_taken_for_new(tmp_path):
    source = TAKING["imputed"].fit(X, Y)
    loaded = reloaded(expect(source, X[X.a != "oak"]), tmp_path)
    assert_allclose(loaded.predict(X), source.predict(X))


@pytest.mark.parametrize(
    "source", [after(OneHotEncoder()), after(OneHotEncoder(), Ridge()), xgboost_model()], ids=str
)
def test_a_category_that_the_model_refuses_is_refused_by_its_row(source):
    table = X.astype({"a": "category"})
    table["a"] = table.a.cat.add_categories("never shown")
    model = expect(source.fit(table, Y), table)
    rows = pd.concat([X, X[:1].assign(a="oakk", b=None), X[:1].assign(a="fir")])
    with pytest.raises(
        hw.InputError, match=r"row 301: .*'oakk'. Did you mean 'oak'.*missing value"
    ):
        model.predict(rows)


def test_new_text_is_read_by_the_models_own_steps_as_they_were(tmp_path):
    notes, y = crossed(("old loft", "calm flat", "dim loft", "calm house"))
    source = after(CountVectorizer(), column="a").fit(notes, y)
    rows = pd.DataFrame({"a": ["calm loft", "house", "dim old flat", "?!"], "b": 2.0})
    model, wanted = expect(source, notes), source.predict(rows)
    source.fit(notes.assign(a="other words"), y)
    assert model.imported_
    assert len(set(wanted)) > 2
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict(rows), wanted)
    assert_allclose(model.predict(rows.assign(b=None)), wanted - 0.5, atol=0.1)
    with pytest.raises(hw.InputError, match="a saved model lacks them"):
        reloaded(model, tmp_path).predict(rows)


def test_a_saved_model_does_not_guess_what_the_users_own_code_does_with_a_new_category(tmp_path):
    renamed = FunctionTransformer(lambda table: table.replace("quercus", "oak"))
    source = after(make_pipeline(renamed, OneHotEncoder(handle_unknown="ignore"))).fit(X, Y)
    model, row = expect(source, X), {"a": "quercus", "b": 1}
    assert_allclose(model.predict(row), [10])
    assert_allclose(model.predict(dd.from_dict({"a": ["quercus"], "b": [1]}, 1)).compute(), [10])
    with pytest.raises(hw.InputError, match="quercus"):
        reloaded(model, tmp_path).predict(row)


@pytest.mark.parametrize("last", [LinearRegression(), DecisionTreeRegressor()], ids=type)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8"])
def test_narrow_integers_in_training_do_not_overflow_a_new_row(last, dtype):
    table = pd.DataFrame({"a": np.arange(100) % 11}).astype(dtype)
    source = make_pipeline(FunctionTransformer(lambda t: t * t), last).fit(table, table.a)
    rows = pd.DataFrame({"a": [3, 16, 23, 100]})
    assert_allclose(expect(source, table).predict(rows), source.predict(rows))


def test_a_model_that_was_trained_on_overflow_keeps_it():
    table = pd.DataFrame({"a": np.arange(200) % 40}).astype("int8")
    source = make_pipeline(FunctionTransformer(lambda t: t * t), DecisionTreeRegressor())
    source.fit(table, table.a)
    assert_allclose(expect(source, table).predict(table), source.predict(table))


@pytest.mark.parametrize("function", [lambda t: t.stamp / 1e18, lambda t: t.stamp % 10])
def test_new_integers_too_long_for_a_float_get_the_models_own_answer(function):
    table = pd.DataFrame({"stamp": 17 * 10**17 + np.arange(100) * (10**15 + 1)})
    assert_allclose(expect(Formula(function), table).predict(table + 3), function(table + 3))


def test_an_import_is_checked_on_rows_beyond_the_densitys_sample():
    table = normal_table(3000).round(2)
    odd = table.iloc[1234]

    def rule(rows):
        return rows.assign(a=rows.a.mask((rows.a == odd.a) & (rows.b == odd.b), 9.0))

    source = make_pipeline(FunctionTransformer(rule), DecisionTreeRegressor(random_state=0))
    source.fit(table, rule(table).a)
    model = expect(source, table, density=hw.Mixture(method="em", n_components=2, max_rows=100))
    assert_allclose(model.predict(table), source.predict(table))


def test_a_bare_catboost_model_predicts_logs_and_a_file_counts(tmp_path):
    table = normal_table(200)
    counts, options = np.exp(table.a).round(), {"loss_function": "Poisson", "iterations": 9}
    bare = CatBoost(options | QUIET_CATBOOST).fit(table, counts)
    bare.save_model(tmp_path / "m.cbm")
    assert_allclose(expect(bare, table).predict(table), bare.predict(table), atol=1e-5)
    found = expect(tmp_path / "m.cbm", table).predict(table)
    assert_allclose(found, np.exp(bare.predict(table)), rtol=1e-5)


@pytest.mark.parametrize(("marker", "effect"), [(-999, 5), (-999.25, -5), (-8, 0), (65535, 0)])
def test_an_xgboost_file_asks_for_the_marker_that_it_lost(marker, effect, tmp_path):
    whole = normal_table(300)
    table = whole.assign(a=whole.a.mask(whole.b > 0.8, marker))
    y = whole.a + effect * (table.a == marker)
    source = XGBRegressor(n_estimators=9, missing=marker).fit(table, y)
    source.save_model(path := tmp_path / "m.json")
    with pytest.raises(hw.InputError, match=f"Pass missing={marker} "):
        expect(path, table)
    model = reloaded(expect(path, table, missing=marker), tmp_path)
    assert_allclose(model.predict(table), source.predict(table), atol=1e-5)
    assert len(model.gap_report(table)) == (table.a == marker).sum()
    with pytest.raises(hw.InputError, match="XGBoost"):
        expect(Ridge().fit(table, y), table, missing=-999)


def test_non_ascii_categories_whose_order_xgboost_lost_are_not_guessed():
    table, y = crossed(("東京", "大阪", "京都"))
    typed = table.astype({"a": pd.CategoricalDtype(["東京", "大阪", "京都"])})
    source = xgboost_model().fit(typed, y)
    with pytest.raises(hw.InputError, match="categorical dtype"):
        expect(source, table)
    assert_allclose(expect(source, typed).predict(table), y, atol=1e-4)


def dummies(n_rows, sizes, seed=0):
    """One-hot blocks that depend on each other, and a number that depends on the first."""
    rng = np.random.default_rng(seed)
    first = rng.integers(sizes[0], size=n_rows)
    kinds = {f"k{at}": (first + rng.poisson(at, n_rows)) % size for at, size in enumerate(sizes)}
    table = pd.get_dummies(pd.DataFrame(kinds).astype("category"), dtype=float)
    table["x"] = (first + rng.integers(2, size=n_rows)).astype(float)
    return table, table @ rng.normal(0, 3, table.shape[1]) + 5 * table.k0_0 * table.k1_1


def by_enumeration(source, density, table, row):
    """The mean and the variance over every whole row that agrees with the known cells."""
    blocks = [table.filter(like=f"{name}_").drop_duplicates() for name in ("k0", "k1")]
    ways = blocks[0].merge(blocks[1], "cross").merge(table[["x"]].drop_duplicates(), "cross")
    ways = ways[((ways == row) | row.isna()).all(axis=1)]
    chances, outputs = np.exp(density.score_samples(ways)), source.predict(ways)
    mean = np.average(outputs, weights=chances)
    return mean, np.average((outputs - mean) ** 2, weights=chances), np.log(chances.sum())


@sweeps.examples(6)
@given(seed=st.integers(0, 1000), drops_first=st.booleans())
def test_known_zeros_of_one_hot_blocks_are_conditioned_on_exactly(seed, drops_first):
    table, y = dummies(400, (4, 3), seed)
    table = table.drop(columns="k1_0") if drops_first else table
    source = DecisionTreeRegressor(max_depth=7, random_state=0).fit(table, y)
    density = hw.Mixture(method="em", n_components=6, correlated=False)
    model = hw.expect(source, table, density=density, precision="double")
    rows = table[:12].mask(np.random.default_rng(seed).random((12, table.shape[1])) < 0.6)
    wanted = [by_enumeration(source, model.density_, table, row) for _, row in rows.iterrows()]
    means, variances, scores = np.transpose(wanted)
    assert model.exact_
    assert_allclose(model.predict(rows), means, atol=1e-8)
    assert_allclose(model.density_.score_samples(rows), scores, atol=1e-8)
    assert_allclose(model.predict_std(rows), np.sqrt(variances), rtol=0.2, atol=0.2)
    assert_allclose(model.explain(rows).to_frame().prediction, means, atol=1e-8)
    drawn = model.density_.complete(rows, 300, random_state=0).to_numpy().reshape(12, 300, -1)
    assert ((drawn == rows.to_numpy()[:, None]) | rows.isna().to_numpy()[:, None]).all()
    assert (drawn[..., :4].sum(axis=2) == 1).all()


def test_many_open_blocks_are_sampled_and_say_so():
    table, y = dummies(1500, (6, 6, 6, 6, 6))
    source = LinearRegression().fit(table, y)
    density = hw.Mixture(method="em", n_components=1, correlated=False)
    is_known = table.columns.str.endswith("_0") | (table.columns == "x")
    row = pd.DataFrame([np.where(is_known, 0, np.nan)], columns=table.columns)
    # With one component the blocks are independent, so each has its shares among what is left.
    shares = table.mean().mask(is_known, 0)
    shares = (shares / shares.groupby(table.columns.str[:2]).transform("sum")).fillna(0)
    model = hw.expect(source, table, density=density)
    spread = model.predict_std(row)
    assert_allclose(model.predict(row), source.predict(shares.to_frame().T), atol=0.15 * spread[0])
    assert not hw.expect(DecisionTreeRegressor().fit(table, y), table, density=density).exact_


def test_a_density_leaves_an_unseen_category_in_place_and_finds_it_unlikely():
    density = hw.Mixture(method="em", random_state=0).fit(X[: len(X) - 60])
    rows = pd.DataFrame({"a": ["fir", *KINDS], "b": np.nan})
    assert density.complete(rows).a.tolist() == rows.a.tolist()
    scores = density.score_samples(rows)
    assert scores[0] == pytest.approx(scores[1:].min())
