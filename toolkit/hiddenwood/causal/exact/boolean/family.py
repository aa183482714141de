"""The gates of one family that fit the answers, and the settings that tell them apart.

This is oracle-guided synthesis (Jha, Gulwani, Seshia and Tiwari, "Oracle-Guided Component-Based
Program Synthesis", 2010), with one side fixed so that a round can hold many experiments.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hiddenwood.arrays import Bools
from hiddenwood.causal.exact.boolean.formulas import (
    FALSE,
    MOST_STEPS,
    TRUE,
    Formulas,
    OpenGate,
    constant,
    simulate,
)
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting

_ANY = 10**6


@dataclass(frozen=True)
class Kind:
    """An odd gate is any that counts its parents or their negations, such as XOR or NOR."""

    name: str
    negated_inputs: int = 0  # at most
    odd_gates: int = 0
    k_of_n: bool = True


FEW_NEGATED = Kind("k-of-n gates, with up to 3 negated inputs", negated_inputs=3)
ONE_ODD = Kind("k-of-n gates, and one other counting gate", odd_gates=1)
# The likeliest first. A smaller family takes fewer experiments to prove or refute.
KINDS = (
    Kind("AND and OR gates", k_of_n=False),
    Kind("k-of-n gates"),
    FEW_NEGATED,
    ONE_ODD,
    Kind("k-of-n gates, with negated inputs", negated_inputs=_ANY),
    Kind("k-of-n gates, and up to 3 other counting gates", odd_gates=3),
    Kind("counting gates", odd_gates=_ANY),
)
_RECENT = 30  # answers
_ADDED_AT_ONCE = 3  # answers that a candidate got wrong; most others then follow from them


class Family:
    def __init__(self, wiring: Wiring, kind: Kind, most_steps: int = MOST_STEPS) -> None:
        self._wiring, self.kind = wiring, kind
        self._formulas = formulas = Formulas(wiring, most_steps)
        self.used: set[bytes] = set()  # the settings whose answers the solver was told
        signs = self._some(wiring.n_inputs, kind.negated_inputs) + [FALSE] * len(wiring.gates)
        oddities = self._some(len(wiring.gates), kind.odd_gates)
        self._gates = [
            self._open_gate([signs[parent] for parent in wiring.parents[node]], is_odd)
            for node, is_odd in zip(wiring.gates, oddities, strict=True)
        ]
        self._liked = [literal for gate in self._gates for literal in gate.truth[1:]]  # ORs
        self._open_output = formulas.circuit(self._gates, formulas.inputs)[-1]

    def _some(self, count: int, most: int) -> list[int]:
        """Literals of which at most so many hold."""
        literals = [self._formulas.variable() if most else FALSE for _ in range(count)]
        if 0 < most < count:
            self._formulas.require(-self._formulas.at_least(literals, most + 1)[most + 1])
        return literals

    def _open_gate(self, signs: list[int], is_odd: int) -> OpenGate:
        formulas = self._formulas
        truth = [formulas.variable() for _ in range(len(signs) + 1)]
        if is_odd == FALSE:
            truth = [FALSE, *(e if self.kind.k_of_n else truth[0] for e in truth[1:-1]), TRUE]
        else:
            signs = [formulas.both(is_odd, formulas.variable()) for _ in signs]
        for clause in (
            [-truth[0]],
            [truth[-1]],
            *([-less, more] for less, more in pairwise(truth)),
        ):
            formulas.require(is_odd, *clause)
        return OpenGate(tuple(signs), tuple(truth), is_odd == FALSE)

    def fitting(self, settings: Bools, outcomes: Bools) -> list[Counting] | None:
        """Gates that give every outcome: like the last ones and not negated, if that is easy."""
        upright = [-literal for gate in self._gates for literal in gate.negated]
        found = self._solved(settings, outcomes, [], self._liked + upright)
        if found is not None:
            self._liked = self._literals(found)
        return found

    def variants(
        self, gates: list[Counting], settings: Bools, outcomes: Bools
    ) -> Iterator[list[Counting]]:
        """`gates`, then others that fit. Each has something that none before it had."""
        unseen, found = {-literal for literal in self._literals(gates)}, gates
        while found:
            yield found
            unseen -= set(self._literals(found))
            wanted = sorted(unseen)
            found = self._solved(settings, outcomes, [self._formulas.any(wanted)], wanted) or []

    def distinguishing(
        self,
        gates: list[Counting],
        settings: Bools,
        outcomes: Bools,
        most: int,
        rng: np.random.Generator,
    ) -> Bools:
        """Settings at which `gates` differ from others that fit. With none, they are proved.

        Each is about other gates than those before it.
        """
        formulas = self._formulas
        found: list[Bools] = []
        own = formulas.circuit([*map(OpenGate.of, gates)], formulas.inputs)[-1]
        held = self._literals(gates)
        assumed = [formulas.any(-each for each in held), formulas.differ(own, self._open_output)]
        while len(found) < most:
            leaning = (
                np.where(rng.random(len(formulas.inputs)) < rng.random(), 1, -1) * formulas.inputs
            )
            if (
                rival := self._solved(settings, outcomes, assumed, leaning.tolist() + held)
            ) is None:
                break
            setting, towards = formulas.values(formulas.inputs), self._direction(outcomes, rng)
            found.append(self._pushed(setting, towards, (gates, rival), rng))
            assumed.append(int(rng.choice(np.array(held)[~formulas.values(held)])))
        return np.array(found, dtype=bool).reshape(-1, self._wiring.n_inputs)

    def _direction(self, outcomes: Bools, rng: np.random.Generator) -> Bools:
        """An answer tells most if it may go either way, so lean against the recent ones."""
        if self.kind.negated_inputs or self.kind.odd_gates or not len(outcomes):
            return rng.random(self._wiring.n_inputs) < rng.random()  # which way that is, is unknown
        return np.full(self._wiring.n_inputs, rng.random() > outcomes[-_RECENT:].mean())

    def _pushed(
        self,
        setting: Bools,
        towards: Bools,
        pair: tuple[list[Counting], ...],
        rng: np.random.Generator,
    ) -> Bools:
        """`setting`, with as many inputs moved `towards` another as leaves the pair at odds."""

        def at_odds(moved: Bools) -> Bools:
            first, second = (simulate(self._wiring, gates, setting ^ moved)[-1] for gates in pair)
            return np.asarray(first != second)

        moves = np.eye(len(setting), dtype=bool)[
            rng.permutation(np.flatnonzero(setting != towards))
        ]
        while len(moves := moves[at_odds(moves)]):
            together = np.logical_or.accumulate(moves)
            last = np.flatnonzero(at_odds(together))[-1]
            setting, moves = setting ^ together[last], moves[last + 1 :]
        return setting

    def _solved(
        self, settings: Bools, outcomes: Bools, assumed: list[int], preferred: list[int]
    ) -> list[Counting] | None:
        """An answer costs a copy of the circuit, so it is added only once a solution misses it."""
        formulas = self._formulas
        while formulas.solve(assumed, preferred):
            gates = [
                Counting(
                    *(tuple(formulas.values(own).tolist()) for own in (gate.negated, gate.truth))
                )
                for gate in self._gates
            ]
            wrong = np.flatnonzero(simulate(self._wiring, gates, settings)[-1] != outcomes)
            if not len(wrong):
                return gates
            for row in wrong[-_ADDED_AT_ONCE:]:
                formulas.require(self._gives(settings[row], outcomes[row]))
                self.used.add(settings[row].tobytes())
        return None

    def _gives(self, setting: Bools, outcome: bool) -> int:
        output = self._formulas.circuit(self._gates, map(constant, setting))[-1]
        return output if outcome else -output

    def _literals(self, gates: list[Counting]) -> list[int]:
        """What holds of the open gates if they are these."""
        return [
            literal if value else -literal
            for own, gate in zip(self._gates, gates, strict=True)
            for literal, value in zip(
                own.negated + own.truth, gate.negated + gate.truth, strict=True
            )
        ]
