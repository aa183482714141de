"""The default density: a mixture of factorised components."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.density.encoding import Bins
from hiddenwood.density.mixture import MixtureDensity, expected_counts, fit_em, pooled, seeded
from hiddenwood.errors import InputError, check_count
from hiddenwood_adapters.densities.base import LearnedDensity, Training
from hiddenwood_adapters.densities.frames import is_partitioned
from hiddenwood_adapters.randomness import Seed

BANDWIDTH = 1.0
_PRIORS = (0.003, 0.1, 0.5, 2.0, 8.0)  # rows' worth a component; held-out rows choose
_EM_STEPS = 10
_POLISH = {"n_steps": 20, "learning_rate": 0.02}
_SVI_ALONE = {"n_steps": 200, "learning_rate": 0.1}


class Mixture(LearnedDensity):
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
        from hiddenwood_adapters.densities.partitions import fit_on_partitions

        return self._adopt(fit_on_partitions(self, X))

    def _learn(
        self,
        bins: Sequence[Bins],
        training: Training,
        rng: np.random.Generator,
        count: Callable[[MixtureDensity], Floats] | None = None,
    ) -> MixtureDensity:
        """`count` gives EM's statistics over all rows, where those are kept elsewhere."""
        if self.method not in ("auto", "em", "svi"):
            raise InputError(f"method must be 'auto', 'em' or 'svi'; got {self.method!r}.")
        n_members = check_count("n_members", self.n_members)
        size = min(check_count("n_components", self.n_components), len(training.pilot))
        rows, held_out = training.split(rng)
        prior, tuned = tune(bins, rows, held_out, size, rng)
        polish = self.method == "auto" and self._svi_helps(tuned, rows, held_out, prior, rng)

        members = []
        for _ in range(n_members):
            member = seeded(bins, training.pilot, len(tuned.weights), rng)
            if self.method == "svi":
                member = self._svi(member, training.pilot, prior, rng, _SVI_ALONE)
            else:
                member = _em(member, count or partial(expected_counts, rows=training.rows), prior)
            members.append(
                self._svi(member, training.pilot, prior, rng, _POLISH) if polish else member
            )
        self.method_ = "svi" if polish or self.method == "svi" else "em"
        return pooled(members)

    def _svi_helps(
        self,
        start: MixtureDensity,
        rows: Ints,
        held_out: Ints,
        prior: float,
        rng: np.random.Generator,
    ) -> bool:
        if not len(held_out):
            return False
        polished = self._svi(start, rows, prior, rng, _POLISH)
        gains = polished.log_likelihood(held_out) - start.log_likelihood(held_out)
        # A gain within chance is not worth SVI's noise: EM's counts are exact.
        return bool(gains.mean() > max(2 * gains.std() / np.sqrt(len(gains)), 1e-2))

    def _svi(
        self, start: MixtureDensity, rows: Ints, prior: float, rng: np.random.Generator, plan: Any
    ) -> MixtureDensity:
        from hiddenwood_adapters.densities.mixture_model import fit_svi

        return fit_svi(start, rows, rng, prior=prior, device=self.device, **plan)


def tune(
    bins: Sequence[Bins], rows: Ints, held_out: Ints, size: int, rng: np.random.Generator
) -> tuple[float, MixtureDensity]:
    """The prior under which EM gives the best held-out likelihood, and that fit.

    A prior that outweighs a component's own rows means that the rows are spread too thin, and then
    fewer components are tried.
    """
    best: tuple[float, float, MixtureDensity] | None = None
    while True:
        start, last = seeded(bins, rows, size, rng), -np.inf
        for prior in _PRIORS:
            fitted = _em(start, partial(expected_counts, rows=rows), prior)
            if (score := fitted.log_likelihood(held_out).sum()) <= last:
                break
            last = score
            if best is None or score > best[0]:
                best = score, prior, fitted
        assert best is not None
        if len(best[2].weights) != size or size < 8 or best[1] < len(rows) / size:
            return best[1:]
        size //= 4


def _em(
    start: MixtureDensity, count: Callable[[MixtureDensity], Floats], prior: float
) -> MixtureDensity:
    return fit_em(start, count, n_steps=_EM_STEPS, bandwidth=BANDWIDTH, prior=prior)
