"""From uniform numbers to draws, by inverting cumulative distributions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.bins import Bins, Ragged, bin_starts


@dataclass(frozen=True)
class Distributions:
    """Variables' distributions in each state of something hidden, such as a component."""

    cumulative: Floats  # (states, all bins + variables): for each variable, a 0 and then its sums
    starts: Ints  # (variables + 1,): where each variable starts on that second axis
    firsts: Ints  # along the same axis, the index of each bin's first value
    positions: Ragged  # for each value: its bin's number, plus the bin's share at or below it

    @classmethod
    def of(cls, tables: Floats, bins: Sequence[Bins]) -> "Distributions":
        """`tables` is (all bins, states)."""
        starts = bin_starts(bins) + np.arange(len(bins) + 1)
        cumulative = np.zeros((tables.shape[1], starts[-1]))
        for start, part in zip(starts, np.split(tables, bin_starts(bins)[1:-1]), strict=False):
            cumulative[:, start + 1 : start + 1 + len(part)] = part.cumsum(axis=0).T
        firsts = [np.searchsorted(b.positions, np.arange(b.count + 1), side="right") for b in bins]
        positions = Ragged.of([each.positions for each in bins])
        return cls(cumulative, starts, np.concatenate(firsts), positions)

    def draw(self, gaps: Bools, states: Ints, uniforms: Floats) -> Ints:
        """Values (variables, rows, draws) for the `gaps` (rows, variables), and 0 elsewhere.

        `states` is (variables or 1, rows, draws), and `uniforms` is (variables, rows or 1, draws).
        """
        gaps, states, uniforms = map(np.ascontiguousarray, (gaps, states, uniforms))
        drawn = np.zeros((gaps.shape[1], *states.shape[1:]), np.int32)
        _invert(
            *(self.cumulative.ravel(), self.starts, self.firsts),
            *(self.positions.flat, self.positions.starts),
            *(gaps, states, uniforms),
            *(np.empty(states.shape[2], np.uint64), drawn),
        )
        return drawn


def draw_states(chances: Floats, uniforms: Floats) -> Ints:
    """States (1, rows, draws), from `chances` (rows, states) and `uniforms` (1, rows or 1, draws).

    It reuses `Distributions.draw`, with one variable and each row as a hidden state of its own.
    """
    n_rows, n_states = chances.shape
    cumulative, firsts = np.zeros((n_rows, n_states + 1)), np.arange(n_states + 1)
    cumulative[:, 1:] = chances
    np.cumsum(cumulative, axis=1, out=cumulative)
    cumulative /= cumulative[:, -1:].copy()
    by_row = Distributions(cumulative, np.array([0, n_states + 1]), firsts, Ragged.of([firsts[1:]]))
    rows = np.repeat(np.arange(n_rows, dtype=np.int32)[None, :, None], uniforms.shape[2], axis=2)
    return by_row.draw(np.ones((n_rows, 1), np.bool_), rows, uniforms)


@compiled
def _invert(
    cumulative: Floats,
    starts: Ints,
    firsts: Ints,
    positions: Floats,
    value_starts: Ints,
    gaps: Bools,
    states: Ints,
    uniforms: Floats,
    places: Ints,
    drawn: Ints,
) -> None:
    """The loop of `Distributions.draw`, which fills `drawn`. `places` is room for a row's draws.

    A binary search finds each uniform number's bin. Its share of the way through that bin then
    picks the value within it.
    """
    u: Any = np.uint64
    one, width, n_draws = u(1), u(len(firsts)), u(len(places))
    for variable in range(u(len(drawn))):
        start, end = u(starts[variable]), u(starts[variable + one])
        hidden = variable % u(len(states))
        for row in range(u(len(gaps))):
            if not gaps[row, variable]:
                continue
            own, size = row * u(uniforms.shape[1] > 1), end - start - u(2)
            for draw in range(n_draws):
                places[draw] = u(states[hidden, row, draw]) * width + start
            while size:  # binary searches in step and without branches, so that their loads overlap
                half = (size + one) >> one
                for draw in range(n_draws):
                    is_past = cumulative[places[draw] + half] < uniforms[variable, own, draw]
                    places[draw] += half * u(is_past)
                size -= half
            for draw in range(n_draws):
                place = places[draw]
                at = place - u(states[hidden, row, draw]) * width
                first, last = u(firsts[at]), u(firsts[at + one]) - one
                value = first
                if first < last:
                    low, high = cumulative[place], cumulative[place + one]
                    share = (uniforms[variable, own, draw] - low) / (high - low)
                    position, offset = at - start + share, u(value_starts[variable])
                    # Right at once where the bin's values are equally frequent, as they mostly are.
                    value = first + u(share * (last + one - first)) if share < 1 else last
                    while value > first and positions[offset + value - one] >= position:
                        value -= one
                    while value < last and positions[offset + value] < position:
                        value += one
                drawn[variable, row, draw] = value
