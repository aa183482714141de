"""What the learned densities share: from a table's matrix to rows of bins."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import check_count
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.density.tuning import TrainingRows
from hiddenwood_adapters.missing.densities.base import (
    PILOT_ROWS,
    Auxiliary,
    DensityEstimator,
    sample_rows,
)
from hiddenwood_adapters.missing.densities.fitted import TableDensity, with_auxiliary
from hiddenwood_adapters.missing.densities.variables import Variables
from hiddenwood_adapters.missing.frames.columns import Columns


class BinningEstimator(DensityEstimator):
    """Puts each column in bins, and leaves the model of those bins to `_learn`."""

    n_bins: int
    categorical: Sequence[Hashable] | None
    max_rows: int | None

    def _learn(
        self, bins: Sequence[Bins], training: TrainingRows, rng: np.random.Generator
    ) -> Density:
        raise NotImplementedError

    def _sample_rows(self, n_rows: int, rng: np.random.Generator) -> Ints:
        most = n_rows if self.max_rows is None else check_count("max_rows", self.max_rows)
        return sample_rows(n_rows, most, rng)

    def _variables(
        self, columns: Columns, values: Floats, pilot: Ints, categorical: Collection[int] = ()
    ) -> Variables:
        n_bins = check_count("n_bins", self.n_bins, least=2)
        seen = categories_seen(values, {*unordered(columns, self.categorical), *categorical})
        return Variables.of(values[pilot], columns.names, seen, n_bins)

    def _train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        auxiliary: Auxiliary | None = None,
    ) -> TableDensity:
        pilot = sample_rows(len(values), PILOT_ROWS, rng)
        variables = self._variables(columns, values, pilot, categorical)
        bins, rows = list(variables.bins), variables.settle(values.copy())
        if auxiliary is not None and (added := auxiliary.bins(self.n_bins)):
            rows, bins = with_auxiliary(rows, auxiliary.values, added), bins + added
        binned = self._learn(bins, TrainingRows(rows, rows[pilot], len(variables.bins)), rng)
        return TableDensity(columns, variables, binned, empty_columns(values[pilot]))


def unordered(columns: Columns, named: Sequence[Hashable] | None) -> set[int]:
    """The columns whose values are categories: by their type, or because they were `named`."""
    declared = {place for place, own in enumerate(columns.categories) if own}
    return declared | set(columns.places(named))


def categories_seen(values: Floats, columns: Collection[int]) -> dict[int, Floats]:
    """The distinct values of some columns. A pilot sample would miss the rare ones."""
    return {column: np.unique(values[~np.isnan(values[:, column]), column]) for column in columns}


def empty_columns(values: Floats) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.isnan(values).all(axis=0)).tolist())
