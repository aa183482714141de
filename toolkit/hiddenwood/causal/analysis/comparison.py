"""How far the targets of two networks are apart, on average and at worst."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.analysis import bdd
from hiddenwood.causal.analysis.diagram import Diagram, TooLarge
from hiddenwood.causal.analysis.settings import (
    affordable_rows,
    climbed,
    every_setting,
    weighted_settings,
)
from hiddenwood.causal.bayes_net import BayesNet, total_variation

_FEWEST_DRAWS, _MOST_DRAWS, _STARTS = 200, 20_000, 24


@dataclass(frozen=True)
class Distance:
    means: list[float]  # under the second network's priors, and under uniform ones
    standard_errors: list[float]
    largest: float
    worst: Ints
    is_exact: bool


def distance(first: BayesNet, second: BayesNet, rng: np.random.Generator) -> Distance:
    """Both have the same inputs, and their targets the same states."""
    n_states = [len(prior) for prior in second.priors]
    weightings = [second.priors, [np.full(n, 1 / n) for n in n_states]]
    free = np.full(len(n_states), GAP)

    def errors(settings: Ints) -> Floats:
        return total_variation(first.predict(settings), second.predict(settings))

    def read_off(diagram: Diagram) -> Distance:
        means, worst = [*map(diagram.mean, weightings)], diagram.best(second.priors, free)
        return Distance(means, [0.0, 0.0], float(diagram.leaves.max()), worst, True)

    with suppress(TooLarge, bdd.NotDeterministic):
        return read_off(bdd.differ(first, second).layered())
    most = min(affordable_rows(first), affordable_rows(second))
    with suppress(TooLarge):
        return read_off(Diagram.of_table(n_states, errors(every_setting(n_states, None, most))))
    if (n_draws := min(_MOST_DRAWS, most // 4)) < _FEWEST_DRAWS:
        raise TooLarge
    means, standard_errors, starts = [], [], [*_disputed(first, second, free)]
    for priors in weightings:
        settings, weights = weighted_settings(priors, n_draws, rng)
        found = errors(settings)
        mean, error = (found * weights).mean(), (found * weights).std(ddof=1) / math.sqrt(n_draws)
        # If the draws missed the settings that matter, they cannot know their own error either.
        missed = max(0, _least_mean(first, second, priors) - mean)
        means.append(float(mean + missed))
        standard_errors.append(float(max(error, missed)))
        starts += list(settings[np.argsort(-found)[: _STARTS // 2]])
    ranked = np.array(starts)[np.argsort(-errors(np.array(starts)), kind="stable")]
    worst, largest = climbed(errors, ranked, n_states, free, most // 2)
    return Distance(means, standard_errors, largest, worst, False)


def _least_mean(first: BayesNet, second: BayesNet, priors: Sequence[Floats]) -> float:
    """The error between the two mean distributions, which the mean error cannot be below."""
    if not all(affordable_rows(tree, with_gaps=True) for tree in (first, second)):
        return 0.0
    unset = np.full((1, len(priors)), GAP)
    means = (tree.with_priors(priors).predict(unset) for tree in (first, second))
    return float(total_variation(*means)[0])


def _disputed(first: BayesNet, second: BayesNet, free: Ints) -> Iterator[Ints]:
    """Nearly deterministic networks may differ at settings too rare to be drawn.

    Such settings show once each row is rounded: to its likeliest state, or to its least likely.
    """
    for sign in (1, -1):
        with suppress(TooLarge):
            diagram = bdd.differ(_rounded(first, sign), _rounded(second, sign)).layered()
            yield diagram.best(second.priors, free)


def _rounded(tree: BayesNet, sign: int) -> BayesNet:
    chosen = [np.where(t > 1e-9, sign * t, -np.inf).argmax(axis=1) for t in tree.gate_tables]
    counts = tree.wiring.n_states[tree.wiring.n_inputs :]
    return BayesNet.of(tree.wiring, [np.eye(n)[own] for n, own in zip(counts, chosen, strict=True)])
