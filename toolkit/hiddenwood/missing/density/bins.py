"""Bins for a variable, which keep the training values' own distribution inside each bin.

A density models which bin a value is in. Inside a bin, values are as frequent as they were in
training, so any threshold has an exact probability and point masses stay exact. A value's
*position* is its bin's number plus the share of the bin at or below it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from hiddenwood.arrays import Floats, Ints

MAX_VALUES = 8192  # kept for a variable; more are thinned to evenly spaced quantiles


@dataclass(frozen=True)
class Bins:
    values: Floats  # distinct and ascending
    positions: Floats  # of each value; the last in a bin has a whole number
    ordered: bool  # whether neighbouring bins are alike

    @classmethod
    def of_categories(cls, values: Floats) -> "Bins":
        return cls(values, np.arange(1.0, len(values) + 1), ordered=False)

    @classmethod
    def of_numbers(cls, column: Floats, n_bins: int) -> "Bins":
        """Quantile bins, in which a frequent value stands alone. An empty column gets a 0."""
        known = np.sort(column[~np.isnan(column)])
        values, counts = np.unique(known if len(known) else np.zeros(1), return_counts=True)
        if len(values) > MAX_VALUES:
            ranks = (np.arange(MAX_VALUES) + 0.5) * len(known) / MAX_VALUES
            values, counts = np.unique(known[ranks.astype(np.intp)], return_counts=True)
        if len(values) <= n_bins:
            return cls(values, np.arange(1.0, len(values) + 1), ordered=True)
        capped = counts.astype(np.float64)
        for _ in range(4):  # a frequent value fills one bin, and leaves the others to the rest
            capped = np.minimum(counts, capped.sum() / n_bins)
        quantile = ((capped.cumsum() - capped / 2) * n_bins / capped.sum()).astype(np.intp)
        alone = capped < counts
        starts = np.concatenate([[True], (np.diff(quantile) > 0) | alone[1:] | alone[:-1]])
        bins, below = starts.cumsum() - 1, counts.cumsum()
        inside = below - (below - counts)[starts][bins]
        return cls(values, bins + inside / np.bincount(bins, counts)[bins], ordered=True)

    @property
    def count(self) -> int:
        return int(self.positions[-1])

    @cached_property
    def bin_of_value(self) -> Ints:
        return np.ceil(self.positions).astype(np.intp) - 1

    @cached_property
    def share_of_value(self) -> Floats:
        """Each value's share of its bin."""
        return np.diff(self.positions, prepend=0)

    @cached_property
    def edges(self) -> Floats:
        """A value that training never saw joins the bin of the nearest one that it did."""
        last = np.flatnonzero(np.diff(self.bin_of_value))
        below, above = self.values[last], self.values[last + 1]
        halfway = np.where(
            above == np.inf, np.finfo(float).max, below / 2 + np.nan_to_num(above) / 2
        )
        return np.where(halfway < above, halfway, below)


@dataclass(frozen=True)
class Ragged:
    """Arrays of different lengths in one, as compiled loops take them."""

    flat: Floats
    starts: Ints

    @classmethod
    def of(cls, arrays: Sequence[Floats], dtype: type = np.float64) -> "Ragged":
        starts = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
        return cls(np.concatenate([np.empty(0), *arrays]).astype(dtype), starts)

    def __getitem__(self, index: int) -> Floats:
        return self.flat[self.starts[index] : self.starts[index + 1]]

    def __len__(self) -> int:
        return len(self.starts) - 1


def bin_starts(bins: Sequence[Bins]) -> Ints:
    """Where each variable's bins start, when all variables' bins are stacked."""
    return np.cumsum([0, *(each.count for each in bins)], dtype=np.int64)


def smoothed_tables(
    counts: Floats, bins: Sequence[Bins], *, prior: float, bandwidth: float = 1.0
) -> Floats:
    """From counts (all bins, components) to each component's distribution for each variable.

    Counts leak into neighbouring bins, by a kernel of `bandwidth` bins in 32, and `prior` rows'
    worth of the variable's overall distribution is added to every component.
    """
    tables = np.empty(counts.shape)
    for each, start in zip(bins, bin_starts(bins), strict=False):
        own = counts[start : start + each.count].astype(np.float64)
        overall = np.rint(own.sum(axis=1, keepdims=True)) + 0.5  # rows a bin: the same every step
        overall /= overall.sum()
        if each.ordered:
            own = _leak(overall.tobytes(), bandwidth / 32) @ own
        own += prior * overall
        tables[start : start + each.count] = own / own.sum(axis=0)
    return tables


@lru_cache(maxsize=4096)
def _leak(shares: bytes, width: float) -> Floats:
    """A transition between bins that keeps their `shares`. Frequent values hardly leak."""
    overall = np.frombuffer(shares)
    ranks = overall.cumsum() - overall / 2
    nearness = np.exp(-np.abs(ranks[:, None] - ranks) / width)
    totals = nearness @ overall
    moves: Floats = nearness * overall[:, None] / np.maximum(totals[:, None], totals)
    moves[np.diag_indices_from(moves)] += 1 - moves.sum(axis=0)
    return moves
