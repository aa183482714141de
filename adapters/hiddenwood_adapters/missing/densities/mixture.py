"""The default density: a mixture that keeps the correlations that the data support."""

import platform
from collections.abc import Hashable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.density.bins import Bins, coarsened
from hiddenwood.missing.density.gaussians import Gaussians
from hiddenwood.missing.density.protocol import Density, Learned
from hiddenwood.missing.density.tuning import TrainingRows
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.missing.densities.binning import Binned, BinningEstimator
from hiddenwood_adapters.missing.densities.mixture_training import (
    Correlations,
    Options,
    choose_components,
    learn_mixture,
)
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, is_partitioned
from hiddenwood_adapters.randomness import Seed, generator

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.densities.pyro_model import MixtureModel


class Mixture(BinningEstimator):
    """A mixture over numeric and categorical columns, learned from incomplete rows.

    Its components are of one of two kinds. *Correlated* ones are Gaussians on the columns' normal
    scores, and follow a near copy among many columns. *Uncorrelated* ones have a table for each
    column, and suit discrete or oddly shaped data. A column that shows no dependence on the others
    keeps its own distribution, whatever the rest of the row. A one-hot block is one variable. It is
    trained as a Pyro model.

    Parameters
    ----------
    correlated : "auto" or bool
        "auto" takes correlated components if held-out rows clearly prefer them, which needs 30
        rows. With False, the sum over a model's leaves is always exact and quick, but columns are
        not tested for independence.
        With True, only a table without any dependence gets uncorrelated components.
    n_components : int
        At most. More are more accurate, and slower to predict with. A small table gets fewer.
    n_members : int
        Mixtures from different starts, averaged. ``Mixture(n_components=256, n_members=4)`` is
        the setting for the best accuracy.
    n_bins : int
        For each numeric column, in the tables of uncorrelated components and in `score`.
    method : {"auto", "em", "svi"}
        "auto" takes natural-gradient steps on the Pyro model, which are EM's, and then Adam's if
        held-out rows prefer that. "svi" takes Adam's alone. "em" takes EM's steps without torch,
        as "auto" does on macOS beside LightGBM or XGBoost, where torch can crash the process.
        Correlated components take EM's steps under any method.
    categorical : list of columns, optional
        Numeric columns whose numbers are codes. Text and categorical dtypes need no mention.
    max_rows : int or None
        A larger table is sampled down to this many rows. None uses every row.
    device : str
        Where torch trains uncorrelated components, such as ``"cuda"``.
    random_state : int or numpy Generator, optional

    Examples
    --------
    >>> X = [[1.0, 10.0], [2.0, 20.0]] * 50
    >>> density = Mixture(method="em", random_state=0).fit(X)
    >>> density.complete([[2.0, None]], n_draws=2, random_state=0).tolist()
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
        random_state: Seed = None,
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

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn from a table whose gaps are NaN, None or null, or from a Dask DataFrame."""
        if not is_partitioned(X):
            return super().fit(X)
        from hiddenwood_adapters.missing.densities.partitioned import fit_on_partitions

        return self._keep(fit_on_partitions(self, X, generator(self.random_state)))

    def pyro_model(self, X: Table) -> "MixtureModel":
        """The model that `fit` trains on X, for any Pyro inference. It needs no fit.

        The model takes no arguments. Its ``density(sites)`` turns one value of each site into a
        fitted `Mixture`. The kind of component is chosen as in `fit`, and decides the sites.

        Uncorrelated components have ``weights`` and, for each number n of bins, ``tables_of_n``:
        (the variables with n bins in X's order, components, n). The priors are flat.

        Correlated ones have ``weights``, ``means``, ``scales``, and ``correlations`` as Cholesky
        factors, over the variables that depend on another. Past 128 of those, each further group
        has the same sites with ``_1``, ``_2`` and so on appended.
        """
        from hiddenwood_adapters.missing.densities import pyro_gaussians, pyro_model

        frame, rng = Frame(X), generator(self.random_state)
        columns = Columns.of(frame)
        values = columns.read(frame.take(self._sample_rows(frame.n_rows, rng)))
        table = Binned.of(self, columns, values, rng)
        bins, training, options = table.bins, table.training, self._options(table.bins)

        def fitted(density: Density) -> Mixture:
            return self._fitted_copy(table.with_density(Learned(density)))

        chosen = options.correlated and choose_components(options, bins, training, rng)
        if not isinstance(chosen, Correlations):
            trainer, rows = pyro_model.Trainer(bins, self.device), coarsened(training.rows, bins)
            return trainer.for_users(rows, options.n_components, fitted)

        survey, groups = chosen.survey, [fit.joint for fit in chosen.fits]

        def fitted_gaussians(mixtures: list[Gaussians]) -> Mixture:
            given = [(own, new) for (own, _), new in zip(groups, mixtures, strict=True)]
            return fitted(survey.density(given, training, survey.n_variables))

        data = [(survey.scores(own, training.rows), len(each.weights)) for own, each in groups]
        return pyro_gaussians.for_users(data, fitted_gaussians)

    def _learn(
        self, bins: Sequence[Bins], training: TrainingRows, rng: np.random.Generator
    ) -> Learned:
        return learn_mixture(self._options(bins), bins, training, rng)

    def _options(self, bins: Sequence[Bins]) -> Options:
        correlated, trainer = self.correlated, None
        if isinstance(correlated, bool | np.bool_):
            correlated = bool(correlated)
        elif not (isinstance(correlated, str) and correlated == "auto"):
            raise InputError(f"correlated must be 'auto', True or False; got {correlated!r}.")
        if self.method not in ("auto", "em", "svi"):
            raise InputError(f"method must be 'auto', 'em' or 'svi'; got {self.method!r}.")
        if self.method == "svi" or (self.method == "auto" and not _torch_may_crash()):
            from hiddenwood_adapters.missing.densities.pyro_model import Trainer

            trainer = Trainer(bins, self.device)
        n_components = check_count("n_components", self.n_components)
        n_members = check_count("n_members", self.n_members)
        return Options(correlated, n_components, n_members, self.method, trainer)


def _torch_may_crash() -> bool:
    """On macOS, torch and a booster each bring an OpenMP runtime (pytorch issue 191933)."""
    return platform.system() == "Darwin" and any(map(find_spec, ("lightgbm", "xgboost")))
