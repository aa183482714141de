"""Each method of analysis, against the table of all settings."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hiddenwood.arrays import GAP
from hiddenwood.causal.analysis import sampling
from hiddenwood.causal.analysis.response import Response
from tests.toolkit.causal.problems import SEEDS, every_setting, random_net


@given(SEEDS, st.booleans())
def test_the_mean_the_total_effects_and_the_best_setting_are_those_of_the_table(seed, has_diagram):
    net = random_net(rng := np.random.default_rng(seed), 5, shared=True)
    values = net.predict(every_setting(net))[:, 0].reshape(net.wiring.input_states)
    weights = reduce(np.multiply.outer, net.priors)
    mean = (weights * values).sum()
    within = [
        (weights * (values - np.average(values, axis, prior, keepdims=True)) ** 2).sum()
        for axis, prior in enumerate(net.priors)
    ]
    response = Response.of(net, 0) if has_diagram else Response(net, 0, None)
    assert response.mean == pytest.approx(mean)
    effects = within / (weights * (values - mean) ** 2).sum()
    assert_allclose(response.importance(rng).total_effects, effects, atol=1e-9)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "_MOST_LISTED", 0)
        best, is_proved = response.best(np.full(5, GAP), np.empty((0, 5), dtype=int), rng)
    assert is_proved
    assert values[tuple(best)] == pytest.approx(values.max())
