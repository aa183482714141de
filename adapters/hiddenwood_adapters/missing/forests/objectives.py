"""What a model was trained for, which decides what may be done with it.

A refit fits a mean, and `adapt` a mean or a quantile, so they are right only for a loss that is
known to aim at one. Each library's importer sorts its own losses into the kinds below.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.losses import Loss


@dataclass(frozen=True)
class Objective:
    """The default is the mean of the outcome or, for a classifier, the true chances."""

    # What the model was trained for, in words, if that is not a mean: "the median", for example.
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
    # Whether it is known to have had one, so that its predictions match no outcome without it.
    needs_offset: bool = False
    # The link on whose scale an offset is added; None if that is unknown, or there are several.
    offset_link: str | None = None
    # The margin that an offset replaces, as XGBoost's `base_margin` does its `base_score`.
    intercept: float = 0.0
    # Of the Tweedie deviance that it minimised: 0 for squared error, 1 for Poisson, 2 for gamma.
    power: float = 0.0
    is_monotone: bool = False

    @property
    def loss(self) -> Loss:
        """The nearest to its own among the losses that methods can be compared by."""
        is_quantile = len(self.quantiles) == 1 and not self.are_expectiles
        return Loss(self.power, self.quantiles[0] if is_quantile else None)

    def constrained(self, monotone: Iterable[float] | None) -> "Objective":
        """The same objective under a monotone constraint (-1, 0 or 1) for each feature."""
        if monotone is None or not any(monotone):
            return self
        return replace(
            self, trained_for=self.trained_for or "monotone constraints", is_monotone=True
        )

    def shifts(self, offsets: Floats) -> Floats:
        """What a user's offsets add to the margins of the model's own predictions."""
        if self.offset_link is None:
            raise InputError(
                "An offset needs a model with one margin, on a scale that it tells. If this one "
                "was saved by an earlier release, run expect again."
            )
        return offsets - self.intercept

    def check_has_offset(self, offset: object) -> None:
        """Refuse to compare a model with outcomes unless it gets the offset of its training."""
        if self.needs_offset and offset is None:
            raise InputError(
                "The model was trained with an offset. Pass that of these rows as offset=, or "
                "--offset."
            )


MEAN = Objective(offset_link="identity")
MEAN_SHARE = Objective(bounds=(0.0, 1.0), offset_link="logistic")
MEDIAN = Objective("the median", (0.5,), offset_link="identity")
# The Tweedie power of each loss with a name of its own.
POWERS = {"poisson": 1.0, "gamma": 2.0}


def positive_mean(power: float, *, has_no_offset: bool = False) -> Objective:
    """For a Poisson, gamma or Tweedie loss."""
    return Objective(
        bounds=(0.0, np.inf), has_no_offset=has_no_offset, offset_link="exp", power=power
    )


def quantiles(levels: Iterable[float]) -> Objective:
    """For the pinball loss at these levels.

    >>> quantiles([0.9]).trained_for
    'the quantile 0.9'
    """
    levels = tuple(map(float, levels))
    listed = ", ".join(f"{level:g}" for level in levels)
    return Objective(
        f"the quantile{'s' * (len(levels) > 1)} {listed}",
        levels,
        offset_link="identity" if len(levels) == 1 else None,
    )


def expectiles(levels: Iterable[float]) -> Objective:
    return Objective("an expectile", tuple(levels), predicts_outcome=False, are_expectiles=True)


def typical_value(loss: object) -> Objective:
    """For a loss, such as Huber's, that predicts the outcome, but not by a mean or a quantile."""
    return Objective(f"the loss {loss!r:.60}", offset_link=None if loss == "custom" else "identity")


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
