import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood.causal import subtrees
from hiddenwood_adapters.networks.nodes import parents_and_states
from tests.references import network_of, random_dag


@pytest.mark.parametrize(
    ("parents", "states", "words"),
    [
        ({"y": ["h", "g"], "h": ["a"], "g": ["a"]}, None, "'a' is a parent of both"),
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
def test_the_survey_agrees_with_carving_and_suggested_inputs_make_a_tree(seed):
    network = random_dag(8, np.random.default_rng(seed))
    parents, _ = parents_and_states(network)
    trees, spoiled = subtrees.survey(parents)
    for target, size in trees.items():
        structure = hw.Structure.from_network(network, target)
        assert (len(structure.inputs), len(structure.hidden)) == size
    for target, culprit in spoiled.items():
        assert culprit in subtrees.shared_causes(
            parents, target, subtrees.choose_inputs(parents, target, None)
        )
        inputs = subtrees.suggest_inputs(parents, target)
        assert hw.Structure.from_network(network, target, inputs=inputs).inputs == inputs


def test_the_bound_grows_as_the_paper_says():
    structure = hw.Structure({"y": ["a", "b", "c"]})
    assert hw.examples_needed(structure, 0.01, 0.04) == np.ceil(3 * 4 / 0.01 * np.log(100))
    with pytest.raises(hw.InputError, match="epsilon"):
        hw.examples_needed(structure, 0, 0.1)
