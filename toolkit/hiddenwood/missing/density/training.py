"""The rows that a density learns from, and the tuning of a mixture's prior and size on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.bins import BinLookup, Bins
from hiddenwood.missing.density.mixture import (
    BinnedMixture,
    expected_counts,
    fit_em,
    from_counts,
    random_start,
)
from hiddenwood.missing.selection import first_minimum, hold_out

# The strengths of the prior that are tried, in rows' worth for each component.
_PRIORS = (0.003, 0.1, 0.5, 2.0, 8.0)
# A sixth of the rows is held out: 5 of the smallest table that is split, and of the largest sample
# enough to show any gain that matters.
_FEWEST_TO_HOLD_OUT, _MOST_TO_TUNE_ON = 30, 10_000
# One step of EM is not enough to forget some rows, since its E-step uses the fit that saw them.
_STEPS_TO_FORGET = 2

Sum = TypeVar("Sum")


@dataclass(frozen=True)
class TrainingRows:
    """Rows (rows, variables) of each variable's finest bins, with `GAP` for a missing value.

    *Auxiliary* variables may follow the table's own. They hold a model's prediction, and are always
    missing later. Training with them spends the components on what matters to that model.
    """

    bins: Sequence[Bins]  # the coarse ones, which group the finest
    n_variables: int  # auxiliary ones aside
    rows: Ints
    pilot: Ints  # a bounded sample of `rows`, for the steps that need not see all
    # For a table in partitions, this sums a function over them. `rows` is then `pilot`.
    over_partitions: Callable[[Callable[[Ints], Any]], Any] | None = None
    # The model whose prediction the auxiliary variables hold, if there is one. It takes whole rows
    # of places in `Bins.values` to outputs (rows, outputs), which are NaN where it has none.
    model: Callable[[Ints], Floats] | None = None

    def total(self, statistic: Callable[[Ints], Sum]) -> Sum:
        """A statistic that adds over rows, for all of them."""
        found: Sum = (
            self.over_partitions(statistic) if self.over_partitions else statistic(self.rows)
        )
        return found

    @cached_property
    def coarsened(self) -> BinLookup:
        """A function from rows of the finest bins to rows of `bins`."""
        return BinLookup.of([each.bin_of_finest for each in self.bins], GAP, np.int32)

    def split(self, rng: np.random.Generator) -> tuple["TrainingRows", Ints]:
        """Rows to tune on, and rows held out from them. A tiny table has none to hold out."""
        share = 1 / 6 if len(self.pilot) >= _FEWEST_TO_HOLD_OUT else 0
        parts = hold_out(len(self.pilot), share, rng, most=_MOST_TO_TUNE_ON)
        rows, held_out = (self.pilot[part] for part in parts)
        # Copies of an auxiliary variable predict each other, which would reward sharpness alone.
        held_out[:, self.n_variables + 1 :] = GAP
        return replace(self, rows=rows, pilot=rows, over_partitions=None), held_out


class Tuned(NamedTuple):
    prior: float
    mixture: BinnedMixture


def tune(
    training: TrainingRows,
    held_out: Ints,
    n_components: int,
    counts: Callable[[BinnedMixture, Ints], Floats],
    rng: np.random.Generator,
) -> Tuned:
    """The prior and the size under which EM gives the best held-out likelihood, and that fit.

    `counts` is EM's E-step. A prior that outweighs a component's own rows means that the rows are
    spread too thin, and then a quarter of the components are tried.
    """
    rows, held_out = training.coarsened(training.rows), training.coarsened(held_out)

    def losses(fit: Tuned) -> Floats:
        return -fit.mixture.log_likelihood(held_out)

    def ever_smaller(size: int) -> Iterator[Tuned]:
        start = random_start(training.bins, rows, size, rng)
        train = partial(fit_em, start, lambda mixture: counts(mixture, rows))
        best = first_minimum((Tuned(prior, train(prior)) for prior in _PRIORS), losses)
        yield best
        if size >= 8 and best.prior >= len(rows) / size:
            yield from ever_smaller(size // 4)

    return first_minimum(ever_smaller(n_components), losses)


def retrained_without(mixture: BinnedMixture, rows: Ints, is_held: Bools) -> BinnedMixture:
    """Make a mixture forget some of its training `rows`, by steps of EM on the others."""
    for _ in range(_STEPS_TO_FORGET):
        counts = expected_counts(mixture, rows[~is_held])
        tried = (from_counts(counts, mixture.bins, prior=prior) for prior in _PRIORS)
        mixture = max(tried, key=lambda each: each.log_likelihood(rows[is_held]).sum())
    return mixture
