"""From a table's columns to a density's variables, and from its values to their bins.

Each column is a variable, but the columns of a one-hot encoded category form just one. Otherwise a
draw could set two of them to 1. `values` are (rows, columns) of numbers, with NaN for a gap.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.bins import BinLookup, Bins, Ragged
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.lookup import intervals


@dataclass(frozen=True)
class Variables:
    """A *block* is the columns of one one-hot encoded category.

    A block's value is the place of its 1, or its width where all are 0.
    """

    members: Sequence[Sequence[int]]  # each variable's columns
    bins: Sequence[Bins]

    @classmethod
    def of(
        cls,
        values: Floats,
        names: Sequence[object],
        categorical: Mapping[int, Mapping[float, int]],
        n_bins: int,
    ) -> "Variables":
        """`categorical` has the count of each value, for the columns that hold categories."""
        blocks = {block[0]: block for block in _one_hot_blocks(values, names, categorical)}
        in_blocks = {column for block in blocks.values() for column in block}
        members, bins = [], []
        for column, own in enumerate(values.T):
            if column in blocks:
                members.append(blocks[column])
                hot = _hot_places(values[:, blocks[column]])
                bins.append(Bins.of_categories(np.unique(hot[hot >= 0])))
            elif column not in in_blocks:
                members.append([column])
                if seen := categorical.get(column):
                    bins.append(Bins.of_counted_categories(*np.transpose(sorted(seen.items()))))
                else:
                    bins.append(Bins.of_numbers(own, n_bins))
        return cls(members, bins)

    def finest(self) -> "Variables":
        return Variables(self.members, [each.finest() for each in self.bins])

    @cached_property
    def _firsts(self) -> list[int]:
        return [columns[0] for columns in self.members]

    @cached_property
    def blocks(self) -> list[int]:
        """The variables that are one-hot blocks."""
        return [variable for variable, columns in enumerate(self.members) if len(columns) > 1]

    @cached_property
    def _edges(self) -> Ragged:
        return Ragged.of([each.edges for each in self.bins])

    @cached_property
    def coupling(self) -> Coupling:
        """Each column's variable, and the number that the column holds at each of its values."""
        variable, held = {}, {}
        for own, (columns, bins) in enumerate(zip(self.members, self.bins, strict=True)):
            for place, column in enumerate(columns):
                variable[column] = own
                held[column] = bins.values if len(columns) == 1 else bins.values == place
        order = sorted(variable)
        return Coupling(np.array([variable[c] for c in order]), Ragged.of([held[c] for c in order]))

    @cached_property
    def _categories(self) -> tuple[list[int], BinLookup, BinLookup, Ints]:
        """What `settle` needs for the categorical variables.

        That is which they are, lookups of their sorted values and of those values' bins, and each
        one's bin for a value that it does not know.
        """
        chosen = [variable for variable, bins in enumerate(self.bins) if not bins.ordered]
        bins = [self.bins[variable] for variable in chosen]
        return (
            chosen,
            BinLookup.of([np.sort(each.values) for each in bins], np.nan),
            BinLookup.of([each.bin_of_value[np.argsort(each.values)] for each in bins], GAP),
            np.array([each.count - 1 if each.n_rare else GAP for each in bins]),
        )

    def settle(self, values: Floats) -> Ints:
        """Return the rows' bins, (rows, variables). This also changes `values` in place.

        A one-hot block's gaps are filled in where its other cells decide them. Otherwise its bin is
        a gap. A category that the density has not seen joins its rare ones, or else counts as a
        gap.
        """
        own = values[:, self._firsts] if self.blocks else values  # (rows, variables)
        for variable in self.blocks:
            columns, bins = self.members[variable], self.bins[variable]
            block = values[:, columns]
            # Beside a 1, a gap is 0. Beside only 0s, a single gap is 1, unless all may be 0.
            gaps, has_one = np.isnan(block), (block == 1).any(axis=1, keepdims=True)
            needs_a_one = len(columns) not in bins.values  # No row of all 0s was seen in training.
            is_last_left = (gaps.sum(axis=1, keepdims=True) == 1) & needs_a_one
            block = np.where(gaps & (has_one | is_last_left), ~has_one, block)
            values[:, columns], own[:, variable] = block, _hot_places(block)
        found = intervals(own, self._edges)
        chosen, value_at, bin_at, bin_of_unseen = self._categories
        if chosen:
            # For a category, `intervals` finds only the nearest known value, which may be another.
            nearest = found[:, chosen]
            is_known = (nearest == GAP) | (value_at(nearest) == own[:, chosen])
            found[:, chosen] = np.where(is_known, bin_at(nearest), bin_of_unseen)
        return found

    def open_blocks(self, values: Floats) -> Bools:
        """(rows, columns): the cells of one-hot blocks in which some are 0, and the rest gaps."""
        found = np.zeros(values.shape, dtype=bool)
        for variable in self.blocks:
            columns = self.members[variable]
            block = values[:, columns]
            gaps = np.isnan(block)
            is_open = gaps.any(axis=1) & ~gaps.all(axis=1) & ~(block == 1).any(axis=1)
            found[:, columns] = is_open[:, None]
        return found


def _hot_places(block: Floats) -> Floats:
    """(rows,): a block's value. It is NaN for a row with a gap, or one that is not one-hot."""
    n_ones = (block == 1).sum(axis=1)
    valid = (n_ones + (block == 0).sum(axis=1) == block.shape[1]) & (n_ones <= 1)
    return np.where(valid, np.where(n_ones, (block == 1).argmax(axis=1), block.shape[1]), np.nan)


def _one_hot_blocks(
    values: Floats, names: Sequence[object], categorical: Collection[int]
) -> list[list[int]]:
    """Runs of 0/1 columns with exactly one 1 a row; or at most one, if they share a prefix."""
    ones = values == 1
    binary = (ones | (values == 0) | np.isnan(values)).all(axis=0) & ~np.isnan(values).all(axis=0)
    binary[list(categorical)] = False

    def whole_rows(columns: Sequence[int]) -> Ints:
        """The number of 1s in each row that has all these columns."""
        sums = values[:, columns].sum(axis=1)
        counted: Ints = sums[~np.isnan(sums)]
        return counted

    blocks, loose = [], []
    prefixes = [str(name).rpartition("_")[0] if "_" in str(name) else "" for name in names]
    for prefix, run in groupby(np.flatnonzero(binary).tolist(), prefixes.__getitem__):
        columns = list(run)
        exclusive = prefix and len(columns) > 1 and ones[:, columns].sum(axis=1).max() == 1
        if exclusive and len(whole_rows(columns)):
            blocks.append(columns)
        else:
            loose += columns
    # The other columns form a block where a run of them has exactly one 1 in every whole row. The
    # run grows until it does, or until two of its columns are 1 together. With fewer whole rows
    # than columns, that could be chance.
    while loose:
        taken = ones[:, loose[0]].copy()
        for end in range(1, len(loose)):
            if (taken & ones[:, loose[end]]).any():
                break
            taken |= ones[:, loose[end]]
            sums = whole_rows(loose[: end + 1])
            if len(sums) > end and sums.all():
                blocks.append(loose[: end + 1])
                loose = loose[end:]
                break
        loose = loose[1:]
    return blocks
