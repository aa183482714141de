"""One flat form for the tree models of every library.

A column's *edges* are all the thresholds that the model puts on it. They cut it into *cells*, and
the model cannot tell two values in a cell apart. Trees therefore work on cell numbers, and each
library's way of comparing is settled once, on import.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.batching import members_of_groups
from hiddenwood.missing.density.bins import Ragged

LEAF = -1  # in `column`
NO_DEFAULT, LEFT, RIGHT = 0, 1, 2  # in `gap_goes`
# Among cells, a gap that takes each split's default branch. A plain `GAP` goes both ways.
KEPT = -2

Nodes: TypeAlias = Any  # an array of `_NODE`
# A node as the compiled walks read it. `cell_starts` explains the stacked cells.
# A leaf is its own child, on column 0, so that a step from it needs no branch.
_NODE = np.dtype(
    [
        ("column", np.uint32),
        ("cut", np.int32),
        ("children", np.uint32, 2),
        ("gap_goes", np.int16),
        ("is_leaf", np.uint16),
        ("place", np.uint32),  # among the stacked cells: its threshold, or else its column's gap
        ("value", np.uint32),  # a leaf's row of `values`
        ("output", np.uint32),
    ]
)


@dataclass(frozen=True)
class Forest:
    """Node arrays cover all trees; a tree's nodes are adjacent, and its first is its root.

    A split with ``cut >= 0`` sends cells up to `cut` left. Otherwise it sends a cell left where
    ``members[-1 - cut + cell]`` is set. A leaf's `left` is its row in `values`, which is added
    to the margins from the tree's `output` on. The *margins* are `base` plus the leaves that a row
    reaches, before any link such as a sigmoid.
    """

    roots: Ints  # (trees + 1,): each tree's first node, and then the number of nodes
    column: Ints  # (nodes,), as are the next four. That of a leaf is `LEAF`
    cut: Ints
    left: Ints
    right: Ints
    gap_goes: Ints  # the default branch, or `NO_DEFAULT` in a column whose gaps are never `KEPT`
    members: Ints  # the sets of cells that splits send left, end to end, as 0s and 1s
    values: Floats  # (leaves, width)
    output: Ints  # (trees,)
    base: Floats  # (margins,)
    edges: Ragged  # each column's ascending thresholds

    @property
    def n_trees(self) -> int:
        return len(self.output)

    @cached_property
    def parent(self) -> Ints:
        """(nodes,): each one's parent, or -1 for a root."""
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
    def output_of_leaf(self) -> Ints:
        """(leaves,): the first margin that each leaf adds to."""
        return np.repeat(self.output, np.diff(self.leaf_starts))

    @cached_property
    def packed(self) -> Nodes:
        """(nodes,): one record for each, so that a step down reads only one cache line."""
        nodes, is_leaf = np.empty(len(self.column), _NODE), self.column == LEAF
        # Fields are filled one at a time, since stacked copies of a large forest take gigabytes.
        nodes["column"] = np.where(is_leaf, 0, self.column)
        nodes["cut"] = np.where(is_leaf, 0, self.cut)
        for side, children in enumerate([self.left, self.right]):
            nodes["children"][:, side] = np.where(
                is_leaf, np.arange(len(nodes), dtype="i4"), children
            )
        nodes["gap_goes"] = np.where(is_leaf, NO_DEFAULT, self.gap_goes)
        nodes["is_leaf"] = is_leaf
        is_usual = ~is_leaf & (self.cut >= 0)
        nodes["place"] = self.cell_starts[nodes["column"]] + is_usual * (1 + self.cut)
        nodes["value"] = np.where(is_leaf, self.left, 0)
        nodes["output"] = np.repeat(self.output, np.diff(self.roots))
        return nodes

    @cached_property
    def special_splits(self) -> Ints | None:
        """`members`, or None if no split is into sets and none has a default branch.

        numba leaves out the code for what is None, which makes a walk quicker to compile and run.
        """
        is_usual = (self.packed["cut"] >= 0) & (self.packed["gap_goes"] == NO_DEFAULT)
        return None if is_usual.all() else self.members

    @cached_property
    def cell_starts(self) -> Ints:
        """(columns + 1,): where each column starts among the *stacked cells*.

        Those are the cells of all columns end to end, with a place for a gap before each column's.
        """
        return np.asarray(self.edges.starts + 2 * np.arange(len(self.edges) + 1))

    def with_values(self, values: Floats) -> "Forest":
        return replace(self, values=np.ascontiguousarray(values, dtype=np.float64))

    def with_edges(self, changed: Mapping[int, Floats]) -> "Forest":
        """With other thresholds for some columns. Their splits keep their cell numbers."""
        edges = [changed.get(column, self.edges[column]) for column in range(len(self.edges))]
        return replace(self, edges=Ragged.of(edges))

    def centred(self) -> tuple[Floats, Floats]:
        """`values` and `base` for the same function, with each tree's least value in `base`."""
        least = np.minimum.reduceat(self.values, self.leaf_starts[:-1])
        base = self.base.copy()
        np.add.at(base, self.output[:, None] + np.arange(least.shape[1]), least)
        return self.values - least.repeat(np.diff(self.leaf_starts), axis=0), base

    def nodes_by_column(self) -> list[Ints]:
        """For each column, the nodes that split on it."""
        return members_of_groups(self.column, len(self.edges))

    def goes_left(self, node: int, cells: Ints) -> Ints:
        """Whether a split sends each of these cells left. None of them may be a gap."""
        cut = self.cut[node]
        chosen: Ints = cells <= cut if cut >= 0 else self.members[-1 - cut + cells] != 0
        return chosen
