"""The settings that an analysis puts to a network, and how many of them it can afford."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from hiddenwood.arrays import GAP, Floats, Ints, all_states
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.inference.elimination import elimination_plan
from hiddenwood.errors import InputError

_MOST_WORK = 2**29  # entries of tables and factors, over all rows, which take a few seconds
# The most settings that are listed in full. Past 32 inputs they are fewer, so as to bound memory.
_MOST_LISTED = 2**18
# A *tilt* is the share of the uniform distribution that is mixed into each input's prior. The first
# must be 0, since the weights are taken from it.
_TILTS = (0, 0, 0.01, 0.03, 0.1, 0.3, 1)
STARTS = 24  # A search for an extreme climbs from so many of the best draws.


def affordable_rows(net: BayesNet, *, with_gaps: bool = False) -> int:
    """How many settings the network can predict within `_MOST_WORK`.

    An uncertain shared cause needs variable elimination, which costs more. In settings `with_gaps`,
    a shared input may be uncertain too.
    """
    wiring = net.wiring
    work = sum(table.size + 8 for table in net.tables)
    if any(with_gaps or node >= wiring.n_inputs for node in wiring.shared):
        free = range(len(wiring.parents)) if with_gaps else wiring.gates
        try:
            work += 4 * elimination_plan(wiring, frozenset(free)).entries
        except InputError:
            return 0
    return _MOST_WORK // work


def n_draws(affordable: int) -> int:
    """A sample size from 200 to 20,000: a mean's standard error is 7% to 0.7% of the deviation."""
    if affordable < 200:
        raise TooLarge
    return min(affordable, 20_000)


def every_setting(n_states: Sequence[int], fixed: Ints, most: int) -> Ints:
    """All settings that fit the pattern `fixed`, in table order, if there are at most `most`."""
    counts = np.where(fixed == GAP, n_states, 1).tolist()
    if math.prod(counts) > min(most, _MOST_LISTED, 32 * _MOST_LISTED // len(counts)):
        raise TooLarge
    return (all_states(counts) + np.maximum(fixed, 0)).astype(np.int16)


def weighted_settings(
    priors: Sequence[Floats], n_rows: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Importance sampling: settings in which rare states are common, and their weights.

    Each row is drawn under one of the tilts. Its weight is its probability under the priors, over
    its mean probability under all tilts.
    """
    tilts = np.array(_TILTS)[:, None]
    chosen = rng.integers(len(tilts), size=n_rows)
    settings = np.empty((n_rows, len(priors)), dtype=np.int16)
    log_chances = np.zeros((len(tilts), n_rows))
    for node, prior in enumerate(priors):
        tilted = (1 - tilts) * prior + tilts / len(prior)
        passed = tilted.cumsum(axis=1)[chosen, :-1] <= rng.random((n_rows, 1))
        settings[:, node] = passed.sum(axis=1)
        with np.errstate(divide="ignore"):
            log_chances += np.log(tilted)[:, settings[:, node]]
    return settings, len(tilts) * np.exp(log_chances[0] - logsumexp(log_chances, axis=0))
