"""From numbers to bins or cells, by a compiled search among their edges."""

from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.bins import Ragged

_IN_STEP = 64  # rows whose searches go together, so that their loads overlap


def intervals(values: Floats, edges: Ragged) -> Ints:
    """For each number (rows, columns), how many of its column's edges lie below it; or `GAP`."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    found = np.zeros(values.shape, np.int32)
    _count_below(values, edges.flat, edges.starts, found)
    found += np.isnan(values) * np.int32(GAP)  # no edge lies below NaN
    return found


@compiled
def _count_below(values: Floats, edges: Floats, starts: Ints, found: Ints) -> None:
    """Binary searches without branches, which the processor could not predict."""
    u: Any = np.uint64
    for first in range(0, len(values), _IN_STEP):
        end = first + _IN_STEP if first + _IN_STEP < len(values) else len(values)
        for column in range(u(values.shape[1])):
            start, size = starts[column], starts[column + u(1)] - starts[column]
            while size:
                half = (size + 1) >> 1
                for row in range(u(first), u(end)):
                    below = found[row, column]
                    edge = edges[u(start + below + half - 1)]
                    found[row, column] = below + half * (edge < values[row, column])
                size -= half
