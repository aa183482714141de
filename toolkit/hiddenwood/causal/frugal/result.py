"""From the end of a search to a model with valid tables, and to how far it can be trusted."""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.answers import AnswerLog
from hiddenwood.causal.em import fit_em, random_tables
from hiddenwood.causal.frugal.accuracy import accuracy_goal, rare_goal
from hiddenwood.causal.frugal.nodes import Gate
from hiddenwood.causal.frugal.search import SearchResult
from hiddenwood.causal.observations import Observations
from hiddenwood.causal.sampling import uniform_settings
from hiddenwood.causal.tree import Tree, as_distributions, total_variation
from hiddenwood.causal.valid_tables import valid_tables
from hiddenwood.causal.wiring import Wiring, combinations


@dataclass(frozen=True)
class Result:
    function: Tree
    valid: Tree
    gap: float  # the largest difference seen between the two
    fresh_errors: Floats
    misfit: float  # the largest error on any answer


def conclude(
    wiring: Wiring, found: SearchResult, log: AnswerLog, tolerance: float, rng: np.random.Generator
) -> Result:
    settings, answers = log.everything()
    function, fresh = found.tree, found.fresh
    if function is None or (found.out_of_budget and errors(function, settings, log).mean() > 1e-3):
        held_out = fresh[: len(fresh) // 4 + 1] if len(fresh) > 1 else fresh[:0]
        fitted = _fit_to_answers(wiring, settings, answers, held_out, rng)
        judges = held_out if len(held_out) else settings
        if (
            function is None
            or errors(fitted, judges, log).mean() < errors(function, judges, log).mean()
        ):
            function, fresh = fitted, held_out

    bounds = [*wiring.n_states[: wiring.n_inputs], *(gate.bound for gate in found.gates.values())]
    misses = errors(function, settings, log)
    misfit, goal = float(misses.max(initial=0)), accuracy_goal(tolerance)
    if (
        not found.out_of_budget
    ):  # an answer that resisted the fit is no less telling than a fresh one
        fresh = np.unique(np.concatenate([fresh, settings[misses > goal]]), axis=0)
    slack = min(max(1e-9, 10 * tolerance), rare_goal(answers, tolerance))
    valid = valid_tables(function, bounds, max(slack, misfit), rng)
    compared = np.concatenate([settings[:2000], uniform_settings(wiring, 2000, rng)])
    learned = as_distributions(function.predict(compared))
    gap = total_variation(learned, valid.predict(compared)).max()
    if gap <= min(goal, max(rare_goal(answers, tolerance), misfit)):
        function, gap = valid, 0.0
    misfit = float(errors(function, settings, log).max(initial=0))
    fresh_errors = errors(function, fresh, log)
    return Result(function, valid, float(gap), fresh_errors, misfit)


def errors(tree: Tree, answered: Ints, log: AnswerLog) -> Floats:
    return total_variation(as_distributions(tree.predict(answered)), log.ask(answered, "known"))


def _fit_to_answers(
    wiring: Wiring, settings: Ints, answers: Floats, held_out: Ints, rng: np.random.Generator
) -> Tree:
    """Where the budget left tables unfilled, maximum likelihood makes the most of the answers."""
    excluded = {row.tobytes() for row in held_out}
    kept = np.array([row.tobytes() not in excluded for row in settings], dtype=bool)
    data = Observations(settings[kept], answers[kept])
    fits = fit_em(wiring, random_tables(wiring, 4, rng), data, smoothing=1e-4, max_iter=150)
    return Tree.of(wiring, fits.best())


def irrelevant_inputs(tree: Tree, log: AnswerLog, tolerance: float) -> list[int]:
    """Inputs from which no change reaches the target, in the model or among the answers."""
    wiring = tree.wiring
    matters = {wiring.target}
    for node in reversed(wiring.gates):
        before = 1
        for parent in wiring.parents[node]:
            by_state = tree.tables[node].reshape(before, wiring.n_states[parent], -1)
            if node in matters and np.ptp(by_state, axis=1).max() > tolerance:
                matters.add(parent)
            before *= wiring.n_states[parent]
    idle = np.array([node not in matters for node in range(wiring.n_inputs)])
    settings, answers = log.everything()
    if idle.any() and len(settings):
        _, firsts, group = np.unique(
            settings * ~idle, axis=0, return_index=True, return_inverse=True
        )
        group = group.ravel()
        low, high = np.ones_like(answers[firsts]), np.zeros_like(answers[firsts])
        np.minimum.at(low, group, answers)
        np.maximum.at(high, group, answers)
        unexplained = ((high - low).max(axis=1) > 2 * tolerance)[group]
        idle &= (settings == settings[firsts[group]])[unexplained].all(axis=0)
    found: list[int] = np.flatnonzero(idle).tolist()
    return found


def rows_reached(gate: Gate, log: AnswerLog) -> int:
    """How many rows of a table were asked in a context that shows the node."""
    rows = combinations(gate.counts)
    reached = np.zeros(len(rows), dtype=bool)
    for context in gate.contexts:
        reached |= ~log.is_new(gate.settings(rows, context))
    return int(reached.sum())
