"""The choice of trials, against the criterion worked out anew for every candidate."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hiddenwood.causal.design.balanced import balanced
from hiddenwood.causal.design.optimal import greedy_picks
from hiddenwood.causal.model.wiring import Wiring
from tests.toolkit.causal.problems import SEEDS


@given(SEEDS)
def test_each_pick_lowers_the_mean_variance_most(seed):
    rng = np.random.default_rng(seed)
    vectors, served = rng.normal(size=(20, 1, 5)), rng.normal(size=(8, 5))
    precision, interest = np.eye(5), served.T @ served
    for pick in greedy_picks(vectors, np.eye(5), interest, 8):
        after = precision + vectors.mT @ vectors
        assert pick == np.trace(interest @ np.linalg.inv(after), axis1=1, axis2=2).argmin()
        precision = after[pick]


@given(SEEDS, st.sampled_from([(2, 2, 2, 2), (2, 3, 2), (3, 3, 4)]))
def test_a_first_plate_has_every_pair_of_states_equally_often_if_it_can(seed, n_states):
    wiring = Wiring((*[()] * len(n_states), tuple(range(len(n_states)))), (*n_states, 2))
    none = np.empty((0, len(n_states)), dtype=int)
    plate = balanced(wiring, int(np.prod(n_states)), none, none, np.random.default_rng(seed))
    for pair in combinations(range(len(n_states)), 2):
        _, counts = np.unique(plate[:, pair], axis=0, return_counts=True)
        assert set(counts) == {len(plate) // (n_states[pair[0]] * n_states[pair[1]])}
