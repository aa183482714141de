"""Any wiring as a binary tree over its inputs, whose nodes have as many states as they need.

What a group of inputs does to the target passes through any cut between it and the other inputs.
So the group needs no more states than the smallest such cut has.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from hiddenwood.causal.model.wiring import Wiring

MOST_STATES = 256
_UNIT, _UNCUTTABLE = 1000, 10**7  # capacities are whole numbers: thousandths of a bit
_LIKELY_STATES = 2.5  # of a node whose count is open
_FEW_INPUTS = 40  # up to here, any two groups may be merged

Group = frozenset[int]


@dataclass(frozen=True)
class Derived:
    wiring: Wiring  # its states are bounds, where answers are probabilities
    deterministic_bounds: list[int]
    cuts: dict[int, list[int]]  # for each of its hidden nodes, the nodes whose states bound it


class _Cuts:
    """Smallest sets of nodes that part a group of inputs from the others and from the target."""

    def __init__(self, wiring: Wiring, sizes: list[float]) -> None:
        # Flow enters a node at n and leaves it at n + size. A table joins all that it has.
        size, self._wiring, self._sizes = len(sizes), wiring, sizes
        self._source, self._sink = 3 * size, 3 * size + 1
        edges = {(n, n + size): round(_UNIT * math.log2(own)) for n, own in enumerate(sizes)}
        for gate in wiring.gates:
            for node in (*wiring.parents[gate], gate):
                edges[node + size, gate + 2 * size] = edges[gate + 2 * size, node] = _UNCUTTABLE
        for node in range(wiring.n_inputs):
            edges[self._source, node] = edges[node + size, self._sink] = _UNCUTTABLE
        edges[wiring.target + size, self._sink] = _UNCUTTABLE
        places = np.array(list(edges), dtype=np.int32).T
        self._graph = sparse.csr_array(
            (np.array([*edges.values()], np.int32), places), (3 * size + 2,) * 2
        )
        ends = self._graph.indptr
        self._from_source = ends[self._source] + np.arange(wiring.n_inputs)
        self._to_sink = ends[size + 1 : size + 1 + wiring.n_inputs] - 1  # each row's last entry

    def _flow(self, group: Group) -> Any:
        inside = np.isin(np.arange(self._wiring.n_inputs), list(group))
        self._graph.data[self._from_source] = inside * _UNCUTTABLE
        self._graph.data[self._to_sink] = ~inside * _UNCUTTABLE
        return maximum_flow(self._graph, self._source, self._sink)

    def bits(self, group: Group) -> float:
        return float(self._flow(group).flow_value / _UNIT)

    def nodes(self, group: Group) -> list[int]:
        flow = self._flow(group).flow
        left = sparse.csr_array((self._graph - flow) > 0)
        reached = set(breadth_first_order(left, self._source, return_predecessors=False).tolist())
        return [
            n
            for n in range(len(self._sizes))
            if n in reached and n + len(self._sizes) not in reached
        ]


def derive(wiring: Wiring, open_nodes: Collection[int]) -> Derived:
    def sizes(if_open: float) -> list[float]:
        return [if_open if n in open_nodes else own for n, own in enumerate(wiring.n_states)]

    bits = cache(_Cuts(wiring, sizes(_LIKELY_STATES)).bits)
    leanings = (0.0, 0.5, 1.0) if wiring.n_inputs <= _FEW_INPUTS else (0.5,)
    merges = min(
        (_merges(wiring, bits, leaning) for leaning in leanings),
        key=lambda own: sum(2 ** (bits(a) + bits(b) + bits(a | b)) for a, b in own),
    )
    most, n_inputs = sizes(MOST_STATES), wiring.n_inputs
    number = {frozenset([node]): node for node in range(n_inputs)}
    number |= {a | b: node for node, (a, b) in enumerate(merges, n_inputs)}
    parents: list[tuple[int, ...]] = [(number[a], number[b]) for a, b in merges] or [(0,)]
    finder, groups = _Cuts(wiring, most), [a | b for a, b in merges[:-1]]
    cuts = dict(enumerate(map(finder.nodes, groups), n_inputs))

    def bounds(each_cut: Collection[Collection[int]]) -> list[int]:
        hidden = (min(MOST_STATES, math.prod(int(most[node]) for node in cut)) for cut in each_cut)
        return [*wiring.n_states[:n_inputs], *hidden, wiring.n_states[-1]]

    derived = Wiring((*wiring.parents[:n_inputs], *parents), tuple(bounds(cuts.values())))
    # States that cannot be mixed are bounded only by what the group decides by itself.
    return Derived(derived, bounds([_frontier(wiring, group) for group in groups]), cuts)


def _merges(
    wiring: Wiring, bits: Callable[[Group], float], leaning: float
) -> list[tuple[Group, Group]]:
    """Greedily, by the cut of the union, less `leaning` times those of its parts."""
    groups, merges = [frozenset([node]) for node in range(wiring.n_inputs)], []

    @cache
    def feeds(group: Group) -> set[int]:
        return {child for node in _frontier(wiring, group) for child in wiring.children[node]}

    def cost(pair: tuple[Group, Group]) -> tuple[float, float]:
        parts = bits(pair[0]) + bits(pair[1])
        return round(bits(pair[0] | pair[1]) - leaning * parts, 2), parts

    while len(groups) > 1:
        pairs: Iterator[tuple[Group, Group]] = combinations(groups, 2)
        if len(groups) > _FEW_INPUTS:
            pairs = (pair for pair in pairs if feeds(pair[0]) & feeds(pair[1]))
        merges.append(best := min(pairs, key=cost))
        groups = [*(group for group in groups if group not in best), best[0] | best[1]]
    return merges


def _frontier(wiring: Wiring, group: Group) -> list[int]:
    """The nodes that the group's inputs alone decide, and that act on some other."""
    own = set(group)
    own.update(node for node in wiring.gates if group.issuperset(wiring.below[node].tolist()))
    return [node for node in own if not own.issuperset(wiring.children[node])]
