"""The graph of a system, with its nodes and states as numbers. Names stay in the adapters."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints

MAX_TABLE_ENTRIES = 2**20


@dataclass(frozen=True)
class Wiring:
    """A directed acyclic graph in which every node leads to one target.

    The inputs come first, every other node follows its parents, and the target is last. A node
    with parents is a *gate*, and has a conditional probability table. The table has a row for each
    combination of the parents' states, the first parent changing slowest.
    """

    parents: tuple[tuple[int, ...], ...]
    n_states: tuple[int, ...]
    helpers: frozenset[int] = frozenset()  # These nodes only spell a wide gate; see `chained`.

    @classmethod
    def flat(cls, input_states: Sequence[int], n_outcomes: int) -> "Wiring":
        """The wiring without hidden nodes, in which every input is a parent of the target."""
        n_inputs = len(input_states)
        return cls((*[()] * n_inputs, tuple(range(n_inputs))), (*input_states, n_outcomes))

    @cached_property
    def n_inputs(self) -> int:
        return sum(not parents for parents in self.parents)

    @property
    def input_states(self) -> tuple[int, ...]:
        """The number of states of each input."""
        return self.n_states[: self.n_inputs]

    @property
    def uniform_priors(self) -> list[Floats]:
        return [np.full(count, 1 / count) for count in self.input_states]

    @property
    def target(self) -> int:
        return len(self.parents) - 1

    @property
    def hidden(self) -> range:
        return range(self.n_inputs, self.target)

    @property
    def gates(self) -> range:
        """The hidden nodes and the target."""
        return range(self.n_inputs, len(self.parents))

    @cached_property
    def dtype(self) -> type[np.signedinteger[Any]]:
        """The smallest type that holds the state of any input."""
        return np.int8 if max(self.input_states) < 128 else np.int16

    @cached_property
    def children(self) -> tuple[list[int], ...]:
        children: tuple[list[int], ...] = tuple([] for _ in self.parents)
        for node in self.gates:
            for parent in self.parents[node]:
                children[parent].append(node)
        return children

    @cached_property
    def shared(self) -> list[int]:
        """The shared causes: nodes with several children."""
        return [node for node, children in enumerate(self.children) if len(children) > 1]

    @property
    def is_tree(self) -> bool:
        return not self.shared

    @cached_property
    def child(self) -> dict[int, int]:
        """In a tree, each node's one child."""
        return {parent: node for node in self.gates for parent in self.parents[node]}

    @cached_property
    def below(self) -> list[Ints]:
        """For each node, the inputs that act through it, in depth-first order."""
        below = [np.array([node]) for node in range(self.n_inputs)]
        for node in self.gates:
            inputs = np.concatenate([below[parent] for parent in self.parents[node]])
            _, first_places = np.unique(inputs, return_index=True)
            below.append(inputs[np.sort(first_places)])
        return below

    @cached_property
    def levels(self) -> list[list[int]]:
        """The gates, grouped by their height above the inputs."""
        heights = [0] * self.n_inputs
        levels: dict[int, list[int]] = {}
        for node in self.gates:
            heights.append(1 + max(heights[parent] for parent in self.parents[node]))
            levels.setdefault(heights[node], []).append(node)
        return list(levels.values())

    def parent_states(self, node: int) -> tuple[int, ...]:
        return tuple(self.n_states[parent] for parent in self.parents[node])

    def n_rows(self, node: int) -> int:
        return math.prod(self.parent_states(node))

    @cached_property
    def table_shapes(self) -> list[tuple[int, int]]:
        """For each gate, the numbers of rows and of states in its table."""
        return [(self.n_rows(node), self.n_states[node]) for node in self.gates]

    @cached_property
    def table_rows(self) -> int:
        """The rows of all tables together."""
        return sum(n_rows for n_rows, _ in self.table_shapes)

    @cached_property
    def n_parameters(self) -> int:
        """The free numbers of all tables. A row has one fewer than states, as it sums to 1."""
        return sum(n_rows * (n_states - 1) for n_rows, n_states in self.table_shapes)

    def with_states(self, n_states: Sequence[int]) -> "Wiring":
        """The same graph with these numbers of states for its first nodes, such as the inputs."""
        return replace(self, n_states=(*n_states, *self.n_states[len(n_states) :]))

    def chained(self, wide: Collection[int]) -> "Wiring":
        """The wiring with each `wide` gate as a chain of gates that have two parents each.

        A table of n parents has 2^n rows, and its chain only about 4n. The new nodes are *helpers*.
        They have two states, and stand just before their gate.
        """
        parents, n_states = list(self.parents[: self.n_inputs]), list(self.input_states)
        new_number, helpers = list(range(self.n_inputs)), set()
        for node in self.gates:
            left = [new_number[parent] for parent in self.parents[node]]
            while node in wide and len(left) > 2:
                helper = len(parents)
                helpers.add(helper)
                parents.append((left[0], left[1]))
                n_states.append(2)
                left[:2] = [helper]
            new_number.append(len(parents))
            parents.append(tuple(left))
            n_states.append(self.n_states[node])
        return Wiring(tuple(parents), tuple(n_states), frozenset(helpers))

    @cached_property
    def owner(self) -> tuple[int, ...]:
        """Each node's number in the wiring without helpers. A helper has that of its gate."""
        return tuple(accumulate((n not in self.helpers for n in range(self.target)), initial=0))
