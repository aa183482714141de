"""Finding where one input's effect jumps or bends, while all other inputs are held.

A *line* is the answers along that input: `x` has the values tried, in rising order, and `y` has the
answers, (values, columns). The *stretch* between two neighbouring values is settled if it holds no
other value, if its ends have one answer, or if it continues a straight line. Any other stretch is
bisected, or tried where the straight lines on its two sides meet.

`slack` is how far two answers may differ and still count as equal.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.exact.accuracy import EXACT, visible_rounding
from hiddenwood.causal.exact.thresholds.axis import Axis, last_place, roundest

# A first scan tries these shares of the range. They are uneven, so that even stairs do not pass for
# a straight line. Few are needed, since each later check tries a new value of every input at once.
_SCAN = np.array([0.11, 0.24, 0.39, 0.5, 0.64, 0.77, 0.9])
_SHORT_LIST = 64  # A list of up to so many values is scanned whole, as its numbers may be codes.
_SHORT_RAMP = 4  # A rise over up to so many steps is written as that many thresholds.
FINEST_STAIRS = 256  # A ramp is tried at two values so near that this many stairs would show.
_FEW_STEPS = 16  # Bisecting so many takes four experiments, which leaves little to save.
_FEW_REVERSALS = 6  # Two jumps on a curve reverse the line's bending up to so many times.
_MOST_RAMPS = 8  # A line with more, and with nothing flat, is taken for a curve.


class Piece(NamedTuple):
    """A stretch over which the answer changes: evenly if it is a ramp, and else in one step."""

    low: float
    high: float
    is_ramp: bool


def scan(axis: Axis) -> list[float]:
    """The values that a line starts with."""
    if isinstance(axis.values, np.ndarray) and len(axis.values) <= _SHORT_LIST:
        return list(axis.values.tolist())
    spread = axis.moved(np.array(axis.ends[:1]), _SCAN * axis.n_steps)
    rounded = [roundest(value - axis.width / 100, value + axis.width / 100) for value in spread]
    return [*axis.ends, *axis.nearest(np.array(rounded)).tolist()]


def next_values(axis: Axis, x: Floats, y: Floats, slack: float) -> list[float]:
    """The values to try next. There are none once the line is known."""
    # On a curve, two equal answers may well have a hump between them.
    is_flat = _is_flat(y, slack) & (not is_curved(y, slack))
    before, after = _witnesses(x)
    is_straight = is_flat | (bends(x, y) <= slack)
    unsettled = np.flatnonzero(~is_straight & (axis.count(x[:-1], x[1:]) > 1))
    found = []
    for left in unsettled.tolist():
        right = left + 1
        low, high, meeting = float(x[left]), float(x[right]), None
        is_left_known = before[left] >= 0 and is_straight[before[left] : left].all()
        is_right_known = after[left] < len(x) and is_straight[right : after[left]].all()
        if is_left_known and is_right_known:
            four = [before[left], left, right, after[left]]
            meeting = _meeting(x[four], y[four], slack)
        if meeting is not None:
            found.append(axis.inside(meeting, low, high))
        elif (is_left_known or not left) and (is_right_known or right == len(x) - 1):
            found.append(_beside_round_end(axis, low, high))
        else:
            found.append(axis.middle(low, high))
    if found:
        return found
    ramps = [piece for piece in _changes(x, y, slack) if axis.count(*piece) > 1]
    if len(ramps) > _MOST_RAMPS and is_curved(y, slack):
        # At a point of inflection, three values are on a line though the curve between them is not.
        # That leaves stretches which are several times as wide as a neighbour.
        widths = np.pad(axis.count(x[:-1], x[1:]), 1, constant_values=np.inf)
        ratios = widths[1:-1] / np.minimum(widths[:-2], widths[2:])
        return [axis.middle(x[n], x[n + 1]) for n in np.flatnonzero((ratios > 3) & (ratios < 16))]
    tests = [value for low, high in ramps for value in _tests_of_ramp(axis, x, low, high)]
    return tests or _rounder_bends(axis, x, y, ramps, slack)


def pieces(axis: Axis, x: Floats, y: Floats, slack: float) -> list[Piece]:
    """The pieces over which a fully searched line changes. Everywhere else it is flat."""
    found = []
    for low, high in _changes(x, y, slack):
        within, n_steps = x[(x >= low) & (x <= high)].tolist(), axis.count(low, high)
        if n_steps <= _SHORT_RAMP and n_steps < len(within):
            found += [Piece(*ends, False) for ends in pairwise(within)]
        else:
            found.append(Piece(float(low), float(high), True))
    return found


def bends(x: Floats, y: Floats) -> Floats:
    """For each stretch, how far it is from continuing a straight line on one side or the other."""
    lefts = np.arange(len(x) - 1)
    before, after = _witnesses(x)
    with np.errstate(invalid="ignore", divide="ignore"):
        on_left = _off_chord(x, y, np.maximum(before, 0), lefts, lefts + 1)
        on_right = _off_chord(x, y, lefts, lefts + 1, np.minimum(after, len(x) - 1))
        # A short neighbour shows less of a curve than there is in the stretch itself.
        on_left *= np.maximum(np.diff(x) / (x[:-1] - x[np.maximum(before, 0)]), 1)
        on_right *= np.maximum(np.diff(x) / (x[np.minimum(after, len(x) - 1)] - x[1:]), 1)
    on_left[before < 0], on_right[after >= len(x)] = np.inf, np.inf
    return np.minimum(on_left, on_right)


def is_rough(x: Floats, y: Floats) -> bool:
    """Whether the line often bends to and fro, as noise and stairs do and curves do not."""
    turns = np.diff(np.diff(y[:, -1]) / np.diff(x))
    turns[np.abs(turns) * np.diff(x)[1:] <= EXACT * np.abs(y).max()] = 0
    reversals = turns[1:] * turns[:-1] < 0
    return bool(reversals.sum() > max(_FEW_REVERSALS, len(reversals) / 3))


def has_lone_steps(y: Floats) -> bool:
    """Whether the answer never changes in two neighbouring stretches, as it does on a ramp."""
    changes = ~_is_flat(y, EXACT * np.abs(y).max())
    return not (changes[1:] & changes[:-1]).any()


def is_curved(y: Floats, slack: float) -> bool:
    """Whether hardly any stretch is flat. Bisecting a jump leaves a flat one each time."""
    return bool(_is_flat(y, slack).mean() < 1 / 4)


def _is_flat(y: Floats, slack: float) -> Bools:
    return np.asarray(np.abs(np.diff(y, axis=0)).max(axis=1) <= slack)


def _witnesses(x: Floats) -> tuple[Ints, Ints]:
    """For each stretch, the nearest places on its two sides that are far enough to give a slope."""
    reach = np.diff(x) / 8
    return np.searchsorted(x, x[:-1] - reach) - 1, np.searchsorted(x, x[1:] + reach, side="right")


def _off_chord(x: Floats, y: Floats, start: Ints, middle: Ints, end: Ints) -> Floats:
    """How far the answer at each `middle` place is from the line between two other places."""
    shares = (x[middle] - x[start]) / (x[end] - x[start])
    chord = y[start] + shares[:, None] * (y[end] - y[start])
    return np.asarray(np.abs(y[middle] - chord).max(axis=1))


def _meeting(x: Floats, y: Floats, slack: float) -> float | None:
    """Where the line through the first two points meets that through the last two, if between."""
    slopes = np.diff(y, axis=0) / np.diff(x)[:, None]
    left, across, right = slopes[:, np.abs(slopes[0] - slopes[2]).argmax()]
    if left == right:
        return None
    meeting = x[1] + (x[2] - x[1]) * (across - right) / (left - right)
    doubt = slack / abs(left - right)
    return roundest(meeting - doubt, meeting + doubt) if x[1] < meeting < x[2] else None


def _beside_round_end(axis: Axis, low: float, high: float) -> float:
    """The value next to a round end that bisection keeps moving towards, or else one in the middle.

    If the threshold is at that end, one experiment shows it, where bisection would take many. That
    is tried once the stretch is at most a quarter of a unit in the end's last digit.
    """
    end = max(high, low, key=last_place)
    unit = min(10.0 ** min(last_place(end), 300), axis.width / 4)
    is_worth_it = axis.count(np.array(low), np.array(high)) > _FEW_STEPS and high - low <= unit / 4
    return axis.inside(end, low, high) if is_worth_it else axis.middle(low, high)


def _changes(x: Floats, y: Floats, slack: float) -> list[tuple[Floats, Floats]]:
    """The ends of the straight runs that are not flat. Each run is made as long as it can be."""
    # A curve is followed more closely than the slack, since the errors of several inputs add up.
    # Rounded answers allow no more than their last digit.
    size = float(np.abs(y).max()) or 1.0
    if is_curved(y, slack) and visible_rounding(y, size) * size < slack / 8:
        slack /= 8

    def is_straight(start: int, end: int) -> bool:
        inner = np.arange(start + 1, end)
        return bool(_off_chord(x, y, np.array([start]), inner, np.array([end])).max() <= slack)

    def reach(start: int) -> int:
        return next(
            (n for n in range(start + 1, len(x) - 1) if not is_straight(start, n + 1)), len(x) - 1
        )

    found, start = [], 0
    while start < len(x) - 1:
        # Within the slack, a run can reach a little past a bend. A rounder end may do as well.
        end = reach(start)
        for earlier in range(max(start + 1, end - 4), end) if end < len(x) - 1 else ():
            if last_place(x[earlier]) > last_place(x[end]) and reach(earlier) >= reach(end):
                end = earlier
                break
        if np.abs(y[end] - y[start]).max() > slack:
            found.append((x[start], x[end]))
        start = end
    return found


def _rounder_bends(
    axis: Axis, x: Floats, y: Floats, ramps: list[tuple[Floats, Floats]], slack: float
) -> list[float]:
    """The roundest value at which each bend could be, given the slack, unless it was tried."""
    places = np.searchsorted(x, np.unique([x[0], *np.ravel(ramps), x[-1]]))
    slopes = np.diff(y[places], axis=0) / np.diff(x[places])[:, None]
    turns = np.abs(np.diff(slopes, axis=0)).max(axis=1)
    doubts = np.minimum(2 * slack / np.maximum(turns, 1e-300), axis.width / 100)
    rounded = [roundest(x[n] - d, x[n] + d) for n, d in zip(places[1:-1], doubts, strict=True)]
    return [*{*axis.nearest(np.array(rounded)).tolist()}.difference(x)]


def _tests_of_ramp(axis: Axis, x: Floats, low: Floats, high: Floats) -> list[float]:
    """Values that would show that a ramp is really stairs, unless such have been tried."""
    within, n_steps = x[(x >= low) & (x <= high)], int(axis.count(low, high))
    if n_steps <= _SHORT_RAMP:
        return [*{*axis.moved(low, np.arange(1, n_steps)).tolist()}.difference(within)]
    near = max(1, n_steps // FINEST_STAIRS)
    distances = axis.count(within[:-1], within[1:])
    if ((distances <= near) & (distances >= near / 8)).any():
        return []
    return [*{float(axis.moved(within[distances.argmax()], np.array(near)))}.difference(within)]
