"""Re-expressing a forest over a model's features as one over the user's own columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, LEFT, RIGHT, Forest
from hiddenwood_adapters.missing.forests.flatten import Members


@dataclass(frozen=True)
class Binding:
    """How each of the user's columns reaches the features that the trees split on."""

    forest: Forest  # over the features
    features_of: Sequence[Ints]  # for each column
    # For each column that has features: its own thresholds, and in each cell between those, the
    # cells of its features, (cells, features).
    edges: Mapping[int, Floats]
    tables: Mapping[int, Ints]

    at_gaps: Mapping[int, Ints] = field(default_factory=dict)

    def over_columns(self) -> Forest:
        """Gaps go both ways, but in the columns of `at_gaps`, which has their features' cells."""
        forest, members = self.forest, Members()
        column, cut = forest.column.copy(), forest.cut.copy()
        gap_goes = np.where(column == LEAF, forest.gap_goes, BOTH_WAYS).astype(np.int8)
        by_feature = np.argsort(forest.column, kind="stable")
        bounds = np.searchsorted(forest.column[by_feature], np.arange(len(forest.edges) + 1))
        for own, table in self.tables.items():
            for place, feature in enumerate(self.features_of[own]):
                nodes = by_feature[bounds[feature] : bounds[feature + 1]]
                column[nodes], cut[nodes] = own, _cuts(forest, nodes, table[:, place], members)
                if own in self.at_gaps:
                    go_left = [_goes_left(forest, n, self.at_gaps[own][[place]])[0] for n in nodes]
                    gap_goes[nodes] = np.where(go_left, LEFT, RIGHT)
        edges = [self.edges.get(own, np.empty(0)) for own in range(len(self.features_of))]
        return replace(
            forest,
            column=column,
            cut=cut,
            gap_goes=gap_goes,
            members=members.array(),
            edges=Ragged.of(edges),
        )

    def cells(self, column: int, features: Floats) -> Ints:
        """For rows of all features, the cells of those that come from one column."""
        return intervals(features, self.forest.edges)[:, self.features_of[column]]

    def with_values(self, column: int, values: Floats, cells: Ints) -> "Binding":
        """With a cell of its own for each of some values, whose features have these `cells`."""
        old = self.edges[column]
        edges = np.unique(np.concatenate([old, values, np.nextafter(values, -np.inf)]))
        table = self.tables[column][np.append(np.searchsorted(old, edges), len(old))]
        table[np.searchsorted(edges, values)] = cells
        return replace(
            self, edges={**self.edges, column: edges}, tables={**self.tables, column: table}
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
