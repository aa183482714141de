"""What a model was trained for, which decides what may be done with it.

Refits and `adapt` fit a mean, so they are right only for a loss that is known to aim at one. Each
library's importer sorts its own losses into the kinds below.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Objective:
    """The default is the mean of the outcome or, for a classifier, the true chances."""

    # In words, what a fit to the mean would give up. None if it gives up nothing.
    trained_for: str | None = None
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

    def constrained(self, monotone: Iterable[float] | None) -> "Objective":
        """The same objective under a monotone constraint (-1, 0 or 1) for each feature."""
        if self.trained_for or monotone is None or not any(monotone):
            return self
        return replace(self, trained_for="monotone constraints")


MEAN = Objective()
POSITIVE_MEAN = Objective(bounds=(0.0, np.inf))  # by a Poisson, gamma or Tweedie loss
POSITIVE_MEAN_WITHOUT_OFFSET = replace(POSITIVE_MEAN, has_no_offset=True)
MEAN_SHARE = Objective(bounds=(0.0, 1.0))
MEDIAN = Objective("the median", (0.5,))


def quantiles(levels: Iterable[float]) -> Objective:
    """For the pinball loss at these levels.

    >>> quantiles([0.9]).trained_for
    'the quantile 0.9'
    """
    levels = tuple(map(float, levels))
    listed = ", ".join(f"{level:g}" for level in levels)
    return Objective(f"the quantile{'s' * (len(levels) > 1)} {listed}", levels)


def expectiles(levels: Iterable[float]) -> Objective:
    return Objective("an expectile", tuple(levels), predicts_outcome=False, are_expectiles=True)


def typical_value(loss: object) -> Objective:
    """For a loss, such as Huber's, that predicts the outcome, but not by a mean or a quantile."""
    return Objective(f"the loss {loss!r:.60}")


def score(loss: object) -> Objective:
    """For a loss whose predictions are on another scale than the outcome."""
    return Objective(f"the loss {loss!r:.60}", predicts_outcome=False)


def shared_by(members: Sequence[Objective]) -> Objective:
    """The objective of a model that averages its members, or sets their outputs side by side."""
    if len(set(members)) == 1:
        return members[0]
    return Objective(
        next((member.trained_for for member in members if member.trained_for), None),
        predicts_outcome=all(member.predicts_outcome for member in members),
    )
