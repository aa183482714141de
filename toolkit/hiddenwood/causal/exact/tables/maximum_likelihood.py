"""Fitting tables to a batch of exact answers by EM.

It starts a least-squares fit, and makes the most of the answers where the budget ended too soon.
"""

from functools import partial

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.accuracy import NOTICEABLE
from hiddenwood.causal.exact.interpolation.search import Interpolation
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.fit.em import EXACT_SMOOTHING, fit_em, random_tables
from hiddenwood.causal.fit.gauss_newton import FULL_EFFORT, Effort
from hiddenwood.causal.inference.counts import expected_counts
from hiddenwood.causal.inference.elimination import elimination_plan
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.errors import InputError

_STARTS = 3  # EM has local optima. This fit is only a fallback, so it gets few starts.


def best_function(task: Task, found: Interpolation) -> tuple[BayesNet, Ints]:
    """The interpolated model, or a better one if the budget ended; and its fresh settings."""
    function, fresh, log = found.function, found.fresh, task.log
    if function and not (log.was_cut and task.errors(function, log.settings).mean() > NOTICEABLE):
        return function, fresh
    held_out = fresh[: min(len(fresh) // 4 + 1, len(fresh) - 1)]
    best = fit_to_answers(task, held_out, function)
    return best, fresh if best is function else held_out


def fit_to_answers(task: Task, held_out: Ints, rival: BayesNet | None) -> BayesNet:
    """A fit to all answers but those `held_out`; or the `rival`, if that does better on them."""
    log, unused = task.log, {row.tobytes() for row in held_out}
    is_kept = np.array([row.tobytes() not in unused for row in log.settings], dtype=bool)
    data = Observations(log.settings[is_kept], log.answers[is_kept])
    fitted = em_tables(task.wiring, data, 150, Effort(4 * FULL_EFFORT), task.rng)
    judges = held_out if len(held_out) else log.settings
    return min(rival or fitted, fitted, key=lambda net: task.errors(net, judges).sum())


def em_tables(
    wiring: Wiring, data: Observations, most_steps: int, effort: Effort, rng: np.random.Generator
) -> BayesNet:
    """The best of a few EM fits. They take about a quarter of the effort that is left, at most.

    Where inference is out of reach, the result is a deterministic guess, which can at least be run.
    """
    rising = [_rising(wiring, node) for node in wiring.gates]
    if not is_within_reach(wiring):
        return BayesNet.of(wiring, rising).rounded()
    starts = random_tables(wiring, _STARTS, rng)
    for drawn, table in zip(starts, rising, strict=True):
        drawn[0] = 0.8 * table + 0.2 * drawn[0]
    cost = _STARTS * pass_cost(wiring, len(data.counts))
    n_steps = int(np.clip(effort.left / 4 / cost, 3, most_steps))
    effort.left -= n_steps * cost
    e_step = partial(expected_counts, wiring, data)
    fits = fit_em(e_step, starts, smoothing=EXACT_SMOOTHING, max_iter=n_steps)
    return BayesNet.of(wiring, fits.best())


def pass_cost(wiring: Wiring, n_rows: int) -> float:
    """The `Effort` of one forward and backward pass, or infinity if there is no exact inference.

    Effort is counted in the multiplications of a matrix product. Handling one entry of an array
    takes as long as about 100 of those.
    """
    try:
        plan = elimination_plan(wiring, frozenset(wiring.gates))
    except InputError:
        return np.inf
    return 100.0 * (n_rows + 100) * (wiring.table_rows + wiring.n_parameters + 2 * plan.entries)


def is_within_reach(wiring: Wiring) -> bool:
    """Whether a fit can afford some dozens of passes over a thousand settings."""
    return wiring.is_tree or 30 * pass_cost(wiring, 1000) < FULL_EFFORT


def _rising(wiring: Wiring, node: int) -> Floats:
    """The table of a node whose state rises with its parents' states, as many real ones do."""
    counts = wiring.parent_states(node)
    level = (all_states(counts) / np.maximum(np.array(counts) - 1, 1)).mean(axis=1)
    nearness = np.exp(-4 * np.square(level[:, None] - np.linspace(0, 1, wiring.n_states[node])))
    return np.asarray(nearness / nearness.sum(axis=1, keepdims=True))
