"""A forest's margins on 64 completions of a row at once, one bit of a word for each.

A node holds the set of draws that reach it. A split parts that set with one AND, against the set of
draws whose value lies at or below its threshold.

Throughout, `cells` is (rows, columns), with `GAP` or `KEPT` for a missing value. `drawn` is a
density's draws (variables, rows, draws), whose number is a multiple of 64. Each is an index into
its variable's values, which the `Coupling` turns into a cell.

The compiled code writes `u` for `np.uint64`, since numba indexes faster with unsigned numbers. So
``-u(condition)`` is the set of all draws if the condition holds, and else the empty set.
"""

from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, aligned
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.expected.forest import KEPT, LEFT, NO_DEFAULT, Forest, Nodes

WORD = 64  # bits, and so draws that go down the trees together


def margins(forest: Forest, coupling: Coupling, cells: Ints, drawn: Ints) -> Floats:
    """The margins on each completion: (rows, margins, draws)."""
    found = aligned((len(cells), len(forest.base), drawn.shape[2]), np.float64)
    found[:] = forest.base[:, None]
    _run(forest, coupling, cells, drawn, found, None, None)
    return found


def mean_margins(forest: Forest, coupling: Coupling, cells: Ints, drawn: Ints) -> Floats:
    """The mean of `margins`: (rows, margins). It is quicker, as a leaf only counts its draws."""
    sums = np.zeros((len(cells), len(forest.base)))
    _run(forest, coupling, cells, drawn, None, sums, None)
    return np.asarray(forest.base + sums / drawn.shape[2])


def reached_leaves(
    forest: Forest, coupling: Coupling, cells: Ints, drawn: Ints
) -> tuple[Ints, Ints, Floats]:
    """The leaves that completions reach, as three flat arrays: row, leaf and share of the draws.

    A row and leaf are listed once for each word of 64 draws that gets there, so the shares add up.
    """
    most = len(cells) * drawn.shape[2] // WORD * min(len(forest.values), forest.n_trees * WORD)
    reached = np.empty((most, 3), np.int32)  # only the part that is written takes memory
    count = _run(forest, coupling, cells, drawn, None, None, reached)
    row, leaf, n_draws = reached[:count].T
    return row.copy(), leaf.copy(), n_draws / drawn.shape[2]


def _run(forest: Forest, coupling: Coupling, cells: Ints, drawn: Ints, *results: Any) -> int:
    """Call `_walk` with its scratch arrays. `results` are its last three arguments."""
    # A row visits each node at most once, and each draw visits one node of each level of a tree.
    most = min(len(forest.column), forest.n_trees * WORD * (len(forest.levels) + 1))
    return _walk(
        *(forest.packed, forest.special_splits, forest.roots, forest.values, forest.cell_starts),
        *(coupling.variable, coupling.held.flat, coupling.held.starts),
        *(np.ascontiguousarray(cells), drawn, np.empty(forest.cell_starts[-1], np.uint64)),
        *(*np.empty((3, most + 2), np.uint64), *results),
    )


@compiled
def _walk(
    nodes: Nodes,
    members: Ints | None,
    roots: Ints,
    values: Floats,
    starts: Ints,
    variable: Ints,
    cell_of_value: Ints,
    value_starts: Ints,
    cells: Ints,
    drawn: Ints,
    up_to: Ints,
    queue: Ints,
    reaching: Ints,
    leaves: Ints,
    margins: Floats | None,
    sums: Floats | None,
    reached: Ints | None,
) -> int:
    """A row goes down all trees at once, a level at a time, so that no step waits for the last.

    The first five arguments are the `Forest`'s, and the next three the `Coupling`'s. `members` is
    None unless some split is into sets of categories or has a default branch.

    Four are scratch space. `up_to` has the cells of all columns end to end, from `starts` on, with
    an empty place before each column's. For each, it has the draws in that cell or a lower one.
    `queue` has the nodes that the row visits, `reaching` the draws that get there, and `leaves` the
    leaves' places in both. One of the last three arguments takes the result.

    Returns the number of entries in `reached`.
    """
    u: Any = np.uint64
    one, n_words, n_reached = u(1), u(drawn.shape[2] // WORD), 0
    for task in range(u(len(cells)) * n_words):
        row, first_draw = task // n_words, task % n_words * u(WORD)
        # Fill `up_to`. An observed column stays as it is for the row's later words.
        for column in range(u(cells.shape[1])):
            if first_draw and cells[row, column] != GAP:
                continue
            start, stop, lower = u(starts[column]), u(starts[column + one]), u(0)
            own = start + u(1 + max(cells[row, column], 0)) if cells[row, column] != GAP else stop
            for place in range(start, stop):
                up_to[place] = -u(place >= own)
            if own == stop:  # For a gap, mark each draw's cell, and then accumulate upwards.
                for draw in range(u(WORD)):
                    value = u(
                        value_starts[column] + drawn[u(variable[column]), row, first_draw + draw]
                    )
                    up_to[start + one + u(cell_of_value[value])] |= one << draw
                for place in range(start, stop):
                    up_to[place] = lower = lower | up_to[place]

        # Go down the trees, breadth first.
        end, tail, n_leaves = u(0), u(len(roots) - 1), u(0)
        for tree in range(tail):
            queue[tree], reaching[tree] = roots[tree], ~u(0)
        while end < tail:
            first, end = end, tail
            for head in range(first, end):
                # An entry is always written, and counted only if needed: that takes no branch.
                node, leaves[n_leaves] = nodes[queue[head]], head
                n_leaves += node.is_leaf
                # A leaf passes no draws on, since its mask is empty. That of a split is full.
                draws, lefts = reaching[head] & (u(node.is_leaf) - one), up_to[node.place]
                if members is not None and (node.cut < 0 or node.gap_goes != NO_DEFAULT):
                    lefts = _going_left(node, cells[row, node.column], members, starts, up_to)
                lefts, left, right = lefts & draws, node.children[0], node.children[1]
                queue[tail], reaching[tail] = left, lefts
                tail += u(lefts != 0)
                queue[tail], reaching[tail] = right, draws ^ lefts
                tail += u(lefts != draws)

        # Add up the leaves that were reached.
        for j in range(u(values.shape[1] if reached is None else 1)):
            total, output = 0.0, j
            for each in range(n_leaves):
                leaf, draws = nodes[queue[leaves[each]]], reaching[leaves[each]]
                added, out = values[leaf.value, j], leaf.output + j
                if margins is not None:
                    for draw in range(u(WORD)):
                        margins[row, out, first_draw + draw] += (
                            added if draws >> draw & one else 0.0
                        )
                if sums is not None:
                    if out != output:  # a running total in a register is quicker to add to
                        sums[row, output] += total
                        total, output = 0.0, out
                    total += added * _count_bits(draws)
                if reached is not None:
                    reached[n_reached, 0], reached[n_reached, 1] = row, leaf.value
                    reached[n_reached, 2] = _count_bits(draws)
                    n_reached += 1
            if sums is not None:
                sums[row, output] += total
    return n_reached


@compiled
def _count_bits(word: Any) -> Any:
    """The compiler knows this pattern, and uses the processor's own instruction."""
    u: Any = np.uint64
    word -= word >> u(1) & u(0x5555555555555555)
    word = (word & u(0x3333333333333333)) + (word >> u(2) & u(0x3333333333333333))
    word = word + (word >> u(4)) & u(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * u(0x0101010101010101) >> u(56))


@compiled
def _going_left(node: Any, cell: int, members: Ints, starts: Ints, up_to: Ints) -> Any:
    """The draws that go left at a split into sets, or at one with a default branch.

    A split into sets has a negative `cut`, and sends left where ``members[cell - 1 - cut]`` is 1.
    """
    u: Any = np.uint64
    if cell == KEPT:
        return -u(node.gap_goes == LEFT)
    if node.cut >= 0:
        return up_to[node.place]
    if cell != GAP:
        return -u(members[cell - 1 - node.cut])
    lefts, start = u(0), starts[node.column]
    for each in range(starts[node.column + 1] - start - 1):
        in_cell = up_to[u(start + each + 1)] ^ up_to[u(start + each)]
        lefts |= in_cell * u(members[u(each - 1 - node.cut)])
    return lefts
