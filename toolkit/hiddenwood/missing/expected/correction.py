"""What `adapt` learns for one kind of gaps: a blend of the expectation with two boosters.

Throughout, `values` are rows (rows, columns) with NaN for a gap, and `expected` is the model's
expected prediction for them, (rows, outputs).
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.links import LINKS, SEPARABLE, shifted
from hiddenwood.missing.expected.losses import Targets
from hiddenwood.missing.selection import select


@dataclass(frozen=True)
class Booster:
    """Trees over a row's columns, whose gaps take default branches.

    A *stacked* one reads the expectation too, as further columns. For a number, it then predicts
    what that leaves over: a difference, or under a log link a factor.
    """

    forest: Forest
    link: str
    is_stacked: bool

    def predict(self, values: Floats, expected: Floats) -> Floats:
        features = np.hstack([values, expected]) if self.is_stacked else values
        margins = plain_margins(self.forest, intervals(features, self.forest.edges))
        if self.is_stacked and self.link in SEPARABLE:
            return shifted(self.link, expected, margins)
        return LINKS[self.link](margins)


@dataclass(frozen=True)
class Correction:
    """A blend for the rows that lack all `required` columns, and none but the `allowed` ones."""

    required: Bools  # (columns,)
    allowed: Bools  # (columns,): the boosters know what to do without these
    boosters: tuple[Booster, ...]
    weights: tuple[float, ...]  # of the boosters; the expectation has the rest

    def covers(self, gaps: Bools) -> Bools:
        """From the rows' gaps (rows, columns) to whether each is corrected. No whole row is."""
        fitting = gaps[:, self.required].all(axis=1) & ~gaps[:, ~self.allowed].any(axis=1)
        return np.asarray(fitting & gaps.any(axis=1))

    def apply(self, values: Floats, expected: Floats) -> Floats:
        blend = expected.copy()
        for booster, weight in zip(self.boosters, self.weights, strict=True):
            blend += weight * (booster.predict(values, expected) - expected)
        return blend


def best_blend(candidates: Floats, targets: Targets, row: Ints) -> Floats:
    """Weights in tenths for `candidates` (cases, outputs, 3), by the loss on held-out cases.

    The first candidate gets all the weight unless a blend is clearly better. Cases that are copies
    of one `row` are not independent, so their losses are added up.
    """
    tenths = [(10 - a - b, a, b) for a, b in product(range(11), repeat=2) if a + b <= 10]
    _, row = np.unique(row, return_inverse=True)
    blends: list[Floats] = [np.array(each) / 10 for each in tenths]

    def losses(weights: Floats) -> Floats:
        return np.bincount(row, targets.weighted_losses(candidates @ weights))

    return select(blends, losses)
