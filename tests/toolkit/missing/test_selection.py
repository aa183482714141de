"""Points to draw with, rows to hold out, and choices on those."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hiddenwood.missing.expected.correction import best_blend
from hiddenwood.missing.expected.losses import Targets
from hiddenwood.missing.sampling import fixed_hypercube, latin_hypercubes
from hiddenwood.missing.selection import first_minimum, hold_out


@pytest.mark.parametrize("n_draws", [6, 32, 128])
def test_a_hypercube_has_one_point_in_every_stratum_of_every_dimension(n_draws):
    random = latin_hypercubes(5, 3, n_draws, np.random.default_rng(0))
    for points in (random, fixed_hypercube(5, n_draws)):
        assert (np.sort(np.ceil(points * n_draws)) == np.arange(1, n_draws + 1)).all()


def test_the_fixed_hypercubes_dimensions_are_nearly_uncorrelated():
    correlations = np.corrcoef(fixed_hypercube(10, 128)[:, 0]) - np.eye(10)
    assert np.abs(correlations).max() < 0.07  # By chance, the largest would be about 0.2.


def test_holding_out_leaves_every_class_to_train_on():
    classes = np.array([0] * 18 + [1, 2])
    for seed in range(20):
        kept, held = hold_out(20, 0.5, np.random.default_rng(seed), classes)
        assert_array_equal(np.sort([*kept, *held]), np.arange(20))
        assert (len(held), set(classes[kept])) == (10, {0, 1, 2})


def test_early_stopping_tries_nothing_past_the_first_rise():
    candidates = iter([5, 3, 4, 1])
    assert first_minimum(candidates, np.atleast_1d) == 3
    assert list(candidates) == [1]


def test_a_blend_has_the_true_weights_or_else_changes_nothing():
    rng = np.random.default_rng(0)
    candidates, noise = rng.normal(size=(2000, 1, 3)), rng.normal(0, 0.3, (2000, 1))
    for weights in ([0.2, 0.5, 0.3], [1, 0, 0]):
        targets = Targets(candidates @ weights + noise, np.ones(2000), are_classes=False)
        assert_allclose(best_blend(candidates, targets, np.arange(2000)), weights)
