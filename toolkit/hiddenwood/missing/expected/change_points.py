"""Finding the values of a column at which a pipeline's trees change their view of it.

A pipeline turns a column into features, and the trees' thresholds cut each feature into cells. So
the cells are a step function of the column, which can only be evaluated. Its steps are found by
bisection, down to two adjacent floats. A step can hide between two starting values that have the
same cells, so the search starts from many.

A `grid` is a column's ascending training values, or some of them.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints

MAX_CHANGES = 200_000  # in one column. It is a documented limit
# A polynomial or a spline turns at most so often. A feature that turns more may be periodic.
_MOST_TURNS = 4
# A test on this many random values finds missed steps that cover one value in 10,000. A search that
# fails so many tests in a row is given up.
_TEST_VALUES, _MOST_TESTS = 50_000, 5
# By whether a search is dense: the most integers that it starts from, and the fractions. They bound
# the time of a column, and only a column whose feature keeps turning is searched densely.
_NEAR_VALUES = {False: (1000, 0), True: (1_000_000, 6000)}
# Numbers that often stand for something special, so that a step may single them out.
MARKERS = np.array([0.0, 1e-30, *(way * (10.0**n - 1) for n in range(1, 8) for way in (-1, 1)), -1])

# From values of some columns to the cells of each one's features: (values, features).
CellsOf: TypeAlias = Callable[[Mapping[int, Floats]], dict[int, Ints]]


class TooManyChanges(Exception):
    """A column's steps cannot all be found. The argument is the column."""


def far_values(grid: Floats) -> list[Floats]:
    """Values ever further below the grid and above it, in groups from the nearest outwards.

    A pipeline that refuses one group, as a logarithm does negative numbers, may take the others.
    """
    # The first distance is no round share of the span, or all might fall on a period.
    distances = _span(grid) * np.geomspace(0.013, 1e12, 60)
    if not (grid % 1).any():  # A column of integers may take no fraction.
        distances = np.ceil(distances)
    below, above = np.append(grid[0] - distances, -1e30), np.append(grid[-1] + distances, 1e30)
    # The groups reach out to about 0.6 spans, 40 spans and 1e12 spans. The last has only ±1e30.
    return [*np.split(below, [8, 16, 60]), *np.split(above, [8, 16, 60])]


def near_values(grid: Floats, *, dense: bool) -> list[Floats]:
    """Values up to one span from the grid, in three groups: below it, along it and above it.

    They are all the integers there, unless those are too many. If `dense`, far more are allowed,
    and evenly spaced fractions are added.
    """
    low, high = grid[0] - _span(grid), grid[-1] + _span(grid)
    most_integers, n_fractions = _NEAR_VALUES[dense]
    values = np.linspace(low, high, n_fractions)
    if high - low <= most_integers:
        values = np.union1d(values, np.arange(np.ceil(low), high))
    return np.split(values, [values.searchsorted(grid[0]), values.searchsorted(grid[-1], "right")])


def keeps_turning(cells: Ints) -> bool:
    """Whether a feature rises and falls again and again. `cells` is (values, features)."""
    for directions in np.sign(np.diff(cells, axis=0)).T:
        if np.count_nonzero(np.diff(directions[directions != 0])) > _MOST_TURNS:
            return True
    return False


def change_points(starts: Mapping[int, Floats], cells_of: CellsOf) -> dict[int, Floats]:
    """For each column, the last float before each step between its ascending `starts`.

    All stretches of all columns are halved together, so `cells_of` is called about 64 times.

    >>> change_points({0: np.array([0.0, 9])}, lambda x: {0: (x[0][:, None] > [2, 5]) * 1})
    {0: array([2., 5.])}
    """
    points = {column: _as_integers(own) for column, own in starts.items()}
    cells = cells_of(starts)
    while True:
        middles, positions = {}, {}
        for column in starts:
            has_step = _has_step(cells[column])
            if has_step.sum() > MAX_CHANGES:
                raise TooManyChanges(column)
            is_beside_a_step = np.append(has_step, True) | np.append(True, has_step)
            points[column] = points[column][is_beside_a_step]
            cells[column] = cells[column][is_beside_a_step]
            low, high = points[column][:-1], points[column][1:]
            is_open = _has_step(cells[column]) & (low + 1 < high)
            if is_open.any():
                # This is (low + high) // 2, without the overflow.
                middles[column] = ((low >> 1) + (high >> 1) + (low & high & 1))[is_open]
                positions[column] = np.flatnonzero(is_open) + 1
        if not middles:
            return {c: _as_floats(points[c][:-1][_has_step(cells[c])]) for c in starts}
        new_cells = cells_of({column: _as_floats(own) for column, own in middles.items()})
        for column, own in middles.items():
            points[column] = np.insert(points[column], positions[column], own)
            cells[column] = np.insert(cells[column], positions[column], new_cells[column], axis=0)


def verified_change_points(column: int, starts: Floats, span: Floats, cells_of: CellsOf) -> Floats:
    """`change_points` for a feature that keeps turning, whose steps are easily missed.

    The result is tested on random values in `span`, a (low, high) pair. If any has other cells than
    the steps imply, the search starts again with those values too.
    """
    rng = np.random.default_rng(0)
    for _ in range(_MOST_TESTS):
        edges = change_points({column: starts}, cells_of)[column]
        # The test values have up to three decimals, as real ones do.
        scale = 10.0 ** rng.integers(4, size=_TEST_VALUES)
        tests = np.clip(
            np.round(rng.uniform(span[0], span[1], _TEST_VALUES) * scale) / scale, *span
        )
        ends_of_their_stretches = np.append(edges, starts[-1])[np.searchsorted(edges, tests)]
        implied = cells_of({column: ends_of_their_stretches})[column]
        if (cells_of({column: tests})[column] == implied).all():
            return edges
        between = edges[:-1] / 2 + edges[1:] / 2
        starts = np.unique(np.concatenate([starts, edges, between, tests]))
    raise TooManyChanges(column)


def _has_step(cells: Ints) -> Bools:
    """For each two neighbouring values, whether any feature's cell differs between them."""
    return np.asarray((cells[1:] != cells[:-1]).any(axis=1))


def _span(grid: Floats) -> float:
    """The grid's range. That of a single value is taken to be its size, and at least 1."""
    return float(grid[-1] - grid[0]) or max(abs(float(grid[0])), 1.0)


def _as_integers(values: Floats) -> Ints:
    """Floats as integers of the same order, with adjacent floats one apart."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def _as_floats(integers: Ints) -> Floats:
    return np.where(integers < 0, -1, 1) * np.abs(integers).view(np.float64)
