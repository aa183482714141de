"""Measuring the interaction of every two moves from one setting, without asking every pair.

A *move* changes one input of a base setting to another state. With f for the answer as a number:

    effect(a)    = f(base with a) - f(base)
    excess(a, b) = f(base with a and b) - f(base) - effect(a) - effect(b)
    scale(a, b)  = excess(a, b) / effect(a)

So making b multiplies the effect of a by 1 + scale(a, b). If some moves reach the target through
one two-state hidden node, any move outside that node scales them all alike. The caller finds hidden
nodes by this, and here it saves experiments.

The strongest move is paired with all others, and those that it scales alike form a group. A group's
strongest move is its *leader*, and the rest are *followers*. Between groups, only the leaders are
paired, and the followers' excesses are inferred. Each group is then split in the same way, so as in
quicksort, a balanced tree takes about n log n experiments. Each follower is checked against two
moves outside its group. If one fails, the moves of its group are paired with all the others.
"""

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.batching import Work, run_together

_FEW = 6  # Among so few moves, grouping saves nothing, and every pair is asked.
_ALONE = -1  # the label of a move that is in no group


class Interactions:
    """The effects of some moves, which are measured at once, and their scales, on demand.

    `moved` is (moves, inputs): the setting `base` after each move. `owners` is (moves,): the input
    that each changes. `noise` bounds the error of a probability in an answer.
    """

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
        # An answer becomes one number as the mean of a value for each state of the target. The
        # values are random, so that a change in the distribution almost surely changes that mean.
        n_steps = answers.shape[1] - 1
        self._state_values = np.append(0, rng.uniform(0.5, 1, n_steps).cumsum())
        self._at_base, self._noise = answers[0] @ self._state_values, noise * n_steps
        self.effects: Floats = answers[1:] @ self._state_values - self._at_base
        self._excess = np.zeros((len(moved),) * 2)
        # These sets of moves, each in order of effect, have yet to be paired among themselves.
        self._waiting = [np.argsort(-np.abs(self.effects), kind="stable")]

    def scales(self) -> tuple[Floats, Floats]:
        """Lower and upper bounds on scale(a, b), each (moves, moves), with a along the rows."""
        while self._waiting:
            works, self._waiting = [self._split(moves) for moves in self._waiting], []
            run_together(works, self._seen, "search")
        return self._bounds(*np.indices(self._excess.shape))

    def _bounds(self, scaled: Ints, by: Ints) -> tuple[Floats, Floats]:
        """Lower and upper bounds on scale(`scaled`, `by`), which allow for the answers' noise.

        They are infinite where the effect of `scaled` cannot be told from 0.
        """
        shows = np.abs(self.effects[scaled]) > 2 * self._noise
        divisors = np.where(shows, self.effects[scaled], 1)
        scales = self._excess[scaled, by] / divisors
        slack = (1 + np.abs(scales)) * (2 * self._noise / np.abs(divisors) + 1e-9)
        return np.where(shows, scales - slack, -np.inf), np.where(shows, scales + slack, np.inf)

    def _split(self, moves: Ints) -> Work[None]:
        """Fill in the excess of every two of these moves, which come with the strongest first.

        Pairs within one group are left for a later call, by adding the group to `_waiting`.
        """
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
        grouped = moves[labels != _ALONE]
        one, other = np.meshgrid(grouped, grouped)
        self._excess[one, other] = (
            self._excess[leader[one], leader[other]] * share[one] * share[other]
        )

        # Two random leaders must scale each follower as they scale its leader. Where its own leader
        # is drawn, the strongest move stands in.
        followers = moves[leader[moves] != moves][:, None]
        probes = self._rng.permuted(np.tile(leaders, (len(followers), 1)), axis=1)[:, :2]
        probes = np.where(probes == leader[followers], moves[0], probes)
        yield from self._ask(followers, probes)
        low, high = self._bounds(followers, probes)
        leader_low, leader_high = self._bounds(leader[followers], probes)
        disagrees = ((low > leader_high) | (high < leader_low)).any(axis=1)
        failed_leaders = leader[followers[disagrees]]

        needs_every_pair = (labels == _ALONE) | np.isin(leader[moves], failed_leaders)
        yield from self._ask(moves[needs_every_pair, None], moves)
        self._waiting += [group for group in groups if group[0] not in failed_leaders]

    def _labels(self, moves: Ints) -> Ints:
        """A group label for each move. Those that `moves[0]` scales alike share one.

        A label is the position in `moves` of the group's first member. A move is `_ALONE` if it has
        no effect, changes the same input as `moves[0]`, or fits two groups. So are all moves of an
        input, if their labels differ.
        """
        low, high = self._bounds(moves, moves[0])
        owners, labels, firsts = self._owners[moves], np.full(len(moves), _ALONE), list[int]()
        for at in np.flatnonzero(np.isfinite(low) & (owners != owners[0])).tolist():
            alike = [first for first in firsts if low[first] <= high[at] and low[at] <= high[first]]
            if not alike:
                firsts.append(at)
                labels[at] = at
            elif len(alike) == 1:
                labels[at] = alike[0]
        is_divided = ((owners[:, None] == owners) & (labels[:, None] != labels)).any(axis=1)
        return np.where(is_divided, _ALONE, labels)

    def _ask(self, one: Ints, other: Ints) -> Work[None]:
        """Measure the excess of these pairs of moves, which are broadcast against each other."""
        one, other = (each.ravel() for each in np.broadcast_arrays(one, other))
        apart = self._owners[one] != self._owners[other]  # An input cannot make two moves at once.
        one, other = one[apart], other[apart]
        both = self._moved[one]
        both[np.arange(len(both)), self._owners[other]] = self._moved[other, self._owners[other]]
        answers = yield both
        effects = answers @ self._state_values - self._at_base
        excess = effects - self.effects[one] - self.effects[other]
        self._excess[one, other] = self._excess[other, one] = excess
