"""Generated tables whose density is known, so that the best possible expectation is known too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.evaluation.dataset import Dataset
from hiddenwood_experiments.missing.gaussian_peers import Gaussian

_ROWS = 4000


def chain(n_columns: int, correlation: float) -> Floats:
    """Neighbours have this correlation, their neighbours its square, and so on."""
    places = np.arange(n_columns)
    return np.asarray(correlation ** np.abs(places[:, None] - places))


def _factors() -> Floats:
    loadings = np.random.default_rng(0).normal(size=(60, 5))
    covariance = loadings @ loadings.T + np.eye(60)
    deviations = np.sqrt(covariance.diagonal())
    return np.asarray(covariance / np.outer(deviations, deviations))


# The correlations of each table's underlying Gaussian.
CORRELATIONS: dict[str, Callable[[], Floats]] = {
    "independent": lambda: np.eye(20),
    "near copies": lambda: np.kron(np.eye(20), chain(2, 0.95)),
    "chain": lambda: chain(30, 0.7),
    "factors": _factors,
}


@dataclass(frozen=True)
class GeneratedTable:
    """Gaussian columns, of which every third is made lognormal. The target reads 12 of them."""

    name: str
    data: None = None

    def load(self) -> Dataset:
        rng, gaussian = np.random.default_rng(0), self._gaussian
        z = rng.multivariate_normal(gaussian.mean, gaussian.covariance, _ROWS, method="cholesky")
        y = 2 * z[:, 0] + np.sin(2 * z[:, 2]) + z[:, 4] * z[:, 5] + z[:, 6:14].sum(axis=1) / 3
        return Dataset(
            pd.DataFrame(_skewed(z, np.exp)).add_prefix("x"), y + rng.normal(0, 0.3, _ROWS)
        )

    def draws(self, rows: Floats) -> Floats:
        """(rows, draws, columns): completions from the true conditional distribution."""
        return _skewed(self._gaussian.draws(_skewed(rows, np.log)), np.exp)

    @property
    def _gaussian(self) -> Gaussian:
        correlations = CORRELATIONS[self.name]()
        return Gaussian(np.zeros(len(correlations)), correlations)


def _skewed(rows: Floats, function: Callable[[Floats], Floats]) -> Floats:
    changed = rows.copy()
    changed[..., ::3] = function(rows[..., ::3])
    return changed
