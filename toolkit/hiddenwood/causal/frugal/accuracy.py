"""How far a model may be from an answer before it counts as wrong."""

from hiddenwood.arrays import Floats

_EXACT = 1e-12  # a tolerance up to this means that the answers are not rounded
_RELATIVE_GOAL = 0.002  # of a rare outcome's probability
ROUNDING = 1e-14  # what 1 - p can leave of a probability of 0


def accuracy_goal(tolerance: float) -> float:
    """Errors below this are put down to the answers' own imprecision, and not chased.

    Interpolation magnifies that imprecision. But an error that a user would notice is never
    excused by much more than the tolerance, since it may come from the wiring.
    """
    return min(max(1e-7, min(100 * tolerance, 1e-3), 5 * tolerance), 0.25)


def resolution(tolerance: float) -> float:
    """The least difference between two answers that is real."""
    return 2 * tolerance if tolerance > _EXACT else ROUNDING / 5


def rarest(answers: Floats) -> float:
    """The least probability above 0."""
    return float(answers[answers > ROUNDING].min(initial=1))


def rare_goal(answers: Floats, tolerance: float) -> float:
    """The accuracy goal, made so fine that the rarest exact answer is right in relative terms."""
    goal = accuracy_goal(tolerance)
    return goal if tolerance > _EXACT else min(goal, _RELATIVE_GOAL * rarest(answers))
