"""Held-out rows, and the choice on them of a mixture's prior and size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.density.bins import Bins, coarsened
from hiddenwood.missing.density.mixture import BinnedMixture, expected_counts, fit_em, random_start

_PRIORS = (0.003, 0.1, 0.5, 2.0, 8.0)  # rows' worth a component
_FEWEST_TO_HOLD_OUT, _MOST_TO_TUNE_ON = 30, 10_000
_SMALL_TABLES, _ROWS_A_COMPONENT = 2**21, 32  # the former in entries

Sum = TypeVar("Sum")


@dataclass(frozen=True)
class TrainingRows:
    """Rows of bins: all of them, and a bounded sample for the steps that need not see all."""

    rows: Ints
    pilot: Ints
    n_variables: int  # auxiliary ones aside
    # For a table that is kept in partitions: it sums a function over them. `rows` is then `pilot`.
    over_partitions: Callable[[Callable[[Ints], Any]], Any] | None = None
    # The model that the density is for, if there is one, on whole rows of places in `Bins.values`.
    predict: Callable[[Ints], Floats] | None = None

    def total(self, statistic: Callable[[Ints], Sum]) -> Sum:
        """A statistic that adds over rows, for all of them."""
        found: Sum = (
            self.over_partitions(statistic) if self.over_partitions else statistic(self.rows)
        )
        return found

    def coarsened(self, bins: Sequence[Bins]) -> "TrainingRows":
        """From each variable's finest bins to `bins`."""
        pilot = coarsened(self.pilot, bins)
        if (over_partitions := self.over_partitions) is None:
            return TrainingRows(coarsened(self.rows, bins), pilot, self.n_variables)

        def over_coarse_partitions(statistic: Callable[[Ints], Any]) -> Any:
            return over_partitions(lambda rows: statistic(coarsened(rows, bins)))

        return TrainingRows(pilot, pilot, self.n_variables, over_coarse_partitions)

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
