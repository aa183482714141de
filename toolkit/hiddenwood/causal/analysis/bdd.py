"""Deterministic networks as binary decision diagrams, built by OxiDD.

An input of k states takes k - 1 variables, and is in the state of the first that is false. The size
of a diagram depends on the order of its variables, so a few orders are tried.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import and_, getitem
from typing import Any, TypeAlias

import numpy as np
from oxidd.bdd import BDDFunction, BDDManager
from oxidd.util import DDMemoryError

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.analysis.diagram import Diagram, TooLarge
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.wiring import Wiring

ByState: TypeAlias = dict[int, BDDFunction]  # when a node is in each state that it can take

_UNCERTAIN = -1  # It stands in place of a state, for a table row that has chances.
# These limits keep a diagram within a few seconds and a few hundred MB.
_CAPACITIES = (2**17, 2**22)  # nodes made on the way. Every order is first tried with little room.
_MOST_NODES, _MOST_EDGES, _MOST_VARIABLES, _MOST_STEPS = 2**19, 2**25, 10_000, 2**21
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
        """The same function with one level for each input, which no path skips."""
        nodes, variables, highs, lows = flattened(self.root)
        current, levels, variable, room = np.array([len(nodes) - 1]), [], 0, _MOST_EDGES
        for node in self.order:
            room -= len(current) * self.n_states[node]
            if room < 0:
                raise TooLarge
            by_state = []
            for _ in range(self.n_states[node] - 1):
                reads = variables[current] == variable
                by_state.append(np.where(reads, lows[current], current))
                current = np.where(reads, highs[current], current)
                variable += 1
            current, places = np.unique([*by_state, current], return_inverse=True)
            levels.append(places.reshape(self.n_states[node], -1).T.astype(np.int32))
        return Diagram(self.order, levels, np.array([1.0 * nodes[at].valid() for at in current]))


def takes_state(net: BayesNet, state: int) -> Formula:
    """When the target is in `state`."""
    return _smallest([net], lambda states: states == (state,))


def differ(first: BayesNet, second: BayesNet) -> Formula:
    """When two networks with the same inputs give their targets different states."""
    return _smallest([first, second], lambda states: states[0] != states[1])


def flattened(root: Any) -> tuple[list[Any], Ints, Ints, Ints]:
    """A diagram's nodes, children first; and each one's variable, high child and low child.

    The high child is taken where the variable is true. Children are indices into the nodes, and a
    leaf has the variable -1.
    """
    places: dict[Any, int] = {}
    rows: list[tuple[Any, ...]] = []
    stack = [(root, root.cofactors())]
    while stack:
        node, children = stack[-1]
        new = [child for child in children or () if child not in places]
        if new:
            stack.append((new[0], new[0].cofactors()))
            continue
        places[stack.pop()[0]] = len(rows)
        rows.append((node.node_var(), *map(places.get, children)) if children else (-1, 0, 0))
    variables, highs, lows = np.array(rows).T
    return list(places), variables, highs, lows


def _smallest(nets: Sequence[BayesNet], holds: Callable[[tuple[int, ...]], bool]) -> Formula:
    """The formula for when the states of the networks' targets meet a condition."""
    n_states = nets[0].wiring.input_states
    if sum(n_states) - len(n_states) > _MOST_VARIABLES:
        raise TooLarge
    for capacity in _CAPACITIES:
        by_size: dict[int, Formula] = {}
        for order in _orders(nets[0].wiring):
            with suppress(TooLarge, DDMemoryError):
                builder = _Builder(order, n_states, capacity)
                targets, root = [*map(builder.target, nets)], builder.manager.false()
                for states in filter(holds, product(*targets)):
                    root |= reduce(and_, map(getitem, targets, states))
                by_size.setdefault(root.node_count(), Formula(root, order, n_states))
                if min(by_size) <= _MOST_NODES // 128:  # It is small enough to look no further.
                    break
        if by_size and min(by_size) <= _MOST_NODES:
            return by_size[min(by_size)]
    raise TooLarge


def _orders(wiring: Wiring) -> Iterator[list[int]]:
    """Three orders of the inputs, each by a depth-first search from the target.

    They take the small branches first, the large ones first, and the branches in the given order.
    """
    sizes = [1.0] * wiring.n_inputs
    for node in wiring.gates:
        sizes.append(min(1e300, sum(sizes[parent] for parent in wiring.parents[node])))
    for sign in (1, -1, 0):
        seen: dict[int, None] = {}
        stack = [*range(wiring.n_inputs), wiring.target]
        while stack:
            node = stack.pop()
            if node not in seen:
                seen[node] = None
                stack += sorted(wiring.parents[node], key=lambda each: sign * sizes[each])[::-1]
        yield [node for node in seen if node < wiring.n_inputs]


class _Builder:
    """Works out, from the inputs up, when each node is in each of its states."""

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

    def target(self, net: BayesNet) -> ByState:
        wiring, nodes = net.wiring, list(self._inputs)
        for node in wiring.gates:
            states = _certain_states(net.tables[node]).reshape(wiring.parent_states(node))
            nodes.append(self._gate(states, [nodes[each] for each in wiring.parents[node]], {}))
            if _UNCERTAIN in nodes[node]:
                raise NotDeterministic(node)
        return nodes[-1]

    def _gate(self, states: Ints, parents: list[ByState], known: dict[bytes, ByState]) -> ByState:
        """When a gate is in each state, by Shannon's expansion on its first parent.

        `states` has an axis for each parent. `known` caches the parts of it that were expanded.
        """
        if states.min() == states.max():
            return {int(states.min()): self.manager.true()}
        key = bytes([states.ndim]) + states.tobytes()
        if key not in known:
            found = known[key] = {}
            for value, when in parents[0].items():
                for state, rest in self._gate(states[value], parents[1:], known).items():
                    case = when & rest
                    if case.satisfiable():
                        found[state] = found[state] | case if state in found else case
                    self._steps += 1
                    n_nodes = self.manager.approx_num_inner_nodes()
                    if n_nodes > self._capacity or self._steps > _MOST_STEPS:
                        raise TooLarge
        return known[key]


def _certain_states(table: Floats) -> Ints:
    is_certain = np.count_nonzero(table, axis=1) == 1
    return np.where(is_certain, table.argmax(axis=1), _UNCERTAIN).astype(np.int16)
