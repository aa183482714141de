"""A variable's values inside a range, made fine enough to show how a model varies over it.

A density draws only from a finite list of values. A narrow range, or one beyond the training data,
holds few of those or none, so conditioning on them alone would make the value look known. Instead,
each of them is replaced by the points of an even grid that are nearest to it, and they share its
probability. If the range holds no value, the grid replaces the nearest value outside.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.missing.density.bins import Bins

# A range with this many values is left as it is: one of them is then a small part of it.
_ENOUGH_VALUES = 16
_GRID_POINTS = 256
# An output may stay level for a while, and change further out. A step is a tenth of the span.
_STEPS_BEYOND = np.array([0, 1, 10, 100])


class Restriction(NamedTuple):
    """What is known of one variable."""

    bins: Bins  # the variable's own bins, perhaps with more values in some of them
    is_allowed: Bools  # for each of those values


def within_range(
    bins: Bins,
    is_inside: Bools,
    point_masses: Floats,
    ends: tuple[float, float],
    check_open_end: Callable[[Floats], None],
) -> Restriction:
    """Restrict a numeric variable to the range with these `ends`, which may be infinite.

    `is_inside` marks the values in the range. The `point_masses` are values that many rows have
    exactly, such as a 0, and are never spread out. Where an infinite end has to be guessed,
    `check_open_end` is called with the guess and numbers beyond it, and may refuse.
    """
    inside, finite = bins.values[is_inside], bins.values[np.isfinite(bins.values)]
    is_fixed = np.isin(inside, point_masses) | np.isinf(inside)
    if len(inside) >= _ENOUGH_VALUES or (len(inside) and is_fixed.all()):
        return Restriction(bins, is_inside)

    known = inside[np.isfinite(inside)]
    low, high = _finite_ends(finite, known, ends, check_open_end)
    grid = _even_grid(low, high, is_whole=bool((finite % 1 == 0).all()))
    if not len(inside):
        nearest = finite[np.abs(finite - grid[len(grid) // 2]).argmin()]
        return _with_values_replaced(bins, {nearest: grid}, is_inside)
    owners = known[np.abs(grid[:, None] - known).argmin(axis=1)]
    parts = {value: grid[owners == value] for value in np.intersect1d(owners, inside[~is_fixed])}
    return _with_values_replaced(bins, parts, is_inside)


def _finite_ends(
    values: Floats,
    inside: Floats,
    ends: tuple[float, float],
    check_open_end: Callable[[Floats], None],
) -> tuple[float, float]:
    """The part of a range that the grid covers. `values` and those `inside` the range ascend."""
    low, high = ends
    if len(inside) > 1:  # These show where a tail ends: about half a step beyond its last value.
        if inside[0] == values[0]:
            low = max(low, inside[0] - (inside[1] - inside[0]) / 2)
        if inside[-1] == values[-1]:
            high = min(high, inside[-1] + (inside[-1] - inside[-2]) / 2)
    # An amount, such as a concentration, cannot be negative. A year or a height cannot either, but
    # their values lie so far from 0, for their span, that 0 says nothing about where they end.
    span = values[-1] - values[0]
    is_amount = 0 <= values[0] <= span
    if is_amount and high >= 0 and (low == -np.inf or len(inside) > 1):
        low = max(low, 0)
    step = max(span / 10, 1) if (values % 1 == 0).all() else span / 10 or 1
    if low == -np.inf:
        low = inside.min(initial=high) - step
        check_open_end(low - step * _STEPS_BEYOND)
    if high == np.inf:
        high = inside.max(initial=low) + step
        check_open_end(high + step * _STEPS_BEYOND)
    return low, high


def _even_grid(low: float, high: float, *, is_whole: bool) -> Floats:
    """Distinct, evenly spaced numbers in a range; whole ones, if it `is_whole` and holds any.

    >>> _even_grid(2.5, 5, is_whole=True).tolist(), _even_grid(0.3, 0.3, is_whole=False).tolist()
    ([3.0, 4.0, 5.0], [0.3])
    """
    shares = (np.arange(_GRID_POINTS) + 0.5) / _GRID_POINTS
    first, last = np.ceil(low), np.floor(high)
    if is_whole and first <= last:
        return np.unique(first + np.floor(shares * (last + 1 - first)))
    return np.unique(low + shares * (high - low))


def _with_values_replaced(bins: Bins, parts: dict[float, Floats], is_inside: Bools) -> Restriction:
    """Replace each key of `parts` by its numbers, which are allowed and share its probability."""
    values, positions = list(bins.values[:, None]), list(bins.positions[:, None])
    starts, is_replaced = np.append(0, bins.positions), np.isin(bins.values, list(parts))
    for at in np.flatnonzero(is_replaced).tolist():
        values[at] = parts[bins.values[at]]
        positions[at] = np.linspace(starts[at], starts[at + 1], len(values[at]) + 1)[1:]
    finer = replace(bins, values=np.concatenate(values), positions=np.concatenate(positions))
    if np.array_equal(finer.values, bins.values):  # The density then keeps what it has cached.
        finer = bins
    return Restriction(finer, np.repeat(is_inside | is_replaced, list(map(len, values))))
