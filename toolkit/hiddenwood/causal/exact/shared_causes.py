"""Learning a wiring in which some causes are shared.

Interpolation needs a tree. So the target's function is learned on a tree that is derived from the
wiring, whose hidden nodes are *groups* of inputs. Each has a *cut*: some nodes of the wiring that
carry all its effect on the target, and so bound its number of states.

The function then answers for free at a large *pool* of settings, and the wiring's own tables are
fitted to those answers. Where the two models differ, one of them is wrong, so the oracle is asked
there. If it refutes the function, the work is repeated.
"""

from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation
from hiddenwood.causal.exact.answers import few_distinct
from hiddenwood.causal.exact.derived_tree import derive
from hiddenwood.causal.exact.interpolation.search import interpolate
from hiddenwood.causal.exact.interpolation.verification import N_CHECKS
from hiddenwood.causal.exact.result import Result, assess
from hiddenwood.causal.exact.tables.least_squares import fit_tables
from hiddenwood.causal.exact.tables.maximum_likelihood import best_function
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.fit.gauss_newton import FULL_EFFORT, Effort
from hiddenwood.causal.model.settings import natural_settings, uniform_settings

# The tree of a dense wiring can have nearly as many table rows as there are settings.
DEFAULT_BUDGET = 100_000
_MOST_TURNS = 5  # Each turn fits all tables anew. This limit on effort was set by judgement.


def learn_with_shared_causes(task: Task, chained: Task, starts: list[BayesNet]) -> Result:
    """Learn a system whose wiring is no tree.

    `chained` is the task with wide gates as chains, and `starts` are guesses at its tables.
    """
    log = task.log
    log.default_budget(DEFAULT_BUDGET)
    derived = derive(chained.wiring, chained.open_nodes)
    on_tree = replace(task, wiring=derived.wiring, open_nodes=frozenset(), may_grow=frozenset())
    for turn in range(_MOST_TURNS):
        found = interpolate(on_tree, deterministic_bounds=derived.deterministic_bounds)
        function, fresh = best_function(chained, found)
        pool = _pool(chained)
        answers = as_distributions(function.predict(pool))
        # Later fits start from the last one, and get a fraction of the effort.
        net = fit_tables(chained, pool, answers, starts, Effort(FULL_EFFORT / (5 if turn else 1)))
        starts = [net]
        if log.was_cut or turn + 1 == _MOST_TURNS or task.misfit(function) > task.goal:
            break
        distances = total_variation(net.predict(pool), answers)
        worst_first = np.argsort(-distances, kind="stable")
        disputed = pool[worst_first[: np.sum(distances > task.goal)]]
        fresh = np.concatenate([fresh, log.ask_new(disputed, "check", N_CHECKS)])
        if task.misfit(function) <= task.goal:
            break

    # A group that needs more states than its cut allows casts doubt on the nodes of that cut.
    excess = {
        chained.wiring.owner[node]: gate.excess
        for group, gate in found.gates.items()
        if gate.excess
        for node in derived.cuts[group]
    }
    of_hidden = {node: size for node, size in excess.items() if node in task.wiring.hidden}
    return assess(
        task,
        function,
        BayesNet.of_chains(task.wiring, net.chains()),
        fresh,
        excess=of_hidden or excess,
        may_miss_states=few_distinct(log.answers),
    )


def _pool(task: Task) -> Ints:
    """Several settings a table row: varied ones, the answered ones, and their neighbours.

    The last two show the rare states that the interpolation has found.
    """
    wiring, rng = task.wiring, task.rng
    answered = np.vstack([task.usual, task.log.settings])
    n_rows = int(np.clip(4 * wiring.table_rows, 3000, 8000))
    around = rng.choice(answered, n_rows // 3)
    is_moved = rng.random(around.shape) < 1.5 / wiring.n_inputs
    parts = [
        uniform_settings(wiring, n_rows // 2, rng),
        natural_settings(wiring, task.usual, n_rows // 6, rng),
        rng.permutation(answered)[: n_rows // 3],
        np.where(is_moved, uniform_settings(wiring, len(around), rng), around),
    ]
    return rng.permutation(np.unique(np.concatenate(parts).astype(wiring.dtype), axis=0))
