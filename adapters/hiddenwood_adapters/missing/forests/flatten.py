"""From a library's trees to one flat `Forest` over the same features.

All thresholds on a feature become its edges, and each split is restated in terms of the cells
between those. A categorical split, or one that treats 0 as a gap, becomes a set of cells.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.batching import members_of_groups
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.expected.forest import LEAF, LEFT, RIGHT, Forest
from hiddenwood_adapters.missing.forests.imported import ImportedModel, RawTree

# The edges of the cell that counts as 0. LightGBM takes any number within 1e-35 of it for 0.
_AROUND_ZERO = np.array([np.nextafter(-np.float64(np.float32(1e-35)), -1), np.float32(1e-35)])


class CellSets:
    """Collects `Forest.members`: the sets of cells that splits send left, each stored once."""

    def __init__(self) -> None:
        self._cuts: dict[Hashable, int] = {}
        self._masks: list[Floats] = [np.zeros(1)]  # The array must never be empty.
        self._size = 1

    def cut(self, goes_left: Bools) -> int:
        """`Forest.cut` for a split that sends these cells left. A threshold needs no set."""
        n_left = int(goes_left.sum())
        if n_left and goes_left[:n_left].all():
            return n_left - 1
        key = np.packbits(goes_left).tobytes(), len(goes_left)
        if key not in self._cuts:
            self._cuts[key] = -1 - self._size
            self._masks.append(goes_left)
            self._size += len(goes_left)
        return self._cuts[key]

    def members(self) -> Ints:
        return np.concatenate(self._masks).astype(np.uint8)


def flatten(imported: ImportedModel, *, zeros_are_gaps: bool = False) -> Forest:
    """The forest, in which every gap takes the library's own default branch.

    With `zeros_are_gaps`, a 0 takes that branch too, as it does in XGBoost's sparse input.
    """
    trees = imported.trees
    roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])

    def joined(part: Callable[[RawTree], Floats]) -> Floats:
        return np.concatenate([part(tree) for tree in trees])

    feature, threshold = joined(lambda tree: tree.feature), joined(lambda tree: tree.threshold)
    default_left, is_leaf = joined(lambda tree: tree.default_left), feature < 0
    zero_is_gap = joined(lambda tree: np.broadcast_to(tree.zero_is_gap, len(tree.feature)))
    # That matters only where the default branch is not the one that a 0 takes anyway.
    diverts_zero = (zero_is_gap | zeros_are_gaps) & ((threshold >= 0) != default_left)
    subsets_on: dict[int, dict[int, tuple[Sequence[int], bool]]] = defaultdict(dict)
    for root, tree in zip(roots, trees, strict=False):
        for node, subset in tree.subsets.items():
            subsets_on[tree.feature[node]][root + node] = subset

    cut, cell_sets, all_edges = np.zeros(len(feature), dtype=np.int32), CellSets(), []
    for own, nodes in enumerate(members_of_groups(feature, imported.n_features)):
        subsets = subsets_on[own]
        numeric = nodes[~np.isin(nodes, list(subsets))]
        # The libraries round a code down, so its cell reaches from itself to the next integer.
        codes = np.array([code for listed, _ in subsets.values() for code in listed], float)
        around_codes = np.nextafter(np.concatenate([codes, codes + 1]), -np.inf)
        around_zero = _AROUND_ZERO if diverts_zero[numeric].any() else np.empty(0)
        edges = np.unique(np.concatenate([threshold[numeric], around_codes, around_zero]))
        all_edges.append(edges)

        cut[numeric] = np.searchsorted(edges, threshold[numeric])
        cells = np.arange(len(edges) + 1)
        is_zero = cells == np.searchsorted(edges, 0.0)
        for node in numeric[diverts_zero[numeric]]:
            cut[node] = cell_sets.cut(np.where(is_zero, default_left[node], cells <= cut[node]))
        for node, (listed, go_left) in subsets.items():
            cut[node] = cell_sets.cut(np.isin(cells, np.searchsorted(edges, listed)) == go_left)

    root_of_node = np.repeat(roots[:-1], np.diff(roots))
    left = np.where(is_leaf, is_leaf.cumsum() - 1, root_of_node + joined(lambda tree: tree.left))
    right = np.where(is_leaf, 0, root_of_node + joined(lambda tree: tree.right))
    return Forest(
        roots=roots.astype(np.int64),
        column=np.where(is_leaf, LEAF, feature).astype(np.int32),
        cut=cut,
        left=left.astype(np.int32),
        right=right.astype(np.int32),
        gap_goes=np.where(default_left, LEFT, RIGHT).astype(np.int8),
        members=cell_sets.members(),
        values=joined(lambda tree: tree.scale * tree.values[tree.feature < 0].astype(np.float64)),
        output=np.array([tree.output for tree in trees], dtype=np.int32),
        base=np.array(imported.base, dtype=np.float64),
        edges=Ragged.of(all_edges),
    )
