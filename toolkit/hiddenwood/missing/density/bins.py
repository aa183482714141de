"""A variable's values, and the bins that group them.

The *values* are all that a draw can give: categories, frequent numbers and interpolated quantiles.
A density models which bin a value is in. Inside a bin, values keep their shares from training. A
value's *position* is its bin's number plus the share of the bin at or below it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.quantiles import are_frequent, summarise

# For some variables, which of their `Bins.values` a gap may have. Each has at least one.
Allowed: TypeAlias = Mapping[int, Bools]


@dataclass(frozen=True)
class Bins:
    values: Floats  # distinct and ascending, except that rare categories come last
    positions: Floats  # of each value; the last in a bin has a whole number
    ordered: bool  # whether neighbouring bins are alike
    n_rare: int = 0  # categories that share the last bin, since each is too rare to learn about

    @classmethod
    def of_categories(cls, values: Floats) -> "Bins":
        return cls(values, np.arange(1.0, len(values) + 1), ordered=False)

    @classmethod
    def of_counted_categories(cls, values: Floats, counts: Ints) -> "Bins":
        """A bin for each frequent category, and one for all the others."""
        is_rare = ~are_frequent(counts)
        n_frequent, rare = int((~is_rare).sum()), counts[is_rare]
        positions = np.append(
            np.arange(1.0, n_frequent + 1), n_frequent + rare.cumsum() / rare.sum()
        )
        return cls(np.append(values[~is_rare], values[is_rare]), positions, False, len(rare))

    @classmethod
    def of_numbers(cls, column: Floats, n_bins: int) -> "Bins":
        """Quantile bins, in which a frequent value stands alone. An empty column gets a 0."""
        known = column[~np.isnan(column)]
        values, counts = summarise(known if len(known) else np.zeros(1))
        if len(values) <= n_bins:
            return cls(values, np.arange(1.0, len(values) + 1), ordered=True)
        # A frequent value counts as only one bin's worth of rows, which leaves more bins to the
        # rest. That worth depends on the capping, and a few rounds settle it.
        capped = counts.astype(np.float64)
        for _ in range(4):
            capped = np.minimum(counts, capped.sum() / n_bins)
        middle_ranks = capped.cumsum() - capped / 2
        quantile = (middle_ranks * n_bins / capped.sum()).astype(np.intp)
        alone = capped < counts
        # A value starts a bin if it starts a quantile, or if it or the one before stands alone.
        starts = np.concatenate([[True], (np.diff(quantile) > 0) | alone[1:] | alone[:-1]])
        bins, up_to_value = starts.cumsum() - 1, counts.cumsum()
        below_bin = (up_to_value - counts)[starts]
        inside = up_to_value - below_bin[bins]
        return cls(values, bins + inside / np.bincount(bins, counts)[bins], ordered=True)

    @property
    def count(self) -> int:
        """The number of bins."""
        return int(self.positions[-1])

    def finest(self) -> "Bins":
        """The same values, with each number in a bin of its own."""
        if not self.ordered:
            return self
        return Bins(self.values, np.arange(1.0, len(self.values) + 1), ordered=True)

    def share_allowed(self, is_allowed: Bools) -> Floats:
        """From a mask of the values to the share of each bin that it covers."""
        return np.bincount(self.bin_of_value, self.share_of_value * is_allowed)

    def restricted(self, is_allowed: Bools) -> "Bins":
        """The same values, of which only some have a share of their bin, if it holds any such."""
        bins, allowed = self.bin_of_value, self.share_allowed(is_allowed)
        shares = self.share_of_value * (is_allowed | (allowed[bins] == 0))
        totals = shares.cumsum()
        ends = totals[self.positions % 1 == 0]
        starts = np.append(0, ends[:-1])
        return replace(self, positions=bins + (totals - starts[bins]) / (ends - starts)[bins])

    @property
    def bin_of_finest(self) -> Ints:
        """The bin that holds each bin of `finest`."""
        return self.bin_of_value if self.ordered else np.arange(self.count)

    @cached_property
    def bin_of_value(self) -> Ints:
        # A value without a share may count to the bin before its own, where it changes nothing.
        return np.maximum(np.ceil(self.positions).astype(np.intp) - 1, 0)

    @cached_property
    def share_of_value(self) -> Floats:
        """Each value's share of its bin."""
        return np.diff(self.positions, prepend=0)

    @cached_property
    def edges(self) -> Floats:
        """The thresholds halfway between adjacent bins of numbers, or between sorted categories."""
        values = np.sort(self.values)
        last = np.flatnonzero(np.diff(self.bin_of_value) if self.ordered else np.diff(values))
        below, above = values[last], values[last + 1]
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


@dataclass(frozen=True)
class BinLookup:
    """A number for each bin of each variable. Called on rows of bins, it gives rows of those."""

    entries: Ragged  # for each variable: the number for a gap, and then that for each bin

    @classmethod
    def of(cls, by_bin: Sequence[Floats], for_gap: float, dtype: type = np.float64) -> "BinLookup":
        return cls(Ragged.of([np.append(for_gap, each) for each in by_bin], dtype))

    def __call__(self, rows: Ints) -> Floats:
        return np.asarray(self.entries.flat.take(rows + (self.entries.starts[:-1] - GAP)))


def bin_starts(bins: Sequence[Bins]) -> Ints:
    """Where each variable's bins start, when all variables' bins are stacked."""
    return np.cumsum([0, *(each.count for each in bins)], dtype=np.int64)


def restricted_tables(
    tables: Floats, bins: Sequence[Bins], allowed: Allowed
) -> tuple[list[Bins], Floats, dict[int, Floats]]:
    """Condition tables (all bins, states) on the `allowed` values.

    Returns new bins and tables, and for each such variable the chance of those values by state.
    """
    bins, parts, chances = list(bins), np.split(tables, bin_starts(bins)[1:-1]), {}
    for variable, is_allowed in allowed.items():
        # The floor is far below any rounding, and keeps the tables' logs finite.
        shares = np.maximum(bins[variable].share_allowed(is_allowed), 1e-100)
        chances[variable] = shares @ parts[variable]
        parts[variable] = shares[:, None] * parts[variable] / chances[variable]
        bins[variable] = bins[variable].restricted(is_allowed)
    return bins, np.vstack(parts), chances


def smoothed_tables(
    counts: Floats, bins: Sequence[Bins], *, prior: float, bandwidth: float = 1.0
) -> Floats:
    """From counts (all bins, components) to each component's distribution for each variable.

    Counts leak into neighbouring bins, by a kernel that spans `bandwidth` / 32 of the rows by rank.
    Then `prior` rows' worth of the variable's overall distribution is added to every component.
    """
    tables = np.empty(counts.shape)
    for each, start in zip(bins, bin_starts(bins), strict=False):
        own = counts[start : start + each.count].astype(np.float64)
        # The rows in each bin are the same at every step of EM, so `_leak` can remember its result.
        overall = np.rint(own.sum(axis=1, keepdims=True)) + 0.5
        overall /= overall.sum()
        if each.ordered:
            own = _leak(overall.tobytes(), bandwidth / 32) @ own
        own += prior * overall
        tables[start : start + each.count] = own / own.sum(axis=0)
    return tables


@lru_cache(maxsize=4096)
def _leak(shares: bytes, width: float) -> Floats:
    """(bins, bins): a Markov transition between near bins that keeps their overall `shares`.

    So smoothing never changes a variable's marginal, and a frequent value hardly leaks. The
    moves are those of the Metropolis rule, for a proposal that falls off with the distance in rank.
    """
    overall = np.frombuffer(shares)
    ranks = overall.cumsum() - overall / 2
    nearness = np.exp(-np.abs(ranks[:, None] - ranks) / width)
    totals = nearness @ overall
    moves: Floats = nearness * overall[:, None] / np.maximum(totals[:, None], totals)
    moves[np.diag_indices_from(moves)] += 1 - moves.sum(axis=0)
    return moves
