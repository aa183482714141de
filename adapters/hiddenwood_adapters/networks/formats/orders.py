"""The orders in which programs lay a table out as one list of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from hiddenwood.arrays import Floats


@dataclass(frozen=True)
class Order:
    description: str
    state_slowest: bool = False
    first_parent_fastest: bool = False

    def table(self, values: Floats, counts: Sequence[int], n_states: int) -> Floats:
        """`values` as (rows, states), with the first parent slowest. `counts` are the parents'."""
        rows = (
            values.reshape(n_states, -1).T if self.state_slowest else values.reshape(-1, n_states)
        )
        if self.first_parent_fastest:
            axes = (*reversed(range(len(counts))), len(counts))
            return rows.reshape(*counts[::-1], n_states).transpose(axes).reshape(-1, n_states)
        return rows


ROW_MAJOR = Order("row-major order (the node's own state fastest, then the last parent)")
JAVABAYES = Order("JavaBayes's order (the node's own state slowest)", state_slowest=True)
AGRUM = Order("pyAgrum's order (the first parent fastest)", first_parent_fastest=True)
PGMPY = Order(
    "pgmpy's order (the node's own state slowest, the first parent fastest)",
    state_slowest=True,
    first_parent_fastest=True,
)
