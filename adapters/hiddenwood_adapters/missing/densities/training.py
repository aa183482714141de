"""From a table's matrix to a density over it: sampling rows, binning, and the guide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import check_count
from hiddenwood.missing.density.encoding import Bins
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.density.tuning import TrainingRows
from hiddenwood_adapters.missing.densities.fitted import TableDensity, with_guide
from hiddenwood_adapters.missing.densities.variables import Variables
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame

PILOT_ROWS = 50_000  # that set the bins of numbers
_GUIDE_COPIES = 2

Learn: TypeAlias = Callable[[Sequence[Bins], TrainingRows, np.random.Generator], Density]


@dataclass(frozen=True)
class Guide:
    """A prediction or a label for each training row, NaN where there is none.

    A density trained with it as one more column, always missing later, spends its capacity on
    what matters for the prediction.
    """

    values: Floats
    is_class: bool

    def bins(self, n_bins: int) -> list[Bins]:
        """The variables that it adds; none, if it has no values."""
        known = self.values[~np.isnan(self.values)]
        if not known.size:
            return []
        if self.is_class:
            return [Bins.of_categories(np.unique(known))] * _GUIDE_COPIES
        return [Bins.of_numbers(known, n_bins)] * _GUIDE_COPIES


class Trainer(ABC):
    """The steps of fitting a density, which `expect` interleaves with its own."""

    def columns_for(self, frame: Frame, columns: Columns) -> Columns:
        """A chance to add categories that the table does not show."""
        return columns

    def sample(self, n_rows: int, rng: np.random.Generator) -> Ints:
        """The rows that training looks at."""
        return sample_rows(n_rows, PILOT_ROWS, rng)

    @abstractmethod
    def train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        guide: Guide | None = None,
    ) -> TableDensity:
        """The density of the matrix `values`. It keeps the guide's variables, if it has any."""

    def fit(
        self, frame: Frame, rng: np.random.Generator, guide: Guide | None = None
    ) -> TableDensity:
        """All the steps. `guide` covers every row of the frame."""
        columns = self.columns_for(frame, Columns.of(frame))
        chosen = self.sample(frame.n_rows, rng)
        sampled = guide and Guide(guide.values[chosen], guide.is_class)
        return self.train(columns, columns.read(frame.take(chosen)), rng, guide=sampled)


@dataclass(frozen=True)
class BinningTrainer(Trainer):
    """Puts each column in bins, and leaves the model of those bins to `learn`."""

    learn: Learn
    n_bins: int
    categorical: Sequence[Hashable] | None
    max_rows: int | None

    def __post_init__(self) -> None:
        check_count("n_bins", self.n_bins, least=2)
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Ints:
        return sample_rows(n_rows, self.max_rows or n_rows, rng)

    def unordered(self, columns: Columns) -> set[int]:
        """The columns whose values are categories."""
        declared = {place for place, own in enumerate(columns.categories) if own}
        return declared | set(columns.places(self.categorical))

    def train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        guide: Guide | None = None,
    ) -> TableDensity:
        pilot = sample_rows(len(values), PILOT_ROWS, rng)
        seen = categories_seen(values, {*self.unordered(columns), *categorical})
        variables = Variables.of(values[pilot], columns.names, seen, self.n_bins)
        bins, rows = list(variables.bins), variables.settle(values.copy())
        if guide is not None and (guides := guide.bins(self.n_bins)):
            rows, bins = with_guide(rows, guide.values, guides), bins + guides
        binned = self.learn(bins, TrainingRows(rows, rows[pilot], len(variables.bins)), rng)
        return TableDensity(columns, variables, binned, empty_columns(values[pilot]))


def categories_seen(values: Floats, columns: Collection[int]) -> dict[int, Floats]:
    """The distinct values of some columns. A pilot sample would miss the rare ones."""
    return {column: np.unique(values[np.isfinite(values[:, column]), column]) for column in columns}


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> Ints:
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def empty_columns(values: Floats) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~np.isfinite(values).any(axis=0)).tolist())
