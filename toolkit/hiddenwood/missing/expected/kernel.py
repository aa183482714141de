"""The exact expectation of a forest under a mixture (Khosravi et al., 2020), compiled.

A block of rows goes down each tree together. At a split, rows that have the value part left and
right, and rows that lack it go both ways. A group of rows carries one vector: the chance, in each
component, of the turns that it took blind. So that vector is computed once for the whole group, and
a row pays only for one dot product with its posterior at each leaf that it can reach.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, LEFT, Forest
from hiddenwood.missing.expected.sides import Sides

ROWS_A_BLOCK = 512
_CACHED_SPLITS = 128
_SPARE_PAIRS = 4096


@dataclass(frozen=True)
class Masses:
    """A mixture's probabilities of sides, laid out for the kernel."""

    cumulative: Floats  # (all bins + 2 a variable, components)
    starts: Ints  # of each variable in `cumulative`
    of_subsets: Floats  # (subsets, components)

    @classmethod
    def of(cls, mixture: BinnedMixture, sides: Sides, dtype: type) -> "Masses":
        # The extra last row lets a position at the very end be read like any other.
        parts = [np.pad(each.T, ((0, 1), (0, 0)), "edge") for each in mixture.cumulative]
        tables = np.split(mixture.tables, mixture.starts[1:-1])
        subsets = np.array([share @ tables[variable] for variable, share in sides.subsets])
        return cls(
            np.ascontiguousarray(np.vstack(parts), dtype=dtype),
            np.cumsum([0, *map(len, parts)]),
            subsets.reshape(-1, len(mixture.weights)).astype(dtype),
        )


def expected_margins(
    forest: Forest, sides: Sides, masses: Masses, cells: Ints, posterior: Floats
) -> Floats:
    """(rows, margins), for one block of rows."""
    margins = np.tile(forest.base, (len(cells), 1))
    _run(forest, sides, masses, cells, posterior, range(forest.n_trees), margins, 0)
    return margins


def leaf_probabilities(
    forest: Forest, sides: Sides, masses: Masses, cells: Ints, posterior: Floats, trees: range
) -> tuple[Ints, Ints, Floats]:
    """Every row and leaf of `trees` that the row can reach, with the probability of that."""
    room = 8 * len(cells) * len(trees) + _SPARE_PAIRS
    while True:
        count, found = _run(forest, sides, masses, cells, posterior, trees, np.empty((0, 0)), room)
        if count <= room:
            return found[0][:count], found[1][:count], found[2][:count]
        room = count


def chances_of_left(forest: Forest, sides: Sides, masses: Masses) -> Floats:
    """(nodes, components): the chance that a gap goes left at each split, given its path."""
    chances = np.empty((len(forest.column), masses.cumulative.shape[1]), masses.cumulative.dtype)
    chances[:] = (forest.gap_goes == LEFT)[:, None]
    _chances_of_left(
        (sides.variable, sides.low, sides.high, sides.subset),
        (masses.cumulative, masses.starts, masses.of_subsets),
        forest.left,
        forest.right,
        chances,
    )
    return chances


def _run(
    forest: Forest,
    sides: Sides,
    masses: Masses,
    cells: Ints,
    posterior: Floats,
    trees: range,
    margins: Floats,
    room: int,
) -> tuple[int, tuple[Ints, Ints, Floats]]:
    pairs = np.empty(room, dtype=np.int32), np.empty(room, dtype=np.int32), np.empty(room)
    count = _walk(
        forest.nodes,
        forest.roots[trees.start : trees.stop],
        forest.output[trees.start : trees.stop],
        forest.values,
        len(forest.levels),
        (sides.variable, sides.low, sides.high, sides.subset),
        (masses.cumulative, masses.starts, masses.of_subsets),
        np.ascontiguousarray(cells.T),
        posterior,
        margins,
        pairs,
    )
    return count, pairs


@compiled
def _walk(
    nodes: tuple[Ints, Ints, Ints, Ints, Ints, Ints],
    roots: Ints,
    output: Ints,
    values: Floats,
    depth: int,
    sides: tuple[Ints, Floats, Floats, Ints],
    masses: tuple[Floats, Ints, Floats],
    cells: Ints,
    posterior: Floats,
    margins: Floats,
    pairs: tuple[Ints, Ints, Floats],
) -> int:
    """Add to `margins`; or, if `pairs` has room, list (row, leaf, probability) and count them.

    Indices are unsigned, which spares numba its check for negative ones.
    """
    u: Any = np.uint64
    column, cut, left, right, gap_goes, members = nodes
    pair_row, pair_leaf, pair_probability = pairs
    n_rows, n_components = cells.shape[1], u(posterior.shape[1])
    order = np.arange(n_rows).astype(np.uint32)
    rights, gaps = np.empty(n_rows + 1, np.uint32), np.empty(n_rows + 1, np.uint32)
    reached = np.empty(n_rows)
    vectors = np.ones((2 * depth + 3, posterior.shape[1]), posterior.dtype)  # the first stays 1
    turns = np.empty((_CACHED_SPLITS, posterior.shape[1]), posterior.dtype)
    turn_of = np.full(_CACHED_SPLITS, -1)
    stack = np.empty((3 * depth + 4, 5), np.uint64)  # node, first row, end, vector, free vector
    has_gaps = np.array([len(own) > 0 and own.min() < 0 for own in cells])
    n_pairs = 0

    for tree in range(len(roots)):
        top = _push(stack, u(0), roots[tree], u(0), u(n_rows), u(0), u(1))
        while top:
            top -= u(1)
            node, first, end = stack[top, 0], stack[top, 1], stack[top, 2]
            vector, free = stack[top, 3], stack[top, 4]

            if column[node] == LEAF:
                leaf, out = u(left[node]), u(output[tree])
                if vector == 0 and len(pair_row) == 0 and values.shape[1] == 1:
                    value = values[leaf, 0]
                    for i in range(first, end):
                        margins[order[i], out] += value
                    continue
                for i in range(first, end):
                    total = posterior.dtype.type(vector == 0)
                    if vector:
                        row = u(order[i])
                        for k in range(n_components):
                            total += posterior[row, k] * vectors[vector, k]
                    reached[i] = total
                if len(pair_row):
                    for i in range(first, end):
                        if n_pairs < len(pair_row):
                            pair_row[n_pairs], pair_leaf[n_pairs] = order[i], leaf
                            pair_probability[n_pairs] = reached[i]
                        n_pairs += 1
                    continue
                for j in range(u(values.shape[1])):
                    value = values[leaf, j]
                    for i in range(first, end):
                        margins[order[i], out + j] += reached[i] * value
                continue

            # Part the rows in place: left, right, gaps. No branch here depends on a row.
            on, limit = u(column[node]), cut[node]
            middle, n_right, n_gaps = first, u(0), u(0)
            if limit >= 0 and not has_gaps[on]:
                for i in range(first, end):
                    at = order[i]
                    order[middle] = rights[i - middle] = at
                    middle += u(cells[on, at] <= limit)
                n_right = end - middle
            elif limit >= 0 and gap_goes[node] == BOTH_WAYS:
                for i in range(first, end):
                    at = order[i]
                    cell = cells[on, at]
                    order[middle] = rights[n_right] = gaps[n_gaps] = at
                    middle += u(np.uint32(cell) <= np.uint32(limit))
                    n_right += u(cell > limit)
                    n_gaps += u(cell < 0)
            else:
                for i in range(first, end):
                    at = order[i]
                    cell = cells[on, at]
                    known = (
                        cell <= limit if limit >= 0 else members[u(max(cell, 0) - 1 - limit)] != 0
                    )
                    blind = (cell < 0) & (gap_goes[node] == BOTH_WAYS)
                    goes_left = gap_goes[node] == LEFT if cell < 0 else known
                    order[middle] = rights[n_right] = gaps[n_gaps] = at
                    middle += u(goes_left)
                    n_right += u((not goes_left) & (not blind))
                    n_gaps += u(blind)
            seen = middle + n_right
            for i in range(n_right):
                order[middle + i] = rights[i]
            top = _push(stack, top, left[node], first, middle, vector, free)
            top = _push(stack, top, right[node], middle, seen, vector, free)
            if n_gaps:
                for i in range(n_gaps):
                    order[seen + i] = gaps[i]
                slot = node % u(_CACHED_SPLITS)
                if turn_of[slot] != node:
                    turn_of[slot] = node
                    _chance_of_left(sides, masses, node, left[node], right[node], turns, slot)
                for k in range(n_components):
                    vectors[free, k] = vectors[vector, k] * turns[slot, k]
                for k in range(n_components):
                    vectors[free + u(1), k] = vectors[vector, k] - vectors[free, k]
                top = _push(stack, top, left[node], seen, end, free, free + u(1))
                top = _push(stack, top, right[node], seen, end, free + u(1), free + u(2))
    return n_pairs


@compiled
def _push(stack: Ints, top: int, node: int, first: int, end: int, vector: int, free: int) -> Any:
    """Queue a group of rows, unless it is empty."""
    stack[top, 0], stack[top, 1], stack[top, 2] = node, first, end
    stack[top, 3], stack[top, 4] = vector, free
    return top + np.uint64(end > first)


@compiled
def _chances_of_left(
    sides: tuple[Ints, Floats, Floats, Ints],
    masses: tuple[Floats, Ints, Floats],
    left: Ints,
    right: Ints,
    chances: Floats,
) -> None:
    for node in range(len(chances)):
        if sides[0][node] >= 0:
            _chance_of_left(sides, masses, node, left[node], right[node], chances, node)


@compiled
def _chance_of_left(
    sides: tuple[Ints, Floats, Floats, Ints],
    masses: tuple[Floats, Ints, Floats],
    node: int,
    left: int,
    right: int,
    turns: Floats,
    slot: int,
) -> None:
    """Each component's chance of the left child, given the path so far."""
    variable, low, high, subset = sides
    cumulative, starts, of_subsets = masses
    u, real = np.uint64, turns.dtype.type
    tiny, zero, one = real(1e-30), real(0), real(1)
    if subset[left] >= 0:
        a, b = u(subset[left]), u(subset[right])
        for k in range(u(turns.shape[1])):
            turns[slot, k] = of_subsets[a, k] / (of_subsets[a, k] + of_subsets[b, k] + tiny)
        return
    start = starts[variable[node]]
    a, b, c = u(start + int(low[left])), u(start + int(high[left])), u(start + int(high[right]))
    in_a, in_b, in_c = real(low[left] % 1), real(high[left] % 1), real(high[right] % 1)
    for k in range(u(turns.shape[1])):
        at_a = cumulative[a, k] + in_a * (cumulative[a + u(1), k] - cumulative[a, k])
        at_b = cumulative[b, k] + in_b * (cumulative[b + u(1), k] - cumulative[b, k])
        at_c = cumulative[c, k] + in_c * (cumulative[c + u(1), k] - cumulative[c, k])
        turns[slot, k] = min(max((at_b - at_a) / max(at_c - at_a, tiny), zero), one)
