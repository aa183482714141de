"""Asking answered settings again, to find a system that is noisy or has changed."""

import numpy as np

from hiddenwood.arrays import Floats, Ints

# Where half of all answers would differ, this many repeats miss that once in 256 runs.
MOST_REPEATS = 8


def rows_to_repeat(answers: Floats) -> Ints:
    """The rows of `answers`, which is (rows, answer columns), whose settings are asked again.

    Distinct answers get equal shares, because noise often shows in the rare ones. Each share is
    drawn from all of its rows, early and late, because a system may change on the way. The rows
    come in reverse, so that an answer that depends on its place in a batch differs too.
    """
    if len(answers) <= MOST_REPEATS:
        return np.arange(len(answers))[::-1]
    _, kinds, counts = np.unique(answers, axis=0, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(0).permutation(len(answers))
    by_kind = shuffled[np.argsort(kinds[shuffled], kind="stable")]
    turns = np.empty(len(answers), dtype=int)  # how many rows of the same answer come before
    turns[by_kind] = np.concatenate([np.arange(count) for count in counts])
    chosen = shuffled[np.argsort(turns[shuffled], kind="stable")[:MOST_REPEATS]]
    return np.sort(chosen)[::-1]
