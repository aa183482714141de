"""FrugalExp: learning the tables of any given wiring.

A tree is learned by interpolation. With a wide gate or a shared cause that would be dear, so the
gates are first guessed to be Boolean. If that guess fails, a wide gate becomes a chain of narrow
ones, and a wiring with shared causes is learned by way of a tree.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import all_states
from hiddenwood.causal.bayes_net import LONGEST_TABLE, BayesNet
from hiddenwood.causal.exact.answers import all_certain, few_distinct
from hiddenwood.causal.exact.boolean.guess import guess_gates
from hiddenwood.causal.exact.interpolation.nodes import Gate
from hiddenwood.causal.exact.interpolation.search import Interpolation, interpolate
from hiddenwood.causal.exact.result import Result, assess
from hiddenwood.causal.exact.shared_causes import learn_with_shared_causes
from hiddenwood.causal.exact.tables.change_of_basis import valid_tables
from hiddenwood.causal.exact.tables.maximum_likelihood import best_function
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import neighbourhood
from hiddenwood.causal.model.wiring import Wiring

# A gate's table is simply asked for if it has no more parents than this, or no more rows.
NARROW, SHORT_TABLE = 6, 256
_SAVING = 50  # A gate whose chain is not so many times shorter than its table is irregular.


def frugal_exp(task: Task) -> Result:
    """Learn the task's tables, by the cheapest method that suits its wiring."""
    wiring = task.wiring
    task.log.ask(task.examples, "example")
    if wiring.is_tree and not _wide_gates(wiring):
        return _concluded(task, task, interpolate(task))
    guess, stands = guess_gates(task)
    if guess and (stands or guess.out_of_budget):
        return guess
    if wiring.is_tree:
        return _learn_with_wide_gates(task)
    # Tables are fitted here and not asked for, so longer ones can be afforded.
    chained = _chained(task, _wide_gates(wiring, 2 * SHORT_TABLE), open_helpers=True)
    return learn_with_shared_causes(task, chained, [guess.net] if guess else [])


def smallest_wiring(wiring: Wiring) -> Wiring:
    """The smallest model that FrugalExp builds: binary hidden nodes, and wide gates as chains."""
    counts = [
        min(2, count) if n in wiring.hidden else count for n, count in enumerate(wiring.n_states)
    ]
    return wiring.with_states(counts).chained(_wide_gates(wiring))


def _wide_gates(wiring: Wiring, most_rows: int = SHORT_TABLE) -> set[int]:
    """The gates with many parents and more than `most_rows`, or too many rows to ask them all."""
    return {
        node
        for node in wiring.gates
        if len(wiring.parents[node]) > 2
        and wiring.n_rows(node)
        > (most_rows if len(wiring.parents[node]) > NARROW else LONGEST_TABLE)
    }


def _chained(task: Task, wide: Collection[int], *, open_helpers: bool) -> Task:
    """The task with the `wide` gates as chains, whose helpers have two states or any number."""
    wiring = task.wiring.chained(wide)
    owned = frozenset(node for node in wiring.gates if wiring.owner[node] in task.open_nodes)
    open_nodes = owned | wiring.helpers if open_helpers else owned - wiring.helpers
    may_grow = frozenset(node for node in wiring.gates if wiring.owner[node] in task.may_grow)
    return replace(task, wiring=wiring, open_nodes=open_nodes, may_grow=may_grow - wiring.helpers)


def _learn_with_wide_gates(task: Task) -> Result:
    """Try chains of two states, as a noisy-OR needs; then of any number; then whole tables.

    A gate is *irregular* if its learned chain is not much shorter than its whole table. Such a gate
    is learned again as a whole table, since only that shows for sure what it does in each row.
    """
    wiring, log = task.wiring, task.log
    if not len(task.examples):  # Interpolation starts with these, and they show what is certain.
        log.ask_new(neighbourhood(wiring, task.usual), "table")
    if not all_certain(log.answers):
        chained = _chained(task, _wide_gates(wiring), open_helpers=False)
        found = interpolate(chained)
        # Where a gate is nearly certain, a slight misfit may be all that shows of a large one.
        if log.was_cut or (found.function and task.misfit(found.function) <= task.rare_goal):
            return _concluded(task, chained, found)
    wide = _wide_gates(wiring, LONGEST_TABLE)
    while True:
        chained = _chained(task, wide, open_helpers=True)
        found, n_rows = interpolate(chained), Counter[int]()
        for node, gate in found.gates.items():
            n_rows[chained.wiring.owner[node]] += len(gate.table)
        irregular = {node for node in wide if wiring.n_rows(node) <= _SAVING * n_rows[node]}
        if log.was_cut or not irregular:
            is_doubtful = bool(wide) and few_distinct(log.answers)
            return replace(_concluded(task, chained, found), may_miss_states=is_doubtful)
        wide -= irregular


def _concluded(task: Task, chained: Task, found: Interpolation) -> Result:
    """The result of an interpolation in the task's tree, some of whose gates were `chained`."""
    function, fresh = best_function(chained, found)
    function = BayesNet.of_chains(task.wiring, function.chains())
    owner, joined = chained.wiring.owner, function.wiring
    gates = {owner[n]: gate for n, gate in found.gates.items() if n not in chained.wiring.helpers}
    bounds = {n: gates[joined.owner[n]].bound for n in joined.hidden if n not in joined.helpers}
    # Valid tables need follow the function no more closely than it follows the answers.
    imprecision = min(max(1e-9, 10 * task.tolerance), task.rare_goal)
    slack = max(imprecision, task.misfit(function))
    unreached = {
        owner[node]: _rows_unreached(chained, node, gate)
        for node, gate in found.gates.items()
        if owner.count(owner[node]) == 1
    }
    return assess(
        task,
        function,
        valid_tables(function, bounds, slack, task.rng),
        fresh,
        unreached={node: count for node, count in unreached.items() if count},
        never_showed=[n for n in task.wiring.hidden if len(gates[n].pivots) == 1 < gates[n].bound],
        excess={owner[node]: gate.excess for node, gate in found.gates.items() if gate.excess},
    )


def _rows_unreached(task: Task, node: int, gate: Gate) -> int:
    """How many rows of a declared table were never asked in a context that shows the node."""
    parents = zip(task.wiring.parents[node], gate.counts, strict=True)
    n_declared = math.prod(
        n if p in task.open_nodes else task.wiring.n_states[p] for p, n in parents
    )
    rows = all_states(gate.counts)
    asked = [~task.log.is_new(gate.settings(rows, context)) for context in gate.contexts]
    return n_declared - int(np.any(asked, axis=0).sum())
