"""The default density: a mixture of factorised components."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self

from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.mixture_training import MixtureTraining
from hiddenwood_adapters.missing.densities.training import BinningTrainer
from hiddenwood_adapters.missing.frames.frame import is_partitioned
from hiddenwood_adapters.randomness import Seed, generator


class Mixture(DensityEstimator):
    """A mixture over numeric and categorical columns, learned from incomplete rows.

    Within a component the columns are independent. Numbers are put in quantile bins, and keep
    their training distribution inside each. A one-hot block is one variable. It is defined by a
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
        "auto" starts with the model's closed-form EM, goes on with Pyro's SVI, and keeps the
        better of the two on held-out rows.
    categorical : list of columns, optional
        Numeric columns whose numbers are codes. Text and categorical dtypes need no mention.
    max_rows : int or None
        A larger table is sampled down to this many rows. None uses every row.
    device : str
        Where torch runs SVI, such as ``"cuda"``.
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a table whose gaps are NaN, None or null, or from a Dask DataFrame."""
        if not is_partitioned(X):
            return super().fit(X)
        from hiddenwood_adapters.missing.densities.partitioned import fit_on_partitions

        rng = generator(self.random_state)
        return self._adopt(fit_on_partitions(self._trainer(), self._training(), X, rng))

    def _training(self) -> MixtureTraining:
        return MixtureTraining(self.n_components, self.n_members, self.method, self.device)

    def _trainer(self) -> BinningTrainer:
        return BinningTrainer(self._training().learn, self.n_bins, self.categorical, self.max_rows)
