"""What every density offers, and the training set-up that the learned ones share."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hiddenwood.arrays import Floats, Ints
from hiddenwood.density.encoding import Bins
from hiddenwood.density.protocol import Density
from hiddenwood.errors import check_count
from hiddenwood_adapters.densities.columns import Columns
from hiddenwood_adapters.densities.fitted import TableDensity, with_guide
from hiddenwood_adapters.densities.frames import Frame
from hiddenwood_adapters.densities.variables import Variables
from hiddenwood_adapters.randomness import Seed, generator

PILOT_ROWS = 50_000  # that set the bins
_GUIDE_COPIES = 2
_FEWEST_TO_HOLD_OUT, _MOST_TO_TUNE_ON = 30, 10_000


@dataclass(frozen=True)
class Guide:
    """A prediction or a label for each training row, NaN where there is none.

    A density trained with it as one more column, always missing later, spends its capacity on
    what matters for the prediction.
    """

    values: Floats
    is_class: bool


class TableModel(BaseEstimator):
    """A density over a table's columns."""

    _fitted: TableDensity

    def score_samples(self, X: Any) -> Floats:
        """The log-probability of each row's observed values. A number counts as its bin."""
        return self._density_for(X).score_samples(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def complete(self, X: Any, n_draws: int = 1, random_state: Seed = None) -> Any:
        """Each row `n_draws` times in succession, its gaps drawn given its observed values.

        The result has X's own container, columns and dtypes. X is not changed.
        """
        n_draws = check_count("n_draws", n_draws)
        return self._density_for(X).complete(X, n_draws, generator(random_state))

    def _density_for(self, X: Any) -> TableDensity:
        check_is_fitted(self)
        self._fitted.columns.check_width(Frame(X), type(self).__name__)
        return self._fitted

    def _adopt(self, fitted: TableDensity) -> Self:
        self._fitted = fitted
        self.n_features_in_ = len(fitted.columns)
        self.__dict__.pop("feature_names_in_", None)
        if fitted.columns.named and all(isinstance(name, str) for name in fitted.columns.names):
            self.feature_names_in_ = np.array(fitted.columns.names, dtype=object)
        return self

    def _columns_for(self, frame: Frame, columns: Columns) -> Columns:
        """A chance to add categories that the table does not show."""
        return columns

    def _sample(self, n_rows: int, rng: np.random.Generator) -> Ints:
        """The rows that training looks at."""
        return sample_rows(n_rows, PILOT_ROWS, rng)

    def _train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        guide: Guide | None = None,
    ) -> TableDensity:
        """The density of the matrix `values`. Its model keeps the guide's variables, if it has any."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags


class LearnedDensity(TableModel):
    """A density whose parameters come from a table."""

    n_bins: int
    max_rows: int | None
    categorical: Sequence[Hashable] | None
    random_state: Seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a table whose gaps are NaN, None or null. `y` is ignored."""
        frame, rng = Frame(X), generator(self.random_state)
        columns = Columns.of(frame)
        values = columns.read(frame.take(self._sample(frame.n_rows, rng)))
        return self._adopt(self._train(columns, values, rng))

    def _sample(self, n_rows: int, rng: np.random.Generator) -> Ints:
        most = n_rows if self.max_rows is None else check_count("max_rows", self.max_rows)
        return sample_rows(n_rows, most, rng)

    def _train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        guide: Guide | None = None,
    ) -> TableDensity:
        pilot = sample_rows(len(values), PILOT_ROWS, rng)
        variables = self._variables(columns, values[pilot], categorical)
        bins, rows = list(variables.bins), variables.settle(values.copy())
        if guide is not None and (known := guide.values[~np.isnan(guide.values)]).size:
            own = (
                Bins.of_categories(np.unique(known))
                if guide.is_class
                else Bins.of_numbers(known, self.n_bins)
            )
            rows = with_guide(rows, guide.values, [own] * _GUIDE_COPIES)
            bins += [own] * _GUIDE_COPIES
        model = self._learn(bins, Training(rows, rows[pilot], len(variables.bins)), rng)
        return TableDensity(columns, variables, model, empty_columns(values[pilot]))

    def _variables(
        self, columns: Columns, values: Floats, categorical: Collection[int]
    ) -> Variables:
        unordered = {place for place, own in enumerate(columns.categories) if own}
        unordered |= {*categorical, *columns.places(self.categorical)}
        return Variables.of(values, columns.names, unordered, check_count("n_bins", self.n_bins, 2))

    def _learn(
        self, bins: Sequence[Bins], training: "Training", rng: np.random.Generator
    ) -> Density:
        raise NotImplementedError


@dataclass(frozen=True)
class Training:
    """Rows of bins: all of them, and a bounded sample for the steps that need not see all."""

    rows: Ints
    pilot: Ints
    n_variables: int  # guides aside

    def split(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Rows to tune on, and rows held out from them: none, of a tiny table."""
        shuffled = self.pilot[rng.permutation(len(self.pilot))[:_MOST_TO_TUNE_ON]]
        n_held = len(shuffled) // 6 if len(shuffled) >= _FEWEST_TO_HOLD_OUT else 0
        held_out = shuffled[:n_held].copy()
        held_out[:, self.n_variables + 1 :] = -1  # a guide's copies would reward sharpness alone
        return shuffled[n_held:], held_out


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> Ints:
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def empty_columns(values: Floats) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~np.isfinite(values).any(axis=0)).tolist())
