"""Merging groups two at a time, those first whose union needs the fewest states.

A pair is tested by asking every combination of its groups' pivots, in one context after another.
These combinations are its *rows*. If the two groups feed one hidden node, many rows act alike, so
their answers show few distinct states. A pair's *cost* is log(states² / rows), and at least 0.

The cost only grows with more contexts, so just the cheapest pairs are tested further. A pair is
merged once it is the cheapest and is *settled*, which means that it has no contexts left to try.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.grouping.groups import Group, states_of

# More contexts give better groups, but past these they cost more than a wrong group does.
# These limit what one pair may cost. They were set by judgement: too low a limit gives a worse
# grouping, which costs states and experiments later, but no wrong model.
_MOST_CONTEXTS, _MOST_PIVOTS = 14, 12
_RICHEST = 4  # So many of the answered contexts are tried before any new one.


@dataclass(eq=False)
class _Pair:
    one: Group
    other: Group
    tie_break: float  # a random number
    contexts: list[Ints] = field(default_factory=list)  # those tried so far
    answers: list[Floats] = field(default_factory=list)  # by context: (rows, target states)
    revealing: list[Ints] = field(default_factory=list)  # the contexts that showed more states
    count: int = 1  # the states that have shown
    cost: float = 0.0  # It is 0 while they are at most the square root of the rows.
    n_fruitless: int = 0  # successive contexts in which its rows differed, but showed no new state
    is_settled: bool = False
    untried: Iterator[Ints] | None = None  # the contexts still to come

    @property
    def inputs(self) -> Ints:
        return np.concatenate([self.one.inputs, self.other.inputs])

    @property
    def n_rows(self) -> int:
        return len(self.one.pivots) * len(self.other.pivots)

    def settings(self, context: Ints) -> Ints:
        """Every combination of the two groups' pivots, in this context."""
        rows = all_states([len(self.one.pivots), len(self.other.pivots)])
        settings = np.tile(context, (len(rows), 1))
        for group, pivots in zip((self.one, self.other), rows.T, strict=True):
            settings[:, group.inputs] = group.pivots[pivots]
        return settings


class Merger:
    """Merges `groups` in place, so that they are up to date whenever the budget ends.

    `noise` is None for certain answers.
    """

    def __init__(
        self, groups: list[Group], seen: Transcript, noise: float | None, rng: np.random.Generator
    ) -> None:
        self._groups, self._seen, self._noise, self._rng = groups, seen, noise, rng
        # About so many answers are spent on each pair, which sets its number of contexts.
        self._answers_a_pair = 20 + 2 * sum(len(group.inputs) for group in groups)
        self._pairs = [_Pair(a, b, rng.random()) for a, b in combinations(groups, 2)]

    def run(self) -> None:
        while len(self._groups) > 2:
            least = min(pair.cost for pair in self._pairs)
            leading = [pair for pair in self._pairs if pair.cost == least]
            leading.sort(
                key=lambda pair: (not pair.is_settled, -len(pair.contexts), pair.tie_break)
            )
            if leading[0].is_settled:
                self._merge(leading[0])
                continue
            # Pairs that share no group are tested in one round.
            busy, chosen = set[Group](), []
            for pair in leading:
                if busy.isdisjoint((pair.one, pair.other)):
                    busy |= {pair.one, pair.other}
                    chosen.append(pair)
            self._test(chosen)

    def _test(self, pairs: list[_Pair]) -> None:
        """Try each pair in its next context."""
        asked = []
        for pair in pairs:
            pair.untried = pair.untried or self._contexts(pair)
            context = next(pair.untried, None)
            if context is None:
                pair.is_settled = True
            else:
                asked.append((pair, context, pair.settings(context)))
        if asked:  # All go to the oracle in one call, and are then read back from the log.
            self._seen.ask(np.concatenate([settings for *_, settings in asked]), "search")
        for pair, context, settings in asked:
            answers = self._seen.ask(settings, "search")
            pair.contexts.append(context)
            pair.answers.append(answers)
            pair.n_fruitless += bool(np.ptp(answers, axis=0).any())
            count = len(states_of(np.hstack(pair.answers), self._noise)[0])
            if count > pair.count:
                pair.revealing.append(context)
                pair.n_fruitless = 0
                # The cost is rounded, so that pairs with equal ratios tie exactly.
                pair.count, pair.cost = count, max(0, round(math.log(count**2 / len(settings)), 9))

    def _contexts(self, pair: _Pair) -> Iterator[Ints]:
        """The distinct contexts to test a pair in, until more seem unlikely to show a new state.

        This generator reads the pair's counts as `_test` updates them between its yields.
        """
        wanted = np.clip(self._answers_a_pair // pair.n_rows, 2, _MOST_CONTEXTS)
        most = min(2 * wanted, _MOST_CONTEXTS)
        tried, outside = set[bytes](), ~np.isin(np.arange(pair.one.contexts.shape[1]), pair.inputs)
        for context in self._candidates(pair):
            grew = bool(pair.revealing) and pair.revealing[-1] is pair.contexts[-1]
            if self._noise is None:  # With few inputs outside, a few fruitless contexts are enough.
                is_done = 2 * pair.n_fruitless >= outside.sum() or len(tried) >= most
            else:
                is_done = len(tried) >= wanted and not grew
            # Even a pair of one row is asked once, because merging it takes a context.
            if pair.contexts and (pair.count == pair.n_rows or is_done):
                return
            key = context[outside].astype(np.int16).tobytes()
            if key not in tried:
                tried.add(key)
                yield context

    def _candidates(self, pair: _Pair) -> Iterator[Ints]:
        """Contexts in which either group shows, and then those with some other groups moved.

        Certain answers hide much, so the contexts that have shown most come first.
        """
        own, rng = [pair.one, pair.other], self._rng
        if self._noise is None:
            for count in range(1, _RICHEST + 1):  # They are ranked anew, as answers come in.
                yield from self._richest(pair)[:count]
        for turn in range(max(len(group.contexts) for group in own)):
            yield from (group.contexts[turn] for group in own if turn < len(group.contexts))
        showing = np.concatenate([group.contexts for group in own])
        others = [group for group in self._groups if group not in own]
        if self._noise is not None:
            yield self._moved(showing[0], others)
        for _ in range(2 * _MOST_CONTEXTS):
            rate = rng.choice([1.5 / len(others), 0.25, 0.6])
            yield self._moved(rng.choice(showing), [g for g in others if rng.random() < rate])

    def _richest(self, pair: _Pair) -> Ints:
        """The answered contexts in which parts of the pair gave the most distinct answers."""
        settings, answers = self._seen.settings, self._seen.answers
        outside = np.delete(settings, pair.inputs, axis=1)
        _, first, context = np.unique(outside, axis=0, return_index=True, return_inverse=True)
        shown = np.zeros((len(first), answers.shape[1]))
        np.add.at(shown, context, answers)
        order = np.lexsort((-shown.sum(axis=1), -np.count_nonzero(shown, axis=1)))
        return settings[first[order[:_RICHEST]]]

    def _moved(self, context: Ints, groups: list[Group]) -> Ints:
        """The context with each of these groups at another of its pivots."""
        moved = context.copy()
        for group in groups:
            unlike = group.pivots[(group.pivots != context[group.inputs]).any(axis=1)]
            moved[group.inputs] = self._rng.choice(unlike if len(unlike) else group.pivots)
        return moved

    def _merge(self, pair: _Pair) -> None:
        rows = states_of(np.hstack(pair.answers), self._noise)[0][:_MOST_PIVOTS]
        pivots = pair.settings(pair.contexts[0])[rows][:, pair.inputs]
        contexts = np.array(pair.revealing or pair.contexts[:1])
        merged = Group((pair.one.nest, pair.other.nest), pair.inputs, pivots, contexts)
        gone = {pair.one, pair.other}
        self._groups[:] = [group for group in self._groups if group not in gone]
        self._pairs = [each for each in self._pairs if gone.isdisjoint((each.one, each.other))]
        self._pairs += [_Pair(merged, group, self._rng.random()) for group in self._groups]
        self._groups.append(merged)
