"""A column's distribution, summarised so that it does not give single training values away.

Frequent values are kept as they are. The others are replaced by interpolated quantiles, which pass
through the rounded means of small groups of neighbouring values.
"""

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints

# Five is the usual smallest group that statistical offices publish.
SMALLEST_GROUP = 5
# A table of ten rows or fewer has nothing but its values to learn from, so it keeps them.
_FREQUENT_SHARE = 0.1
# With this many quantiles, the chance of lying below any threshold is off by 0.003 at most.
_MOST_QUANTILES = 512
_MOST_KEPT = 256  # frequent values, in a column that has many distinct ones
# The outermost groups are smaller, or one outlier would spread over its neighbours.
_TAIL_GROUPS = np.array([0, 1, 2, 3, 5])


def are_frequent(counts: Ints) -> Bools:
    """Which values so many rows share that they say nothing about any one row."""
    return np.asarray((counts >= SMALLEST_GROUP) | (counts >= _FREQUENT_SHARE * counts.sum()))


def summarise(known: Floats) -> tuple[Floats, Ints]:
    """Distinct, ascending values that stand for `known`, and the number of rows of each.

    >>> [each.tolist() for each in summarise(np.array([0.0] * 99 + [1234.56]))]
    [[0.0, 1200.0], [99, 1]]
    """
    distinct, counts = np.unique(known, return_counts=True)
    is_kept = are_frequent(counts)
    if len(distinct) > _MOST_KEPT // 4:  # an id that is repeated a few times is still an id
        is_kept &= counts * _MOST_KEPT >= len(known)
    is_kept |= np.isinf(distinct)
    if is_kept.all():
        return distinct, counts

    rare = np.repeat(distinct[~is_kept], counts[~is_kept])
    finite = distinct[np.isfinite(distinct)]
    ends = _quantile_ends(len(rare))
    quantiles = np.interp((ends[:-1] + ends[1:]) / 2, *_group_means(rare, finite))
    if (finite % 1 == 0).all():
        quantiles = np.round(quantiles)
    values, place = np.unique(np.append(distinct[is_kept], quantiles), return_inverse=True)
    rows = np.append(counts[is_kept], np.diff(ends))
    return values, np.bincount(place, rows).astype(np.intp)


def _quantile_ends(n_rows: int) -> Ints:
    """The ranks between quantiles. They are evenly spaced in normal scores: finer in the tails."""
    from scipy.special import ndtr, ndtri

    reach = -ndtri(0.5 / n_rows)
    shares = ndtr(np.linspace(-reach, reach, _MOST_QUANTILES - 1))
    return np.unique([0, *np.round(shares * n_rows).astype(np.intp), n_rows])


def _group_means(rare: Floats, distinct: Floats) -> tuple[Floats, Floats]:
    """The middle rank and the rounded mean of each group of the sorted values `rare`.

    `distinct` has all the column's values. The means stay within their range.
    """
    n_rows = len(rare)
    middle = np.arange(0, n_rows - SMALLEST_GROUP, SMALLEST_GROUP)
    ends = np.concatenate([_TAIL_GROUPS, middle, n_rows - _TAIL_GROUPS])
    ends = np.unique(ends.clip(0, n_rows))
    sizes = np.diff(ends)
    means = np.add.reduceat(rare / np.repeat(sizes, sizes), ends[:-1])

    scales = _rounding_scales(means, distinct)
    rounded = np.round(means * scales) / scales
    lowest = np.ceil(distinct[0] * scales[0]) / scales[0]
    highest = np.floor(distinct[-1] * scales[-1]) / scales[-1]
    return ends[:-1] + sizes / 2, np.sort(rounded.clip(lowest, highest))


def _rounding_scales(points: Floats, distinct: Floats) -> Floats:
    """For each point, 10 to the power of the decimals that it keeps.

    The last digit kept is at most a tenth of the distance to a near neighbour. So rounding removes
    the digits that tell one value from the next, and leaves the shape of the distribution.
    """
    nth = int(np.clip(len(distinct) // 4, 1, SMALLEST_GROUP))
    padded = np.pad(distinct / 10, nth + 1, constant_values=np.inf)
    around = np.searchsorted(distinct, points)[:, None] + np.arange(2 * nth + 2)
    distances = np.sort(np.abs(padded[around] - points[:, None] / 10), axis=1)
    decimals = -np.floor(np.log10(distances[:, nth].clip(1e-300, 1e300)))
    return np.asarray(10.0**decimals)
