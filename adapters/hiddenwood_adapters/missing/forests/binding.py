"""Re-expressing a forest over a model's features as one over the user's own columns."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import GAP, Ints
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, LEFT, RIGHT, Forest
from hiddenwood_adapters.missing.forests.flatten import Members
from hiddenwood_adapters.missing.forests.probing import Probe


def over_columns(
    forest: Forest, probe: Probe, n_columns: int, keep_default: Collection[int]
) -> Forest:
    """Gaps go both ways, except in the columns that keep the model's default branch."""
    cut, gap_goes, members = forest.cut.copy(), forest.gap_goes.copy(), Members()
    by_feature = np.argsort(forest.column, kind="stable")
    bounds = np.searchsorted(forest.column[by_feature], np.arange(len(forest.edges) + 1))
    tables = probe.tables()
    at_gaps = probe.cells_at_gaps(tables.keys() & set(keep_default))
    for column, table in tables.items():
        at_gap = at_gaps.get(column)
        for place, feature in enumerate(probe.features_of(column)):
            nodes = by_feature[bounds[feature] : bounds[feature + 1]]
            cut[nodes] = _cuts(forest, nodes, table[:, place], members)
            if at_gap is None:
                gap_goes[nodes] = BOTH_WAYS
            else:
                gap_goes[nodes] = [
                    LEFT if _goes_left(forest, n, at_gap[[place]])[0] else RIGHT for n in nodes
                ]
    return replace(
        forest,
        column=np.where(forest.column == LEAF, LEAF, probe.column_of[forest.column]).astype(
            np.int32
        ),
        cut=cut,
        gap_goes=gap_goes,
        members=members.array(),
        edges=Ragged.of([probe.edges.get(column, np.empty(0)) for column in range(n_columns)]),
    )


def _goes_left(forest: Forest, node: int, cells: Ints) -> Ints:
    default = forest.gap_goes[node] == LEFT
    return np.where(cells == GAP, default, forest.goes_left(node, np.maximum(cells, 0)))


def _cuts(forest: Forest, nodes: Ints, table: Ints, members: Members) -> Ints:
    """The splits over a column's cells, where `table` gives the feature's cell for each."""
    cuts = np.searchsorted(table, forest.cut[nodes], side="right") - 1
    rising = table[0] >= 0 and (np.diff(table) >= 0).all()
    others = np.flatnonzero((cuts < 0) | (forest.cut[nodes] < 0) | (not rising))
    chosen = nodes[others]
    kinds = 2 * forest.cut[chosen].astype(np.int64) + (forest.gap_goes[chosen] == LEFT)
    _, firsts, kind = np.unique(kinds, return_index=True, return_inverse=True)
    distinct = [members.cut(_goes_left(forest, node, table)) for node in chosen[firsts]]
    cuts[others] = np.array(distinct, dtype=np.int64)[kind]
    return np.asarray(cuts)
