"""The SAT solver and the formulas on it, against enumeration."""

import signal
import threading
from itertools import combinations, product

import numpy as np
import pytest

from hiddenwood.causal.exact.boolean import formulas
from hiddenwood.causal.exact.boolean.solver import Solver, TooHard
from hiddenwood.causal.model.wiring import Wiring


def pigeons(n_holes, most_steps):
    """One pigeon more than holes, which no solver refutes quickly."""
    solver = Solver(most_steps, 10**6)
    sits = [[solver.variable() for _ in range(n_holes)] for _ in range(n_holes + 1)]
    for holes in sits:
        solver.require(holes)
    for one, other in combinations(sits, 2):
        for a, b in zip(one, other, strict=True):
            solver.require([-a, -b])
    return solver


@pytest.mark.parametrize("seed", range(5))
def test_answers_agree_with_enumeration_as_clauses_are_added(seed):
    rng, solver = np.random.default_rng(seed), Solver(10**9, 10**6)
    every = np.array(list(product([False, True], repeat=6)))
    values = {solver.variable(): column for column in every.T}
    allowed = np.ones(len(every), dtype=bool)

    def drawn(count):
        literals = (rng.choice(list(values), count) * rng.choice([-1, 1], count)).tolist()
        return literals, np.array([values[abs(each)] == (each > 0) for each in literals])

    for _ in range(25):
        parts, holds = drawn(2)
        values[solver.conjunction(*parts)] = holds.all(axis=0)
        clause, holds = drawn(3)
        solver.require(clause)
        allowed &= holds.any(axis=0)
        assumed, holds = drawn(2)
        fitting = allowed & holds.all(axis=0)
        assert solver.solve(assumed, drawn(3)[0]) == fitting.any()
        if fitting.any():
            solutions = np.column_stack(list(values.values()))[fitting].tolist()
            assert [solver.holds(variable) for variable in values] in solutions


def test_a_free_choice_follows_the_latest_preference():
    solver = Solver(10**6, 10**6)
    a, b, c = (solver.variable() for _ in range(3))
    for preferred in ([a, -b, c], [-a, b, c], [a, b, -c]):
        assert solver.solve([], preferred)
        assert all(map(solver.holds, preferred))


@pytest.mark.parametrize("most_spelled", [0, 64])
def test_both_ways_of_counting_count(monkeypatch, most_spelled):
    monkeypatch.setattr(formulas, "_MOST_SPELLED", most_spelled)
    own = formulas.Formulas(Wiring(((), (), (), (0, 1, 2)), (2, 2, 2, 2)))
    on = own.at_least([formulas.TRUE, formulas.FALSE, *own.inputs])
    off = own.at_least([-each for each in own.inputs])
    for signs in product([-1, 1], repeat=3):
        setting = (np.array(signs) * own.inputs).tolist()
        for counts, true in ((on, 1 + signs.count(1)), (off, signs.count(-1))):
            for count, literal in enumerate(counts):
                assert own.solve([*setting, literal]) == (true >= count)
                assert own.solve([*setting, -literal]) == (true < count)


def test_a_hard_question_ends_with_the_allowance():
    assert not pigeons(4, 10**5).solve([])
    with pytest.raises(TooHard):
        pigeons(12, 10**5).solve([])


def test_ctrl_c_ends_a_solve_and_works_again_afterwards():
    for _ in range(8):
        solver = pigeons(20, 10**9)
        threading.Timer(0.03, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            solver.solve([])
