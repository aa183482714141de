"""Compiled searches in sorted arrays: numbers to bins or cells, and uniform numbers to draws."""

from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.encoding import Ragged


def intervals(values: Floats, edges: Ragged) -> Ints:
    """For each number (rows, columns), how many of its column's edges lie below it; or `GAP`."""
    found = np.empty(values.shape, dtype=np.int32)
    _intervals(np.ascontiguousarray(values, dtype=np.float64), edges.flat, edges.starts, found)
    return found


@compiled
def _count_below(array: Floats, start: int, size: int, value: float) -> int:
    """A binary search without branches, which the processor could not predict."""
    if size == 0:
        return 0
    low = start
    while size > 1:
        half = size >> 1
        low += half * (array[np.uint64(low + half - 1)] < value)
        size -= half
    return int(low - start + (array[np.uint64(low)] < value))


@compiled
def _intervals(values: Floats, edges: Floats, starts: Ints, found: Ints) -> None:
    for column in range(values.shape[1]):
        start, size = starts[column], starts[column + 1] - starts[column]
        for row in range(values.shape[0]):
            value = values[row, column]
            below = _count_below(edges, start, size, value)
            found[row, column] = below if value == value else GAP


@compiled
def _count_each_below(array: Floats, places: Ints, size: int, values: Floats) -> None:
    """Many searches in step, so that their loads overlap. Each place moves from its start."""
    while size > 0:
        half = max(size >> 1, 1)
        for each in range(len(places)):
            places[each] += half * (array[np.uint64(places[each] + half - 1)] < values[each])
        size -= half


@compiled
def draw_states(cumulative: Floats, uniforms: Floats) -> Ints:
    """From cumulative weights (rows, states) and uniforms (rows or 1, draws): (rows, draws)."""
    n_rows, n_states = cumulative.shape
    states, levels = np.zeros((n_rows, uniforms.shape[1]), np.int32), np.empty(uniforms.shape[1])
    for row in range(n_rows):
        own = uniforms[row % len(uniforms)]
        for draw in range(len(own)):
            levels[draw] = own[draw] * cumulative[row, n_states - 1]
        _count_each_below(cumulative[row], states[row], n_states - 1, levels)
    return states


@compiled
def draw_values(
    rows: Ints, states: Ints, cumulative: Floats, positions: Floats, uniforms: Floats, out: Ints
) -> None:
    """Draw one variable's values for some `rows`, by inverting its distribution in each state.

    `states` and `out` are (rows, draws), `cumulative` is (states, bins + 1), starting from 0,
    and `uniforms` is (rows or 1, draws).
    """
    u: Any = np.uint64
    n_bins, flat = cumulative.shape[1] - 1, cumulative.ravel()
    first = np.searchsorted(positions, np.arange(n_bins + 1), side="right")
    places = np.empty(uniforms.shape[1], np.int64)
    for row in rows:
        own = uniforms[row % len(uniforms)]
        for draw in range(len(own)):
            places[draw] = states[row, draw] * (n_bins + 1) + 1
        _count_each_below(flat, places, n_bins - 1, own)
        for draw in range(len(own)):
            at = places[draw] - 1 - states[row, draw] * (n_bins + 1)
            value, last = first[u(at)], first[u(at + 1)] - 1
            if value < last:
                low, high = flat[u(places[draw] - 1)], flat[u(places[draw])]
                share = min((own[draw] - low) / (high - low), 1.0)
                # Right at once where the bin's values are equally frequent, as they mostly are.
                guess = min(value + int(share * (last - value + 1)), last)
                while guess > value and positions[u(guess - 1)] >= at + share:
                    guess -= 1
                while guess < last and positions[u(guess)] < at + share:
                    guess += 1
                value = guess
            out[row, draw] = value
