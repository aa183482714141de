import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood_experiments.causal.families import multi_state_tree, paper_tree
from tests.references import network_of, pgmpy_do, random_dag

SEEDS = st.integers(0, 10**6)


@given(SEEDS)
def test_the_oracle_equals_pgmpys_do_on_any_dag(seed):
    rng = np.random.default_rng(seed)
    network = random_dag(7, rng)
    target, *inputs = map(str, rng.permutation(list(network.nodes))[: rng.integers(2, 5)])
    settings = pd.DataFrame({name: rng.choice(network.states[name], 3) for name in inputs})
    np.testing.assert_allclose(
        hw.DoOracle(network, target, inputs=inputs)(settings), pgmpy_do(network, target, settings)
    )


@given(SEEDS)
def test_the_oracle_equals_pgmpys_do_on_trees(seed):
    rng = np.random.default_rng(seed)
    tree = multi_state_tree(5, rng)
    settings = tree.frame(tree.draw(2, rng))
    np.testing.assert_allclose(
        hw.DoOracle(tree.network, "y")(settings), pgmpy_do(tree.network, "y", settings)
    )


def test_settings_match_states_however_they_are_typed():
    states = {"n": ["0", "1"], "t": ["true", "false"], "y": [5, 7]}
    network = network_of({"y": ["n", "t"]}, states, np.random.default_rng(0))
    oracle = hw.DoOracle(network, "y")
    wanted = pgmpy_do(network, "y", pd.DataFrame({"n": ["1"], "t": ["true"]}))
    for settings in (
        {"t": "TRUE", "n": 1.0},
        [{"n": "1.0", "t": True}],
        pl.DataFrame({"n": [1], "t": [True]}),
    ):
        np.testing.assert_allclose(oracle(settings), wanted)
    for settings, words in [
        ({"n": [0, 2], "t": [True, True]}, "row 2: 'n' has no state 2"),
        ({"n": None, "t": True}, "'n' has no value"),
        ({"n": 1}, "no column for the input 't'"),
    ]:
        with pytest.raises(hw.InputError, match=words):
            oracle(settings)


@given(SEEDS)
def test_normalizing_keeps_predictions_and_gives_each_hidden_table_a_zero_and_a_one(seed):
    rng = np.random.default_rng(seed)
    tree = paper_tree(16, rng)
    network, settings = tree.network, tree.frame(tree.draw(200, rng))
    normal = hw.normalize(network, "y")
    assert normal.check_model()
    for each in (normal, network):
        np.testing.assert_allclose(
            hw.DoOracle(each, "y")(settings), tree.oracle(settings), rtol=0, atol=1e-12
        )
    for name in tree.structure.hidden:
        on = normal.get_cpds(name).values[1]
        assert (on.min(), on.max()) == (0, 1)


def test_normalizing_names_what_it_cannot_keep():
    parents = {"y": ["h"], "h": ["a"], "gauge": ["h"], "siren": ["y"]}
    rng = np.random.default_rng(0)
    states = dict.fromkeys(["a", "h", "y", "gauge", "siren"], ("off", "on"))
    with pytest.warns(hw.HiddenwoodWarning, match="'gauge'"):
        assert set(hw.normalize(network_of(parents, states, rng), "y")) == {"a", "h", "y", "siren"}
    with pytest.raises(hw.InputError, match="'h'"):
        hw.normalize(network_of(parents, states | {"h": (0, 1, 2)}, rng), "y")
