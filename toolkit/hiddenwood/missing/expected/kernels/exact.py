"""The exact expectation of a forest under a mixture (Khosravi et al., 2020), compiled.

Within a component, a leaf's chance is the product of the chances of the *blind turns* on the way to
it: the branches that are taken for missing values. A row's expectation is the sum over leaves and
components of that product, times the component's posterior, times the leaf's value.

64 rows go down each tree together, as the bits of a word. At a split, rows that have the value part
left and right, and rows that lack it go both ways. Rows that took the same blind turns form a
group, which carries one vector with that product for each component. A row takes one dot product
with its posterior where it ends. That is at a leaf, or at a split below which it lacks every
column, since that subtree's mean is known beforehand. No row's sums depend on the other rows.

Sets of rows are looked up by *stacked cell*: the cells of all columns end to end, with a place for
a gap before each column's. The compiled loops cast indices to unsigned integers with `u`, which
spares numba its check for negative ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hiddenwood.arrays import Floats, Ints, aligned
from hiddenwood.compiled import compiled
from hiddenwood.missing.expected.forest import KEPT, LEFT, RIGHT, Forest, Nodes
from hiddenwood.missing.expected.kernels.completions import WORD
from hiddenwood.missing.expected.kernels.masses import LEAF_SLOT, Masses, Subtrees

ROWS_A_BLOCK = 512  # that go down each tree in turn, while it is in the processor's cache
_MOST_PREPARED = 2**24  # nodes × components; a larger forest works out its turns as it goes
_CACHED_TURNS = 1024  # splits whose chances such a forest keeps at hand
# A group is a set of rows at a node. `vector` is the row of `vectors` that has its product, and
# `free` is the first row of `vectors` that its descendants may overwrite.
_GROUP = np.dtype([("rows", "u8"), ("node", "u8"), ("vector", "u8"), ("free", "u8")])
# A pair is a row and a leaf that it can reach, with the probability of that.
_PAIR = np.dtype([("row", "i4"), ("leaf", "i4"), ("chance", "f8")])


@dataclass(frozen=True)
class Kernel:
    """Its methods take `cells` (rows, columns) and the `posterior` (rows, components)."""

    forest: Forest
    values: Floats  # These and `base` replace the forest's, whose large arrays are not copied.
    base: Floats
    masses: Masses
    subtrees: Subtrees

    @classmethod
    def of(cls, forest: Forest, masses: Masses) -> "Kernel":
        values, base = forest.centred()  # Rounding errors grow with the size of the leaves.
        # Subtree means are prepared only if they fit in memory, and leaves hold one value. With
        # several values, each of a subtree's means would cost a dot product.
        fits = len(forest.column) * masses.cumulative.shape[1] <= _MOST_PREPARED
        n_nodes = len(forest.column) if fits and forest.values.shape[1] == 1 else 0
        subtrees = Subtrees.of(forest, values, _chances_at_splits(masses, n_nodes))
        return cls(forest, values, base, masses, subtrees)

    def margins(self, cells: Ints, posterior: Floats) -> Floats:
        """(rows, margins), for one block of rows."""
        margins = np.tile(self.base, (len(cells), 1))
        self._run(cells, posterior, range(self.forest.n_trees), margins, None)
        return margins

    def leaves(self, cells: Ints, posterior: Floats, trees: range) -> tuple[Ints, Ints, Floats]:
        """Every row and leaf of `trees` that the row can reach, with the probability of that."""
        pairs = np.empty(8 * len(cells) * len(trees) + 1, _PAIR)  # a guess, corrected if too low
        while (count := self._run(cells, posterior, trees, None, pairs)) > len(pairs):
            pairs = np.empty(count, _PAIR)
        row, leaf, chance = (pairs[name][:count].copy() for name in ("row", "leaf", "chance"))
        return row, leaf, chance

    def _run(
        self, cells: Ints, posterior: Floats, trees: range, margins: Floats | None, pairs: Any
    ) -> int:
        """Allocate the work arrays of `_walk` and call it. Either `margins` or `pairs` is None."""
        forest, subtrees, depth = self.forest, self.subtrees, len(self.forest.levels)
        vectors = aligned((2 * depth + 3, posterior.shape[1]), posterior.dtype)
        vectors[0] = 1
        blind = np.zeros(len(subtrees.parts), np.uint64)
        blind[LEAF_SLOT] = ~np.uint64(0)
        turns, turn_cache = subtrees.turns, None
        if len(turns) == LEAF_SLOT + 1:  # No split's chances were worked out beforehand.
            turns = aligned((_CACHED_TURNS, turns.shape[1]), turns.dtype)
            turn_cache = self.masses.cumulative, self.masses.marks, np.full(_CACHED_TURNS, -1)
        cells, starts = np.ascontiguousarray(cells), forest.cell_starts
        trees_part = forest.packed, forest.special_splits, forest.roots, self.values
        return _walk(
            *(*trees_part, trees.start, trees.stop),
            *(subtrees.slot, subtrees.starts, subtrees.parts, subtrees.means, subtrees.scale),
            turns,
            turn_cache,
            *(cells, starts, _as_words(cells, starts), posterior),
            *(vectors, blind, np.empty(3 * depth + 4, _GROUP), margins, pairs),
        )


def _chances_at_splits(masses: Masses, n_nodes: int) -> Floats:
    """(nodes, components), for the first nodes; 0 at a leaf."""
    chances = np.empty((n_nodes, masses.cumulative.shape[1]), masses.cumulative.dtype)
    _chances_of_left(masses.cumulative, masses.marks[:n_nodes], chances)
    return chances


def _as_words(cells: Ints, starts: Ints) -> Ints:
    """(words, stacked cells): sets of 64 rows, as bits.

    A column's first entry has the rows that lack it. Each further one has the rows that are in that
    cell or a lower one, and so go left at a threshold there. `KEPT` counts as the lowest cell.
    """
    words, firsts = np.zeros((-(-len(cells) // WORD), starts[-1]), np.uint64), starts[:-1]
    rows = np.arange(len(cells))
    places = (rows // WORD * starts[-1])[:, None] + (firsts + 1) + np.where(cells == KEPT, 0, cells)
    bits = np.left_shift(1, rows % WORD).view(np.uint64)
    np.add.at(words.ravel(), places.ravel(), bits.repeat(cells.shape[1]))
    # One running sum serves all columns. A column has each row once, so adding bits unites sets.
    # At the start of a column, the rows that the last one added are subtracted again.
    lacking, every = words[:, firsts], np.add.reduceat(bits, rows[::WORD])[:, None]
    words[:, 0], words[:, firsts[1:]] = 0, lacking[:, :-1] - every
    words.cumsum(axis=1, out=words)
    words[:, firsts] = lacking
    return words


@compiled
def _walk(
    nodes: Nodes,
    members: Ints | None,
    roots: Ints,
    values: Floats,
    first_tree: int,
    end_tree: int,
    slot: Ints,
    slot_starts: Ints,
    parts: Ints,
    means: Floats,
    scale: float,
    turns: Floats,
    turn_cache: tuple[Floats, Floats, Ints] | None,
    cells: Ints,
    starts: Ints,
    words: Ints,
    posterior: Floats,
    vectors: Floats,
    blind: Ints,
    stack: Any,
    margins: Floats | None,
    pairs: Any,
) -> int:
    """Add to `margins`; or count each row's leaves, and list as many as `pairs` has room for.

    The forest is `nodes`, `members`, `roots` and `values`. The arguments from `slot` to `turns` are
    the fields of `Subtrees`, in which a *slot* is a split's index. `turns` (slots, components) has
    the chances of a blind turn to the left. If those were not worked out beforehand, it is a cache,
    which is filled from `turn_cache`. The rows are `cells`, and again `words` from `_as_words`.

    Three arrays are room to work in. `vectors` (places, components) holds the products along the
    path, and its first row is all ones. `blind` (slots,) has, as bits, the rows that lack every
    column below a slot and so end there. `stack` has the groups that are still to go down.
    """
    u: Any = np.uint64
    zero, one, n_components, n_pairs = u(0), u(1), u(posterior.shape[1]), 0
    for task in range(u(first_tree * len(words)), u(end_tree * len(words))):
        tree, word = task // u(len(words)), task % u(len(words))
        first, group, top = word * u(WORD), stack[0], one
        # All rows start at the root: those that lack the first column, and those that have it.
        group.rows = words[word, 0] | words[word, u(starts[1] - 1)]
        group.node, group.vector, group.free = roots[tree], zero, one
        if margins is not None:  # Find, from the leaves up, the rows that lack a whole subtree.
            for at in range(u(slot_starts[tree]), u(slot_starts[tree + one])):
                blind[at] = words[word, parts[at, 0]] & blind[parts[at, 1]] & blind[parts[at, 2]]
        while top:
            top -= one
            group = stack[top]
            at, rows, vector, free = group.node, group.rows, group.vector, group.free
            node, own = nodes[at], u(slot[at])

            # Rows that end here add the leaf's value, or the subtree's mean.
            ending = rows & blind[own]
            if ending:
                rows, weights, value = rows ^ ending, vector, values[node.value, 0]
                if not node.is_leaf:
                    weights, value = free, scale
                    for k in range(n_components):
                        vectors[free, k] = vectors[vector, k] * means[own, k]
                while ending:
                    row = first + u(trailing_zeros(ending))
                    ending &= ending - one
                    # `weights` is a row of `vectors`. With no blind turn it is 0, and the chance 1.
                    total = posterior.dtype.type(weights == 0)
                    for k in range(n_components * u(weights != 0)):
                        total += posterior[row, k] * vectors[weights, k]
                    if pairs is not None:
                        pair, n_pairs = pairs[min(n_pairs, len(pairs) - 1)], n_pairs + 1
                        pair.row, pair.leaf, pair.chance = row, node.value, total
                    if margins is not None:
                        margins[row, node.output] += total * value
                    # Leaves with several values always use the cache, so numba can leave this loop
                    # out where there is none.
                    if margins is not None and turn_cache is not None:
                        for j in range(one, u(values.shape[1])):
                            margins[row, node.output + j] += total * values[node.value, j]
                if not rows:
                    continue

            # The others go on: those with the value to one child, and those without it to both.
            gaps, lefts = rows & words[word, u(starts[node.column])], rows & words[word, node.place]
            if members is not None and (node.cut < 0 or node.gap_goes == RIGHT):
                lefts = _going_left(node, members, cells, first, rows ^ gaps)
            # A group is always written, and counted only if it has rows: that takes no branch.
            group.node, group.rows = node.children[0], lefts
            top += u(lefts != 0)
            group, rights = stack[top], rows ^ lefts ^ gaps
            group.node, group.rows = node.children[1], rights
            group.vector, group.free = vector, free
            top += u(rights != 0)
            if gaps:
                if turn_cache is not None:
                    own = _cached_turn(turn_cache, at, turns)
                for k in range(n_components):
                    vectors[free, k] = vectors[vector, k] * turns[own, k]
                for k in range(n_components):
                    vectors[free + one, k] = vectors[vector, k] - vectors[free, k]
                for side in range(u(2)):
                    group, top = stack[top], top + one
                    group.node, group.rows = node.children[side], gaps
                    group.vector, group.free = free + side, free + side + one
    return n_pairs


@compiled
def _going_left(node: Any, members: Ints, cells: Ints, first: int, rows: Any) -> Any:
    """Which of some rows without a `GAP` go left, at a split that the words cannot tell."""
    u: Any = np.uint64
    lefts = u(0)
    while rows:
        lane = u(trailing_zeros(rows))
        rows &= rows - u(1)
        cell = cells[first + lane, node.column]
        if cell == KEPT:
            goes_left = node.gap_goes == LEFT
        elif node.cut < 0:  # The split is into sets, whose flags start at `members[-1 - cut]`.
            goes_left = members[u(cell - 1 - node.cut)] != 0
        else:
            goes_left = cell <= node.cut
        lefts |= u(goes_left) << lane
    return lefts


@compiled
def _cached_turn(turn_cache: tuple[Floats, Floats, Ints], node: Any, turns: Floats) -> Any:
    """The row of `turns` that has a split's chances of left, in a direct-mapped cache."""
    cumulative, marks, cached = turn_cache
    at, place = np.int64(node), np.int64(node % np.uint64(_CACHED_TURNS))
    if cached[place] != at:
        cached[place] = at
        _chances_of_left(cumulative, marks[at : at + 1], turns[place : place + 1])
    return np.uint64(place)


@compiled
def _chances_of_left(cumulative: Floats, marks: Floats, chances: Floats) -> None:
    """Fill `chances` (nodes, components) with the chance of the left child, given the path.

    A node's `marks` are fractional rows a, b and c of `cumulative`: the lowest value that reaches
    it, its threshold, and the highest. With F interpolated linearly between rows, the chance is
    (F(b) - F(a)) / (F(c) - F(a)).
    """
    u: Any = np.uint64
    real = chances.dtype.type
    for node in range(u(len(marks))):
        a, b, c = u(marks[node, 0]), u(marks[node, 1]), u(marks[node, 2])
        in_a, in_b = real(marks[node, 0] - a), real(marks[node, 1] - b)
        in_c = real(marks[node, 2] - c)
        for k in range(u(chances.shape[1])):
            at_a = cumulative[a, k] + in_a * (cumulative[a + u(1), k] - cumulative[a, k])
            at_b = cumulative[b, k] + in_b * (cumulative[b + u(1), k] - cumulative[b, k])
            at_c = cumulative[c, k] + in_c * (cumulative[c + u(1), k] - cumulative[c, k])
            left, both = at_b - at_a, at_c - at_a
            chances[node, k] = real(0) if left <= 0 else left / both if left < both else real(1)
