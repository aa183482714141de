"""A table with a target: its split, the ways to remove its cells, and the error on it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.missing.expected.losses import SQUARED_ERROR, Loss, Targets
from hiddenwood.missing.selection import FEWEST_ROWS, hold_out
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame

MOST_ROWS = 8000  # by default. The time of the nearest-neighbour imputers grows with its square
TYPICAL_SHARE = 0.3  # of cells missing, at which the intervals are tried
SHARES = 0.0, 0.1, TYPICAL_SHARE, 0.5, 0.7  # of cells that are removed at random
MOST_CATEGORIES = 255  # that scikit-learn's booster takes in one column
_MOST_CLASSES = 100  # A target with more is most likely a number or an id.

# A function that gives a table some gaps.
Remover: TypeAlias = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


@dataclass(frozen=True)
class Dataset:
    """Text columns are categorical and others float. For classes, `y` holds their places."""

    X: pd.DataFrame
    y: Floats
    classes: list[Any] | None = None
    loss: Loss = SQUARED_ERROR  # of a number
    class_weights: Floats | None = None
    weights: Floats | None = None  # (rows,)
    offsets: Floats | None = None  # (rows,), as the user gave them

    @classmethod
    def of(cls, X: pd.DataFrame, y: pd.Series, *, classify: bool | None = None) -> "Dataset":
        """By default, a target of text or of two values is a class."""
        target = "y" if y.name is None else y.name
        if (unlabelled := y.isna().to_numpy()).any():
            warn(f"{unlabelled.sum()} rows have no {target!r} and are left out.")
        X, y = X[~unlabelled], y[~unlabelled]
        if len(X) < FEWEST_ROWS or X.shape[1] == 0 or y.nunique() < 2:
            raise InputError(
                f"The table needs {FEWEST_ROWS} rows, a column besides {target!r}, and two "
                f"values of it; it has {len(X)}, {X.shape[1]} and {y.nunique()}."
            )
        X = X.infer_objects().reset_index(drop=True)
        X = X.astype({name: float if is_numeric_dtype(X[name]) else "category" for name in X})
        y = y.infer_objects()
        is_number = is_numeric_dtype(y)
        if classify is None:
            classify = not is_number or y.nunique() == 2
        if not classify:
            if not is_number or not np.isfinite(y).all():
                raise InputError(f"The target {target!r} must hold finite numbers.")
            return cls(X, y.to_numpy(dtype=float))
        places, classes = pd.factorize(y.astype(object), sort=True)
        if len(classes) > _MOST_CLASSES:
            raise InputError(
                f"{target!r} has {len(classes)} classes, such as {listing(classes, 3)}; the limit "
                f"is {_MOST_CLASSES}."
            )
        return cls(X, places, classes.tolist())

    @property
    def metric(self) -> str:
        if self.classes is not None:
            return "log-loss" if self.class_weights is None else "weighted log-loss"
        if self.loss.quantile is not None:
            return "pinball loss"
        named: dict[float, str] = {0: "RMSE", 1: "Poisson deviance", 2: "gamma deviance"}
        return named.get(self.loss.power, f"Tweedie deviance (power {self.loss.power:g})")

    @property
    def is_squared(self) -> bool:
        """Whether the error is the root of the mean loss."""
        return self.classes is None and self.loss == SQUARED_ERROR

    @property
    def outcomes(self) -> Floats:
        """(rows, outputs); one-hot for classes."""
        return np.eye(len(self.classes))[self.y] if self.classes else self.y[:, None]

    @property
    def targets(self) -> Targets:
        """The outcomes, with weights that average 1."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return Targets(
            self.outcomes, weights / (weights.mean() or 1), bool(self.classes), self.loss
        )

    def take(self, rows: Any) -> "Dataset":
        weights, offsets = (
            None if own is None else own[rows] for own in (self.weights, self.offsets)
        )
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], weights=weights, offsets=offsets)

    def split(
        self, rng: np.random.Generator, most: int | None = MOST_ROWS
    ) -> tuple["Dataset", "Dataset"]:
        """Three quarters to train on, with every class among them, and a quarter to test on."""
        train, test = hold_out(len(self.y), 0.25, rng, self.y if self.classes else None, most)
        return self.take(rng.permutation(train)), self.take(test)

    def error(self, predicted: Floats) -> float:
        """The `metric` of values, or of class probabilities."""
        return self.error_and_spread(self.losses(predicted))[0]

    def losses(self, predicted: Floats) -> Floats:
        """Each row's loss, times its weight."""
        losses = self.targets.weighted_losses(predicted.reshape(len(self.y), -1))
        return losses if self.class_weights is None else losses * self.class_weights[self.y]

    def error_and_spread(self, losses: Floats) -> tuple[float, float]:
        """The error, and its standard error over rows."""
        mean, spread = float(losses.mean()), float(losses.std(ddof=1) / np.sqrt(len(losses)))
        if self.is_squared and mean > 0:
            return mean**0.5, spread / (2 * mean**0.5)  # by the delta method
        return mean, spread


def without_ids(X: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns of text in which most values are distinct, or too many for a booster."""
    most = min(MOST_CATEGORIES, max(10, len(X) // 2))
    is_text = {name: not is_numeric_dtype(X[name].infer_objects()) for name in X}
    if ids := [name for name in X if is_text[name] and X[name].nunique() > most]:
        warn(f"Left out {listing(ids)}: text with so many values is taken for an id.")
    return X.drop(columns=ids)


def coverage(
    model: ExpectedModel, whole: pd.DataFrame, X: pd.DataFrame, level: float = 0.9
) -> float:
    """How often the interval holds the whole row's prediction, among rows that lost a cell."""
    low, high = model.predict_interval(X, level=level)
    truth = outputs(model, whole)
    rounding = 1e-9 * np.abs(truth).max()
    inside = (low - rounding <= truth) & (truth <= high + rounding)
    return float(inside[(X.isna() & whole.notna()).any(axis=1).to_numpy()].mean())


def outputs(model: Any, X: pd.DataFrame) -> Floats:
    """A classifier's probabilities, or a regressor's values."""
    return np.asarray(getattr(model, "predict_proba", model.predict)(X))


def at_random(share: float) -> Remover:
    """Each cell goes missing with this chance."""
    return lambda X, rng: X.mask(rng.random(X.shape) < share)


def outage(*columns: Hashable) -> Remover:
    """These columns go missing in every row."""
    return lambda X, _: X.mask(np.broadcast_to([name in columns for name in X], X.shape))


def as_codes(X: pd.DataFrame) -> Floats:
    """A matrix in which a category is its number, and a gap NaN."""
    frame = Frame(X)
    return Columns.of(frame).read(frame)
