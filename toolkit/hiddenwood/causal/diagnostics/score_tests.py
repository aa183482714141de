"""Tests on a fit's residuals. None needs a refit.

A score test (Rao, 1948) asks whether the residuals correlate with a *feature*: the direction in
which the predictions would move if the model had one more parameter.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri

from hiddenwood.arrays import Bools, Floats
from hiddenwood.causal.diagnostics.residuals import MOST_ENTRIES, Residuals
from hiddenwood.causal.fit.information import parameter_slices

_SIMULATIONS, _MOST_PAIRS = 400, 2000
_RIDGE = 0.1  # Added to a score's variance, it keeps a nearly empty test from raising an alarm.
_POWER = 0.8  # the customary chance of finding an effect


def goodness_of_fit(residuals: Residuals) -> float:
    """The p-value of a chi-square statistic over the settings that were tried more than once.

    Counts are small, so the statistic's moments are simulated. Each setting counts by the share of
    its variance that the fit leaves, which is 1 less its leverage.
    """
    totals = residuals.counts.sum(axis=1).round().astype(np.int64)
    repeated = totals > 1
    if not repeated.any():
        return 1.0
    leverages = (residuals.influence * residuals.design).sum(axis=2).mean(axis=1)
    free, predicted = 1 - leverages[repeated], residuals.predicted[repeated]
    expected = predicted * totals[repeated, None]

    def statistics(counts: Floats) -> Floats:
        return np.asarray(((counts - expected) ** 2 / (expected + 1)).sum(axis=-1))

    shares, rng = predicted / predicted.sum(axis=1, keepdims=True), np.random.default_rng(0)
    drawn = [statistics(rng.multinomial(totals[repeated], shares)) for _ in range(_SIMULATIONS)]
    means = np.mean(drawn, axis=0)
    variance, third = (((drawn - means) ** power).mean(axis=0) @ free for power in (2, 3))
    # The prior shrinks the fit, which adds about 1 even where the fit is free to follow the data.
    observed = statistics(residuals.counts[repeated]).sum() - 1
    return _tail_probability(observed, means @ free, variance, third)


@dataclass(frozen=True)
class Interactions:
    """Tests of whether two inputs that share no gate interact in the outcome's log odds."""

    p_value: float = 1.0  # the least, times the number of tests
    strongest: tuple[int, int] | None = None  # the inputs of that test
    standard_error: float = 0.0  # of the log odds ratio, for the median pair
    n_tests: int = 0

    def detectable(self, level: float) -> float | None:
        """The odds ratio that a test at this level finds four times in five."""
        if not self.n_tests:
            return None
        n_errors = np.sqrt(chdtri(1, level / self.n_tests)) + ndtri(_POWER)
        return float(np.exp(min(n_errors * self.standard_error, 30)))


def interactions(residuals: Residuals) -> Interactions:
    """A score test for each question and each pair of indicator columns."""
    wiring, inputs, log_odds = residuals.wiring, residuals.indicated, residuals.log_odds
    feeds = np.array([[node in wiring.parents[gate] for gate in wiring.gates] for node in inputs])
    first, second = np.nonzero(np.triu(~(feeds @ feeds.T)))
    # A product of centred columns holds no main effect.
    centred = residuals.indicators - residuals.indicators.mean(axis=0)
    weights = (log_odds * residuals.values).T
    scores = np.abs([(centred.T * each @ centred)[first, second] for each in weights])
    if not scores.size:
        return Interactions()

    # Variances are dear. They are found for the largest scores, and a sample of the others.
    most = max(1, min(_MOST_PAIRS, MOST_ENTRIES // log_odds.size))
    order = np.argsort(-scores.ravel())
    order = np.concatenate([order[: most // 2], order[most // 2 :: 1 + 2 * scores.size // most]])
    questions, pairs = np.unravel_index(order, scores.shape)
    products = centred[:, first[pairs]] * centred[:, second[pairs]]
    features = np.eye(len(weights))[:, questions] * log_odds[:, :, None] * products[:, None]
    left = residuals.unabsorbed(features)
    expected = (features * left).sum(axis=(0, 1)) + 1e-9
    observed = np.tensordot(residuals.observed_variances, left**2)
    statistics = scores[questions, pairs] ** 2 / (np.maximum(expected, observed) + _RIDGE)
    pair = pairs[statistics.argmax()]
    return Interactions(
        p_value=min(1.0, chdtrc(1, statistics.max()) * scores.size),
        strongest=(inputs[first[pair]], inputs[second[pair]]),
        standard_error=float(np.median(expected**-0.5)),
        n_tests=scores.size,
    )


def missing_edges(residuals: Residuals) -> dict[tuple[int, int], float]:
    """For each input and each gate that it is no parent of, the p-value against an edge.

    The test is of the gate having another table in the rows where the input is in one state.
    """
    wiring, p_values = residuals.wiring, dict[tuple[int, int], float]()
    for node, rows in zip(residuals.indicated, residuals.indicators.T > 0, strict=True):
        design = residuals.design[rows].reshape(-1, wiring.n_parameters)
        influence = residuals.influence[rows].reshape(design.shape)
        scores = residuals.values[rows].ravel() @ design
        inflation = 1 + residuals.observed_variances[rows].reshape(-1, 1) / 4
        for gate, part in zip(wiring.gates, parameter_slices(wiring), strict=True):
            if node in wiring.parents[gate] or part.start == part.stop:
                continue
            features = design[:, part]
            absorbed = (features.T @ influence) @ (design.T @ features)
            variance = features.T @ (features * inflation) - absorbed
            variance += _RIDGE * np.eye(len(variance))
            statistic = scores[part] @ np.linalg.solve(variance, scores[part])
            p_value = chdtrc(len(variance), statistic) * (wiring.n_states[node] - 1)
            p_values[node, gate] = min(p_value, p_values.get((node, gate), 1.0))
    return p_values


def same_system(residuals: Residuals, is_apart: Bools) -> float:
    """The p-value against some rows having other tables than the rest, or other odds by input."""
    log_odds, indicators = residuals.log_odds, residuals.indicators
    effects = np.column_stack([np.ones(len(indicators)), indicators - indicators.mean(axis=0)])
    shifts = np.einsum("rq,qk,rf->rqkf", log_odds, np.eye(log_odds.shape[1]), effects)
    kinds = shifts.reshape(*log_odds.shape, -1), residuals.design
    features = np.dstack([kind / (np.linalg.norm(kind) + 1e-300) for kind in kinds])
    features *= is_apart[residuals.rows, None, None]
    covariance = np.tensordot(features, residuals.unabsorbed(features), axes=((0, 1), (0, 1)))
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 0)
    # Plain weights would let many directions of pure noise drown the few that the data can show.
    weights = 1 / (variances + variances.max() / 4 + 1e-300)
    statistic = (np.tensordot(residuals.values, features) @ axes) ** 2 @ weights
    # The statistic is a sum of chi-squares of one degree, with these scales.
    scales = variances * weights
    return _tail_probability(statistic, scales.sum(), 2 * (scales**2).sum(), 8 * (scales**3).sum())


def _tail_probability(value: float, mean: float, variance: float, third: float) -> float:
    """P(X > value), for the shifted and scaled chi-square that has these central moments."""
    if variance <= 1e-12:
        return 1.0
    degrees = 8 * variance**3 / max(third, 1e-3 * variance**1.5) ** 2
    as_chi_square = degrees + (value - mean) * np.sqrt(2 * degrees / variance)
    return float(chdtrc(degrees, max(0, as_chi_square)))
