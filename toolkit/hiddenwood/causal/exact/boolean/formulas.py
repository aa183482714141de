"""Circuits of counting gates as clauses for a SAT solver.

Every formula is named by a *literal*: a variable's number, or its negative for the negation. This
is Tseitin's encoding. Equal subformulas are written once, and constants are folded away.

A *counting* gate depends only on how many of its parents are active, as OR, AND, k-of-n and XOR do.
A parent is active when it is true, or when it is false if it is negated.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise

import numpy as np

from hiddenwood.arrays import Bools
from hiddenwood.causal.exact.boolean.solver import Solver
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting

TRUE, FALSE = 1, -1  # literals
# One solver gets about half a minute and 500 MB, over all its questions.
MOST_STEPS, _MOST_SIZE = 40_000_000, 500_000
# Counting n literals by ANDs and ORs makes proofs short, but takes n² variables.
_MOST_SPELLED = 64


@dataclass(frozen=True)
class OpenGate:
    """A `Counting` gate with literals in place of truth values, so the solver may choose them."""

    negated: tuple[int, ...]  # for each parent, whether it is negated
    truth: tuple[int, ...]  # for each count of active parents from 0, the gate's value
    rising: bool  # whether `truth` is known never to fall

    @classmethod
    def of(cls, gate: Counting) -> "OpenGate":
        negated, truth = (tuple(map(constant, own)) for own in (gate.negated, gate.truth))
        return cls(negated, truth, gate.at_least is not None)


def constant(value: object) -> int:
    return TRUE if value else FALSE


def signed(literals: Iterable[int], values: Iterable[object]) -> list[int]:
    """The literals that hold if these ones have these truth values."""
    return [each if value else -each for each, value in zip(literals, values, strict=True)]


class Formulas:
    """One solver's formulas. `both`, `either`, `any` and `differ` are AND, OR, wide OR and XOR."""

    def __init__(self, wiring: Wiring, most_steps: int = MOST_STEPS) -> None:
        widest = max(map(len, wiring.parents))  # Counting n parents has a size of n².
        self._wiring = wiring
        self._solver = Solver(most_steps, max(_MOST_SIZE, 1.1 * widest**2))
        self._conjunction, self._output = cache(self._solver.conjunction), cache(self._new_output)
        self._counts: dict[tuple[int, ...], list[int]] = {}
        self.require(self.variable())  # The first variable is TRUE.
        self.inputs = [self.variable() for _ in range(wiring.n_inputs)]

    def variable(self) -> int:
        return self._solver.variable()

    def require(self, *any_of: int) -> None:
        """Add the clause that at least one of these literals holds."""
        self._solver.require(any_of)

    def both(self, a: int, b: int) -> int:
        if FALSE in (a, b) or a == -b:
            return FALSE
        if a in (TRUE, b) or b == TRUE:
            return b if a == TRUE else a
        return self._conjunction(min(a, b), max(a, b))

    def either(self, a: int, b: int) -> int:
        return -self.both(-a, -b)

    def any(self, literals: Iterable[int]) -> int:
        return reduce(self.either, literals, FALSE)

    def differ(self, a: int, b: int) -> int:
        return self.either(self.both(a, -b), self.both(-a, b))

    def at_least(self, literals: Sequence[int], most: int | None = None) -> list[int]:
        """For each count from 0, whether that many of the literals hold. It ends with a FALSE.

        This is Sinz's sequential counter. Counts above `most` are not worked out.
        """
        counts = [TRUE] * (1 + literals.count(TRUE))
        unknown = sorted(each for each in literals if abs(each) != TRUE)
        if len(unknown[:most]) > _MOST_SPELLED:
            counts += self._counted(unknown)
            unknown = []
        for literal in unknown:
            # At least k hold if k did before, or if k - 1 did and this literal holds.
            steps = zip([*counts[1:], FALSE][:most], counts, strict=False)
            counts = [TRUE, *(self.either(own, self.both(less, literal)) for own, less in steps)]
        return counts + [FALSE] * (len(literals) + 2 - len(counts))

    def _counted(self, literals: list[int]) -> list[int]:
        """For each count from 1, whether that many hold, by the solver's own counting.

        The solver could hardly prove that literals and their negations have related counts, so
        both get the same variables.
        """
        own, negated = tuple(literals), tuple(sorted(-each for each in literals))
        if negated in self._counts:
            return [-each for each in reversed(self._counts[negated])]
        if own not in self._counts:
            self._counts[own] = [self._solver.at_least(k, own) for k in range(1, len(own) + 1)]
            for fewer, more in pairwise(self._counts[own]):
                self.require(fewer, -more)
        return self._counts[own]

    def _new_output(self, gate: OpenGate, parents: tuple[int, ...]) -> int:
        """The literal of a gate's value, given those of its parents."""
        active = [*map(self.differ, parents, gate.negated)]
        if gate.rising and {*gate.truth} == {TRUE, FALSE}:
            # It is a known k-of-n gate. For a large k, counting inactive parents is shorter.
            k, rest = gate.truth.count(FALSE), gate.truth.count(TRUE)
            if k <= rest:
                return self.at_least(active, k)[k]
            return -self.at_least([-each for each in active], rest)[rest]
        if gate.rising and len({*gate.truth[1:-1]}) == 1:
            # One literal decides all counts between none and all: true for OR, and false for AND.
            return self.either(
                reduce(self.both, active), self.both(gate.truth[1], self.any(active))
            )
        counts = self.at_least(active)
        if not gate.rising:  # "At least k" is then not enough, and becomes "exactly k".
            counts = [self.both(own, -more) for own, more in pairwise(counts)]
        return self.any(map(self.both, counts, gate.truth))

    def circuit(
        self, gates: Sequence[OpenGate], inputs: Iterable[int], flipped: int = -1
    ) -> list[int]:
        """Every node's literal. The node `flipped` gives the opposite of what it should."""
        nodes = [-each if node == flipped else each for node, each in enumerate(inputs)]
        for node, gate in zip(self._wiring.gates, gates, strict=True):
            found = self._output(
                gate, tuple(nodes[parent] for parent in self._wiring.parents[node])
            )
            nodes.append(-found if node == flipped else found)
        return nodes

    def decides(self, gates: Sequence[OpenGate], node: int) -> int:
        """Whether the outcome would change if `node` gave the opposite."""
        flipped = self.circuit(gates, self.inputs, flipped=node)[-1]
        return self.differ(flipped, self.circuit(gates, self.inputs)[-1])

    def solve(self, assumed: Sequence[int], preferred: Sequence[int] = ()) -> bool:
        return self._solver.solve(assumed, preferred)

    def values(self, literals: Iterable[int]) -> Bools:
        """The literals' values in the last solution."""
        return np.array([self._solver.holds(literal) for literal in literals])


def simulate(wiring: Wiring, gates: Sequence[Counting], settings: Bools) -> list[Bools]:
    """Every node's value at each setting."""
    values = list(np.ascontiguousarray(settings.T))
    for node, gate in zip(wiring.gates, gates, strict=True):
        values.append(gate(np.array([values[parent] for parent in wiring.parents[node]])))
    return values
