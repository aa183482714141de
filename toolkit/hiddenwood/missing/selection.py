"""Holding rows out, and choosing among candidates by their losses on those rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import check_count

# With fewer rows than this, a mean and its standard error are too rough to decide anything by.
FEWEST_ROWS = 20
# Fewer rows with some kind of gaps are too few to learn from or to score.
FEWEST_WITH_GAPS = 10
# A mean over this many rows has a standard error of 3% of one row's spread. Checks use no more.
ENOUGH_ROWS = 1000
# Standard errors that chance exceeds once in 30,000 tries. A refusal needs this much evidence.
BEYOND_DOUBT = 4
FOLDS = 5  # in cross-validation, as is customary. A single split holds out one such part

Candidate = TypeVar("Candidate")


def sample_rows(n_rows: int, most: int | None, rng: np.random.Generator) -> Ints:
    """The ascending positions of `most` random rows; or of all rows, if there are no more."""
    if most is None or n_rows <= check_count("max_rows", most):
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, most, replace=False))


def hold_out(
    n_rows: int,
    share: float,
    rng: np.random.Generator,
    classes: Ints | None = None,
    most: int | None = None,
) -> tuple[Ints, Ints]:
    """Split up to `most` random rows into rows to train on, and a `share` that is held out.

    If each row's class is given, every class has a row among those to train on.
    """
    order = rng.permutation(n_rows)
    firsts = np.empty(0, int)
    if classes is not None:
        _, firsts = np.unique(classes[order], return_index=True)
    order = np.concatenate([order[firsts], np.delete(order, firsts)])[:most]
    n_kept = max(len(firsts), int(len(order) * (1 - share)))
    return order[:n_kept], order[n_kept:]


def standard_error(values: Floats) -> float:
    """The standard error of the mean of independent values. It is infinite for fewer than two."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.inf


def is_clearly_positive(values: Floats, standard_errors: float = 2) -> bool:
    """Whether the mean of independent values lies above 0 by so many standard errors."""
    return len(values) > 1 and bool(values.mean() > standard_errors * standard_error(values))


def select(candidates: Sequence[Candidate], losses: Callable[[Candidate], Floats]) -> Candidate:
    """The candidate with the least loss if it clearly beats the first, and otherwise the first.

    `losses` gives a candidate's loss on each held-out row. "Clearly" is by one standard error of
    the paired differences, after the one-standard-error rule of Breiman, Friedman, Olshen and Stone
    (1984). So the first candidate should be the simplest.

    >>> select([[3, 3, 3], [0, 4, 4]], np.array), select([[3, 3, 3], [1, 2, 3]], np.array)
    ([3, 3, 3], [1, 2, 3])
    """
    by_row = [losses(candidate) for candidate in candidates]
    best = int(np.argmin(np.sum(by_row, axis=1)))
    is_clear = is_clearly_positive(by_row[0] - by_row[best], standard_errors=1)
    return candidates[best if is_clear else 0]


def first_minimum(
    candidates: Iterable[Candidate], losses: Callable[[Candidate], Floats]
) -> Candidate:
    """Try candidates in turn until the loss stops falling, and give the last that lowered it.

    This is early stopping. If `candidates` is a generator, the later ones are never trained.
    """
    remaining = iter(candidates)
    best = next(remaining)
    least = losses(best).sum()
    for candidate in remaining:
        loss = losses(candidate).sum()
        if not loss < least:
            break
        best, least = candidate, loss
    return best
