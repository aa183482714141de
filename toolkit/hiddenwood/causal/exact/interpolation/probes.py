"""Random settings that are likely to show a state which has not been found yet.

Uniform settings rarely do, since deterministic gates hide whole branches from most of them. A probe
instead puts one node in some row of its table, within a context made of pivots that are known to
show. The shares below were chosen on the benchmark's published networks.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.exact.interpolation.nodes import Gate, Input
from hiddenwood.causal.model.wiring import Wiring


class Prober:
    def __init__(
        self, wiring: Wiring, gates: Mapping[int, Gate], donors: Ints, rng: np.random.Generator
    ) -> None:
        """`donors` are varied whole settings, whose parts stand in for unexplored subtrees."""
        self._wiring, self._gates, self._donors, self._rng = wiring, gates, donors, rng
        self._rows_left: dict[int, list[int]] = {}

    def probe(self, node: int) -> Ints:
        """A setting for the node's next row. Rows take turns, so that none is starved."""
        gate = self._gates[node]
        if not self._rows_left.get(node):
            self._rows_left[node] = self._rng.permutation(len(gate.table)).tolist()
        row = np.array(np.unravel_index(self._rows_left[node].pop(), gate.counts))
        setting = np.asarray(gate.settings(row[None], self._context(node))[0])
        # A node that is still constant is likelier to be waiting for a state of its parents.
        if self._rng.random() < (0.6 if len(gate.pivots) == 1 else 0.15):
            self._vary(gate.parents, setting, 1.0)
        return setting

    def _context(self, node: int) -> Ints:
        """One of an ancestor's contexts, with random pivots for the siblings on the way down."""
        rng, path = self._rng, [node]
        while True:
            path.append(self._wiring.child[path[-1]])
            above = self._gates[path[-1]]
            if path[-1] == self._wiring.target or (above.contexts and rng.random() < 0.6):
                break
        setting = above.contexts[rng.integers(len(above.contexts))].copy()
        for below, child in pairwise(path):
            siblings = [p for p in self._gates[child].parents if p is not self._gates[below]]
            # Gates like AND and OR show a parent only when all of its siblings agree.
            share_moved = (0.0, 1.0, 0.5, rng.random())[rng.integers(4)]
            for sibling in siblings:
                count, pivot = len(sibling.pivots), sibling.usual
                if count > 1 and rng.random() < share_moved:
                    pivot = (pivot + int(rng.integers(1, count))) % count
                setting[sibling.inputs] = sibling.pivots[pivot]
            self._vary(siblings, setting, 0.3 * share_moved)
        return setting

    def _vary(self, nodes: Sequence[Input | Gate], setting: Ints, share: float) -> None:
        """In place, copy a donor's inputs into subtrees that may have more states than pivots.

        Each such subtree among `nodes` is changed with the probability `share`.
        """
        donor = self._donors[self._rng.integers(len(self._donors))]
        for node in nodes:
            if not node.is_complete and self._rng.random() < share:
                setting[node.inputs] = donor[node.inputs]
