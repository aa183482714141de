"""Settings that put each gate of a model to the test, since its family was only a guess.

A gate is tested in a *case* when its parents are in that case and its output decides the outcome.
Were it really another gate there, or an unreliable one, the answer would show it. A node *decides*
the outcome at a setting if flipping that node alone would flip the target.

Settings are (rows, inputs), with True for on. A *literal* is a whole number that stands for a
formula in the SAT solver, and its negative stands for the formula's negation.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress, product

import numpy as np

from hiddenwood.arrays import GAP, Bools, Ints
from hiddenwood.causal.exact.boolean.formulas import Formulas, OpenGate, signed, simulate
from hiddenwood.causal.model.settings import across_the_boundary
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting

EVERY_ROW = 4  # A gate of up to so many parents is tested in each row of its table.
_MOST_COUNTED = 32  # Counting more parents than this is dear for the solver.


@dataclass(frozen=True)
class Case:
    """A condition on a gate's parents. A parent is *active* if it is on, or off and negated."""

    node: int
    count: int  # So many parents are active.
    parents: tuple[tuple[int, bool], ...] = ()  # (place, is active), for those that are prescribed


def _rows(node: int, n_parents: int) -> Iterator[Case]:
    for row in product((False, True), repeat=n_parents):
        yield Case(node, sum(row), tuple(enumerate(row)))


def _cases(node: int, gate: Counting) -> Iterator[Case]:
    """A wide gate is tested at every count, and around its threshold with each parent both ways."""
    n_parents = len(gate.negated)
    if n_parents <= EVERY_ROW:
        yield from _rows(node, n_parents)
        return
    yield from (Case(node, count) for count in range(n_parents + 1))
    changes = np.flatnonzero(np.diff(gate.truth)).tolist()
    # The output first changes between these two counts. A constant gate has no such counts.
    around_threshold = (changes[0], changes[0] + 1) if changes else ()
    for count, place, on in product(around_threshold, range(n_parents), (False, True)):
        n_others_active = count - on
        if 0 <= n_others_active < n_parents:
            yield Case(node, count, ((place, on),))


class Tester:
    """Finds settings with a wanted property in one circuit, by simulation or with the solver."""

    def __init__(self, wiring: Wiring, gates: list[Counting], rng: np.random.Generator) -> None:
        self._wiring, self.gates, self._rng = wiring, gates, rng
        self._formulas, self._open = Formulas(wiring), [*map(OpenGate.of, gates)]
        self._nodes = self._formulas.circuit(self._open, self._formulas.inputs)  # their literals
        self._decides = cache(partial(self._formulas.decides, self._open))
        self._at_least = cache(self._formulas.at_least)
        self._cases = [
            case for pair in zip(wiring.gates, gates, strict=True) for case in _cases(*pair)
        ]

    def untested(self, answered: Bools, cases: Sequence[Case] = ()) -> list[Case]:
        """Those of the `cases`, or of all, that none of the answered settings tests."""
        cases = cases or self._cases
        return [*compress(cases, np.ravel(~self._tested(answered, cases).any(axis=1)))]

    def settings_for(self, cases: Sequence[Case]) -> Bools:
        """Few settings that test all of the cases that can be tested, by greedy set cover."""
        pool = self._stacked(map(self._setting_for, cases))
        tests, chosen = self._tested(pool, cases), []
        while tests.any():
            chosen.append(int(tests.sum(axis=0).argmax()))
            tests = tests[~tests[:, chosen[-1]]]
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
        """The inputs that decide the outcome at no setting."""
        values = simulate(self._wiring, self.gates, answered)
        idle = (n for n in range(self._wiring.n_inputs) if not self._deciding(values, n).any())
        return [node for node in idle if self._showing(node, []) is None]

    def has_a_constant_gate(self) -> bool:
        """Whether some gate is on at every setting, or off at every one."""
        return not all(
            self._formulas.solve([sign * each]) for each in self._nodes for sign in (1, -1)
        )

    def settings_like(self, node: int, setting: Bools, count: int) -> Bools:
        """Others at which a gate decides the outcome, with its parents as they are at `setting`."""
        values = simulate(self._wiring, self.gates, setting[None])
        parents = self._wiring.parents[node]
        same = signed([self._nodes[p] for p in parents], [values[p][0] for p in parents])
        return self._stacked(self._showing(node, same) for _ in range(count))

    def pairs(self, inputs: Sequence[int]) -> Bools:
        """For each input that can decide the outcome, two settings that differ in it alone."""
        found = []
        for node in inputs:
            setting = self._showing(node, [])
            if setting is not None:
                found += [setting, setting ^ (np.arange(len(setting)) == node)]
        return self._stacked(found)

    def at_random(self, count: int) -> Bools:
        """`8 * count` random settings, so that `count` are likely left once repeats are dropped.

        They alternate between settings on the model's boundary, where a single input can flip the
        outcome, and settings anywhere.
        """
        rng, n_rows, n_inputs = self._rng, 4 * count, self._wiring.n_inputs
        anywhere = rng.random((n_rows, n_inputs)) < rng.choice([0.2, 0.5, 0.5, 0.8], (n_rows, 1))
        starts = anywhere & (rng.random((n_rows, 1)) < 0.5)
        sides = across_the_boundary(
            lambda at: simulate(self._wiring, self.gates, at)[-1], starts, rng
        )
        near = np.where(rng.random((n_rows, 1)) < 0.5, *sides)
        return np.stack([near, anywhere], axis=1).reshape(-1, n_inputs)

    def _stacked(self, settings: Iterable[Bools | None]) -> Bools:
        found = [setting for setting in settings if setting is not None]
        return np.array(found, dtype=bool).reshape(-1, self._wiring.n_inputs)

    def _setting_for(self, case: Case) -> Bools | None:
        """A setting that tests the case. A wide gate first tries one random choice of parents."""
        formulas, gate = self._formulas, self._open[case.node - self._wiring.n_inputs]
        parents = [self._nodes[parent] for parent in self._wiring.parents[case.node]]
        active = [*map(formulas.differ, parents, gate.negated)]
        if len(active) > _MOST_COUNTED:
            # The `count` parents of lowest rank are active. Prescribed ones go first or last.
            ranks = self._rng.random(len(active))
            for place, on in case.parents:
                ranks[place] = -1 if on else 2
            is_chosen = ranks.argsort().argsort() < case.count
            found = self._showing(case.node, signed(active, is_chosen))
            if found is not None:
                return found
        counts = self._at_least(tuple(active))
        named = [active[place] if on else -active[place] for place, on in case.parents]
        return self._showing(case.node, [counts[case.count], -counts[case.count + 1], *named])

    def _showing(self, node: int, conditions: list[int]) -> Bools | None:
        """A random setting at which the node decides the outcome, and these literals hold."""
        formulas = self._formulas
        is_on = self._rng.random(len(formulas.inputs)) < self._rng.random() ** 2
        solved = formulas.solve([*conditions, self._decides(node)], signed(formulas.inputs, is_on))
        return formulas.values(formulas.inputs) if solved else None

    def _tested(self, settings: Bools, cases: Sequence[Case]) -> Bools:
        """Whether each setting tests each case: (cases, settings)."""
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
        """Where the node decides the outcome, from every node's `values` at some settings."""
        wiring, changed = self._wiring, {node: ~values[node]}
        for later in range(node + 1, len(values)):
            parents = wiring.parents[later]
            if not changed.keys().isdisjoint(parents):
                states = np.array([changed.get(parent, values[parent]) for parent in parents])
                changed[later] = self.gates[later - wiring.n_inputs](states)
        return np.asarray(changed[wiring.target] != values[-1])
