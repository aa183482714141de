"""A forest as a step function of the one variable that a row lacks.

Every leaf that such a row can reach holds for a stretch of that variable's bins, its *side*. The
leaf's value is added where the side begins and subtracted where it ends. A running sum over the
bins then gives the forest's margins in each, after only one walk.
"""

from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.expected.forest import KEPT, RIGHT, Forest, Nodes
from hiddenwood.missing.expected.sides import Sides


def margins_by_bin(forest: Forest, sides: Sides, cells: Ints, n_bins: int) -> Floats:
    """(rows, margins, bins): the margins if the missing variable were in each of its bins.

    All splits at which these rows go both ways must be on that variable, and must not cut a bin of
    numbers in two.
    """
    steps = np.zeros((len(cells), len(forest.base), n_bins + 1))
    steps[:, :, 0] = forest.base
    queue, side_of, leaves = np.empty((3, len(forest.column) + 2), np.uint32)
    trees = forest.packed, forest.special_splits, forest.roots, forest.values
    ends = sides.low, sides.high, sides.subset, sides.subset_steps.flat, sides.subset_steps.starts
    _add_steps(*trees, *ends, np.ascontiguousarray(cells), queue, side_of, leaves, steps)
    return steps[:, :, :-1].cumsum(axis=2)


@compiled
def _add_steps(
    nodes: Nodes,
    members: Ints | None,
    roots: Ints,
    values: Floats,
    low: Floats,
    high: Floats,
    subset: Ints,
    subset_steps: Floats,
    subset_starts: Ints,
    cells: Ints,
    queue: Ints,
    side_of: Ints,
    leaves: Ints,
    steps: Floats,
) -> None:
    """Add each leaf's value where its side begins, and take it off where its side ends.

    A row goes down all trees at once, a level at a time. `queue` has the nodes that it visits, and
    `leaves` the leaves' places there. `side_of` has the last node on each path that a gap led to;
    or else 0, which is a root and so no such node.

    That node's side runs from bin `low` up to bin `high`, unless its `subset` is 0 or more. Then
    the side is a set of categories, and `subset_steps` has the differences of that set's indicator.
    `steps` is (rows, margins, bins + 1). `u` casts an index to unsigned, which spares numba its
    check for negative ones.
    """
    u: Any = np.uint64
    for row in range(u(len(cells))):
        end, tail, n_leaves = u(0), u(len(roots) - 1), u(0)
        for tree in range(tail):
            queue[tree], side_of[tree] = roots[tree], 0
        while end < tail:
            first, end = end, tail
            for head in range(first, end):
                # An entry is always written, and counted only if needed: that takes no branch.
                node, leaves[n_leaves] = nodes[queue[head]], head
                n_leaves += node.is_leaf
                cell = cells[row, node.column]
                way, both = u(cell > node.cut), u(cell == GAP)
                if members is not None:
                    if node.cut < 0:
                        way = u(members[u(max(cell, 0) - 1 - node.cut)] == 0)
                    if cell < 0:  # A gap that goes both ways goes left first.
                        way = u(cell == KEPT and node.gap_goes == RIGHT)
                child, is_split = node.children[way], u(1) - node.is_leaf
                queue[tail], side_of[tail] = child, both * child + (u(1) - both) * side_of[head]
                tail += is_split
                queue[tail] = side_of[tail] = node.children[1]
                tail += both * is_split

        for each in range(n_leaves):
            node, side = nodes[queue[leaves[each]]], side_of[leaves[each]]
            for j in range(u(values.shape[1])):
                value, output = values[node.value, j], node.output + j
                if subset[side] < 0:
                    stop = np.int32(high[side]) if side else np.int32(steps.shape[2] - 1)
                    steps[row, output, u(np.int32(low[side]))] += value
                    steps[row, output, u(stop)] -= value
                else:
                    start = u(subset_starts[subset[side]])
                    for place in range(u(steps.shape[2] - 1)):
                        steps[row, output, place] += value * subset_steps[start + place]
