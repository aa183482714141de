"""The compiled conditioning of Gaussian mixtures, against the textbook formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

from hiddenwood.missing.density.dependence import MOST_TOGETHER, Links
from hiddenwood.missing.density.gaussian_em import fit_gaussians, standard_normal
from tests.references import random_gaussians

CASES = given(st.integers(0, 2**32 - 1), st.integers(1, 11), st.integers(1, 6))


def conditioned(gaussians, row):
    """Each component's joint chance with the observed values, and the whole row's moments in it."""
    gaps, found = np.isnan(row), []
    for weight, mean, covariance in zip(
        gaussians.weights, gaussians.means, gaussians.covariances, strict=True
    ):
        observed = covariance[np.ix_(~gaps, ~gaps)]
        slopes = np.linalg.solve(observed, covariance[~gaps])
        density = 1 if gaps.all() else multivariate_normal.pdf(row[~gaps], mean[~gaps], observed)
        spread = covariance - covariance[:, ~gaps] @ slopes
        found.append((weight * density, mean + (row - mean)[~gaps] @ slopes, spread))
    return map(np.array, zip(*found, strict=True))


@CASES
def test_the_posterior_and_the_moments_follow_the_formulas(seed, n_components, n_columns):
    gaussians, rows = random_gaussians(seed, n_components, n_columns)
    posterior, scores = gaussians.posterior(rows)
    counts = sums = products = 0
    for row, own, score in zip(rows, posterior, scores, strict=True):
        joint, means, spreads = conditioned(gaussians, row)
        assert score == pytest.approx(np.log(joint.sum()))
        assert_allclose(own, joint / joint.sum(), atol=1e-10)
        moves = means - gaussians.means
        counts, sums = counts + own, sums + own[:, None] * moves
        products = products + own[:, None, None] * (spreads + moves[:, None] * moves[..., None])
    for found, wanted in zip(gaussians.moments(rows), (counts, sums, products), strict=True):
        assert_allclose(found, wanted, atol=1e-8)


@CASES
def test_one_columns_conditional_follows_the_formulas(seed, n_components, n_columns):
    gaussians, rows = random_gaussians(seed, n_components, n_columns)
    column = seed % n_columns
    rows[:, column] = np.nan
    for row, *found in zip(rows, *gaussians.conditional(rows, column), strict=True):
        joint, means, spreads = conditioned(gaussians, row)
        wanted = joint / joint.sum(), means[:, column], np.sqrt(spreads[:, column, column])
        assert_allclose(found, wanted, atol=1e-8)


@CASES
def test_the_chain_rule_gives_the_joint_density(seed, n_components, n_columns):
    gaussians, rows = random_gaussians(seed, n_components, n_columns)
    chained = np.nanprod(norm.pdf(rows[..., None], *gaussians.one_by_one(rows)), axis=1)
    assert_allclose(np.log(chained @ gaussians.weights), gaussians.posterior(rows)[1], atol=1e-8)


def test_em_undoes_the_bias_of_gaps_that_depend_on_another_column():
    covariance = [[1, 0.8], [0.8, 1]]
    rows = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20_000)
    rows[rows[:, 0] > 0.5, 1] = np.nan
    fitted = fit_gaussians(standard_normal(2), lambda each: each.moments(rows), 0, 100)
    assert np.nanmean(rows[:, 1]) < -0.3
    assert_allclose(fitted.means[0], 0, atol=0.03)
    assert_allclose(fitted.covariances[0], covariance, atol=0.04)


def clusters(scores):
    variables = np.arange(scores.shape[1])
    return [each.tolist() for each in Links.of(scores, 0 * variables).clusters(variables)]


def test_independent_columns_are_seldom_linked():
    tables = (np.random.default_rng(seed).normal(size=(200, 30)) for seed in range(100))
    assert sum(bool(clusters(scores)) for scores in tables) <= 4


def test_a_correlation_and_a_square_are_links():
    scores = np.random.default_rng(0).normal(size=(300, 8))
    scores[:, 1] += scores[:, 0]
    scores[:, 5] = scores[:, 3] ** 2
    assert sorted(clusters(scores)) == [[0, 1], [3, 5]]


def test_a_large_cluster_is_cut_and_leaves_no_column_out():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 1)) * rng.uniform(1, 3, 400) + rng.normal(size=(300, 400))
    found = clusters(scores)
    assert max(map(len, found)) == MOST_TOGETHER
    assert sum(map(len, found)) == 400
