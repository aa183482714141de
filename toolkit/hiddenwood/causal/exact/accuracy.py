"""How far a model may be from an answer before it counts as wrong."""

import numpy as np

from hiddenwood.arrays import Floats

EXACT = 1e-12  # a tolerance up to this means that the answers are not rounded
_RELATIVE_GOAL = 0.002  # of a rare outcome's probability
ROUNDING = 1e-14  # what 1 - p can leave of a probability of 0
# Answers with fewer digits, such as 0.25 or 140, are likelier exact than rounded.
_COARSEST_ROUNDING = 1e-3


def accuracy_goal(tolerance: float) -> float:
    """Errors below this are put down to the answers' own imprecision, and not chased.

    Interpolation magnifies that imprecision. But an error that a user would notice is never
    excused by much more than the tolerance, since it may come from the wiring.
    """
    return min(max(1e-7, min(100 * tolerance, 1e-3), 5 * tolerance), 0.25)


def resolution(tolerance: float) -> float:
    """The least difference between two answers that is real."""
    return 2 * tolerance if tolerance > EXACT else ROUNDING / 5


def rarest(answers: Floats) -> float:
    """The least probability above 0."""
    return float(answers[answers > ROUNDING].min(initial=1))


def rare_goal(answers: Floats, tolerance: float) -> float:
    """The accuracy goal, made so fine that the rarest exact answer is right in relative terms."""
    goal = accuracy_goal(tolerance)
    return goal if tolerance > EXACT else min(goal, _RELATIVE_GOAL * rarest(answers))


def visible_rounding(answers: Floats, size: float) -> float:
    """The last decimal place that most distinct answers have, as a share of `size`; or else 0.

    Not every answer need show it, since probabilities that miss a sum of 1 have been rescaled.

    >>> visible_rounding(np.array([[0.123457, 0.876543], [0.5, 0.5], [0.000012, 0.999988]]), 1)
    1e-06
    >>> visible_rounding(np.array([[0.25, 0.75]]), 1), visible_rounding(np.array([[np.pi]]), 4)
    (0.0, 0.0)
    """
    distinct = np.unique(answers[answers.any(axis=1)], axis=0)
    if not len(distinct):
        return 0.0
    decimals = int(np.floor(-np.log10(size)))
    while (step := float(f"1e{-decimals}") / size) > EXACT:
        is_rounded = np.abs(distinct - distinct.round(decimals)).max(axis=1) <= ROUNDING * size
        if is_rounded.mean() > 0.5:
            return step if step <= _COARSEST_ROUNDING else 0.0
        decimals += 1
    return 0.0
