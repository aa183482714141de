"""Telling whether a threshold stays in its place when the other inputs change slightly.

Bands cannot hold one that moves, such as a floor on a sum. A model with bands is then wrong only
between the places that were found, which can be too few settings for any check to meet.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.exact.thresholds.axis import Axis
from hiddenwood.causal.exact.thresholds.lines import Piece

# A nudge is a share of a range's width. The least seldom passes a threshold, and more is needed to
# show through rounding.
_LEAST_NUDGE, _MOST_NUDGE = 1 / 256, 1 / 24
_CLEAR = 3  # A threshold is tested on values at which it shows by so many times the slack.
_MOST_TESTED = 8  # The thresholds of a line that has more are a curve's or stairs', and act alike.


class ThresholdMoves(Exception):
    """Raised if a threshold of the input `node` depends on the value of another input."""

    def __init__(self, node: int) -> None:
        self.node = node


class Mark(NamedTuple):
    """The two values around a jump, or the three around a bend, and how clearly it shows there."""

    values: tuple[float, ...]
    size: float

    def shows_in(self, answers: Floats) -> bool:
        """Whether these answers at its values, (values, columns), have at least half its size."""
        return _size(np.array(self.values), answers) >= self.size / 2


def marks(axis: Axis, x: Floats, y: Floats, pieces: Sequence[Piece], slack: float) -> list[Mark]:
    """A mark for each threshold of a known line that stands clear of the slack."""

    def marked(values: Floats) -> Mark:
        answers = np.column_stack([np.interp(values, x, column) for column in y.T])
        return Mark(tuple(values.tolist()), _size(values, answers))

    jumps = [marked(np.array(piece[:2])) for piece in pieces if not piece.is_ramp]
    found = [mark for mark in jumps if mark.size > _CLEAR * slack]
    ends = {end for piece in pieces if piece.is_ramp for end in piece[:2]}
    bends = sorted(ends.difference(axis.ends, *(mark.values for mark in found[:_MOST_TESTED])))
    # The nearer a mark's values are to the bend, the smaller is the move that it shows.
    n_doublings = max(int(_MOST_NUDGE * axis.n_steps).bit_length(), 1)
    for bend in bends[:: len(bends) // _MOST_TESTED + 1]:
        around = (axis.moved(np.array(bend), 2**n * np.arange(-1, 2)) for n in range(n_doublings))
        found += [mark for mark in map(marked, around) if mark.size > _CLEAR * slack][:1]
    return found[:: len(found) // (2 * _MOST_TESTED) + 1]


def nudge(
    axes: Sequence[Axis], bands: Sequence[Bands], setting: Floats, tolerance: float
) -> Floats:
    """For each input, a few steps towards the middle of its band, or else of its range."""
    steps = np.zeros(len(axes))
    most = np.clip(4 * np.sqrt(tolerance), _LEAST_NUDGE, _MOST_NUDGE)
    for node, (axis, own, value) in enumerate(zip(axes, bands, setting, strict=True)):
        state = own.below(setting[[node]])[0]
        low, high = own.firsts[state], own.lasts[state]
        if value > high or high - low <= own.sliver:
            low, high = axis.ends
        # Unequal shares keep the moves of two inputs from cancelling.
        share = most * (1 - node * 0.618 % 1 / 2)
        count = min(share * axis.n_steps, axis.count(low, high) / 2)
        steps[node] = axis.is_ordered * max(count // 1, 1) * (1 if 2 * value < low + high else -1)
    return steps


def _size(values: Floats, answers: Floats) -> float:
    """The difference of two answers, or how far the second of three is from a straight line."""
    share = (values[1] - values[0]) / (values[2] - values[0]) if len(values) == 3 else 0
    expected = answers[0] + share * (answers[-1] - answers[0])
    return float(np.abs(answers[1] - expected).max())
