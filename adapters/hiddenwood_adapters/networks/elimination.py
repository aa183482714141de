"""A node's distribution when some of its causes are set, and the others summed out."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood_adapters.networks.nodes import Nodes


class Elimination:
    """Slices each table at the setting, then contracts. `nodes` end with the target."""

    def __init__(
        self, nodes: Nodes, sizes: dict[Any, int], inputs: Sequence[str], target: str
    ) -> None:
        column = {name: place for place, name in enumerate(inputs)}
        self._tables: list[tuple[Floats, list[int]]] = []
        scopes: list[tuple[Hashable, ...]] = []
        for name, node in nodes.items():
            axes = [*node.parents, name]
            fixed = [axis for axis in axes if axis in column]
            free = [axis for axis in axes if axis not in column]
            table = node.table.reshape([sizes[axis] for axis in axes])
            table = table.transpose([axes.index(axis) for axis in fixed + free])
            self._tables.append((table, [column[axis] for axis in fixed]))
            scopes.append(tuple(free))
        self._plan = contraction.plan(scopes, sizes, keep=(target,))
        self._entries = self._plan.largest + sum(table.size for table, _ in self._tables)

    def predict(self, settings: Ints) -> Floats:
        answers = np.empty((len(settings), self._tables[-1][0].shape[-1]))
        for part in batches(len(settings), 2**23 // self._entries):
            factors = [
                table[tuple(settings[part, columns].T)] if columns else table[None]
                for table, columns in self._tables
            ]
            weights, _ = contraction.contract(self._plan, factors)
            answers[part] = weights / weights.sum(axis=1, keepdims=True)
        return answers
