"""The peers of a study of numbers. Each takes settings as a frame, and knows no wiring."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from hiddenwood.arrays import Floats, Ints

States = Mapping[str, Sequence[Any]]


def features(settings: pd.DataFrame, states: States) -> tuple[Floats, Ints]:
    """Numbers from 0 to 1 and words as indicators; and the input that each column comes from."""
    blocks = []
    for name, own in states.items():
        column = settings[name].to_numpy()[:, None]
        if isinstance(own[0], str):
            blocks.append((column == np.array(own, dtype=object)) / np.sqrt(2))
        else:
            blocks.append((column - min(own)) / (max(own) - min(own)))
    widths = [block.shape[1] for block in blocks]
    return np.hstack(blocks), np.repeat(np.arange(len(blocks)), widths)


class ByInput(Matern):  # type: ignore[misc]
    """Matérn's kernel with one length scale for all the columns of an input."""

    def __init__(
        self, length_scale: Any, length_scale_bounds: Any, nu: float, owners: tuple[int, ...]
    ) -> None:
        super().__init__(length_scale, length_scale_bounds, nu)
        self.owners = owners

    def __call__(self, X: Floats, Y: Floats | None = None, eval_gradient: bool = False) -> Any:
        owners = np.array(self.owners)
        by_column = Matern(np.asarray(self.length_scale)[owners], nu=self.nu)
        if not eval_gradient:
            return by_column(X, Y)
        matrix, gradient = by_column(X, Y, eval_gradient=True)
        return matrix, gradient @ np.eye(owners.max() + 1)[owners]


def gaussian_process(owners: Ints, seed: int, *, nu: float, restarts: int = 2) -> Any:
    """A Gaussian process with Matérn's kernel, or the squared exponential if `nu` is infinite."""
    scales = ByInput(np.full(owners.max() + 1, 2.0), (0.05, 1000), nu, tuple(owners.tolist()))
    kernel = ConstantKernel(1, (1e-3, 1e3)) * scales + WhiteKernel(0.05, (1e-6, 10))
    return GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=restarts, random_state=seed
    )


def peers(owners: Ints, seed: int) -> dict[str, Any]:
    pairs = PolynomialFeatures(2, interaction_only=True, include_bias=False)
    return {
        "GP, Matérn": gaussian_process(owners, seed, nu=2.5),
        "GP, smooth": gaussian_process(owners, seed, nu=np.inf),
        "Forest": RandomForestRegressor(200, random_state=seed),
        "Lasso with pairs": make_pipeline(pairs, StandardScaler(), LassoCV(cv=5)),
    }


def fitted(model: Any, rows: Floats, outcomes: Floats) -> Any:
    with warnings.catch_warnings():  # An input that does not matter has its scale at the bound.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(rows, outcomes)
