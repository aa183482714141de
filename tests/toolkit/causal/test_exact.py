"""The parts of exact learning, each against the true network at every setting."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hiddenwood.arrays import all_states
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import AnswerLog, OutOfBudget
from hiddenwood.causal.exact.grouping.first_groups import first_groups
from hiddenwood.causal.exact.grouping.groups import wired
from hiddenwood.causal.exact.interpolation.conformance import untried_cases
from hiddenwood.causal.exact.interpolation.search import interpolate
from hiddenwood.causal.exact.tables.change_of_basis import valid_tables
from hiddenwood.causal.exact.tables.least_squares import fit_tables
from hiddenwood.causal.fit.gauss_newton import FULL_EFFORT, Effort
from hiddenwood.causal.model.wiring import Wiring
from tests import sweeps
from tests.toolkit.causal.problems import SEEDS, every_setting, random_net, task_for


def test_the_log_asks_nothing_twice_and_keeps_what_the_budget_covered():
    net, asked = random_net(np.random.default_rng(0)), []
    log = AnswerLog(net.wiring, lambda rows: asked.extend(rows) or net.predict(rows), budget=5)
    settings = every_setting(net)
    assert_allclose(log.ask(settings[[0, 1, 0]], "table"), net.predict(settings[[0, 1, 0]]))
    with pytest.raises(OutOfBudget):
        log.ask(settings, "table")
    assert np.array_equal(asked, settings[:5])
    assert_allclose(log.answers, net.predict(settings[:5]))


@given(SEEDS, st.booleans())
def test_interpolation_gives_the_function_of_a_tree(seed, is_deterministic):
    net = random_net(np.random.default_rng(seed), 6)
    net = net.rounded() if is_deterministic else net
    found, settings = interpolate(task_for(net)).function, every_setting(net)
    assert_allclose(found.predict(settings), net.predict(settings), atol=1e-7)


@given(SEEDS)
def test_signed_tables_get_a_valid_form_with_the_same_function(seed):
    net = random_net(rng := np.random.default_rng(seed), 5)
    bounds = {node: net.wiring.n_states[node] for node in net.wiring.hidden}
    valid = valid_tables(interpolate(task_for(net)).function, bounds, 1e-9, rng)
    assert min(table.min() for table in valid.tables) >= 0
    assert_allclose(valid.predict(every_setting(net)), net.predict(every_setting(net)), atol=1e-8)


@sweeps.examples(4)
@given(SEEDS)
def test_least_squares_finds_tables_for_a_wiring_with_shared_causes(seed):
    net = random_net(np.random.default_rng(seed), shared=True, most_states=2)
    settings = every_setting(net)
    fitted = fit_tables(task_for(net), settings, net.predict(settings), [], Effort(FULL_EFFORT))
    assert_allclose(fitted.predict(settings), net.predict(settings), atol=1e-4)


@given(SEEDS)
def test_the_first_groups_of_a_boolean_tree_with_random_tables_are_its_own(seed):
    net = random_net(np.random.default_rng(seed), 7, most_states=2)
    flat = Wiring((*[()] * 7, tuple(range(7))), (2,) * 8)
    nest, _ = first_groups(replace(task_for(net, flat), seed=seed))
    found, own = (
        {frozenset(each.tolist()) for each in wiring.below}
        for wiring in (wired(nest, flat, 2), net.wiring)
    )
    assert found == own


@pytest.mark.parametrize("seed", range(3))
def test_the_cases_show_every_state_that_one_row_could_hide(seed):
    """Each rival moves one row of the lowest node to a new state, which differs in one place."""
    rng, wiring = np.random.default_rng(seed), Wiring((*[()] * 4, (0, 1), (4, 2), (5, 3)), (3,) * 7)
    h, g, y = (rng.permutation(np.arange(9) % 3).reshape(3, 3) for _ in range(3))
    net = BayesNet.of(wiring, [np.eye(3)[table.ravel()] for table in (h, g, y)])
    settings = all_states([3] * 4)
    a, b, c, d = settings.T
    chosen = untried_cases(net, wiring.hidden, settings[:0], settings)
    assert len(chosen) < 81
    for row_a, row_b, sibling, state in product(range(3), repeat=4):
        own = g[h[a, b], c]
        rival = np.where((a == row_a) & (b == row_b) & (c == sibling), state, own)
        differs = y[rival, d] != y[own, d]
        assert differs[chosen].any() == differs.any()
