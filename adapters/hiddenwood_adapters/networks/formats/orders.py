"""The orders in which programs lay a table out as one list of numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats


@dataclass(frozen=True)
class Order:
    """The order of a table's numbers in a file.

    By default, the node's own state changes fastest, and its first parent slowest.
    """

    description: str  # for messages
    state_slowest: bool = False
    first_parent_fastest: bool = False

    def table(self, values: Floats, counts: Sequence[int]) -> Floats:
        """A list in this order as (rows, states), with the first parent changing slowest.

        `counts` has the number of states of each parent.

        >>> JAVABAYES.table(np.array([0.8, 0.4, 0.2, 0.6]), [2]).tolist()
        [[0.8, 0.2], [0.4, 0.6]]
        """
        n_rows = math.prod(counts)
        rows = values.reshape(-1, n_rows).T if self.state_slowest else values.reshape(n_rows, -1)
        if self.first_parent_fastest:
            return rows[np.arange(n_rows).reshape(counts[::-1]).T.ravel()]
        return rows


ROW_MAJOR = Order("row-major order (the node's own state fastest, then the last parent)")
JAVABAYES = Order("JavaBayes's order (the node's own state slowest)", state_slowest=True)
AGRUM = Order("pyAgrum's order (the first parent fastest)", first_parent_fastest=True)
PGMPY = Order(
    "pgmpy's order (the node's own state slowest, the first parent fastest)",
    state_slowest=True,
    first_parent_fastest=True,
)
