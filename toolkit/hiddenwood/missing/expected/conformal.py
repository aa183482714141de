"""Intervals for the outcome, by split conformal prediction on rows masked as new ones may be.

A held-out row's *score* is its absolute error over a scale that says how large the error should be:

    scale² = g(prediction)² × (noise² + the excess of the row's gaps) + spread²

`noise` is the typical error of a whole row, and g says how that varies with the prediction.
`spread` is the standard deviation of the prediction over the row's gaps. An *excess* is the
variance that a gap adds beyond its spread, as when the density is wrong. A new row's interval
reaches as far as a quantile of the scores times its own scale.

Scores are comparable only between rows with like gaps, so the held-out rows are masked (Zaffran,
Dieuleveut, Josse and Romano, "Conformal Prediction with Missing Values", 2023). That paper masks
them for each new row. Here they are masked beforehand, so that no row need be kept: with several
numbers of gaps at random, and with some *outages*, which are sets of variables that go together.

For a classifier, the score is 1 less the true class's probability, without a scale. A new row's set
has the classes whose scores would be within the quantile (Sadinle, Lei and Wasserman, "Least
Ambiguous Set-Valued Classifiers with Bounded Error Levels", 2019).
"""

from dataclasses import dataclass, field, replace
from itertools import combinations
from math import ceil

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.error_scale import USUAL_LEVEL, ErrorScale, FittedScale

# The next three bound the number of masks, each of which takes a prediction of all held-out rows.
_MOST_NUMBERS_OF_GAPS = 7
_MAIN_VARIABLES = 5  # whose ten pairs are outages
_MOST_CLUSTERED = 32
# Variables whose predictions correlate less than this are not taken to stand in for each other.
_LEAST_LIKENESS = 0.25
# A model may be exact on most whole rows. This floor keeps the excess finite then.
_LEAST_QUANTILE = 0.1


@dataclass(frozen=True)
class MaskedErrors:
    """A model's results on the same held-out rows under several masks."""

    gaps: Bools  # (masks, rows, variables)
    predictions: Floats  # (masks, rows), as are the next three
    errors: Floats
    # The errors without `adapt`'s corrections. A row with one more gap may not get those.
    plain_errors: Floats
    spreads: Floats


@dataclass(frozen=True)
class Calibration:
    noise: float  # the root mean squared error, with no cell removed
    n_gaps: Ints  # (steps,): the numbers of gaps that were tried, rising from 0
    scores: Floats  # (steps, rows), sorted within each step
    excess: Floats  # (variables,): that of each variable's outage
    outages: Bools  # (outages, variables)
    outage_scores: Floats  # (outages, rows), sorted likewise
    joint_excess: Floats  # (outages,): what several variables add together, beyond their own
    error_scale: ErrorScale = field(default_factory=ErrorScale)  # g
    had_offsets: bool | None = None  # whether the held-out rows had any; None, if that is not known

    @classmethod
    def of(
        cls,
        n_gaps: Ints,
        at_random: MaskedErrors,
        outages: Bools,
        in_outages: MaskedErrors,
        weights: Floats,
    ) -> "Calibration":
        """`at_random` has a mask for each of `n_gaps`, and `in_outages` for each of `outages`."""
        # Each row is scored by a g that was fitted without it.
        fitted = FittedScale.of(at_random.predictions[0], at_random.errors[0])
        g_at_random = fitted.held_out(at_random.predictions)
        g_in_outages = fitted.held_out(in_outages.predictions)

        errors = at_random.errors[0] / g_at_random[0]
        spreads = at_random.spreads[0] / g_at_random[0]
        noise = max(float(np.sqrt(np.mean(errors**2))), 1e-9 * at_random.spreads.max(), 1e-100)
        usual_score = np.quantile(np.abs(errors) / np.hypot(noise, spreads), USUAL_LEVEL)

        # An outage's excess is the one that gives its scores the same quantile. So the formula for
        # the scale is solved for the excess that each row would need.
        needed_scales = in_outages.plain_errors / max(usual_score, _LEAST_QUANTILE)
        needed = (needed_scales**2 - in_outages.spreads**2) / g_in_outages**2 - noise**2
        of_outage = np.quantile(needed, USUAL_LEVEL, axis=1)
        is_single = outages.sum(axis=1) == 1
        excess = of_outage.clip(0)[is_single] @ outages[is_single]
        joint_excess = (of_outage - outages @ excess).clip(0)

        none = np.empty(0)
        unscored = cls(noise, n_gaps, none, excess, outages, none, joint_excess, fitted.curve)

        def sorted_scores(masked: MaskedErrors, g: Floats) -> Floats:
            scales = list(map(unscored._scales, g, masked.gaps, masked.spreads))
            return _ranked(np.abs(masked.errors) / scales, weights)

        return replace(
            unscored,
            scores=sorted_scores(at_random, g_at_random),
            outage_scores=sorted_scores(in_outages, g_in_outages),
        )

    @classmethod
    def of_classes(
        cls,
        n_gaps: Ints,
        at_random: MaskedErrors,
        outages: Bools,
        in_outages: MaskedErrors,
        weights: Floats,
    ) -> "Calibration":
        """As `of`, where the errors are a classifier's scores already."""
        scores, outage_scores = (_ranked(each.errors, weights) for each in (at_random, in_outages))
        n_outages, n_variables = outages.shape
        return cls(
            1.0, n_gaps, scores, np.zeros(n_variables), outages, outage_scores, np.zeros(n_outages)
        )

    def half_widths(
        self, predictions: Floats, gaps: Bools, spreads: Floats, level: float
    ) -> Floats:
        """(rows,): how far new rows' intervals reach either way. `gaps` is (rows, variables)."""
        scales = self._scales(self.error_scale(predictions), gaps, spreads)
        return np.asarray(self._quantiles(gaps, level) * scales)

    def sets(self, chances: Floats, gaps: Bools, level: float) -> Bools:
        """(rows, classes): the classes in each new row's set."""
        return np.asarray(1 - chances <= self._quantiles(gaps, level)[:, None])

    def _quantiles(self, gaps: Bools, level: float) -> Floats:
        """(rows,): the score that a new row stays within, with the chance `level`.

        A row whose gaps are one of the outages takes the quantile of that outage's scores. Any
        other takes that for its number of gaps.
        """
        n_scores, n_gaps = self.scores.shape[1], gaps.sum(axis=1)
        # A new score is as likely to take any rank among the old ones and itself.
        rank = max(1, ceil((n_scores + 1) * level - 1e-9))
        if rank > n_scores:
            raise InputError(
                f"A level of {level} needs {ceil(level / (1 - level) - 1e-9):,} rows to calibrate "
                f"on, but this model had {n_scores:,}."
            )
        quantiles = np.interp(n_gaps, self.n_gaps, self.scores[:, rank - 1])
        has_outage, of_outage = self._has_outage(gaps), self.outage_scores[:, rank - 1]
        # Variables that cost more together do so beside further gaps too.
        floors = has_outage * np.where(self.joint_excess > 0, of_outage, 0)
        quantiles = np.maximum(quantiles, floors.max(axis=1, initial=0))
        row, outage = np.nonzero(has_outage & (n_gaps[:, None] == self.outages.sum(axis=1)))
        quantiles[row] = of_outage[outage]
        return np.asarray(quantiles)

    def _has_outage(self, gaps: Bools) -> Bools:
        """(rows, outages): whether the row lacks all of the outage's variables."""
        return np.asarray(gaps.astype(np.float32) @ self.outages.T == self.outages.sum(axis=1))

    def _scales(self, g: Floats, gaps: Bools, spreads: Floats) -> Floats:
        """(rows,), by the formula at the top of this file."""
        joint = (self._has_outage(gaps) * self.joint_excess).max(axis=1, initial=0)
        excess = (gaps * self.excess).sum(axis=1) + joint
        return np.asarray(np.sqrt(g**2 * (self.noise**2 + excess) + spreads**2))


def _ranked(scores: Floats, weights: Floats) -> Floats:
    """Each mask's scores (masks, rows) in ascending order, all of the same weight.

    Rows of unequal weights are worth fewer equal ones (Kish, 1965), and give as many quantiles.

    >>> _ranked(np.array([[3.0, 1, 2, 9]]), np.array([1, 1, 1, 0])).tolist()
    [[1.0, 2.0, 3.0]]
    """
    n_effective = round(weights.sum() ** 2 / np.square(weights).sum())
    levels = (np.arange(n_effective) + 0.5) / n_effective
    ranked = np.quantile(scores, levels, axis=1, weights=weights, method="inverted_cdf")
    return np.ascontiguousarray(ranked.T)


def costly_groups(from_each_alone: Floats) -> list[list[int]]:
    """Sets of variables whose outage may cost more than the sum of their own.

    `from_each_alone` is (variables, rows): the predictions when only that variable is known. The
    *main* variables are those whose predictions vary most, and each pair of them is such a set. So
    is each cluster of variables with like predictions, since those stand in for each other.

    >>> costly_groups(np.array([[0, 0, 4, 4], [0, 3, 0, 3], [0, 0, 2, 2], [0, 0, 1, 1]]))[-2:]
    [[0, 2], [3, 0, 2]]
    """
    from scipy.cluster.hierarchy import linkage  # A served model does without this import.

    spreads = from_each_alone.std(axis=1)
    ranked = np.argsort(-spreads, kind="stable")[:_MOST_CLUSTERED].tolist()
    ranked = [variable for variable in ranked if spreads[variable] > 1e-6 * spreads.max()]
    if len(ranked) < 2:
        return []
    likeness = np.abs(np.corrcoef(from_each_alone[ranked]))
    distances = 1 - likeness[np.triu_indices(len(ranked), 1)]
    clusters = [[variable] for variable in ranked]
    for first, second, distance, _ in linkage(distances.clip(0), "average"):
        if distance < 1 - _LEAST_LIKENESS:
            clusters.append(clusters[int(first)] + clusters[int(second)])
    pairs = map(list, combinations(ranked[:_MAIN_VARIABLES], 2))
    return [*pairs, *clusters[len(ranked) :]]


def numbers_of_gaps(n_variables: int) -> Ints:
    """Those to calibrate on, evenly spaced from none to all.

    >>> numbers_of_gaps(3).tolist(), numbers_of_gaps(60).tolist()
    ([0, 1, 2, 3], [0, 10, 20, 30, 40, 50, 60])
    """
    return np.unique(np.linspace(0, n_variables, _MOST_NUMBERS_OF_GAPS).round().astype(np.int64))


def with_more_gaps(gaps: Bools, n_gaps: int, rng: np.random.Generator) -> Bools:
    """(rows, variables): each row's own gaps, and random others until it has `n_gaps`."""
    # The cells are put in a random order, in which the row's own gaps come first.
    ranks = (rng.random(gaps.shape) - gaps).argsort(axis=1).argsort(axis=1)
    return np.asarray(gaps | (ranks < n_gaps))
