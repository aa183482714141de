"""Measuring the interaction of every two moves from one setting, without asking every pair.

A move's *effect* is how much it changes the answer. The *excess* of two moves is their joint effect
less the sum of their own. Over the first one's effect, it says how the second *scales* the first.

Moves that a third one scales alike are taken to act through one number. Their *leader*, which has
the largest effect, then stands for all of them towards the other moves, and only among themselves
are they paired further. As in quicksort, a balanced tree takes about n log n experiments. Each
*follower* is checked against two other leaders, and a group that fails is asked in full.
"""

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.batching import Work, run_together

_FEW = 6  # Among so few moves, grouping saves nothing, and every pair is asked.
_ALONE = -1  # the label of a move that is in no group


class Interactions:
    """`moved` is `base` with one input moved a row, and `owners` are those inputs."""

    def __init__(
        self,
        seen: Transcript,
        base: Ints,
        moved: Ints,
        owners: Ints,
        noise: float,
        rng: np.random.Generator,
    ) -> None:
        self._seen, self._moved, self._owners, self._rng = seen, moved, owners, rng
        answers = seen.ask(np.vstack([base, moved]), "search")
        # Random weights turn a distribution into one number, in which no change cancels out.
        self._worth = np.append(0, rng.uniform(0.5, 1, answers.shape[1] - 1).cumsum())
        self._at_base, self._noise = answers[0] @ self._worth, noise * (answers.shape[1] - 1)
        self.effects: Floats = answers[1:] @ self._worth - self._at_base
        self._excess = np.zeros((len(moved),) * 2)
        # These sets of moves, each in order of effect, have yet to be paired among themselves.
        self._waiting = [np.argsort(-np.abs(self.effects), kind="stable")]

    def scales(self) -> tuple[Floats, Floats]:
        """Bounds on the factor by which each column's move scales each row's effect, less 1."""
        while self._waiting:
            works, self._waiting = [self._split(moves) for moves in self._waiting], []
            run_together(works, self._seen, "search")
        return self._bounds(*np.indices(self._excess.shape))

    def _bounds(self, scaled: Ints, by: Ints) -> tuple[Floats, Floats]:
        """The scales, less and plus their noise. A move without effect gives no bounds."""
        shows = np.abs(self.effects[scaled]) > 2 * self._noise
        divisors = np.where(shows, self.effects[scaled], 1)
        scales = self._excess[scaled, by] / divisors
        slack = (1 + np.abs(scales)) * (2 * self._noise / np.abs(divisors) + 1e-9)
        return np.where(shows, scales - slack, -np.inf), np.where(shows, scales + slack, np.inf)

    def _split(self, moves: Ints) -> Work[None]:
        """Fill in the excess of every two of these moves, but for those within one group."""
        if len(moves) <= _FEW:
            yield from self._ask(moves[:, None], moves)
            return
        yield from self._ask(moves[0], moves)
        labels = self._labels(moves)
        groups = [moves[labels == label] for label in np.unique(labels[labels != _ALONE])]
        leaders = np.array([group[0] for group in groups], dtype=int)
        yield from self._ask(leaders[:, None], leaders)

        # The excess of two followers is that of their leaders, times their shares of the effects.
        leader, share = np.arange(len(self.effects)), np.ones(len(self.effects))
        for group in groups:
            leader[group], share[group] = group[0], self.effects[group] / self.effects[group[0]]
        one, other = np.meshgrid(moves[labels != _ALONE], moves[labels != _ALONE])
        self._excess[one, other] = (
            self._excess[leader[one], leader[other]] * share[one] * share[other]
        )

        followers = moves[leader[moves] != moves][:, None]
        judges = self._rng.permuted(np.tile(leaders, (len(followers), 1)), axis=1)[:, :2]
        judges = np.where(judges == leader[followers], moves[0], judges)
        yield from self._ask(followers, judges)
        low, high = self._bounds(followers, judges)
        led_low, led_high = self._bounds(leader[followers], judges)
        failed = leader[followers[((low > led_high) | (high < led_low)).any(axis=1)]]
        in_full = (labels == _ALONE) | np.isin(leader[moves], failed)
        yield from self._ask(moves[in_full, None], moves)
        self._waiting += [group for group in groups if group[0] not in failed]

    def _labels(self, moves: Ints) -> Ints:
        """The moves that the first one scales alike get one label.

        A move stays alone if it fits two labels, or if another move of its input has another one.
        """
        low, high = self._bounds(moves, moves[0])
        owners, labels, firsts = self._owners[moves], np.full(len(moves), _ALONE), list[int]()
        for at in np.flatnonzero(np.isfinite(low) & (owners != owners[0])).tolist():
            alike = [first for first in firsts if low[first] <= high[at] and low[at] <= high[first]]
            if not alike:
                firsts.append(at)
            labels[at] = _ALONE if len(alike) > 1 else [*alike, at][0]
        is_divided = ((owners[:, None] == owners) & (labels[:, None] != labels)).any(axis=1)
        return np.where(is_divided, _ALONE, labels)

    def _ask(self, one: Ints, other: Ints) -> Work[None]:
        """Measure the excess of these pairs of moves, which are broadcast against each other."""
        one, other = (each.ravel() for each in np.broadcast_arrays(one, other))
        apart = self._owners[one] != self._owners[other]
        one, other = one[apart], other[apart]
        both = self._moved[one]
        both[np.arange(len(both)), self._owners[other]] = self._moved[other, self._owners[other]]
        effects = (yield both) @ self._worth - self._at_base
        excess = effects - self.effects[one] - self.effects[other]
        self._excess[one, other] = self._excess[other, one] = excess
