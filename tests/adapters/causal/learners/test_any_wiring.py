"""Shared causes and wide gates, against pgmpy's inference and brute force."""

import json
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination

import hiddenwood as hw
from hiddenwood_experiments.causal import fault_trees
from hiddenwood_experiments.causal.families import network_system
from tests import sweeps
from tests.references import network_of, pgmpy_do, random_dag

SEEDS = st.integers(0, 10**6)
PUMPS = {"dry": ["A", "B"], "A": ["power", "a"], "B": ["power", "b"], "power": ["grid", "cell"]}


def every_setting(structure):
    return pd.DataFrame(
        product(*map(structure.states.get, structure.inputs)), columns=structure.inputs
    )


def pumps(n_states=2, seed=0):
    states = dict.fromkeys(hw.Structure(PUMPS).nodes, ("0", "1")) | {
        "power": list("012"[:n_states])
    }
    return network_of(PUMPS, states, np.random.default_rng(seed), 0.5)


def learned(system, n_examples, rng, **options):
    examples = system.frame(system.draw(n_examples, rng))
    return hw.FrugalExp(system.structure, random_state=0, **options).fit(system.oracle, examples)


def largest_error(learner, system, rng):
    """Of the learner and of its network, across the boundary and at natural settings."""
    test = np.vstack([fault_trees.boundary_settings(system, 500, rng), system.draw(500, rng)])
    in_network = hw.DoOracle(learner.network_, system.structure.target)
    rows, truth = system.frame(test), system.answer(test)
    return max(np.abs(each(rows) - truth).max() for each in (learner.predict_proba, in_network))


@sweeps.examples(10)
@given(SEEDS)
@pytest.mark.filterwarnings("ignore:No valid tables")
def test_any_dag_is_learned_in_its_own_wiring_with_its_priors(seed):
    network = random_dag(6, np.random.default_rng(seed))
    learner = hw.FrugalExp(network, target="n5", random_state=0).fit(hw.DoOracle(network, "n5"))
    rows = every_setting(learner.structure)[:20]
    truth, fitted = pgmpy_do(network, "n5", rows), learner.network_
    assert_allclose(learner.predict_proba(rows), truth, atol=1e-6)
    assert set(fitted.edges) == set(network.subgraph(fitted.nodes).edges)
    assert learner.network_error_ < 1e-2
    assert_allclose(pgmpy_do(fitted, "n5", rows), truth, atol=learner.network_error_ + 1e-6)
    marginal = VariableElimination(network).query(["n5"]).values
    assert_allclose(learner.predict_proba(dict.fromkeys(rows))[0], marginal, atol=1e-6)


def test_priors_are_given_or_else_missing():
    structure = hw.Structure({"y": ["a", "b"]}, priors={"a": {"1": 0.01}})
    seen = {"a": 0, "b": [1] * 8}
    for examples, b, source in ((None, 0.5, "missing"), (seen, 0.9, "missing (has examples)")):
        learner = hw.FrugalExp(structure).fit(lambda rows: rows.a, examples)
        assert [learner.network_.get_cpds(name).values[1] for name in "ab"] == [0.01, b]
        assert learner.priors_from_ == {"a": "given", "b": source}


def test_too_few_states_are_told_of_and_an_open_count_mends_it():
    parents = {"y": ["A", "B"], "A": ["h", "c"], "B": ["h", "d"], "h": ["a", "b"]}
    states = dict.fromkeys("yABabcd", ("0", "1")) | {"h": list("012")}
    oracle = hw.DoOracle(network_of(parents, states, np.random.default_rng(1), 0.5), "y")
    rows = every_setting(hw.Structure(parents))
    with pytest.raises(hw.InputError, match=r"Pass states={'h': None}"):
        hw.FrugalExp(hw.Structure(parents, {"h": 2}), random_state=0).fit(oracle, rows)
    learner = hw.FrugalExp(hw.Structure(parents), random_state=0).fit(oracle, rows)
    assert learner.report_.suspects == ["h"]
    assert learner.report_.n_states["h"] == 3
    assert_allclose(hw.DoOracle(learner.network_, "y")(rows), oracle(rows), atol=1e-3)


@pytest.mark.parametrize("kind", ["Boolean", "probabilistic"])
def test_a_budget_holds_and_the_work_is_resumed_without_paying_twice(kind):
    rng = np.random.default_rng(0)
    system = (
        fault_trees.fault_tree(15, rng) if kind == "Boolean" else network_system(pumps(), "dry")
    )
    whole = hw.FrugalExp(system.structure, random_state=0).fit(system.oracle)
    half = hw.FrugalExp(system.structure, max_experiments=whole.n_experiments_ // 2, random_state=0)
    with pytest.warns(hw.HiddenwoodWarning, match="budget"):
        half.fit(system.oracle)
    assert (half.n_experiments_, half.report_.proved_within) == (half.max_experiments, None)
    assert half.network_.check_model()
    rest = hw.FrugalExp(system.structure, random_state=0).fit(system.oracle, known=half.log_)
    assert half.n_experiments_ + rest.n_experiments_ == whole.n_experiments_


@pytest.mark.parametrize(
    "name",
    [
        "chinese",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("baobab2", "das9201", "das9202", "das9203", "das9205", "isp9606", "ftr10")
        ),
    ],
)
def test_a_published_fault_tree_is_proved_in_few_experiments(shared, name):
    entry, rng = (
        json.loads((shared / "fault-trees/index.json").read_text())[name],
        np.random.default_rng(0),
    )
    system = network_system(
        hw.read_network(shared / "fault-trees" / entry["file"]), entry["target"]
    )
    learner = learned(system, 300, rng)
    assert largest_error(learner, system, rng) == 0
    assert learner.n_experiments_ <= 3 * entry["edges"] + 100
    assert learner.n_rounds_ < learner.n_experiments_ / 4
    assert learner.report_.proved_within


@pytest.mark.parametrize("oddity", [None, *fault_trees.ODDITIES])
@sweeps.examples(4)
@given(SEEDS)
def test_a_guess_at_the_gates_is_right_at_every_setting_or_warned_of(oddity, seed):
    rng = np.random.default_rng(seed)
    system = fault_trees.fault_tree(11, rng, oddity)
    with warnings.catch_warnings(
        record=True, action="always", category=hw.HiddenwoodWarning
    ) as said:
        learner = learned(system, 30 * (seed % 2), rng)
    rows = every_setting(system.structure)
    assert np.allclose(learner.predict_proba(rows), system.oracle(rows)) or (oddity and said)


@pytest.mark.parametrize("seed", [40, 235, 295, 592_725])
def test_rival_explanations_of_an_unreliable_row_are_told_apart(seed):
    rng = np.random.default_rng(seed)
    system = fault_trees.fault_tree(11, rng, "a noisy row")
    learner, rows = learned(system, 30 * (seed % 2), rng), every_setting(system.structure)
    assert_allclose(learner.predict_proba(rows), system.oracle(rows), atol=1e-9)


def test_states_that_list_the_failure_first_change_nothing():
    names = {
        name: ["fails", "works"] if name in ("dry", "A", "grid") else ["works", "fails"]
        for name in hw.Structure(PUMPS).nodes
    }

    def system(rows):
        down = rows == "fails"
        chance = 1.0 * (down.grid & down.cell | down.a & down.b)
        chance = chance.mask(down.a & down.b & ~(down.grid & down.cell), 0.9)
        return np.c_[chance, 1 - chance]

    structure = hw.Structure(PUMPS, names)
    learner = hw.FrugalExp(structure, random_state=0).fit(system)
    assert_allclose(
        learner.predict_proba(rows := every_setting(structure)), system(rows), atol=1e-6
    )


@pytest.mark.parametrize("n_parents", sweeps.sweep([9, 18, 35], 1))
@pytest.mark.parametrize("gate", [fault_trees.k_of_n, fault_trees.noisy_or])
@pytest.mark.filterwarnings("error::hiddenwood.HiddenwoodWarning")
def test_a_wide_gate_costs_in_proportion_to_its_parents(gate, n_parents, tmp_path):
    rng = np.random.default_rng(n_parents)
    system = gate(n_parents, rng)
    learner = learned(system, 0 if n_parents == 18 else 50, rng)
    assert largest_error(learner, system, rng) < 1e-9
    assert learner.n_experiments_ <= 10 * n_parents
    assert learner.gates_["y"].endswith(
        "noisy-OR" if gate is fault_trees.noisy_or else f"-of-{n_parents}"
    )
    assert max(cpd.values.size for cpd in learner.network_.cpds) <= 2**10
    hw.write_network(learner.network_, tmp_path / "wide.xdsl")
    assert hw.Structure.from_network(hw.read_network(tmp_path / "wide.xdsl")) == system.structure


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_wide_gate_of_no_known_kind_is_learned_too(deterministic):
    structure = hw.Structure({"y": list("abcdefgh")})
    chances = np.random.default_rng(0).random(256).round(0 if deterministic else 12)

    def system(rows):
        own = chances[rows.to_numpy(int) @ 2 ** np.arange(8)]
        return np.c_[1 - own, own]

    learner, rows = hw.FrugalExp(structure, random_state=0).fit(system), every_setting(structure)
    assert_allclose(hw.DoOracle(learner.network_, "y")(rows), system(rows), atol=1e-6)


@pytest.mark.parametrize("method", sweeps.sweep(["em", "svi"]))
def test_passive_data_is_fitted_through_a_shared_cause(method):
    network = pumps()
    rows = every_setting(hw.Structure.from_network(network))
    truth = pgmpy_do(network, "dry", rows)
    learner = hw.LatentLearner(network, method=method, random_state=0).fit(rows, truth)
    assert_allclose(learner.predict_proba(rows), truth, atol=0.02)
    assert_allclose(learner.predict_proba(rows), pgmpy_do(learner.network_, "dry", rows), atol=1e-9)


def test_a_study_takes_a_shared_cause():
    network, rng = pumps(), np.random.default_rng(0)
    study, oracle = hw.Study(network, random_state=0), hw.DoOracle(network, "dry")
    for _ in range(2):
        plate = study.ask(100)
        study.tell(plate, rng.multinomial(40, oracle(plate)))
    rows = every_setting(study.structure)
    low, high = study.predict_interval(rows, level=0.99)
    assert ((low < oracle(rows)) & (oracle(rows) < high)).mean() > 0.9
    assert_allclose(study.predict_proba(rows), oracle(rows), atol=0.06)
    marginal = VariableElimination(study.network()).query(["dry"]).values
    assert_allclose(study.predict_proba(dict.fromkeys(rows))[0], marginal, atol=1e-9)


@given(st.integers(0, 2**12 - 1))
def test_any_gates_at_all_are_learned_in_a_small_system(number):
    structure = hw.Structure({"y": ["l", "r"], "l": ["p", "a"], "r": ["p", "b"]})
    top, left, right = (number >> np.arange(12) & 1).reshape(3, 2, 2)

    def system(rows):
        p, a, b = (rows[name].to_numpy(int) for name in "pab")
        return top[left[p, a], right[p, b]]

    with warnings.catch_warnings(action="ignore"):  # some are constant
        learner = hw.FrugalExp(structure, random_state=0).fit(system)
    rows = every_setting(structure)
    assert learner.predict(rows).astype(int).tolist() == system(rows).tolist()


def test_a_weighted_threshold_is_not_taken_for_k_of_n():
    structure = hw.Structure({"y": [f"x{place}" for place in range(10)]})

    def system(rows):
        return 1 * (rows.to_numpy(int) @ [2, 2, *[1] * 8] >= 5)

    learner, rows = hw.FrugalExp(structure, random_state=0).fit(system), every_setting(structure)
    assert learner.predict(rows).astype(int).tolist() == system(rows).tolist()


def test_answers_may_miss_a_sum_of_1_by_their_tolerance():
    learner = hw.FrugalExp(hw.Structure({"y": ["a"]}), tolerance=1e-2)
    learner.fit(lambda rows: [[1.0, 0.01] if each == "1" else [0.5, 0.5] for each in rows.a])
    assert_allclose(learner.predict_proba({"a": 1}), [[0.995, 0.005]], atol=1e-2)


@pytest.mark.parametrize("parents", [PUMPS, {"y": list("abcdefgh")}])
@pytest.mark.parametrize("n_states", [2, 3])
def test_a_budget_of_nothing_still_gives_a_model(parents, n_states):
    learner = hw.FrugalExp(hw.Structure(parents, {"a": n_states}), max_experiments=0)
    with pytest.warns(hw.HiddenwoodWarning, match="knows nothing"):
        assert learner.fit(lambda rows: 1 / 0).network_.check_model()


@pytest.mark.parametrize("n_examples", [0, 300])
def test_a_noisy_or_of_equal_parents_is_not_first_taken_for_k_of_n(n_examples):
    def answer(settings):
        off = 0.95 * 0.6 ** settings.sum(axis=1)
        return np.c_[off, 1 - off]

    rng = np.random.default_rng(0)
    system = replace(fault_trees.noisy_or(18, rng), answer=answer)
    learner = learned(system, n_examples, rng)
    assert largest_error(learner, system, rng) < 1e-9
    assert learner.n_experiments_ <= 180


@pytest.mark.parametrize("least", sweeps.sweep([3, 1, 40]))
def test_a_very_wide_gate_is_proved(least):
    def system(settings):
        return ((settings.to_numpy() == "1").sum(axis=1) >= least).astype(int)

    structure = hw.Structure({"y": (names := [f"x{n}" for n in range(40)])})
    learner = hw.FrugalExp(structure, random_state=0).fit(system)
    counts = pd.DataFrame(np.tri(41, 40, -1, dtype=int).astype(str), columns=names)
    assert learner.predict(counts).tolist() == system(counts).astype(str).tolist()
    assert (learner.report_.proved_within, learner.n_experiments_ <= 200) == ("k-of-n gates", True)


def test_a_table_too_large_to_hold_is_refused_before_any_experiment():
    structure = hw.Structure({"y": ["a", "b"]}, {"a": 1000, "b": 1000})
    with pytest.raises(hw.InputError, match="'y' would pass the limit of 1,048,576 entries"):
        hw.FrugalExp(structure, max_experiments=100).fit(lambda _: 1 / 0)


def test_an_oracle_gets_each_input_with_its_own_type():
    states = {"a": ["lo", "hi"], "b": [1, 2, 5], "c": [0.5, 2.0], "d": [3, 4], "e": ["x", "y"]}
    asked = []
    learner = hw.FrugalExp(hw.Structure({"y": [*states]}, states), random_state=0)
    learner.fit(lambda s: asked.append(s) or ((s.a == "hi") & (s.b * s.c > s.d)).astype(int))
    assert [dtype.kind for dtype in asked[0].dtypes] == [*"OifiO"]
    assert pd.concat(asked[:-1]).to_dict("list") == learner.log_[[*states]].to_dict("list")


@pytest.mark.filterwarnings("ignore::hiddenwood.HiddenwoodWarning")
@pytest.mark.parametrize("left", sweeps.sweep([0.3, 0.1]))
def test_two_parents_that_interact_are_found_where_a_wide_gate_is_not_saturated(left):
    def system(settings):
        on = settings.to_numpy() == "1"
        off = 0.99 * left ** on.sum(axis=1) * np.where(on[:, 3] & on[:, 4], 0.5, 1)
        return np.column_stack([off, 1 - off])

    names = [f"x{n}" for n in range(30)]
    learner = hw.FrugalExp(hw.Structure({"y": names}), random_state=1).fit(system)
    both = pd.DataFrame([dict.fromkeys(names, "0") | {"x3": "1", "x4": "1"}])
    assert_allclose(learner.predict_proba(both), system(both), atol=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hiddenwood.HiddenwoodWarning")
def test_a_parent_that_trips_a_wide_voting_gate_alone_is_found():
    def system(settings):
        return (((settings == "1").sum(axis=1) >= 2) | (settings.x7 == "1")).astype(int)

    names = [f"x{n}" for n in range(24)]
    learner = hw.FrugalExp(hw.Structure({"y": names}), random_state=0).fit(system)
    alone = pd.DataFrame(np.eye(24, dtype=int), columns=names)
    assert learner.predict(alone).tolist() == ["1" if name == "x7" else "0" for name in names]
