import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hiddenwood as hw
from tests import sweeps
from tests.references import discrete_table, enumerated, mixed_table, with_gaps

EM = hw.Mixture(method="em")
EXACT = hw.Mixture(correlated=False, method="em")


@pytest.fixture(scope="module")
def mixed():
    X, y = mixed_table(1500)
    X = X.astype({"kind": "category"})
    fitted = LGBMRegressor(n_estimators=30, verbose=-1).fit(X, y)
    return X, fitted, hw.expect(fitted, X, density=EM)


@given(st.integers(0, 2**32 - 1), st.floats(0, 1), st.integers(1, 12))
def test_any_forest_gets_its_enumerated_expectation(seed, share, depth):
    X, y = discrete_table(60, seed)
    fitted = RandomForestRegressor(3, max_depth=depth, random_state=0).fit(X, y)
    ours = hw.expect(fitted, with_gaps(X, 0.1, seed), density=EXACT, precision="double")
    rows, seen = with_gaps(X[:4], share, seed), with_gaps(X, 0.1, seed)
    wanted, _ = enumerated(fitted.predict, ours.density_, seen, rows)
    np.testing.assert_allclose(ours.predict(rows), wanted, atol=1e-10)


def test_thresholds_inside_bins_get_the_mean_over_completions(mixed):
    X, fitted, _ = mixed
    ours = hw.expect(fitted, X, density=hw.Mixture(correlated=False, n_bins=4, method="em"))
    rows = with_gaps(X[:12], 0.6)
    outputs = fitted.predict(ours.density_.complete(rows, 20_000, random_state=0)).reshape(12, -1)
    errors = outputs.std(axis=1) / np.sqrt(20_000)
    assert (np.abs(ours.predict(rows) - outputs.mean(axis=1)) <= 4 * errors + 1e-5).all()


def test_every_container_gives_the_same_and_is_left_unchanged(mixed):
    X, _, ours = mixed
    rows = with_gaps(X[:200], 0.3)
    wanted, kept = ours.predict(rows), rows.copy()
    polars = pl.from_pandas(rows.astype({"kind": object}))
    for table in (
        rows.convert_dtypes(),
        rows.astype(object).where(rows.notna(), None),
        rows[["kind", "age", "size"]].assign(id=1),
        rows.to_numpy(),
        polars,
        polars.with_columns(
            pl.col("age").fill_null(float("nan")), pl.col("kind").cast(pl.Categorical)
        ),
        polars.to_arrow(),
    ):
        np.testing.assert_array_equal(ours.predict(table), wanted)
    pd.testing.assert_frame_equal(rows, kept)


def test_an_absent_column_is_a_gap_with_a_warning(mixed):
    X, _, ours = mixed
    wanted = ours.predict(X[:9].assign(kind=None))
    with pytest.warns(hw.HiddenwoodWarning, match="no column 'kind'"):
        np.testing.assert_array_equal(ours.predict(X[:9].drop(columns="kind")), wanted)


def test_infinities_act_as_the_largest_values(mixed):
    X, _, ours = mixed
    rows = X[:2].assign(age=np.nan)
    far, infinite = ([-1e9, 1e9], [-np.inf, np.inf])
    np.testing.assert_array_equal(
        ours.predict(rows.assign(size=far)), ours.predict(rows.assign(size=infinite))
    )


def test_an_empty_row_gets_about_the_mean_and_no_rows_get_nothing(mixed):
    X, fitted, ours = mixed
    assert ours.predict([[None] * 3])[0] == pytest.approx(fitted.predict(X).mean(), abs=0.05)
    assert ours.predict(X[:0]).shape == ours.predict_std(X[:0]).shape == (0,)


def test_bad_cells_and_shapes_are_refused_by_place(mixed):
    X, _, ours = mixed
    with pytest.raises(hw.InputError, match=r"row 2: 'old', in the column 'age'"):
        ours.predict(X[:2].assign(age=[1, "old"]))
    with pytest.raises(hw.InputError, match="2 features"):
        ours.predict(np.zeros((1, 2)))
    with pytest.raises(hw.InputError, match="none of the model's columns"):
        ours.predict(pd.DataFrame({"other": [1]}))


@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_tiny_tables_with_constant_and_empty_columns(n_rows):
    X = pd.DataFrame({"x": np.arange(n_rows) * 1.0, "same": 7.0, "empty": np.nan})
    ours = hw.expect(DecisionTreeRegressor().fit(X, X.x), X)
    assert ours.predict([[None, 8.0, 1.0]])[0] == pytest.approx(X.x.mean(), abs=0.05)
    np.testing.assert_allclose(ours.predict(X), X.x)


@pytest.mark.parametrize(("width", "n_rows"), sweeps.sweep([(250, 60), (300, 120), (2000, 120)]))
def test_very_wide_rows_do_not_underflow(width, n_rows):
    """A row's likelihood is below the least float64 from about 200 columns on."""
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=n_rows)
    X = side[:, None] * 3.0 + rng.normal(size=(n_rows, width))
    ours = hw.expect(
        DecisionTreeRegressor().fit(X * (np.arange(width) == 0), X[:, 0]), X, density=EM
    )
    rows = side[:20, None] * 3.0 + rng.normal(size=(20, width))
    rows[:, 0] = np.nan
    assert np.abs(ours.predict(rows) - 3 * side[:20]).mean() < 1.2


def test_threads_batches_forks_and_pickles_give_the_same_bits(mixed):
    X, _, ours = mixed
    rows = with_gaps(pd.concat([X] * 12), 0.4)
    wanted = ours.predict(rows)
    threaded = pickle.loads(pickle.dumps(ours))
    threaded.n_jobs = 3
    np.testing.assert_array_equal(threaded.predict(rows), wanted)
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(ours.predict, [rows[i : i + 1] for i in range(40)]))
    np.testing.assert_array_equal(np.concatenate(singles), wanted[:40])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(threaded.predict, [rows]), wanted)


def test_the_spread_matches_enumeration_and_is_zero_for_whole_rows():
    X, y = discrete_table()
    fitted = XGBRegressor(n_estimators=10).fit(X, y)
    ours, rows = hw.expect(fitted, X, density=EM), with_gaps(X[:30], 0.5)
    _, variances = enumerated(fitted.predict, ours.density_, X, rows)
    np.testing.assert_allclose(ours.predict_std(rows), np.sqrt(variances), atol=0.1)
    assert not ours.predict_std(X).any()
    np.testing.assert_allclose(ours.predict_interval(X), [fitted.predict(X)] * 2, atol=1e-5)


def test_the_interval_covers_the_whole_rows_prediction(mixed):
    _, fitted, ours = mixed
    whole = mixed_table(1500, seed=1)[0].astype({"kind": "category"})
    rows = with_gaps(whole, 0.5)
    low, high = ours.predict_interval(rows, level=0.9)
    inside = (low - 1e-9 <= fitted.predict(whole)) & (fitted.predict(whole) <= high + 1e-9)
    assert 0.87 <= inside[rows.isna().any(axis=1)].mean() <= 0.96


def test_rank_missing_gives_the_variance_that_each_column_removes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(4000, 4)) * 1.0, columns=["switch", "a", "b", "idle"])
    fitted = DecisionTreeRegressor().fit(X, np.where(X.switch, 4 * X.a + X.b, 2 * X.b))
    rows = pd.DataFrame({"switch": [1.0, 0.0], "a": np.nan, "b": np.nan, "idle": np.nan}, [7, 9])
    ranks = hw.expect(fitted, X, density=EM).rank_missing(rows)
    np.testing.assert_allclose(ranks, [[0, 4, 0.25, 0], [0, 0, 1, 0]], atol=0.2)
    assert ranks.idxmax(axis=1).to_dict() == {7: "a", 9: "b"}


def test_on_insurance_it_beats_default_branches_and_the_median(shared):
    table = hw.read_table(shared / "tables" / "insurance.csv").sample(frac=1, random_state=0)
    y, X = table.pop("charges"), pd.get_dummies(table, drop_first=True, dtype=float)
    fitted = XGBRegressor(n_estimators=100, learning_rate=0.1).fit(X[:1000], y[:1000])
    rows = with_gaps(X[1000:], 0.3)
    ours, default, median = (
        np.mean((predicted - y[1000:]) ** 2)
        for predicted in (
            hw.expect(fitted, X[:1000]).predict(rows),
            fitted.predict(rows),
            fitted.predict(rows.fillna(X[:1000].median())),
        )
    )
    assert ours < min(default, median)


def test_a_large_offset_in_the_target_costs_no_precision():
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(300, 4)) * 1.0).add_prefix("c")
    forest = RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1) + 1e7)
    density, rows = hw.Mixture(method="em", n_components=4).fit(X), X[:40].assign(c0=None, c2=None)
    single, double = (
        hw.expect(forest, X, density=density, precision=each).predict(rows)
        for each in ("single", "double")
    )
    np.testing.assert_allclose(single, double, rtol=0, atol=1e-4)
    assert np.abs(single - 1e7 - 2 - rows.c1 - rows.c3).max() < 0.7
