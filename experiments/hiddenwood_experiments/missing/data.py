"""The tables to compare methods on, and the gaps that depend on their values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

from hiddenwood.arrays import Floats
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, as_codes, without_ids
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.targets import split_target
from hiddenwood_experiments.plan import Plan
from hiddenwood_experiments.runner import Data


@dataclass(frozen=True)
class TableSource:
    """Names a data set: a file or a table, or else scikit-learn's diabetes table."""

    name: str = "diabetes"
    data: Data | None = None
    target: str = "target"
    classify: bool | None = None

    def load(self) -> Dataset:
        given = self.data.content if self.data else load_diabetes(as_frame=True, scaled=False).frame
        with in_memory(given) as table:
            inputs, y = split_target(Frame(table), self.target)
            return Dataset.of(without_ids(inputs.native), y, classify=self.classify)


def all_tables(plan: Plan) -> dict[str, TableSource]:
    """The data folder's tables by name. Without a folder, one that comes with scikit-learn."""
    require("xgboost")  # If it is absent, that is said once now, and not by every worker.
    found = {
        name: TableSource(
            name,
            entry["file"],
            entry["target"],
            entry["task"] != "regression" if "task" in entry else None,
        )
        for name, entry in plan.index("tables").items()
    }
    return found or {"diabetes": TableSource()}


def chosen_tables(plan: Plan) -> list[TableSource]:
    found = all_tables(plan)
    return [found[name] for name in plan.chosen(found)]


def given_observed(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Every third column stays. Others go missing at 10 to 70%, by the rank of one that stays."""
    chances = _ranks(X)[:, np.arange(X.shape[1]) // 3 * 3] * 0.6 + 0.1
    return X.mask((rng.random(X.shape) < chances) & (np.arange(X.shape[1]) % 3 > 0))


def given_hidden(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A cell goes missing at 0 to 60%, by the rank of its own value: the gap is informative."""
    return X.mask(rng.random(X.shape) < 0.6 * _ranks(X))


def _ranks(X: pd.DataFrame) -> Floats:
    """Each cell's rank in its column, from 0 to 1."""
    return np.asarray(pd.DataFrame(as_codes(X)).rank(pct=True).fillna(0.5))
