import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import hiddenwood as hw
from tests import sweeps
from tests.references import discrete_table, enumerated, mixed_table, with_gaps

EM = hw.Mixture(correlated=False, method="em")  # under which the sum over leaves is exact


def forest():
    return RandomForestRegressor(8, random_state=0)


def by_column(*parts, **options):
    return make_column_transformer(*parts, remainder="passthrough", **options)


def table():
    X, y = discrete_table()
    return X.assign(b=X.b.map({-1: "low", 0: "NA", 1: "mid", 2: "top"})), y


@pytest.mark.parametrize(
    "pipeline",
    sweeps.sweep(
        [
            make_pipeline(
                by_column((pre.OneHotEncoder(), ["b"]), (pre.StandardScaler(), ["a"])), forest()
            ),
            make_pipeline(by_column((pre.OneHotEncoder(drop="first"), ["b", "c"])), forest()),
            make_pipeline(
                by_column((pre.OneHotEncoder(handle_unknown="ignore"), ["b", "c"])), forest()
            ),
            make_pipeline(by_column((pre.OrdinalEncoder(), ["b"])), pre.MinMaxScaler(), forest()),
            make_pipeline(by_column((pre.TargetEncoder(), ["b"]), ("drop", ["d"])), forest()),
            make_pipeline(
                by_column((pre.OneHotEncoder(), ["b"]), sparse_threshold=1),
                XGBRegressor(n_estimators=8),
            ),
            make_pipeline(
                by_column(
                    (pre.OrdinalEncoder(), ["b"]),
                    (pre.FunctionTransformer(lambda x: -np.log(x)), ["c"]),
                    (make_pipeline(SimpleImputer(add_indicator=True), pre.RobustScaler()), ["a"]),
                ).set_output(transform="pandas"),
                LGBMRegressor(n_estimators=8, verbose=-1),
            ),
            make_pipeline(
                pre.FunctionTransformer(lambda X: X.astype({"b": "category"})),
                LGBMRegressor(n_estimators=8, verbose=-1),
            ),
        ],
        0,
        5,
        6,
    ),
)
def test_a_pipeline_gets_its_enumerated_expectation(pipeline):
    X, y = table()
    ours, rows = hw.expect(pipeline.fit(X, y), X, density=EM), with_gaps(X[:25], 0.45)
    wanted, _ = enumerated(pipeline.predict, ours.density_, X, rows)
    np.testing.assert_allclose(ours.predict(rows), wanted, atol=2e-5)


@pytest.mark.parametrize(
    "step",
    sweeps.sweep(
        [pre.StandardScaler(), pre.PowerTransformer(), pre.KBinsDiscretizer(encode="onehot-dense")],
        1,
    ),
)
def test_new_whole_rows_get_the_pipelines_own_prediction(step):
    (X, y), (new, _) = mixed_table(), mixed_table(3000, seed=1)
    steps = by_column((step, ["size", "age"]), (pre.OneHotEncoder(), ["kind"]))
    pipeline = make_pipeline(steps, forest()).fit(X, y)
    ours = hw.expect(pipeline, X[X.kind != "yew"][:60], density=EM)
    np.testing.assert_allclose(ours.predict(new), pipeline.predict(new), atol=1e-9)


def test_a_pipeline_that_mixes_columns_is_averaged_and_names_them(may_be_averaged):
    X, y = discrete_table()
    ours = hw.expect(make_pipeline(PCA(), forest()).fit(X, y), X, density=EM)
    assert re.search(r"averaged.*PCA.*'a', 'b'", repr(ours))


def test_numbers_that_a_step_turns_into_text_stay_numbers():
    X, y = discrete_table()
    banded = pre.FunctionTransformer(lambda t: t.assign(c=np.where(t.c > 2, "big", "small")))
    pipeline = make_pipeline(banded, by_column((pre.OneHotEncoder(), ["c"])), forest()).fit(X, y)
    ours, rows = hw.expect(pipeline, X, density=EM), with_gaps(X[:25], 0.45)
    wanted, _ = enumerated(pipeline.predict, ours.density_, X, rows)
    np.testing.assert_allclose(ours.predict(rows), wanted, atol=2e-5)


def test_a_step_that_depends_on_dtypes_is_averaged_rather_than_misread(may_be_averaged):
    X, y = discrete_table()
    as_text = pre.FunctionTransformer(lambda table: table.astype(str))
    pipeline = make_pipeline(as_text, pre.OneHotEncoder(handle_unknown="ignore"), forest())
    X = X.astype({"b": int})
    ours = hw.expect(pipeline.fit(X, y), X, density=EM)
    assert "differ from its own predictions" in repr(ours)
    np.testing.assert_array_equal(ours.predict(X), pipeline.predict(X))


@pytest.mark.parametrize("as_array", [False, True])
def test_a_one_hot_block_is_one_variable(as_array):
    X, y = mixed_table()
    hot = pd.get_dummies(X, dtype=float)
    give = pd.DataFrame.to_numpy if as_array else pd.DataFrame.copy
    fitted = forest().fit(give(hot), y)
    ours = hw.expect(fitted, give(hot), density=EM)
    rows = hot[:10].copy()
    rows.iloc[:, 2:] = np.nan
    draws = ours.density_.complete(give(rows), n_draws=3000, random_state=0)
    assert (np.asarray(draws)[:, 2:].sum(axis=1) == 1).all()
    wanted = fitted.predict(draws).reshape(10, -1).mean(axis=1)
    np.testing.assert_allclose(ours.predict(give(rows)), wanted, atol=0.12)

    odd = give(hot[:10].assign(kind_oak=1.0, kind_ash=1.0))
    np.testing.assert_allclose(ours.predict(odd), fitted.predict(odd))


def test_a_chosen_column_keeps_the_default_branch_or_the_imputer():
    X, y = discrete_table()
    gappy = X.assign(a=X.a.mask(y > 4))
    for model in (XGBRegressor(n_estimators=8), make_pipeline(SimpleImputer(), forest())):
        ours = hw.expect(model.fit(gappy, y), gappy, density=EM, keep_default=["a"])
        np.testing.assert_allclose(ours.predict(gappy), model.predict(gappy), atol=1e-5)


def derived(function, X, y):
    step = pre.FunctionTransformer(lambda table: table.assign(x=function(table.x)))
    return make_pipeline(step, forest()).fit(X, y)


@pytest.mark.parametrize(
    ("function", "whole"),
    [(lambda x: x % 7, True), (lambda x: x % 100 == 3, True), (lambda x: np.sin(x / 4), False)],
)
def test_a_periodic_feature_is_followed_for_good_and_after_load_for_a_span(
    function, whole, tmp_path
):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0, 400, 600), rng.uniform(-350, 750, 3000)
    X, new = (pd.DataFrame({"x": np.round(own) if whole else own}) for own in (x, new))
    pipeline = derived(function, X, np.round(3.0 * function(X.x)))
    ours = hw.expect(pipeline, X, density=EM)
    np.testing.assert_allclose(ours.predict(new), pipeline.predict(new), atol=1e-9)
    far = pd.concat([new[:50] + 5000, new[:50], new[:50] - 1e6])
    np.testing.assert_allclose(ours.predict(far), pipeline.predict(far), atol=1e-9)
    hw.save(ours, tmp_path / "m.hw")
    loaded = hw.load(tmp_path / "m.hw")
    np.testing.assert_allclose(loaded.predict(new), pipeline.predict(new), atol=1e-9)
    with pytest.raises(hw.InputError, match="row 2: Training did not show 5000"):
        loaded.predict({"x": [1, 5000]})


def test_a_feature_that_changes_without_end_is_averaged(may_be_averaged):
    X = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 1e9, 300)})
    ours = hw.expect(derived(lambda x: x % 1, X, X.x % 1), X, density=EM)
    assert "200,000 times, along the column 'x'" in repr(ours)


@pytest.mark.parametrize("function", [np.exp, np.square, lambda x: x.where(x < 3, -1)])
def test_a_sample_of_one_value_still_gives_the_pipelines_prediction(function):
    X = pd.DataFrame({"x": np.random.default_rng(0).uniform(-5, 5, 300)})
    pipeline = derived(function, X, function(X.x))
    ours = hw.expect(pipeline, pd.DataFrame({"x": [0.5] * 20}), density=EM)
    np.testing.assert_allclose(ours.predict(X), pipeline.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("function", "top"), sweeps.sweep([(lambda x: x % 2, 10**7), (lambda x: x % 10 == 9, 10**4)], 1)
)
def test_a_period_shorter_than_the_tables_steps_is_followed_or_averaged(
    function, top, may_be_averaged
):
    X, new = (pd.DataFrame({"x": np.random.default_rng(s).integers(top, size=500)}) for s in (0, 1))
    pipeline = derived(function, X, 1.0 * function(X.x))
    ours = hw.expect(pipeline, X, density=EM)
    assert ours.imported_ == (top < 10**6)
    np.testing.assert_allclose(ours.predict(new), pipeline.predict(new))


@pytest.mark.parametrize(
    "step",
    [
        SimpleImputer(missing_values=-7.5),
        pre.FunctionTransformer(lambda t: t.replace([-7.5, 123456], 4)),
    ],
)
def test_a_marker_that_training_never_showed_keeps_its_meaning(step):
    X, new = pd.DataFrame({"x": np.linspace(0.1, 9, 200)}), pd.DataFrame({"x": [-7.5, -7, 123456]})
    pipeline = make_pipeline(step, forest()).fit(X, X.x)
    np.testing.assert_allclose(
        hw.expect(pipeline, X, density=EM).predict(new), pipeline.predict(new)
    )


def test_a_wide_pipeline_is_not_called_for_each_column_and_a_mixed_pair_is_still_found(
    may_be_averaged,
):
    X = pd.DataFrame(np.random.default_rng(0).integers(4, size=(200, 400)) * 1.0).add_prefix("c")
    calls, density = [], hw.Mixture(method="em", n_components=2).fit(X)

    def expected(function):
        steps = pre.FunctionTransformer(lambda t: calls.append(1) or function(t.to_numpy()))
        model = make_pipeline(steps, pre.StandardScaler(), forest()).fit(X, X.c0 + X.c399)
        return hw.expect(model, X, density=density)

    assert expected(lambda t: t[:, ::-1] * 2).imported_
    assert len(calls) < 250
    mixed = expected(lambda t: np.column_stack([t[:, 1:], t[:, 0] + (t[:, 257] > 1)]))
    assert "'c0', 'c257'" in repr(mixed)


def test_many_one_hot_columns_that_refuse_other_values_are_not_probed_one_by_one():
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 60)) * 1.0).add_prefix("c")
    calls, coded = [], list(X)[4:]
    columns = make_column_transformer((pre.OneHotEncoder(), coded), remainder=pre.StandardScaler())
    counting = pre.FunctionTransformer(lambda table: calls.append(1) or table)
    model = make_pipeline(counting, columns, forest()).fit(X, X.c0 + X.c59)
    expected = hw.expect(model, X, density=hw.Mixture(method="em", n_components=2))
    assert (expected.imported_, len(calls) < 250) == (True, True)
    between = X[:20].assign(c0=np.linspace(-1, 3, 20))
    np.testing.assert_allclose(expected.predict(between), model.predict(between))
