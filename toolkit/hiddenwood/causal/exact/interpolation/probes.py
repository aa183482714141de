"""Settings likely to show a state that has not been found yet.

Uniform settings rarely do: deterministic gates hide whole branches from most of them. A probe
instead puts one node in some row, within a context built from pivots that are known to show.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from hiddenwood.arrays import Ints, batches
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.interpolation.nodes import Gate, Input
from hiddenwood.causal.model.wiring import Wiring

_CANDIDATE_CONTEXTS, _PROBES_AT_ONCE = 12, 128


class Prober:
    def __init__(
        self, wiring: Wiring, gates: Mapping[int, Gate], pool: Ints, rng: np.random.Generator
    ) -> None:
        """`pool` holds varied whole settings, whose parts stand in for unexplored subtrees."""
        self._wiring, self._gates, self._pool, self._rng = wiring, gates, pool, rng
        self._queues: dict[int, list[int]] = {}

    def probes(self, tree: BayesNet, certain: Sequence[bool], nodes: Ints) -> Ints:
        """One for each of these nodes."""
        found = []
        for part in batches(len(nodes), _PROBES_AT_ONCE):
            contexts = self._showing_contexts(tree, certain, own := nodes[part].tolist())
            found += [self._probe(certain, *each) for each in zip(own, contexts, strict=True)]
        return np.array(found)

    def _probe(self, certain: Sequence[bool], node: int, context: Ints) -> Ints:
        gate = self._gates[node]
        if not self._queues.get(node):  # go through the rows in turn, so that none is starved
            self._queues[node] = self._rng.permutation(len(gate.table)).tolist()
        row = np.array(np.unravel_index(self._queues[node].pop(), gate.counts))
        setting = np.asarray(gate.settings(row[None], context)[0])
        if self._rng.random() < (0.6 if len(gate.pivots) == 1 else 0.15):
            self._vary(certain, self._wiring.parents[node], setting, 1.0)
        return setting

    def _showing_contexts(
        self, tree: BayesNet, certain: Sequence[bool], nodes: list[int]
    ) -> list[Ints]:
        """For each node, a context in which its pivots differ, where there is one."""
        candidates, settings = [], []
        for node in nodes:
            gate = self._gates[node]
            count = _CANDIDATE_CONTEXTS if len(gate.pivots) > 1 else 1
            candidates.append([self._context(certain, node) for _ in range(count)])
            own = np.repeat([*candidates[-1], *gate.contexts], len(gate.pivots), axis=0)
            own[:, gate.inputs] = np.tile(gate.pivots, (len(own) // len(gate.pivots), 1))
            settings.append(own)
        ends = np.cumsum([*map(len, settings)])[:-1]
        predicted, chosen = np.split(tree.predict(np.concatenate(settings)).round(9), ends), []
        for node, contexts, answers in zip(nodes, candidates, predicted, strict=True):
            patterns = answers.reshape(-1, len(self._gates[node].pivots), answers.shape[1])
            new, old = np.split(patterns, [len(contexts)])
            shows = np.ptp(new, axis=1).any(axis=1)
            unlike = ~(new[:, None] == old).all(axis=(2, 3)).any(axis=1)
            weights = 0.02 + shows * (0.3 + unlike)
            chosen.append(contexts[self._rng.choice(len(contexts), p=weights / weights.sum())])
        return chosen

    def _context(self, certain: Sequence[bool], node: int) -> Ints:
        """One of an ancestor's contexts, with pivots for the siblings on the way down."""
        path = [node]
        while True:
            path.append(self._wiring.child[path[-1]])
            above = self._gates[path[-1]]
            if path[-1] == self._wiring.target or (above.contexts and self._rng.random() < 0.6):
                break
        setting = above.contexts[self._rng.integers(len(above.contexts))].copy()
        for below, child in pairwise(path):
            siblings = [each for each in self._wiring.parents[child] if each != below]
            # AND-like and OR-like gates show a parent only when all its siblings agree.
            rate = (0.0, 1.0, 0.5, self._rng.random())[self._rng.integers(4)]
            for each, sibling in zip(
                self._wiring.parents[child], self._gates[child].parents, strict=True
            ):
                if each != below:
                    setting[sibling.inputs] = sibling.pivots[self._pivot(sibling, rate)]
            self._vary(certain, siblings, setting, rate * 0.3)
        return setting

    def _pivot(self, node: Input | Gate, rate: float) -> int:
        count = len(node.pivots)
        if count == 1 or self._rng.random() >= rate:
            return node.usual
        return int(node.usual + self._rng.integers(1, count)) % count

    def _vary(
        self, certain: Sequence[bool], nodes: Sequence[int], setting: Ints, rate: float
    ) -> None:
        """Subtrees that may have more states than their pivots get other settings."""
        donor = self._pool[self._rng.integers(len(self._pool))]
        for node in nodes:
            if not certain[node] and self._rng.random() < rate:
                setting[self._wiring.below[node]] = donor[self._wiring.below[node]]
