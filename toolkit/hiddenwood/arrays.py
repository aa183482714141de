"""Array types and small tools. A type tells the kind of element; docstrings give the shape."""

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


def batches(n_rows: int, size: int) -> list[slice]:
    """Slices of at most `size` rows that cover `n_rows`; one empty slice if there are none."""
    size = max(1, size)
    return [slice(start, min(start + size, n_rows)) for start in range(0, max(1, n_rows), size)]


def aligned(shape: tuple[int, ...], dtype: Any) -> Floats:
    """An empty array that starts on a cache line. Loads that straddle two take twice as long."""
    spare = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.__array_interface__["data"][0] % 64)


def all_states(counts: Sequence[int]) -> Ints:
    """Every combination of states, in table order: (rows, parents).

    >>> all_states([2, 2]).tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1]]
    """
    rows = np.arange(math.prod(counts))
    strides = [math.prod(counts[index + 1 :]) for index in range(len(counts))]
    return rows[:, None] // np.array(strides, dtype=np.intp) % np.array(counts, dtype=np.intp)
