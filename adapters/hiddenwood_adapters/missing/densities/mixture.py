"""The default density: a mixture that keeps the correlations that the data support."""

import platform
from collections.abc import Hashable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.density.gaussians import Gaussians
from hiddenwood.missing.density.mixture_learning import MixtureLearner, Trainer
from hiddenwood.missing.density.protocol import Learned, Trained
from hiddenwood.missing.density.training import TrainingRows
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.frames import is_partitioned
from hiddenwood_adapters.missing.densities.base import (
    DensityEstimator,
    TrainingMatrix,
    sampled_matrix,
    with_fit,
)
from hiddenwood_adapters.missing.densities.binning import BinnedTable
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.frame import Frame, loaded
from hiddenwood_adapters.randomness import Seed, generator

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.densities.pyro_model import MixtureModel


class Mixture(DensityEstimator):
    """A mixture model over numeric and categorical columns, learned from incomplete rows.

    Its components are of one of two kinds. *Correlated* components are Gaussian copulas, which
    capture strong dependence among many columns. *Uncorrelated* components have a histogram for
    each column, and suit discrete or oddly shaped data. A column that shows no dependence on the
    others keeps its marginal distribution. The columns of a one-hot encoding count as one variable.
    Both kinds are trained as Pyro models.

    Parameters
    ----------
    correlated : "auto" or bool
        "auto" takes correlated components if held-out rows clearly prefer them, which needs 30
        rows. True takes them unless the table shows no dependence at all. With False, the sum over
        a model's leaves is always exact and quick, but columns are not tested for independence.
    n_components : int
        The largest number of components. More are more accurate, and slower to predict with. A
        small table gets fewer.
    n_members : int
        The number of mixtures that are trained from different starts, and averaged.
        ``Mixture(n_components=256, n_members=4)`` is the setting for the best accuracy.
    n_bins : int
        The number of bins of a numeric column, in uncorrelated components and in `score`.
    method : {"auto", "em", "svi"}
        "auto" takes natural-gradient steps on the Pyro model, which equal EM's steps. "em" takes
        those steps without torch. So does "auto" on macOS if LightGBM or XGBoost is installed,
        since torch can crash the process there. "svi" trains uncorrelated components by Adam
        instead.
    categorical : list of columns, optional
        Numeric columns whose numbers are category codes. Text and categorical dtypes are recognised
        without this.
    max_rows : int or None
        A larger table is sampled down to this many rows. None uses every row.
    device : str
        Where torch trains uncorrelated components, such as ``"cuda"``.
    random_state : int or numpy Generator

    Examples
    --------
    >>> X = [[1.0, 10.0], [2.0, 20.0]] * 50
    >>> density = Mixture(method="em").fit(X)
    >>> density.complete([[2.0, None]], n_draws=2).tolist()
    [[2.0, 20.0], [2.0, 20.0]]
    """

    def __init__(
        self,
        *,
        correlated: bool | Literal["auto"] = "auto",
        n_components: int = 128,
        n_members: int = 1,
        n_bins: int = 64,
        method: Literal["auto", "em", "svi"] = "auto",
        categorical: Sequence[Hashable] | None = None,
        max_rows: int | None = 50_000,
        device: str = "cpu",
        random_state: Seed = 0,
    ) -> None:
        self.correlated = correlated
        self.n_components = n_components
        self.n_members = n_members
        self.n_bins = n_bins
        self.method = method
        self.categorical = categorical
        self.max_rows = max_rows
        self.device = device
        self.random_state = random_state

    def fit(self, X: TableOrFile, y: Any = None) -> Self:
        """Learn from a table or a Dask DataFrame, whose missing values are NaN, None or null."""
        if not is_partitioned(X):
            return super().fit(X)
        from hiddenwood_adapters.missing.densities.partitioned import binned_partitions

        rng = generator(self.random_state)
        table = binned_partitions(self, X, rng)
        self.fitted_ = table.with_density(self._learner(table.training, rng).learn())
        return self

    def fit_matrix(self, matrix: TrainingMatrix, rng: np.random.Generator) -> TableDensity:
        """:meta private:"""
        table = BinnedTable.of(self, matrix, rng)
        return table.with_density(self._learner(table.training, rng).learn())

    def pyro_model(self, X: TableOrFile) -> "MixtureModel":
        """Return the Pyro model that `fit` would train on X, for an inference of your own.

        The model takes no arguments. Its ``density(sites)`` turns one value of each site into a
        fitted `Mixture`. The kind of component is chosen as in `fit`, and decides the sites.

        Uncorrelated components have ``weights`` and, for each number n of bins, ``tables_of_n``:
        (the variables with n bins in X's order, components, n). The priors are flat.

        Correlated ones have ``weights``, ``means``, ``scales``, and ``correlations`` as Cholesky
        factors, over the variables that depend on another. Past 128 of those, each further group
        has the same sites with ``_1``, ``_2`` and so on appended.
        """
        from hiddenwood_adapters.missing.densities import pyro_gaussians, pyro_model

        rng = generator(self.random_state)
        with loaded(X) as given:
            table = BinnedTable.of(self, sampled_matrix(self, Frame(given), rng), rng)
        training, learner = table.training, self._learner(table.training, rng)

        def fitted(density: Trained) -> DensityEstimator:
            return with_fit(self, table.with_density(Learned(density)))

        if not learner.takes_correlated_components():
            sites = pyro_model.Sites(training.bins, self.device)
            return sites.for_users(training.coarsened(training.rows), self.n_components, fitted)
        dependence, groups = learner.dependence, [fit.joint for fit in learner.tuned_groups]

        def fitted_gaussians(mixtures: list[Gaussians]) -> DensityEstimator:
            given = [(own, new) for (own, _), new in zip(groups, mixtures, strict=True)]
            return fitted(dependence.density(given, training, training.n_variables))

        data = [(dependence.scores(own, training.rows), len(each.weights)) for own, each in groups]
        return pyro_gaussians.for_users(data, fitted_gaussians)

    def _learner(self, training: TrainingRows, rng: np.random.Generator) -> MixtureLearner:
        correlated = self.correlated
        if isinstance(correlated, bool | np.bool_):
            correlated = bool(correlated)
        elif not (isinstance(correlated, str) and correlated == "auto"):
            raise InputError(f"correlated must be 'auto', True or False; got {correlated!r}.")
        if self.method not in ("auto", "em", "svi"):
            raise InputError(f"method must be 'auto', 'em' or 'svi'; got {self.method!r}.")
        return MixtureLearner(
            training,
            correlated,
            check_count("n_components", self.n_components),
            check_count("n_members", self.n_members),
            trainer_for(self.method, training, self.device),
            rng,
        )


def trainer_for(method: str, training: TrainingRows, device: str) -> Trainer:
    """What computes EM's statistics: the Pyro models, unless torch is to be left alone."""
    if method == "em" or (method == "auto" and _torch_may_crash()):
        return Trainer()
    from hiddenwood_adapters.missing.densities import pyro_gaussians, pyro_model

    sites = pyro_model.Sites(training.bins, device)
    # Dask's workers take EM's steps in compiled code, and so need no torch.
    trainer = (
        Trainer()
        if training.over_partitions
        else Trainer(sites.expected_counts, pyro_gaussians.moments)
    )
    return replace(trainer, by_gradients=sites.by_gradients if method == "svi" else None)


def _torch_may_crash() -> bool:
    """On macOS, torch and a booster each bring an OpenMP runtime (pytorch issue 191933)."""
    return platform.system() == "Darwin" and any(map(find_spec, ("lightgbm", "xgboost")))
