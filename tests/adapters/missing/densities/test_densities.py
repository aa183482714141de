from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyro
import pytest
import torch
from pgmpy.inference import VariableElimination
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

import hiddenwood as hw
from hiddenwood.missing.density.mixture import expected_counts
from hiddenwood_adapters.missing.densities.pyro_model import Sites
from tests.references import discrete_table, enumerated, mixed_table, network_of, with_gaps

LEARNED = [
    hw.Mixture(correlated=False, random_state=0),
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


def test_the_pyro_models_gradient_gives_the_compiled_counts():
    rows = with_gaps(discrete_table(50)[0], 0.3)
    fitted = hw.Mixture(method="em", n_components=3, random_state=0).fit(rows).fitted_
    model, bins = fitted.binned, fitted.variables.settle(rows.to_numpy(copy=True))
    counts = Sites(model.bins).expected_counts(model, bins)
    np.testing.assert_allclose(counts, expected_counts(model, bins), atol=1e-9)


def test_the_default_mixture_is_trained_by_its_pyro_model(monkeypatch):
    X = with_gaps(discrete_table()[0], 0.2)
    compiled = hw.Mixture(method="em", random_state=0).fit(X).score(X)
    assert hw.Mixture(random_state=0).fit(X).score(X) == pytest.approx(compiled, abs=0.02)
    monkeypatch.setattr(pyro, "factor", lambda name, log, own=pyro.factor: own(name, 0 * log))
    assert hw.Mixture(random_state=0).fit(X).score(X) < compiled - 0.2


def test_beside_a_booster_on_macos_the_default_leaves_torch_alone(monkeypatch):
    X = discrete_table()[0]
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(Sites, "__init__", None)
    default, compiled = (hw.Mixture(method=each, random_state=0).fit(X) for each in ("auto", "em"))
    assert default.score(X) == compiled.score(X)


def test_users_get_the_model_and_its_likelihood_is_the_mixtures():
    X = pd.DataFrame({"a": ["p", "q", None], "b": ["u", "v", "v"]})
    model = hw.Mixture(n_components=2).pyro_model(X)
    weights, tables = torch.tensor([0.25, 0.75]), torch.tensor([[[0.1, 0.9], [0.6, 0.4]]] * 2)
    given = pyro.condition(model, {"weights": weights, "tables_of_2": tables})
    a, b = tables
    wanted = sum((weights @ each).log() for each in (a[:, 0] * b[:, 0], a[:, 1] * b[:, 1], b[:, 1]))
    assert pyro.poutine.trace(given).get_trace().log_prob_sum() == pytest.approx(
        wanted.item(), abs=1e-5
    )
    with pyro.get_param_store().scope():
        guide = pyro.infer.autoguide.AutoNormal(model)
        svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
        assert np.isfinite(svi.step())


def test_particles_side_by_side_score_as_their_own_densities_do():
    X = pd.DataFrame({"a": ["p", "q", None, "q"], "n": [1, 2, 3, None], "b": ["u", "v", "v", "u"]})
    model = hw.Mixture(n_components=3).pyro_model(X)
    with pyro.plate("particles", 5, dim=-2):
        trace = pyro.poutine.trace(model).get_trace()
    trace.compute_log_prob()
    drawn = {site: trace.nodes[site]["value"] for site in ("weights", "tables_of_2", "tables_of_3")}
    for place, scores in enumerate(trace.nodes["observed"]["log_prob"]):
        density = model.density({site: own[place] for site, own in drawn.items()})
        np.testing.assert_allclose(scores, density.score_samples(X), rtol=1e-4)
    assert len(pyro.infer.Predictive(model, num_samples=2, parallel=True)()["weights"]) == 2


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
