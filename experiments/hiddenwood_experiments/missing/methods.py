"""The ways to handle gaps that the reproduction and the benchmarks compare.

A method is a function from a `Trained` model and test rows with gaps to its predictions (values,
or a probability for each class), with a line in `METHODS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, Remover, as_codes, outputs
from hiddenwood_adapters.missing.evaluation.imputers import Imputers
from hiddenwood_experiments.missing.gaussian_peers import Gaussian, GaussianCopula

_MASKED_COPIES, _DRAWS = 5, 64


def xgboost_model(data: Dataset, **options: Any) -> Any:
    """By default the standard model: 100 trees of depth 6, at a learning rate of 0.1."""
    xgboost = require("xgboost")
    kind = xgboost.XGBRegressor if data.classes is None else xgboost.XGBClassifier
    standard = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1, "n_jobs": 1}
    return kind(enable_categorical=True, **standard | options)


@dataclass
class Trained:
    """An XGBoost model, its training rows, and what the methods fit once and then share."""

    train: Dataset
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)  # of `xgboost_model`
    remover: Remover | None = None  # how the test rows lost their cells

    @cached_property
    def model(self) -> Any:
        return self.fit(self.train.X, self.train.y)

    @cached_property
    def imputers(self) -> Imputers:
        return Imputers(self.train.X)

    @cached_property
    def gaussian(self) -> Gaussian:
        return Gaussian.fitted(as_codes(self.train.X))

    @cached_property
    def copula(self) -> GaussianCopula:
        return GaussianCopula.fitted(as_codes(self.train.X))

    @cached_property
    def expected(self) -> hw.ExpectedModel:
        return self.expect(None)

    @cached_property
    def uncorrelated_expected(self) -> hw.ExpectedModel:
        return self.expect(hw.Mixture(correlated=False))

    @cached_property
    def best_expected(self) -> hw.ExpectedModel:
        return self.expect(hw.Mixture(n_components=256, n_members=4))

    @cached_property
    def circuit_expected(self) -> hw.ExpectedModel:
        return self.expect(hw.Circuit())

    @cached_property
    def gains(self) -> dict[str, float]:
        """The importance of each column that an XGBoost model uses."""
        return dict(self.model.get_booster().get_score(importance_type="total_gain"))

    @property
    def main_column(self) -> str:
        return max(self.gains, key=self.gains.__getitem__)

    def expect(self, density: Any) -> hw.ExpectedModel:
        return hw.expect(
            self.model, self.train.X, density=density, keep_default=None, random_state=self.seed
        )

    def fit(self, X: pd.DataFrame, y: Floats) -> Any:
        return xgboost_model(self.train, **self.options).fit(X, y)

    def predict(self, X: pd.DataFrame, model: Any = None) -> Floats:
        return outputs(self.model if model is None else model, X)


def imputed(
    fill: Callable[[Imputers, pd.DataFrame], pd.DataFrame], trained: Trained, X: pd.DataFrame
) -> Floats:
    return trained.predict(fill(trained.imputers, X))


def median_throughout(trained: Trained, X: pd.DataFrame) -> Floats:
    """The training rows are filled in too."""
    median = trained.imputers.median
    return trained.predict(median(X), trained.fit(median(trained.train.X), trained.train.y))


def gaussian_means(trained: Trained, X: pd.DataFrame) -> pd.DataFrame:
    return trained.imputers.filled(X, trained.gaussian.means(as_codes(X)))


def averaged(draws: Callable[[Floats, int], Floats], trained: Trained, X: pd.DataFrame) -> Floats:
    """The model's mean over the completions (rows, draws, columns) that `draws` gives."""
    completed = draws(as_codes(X), _DRAWS)
    predictions = [
        trained.predict(trained.imputers.filled(X, own)) for own in completed.swapaxes(0, 1)
    ]
    return np.asarray(np.mean(predictions, axis=0, dtype=float))


def retrained(
    trained: Trained,
    X: pd.DataFrame,
    prepared: Callable[[Trained, pd.DataFrame], pd.DataFrame] = lambda _, X: X,
) -> Floats:
    """A new model, on stacked copies of the training rows masked as the test rows are."""
    assert trained.remover is not None
    copies = trained.train.take(np.tile(np.arange(len(trained.train.y)), _MASKED_COPIES))
    masked = trained.remover(copies.X.reset_index(drop=True), np.random.default_rng(trained.seed))
    return trained.predict(prepared(trained, X), trained.fit(prepared(trained, masked), copies.y))


def with_indicators(trained: Trained, X: pd.DataFrame) -> pd.DataFrame:
    """Each gap at its Gaussian mean, and for each column one more that marks its gaps."""
    indicators = X.isna().reset_index(drop=True).add_suffix(" is missing").astype(float)
    return gaussian_means(trained, X).join(indicators)


def refitted(method: str, trained: Trained, X: pd.DataFrame) -> Floats:
    return trained.predict(
        X, trained.expected.refit(trained.train.X, trained.train.y, method=method)
    )


def estimator(trained: Trained, X: pd.DataFrame) -> Floats:
    train = trained.train
    kind = hw.ExpectedRegressor if train.classes is None else hw.ExpectedClassifier
    model = kind(xgboost_model(train, **trained.options), random_state=trained.seed)
    return trained.predict(X, model.fit(train.X, train.y))


METHODS: dict[str, Callable[[Trained, pd.DataFrame], Floats]] = {
    "Default branches": lambda trained, X: trained.predict(X),
    "Median": partial(imputed, Imputers.median),
    "Median, in training too": median_throughout,
    "kNN": partial(imputed, Imputers.knn),
    "Iterative, linear": partial(imputed, Imputers.iterative_linear),
    "Iterative, forest": partial(imputed, Imputers.iterative_forest),
    "Hot-deck": lambda trained, X: trained.imputers.hot_deck(X, trained.predict),
    "Gaussian mean": lambda trained, X: trained.predict(gaussian_means(trained, X)),
    "Gaussian copula": lambda trained, X: averaged(trained.copula.draws, trained, X),
    "Retraining": retrained,
    "Retraining, imputed": partial(retrained, prepared=with_indicators),
    "Expected": lambda trained, X: trained.predict(X, trained.expected),
    "Expected, uncorrelated": lambda trained, X: trained.predict(X, trained.uncorrelated_expected),
    "Expected, best": lambda trained, X: trained.predict(X, trained.best_expected),
    "Expected, circuit": lambda trained, X: trained.predict(X, trained.circuit_expected),
    "Refit, closed form": partial(refitted, "closed_form"),
    "Refit, boosting": partial(refitted, "boosting"),
    "Refit, joint": partial(refitted, "joint"),
    "Estimator": estimator,
}
