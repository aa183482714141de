"""Trying each family of gates in turn, until one has a circuit that is proved and passes its tests.

A circuit is *proved* once every other one in its family that fits the answers predicts as it does.
Those others are its *variants*. The family is only a guess, so the circuit is then tested.

Answers are rounded for all this. If some were uncertain, one unreliable gate must explain them.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, all_states
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import OutOfBudget, all_certain, few_distinct
from hiddenwood.causal.exact.boolean.cases import EVERY_ROW, Tester
from hiddenwood.causal.exact.boolean.experiments import Experiments
from hiddenwood.causal.exact.boolean.family import FEW_NEGATED, KINDS, ONE_ODD, Family
from hiddenwood.causal.exact.boolean.formulas import MOST_STEPS, simulate
from hiddenwood.causal.exact.boolean.solver import TooHard
from hiddenwood.causal.exact.boolean.unreliable import WIDEST_LISTED, explain
from hiddenwood.causal.exact.interpolation.verification import N_CHECKS
from hiddenwood.causal.exact.result import Result, assess
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.inference.messages import is_certain
from hiddenwood.chains import Counting

# These two are in experiments for each edge of the wiring. A proof usually takes less than one.
_PATIENCE = 8  # The search gives up after so many.
_THOROUGHNESS = 2.5  # Optional tests are added until so many have been asked.
_AT_RANDOM = 32  # So many random settings are always asked. They find 19 in 20 errors of 9%.
_VARIANTS = 6  # So many are tested. Ten times as many are compared, to see which gates are settled.


def guess_gates(task: Task) -> tuple[Result | None, bool]:
    """The result for the last circuit that was tried, if any; and whether it passed every test.

    A circuit that did not pass still fitted the earlier answers, so it can start another method.
    """
    wiring = task.wiring
    if {*wiring.input_states, wiring.n_states[-1]} != {2} or min(wiring.n_states) < 2:
        return None, False
    search, n_too_hard = _Search(task), 0
    with suppress(_GiveUp, OutOfBudget):
        for kind in KINDS:
            try:
                family = Family(wiring, kind)
                testers = search.proved_and_tested(family)
                if testers:
                    return search.concluded(testers, family)
            except TooHard:
                n_too_hard += 1
            if n_too_hard > 1:  # The later families are harder still.
                break
    return search.last_result(), False


class _GiveUp(Exception):
    """The system is far from Boolean, or the search has cost too much."""


class _Search:
    def __init__(self, task: Task) -> None:
        self._task, self._wiring, self._rng = task, task.wiring, np.random.default_rng(task.seed)
        self._experiments = Experiments(task)
        self._n_examples, self._n_searched = len(self._experiments.settings), 0
        self._n_edges = sum(map(len, task.wiring.parents))
        self._batch = 4 + self._n_edges // 16
        self._last: tuple[list[Counting], Family] | None = None

    def proved_and_tested(self, family: Family) -> list[Tester]:
        """A tester for each of a few variants; or none, if no circuit of this family will do.

        Each variant is tested, since a row that never shows in one may show in another.
        """
        while gates := family.fitting(*self._answers()):
            self._last = gates, family
            # Batches start small, since the first few answers may show that no family will do.
            most = min(1 + self._n_searched, self._batch)
            settings = family.distinguishing(gates, *self._answers(), most, self._rng)
            if len(settings):
                self._n_searched += len(settings)
                if self._n_searched > _PATIENCE * max(self._n_edges, 30):
                    raise _GiveUp
                self._experiments.ask(settings, "search")
                continue
            if not family.kind.k_of_n:
                break  # This family finds most gates quickly, but is too narrow to end with.
            variants = list(islice(family.variants(gates, *self._answers()), _VARIANTS))
            testers = [Tester(self._wiring, variant, self._rng) for variant in variants]
            if all(self._passes(gates, test) for test in self._tests(testers)):
                return testers
        return []

    def concluded(self, testers: list[Tester], family: Family) -> tuple[Result | None, bool]:
        """What `guess_gates` returns, once a circuit has passed its tests on rounded answers."""
        tester, net, proof = testers[0], None, dict[str, Any]()
        if all_certain(self._experiments.seen.answers):
            proof = {"proved_within": family.kind.name, "settled": self._settled(testers, family)}
        elif explanation := explain(self._experiments, testers):
            tester, net = explanation
        else:
            return self.last_result(), False
        answered, self._last = self._experiments.settings, (tester.gates, family)
        return self.last_result(
            net,
            unreached=Counter(case.node for case in tester.untested(answered)),
            irrelevant=tester.irrelevant_inputs(answered),
            may_miss_states=tester.has_a_constant_gate() or _rests_on_a_choice(net, testers),
            **proof,
        ), True

    def last_result(self, net: BayesNet | None = None, **details: Any) -> Result | None:
        """The result for the last circuit; or for `net`, which adds an unreliable gate to it."""
        if self._last is None:
            return None
        (gates, family), experiments = self._last, self._experiments
        net = net or experiments.as_net(gates)
        is_fresh = np.array(
            [row.tobytes() not in family.used for row in experiments.settings], bool
        )
        return assess(self._task, net, net, experiments.seen.settings[is_fresh], **details)

    def _answers(self) -> tuple[Bools, Bools]:
        """The answered settings and their rounded outcomes.

        It raises `_GiveUp` if the answers are too varied for one unreliable gate to explain.
        """
        answers, wiring = self._experiments.seen.answers, self._wiring
        # Only a narrow gate can be the unreliable one, and explain several different chances.
        are_all_wide = all(len(wiring.parents[node]) > WIDEST_LISTED for node in wiring.gates)
        if not few_distinct(answers) or (are_all_wide and len(np.unique(answers[:, 0])) > 4):
            raise _GiveUp
        return self._experiments.settings, self._experiments.outcomes

    def _passes(self, gates: list[Counting], test: Bools) -> bool:
        """Ask the settings of `test`, and say whether `gates` still give every outcome."""
        self._experiments.ask(test, "check")
        settings, outcomes = self._answers()
        return bool((simulate(self._wiring, gates, settings)[-1] == outcomes).all())

    def _tests(self, testers: list[Tester]) -> Iterator[Bools]:
        """Batches of settings, each made once those before it are answered."""
        wiring, first, experiments = self._wiring, testers[0], self._experiments

        def n_spare() -> int:
            n_asked = len(experiments.settings) - self._n_examples
            return max(0, int(_THOROUGHNESS * (self._n_edges + 20)) - n_asked)

        for tester in testers:
            yield from np.array_split(tester.settings_for(tester.untested(experiments.settings)), 2)
        yield first.pairs(self._rng.permutation(wiring.n_inputs)[:N_CHECKS].tolist())
        if 2**wiring.n_inputs - len(experiments.settings) <= n_spare() + _AT_RANDOM:
            yield all_states([2] * wiring.n_inputs).astype(bool)
        yield experiments.new(first.at_random(_AT_RANDOM))[:_AT_RANDOM]

        # The rest is asked while experiments are spare: where rivals from wider families differ,
        # every row of the gates of middling width, and more random settings.
        for kind in (FEW_NEGATED, ONE_ODD):
            with suppress(TooHard):
                rivals = Family(wiring, kind, MOST_STEPS // 25)
                while most := min(self._batch, n_spare()):
                    found = rivals.distinguishing(first.gates, *self._answers(), most, self._rng)
                    if not len(found):
                        break
                    yield found
        for width, tester in product(range(EVERY_ROW + 1, WIDEST_LISTED + 1), testers):
            nodes = [node for node in wiring.gates if len(wiring.parents[node]) == width]
            if nodes and n_spare():
                yield tester.every_row(nodes, experiments.settings)[: n_spare()]
        yield experiments.new(first.at_random(n_spare() + 1))[: n_spare()]
        yield experiments.translated(experiments.seen.others())

    def _settled(self, testers: list[Tester], family: Family) -> list[int]:
        """The gates that are the same in all variants, if those are few enough to list."""
        variants, most = [tester.gates for tester in testers], 10 * _VARIANTS
        if len(variants) == _VARIANTS:
            try:
                variants = list(islice(family.variants(variants[0], *self._answers()), most))
            except TooHard:
                return []
        by_gate = zip(self._wiring.gates, zip(*variants, strict=True), strict=True)
        return [node for node, gates in by_gate if len(set(gates)) == 1 and len(variants) < most]


def _rests_on_a_choice(net: BayesNet | None, testers: list[Tester]) -> bool:
    """Whether the variants differ at an unreliable gate or at one of its ancestors.

    The proof shows only that they agree on rounded answers, so their chances may then differ.
    """
    if net is None:
        return False
    wiring = net.wiring
    causes = {node for node in wiring.gates if not is_certain(net.tables[node])}
    for node in reversed(wiring.gates):
        causes.update(wiring.parents[node] if node in causes else ())
    places = {wiring.owner[node] - wiring.n_inputs for node in causes.intersection(wiring.gates)}
    return any(len({tester.gates[place] for tester in testers}) > 1 for place in places)
