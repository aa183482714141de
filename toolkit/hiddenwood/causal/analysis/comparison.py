"""How far the targets of two networks are apart in total variation, on average and at worst.

The result is exact if both are deterministic, or if they have few settings. Otherwise the means are
sampled, and the worst setting is searched for.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.analysis import bdd, sampling
from hiddenwood.causal.analysis.diagram import Diagram, TooLarge
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.model.settings import hill_climb


@dataclass(frozen=True)
class Distance:
    """The mean and the largest difference between the predictions of two networks."""

    means: list[float]  # under the second network's priors, and under uniform ones
    standard_errors: list[float]
    largest: float
    worst: Ints  # the setting with the largest error
    is_exact: bool


def distance(first: BayesNet, second: BayesNet, rng: np.random.Generator) -> Distance:
    """Measure how far apart two networks are that have the same inputs and target states."""
    n_states = second.wiring.input_states
    weightings = [second.priors, second.wiring.uniform_priors]
    free = np.full(len(n_states), GAP)

    def errors(settings: Ints) -> Floats:
        return total_variation(first.predict(settings), second.predict(settings))

    def read_off(diagram: Diagram) -> Distance:
        means, worst = [*map(diagram.mean, weightings)], diagram.best(second.priors, free)
        return Distance(means, [0.0, 0.0], float(diagram.leaves.max()), worst, True)

    with suppress(TooLarge, bdd.NotDeterministic):
        return read_off(bdd.differ(first, second).layered())
    most = min(map(sampling.affordable_rows, (first, second)))
    with suppress(TooLarge):
        return read_off(
            Diagram.of_table(n_states, errors(sampling.every_setting(n_states, free, most)))
        )

    # Nearly deterministic networks may differ at settings too rare to be drawn. Such settings show
    # once each table row is rounded to its likeliest state, or to its least likely one.
    size, starts = sampling.n_draws(most // 4), []
    for sign in (1, -1):
        with suppress(TooLarge):
            diagram = bdd.differ(_rounded(first, sign), _rounded(second, sign)).layered()
            starts.append(diagram.best(second.priors, free))
    means, standard_errors = [], []
    for priors in weightings:
        settings, weights = sampling.weighted_settings(priors, size, rng)
        drawn = errors(settings)
        mean, error = (drawn * weights).mean(), (drawn * weights).std(ddof=1) / math.sqrt(size)
        # If the draws missed the settings that matter, they cannot know their own error either.
        missed = max(0, _least_mean(first, second, priors) - mean)
        means.append(float(mean + missed))
        standard_errors.append(float(max(error, missed)))
        starts += list(settings[np.argsort(-drawn)[: sampling.STARTS // 2]])
    worst, largest = hill_climb(errors, np.array(starts), n_states, free, most // 2)
    return Distance(means, standard_errors, largest, worst, False)


def _least_mean(first: BayesNet, second: BayesNet, priors: Sequence[Floats]) -> float:
    """The error between the two mean distributions, which the mean error cannot be below."""
    if not all(sampling.affordable_rows(net, with_gaps=True) for net in (first, second)):
        return 0.0
    unset = np.full((1, len(priors)), GAP)
    means = (net.with_priors(priors).predict(unset) for net in (first, second))
    return float(total_variation(*means)[0])


def _rounded(net: BayesNet, sign: int) -> BayesNet:
    """Each row is certain of its likeliest state, or for a `sign` of -1 of its rarest."""
    return net.rounded(lambda table: np.where(table > 1e-9, sign * table, -np.inf))
