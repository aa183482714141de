"""How far a model may be from an answer before it counts as wrong.

The *tolerance* is how far the oracle's answers may be from the truth. The *goal* is how near to
them a model must come.
"""

import numpy as np

from hiddenwood.arrays import Floats

EXACT = 1e-12  # A tolerance up to this means that the answers are not rounded.
FINEST = 1e-15  # Floating-point numbers can meet no smaller tolerance.
ROUNDING = 1e-14  # This much is what computing 1 - p can leave of a probability of 0.
NOTICEABLE = 1e-3  # A user would notice this error, and would not put it down to rounding.
RELATIVE_GOAL = 2 * NOTICEABLE  # as a share of a rare outcome's probability


def accuracy_goal(tolerance: float) -> float:
    """Errors below this are put down to the answers' own imprecision, and not chased.

    Interpolation magnifies that imprecision about a hundredfold. But a noticeable error is never
    excused by much more than the tolerance, since it may come from a wrong wiring.
    """
    return min(max(1e-7, min(100 * tolerance, NOTICEABLE), 5 * tolerance), 0.25)


def rare_goal(answers: Floats, tolerance: float) -> float:
    """The accuracy goal, made so fine that the rarest exact answer is right in relative terms."""
    goal = accuracy_goal(tolerance)
    return goal if tolerance > EXACT else min(goal, RELATIVE_GOAL * rarest(answers))


def rarest(answers: Floats) -> float:
    """The least probability above 0."""
    return float(answers[answers > ROUNDING].min(initial=1))


def visible_rounding(answers: Floats, size: float) -> float:
    """The step to which the answers seem to be rounded, as a share of `size`; or 0 if none shows.

    `answers` is (rows, values), and `size` is their scale, which is 1 for probabilities. The step
    is the coarsest decimal place at which more than half of the distinct rows end.

    Not every answer need show it, since probabilities that miss a sum of 1 have been rescaled.
    Answers with few digits, such as 0.25 or 140, are likelier exact than rounded.

    >>> visible_rounding(np.array([[0.123457, 0.876543], [0.5, 0.5], [0.000012, 0.999988]]), 1)
    1e-06
    >>> visible_rounding(np.array([[0.25, 0.75]]), 1), visible_rounding(np.array([[np.pi]]), 4)
    (0.0, 0.0)
    """
    distinct = np.unique(answers[answers.any(axis=1)], axis=0)
    if not len(distinct):
        return 0.0
    fewest_decimals = int(np.floor(-np.log10(size)))
    exact_decimals = int(-np.log10(size * EXACT))
    for decimals in range(fewest_decimals, exact_decimals):
        is_rounded = np.abs(distinct - distinct.round(decimals)).max(axis=1) <= ROUNDING * size
        if is_rounded.mean() > 0.5:
            step = float(f"1e{-decimals}") / size
            return step if step <= NOTICEABLE else 0.0
    return 0.0
