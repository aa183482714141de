"""A table with a target, its split, the ways to remove cells, and the error to report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.files.tables.reading import Dialect, read_by_line
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_experiments.runner import DataFile

MOST_ROWS = 8000
_FEWEST_ROWS, _MOST_CLASSES, _MOST_CATEGORIES = 20, 100, 255

Remover: TypeAlias = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


@dataclass(frozen=True)
class Dataset:
    """Text columns are categorical and others float. For classes, `y` holds their places."""

    X: pd.DataFrame
    y: Floats
    classes: list[Any] | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, target: str, *, classify: bool | None = None) -> "Dataset":
        """By default, a target of text or of two values is a class."""
        if target not in table.columns:
            raise unknown_name("column", target, table.columns)
        if (unlabelled := table[target].isna()).any():
            warn(f"{unlabelled.sum()} rows have no {target!r} and are left out.")
        X, y = table[~unlabelled].drop(columns=target), table[target][~unlabelled]
        is_text = {name: not pd.api.types.is_numeric_dtype(X[name]) for name in X}
        most = min(_MOST_CATEGORIES, max(10, len(X) // 2))
        if ids := [name for name in X if is_text[name] and X[name].nunique() > most]:
            warn(f"Left out {listing(ids)}: text with so many values is taken for an id.")
        X = X.astype({name: "category" if text else float for name, text in is_text.items()})
        X = X.drop(columns=ids).reset_index(drop=True)
        if len(X) < _FEWEST_ROWS or X.shape[1] == 0 or y.nunique() < 2:
            raise InputError(
                f"The table needs {_FEWEST_ROWS} rows, a column besides {target!r}, and two "
                f"values of it; it has {len(X)}, {X.shape[1]} and {y.nunique()}."
            )
        is_number = pd.api.types.is_numeric_dtype(y)
        if not (classify if classify is not None else not is_number or y.nunique() == 2):
            if not is_number or not np.isfinite(y).all():
                raise InputError(f"The target {target!r} must hold finite numbers.")
            return cls(X, y.to_numpy(dtype=float))
        places, classes = pd.factorize(y, sort=True)
        if len(classes) > _MOST_CLASSES:
            raise InputError(
                f"{target!r} is text with {len(classes)} values, such as {listing(classes, 3)}."
            )
        return cls(X, places, classes.tolist())

    @property
    def metric(self) -> str:
        return "RMSE" if self.classes is None else "log-loss"

    def take(self, rows: Any) -> "Dataset":
        return replace(self, X=self.X.iloc[rows], y=self.y[rows])

    def split(self, rng: np.random.Generator) -> tuple["Dataset", "Dataset"]:
        """Three quarters to train on, with every class among them, and a quarter to test on."""
        order = rng.permutation(len(self.y))
        if self.classes is not None:
            firsts = np.unique(self.y[order], return_index=True)[1]
            order = np.concatenate([order[firsts], np.delete(order, firsts)])
        order = order[:MOST_ROWS]
        train, test = np.split(order, [len(order) * 3 // 4])
        return self.take(rng.permutation(train)), self.take(test)

    def error(self, predicted: Floats) -> float:
        """RMSE of values, or log-loss of class probabilities."""
        if self.classes is None:
            return float(np.sqrt(np.mean((predicted - self.y) ** 2)))
        return float(-np.log(np.maximum(predicted[np.arange(len(self.y)), self.y], 1e-12)).mean())


@dataclass(frozen=True)
class TableSource:
    """Names a data set: a file, or else scikit-learn's diabetes table."""

    name: str = "diabetes"
    file: DataFile | None = None
    target: str = "target"
    classify: bool | None = None
    dialect: Dialect = Dialect()  # noqa: RUF009 (it is frozen)

    def load(self) -> Dataset:
        if self.file is None:
            from sklearn.datasets import load_diabetes

            return Dataset.of(load_diabetes(as_frame=True, scaled=False).frame, self.target)
        table = read_by_line(self.file.path, self.dialect)
        return Dataset.of(table, self.target, classify=self.classify)


def at_random(share: float) -> Remover:
    return lambda X, rng: X.mask(rng.random(X.shape) < share)


def outage(column: str) -> Remover:
    return lambda X, _: X.mask(np.broadcast_to(X.columns == column, X.shape))


def given_observed(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Every third column stays. Others go missing at 10 to 70%, by the rank of one that stays."""
    chances = _ranks(X)[:, np.arange(X.shape[1]) // 3 * 3] * 0.6 + 0.1
    return X.mask((rng.random(X.shape) < chances) & (np.arange(X.shape[1]) % 3 > 0))


def given_hidden(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A cell goes missing at 0 to 60%, by the rank of its own value: the gap is informative."""
    return X.mask(rng.random(X.shape) < 0.6 * _ranks(X))


def as_codes(X: pd.DataFrame) -> Floats:
    """A matrix in which a category is its number, and a gap NaN."""
    frame = Frame(X)
    return Columns.of(frame).read(frame)


def _ranks(X: pd.DataFrame) -> Floats:
    return np.asarray(pd.DataFrame(as_codes(X)).rank(pct=True).fillna(0.5))
