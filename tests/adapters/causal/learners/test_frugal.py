import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood.causal.bayes_net import total_variation
from hiddenwood_experiments.causal.families import multi_state_tree, network_system, sensitive_tree
from tests import sweeps
from tests.references import network_of

SEEDS = st.integers(0, 10**6)


def drawn(system, n_rows, seed=0):
    return system.frame(system.draw(n_rows, np.random.default_rng(seed)))


def errors(learner, system):
    """On unseen settings: of `predict_proba`, and of `network_`."""
    test = drawn(system, 1000, seed=1)
    assert learner.network_.check_model()
    in_network = hw.DoOracle(
        learner.network_, system.structure.target, inputs=system.structure.inputs
    )
    return np.array(
        [
            total_variation(each(test), system.oracle(test))
            for each in (learner.predict_proba, in_network)
        ]
    )


@pytest.mark.parametrize("n_inputs", sweeps.sweep([16, 64, 256], 0, 1))
def test_a_sensitive_tree_takes_two_experiments_an_input_and_a_round_a_level(n_inputs):
    system = sensitive_tree(n_inputs, np.random.default_rng(n_inputs))
    learner = hw.FrugalExp(system.structure, random_state=0).fit(system.oracle, drawn(system, 20))
    assert learner.n_experiments_ == 2 * n_inputs - 1
    assert learner.n_rounds_ == np.log2(n_inputs) + 2
    assert errors(learner, system).max() < 1e-6
    assert learner.report_.n_fresh == 19


@sweeps.examples(15)
@given(SEEDS, st.sampled_from([0, 50]))
def test_a_multi_state_tree_is_learned_with_valid_tables(seed, n_examples):
    rng = np.random.default_rng(seed)
    system = multi_state_tree(int(rng.integers(6, 16)), rng)
    learner = hw.FrugalExp(
        system.structure, max_experiments=3 * system.wiring.table_rows, random_state=0
    )
    assert errors(learner.fit(system.oracle, drawn(system, n_examples)), system).max() < 1e-6
    for name, count in learner.report_.n_states.items():
        assert count <= len(system.structure.states[name])


@pytest.mark.slow
def test_every_published_tree_is_learned_within_twice_its_rows(shared):
    for entry in json.loads((shared / "trees" / "index.json").read_text()).values():
        system = network_system(hw.read_network(shared / "trees" / entry["file"]), entry["target"])
        learner = hw.FrugalExp(
            system.structure, max_experiments=2 * entry["table_rows"], random_state=0
        )
        assert errors(learner.fit(system.oracle, drawn(system, 300)), system).mean() < 1e-4, entry


@pytest.mark.parametrize(("name", "budget"), sweeps.sweep([("uci_car", 150), ("uci_nursery", 400)]))
def test_a_complete_table_is_recovered(shared, name, budget):
    structure = hw.read_structure(shared / "trees" / f"{name}.structure.json")
    table = hw.read_table(shared / "trees" / f"{name}.csv")
    oracle, n_right = hw.TableOracle(table, structure.target), 0
    for seed in range(5):
        learner = hw.FrugalExp(structure, max_experiments=budget, random_state=seed)
        learner.fit(oracle, table.sample(50, random_state=seed))
        n_right += (learner.predict(table) == table[structure.target]).all()
    assert n_right >= 4


@sweeps.examples(10)
@given(SEEDS)
def test_rounded_answers_do_not_break_it(seed):
    system = sensitive_tree(16, np.random.default_rng(seed))
    learner = hw.FrugalExp(system.structure, tolerance=1e-6, random_state=0)
    learner.fit(lambda asked: system.oracle(asked).round(6), drawn(system, 20))
    assert errors(learner, system).mean() < 1e-3


def test_imprecise_answers_without_a_tolerance_are_refused_with_that_advice():
    system = sensitive_tree(16, np.random.default_rng(0))
    with pytest.raises(hw.InputError, match="pass tolerance"):
        hw.FrugalExp(system.structure, random_state=0).fit(
            lambda s: (system.oracle(s) * 2**17).round() / 2**17, drawn(system, 20)
        )


@pytest.mark.parametrize("budget", [0, 7, 40])
def test_a_short_budget_is_kept_and_the_work_goes_on_at_no_extra_cost(budget):
    system = multi_state_tree(8, np.random.default_rng(1))
    examples = drawn(system, 30)
    whole = hw.FrugalExp(system.structure, random_state=0).fit(system.oracle, examples)
    with pytest.warns(hw.HiddenwoodWarning, match="budget"):
        short = hw.FrugalExp(system.structure, max_experiments=budget, random_state=0).fit(
            system.oracle, examples
        )
    assert short.n_experiments_ == budget
    assert short.report_.out_of_budget
    assert 1e-6 < short.report_.error < 0.5
    assert short.network_.check_model()
    resumed = hw.FrugalExp(system.structure, random_state=0).fit(
        system.oracle, examples, known=short.log_
    )
    assert resumed.n_experiments_ == whole.n_experiments_ - budget


def test_it_finds_how_many_states_a_node_needs_and_what_never_mattered():
    structure = hw.Structure({"y": ["sum", "c", "idle"], "sum": ["a", "b"]}, {"sum": None, "y": 4})
    learner = hw.FrugalExp(structure, random_state=0).fit(
        lambda s: s[["a", "b", "c"]].astype(int).sum(axis=1)
    )
    assert learner.report_.n_states == {"sum": 3}
    assert learner.report_.irrelevant_inputs == ["idle"]
    assert learner.predict({"a": 1, "b": 1, "c": 1, "idle": 0}).tolist() == ["3"]


def test_rows_that_no_experiment_can_reach_are_reported():
    structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    assert hw.FrugalExp(structure, random_state=0).fit(lambda s: s.c).report_.unreached_rows == {
        "h": 4,
        "y": 2,
    }


@pytest.mark.parametrize("n_examples", [0, 30])
@pytest.mark.parametrize("fault", ["a second branch", "too few states"])
def test_wrong_wiring_is_traced_to_its_node(fault, n_examples):
    declared = {"y": ["g", "h"], "g": ["a", "b"], "h": ["c", "d"]}
    true, states = dict(declared), dict.fromkeys("abcdghy", (0, 1))
    if fault == "a second branch":
        true["h"] = ["c", "d", "a"]
    else:
        states["g"] = (0, 1, 2)
    rng = np.random.default_rng(0)
    oracle = hw.DoOracle(network_of(true, states, rng), "y")
    examples = pd.DataFrame(rng.integers(2, size=(n_examples, 4)), columns=list("abcd"))
    with pytest.raises(hw.InputError, match="contradict the wiring at 'g'"):
        hw.FrugalExp(hw.Structure(declared, {"g": 2, "h": 2}), random_state=0).fit(oracle, examples)
    learner = hw.FrugalExp(hw.Structure(declared), random_state=0).fit(oracle, examples)
    assert "g" in learner.report_.suspects
    rows = pd.DataFrame(np.indices([2] * 4).reshape(4, -1).T, columns=list("abcd"))
    np.testing.assert_allclose(learner.predict_proba(rows), oracle(rows), atol=1e-6)


def test_a_deterministic_node_with_too_few_states_is_named():
    structure = hw.Structure({"y": ["sum", "c"], "sum": ["a", "b"]}, {"sum": 2, "y": 4})
    with pytest.raises(hw.InputError, match="'sum'"):
        hw.FrugalExp(structure, random_state=0).fit(lambda s: s.astype(int).sum(axis=1))
