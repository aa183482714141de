"""Merging groups two at a time, those first whose union needs the fewest states.

A pair is tested by asking all pairs of its pivots in one context after another. Its count of states
only grows, so just the most promising pairs are tested further.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.exact.answers import Retraced
from hiddenwood.causal.exact.grouping.groups import Group, states_of

_FEWEST_CONTEXTS, _MOST_CONTEXTS = 2, 14
_ANSWERS_A_PAIR, _ANSWERS_AN_INPUT = 20, 2
_MOST_PIVOTS, _RIVALS, _RICHEST = 12, 3, 4


@dataclass(eq=False)
class _Pair:
    one: Group
    other: Group
    luck: float  # breaks ties
    contexts: list[Ints] = field(default_factory=list)
    answers: list[Floats] = field(default_factory=list)
    revealing: list[Ints] = field(default_factory=list)  # the contexts that showed more states
    count: int = 1
    cost: float = 0.0
    n_calm: int = 0  # contexts in a row where it acted, and showed no more states
    is_settled: bool = False
    coming: Iterator[Ints] | None = None

    @property
    def inputs(self) -> Ints:
        return np.concatenate([self.one.inputs, self.other.inputs])

    def settings(self, context: Ints) -> Ints:
        rows = all_states([len(self.one.pivots), len(self.other.pivots)])
        settings = np.tile(context, (len(rows), 1))
        for group, pivots in zip((self.one, self.other), rows.T, strict=True):
            settings[:, group.inputs] = group.pivots[pivots]
        return settings


class Merger:
    """`groups` is up to date whenever the budget ends. `noise` is None for certain answers."""

    def __init__(
        self, groups: list[Group], seen: Retraced, noise: float | None, rng: np.random.Generator
    ) -> None:
        self.groups, self._seen, self._noise, self._rng = groups, seen, noise, rng
        self._allowance = _ANSWERS_A_PAIR + _ANSWERS_AN_INPUT * sum(len(g.inputs) for g in groups)
        self._pairs = [_Pair(a, b, rng.random()) for a, b in combinations(groups, 2)]

    def run(self) -> None:
        while len(self.groups) > 2:
            least = min(pair.cost for pair in self._pairs)
            leading = [pair for pair in self._pairs if pair.cost == least]
            leading.sort(key=lambda pair: (not pair.is_settled, -len(pair.contexts), pair.luck))
            if leading[0].is_settled:
                self._merge(leading[0])
                continue
            busy, chosen = set[Group](), []
            for pair in leading:
                if busy.isdisjoint((pair.one, pair.other)):
                    busy |= {pair.one, pair.other}
                    chosen.append(pair)
            self._test(chosen)

    def _test(self, pairs: list[_Pair]) -> None:
        asked = []
        for pair in pairs:
            pair.coming = pair.coming or self._contexts(pair)
            if (context := next(pair.coming, None)) is None:
                pair.is_settled = True
            else:
                asked.append((pair, context, pair.settings(context), self._in_doubt(pair)))
        if asked:
            self._seen.ask(np.concatenate([own[rows] for *_, own, rows in asked]), "search")
        for pair, context, settings, rows in asked:
            answers = self._seen.ask(settings[rows], "search")
            pair.contexts.append(context)
            pair.answers.append(np.zeros((len(settings), answers.shape[1])))
            pair.answers[-1][rows] = answers
            pair.n_calm += bool(np.ptp(answers, axis=0).any())
            count = len(states_of(np.hstack(pair.answers), self._noise)[0])
            if count > pair.count:
                pair.revealing.append(context)
                pair.n_calm = 0
                pair.count, pair.cost = count, max(0, round(math.log(count**2 / len(settings)), 9))

    def _in_doubt(self, pair: _Pair) -> Ints:
        """The rows to ask. One whose certain answers are unlike all others' has no more to tell."""
        if self._noise is not None or not pair.answers:
            return np.arange(len(pair.one.pivots) * len(pair.other.pivots))
        kinds = states_of(np.hstack(pair.answers), None)[1]
        return np.flatnonzero(kinds @ kinds.sum(axis=0) > 1)

    def _contexts(self, pair: _Pair) -> Iterator[Ints]:
        """Distinct ones, as many as the pair's size allows, and on while they show more."""
        n_rows = len(pair.one.pivots) * len(pair.other.pivots)
        wanted = min(max(self._allowance // n_rows, _FEWEST_CONTEXTS), _MOST_CONTEXTS)
        most = min(2 * wanted, _MOST_CONTEXTS)
        tried, outside = set[bytes](), ~np.isin(np.arange(pair.one.contexts.shape[1]), pair.inputs)
        for context in self._candidates(pair):
            grew = bool(pair.revealing) and pair.revealing[-1] is pair.contexts[-1]
            if self._noise is None:  # the fewer inputs lie outside, the sooner calm is convincing
                is_done = 2 * pair.n_calm >= outside.sum() or len(tried) >= most
            else:
                is_done = len(tried) >= wanted and not grew
            # Even a pair of one row is asked once, because merging it takes a context.
            if pair.contexts and (pair.count == n_rows or is_done):
                return
            if (key := context[outside].astype(np.int16).tobytes()) not in tried:
                tried.add(key)
                yield context

    def _candidates(self, pair: _Pair) -> Iterator[Ints]:
        """Where either shows; then with its rivals, the likeliest to belong between them, moved.

        Certain answers hide much, so the contexts that have shown most come first.
        """
        own, rng = [pair.one, pair.other], self._rng
        if self._noise is None:
            for count in range(1, _RICHEST + 1):  # ranked anew, as answers come in between
                yield from self._richest(pair)[:count]
        for turn in range(max(len(group.contexts) for group in own)):
            yield from (group.contexts[turn] for group in own if turn < len(group.contexts))
        showing = np.concatenate([group.contexts for group in own])
        others = [group for group in self.groups if group not in own]
        if self._noise is not None:
            yield self._moved(showing[0], others)
        near = [p for p in self._pairs if (p.one in own) != (p.other in own) and p.contexts]
        near.sort(key=lambda each: (each.cost, -len(each.contexts)))
        for rival in [*dict.fromkeys(p.other if p.one in own else p.one for p in near)][:_RIVALS]:
            yield rival.contexts[0]
            yield self._moved(rival.contexts[0], [rival])
        for _ in range(2 * _MOST_CONTEXTS):
            rate = rng.choice([1.5 / len(others), 0.25, 0.6])
            yield self._moved(rng.choice(showing), [g for g in others if rng.random() < rate])

    def _richest(self, pair: _Pair) -> Ints:
        """The answered contexts in which parts of the pair gave the most distinct answers."""
        settings, answers = self._seen.everything()
        outside = np.delete(settings, pair.inputs, axis=1)
        _, first, context = np.unique(outside, axis=0, return_index=True, return_inverse=True)
        shown = np.zeros((len(first), answers.shape[1]))
        np.add.at(shown, context, answers)
        order = np.lexsort((-shown.sum(axis=1), -np.count_nonzero(shown, axis=1)))
        return settings[first[order[:_RICHEST]]]

    def _moved(self, context: Ints, groups: list[Group]) -> Ints:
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
        self.groups = [group for group in self.groups if group not in gone]
        self._pairs = [each for each in self._pairs if gone.isdisjoint((each.one, each.other))]
        self._pairs += [_Pair(merged, group, self._rng.random()) for group in self.groups]
        self.groups.append(merged)
