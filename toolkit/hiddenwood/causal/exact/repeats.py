"""Asking answered settings again, to find a system that is noisy or has changed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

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
    shuffled = np.random.default_rng(0).permutation(len(answers))
    # A row's turn is the number of shuffled rows with the same answer that come before it.
    turns = defaultdict[bytes, Iterator[int]](count)
    order = np.argsort([next(turns[answers[row].tobytes()]) for row in shuffled], kind="stable")
    chosen = shuffled[order[:MOST_REPEATS]]
    return np.sort(chosen)[::-1]
