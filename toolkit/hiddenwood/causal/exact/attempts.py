"""Learning again, from the answers in hand, until the model agrees with them.

The first attempt takes the task as the user gave it. Only where the answers contradict the model
does a later attempt change the tolerance, give a node more states, or use another seed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.causal.exact.accuracy import EXACT, NOTICEABLE, RELATIVE_GOAL, visible_rounding
from hiddenwood.causal.exact.numeric import NumericLog, learn_number
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.task import Task


@dataclass(frozen=True)
class Attempt:
    """One run of a learner, with the task as it was run."""

    task: Task  # For a numeric outcome, its tolerance has been turned into a probability.
    result: Result
    tolerance: float  # as a user would pass it

    @property
    def contradicts_answers(self) -> bool:
        return not self.result.out_of_budget and self.result.misfit > self.task.goal

    @property
    def suspects(self) -> list[int]:
        """The nodes that have too few states for the answers."""
        return sorted(self.result.excess) if self.result.misfit > self.task.rare_goal else []

    @property
    def is_coarse(self) -> bool:
        """Whether a wide tolerance has hidden an effect that is too large to be imprecision."""
        excused = max(2 * self.tolerance, NOTICEABLE) * self.task.log.size
        return self.tolerance > EXACT and self.result.misfit * self.task.log.unit > excused


def best_attempt(learn: Callable[[Task], Result], task: Task) -> Attempt:
    """Run `learn`, and run it again on a changed task for as long as that may fit the answers.

    All attempts share one log, so none pays for an answer that an earlier one obtained.
    """
    log = task.log

    def attempt(task: Task) -> Attempt:
        log.was_cut = False
        if isinstance(log, NumericLog):
            return Attempt(*learn_number(learn, task, log), task.tolerance)
        return Attempt(task, learn(task), task.tolerance)

    last = attempt(task)
    while changed := _next_task(task, last):
        task = changed
        last = attempt(task)
    if last.contradicts_answers and not last.suspects:  # The search may have been unlucky.
        last = attempt(replace(task, seed=task.seed + 1))
    if last.contradicts_answers or last.result.out_of_budget or not last.is_coarse:
        return last

    # Interpolation overlooks effects of up to 8 times its tolerance, of which only twice may be
    # imprecision. So a quarter of the tolerance finds every effect that is sure to be real.
    for divisor in (4, 16):
        finer = attempt(replace(task, tolerance=task.tolerance / divisor))
        if finer.result.out_of_budget:
            break
        # It is judged by the tolerance that the answers have, and not the one that it worked with.
        judged = replace(finer.task, tolerance=finer.task.tolerance * divisor)
        finer = Attempt(judged, finer.result, task.tolerance)
        if not finer.is_coarse:
            return finer
    return attempt(task)


def _next_task(task: Task, last: Attempt) -> Task | None:
    """The task with visible rounding allowed for, or with more nodes open; if either may help."""
    log, result = task.log, last.result
    if result.out_of_budget:
        return None
    rounding = visible_rounding(log.as_given, log.size)
    if last.contradicts_answers and rounding > task.tolerance:
        return replace(task, tolerance=rounding)
    # If too few states leave an error that is tiny beside the answers' range, then imprecise
    # answers are a likelier cause than a missing state, and no node is opened for it.
    imprecision = RELATIVE_GOAL * np.ptp(log.answers, axis=0).max()
    growing = task.may_grow.intersection(last.suspects)
    if max(result.excess.values(), default=0) <= imprecision:
        growing = frozenset()
    if not last.contradicts_answers and result.table_error > NOTICEABLE:
        growing = task.may_grow  # No tables fit the function, and any node may be the cause.
    if growing <= task.open_nodes:
        return None
    # Where the wiring is wrong, nodes could grow until their tables hold every setting.
    log.default_budget(max(10 * log.n_experiments, 2000))
    return replace(task, open_nodes=task.open_nodes | growing)
