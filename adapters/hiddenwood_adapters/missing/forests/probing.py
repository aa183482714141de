"""What the trees can tell apart in each of the user's columns.

Nothing here knows any transformer. The real pipeline is probed: to find the one column behind each
feature, and the values at which the trees' view changes.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood_adapters.missing.forests.change_points import (
    MARKERS,
    MAX_CHANGES,
    TooManyChanges,
    change_points,
    keeps_turning,
    ladders,
    nearby,
    tested_change_points,
)
from hiddenwood_adapters.missing.forests.imported import refusal
from hiddenwood_adapters.missing.forests.preprocessing import Preprocessor
from hiddenwood_adapters.missing.frames.columns import Columns

_GRID = 256  # values of a numeric column from which the search starts
_CELLS_A_BATCH = 2**22
_CONSTANT, _FAR_ROWS = -1, 32


class Probe:
    """`sample` holds rows without gaps, save in empty columns; `seen` each column's finite values.

    `edges` has the thresholds of each column that the trees use. `codes` has the known values of
    the numeric columns that the model takes for categories, and `ranges` the bounds of those that
    could not be followed all the way out.
    """

    def __init__(
        self,
        forest: Forest,
        preprocessor: Preprocessor,
        columns: Columns,
        sample: Floats,
        seen: Sequence[Floats],
    ) -> None:
        self._forest, self._preprocessor = forest, preprocessor
        self._columns, self._sample = columns, sample
        self._grids = [
            np.arange(float(len(categories))) if categories else _thinned(values)
            for categories, values in zip(columns.categories, seen, strict=True)
        ]
        self._used = np.unique(forest.column[forest.column != LEAF])
        self._source = self._sources()
        self._seen = seen
        self._discrete: set[int] = set()  # columns whose grid has one value for each cell
        self.codes: dict[int, Floats] = {}
        self.ranges: dict[int, tuple[float, float]] = {}
        self.edges = self._edges()
        # A constant feature is counted with the first column.
        self.column_of = np.where(self._source == _CONSTANT, preprocessor.places[0], self._source)

    def features_of(self, column: int) -> Ints:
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
            changed = _differs(features, usual)
            self._check_apart(source, changed, column)
            source[changed] = column
        for column in preprocessor.places:
            if len(self._grids[column]) and not self._columns.categories[column]:
                self._check_far_off(source, column, rows[:_FAR_ROWS], usual[:_FAR_ROWS])
        return source

    def _check_far_off(self, source: Ints, column: int, rows: Floats, usual: Floats) -> None:
        """A cap that never binds in training, or a discount that is always 0, mixes columns too."""
        grid, steps = self._grids[column], np.geomspace(1e-3, 1e3, len(rows))
        changed, varied = np.zeros(len(source), dtype=bool), rows.copy()
        for values in (steps * (np.abs(grid).max() or 1), grid[0] - steps * (abs(grid[0]) or 1)):
            varied[:, column] = values
            with suppress(InputError):  # a step refuses such values
                changed |= _differs(self._preprocessor.features(varied), usual)
        self._check_apart(source, changed & (source != column), column)

    def _check_apart(self, source: Ints, changed: Bools, column: int) -> None:
        for feature in np.intersect1d(np.flatnonzero(changed & (source != _CONSTANT)), self._used):
            names = [self._columns.names[each] for each in (source[feature], column)]
            raise refusal(
                f"this pipeline ({self._preprocessor.description}): it mixes the columns "
                f"{listing(names)} into one feature"
            )

    def _cells(self, probes: Mapping[int, Floats]) -> dict[int, Ints]:
        """For values of some columns, the cells of their features. Columns share the rows."""
        found: dict[int, list[Ints]] = {column: [] for column in probes}
        n_rows = max(map(len, probes.values()), default=0)
        width = len(self._columns) + len(self._forest.edges)
        for part in batches(n_rows, _CELLS_A_BATCH // width) if probes else ():
            rows = np.tile(self._sample[0], (max(1, part.stop - part.start), 1))
            for column, values in probes.items():
                rows[: len(values[part]), column] = values[part]
            cells = intervals(self._preprocessor.features(rows), self._forest.edges)
            for column, values in probes.items():
                found[column].append(cells[: len(values[part]), self.features_of(column)])
        return {column: np.concatenate(parts) for column, parts in found.items()}

    def tables(self) -> dict[int, Ints]:
        """For each column, its features' cells in each of its own: (cells, features)."""
        is_plain = self._preprocessor.is_identity_column
        plain = {
            c: np.arange(len(own) + 1)[:, None] for c, own in self.edges.items() if is_plain(c)
        }
        return self._cells({c: self._inside(c) for c in self.edges.keys() - plain.keys()}) | plain

    def _inside(self, column: int) -> Floats:
        """A value in each of a column's cells."""
        grid = self._grids[column]
        if column in self._discrete:
            return grid if len(grid) else self._sample[:1, column]
        return np.append(self.edges[column], grid[-1])

    def _features_at(self, column: int, values: Sequence[float] | Floats) -> Floats | None:
        """All the features that come from a column; None where a step refuses one of its values."""
        rows = np.tile(self._sample[0], (len(values), 1))
        rows[:, column] = values
        try:
            return self._preprocessor.features(rows)[:, self._source == column]
        except InputError:
            return None

    def _accepted(self, column: int, groups: Sequence[Floats]) -> Floats:
        """The values of the groups that no step refuses. One try serves for most columns."""
        every = np.concatenate([np.empty(0), *groups])
        if not len(every) or self._features_at(column, every) is not None:
            return every
        if len(groups) == 1:
            return every[:0]
        halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        return np.concatenate([self._accepted(column, half) for half in halves])

    def cells_at_gap(self, column: int) -> Ints:
        if self._preprocessor.is_identity_column(column):
            return np.array([GAP])
        try:
            return np.array(self._cells({column: np.array([np.nan])})[column][0])
        except InputError as error:
            name = self._columns.names[column]
            raise InputError(
                f"{name!r} has no default branch: the pipeline refuses gaps."
            ) from error

    def _edges(self) -> dict[int, Floats]:
        edges, known = {}, self._preprocessor.numeric_codes()
        for column in self._preprocessor.places:
            features, is_number = self.features_of(column), not self._columns.categories[column]
            if self._preprocessor.is_identity_column(column):
                if len(features):
                    edges[column] = self._forest.edges[features[0]]
                continue
            is_number = is_number and len(self._grids[column]) > 0
            if is_number and (codes := self._as_codes(column, known)) is not None:
                self._grids[column] = self.codes[column] = codes
                is_number = False
            if len(features) and not is_number:
                edges[column] = self._grids[column][:-1] / 2 + self._grids[column][1:] / 2
                self._discrete.add(column)
        searched = [
            c for c in self._preprocessor.places if len(self.features_of(c)) and c not in edges
        ]
        try:
            return edges | self._searched(searched)
        except TooManyChanges as error:
            name = self._columns.names[error.args[0]]
            raise refusal(
                f"this pipeline: its features change too often to follow, or over "
                f"{MAX_CHANGES:,} times, along the column {name!r}"
            ) from None

    def _as_codes(self, column: int, known: Sequence[Floats]) -> Floats | None:
        """A column's codes, if values between its own are refused, lost, or alike to an encoder."""
        grid, seen = self._grids[column], self._seen[column]
        fitting = [own for own in known if np.isin(seen, own).mean() > 0.5]
        between = np.append(grid[:-1] * 0.55 + grid[1:] * 0.45, grid[-1] + 0.45)
        if (features := self._features_at(column, between[: max(1, len(between) - 1)])) is not None:
            beyond = self._features_at(column, between[-1:]) if fitting else None
            ignored = beyond is not None and features.size and (features == beyond).all()
            usual = self._preprocessor.features(self._sample[:1])[:, self._source == column]
            lost = np.isnan(features).all() and not np.isnan(usual).all()
            if not (ignored or lost):
                return None
        return np.union1d(seen, self._accepted(column, fitting))

    def _searched(self, columns: Sequence[int]) -> dict[int, Floats]:
        """The thresholds of numeric columns. Their grids become the values that were tried."""
        special = np.union1d(MARKERS, self._preprocessor.constants()) if columns else MARKERS
        starts = {column: self._starts(column, special) for column in columns}
        edges = {}
        for column, cells in self._cells(starts).items():
            if keeps_turning(cells):
                grid = self._grids[column]
                near = self._accepted(column, _thirds(nearby(grid, dense=True), grid))
                own = np.union1d(starts[column], near)
                beyond = own[(own < grid[0]) | (own > grid[-1])]
                if len(beyond) and keeps_turning(self._cells({column: beyond})[column]):
                    own = own[(near[0] <= own) & (own <= near[-1])]
                edges[column] = tested_change_points(column, own, near[[0, -1]], self._cells)
                starts[column] = own
        edges |= change_points({c: own for c, own in starts.items() if c not in edges}, self._cells)
        for column, own in starts.items():
            low, high = (end if abs(end) < 1e30 else end * np.inf for end in own[[0, -1]])
            self._grids[column] = own
            if (low, high) != (-np.inf, np.inf):
                self.ranges[column] = low, high
        return edges

    def _starts(self, column: int, special: Floats) -> Floats:
        """The values from which the search along a numeric column starts."""
        grid = self._grids[column]
        near = _thirds(nearby(grid, dense=False), grid)
        groups = [*ladders(grid), *near, special[special < 0], np.zeros(1), special[special > 0]]
        infinite = self._accepted(column, [np.array([-np.inf, np.inf])])
        return np.union1d(self._seen[column], np.append(self._accepted(column, groups), infinite))


def _differs(features: Floats, usual: Floats) -> Bools:
    return np.asarray(((features != usual) & ~(np.isnan(features) & np.isnan(usual))).any(axis=0))


def _thinned(values: Floats) -> Floats:
    if len(values) <= 8 * _GRID:
        return values
    return np.asarray(values[np.linspace(0, len(values) - 1, _GRID).astype(int)])


def _thirds(values: Floats, grid: Floats) -> list[Floats]:
    """Sorted values in three groups: below the grid, along it, and above it."""
    return np.split(
        values, [np.searchsorted(values, grid[0]), np.searchsorted(values, grid[-1], "right")]
    )
