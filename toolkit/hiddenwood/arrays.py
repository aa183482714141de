"""Array types, and a few functions on arrays that both wings use.

A type only tells the reader the kind of element. Docstrings give the shape.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[Any]

GAP = -1  # Among the numbers of states, bins or cells, this stands for a missing value.
SUM_ROUNDING = 1e-13  # Floating point explains an error this large in a sum of probabilities.
# Two long computations of one number may differ by this share of it, through rounding alone.
DRIFT = 1e-9


def batches(n_rows: int, size: int) -> list[slice]:
    """Slices of at most `size` rows that cover `n_rows`; one empty slice if there are none."""
    size = max(1, size)
    return [slice(start, min(start + size, n_rows)) for start in range(0, max(1, n_rows), size)]


def split_by(values: Floats, sizes: Sequence[int], axis: int = 0) -> list[Floats]:
    """Cut an array into consecutive parts of these sizes, such as one for each input's states."""
    return np.split(values, np.cumsum(sizes[:-1], dtype=int), axis)


def aligned(shape: tuple[int, ...], dtype: Any) -> Floats:
    """An empty array that starts on a cache line. Loads that straddle two take twice as long."""
    line = 64  # bytes
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + line, np.uint8)
    address = buffer.__array_interface__["data"][0]
    return np.ndarray(shape, dtype, buffer, offset=-address % line)


def all_states(counts: Sequence[int]) -> Ints:
    """Every combination of states, as (rows, parents). The first parent changes slowest.

    >>> all_states([2, 2]).tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1]]
    """
    rows = np.arange(math.prod(counts))
    strides = [math.prod(counts[index + 1 :]) for index in range(len(counts))]
    return rows[:, None] // np.array(strides, dtype=np.intp) % np.array(counts, dtype=np.intp)
