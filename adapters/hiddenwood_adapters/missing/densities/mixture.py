"""The default density: a mixture of factorised components."""

import platform
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.mixture import (
    BinnedMixture,
    expected_counts,
    fit_em,
    pooled,
    random_start,
)
from hiddenwood.missing.density.tuning import TrainingRows, tune
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.missing.densities.base import PILOT_ROWS, sample_rows
from hiddenwood_adapters.missing.densities.binning import BinningEstimator, empty_columns
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, is_partitioned
from hiddenwood_adapters.randomness import Seed, generator

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.densities.pyro_model import MixtureModel, Trainer

_POLISH, _SVI_ALONE = (20, 0.02), (200, 0.1)  # SVI's steps and learning rate


class Mixture(BinningEstimator):
    """A mixture over numeric and categorical columns, learned from incomplete rows.

    Within a component the columns are independent. Numbers are put in quantile bins, and keep
    their training distribution inside each. A one-hot block is one variable. It is trained as a
    Pyro model, and has the fast kernel for expected prediction.

    Parameters
    ----------
    n_components : int
        More are more accurate, and slower to predict with. A small table gets fewer.
    n_members : int
        Mixtures from different starts, averaged. ``Mixture(n_components=256, n_members=4)`` is
        the setting for the best accuracy.
    n_bins : int
        For each numeric column.
    method : {"auto", "em", "svi"}
        "auto" takes natural-gradient steps on the Pyro model, which are EM's, and then Adam's if
        held-out rows prefer that. "svi" takes Adam's alone. "em" takes EM's steps without torch,
        as "auto" does on macOS beside LightGBM or XGBoost, where torch can crash the process.
    categorical : list of columns, optional
        Numeric columns whose numbers are codes. Text and categorical dtypes need no mention.
    max_rows : int or None
        A larger table is sampled down to this many rows. None uses every row.
    device : str
        Where torch trains, such as ``"cuda"``.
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
        n_components: int = 128,
        n_members: int = 1,
        n_bins: int = 64,
        method: Literal["auto", "em", "svi"] = "auto",
        categorical: Sequence[Hashable] | None = None,
        max_rows: int | None = 50_000,
        device: str = "cpu",
        random_state: Seed = None,
    ) -> None:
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
        """The model that `fit` trains, on the bins of X, for any Pyro inference. It needs no fit.

        It takes no arguments. Its sites, with flat Dirichlet priors, are ``weights`` and, for each
        number n of bins, ``tables_of_n``: (the variables with n bins in X's order, components, n).
        Bins ascend. Its ``density(sites)`` turns one value of each site into a fitted `Mixture`.
        """
        from hiddenwood_adapters.missing.densities.pyro_model import Trainer

        frame, rng = Frame(X), generator(self.random_state)
        columns = Columns.of(frame)
        values = columns.read(frame.take(self._sample_rows(frame.n_rows, rng)))
        pilot = sample_rows(len(values), PILOT_ROWS, rng)
        variables, empty = self._variables(columns, values, pilot), empty_columns(values[pilot])
        return Trainer(variables.bins, self.device).for_users(
            variables.settle(values),
            check_count("n_components", self.n_components),
            lambda binned: self._fitted_copy(TableDensity(columns, variables, binned, empty)),
        )

    def _learn(
        self,
        bins: Sequence[Bins],
        training: TrainingRows,
        rng: np.random.Generator,
        count: Callable[[BinnedMixture], Floats] | None = None,
    ) -> BinnedMixture:
        """`count` gives EM's statistics over all rows, where those are kept elsewhere."""
        size = min(check_count("n_components", self.n_components), training.most_components(bins))
        n_members = check_count("n_members", self.n_members)
        trainer, pilot = self._trainer(bins), training.pilot

        def counter(rows: Ints) -> Callable[[BinnedMixture], Floats]:
            return trainer.counter(rows) if trainer else partial(expected_counts, rows=rows)

        rows, held_out = training.split(rng)
        prior, tuned = tune(bins, rows, held_out, size, rng, counter(rows))
        count, polish = count or counter(training.rows), False
        if trainer and self.method == "auto" and len(held_out):
            polished = trainer.by_gradients(tuned, rows, prior, rng, *_POLISH)
            gains = polished.log_likelihood(held_out) - tuned.log_likelihood(held_out)
            # A gain within chance is not worth SVI's noise: EM's counts are exact.
            polish = gains.mean() > max(2 * gains.std() / np.sqrt(len(gains)), 1e-2)

        def member() -> BinnedMixture:
            density = random_start(bins, pilot, len(tuned.weights), rng)
            if self.method != "svi":
                density = fit_em(density, count, prior)
            if trainer and (polish or self.method == "svi"):
                steps = _POLISH if polish else _SVI_ALONE
                density = trainer.by_gradients(density, pilot, prior, rng, *steps)
            return density

        return pooled([member() for _ in range(n_members)])

    def _trainer(self, bins: Sequence[Bins]) -> "Trainer | None":
        """None where torch is to be left alone."""
        if self.method not in ("auto", "em", "svi"):
            raise InputError(f"method must be 'auto', 'em' or 'svi'; got {self.method!r}.")
        if self.method == "em" or (self.method == "auto" and _torch_may_crash()):
            return None
        from hiddenwood_adapters.missing.densities.pyro_model import Trainer

        return Trainer(bins, self.device)


def _torch_may_crash() -> bool:
    """On macOS, torch and a booster each bring an OpenMP runtime (pytorch issue 191933)."""
    return platform.system() == "Darwin" and any(map(find_spec, ("lightgbm", "xgboost")))
