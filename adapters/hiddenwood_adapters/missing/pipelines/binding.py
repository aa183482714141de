"""Rewriting a forest over a model's features as one over the user's own columns.

Each feature is a step function of one column. So a split on a feature sends some of that column's
cells left, and the rest right. If the function rises, that is a threshold on the column, and
otherwise a set of its cells.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import LEAF, LEFT, NO_DEFAULT, RIGHT, Forest
from hiddenwood_adapters.missing.forests.flatten import CellSets


@dataclass(frozen=True)
class Binding:
    """How each of the user's columns reaches the features that the trees split on."""

    forest: Forest  # over the features
    features_of: Sequence[Ints]  # for each column, those of its features that are split on
    # The next two have the columns that have such features.
    edges: Mapping[int, Floats]  # the column's own thresholds, which cut it into cells
    tables: Mapping[int, Ints]  # (the column's cells, its features): the feature's cell

    def over_columns(self, at_gaps: Mapping[int, Ints]) -> Forest:
        """The same forest, with splits on columns.

        Only the columns of `at_gaps`, whose gaps may be left to the model, get default branches.
        For each, `at_gaps` has the cells that a gap gives the column's features.
        """
        forest, cell_sets = self.forest, CellSets()
        column, cut = forest.column.copy(), forest.cut.copy()
        gap_goes = np.where(column == LEAF, forest.gap_goes, NO_DEFAULT).astype(np.int8)
        nodes_of_feature = forest.nodes_by_column()
        for own, table in self.tables.items():
            for place, feature in enumerate(self.features_of[own]):
                nodes = nodes_of_feature[feature]
                column[nodes], cut[nodes] = own, _cuts(forest, nodes, table[:, place], cell_sets)
                if own in at_gaps:
                    go_left = [_goes_left(forest, node, at_gaps[own][place]) for node in nodes]
                    gap_goes[nodes] = np.where(go_left, LEFT, RIGHT)
        edges = [self.edges.get(own, np.empty(0)) for own in range(len(self.features_of))]
        return replace(
            forest,
            column=column,
            cut=cut,
            gap_goes=gap_goes,
            members=cell_sets.members(),
            edges=Ragged.of(edges),
        )

    def cells(self, column: int, features: Floats) -> Ints:
        """From (rows, all features) to the cells of the features that come from one column."""
        return intervals(features, self.forest.edges)[:, self.features_of[column]]

    def with_values(self, column: int, values: Floats, cells: Ints) -> "Binding":
        """With a cell of its own for each of a column's `values`, whose features have `cells`."""
        old = self.edges[column]
        edges = np.unique(np.concatenate([old, values, np.nextafter(values, -np.inf)]))
        old_cell = np.append(np.searchsorted(old, edges), len(old))
        table = self.tables[column][old_cell]
        table[np.searchsorted(edges, values)] = cells
        return replace(
            self, edges={**self.edges, column: edges}, tables={**self.tables, column: table}
        )


def _goes_left(forest: Forest, node: int, cells: Ints) -> Bools:
    """As `Forest.goes_left`, but a step may also hand the trees a gap."""
    by_default = forest.gap_goes[node] == LEFT
    return np.where(cells == GAP, by_default, forest.goes_left(node, np.maximum(cells, 0)))


def _cuts(forest: Forest, nodes: Ints, table: Ints, cell_sets: CellSets) -> Ints:
    """`Forest.cut` for the splits `nodes` on one feature, restated in the cells of its column.

    `table` gives the feature's cell for each cell of the column.
    """
    cuts = np.searchsorted(table, forest.cut[nodes], side="right") - 1
    is_rising = table[0] != GAP and (np.diff(table) >= 0).all()
    needs_a_set = (cuts < 0) | (forest.cut[nodes] < 0) | (not is_rising)
    # Many nodes are the same split, so each distinct one is worked out once.
    chosen = nodes[needs_a_set]
    keys = 2 * forest.cut[chosen].astype(np.int64) + (forest.gap_goes[chosen] == LEFT)
    _, firsts, split = np.unique(keys, return_index=True, return_inverse=True)
    distinct = [cell_sets.cut(_goes_left(forest, node, table)) for node in chosen[firsts]]
    cuts[needs_a_set] = np.array(distinct, dtype=np.int64)[split]
    return np.asarray(cuts)
