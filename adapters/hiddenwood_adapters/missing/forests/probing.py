"""What the trees can tell apart in each of the user's columns.

Nothing here knows any transformer. The real pipeline is probed: to find the one column behind each
feature, and the values at which the trees' view changes. A call of a wide pipeline is slow, so
each call asks about many columns.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood_adapters.missing.forests.binding import Binding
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
_CONSTANT, _FAR_ROWS, _FEW_CODED = -1, 32, 16
_CALLS_BY_COLUMNS = 2**14  # that may be spent on finding the columns that take infinities

Item = TypeVar("Item")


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
        self._all_features_of = [np.empty(0, np.intp)] * len(columns)  # until they are traced
        self._one_hot: set[int] = set()  # columns with an encoder's values and several features
        self._source = self._sources()
        # A constant feature is counted with the first column.
        column_of = np.where(self._source == _CONSTANT, preprocessor.places[0], self._source)
        self._features_of = _grouped(self._used, column_of[self._used], len(columns))
        self._all_features_of = _grouped(np.arange(len(self._source)), self._source, len(columns))
        self._seen = seen
        self._discrete: set[int] = set()  # columns whose grid has one value for each cell
        self.codes: dict[int, Floats] = {}
        self.ranges: dict[int, tuple[float, float]] = {}
        self.edges = self._edges()

    def features_of(self, column: int) -> Ints:
        return self._features_of[column]

    def _sources(self) -> Ints:
        """The column behind each feature."""
        preprocessor, grids = self._preprocessor, self._grids
        if preprocessor.is_plain:
            return np.array(preprocessor.places)
        rows = np.resize(self._sample, (max(map(len, grids)) + _GRID, len(self._columns)))
        usual = {c: np.resize(grids[c], len(rows)) for c in preprocessor.places if len(grids[c])}
        source = self._traced(rows, usual, None)
        known, n_features = preprocessor.numeric_codes(), np.bincount(source + 1)[1:]
        lists = {own.tobytes() for own in known}
        self._one_hot = {
            c for c in np.flatnonzero(n_features > 1).tolist() if grids[c].tobytes() in lists
        }
        # A cap that never binds in training, or a discount that is always 0, mixes columns too.
        rows, steps = rows[:_FAR_ROWS], np.geomspace(1e-3, 1e3, _FAR_ROWS)
        numbers = {c: grids[c] for c in usual if not self._columns.categories[c]}
        above = {c: steps * (np.abs(grid).max() or 1) for c, grid in numbers.items()}
        below = {c: grid[0] - steps * (abs(grid[0]) or 1) for c, grid in numbers.items()}
        for far in (above, below):
            source = self._traced(rows, self._taken(far), source)
        if (source[self._used] == _CONSTANT).any():  # a gap may have a feature of its own
            gaps = self._taken({column: np.full(len(rows), np.nan) for column in usual})
            flagged = self._trace(rows, gaps)[0]
            source = np.where(source == _CONSTANT, flagged, source)
        return source

    def _traced(self, rows: Floats, values: Mapping[int, Floats], known: Ints | None) -> Ints:
        """`known`, and what `values` show besides. It refuses trees that read a mixed feature."""
        found, is_mixed = self._trace(rows, values)
        known = found if known is None else np.where(known == _CONSTANT, found, known)
        is_mixed |= (found != _CONSTANT) & (found != known)
        for feature in self._used[is_mixed[self._used]][:1]:
            usual = self._preprocessor.features(rows)

            def change(columns: Sequence[int], feature: int = feature, usual: Any = usual) -> bool:
                return bool(self._changed(rows, {c: values[c] for c in columns}, usual)[feature])

            first = known[feature] if known[feature] != _CONSTANT else _culprit([*values], change)
            second = _culprit([column for column in values if column != first], change)
            names = [self._columns.names[each] for each in sorted({first, second})]
            raise refusal(
                f"this pipeline ({self._preprocessor.description}): it mixes the columns "
                f"{listing(names)} into one feature"
            )
        return known

    def _trace(self, rows: Floats, values: Mapping[int, Floats]) -> tuple[Ints, Bools]:
        """For each feature, the one column whose `values` change it; and whether several do.

        For each bit of the columns' places, the half that has it is varied, and then the other.
        """
        usual, columns = self._preprocessor.features(rows), [*values]
        place, n_halves = np.zeros((2, usual.shape[1]), np.intp)
        is_mixed = np.zeros(usual.shape[1], dtype=bool)
        n_bits = max(1, (len(columns) - 1).bit_length())
        for bit in range(n_bits):
            halves = (
                {c: values[c] for at, c in enumerate(columns) if at >> bit & 1 == side}
                for side in (0, 1)
            )
            unset, is_set = (self._changed(rows, half, usual) for half in halves)
            place += is_set * 2**bit
            n_halves += unset | is_set
            is_mixed |= unset & is_set
        is_mixed |= (n_halves > 0) & ((n_halves < n_bits) | (place >= len(columns)))
        place[is_mixed | (n_halves == 0)] = len(columns)
        return np.array([*columns, _CONSTANT])[place], is_mixed

    def _changed(self, rows: Floats, values: Mapping[int, Floats], usual: Floats) -> Bools:
        varied = rows.copy()
        for column, own in values.items():
            varied[:, column] = own
        features = self._preprocessor.features(varied) if values else usual
        return np.asarray(((features != usual) & ~(np.isnan(features) & np.isnan(usual))).any(0))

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

    def binding(self) -> Binding:
        is_plain = self._preprocessor.is_identity_column
        plain = {
            c: np.arange(len(own) + 1)[:, None] for c, own in self.edges.items() if is_plain(c)
        }
        probed = self._cells({c: self._inside(c) for c in self.edges.keys() - plain.keys()})
        return Binding(self._forest, self._features_of, self.edges, probed | plain)

    def _inside(self, column: int) -> Floats:
        """A value in each of a column's cells."""
        grid = self._grids[column]
        if column in self._discrete:
            return grid if len(grid) else self._sample[:1, column]
        return np.append(self.edges[column], grid[-1])

    def _features_at(
        self, probes: Mapping[int, Floats], most_calls: int | None = None
    ) -> dict[int, Floats]:
        """For values of some columns, all their features; but not where a step refuses a value.

        A refused call is halved. After `most_calls`, the columns that are left count as refused.
        So do many one-hot columns together, each of which would take a call of its own.
        """
        found: dict[int, Floats] = {}
        pending: list[Sequence[int]] = [[column for column, own in probes.items() if len(own)]]
        for columns in islice(pending, most_calls):
            if not columns:
                continue
            rows = np.tile(self._sample[0], (max(len(probes[c]) for c in columns), 1))
            for column in columns:
                rows[: len(probes[column]), column] = probes[column]
            try:
                features = self._preprocessor.features(rows)
            except InputError:
                coded = [column for column in columns if column in self._one_hot]
                if len(coded) <= _FEW_CODED:
                    pending += _halves(columns) if len(columns) > 1 else []
                elif len(coded) < len(columns):
                    pending += [coded, [c for c in columns if c not in self._one_hot]]
                continue
            found |= {c: features[: len(probes[c]), self._all_features_of[c]] for c in columns}
        return found

    def _taken(self, probes: Mapping[int, Floats]) -> dict[int, Floats]:
        """Those that no step refuses."""
        return {column: probes[column] for column in sorted(self._features_at(probes))}

    def _accepted(self, groups: Mapping[int, Sequence[Floats]]) -> dict[int, Floats]:
        """For each column, the values of its groups that no step refuses."""
        every = {column: np.concatenate([np.empty(0), *own]) for column, own in groups.items()}
        taken = self._taken(every)
        refused = {c: groups[c] for c in groups if c not in taken and len(every[c])}
        halves = {c: _halves(own) for c, own in refused.items() if len(own) > 1}
        if halves:
            first, second = (
                self._accepted({c: own[i] for c, own in halves.items()}) for i in (0, 1)
            )
            taken |= {column: np.append(first[column], second[column]) for column in halves}
        return {column: taken.get(column, np.empty(0)) for column in groups}

    def passing_gaps_to(self, features: Collection[int], columns: Collection[int]) -> set[int]:
        """Those of the columns whose gaps reach the trees as gaps, and in these features alone."""
        known = set(features)
        gaps = {
            column: np.array([np.nan])
            for column in columns
            if column in self.edges and known.issuperset(self.features_of(column).tolist())
        }
        at_gaps = self.cells_at_gaps(self._taken(gaps))
        return {column for column, cells in at_gaps.items() if (cells == GAP).all()}

    def cells_at_gaps(self, columns: Collection[int]) -> dict[int, Ints]:
        """For each column, its features' cells where it is missing."""
        found = {c: np.array([GAP]) for c in columns if self._preprocessor.is_identity_column(c)}
        gaps = {column: np.array([np.nan]) for column in columns if column not in found}
        try:
            return found | {column: cells[0] for column, cells in self._cells(gaps).items()}
        except InputError as error:
            name = self._columns.names[min(gaps.keys() - self._taken(gaps).keys() or gaps)]
            raise InputError(
                f"{name!r} has no default branch: the pipeline refuses gaps."
            ) from error

    def _edges(self) -> dict[int, Floats]:
        edges, places = {}, self._preprocessor.places
        plain = {column for column in places if self._preprocessor.is_identity_column(column)}
        numbers = {
            c
            for c in places
            if c not in plain and len(self._grids[c]) and not self._columns.categories[c]
        }
        self.codes = self._as_codes(sorted(numbers))
        for column in places:
            grid = self._grids[column] = self.codes.get(column, self._grids[column])
            if not len(features := self.features_of(column)):
                continue
            if column in plain:
                edges[column] = self._forest.edges[features[0]]
            elif column in self.codes or column not in numbers:
                edges[column] = grid[:-1] / 2 + grid[1:] / 2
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

    def _as_codes(self, columns: Sequence[int]) -> dict[int, Floats]:
        """A column has codes if values between its own are refused, lost, or alike to a step."""
        if not columns:
            return {}
        known, grids = self._preprocessor.numeric_codes(), self._grids
        fitting = {
            c: [own for own in known if np.isin(self._seen[c], own).mean() > 0.5] for c in columns
        }
        past = {c: grids[c][-1:] + 0.45 for c in columns}
        between = {
            c: grids[c][:-1] * 0.55 + grids[c][1:] * 0.45 if len(grids[c]) > 1 else past[c]
            for c in columns
        }
        inside = self._features_at(between)
        beyond = self._features_at({c: past[c] for c in inside if fitting[c]})
        usual = self._features_at({c: self._sample[:1, c] for c in inside})

        def is_coded(column: int) -> bool:
            if (features := inside.get(column)) is None:
                return True
            ignored = column in beyond and features.size and (features == beyond[column]).all()
            return bool(ignored or (np.isnan(features).all() and not np.isnan(usual[column]).all()))

        added = self._accepted({column: fitting[column] for column in columns if is_coded(column)})
        return {column: np.union1d(self._seen[column], own) for column, own in added.items()}

    def _searched(self, columns: Sequence[int]) -> dict[int, Floats]:
        """The thresholds of numeric columns. Their grids become the values that were tried."""
        starts = self._starts(columns) if columns else {}
        edges = {}
        for column, cells in self._cells(starts).items():
            if keeps_turning(cells):
                grid = self._grids[column]
                near = self._accepted({column: _thirds(nearby(grid, dense=True), grid)})[column]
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

    def _starts(self, columns: Sequence[int]) -> dict[int, Floats]:
        """The values from which the search along each numeric column starts."""
        special = np.union1d(MARKERS, self._preprocessor.constants())
        signed = special[special < 0], np.zeros(1), special[special > 0]
        grids = {column: self._grids[column] for column in columns}
        finite = self._accepted(
            {
                c: [*ladders(g), *_thirds(nearby(g, dense=False), g), *signed]
                for c, g in grids.items()
            }
        )
        # Most steps refuse infinities in every column. They then act as the largest values.
        ends = np.array([-np.inf, np.inf])
        most_calls = max(8, _CALLS_BY_COLUMNS // len(self._columns))
        for column in self._features_at(dict.fromkeys(columns, ends), most_calls):
            finite[column] = np.append(finite[column], ends)
        return {column: np.union1d(self._seen[column], finite[column]) for column in columns}


def _grouped(items: Ints, groups: Ints, n_groups: int) -> list[Ints]:
    order = np.argsort(groups, kind="stable")
    return np.split(items[order], np.searchsorted(groups[order], np.arange(n_groups + 1)))[1:-1]


def _halves(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]


def _culprit(columns: Sequence[int], changes: Callable[[Sequence[int]], bool]) -> int:
    """One of the columns that change something."""
    while len(columns) > 1:
        first, second = _halves(columns)
        columns = first if changes(first) else second
    return columns[0]


def _thinned(values: Floats) -> Floats:
    if len(values) <= 8 * _GRID:
        return values
    return np.asarray(values[np.linspace(0, len(values) - 1, _GRID).astype(int)])


def _thirds(values: Floats, grid: Floats) -> list[Floats]:
    """Sorted values in three groups: below the grid, along it, and above it."""
    return np.split(
        values, [np.searchsorted(values, grid[0]), np.searchsorted(values, grid[-1], "right")]
    )
