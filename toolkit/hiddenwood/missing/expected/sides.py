"""What each split means for a density: which of a variable's values go to each child.

Repeated splits on one variable narrow a single interval or set. A node's *side* is what is left of
its parent's variable on arriving there. Multiplying the splits' own probabilities would be wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.expected.forest import LEAF, Forest


@dataclass(frozen=True)
class Sides:
    """Each node's side. All arrays are (nodes,).

    A side is the stretch of `Bins.positions` from `low` to `high`. If its variable has no order,
    it is instead the entry `subset` of `subsets`.
    """

    variable: Ints  # that a split is on; -1 for a leaf
    low: Floats
    high: Floats
    subset: Ints  # or -1
    subsets: list[tuple[int, Floats]]  # a variable, and the share of each of its bins

    @cached_property
    def subset_steps(self) -> Ragged:
        """For each of `subsets`, the change in its share from one bin to the next."""
        return Ragged.of([np.diff(shares, prepend=0) for _, shares in self.subsets])


def find_sides(forest: Forest, coupling: Coupling, bins: Sequence[Bins]) -> Sides:
    """Go down the forest a level at a time, and narrow the side at each split."""
    is_split = forest.column != LEAF
    variable = np.where(is_split, coupling.variable[forest.column], -1).astype(np.int32)
    before = _last_constraint(forest.parent, variable)

    unordered = np.bincount(coupling.variable, minlength=len(bins)) > 1
    unordered[variable[is_split & (forest.cut < 0)]] = True
    unordered |= [each.n_rare > 0 for each in bins]  # their values do not ascend
    # Where each threshold falls among its variable's values.
    cut_position = np.zeros(len(variable))
    for column, nodes in enumerate(forest.nodes_by_column()):
        n_left = np.searchsorted(coupling.held[column], forest.cut[nodes], side="right")
        cut_position[nodes] = np.append(0, bins[coupling.variable[column]].positions)[n_left]

    n_bins = np.array([each.count for each in bins])
    low, high = np.zeros(len(variable)), np.zeros(len(variable))
    subsets = _Subsets(forest, coupling, bins)
    for splits in forest.levels:
        first = before[splits] < 0
        start = np.where(first, 0, low[before[splits]])
        end = np.where(first, n_bins[variable[splits]], high[before[splits]])
        middle = np.clip(cut_position[splits], start, end)
        left, right = forest.left[splits], forest.right[splits]
        low[left], high[left], low[right], high[right] = start, middle, middle, end
        for node in splits[unordered[variable[splits]]].tolist():
            subsets.split(node, before[node])
    return Sides(variable, low, high, subsets.of_node, subsets.shares)


def _last_constraint(parent: Ints, variable: Ints) -> Ints:
    """For each split, the node where its path last branched on the same variable, or -1."""
    found = np.full(len(parent), -1, dtype=np.int32)
    nodes = below = np.flatnonzero((variable >= 0) & (parent >= 0))
    while len(nodes):
        above = parent[below]
        same = variable[above] == variable[nodes]
        found[nodes[same]] = below[same]
        climbing = ~same & (parent[above] >= 0)
        nodes, below = nodes[climbing], above[climbing]
    return found


class _Subsets:
    """Numbers the distinct sets of values that occur as sides."""

    def __init__(self, forest: Forest, coupling: Coupling, bins: Sequence[Bins]) -> None:
        self._forest, self._coupling, self._bins = forest, coupling, bins
        self.of_node = np.full(len(forest.column), -1, dtype=np.int32)
        self.shares: list[tuple[int, Floats]] = []
        self._masks: list[Ints] = []
        self._numbers: dict[tuple[int, bytes], int] = {}
        self._children: dict[tuple[int, int, int], tuple[int, int]] = {}

    def split(self, node: int, before: int) -> None:
        """Give a split's children their subsets. `before` is from `_last_constraint`."""
        forest = self._forest
        column = int(forest.column[node])
        arriving = int(self.of_node[before]) if before >= 0 else -1
        key = column, int(forest.cut[node]), arriving
        if key not in self._children:
            variable = int(self._coupling.variable[column])
            left = forest.goes_left(node, self._coupling.held[column])
            possible = self._masks[arriving] if arriving >= 0 else True
            self._children[key] = (
                self._number(variable, possible & left),
                self._number(variable, possible & ~left),
            )
        self.of_node[forest.left[node]], self.of_node[forest.right[node]] = self._children[key]

    def _number(self, variable: int, mask: Ints) -> int:
        key = variable, mask.tobytes()
        if key not in self._numbers:
            self._numbers[key] = len(self._masks)
            self._masks.append(mask)
            self.shares.append((variable, self._bins[variable].share_allowed(mask)))
        return self._numbers[key]


def leaf_boxes(forest: Forest, sides: Sides, bins: Sequence[Bins], tree: int) -> dict[int, Floats]:
    """For each variable that a tree splits on, the share of each bin in each leaf's box."""
    first, last = forest.roots[tree], forest.roots[tree + 1]
    nodes = first + np.flatnonzero(forest.column[first:last] == LEAF)
    leaves = np.arange(len(nodes))
    used = np.unique(sides.variable[first:last])
    shares = {int(v): np.ones((len(nodes), bins[v].count)) for v in used[used >= 0]}
    while (inner := forest.parent[nodes] >= 0).any():
        nodes, leaves = nodes[inner], leaves[inner]
        split_on = sides.variable[forest.parent[nodes]]
        for variable in np.unique(split_on[split_on >= 0]):
            here, own = nodes[split_on == variable], leaves[split_on == variable]
            if sides.subset[here[0]] >= 0:
                side = np.array([sides.subsets[each][1] for each in sides.subset[here]])
            else:
                ends = np.array([sides.high[here], sides.low[here]])[:, :, None]
                below_high, below_low = np.clip(ends - np.arange(bins[variable].count), 0, 1)
                side = below_high - below_low  # (nodes, bins): each bin's share between the two
            # Sides shrink along a path, so the least share is the last split's.
            shares[variable][own] = np.minimum(shares[variable][own], side)
        nodes = forest.parent[nodes]
    return shares
