"""Predictions, and the changes to a network that must keep them, against enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hiddenwood.arrays import GAP, all_states
from hiddenwood.causal.analysis.named_gates import boolean_gates
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.normalize import normalize
from hiddenwood.causal.fit.em import random_tables
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.orientation import oriented
from tests.toolkit.causal.problems import SEEDS, enumerated, every_setting, random_net


@given(SEEDS, st.booleans(), st.booleans())
def test_a_prediction_is_the_sum_over_all_states(seed, shared, is_deterministic):
    net = random_net(rng := np.random.default_rng(seed), shared=shared)
    if is_deterministic:
        net = net.rounded().with_priors(net.priors)
    settings = rng.integers(GAP, net.wiring.input_states, (5, 4))
    assert_allclose(net.predict(settings), [enumerated(net, row) for row in settings], atol=1e-14)


@given(SEEDS)
def test_reordering_inputs_or_relabelling_hidden_states_keeps_the_function(seed):
    net = random_net(rng := np.random.default_rng(seed), shared=True)
    settings, order = every_setting(net), rng.permutation(4).tolist()
    assert_allclose(net.with_inputs_in(order).predict(settings[:, order]), net.predict(settings))
    turned = oriented(net, rng.integers(2, size=len(net.tables)))
    assert_allclose(turned.predict(settings), net.predict(settings))


@pytest.mark.parametrize(
    ("chance", "name"),
    [
        (lambda x: x.all(axis=1), "AND"),
        (lambda x: x.any(axis=1), "OR"),
        (lambda x: x.sum(axis=1) >= 2, "2-of-3"),
        (lambda x: 1 - 0.95 * np.where(x, [0.2, 0.5, 0.7], 1).prod(axis=1), "noisy-OR"),
        (lambda x: np.arange(8) / 7, None),
    ],
)
@pytest.mark.parametrize("relabelled", [False, True])
def test_a_hidden_gate_is_named_whatever_its_labels(chance, name, relabelled):
    on = chance(all_states([2, 2, 2])) * 1.0
    table = np.column_stack([on, 1 - on] if relabelled else [1 - on, on])
    wiring = Wiring(((), (), (), (0, 1, 2), (3,)), (2,) * 5)
    tree = oriented(
        normalize(BayesNet.of(wiring, [table, np.eye(2)[:: -1 if relabelled else 1]])), [1] * 5
    )
    found = boolean_gates(wiring, tree.chains(), [1] * 5)
    assert (found[3].name if 3 in found else None) == name


def test_a_long_table_is_looked_up_as_it_would_be_summed():
    wiring = Wiring(((), (), (), (), (0,), (1,), (4, 2, 5, 3)), (3, 2, 20, 9, 3, 4, 3))
    rng = np.random.default_rng(0)
    tree = BayesNet.of(wiring, [table[0] for table in random_tables(wiring, 1, rng)])
    settings, (one, other, top) = rng.integers(wiring.n_states[:4], size=(50, 4)), tree.gate_tables
    rows = top.reshape(3, 20, 4, 9, 3)[:, settings[:, 2], :, settings[:, 3]]
    wanted = np.einsum("ra,rb,rabs->rs", one[settings[:, 0]], other[settings[:, 1]], rows)
    np.testing.assert_allclose(tree.predict(settings), wanted)
