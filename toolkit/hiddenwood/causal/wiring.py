"""A causal tree's wiring, by number: what the algorithms see of a structure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hiddenwood.arrays import Ints


@dataclass(frozen=True)
class Wiring:
    """Inputs come first, every node follows its parents, and the target is last.

    A table's rows are the combinations of the parents' states, the first parent changing slowest.
    """

    parents: tuple[tuple[int, ...], ...]
    n_states: tuple[int, ...]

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
    def child(self) -> dict[int, int]:
        return {parent: node for node in self.gates for parent in self.parents[node]}

    @cached_property
    def below(self) -> tuple[Ints, ...]:
        """For each node, the inputs that act through it, as views of one array."""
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


def combinations(counts: Sequence[int]) -> Ints:
    """Every combination of states, in table order: (rows, parents)."""
    rows = np.arange(math.prod(counts))
    strides = [math.prod(counts[index + 1 :]) for index in range(len(counts))]
    return rows[:, None] // np.array(strides, dtype=np.intp) % np.array(counts, dtype=np.intp)
