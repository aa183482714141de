"""The fits and the sampler, against finite differences, quadrature and known optima."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import softmax

from hiddenwood.arrays import GAP
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit import hmc
from hiddenwood.causal.fit.em import fit_em, random_tables
from hiddenwood.causal.fit.gauss_newton import FULL_EFFORT, Effort, minimise
from hiddenwood.causal.fit.information import contrasts, information, jacobian, parameter_slices
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.fit.mode import CONCENTRATION, fit_mode
from hiddenwood.causal.fit.posterior import sample_posterior
from hiddenwood.causal.fit.table_prior import TablePrior
from hiddenwood.causal.inference.counts import expected_counts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from tests.toolkit.causal.problems import SEEDS, every_setting, random_net

ONE_GATE = Wiring(((), (0,)), (2, 2))


def moved(net, step):
    """The network after a step in its logits."""
    tables = [
        softmax(np.log(t) + step[part].reshape(len(t), -1) @ contrasts(t.shape[1]).T, axis=1)
        for t, part in zip(net.gate_tables, parameter_slices(net.wiring), strict=True)
    ]
    return BayesNet.of(net.wiring, tables).with_priors(net.priors)


@given(SEEDS)
def test_the_jacobian_matches_finite_differences_and_gives_the_fisher_information(seed):
    net = random_net(rng := np.random.default_rng(seed), 5, shared=seed % 3 > 0)
    settings = rng.integers(GAP, net.wiring.input_states, (12, 5))
    step = 1e-5 * rng.normal(size=net.wiring.n_parameters)
    predicted, slopes = jacobian(net, settings)
    change = moved(net, step).predict(settings) - moved(net, -step).predict(settings)
    assert_allclose(slopes @ step, change / 2, atol=1e-12)
    by_definition = (slopes.mT @ (slopes / predicted[..., None])).sum(axis=0)
    assert_allclose(information(net, Observations(settings, predicted)), by_definition, atol=1e-11)


@given(SEEDS)
def test_em_uses_one_row_of_every_table_for_each_outcome_and_never_loses_likelihood(seed):
    net = random_net(rng := np.random.default_rng(seed), 5, shared=seed % 3 > 0)
    settings = rng.choice(every_setting(net), 12)
    data = Observations(settings, rng.multinomial(3, net.predict(settings)) * 1.0)
    e_step, starts = partial(expected_counts, net.wiring, data), random_tables(net.wiring, 2, rng)
    first = e_step(starts)
    assert_allclose([counts.sum(axis=(1, 2)) for counts in first.tables], 36)
    scores = [fit_em(e_step, starts, smoothing=0, max_iter=n).scores for n in (1, 4, 12)]
    assert (np.diff(scores, axis=0) >= 0).all()
    assert (scores[-1] > first.scores).all()


def test_without_hidden_nodes_the_mode_and_its_interval_are_those_of_a_beta_posterior():
    counts = np.array([[300.0, 100], [50, 450]])
    trials = Observations(np.array([[0], [1]]), counts)
    mode = fit_mode(ONE_GATE, trials, None, np.random.default_rng(0))
    off, on = (counts + CONCENTRATION).T
    assert_allclose(mode.tables[-1][:, 1], on / (on + off), rtol=1e-5)
    bounds = np.array(Laplace.at(mode, trials).interval(trials.settings, 0.9))[..., 1]
    assert_allclose(bounds, stats.beta(on, off).interval(0.9), atol=2e-3)


def test_with_many_trials_the_sampled_interval_is_that_of_a_beta_posterior():
    rng, counts = np.random.default_rng(0), np.array([[3000.0, 1000], [1500, 3500]])
    trials = Observations(np.array([[0], [1]]), counts)
    mode = fit_mode(ONE_GATE, trials, None, rng)
    posterior = sample_posterior(mode, trials, [1, 1], trials.settings, rng)
    bounds = posterior.interval(trials.settings, 0.9)[..., 1]
    assert_allclose(bounds, stats.beta(*counts.T[::-1]).interval(0.9), atol=3e-3)


@given(SEEDS)
def test_the_samplers_gradient_is_that_of_its_density(seed):
    net = random_net(rng := np.random.default_rng(seed), shared=True)
    prior = TablePrior(net.wiring, [1] * len(net.tables))
    position = prior.parameters(net.gate_tables)[None]
    counts = rng.random(prior.entries(position).shape)
    hyper = prior.gibbs_step(position, prior.initial(1), np.ones(1, dtype=bool), rng)

    def log_density(at):
        return (counts * np.log(prior.entries(at))).sum() + prior.log_density(at, hyper)[0][0]

    step = 1e-6 * rng.normal(size=position.shape)
    gradient = prior.likelihood_gradient(position, counts) + prior.log_density(position, hyper)[1]
    change = log_density(position + step) - log_density(position - step)
    assert change == pytest.approx(2 * (gradient * step).sum(), rel=1e-5)


def test_hamiltonian_steps_reach_the_product_of_two_gaussians():
    """The steps are so long that the draws would be too wide without the test of acceptance."""
    rng, precision = np.random.default_rng(0), np.array([[3.0, 1], [1, 2]])

    def likelihood(at):
        return -((at - 1) @ precision * (at - 1)).sum(axis=1) / 2, -(at - 1) @ precision

    def prior(at):
        return -(at**2).sum(axis=1) / 2, -at

    root, start = np.array([[0.6, 0], [-0.1, 0.6]]), np.zeros((4000, 2))
    metric = hmc.Metric(lambda vectors: vectors @ root.T, lambda vectors: vectors @ root)
    state = hmc.State(start, *likelihood(start))
    for _ in range(30):
        state, _ = hmc.step(state, likelihood, prior, metric, np.ones(4000), 3, rng)
    covariance = np.linalg.inv(precision + np.eye(2))
    assert_allclose(state.position.mean(axis=0), covariance @ precision.sum(axis=1), atol=0.03)
    assert_allclose(np.cov(state.position.T), covariance, atol=0.025)


@pytest.mark.parametrize("matrix", [np.array, sparse.csr_array])
def test_gauss_newton_finds_the_minimum_of_rosenbrocks_function(matrix):
    def residuals(at):
        return np.array([10 * (at[1] - at[0] ** 2), 1 - at[0]])

    def linearise(at):
        return matrix(np.array([[-20 * at[0], 10], [-1, 0]])), residuals(at), lambda by: at + by

    def cost(at):
        return (residuals(at) ** 2).sum()

    assert_allclose(minimise(np.array([-1.2, 1]), cost, linearise, 1e-20, Effort(FULL_EFFORT)), 1)
