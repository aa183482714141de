"""What a model was trained for, which decides what may be done with it.

Refits and `adapt` fit a mean, so they are right only for a loss that is known to aim at one. Each
library's importer sorts its own losses into the kinds below.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Aim:
    """The default is the mean of the outcome or, for a classifier, the true chances."""

    # In words, what a fit to the mean would give up. None if it gives up nothing.
    purpose: str | None = None
    # The quantile of the outcome that the model predicts: one for all outputs, or one for each.
    quantiles: tuple[float, ...] = ()
    # False for a hazard, a rank or the like, which cannot be compared with the outcome.
    predicts_outcome: bool = True
    # No prediction lies outside these.
    bounds: tuple[float, float] = (-np.inf, np.inf)
    # Whether the levels in `quantiles` are those of expectiles.
    are_expectiles: bool = False
    # Whether it is known to have had no offset, so that a bias in its predictions is only an error.
    has_no_offset: bool = False

    def constrained(self, monotone: Iterable[float] | None) -> "Aim":
        """The same aim under a monotone constraint (-1, 0 or 1) for each feature."""
        if self.purpose or monotone is None or not any(monotone):
            return self
        return replace(self, purpose="monotone constraints")


MEAN = Aim()
POSITIVE_MEAN = Aim(bounds=(0.0, np.inf))
POSITIVE_MEAN_WITHOUT_OFFSET = replace(POSITIVE_MEAN, has_no_offset=True)
MEAN_SHARE = Aim(bounds=(0.0, 1.0))
MEDIAN = Aim("the median", (0.5,))


def quantiles(levels: Iterable[float]) -> Aim:
    """
    >>> quantiles([0.9]).purpose
    'the quantile 0.9'
    """
    levels = tuple(map(float, levels))
    listed = ", ".join(f"{level:g}" for level in levels)
    return Aim(f"the quantile{'s' * (len(levels) > 1)} {listed}", levels)


def expectiles(levels: Iterable[float]) -> Aim:
    return Aim("an expectile", tuple(levels), predicts_outcome=False, are_expectiles=True)


def typical_value(loss: object) -> Aim:
    """For a loss, such as Huber's, that predicts the outcome, but not by a mean or a quantile."""
    return Aim(f"the loss {loss!r:.60}")


def score(loss: object) -> Aim:
    """For a loss whose predictions are on another scale than the outcome."""
    return Aim(f"the loss {loss!r:.60}", predicts_outcome=False)


def shared_by(members: Sequence[Aim]) -> Aim:
    """The aim of a model that averages its members, or sets their outputs side by side."""
    if len(set(members)) == 1:
        return members[0]
    return Aim(
        next((member.purpose for member in members if member.purpose), None),
        predicts_outcome=all(member.predicts_outcome for member in members),
    )
