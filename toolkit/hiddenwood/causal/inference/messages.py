"""What both ways of inference share: messages, their products, and gradients in a table.

A *message* is a node's distribution at each of a batch of settings, (..., states, rows). Leading
axes, shared with the tables, hold a batch of models.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hiddenwood.arrays import Floats


def joint(messages: Sequence[Any]) -> Any:
    """The distribution of independent parents over their table rows: (..., table rows, rows)."""
    product = messages[0]
    for message in messages[1:]:
        outer = product[..., :, None, :] * message[..., None, :, :]
        *leading, before, added, rows = outer.shape
        product = outer.reshape(*leading, before * added, rows)
    return product


def is_certain(distributions: Any) -> bool:
    """Whether every probability is 0 or 1."""
    return bool(((distributions == 0) | (distributions == 1)).all())


@dataclass(frozen=True)
class TableGradient:
    """The gradient in one gate's table at each setting, as the two factors of an outer product.

    The sum over the settings is then one product of matrices.
    """

    node: int
    left: Floats  # (..., a, rows)
    right: Floats  # (..., b, rows), where a × b is the size of the table
    shape: tuple[int, int]  # of the table
    order: Any  # Indexing the flat outer product with this puts it in the table's order.

    def summed(self) -> Floats:
        """The sum over the settings: (..., table rows, states)."""
        product = self.left @ self.right.mT
        leading = product.shape[:-2]
        return product.reshape(*leading, -1)[..., self.order].reshape(*leading, *self.shape)

    def by_row(self) -> Floats:
        """The gradient at each setting: (..., table rows, states, rows)."""
        flat: Floats = joint([self.left, self.right])[..., self.order, :]
        return flat.reshape(*flat.shape[:-2], *self.shape, flat.shape[-1])
