"""The bands found so far, and the lines that they follow from.

Each band has a *representative*: the value that is set when an experiment asks for that state. It
stays the same for as long as it can, so that earlier answers remain of use when a band is split.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.exact.accuracy import EXACT, NOTICEABLE, visible_rounding
from hiddenwood.causal.exact.answers import AnswerLog, all_certain
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.thresholds import lines, moving
from hiddenwood.causal.exact.thresholds.axis import Axis, last_place
from hiddenwood.ranges import Range

_MOST_ON_A_CURVE = 1000  # So many values follow a parabola to a millionth of its height.
_FINER = 5  # Precise answers are followed so much more closely, since the terms' errors add up.
_LONG_LINE = 64  # Ten bends take fewer values. After so many, rounded answers are suspected.
# Only a sum or a product may have more jumps than this in one range. An input with no more values
# can have a case for each, so another input's threshold may move with it.
MOST_JUMPS = 32
# Two slight changes in a row may each pass a threshold by chance, but hardly three.
_MOST_MOVES = 2
_FLOAT32 = 4 * float(np.finfo(np.float32).eps)  # the error of a few operations in single precision


@dataclass
class _Line:
    input: int
    context: Floats  # the setting of the other inputs
    values: set[float]
    pieces: list[lines.Piece] = field(default_factory=list)


class Grid:
    """Asks for the answers at settings and cells, and refines the bands.

    It decides only on the answers that it has asked for itself, which it keeps. So it takes the
    same steps when it is resumed, and pays for none of them again.
    """

    def __init__(self, axes: Sequence[Axis], log: AnswerLog, tolerance: float) -> None:
        self.axes, self.log = axes, log
        self.allowed = max(tolerance, EXACT)  # the caller's tolerance
        is_finer = isinstance(log, NumericLog) and any(axis.is_ordered for axis in axes)
        # It grows if rounding, noise or a curve calls for that.
        self.tolerance = max(tolerance / _FINER if is_finer else tolerance, EXACT)
        self.is_strict = True  # whether a model is held to the finer tolerance, as the lines are
        self.has_curves = False  # whether it has grown for a curve, past what is allowed
        self.size = 0.0  # of the largest answer
        self.version = 0  # It counts the changes of the bands.
        self._answers: dict[bytes, Floats] = {}
        self._lines: dict[tuple[int, bytes], _Line] = {}
        self._tested: list[set[float]] = [set() for _ in axes]  # thresholds that were nudged
        self.n_finds = [0] * len(axes)  # by input, the lines with a threshold in a new place
        self._favoured: list[list[float]] = [[] for _ in axes]  # earlier representatives
        self.bands = [_bands_of(axis, []) for axis in axes]
        self._representatives = [self._represented(node) for node in range(len(axes))]

    @property
    def n_states(self) -> list[int]:
        return [len(bands) for bands in self.bands]

    @property
    def has_ramps(self) -> bool:
        return any(bands.has_ramps for bands in self.bands)

    @property
    def slack(self) -> float:
        """How far two answers may differ, if the truth is the same."""
        return 2 * self.tolerance * self.size

    @property
    def least_change(self) -> float:
        """Answers that differ by more have different truths, even if that is within the slack.

        Where rounding is the only imprecision, equal truths give equal answers.
        """
        if self.tolerance <= self.allowed or self.has_curves:
            return self.slack
        step = visible_rounding(self.answers, self.size or 1) * self.size
        return min(step / 4, self.slack) or self.slack

    @property
    def goal(self) -> float:
        """The largest error at which a model agrees with an answer, in the answers' units.

        A formula of twenty terms can be off by twenty times the imprecision of one answer. But as
        in `accuracy_goal`, a noticeable error is never excused by much more than the tolerance.
        """
        if self.is_strict and self.tolerance < self.allowed:
            return max(self.allowed, 100 * EXACT) * self.size
        tolerance = max(self.tolerance, self.allowed)
        magnified = min(20 * tolerance, max(NOTICEABLE, 5 * tolerance))
        return max(magnified, 100 * EXACT) * self.size

    @property
    def settings(self) -> Floats:
        """All that it has asked for, (rows, inputs)."""
        return np.frombuffer(b"".join(self._answers)).reshape(-1, len(self.axes))

    @property
    def answers(self) -> Floats:
        return np.array(list(self._answers.values()))

    @property
    def is_certain(self) -> bool:
        """Whether the outcome is a state, and each answer so far names one."""
        answers = self.answers
        return answers.shape[1] > 1 and all_certain(answers)

    def ask(self, settings: Floats, kind: str) -> Floats:
        """The answers as the oracle gives them, (rows, columns)."""
        settings = np.asarray(settings, dtype=float)
        answers = self.log.ask_as_given(settings, kind)
        self._answers.update(zip(map(np.ndarray.tobytes, settings), answers, strict=True))
        self.size = max(self.size, float(np.abs(answers).max(initial=0)))
        return answers

    def cells(self, settings: Floats) -> Ints:
        """The cell that each setting is in, or on a ramp the nearest."""
        pairs = zip(self.bands, settings.T, strict=True)
        return np.column_stack([bands.nearest(values) for bands, values in pairs])

    def settings_of(self, cells: Ints) -> Floats:
        """The setting that stands for each cell."""
        pairs = zip(self._representatives, cells.T, strict=True)
        return np.column_stack([values[states] for values, states in pairs])

    def messages(self, settings: Floats) -> list[Floats]:
        pairs = zip(self.bands, settings.T, strict=True)
        return [bands.weights(values) for bands, values in pairs]

    def inner_ends(self, node: int) -> tuple[Floats, Floats]:
        """The first and last values of each band, a whole step away from the other bands."""
        axis, bands = self.axes[node], self.bands[node]
        firsts = axis.moved(bands.firsts, 1.0 * (axis.nearest(bands.firsts) < bands.firsts))
        lasts = axis.moved(bands.lasts, -1.0 * (axis.nearest(bands.lasts) > bands.lasts))
        return np.minimum(firsts, bands.lasts), np.maximum(lasts, bands.firsts)

    def favour(self, setting: Floats) -> None:
        """Let this setting stand for its cell."""
        for node, value in enumerate(setting.tolist()):
            self._favoured[node].insert(0, value)
            self._representatives[node] = self._represented(node)

    def rounding(self) -> float:
        """The share of the largest answer to which the answers seem to be rounded, or 0."""
        answers = self.answers
        is_single = np.abs(answers).max() < 1e38 and (answers.astype(np.float32) == answers).all()
        return max(visible_rounding(answers, self.size or 1), _FLOAT32 if is_single else 0)

    def scan(self, places: Iterable[tuple[int, Floats]]) -> None:
        """Search the whole range of each input, with the other inputs at the setting beside it."""
        chosen = []
        for node, context in places:
            if self.axes[node].is_ordered:
                # A line that was scanned before needs no visit to thresholds found since.
                is_new = (node, np.delete(context, node).tobytes()) not in self._lines
                knots = [end for piece in self._pieces(node) for end in piece[:2]] * is_new
                values = [context[node], *lines.scan(self.axes[node]), *knots]
                chosen.append(self._line(node, context, values))
        self._follow(chosen)

    def explain(self, setting: Floats, predict: Callable[[Floats], Floats]) -> bool:
        """Look for a threshold that a model's error at a setting is due to. Say if one was found.

        The inputs move one by one to the setting that stands for the cell. If the error changes on
        the way, bisection finds a move that changes it, and that input's line is searched.
        """
        version = self.version

        def error(at: Floats) -> Floats:
            return np.asarray(self.ask(at[None], "search") - predict(at[None]))

        for _ in self.axes:
            corner = self.settings_of(self.cells(setting[None]))[0]
            moved, at_corner = np.flatnonzero(setting != corner), error(corner)
            if np.abs(error(setting) - at_corner).max() <= self.goal / 2:
                break
            while len(moved) > 1:
                half, other_half = np.array_split(moved, 2)
                halfway = setting.copy()
                halfway[half] = corner[half]
                if np.abs(error(halfway) - at_corner).max() > self.goal / 2:
                    setting, moved = halfway, other_half
                else:
                    moved = half
            node = int(moved[0])
            self._search(node, setting, corner[node])
            if self.version > version:
                return True
            # The line is as the bands say, so the error comes from the other end of a ramp.
            below = self.bands[node].below(setting[[node]])[0]
            ends = np.tile(setting, (len(self._representatives[node][below : below + 2]), 1))
            ends[:, node] = self._representatives[node][below : below + 2]
            setting = max(ends, key=lambda end: np.abs(error(end)).max())
        return False

    def _search(self, node: int, setting: Floats, other_value: float) -> None:
        """Find why an input's value in a setting does not act as the other value does."""
        version, value = self.version, float(setting[node])
        if self.is_certain:  # Along a whole line, a decision would mostly stay the same.
            self._follow([self._line(node, setting, [value, other_value])])
            return
        own = [line for line in self._lines.values() if line.input == node]
        for line in own:
            line.values.add(value)
        self._follow(own)
        if self.version == version:
            self.scan([(node, setting)])
            self._follow([self._line(node, setting, [other_value])])

    def _line(self, node: int, context: Floats, values: list[float]) -> _Line:
        """The line through a setting, with some more values to try."""
        key = node, np.delete(context, node).tobytes()
        line = self._lines.setdefault(key, _Line(node, context, set()))
        line.values.update(map(float, values))
        return line

    def _points(self, line: _Line) -> Floats:
        settings = np.tile(line.context, (len(line.values), 1))
        settings[:, line.input] = sorted(line.values)
        return settings

    def _follow(self, chosen: list[_Line]) -> None:
        """Search some lines, and test that their thresholds stay put if the context is nudged."""
        self._settle(chosen)
        tests = []
        for line in chosen:
            tested = self._tested[line.input]
            marks = [mark for mark in self._marks(line) if mark.values[1] not in tested]
            tested.update(mark.values[1] for mark in marks)
            # A threshold may also move with the other inputs' bands, which no nudge leaves.
            self.n_finds[line.input] += bool(marks)
            if self.n_finds[line.input] > MOST_JUMPS:
                raise moving.ThresholdMoves(line.input)
            steps = moving.nudge(self.axes, self.bands, line.context, self.tolerance)
            steps[line.input] = 0
            # A decision is probed along its whole boundary, so a threshold that moves keeps being
            # found in new places. Its nudges can wait for that.
            may_wait = self.n_finds[line.input] <= _MOST_MOVES and self.is_certain
            if marks and steps.any() and not may_wait:
                tests.append((line, marks, steps))
        if not tests:
            return
        # Asking for all at once saves rounds.
        self.ask(np.vstack([part for test in tests for part in self._nudged(*test)]), "probe")
        is_fine = np.array([axis.n_steps > MOST_JUMPS for axis in self.axes])
        for line, marks, steps in tests:
            if self._stays(line, marks, steps):
                continue
            # A threshold may exist only in a corner, which a whole nudge would leave.
            for scale in 1, -1, 1 / 8, -1 / 8:
                self._pursue(line, scale * steps * is_fine, _MOST_MOVES)
            for sign in 1, -1:
                self._pursue(line, sign * steps * ~is_fine, MOST_JUMPS)

    def _pursue(self, line: _Line, steps: Floats, most_moves: int) -> None:
        """Move the context by these steps for as long as that takes a threshold to a new place."""
        for n_moves in count(1):
            if self._stays(line, self._marks(line), steps):
                return
            node, version = line.input, self.version
            knots = [end for piece in line.pieces for end in piece[:2]]
            values = [*lines.scan(self.axes[node]), *knots]
            line = self._line(node, self._moved(line.context, steps), values)
            self._settle([line])
            if self.version == version:
                return
            if n_moves > most_moves:
                raise moving.ThresholdMoves(node)

    def _marks(self, line: _Line) -> list[moving.Mark]:
        return moving.marks(*self._course(line), line.pieces, self.slack)

    def _stays(self, line: _Line, marks: list[moving.Mark], steps: Floats) -> bool:
        pairs = zip(marks, self._nudged(line, marks, steps), strict=True)
        return all(mark.shows_in(self.ask(settings, "probe")) for mark, settings in pairs)

    def _nudged(self, line: _Line, marks: list[moving.Mark], steps: Floats) -> list[Floats]:
        """For each mark, the settings of its values once the line's context has moved."""
        context = self._moved(line.context, steps)
        return [self._points(_Line(line.input, context, {*mark.values})) for mark in marks]

    def _moved(self, setting: Floats, steps: Floats) -> Floats:
        triples = zip(self.axes, setting, steps, strict=True)
        return np.array([axis.moved(value, n) if n else value for axis, value, n in triples])

    def _settle(self, chosen: list[_Line]) -> None:
        """Search some lines side by side until all are known, and then update the bands."""
        unfinished, tolerance = chosen, self.tolerance
        try:
            while unfinished:
                self.ask(np.concatenate([*map(self._points, unfinished)]), "search")
                n_lines = len(unfinished)
                unfinished = [line for line in unfinished if self._extend(line, n_lines)]
        finally:  # If the budget ends, the bands are as good as the answers so far allow.
            self._update(chosen if tolerance == self.tolerance else self._lines.values())

    def _update(self, changed: Collection[_Line]) -> None:
        for line in changed:
            points = self._points(line)
            line.values -= {*points[self.log.is_new(points), line.input]}
            if len(line.values) < 2:
                continue
            axis, x, y = self._course(line)
            line.pieces = lines.pieces(axis, x, y, self._slack_of(y))
            if y.shape[1] > 1 and all_certain(y):  # A state jumps, even if it is not known where.
                ends = np.array([piece.high for piece in line.pieces])
                pairs = zip(axis.moved(ends, -np.ones(1)), ends, strict=True)
                line.pieces = [lines.Piece(low, high, False) for low, high in pairs]
        for node in {line.input for line in changed}:
            bands = _bands_of(self.axes[node], self._pieces(node))
            if bands.names != self.bands[node].names:
                self.bands[node], self.version = bands, self.version + 1
                self._representatives[node] = self._represented(node)
                self._favoured[node] += {*self._representatives[node]} - {*self._favoured[node]}

    def _course(self, line: _Line) -> tuple[Axis, Floats, Floats]:
        points = self._points(line)
        return self.axes[line.input], points[:, line.input], self.ask(points, "search")

    def _slack_of(self, y: Floats) -> float:
        """Rounding blurs a ramp, but it does not hide a step of one cent in a flat line."""
        return self.least_change if lines.has_lone_steps(y) else self.slack

    def _extend(self, line: _Line, n_lines: int) -> bool:
        """Give a line its next values, and say if it has any. The tolerance may have to grow."""
        axis, x, y = self._course(line)
        if self.tolerance < self.allowed and lines.is_rough(x, y):
            self.tolerance = self.allowed
        # All curves together get a third of the budget, which leaves room for the rest of the work.
        share = (self.log.budget or np.inf) / 3 / n_lines
        most = min(max(share, _LONG_LINE / 2), _MOST_ON_A_CURVE)
        most = most if isinstance(axis.values, Range) else len(axis.values)  # A list is finite.
        while values := lines.next_values(axis, x, y, self._slack_of(y)):
            if len(x) + len(values) <= min(_LONG_LINE, most):
                break
            rounding = self.rounding()
            # Rounding makes stairs of a ramp. Past a few hundred, they are not the system's own.
            if self.tolerance < rounding < np.ptp(y) / self.size / lines.FINEST_STAIRS:
                self.tolerance = rounding
            elif len(x) + len(values) > most and lines.is_curved(y, self.slack):
                typical = np.median(lines.bends(x, y)) / self.size / 2
                self.tolerance = float(f"{max(2 * self.tolerance, typical):.1g}")
                self.has_curves = self.tolerance > self.allowed
            else:
                break
        is_new = not line.values.issuperset(values)
        line.values.update(values)
        return is_new

    def _pieces(self, node: int) -> list[lines.Piece]:
        return [each for line in self._lines.values() if line.input == node for each in line.pieces]

    def _represented(self, node: int) -> Floats:
        """The input's representatives: a favoured value, or else one well inside the band."""
        axis, bands = self.axes[node], self.bands[node]
        firsts, lasts = self.inner_ends(node)
        chosen = firsts.copy()
        for state in np.flatnonzero(axis.count(firsts, lasts) > 1):
            chosen[state] = axis.middle(firsts[state], lasts[state])
        favoured = np.array(self._favoured[node][::-1])
        states = bands.below(favoured)
        is_inside = favoured <= bands.lasts[states]
        chosen[states[is_inside]] = favoured[is_inside]
        return chosen


def _bands_of(axis: Axis, pieces: list[lines.Piece]) -> Bands:
    """The coarsest bands under which each of the pieces is a ramp or a jump."""
    if not axis.is_ordered:
        return Bands.of_each(np.asarray(axis.values))
    knots = np.unique([*axis.ends, *(end for piece in pieces for end in piece[:2])])
    changes, is_ramp = np.zeros((2, len(knots) - 1), dtype=bool)
    for piece in pieces:
        covered = (knots[:-1] >= piece.low) & (knots[1:] <= piece.high)
        changes |= covered
        is_ramp |= covered & piece.is_ramp
    is_ramp &= axis.count(knots[:-1], knots[1:]) > 1
    lasts, firsts, is_ramp = knots[:-1][changes], knots[1:][changes], is_ramp[changes]
    # In a range without a step, the rounder side of a jump is taken for the threshold itself.
    for jump in np.flatnonzero(~is_ramp) if axis.is_continuous else ():
        if last_place(lasts[jump]) > last_place(firsts[jump]):
            firsts[jump] = np.nextafter(lasts[jump], np.inf)
        else:
            lasts[jump] = np.nextafter(firsts[jump], -np.inf)
    return Bands(
        np.append(knots[0], firsts), np.append(lasts, knots[-1]), np.append(False, is_ramp)
    )
