"""Re-expressing a forest over a model's features as one over the user's own columns.

Nothing here knows any transformer. The real pipeline is probed: to find the one column behind each
feature, and, by bisection down to adjacent floats, the values at which the trees' view changes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.density.encoding import Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, LEFT, RIGHT, Forest
from hiddenwood_adapters.missing.forests.flatten import Members
from hiddenwood_adapters.missing.forests.imported import refusal
from hiddenwood_adapters.missing.forests.preprocessing import Preprocessor
from hiddenwood_adapters.missing.frames.columns import Columns

_GRID = 256  # values of a numeric column from which the search starts
_FAR_VALUES = (-1e30, 0.0, 1e-30, 1e30)
_CONSTANT = -1


class Binder:
    """`sample` holds rows without gaps, save in empty columns; `seen` each column's values."""

    def __init__(
        self,
        forest: Forest,
        preprocessor: Preprocessor,
        columns: Columns,
        sample: Floats,
        seen: Sequence[Floats],
    ) -> None:
        self._forest, self._preprocessor, self._columns, self._sample = (
            forest,
            preprocessor,
            columns,
            sample,
        )
        self._grids = [
            np.arange(float(len(categories))) if categories else _thinned(values)
            for categories, values in zip(columns.categories, seen, strict=True)
        ]
        self._used = np.unique(forest.column[forest.column != LEAF])
        self._source = self._sources()
        self._discrete: set[int] = set()  # columns whose grid has one value for each cell

    def bind(self, keep_default: Collection[int]) -> Forest:
        """Gaps go both ways, except in the columns that keep the model's default branch."""
        forest, edges = self._forest, self._edges()
        plain = {
            c: np.arange(len(own) + 1)
            for c, own in edges.items()
            if self._preprocessor.is_identity_column(c)
        }
        tables = self._cells({c: self._inside(c, edges[c]) for c in edges.keys() - plain.keys()})
        for column, cells in plain.items():
            tables[column] = cells[:, None]
        cut, gap_goes, members = forest.cut.copy(), forest.gap_goes.copy(), Members()
        by_feature = np.argsort(forest.column, kind="stable")
        bounds = np.searchsorted(forest.column[by_feature], np.arange(len(forest.edges) + 1))
        for column, table in tables.items():
            at_gap = self._cells_at_gap(column) if column in keep_default else None
            for place, feature in enumerate(self._features_of(column)):
                nodes = by_feature[bounds[feature] : bounds[feature + 1]]
                cut[nodes] = self._cuts(nodes, table[:, place], members)
                if at_gap is None:
                    gap_goes[nodes] = BOTH_WAYS
                else:
                    gap_goes[nodes] = [
                        LEFT if self._goes_left(n, at_gap[[place]])[0] else RIGHT for n in nodes
                    ]
        column_of = np.where(self._source == _CONSTANT, self._preprocessor.places[0], self._source)
        return replace(
            forest,
            column=np.where(forest.column == LEAF, LEAF, column_of[forest.column]).astype(np.int32),
            cut=cut,
            gap_goes=gap_goes,
            members=members.array(),
            edges=Ragged.of(
                [edges.get(column, np.empty(0)) for column in range(len(self._columns))]
            ),
        )

    def _features_of(self, column: int) -> Ints:
        sources = self._source[self._used]
        constant = (sources == _CONSTANT) & (column == self._preprocessor.places[0])
        features: Ints = self._used[(sources == column) | constant]
        return features

    def _sources(self) -> Ints:
        """The column behind each feature."""
        preprocessor = self._preprocessor
        if preprocessor.is_plain:
            return np.array(preprocessor.places)
        rows = np.resize(self._sample, (max(map(len, self._grids)) + _GRID, len(self._columns)))
        usual = preprocessor.features(rows)
        source = np.full(usual.shape[1], _CONSTANT)
        for column in preprocessor.places:
            if not len(self._grids[column]):
                continue
            varied = rows.copy()
            varied[:, column] = np.resize(self._grids[column], len(rows))
            features = preprocessor.features(varied)
            changed = ((features != usual) & ~(np.isnan(features) & np.isnan(usual))).any(axis=0)
            for feature in np.intersect1d(
                np.flatnonzero(changed & (source != _CONSTANT)), self._used
            ):
                names = [self._columns.names[each] for each in (source[feature], column)]
                raise refusal(
                    f"this pipeline ({preprocessor.description}): it mixes the columns "
                    f"{listing(names)} into one feature. Each feature must come from one column"
                )
            source[changed] = column
        return source

    def _cells(self, probes: Mapping[int, Floats]) -> dict[int, Ints]:
        """For values of some columns, the cells of their features. Columns share the rows."""
        if not probes:
            return {}
        rows = np.tile(self._sample[0], (max(1, *map(len, probes.values())), 1))
        for column, values in probes.items():
            rows[: len(values), column] = values
        cells = intervals(self._preprocessor.features(rows), self._forest.edges)
        return {c: cells[: len(values), self._features_of(c)] for c, values in probes.items()}

    def _inside(self, column: int, edges: Floats) -> Floats:
        """A value in each of a column's cells."""
        grid = self._grids[column]
        if column in self._discrete:
            return grid if len(grid) else self._sample[:1, column]
        return np.append(edges, grid[-1])

    def _accepts(self, column: int, values: Sequence[float] | Floats) -> bool:
        rows = np.tile(self._sample[0], (len(values), 1))
        rows[:, column] = values
        try:
            return bool(
                np.isfinite(self._preprocessor.features(rows)[:, self._features_of(column)]).all()
            )
        except (ValueError, TypeError, OverflowError):
            return False

    def _cells_at_gap(self, column: int) -> Ints:
        if self._preprocessor.is_identity_column(column):
            return np.array([GAP])
        try:
            return np.array(self._cells({column: np.array([np.nan])})[column][0])
        except (ValueError, TypeError) as error:
            name = self._columns.names[column]
            raise InputError(
                f"{name!r} has no default branch: the pipeline refuses gaps."
            ) from error

    def _edges(self) -> dict[int, Floats]:
        """The thresholds of each column that the trees use."""
        edges, searched = {}, []
        for column in self._preprocessor.places:
            grid = self._grids[column]
            if not len(features := self._features_of(column)):
                continue
            halfway = grid[:-1] / 2 + grid[1:] / 2
            if self._preprocessor.is_identity_column(column):
                edges[column] = self._forest.edges[features[0]]
            elif (
                not self._columns.categories[column]
                and len(halfway)
                and self._accepts(column, halfway)
            ):
                far = [value for value in _FAR_VALUES if self._accepts(column, [value])]
                self._grids[column] = np.union1d(grid, far)
                searched.append(column)
            else:  # categories; or an encoder's numbers, where any other counts as the nearest
                edges[column] = halfway
                self._discrete.add(column)
        return edges | self._change_points(searched)

    def _change_points(self, columns: Sequence[int]) -> dict[int, Floats]:
        """Bisect every stretch of a column whose two ends the trees can tell apart."""
        points = {column: _ordinal(self._grids[column]) for column in columns}
        cells = self._cells({column: self._grids[column] for column in columns})
        while True:
            middles, places = {}, {}
            for column in columns:
                differs = (cells[column][1:] != cells[column][:-1]).any(axis=1)
                kept = np.append(differs, True) | np.append(True, differs)
                points[column], cells[column] = points[column][kept], cells[column][kept]
                low, high = points[column][:-1], points[column][1:]
                wide = (cells[column][1:] != cells[column][:-1]).any(axis=1) & (low + 1 < high)
                if wide.any():
                    middles[column] = ((low >> 1) + (high >> 1) + (low & high & 1))[wide]
                    places[column] = np.flatnonzero(wide) + 1
            if not middles:
                break
            found = self._cells({column: _from_ordinal(own) for column, own in middles.items()})
            for column, own in middles.items():
                points[column] = np.insert(points[column], places[column], own)
                cells[column] = np.insert(cells[column], places[column], found[column], axis=0)
        return {
            c: _from_ordinal(points[c][:-1][(cells[c][1:] != cells[c][:-1]).any(axis=1)])
            for c in columns
        }

    def _goes_left(self, node: int, cells: Ints) -> Ints:
        default = self._forest.gap_goes[node] == LEFT
        return np.where(cells == GAP, default, self._forest.goes_left(node, np.maximum(cells, 0)))

    def _cuts(self, nodes: Ints, table: Ints, members: Members) -> Ints:
        """The splits over a column's cells, where `table` gives the feature's cell for each."""
        forest = self._forest
        cuts = np.searchsorted(table, forest.cut[nodes], side="right") - 1
        rising = table[0] >= 0 and (np.diff(table) >= 0).all()
        others = np.flatnonzero((cuts < 0) | (forest.cut[nodes] < 0) | (not rising))
        kinds = 2 * forest.cut[nodes[others]].astype(np.int64) + (
            forest.gap_goes[nodes[others]] == LEFT
        )
        _, firsts, kind = np.unique(kinds, return_index=True, return_inverse=True)
        distinct = [members.cut(self._goes_left(node, table)) for node in nodes[others[firsts]]]
        cuts[others] = np.array(distinct, dtype=np.int64)[kind]
        return np.asarray(cuts)


def _thinned(values: Floats) -> Floats:
    if len(values) <= 8 * _GRID:
        return values
    return np.asarray(values[np.linspace(0, len(values) - 1, _GRID).astype(int)])


def _ordinal(values: Floats) -> Ints:
    """Floats as integers of the same order, with adjacent floats one apart."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def _from_ordinal(ordinals: Ints) -> Floats:
    return np.where(ordinals < 0, -1, 1) * np.abs(ordinals).view(np.float64)
