"""Conformal scores and intervals, on errors whose distribution is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hiddenwood.missing.expected.conformal import Calibration, MaskedErrors, with_more_gaps
from hiddenwood.missing.expected.error_scale import FittedScale

Z_90 = 1.645  # half of the width of a standard normal distribution's 90% interval


def masked(gaps, errors, spread=0.0, predictions=None):
    """One mask, under which every row has these gaps."""
    predictions = np.zeros(len(errors)) if predictions is None else predictions
    spreads = np.full((1, len(errors)), spread)
    gaps = np.tile(np.array(gaps, bool), (1, len(errors), 1))
    return MaskedErrors(gaps, predictions[None], errors[None], errors[None], spreads)


def stacked(*masks):
    return MaskedErrors(
        *map(np.concatenate, zip(*(vars(each).values() for each in masks), strict=True))
    )


def test_a_new_score_is_within_the_bound_as_often_as_the_level_says():
    """Of 20 scores, each is the new one in turn."""
    errors, gaps = np.arange(1.0, 21), np.array([[False], [True]])

    def bounds(others, level):
        whole, out = masked([0], others), masked([1], others**2)
        calibration = Calibration.of(
            np.zeros(1), whole, gaps[1:], out, np.ones(whole.errors.shape[1])
        )
        return calibration.half_widths(np.zeros(2), gaps, np.zeros(2), level)

    for level in (0.5, 0.9, 0.95):
        found = np.array([bounds(np.delete(errors, at), level) for at in range(20)])
        assert (errors[:, None] ** [1, 2] <= found).mean(axis=0).tolist() == [level, level]


def test_the_excess_is_the_variance_that_the_spread_leaves_out():
    """The noise is 1. Each gap has a spread of 2, but the second really adds a variance of 9."""
    normal = np.random.default_rng(0).normal(size=(3, 20_000))
    whole = masked([0, 0], normal[0])
    out = stacked(masked([1, 0], normal[1] * 5**0.5, 2), masked([0, 1], normal[2] * 10**0.5, 2))
    calibration = Calibration.of(
        np.zeros(1), whole, np.eye(2, dtype=bool), out, np.ones(whole.errors.shape[1])
    )
    assert calibration.noise == pytest.approx(1, abs=0.02)
    assert_allclose(calibration.excess, [0, 5], atol=0.4)
    gaps, spreads = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool), np.array([0, 2, 2, 8**0.5])
    found = calibration.half_widths(np.zeros(4), gaps, spreads, 0.9)
    assert_allclose(found, Z_90 * np.sqrt([1, 5, 10, 14]), rtol=0.04)


def test_the_error_scale_follows_errors_that_grow_with_the_prediction():
    rng = np.random.default_rng(0)
    predictions, noise = rng.uniform(1, 9, 5000), rng.normal(size=5000)
    curve = FittedScale.of(predictions, noise * predictions).curve
    assert_allclose(curve(np.array([2.5, 5, 7.5])), [0.5, 1, 1.5], rtol=0.12)
    assert_allclose(FittedScale.of(predictions, noise).curve(predictions), 1, rtol=0.15)


def test_more_gaps_keep_a_rows_own():
    rng = np.random.default_rng(0)
    gaps = rng.random((200, 6)) < 0.4
    more = with_more_gaps(gaps, 3, rng)
    assert more[gaps].all()
    assert_array_equal(more.sum(axis=1), np.maximum(gaps.sum(axis=1), 3))
