"""What `Mixture` and `Circuit` share: from a table's matrix to the rows of bins that they learn."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import check_count
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.protocol import Learned
from hiddenwood.missing.density.training import TrainingRows
from hiddenwood.missing.density.variables import Variables
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters.missing.densities.base import PILOT_ROWS, TrainingMatrix
from hiddenwood_adapters.missing.densities.fitted import TableDensity, with_auxiliary
from hiddenwood_adapters.missing.frames.columns import Columns

# The *auxiliary* variable holds the model's prediction during training, which spends the density's
# components on what matters to that model. It is repeated so many times. On the benchmark's tables,
# one copy gives uncorrelated components 0.3% more error.
_AUXILIARY_COPIES = 2


class BinOptions(Protocol):
    """The options that `Mixture` and `Circuit` share."""

    n_bins: int
    categorical: Sequence[Hashable] | None
    max_rows: int | None


@dataclass(frozen=True)
class BinnedTable:
    """A training table as a density learns from it."""

    columns: Columns
    variables: Variables  # with their coarse bins
    training: TrainingRows
    empty: tuple[int, ...]  # the columns that have no value

    @classmethod
    def of(
        cls,
        options: BinOptions,
        matrix: TrainingMatrix,
        rng: np.random.Generator,
        seen: dict[int, Counter[float]] | None = None,
    ) -> "BinnedTable":
        """`seen` has the `categories_seen` in the whole table, if the matrix is only a sample."""
        columns, values, coded, auxiliary = matrix
        n_bins = check_count("n_bins", options.n_bins, least=2)
        pilot = sample_rows(len(values), PILOT_ROWS, rng)
        seen = seen or categories_seen(values, {*categorical_columns(options, columns), *coded})
        variables = Variables.of(values[pilot], columns.names, seen, n_bins)
        bins, rows = list(variables.bins), variables.finest().settle(values.copy())
        if auxiliary and not np.isnan(auxiliary.values).all():
            known = auxiliary.values[~np.isnan(auxiliary.values)]
            added = (
                Bins.of_categories(np.unique(known))
                if auxiliary.is_class
                else Bins.of_numbers(known, n_bins)
            )
            bins += [added] * _AUXILIARY_COPIES
            rows = with_auxiliary(rows, auxiliary.values, [added.finest()] * _AUXILIARY_COPIES)
        training = TrainingRows(bins, len(variables.bins), rows, rows[pilot])
        if auxiliary and (model := auxiliary.model):
            training = replace(training, model=lambda at: model(variables.coupling.columns_at(at)))
        return cls(columns, variables, training, empty_columns(values[pilot]))

    def with_density(self, learned: Learned) -> TableDensity:
        """The finished density. It has the bins that it was learned in, coarse or finest."""
        variables = replace(self.variables, bins=learned.density.bins)
        joint = learned.joint if len(self.training.bins) > len(variables.bins) else None
        return TableDensity(self.columns, variables, learned.density, self.empty, joint)


def categorical_columns(options: BinOptions, columns: Columns) -> set[int]:
    """The columns whose values are categories: by their type, or because the user named them."""
    declared = {place for place, own in enumerate(columns.categories) if own}
    return declared | set(columns.indices_of(options.categorical))


def categories_seen(values: Floats, columns: Collection[int]) -> dict[int, Counter[float]]:
    """How often each value of some columns occurs. A pilot sample would miss the rare ones."""
    known = {column: values[~np.isnan(values[:, column]), column] for column in columns}
    return {column: Counter(own.tolist()) for column, own in known.items()}


def empty_columns(values: Floats) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.isnan(values).all(axis=0)).tolist())
