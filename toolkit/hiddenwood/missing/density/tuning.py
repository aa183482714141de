"""Held-out rows, and the choice on them of a mixture's prior and size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.mixture import BinnedMixture, expected_counts, fit_em, random_start

_PRIORS = (0.003, 0.1, 0.5, 2.0, 8.0)  # rows' worth a component
_FEWEST_TO_HOLD_OUT, _MOST_TO_TUNE_ON = 30, 10_000
_SMALL_TABLES, _ROWS_A_COMPONENT = 2**21, 32  # the former in entries


@dataclass(frozen=True)
class TrainingRows:
    """Rows of bins: all of them, and a bounded sample for the steps that need not see all."""

    rows: Ints
    pilot: Ints
    n_variables: int  # auxiliary ones aside

    def most_components(self, bins: Sequence[Bins]) -> int:
        """With many columns and few rows, large tables would take all the time, and stay empty."""
        affordable = _SMALL_TABLES // sum(each.count for each in bins)
        return min(len(self.pilot), max(affordable, len(self.pilot) // _ROWS_A_COMPONENT, 1))

    def split(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Rows to tune on, and rows held out from them: none, of a tiny table."""
        shuffled = self.pilot[rng.permutation(len(self.pilot))[:_MOST_TO_TUNE_ON]]
        n_held = len(shuffled) // 6 if len(shuffled) >= _FEWEST_TO_HOLD_OUT else 0
        held_out = shuffled[:n_held].copy()
        held_out[:, self.n_variables + 1 :] = GAP  # auxiliary copies would reward sharpness alone
        return shuffled[n_held:], held_out


def tune(
    bins: Sequence[Bins],
    rows: Ints,
    held_out: Ints,
    size: int,
    rng: np.random.Generator,
    count: Callable[[BinnedMixture], Floats] | None = None,
) -> tuple[float, BinnedMixture]:
    """The prior under which EM gives the best held-out likelihood, and that fit.

    A prior that outweighs a component's own rows means that the rows are spread too thin, and then
    fewer components are tried.
    """
    best: tuple[float, float, BinnedMixture] | None = None
    while True:
        start, last = random_start(bins, rows, size, rng), -np.inf
        for prior in _PRIORS:
            fitted = fit_em(start, count or partial(expected_counts, rows=rows), prior)
            if (score := fitted.log_likelihood(held_out).sum()) <= last:
                break
            last = score
            if best is None or score > best[0]:
                best = score, prior, fitted
        assert best is not None
        if len(best[2].weights) != size or size < 8 or best[1] < len(rows) / size:
            return best[1:]
        size //= 4
