"""One step of Hamiltonian Monte Carlo, for several chains at once.

See Neal, "MCMC using Hamiltonian dynamics" (2011). The likelihood is kept apart from the prior,
so that a caller may change the prior between steps without evaluating the likelihood again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Floats

# From positions (chains, parameters) to log-densities (chains,) and their gradients.
LogDensity: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class State:
    """Where each chain is, with what the next step needs to know there."""

    position: Floats  # (chains, parameters)
    log_likelihood: Floats  # (chains,)
    gradient: Floats  # of the log-likelihood


@dataclass(frozen=True)
class Metric:
    """A matrix L, for which L Lᵀ is near the posterior's covariance, given by its products."""

    times: Callable[[Floats], Floats]  # L v, for each row v
    transposed_times: Callable[[Floats], Floats]


def step(
    state: State,
    likelihood: LogDensity,
    prior: LogDensity,
    metric: Metric,
    step_sizes: Floats,
    n_leaps: int,
    rng: np.random.Generator,
) -> tuple[State, Floats]:
    """The next state, and the probability with which each chain's proposal was accepted."""
    momentum = rng.normal(size=state.position.shape)
    log_prior, prior_gradient = prior(state.position)
    start_energy = (momentum**2).sum(axis=1) / 2 - state.log_likelihood - log_prior
    # A step size that varies keeps a trajectory from coming back to its start every time.
    sizes = (step_sizes * rng.uniform(0.5, 1.5, len(step_sizes)))[:, None]

    # The leapfrog integrator takes half a step of the momentum at either end.
    proposal = state
    for leap in range(n_leaps):
        force = metric.transposed_times(proposal.gradient + prior_gradient)
        momentum = momentum + sizes * (1 if leap else 0.5) * force
        position = proposal.position + sizes * metric.times(momentum)
        proposal = State(position, *likelihood(position))
        log_prior, prior_gradient = prior(position)
    momentum = momentum + sizes / 2 * metric.transposed_times(proposal.gradient + prior_gradient)

    energy = (momentum**2).sum(axis=1) / 2 - proposal.log_likelihood - log_prior
    acceptance: Floats = np.exp(np.minimum(np.nan_to_num(start_energy - energy, nan=-np.inf), 0))
    moves = rng.random(len(acceptance)) < acceptance
    return State(
        np.where(moves[:, None], proposal.position, state.position),
        np.where(moves, proposal.log_likelihood, state.log_likelihood),
        np.where(moves[:, None], proposal.gradient, state.gradient),
    ), acceptance
