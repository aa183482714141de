"""Choosing the next trials: greedily, those that most cut the uncertainty of the predictions."""

import math
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.design.balanced import balanced, matching
from hiddenwood.causal.fit import logits as lg
from hiddenwood.causal.fit.laplace import Laplace, information
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.settings import natural_settings, uniform_settings
from hiddenwood.causal.model.wiring import Wiring

_CANDIDATES, _BREEDING_ROUNDS, _MOST_TO_SERVE = 1500, 3, 1000
_EXPLORING = 0.3  # the share of trials left to chance, in case the fit is at a wrong optimum
_BALANCED = 0.25  # the share of unsteered trials that pay no heed to the examples
_DAMPING = 0.5  # the power by which uncertain settings count for less
_MOST_TRIALS = 1e10
_FIRST_TRIALS_A_LOGIT = 1  # until then the fit is too vague to steer by


def settings_to_serve(wiring: Wiring, examples: Ints, rng: np.random.Generator) -> Ints:
    """Where the error matters: the examples, or uniform settings without them."""
    if not len(examples):
        return uniform_settings(wiring, _MOST_TO_SERVE // 2, rng)
    return examples[rng.permutation(len(examples))[:_MOST_TO_SERVE]]


def passive(wiring: Wiring, served: Ints, n_rows: int, rng: np.random.Generator) -> Ints:
    """Varied settings: most like the served ones, and the others uniform."""
    is_uniform = rng.random((n_rows, 1)) < _BALANCED
    uniform, usual = uniform_settings(wiring, n_rows, rng), _like(wiring, served, n_rows, rng)
    return np.where(is_uniform, uniform, usual)


def _like(wiring: Wiring, served: Ints, n_rows: int, rng: np.random.Generator) -> Ints:
    """Served settings, plain or crossed with each other, and natural ones around the commonest."""
    usual = [int(np.bincount(column).argmax()) for column in served.T]
    kinds = [
        served[rng.integers(len(served), size=n_rows)],
        _crossed(wiring, served, served, n_rows, rng),
        natural_settings(wiring, usual, n_rows, rng),
    ]
    return np.array(kinds)[rng.integers(len(kinds), size=n_rows), np.arange(n_rows)]


def first_plate(
    wiring: Wiring,
    examples: Ints,
    earlier: Ints,
    excluded: Ints,
    n_trials: int,
    rng: np.random.Generator,
) -> Ints:
    """A balanced design. With examples, and too few trials for every setting, part of one.

    In a deep tree, balanced settings nearly all give one outcome, and the examples show the rest.
    """
    has_room = math.prod(wiring.n_states[: wiring.n_inputs]) <= n_trials + len(earlier)
    n_balanced = n_trials if has_room or not len(examples) else round(_BALANCED * n_trials)
    plate = balanced(wiring, n_balanced, earlier, excluded, rng)
    if n_balanced < n_trials:
        usual = _like(wiring, examples, n_trials - n_balanced, rng)
        plate = rng.permutation(np.concatenate([plate, usual]))
    # Few settings may be allowed, so many more are tried to fill the places that are left.
    spare = passive(wiring, settings_to_serve(wiring, examples, rng), _CANDIDATES, rng)
    found = avoiding(wiring, np.concatenate([plate, spare]), excluded, rng)
    return np.resize(found, (n_trials if len(found) else 0, wiring.n_inputs))


def choose(
    posterior: Laplace,
    wiring: Wiring,
    served: Ints,
    pending: Ints,
    excluded: Ints,
    n_trials: int,
    rng: np.random.Generator,
) -> Ints:
    """Fewer than `n_trials` only if no setting is found outside the `excluded` patterns."""

    def runnable(n_rows: int) -> Ints:
        found = avoiding(wiring, passive(wiring, served, max(2 * n_rows, 200), rng), excluded, rng)
        return np.resize(found, (n_rows if len(found) else 0, wiring.n_inputs))

    by_chance = int(rng.binomial(n_trials, _EXPLORING))
    chance, pool = runnable(by_chance), runnable(_CANDIDATES)
    if not len(pool):
        return chance
    awaited = np.concatenate([pending[~matching(pending, excluded)], chance])
    covariance = np.linalg.inv(
        posterior.precision
        + information(posterior.tree, Observations(awaited, np.ones((len(awaited), 1))))
    )
    interest = _interest(
        posterior, np.concatenate([served, _crossed(wiring, served, served, len(served), rng)])
    )

    vectors = partial(lg.trial_vectors, posterior.tree)

    # Few settings show a deep node well, so breed more from the ones that would be chosen.
    for _ in range(_BREEDING_ROUNDS):
        picks = _greedy(vectors(pool), covariance, interest, min(n_trials, 100), n_trials / 100)
        elite = pool[picks]
        offspring = avoiding(
            wiring, _crossed(wiring, elite, pool, _CANDIDATES // 2, rng), excluded, rng
        )
        pool = np.unique(
            np.concatenate([elite, offspring, rng.permutation(pool)[: _CANDIDATES // 2]]), axis=0
        )
    chosen = pool[_greedy(vectors(pool), covariance, interest, n_trials - len(chance), 1.0)]
    return rng.permutation(np.concatenate([chance, chosen]))


def worth_steering_by(wiring: Wiring, n_told: int) -> bool:
    return n_told >= _FIRST_TRIALS_A_LOGIT * lg.n_logits(wiring)


def trials_needed(
    posterior: Laplace, n_told: int, served: Ints, runnable: Ints, share: float
) -> int | None:
    """About how many more trials cut the expected error to this `share`; None if none do.

    Future trials are taken to inform as a mix of the past ones and the `runnable` settings do.
    """
    if share >= 1 or not (wanted := share * posterior.expected_error(served)):
        return 0
    a_trial = information(
        posterior.tree, Observations(runnable, np.full((len(runnable), 1), 1 / len(runnable)))
    )
    a_trial = 0.1 * a_trial + 0.9 * posterior.information / n_told

    @cache
    def excess(log_more: float) -> float:
        later = Laplace(posterior.tree, posterior.information + math.exp(log_more) * a_trial)
        return math.log(later.expected_error(served) / wanted)

    # Each try factors a matrix, so start where an error that falls as 1/√n would have it.
    most = math.log(_MOST_TRIALS)
    low = high = min(math.log1p(n_told * (max(share, 1e-9) ** -2 - 1)), most)
    while excess(high) > 0:
        if high == most:
            return None
        low, high = high, min(high + 3, most)
    while excess(low) <= 0 < low:
        low, high = max(low - 3, 0), low
    log_more = brentq(excess, low, high, xtol=0.03) if excess(low) > 0 else 0
    return int(float(f"{math.ceil(math.exp(log_more)):.2g}"))


def _interest(posterior: Laplace, served: Ints) -> Floats:
    """The matrix A for which trace(A Σ) is the predictive variance over the served settings.

    The error is a mean of deviations, not of variances, so the most uncertain count for less.
    """
    deviations = posterior.deviations(served).mean(axis=1)
    weights = (deviations + deviations.mean() + 1e-12) ** -_DAMPING
    slopes = lg.jacobian(posterior.tree, served)[1] * np.sqrt(weights)[:, None, None]
    flat = slopes.reshape(-1, slopes.shape[2])
    return np.asarray(flat.T @ flat / len(served))


def _greedy(
    vectors: Floats, covariance: Floats, interest: Floats, n_picks: int, repeats: float
) -> Ints:
    """Pick candidates in turn, each as if run `repeats` times, updating the gains by rank one."""
    n_candidates, n_questions, _ = vectors.shape
    flat = vectors.reshape(n_candidates * n_questions, -1) * np.sqrt(max(repeats, 1))
    covariance = covariance.copy()
    moved = flat @ covariance
    noise, benefit = 1 + (moved * flat).sum(axis=1), ((moved @ interest) * moved).sum(axis=1)
    picks = np.empty(n_picks, dtype=np.intp)
    for pick in range(n_picks):
        picks[pick] = best = (benefit / noise).reshape(n_candidates, -1).sum(axis=1).argmax()
        for question in range(best * n_questions, (best + 1) * n_questions):
            direction = covariance @ flat[question] / np.sqrt(noise[question])
            pulled = interest @ direction
            overlap, shared = flat @ direction, flat @ (covariance @ pulled)
            benefit += overlap * (overlap * (direction @ pulled) - 2 * shared)
            noise -= overlap**2
            covariance -= np.outer(direction, direction)
    return picks


def _crossed(
    wiring: Wiring, these: Ints, those: Ints, n_rows: int, rng: np.random.Generator
) -> Ints:
    """Rows of `these`, each with the inputs below one node taken from a row of `those`."""
    children = these[rng.integers(len(these), size=n_rows)]
    donors = those[rng.integers(len(those), size=n_rows)]
    for child, donor, node in zip(
        children, donors, rng.integers(wiring.target, size=n_rows), strict=True
    ):
        child[wiring.below[node]] = donor[wiring.below[node]]
    return children


def avoiding(wiring: Wiring, settings: Ints, patterns: Ints, rng: np.random.Generator) -> Ints:
    """`settings` moved off the patterns, an input at a time. Those that cannot be are dropped."""
    settings = settings.copy()
    for _ in range(20):
        if not matching(settings, patterns).any():
            break
        for pattern in patterns:
            rows = np.flatnonzero(matching(settings, pattern[None]))
            inputs = rng.choice(np.flatnonzero(pattern >= 0), len(rows))
            settings[rows, inputs] = rng.integers(np.array(wiring.n_states)[inputs])
    return settings[~matching(settings, patterns)]
