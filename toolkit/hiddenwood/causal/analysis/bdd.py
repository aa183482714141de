"""Deterministic networks as binary decision diagrams, built by OxiDD.

An input of k states takes k - 1 variables, and is in the state of the first that is false.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np
from oxidd.bdd import BDDFunction, BDDManager
from oxidd.util import DDMemoryError

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.analysis.diagram import Diagram, TooLarge
from hiddenwood.causal.bayes_net import BayesNet

ByState: TypeAlias = dict[int, BDDFunction]  # when a node is in each state that it can take

_UNCERTAIN = -1  # in place of a state, for a row that has chances
_CAPACITIES = (2**17, 2**22)  # nodes made on the way. Each order is tried with little room first
_MOST_NODES, _FEW_NODES, _MOST_EDGES = 2**19, 2**12, 2**25
_MOST_VARIABLES, _MOST_STEPS = 10_000, 2**21
# By default each manager reserves a stack of 1 GiB, and a few of them pass a cap on memory.
os.environ.setdefault("OXIDD_STACK_SIZE", str(2**25))


class NotDeterministic(Exception):
    """Some setting leaves this node to chance."""

    def __init__(self, node: int) -> None:
        self.node = node


@dataclass(frozen=True)
class Formula:
    """A yes-or-no function of the inputs, whose variables stand in this `order`."""

    root: BDDFunction
    order: Sequence[int]
    n_states: Sequence[int]  # by input

    def layered(self) -> Diagram:
        nodes, variables, highs, lows = flattened(self.root)
        current, levels, variable, room = np.array([len(nodes) - 1]), [], 0, _MOST_EDGES
        for node in self.order:
            if (room := room - len(current) * self.n_states[node]) < 0:
                raise TooLarge
            by_state = []
            for _ in range(self.n_states[node] - 1):
                reads, variable = variables[current] == variable, variable + 1
                by_state.append(np.where(reads, lows[current], current))
                current = np.where(reads, highs[current], current)
            current, places = np.unique([*by_state, current], return_inverse=True)
            levels.append(places.reshape(self.n_states[node], -1).T.astype(np.int32))
        return Diagram(self.order, levels, np.array([1.0 * nodes[at].valid() for at in current]))


def takes_state(tree: BayesNet, state: int) -> Formula:
    """When the target is in `state`."""
    return _built([tree], lambda targets: [targets[0][each] for each in {state} & {*targets[0]}])


def differ(first: BayesNet, second: BayesNet) -> Formula:
    """When two networks with the same inputs give their targets different states."""
    return _built(
        [first, second],
        lambda targets: [
            one & other
            for a, one in targets[0].items()
            for b, other in targets[1].items()
            if a != b
        ],
    )


def flattened(root: Any) -> tuple[list[Any], Ints, Ints, Ints]:
    """The nodes, children first; and each one's variable and children. A leaf has variable -1."""
    places: dict[Any, int] = {}
    rows: list[tuple[Any, ...]] = []
    stack = [(root, root.cofactors())]
    while stack:
        node, children = stack[-1]
        if children and (new := [each for each in children if each not in places]):
            stack.append((new[0], new[0].cofactors()))
            continue
        places[stack.pop()[0]] = len(rows)
        rows.append((node.node_var(), *map(places.get, children)) if children else (-1, 0, 0))
    variables, highs, lows = np.array(rows).T
    return list(places), variables, highs, lows


def _built(
    trees: Sequence[BayesNet], cases: Callable[[list[ByState]], list[BDDFunction]]
) -> Formula:
    """The smallest diagram that any of a few orders gives, for any of the targets' `cases`."""
    wiring = trees[0].wiring
    n_states = wiring.n_states[: wiring.n_inputs]
    if sum(n_states) - len(n_states) > _MOST_VARIABLES:
        raise TooLarge
    for capacity in _CAPACITIES:
        found = []
        for order in _orders(trees[0]):
            with suppress(TooLarge, DDMemoryError):
                builder = _Builder(order, n_states, capacity)
                root = reduce(or_, cases([*map(builder.target, trees)]), builder.manager.false())
                if (size := root.node_count()) <= _MOST_NODES:
                    found.append((size, Formula(root, order, n_states)))
                if size <= _FEW_NODES:
                    break
        if found:
            return min(found, key=lambda each: each[0])[1]
    raise TooLarge


def _orders(tree: BayesNet) -> Iterator[list[int]]:
    """Depth first from the target: small branches first, large ones first, and as they stand."""
    wiring = tree.wiring
    sizes = [1.0] * wiring.n_inputs
    for node in wiring.gates:
        sizes.append(min(1e300, sum(sizes[parent] for parent in wiring.parents[node])))
    for sign in (1, -1, 0):
        seen: dict[int, None] = {}
        stack = [*range(wiring.n_inputs), wiring.target]
        while stack:
            if (node := stack.pop()) not in seen:
                seen[node] = None
                stack += sorted(wiring.parents[node], key=lambda each: sign * sizes[each])[::-1]
        yield [node for node in seen if node < wiring.n_inputs]


class _Builder:
    def __init__(self, order: Sequence[int], n_states: Sequence[int], capacity: int) -> None:
        # With room to spare the manager never collects garbage, so a run repeats.
        self.manager = BDDManager(capacity + capacity // 4, capacity // 2, 1)
        self._capacity, self._steps = capacity, 0
        self._inputs: list[ByState] = [{} for _ in order]
        variables = iter(self.manager.add_vars(sum(n_states) - len(n_states)))
        for node in order:
            rest, last = self.manager.true(), n_states[node] - 1
            for state in range(last):
                variable = self.manager.var(next(variables))
                self._inputs[node][state], rest = rest & ~variable, rest & variable
            self._inputs[node][last] = rest

    def target(self, tree: BayesNet) -> ByState:
        wiring, nodes = tree.wiring, list(self._inputs)
        for node in wiring.gates:
            states = _certain_states(tree.tables[node]).reshape(wiring.parent_states(node))
            nodes.append(self._gate(states, [nodes[each] for each in wiring.parents[node]], {}))
            if _UNCERTAIN in nodes[node]:
                raise NotDeterministic(node)
        return nodes[-1]

    def _gate(self, states: Ints, parents: list[ByState], known: dict[bytes, ByState]) -> ByState:
        """Shannon's expansion of a table, in which equal parts are expanded once."""
        if states.min() == states.max():
            return {int(states.min()): self.manager.true()}
        if (found := known.get(key := bytes([states.ndim]) + states.tobytes())) is None:
            found = known[key] = {}
            for value, when in parents[0].items():
                for state, rest in self._gate(states[value], parents[1:], known).items():
                    if (case := when & rest).satisfiable():
                        found[state] = found[state] | case if state in found else case
                    self._steps += 1
                    n_nodes = self.manager.approx_num_inner_nodes()
                    if n_nodes > self._capacity or self._steps > _MOST_STEPS:
                        raise TooLarge
        return found


def _certain_states(table: Floats) -> Ints:
    is_certain = np.count_nonzero(table, axis=1) == 1
    return np.where(is_certain, table.argmax(axis=1), _UNCERTAIN).astype(np.int16)
