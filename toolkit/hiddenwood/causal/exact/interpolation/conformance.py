"""Settings that would show a state that a deterministic tree lacks.

Two rows of a hidden node's table get one state because no context has told them apart. If they
do differ, then for some states of the node's siblings they give its child different states. So each
row is tried with each combination of those, in contexts that tell the child's expected state from
each other one. This is Chow's W-method for automata ("Testing Software Design Modeled by
Finite-State Machines", 1978). Once every case is tried, no state of a single node can be missing.

If the groups are wrong, a state may be missing all the way up to the target. So each row is also
tried in each row of the target's table, wherever its node decides the outcome.

A *case* is one such test: a row of the node's table, with a row of its child's or the target's.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from hiddenwood.arrays import Bools, Ints
from hiddenwood.causal.bayes_net import BayesNet


def untried_cases(net: BayesNet, nodes: Iterable[int], answered: Ints, candidates: Ints) -> Ints:
    """Indices of a few `candidates` that try the nodes' cases which no `answered` setting tried.

    They are chosen by greedy set cover, the best first. In a large system, they are at most as many
    as the `answered` ones. Both arrays are (settings, inputs).
    """
    most = max(len(answered), 250)
    cases = _cases(net, nodes, np.concatenate([answered, candidates]))
    is_open = np.ones(cases.max(initial=0) + 1, dtype=bool)
    is_open[0] = False
    is_open[cases[: len(answered)]] = False
    cases, rows = cases[len(answered) :], np.arange(len(candidates))
    chosen: list[int] = []
    while len(chosen) < most:
        gains = is_open[cases].sum(axis=1)
        if not gains.any():
            break
        best = gains.argmax()
        chosen.append(rows[best])
        is_open[cases[best]] = False
        cases, rows = cases[gains > 0], rows[gains > 0]
    return np.array(chosen, dtype=int)


def _cases(net: BayesNet, nodes: Iterable[int], settings: Ints) -> Ints:
    """The cases that each setting tries, by number: (settings, columns). A 0 stands for none.

    Each node has a column for each state that its child might take instead, and one for the target.
    """
    wiring = net.wiring
    outputs = {node: net.tables[node].argmax(axis=1) for node in wiring.gates}

    def row_of(node: int, states: dict[int, Ints]) -> Ints:
        parents = [states[parent] for parent in wiring.parents[node]]
        return np.asarray(np.ravel_multi_index(parents, wiring.parent_states(node)))

    states, rows = dict(enumerate(settings.T)), {}
    for node in wiring.gates:
        rows[node] = row_of(node, states)
        states[node] = outputs[node][rows[node]]

    @cache
    def shows(node: int, rival: int) -> Bools:
        """Whether the outcome would change if the node were in the `rival` state."""
        changed = states | {node: np.full(len(settings), rival)}
        while node != wiring.target:
            node = wiring.child[node]
            changed[node] = outputs[node][row_of(node, changed)]
        return np.asarray(changed[node] != states[node])

    columns, n_cases = [np.zeros(len(settings), dtype=int)], 0
    for node in nodes:
        child = wiring.child[node]
        decides = np.any([shows(node, rival) for rival in range(wiring.n_states[node])], axis=0)
        tests = [(child, shows(child, rival)) for rival in range(wiring.n_states[child])]
        for above, applies in [*tests, (wiring.target, decides)]:
            both_rows = rows[node] * wiring.n_rows(above) + rows[above]
            kinds, kind = np.unique(both_rows, return_inverse=True)
            columns.append(np.where(applies, n_cases + 1 + kind, 0))
            n_cases += len(kinds)
    return np.column_stack(columns)
