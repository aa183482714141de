"""Learning again, from the answers in hand, until the model agrees with them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from hiddenwood.causal.exact.accuracy import EXACT, accuracy_goal, visible_rounding
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.result import Result

# Learners overlook effects of up to 8 times the tolerance, and only twice the tolerance may be
# imprecision. So a quarter of it finds every effect that is sure to be real.
_FINER, _FINER_ATTEMPTS = 4, 2
_NOTICEABLE = 1e-3  # an error, as a probability or as a share of the largest answer
_IMPRECISION = 2e-3  # Rows that miss two states by less are likelier imprecise than a third state.
_GROWTH, _LEAST_BUDGET = 10, 2000  # for growing, as a multiple of the experiments so far; at least

# It takes a tolerance in probabilities, and the hidden nodes that may gain states.
Learn = Callable[[float, frozenset[int]], Result]


@dataclass(frozen=True)
class Attempt:
    """A numeric outcome is learned as a probability, so it has a tolerance in either unit."""

    result: Result
    tolerance: float  # as a user would pass it
    chance_tolerance: float
    grown: frozenset[int]

    @property
    def contradicts_answers(self) -> bool:
        goal = accuracy_goal(self.chance_tolerance)
        return not self.result.out_of_budget and self.result.misfit > goal


def best_attempt(
    learn: Learn, log: AnswerLog, tolerance: float, may_grow: Collection[int]
) -> Attempt:
    """Take the user's word first. Depart from it only where the answers contradict the model.

    Then answers that are visibly rounded get that tolerance, and the nodes at fault among
    `may_grow` get as many states as they need.
    """

    def attempt(tolerance: float, grown: frozenset[int]) -> Attempt:
        if not isinstance(log, NumericLog):
            return Attempt(learn(tolerance, grown), tolerance, tolerance, grown)
        result = log.learned(lambda own: learn(own, grown), tolerance)
        return Attempt(result, tolerance, log.tolerance, grown)

    last = attempt(tolerance, frozenset())
    if last.contradicts_answers and (rounding := rounding_in(log)) > tolerance:
        last = attempt(rounding, last.grown)
    while last.contradicts_answers and last.result.excess > _IMPRECISION:
        growing = last.grown | {*last.result.suspects}.intersection(may_grow)
        if growing == last.grown:
            break
        # Where the wiring is wrong, nodes can grow until their tables hold every setting.
        log.keep_within(max(_GROWTH * log.n_experiments, _LEAST_BUDGET))
        last = attempt(last.tolerance, growing)
    if last.contradicts_answers or last.result.out_of_budget or not _is_coarse(last, log):
        return last
    for power in range(1, 1 + _FINER_ATTEMPTS):
        finer = attempt(last.tolerance / _FINER**power, last.grown)
        if finer.result.out_of_budget:
            break
        # It is judged by the tolerance that the answers have, and not the one that it worked with.
        finer = Attempt(
            finer.result, last.tolerance, finer.chance_tolerance * _FINER**power, last.grown
        )
        if not _is_coarse(finer, log):
            return finer
    return attempt(last.tolerance, last.grown)


def rounding_in(log: AnswerLog) -> float:
    """The tolerance that the answers' decimals suggest, or 0."""
    return visible_rounding(log.as_given()[1], _size(log))


def _size(log: AnswerLog) -> float:
    """What a user's tolerance is a share of."""
    return float(np.abs(log.numbers()).max(initial=0)) if isinstance(log, NumericLog) else 1.0


def _is_coarse(attempt: Attempt, log: AnswerLog) -> bool:
    """Whether a wide tolerance has hidden an effect that is too large to be imprecision."""
    misfit = attempt.result.misfit * (log.span if isinstance(log, NumericLog) else 1)
    excused = max(2 * attempt.tolerance, _NOTICEABLE) * _size(log)
    return attempt.tolerance > EXACT and misfit > excused
