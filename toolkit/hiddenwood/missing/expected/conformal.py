"""Intervals for the outcome, by split conformal prediction on rows masked as new ones may be.

The masking follows Zaffran, Dieuleveut, Josse and Romano, "Conformal Prediction with Missing
Values" (2023), but by the number of gaps rather than by their pattern, so no row need be kept.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError

_MOST_STEPS = 7


@dataclass(frozen=True)
class Calibration:
    """A score is an error over its scale, which joins `noise` with the spread over the gaps."""

    noise: float  # the root mean squared error, with no cell removed
    n_gaps: Ints  # (steps,): how many cells each step removes, rising from 0
    scores: Floats  # (steps, rows), sorted within each step

    @classmethod
    def of(cls, n_gaps: Ints, errors: Floats, spreads: Floats) -> "Calibration":
        """`errors` and `spreads` are (steps, rows)."""
        noise = max(float(np.sqrt(np.mean(errors[0] ** 2))), 1e-9 * spreads.max(), 1e-100)
        return cls(noise, n_gaps, np.sort(np.abs(errors) / np.hypot(noise, spreads), axis=1))

    def half_widths(self, n_gaps: Ints, spreads: Floats, level: float) -> Floats:
        """Between two steps, their quantiles are interpolated."""
        n_rows = self.scores.shape[1]
        if (rank := max(1, ceil((n_rows + 1) * level - 1e-9))) > n_rows:
            raise InputError(
                f"A level of {level} needs {ceil(level / (1 - level) - 1e-9):,} rows to calibrate "
                f"on, but this model had {n_rows:,}."
            )
        quantiles = np.interp(n_gaps, self.n_gaps, self.scores[:, rank - 1])
        return np.asarray(quantiles * np.hypot(self.noise, spreads))


def steps_of(n_columns: int) -> Ints:
    """Numbers of gaps, from none to all.

    >>> steps_of(3).tolist(), steps_of(60).tolist()
    ([0, 1, 2, 3], [0, 10, 20, 30, 40, 50, 60])
    """
    return np.unique(np.linspace(0, n_columns, _MOST_STEPS).round().astype(np.int64))


def with_more_gaps(gaps: Bools, n_gaps: int, rng: np.random.Generator) -> Bools:
    """Each row's own gaps, and random others until it has `n_gaps`."""
    ranks = (rng.random(gaps.shape) - gaps).argsort(axis=1).argsort(axis=1)
    return np.asarray(gaps | (ranks < n_gaps))
