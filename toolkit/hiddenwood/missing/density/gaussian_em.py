"""Expectation-maximisation for mixtures of Gaussians on incomplete rows.

The method is that of Ghahramani and Jordan, "Supervised Learning from Incomplete Data via an EM
Approach" (1994). `Gaussians.moments` is the E-step, and this file has the M-step and the starts.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.missing.density.gaussians import Gaussians, Moments

# The least variance of a normal score in any direction. It keeps the covariance of an exact copy
# invertible, and blurs the copy by about one of a column's 512 quantiles.
_FLOOR = 3e-4
# Each component's covariance is pulled toward the average one by this many rows for each column.
_PRIOR_ROWS_A_COLUMN = 0.5


def maximised(last: Gaussians, moments: Moments, shrinkage: float) -> Gaussians:
    """EM's M-step, from the `moments` about the means of `last`."""
    counts = moments.counts + 1e-3
    moves = moments.sums / counts[:, None]
    scatter = moments.products - counts[:, None, None] * moves[:, :, None] * moves[:, None]
    prior = _PRIOR_ROWS_A_COLUMN * moves.shape[1]
    average = scatter.sum(axis=0) / counts.sum()
    covariances = (scatter + prior * average) / (counts + prior)[:, None, None]
    covariances += _FLOOR * np.eye(moves.shape[1])
    return shrunk(Gaussians(counts / counts.sum(), last.means + moves, covariances), shrinkage)


def shrunk(gaussians: Gaussians, shrinkage: float | Floats) -> Gaussians:
    """With each correlation moved toward 0 by the share `shrinkage`, a number or a matrix."""
    kept = np.where(np.eye(gaussians.means.shape[1]), 1, 1 - np.asarray(shrinkage))
    return Gaussians(gaussians.weights, gaussians.means, gaussians.covariances * kept)


def fit_gaussians(
    start: Gaussians, moments: Callable[[Gaussians], Moments], shrinkage: float, most_steps: int
) -> Gaussians:
    """Run EM until the covariances settle. `moments` is the E-step over all training rows."""
    gaussians = start
    for _ in range(most_steps):
        last, gaussians = gaussians, maximised(gaussians, moments(gaussians), shrinkage)
        if np.abs(gaussians.covariances - last.covariances).max() < _FLOOR / 3:
            break
    return gaussians


def standard_normal(n_columns: int) -> Gaussians:
    return Gaussians(np.ones(1), np.zeros((1, n_columns)), np.eye(n_columns)[None])


def random_start(scores: Floats, n_components: int, rng: np.random.Generator) -> Gaussians:
    """A narrow Gaussian around each of some random rows."""
    seeds = scores[np.resize(rng.permutation(len(scores)), n_components)]
    covariances = np.tile(np.eye(scores.shape[1]) / 4, (n_components, 1, 1))
    return Gaussians(np.full(n_components, 1 / n_components), np.nan_to_num(seeds), covariances)


def start_at(single: Gaussians, scores: Floats, subsets: Bools) -> Gaussians:
    """The `single` Gaussian, and a copy of it around each of the `subsets` (subsets, rows)."""
    filled = np.where(np.isnan(scores), single.means, scores)
    means = np.vstack([single.means, subsets @ filled / subsets.sum(axis=1, keepdims=True)])
    weights = np.append(1, subsets.mean(axis=1))
    return Gaussians(
        weights / weights.sum(), means, np.repeat(single.covariances, len(means), axis=0)
    )


def pooled(members: Sequence[Gaussians]) -> Gaussians:
    """The average of mixtures, as one."""
    return Gaussians(
        np.concatenate([member.weights for member in members]) / len(members),
        np.concatenate([member.means for member in members]),
        np.concatenate([member.covariances for member in members]),
    )
