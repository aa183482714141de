"""The default mixture keeps real correlations, and invents none."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.densities import pyro_gaussians
from tests.adapters.missing.models import Formula
from tests.references import discrete_table, mixed_table, normal_table, random_gaussians, with_gaps

CORRELATED = {"correlated": True, "method": "em", "random_state": 0}


def wide(n_rows, seed=0, n_columns=30):
    """Independent columns, but that x0 and x1 correlate at 0.9."""
    X = normal_table(n_rows, [f"x{i}" for i in range(n_columns)], seed)
    return X.assign(x1=0.9 * X.x0 + 0.19**0.5 * X.x1)


@pytest.mark.parametrize("n_columns", [30, 300])
def test_draws_follow_a_correlated_column_among_many(n_columns):
    density = hw.Mixture(random_state=0).fit(wide(1500, 0, n_columns))
    drawn = density.complete(wide(1000, 1, n_columns).assign(x0=np.nan), random_state=0)
    assert drawn.x0.corr(drawn.x1) == pytest.approx(0.9, abs=0.04)


def test_completed_tables_keep_a_regressions_slope():
    X = wide(1500).iloc[:, :10]
    gaps = X.assign(x0=X.x0.mask(np.arange(1500) % 3 == 0))
    drawn = hw.Mixture(random_state=0).fit(gaps).complete(gaps, n_draws=5, random_state=0)
    assert np.polyfit(drawn.x0, drawn.x1, 1)[0] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    "kind",
    [
        lambda z: z > 1,
        lambda z: np.floor(np.exp(z)),
        lambda z: np.round(np.maximum(z - 0.5, 0), 1),
        lambda z: np.array(list("dbeac"))[np.digitize(z, [-1, -0.3, 0.3, 1])],
    ],
    ids=["flag", "count", "zero-heavy", "text"],
)
def test_a_discrete_column_is_read_off_its_copy_among_many(kind):
    def table(seed):
        X = wide(1200, seed, 20)
        return X.assign(x0=kind(X.x0), x1=kind(X.x0))

    density, new = hw.Mixture(method="em", random_state=0).fit(table(0)), table(1)
    drawn = density.complete(new.assign(x0=None), random_state=0)
    assert (drawn.x0 == new.x0).mean() > 0.9


@pytest.mark.parametrize(("n_rows", "n_parts"), [(200, 12), (1000, 100)])
def test_a_total_is_read_off_its_many_parts(n_rows, n_parts):
    def table(seed):
        parts = normal_table(n_rows, [f"x{i}" for i in range(n_parts)], seed)
        return parts.assign(total=parts.sum(axis=1) / n_parts**0.5)

    model, new = hw.expect(Formula(lambda rows: rows.total), table(0)), table(1)[:200]
    assert np.std(model.predict(new.assign(total=None)) - new.total) < 0.2


def test_a_rare_flag_follows_the_column_that_decides_it():
    X = wide(2000, n_columns=20).assign(flag=lambda own: (own.x5 > 2.33) * 1.0)
    model = hw.expect(Formula(lambda rows: 3 * rows.x0 + 10 * rows.flag), X)
    rows = X[:50].assign(x0=0.0, x1=0.0, flag=None)
    assert model.predict(rows.assign(x5=3.2)).mean() > 6
    assert model.predict(rows.assign(x5=0.0)).mean() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_near_copy_is_found_though_half_of_the_training_cells_are_missing(seed):
    X = with_gaps(wide(1500, seed, 20), 0.5, seed)
    model, new = hw.expect(Formula(lambda rows: rows.x0), X), wide(300, 9, 20)
    assert np.std(model.predict(new.assign(x0=None)) - new.x0) < 1.1 * 0.19**0.5


def test_a_one_hot_block_follows_the_column_that_it_bands():
    def table(seed):
        X = wide(1200, seed, 20)
        return X.join(pd.get_dummies(np.digitize(X.x0, [-0.5, 0.5]), prefix="band", dtype=float))

    density, new = hw.Mixture(method="em", random_state=0).fit(table(0)), table(1)
    drawn = density.complete(new.assign(band_0=None, band_1=None, band_2=None), random_state=0)
    assert (drawn.filter(like="band").sum(axis=1) == 1).all()
    assert (drawn.band_2 == new.band_2).mean() > 0.85


def test_a_missing_value_is_read_off_its_exact_copy_in_the_tail():
    price = np.random.default_rng(0).lognormal(size=2000)
    X = pd.DataFrame({"price": price, "twin": price})
    model, dearest = hw.expect(Formula(lambda rows: rows.price), X), X.nlargest(5, "price")
    assert_allclose(model.predict(dearest.assign(price=None)), dearest.price, rtol=0.25)


@pytest.mark.parametrize(
    "others",
    [
        lambda z: z.iloc[:, 2:4],
        lambda z: z,
        lambda z: pd.DataFrame({"a": z.x0, "b": z.x0 // 0.2 % 3}),
    ],
    ids=["independent", "correlated", "oddly shaped"],
)
def test_a_missing_fair_coin_counts_half_whatever_the_other_columns(others):
    X = others(wide(400)).assign(coin=np.repeat([0, 1], 200))
    model = hw.expect(DecisionTreeRegressor(max_depth=1).fit(X, 10 * X.coin), X)
    assert_allclose(model.predict(others(wide(400, 1)).assign(coin=None)), 5, atol=0.01)


def test_a_parity_is_learned_though_no_two_columns_are_related():
    X = (normal_table(1000, "abz") > 0) * 1
    X["c"] = X.a ^ X.b
    drawn = (
        hw.Mixture(method="em", random_state=0).fit(X).complete(X.assign(c=None), random_state=0)
    )
    assert (drawn.c == X.c).mean() > 0.95


def test_independent_columns_keep_the_sum_exact():
    X = normal_table(500, "abcd")
    assert hw.expect(LGBMRegressor(n_estimators=3, verbose=-1).fit(X, X.a * X.b), X).exact_


@pytest.fixture(scope="module")
def multiplying():
    """Trees that learned x0 · x1, and their expected model."""
    X = wide(4000, n_columns=6)
    trees = LGBMRegressor(n_estimators=60, learning_rate=0.3, verbose=-1).fit(X, X.x0 * X.x1)
    return X, trees, hw.expect(trees, X)


def test_a_product_of_two_missing_correlated_columns_has_their_covariance_for_its_mean(multiplying):
    X, trees, imported = multiplying
    called = hw.expect(Formula(lambda rows: rows.x0 * rows.x1), X, density=imported.density_)
    rows = X[:5].assign(x0=None, x1=None)
    assert (imported.imported_, imported.exact_, called.exact_) == (True, False, False)
    for row, found in enumerate(imported.predict(rows)):
        with_every_pair = X.assign(**X.iloc[row, 2:])
        assert found == pytest.approx(trees.predict(with_every_pair).mean(), abs=0.05)
        assert found > 0.8
    assert_allclose(called.predict(rows), 0.9, atol=0.08)


def test_intervals_rankings_and_explanations_use_the_copy():
    X = wide(2000, n_columns=8)
    model = hw.expect(LinearRegression().fit(X, X.x0 + 0.7 * X.x2), X)
    rows = wide(50, 1, 8)
    assert model.predict_std(rows.assign(x0=None)).mean() == pytest.approx(0.19**0.5, rel=0.1)
    assert (model.rank_missing(rows.assign(x0=None, x2=None)).idxmax(axis=1) == "x2").all()
    values = model.explain(rows[:5]).values
    assert_allclose(values[:, 1], 0.45 * rows.x1[:5], rtol=0.1, atol=0.03)
    assert_allclose(values[:, 3:], 0, atol=0.05)


@pytest.mark.parametrize("kind", ["regressor", "forest of classes", "kept column"])
def test_one_gap_is_summed_exactly_and_several_come_close(kind):
    X, y = mixed_table(800)
    X["kind"] = X.kind.mask(np.arange(800) < 6, [f"rare {i % 3}" for i in range(800)])
    X = X.assign(count=X.age // 3).astype({"kind": "category"})
    if kind == "forest of classes":
        X = pd.get_dummies(X, dtype=float)
        trees = RandomForestClassifier(5, max_depth=6, random_state=0).fit(
            X, np.digitize(y, [1, 3])
        )
    else:
        trees = LGBMRegressor(n_estimators=20, min_data_per_group=2, verbose=-1).fit(X, y)
    kept = ["age"] if kind == "kept column" else []
    ours = hw.expect(trees, X, density=hw.Mixture(**CORRELATED), keep_default=kept)
    method = "predict_proba" if kind == "forest of classes" else "predict"
    kinds = list(X.filter(like="kind"))
    for gaps in (["size"], ["count"], kinds, ["size", "count", *kinds]):
        rows = X[6:12].assign(**dict.fromkeys([*gaps, *kept], np.nan)).astype(X.dtypes)
        completed = ours.density_.complete(rows, 10_000, random_state=0)
        outputs = getattr(trees, method)(completed.assign(**dict.fromkeys(kept, np.nan)))
        outputs = outputs.reshape(6, 10_000, -1)
        errors = np.abs(getattr(ours, method)(rows).reshape(6, -1) - outputs.mean(axis=1))
        allowed = 0.12 if len(gaps) > len(kinds) else 4 / 10_000**0.5
        assert (errors <= allowed * outputs.std(axis=1) + 2e-3).all()


def test_a_rows_prediction_depends_on_no_other_row(multiplying):
    X, _, ours = multiplying
    rows = with_gaps(X[:600], 0.4)
    together = ours.predict(rows)
    assert_array_equal(ours.predict(rows[::-7]), together[::-7])
    assert_array_equal([ours.predict(rows[at : at + 1])[0] for at in range(9)], together[:9])


def test_a_refit_recovers_a_shift_from_incomplete_rows(multiplying):
    X, trees, ours = multiplying
    rows = with_gaps(X[:1500], 0.3)
    better = ours.refit(rows, trees.predict(X[:1500]) + 1, method="joint", l2=1)
    assert np.mean(better.predict(X[1500:]) - trees.predict(X[1500:])) == pytest.approx(1, abs=0.05)


def test_a_boosted_classifier_does_not_claim_to_be_exact():
    X, y = discrete_table()
    ours = hw.expect(LGBMClassifier(n_estimators=3, verbose=-1).fit(X, y > 2), X)
    assert (ours.imported_, ours.exact_) == (True, False)
    assert "draws" in repr(ours)


def test_the_chances_of_any_set_of_observed_columns_sum_to_one():
    X, _ = discrete_table()
    density = hw.Mixture(**CORRELATED).fit(with_gaps(X, 0.2))
    every = pd.DataFrame(product(*(X[name].unique() for name in X)), columns=X.columns)
    for rows in (every, every.assign(a=np.nan).drop_duplicates()):
        assert np.exp(density.score_samples(rows)).sum() == pytest.approx(1)


def test_both_kinds_of_component_score_the_same_bins():
    """Knowing x1 is worth -log(1 - 0.81) / 2 in x0, beside two columns of 64 even bins."""
    X, new = wide(4000, n_columns=2), wide(2000, 1, 2)
    wanted = -2 * np.log(64) - np.log(0.19) / 2
    for correlated in (True, False):
        density = hw.Mixture(**CORRELATED | {"correlated": correlated}).fit(X)
        assert density.score(new) == pytest.approx(wanted, abs=0.1)


def test_a_dask_table_gives_the_fit_in_memory():
    X = with_gaps(wide(1200, n_columns=5).assign(flag=lambda own: own.x0 > 1).astype(float), 0.2)
    wanted = hw.Mixture(**CORRELATED).fit(X).score_samples(X)
    found = hw.Mixture(**CORRELATED).fit(dd.from_pandas(X, npartitions=3)).score_samples(X)
    assert_allclose(found, wanted, atol=1e-6)


def test_a_wrong_option_is_refused_by_name():
    with pytest.raises(hw.InputError, match="correlated must be"):
        hw.Mixture(correlated="yes").fit(wide(50))


class TestThePyroModel:
    def test_its_gradient_gives_the_compiled_moments(self):
        gaussians, rows = random_gaussians(0, 3, 4)
        pairs = zip(pyro_gaussians.moments(gaussians, rows), gaussians.moments(rows), strict=True)
        for found, wanted in pairs:
            assert_allclose(found, wanted, atol=1e-9)

    def test_its_gradient_is_that_of_finite_differences(self):
        gaussians, rows = random_gaussians(1, 2, 3)
        given = gaussians.weights, gaussians.means, np.linalg.cholesky(gaussians.covariances)
        assert torch.autograd.gradcheck(
            lambda w, means, factors: pyro_gaussians._log_density(
                w, means, factors @ factors.mT, rows
            ),
            [torch.tensor(each, requires_grad=True) for each in given],
        )

    def test_it_trains_the_default_density(self, monkeypatch):
        X, calls = with_gaps(wide(600, n_columns=4), 0.2), []
        compiled = hw.Mixture(**CORRELATED).fit(X).score(X)
        model = pyro_gaussians.gaussian_mixture
        monkeypatch.setattr(pyro_gaussians, "gaussian_mixture", lambda *a: calls.append(model(*a)))
        assert hw.Mixture(correlated=True, random_state=0).fit(X).score(X) == pytest.approx(
            compiled
        )
        assert len(calls) > 10
        monkeypatch.setattr(pyro, "factor", lambda name, log, own=pyro.factor: own(name, 0 * log))
        assert hw.Mixture(correlated=True, random_state=0).fit(X).score(X) < compiled - 0.2

    def test_a_users_own_inference_learns_the_correlation(self):
        X = with_gaps(wide(500, n_columns=5), 0.2)
        model = hw.Mixture(random_state=0).pyro_model(X)
        with pyro.get_param_store().scope(), torch.random.fork_rng():
            torch.manual_seed(0)
            guide = pyro.infer.autoguide.AutoNormal(model)
            loss = pyro.infer.Trace_ELBO(2, vectorize_particles=True, max_plate_nesting=1)
            svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), loss)
            for _ in range(100):
                svi.step()
            sites = guide.median()
        drawn = model.density(sites).complete(wide(1000, 1, 5).assign(x0=np.nan), random_state=0)
        assert drawn.x0.corr(drawn.x1) == pytest.approx(0.9, abs=0.05)
        with pytest.raises(hw.InputError, match="'scales'"):
            model.density(sites | {"scales": -sites["scales"]})
