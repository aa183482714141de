"""Training a mixture: the Pyro model's closed-form EM, then SVI where held-out rows prefer it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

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

# SVI's steps and learning rate.
_POLISH, _SVI_ALONE = (20, 0.02), (200, 0.1)


@dataclass(frozen=True)
class MixtureTraining:
    """The options are those of `Mixture`."""

    n_components: int
    n_members: int
    method: str
    device: str

    def __post_init__(self) -> None:
        check_count("n_components", self.n_components)
        check_count("n_members", self.n_members)
        if self.method not in ("auto", "em", "svi"):
            raise InputError(f"method must be 'auto', 'em' or 'svi'; got {self.method!r}.")

    def learn(
        self,
        bins: Sequence[Bins],
        training: TrainingRows,
        rng: np.random.Generator,
        count: Callable[[BinnedMixture], Floats] | None = None,
    ) -> BinnedMixture:
        """`count` gives EM's statistics over all rows, where those are kept elsewhere."""
        count, pilot = count or partial(expected_counts, rows=training.rows), training.pilot
        rows, held_out = training.split(rng)
        prior, tuned = tune(bins, rows, held_out, min(self.n_components, len(pilot)), rng)
        polish = self.method == "auto" and self._svi_helps(tuned, rows, held_out, prior, rng)

        def member() -> BinnedMixture:
            start = random_start(bins, pilot, len(tuned.weights), rng)
            if self.method == "svi":
                return self._svi(start, pilot, prior, rng, _SVI_ALONE)
            fitted = fit_em(start, count, prior)
            return self._svi(fitted, pilot, prior, rng, _POLISH) if polish else fitted

        return pooled([member() for _ in range(self.n_members)])

    def _svi_helps(
        self,
        start: BinnedMixture,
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
        self,
        start: BinnedMixture,
        rows: Ints,
        prior: float,
        rng: np.random.Generator,
        plan: tuple[int, float],
    ) -> BinnedMixture:
        from hiddenwood_adapters.missing.densities.pyro_model import fit_svi

        n_steps, rate = plan
        return fit_svi(
            start, rows, rng, prior=prior, n_steps=n_steps, learning_rate=rate, device=self.device
        )
