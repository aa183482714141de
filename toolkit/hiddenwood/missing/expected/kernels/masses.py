"""What `exact.py` reads of a mixture, worked out once for a forest.

That is two things for each component: the chance that a missing value goes left at each split,
given the splits above it; and each subtree's mean value for a row that lacks every column in it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, aligned
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood.missing.expected.sides import Sides

# The two slots that `Subtrees` reserves: that of an unprepared split, and that of a leaf.
NO_SLOT, LEAF_SLOT = 0, 1


@dataclass(frozen=True)
class Masses:
    """Each split's chance of going left, in a form that takes little memory.

    `cumulative` has each variable's cumulative distribution in each component. A split's three
    `marks` are positions among its rows, between which it is linear: the lowest value that reaches
    the split, its threshold, and the highest value. If the distribution has the values a, b and c
    there, a gap goes left with the chance (b - a) / (c - a).
    """

    cumulative: Floats  # (all bins + 1 a variable + 1 a subset + 1, components)
    marks: Floats  # (nodes, 3)

    @classmethod
    def of(cls, mixture: BinnedMixture, forest: Forest, sides: Sides, dtype: type) -> "Masses":
        cumulative, starts = mixture.distributions.cumulative.T, mixture.distributions.starts
        splits = np.flatnonzero(sides.variable >= 0)
        left, right = forest.left[splits], forest.right[splits]
        ends = np.column_stack([sides.low[left], sides.high[left], sides.high[right]])
        marks = np.zeros((len(forest.column), 3))
        marks[splits] = starts[sides.variable[splits], None] + ends

        # A split into sets has no such positions. Rows are added for it, with the chances of its
        # left set (b) and of both its sets (c). The first row, of zeros, serves as a.
        tables = np.split(mixture.tables, mixture.starts[1:-1])
        subsets = [share @ tables[variable] for variable, share in sides.subsets]
        sets = sides.subset[left] >= 0
        children = np.column_stack([sides.subset[left[sets]], sides.subset[right[sets]]])
        pairs, pair = np.unique(children, axis=0, return_inverse=True)
        marks[splits[sets], 0] = 0
        marks[splits[sets], 1] = starts[-1] + children[:, 0]
        marks[splits[sets], 2] = starts[-1] + len(subsets) + pair
        # The extra last row lets a position at the very end be read like any other.
        rows = [cumulative, *subsets, *(subsets[a] + subsets[b] for a, b in pairs), cumulative[0]]
        return cls(_aligned_copy(np.vstack(rows), dtype), marks)


@dataclass(frozen=True)
class Subtrees:
    """What is worked out beforehand for the splits.

    Each has a *slot*. A tree's slots are adjacent, and children come before their parent.
    """

    slot: Ints  # of each node
    starts: Ints  # (trees + 1,): each tree's first slot
    parts: Ints  # (slots, 3): the column's place among the stacked cells, and the children's slots
    turns: Floats  # (slots, components): the chance of the left child
    means: Floats  # (slots, components), over `scale`: for a row that lacks every column below
    scale: float

    @classmethod
    def of(cls, forest: Forest, values: Floats, chances_of_left: Floats) -> "Subtrees":
        """`chances_of_left` is (nodes, components). If it has no rows, no split gets a slot."""
        dtype, is_leaf = chances_of_left.dtype, forest.column == LEAF
        levels = forest.levels[::-1] if len(chances_of_left) else []
        splits = np.concatenate([np.empty(0, np.int32), *levels])
        tree = np.searchsorted(forest.roots, splits, side="right") - 1
        splits = splits[np.argsort(tree, kind="stable")]
        starts = np.cumsum([2, *np.bincount(tree, minlength=forest.n_trees)])
        slot = np.where(is_leaf, LEAF_SLOT, NO_SLOT).astype(np.uint32)
        slot[splits] = 2 + np.arange(len(splits))
        parts = np.zeros((starts[-1], 3), np.uint32)
        parts[2:, 0] = forest.cell_starts[forest.column[splits]]
        parts[2:, 1:] = slot[forest.packed["children"][splits]]

        # The means are filled in from the deepest splits up.
        turns, means = (aligned((starts[-1], chances_of_left.shape[1]), dtype) for _ in range(2))
        turns[:2] = means[:2] = 0  # These are the two reserved slots.
        turns[2:] = chances_of_left[splits]
        # The leaves may not fit in float32, so they are divided by a power of 2 near the largest.
        scale = 2.0 ** (np.frexp(np.abs(values).max())[1] - 1)
        own = (is_leaf * values[forest.packed["value"], 0] / scale).astype(dtype)[:, None]
        # A child adds its mean if it is a split, and its `own` value if it is a leaf. The other of
        # the two is 0.
        for level in levels:
            left, right = (
                means[slot[c]] + own[c] for c in (forest.left[level], forest.right[level])
            )
            means[slot[level]] = right + turns[slot[level]] * (left - right)
        return cls(slot, starts, parts, turns, means, float(scale))


def _aligned_copy(array: Floats, dtype: Any) -> Floats:
    copy = aligned(array.shape, dtype)
    copy[:] = array
    return copy
