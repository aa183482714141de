"""A learned model, and how far it can be trusted."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import betaincinv

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import uniform_settings
from hiddenwood.causal.model.wiring import Wiring

_CONFIDENCE = 0.95  # This is the customary level, and the one that the report names.
# Two models are compared at so many answered settings, and as many uniform ones. A difference at
# one setting in 400 then shows 99 times in 100.
COMPARED = 2000


@dataclass(frozen=True)
class Result:
    """Nodes are numbered as in the wiring that was given, or else in the one that was found."""

    # The model that predictions come from. Its wiring may differ, and its entries may be negative.
    function: BayesNet
    # The model to show: valid tables in the given or found wiring, plus helpers for wide gates.
    net: BayesNet
    table_error: float  # the largest total variation seen between their predictions
    misfit: float  # the largest error on any answer
    fresh_errors: Floats  # at answered settings that the model was not fitted to, or could not fit
    most_wrong: float  # a bound on the share of settings at which the model is wrong
    out_of_budget: bool
    irrelevant: Sequence[int]  # the given inputs that never mattered
    unreached: Mapping[int, int] = field(default_factory=dict)  # table rows never tried, by gate
    never_showed: Sequence[int] = ()  # hidden nodes that are held constant
    # For each node that seems to need more states than it may have: the error that this leaves.
    excess: Mapping[int, float] = field(default_factory=dict)
    proved_within: str | None = None  # a family of gates, in which no other model fits
    settled: Collection[int] = ()  # the gates that have no rival within that family
    may_miss_states: bool = False  # whether settings far from those asked may hold surprises
    # The rest are given if the wiring was found.
    wiring: Wiring | None = None
    inputs: Sequence[int] = ()  # the given inputs that it has


def assess(task: Task, function: BayesNet, net: BayesNet, fresh: Ints, **details: Any) -> Result:
    """Measure a model against the answers. The `details` are further fields of the result.

    Where the valid tables of `net` do as well as the `function`, they take its place.
    """
    answered, table_error = task.log.settings, 0.0
    if net is not function:
        uniform = uniform_settings(task.wiring, COMPARED, task.rng)
        compared = np.concatenate([answered[:COMPARED], uniform])
        learned = as_distributions(function.predict(compared))
        table_error = float(total_variation(learned, net.predict(compared)).max())
        misfit = task.misfit(function)
        is_alike = table_error <= min(task.goal, max(task.rare_goal, misfit))
        # The tables also win if they fit the answers and the function does not.
        if is_alike or task.misfit(net) <= task.goal < misfit:
            function, table_error = net, 0.0
    errors = task.errors(function, answered)
    # An answer that the model could not fit counts against it as a fresh one does, unless the
    # budget ran out before it could be repaired.
    if not task.log.was_cut:
        fresh = np.unique(np.concatenate([fresh, answered[errors > task.goal]]), axis=0)
    found: dict[str, Any] = {"irrelevant": _irrelevant_inputs(task, function)} | details
    misfit, fresh_errors = float(errors.max(initial=0)), task.errors(function, fresh)
    bound = most_wrong(task, errors, fresh_errors)
    return Result(
        function, net, table_error, misfit, fresh_errors, bound, task.log.was_cut, **found
    )


def most_wrong(task: Task, errors: Floats, fresh_errors: Floats) -> float:
    """A bound on the share of wrong settings, from the errors on all answers and on fresh ones.

    It is the upper limit of Clopper and Pearson for the fresh settings, or else the sure bound
    that takes every unanswered setting for wrong, whichever is lower.
    """
    n_settings = math.prod(task.wiring.input_states)
    return wrong_share(errors <= task.goal, fresh_errors <= task.goal, n_settings)


def wrong_share(is_right: Bools, is_fresh_right: Bools, n_settings: float) -> float:
    """As `most_wrong`, from whether the model is right at each answered and each fresh setting."""
    sure = 1 - int(is_right.sum()) / n_settings
    n_right = int(is_fresh_right.sum())
    n_wrong = len(is_fresh_right) - n_right
    likely = betaincinv(n_wrong + 1, n_right, _CONFIDENCE) if n_right else 1
    return min(sure, float(likely))


def _irrelevant_inputs(task: Task, net: BayesNet) -> list[int]:
    """The inputs from which no change reaches the target, in the model or among the answers."""
    wiring, matters = net.wiring, {net.wiring.target}
    for node in reversed(wiring.gates):
        for parent in wiring.parents[node] if node in matters else ():
            if np.ptp(net.along(node, parent), axis=0).max() > task.tolerance:
                matters.add(parent)
    is_idle = ~np.isin(range(wiring.n_inputs), list(matters))
    if is_idle.any():
        # Each setting is compared with the first that agrees with it in all inputs that matter.
        settings, answers = task.log.settings, task.log.answers
        _, firsts, group = np.unique(
            settings * ~is_idle, return_index=True, return_inverse=True, axis=0
        )
        partner = firsts[group]
        differs = np.abs(answers - answers[partner]).max(axis=1) > 2 * task.tolerance
        # If their answers differ, any input in which the two differ may be the cause.
        is_idle &= (settings == settings[partner])[differs].all(axis=0)
    return list(map(int, np.flatnonzero(is_idle)))
