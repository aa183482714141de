"""Tests on a fit's residuals. None needs a refit.

A score test (Rao, 1948) asks whether the residuals correlate with a *feature*: the direction in
which the predictions would move if the model had one more parameter. The *score* is the inner
product of the two. Its variance counts only the part of the feature that the fitted parameters
cannot absorb.

The arrays come from `Residuals`, and have a row for each setting:

- A target with k states is split into k - 1 binary *questions*. `values`, (rows, questions), has
  their standardised residuals, and `log_odds` the slope of each in its question's log odds.
- `design`, (rows, questions, parameters), has their slopes in the model's parameters. `influence`,
  of the same shape, says how far each residual moves each fitted parameter.
- `indicators`, (rows, columns), has a 0/1 column for each state of an input but its first.
  `indicated`, (columns,), says which input that is.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri

from hiddenwood.arrays import Bools, Floats
from hiddenwood.causal.diagnostics.residuals import MOST_ENTRIES, Residuals
from hiddenwood.causal.fit.information import parameter_slices

_SIMULATIONS = 400  # data sets that are drawn to find the moments of the chi-square statistic
_MOST_PAIRS = 2000  # tests of interaction whose variance is computed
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
    unfitted_share, predicted = 1 - leverages[repeated], residuals.predicted[repeated]
    expected = predicted * totals[repeated, None]

    def statistics(counts: Floats) -> Floats:
        """Pearson's statistic for each setting. The added 1 keeps rare states from dominating."""
        return np.asarray(((counts - expected) ** 2 / (expected + 1)).sum(axis=-1))

    shares, rng = predicted / predicted.sum(axis=1, keepdims=True), np.random.default_rng(0)
    drawn = [statistics(rng.multinomial(totals[repeated], shares)) for _ in range(_SIMULATIONS)]
    means = np.mean(drawn, axis=0)
    variance = ((drawn - means) ** 2).mean(axis=0) @ unfitted_share
    third = ((drawn - means) ** 3).mean(axis=0) @ unfitted_share
    # The prior shrinks the fit, which adds about 1 even where the fit is free to follow the data.
    observed = statistics(residuals.counts[repeated]).sum() - 1
    return _tail_probability(observed, means @ unfitted_share, variance, third)


@dataclass(frozen=True)
class Interactions:
    """Tests of whether two inputs that share no gate interact in the outcome's log odds."""

    p_value: float = 1.0  # the smallest of all tests, with Bonferroni's correction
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
    """Test the product of every two indicators whose inputs share no gate, for each question."""
    wiring, inputs, log_odds = residuals.wiring, residuals.indicated, residuals.log_odds
    # (columns, gates): whether the column's input is a parent of the gate
    feeds = np.array([[node in wiring.parents[gate] for gate in wiring.gates] for node in inputs])
    share_a_gate = feeds @ feeds.T
    first, second = np.nonzero(np.triu(~share_a_gate))
    # A product of centred columns holds no main effect.
    centred = residuals.indicators - residuals.indicators.mean(axis=0)
    weights = (log_odds * residuals.values).T  # (questions, rows)
    # (questions, pairs)
    scores = np.abs([(centred.T * each @ centred)[first, second] for each in weights])
    if not scores.size:
        return Interactions()

    # Variances are costly, so they are found only for the largest scores, which decide the p-value,
    # and for an evenly spaced sample of the others, for the sake of the median standard error.
    most = max(1, min(_MOST_PAIRS, MOST_ENTRIES // log_odds.size))
    order = np.argsort(-scores.ravel())
    order = np.concatenate([order[: most // 2], order[most // 2 :: 1 + 2 * scores.size // most]])
    questions, pairs = np.unravel_index(order, scores.shape)
    products = centred[:, first[pairs]] * centred[:, second[pairs]]
    # (rows, questions, tests). A test's feature is 0 for all questions but its own.
    features = np.eye(len(weights))[:, questions] * log_odds[:, :, None] * products[:, None]
    unabsorbed = residuals.unabsorbed(features)
    # A score's variance is the larger of the model's own and a robust estimate from the outcomes.
    expected = (features * unabsorbed).sum(axis=(0, 1)) + 1e-9
    observed = np.tensordot(residuals.observed_variances, unabsorbed**2)
    statistics = scores[questions, pairs] ** 2 / (np.maximum(expected, observed) + _RIDGE)
    pair = pairs[statistics.argmax()]
    return Interactions(
        p_value=min(1.0, chdtrc(1, statistics.max()) * scores.size),
        strongest=(inputs[first[pair]], inputs[second[pair]]),
        standard_error=float(np.median(expected**-0.5)),
        n_tests=scores.size,
    )


def missing_edges(residuals: Residuals) -> dict[tuple[int, int], float]:
    """A p-value for each (input, gate) without an edge. A small one suggests that it is missing.

    The alternative is that the gate has another table in the rows where the input is in one state.
    The smallest p-value over those states is kept, with Bonferroni's correction.
    """
    wiring, p_values = residuals.wiring, dict[tuple[int, int], float]()
    for node, rows in zip(residuals.indicated, residuals.indicators.T > 0, strict=True):
        design = residuals.design[rows].reshape(-1, wiring.n_parameters)
        influence = residuals.influence[rows].reshape(design.shape)
        scores = residuals.values[rows].ravel() @ design
        # Rare outcomes give the scores heavy tails, so their variance is raised where those came.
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
    """The p-value of the hypothesis that the rows `is_apart` follow the same model as the rest.

    Two kinds of alternative are tested together. Those rows may have other tables, or their log
    odds may be shifted, by a constant and by a main effect of each input.
    """
    log_odds, indicators = residuals.log_odds, residuals.indicators
    effects = np.column_stack([np.ones(len(indicators)), indicators - indicators.mean(axis=0)])
    # Each question gets its own copy of the effects: (rows, questions, questions, effects).
    shifts = np.einsum("rq,qk,rf->rqkf", log_odds, np.eye(log_odds.shape[1]), effects)
    kinds = shifts.reshape(*log_odds.shape, -1), residuals.design
    # The two kinds are scaled to the same norm, so that neither outweighs the other.
    features = np.dstack([kind / (np.linalg.norm(kind) + 1e-300) for kind in kinds])
    features *= is_apart[residuals.rows, None, None]
    covariance = np.tensordot(features, residuals.unabsorbed(features), axes=((0, 1), (0, 1)))
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 0)
    # Weights of 1 / variance would count all directions alike, and the many that the data hardly
    # measure would drown the few that they do. The ridge weights the former down.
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
