"""What the trees can tell apart in each of the user's columns, found by probing the pipeline.

Nothing here knows any transformer. The real pipeline is called on made-up rows, in three stages:

1. `tracing.py` finds the one column behind each feature.
2. A numeric column is tried between its training values, to see whether they are category codes.
3. Along each other numeric column, `change_points.py` finds where the trees' view changes.

A call of a wide pipeline is slow, so the columns share each call. That is sound once no feature
mixes columns. Throughout, `probes` maps some columns to the values to try in each.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood.missing.batching import CELLS_A_BATCH, halves, members_of_groups
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected import change_points as search
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood_adapters.missing.forests.imported import cannot_import
from hiddenwood_adapters.missing.pipelines.binding import Binding
from hiddenwood_adapters.missing.pipelines.preprocessor import Preprocessor
from hiddenwood_adapters.missing.pipelines.tracing import CONSTANT, Trace
from hiddenwood_adapters.missing.pipelines.unused_columns import PROBED_ROWS

Probes: TypeAlias = Mapping[int, Floats]

# Finding which columns refuse a value takes up to a call each. Past this many, they are not told
# apart where all of them are likely to refuse it.
_FEW_COLUMNS = 16
# Calls times columns that may be spent on finding the columns that take infinities. A table of up
# to 90 columns is searched in full.
_CALLS_BY_COLUMNS = 2**14
# A number is also tried at these multiples of its size.
_FAR_FACTORS = np.geomspace(1e-3, 1e3, 32)


class Probe:
    """The probing of one pipeline, which is done when this is made.

    `forest` splits on the pipeline's features. `sample` has training rows that have no gaps, except
    in columns that are wholly empty. `seen` has each column's distinct, finite training values.

    Attributes
    ----------
    binding : Binding
        The result.
    codes : dict
        For each numeric column that the model takes for categories, the codes that it knows.
    ranges : dict
        For each column that could not be followed out to infinity, the lowest and highest values.
    """

    def __init__(
        self, forest: Forest, preprocessor: Preprocessor, sample: Floats, seen: Sequence[Floats]
    ) -> None:
        self._forest, self._preprocessor = forest, preprocessor
        self._columns, self._sample, self._seen = preprocessor.layout.columns, sample, seen
        # The values that each column is tried with first: its categories, or training numbers.
        self._grids = [
            np.arange(float(len(categories))) if categories else _thinned(values)
            for categories, values in zip(self._columns.categories, seen, strict=True)
        ]
        self._numeric = [
            column
            for column in preprocessor.columns
            if len(self._grids[column]) and not self._columns.categories[column]
        ]
        self._one_hot: set[int] = set()  # the columns that an encoder spreads over features

        used = np.unique(forest.column[forest.column != LEAF])
        self._source = self._sources(used)
        # The trees may split on a constant feature. It is counted with the first column.
        column_of = np.where(self._source == CONSTANT, preprocessor.columns[0], self._source)
        self._features_of = [
            used[own] for own in members_of_groups(column_of[used], len(self._columns))
        ]
        self.codes = self._find_codes()
        self.ranges: dict[int, tuple[float, float]] = {}
        self.binding = self._bind()

    def cells_at_gaps(self, columns: Collection[int]) -> dict[int, Ints]:
        """For each of some columns, the cells of its features where it is missing."""
        plain = self._preprocessor.identity_columns.intersection(columns)
        gaps = dict.fromkeys(set(columns) - plain, np.array([np.nan]))
        try:
            probed = {column: cells[0] for column, cells in self._cells(gaps).items()}
        except InputError as error:
            name = self._columns.names[min(gaps.keys() - self._taken(gaps).keys() or gaps)]
            raise InputError(
                f"{name!r} has no default branch: the pipeline refuses missing values."
            ) from error
        return probed | dict.fromkeys(plain, np.array([GAP]))

    def passing_gaps_to(self, features: Collection[int], columns: Collection[int]) -> set[int]:
        """Those of the columns whose gaps reach the trees as gaps, and in these features alone."""
        allowed = set(features)
        gaps = {
            column: np.array([np.nan])
            for column in columns
            if column in self.binding.edges and allowed.issuperset(self._features_of[column])
        }
        at_gaps = self.cells_at_gaps(self._taken(gaps))
        return {column for column, cells in at_gaps.items() if (cells == GAP).all()}

    # The three stages.

    def _sources(self, used: Ints) -> Ints:
        """(features,): the column behind each feature, or `CONSTANT`."""
        preprocessor, grids = self._preprocessor, self._grids
        if preprocessor.is_plain:
            return np.array(preprocessor.columns)
        rows = np.resize(self._sample, (max(map(len, grids)) + PROBED_ROWS, len(grids)))
        usual = {c: np.resize(grids[c], len(rows)) for c in preprocessor.columns if len(grids[c])}
        source = self._source = Trace(preprocessor, rows, usual).checked_sources(used)

        code_lists = {own.tobytes() for own in preprocessor.numeric_codes()}
        with_several_features = np.flatnonzero(np.bincount(source + 1)[1:] > 1).tolist()
        self._one_hot = {c for c in with_several_features if grids[c].tobytes() in code_lists}

        # A cap that never binds in training, or a discount that is always 0, mixes columns too. So
        # the numbers are also tried far above and below their training values.
        rows = rows[: len(_FAR_FACTORS)]
        above = {c: _FAR_FACTORS * (np.abs(grids[c]).max() or 1) for c in self._numeric}
        below = {c: grids[c][0] - _FAR_FACTORS * (abs(grids[c][0]) or 1) for c in self._numeric}
        for far in (above, below):
            source = Trace(preprocessor, rows, self._taken(far)).checked_sources(used, source)
        if (source[used] == CONSTANT).any():  # Such a feature may be an indicator of gaps.
            gaps = self._taken(dict.fromkeys(usual, np.full(len(rows), np.nan)))
            of_gaps, _ = Trace(preprocessor, rows, gaps).sources()
            source = np.where(source == CONSTANT, of_gaps, source)
        return source

    def _find_codes(self) -> dict[int, Floats]:
        """A column holds codes if numbers between its values are refused, lost or all alike."""
        columns = [c for c in self._numeric if c not in self._preprocessor.identity_columns]
        code_lists, grids = self._preprocessor.numeric_codes(), self._grids
        # An encoder's list is taken to be a column's if it has most of the column's values.
        lists_of = {
            c: [own for own in code_lists if np.isin(self._seen[c], own).mean() > 0.5]
            for c in columns
        }
        # The probes lie off the middle, where a code with a decimal .5 might be.
        past = {c: grids[c][-1:] + 0.45 for c in columns}
        between = {
            c: grids[c][:-1] * 0.55 + grids[c][1:] * 0.45 if len(grids[c]) > 1 else past[c]
            for c in columns
        }
        at_between = self._features_at(between)
        at_past = self._features_at({c: past[c] for c in at_between if lists_of[c]})
        at_known = self._features_at({c: self._sample[:1, c] for c in at_between})

        def holds_codes(column: int) -> bool:
            if column not in at_between:
                return True
            features = at_between[column]
            are_alike = column in at_past and features.size and (features == at_past[column]).all()
            are_lost = np.isnan(features).all() and not np.isnan(at_known[column]).all()
            return bool(are_alike or are_lost)

        listed = self._accepted({c: lists_of[c] for c in columns if holds_codes(c)})
        return {column: np.union1d(self._seen[column], own) for column, own in listed.items()}

    def _bind(self) -> Binding:
        """Each column's own thresholds, and its features' cells between them."""
        edges, tables, insides, searched = {}, {}, {}, []
        for column in self._preprocessor.columns:
            features = self._features_of[column]
            if not len(features):
                continue
            if column in self._preprocessor.identity_columns:
                edges[column] = self._forest.edges[features[0]]
                tables[column] = np.arange(len(edges[column]) + 1)[:, None]
            elif column in self.codes or column not in self._numeric:
                # Each category gets a cell of its own. An empty column has one cell.
                grid = self.codes.get(column, self._grids[column])
                edges[column] = grid[:-1] / 2 + grid[1:] / 2
                insides[column] = grid if len(grid) else self._sample[:1, column]
            else:
                searched.append(column)
        starts = self._starts(searched)
        try:
            edges |= self._change_points(starts)
        except search.TooManyChanges as error:
            raise cannot_import(
                f"this pipeline: its features change too often to follow, or over "
                f"{search.MAX_CHANGES:,} times, along the column "
                f"{self._columns.names[error.args[0]]!r}"
            ) from None
        for column, tried in starts.items():
            insides[column] = np.append(edges[column], tried[-1])
            # A column that was followed out to 1e30 is taken to go on like that.
            low, high = (end if abs(end) < 1e30 else end * np.inf for end in tried[[0, -1]])
            if (low, high) != (-np.inf, np.inf):
                self.ranges[column] = low, high
        return Binding(self._forest, self._features_of, edges, tables | self._cells(insides))

    def _starts(self, columns: Sequence[int]) -> dict[int, Floats]:
        """The ascending values from which the search along each column starts."""
        special = np.union1d(search.MARKERS, self._preprocessor.constants())
        by_sign = special[special < 0], np.zeros(1), special[special > 0]
        groups = {
            c: [
                *search.far_values(self._grids[c]),
                *search.near_values(self._grids[c], dense=False),
                *by_sign,
            ]
            for c in columns
        }
        starts = self._accepted(groups)
        # Most steps refuse infinities in every column, so a wide table gets few calls to find out.
        # Where they are refused, they act as the largest values do.
        infinities = np.array([-np.inf, np.inf])
        most_calls = max(8, _CALLS_BY_COLUMNS // len(self._columns))
        for column in self._features_at(dict.fromkeys(columns, infinities), most_calls):
            starts[column] = np.append(starts[column], infinities)
        return {column: np.union1d(self._seen[column], starts[column]) for column in columns}

    def _change_points(self, starts: dict[int, Floats]) -> dict[int, Floats]:
        """The thresholds of numeric columns. For a periodic feature, `starts` is changed too."""
        edges = {}
        for column, cells in self._cells(starts).items():
            if not search.keeps_turning(cells):
                continue
            grid = self._grids[column]
            # The search must start inside every period, so it starts from far more values.
            near = self._accepted({column: search.near_values(grid, dense=True)})[column]
            tried = np.union1d(starts[column], near)
            outside = tried[(tried < grid[0]) | (tried > grid[-1])]
            # If the turns go on outside the training range, they are followed only near it.
            if len(outside) and search.keeps_turning(self._cells({column: outside})[column]):
                tried = tried[(near[0] <= tried) & (tried <= near[-1])]
            starts[column] = tried
            edges[column] = search.verified_change_points(column, tried, near[[0, -1]], self._cells)
        others = {column: own for column, own in starts.items() if column not in edges}
        return edges | search.change_points(others, self._cells)

    # Calling the pipeline.

    def _features(self, probes: Probes) -> Floats:
        """(rows, features) for copies of a training row, with the probes at the top of columns."""
        rows = np.tile(self._sample[0], (max(1, *map(len, probes.values())), 1))
        for column, values in probes.items():
            rows[: len(values), column] = values
        return self._preprocessor.features(rows)

    def _cells(self, probes: Probes) -> dict[int, Ints]:
        """For each column: (values, the features of it that the trees use), as cells."""
        if not probes:
            return {}
        found: dict[int, list[Ints]] = {column: [] for column in probes}
        width = len(self._columns) + len(self._forest.edges)
        for part in batches(max(map(len, probes.values())), 4 * CELLS_A_BATCH // width):
            some = {column: values[part] for column, values in probes.items()}
            cells = intervals(self._features(some), self._forest.edges)
            for column, values in some.items():
                found[column].append(cells[: len(values), self._features_of[column]])
        return {column: np.concatenate(parts) for column, parts in found.items()}

    def _features_at(self, probes: Probes, most_calls: int | None = None) -> dict[int, Floats]:
        """For each column whose values no step refuses: (values, all the features of it).

        A refused call is tried again in halves. After `most_calls`, the columns that are left count
        as refused. So do many one-hot columns that are refused together.
        """
        found: dict[int, Floats] = {}
        pending = [[column for column, values in probes.items() if len(values)]]
        for columns in islice(filter(None, pending), most_calls):  # The loop extends `pending`.
            try:
                features = self._features({column: probes[column] for column in columns})
            except InputError:
                one_hot = [column for column in columns if column in self._one_hot]
                if len(one_hot) <= _FEW_COLUMNS:
                    pending += halves(columns) if len(columns) > 1 else []
                elif len(one_hot) < len(columns):
                    pending += [one_hot, [c for c in columns if c not in self._one_hot]]
                continue
            found |= {c: features[: len(probes[c]), self._source == c] for c in columns}
        return found

    def _taken(self, probes: Probes) -> dict[int, Floats]:
        """The probes of the columns whose values no step refuses."""
        return {column: probes[column] for column in sorted(self._features_at(probes))}

    def _accepted(self, groups: Mapping[int, Sequence[Floats]]) -> dict[int, Floats]:
        """For each column, the values of those of its groups that no step refuses."""
        joined = {column: np.concatenate([np.empty(0), *own]) for column, own in groups.items()}
        taken = self._taken(joined)
        refused = [c for c in groups if c not in taken and len(joined[c]) and len(groups[c]) > 1]
        if refused:
            first = self._accepted({c: halves(groups[c])[0] for c in refused})
            second = self._accepted({c: halves(groups[c])[1] for c in refused})
            taken |= {column: np.append(first[column], second[column]) for column in refused}
        return {column: taken.get(column, np.empty(0)) for column in groups}


def _thinned(values: Floats) -> Floats:
    """All of a column's distinct values, or evenly spaced ones if they are many."""
    if len(values) <= 8 * PROBED_ROWS:
        return values
    return np.asarray(values[np.linspace(0, len(values) - 1, PROBED_ROWS).astype(int)])
