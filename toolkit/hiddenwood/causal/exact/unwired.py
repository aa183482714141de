"""WiringLearner: finding a tree and its tables, given only the inputs.

The inputs are grouped on cheap evidence, and the function is interpolated on those groups. Then it
is tidied into the plainest tree, and tested. If it fails a test, the work is repeated on the tidy
tree. At the end, FrugalExp learns that tree's tables from the function, which answers for free.
"""

from dataclasses import replace

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions
from hiddenwood.causal.exact.answers import AnswerLog, all_certain
from hiddenwood.causal.exact.frugal import frugal_exp
from hiddenwood.causal.exact.grouping.first_groups import first_groups
from hiddenwood.causal.exact.grouping.groups import Nest, inputs_in, wired, with_the_rest
from hiddenwood.causal.exact.grouping.tidying import Node, Tidier
from hiddenwood.causal.exact.interpolation.conformance import untried_cases
from hiddenwood.causal.exact.interpolation.search import interpolate
from hiddenwood.causal.exact.interpolation.verification import N_CHECKS
from hiddenwood.causal.exact.result import Result, assess, most_wrong
from hiddenwood.causal.exact.tables.maximum_likelihood import fit_to_answers
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import (
    hill_climb,
    many_settings,
    natural_settings,
    uniform_settings,
)

# These two are limits on effort, and were not tuned. Two groups of 32 states make a table of 1,024
# rows, which is a fifth of the default budget.
MOST_STATES = 32
_MOST_TURNS = 8
_N_FRESH = 2 * N_CHECKS  # The wiring is in doubt too, so the result gets more checks.


def default_budget(n_inputs: int) -> int:
    """A tree takes at most about n² experiments to group, and a small one some thousands in all."""
    return 5000 + 10 * n_inputs**2


def find_wiring(task: Task) -> Result:
    """Learn a tree and its tables. In the task's wiring, every input is a parent of the target.

    A `nest` is a tree as nested tuples of inputs, such as ((0, 1), 2).
    """
    flat, log = task.wiring, task.log
    # The experiments of a guessed formula that has failed are not charged to this search.
    log.default_budget(log.n_experiments + default_budget(flat.n_inputs))
    with log.reserving(_N_FRESH):
        nest, has_two_states = first_groups(task)
    failed: list[Nest] = []
    for _ in range(_MOST_TURNS):
        grouped = replace(task, wiring=wired(nest, flat, 2 if has_two_states else MOST_STATES))
        with log.reserving(_N_FRESH):
            found = interpolate(grouped, most_probes=max(220, 7 * flat.n_inputs**2))
        function = found.function
        if function is None or log.was_cut:
            break
        had_fitted, fresh = task.misfit(function) <= task.goal, _fresh_settings(task)
        is_certain = all_certain(log.answers)
        tidier = Tidier(None if is_certain else np.clip(300 * task.tolerance, 1e-6, 0.02))
        if not is_certain:
            log.ask_new(_extremes(task, function), "probe")
        top = tidier.tidied(function)
        if task.misfit(function) <= task.goal:
            result = _concluded(task, function, tidier.joined(top), fresh)
            if is_certain:
                log.ask_new(_conformance_tests(task, result), "probe")
            if task.misfit(function) <= task.goal:
                # A cap or a threshold on many inputs leaves states that few settings show.
                has_cap = any(gate.has_flat_sides for gate in found.gates.values())
                n_states = max(result.net.wiring.n_states[len(result.inputs) :])
                return replace(
                    result,
                    out_of_budget=log.was_cut,
                    may_miss_states=has_cap and n_states > 4,
                )
        if has_two_states:
            has_two_states = False  # The same groups are tried again, with open counts.
            continue
        failed.append(nest)
        tidy = with_the_rest(top.nest, flat.n_inputs)
        if not had_fitted and tidy in failed:  # Another turn would only repeat a failure.
            break
        nest = tidy
    return _given_up(replace(task, wiring=wired(nest, flat, 2)), function)


def _fresh_settings(task: Task) -> Ints:
    """Ask settings that nothing was fitted to: half uniform, and half like the examples."""
    rng, n_rows = task.rng, 10 * _N_FRESH
    drawn = uniform_settings(task.wiring, 2 * n_rows, rng)
    drawn[::2] = natural_settings(task.wiring, task.usual, n_rows, rng)
    if len(task.examples):
        one, other = rng.choice(task.examples, (2, n_rows))
        drawn[::2] = np.where(rng.random(one.shape) < 0.7, one, other)
    return task.log.ask_new(drawn, "check", _N_FRESH)


def _extremes(task: Task, function: BayesNet) -> Ints:
    """Settings at and near the model's highest and lowest values, where a cap or floor would show.

    A group of more than two states hints at one, so then more of them are tried.
    """
    flat, rng, chosen = task.wiring, task.rng, []
    count = 80 if max(function.wiring.n_states[flat.n_inputs : -1], default=2) > 2 else 16
    drawn, free = uniform_settings(flat, 4000, rng), np.full(flat.n_inputs, GAP)
    for sign in (1, -1):

        def score(settings: Ints, sign: int = sign) -> Floats:
            return sign * function.predict(settings)[:, -1]

        best, _ = hill_climb(score, drawn[[score(drawn).argmax()]], flat.input_states, free, 50_000)
        is_moved = rng.random(drawn.shape) < rng.random((len(drawn), 1))
        near = np.unique(np.vstack([best, np.where(is_moved, drawn, best)]), axis=0)
        near = near[np.argsort(-score(near), kind="stable")[: 1 + len(near) // 10]]
        # The ranks crowd towards the extreme itself.
        ranks = np.linspace(0, 1, count) ** 2 * (len(near) - 1)
        chosen.append(near[ranks.astype(int)])
    return np.concatenate(chosen)


def _conformance_tests(task: Task, result: Result) -> Ints:
    """Tests for a group's rare state, which may show in one row and one context only."""
    net, inputs, candidates = result.function, result.inputs, many_settings(task.wiring, task.rng)
    answered = task.log.settings[:, inputs]
    return candidates[untried_cases(net, net.wiring.hidden, answered, candidates[:, inputs])]


def _concluded(task: Task, function: BayesNet, top: Node, fresh: Ints) -> Result:
    """Learn the tidy wiring's tables from the function, and measure them against the answers."""
    wiring, inputs = top.wiring(task.wiring.input_states)

    def oracle(settings: Ints) -> Floats:
        whole = np.tile(task.usual, (len(settings), 1))
        whole[:, inputs] = settings
        return as_distributions(function.predict(whole))

    free, answered = AnswerLog(wiring, oracle), task.log.settings[:, inputs]
    free.record(answered, oracle(answered))
    on_states = [*np.take(task.on_states, inputs), *[1] * len(wiring.hidden), task.on_states[-1]]
    examples, tolerance = task.rng.permutation(answered)[:300], max(task.tolerance, 1e-13)
    tidy = frugal_exp(Task(wiring, free, examples, on_states, frozenset(), tolerance, task.seed))
    errors = task.errors(tidy.function, task.log.settings, inputs)
    fresh_errors = task.errors(tidy.function, fresh, inputs)
    return Result(
        tidy.function,
        tidy.net,
        tidy.table_error,
        misfit=float(errors.max(initial=0)),
        fresh_errors=fresh_errors,
        most_wrong=most_wrong(task, errors, fresh_errors),
        out_of_budget=False,
        irrelevant=sorted(set(range(task.wiring.n_inputs)) - set(inputs_in(top.nest))),
        wiring=wiring,
        inputs=inputs,
    )


def _given_up(task: Task, function: BayesNet | None) -> Result:
    """The best that the answers give: a fit with groups of two states, or the last function."""
    fresh, answered = _fresh_settings(task), task.log.settings
    # Only a deterministic function has valid tables, and only fresh settings can vouch for it.
    rival = function if len(fresh) and all_certain(task.log.answers) else None
    if not len(fresh):  # The last answers are kept from the fit instead.
        fresh = answered[len(answered) - min(_N_FRESH, len(answered) // 10) :]
    net = fit_to_answers(task, fresh, rival)
    return assess(
        task,
        net,
        net,
        fresh,
        irrelevant=[],
        wiring=net.wiring,
        inputs=range(net.wiring.n_inputs),
    )
