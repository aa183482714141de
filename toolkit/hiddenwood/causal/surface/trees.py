"""Binary trees of two-state nodes, in a form that is quick to fit and to rearrange.

A node of two states passes on one number, its *value*. A gate with the parents' values u and v has
the value a + b·u + c·v + d·u·v, which is any table of two parents. A leaf reads an input, and has
a free value for each of its states.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface.linearised import Function
from hiddenwood.causal.surface.space import Space

GATE_SCALE = 0.5  # of a gate's four weights, so that it keeps the variance of its parents


@dataclass(frozen=True, eq=False)
class Node:
    """A leaf that reads an input, or a gate of two parents. It stands for its whole subtree."""

    weights: Floats  # A gate's are a, b, c and d over `GATE_SCALE`; a two-state leaf has none.
    parents: tuple["Node", ...] = ()
    input: int = -1

    @cached_property
    def nodes(self) -> list["Node"]:
        """This node and all that act through it, each after its parents."""
        return [*(node for parent in self.parents for node in parent.nodes), self]

    @property
    def parameters(self) -> Floats:
        return np.concatenate([node.weights for node in self.nodes])

    def with_parameters(self, parameters: Floats) -> "Node":
        new, start = dict[Node, Node](), 0
        for node in self.nodes:
            weights = parameters[start : (start := start + len(node.weights))]
            new[node] = Node(weights, tuple(new[parent] for parent in node.parents), node.input)
        return new[self]

    def swapped(self, old: "Node", new: "Node") -> "Node":
        if self is old or old not in self.nodes:
            return new if self is old else self
        return replace(self, parents=tuple(parent.swapped(old, new) for parent in self.parents))


def contrasts(space: Space, points: Floats) -> list[Floats]:
    """For each input, what a leaf weighs: (states - 1, points)."""
    pairs = zip(space.axes, space.weights(points), strict=True)
    return [axis.contrasts.T @ weights for axis, weights in pairs]


class Sweep:
    """The nodes' values at some points, and on demand the derivatives of the top one."""

    def __init__(self, top: Node, inputs: Sequence[Floats], parameters: Floats) -> None:
        self._top, self._inputs = top, inputs
        self.values: dict[Node, Floats] = {}
        self._slopes: dict[Node, tuple[Floats, Floats]] = {}  # of a gate in each of its parents
        start = 0
        for node in top.nodes:
            weights = parameters[start : (start := start + len(node.weights))]
            if node.parents:
                a, b, c, d = (GATE_SCALE * weights).tolist()
                u, v = self.values[node.parents[0]], self.values[node.parents[1]]
                self._slopes[node] = in_u, _ = b + d * v, c + d * u
                self.values[node] = a + in_u * u + c * v
            else:
                read = inputs[node.input]
                self.values[node] = weights @ read if len(weights) else read.sum(axis=0)

    @cached_property
    def derivatives(self) -> dict[Node, Floats]:
        """The derivative of the top node's value with respect to the value of each node."""
        found = {self._top: np.ones_like(self.values[self._top])}
        for node, slopes in reversed(self._slopes.items()):
            for parent, slope in zip(node.parents, slopes, strict=True):
                found[parent] = found[node] * slope
        return found

    def jacobian(self) -> Floats:
        rows: list[Floats] = []
        for node in self._top.nodes:
            if node.parents:
                u, v = self.values[node.parents[0]], self.values[node.parents[1]]
                in_a = GATE_SCALE * self.derivatives[node]
                in_b = in_a * u
                rows += in_a, in_b, in_a * v, in_b * v
            elif len(node.weights):
                rows += [*(self.derivatives[node] * self._inputs[node.input])]
        return np.array(rows)


def function_of(top: Node, inputs: Sequence[Floats]) -> Function:
    def function(parameters: Floats) -> tuple[Floats, Callable[[], Floats]]:
        sweep = Sweep(top, inputs, parameters)
        return sweep.values[top], sweep.jacobian

    return function


@dataclass(frozen=True)
class Tree:
    """A binary tree over the inputs of a space, as a function of its weights; a `Model`."""

    space: Space
    top: Node

    @classmethod
    def of_nothing(cls, space: Space) -> "Tree":
        """The first input alone, as a start for `with_every_input`."""
        return cls(space, _leaf(space, 0))

    def with_every_input(self) -> "Tree":
        """The same function. Each input that it leaves out joins on top, with no effect yet."""
        top = self.top
        for node in self._unused:
            top = Node(np.array([0, 1 / GATE_SCALE, 0, 0]), (top, _leaf(self.space, node)))
        return Tree(self.space, top)

    def at(self, points: Floats) -> Function:
        return function_of(self.top, contrasts(self.space, points))

    def wiring(self, hidden: Collection[Node]) -> Wiring:
        """The wiring that has only these gates as hidden nodes. The others join their children.

        An input that the tree leaves out is a parent of the target, on which it has no effect.
        """
        gates = [node for node in self.top.nodes if node in hidden or node is self.top]
        n_inputs = len(self.space.axes)
        number = {node: n_inputs + place for place, node in enumerate(gates)}
        parents = [tuple(number.get(p, p.input) for p in _nearest(g, hidden)) for g in gates]
        parents[-1] += self._unused
        n_states = [axis.n_states for axis in self.space.axes] + [2] * (len(gates) - 1) + [1]
        return Wiring(((),) * n_inputs + tuple(parents), tuple(n_states))

    def tables(self, parameters: Floats, hidden: Collection[Node]) -> list[Floats]:
        """The tables of `wiring`, in the form of `tables.py`. A value of ±1 is a certain state."""
        fitted = dict(zip(self.top.nodes, self.top.with_parameters(parameters).nodes, strict=True))

        def by_row(node: Node, *, whole: bool = False) -> Floats:
            weights = fitted[node].weights
            if not node.parents:
                basis = self.space.axes[node.input].contrasts
                return np.asarray(basis @ weights if len(weights) else basis.sum(axis=1))
            if node in hidden and not whole:
                return np.array([-1.0, 1.0])
            a, b, c, d = GATE_SCALE * weights
            u, v = by_row(node.parents[0])[:, None], by_row(node.parents[1])
            return np.ravel(a + b * u + c * v + d * u * v)

        values = [by_row(node, whole=True) for node in self.top.nodes if node in hidden]
        tables = [np.column_stack([1 - own, 1 + own]) / 2 for own in values]
        n_repeats = math.prod(self.space.axes[node].n_states for node in self._unused)
        return [*tables, by_row(self.top, whole=True).repeat(n_repeats)[:, None]]

    @property
    def _unused(self) -> tuple[int, ...]:
        return tuple(sorted({*range(len(self.space.axes))} - {n.input for n in self.top.nodes}))


def _leaf(space: Space, node: int) -> Node:
    n_states = space.axes[node].n_states
    return Node(np.ones(n_states - 1 if n_states > 2 else 0), input=node)


def _nearest(gate: Node, hidden: Collection[Node]) -> Iterator[Node]:
    """The leaves and `hidden` nodes that act on the gate through no other hidden node."""
    for parent in gate.parents:
        yield from [parent] if parent in hidden or not parent.parents else _nearest(parent, hidden)
