"""A function of the inputs as a layered decision diagram, and sums over all settings through it.

A setting is a path from the root to a leaf, which holds its value. Each level reads one input, and
a node has a child for each of that input's states. So a mean over all settings takes one pass over
the nodes. Only positive terms are added, so a probability of 1e-100 keeps all its digits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints

ROUNDING = 1e-13  # Values that differ by a smaller share count as equal.
_MOST_PAIRS = 2**24  # of nodes, in `changes`, which then take about 500 MB


class TooLarge(Exception):
    """Raised where a method would take too long, so that the caller can try another."""


@dataclass(frozen=True)
class Diagram:
    """Each level reads one input, and the first has one node. After the last come the `leaves`."""

    order: Sequence[int]  # the input of each level
    children: Sequence[Ints]  # by level: (nodes, states), places in the next level
    leaves: Floats

    @classmethod
    def of_table(cls, n_states: Sequence[int], values: Floats) -> Self:
        """From the value at every setting, the first input changing slowest."""
        widths = zip(np.cumprod(n_states), n_states, strict=True)
        children = [np.arange(width).reshape(-1, n) for width, n in widths]
        return cls(range(len(n_states)), children, values)

    def mean(self, priors: Sequence[Floats]) -> float:
        return float(self._reach(priors)[-1] @ self.leaves)

    def variance(self, priors: Sequence[Floats]) -> float:
        weights = self._reach(priors)[-1]
        possible = self.leaves[weights > 0]
        if np.ptp(possible) <= ROUNDING * possible.max():
            return 0.0
        # Values are taken from the commonest one, since a mean near 1 has lost its digits.
        offsets = self.leaves - self.leaves[weights.argmax()]
        return float(weights @ np.square(offsets - weights @ offsets))

    def given(self, priors: Sequence[Floats]) -> list[Floats]:
        """For each input, the mean with that input set to each of its states."""
        found, means, reach = list(priors), self.leaves, self._reach(priors)
        for level in reversed(range(len(self.order))):
            by_state, node = means[self.children[level]], self.order[level]
            found[node], means = reach[level] @ by_state, by_state @ priors[node]
        return found

    def changes(self, priors: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Two arrays (inputs,), which are means over the priors of the other inputs.

        The first is the change in the value from an input's first state to its second. The second
        is the value's variance over the input's states, the numerator of Sobol's total index.
        Two paths that part at an input read the same states from there on. They are followed as a
        *pair* of nodes, and their values are subtracted only at the leaves, which keeps the digits.
        """
        # Going down, note where each level's pairs lead: those carried on, and those that part.
        pairs, steps, room = np.empty((2, 0), dtype=np.int64), [], _MOST_PAIRS
        for children in self.children:
            n_nodes, n_states = children.shape
            n_carried = pairs.shape[1] * n_states
            room -= n_carried + n_nodes * math.comb(n_states, 2)
            if room < 0:
                raise TooLarge
            parting = [children[:, states].ravel() for states in np.triu_indices(n_states, 1)]
            first, second = np.hstack([children[pairs].reshape(2, -1), parting]).astype(np.int64)
            # A pair is packed into one number. All whose paths have met again are the same.
            keys = np.where(first == second, 0, first << 32 | second)
            keys, places = np.unique(keys, return_inverse=True)
            steps.append(np.split(places.astype(np.int32), [n_carried]))
            pairs = np.array([keys >> 32, keys & 0xFFFFFFFF])

        # Going up, average each pair's difference and its square.
        differences = self.leaves[pairs[1]] - self.leaves[pairs[0]]
        moments, reach = np.array([differences, differences**2]), self._reach(priors)
        shifts, variances = np.zeros((2, len(self.order)))
        for level in reversed(range(len(self.order))):
            node, (carried, parted) = self.order[level], steps[level]
            prior = priors[node]
            if len(prior) > 1:
                # Both are by pair of states. A variance is the sum of p q d² over such pairs.
                mean, square = reach[level] @ moments[:, parted.reshape(len(reach[level]), -1)]
                weights = np.outer(prior, prior)[np.triu_indices(len(prior), 1)]
                shifts[node], variances[node] = mean[0], square @ weights
            moments = moments[:, carried.reshape(-1, len(prior))] @ prior
        return shifts, variances

    def depends_on(self, possible: Sequence[Bools]) -> Bools:
        """For each input, whether it changes the value at some setting of the `possible` states.

        Nodes that stand for the same function get the same label, from the leaves up. No chances
        are multiplied, so an input counts however rarely it matters.
        """
        reached = [np.zeros(1, dtype=np.intp)]
        for node, children in zip(self.order, self.children, strict=True):
            reached.append(np.unique(children[reached[-1]][:, possible[node]]))
        matters = np.zeros(len(self.order), dtype=bool)
        labels = np.unique(self.leaves, return_inverse=True)[1]
        for level in reversed(range(len(self.order))):
            node = self.order[level]
            by_state = labels[self.children[level][:, possible[node]]]
            matters[node] = np.ptp(by_state[reached[level]], axis=1).any()
            labels = np.unique(by_state, axis=0, return_inverse=True)[1]
        return matters

    def best(self, priors: Sequence[Floats], fixed: Ints) -> Ints:
        """The likeliest of the settings with the highest value. A gap in `fixed` is free."""
        # Two max-sum passes find the highest value, and then the likeliest path that reaches it.
        # In both, a state that `fixed` rules out adds minus infinity.
        barred = [
            np.where((state == GAP) | (np.arange(len(prior)) == state), 0, -np.inf)
            for prior, state in zip(priors, fixed, strict=True)
        ]
        highest = self._highest(self.leaves, barred)[0].max()
        at_leaves = np.where(self.leaves >= highest * (1 - ROUNDING), 0, -np.inf)
        log_priors = [bar + np.log(p + 1e-300) for bar, p in zip(barred, priors, strict=True)]
        scores = self._highest(at_leaves, log_priors)
        setting, place = fixed.copy(), 0
        for node, children, by_state in zip(self.order, self.children, scores, strict=True):
            setting[node] = by_state[place].argmax()
            place = children[place, setting[node]]
        return setting

    def _reach(self, priors: Sequence[Floats]) -> list[Floats]:
        """For each level and then the leaves, the chance of coming to each node."""
        found: list[Any] = [np.ones(1)]
        for node, children in zip(self.order, self.children, strict=True):
            found.append(np.bincount(children.ravel(), np.outer(found[-1], priors[node]).ravel()))
        return found

    def _highest(self, ends: Floats, gains: Sequence[Floats]) -> list[Floats]:
        """By level, (nodes, states): the largest sum of the gains on a path and its end."""
        found = []
        for node, children in zip(self.order[::-1], self.children[::-1], strict=True):
            found.append(ends[children] + gains[node])
            ends = found[-1].max(axis=1)
        return found[::-1]
