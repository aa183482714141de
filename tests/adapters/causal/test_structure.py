import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

import hiddenwood as hw
from tests.references import FIXTURES, network_of, random_dag


@pytest.mark.parametrize(
    ("parents", "states", "words"),
    [
        ({"y": ["a"], "z": ["b"]}, None, "'y', 'z' have no child"),
        ({"y": ["a"], "p": ["q"], "q": ["p"]}, None, "cycle among 'p', 'q'"),
        ({"y": ["y"]}, None, "'y' is its own parent"),
        ({"y": ["a", "a"]}, None, "'a' is listed twice"),
        ({"y": "ab"}, None, "parents of 'y'"),
        ({"y": []}, None, "'y' has no parents"),
        ({"y": ["alpha"]}, {"alpah": 2}, "Did you mean 'alpha'"),
        ({"y": ["a"]}, {"a": [1, "1"]}, "'a' has the state '1' twice"),
        ({"y": ["a"]}, {"a": 10**12}, "'a' must have"),
        ({"y": ["a"]}, {"a": None}, "'a' is not hidden"),
    ],
)
def test_a_faulty_structure_is_refused_by_node(parents, states, words):
    with pytest.raises(hw.InputError, match=words):
        hw.Structure(parents, states)


def test_causes_that_no_input_acts_on_are_noise_unless_shared():
    parents = {"y": ["g", "h"], "g": ["a", "u"], "h": ["b", "u"], "after": ["y"]}
    states = dict.fromkeys(["a", "b", "u", "g", "h", "y", "after"], (0, 1))
    network = network_of(parents, states, np.random.default_rng(0))
    with pytest.raises(hw.InputError, match=r"'u' acts through .*inputs=\["):
        hw.Structure.from_network(network, "y", inputs=["a", "b"])
    structure = hw.Structure.from_network(network, "y", inputs=["h", "a"])
    assert (structure.inputs, structure.hidden) == (["h", "a"], ["g"])


@given(st.integers(0, 10**6))
def test_the_survey_agrees_with_carving(seed):
    network = random_dag(8, np.random.default_rng(seed))
    for target, row in hw.survey(network).iterrows():
        structure = hw.Structure.from_network(network, target)
        assert (len(structure.inputs), len(structure.hidden)) == (row.inputs, row.hidden)
        shared = [structure.nodes[node] for node in structure.wiring.shared]
        assert row.shared_cause in shared if shared else pd.isna(row.shared_cause)


@pytest.mark.parametrize(
    "prior", [[0.9, 0.1], {"off": 0.9, "on": 0.1}, {"ON": 0.1}, pd.Series({"on": 0.1, "off": 0.9})]
)
def test_a_prior_goes_by_its_states_names(prior):
    structure = hw.Structure({"y": ["a", "b"]}, {"a": ["off", "on"]}, priors={"a": prior})
    assert structure.priors == {"a": [0.9, 0.1]}


@pytest.mark.parametrize(
    "priors",
    [
        {"y": [1, 0]},
        {"a": [1]},
        {"a": [0.5, 0.6]},
        {"a": [-1, 2]},
        {"a": {"2": 1}},
        {"a": 0.1},
        {"a": "10"},
    ],
)
def test_a_faulty_prior_is_refused_by_node(priors):
    with pytest.raises(hw.InputError, match=repr(next(iter(priors)))):
        hw.Structure({"y": ["a", "b"]}, priors=priors)


def test_an_input_with_parents_gets_its_marginal_as_its_prior():
    states = dict.fromkeys("uvay", (0, 1))
    network = network_of({"y": ["a"], "a": ["u", "v"]}, states, np.random.default_rng(0))
    wanted = VariableElimination(network).query(["a"]).values
    np.testing.assert_allclose(hw.Structure.from_network(network, inputs=["a"]).priors["a"], wanted)


def test_version_2_of_the_structure_file_and_the_study_still_open(tmp_path):
    study = hw.Study.open(shutil.copy(FIXTURES / "study-v2.db", tmp_path))
    for structure in (hw.read_structure(FIXTURES / "structure-v2.yaml"), study.structure):
        assert structure.priors == {"power": [0.99, 0.01], "left": [0.75, 0.25]}
        assert structure.parents["A"][0] == structure.parents["B"][0] == "power"
    assert study.n_trials == 2
    assert study.network().get_cpds("power").values.tolist() == [0.99, 0.01]


def test_the_bound_grows_as_the_paper_says():
    structure = hw.Structure({"y": ["a", "b", "c"]})
    assert hw.examples_needed(structure, 0.01, 0.04) == np.ceil(3 * 4 / 0.01 * np.log(100))
    with pytest.raises(hw.InputError, match="epsilon"):
        hw.examples_needed(structure, 0, 0.1)


def test_a_hidden_node_without_states_can_still_grow_once_written_and_read(tmp_path):
    structure = hw.Structure({"y": ["g", "h"], "g": ["a", "b"], "h": ["c", "d"]}, {"h": 2})
    hw.write_structure(structure, tmp_path / "wiring.yaml")
    again = hw.read_structure(tmp_path / "wiring.yaml")
    assert (again.open_nodes, again.states["h"]) == ({"g"}, ["0", "1"])
