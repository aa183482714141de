"""A learner looks for what it has not seen, and says when it found nothing."""

import warnings

import numpy as np
import pandas as pd
import pytest

import hiddenwood as hw
from tests import sweeps


def random_gates(rng, n_inputs, leak):
    """A binary tree of ANDs and ORs, with its oracle. With a leak, they are all a little noisy."""
    parents, tables, layer = {}, {}, [f"x{place}" for place in range(n_inputs)]
    while len(layer) > 1:
        gate = f"g{len(parents)}"
        parents[gate], layer = layer[:2], [*layer[2:], gate]
        on = np.array([0, 0, 0, 1] if rng.random() < 0.5 else [0, 1, 1, 1])
        tables[gate] = np.where(on, rng.uniform(0.8, 1, 4) if leak else 1, leak * rng.uniform(1, 9))

    def system(settings):
        on = {name: (settings[name] == "1").to_numpy(float) for name in settings}
        for gate, (a, b) in parents.items():
            a, b = on[a], on[b]
            on[gate] = tables[gate] @ [(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b]
        return np.c_[1 - on[gate], on[gate]]

    structure = hw.Structure(parents)
    drawn = rng.random((500, n_inputs)) < rng.uniform(0.1, 0.7, (500, 1))
    return structure, system, pd.DataFrame(np.where(drawn, "1", "0"), columns=structure.inputs)


@pytest.mark.parametrize("seed", sweeps.sweep(range(4)))
def test_a_published_fault_tree_is_learned_without_examples(shared, seed):
    network = hw.read_network(shared / "trees/oildepot.bif")
    oracle, test = (
        hw.DoOracle(network, "TankLeakage"),
        hw.draw_examples(network, 300, random_state=0),
    )
    learner = hw.FrugalExp(network, target="TankLeakage", random_state=seed).fit(oracle)
    np.testing.assert_allclose(learner.predict_proba(test), oracle(test), atol=1e-9)


@pytest.mark.parametrize(("n_trees", "n_misses"), sweeps.sweep([(2, 0), (8, 1)]))
@pytest.mark.parametrize("leak", [0, 1e-9])
def test_fault_trees_are_right_in_relative_terms_or_warned_of(leak, n_trees, n_misses):
    n_right = 0
    for seed in range(n_trees):
        structure, system, test = random_gates(np.random.default_rng(seed), 16, leak)
        with warnings.catch_warnings(record=True, action="always") as said:
            learner = hw.FrugalExp(structure, random_state=0).fit(system)
        right = np.allclose(learner.predict_proba(test), system(test), rtol=0.01, atol=0)
        assert right or said
        n_right += right
    assert n_right >= n_trees - n_misses


def test_a_system_that_only_ever_gave_one_answer_is_warned_of():
    structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    with pytest.warns(hw.HiddenwoodWarning, match="constant"):
        hw.FrugalExp(structure, random_state=0).fit(lambda s: np.zeros(len(s), int))


@pytest.mark.filterwarnings("ignore::hiddenwood.HiddenwoodWarning")
def test_an_input_that_mattered_in_the_log_is_not_called_irrelevant():
    structure = hw.Structure({"top": ["A", "B"], "A": ["a", "b", "psu"], "B": ["c", "d"]})

    def system(settings):
        on = settings == "1"
        return ((on.a | on.b | on.psu) & (on.c | on.d | on.psu)).astype(int)

    assert hw.FrugalExp(structure, random_state=0).fit(system).report_.irrelevant_inputs == []


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6])
def test_a_tolerance_does_not_hide_wrong_wiring(shared, tolerance):
    network, rng = hw.read_network(shared / "trees/gasifier.bif"), np.random.default_rng(0)
    right = hw.Structure.from_network(network, "GasifierFailure")
    swap = {"Insulation": "Unattended", "Unattended": "Insulation"}
    parents = {node: [swap.get(p, p) for p in own] for node, own in right.parents.items() if own}
    examples = {name: rng.choice(right.states[name], 100, p=[0.05, 0.95]) for name in right.inputs}
    learner = hw.FrugalExp(hw.Structure(parents, right.states), tolerance=tolerance, random_state=0)
    with pytest.raises(hw.InputError, match="off by"):
        learner.fit(hw.DoOracle(network, "GasifierFailure"), examples)
