"""Where the trees' view of a number changes, found by bisection down to adjacent floats."""

from collections.abc import Callable, Mapping

import numpy as np

from hiddenwood.arrays import Floats, Ints

MAX_CHANGES = 200_000  # in one column
_MOST_TURNS = 4  # more than a polynomial or a spline makes
MARKERS = np.array([0.0, 1e-30, *(way * (10.0**n - 1) for n in range(1, 8) for way in (-1, 1)), -1])
_TESTS, _FRESH = 5, 50_000
_DENSE = 6000  # values
_MOST_WHOLE_NUMBERS = {False: 1000, True: 1_000_000}  # by whether the values are to be dense

# For values of some columns, the cells of each one's features: (values, features).
Cells = Callable[[Mapping[int, Floats]], dict[int, Ints]]


class TooManyChanges(Exception):
    """Its argument is the column."""


def ladders(grid: Floats) -> list[Floats]:
    """Groups of ever further values, below a column's own and above them."""
    steps = _span(grid) * np.geomspace(0.013, 1e12, 60)
    steps = np.ceil(steps) if _is_whole(grid) else steps
    ends = (grid[0], -1), (grid[-1], 1)
    return [
        group
        for end, way in ends
        for group in np.split(np.append(end + way * steps, way * 1e30), [8, 16, 60])
    ]


def nearby(grid: Floats, *, dense: bool) -> Floats:
    """More values, up to the column's own span beyond each end. A step may single out any."""
    low, high = grid[0] - _span(grid), grid[-1] + _span(grid)
    few_enough = high - low <= _MOST_WHOLE_NUMBERS[dense]
    whole = np.arange(np.ceil(low), high) if few_enough else np.empty(0)
    return np.union1d(whole, np.linspace(low, high, _DENSE if dense else 0))


def keeps_turning(cells: Ints) -> bool:
    """Whether a feature rises and falls again and again, as a periodic one does."""
    for steps in np.sign(np.diff(cells, axis=0)).T:
        if np.count_nonzero(np.diff(steps[steps != 0])) > _MOST_TURNS:
            return True
    return False


def change_points(starts: Mapping[int, Floats], cells_of: Cells) -> dict[int, Floats]:
    """Bisect every stretch between a column's `starts` whose two ends the trees can tell apart."""
    points = {column: _ordinal(own) for column, own in starts.items()}
    cells = cells_of(starts)
    while True:
        middles, places = {}, {}
        for column in starts:
            differs = _differs(cells[column])
            if differs.sum() > MAX_CHANGES:
                raise TooManyChanges(column)
            kept = np.append(differs, True) | np.append(True, differs)
            points[column], cells[column] = points[column][kept], cells[column][kept]
            low, high = points[column][:-1], points[column][1:]
            wide = _differs(cells[column]) & (low + 1 < high)
            if wide.any():
                middles[column] = ((low >> 1) + (high >> 1) + (low & high & 1))[wide]
                places[column] = np.flatnonzero(wide) + 1
        if not middles:
            return {c: _from_ordinal(points[c][:-1][_differs(cells[c])]) for c in starts}
        found = cells_of({column: _from_ordinal(own) for column, own in middles.items()})
        for column, own in middles.items():
            points[column] = np.insert(points[column], places[column], own)
            cells[column] = np.insert(cells[column], places[column], found[column], axis=0)


def tested_change_points(column: int, starts: Floats, span: Floats, cells_of: Cells) -> Floats:
    """For a feature that keeps turning: search on, until fresh values in `span` show no more."""
    rng = np.random.default_rng(0)
    for _ in range(_TESTS):
        edges = change_points({column: starts}, cells_of)[column]
        scale = 10.0 ** rng.integers(4, size=_FRESH)
        fresh = np.clip(np.round(rng.uniform(span[0], span[1], _FRESH) * scale) / scale, *span)
        insides = np.append(edges, starts[-1])[np.searchsorted(edges, fresh)]
        if (cells_of({column: fresh})[column] == cells_of({column: insides})[column]).all():
            return edges
        between = edges[:-1] / 2 + edges[1:] / 2
        starts = np.unique(np.concatenate([starts, edges, between, fresh]))
    raise TooManyChanges(column)


def _differs(cells: Ints) -> Ints:
    return np.asarray((cells[1:] != cells[:-1]).any(axis=1))


def _span(grid: Floats) -> float:
    return float(grid[-1] - grid[0]) or max(abs(float(grid[0])), 1.0)


def _is_whole(grid: Floats) -> bool:
    return not (grid % 1).any()


def _ordinal(values: Floats) -> Ints:
    """Floats as integers of the same order, with adjacent floats one apart."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def _from_ordinal(ordinals: Ints) -> Floats:
    return np.where(ordinals < 0, -1, 1) * np.abs(ordinals).view(np.float64)
