"""The Pyro model and the compiled counts, against each other and against enumeration."""

from itertools import product

import numpy as np
import pyro
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

import hiddenwood as hw
from hiddenwood.causal.fit.em import random_tables
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.inference.counts import expected_counts
from hiddenwood.causal.model.observations import Observations
from hiddenwood_adapters.causal.pyro_model import Trainer
from tests import sweeps
from tests.references import random_dag

ONE_TABLE = hw.Structure({"y": ["a"]})
SETTINGS, OUTCOMES = {"a": [0] * 10 + [1] * 30}, [0] * 8 + [1] * 2 + [0] * 10 + [1] * 20


def by_enumeration(wiring, tables, data):
    counts, score = [np.zeros_like(table) for table in tables], 0.0
    for setting, seen in zip(data.settings, data.counts, strict=True):
        choices = [
            range(n) if s < 0 else [s] for s, n in zip(setting, wiring.n_states, strict=False)
        ]
        for outcome, count in enumerate(seen):
            used, total = [np.zeros_like(table) for table in tables], 0.0
            for states in product(*choices, [outcome]):
                places = [
                    (
                        np.ravel_multi_index(
                            [states[p] for p in wiring.parents[n]], wiring.parent_states(n)
                        ),
                        states[n],
                    )
                    for n in wiring.gates
                ]
                chance = np.prod([table[at] for table, at in zip(tables, places, strict=True)])
                chance *= np.prod(
                    [p[s] for p, s, g in zip(data.priors, states, setting, strict=False) if g < 0]
                )
                total += chance
                for own, at in zip(used, places, strict=True):
                    own[at] += chance
            score += count * np.log(total)
            counts = [a + count * b / total for a, b in zip(counts, used, strict=True)]
    return counts, score


@sweeps.examples(12)
@given(st.integers(0, 2**32 - 1))
def test_all_three_countings_equal_enumeration_with_gaps_and_measurements(seed):
    rng = np.random.default_rng(seed)
    wiring = hw.Structure.from_network(random_dag(6, rng), "n5").wiring
    rows = rng.integers(-1, wiring.n_states[:-1], (4, wiring.target))
    priors = [rng.dirichlet(np.ones(n)) for n in wiring.n_states[: wiring.n_inputs]]
    data = Observations(rows, rng.integers(3, size=(4, wiring.n_states[-1])) * 1.0, priors)
    tables = random_tables(wiring, 2, rng)
    counts, score = by_enumeration(wiring, [table[1] for table in tables], data)
    for found in (
        expected_counts(wiring, data, tables),
        CompiledCounts(wiring, data)(tables),
        Trainer(wiring, data, 2)._e_step(tables)(tables),
    ):
        assert found.scores[1] == pytest.approx(score)
        for own, wanted in zip(found.tables, counts, strict=True):
            np.testing.assert_allclose(own[1], wanted, atol=1e-9)


@pytest.mark.parametrize("method", ["em", "svi"])
def test_the_model_does_the_training(monkeypatch, method):
    learner = hw.LatentLearner(ONE_TABLE, method=method, max_iter=80, random_state=0)
    assert learner.fit(SETTINGS, OUTCOMES).predict_proba({"a": 0})[0, 1] == pytest.approx(
        0.2, abs=0.02
    )
    monkeypatch.setattr(pyro, "factor", lambda name, log, own=pyro.factor: own(name, 0 * log))
    assert learner.fit(SETTINGS, OUTCOMES).predict_proba({"a": 0})[0, 1] == pytest.approx(
        0.5, abs=0.05
    )


def test_users_get_a_model_with_a_site_for_each_table():
    model = hw.LatentLearner(ONE_TABLE, concentration=2).pyro_model(SETTINGS, OUTCOMES)
    table = torch.tensor([[0.7, 0.3], [0.4, 0.6]])
    trace = pyro.poutine.trace(pyro.condition(model, {"y": table})).get_trace()
    likelihood = np.log(table.numpy()).ravel() @ [8, 2, 10, 20]
    assert trace.log_prob_sum() == pytest.approx(likelihood + beta(2, 2).logpdf([0.3, 0.6]).sum())


@pytest.mark.parametrize(("n_draws", "slack"), sweeps.sweep([(40, 0.1), (200, 0.04)]))
def test_nuts_finds_the_beta_posterior_and_leaves_torchs_seed_alone(n_draws, slack):
    before = torch.get_rng_state()
    options = {"method": "nuts", "concentration": 0.5, "max_iter": n_draws, "random_state": 0}
    learner = hw.LatentLearner(ONE_TABLE, **options).fit(SETTINGS, OUTCOMES)
    exact = beta([2.5, 20.5], [8.5, 10.5])
    bounds = np.array(learner.predict_interval({"a": [0, 1]}))[..., 1]
    np.testing.assert_allclose(bounds, exact.interval(0.9), atol=slack)
    np.testing.assert_allclose(
        learner.predict_proba({"a": [0, 1]})[:, 1], exact.mean(), atol=slack / 2
    )
    assert torch.equal(torch.get_rng_state(), before)


def test_chains_that_disagree_are_warned_of_and_intervals_need_nuts():
    structure, rows = (
        hw.Structure({"y": ["g", "h"], "g": ["a", "b"], "h": ["c", "d"]}),
        np.array([*np.ndindex(2, 2, 2, 2)] * 200),
    )
    short = hw.LatentLearner(structure, method="nuts", max_iter=4, random_state=0)
    with pytest.warns(hw.HiddenwoodWarning, match="chains disagree"):
        short.fit(rows, np.eye(2)[(rows.sum(axis=1) > 2) * 1] * 0.8 + 0.1)
    with pytest.raises(hw.InputError, match="method='nuts'"):
        hw.LatentLearner(ONE_TABLE, max_iter=2).fit(SETTINGS, OUTCOMES).predict_interval({"a": 0})


def test_a_users_tables_become_a_network_and_bad_ones_are_refused():
    model = hw.LatentLearner(ONE_TABLE).pyro_model(SETTINGS, OUTCOMES)
    table = torch.tensor([[0.75, 0.25], [0.5, 0.5]])
    network = model.network({"y": table})
    assert network.get_cpds("y").get_values().T.tolist() == table.tolist()
    drawn = pyro.infer.Predictive(model, num_samples=3, parallel=True)()
    assert model.network({"y": drawn["y"][0]}).check_model()
    for sites, reason in ({}, "each of 'y'"), (drawn, "one draw"), ({"y": table.T}, "sum to 1"):
        with pytest.raises(hw.InputError, match=reason):
            model.network(sites)
