"""What every density offers its users."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hiddenwood.arrays import Floats
from hiddenwood.errors import check_count
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.densities.training import Trainer
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.randomness import Seed, generator


class DensityEstimator(BaseEstimator):
    """A density over a table's columns. A subclass holds options, and makes a trainer of them."""

    _fitted: TableDensity

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a table whose gaps are NaN, None or null. `y` is ignored."""
        rng = generator(getattr(self, "random_state", None))
        return self._adopt(self._trainer().fit(Frame(X), rng))

    def score_samples(self, X: Any) -> Floats:
        """The log-probability of each row's observed values. A number counts as its bin."""
        return self._density_for(X).score_samples(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def complete(self, X: Any, n_draws: int = 1, *, random_state: Seed = None) -> Any:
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

    def _trainer(self) -> Trainer:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags


def trainer_of(density: DensityEstimator) -> Trainer:
    return density._trainer()


def fitted_of(density: DensityEstimator) -> TableDensity | None:
    return getattr(density, "_fitted", None)


def holding(density: DensityEstimator, fitted: TableDensity) -> DensityEstimator:
    """A new density with the options of `density`, fitted as `fitted` is."""
    return type(density)(**density.get_params(deep=False))._adopt(fitted)
