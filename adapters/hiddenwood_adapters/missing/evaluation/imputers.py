"""The usual ways to fill in gaps, with which `evaluate` and the benchmarks compare ours.

They work on *codes*: a matrix (rows, columns) in which a category is its number and a gap is NaN.
Each gives *guesses*, (rows, draws, columns). Only the hot-deck has more than one draw.
"""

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

from hiddenwood.arrays import Floats
from hiddenwood.missing.batching import by_batches
from hiddenwood_adapters.missing.evaluation.dataset import as_codes

with warnings.catch_warnings(action="ignore"):  # scikit-learn 1.10 calls the first line needless.
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

_DONORS = 25  # of the hot-deck, for each row. Each costs a prediction


class Imputers:
    """The imputers of one training table. Each is fitted on first use, to standardised columns."""

    def __init__(self, train: pd.DataFrame) -> None:
        self._dtypes, codes = train.dtypes, as_codes(train)
        finite = pd.DataFrame(codes).replace([np.inf, -np.inf], np.nan)
        self._mean = finite.mean().fillna(0).to_numpy()
        self._scale = finite.std().replace(0, 1).fillna(1).to_numpy()
        self._train = self._standardised(codes)
        commonest = finite.mode().reindex([0]).to_numpy()[0]
        self._typical = np.nan_to_num(
            np.where(train.dtypes == "category", commonest, finite.median())
        )
        self._donors = np.where(np.isnan(codes), self._typical, codes)

    def median(self, codes: Floats) -> Floats:
        """The median, or the commonest category."""
        return np.tile(self._typical, (len(codes), 1, 1))

    def knn(self, codes: Floats) -> Floats:
        return self._through(KNNImputer(keep_empty_features=True).fit(self._train), codes)

    def iterative_linear(self, codes: Floats) -> Floats:
        return self._through(self._linear, codes)

    def iterative_forest(self, codes: Floats) -> Floats:
        return self._through(self._forest, codes)

    def hot_deck(self, codes: Floats) -> Floats:
        """The values of each of the nearest training rows."""
        rows, n_donors = self._standardised(codes), min(_DONORS, len(self._train))

        def nearest(part: slice) -> Floats:
            distances = np.nan_to_num(nan_euclidean_distances(rows[part], self._train), nan=np.inf)
            return np.argpartition(distances, n_donors - 1, axis=1)[:, :n_donors]

        return np.asarray(self._donors[by_batches(nearest, len(rows), len(self._train))])

    def completed(self, X: pd.DataFrame, guess: Callable[[Floats], Floats]) -> pd.DataFrame:
        """Each row of X once for each of its guesses, which fill in its gaps."""
        codes = as_codes(X)
        guesses, columns = guess(codes), {}
        for place, (name, dtype) in enumerate(self._dtypes.items()):
            given, guessed = codes[:, [place]], guesses[..., place]
            if dtype == "category":
                # A model may refuse a category that training does not show, so a guess is rounded
                # to the nearest one that it does.
                shown = np.unique(self._donors[:, place])
                guessed = shown[np.searchsorted(shown[:-1] / 2 + shown[1:] / 2, guessed)]
            columns[name] = np.where(np.isnan(given), guessed, given).ravel()
            if dtype == "category":
                columns[name] = pd.Categorical.from_codes(columns[name].astype(int), dtype=dtype)
        return pd.DataFrame(columns)

    def mean_prediction(
        self,
        predict: Callable[[pd.DataFrame], Floats],
        guess: Callable[[Floats], Floats],
        X: pd.DataFrame,
    ) -> Floats:
        """A model's mean prediction over each row's guesses."""
        predicted = predict(self.completed(X, guess))
        return np.asarray(predicted.reshape(len(X), -1, *predicted.shape[1:]).mean(1, dtype=float))

    @cached_property
    def _linear(self) -> Any:
        return self._iterative(None, max_iter=5)

    @cached_property
    def _forest(self) -> Any:
        trees = ExtraTreesRegressor(10, min_samples_leaf=5, max_features=0.5, random_state=0)
        return self._iterative(trees, max_iter=3)

    def _iterative(self, estimator: Any, max_iter: int) -> Any:
        # With any tolerance, it would stop after a single round on whole training rows.
        imputer = IterativeImputer(
            estimator, max_iter=max_iter, tol=0, keep_empty_features=True, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _as_arrays():
            return imputer.fit(self._train)

    def _standardised(self, codes: Floats) -> Floats:
        """An infinite value becomes a large one, which scikit-learn's imputers take."""
        return np.asarray(np.clip((codes - self._mean) / self._scale, -1e6, 1e6))

    def _through(self, imputer: Any, codes: Floats) -> Floats:
        with _as_arrays():
            guesses = imputer.transform(self._standardised(codes))
        return np.asarray(guesses[:, None] * self._scale + self._mean)


def _as_arrays() -> Any:
    """A block in which transformers return arrays, whatever the user has set."""
    return sklearn.config_context(transform_output="default")


# The one list of imputers, by the names that reports and `baseline` use.
IMPUTERS = {
    "Median": Imputers.median,
    "kNN": Imputers.knn,
    "Iterative, linear": Imputers.iterative_linear,
    "Iterative, forest": Imputers.iterative_forest,
    "Hot-deck": Imputers.hot_deck,
}
