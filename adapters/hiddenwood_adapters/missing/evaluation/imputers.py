"""The usual ways to fill gaps, as peers of expected prediction. Each is fitted on first use."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import nan_euclidean_distances

from hiddenwood.arrays import Floats, batches
from hiddenwood_adapters.missing.evaluation.dataset import as_codes

with warnings.catch_warnings(action="ignore"):  # scikit-learn 1.10 calls the first line needless
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

_DONORS = 25


class Imputers:
    """Imputers see standardised columns, with categories as codes that are rounded afterwards."""

    def __init__(self, train: pd.DataFrame) -> None:
        self._dtypes, self._codes = train.dtypes, as_codes(train)
        finite = pd.DataFrame(self._codes).replace([np.inf, -np.inf], np.nan)
        self._mean = finite.mean().fillna(0).to_numpy()
        self._scale = finite.std().replace(0, 1).fillna(1).to_numpy()
        self._train = self._scaled(train)
        is_category = (train.dtypes == "category").to_numpy()
        commonest = finite.mode().reindex([0]).to_numpy()[0]
        self._typical = np.nan_to_num(np.where(is_category, commonest, finite.median()))

    def median(self, X: pd.DataFrame) -> pd.DataFrame:
        """The median, or the commonest category."""
        return self.filled(X, self._typical)

    def knn(self, X: pd.DataFrame) -> pd.DataFrame:
        return self._through(self._knn, X)

    def iterative_linear(self, X: pd.DataFrame) -> pd.DataFrame:
        return self._through(self._linear, X)

    def iterative_forest(self, X: pd.DataFrame) -> pd.DataFrame:
        return self._through(self._forest, X)

    def hot_deck(self, X: pd.DataFrame, predict: Callable[[pd.DataFrame], Floats]) -> Floats:
        """The mean prediction with the gaps filled from each of the nearest training rows."""
        scaled, n_donors = self._scaled(X), min(_DONORS, len(self._train))
        nearest = []
        for part in batches(len(X), 1000):
            distances = np.nan_to_num(
                nan_euclidean_distances(scaled[part], self._train), nan=np.inf
            )
            nearest.append(np.argpartition(distances, n_donors - 1, axis=1)[:, :n_donors])
        donors = np.where(np.isnan(self._codes), self._typical, self._codes)[
            np.concatenate(nearest).ravel()
        ]
        predicted = predict(self.filled(X.iloc[np.repeat(np.arange(len(X)), n_donors)], donors))
        return np.asarray(
            predicted.reshape(len(X), n_donors, *predicted.shape[1:]).mean(axis=1, dtype=float)
        )

    @cached_property
    def _knn(self) -> Any:
        return KNNImputer(keep_empty_features=True).fit(self._train)

    @cached_property
    def _linear(self) -> Any:
        return self._iterative(None, max_iter=5)

    @cached_property
    def _forest(self) -> Any:
        trees = ExtraTreesRegressor(10, min_samples_leaf=5, max_features=0.5, random_state=0)
        return self._iterative(trees, max_iter=3)

    def _iterative(self, estimator: Any, max_iter: int) -> Any:
        # With tol=0: on whole training rows it would otherwise stop after a single round.
        imputer = IterativeImputer(
            estimator, max_iter=max_iter, tol=0, keep_empty_features=True, random_state=0
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            with sklearn.config_context(transform_output="default"):
                return imputer.fit(self._train)

    def _scaled(self, X: pd.DataFrame) -> Floats:
        return np.asarray(np.clip((as_codes(X) - self._mean) / self._scale, -1e6, 1e6))

    def _through(self, imputer: Any, X: pd.DataFrame) -> pd.DataFrame:
        with sklearn.config_context(transform_output="default"):
            guesses = imputer.transform(self._scaled(X))
        return self.filled(X, guesses * self._scale + self._mean)

    def filled(self, X: pd.DataFrame, guesses: Floats) -> pd.DataFrame:
        """X with its gaps taken from `guesses`, in which a category is its number."""
        codes, columns = as_codes(X), {}
        filled = np.where(np.isnan(codes), guesses, codes)
        for place, (name, dtype) in enumerate(self._dtypes.items()):
            column = filled[:, place]
            if dtype == "category":
                # A model may refuse a category that training does not show, so none is guessed.
                shown = np.unique(np.nan_to_num(self._codes[:, place], nan=self._typical[place]))
                nearest = shown[np.searchsorted(shown[:-1] / 2 + shown[1:] / 2, column)]
                places = np.where(np.isnan(codes[:, place]), nearest, column).astype(int)
                column = pd.Categorical.from_codes(places, dtype=dtype)
            columns[name] = column
        return pd.DataFrame(columns)
