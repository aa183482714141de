"""A numeric outcome as a target of two states, low and high, whose mean is the number.

An answer y is logged as the probability P(high) = (y - low) / unit, where the *range* goes from
`low` to `low + unit`. The learners then work as they do for any other target.

The range is not known beforehand. It is guessed widely from the answers. If it proves too narrow,
learning starts over, and reuses the answers in the log.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet, two_states
from hiddenwood.causal.exact.accuracy import FINEST, ROUNDING
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.task import Task

# The range starts as this multiple of the answers' spread. If the learned model reaches past it,
# it is widened by this factor again, up to three times.
_ROOM = 8


class _OutOfRange(Exception):
    """An answer came that the range does not suit."""


class NumericLog(AnswerLog):
    """Takes one number a setting, and gives it back as the chances of `low` and `low + unit`."""

    low = 0.0
    _is_constant = True  # whether all answers were equal when the range was guessed

    @property
    def as_given(self) -> Floats:
        return np.array(list(self._answers.values())).reshape(-1, 1)

    @property
    def size(self) -> float:
        return float(np.abs(self.as_given).max(initial=0))

    def in_given_form(self, distributions: Floats) -> Floats:
        return self.low + distributions[:, 1:] * self.unit

    def guess_range(self, room: float) -> None:
        """Centre the range on the answers so far, and make it `room` times their spread."""
        numbers = self.as_given if self.kinds else np.zeros(1)
        self._is_constant = not self._has_spread()
        self.unit = float(room * ((self.size or 1) if self._is_constant else np.ptp(numbers)))
        self.low = float(numbers.min() / 2 + numbers.max() / 2 - self.unit / 2)

    def _has_spread(self) -> bool:
        return bool(self.kinds and np.ptp(self.as_given) > ROUNDING * self.size)

    def _stacked(self, answers: list[Floats]) -> Floats:
        """The numbers as distributions (rows, 2). The log hands out all answers through this."""
        high = (np.array(answers).reshape(len(answers)) - self.low) / self.unit
        # Near its ends, an answer would pass for a certain state.
        if (np.abs(high - 0.5) > 0.48).any() or (self._is_constant and self._has_spread()):
            raise _OutOfRange
        return two_states(high)


def learn_number(
    learn: Callable[[Task], Result], task: Task, log: NumericLog
) -> tuple[Task, Result]:
    """Run `learn` until the range is wide enough, and return the task as it was run and its result.

    That task's tolerance is a probability, where the given one is a share of the largest answer.
    The result's tables are for the range that the log has at the end.
    """
    room = _ROOM
    while True:
        log.guess_range(room)
        log.was_cut = False
        scaled = replace(task, tolerance=np.clip(task.tolerance * log.size / log.unit, FINEST, 0.1))
        try:
            result = learn(scaled)
        except _OutOfRange:
            continue
        # A table entry of 0 means that the model's extremes lie beyond the range.
        if result.net.tables[-1].min() > 1e-9 or result.out_of_budget or room == _ROOM**4:
            return scaled, result
        room *= _ROOM


def tightened(result: Result, log: NumericLog) -> tuple[Result, tuple[float, float]]:
    """The result with the range cut down to that of the target's table; and the range's ends."""
    chances = result.net.tables[-1][:, 1]
    least = float(chances.min())
    width = float(np.ptp(chances)) if np.ptp(chances) > FINEST else 1 / _ROOM

    def stretched(net: BayesNet) -> BayesNet:
        high = (net.tables[-1][:, 1] - least) / width
        return BayesNet(net.wiring, (*net.tables[:-1], two_states(high)))

    ends = log.low + least * log.unit, log.low + (least + width) * log.unit
    return replace(result, function=stretched(result.function), net=stretched(result.net)), ends
