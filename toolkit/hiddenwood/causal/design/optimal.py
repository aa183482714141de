"""Choosing the trials that most reduce the variance of the predictions: Bayesian I-optimal design.

Under the Laplace approximation, the parameters have a covariance Σ, and the mean variance of the
predictions at the served settings is trace(A Σ). Here A is called `interest`. Each trial shrinks Σ
by its Fisher information, and trials are picked greedily by how much they lower that trace.

The *served* settings are a sample of those on which the model is to predict well. Trials come from
a pool of candidates. To *cross* two settings is to take the inputs below one node from the second,
and the rest from the first.
"""

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.design.candidates import POOL, crossed, runnable
from hiddenwood.causal.fit.information import information, information_vectors, jacobian
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.settings import matching

# This share of trials is left to chance, since a design that trusts a wrong fit never finds out.
_RANDOM_SHARE = 0.3


def choose_trials(
    laplace: Laplace,
    served: Ints,
    pending: Ints,
    excluded: Ints,
    n_trials: int,
    rng: np.random.Generator,
) -> Ints:
    """The settings to try, (trials, inputs). There are none if all candidates are `excluded`.

    The `pending` trials have no outcome yet, but their information counts.
    """
    mode, wiring = laplace.mode, laplace.mode.wiring
    pool = runnable(wiring, served, excluded, POOL, rng)
    if not len(pool):
        return pool
    by_chance = runnable(wiring, served, excluded, rng.binomial(n_trials, _RANDOM_SHARE), rng)
    awaited = np.concatenate([pending[~matching(pending, excluded)], by_chance])
    one_each = Observations(awaited, np.ones((len(awaited), 1)))
    covariance = np.linalg.inv(laplace.precision + information(mode, one_each))
    crosses = crossed(wiring, served, served, len(served), rng)
    interest = _interest(laplace, np.concatenate([served, crosses]))
    vectors = information_vectors(mode, pool)
    chosen = pool[greedy_picks(vectors, covariance, interest, n_trials - len(by_chance))]
    return rng.permutation(np.concatenate([by_chance, chosen]))


def greedy_picks(vectors: Floats, covariance: Floats, interest: Floats, n_picks: int) -> Ints:
    """The candidates that lower trace(A Σ) most, one after another. One may be picked again.

    `vectors` is (candidates, questions, parameters). A candidate has one vector fewer than the
    target has states, and their outer products sum to its Fisher information.

    By the Sherman-Morrison formula, a vector v lowers the trace by vᵀΣAΣv / (1 + vᵀΣv). Both parts
    of that ratio are kept up to date for all vectors, which is far cheaper than working them out.
    """
    n_candidates, n_questions, _ = vectors.shape
    flat, covariance = vectors.reshape(n_candidates * n_questions, -1), covariance.copy()
    moved = flat @ covariance
    numerators = (moved @ interest * moved).sum(axis=1)
    denominators = 1 + (moved * flat).sum(axis=1)
    picks = np.empty(n_picks, dtype=np.intp)
    for pick in range(n_picks):
        gains = (numerators / denominators).reshape(n_candidates, -1).sum(axis=1)
        picks[pick] = best = gains.argmax()
        for row in range(best * n_questions, (best + 1) * n_questions):
            # The covariance loses the outer product of this direction.
            direction = covariance @ flat[row] / np.sqrt(denominators[row])
            weighted = interest @ direction
            overlaps, cross_terms = flat @ direction, flat @ (covariance @ weighted)
            numerators += overlaps * (overlaps * (direction @ weighted) - 2 * cross_terms)
            denominators -= overlaps**2
            covariance -= np.outer(direction, direction)
    return picks


def _interest(laplace: Laplace, served: Ints) -> Floats:
    """The matrix A, (parameters, parameters).

    The error is a mean of standard deviations and not of variances, so the most uncertain
    settings get less weight.
    """
    deviations = laplace.deviations(served).mean(axis=1)
    weights = (deviations + deviations.mean() + 1e-12) ** -0.5
    _, derivatives = jacobian(laplace.mode, served)
    flat = (derivatives * np.sqrt(weights)[:, None, None]).reshape(-1, derivatives.shape[2])
    return np.asarray(flat.T @ flat / len(served))
