"""The ways to handle gaps that the reproduction and the benchmarks compare.

A method is a function from a `Trained` model and test rows with gaps to its predictions (values,
or a probability for each class), with a line in `METHODS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, Remover, as_codes, outputs
from hiddenwood_adapters.missing.evaluation.imputers import IMPUTERS, Imputers
from hiddenwood_experiments.missing.gaussian_peers import Gaussian, GaussianCopula

_MASKED_COPIES = 5  # of the training rows, for retraining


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
        """The model under the default density, with every gap filled in."""
        return self.expect(None)

    @cached_property
    def under(self) -> Callable[[Any], hw.ExpectedModel]:
        """`expect`, which remembers its result for each density."""
        return cache(self.expect)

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
        """The values or the class probabilities of a model; by default, of the XGBoost model."""
        return outputs(self.model if model is None else model, X)

    def averaged(self, guess: Callable[[Floats], Floats], X: pd.DataFrame) -> Floats:
        """The model's mean over the completions (rows, draws, columns) that `guess` gives."""
        return self.imputers.mean_prediction(self.predict, guess, X)


def imputed(impute: Callable[..., Floats], trained: Trained, X: pd.DataFrame) -> Floats:
    return trained.averaged(partial(impute, trained.imputers), X)


def expected(density: Any, trained: Trained, X: pd.DataFrame) -> Floats:
    return trained.predict(X, trained.under(density))


def median_throughout(trained: Trained, X: pd.DataFrame) -> Floats:
    """The training rows are filled in too."""
    filled = partial(trained.imputers.completed, guess=trained.imputers.median)
    return trained.predict(filled(X), trained.fit(filled(trained.train.X), trained.train.y))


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
    return trained.imputers.completed(X, trained.gaussian.means).join(indicators)


def refitted(method: str, trained: Trained, X: pd.DataFrame) -> Floats:
    return trained.predict(
        X, trained.expected.refit(trained.train.X, trained.train.y, method=method)
    )


def estimator(trained: Trained, X: pd.DataFrame) -> Floats:
    """`ExpectedRegressor` or `ExpectedClassifier`, which trains the XGBoost model itself."""
    train = trained.train
    kind = hw.ExpectedRegressor if train.classes is None else hw.ExpectedClassifier
    model = kind(xgboost_model(train, **trained.options), random_state=trained.seed)
    return trained.predict(X, model.fit(train.X, train.y))


METHODS: dict[str, Callable[[Trained, pd.DataFrame], Floats]] = {
    "Default branches": lambda trained, X: trained.predict(X),
    **{name: partial(imputed, impute) for name, impute in IMPUTERS.items()},
    "Median, in training too": median_throughout,
    "Gaussian mean": lambda trained, X: trained.averaged(trained.gaussian.means, X),
    "Gaussian copula": lambda trained, X: trained.averaged(trained.copula.draws, X),
    "Retraining": retrained,
    "Retraining, imputed": partial(retrained, prepared=with_indicators),
    "Expected": lambda trained, X: trained.predict(X, trained.expected),
    "Expected, uncorrelated": partial(expected, hw.Mixture(correlated=False)),
    "Expected, best": partial(expected, hw.Mixture(n_components=256, n_members=4)),
    "Expected, circuit": partial(expected, hw.Circuit()),
    "Refit, closed form": partial(refitted, "closed_form"),
    "Refit, boosting": partial(refitted, "boosting"),
    "Refit, joint": partial(refitted, "joint"),
    "Estimator": estimator,
}
