"""Rows whose one-hot blocks are partly known, as weighted cases in which those blocks are whole.

A known 0 rules its category out. Each category that is left makes a case, whose weight is its
chance given the rest of the row. Several such blocks multiply the cases. Past `MOST_CASES`, a row's
cases are thinned by stratified resampling, as the particles of a particle filter are.
"""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.density.variables import Variables

MOST_CASES = 256  # of one row, which bounds its time
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Cases:
    row: Ints  # (cases,), ascending: the row that each case comes from
    values: Floats  # (cases, columns)
    weights: Floats  # (cases,): a row's add up to 1
    log_likelihood: Floats  # (rows,): of all that is known of each row

    def mean(self, by_case: Floats) -> Floats:
        """From (cases, outputs) to (rows, outputs)."""
        starts = np.flatnonzero(np.diff(self.row, prepend=-1))
        return np.asarray(np.add.reduceat(self.weights[:, None] * by_case, starts))

    def draw(self, uniforms: Floats) -> Ints:
        """A case for each of the uniform numbers (rows, draws), by its weight."""
        rows = np.arange(len(uniforms))[:, None]
        drawn = np.searchsorted(self.weights.cumsum(), rows + uniforms)
        first, end = (np.searchsorted(self.row, rows, side) for side in ("left", "right"))
        return np.asarray(np.clip(drawn, first, end - 1))


def cases_of(variables: Variables, density: Density, values: Floats, is_open: Bools) -> Cases:
    """`is_open` (rows, columns) marks the blocks to make cases of."""
    row, values = np.arange(len(values)), values.copy()
    weights = np.ones(len(values))
    total = of_case = density.log_likelihood(variables.settle(values))
    for variable in variables.blocks:
        columns, categories = variables.members[variable], variables.bins[variable].values
        if not (is_split := is_open[row, columns[0]]).any():
            continue
        parent, category = _children(values[:, columns], categories, is_split)
        row, values = row[parent], values[parent]
        one_hot = category[:, None] == np.arange(len(columns))
        is_filled = np.isnan(values[:, columns]) & is_split[parent, None]
        values[:, columns] = np.where(is_filled, one_hot, values[:, columns])

        # A case's weight grows by the chance of its category, given all that its parent knew.
        of_parent, of_case = of_case[parent], density.log_likelihood(variables.settle(values))
        with np.errstate(invalid="ignore"):  # a network may call both impossible
            chance = np.exp(np.nan_to_num(of_case - of_parent).clip(-600, 0))
        weights = weights[parent] * chance
        by_row = np.bincount(row, weights)
        total, weights = total + np.log(by_row), _thinned(row, weights / by_row[row])
        left = weights > 0
        row, values, weights, of_case = row[left], values[left], weights[left], of_case[left]
    return Cases(row, values, weights, total)


def _children(block: Floats, categories: Floats, is_split: Bools) -> tuple[Ints, Ints]:
    """For each new case, the old one that it comes from, and its category.

    A case that is not split, or whose known cells rule out every category, has one child with GAP.
    """
    # The category after the block's last column is the one that has no column of its own.
    is_possible = np.column_stack([np.isnan(block), np.ones(len(block), dtype=bool)])
    is_possible = is_possible[:, categories.astype(np.intp)] & is_split[:, None]
    parent, place = np.nonzero(np.column_stack([is_possible, ~is_possible.any(axis=1)]))
    return parent, np.append(categories, GAP)[place]


def _thinned(row: Ints, weights: Floats) -> Floats:
    """New weights (cases,), of which at most `MOST_CASES` in each row are not 0.

    A row's weights are laid end to end from 0 to 1, and one point is put in each of `MOST_CASES`
    equal strata. A case's new weight is its share of the points.
    """

    def n_points_below(shares: Floats) -> Floats:
        stratum, inside = np.divmod(shares * MOST_CASES, 1)
        # The same place in every stratum would pick the same category of every parent.
        return np.asarray(stratum + (inside > (stratum + 1) * _GOLDEN_RATIO % 1))

    above = weights.cumsum() - row
    n_kept = n_points_below(above) - n_points_below(above - weights)
    return np.where(np.bincount(row)[row] > MOST_CASES, n_kept / MOST_CASES, weights)
