"""The gates of one family that fit the answers, and the settings that tell them apart.

This is oracle-guided synthesis (Jha, Gulwani, Seshia and Tiwari, "Oracle-Guided Component-Based
Program Synthesis", 2010), with one side fixed so that a round can hold many experiments.
"""

from itertools import pairwise

import numpy as np

from hiddenwood.arrays import Bools
from hiddenwood.causal.frugal.boolean.formulas import (
    FALSE,
    TRUE,
    Formulas,
    OpenGate,
    constant,
    simulate,
)
from hiddenwood.causal.wiring import Wiring
from hiddenwood.chains import Counting

# Each holds those before it.
FAMILIES = AND_OR, K_OF_N, NEGATED_INPUTS, COUNTING = (
    "AND and OR gates",
    "k-of-n gates",
    "k-of-n gates with negated inputs",
    "gates that count their parents or their negations",
)
_ADDED_AT_ONCE = 3  # answers that a candidate got wrong; most others then follow from them


class Family:
    def __init__(self, wiring: Wiring, name: str) -> None:
        self._wiring, self._formulas = wiring, (formulas := Formulas(wiring))
        self.used: set[bytes] = set()  # the settings whose answers the solver was told
        signs = [formulas.variable() if name == NEGATED_INPUTS else FALSE for _ in formulas.inputs]
        signs += [FALSE] * len(wiring.gates)
        self._gates, self._plain = [], [-each for each in signs]
        for node in wiring.gates:
            parents = wiring.parents[node]
            negated = [formulas.variable() if name == COUNTING else signs[p] for p in parents]
            truth = [formulas.variable() for _ in range(len(parents) + 1)]
            if name != COUNTING:
                truth = [FALSE, *(truth[0] if name == AND_OR else e for e in truth[1:-1]), TRUE]
                for less, more in pairwise(truth):
                    formulas.require(-less, more)
            self._gates.append(OpenGate(tuple(negated), tuple(truth), name != COUNTING))
            self._plain += [*(-each for each in negated), -truth[0], *truth[1:]]  # an OR
        self._open_output = formulas.circuit(self._gates, formulas.inputs)[-1]

    def fitting(self, settings: Bools, outcomes: Bools) -> list[Counting] | None:
        """Gates that give every outcome, as like the last ones as comes easily."""
        found = self._solved(settings, outcomes, [], self._plain)
        if found is not None:
            self._plain = self._literals(found)
        return found

    def telling(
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
        formulas, found = self._formulas, []
        own = formulas.circuit([*map(OpenGate.of, gates)], formulas.inputs)[-1]
        held = self._literals(gates)
        assumed = [formulas.any(-each for each in held), formulas.differ(own, self._open_output)]
        while len(found) < most:
            leaning = (
                np.where(rng.random(len(formulas.inputs)) < rng.random(), 1, -1) * formulas.inputs
            )
            if self._solved(settings, outcomes, assumed, leaning.tolist() + held) is None:
                break
            found.append(formulas.values(formulas.inputs))
            assumed.append(int(rng.choice(np.array(held)[~formulas.values(held)])))
        return np.array(found, dtype=bool).reshape(-1, self._wiring.n_inputs)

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
