"""From the end of a search to a model with valid tables, and to how far it can be trusted."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation
from hiddenwood.causal.exact.accuracy import accuracy_goal, rare_goal
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.interpolation.nodes import Gate
from hiddenwood.causal.exact.interpolation.search import SearchResult
from hiddenwood.causal.exact.tables.change_of_basis import valid_tables
from hiddenwood.causal.exact.tables.least_squares import is_within_reach, pass_work, unfitted
from hiddenwood.causal.fit.em import fit_em, random_tables
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.settings import uniform_settings
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class Result:
    """Nodes are numbered as in the wiring that was given."""

    function: BayesNet  # what predicts; its tables may have negative entries
    valid: BayesNet  # in that wiring, but for the helpers of wide gates
    gap: float  # the largest difference seen between the two
    fresh_errors: Floats
    misfit: float  # the largest error on any answer
    out_of_budget: bool
    irrelevant: list[int]
    unreached: Mapping[int, int] = field(default_factory=dict)  # table rows, by gate
    never_showed: Sequence[int] = ()
    suspects: Sequence[int] = ()
    excess: float = 0.0  # how far the suspects are from what their states can express
    proved_within: str | None = None
    settled: Collection[int] = ()  # gates that have no rival within that family
    may_miss_states: bool = False  # whether settings far from those asked may hold surprises
    most_wrong: float | None = None  # a bound on the share of settings at which it is wrong


def conclude(
    own: Wiring,
    wiring: Wiring,
    found: SearchResult,
    open_nodes: Collection[int],
    log: AnswerLog,
    tolerance: float,
    rng: np.random.Generator,
) -> Result:
    """For a search in `wiring`, which is the tree `own` or has chains for some of its gates."""
    settings, answers = log.everything()
    function, fresh = best_function(wiring, found, log, rng)
    misfit, goal = misfit_of(function, log), accuracy_goal(tolerance)
    fresh = with_misses(function, fresh, found, log, goal)
    function, owner = BayesNet.of_chains(own, function.chains()), wiring.owner
    bound_of = {owner[node]: gate.bound for node, gate in found.gates.items()}
    joined = function.wiring
    bounds = [
        0 if n in joined.helpers else bound_of.get(joined.owner[n], 0)
        for n in range(len(joined.parents))
    ]
    slack = min(max(1e-9, 10 * tolerance), rare_goal(answers, tolerance))
    valid = valid_tables(function, bounds, max(slack, misfit), rng)
    compared = np.concatenate([settings[:2000], uniform_settings(wiring, 2000, rng)])
    learned = as_distributions(function.predict(compared))
    gap = total_variation(learned, valid.predict(compared)).max()
    if gap <= min(goal, max(rare_goal(answers, tolerance), misfit)):
        function, gap = valid, 0.0
    misfit = misfit_of(function, log)
    whole = {n: gate for n, gate in found.gates.items() if owner.count(owner[n]) == 1}
    unreached = {
        owner[n]: _rows_unreached(wiring, n, gate, open_nodes, log) for n, gate in whole.items()
    }
    faulty = {owner[node] for node, gate in found.gates.items() if gate.excess and misfit > goal}
    return Result(
        function,
        valid,
        float(gap),
        errors(function, fresh, log),
        misfit,
        found.out_of_budget,
        irrelevant_inputs(valid, log, tolerance),
        {node: count for node, count in unreached.items() if count},
        [
            owner[n]
            for n in wiring.hidden
            if n not in wiring.helpers and len(found.gates[n].pivots) == 1 < found.gates[n].bound
        ],
        sorted(faulty),
        max(gate.excess for gate in found.gates.values()),
    )


def best_function(
    wiring: Wiring, found: SearchResult, log: AnswerLog, rng: np.random.Generator
) -> tuple[BayesNet, Ints]:
    """The search's model, or a better one if the budget cut it short; and its fresh settings."""
    settings, answers = log.everything()
    function, fresh = found.tree, found.fresh
    if function is None or (found.out_of_budget and errors(function, settings, log).mean() > 1e-3):
        held_out = fresh[: len(fresh) // 4 + 1] if len(fresh) > 1 else fresh[:0]
        fitted = fit_to_answers(wiring, settings, answers, held_out, rng)
        judges = held_out if len(held_out) else settings
        if (
            function is None
            or errors(fitted, judges, log).mean() < errors(function, judges, log).mean()
        ):
            return fitted, held_out
    return function, fresh


def with_misses(
    tree: BayesNet, fresh: Ints, found: SearchResult, log: AnswerLog, goal: float
) -> Ints:
    """An answer that resisted the fit is no less telling than a fresh one."""
    if found.out_of_budget:
        return fresh
    settings, _ = log.everything()
    return np.unique(np.concatenate([fresh, settings[errors(tree, settings, log) > goal]]), axis=0)


def misfit_of(tree: BayesNet, log: AnswerLog) -> float:
    return float(errors(tree, log.everything()[0], log).max(initial=0))


def errors(tree: BayesNet, answered: Ints, log: AnswerLog) -> Floats:
    return total_variation(as_distributions(tree.predict(answered)), log.ask(answered, "known"))


def fit_to_answers(
    wiring: Wiring, settings: Ints, answers: Floats, held_out: Ints, rng: np.random.Generator
) -> BayesNet:
    """Where the budget left tables unfilled, maximum likelihood makes the most of the answers."""
    if not (wiring.is_tree or is_within_reach(wiring)):
        return unfitted(wiring)
    excluded = {row.tobytes() for row in held_out}
    kept = np.array([row.tobytes() not in excluded for row in settings], dtype=bool)
    data = Observations(settings[kept], answers[kept])
    n_steps = min(150, 3 + int((30 if wiring.is_tree else 2) / pass_work(wiring, len(settings))))
    fits = fit_em(wiring, random_tables(wiring, 4, rng), data, smoothing=1e-4, max_iter=n_steps)
    return BayesNet.of(wiring, fits.best())


def irrelevant_inputs(tree: BayesNet, log: AnswerLog, tolerance: float) -> list[int]:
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
        low, high = np.ones_like(answers[firsts]), np.zeros_like(answers[firsts])
        np.minimum.at(low, group, answers)
        np.maximum.at(high, group, answers)
        unexplained = ((high - low).max(axis=1) > 2 * tolerance)[group]
        idle &= (settings == settings[firsts[group]])[unexplained].all(axis=0)
    found: list[int] = np.flatnonzero(idle).tolist()
    return found


def _rows_unreached(
    wiring: Wiring, node: int, gate: Gate, open_nodes: Collection[int], log: AnswerLog
) -> int:
    """How many rows of a declared table were never asked in a context that shows the node."""
    parents = zip(wiring.parents[node], gate.counts, strict=True)
    declared = math.prod(
        count if each in open_nodes else wiring.n_states[each] for each, count in parents
    )
    rows = all_states(gate.counts)
    reached = np.zeros(len(rows), dtype=bool)
    for context in gate.contexts:
        reached |= ~log.is_new(gate.settings(rows, context))
    return declared - int(reached.sum())
