"""Pairs of moves that are inferred, against the same pairs when asked."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hiddenwood.causal.exact.answers import AnswerLog, Transcript
from hiddenwood.causal.exact.grouping.interactions import Interactions
from hiddenwood.causal.model.settings import single_moves
from hiddenwood_experiments.causal.families import sensitive_tree
from tests import sweeps


@sweeps.examples(4)
@given(st.integers(0, 2**32 - 1))
def test_a_tree_gives_every_pair_from_half_of_them(seed):
    system = sensitive_tree(32, rng := np.random.default_rng(seed))
    log, base = AnswerLog(system.wiring, system.answer), rng.integers(2, size=32)
    moved, owners = single_moves(system.wiring, base, range(32))
    low, high = Interactions(Transcript(log), base, moved, owners, 1e-14, rng).scales()
    assert log.n_experiments < 32 * 31 / 4

    def chance(settings):
        return system.answer(settings.reshape(-1, 32))[:, 1].reshape(settings.shape[:-1])

    once, twice = chance(moved), chance(moved[:, None] ^ moved ^ base)
    scales = (twice - once) / (once - chance(base))[:, None] - 1
    assert ((low <= scales) & (scales <= high))[~np.eye(32, dtype=bool)].all()
