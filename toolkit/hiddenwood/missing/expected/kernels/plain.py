"""A forest's margins as its own library gives them: every row takes one path down each tree."""

from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.expected.forest import RIGHT, Forest, Nodes

_IN_STEP = 32  # rows that go down together, so that the processor overlaps their loads


def plain_margins(forest: Forest, cells: Ints) -> Floats:
    """From cells (rows, columns) to (rows, margins). Any gap must have a default branch."""
    margins = np.tile(forest.base, (len(cells), 1))
    trees = forest.packed, forest.special_splits, forest.roots, forest.values, len(forest.levels)
    if len(cells):  # Without rows, the loop need not be compiled.
        _walk(*trees, np.ascontiguousarray(cells), np.empty(_IN_STEP, np.uint32), margins)
    return margins


@compiled
def _walk(
    nodes: Nodes,
    members: Ints | None,
    roots: Ints,
    values: Floats,
    depth: int,
    cells: Ints,
    at: Ints,
    margins: Floats,
) -> None:
    """Add each row's leaves to `margins`. `at` is room for the present node of some rows.

    Those rows go down a tree together, a level at a time, until none moves any more. A leaf is its
    own child, so a row that has arrived needs no test. Indices are unsigned, which spares numba its
    check for negative ones.
    """
    u: Any = np.uint64
    for tree in range(len(roots) - 1):
        for first in range(u(0), u(len(cells)), u(_IN_STEP)):
            n_rows = min(u(_IN_STEP), u(len(cells)) - first)
            for lane in range(n_rows):
                at[lane] = roots[tree]
            for _ in range(depth):
                moved = u(0)
                for lane in range(n_rows):
                    node = nodes[at[lane]]
                    cell = cells[first + lane, node.column]
                    side = u(cell > node.cut)
                    if members is not None:
                        if node.cut < 0:
                            side = u(members[u(max(cell, 0) - 1 - node.cut)] == 0)
                        side = u(node.gap_goes == RIGHT) if cell < 0 else side
                    moved |= node.children[side] ^ at[lane]
                    at[lane] = node.children[side]
                if not moved:
                    break
            for j in range(u(values.shape[1])):
                for lane in range(n_rows):
                    leaf = nodes[at[lane]]
                    margins[first + lane, leaf.output + j] += values[leaf.value, j]
