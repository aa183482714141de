"""Compiled searches in sorted arrays: numbers to bins or cells, and uniform numbers to draws."""

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.density.encoding import Ragged

GAP = -1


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
def draw_states(cumulative: Floats, uniforms: Floats) -> Ints:
    """From cumulative weights (rows, states) and uniforms (rows or 1, draws): (rows, draws)."""
    n_rows, n_states = cumulative.shape
    flat, states = cumulative.ravel(), np.empty((n_rows, uniforms.shape[1]), dtype=np.int32)
    for row in range(n_rows):
        own, total = uniforms[row % len(uniforms)], cumulative[row, n_states - 1]
        for draw in range(len(own)):
            states[row, draw] = _count_below(flat, row * n_states, n_states - 1, own[draw] * total)
    return states


@compiled
def draw_values(
    rows: Ints, states: Ints, cumulative: Floats, positions: Floats, uniforms: Floats, out: Ints
) -> None:
    """Draw one variable's values for some `rows`, by inverting its distribution in each state.

    `states` and `out` are (rows, draws), `cumulative` is (states, bins + 1), starting from 0,
    and `uniforms` is (rows or 1, draws).
    """
    n_bins, flat = cumulative.shape[1] - 1, cumulative.ravel()
    first = np.searchsorted(positions, np.arange(n_bins + 1), side="right")
    for row in rows:
        own = uniforms[row % len(uniforms)]
        for draw in range(len(own)):
            start = states[row, draw] * (n_bins + 1)
            at = _count_below(flat, start + 1, n_bins - 1, own[draw])
            low, high = flat[start + at], flat[start + at + 1]
            position = at + (own[draw] - low) / (high - low)
            others = first[at + 1] - first[at] - 1
            out[row, draw] = first[at] + _count_below(positions, first[at], others, position)
