"""The wiring that a person would draw for a learned function. No experiment is needed for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.grouping.groups import Nest, states_of

_MOST_AXES, _MOST_ENTRIES, _PASSES = 8, 2**16, 6  # of a table that is regrouped at once
_A_NODES_WORTH = 0.01  # so that of two wirings with as many numbers, the finer is taken


@dataclass(frozen=True)
class Node:
    parents: "tuple[Node | int, ...]"
    table: Floats  # an axis for each parent, and then its own

    @property
    def n_states(self) -> int:
        return int(self.table.shape[-1])

    @property
    def hidden(self) -> "list[Node]":
        return [parent for parent in self.parents if isinstance(parent, Node)]

    @property
    def cost(self) -> float:
        """The free numbers in its table and in all below it."""
        return _cost(self.table.shape[:-1], self.n_states) + sum(e.cost for e in self.hidden)

    @property
    def nest(self) -> Nest:
        return tuple(p.nest if isinstance(p, Node) else p for p in self.parents)

    def absorbing(self, place: int) -> "Node":
        """With the parents of one of its parents in that one's stead, at the end."""
        parent = self.parents[place]
        assert isinstance(parent, Node)
        table = np.moveaxis(
            np.tensordot(self.table, parent.table, ([place], [-1])), len(self.parents) - 1, -1
        )
        return Node((*self.parents[:place], *self.parents[place + 1 :], *parent.parents), table)


class Tidier:
    """`noise` is how far a table's entry may be off; None if every one is 0 or 1."""

    def __init__(self, noise: float | None) -> None:
        self._noise = noise

    def tidied(self, tree: BayesNet) -> Node:
        """Without the inputs that do not matter, and regrouped wherever that saves numbers."""
        wiring = tree.wiring
        nodes: list[Node | int] = list(range(wiring.n_inputs))
        for gate in wiring.gates:
            table = tree.tables[gate].reshape(*wiring.parent_states(gate), -1)
            nodes.append(self._pruned(Node(tuple(nodes[p] for p in wiring.parents[gate]), table)))
        top = nodes[-1]
        assert isinstance(top, Node)
        for _ in range(_PASSES):
            before, top = top.cost, self._improved(top)
            if top.cost >= before:
                break
        return top

    def joined(self, node: Node) -> Node:
        """With each chain of one operator as one gate. Of a table, only its last axis is kept."""
        parents: list[Node | int] = []
        for place, parent in enumerate(node.parents):
            own = self.joined(parent) if isinstance(parent, Node) else parent
            parents += (
                own.parents if isinstance(own, Node) and self._associates(node, place) else [own]
            )
        return Node(tuple(parents), np.empty(node.n_states))

    def _associates(self, node: Node, place: int) -> bool:
        """Whether another grouping would do as well, so that this one means nothing."""
        parent = node.parents[place]
        assert isinstance(parent, Node)
        if (
            not len(node.parents) == len(parent.parents) == 2
            or node.table.size * parent.table.size > _MOST_ENTRIES
        ):
            return False
        table = node.absorbing(place).table
        counts = [self._split(table, [0, axis])[0].shape[-1] for axis in (1, 2)]
        return max(counts) <= parent.n_states <= max(2, *table.shape)

    def _pruned(self, node: Node) -> Node:
        for place in reversed(range(len(node.parents))):
            if np.ptp(node.table, axis=place).max() <= (self._noise or 0) * 1e-3:
                parents = (*node.parents[:place], *node.parents[place + 1 :])
                node = Node(parents, node.table.take(0, axis=place))
        for place in reversed(range(len(node.parents))):
            if (
                isinstance(p := node.parents[place], Node)
                and min(len(p.parents), len(node.parents)) < 2
            ):
                node = node.absorbing(place)
        return node

    def _improved(self, node: Node) -> Node:
        """From the inputs up. Hidden parents of two states each cannot be bettered."""
        parents = tuple(self._improved(p) if isinstance(p, Node) else p for p in node.parents)
        best = whole = Node(parents, node.table)
        if all(each.n_states == 2 for each in whole.hidden):
            return best
        while places := [p for p in range(len(whole.parents)) if _can_absorb(whole, p)]:
            whole = whole.absorbing(max(places, key=lambda place: whole.table.shape[place]))
        return min(best, self._regrouped(self._pruned(whole)), key=lambda each: round(each.cost, 6))

    def _regrouped(self, node: Node) -> Node:
        """The cheapest of all wirings over its parents."""
        axes = tuple(range(len(node.parents)))

        @cache
        def count(part: tuple[int, ...]) -> int:
            if len(part) == 1 or part == axes:
                return int(node.table.shape[-1 if part == axes else part[0]])
            return len(self._split(node.table, part)[1])

        @cache
        def best(part: tuple[int, ...]) -> tuple[float, Nest]:
            if len(part) == 1:
                return 0, part[0]
            cost, split = min(
                (_cost([*map(count, split)], count(part)) + sum(best(p)[0] for p in split), split)
                for split in partitions(part)
                if len(split) > 1
            )
            return cost, tuple(best(each)[1] for each in split)

        @cache
        def partitions(part: tuple[int, ...]) -> list[tuple[tuple[int, ...], ...]]:
            """Only into single parents, and parts that need fewer states than they have rows."""
            return (
                [()]
                if not part
                else [
                    (first, *rest)
                    for first in _subsets_with_first(part)
                    if len(first) == 1
                    or count(first) < math.prod(node.table.shape[a] for a in first)
                    for rest in partitions(tuple(each for each in part if each not in first))
                ]
            )

        return self._rebuilt(node, best(axes)[1]) if len(axes) > 2 else node

    def _rebuilt(self, node: Node, nest: Nest) -> Node:
        labels: list[Nest] = list(range(len(node.parents)))

        def make(parts: Nest) -> None:
            nonlocal node, labels
            for part in parts if isinstance(parts, tuple) else ():
                if isinstance(part, tuple):
                    make(part)
                    places = [labels.index(each) for each in part]
                    own, rest = self._split(node.table, places)
                    kept = [place for place in range(len(labels)) if place not in places]
                    hidden = Node(tuple(node.parents[place] for place in places), own)
                    node = Node((hidden, *(node.parents[place] for place in kept)), rest)
                    labels = [part, *(labels[place] for place in kept)]

        make(nest)
        return node

    def _split(self, table: Floats, axes: Sequence[int]) -> tuple[Floats, Floats]:
        """The table of a node over these axes; and what is left, with that node's axis first."""
        moved = np.moveaxis(table, axes, range(len(axes)))
        own, rest = moved.shape[: len(axes)], moved.shape[len(axes) :]
        rows = moved.reshape(math.prod(own), -1)
        chosen, weights = states_of(rows, self._noise and self._noise * np.abs(rows).max())
        return weights.reshape(*own, -1), rows[chosen].reshape(-1, *rest)


def _cost(parent_states: Sequence[int], n_states: int) -> float:
    return math.prod(parent_states) * (n_states - 1) - _A_NODES_WORTH


def _can_absorb(node: Node, place: int) -> bool:
    if not isinstance(parent := node.parents[place], Node):
        return False
    entries = node.table.size * parent.table.size // parent.n_states**2
    return len(node.parents) + len(parent.parents) - 1 <= _MOST_AXES and entries <= _MOST_ENTRIES


def _subsets_with_first(part: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    for size in range(len(part)):
        yield from ((part[0], *others) for others in combinations(part[1:], size))
