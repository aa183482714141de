"""A pgmpy network whose copies keep its notes. Importing this module imports pgmpy."""

from typing import Any

from pgmpy.models import DiscreteBayesianNetwork


class NotedNetwork(DiscreteBayesianNetwork):  # type: ignore[misc]
    """pgmpy's own `copy`, which `do` calls too, would turn placeholders into given numbers."""

    def copy(self) -> Any:
        copied = super().copy()
        copied.__class__ = type(self)
        copied.graph.update(self.graph)
        return copied
