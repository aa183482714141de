"""Any wiring as a binary tree over its inputs, whose nodes have as many states as they need.

Each node of the tree is a *group* of inputs. All that a group does to the target passes through any
*cut*: a set of nodes that parts it from the other inputs and the target. So the group needs no more
states than the smallest cut has combinations. That cut is found as a maximum flow, and groups are
merged greedily so as to keep their cuts small.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from hiddenwood.causal.model.wiring import Wiring

MOST_STATES = 256  # Two groups of so many states make 65,536 rows, most of the default budget.
_FEW_GROUPS = 40  # With more, only groups that feed a common gate may be merged, to save time.

Group: TypeAlias = frozenset[int]


@dataclass(frozen=True)
class Derived:
    """The binary tree, with upper bounds on the numbers of states that its nodes need."""

    wiring: Wiring  # Its numbers of states are the bounds for answers that are probabilities.
    deterministic_bounds: list[int]  # for each node, the bound for answers that are certain
    cuts: dict[int, list[int]]  # for each of its hidden nodes, the nodes whose states bound it


def derive(wiring: Wiring, open_nodes: Collection[int]) -> Derived:
    """The tree with the fewest table entries, among those that a few greedy rules build."""

    def sizes(if_open: float) -> list[float]:
        return [if_open if n in open_nodes else count for n, count in enumerate(wiring.n_states)]

    # A node whose count is open likely has two or three states.
    bits = cache(_FlowNetwork(wiring, sizes(2.5)).bits)
    leanings = (0.0, 0.5, 1.0) if wiring.n_inputs <= _FEW_GROUPS else (0.5,)
    merges = min(
        (_merges(wiring, bits, leaning) for leaning in leanings),
        key=lambda pairs: sum(2 ** (bits(a) + bits(b) + bits(a | b)) for a, b in pairs),
    )
    n_inputs, most = wiring.n_inputs, sizes(MOST_STATES)
    groups = [frozenset([node]) for node in range(n_inputs)] + [a | b for a, b in merges]
    parents = [tuple(map(groups.index, pair)) for pair in merges] or [(0,)]
    hidden = groups[n_inputs:-1]
    cuts = [*map(_FlowNetwork(wiring, most).smallest_cut, hidden)]

    def bounds(cuts: Sequence[Collection[int]]) -> list[int]:
        counts = (min(MOST_STATES, math.prod(int(most[node]) for node in cut)) for cut in cuts)
        return [*wiring.input_states, *counts, wiring.n_states[-1]]

    tree = Wiring((*wiring.parents[:n_inputs], *parents), tuple(bounds(cuts)))
    # A cut bounds the rank, where one state may be a mix of others. With certain answers states are
    # not mixed, so the bound is the number of combinations of the nodes that the group decides.
    frontiers = [_frontier(wiring, group) for group in hidden]
    return Derived(tree, bounds(frontiers), dict(enumerate(cuts, n_inputs)))


def _merges(
    wiring: Wiring, bits: Callable[[Group], float], leaning: float
) -> list[tuple[Group, Group]]:
    """The pairs of groups that are merged, in order, from single inputs up to all of them.

    `bits` gives the base-2 logarithm of a group's number of states. Each step takes the pair with
    the fewest bits in its union, less `leaning` times the bits of its two parts.
    """
    groups, merges = [frozenset([node]) for node in range(wiring.n_inputs)], []

    @cache
    def feeds(group: Group) -> set[int]:
        return {child for node in _frontier(wiring, group) for child in wiring.children[node]}

    def cost(pair: tuple[Group, Group]) -> tuple[float, float]:
        parts = bits(pair[0]) + bits(pair[1])
        return round(bits(pair[0] | pair[1]) - leaning * parts, 2), parts

    while len(groups) > 1:
        are_few = len(groups) <= _FEW_GROUPS
        pairs = ((a, b) for a, b in combinations(groups, 2) if are_few or feeds(a) & feeds(b))
        best = min(pairs, key=cost)
        merges.append(best)
        groups = [*(group for group in groups if group not in best), best[0] | best[1]]
    return merges


def _frontier(wiring: Wiring, group: Group) -> list[int]:
    """The nodes that the group's inputs alone decide, and that act on some other node."""
    decided = {n for n, below in enumerate(wiring.below) if group.issuperset(below.tolist())}
    return [node for node in decided if not decided.issuperset(wiring.children[node])]


class _FlowNetwork:
    """A graph in which the minimum cut between source and sink is a group's smallest cut.

    Each node of the wiring has three vertices: an entry, an exit, and its table. Only the edge from
    entry to exit can be cut, at the logarithm of the node's number of states. A table joins its
    node to that node's parents, in both directions.
    """

    _PER_BIT, _UNCUTTABLE = 1000, 10**7  # scipy takes only whole numbers as capacities.

    def __init__(self, wiring: Wiring, sizes: list[float]) -> None:
        self._size = size = len(sizes)
        self._n_inputs, self._source, self._sink = wiring.n_inputs, 3 * size, 3 * size + 1
        # Node n has its entry at vertex n, its exit at n + size, and its table at n + 2 * size.
        fixed = [(wiring.target + size, self._sink)]
        for gate in wiring.gates:
            for node in (*wiring.parents[gate], gate):
                fixed += [(node + size, gate + 2 * size), (gate + 2 * size, node)]
        for node in range(wiring.n_inputs):
            fixed += [(self._source, node), (node + size, self._sink)]
        edges = {(n, n + size): round(self._PER_BIT * math.log2(k)) for n, k in enumerate(sizes)}
        edges |= dict.fromkeys(fixed, self._UNCUTTABLE)
        capacities, places = np.array([*edges.values()], np.int32), np.array([*edges], np.int32).T
        self._graph = sparse.csr_array((capacities, places), (self._sink + 1,) * 2)

    def bits(self, group: Group) -> float:
        """The logarithm of the number of combinations that the smallest cut has."""
        return float(self._flow(group).flow_value / self._PER_BIT)

    def smallest_cut(self, group: Group) -> list[int]:
        """The nodes whose entry the source reaches in the residual graph, but not their exit."""
        flow = self._flow(group).flow
        spare = sparse.csr_array((self._graph - flow) > 0)
        reached = set(breadth_first_order(spare, self._source, return_predecessors=False))
        return [n for n in range(self._size) if n in reached and n + self._size not in reached]

    def _flow(self, group: Group) -> Any:
        """The group's inputs are joined to the source, and the other inputs to the sink."""
        inputs, row_starts = np.arange(self._n_inputs), self._graph.indptr
        inside = np.isin(inputs, list(group))
        self._graph.data[row_starts[self._source] + inputs] = inside * self._UNCUTTABLE
        # The sink has the highest number, so the edge to it is the last in an exit's row.
        self._graph.data[row_starts[self._size + inputs + 1] - 1] = ~inside * self._UNCUTTABLE
        return maximum_flow(self._graph, self._source, self._sink)
