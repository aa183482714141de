"""What every density offers its users, and the steps of fitting one."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import check_count
from hiddenwood.missing.density.bins import Bins
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.randomness import Seed, generator

PILOT_ROWS = 50_000  # that set the bins of numbers
_AUXILIARY_COPIES = 2


@dataclass(frozen=True)
class Auxiliary:
    """A prediction or a label for each training row, NaN where there is none.

    A density trained with it as one more column, always missing later, spends its capacity on
    what matters for the prediction.
    """

    values: Floats
    is_class: bool
    # The model itself, on rows of the matrix. It judges densities, and gives NaN where it cannot.
    predict: Callable[[Floats], Floats] | None = None

    def bins(self, n_bins: int) -> list[Bins]:
        """The variables that it adds; none, if it has no values."""
        known = self.values[~np.isnan(self.values)]
        if not known.size:
            return []
        if self.is_class:
            return [Bins.of_categories(np.unique(known))] * _AUXILIARY_COPIES
        return [Bins.of_numbers(known, n_bins)] * _AUXILIARY_COPIES


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> Ints:
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


class DensityEstimator(BaseEstimator):
    """A density over a table's columns. Fitting leaves plain arrays in `fitted_`."""

    fitted_: TableDensity

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn from a table whose gaps are NaN, None or null. `y` is ignored."""
        rng = generator(getattr(self, "random_state", None))
        check_no_totals(frame := Frame(X))
        return self._keep(self._fit_frame(frame, rng))

    def score_samples(self, X: Table) -> Floats:
        """The log-probability of each row's observed values.

        A number counts as its bin, and an unseen category as its column's rarest.
        """
        return self._density_for(X).score_samples(X)

    def score(self, X: Table, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def complete(self, X: Table, n_draws: int = 1, *, random_state: Seed = None) -> Any:
        """Each row `n_draws` times in succession, its gaps drawn given its observed values.

        The result has X's own container, columns and dtypes. X is not changed.
        """
        n_draws = check_count("n_draws", n_draws)
        return self._density_for(X).complete(X, n_draws, generator(random_state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags

    def _density_for(self, X: Table) -> TableDensity:
        check_is_fitted(self)
        columns = self.fitted_.columns
        columns.check_width(columns.frame(X), type(self).__name__)
        return self.fitted_

    def _keep(self, fitted: TableDensity) -> Self:
        inputs = fitted.columns.inputs
        self.fitted_, self.n_features_in_ = fitted, len(inputs)
        self.__dict__.pop("feature_names_in_", None)
        if fitted.columns.named and all(isinstance(name, str) for name in inputs):
            self.feature_names_in_ = np.array(inputs, dtype=object)
        return self

    # The steps of a fit. `expect` and the estimators interleave them with their own.

    def _fitted_copy(self, fitted: TableDensity) -> Self:
        return type(self)(**self.get_params(deep=False))._keep(fitted)

    def _fit_frame(
        self,
        frame: Frame,
        rng: np.random.Generator,
        auxiliary: Auxiliary | None = None,
        unused: Collection[int] = (),
    ) -> TableDensity:
        """All the steps. `auxiliary` covers every row of the frame."""
        columns = self._widen_columns(frame, Columns.of(frame, unused=unused))
        chosen = self._sample_rows(frame.n_rows, rng)
        sampled = auxiliary and Auxiliary(auxiliary.values[chosen], auxiliary.is_class)
        return self._train(columns, columns.read(frame.take(chosen)), rng, auxiliary=sampled)

    def _leave_out(self, names: Iterable[Hashable]) -> None:
        """Told of the columns that a table has, and the density will not get."""

    def _widen_columns(self, frame: Frame, columns: Columns) -> Columns:
        """A chance to add categories that the table does not show."""
        return columns

    def _sample_rows(self, n_rows: int, rng: np.random.Generator) -> Ints:
        return sample_rows(n_rows, PILOT_ROWS, rng)

    def _train(
        self,
        columns: Columns,
        values: Floats,
        rng: np.random.Generator,
        categorical: Collection[int] = (),
        auxiliary: Auxiliary | None = None,
    ) -> TableDensity:
        """The density of the matrix `values`, and of the auxiliary variables if it takes any."""
        raise NotImplementedError
