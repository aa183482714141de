"""A numeric outcome as a target of two states, low and high, whose mean is the number.

The range is not known beforehand. It is guessed widely from the answers, and if it proves too
narrow, the work starts over on the answers that it has.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.result import Result

_ROOM, _WIDENINGS, _MARGIN = 8, 3, 0.02


class _OutOfRange(Exception):
    """An answer came that the range does not suit."""


class NumericLog(AnswerLog):
    """Takes one number a setting, and gives it back as the chances of `low` and `low + span`."""

    low, span, tolerance = 0.0, 1.0, 0.0
    _has_spread = False

    def numbers(self) -> Floats:
        return np.array(list(self._answers.values())).reshape(-1, 1)

    def as_given(self) -> tuple[Ints, Floats]:
        return self._settings(list(self._answers)), self.numbers()

    def learned(self, learn: Callable[[float], Result], tolerance: float) -> Result:
        """`learn` takes a tolerance in chances; this one is relative to the largest answer."""
        room = _ROOM
        while True:
            size = self._guess_range(room)
            try:
                self.tolerance = min(max(tolerance * size / self.span, 1e-15), 0.1)
                result = learn(self.tolerance)
            except _OutOfRange:
                continue
            is_cut_off = result.valid.tables[-1].min() <= 1e-9 and not result.out_of_budget
            if not is_cut_off or room == _ROOM ** (1 + _WIDENINGS):
                return result
            room *= _ROOM

    def tightened(self, result: Result) -> tuple[Result, float, float]:
        """With the range cut down to that of the target's table; and its two ends."""
        least, most = (float(end(result.valid.tables[-1][:, 1])) for end in (np.min, np.max))
        most = most if most - least > 1e-15 else least + 1 / _ROOM  # a constant is the low end

        def stretched(tree: BayesNet) -> BayesNet:
            high = (tree.tables[-1][:, 1] - least) / (most - least)
            return BayesNet(tree.wiring, (*tree.tables[:-1], np.column_stack([1 - high, high])))

        ends = self.low + least * self.span, self.low + most * self.span
        return replace(
            result, function=stretched(result.function), valid=stretched(result.valid)
        ), *ends

    def _guess_range(self, room: float) -> float:
        """Returns the size of the largest answer."""
        numbers = self.numbers() if self.kinds else np.zeros(1)
        least, most, size = numbers.min(), numbers.max(), float(np.abs(numbers).max())
        self._has_spread = most - least > 1e-14 * size
        self.span = float(room * (most - least if self._has_spread else size or 1))
        self.low = float(least / 2 + most / 2 - self.span / 2)
        return size

    def _stacked(self, answers: list[Floats]) -> Floats:
        numbers = np.array(answers).reshape(len(answers))
        high = (numbers - self.low) / self.span
        if len(numbers) and not self._has_spread:
            every = self.numbers()
            if np.ptp(every) > 1e-14 * np.abs(every).max():
                raise _OutOfRange
        if (np.abs(high - 0.5) > 0.5 - _MARGIN).any():
            raise _OutOfRange
        return np.column_stack([1 - high, high])
