"""The gates of one family that fit the answers, and the settings that tell them apart.

This is oracle-guided synthesis (Jha, Gulwani, Seshia and Tiwari, "Oracle-Guided Component-Based
Program Synthesis", 2010). The paper looks for two programs that fit the answers and yet differ at
some setting. Here one of the two is held fixed, so that a round can hold many experiments.

Every gate is a *counting* gate: its output depends only on how many parents are active. Its `truth`
lists that output for each count from 0. An *open* gate has a SAT literal for each such entry and
for each parent's negation, so the solver chooses the gate. `settings` are (rows, inputs) and
`outcomes` are (rows,), both with True for on.
"""

import sys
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
    signed,
    simulate,
)
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting


@dataclass(frozen=True)
class Kind:
    """A family of circuits. An *odd* gate is any counting gate, such as XOR or NOR."""

    name: str
    negated_inputs: int = 0  # at most
    odd_gates: int = 0  # at most
    k_of_n: bool = True  # If not, the other gates are all AND or OR.


FEW_NEGATED = Kind("k-of-n gates, with up to 3 negated inputs", negated_inputs=3)
ONE_ODD = Kind("k-of-n gates, and one other counting gate", odd_gates=1)
# The likeliest first. A smaller family takes fewer experiments to prove or refute.
KINDS = (
    Kind("AND and OR gates", k_of_n=False),
    Kind("k-of-n gates"),
    FEW_NEGATED,
    ONE_ODD,
    Kind("k-of-n gates, with negated inputs", negated_inputs=sys.maxsize),
    Kind("k-of-n gates, and up to 3 other counting gates", odd_gates=3),
    Kind("counting gates", odd_gates=sys.maxsize),
)


class Family:
    """A circuit whose gates are left open, in one solver. Answers are added as they are needed."""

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
        # The solver leans towards the last solution, and at first towards OR gates.
        self._liked = [literal for gate in self._gates for literal in gate.truth[1:]]
        self._open_output = formulas.circuit(self._gates, formulas.inputs)[-1]

    def _some(self, count: int, most: int) -> list[int]:
        """`count` new literals, of which at most `most` may hold."""
        literals = [self._formulas.variable() if most else FALSE for _ in range(count)]
        if 0 < most < count:
            self._formulas.require(-self._formulas.at_least(literals, most + 1)[most + 1])
        return literals

    def _open_gate(self, signs: list[int], is_odd: int) -> OpenGate:
        """An open gate: any counting gate if the literal `is_odd` holds, and else a k-of-n gate.

        `signs` has a literal for each parent, which holds if that parent is negated.
        """
        formulas = self._formulas
        truth = [formulas.variable() for _ in range(len(signs) + 1)]
        if is_odd == FALSE:
            # AND and OR have one output for all counts between none and all, so one literal serves.
            between = truth[1:-1] if self.kind.k_of_n else [truth[0]] * (len(signs) - 1)
            truth = [FALSE, *between, TRUE]
        else:
            signs = [formulas.both(is_odd, formulas.variable()) for _ in signs]
        # Each call is a clause: unless the gate is odd, it starts off, ends on, and never falls.
        formulas.require(is_odd, -truth[0])
        formulas.require(is_odd, truth[-1])
        for fewer, more in pairwise(truth):
            formulas.require(is_odd, -fewer, more)
        return OpenGate(tuple(signs), tuple(truth), is_odd == FALSE)

    def fitting(self, settings: Bools, outcomes: Bools) -> list[Counting] | None:
        """Gates that give every outcome, or None if the family has none.

        Where it has a choice, the solver prefers its last solution, and parents not negated.
        """
        not_negated = [-literal for gate in self._gates for literal in gate.negated]
        found = self._solved(settings, outcomes, [], self._liked + not_negated)
        if found is not None:
            self._liked = self._literals(found)
        return found

    def variants(
        self, gates: list[Counting], settings: Bools, outcomes: Bools
    ) -> Iterator[list[Counting]]:
        """`gates`, then others that fit. Each gives some literal a value that none before gave."""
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
        """Up to `most` settings, at each of which `gates` disagree with a rival circuit that fits.

        Each setting has a rival of its own. If there is none, `gates` are proved within the family.
        """
        formulas = self._formulas
        found: list[Bools] = []
        own = formulas.circuit([*map(OpenGate.of, gates)], formulas.inputs)[-1]
        held = self._literals(gates)
        # The solver finds a rival and a setting at once: other gates, and another outcome.
        assumed = [formulas.any(-each for each in held), formulas.differ(own, self._open_output)]
        while len(found) < most:
            leaning = signed(formulas.inputs, rng.random(len(formulas.inputs)) < rng.random())
            rival = self._solved(settings, outcomes, assumed, leaning + held)
            if rival is None:
                break
            setting, towards = formulas.values(formulas.inputs), self._direction(outcomes, rng)
            found.append(self._pushed(setting, towards, (gates, rival), rng))
            # The next rival must agree with `gates` in one thing in which this one does not.
            assumed.append(int(rng.choice(np.array(held)[~formulas.values(held)])))
        return np.array(found, dtype=bool).reshape(-1, self._wiring.n_inputs)

    def _direction(self, outcomes: Bools, rng: np.random.Generator) -> Bools:
        """A setting to push towards: all on if the last answers were mostly off, and the reverse.

        An answer tells most if it may go either way. With negations, the way to push is unknown.
        """
        if self.kind.negated_inputs or self.kind.odd_gates or not len(outcomes):
            return rng.random(self._wiring.n_inputs) < rng.random()
        return np.full(self._wiring.n_inputs, rng.random() > outcomes[-30:].mean())

    def _pushed(
        self,
        setting: Bools,
        towards: Bools,
        pair: tuple[list[Counting], ...],
        rng: np.random.Generator,
    ) -> Bools:
        """`setting`, moved greedily `towards` another while the `pair` of circuits disagree."""

        def at_odds(moved: Bools) -> Bools:
            first, second = (simulate(self._wiring, gates, setting ^ moved)[-1] for gates in pair)
            return np.asarray(first != second)

        movable = rng.permutation(np.flatnonzero(setting != towards))
        moves = np.eye(len(setting), dtype=bool)[movable]  # Each row flips one input.
        # Keep the moves that are safe alone, and make the longest run of them that is safe too.
        while len(moves := moves[at_odds(moves)]):
            together = np.logical_or.accumulate(moves)
            last = np.flatnonzero(at_odds(together))[-1]
            setting, moves = setting ^ together[last], moves[last + 1 :]
        return setting

    def _solved(
        self, settings: Bools, outcomes: Bools, assumed: list[int], preferred: list[int]
    ) -> list[Counting] | None:
        """Gates that give every outcome, and under which the `assumed` literals hold.

        An answer costs a copy of the circuit, so it is added only once a solution misses it.
        """
        formulas = self._formulas

        def values(literals: tuple[int, ...]) -> tuple[bool, ...]:
            return tuple(formulas.values(literals).tolist())

        while formulas.solve(assumed, preferred):
            gates = [Counting(values(gate.negated), values(gate.truth)) for gate in self._gates]
            wrong = np.flatnonzero(simulate(self._wiring, gates, settings)[-1] != outcomes)
            if not len(wrong):
                return gates
            for row in wrong[-3:]:  # Most of the other wrong ones then follow.
                output = formulas.circuit(self._gates, map(constant, settings[row]))[-1]
                formulas.require(output if outcomes[row] else -output)
                self.used.add(settings[row].tobytes())
        return None

    def _literals(self, gates: list[Counting]) -> list[int]:
        """The literals that hold exactly when the open gates equal `gates`."""
        literals = [literal for gate in self._gates for literal in gate.negated + gate.truth]
        values = [value for gate in gates for value in gate.negated + gate.truth]
        return signed(literals, values)
