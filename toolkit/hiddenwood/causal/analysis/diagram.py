"""A function of the inputs as a layered decision diagram, and sums over all settings through it.

Only positive terms are added, so a probability of 1e-100 keeps all its digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints

_MOST_PAIRS = 2**24
_ROUNDING = 1e-13  # relative; values that differ by less are equal


class TooLarge(Exception):
    """This way to an answer would take too long."""


@dataclass(frozen=True)
class Changes:
    """How a function changes with each input alone, the others following their priors."""

    shifts: Floats  # the mean change from the input's first state to its second
    variances: Floats  # the mean of the variance over the input's states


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
        if np.ptp(possible) <= _ROUNDING * possible.max():
            return 0.0
        offsets = self.leaves - self.leaves[weights.argmax()]  # a mean near 1 has lost its digits
        return float(weights @ np.square(offsets - weights @ offsets))

    def given(self, priors: Sequence[Floats]) -> list[Floats]:
        """For each input, the mean with that input set to each of its states."""
        found, means, reach = list(priors), self.leaves, self._reach(priors)
        for level in reversed(range(len(self.order))):
            by_state, node = means[self.children[level]], self.order[level]
            found[node], means = reach[level] @ by_state, by_state @ priors[node]
        return found

    def changes(self, priors: Sequence[Floats]) -> Changes:
        """Two paths that part at an input are followed together, and subtracted at the leaves."""
        pairs, steps, room = np.empty((2, 0), dtype=np.int64), [], _MOST_PAIRS
        for children in self.children:
            n_nodes, n_states = children.shape
            if (room := room - n_states * (pairs.shape[1] + n_nodes * (n_states - 1) // 2)) < 0:
                raise TooLarge
            parting = [children[:, each].ravel() for each in np.triu_indices(n_states, 1)]
            first, second = np.hstack([children[pairs].reshape(2, -1), parting]).astype(np.int64)
            keys = np.where(first == second, 0, first << 32 | second)  # paths that met again
            keys, places = np.unique(keys, return_inverse=True)
            steps.append(np.split(places.astype(np.int32), [pairs.shape[1] * n_states]))
            pairs = np.array([keys >> 32, keys & 0xFFFFFFFF])
        differences = self.leaves[pairs[1]] - self.leaves[pairs[0]]
        moments, reach = np.array([differences, differences**2]), self._reach(priors)
        shifts, variances = np.zeros((2, len(self.order)))
        for level in reversed(range(len(self.order))):
            node, (carried, parted) = self.order[level], steps[level]
            prior = priors[node]
            if len(prior) > 1:
                mean, square = reach[level] @ moments[:, parted.reshape(len(reach[level]), -1)]
                weights = np.outer(prior, prior)[np.triu_indices(len(prior), 1)]
                shifts[node], variances[node] = mean[0], square @ weights
            moments = moments[:, carried.reshape(-1, len(prior))] @ prior
        return Changes(shifts, variances)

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
        """Of the settings with the highest value, the likeliest. `fixed` has gaps where free."""
        barred = [
            np.where((state == GAP) | (np.arange(len(prior)) == state), 0, -np.inf)
            for prior, state in zip(priors, fixed, strict=True)
        ]
        highest = self._highest(self.leaves, barred)[0].max()
        scores = self._highest(
            np.where(self.leaves >= highest * (1 - _ROUNDING), 0, -np.inf),
            [own + np.log(prior + 1e-300) for own, prior in zip(barred, priors, strict=True)],
        )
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
