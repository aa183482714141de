"""One flat form for the tree models of every library.

A column's *edges* are all the thresholds that the model puts on it. They cut it into *cells*, and
the model cannot tell two values in a cell apart. Trees therefore work on cell numbers, and each
library's way of comparing is settled once, on import.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.encoding import Ragged

LEAF = -1  # in `column`
BOTH_WAYS, LEFT, RIGHT = 0, 1, 2  # in `gap_goes`


@dataclass(frozen=True)
class Forest:
    """Node arrays cover all trees; a tree's nodes are adjacent, and its first is its root.

    A split with ``cut >= 0`` sends cells up to `cut` left. Otherwise it sends a cell left where
    ``members[-1 - cut + cell]`` is set. A leaf's `left` is its row in `values`, which is added
    to the margins from the tree's `output` on.
    """

    roots: Ints  # (trees + 1,)
    column: Ints
    cut: Ints
    left: Ints
    right: Ints
    gap_goes: Ints
    members: Ints
    values: Floats  # (leaves, width)
    output: Ints  # (trees,)
    base: Floats  # (margins,)
    edges: Ragged

    @property
    def n_trees(self) -> int:
        return len(self.output)

    @cached_property
    def parent(self) -> Ints:
        """-1 for a root."""
        parent = np.full(len(self.column), -1, dtype=np.int32)
        splits = np.flatnonzero(self.column != LEAF)
        parent[self.left[splits]] = parent[self.right[splits]] = splits
        return parent

    @cached_property
    def levels(self) -> list[Ints]:
        """The splits at each depth."""
        levels, nodes = [], self.roots[:-1]
        while len(splits := nodes[self.column[nodes] != LEAF]):
            levels.append(splits)
            nodes = np.concatenate([self.left[splits], self.right[splits]])
        return levels

    @cached_property
    def leaf_starts(self) -> Ints:
        """Where each tree's rows of `values` start: (trees + 1,)."""
        return np.concatenate([[0], np.cumsum(self.column == LEAF)])[self.roots]

    @cached_property
    def nodes(self) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints]:
        """The node arrays, as the kernels take them."""
        return self.column, self.cut, self.left, self.right, self.gap_goes, self.members

    def with_values(self, values: Floats) -> "Forest":
        return replace(self, values=np.ascontiguousarray(values, dtype=np.float64))

    def goes_left(self, node: int, cells: Ints) -> Ints:
        cut = self.cut[node]
        chosen: Ints = cells <= cut if cut >= 0 else self.members[-1 - cut + cells] != 0
        return chosen


@compiled
def last_constraint(parent: Ints, variable: Ints) -> Ints:
    """For each split, the node where its path last branched on the same variable, or -1."""
    found = np.full(len(parent), -1, dtype=np.int32)
    for node in range(len(parent)):
        below = node
        while variable[node] >= 0 and parent[below] >= 0:
            if variable[parent[below]] == variable[node]:
                found[node] = below
                break
            below = parent[below]
    return found
