"""What every density offers its users, and the one method that a new density must write."""

import copy
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hiddenwood.arrays import Floats
from hiddenwood.errors import check_count
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, loaded
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.randomness import Seed, generator

# The *pilot* is a sample of the rows, for the steps that need not see all, such as setting the
# bins. This many give each of 512 quantiles 100 rows. It is also the default of `max_rows`.
PILOT_ROWS = 50_000


class Auxiliary(NamedTuple):
    """A prediction or a label for each training row, NaN where there is none.

    A density that is trained with it as one more column, which is always missing later, spends its
    capacity on what matters for the prediction.
    """

    values: Floats  # (rows,)
    is_class: bool
    # If the values are a model's predictions: that model, from rows of the matrix to its outputs.
    model: Callable[[Floats], Floats] | None = None


class TrainingMatrix(NamedTuple):
    """What a density learns from."""

    columns: Columns
    values: Floats  # (rows, columns), as `columns` encodes them
    coded: Collection[int] = ()  # numeric columns whose numbers a model takes for categories
    auxiliary: Auxiliary | None = None


class DensityEstimator(BaseEstimator):
    """A density over a table's columns. Fitting leaves plain arrays in `fitted_`."""

    fitted_: TableDensity
    max_rows: int | None = PILOT_ROWS
    random_state: Seed = 0

    def fit(self, X: TableOrFile, y: Any = None) -> Self:
        """Learn from a table whose missing values are NaN, None or null. `y` is ignored."""
        rng = generator(self.random_state)
        with loaded(X) as table:
            frame = Frame(table)
            check_no_totals(frame)
            self.fitted_ = self.fit_matrix(sampled_matrix(self, frame, rng), rng)
        return self

    def fit_matrix(self, matrix: TrainingMatrix, rng: np.random.Generator) -> TableDensity:
        """The fitted arrays. The estimator itself is not changed.

        :meta private:
        """
        raise NotImplementedError

    def with_own_categories(self, columns: Columns, frame: Frame) -> Columns:
        """The columns of a table, with any categories that the density knows and the table lacks.

        :meta private:
        """
        return columns

    def score_samples(self, X: TableOrFile) -> Floats:
        """Return the log-probability of each row's observed values.

        A number gets the probability of its bin, and an unseen category that of its column's
        rarest.
        """
        with self._loaded(X) as table:
            return self.density_for(table).score_samples(table)

    def score(self, X: TableOrFile, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def complete(self, X: TableOrFile, n_draws: int = 1, *, random_state: Seed = 0) -> Any:
        """Impute X `n_draws` times, by drawing the missing values given the observed ones.

        The result has each row `n_draws` times in succession, in X's own container, columns and
        dtypes. X is not changed. The draws are the same on every call, unless `random_state`
        differs or is None.
        """
        n_draws = check_count("n_draws", n_draws)
        with self._loaded(X) as table:
            return self.density_for(table).complete(table, n_draws, generator(random_state))

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(self.fitted_.columns.inputs)

    @property
    def feature_names_in_(self) -> Any:
        """The training table's column names, if it had any."""
        return self.fitted_.columns.feature_names()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags

    def density_for(self, table: Any) -> TableDensity:
        """The fitted arrays with which to score or complete a table.

        :meta private:
        """
        check_is_fitted(self)
        return self.fitted_

    def _loaded(self, X: TableOrFile) -> Any:
        return loaded(X, self.fitted_.columns.states if hasattr(self, "fitted_") else None)


def with_fit(density: DensityEstimator, fitted: TableDensity) -> DensityEstimator:
    """A copy of the estimator, with these arrays as its fit."""
    twin = copy.copy(density)
    twin.fitted_ = fitted
    return twin


def sampled_matrix(
    density: DensityEstimator,
    frame: Frame,
    rng: np.random.Generator,
    auxiliary: Auxiliary | None = None,
    unused: Collection[int] = (),
) -> TrainingMatrix:
    """As many of a table's rows as the density takes. `auxiliary` covers all rows of the table."""
    columns = density.with_own_categories(Columns.of(frame, unused=unused), frame)
    chosen = sample_rows(frame.n_rows, density.max_rows, rng)
    auxiliary = auxiliary and Auxiliary(auxiliary.values[chosen], auxiliary.is_class)
    return TrainingMatrix(columns, columns.read(frame.take(chosen)), auxiliary=auxiliary)
