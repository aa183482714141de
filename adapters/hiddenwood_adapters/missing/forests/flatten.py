"""From a library's trees to one flat forest over the same features."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.expected.forest import LEAF, LEFT, RIGHT, Forest
from hiddenwood_adapters.missing.forests.imported import Imported, RawTree

_AROUND_ZERO = np.array([np.nextafter(-np.float64(np.float32(1e-35)), -1), np.float32(1e-35)])


class Members:
    """Collects the cell sets of a forest's set splits, storing each distinct one once."""

    def __init__(self, present: Ints | None = None) -> None:
        """`present` are the members of a forest that is to get more."""
        self._cuts: dict[Hashable, int] = {}
        self._parts: list[Floats] = [np.zeros(1) if present is None else present]
        self._size = len(self._parts[0])

    def cut(self, goes_left: Floats) -> int:
        """The `Forest.cut` of a split that sends these cells left."""
        n_left = int(goes_left.sum())
        if n_left and goes_left[:n_left].all():
            return n_left - 1
        key = np.packbits(goes_left).tobytes(), len(goes_left)
        if key not in self._cuts:
            self._cuts[key] = -1 - self._size
            self._parts.append(goes_left)
            self._size += len(goes_left)
        return self._cuts[key]

    def array(self) -> Floats:
        return np.concatenate(self._parts).astype(np.uint8)


def flatten(imported: Imported, *, zeros_are_gaps: bool = False) -> Forest:
    """The forest in which every gap takes the library's own default branch."""
    trees = imported.trees
    roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])
    offsets = np.repeat(roots[:-1], np.diff(roots))

    def joined(part: Callable[[RawTree], Floats]) -> Floats:
        return np.concatenate([part(tree) for tree in trees])

    feature, threshold = joined(lambda t: t.feature), joined(lambda t: t.threshold)
    default_left, is_leaf = joined(lambda t: t.default_left), feature < 0
    zero_is_gap = joined(
        lambda t: np.zeros(len(t.feature), bool) if t.zero_is_gap is None else t.zero_is_gap
    )
    zero_is_gap = (zero_is_gap | zeros_are_gaps) & ((threshold >= 0) != default_left)
    subsets: dict[int, dict[int, tuple[Sequence[int], bool]]] = defaultdict(dict)
    for root, tree in zip(roots, trees, strict=False):
        for node, subset in tree.subsets.items():
            subsets[tree.feature[node]][root + node] = subset

    cut, members, edges = np.zeros(len(feature), dtype=np.int32), Members(), []
    by_feature = np.argsort(feature, kind="stable")
    bounds = np.searchsorted(feature[by_feature], np.arange(imported.n_features + 1))
    for own in range(imported.n_features):
        nodes = np.setdiff1d(by_feature[bounds[own] : bounds[own + 1]], list(subsets[own])).astype(
            int
        )
        codes = np.array([code for listed, _ in subsets[own].values() for code in listed], float)
        around_codes = np.nextafter(np.concatenate([codes, codes + 1]), -np.inf)
        around_zero = _AROUND_ZERO if zero_is_gap[nodes].any() else np.empty(0)
        edges.append(np.unique(np.concatenate([threshold[nodes], around_codes, around_zero])))
        cut[nodes] = np.searchsorted(edges[own], threshold[nodes])
        cells = np.arange(len(edges[own]) + 1)
        for node in nodes[zero_is_gap[nodes]]:
            is_zero = cells == np.searchsorted(edges[own], 0.0)
            cut[node] = members.cut(np.where(is_zero, default_left[node], cells <= cut[node]))
        for node, (listed, go_left) in subsets[own].items():
            cut[node] = members.cut(np.isin(cells, np.searchsorted(edges[own], listed)) == go_left)

    return Forest(
        roots=roots.astype(np.int64),
        column=np.where(is_leaf, LEAF, feature).astype(np.int32),
        cut=cut,
        left=np.where(is_leaf, is_leaf.cumsum() - 1, joined(lambda t: t.left) + offsets).astype(
            np.int32
        ),
        right=np.where(is_leaf, 0, joined(lambda t: t.right) + offsets).astype(np.int32),
        gap_goes=np.where(default_left, LEFT, RIGHT).astype(np.int8),
        members=members.array(),
        values=joined(lambda t: t.scale * t.values[t.feature < 0].astype(np.float64)),
        output=np.array([tree.output for tree in trees], dtype=np.int32),
        base=np.array(imported.base, dtype=np.float64),
        edges=Ragged.of(edges),
    )
