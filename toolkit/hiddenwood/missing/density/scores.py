"""Normal scores: a variable's bins laid along a standard normal distribution, by their chances.

Each bin gets the stretch of the normal distribution that has its chance, and its score is that
stretch's mean. A Gaussian on the scores of several variables is a Gaussian copula.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing import normal
from hiddenwood.missing.density.bins import BinLookup, Bins

# A variable whose bins hide more than this share of its normal score's variance is not continuous.
# Thirty equally frequent values hide about so much, and so does a 0 in one row of fifteen.
_HIDDEN_VARIANCE = 0.01
# A category's mean is pulled toward 0 by this many rows, or the rarest would take the two ends.
_PRIOR_ROWS = 5
_MOST_PREDICTORS = 16  # other variables that a category's order is fitted to, which bounds the work


@dataclass(frozen=True)
class NormalScale:
    """One variable's way from bins to normal scores."""

    shares: Floats  # (bins,): each bin's overall chance
    order: Ints  # (bins,): from the lowest score to the highest. Numbers simply ascend

    @cached_property
    def is_discrete(self) -> bool:
        """Whether the variable has categories, few values, or a point mass such as a frequent 0."""
        # Scores are means over bins, so their variance falls short of 1 by that within the bins.
        variance = self.shares @ np.square(self.scores)
        return bool(variance < 1 - _HIDDEN_VARIANCE or (np.diff(self.order) != 1).any())

    @cached_property
    def ends(self) -> Floats:
        """The upper end of each bin's stretch of the normal distribution, in `order`."""
        return normal_quantiles(self.shares[self.order])

    @cached_property
    def scores(self) -> Floats:
        """(bins,): the mean of each bin's stretch."""
        heights = np.exp(-np.square(self.ends) / 2) / np.sqrt(2 * np.pi)
        scores = np.empty(len(self.order))
        scores[self.order] = -np.diff(heights, prepend=0) / self.shares[self.order]
        return scores


def normal_quantiles(shares: Floats) -> Floats:
    """The standard normal quantiles at the running totals of `shares`, along their last axis."""
    totals = shares.cumsum(axis=-1)
    return normal.quantile(totals / totals[..., -1:])


def score_lookup(scales: Sequence[NormalScale]) -> BinLookup:
    """A function from rows of these variables' bins to rows of their scores, with NaN for a gap."""
    return BinLookup.of([scale.scores for scale in scales], np.nan)


def learn_scales(
    bins: Sequence[Bins], counts: Sequence[Ints], rows: Ints, n_variables: int
) -> list[NormalScale]:
    """A scale for each variable's finest bins, in which each number stands alone.

    `bins` are the coarse ones. `counts` and `rows` (rows, variables) are by the finest.

    Categories have no order, so they get the one that correlates best with the other variables.
    Past the first `n_variables`, there may be *auxiliary* ones, which hold a model's prediction. If
    the last of those is ordered, the categories are sorted by its mean alone.
    """
    scales = [_in_given_order(each, own) for each, own in zip(bins, counts, strict=True)]
    is_unordered = [not each.ordered and each.count > 2 for each in bins]
    scores = np.nan_to_num(score_lookup(scales)(rows))
    has_auxiliary = len(bins) > n_variables and not is_unordered[-1]
    for variable in np.flatnonzero(is_unordered).tolist():
        seen, n_bins = rows[:, variable] != GAP, bins[variable].count
        predictors = scores[:, -1:] if has_auxiliary else np.delete(scores, variable, axis=1)
        order = _canonical_order(rows[seen, variable], n_bins, predictors[seen])
        scales[variable] = NormalScale(scales[variable].shares, order)
        scores[seen, variable] = scales[variable].scores[rows[seen, variable]]
    return scales


def _in_given_order(bins: Bins, finest_counts: Ints) -> NormalScale:
    """The scale with the bins in their own order.

    Chances are counted by coarse bin, and a bin of numbers shares its chance among its values.
    """
    counts = np.maximum(np.bincount(bins.bin_of_finest, finest_counts), 0.5)
    shares = counts[bins.bin_of_value] * bins.share_of_value if bins.ordered else counts
    return NormalScale(shares / shares.sum(), np.arange(len(shares)))


def _canonical_order(category: Ints, n_categories: int, predictors: Floats) -> Ints:
    """The categories by their first canonical variate: the scores that `predictors` predict best.

    `category` is (rows,), and `predictors` is (rows, other variables). This is Fisher's
    discriminant.
    """
    from scipy.sparse import coo_array

    if not predictors.size:
        return np.arange(n_categories)
    n_rows, predictors = len(category), predictors - predictors.mean(axis=0)
    indicators = coo_array((np.ones(n_rows), (category, np.arange(n_rows))), (n_categories, n_rows))
    roots = np.sqrt(np.bincount(category, minlength=n_categories) + _PRIOR_ROWS)
    between = indicators @ predictors / roots[:, None]
    best = np.argsort(-np.square(between).sum(axis=0), kind="stable")[:_MOST_PREDICTORS]
    between, predictors = between[:, best], predictors[:, best]

    # The ridge keeps predictors that copy each other from counting their small differences.
    overall = predictors.T @ predictors + 0.05 * n_rows * np.eye(len(best))
    whitened = np.linalg.solve(np.linalg.cholesky(overall), between.T).T
    variate = np.linalg.svd(whitened, full_matrices=False)[0][:, 0]
    variate *= 1 if variate @ between[:, 0] >= 0 else -1  # the sign is the library's choice
    return np.argsort(variate / roots, kind="stable")
