"""The wiring that a person would draw for a learned function. No experiment is needed for it.

The cost of a tree is the number of free parameters in its tables. From the inputs up, a node
absorbs its hidden parents into one large table, which is then split again in the cheapest way. The
states that a set of parents needs is the rank of that table, with their axes as its rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import cast

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.grouping.groups import Nest, inputs_in, states_of
from hiddenwood.causal.model.wiring import Wiring

# A table that is regrouped at once is no larger. Its 8 axes can be split in 4,140 ways.
_MOST_AXES, _MOST_ENTRIES = 8, 2**16


Part = tuple[int, ...]  # some axes of a table


@dataclass(frozen=True)
class Node:
    """A gate, with the tree below it. A parent that is a whole number is an input."""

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
        """The tree as nested tuples of inputs, such as ((0, 1), 2)."""
        return tuple(p.nest if isinstance(p, Node) else p for p in self.parents)

    def absorbing(self, place: int) -> "Node":
        """The node with one hidden parent summed out. That one's parents come last."""
        parent = cast(Node, self.parents[place])
        product = np.tensordot(self.table, parent.table, ([place], [-1]))
        table = np.moveaxis(product, len(self.parents) - 1, -1)
        return Node((*self.parents[:place], *self.parents[place + 1 :], *parent.parents), table)

    def wiring(self, input_states: Sequence[int]) -> tuple[Wiring, list[int]]:
        """The tree below this node, over only the inputs that it has; and those inputs.

        A constant gets the first input, since a wiring needs one.
        """
        inputs = sorted(inputs_in(self.nest)) or [0]
        parents: list[tuple[int, ...]] = [()] * len(inputs)
        counts = [input_states[node] for node in inputs]

        def number(node: Node | int) -> int:
            if not isinstance(node, Node):
                return inputs.index(node)
            ordered = sorted(
                node.parents, key=lambda p: min(inputs_in(p.nest)) if isinstance(p, Node) else p
            )
            parents.append(tuple(map(number, ordered)) or (0,))
            counts.append(node.n_states)
            return len(parents) - 1

        number(self)
        return Wiring(tuple(parents), tuple(counts)), inputs


class Tidier:
    """Simplifies a tree that was found, without changing its function.

    `noise` is how far a table's entry may be off, or None if every entry is 0 or 1.
    """

    def __init__(self, noise: float | None) -> None:
        self._noise = noise

    def tidied(self, net: BayesNet) -> Node:
        """The target, without the inputs that do not matter, and regrouped wherever that pays."""
        nodes: list[Node | int] = list(range(net.wiring.n_inputs))
        for gate in net.wiring.gates:
            parents = tuple(nodes[parent] for parent in net.wiring.parents[gate])
            top = self._pruned(Node(parents, net.by_parents(gate)))
            nodes.append(top)
        while True:
            last, top = top, self._improved(top)
            if top.cost > last.cost - 1e-6:
                return top

    def joined(self, node: Node) -> Node:
        """The tree with each chain of one associative operator, such as OR, merged into one gate.

        The result gives only a wiring. Its tables are empty, and record just the number of states.
        """
        parents: list[Node | int] = []
        for place, parent in enumerate(node.parents):
            if not isinstance(parent, Node):
                parents.append(parent)
            elif self._associates(node, parent, place):
                parents += self.joined(parent).parents
            else:
                parents.append(self.joined(parent))
        return Node(tuple(parents), np.empty(node.n_states))

    def _associates(self, node: Node, parent: Node, place: int) -> bool:
        """Whether (a · b) · c needs no more hidden states if c is paired with a, or with b."""
        are_binary = len(node.parents) == len(parent.parents) == 2
        if not are_binary or node.table.size * parent.table.size > _MOST_ENTRIES:
            return False
        table = node.absorbing(place).table
        counts = [len(self._split(table, [0, axis])[1]) for axis in (1, 2)]
        return max(counts) <= parent.n_states <= max(2, *table.shape)

    def _pruned(self, node: Node) -> Node:
        """The node without the parents that do not matter, and with one-parent gates merged."""
        for place in reversed(range(len(node.parents))):
            if np.ptp(node.table, axis=place).max() <= (self._noise or 0) * 1e-3:
                parents = (*node.parents[:place], *node.parents[place + 1 :])
                node = Node(parents, node.table.take(0, axis=place))
        for place, parent in reversed(list(enumerate(node.parents))):
            if isinstance(parent, Node) and min(len(parent.parents), len(node.parents)) < 2:
                node = node.absorbing(place)
        return node

    def _improved(self, node: Node) -> Node:
        """The tree after one pass of absorbing and regrouping, from the inputs up.

        A node whose hidden parents all have two states is left alone, since none can be cheaper.
        """
        parents = tuple(self._improved(p) if isinstance(p, Node) else p for p in node.parents)
        best = whole = Node(parents, node.table)
        if all(each.n_states == 2 for each in whole.hidden):
            return best
        while places := [p for p in range(len(whole.parents)) if _can_absorb(whole, p)]:
            whole = whole.absorbing(max(places, key=lambda place: whole.table.shape[place]))
        return min(best, self._regrouped(self._pruned(whole)), key=lambda each: round(each.cost, 6))

    def _regrouped(self, node: Node) -> Node:
        """The cheapest of all trees over its parents, by dynamic programming over their subsets."""
        axes, shape = tuple(range(len(node.parents))), node.table.shape

        @cache
        def n_states(part: Part) -> int:
            if len(part) == 1 or part == axes:
                return int(shape[-1 if part == axes else part[0]])
            return len(self._split(node.table, part)[1])

        @cache
        def partitions(part: Part) -> list[tuple[Part, ...]]:
            """The ways to split `part` into single parents, and sets that are worth a node.

            A set is worth a node if it needs fewer states than it has combinations.
            """
            found: list[tuple[Part, ...]] = [] if part else [()]
            for size in range(len(part)):
                for others in combinations(part[1:], size):
                    first = (part[0], *others)
                    if not others or n_states(first) < math.prod(shape[axis] for axis in first):
                        rest = tuple(axis for axis in part if axis not in first)
                        found += [(first, *later) for later in partitions(rest)]
            return found

        @cache
        def cheapest(part: Part) -> tuple[float, Nest]:
            if len(part) == 1:
                return 0, part[0]

            def cost(split: tuple[Part, ...]) -> float:
                below = sum(cheapest(each)[0] for each in split)
                return below + _cost([*map(n_states, split)], n_states(part))

            total, split = min((cost(split), split) for split in partitions(part) if len(split) > 1)
            return total, tuple(cheapest(each)[1] for each in split)

        return self._rebuilt(node, cheapest(axes)[1]) if len(axes) > 2 else node

    def _rebuilt(self, node: Node, nest: Nest) -> Node:
        """The node with a hidden parent split off for each bracket in a tree over its axes."""
        labels: list[Nest] = list(range(len(node.parents)))  # what each axis stands for by now
        for bracket in [*_brackets(nest)][:-1]:
            places = [labels.index(each) for each in bracket]
            kept = [place for place in range(len(labels)) if place not in places]
            table, rest = self._split(node.table, places)
            hidden = Node(tuple(node.parents[place] for place in places), table)
            node = Node((hidden, *(node.parents[place] for place in kept)), rest)
            labels = [bracket, *(labels[place] for place in kept)]
        return node

    def _split(self, table: Floats, axes: Sequence[int]) -> tuple[Floats, Floats]:
        """The table of a node over these axes; and what is left, with that node's axis first."""
        moved = np.moveaxis(table, axes, range(len(axes)))
        own, rest = moved.shape[: len(axes)], moved.shape[len(axes) :]
        rows = moved.reshape(math.prod(own), -1)
        chosen, weights = states_of(rows, self._noise and self._noise * np.abs(rows).max())
        return weights.reshape(*own, -1), rows[chosen].reshape(-1, *rest)


def _cost(parent_states: Sequence[int], n_states: int) -> float:
    """A table's number of free parameters, less a little so that ties favour more nodes."""
    return math.prod(parent_states) * (n_states - 1) - 0.01


def _can_absorb(node: Node, place: int) -> bool:
    parent = node.parents[place]
    if not isinstance(parent, Node):
        return False
    entries = node.table.size * parent.table.size // parent.n_states**2
    return len(node.parents) + len(parent.parents) - 1 <= _MOST_AXES and entries <= _MOST_ENTRIES


def _brackets(nest: Nest) -> Iterator[tuple[Nest, ...]]:
    """Each gate of a tree, after those below it."""
    if isinstance(nest, tuple):
        for part in nest:
            yield from _brackets(part)
        yield nest
