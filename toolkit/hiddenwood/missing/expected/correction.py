"""What the expectation leaves over under one kind of gaps: a blend of it with two boosters."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.links import LINKS


@dataclass(frozen=True)
class Booster:
    """Trees over a row's columns, whose gaps take default branches.

    A *stacked* one reads the expectation too, as further columns. For a number, it then predicts
    what that leaves over.
    """

    forest: Forest
    link: str
    is_stacked: bool

    def predict(self, values: Floats, expected: Floats) -> Floats:
        forest = self.forest
        cells = intervals(
            np.hstack([values, expected]) if self.is_stacked else values, forest.edges
        )
        margins = plain_margins(forest, cells)
        is_residual = self.is_stacked and self.link == "identity"
        return expected + margins if is_residual else LINKS[self.link](margins)


@dataclass(frozen=True)
class Correction:
    """For rows that lack every `required` column, and some, but only those that are `allowed`."""

    required: Bools  # (columns,)
    allowed: Bools  # (columns,): the boosters know what to do without these
    boosters: tuple[Booster, ...]
    weights: tuple[float, ...]  # of the boosters; the expectation has the rest

    def covers(self, gaps: Bools) -> Bools:
        fitting = gaps[:, self.required].all(axis=1) & ~gaps[:, ~self.allowed].any(axis=1)
        return np.asarray(fitting & gaps.any(axis=1))

    def apply(self, values: Floats, expected: Floats) -> Floats:
        blend = expected.copy()
        for booster, weight in zip(self.boosters, self.weights, strict=True):
            blend += weight * (booster.predict(values, expected) - expected)
        return blend


def blends(n_candidates: int) -> Floats:
    """(blends, candidates): weights in tenths. The first gives all to the first candidate.

    >>> blends(2)[:2].tolist()
    [[1.0, 0.0], [0.9, 0.1]]
    """
    others = product(range(11), repeat=n_candidates - 1)
    tenths = [(10 - sum(each), *each) for each in others if sum(each) <= 10]
    return np.asarray(np.divide(tenths, 10))
