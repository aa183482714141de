"""Working on rows a batch or a group at a time, and putting the results back in order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches

# A batch of float64 then takes 8 MB: little memory, yet enough work to hide Python's overhead.
CELLS_A_BATCH = 2**20


def row_batches(n_rows: int, cells_a_row: int) -> list[slice]:
    """Slices that cover the rows. Each holds about `CELLS_A_BATCH` cells, and at least one row."""
    return batches(n_rows, CELLS_A_BATCH // max(1, cells_a_row))


def by_batches(work: Callable[[slice], Floats], n_rows: int, cells_a_row: int) -> Floats:
    """The results of `work` on each of the `row_batches`, joined along the first axis."""
    return np.concatenate([work(part) for part in row_batches(n_rows, cells_a_row)])


def by_groups(work: Callable[[Any, Ints], Floats], keys: Any) -> Floats:
    """Call ``work(key, rows)`` once for each distinct key, and give the results in the rows' order.

    If there are no rows, `work` is called with the key 0, so that the result still has a shape.

    >>> by_groups(lambda key, rows: 10 * key + rows, np.array([2, 1, 2])).tolist()
    [20, 11, 22]
    """
    if not len(keys) or keys.min() == keys.max():  # This is the usual case, and needs no sorting.
        return work(keys[0].item() if len(keys) else 0, np.arange(len(keys)))
    distinct = np.unique(keys).tolist()
    groups = [np.flatnonzero(keys == key) for key in distinct]
    results = [work(key, rows) for key, rows in zip(distinct, groups, strict=True)]
    return np.concatenate(results)[np.argsort(np.concatenate(groups))]


def halves(items: Any) -> list[Any]:
    """The first and the second half of anything that can be sliced."""
    middle = len(items) // 2
    return [items[:middle], items[middle:]]


def members_of_groups(group: Ints, n_groups: int) -> list[Ints]:
    """For each group from 0 on, the positions of its members. A negative group is left out.

    >>> [each.tolist() for each in members_of_groups(np.array([1, -1, 1, 0]), 3)]
    [[3], [0, 2], []]
    """
    order = np.argsort(group, kind="stable")
    return np.split(order, np.searchsorted(group[order], np.arange(n_groups + 1)))[1:-1]
