"""Trying each family of gates in turn, until one is proved and passes its tests.

Answers are rounded for this. Where some were uncertain, one unreliable gate must explain them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, product

import numpy as np

from hiddenwood.arrays import Bools, Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import OutOfBudget, Retraced, all_certain, few_distinct
from hiddenwood.causal.exact.boolean.cases import Tester
from hiddenwood.causal.exact.boolean.family import FEW_NEGATED, KINDS, ONE_ODD, Family, Kind
from hiddenwood.causal.exact.boolean.formulas import simulate
from hiddenwood.causal.exact.boolean.solver import TooHard
from hiddenwood.causal.exact.boolean.unreliable import WIDEST_LISTED, Unreliable
from hiddenwood.causal.inference.passes import is_certain
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting

_AT_RANDOM = 32  # settings, at least
_PAIRS = 12  # across the boundary, as a check on the wiring
_PATIENCE = 8  # experiments for each edge, in all
_THOROUGHNESS = 2.5  # experiments for each edge, up to which tests are added
_VARIANTS, _ALL_VARIANTS, _RIVAL_STEPS = 6, 60, 1_500_000


@dataclass(frozen=True)
class Guess:
    tree: BayesNet
    fresh: Ints  # answered settings that the gates were not chosen by
    stands: bool = False  # whether it passed every test
    proved_within: str | None = None
    untested: dict[int, int] = field(default_factory=dict)  # by gate, the cases that never show
    irrelevant: list[int] = field(default_factory=list)
    settled: Sequence[int] = ()  # the gates on which all that fit agree
    is_doubtful: bool = False  # whether something may hide behind a constant or unsettled gate


class _GiveUp(Exception):
    """The system is far from Boolean, or the search has cost too much."""


class Guesser:
    """`on_states` says which state of each node is its active one.

    After `run`, `best` holds the last gates that fitted, even if later answers refuted them.
    """

    def __init__(
        self,
        wiring: Wiring,
        seen: Retraced,
        on_states: Sequence[int],
        goal: float,
        rng: np.random.Generator,
    ) -> None:
        self._wiring, self._seen, self._goal, self._rng = wiring, seen, goal, rng
        self._on = np.array(on_states)
        self._n_edges, self._n_searched = sum(map(len, wiring.parents)), 0
        self._all_wide = min(len(wiring.parents[n]) for n in wiring.gates) > WIDEST_LISTED
        self._batch = 4 + self._n_edges // 16
        self._n_examples = len(seen.everything()[0])
        self.best: Guess | None = None
        self.out_of_budget = False

    def run(self) -> None:
        too_hard = False
        for kind in KINDS:
            try:
                if self._is_settled_by(kind):
                    return
            except TooHard:
                if too_hard:  # the later families are harder still
                    return
                too_hard = True
            except (_GiveUp, OutOfBudget) as end:
                self.out_of_budget = isinstance(end, OutOfBudget)
                return

    def _is_settled_by(self, kind: Kind) -> bool:
        family = Family(self._wiring, kind)
        while (gates := family.fitting(*self._answers())) is not None:
            self.best = self._guess(gates, family)
            # The first few answers may show that no family will do.
            most = min(1 + self._n_searched, self._batch)
            if len(settings := family.distinguishing(gates, *self._answers(), most, self._rng)):
                self._n_searched += len(settings)
                if self._n_searched > _PATIENCE * max(self._n_edges, 30):
                    raise _GiveUp
                self._ask(settings, "search")
            elif not kind.k_of_n:
                return False  # a quick way to most of the gates, but too narrow to end with
            elif testers := self._tested(gates, family):
                self._conclude(testers, family)
                return True
        return False

    def _tested(self, gates: list[Counting], family: Family) -> list[Tester]:
        """Put proved gates to the test. Nothing is returned if they fail.

        Variants that predict alike are tested too: a row that never shows in one may in another.
        """
        variants = list(islice(family.variants(gates, *self._answers()), _VARIANTS))
        testers = [Tester(self._wiring, each, self._rng) for each in variants]
        for settings in self._tests(testers):
            self._ask(settings, "check")
            if not self._fits(gates):
                return []
        return testers

    def _tests(self, testers: list[Tester]) -> Iterator[Bools]:
        """Each case; pairs across the boundary; random settings; then, while it is cheap, more."""
        wiring, first = self._wiring, testers[0]
        for tester in testers:
            yield from np.array_split(tester.settings_for(tester.untested(self._answers()[0])), 2)
        yield first.pairs(self._rng.permutation(wiring.n_inputs)[:_PAIRS].tolist())
        n_left = 2**wiring.n_inputs - len(self._seen.everything()[0])
        if n_left <= self._spare + _AT_RANDOM:
            yield all_states([2] * wiring.n_inputs).astype(bool)
        yield self._new(first.at_random(_AT_RANDOM))[:_AT_RANDOM]
        for kind in (FEW_NEGATED, ONE_ODD):
            with suppress(TooHard):
                rivals = Family(wiring, kind, _RIVAL_STEPS)
                while most := min(self._batch, self._spare):
                    found = rivals.distinguishing(first.gates, *self._answers(), most, self._rng)
                    if not len(found):
                        break
                    yield found
        for width, tester in product(range(5, WIDEST_LISTED + 1), testers):
            nodes = [node for node in wiring.gates if len(wiring.parents[node]) == width]
            if nodes and self._spare:
                yield tester.every_row(nodes, self._answers()[0])[: self._spare]
        yield self._new(first.at_random(self._spare + 1))[: self._spare]
        yield self._seen.unseen() == self._on[: wiring.n_inputs]

    @property
    def _spare(self) -> int:
        n_asked = len(self._seen.everything()[0]) - self._n_examples
        return max(0, int(_THOROUGHNESS * (self._n_edges + 20)) - n_asked)

    def _conclude(self, testers: list[Tester], family: Family) -> None:
        guesses = {tester: self._guess(tester.gates, family) for tester in testers}
        found: tuple[Tester, BayesNet] | None
        if is_boolean := all_certain(self._seen.everything()[1]):
            found = testers[0], guesses[testers[0]].tree
        else:
            trees = {tester: guess.tree for tester, guess in guesses.items()}
            found = Unreliable(self._wiring, self._seen, self._on, self._goal).explanation(trees)
        if found is not None:
            tester, tree = found
            self.best = replace(
                self._guess(tester.gates, family),
                tree=tree,
                stands=True,
                proved_within=family.kind.name if is_boolean else None,
                untested=Counter(case.node for case in tester.untested(self._answers()[0])),
                irrelevant=tester.irrelevant_inputs(self._answers()[0]),
                is_doubtful=tester.has_a_constant_gate() or _rests_on_a_choice(tree, testers),
                settled=self._settled(testers, family) if is_boolean else (),
            )

    def _settled(self, testers: list[Tester], family: Family) -> list[int]:
        variants = [tester.gates for tester in testers]
        if len(variants) == _VARIANTS:
            try:
                variants = list(
                    islice(family.variants(variants[0], *self._answers()), _ALL_VARIANTS)
                )
            except TooHard:
                return []
        by_gate = zip(self._wiring.gates, zip(*variants, strict=True), strict=True)
        return [n for n, own in by_gate if len(set(own)) == 1 and len(own) < _ALL_VARIANTS]

    def _new(self, active: Bools) -> Bools:
        return np.asarray(active[self._seen.is_new(self._states(active))])

    def _fits(self, gates: list[Counting]) -> bool:
        settings, outcomes = self._answers()
        return bool((simulate(self._wiring, gates, settings)[-1] == outcomes).all())

    def _ask(self, active: Bools, kind: str) -> None:
        self._seen.ask(self._states(active), kind)

    def _states(self, active: Bools) -> Ints:
        return np.asarray(active == self._on[: self._wiring.n_inputs], dtype=self._wiring.dtype)

    def _answers(self) -> tuple[Bools, Bools]:
        settings, answers = self._seen.everything()
        # Only a narrow gate can explain many chances, such as those of a noisy-OR.
        if not few_distinct(answers) or (self._all_wide and len(np.unique(answers[:, 0])) > 4):
            raise _GiveUp
        return settings == self._on[: self._wiring.n_inputs], answers[:, self._on[-1]] > 0.5

    def _guess(self, gates: list[Counting], family: Family) -> Guess:
        chains, active = [], self._answers()[0]
        for node, gate in zip(self._wiring.gates, gates, strict=True):
            negated = np.array(gate.negated) ^ (self._on[list(self._wiring.parents[node])] == 0)
            truth = np.array(gate.truth) ^ (self._on[node] == 0)
            chains.append(Counting(tuple(negated.tolist()), tuple(truth.tolist())).chain())
        fresh = active[np.array([row.tobytes() not in family.used for row in active], dtype=bool)]
        return Guess(BayesNet.of_chains(self._wiring, chains), self._states(fresh))


def _rests_on_a_choice(tree: BayesNet, testers: list[Tester]) -> bool:
    """Whether the variants differ at or before an unreliable gate. They agree only when rounded."""
    wiring = tree.wiring
    causes = {node for node in wiring.gates if not is_certain(tree.tables[node])}
    for node in reversed(wiring.gates):
        causes.update(wiring.parents[node] if node in causes else ())
    places = {wiring.owner[node] - wiring.n_inputs for node in causes.intersection(wiring.gates)}
    return any(len({tester.gates[place] for tester in testers}) > 1 for place in places)
