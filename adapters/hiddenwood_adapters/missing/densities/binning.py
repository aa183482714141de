"""What the learned densities share: from a table's matrix to rows of bins."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import check_count
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.protocol import Learned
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
    ) -> Learned:
        """`training` holds rows of the finest bins, which `bins` group."""
        raise NotImplementedError

    def _sample_rows(self, n_rows: int, rng: np.random.Generator) -> Ints:
        most = n_rows if self.max_rows is None else check_count("max_rows", self.max_rows)
        return sample_rows(n_rows, most, rng)

    def _train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        auxiliary: Auxiliary | None = None,
    ) -> TableDensity:
        table = Binned.of(self, columns, values, rng, categorical, auxiliary)
        return table.with_density(self._learn(table.bins, table.training, rng))


@dataclass(frozen=True)
class Binned:
    """A training table as a density learns from it."""

    columns: Columns
    variables: Variables
    bins: Sequence[Bins]  # those of the variables, and then of any auxiliary ones
    training: TrainingRows  # in the finest bins
    empty: tuple[int, ...]

    @classmethod
    def of(
        cls,
        options: BinningEstimator,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        auxiliary: Auxiliary | None = None,
    ) -> "Binned":
        pilot = sample_rows(len(values), PILOT_ROWS, rng)
        n_bins = check_count("n_bins", options.n_bins, least=2)
        seen = categories_seen(values, {*unordered(columns, options.categorical), *categorical})
        variables = Variables.of(values[pilot], columns.names, seen, n_bins)
        bins, rows = list(variables.bins), variables.finest().settle(values.copy())
        if auxiliary is not None and (added := auxiliary.bins(n_bins)):
            rows = with_auxiliary(rows, auxiliary.values, [each.finest() for each in added])
            bins += added
        empty, predict = empty_columns(values[pilot]), None
        if auxiliary is not None and auxiliary.predict is not None:
            predict = partial(_predict_at, auxiliary.predict, variables, empty)
        training = TrainingRows(rows, rows[pilot], len(variables.bins), predict=predict)
        return cls(columns, variables, bins, training, empty)

    def with_density(self, learned: Learned) -> TableDensity:
        variables = replace(self.variables, bins=learned.density.bins)
        guided = learned.guided if len(self.bins) > len(variables.bins) else None
        return TableDensity(self.columns, variables, learned.density, self.empty, guided)


def _predict_at(
    predict: Callable[[Floats], Floats], variables: Variables, empty: Sequence[int], places: Ints
) -> Floats:
    """For rows of places in each variable's values."""
    pairs = zip(*variables.by_column(), strict=True)
    values = np.column_stack([held[places[:, variable]] for variable, held in pairs])
    values[:, empty] = np.nan
    return predict(values)


def unordered(columns: Columns, named: Sequence[Hashable] | None) -> set[int]:
    """The columns whose values are categories: by their type, or because they were `named`."""
    declared = {place for place, own in enumerate(columns.categories) if own}
    return declared | set(columns.places(named))


def categories_seen(values: Floats, columns: Collection[int]) -> dict[int, Counter[float]]:
    """How often each value of some columns occurs. A pilot sample would miss the rare ones."""
    known = {column: values[~np.isnan(values[:, column]), column] for column in columns}
    return {column: Counter(own.tolist()) for column, own in known.items()}


def empty_columns(values: Floats) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.isnan(values).all(axis=0)).tolist())
