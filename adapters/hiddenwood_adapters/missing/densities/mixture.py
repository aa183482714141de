"""The default density: a mixture of factorised components."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.density.encoding import Bins
from hiddenwood.missing.density.mixture import (
    BinnedMixture,
    expected_counts,
    fit_em,
    pooled,
    random_start,
)
from hiddenwood.missing.density.tuning import TrainingRows, tune
from hiddenwood_adapters.aliases import Table
from hiddenwood_adapters.missing.densities.binning import BinningEstimator
from hiddenwood_adapters.missing.frames.frame import is_partitioned
from hiddenwood_adapters.randomness import Seed, generator

_POLISH, _SVI_ALONE = (20, 0.02), (200, 0.1)  # SVI's steps and learning rate


class Mixture(BinningEstimator):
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

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn from a table whose gaps are NaN, None or null, or from a Dask DataFrame."""
        if not is_partitioned(X):
            return super().fit(X)
        from hiddenwood_adapters.missing.densities.partitioned import fit_on_partitions

        return self._keep(fit_on_partitions(self, X, generator(self.random_state)))

    def _learn(
        self,
        bins: Sequence[Bins],
        training: TrainingRows,
        rng: np.random.Generator,
        count: Callable[[BinnedMixture], Floats] | None = None,
    ) -> BinnedMixture:
        """Closed-form EM, then SVI where held-out rows prefer it.

        `count` gives EM's statistics over all rows, where those are kept elsewhere.
        """
        size = min(check_count("n_components", self.n_components), len(training.pilot))
        n_members = check_count("n_members", self.n_members)
        if self.method not in ("auto", "em", "svi"):
            raise InputError(f"method must be 'auto', 'em' or 'svi'; got {self.method!r}.")
        count, pilot = count or partial(expected_counts, rows=training.rows), training.pilot
        rows, held_out = training.split(rng)
        prior, tuned = tune(bins, rows, held_out, size, rng)

        def svi(start: BinnedMixture, rows: Ints, n_steps: int, rate: float) -> BinnedMixture:
            from hiddenwood_adapters.missing.densities.pyro_model import fit_svi

            return fit_svi(
                start,
                rows,
                rng,
                prior=prior,
                n_steps=n_steps,
                learning_rate=rate,
                device=self.device,
            )

        polish = False
        if self.method == "auto" and len(held_out):
            gains = svi(tuned, rows, *_POLISH).log_likelihood(held_out) - tuned.log_likelihood(
                held_out
            )
            # A gain within chance is not worth SVI's noise: EM's counts are exact.
            polish = gains.mean() > max(2 * gains.std() / np.sqrt(len(gains)), 1e-2)

        def member() -> BinnedMixture:
            start = random_start(bins, pilot, len(tuned.weights), rng)
            if self.method == "svi":
                return svi(start, pilot, *_SVI_ALONE)
            fitted = fit_em(start, count, prior)
            return svi(fitted, pilot, *_POLISH) if polish else fitted

        return pooled([member() for _ in range(n_members)])
