"""Settings that put each gate of a model to the test, since its family was only a guess.

A gate is tested in a *case* when its parents are in that case and its output decides the outcome.
Were it really another gate there, or an unreliable one, the answer would show it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from hiddenwood.arrays import GAP, Bools, Ints
from hiddenwood.causal.exact.boolean.formulas import Formulas, OpenGate, simulate
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting

_EVERY_ROW = 4  # parents; a gate of no more is tested in each row of its table
_MOST_COUNTED = 32


@dataclass(frozen=True)
class Case:
    node: int
    count: int  # of active parents
    parents: tuple[tuple[int, bool], ...] = ()  # by place, whether some of them are active


def _rows(node: int, n_parents: int) -> Iterator[Case]:
    for row in product((False, True), repeat=n_parents):
        yield Case(node, sum(row), tuple(enumerate(row)))


def _cases(node: int, gate: Counting) -> Iterator[Case]:
    """A wide gate is tested at every count, and around its threshold with each parent both ways."""
    n_parents = len(gate.negated)
    if n_parents <= _EVERY_ROW:
        yield from _rows(node, n_parents)
        return
    yield from (Case(node, count) for count in range(n_parents + 1))
    steps = np.flatnonzero(np.diff(gate.truth)).tolist()
    for below, above, place, on in product(steps[:1], (0, 1), range(n_parents), (False, True)):
        if 0 <= below + above - on < n_parents:
            yield Case(node, below + above, ((place, on),))


class Tester:
    def __init__(self, wiring: Wiring, gates: list[Counting], rng: np.random.Generator) -> None:
        self._wiring, self.gates, self._rng = wiring, gates, rng
        self._formulas, self._open = Formulas(wiring), [*map(OpenGate.of, gates)]
        self._nodes = self._formulas.circuit(self._open, self._formulas.inputs)
        self._decides: dict[int, int] = {}
        self._counts: dict[int, list[int]] = {}
        self._cases = [
            case for pair in zip(wiring.gates, gates, strict=True) for case in _cases(*pair)
        ]

    def untested(self, answered: Bools, cases: Sequence[Case] = ()) -> list[Case]:
        tested = map(np.any, self._tested(answered, cases := cases or self._cases))
        return [case for case, done in zip(cases, tested, strict=True) if not done]

    def settings_for(self, cases: Sequence[Case]) -> Bools:
        """Few settings that test all of the cases that can be tested."""
        pool = self._stacked(map(self._setting_for, cases))
        tests, chosen = self._tested(pool, cases), []
        while tests.any():
            chosen.append(best := int(tests.sum(axis=0).argmax()))
            tests = tests[~tests[:, best]]
        return pool[chosen]

    def rows_shown(self, node: int, settings: Bools) -> Ints:
        """At each setting, the row that a gate is in if it decides the outcome there; else GAP."""
        values = simulate(self._wiring, self.gates, settings)
        states = [values[parent] for parent in self._wiring.parents[node]]
        rows = np.ravel_multi_index(states, [2] * len(states))
        return np.where(self._deciding(values, node), rows, GAP)

    def every_row(self, nodes: Sequence[int], answered: Bools) -> Bools:
        """Settings for the rows of some gates' tables that can show, and have not."""
        cases = [case for node in nodes for case in _rows(node, len(self._wiring.parents[node]))]
        return self.settings_for(self.untested(answered, cases) if cases else [])

    def irrelevant_inputs(self, answered: Bools) -> list[int]:
        values = simulate(self._wiring, self.gates, answered)
        idle = (n for n in range(self._wiring.n_inputs) if not self._deciding(values, n).any())
        return [node for node in idle if self._showing(node, []) is None]

    def has_a_constant_gate(self) -> bool:
        return not all(
            self._formulas.solve([sign * each]) for each in self._nodes for sign in (1, -1)
        )

    def settings_like(self, node: int, setting: Bools, count: int) -> Bools:
        """Others at which a gate decides the outcome, with its parents as they are at `setting`."""
        values = simulate(self._wiring, self.gates, setting[None])
        same = [
            self._nodes[p] if values[p][0] else -self._nodes[p] for p in self._wiring.parents[node]
        ]
        return self._stacked(self._showing(node, same) for _ in range(count))

    def pairs(self, inputs: Sequence[int]) -> Bools:
        """For each input that can decide the outcome, two settings that differ in it alone."""
        found = []
        for node in inputs:
            if (setting := self._showing(node, [])) is not None:
                found += [setting, setting ^ (np.arange(len(setting)) == node)]
        return self._stacked(found)

    def at_random(self, count: int) -> Bools:
        """Settings that owe nothing to the cases: half on the model's boundary, half anywhere."""
        shape = 4 * count, self._wiring.n_inputs
        anywhere = self._rng.random(shape) < self._rng.choice([0.2, 0.5, 0.5, 0.8], (shape[0], 1))
        starts = anywhere & (self._rng.random((shape[0], 1)) < 0.5)
        order = self._rng.random(shape).argsort(axis=1)
        first = simulate(self._wiring, self.gates, starts)[-1]
        low, high = np.zeros(shape[0], dtype=int), np.full(shape[0], shape[1])
        for _ in range(shape[1].bit_length()):  # bisect the way to the opposite setting
            middle = (low + high) // 2
            same = (
                simulate(self._wiring, self.gates, starts ^ (order < middle[:, None]))[-1] == first
            )
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        steps = np.where(self._rng.random(shape[0]) < 0.5, low, high)
        return np.stack([starts ^ (order < steps[:, None]), anywhere], axis=1).reshape(-1, shape[1])

    def _stacked(self, settings: Iterable[Bools | None]) -> Bools:
        found = [setting for setting in settings if setting is not None]
        return np.array(found, dtype=bool).reshape(-1, self._wiring.n_inputs)

    def _setting_for(self, case: Case) -> Bools | None:
        """Counting many parents is dear for the solver, so one choice of them is tried first."""
        formulas, gate = self._formulas, self._open[case.node - self._wiring.n_inputs]
        parents = [self._nodes[parent] for parent in self._wiring.parents[case.node]]
        active = [*map(formulas.differ, parents, gate.negated)]
        if len(active) > _MOST_COUNTED:
            ranks = self._rng.random(len(active))
            for place, on in case.parents:
                ranks[place] = -1 if on else 2
            chosen = np.where(ranks.argsort().argsort() < case.count, 1, -1) * active
            if (found := self._showing(case.node, chosen.tolist())) is not None:
                return found
        if case.node not in self._counts:
            self._counts[case.node] = formulas.at_least(active)
        counts = self._counts[case.node]
        named = [active[place] if on else -active[place] for place, on in case.parents]
        return self._showing(case.node, [counts[case.count], -counts[case.count + 1], *named])

    def _showing(self, node: int, conditions: list[int]) -> Bools | None:
        formulas = self._formulas
        if node not in self._decides:
            self._decides[node] = formulas.decides(self._open, node)
        is_on = self._rng.random(len(formulas.inputs)) < self._rng.random() ** 2
        leaning = (np.where(is_on, 1, -1) * formulas.inputs).tolist()
        solved = formulas.solve([*conditions, self._decides[node]], leaning)
        return formulas.values(formulas.inputs) if solved else None

    def _tested(self, settings: Bools, cases: Sequence[Case]) -> Bools:
        """(cases, settings)"""
        wiring, values = self._wiring, simulate(self._wiring, self.gates, settings)
        tested, node = np.zeros((len(cases), len(settings)), dtype=bool), -1
        for row, case in enumerate(cases):
            if case.node != node:
                node, decides = case.node, self._deciding(values, case.node)
                negated = np.array(self.gates[node - wiring.n_inputs].negated)[:, None]
                active = np.array([values[parent] for parent in wiring.parents[node]]) ^ negated
                counts = active.sum(axis=0)
            tested[row] = decides & (counts == case.count)
            for place, on in case.parents:
                tested[row] &= active[place] == on
        return tested

    def _deciding(self, values: list[Bools], node: int) -> Bools:
        wiring, changed = self._wiring, {node: ~values[node]}
        for later in range(node + 1, len(values)):
            if not changed.keys().isdisjoint(parents := wiring.parents[later]):
                states = np.array([changed.get(parent, values[parent]) for parent in parents])
                changed[later] = self.gates[later - wiring.n_inputs](states)
        return np.asarray(changed[wiring.target] != values[-1])
