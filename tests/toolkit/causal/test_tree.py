import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood.arrays import GAP, all_states
from hiddenwood.causal.analysis.named_gates import recognise
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.normalize import normalize
from hiddenwood.causal.fit import logits
from hiddenwood.causal.fit.em import expected_counts, fit_em, random_tables
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.orientation import oriented
from hiddenwood_experiments.causal.families import multi_state_tree

SEEDS = st.integers(0, 10**6)


def small_problem(seed):
    rng = np.random.default_rng(seed)
    drawn = multi_state_tree(5, rng)
    parents = dict(drawn.structure.parents)
    nodes = drawn.structure.nodes
    for node in drawn.wiring.gates if seed % 3 else ():  # most get shared causes
        parents[nodes[node]] = list(
            dict.fromkeys([*parents[nodes[node]], nodes[rng.integers(node)]])
        )
    wiring = hw.Structure(parents, drawn.structure.states).wiring
    return (
        BayesNet.of(wiring, [t[0] for t in random_tables(wiring, 1, rng)]),
        drawn.draw(12, rng),
        rng,
    )


@given(SEEDS)
def test_the_jacobian_matches_finite_differences_and_gives_the_fisher_information(seed):
    tree, settings, rng = small_problem(seed)
    settings[0] = GAP
    at = logits.to_logits(tree)
    step = 1e-5 * rng.normal(size=len(at))
    ahead, behind = (
        logits.from_logits(tree.wiring, at + s).predict(settings) for s in (step, -step)
    )
    predicted, slopes = logits.jacobian(tree, settings)
    np.testing.assert_allclose(slopes @ step, (ahead - behind) / 2, atol=1e-12)
    vectors = logits.whitened(predicted, slopes)
    np.testing.assert_allclose(
        vectors.mT @ vectors, slopes.mT @ (slopes / predicted[..., None]), atol=1e-12
    )


@given(SEEDS)
def test_em_uses_one_row_of_every_table_for_each_outcome_and_never_loses_likelihood(seed):
    tree, settings, rng = small_problem(seed)
    data = Observations(settings[None], rng.multinomial(3, tree.predict(settings))[None] * 1.0)
    start = random_tables(tree.wiring, 2, rng)
    first = expected_counts(tree.wiring, start, data)
    np.testing.assert_allclose([counts.sum(axis=(1, 2)) for counts in first.tables], 36)
    scores = [fit_em(tree.wiring, start, data, smoothing=0, max_iter=n).scores for n in (1, 4, 12)]
    assert (np.diff(scores, axis=0) >= 0).all()
    assert (scores[-1] > first.scores).all()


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
    found = recognise(wiring, tree.chains(), [1] * 5)
    assert (found[3].name if 3 in found else None) == name


def test_a_long_table_is_looked_up_as_it_would_be_summed():
    wiring = Wiring(((), (), (), (), (0,), (1,), (4, 2, 5, 3)), (3, 2, 20, 9, 3, 4, 3))
    rng = np.random.default_rng(0)
    tree = BayesNet.of(wiring, [table[0] for table in random_tables(wiring, 1, rng)])
    settings, (one, other, top) = rng.integers(wiring.n_states[:4], size=(50, 4)), tree.gate_tables
    rows = top.reshape(3, 20, 4, 9, 3)[:, settings[:, 2], :, settings[:, 3]]
    wanted = np.einsum("ra,rb,rabs->rs", one[settings[:, 0]], other[settings[:, 1]], rows)
    np.testing.assert_allclose(tree.predict(settings), wanted)
