from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyro
import pytest
import torch
from pgmpy.inference import VariableElimination
from pyro.infer import TraceEnum_ELBO
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

import hiddenwood as hw
from hiddenwood.missing.density.mixture import expected_counts
from hiddenwood_adapters.missing.densities.pyro_model import Sites, mixture
from tests.references import discrete_table, enumerated, mixed_table, network_of, with_gaps

LEARNED = [
    hw.Mixture(random_state=0),
    hw.Mixture(method="svi", n_components=16, random_state=0),
    hw.Mixture(method="em", n_members=2, n_components=8, random_state=0),
    hw.Circuit(random_state=0),
]


def table_network():
    """A loopy network over the columns of `discrete_table`, with a node that is no column."""
    X, _ = discrete_table()
    states = {name: [str(v) for v in X[name].unique()] for name in X} | {"unseen": ["p", "q"]}
    parents = {"b": ["a", "unseen"], "c": ["unseen"], "d": ["c", "b", "a"]}
    return network_of(parents, states, np.random.default_rng(0))


@pytest.fixture(scope="module", params=[*LEARNED, None], ids=repr)
def density(request):
    unfitted = hw.NetworkDensity(table_network()) if request.param is None else clone(request.param)
    return unfitted.fit(with_gaps(discrete_table()[0], 0.2))


def test_probabilities_sum_to_one_and_gaps_are_summed_out(density):
    X, _ = discrete_table()
    every = pd.DataFrame(product(*(X[name].unique() for name in X)), columns=X.columns)
    chances = np.exp(density.score_samples(every))
    assert chances.sum() == pytest.approx(1)
    partial = np.exp(density.score_samples(every.assign(a=np.nan, d=np.nan)))
    np.testing.assert_allclose(
        partial, pd.Series(chances).groupby([every.b, every.c]).transform("sum")
    )


def test_completions_follow_the_conditional_distribution(density):
    X, _ = discrete_table()
    row = X[:1].assign(a=np.nan, d=np.nan)
    shares = density.complete(row, n_draws=20_000, random_state=0).value_counts(normalize=True)
    wanted = np.exp(density.score_samples(shares.index.to_frame()) - density.score_samples(row))
    np.testing.assert_allclose(shares, wanted, atol=0.015)


def test_expectation_is_exact_under_every_density(density):
    X, y = discrete_table()
    fitted, rows = RandomForestRegressor(5, random_state=0).fit(X, y), with_gaps(X[:20], 0.5)
    wanted, _ = enumerated(fitted.predict, density, X, rows)
    ours = hw.expect(fitted, X, density=density, precision="double")
    np.testing.assert_allclose(ours.predict(rows), wanted, atol=1e-10)


@pytest.mark.parametrize("unfitted", LEARNED, ids=repr)
def test_a_learned_density_finds_the_dependence(unfitted):
    (X, _), (new, _) = discrete_table(1000), discrete_table(seed=1)
    apart = sum(np.log(new[c].map(X[c].value_counts(normalize=True))).mean() for c in X)
    assert clone(unfitted).fit(with_gaps(X, 0.3)).score(new) > apart + 0.3


def test_em_agrees_with_pyros_enumerated_likelihood_and_its_gradient():
    rows = with_gaps(discrete_table(50)[0], 0.3)
    fitted = hw.Mixture(method="em", n_components=3, random_state=0).fit(rows).fitted_
    model, bins = fitted.binned, fitted.variables.settle(rows.to_numpy(copy=True))
    sites = Sites(model)
    tables = {s: torch.tensor(t, requires_grad=True) for s, t in sites.split(model.tables).items()}
    given = tables | {"weights": torch.tensor(model.weights, dtype=torch.float32)}
    likelihood = pyro.poutine.block(pyro.condition(mixture, given), hide=list(given))
    arguments = (
        {s: torch.ones_like(t) for s, t in tables.items()},
        torch.tensor(sites.bins(bins)),
        50,
    )
    loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(
        likelihood, lambda *_: None, *arguments
    )
    assert -loss.item() == pytest.approx(model.log_likelihood(bins).sum(), rel=1e-5)
    loss.backward()
    for site, counts in sites.split(expected_counts(model, bins)).items():
        np.testing.assert_allclose(-(tables[site] * tables[site].grad).detach(), counts, atol=1e-3)


def test_training_leaves_global_state_alone():
    pyro.param("users_own", torch.ones(1))
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    hw.Mixture(random_state=0).fit(discrete_table()[0])
    assert list(pyro.get_param_store()) == ["users_own"]
    assert torch.equal(torch.get_rng_state(), before[0])
    np.testing.assert_array_equal(np.random.get_state()[1], before[1])  # noqa: NPY002
    pyro.clear_param_store()


def test_complete_keeps_the_container_the_dtypes_and_the_observed_values():
    X = mixed_table()[0].assign(
        count=lambda t: (t.age // 2).astype("Int64"), old=lambda t: t.age > 4
    )
    X = X.astype({"kind": "category", "size": "float32", "old": "boolean"})
    density, rows = hw.Mixture(method="em", random_state=0).fit(X), with_gaps(X[:20], 0.4)
    whole = density.complete(rows, n_draws=3, random_state=0)
    assert whole.notna().all().all()
    pd.testing.assert_series_equal(whole.dtypes, X.dtypes)
    pd.testing.assert_frame_equal(whole[1::3].mask(rows.isna()), rows)

    polars = pl.from_pandas(rows)
    drawn = density.complete(polars, n_draws=3, random_state=0)
    assert drawn.schema == polars.schema
    assert drawn["kind"].to_list() == whole.kind.tolist()
    assert (
        density.complete(rows.to_numpy(), 3, random_state=0)[:, 2].tolist() == whole.kind.tolist()
    )


def test_a_network_density_scores_as_pgmpy_does():
    network = table_network()
    joint = VariableElimination(network).query(["a", "d"], show_progress=False)
    score = hw.NetworkDensity(network).score_samples({"a": 0.2, "d": 1.0})
    assert np.exp(score[0]) == pytest.approx(joint.get_value(a="0.2", d="1.0"))


def test_a_network_density_refuses_a_continuous_or_unknown_column_by_name():
    X, _ = discrete_table()
    with pytest.raises(hw.InputError, match="'c' is continuous"):
        hw.NetworkDensity(table_network()).fit(X.assign(c=np.arange(len(X)) / 7))
    with pytest.raises(hw.InputError, match="'e'"):
        hw.NetworkDensity(table_network()).fit(X.assign(e=1))
