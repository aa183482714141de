"""Total effects in a network whose response cannot be held whole: by inference, or by sampling."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.analysis.settings import neighbours, weighted_settings
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.errors import InputError

_MOST_WORK = 2**28  # entries of all products, for all inputs together
_ROUNDING = 1e-13


def exact_effects(tree: BayesNet, state: int, mean: float) -> Floats:
    """The product of two copies of the response is the response of two copies of the network.

    The copies share every input but one, whose two states are weighted by its covariance matrix.
    In a last row they share all, which gives the variance.
    """
    wiring, priors = tree.wiring, tree.priors
    centred = np.eye(wiring.n_states[-1])[None, state] - mean
    scopes: list[tuple[Hashable, ...]] = [((0, n), (1, n)) for n in range(wiring.n_inputs)]
    tables = []
    for copy in (0, 1):
        for node in wiring.gates:
            scopes.append(tuple((copy, each) for each in (*wiring.parents[node], node)))
            tables.append(tree.tables[node].reshape(1, *wiring.parent_states(node), -1))
        scopes.append(((copy, wiring.target),))
        tables.append(centred)
    sizes: dict[Hashable, int] = {(c, n): k for c in (0, 1) for n, k in enumerate(wiring.n_states)}
    try:
        plan = contraction.plan(scopes, sizes)
    except InputError:
        raise TooLarge from None
    work = sum(math.prod(sizes[each] for each in step.scope) for step in plan.steps)
    if work * (wiring.n_inputs + 1) > _MOST_WORK:
        raise TooLarge
    found = []
    for part in batches(wiring.n_inputs + 1, 2**23 // work):
        rows = np.arange(part.start, part.stop)[:, None, None]
        inputs = [np.diag(p) - (rows == node) * np.outer(p, p) for node, p in enumerate(priors)]
        product, log_scale = contraction.contract(plan, [*inputs, *tables])
        found.append(product * np.exp(log_scale))
    *variances, variance = np.concatenate(found)
    if variance <= _ROUNDING * min(mean, 1 - mean) ** 2:
        return np.zeros(wiring.n_inputs)
    return np.asarray(np.clip(np.array(variances) / variance, 0, 1))


def sampled_effects(
    tree: BayesNet, state: int, mean: float, n_draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The effects and their standard errors. At each draw, every input takes all its states.

    The variance comes from the same neighbours, since they show a rare state far more often.
    """
    priors = tree.priors
    settings, weights = weighted_settings(priors, n_draws, rng)
    parts, wholes = np.empty((2, n_draws, len(priors)))
    for rows in batches(n_draws, 2**22 // (len(priors) * sum(map(len, priors)))):
        for node, values in enumerate(_by_state(tree, state, settings[rows])):
            own = values @ priors[node]
            parts[rows, node] = np.square(values - own[:, None]) @ priors[node]
            wholes[rows, node] = parts[rows, node] + np.square(own - mean)
    parts, wholes = parts * weights[:, None], wholes.mean(axis=1) * weights
    if wholes.mean() <= (_ROUNDING * mean) ** 2:
        return np.zeros(len(priors)), np.zeros(len(priors))
    effects = parts.mean(axis=0) / wholes.mean()
    errors = (parts - effects * wholes[:, None]).std(axis=0, ddof=1) / wholes.mean()
    return np.minimum(effects, 1), errors / math.sqrt(n_draws)


def _by_state(tree: BayesNet, state: int, settings: Ints) -> Sequence[Floats]:
    """For each input, the response (settings, states) with it moved to each of its states."""
    n_states = [len(prior) for prior in tree.priors]
    values = tree.predict(neighbours(settings, n_states))[:, state].reshape(len(settings), -1)
    return np.split(values, np.cumsum(n_states)[:-1], axis=1)
