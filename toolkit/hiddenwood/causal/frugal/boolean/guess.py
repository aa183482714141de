"""Trying each family of gates in turn, until one is proved and passes its tests."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from hiddenwood.arrays import Bools, Ints
from hiddenwood.causal.answers import OutOfBudget, Retraced, all_certain
from hiddenwood.causal.frugal.boolean.cases import Tester
from hiddenwood.causal.frugal.boolean.family import FAMILIES, Family
from hiddenwood.causal.frugal.boolean.formulas import TooHard, simulate
from hiddenwood.causal.tree import Tree
from hiddenwood.causal.wiring import Wiring
from hiddenwood.chains import Counting

_PAIRS = 12  # across the boundary, as a check on the wiring
_PATIENCE = 8  # experiments for each edge, in one family


@dataclass(frozen=True)
class Guess:
    tree: Tree
    fresh: Ints  # answered settings that the gates were not chosen by
    proved_within: str | None = None  # None if the work ended early
    untested: dict[int, int] = field(default_factory=dict)  # by gate, the cases that never show
    irrelevant: list[int] = field(default_factory=list)


class _Uncertain(Exception):
    """An answer came that is not a single state."""


class Guesser:
    """`on_states` says which state of each node is its active one.

    After `run`, `best` holds the last gates that fitted, even if later answers refuted them.
    """

    def __init__(
        self, wiring: Wiring, seen: Retraced, on_states: Sequence[int], rng: np.random.Generator
    ) -> None:
        self._wiring, self._seen, self._rng = wiring, seen, rng
        self._on = np.array(on_states)
        self._n_edges = sum(map(len, wiring.parents))
        self.best: Guess | None = None
        self.out_of_budget = False

    def run(self) -> None:
        try:
            for name in FAMILIES:
                with suppress(TooHard):
                    if self._proved_within(name):
                        return
        except _Uncertain:
            pass
        except OutOfBudget:
            self.out_of_budget = True

    def _proved_within(self, name: str) -> bool:
        family, n_asked = Family(self._wiring, name), 0
        while (gates := family.fitting(*self._answers())) is not None:
            self.best = self._guess(gates, family)
            most = min(1 + n_asked, 4 + self._n_edges // 16)  # the first answers may refute all
            if len(settings := family.telling(gates, *self._answers(), most, self._rng)):
                n_asked += len(settings)
                if n_asked > _PATIENCE * self._n_edges:
                    return False
                self._ask(settings, "search")
            elif self._passes(gates, tester := Tester(self._wiring, gates, self._rng)):
                inputs = range(self._wiring.n_inputs)
                self.best = replace(
                    self._guess(gates, family),
                    proved_within=name,
                    untested=Counter(case.node for case in tester.untested(self._answers()[0])),
                    irrelevant=[node for node in inputs if not len(tester.pairs([node]))],
                )
                return True
        return False

    def _passes(self, gates: list[Counting], tester: Tester) -> bool:
        tests = tester.settings_for(tester.untested(self._answers()[0]))
        pairs = tester.pairs(self._rng.permutation(self._wiring.n_inputs)[:_PAIRS].tolist())
        for settings in (*np.array_split(tests, 3), pairs):
            self._ask(settings, "check")
            if not self._fits(gates):
                return False
        self._seen.ask(self._seen.unseen(), "known")
        return self._fits(gates)

    def _fits(self, gates: list[Counting]) -> bool:
        settings, outcomes = self._answers()
        return bool((simulate(self._wiring, gates, settings)[-1] == outcomes).all())

    def _ask(self, active: Bools, kind: str) -> None:
        self._seen.ask(self._states(active), kind)

    def _states(self, active: Bools) -> Ints:
        return np.asarray(active == self._on[: self._wiring.n_inputs], dtype=self._wiring.dtype)

    def _answers(self) -> tuple[Bools, Bools]:
        settings, answers = self._seen.everything()
        if not all_certain(answers):
            raise _Uncertain
        return settings == self._on[: self._wiring.n_inputs], answers[:, self._on[-1]] == 1

    def _guess(self, gates: list[Counting], family: Family) -> Guess:
        chains, active = [], self._answers()[0]
        for node, gate in zip(self._wiring.gates, gates, strict=True):
            negated = np.array(gate.negated) ^ (self._on[list(self._wiring.parents[node])] == 0)
            truth = np.array(gate.truth) ^ (self._on[node] == 0)
            chains.append(Counting(tuple(negated.tolist()), tuple(truth.tolist())).chain())
        fresh = active[np.array([row.tobytes() not in family.used for row in active], dtype=bool)]
        return Guess(Tree.of_chains(self._wiring, chains), self._states(fresh))
