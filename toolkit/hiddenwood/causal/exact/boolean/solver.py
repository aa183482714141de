"""An incremental SAT solver: clasp, through the backend of clingo.

A variable is a positive number, and a literal is a variable or its negative. To clingo, a free
variable is a choice rule, a conjunction is a plain rule, and a clause is a constraint.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from clingo import Control, HeuristicType

# A call of clingo ends after so many conflicts, so that no search runs on long after Ctrl-C.
_SLICE = 200
# Work is counted in steps, not seconds, so that a seed gives one result on any machine. A call
# takes a step for each unit of size. A whole slice of conflicts takes about so many more.
_STEPS_A_SLICE = 10_000
# Slices get slower as learned clauses pile up, so one question may take only so many.
_MOST_SLICES = 250


class TooHard(Exception):
    """The solver has used up its allowance."""


class Solver:
    """Formulas can be added between calls of `solve`, which searches in *slices* of conflicts.

    It raises `TooHard` if one search is too long, if all of them together pass `most_steps`, or if
    the formulas' size passes `most_size`.
    """

    def __init__(self, most_steps: int, most_size: float) -> None:
        self._control = Control(["--heuristic=Domain", f"--solve-limit={_SLICE}"])
        # clingo calls back into Python, and ends the process if an exception is raised there.
        # Only the main thread gets KeyboardInterrupt, so the search runs in another.
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._steps_left, self._most_size = most_steps, most_size
        self._n_variables = 0
        self._size = 0  # the variables, and the literals of all counts
        self._free: list[int] = []
        self._parts: dict[int, tuple[int, int]] = {}  # of each conjunction
        self._true: set[int] = set()  # the free variables that hold in the last solution
        # What clingo has not been told yet: each rule's head, body, and whether it is a choice.
        self._rules: list[tuple[Sequence[int], Sequence[int], bool]] = []
        self._counts: list[tuple[int, int, Sequence[int]]] = []  # the same for weight rules
        # A hint to clingo cannot be taken back. So a variable gets a hint for either value, and
        # an assumed literal of its switch says which of the two applies.
        self._switches: dict[int, int] = {}

    def variable(self) -> int:
        """A new variable that may take either value."""
        self._free.append(variable := self._choice())
        return variable

    def conjunction(self, a: int, b: int) -> int:
        """A new variable that holds exactly when both literals do."""
        variable = self._next_variable()
        self._parts[variable] = parts = a, b
        self._rules.append(((variable,), parts, False))
        return variable

    def at_least(self, count: int, literals: Sequence[int]) -> int:
        """A new variable that holds exactly when at least `count` of the literals do.

        It is only for use in other formulas, since `holds` cannot tell its value.
        """
        variable = self._next_variable(len(literals))
        self._counts.append((variable, count, literals))
        return variable

    def require(self, any_of: Iterable[int]) -> None:
        self._rules.append(((), [-literal for literal in any_of], False))

    def solve(self, assumed: Sequence[int], preferred: Sequence[int] = ()) -> bool:
        """Whether there is a solution in which the `assumed` literals hold.

        Where the search has a choice, it follows the `preferred` literals, now and in later calls.
        """
        self._update(preferred)
        for _ in range(_MOST_SLICES):
            if self._steps_left <= 0:
                break
            self._steps_left -= self._size
            solved = self._worker.submit(self._search, assumed).result()
            if solved is not None:
                return solved
            self._steps_left -= _STEPS_A_SLICE
        raise TooHard

    def holds(self, literal: int) -> bool:
        """The literal's value in the last solution."""
        variable = abs(literal)
        parts = self._parts.get(variable)
        value = variable in self._true if parts is None else all(map(self.holds, parts))
        return value == (literal > 0)

    def _search(self, assumed: Sequence[int]) -> bool | None:
        """One slice of the search: whether there is a solution, or None if that is still open."""
        with self._control.solve([*self._switches.values(), *assumed], yield_=True) as search:
            if (model := search.model()) is not None:
                self._true = set(filter(model.is_true, self._free))
                return True
            return False if search.get().unsatisfiable else None

    def _next_variable(self, size: int = 1) -> int:
        self._n_variables += 1
        self._size += size
        if self._size > self._most_size:
            raise TooHard
        return self._n_variables

    def _choice(self) -> int:
        variable = self._next_variable()
        self._rules.append(((variable,), (), True))
        return variable

    def _update(self, preferred: Sequence[int]) -> None:
        """Set the switches for these literals, and tell clingo of all that is new."""
        new = {v: self._choice() for v in sorted({*map(abs, preferred)} - self._switches.keys())}
        self._switches |= new
        for literal in preferred:
            switch = abs(self._switches[abs(literal)])
            self._switches[abs(literal)] = switch if literal > 0 else -switch
        if not (self._rules or self._counts):
            return
        with self._control.backend() as backend:
            for head, body, is_choice in self._rules:
                backend.add_rule(head, body, is_choice)
            for head_variable, count, literals in self._counts:
                backend.add_weight_rule([head_variable], count, [(each, 1) for each in literals])
            for variable, switch in new.items():
                backend.add_heuristic(variable, HeuristicType.Sign, 1, 0, [switch])
                backend.add_heuristic(variable, HeuristicType.Sign, -1, 0, [-switch])
        self._rules.clear()
        self._counts.clear()
