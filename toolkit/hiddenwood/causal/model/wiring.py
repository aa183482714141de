"""A system's wiring, by number: what the algorithms see of a structure."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from hiddenwood.arrays import Ints

MAX_TABLE_ENTRIES = 2**20


@dataclass(frozen=True)
class Wiring:
    """Inputs come first, every node follows its parents, and the target is last.

    A table's rows are the combinations of the parents' states, the first parent changing slowest.
    A node may have several children, unless the wiring `is_tree`.
    """

    parents: tuple[tuple[int, ...], ...]
    n_states: tuple[int, ...]
    helpers: frozenset[int] = frozenset()  # nodes that only spell a wide gate as a chain

    @cached_property
    def n_inputs(self) -> int:
        return sum(not parents for parents in self.parents)

    @property
    def target(self) -> int:
        return len(self.parents) - 1

    @property
    def hidden(self) -> range:
        return range(self.n_inputs, self.target)

    @property
    def gates(self) -> range:
        """The nodes that have a table to learn: the hidden ones and the target."""
        return range(self.n_inputs, len(self.parents))

    @cached_property
    def dtype(self) -> type[np.signedinteger[Any]]:
        """The smallest type that holds a setting."""
        return np.int8 if max(self.n_states[: self.n_inputs]) < 128 else np.int16

    @cached_property
    def children(self) -> tuple[list[int], ...]:
        children: tuple[list[int], ...] = tuple([] for _ in self.parents)
        for node in self.gates:
            for parent in self.parents[node]:
                children[parent].append(node)
        return children

    @cached_property
    def shared(self) -> list[int]:
        """The nodes with several children."""
        return [node for node, own in enumerate(self.children) if len(own) > 1]

    @property
    def is_tree(self) -> bool:
        return not self.shared

    @cached_property
    def child(self) -> dict[int, int]:
        """In a tree, each node's one child."""
        return {parent: node for node in self.gates for parent in self.parents[node]}

    @cached_property
    def below(self) -> tuple[Ints, ...]:
        """For each node, the inputs that act through it; in a tree, as views of one array."""
        if not self.is_tree:
            found = [np.array([node]) for node in range(self.n_inputs)]
            for node in self.gates:
                every = np.concatenate([found[parent] for parent in self.parents[node]])
                found.append(every[np.sort(np.unique(every, return_index=True)[1])])
            return tuple(found)
        counts = [1] * self.n_inputs
        for node in self.gates:
            counts.append(sum(counts[parent] for parent in self.parents[node]))
        found = [np.empty(self.n_inputs, dtype=np.intp)] * len(self.parents)
        for node in reversed(self.gates):
            start = 0
            for parent in self.parents[node]:
                found[parent] = found[node][start : start + counts[parent]]
                start += counts[parent]
        for node in range(self.n_inputs):
            found[node][0] = node
        return tuple(found)

    @cached_property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        """The gates, grouped by their height above the inputs."""
        heights = [0] * self.n_inputs
        levels: list[list[int]] = []
        for node in self.gates:
            heights.append(1 + max(heights[parent] for parent in self.parents[node]))
            if heights[node] > len(levels):
                levels.append([])
            levels[heights[node] - 1].append(node)
        return tuple(tuple(level) for level in levels)

    def parent_states(self, node: int) -> tuple[int, ...]:
        return tuple(self.n_states[parent] for parent in self.parents[node])

    def n_rows(self, node: int) -> int:
        return math.prod(self.parent_states(node))

    @cached_property
    def table_rows(self) -> int:
        """Rows summed over all tables."""
        return sum(self.n_rows(node) for node in self.gates)

    def with_states(self, n_states: Sequence[int]) -> "Wiring":
        return replace(self, n_states=tuple(n_states))

    def chained(self, wide: Collection[int]) -> "Wiring":
        """With each `wide` gate as a chain. Its helpers have two states, and stand before it."""
        parents, counts = list(self.parents[: self.n_inputs]), list(self.n_states[: self.n_inputs])
        number, helpers = list(range(self.n_inputs)), set()
        for node in self.gates:
            own = [number[parent] for parent in self.parents[node]]
            while node in wide and len(own) > 2:
                helpers.add(len(parents))
                parents.append((own[0], own[1]))
                counts.append(2)
                own[:2] = [len(parents) - 1]
            number.append(len(parents))
            parents.append(tuple(own))
            counts.append(self.n_states[node])
        return Wiring(tuple(parents), tuple(counts), frozenset(helpers))

    @cached_property
    def owner(self) -> tuple[int, ...]:
        """Each node's number in the wiring without helpers. A helper has that of its gate."""
        is_own = [node not in self.helpers for node in range(len(self.parents))]
        return tuple(accumulate(is_own[:-1], initial=0))
