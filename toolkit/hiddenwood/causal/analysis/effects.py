"""Sobol's total effects, in a network whose response cannot be held whole.

An input's total effect is the variance of the response over that input alone, averaged over the
other inputs, as a share of the response's whole variance. The *response* is the probability of the
target's `state` as a function of the setting, and `mean` is its mean under the inputs' priors.
"""

import math
from collections.abc import Hashable

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import Floats, batches, split_by
from hiddenwood.causal.analysis.diagram import ROUNDING, TooLarge
from hiddenwood.causal.analysis.sampling import affordable_rows, n_draws, weighted_settings
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.inference.passes import ENTRIES_A_BATCH
from hiddenwood.causal.model.settings import with_each_state
from hiddenwood.errors import InputError

_MOST_WORK = 2**28  # entries of all products, for all inputs together, which take a few seconds


def exact_effects(net: BayesNet, state: int, mean: float) -> Floats:
    """The effects by variable elimination, in two copies of the network.

    A variance is the mean of a product of two responses. To get an input's, the copies share all
    other inputs, and its own two states are weighted by its covariance matrix. With all inputs
    shared, the result is the whole variance.
    """
    wiring, priors = net.wiring, net.priors
    centred = np.eye(wiring.n_states[-1])[None, state] - mean
    scopes: list[tuple[Hashable, ...]] = [((0, n), (1, n)) for n in range(wiring.n_inputs)]
    tables = []
    for copy in (0, 1):
        for node in wiring.gates:
            scopes.append(tuple((copy, each) for each in (*wiring.parents[node], node)))
            tables.append(net.by_parents(node)[None])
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

    # There is a row for each input, and a last one in which all are shared.
    found = []
    for part in batches(wiring.n_inputs + 1, 4 * ENTRIES_A_BATCH // work):
        rows = np.arange(part.start, part.stop)[:, None, None]
        inputs = [np.diag(p) - (rows == node) * np.outer(p, p) for node, p in enumerate(priors)]
        product, log_scale = contraction.contract(plan, [*inputs, *tables])
        found.append(product * np.exp(log_scale))
    *variances, whole = np.concatenate(found)
    if whole <= ROUNDING * min(mean, 1 - mean) ** 2:
        return np.zeros(wiring.n_inputs)
    return np.asarray(np.clip(np.array(variances) / whole, 0, 1))


def sampled_effects(
    net: BayesNet, state: int, mean: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The effects and their standard errors. At each draw, every input takes all its states.

    The whole variance comes from the same settings, since they show a rare state far more often.
    """
    priors, n_states = net.priors, net.wiring.input_states
    size = n_draws(4 * affordable_rows(net) // sum(n_states))
    settings, weights = weighted_settings(priors, size, rng)
    within, around_mean = np.empty((2, size, len(priors)))
    for rows in batches(size, 2 * ENTRIES_A_BATCH // (len(priors) * sum(n_states))):
        values = net.predict(with_each_state(settings[rows], n_states))[:, state]
        by_input = split_by(values.reshape(-1, sum(n_states)), n_states, axis=1)
        for node, by_state in enumerate(by_input):
            local_mean = by_state @ priors[node]
            within[rows, node] = np.square(by_state - local_mean[:, None]) @ priors[node]
            around_mean[rows, node] = within[rows, node] + np.square(local_mean - mean)
    parts, wholes = within * weights[:, None], around_mean.mean(axis=1) * weights
    if wholes.mean() <= (ROUNDING * mean) ** 2:
        return np.zeros(len(priors)), np.zeros(len(priors))
    effects = parts.mean(axis=0) / wholes.mean()
    # This is the delta method's error for a ratio of means.
    errors = (parts - effects * wholes[:, None]).std(axis=0, ddof=1) / wholes.mean()
    return np.minimum(effects, 1), errors / math.sqrt(size)
