"""Intervals for the outcome, by split conformal prediction on rows masked as new ones may be.

The masking follows Zaffran, Dieuleveut, Josse and Romano, "Conformal Prediction with Missing
Values" (2023). They mask for each new row. Here the rows are masked beforehand, for some outages
and for some numbers of gaps, so that no row need be kept.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations
from math import ceil

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.error_scale import ErrorScale, FittedScale

_MOST_STEPS = 7
_MAIN_VARIABLES, _MOST_CLUSTERED, _LEAST_LIKENESS = 5, 32, 0.25
_USUAL_LEVEL = 0.9  # at which the outages are compared with whole rows
_LEAST_QUANTILE = 0.1  # of whole rows' scores, for a model that is exact on most of them


@dataclass(frozen=True)
class MaskedErrors:
    """The same rows under several masks."""

    gaps: Bools  # (masks, rows, variables)
    predictions: Floats  # (masks, rows)
    errors: Floats  # (masks, rows)
    plain_errors: Floats  # the same without corrections, which a row with a further gap may lose
    spreads: Floats  # (masks, rows): of the prediction, over the gaps


@dataclass(frozen=True)
class Calibration:
    """A score is an error over its scale, which joins `noise`, the spread and any `excess`.

    The noise and the excess grow and shrink with the prediction, by `error_scale`.
    """

    noise: float  # the root mean squared error, with no cell removed
    n_gaps: Ints  # (steps,): how many cells each step removes, rising from 0
    scores: Floats  # (steps, rows), sorted within each step
    excess: Floats  # (variables,): the variance that its outage adds beyond the spread
    outages: Bools  # (outages, variables)
    outage_scores: Floats  # (outages, rows), sorted likewise
    joint_excess: Floats  # (outages,): what several variables add together, beyond their own
    error_scale: ErrorScale = field(default_factory=ErrorScale)

    @classmethod
    def of(
        cls, n_gaps: Ints, at_random: MaskedErrors, outages: Bools, out: MaskedErrors
    ) -> "Calibration":
        fitted = FittedScale.of(at_random.predictions[0], at_random.errors[0])
        local, local_out = fitted.held_out(at_random.predictions), fitted.held_out(out.predictions)
        whole, spreads = at_random.errors[0] / local[0], at_random.spreads[0] / local[0]
        noise = max(float(np.sqrt(np.mean(whole**2))), 1e-9 * at_random.spreads.max(), 1e-100)
        usual = np.quantile(np.abs(whole) / np.hypot(noise, spreads), _USUAL_LEVEL)
        needed = out.plain_errors / max(usual, _LEAST_QUANTILE)
        unexplained = (needed**2 - out.spreads**2) / local_out**2 - noise**2
        lacking = np.quantile(unexplained, _USUAL_LEVEL, axis=1)
        alone = outages.sum(axis=1) == 1
        excess = lacking.clip(0)[alone] @ outages[alone]
        joint = (lacking - outages @ excess).clip(0)
        empty = np.empty(0)
        unscored = cls(noise, n_gaps, empty, excess, outages, empty, joint, fitted.curve)

        def sorted_scores(masked: MaskedErrors, local: Floats) -> Floats:
            scales = [*map(unscored._scales, local, masked.gaps, masked.spreads)]
            return np.sort(np.abs(masked.errors) / scales, axis=1)

        scores, outage_scores = sorted_scores(at_random, local), sorted_scores(out, local_out)
        return replace(unscored, scores=scores, outage_scores=outage_scores)

    def half_widths(
        self, predictions: Floats, gaps: Bools, spreads: Floats, level: float
    ) -> Floats:
        """A row takes the quantile of its outage; or else that of its number of gaps."""
        n_rows, n_gaps = self.scores.shape[1], gaps.sum(axis=1)
        if (rank := max(1, ceil((n_rows + 1) * level - 1e-9))) > n_rows:
            raise InputError(
                f"A level of {level} needs {ceil(level / (1 - level) - 1e-9):,} rows to calibrate "
                f"on, but this model had {n_rows:,}."
            )
        quantiles = np.interp(n_gaps, self.n_gaps, self.scores[:, rank - 1])
        has, own = self._has(gaps), self.outage_scores[:, rank - 1]
        # Columns that cost more together do so beside further gaps too.
        floors = (has * np.where(self.joint_excess > 0, own, 0)).max(axis=1, initial=0)
        quantiles = np.maximum(quantiles, floors)
        row, outage = np.nonzero(has & (n_gaps[:, None] == self.outages.sum(axis=1)))
        quantiles[row] = own[outage]
        return np.asarray(quantiles * self._scales(self.error_scale(predictions), gaps, spreads))

    def _has(self, gaps: Bools) -> Bools:
        """(rows, outages): whether the row lacks all of the outage's variables."""
        return np.asarray(gaps.astype(np.float32) @ self.outages.T == self.outages.sum(axis=1))

    def _scales(self, local: Floats, gaps: Bools, spreads: Floats) -> Floats:
        joint = (self._has(gaps) * self.joint_excess).max(axis=1, initial=0)
        excess = (gaps * self.excess).sum(axis=1) + joint
        return np.asarray(np.sqrt(local**2 * (self.noise**2 + excess) + spreads**2))


def costly_groups(told: Floats) -> list[list[int]]:
    """Variables that may cost more together: pairs of the main ones, and clusters of stand-ins.

    `told` has each variable's predictions from it alone, (variables, rows). Those of variables
    that stand in for each other are alike.

    >>> costly_groups(np.array([[0, 0, 4, 4], [0, 3, 0, 3], [0, 0, 2, 2], [0, 0, 1, 1]]))[-2:]
    [[0, 2], [3, 0, 2]]
    """
    from scipy.cluster.hierarchy import linkage  # which a served model does without

    spreads = told.std(axis=1)
    ranked = np.argsort(-spreads, kind="stable")[:_MOST_CLUSTERED].tolist()
    if len(ranked := [each for each in ranked if spreads[each] > 1e-6 * spreads.max()]) < 2:
        return []
    distances = 1 - np.abs(np.corrcoef(told[ranked]))[np.triu_indices(len(ranked), 1)]
    clusters = [[each] for each in ranked]
    for first, second, distance, _ in linkage(distances.clip(0), "average"):
        if distance < 1 - _LEAST_LIKENESS:
            clusters.append(clusters[int(first)] + clusters[int(second)])
    return [*map(list, combinations(ranked[:_MAIN_VARIABLES], 2)), *clusters[len(ranked) :]]


def numbers_of_gaps(n_columns: int) -> Ints:
    """Numbers of gaps, from none to all.

    >>> numbers_of_gaps(3).tolist(), numbers_of_gaps(60).tolist()
    ([0, 1, 2, 3], [0, 10, 20, 30, 40, 50, 60])
    """
    return np.unique(np.linspace(0, n_columns, _MOST_STEPS).round().astype(np.int64))


def with_more_gaps(gaps: Bools, n_gaps: int, rng: np.random.Generator) -> Bools:
    """Each row's own gaps, and random others until it has `n_gaps`."""
    ranks = (rng.random(gaps.shape) - gaps).argsort(axis=1).argsort(axis=1)
    return np.asarray(gaps | (ranks < n_gaps))
