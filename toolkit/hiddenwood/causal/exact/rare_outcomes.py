"""The last tests of a system with sharp rules, whatever kind of model has been learned for it.

An outcome such as "every part is sound" needs many conditions at once, so random settings do not
meet it. *Corners*, at which all inputs pull one way, do. A model that has met such an outcome once
may still lack some of its conditions. So each input is then moved alone, across its *border*.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from hiddenwood.arrays import Floats, split_by
from hiddenwood.causal.exact.answers import AnswerLog, OutOfBudget, few_distinct
from hiddenwood.causal.exact.thresholds.axis import Axis, uniform

Predict = Callable[[Floats], Floats]  # It answers as the oracle does.

_N_PREDICTIONS = 50_000  # The inputs' directions are found from at most about so many.
# An outcome is rare if the model gives it at less than this share of so many uniform settings.
_RARE, _N_UNIFORM = 0.02, 2000
_MOST_BORDERS = 3  # Each costs a few experiments an input, so only the rarest outcomes get one.
_N_VALUES = 17  # A range is crossed in steps of a sixteenth.


def misses_a_rare_outcome(
    log: AnswerLog, axes: Sequence[Axis], predict: Predict, goal: float, *, with_borders: bool
) -> bool:
    """Ask the corners and then the borders, and say whether the model misses the goal at any."""
    if not few_distinct(log.as_given):
        return False  # A smooth system shows a fault at almost any setting.
    borders = _borders(log, axes, predict, goal) if with_borders else ()
    for settings in chain([_corners(axes, predict, log.settings)], borders):
        new = settings[log.is_new(settings)].astype(log.settings.dtype)
        try:
            if len(new) and np.abs(predict(new) - log.ask_as_given(new, "probe")).max() > goal:
                return True
        except OutOfBudget:
            break
    return False


def _borders(
    log: AnswerLog, axes: Sequence[Axis], predict: Predict, goal: float
) -> Iterator[Floats]:
    """The border of each rare outcome, including any that the corners have shown."""
    drawn = uniform(axes, _N_UNIFORM, np.random.default_rng(0)).astype(log.settings.dtype)
    for setting in _with_rare_outcomes(log, predict(drawn), goal):
        lines = _lines(axes, setting)
        answers = _along(lines, predict)
        elsewhere = _along(_lines(axes, drawn[0]), predict)
        # The ends of a plain sum are rare too, but other settings have tested the same terms.
        if np.abs(_effects(answers) - _effects(elsewhere)).max() > goal:
            yield _border(axes, lines, answers, goal)


def _corners(axes: Sequence[Axis], predict: Predict, answered: Floats) -> Floats:
    """Settings with all inputs low, central or high, or all for or against one of the outcomes."""
    low, high = np.transpose([axis.ends for axis in axes])
    central = [axis.nearest(np.array([sum(axis.ends) / 2]))[0] for axis in axes]
    contexts = answered[:: 1 + 2 * answered.size // _N_PREDICTIONS]

    def means_at(ends: Floats) -> Floats:
        """(inputs, outcomes): the mean answer with each input in turn set to its end."""
        is_set = np.eye(len(axes), dtype=bool)[:, None]
        settings = np.where(is_set, ends.astype(contexts.dtype), contexts).reshape(-1, len(axes))
        return np.asarray(predict(settings).reshape(len(axes), len(contexts), -1).mean(axis=1))

    rises = (means_at(high) > means_at(low)).T  # whether each high end favours each outcome
    return np.vstack([low, central, high, np.where(rises, high, low), np.where(rises, low, high)])


def _with_rare_outcomes(log: AnswerLog, typical: Floats, goal: float) -> Floats:
    """The first answered setting of each outcome that is rare among the `typical` answers."""
    outcomes, firsts = np.unique(log.as_given, axis=0, return_index=True)
    shares = np.array([(np.abs(typical - each).max(axis=1) <= goal).mean() for each in outcomes])
    rarest = np.lexsort([firsts, shares])[:_MOST_BORDERS]
    return np.asarray(log.settings[firsts[rarest[shares[rarest] < _RARE]]])


def _lines(axes: Sequence[Axis], setting: Floats) -> list[Floats]:
    """For each input, the setting with that input at each of its states, or across its range."""
    lines = []
    for node, axis in enumerate(axes):
        count = _N_VALUES if axis.is_ordered else int(axis.n_steps) + 1
        values = np.unique(axis.nearest(np.linspace(*axis.ends, count)))
        lines.append(np.tile(setting, (len(values), 1)))
        lines[-1][:, node] = values
    return lines


def _along(lines: list[Floats], predict: Predict) -> list[Floats]:
    """The model's answers on each line, from one call."""
    return split_by(predict(np.vstack(lines)), [len(line) for line in lines])


def _effects(answers: list[Floats]) -> Floats:
    """How the answers change from the start of each line, for all lines end to end."""
    return np.vstack([own - own[0] for own in answers])


def _border(
    axes: Sequence[Axis], lines: list[Floats], answers: list[Floats], goal: float
) -> Floats:
    """The settings of the lines. Where the answers are flat along a range, the two ends will do."""
    kept = []
    for axis, line, own in zip(axes, lines, answers, strict=True):
        changes = np.abs(np.diff(own, axis=0)).max(axis=1, initial=0) > goal
        is_an_end = np.append(True, changes) | np.append(changes, True)
        kept.append(line[is_an_end] if axis.is_ordered else line)
    return np.vstack(kept)
