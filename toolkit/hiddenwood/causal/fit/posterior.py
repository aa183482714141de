"""A study's posterior over the tables, under the hierarchical prior of `table_prior.py`.

Steps of Hamiltonian Monte Carlo on the tables alternate with Gibbs steps on the prior's
hyperparameters. One of those is the *trend*: how much all gates rise with their parents. Half of
the chains learn it, and half hold it at 0. An interval covers both, so it widens only where the
trials leave that choice open.

`directions` has 1 for each node whose states are named from low to high, and 0 for the reverse.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.fit import hmc
from hiddenwood.causal.fit.draws import Draws, central_interval
from hiddenwood.causal.fit.em import fit_em
from hiddenwood.causal.fit.information import information
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.fit.table_prior import TablePrior
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.orientation import oriented

_HAS_TREND = np.array([True, True, False, False])  # by chain
_WARM_UP = 50  # So many first steps tune the step sizes and the metric, and are dropped.
_ALL_LEAPS = 1000  # The steps that are kept take so many leapfrog steps in all.
_ACCEPTANCE = 0.7  # Step sizes are tuned to this rate. In theory, 0.65 is best.
_MOST_LEAPS = 10  # leapfrog steps in one trajectory
_REACH = 2.0  # A trajectory aims to cover so many standard deviations.
_MOST_DENSE = 1000  # With more parameters, a dense metric costs more than the likelihood does.
_SETTINGS_FOR_THE_MEAN = 1500


@dataclass(frozen=True)
class Posterior:
    net: BayesNet  # the one network that is nearest to the posterior mean
    draws: Draws
    # It is given only if the chains barely moved, as past a million trials. Intervals then cover
    # its intervals too.
    laplace: Laplace | None

    def bounds(self, drawn: Floats, level: float) -> Floats:
        """From any quantity (chains, draws, ...) to its lower and upper bounds (2, ...)."""
        halves = drawn[_HAS_TREND], drawn[~_HAS_TREND]
        return hull([central_interval(half, level) for half in halves])

    def halves(self, n_draws: int) -> list[Draws]:
        """The chains with and without the trend, each thinned to about so many draws."""
        step = max(1, self.draws.tables[0].shape[1] // n_draws)
        return [
            replace(self.draws, tables=[table[chains, ::step] for table in self.draws.tables])
            for chains in (_HAS_TREND, ~_HAS_TREND)
        ]

    def interval(self, settings: Ints, level: float) -> Floats:
        """Bounds on the predictions of `net`: (2, rows, target states)."""
        parts = [self.bounds(part, level) for part in self.draws.predictions(settings)]
        covered = [np.concatenate(parts, axis=1), self.net.predict(settings)[None]]
        if self.laplace:
            covered.append(np.array(self.laplace.interval(settings, level)))
        return hull(covered)

    def table_bounds(
        self, directions: Sequence[int], measured: Sequence[int], level: float
    ) -> list[Floats]:
        """For each gate, (2, table rows, states). Each draw is first oriented, as `net` is."""
        drawn = [tables.copy() for tables in self.draws.tables]
        for place in np.ndindex(drawn[0].shape[:2]):
            net = BayesNet.of(self.net.wiring, [tables[place] for tables in drawn])
            turned = oriented(net, directions, measured).gate_tables
            for tables, table in zip(drawn, turned, strict=True):
                tables[place] = table
        return [self.bounds(tables, level) for tables in drawn]

    def expected_error(self, settings: Ints, net: BayesNet) -> float:
        """The expected mean total variation between the truth and a network."""
        drawn = np.concatenate([*self.draws.predictions(settings)], axis=2)
        error = float(total_variation(drawn, net.predict(settings)).mean())
        return max(error, self.laplace.expected_error(settings)) if self.laplace else error


def hull(intervals: Sequence[Floats]) -> Floats:
    """The narrowest interval (2, ...) that covers all of these."""
    ends = np.concatenate(intervals)
    return np.array([ends.min(axis=0), ends.max(axis=0)])


def sample_posterior(
    mode: BayesNet,
    trials: Observations,
    directions: Sequence[int],
    served: Ints,
    rng: np.random.Generator,
) -> Posterior:
    """Run the chains from near the `mode`, and find the one network that is nearest to their mean.

    Nearness is judged at the tried settings, and at the `served` ones, where predictions matter.
    """
    wiring, measured = mode.wiring, trials.measured(mode.wiring)
    count = CompiledCounts(wiring, trials)
    # The mode has entries near 0, from which a chain would take long to get away.
    milder = fit_em(count, [table[None] for table in mode.gate_tables], smoothing=0.5, max_iter=30)
    start = oriented(BayesNet.of(wiring, milder.best()), directions, measured)
    tables, step_sizes = _run_chains(TablePrior(wiring, directions), start, trials, count, rng)
    draws = Draws(wiring, tables, mode.priors)

    tried = trials.settings[:, : wiring.n_inputs]
    tried = rng.permutation(tried[(tried >= 0).all(axis=1)])
    net = draws.nearest_net(np.concatenate([served, tried])[:_SETTINGS_FOR_THE_MEAN])
    # A random walk of all the leaps then spans less than one standard deviation.
    barely_moved = np.median(step_sizes) * np.sqrt(_ALL_LEAPS) < 1
    laplace = Laplace.at(mode, trials) if barely_moved else None
    return Posterior(oriented(net, directions, measured), draws, laplace)


def _run_chains(
    prior: TablePrior,
    start: BayesNet,
    trials: Observations,
    count: CompiledCounts,
    rng: np.random.Generator,
) -> tuple[list[Floats], Floats]:
    """Each gate's draws (chains, draws, table rows, states), and each chain's step size."""

    def likelihood(position: Floats) -> tuple[Floats, Floats]:
        counts, log_likelihoods = count.flat(prior.entries(position))
        return log_likelihoods, prior.likelihood_gradient(position, counts)

    n_chains = len(_HAS_TREND)
    position = np.tile(prior.parameters(start.gate_tables), (n_chains, 1))
    state, hyper = hmc.State(position, *likelihood(position)), prior.initial(n_chains)
    step_sizes, kept = np.full(n_chains, 0.1), list[Floats]()
    turn, leaps_left = 0, _ALL_LEAPS
    while leaps_left > 0:
        if turn in (0, _WARM_UP // 5, _WARM_UP // 2):
            metric = _metric(prior, hyper.precisions.mean(axis=0), state.position, trials, count)
        n_leaps = int(np.clip(_REACH / np.median(step_sizes), 2, _MOST_LEAPS))
        log_prior = partial(prior.log_density, hyper=hyper)
        state, accepted = hmc.step(state, likelihood, log_prior, metric, step_sizes, n_leaps, rng)
        hyper = prior.gibbs_step(state.position, hyper, _HAS_TREND, rng)
        if turn < _WARM_UP:
            step_sizes *= np.exp((accepted - _ACCEPTANCE) * (1 - 0.8 * turn / _WARM_UP))
        else:
            kept.append(prior.entries(state.position))
            leaps_left -= n_leaps
        turn += 1
    tables = count.split(np.concatenate(np.stack(kept, axis=1)))
    return [table.reshape(n_chains, len(kept), *table.shape[1:]) for table in tables], step_sizes


def _metric(
    prior: TablePrior,
    precisions: Floats,
    positions: Floats,
    trials: Observations,
    count: CompiledCounts,
) -> hmc.Metric:
    """An estimate of the posterior's covariance, as the metric of Hamiltonian Monte Carlo.

    Its inverse is the prior's precision plus the Fisher information, averaged over the chains.
    """
    size, entries = positions.shape[1], prior.entries(positions)
    if size > _MOST_DENSE:
        times = prior.rough_root(count.flat(entries)[0].mean(axis=0), precisions)
        return hmc.Metric(times, times)
    precision = prior.times_precision(np.eye(size), precisions[None])
    for position, *tables in zip(positions, *count.split(entries), strict=True):
        net = BayesNet.of(prior.wiring, tables)
        precision += information(net, trials, prior.slopes(position)) / len(positions)
    eigenvalues, axes = np.linalg.eigh(precision)
    root = axes / np.sqrt(np.maximum(eigenvalues, precisions.min()))
    return hmc.Metric(lambda vectors: vectors @ root.T, lambda vectors: vectors @ root)
