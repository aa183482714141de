"""The states of an input that is a number: the bands between its thresholds.

Within a band, the input's value makes no difference. From one band to the next, its effect either
jumps, or changes along a straight line, which is called a *ramp*. A value on a ramp is a mix of the
two states at its ends, so a model that is linear in each input's distribution interpolates there.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints

_NUMBER = r"(-?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)"
_NAME = re.compile(rf"(at|from|above|ramp_to)_{_NUMBER}(?:_(to|below)_{_NUMBER})?")


@dataclass(frozen=True, eq=False)
class Bands:
    """Each field has an entry for each state, from low to high. A band may be a single number.

    >>> bands = Bands.from_names(["from_0_to_10", "ramp_to_20", "above_20_to_30"])
    >>> bands.weights(np.array([5, 12.5, 20, 20.1])).T.tolist()
    [[1.0, 0.0, 0.0], [0.75, 0.25, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """

    firsts: Floats  # the lowest number in the band
    lasts: Floats  # the highest
    ramps: Bools  # whether a ramp leads up to it from the band before

    @classmethod
    def of_each(cls, values: Floats) -> Self:
        """A state for each of the values."""
        return cls(values, values, np.zeros(len(values), dtype=bool))

    @classmethod
    def from_names(cls, names: Sequence[object]) -> Self | None:
        """The reverse of `names`, or None if these states are no bands."""
        rows = []
        for name in names:
            if not (found := _NAME.fullmatch(str(name))):
                return None
            opening, low, closing, high = found.groups()
            first = np.nextafter(float(low), np.inf) if opening == "above" else float(low)
            last = np.nextafter(float(high), -np.inf) if closing == "below" else float(high or low)
            rows.append((first, last, opening == "ramp_to"))
        firsts, lasts, ramps = map(np.array, zip(*rows, strict=True))
        is_ordered = (firsts <= lasts).all() and (lasts[:-1] < firsts[1:]).all()
        return cls(firsts, lasts, ramps) if is_ordered and not ramps[0] else None

    @property
    def names(self) -> list[str]:
        """Names that say all about the bands, and that most network formats can hold."""
        names = []
        for state, is_ramp in enumerate(self.ramps):
            (low, has_low), (high, has_high) = self.low_end(state), self.high_end(state)
            opening = "ramp_to" if is_ramp else "from" if has_low else "above"
            if low == high:
                names.append(f"{'ramp_to' if is_ramp else 'at'}_{written(low)}")
            else:
                closing = "to" if has_high else "below"
                names.append(f"{opening}_{written(low)}_{closing}_{written(high)}")
        return names

    @property
    def thresholds(self) -> list[float]:
        """Where the effect jumps or bends. With steps, a jump's is the first value after it."""
        jumps = [self.low_end(state)[0] for state in range(1, len(self)) if not self.ramps[state]]
        bends = np.union1d(self.lasts[:-1][self.ramps[1:]], self.firsts[self.ramps])
        # A ramp that runs up to a jump, or to an end of the range, makes no bend of its own there.
        ends = [*self.firsts[~self.ramps], *self.lasts[~np.append(self.ramps[1:], False)]]
        distances = np.abs(bends[:, None] - ends).min(axis=1)
        return sorted({*jumps, *bends[distances > self.sliver].tolist()})

    @property
    def has_ramps(self) -> bool:
        return bool(self.ramps.any())

    @property
    def sliver(self) -> float:
        """A few times the precision of a threshold in a range without a step."""
        return float(4e-9 * (self.lasts[-1] - self.firsts[0]))

    def low_end(self, state: int) -> tuple[float, bool]:
        """The number at which a band starts, and whether it belongs to the band."""
        first = float(self.firsts[state])
        return (first, True) if self.ramps[state] or not state else _end(first, -np.inf)

    def high_end(self, state: int) -> tuple[float, bool]:
        """The number at which a band ends, and whether it belongs to the band."""
        last = float(self.lasts[state])
        return (last, True) if state == len(self) - 1 else _end(last, np.inf)

    def a_value(self, state: int) -> float:
        """A number in a band: an end that belongs to it, or else its middle."""
        (low, has_low), (high, has_high) = self.low_end(state), self.high_end(state)
        value = low if has_low else high if has_high else low / 2 + high / 2
        return int(value) if value.is_integer() else value

    def nearest(self, values: Floats) -> Ints:
        """For each value, the state whose band it is in, or else the nearest."""
        states = self.below(values)
        starts = np.append(self.firsts[1:], np.inf)
        return np.asarray(states + (starts[states] - values < values - self.lasts[states]))

    def below(self, values: Floats) -> Ints:
        """For each value, the state whose band it is in, or else the one before it."""
        return np.maximum(np.searchsorted(self.firsts, values, side="right") - 1, 0)

    def holds(self, values: Floats) -> Bools:
        """Which values are in a band or on a ramp."""
        states = self.below(values)
        is_covered = (values <= self.lasts[states]) | np.append(self.ramps[1:], False)[states]
        return np.asarray(is_covered & (values >= self.firsts[0]))

    def weights(self, values: Floats) -> Floats:
        """Each value as a distribution over the states, (states, values)."""
        states, columns = self.below(values), np.arange(len(values))
        following = np.minimum(states + 1, len(self) - 1)
        past = values - self.lasts[states]
        is_between = (past > 0) & (following > states)
        lengths = np.where(is_between, self.firsts[following] - self.lasts[states], np.inf)
        shares = np.maximum(past, 0) / lengths
        weights = np.zeros((len(self), len(values)))
        weights[following, columns] = shares
        weights[states, columns] = 1 - shares
        return weights

    def shares(self, step: float) -> Floats:
        """Each state's mean weight over a range's values, which are `step` apart or continuous."""
        # A state gets its band and half of the way to each neighbour. With a step, the range's two
        # ends get half a step more, as every other value does.
        borders = self.firsts[1:] / 2 + self.lasts[:-1] / 2
        widths = np.diff([self.firsts[0] - step / 2, *borders, self.lasts[-1] + step / 2])
        return np.asarray(widths / widths.sum()) if len(self) > 1 else np.ones(1)

    def step(self, prior: Floats) -> float:
        """The step of the range, which a jump shows. Else a `prior` does, if it is the `shares`.

        >>> bands = Bands.from_names(["from_0_to_8", "ramp_to_10"])
        >>> [round(bands.step(each), 9) for each in (bands.shares(2), np.array([0.5, 0.5]))]
        [2.0, 0.0]
        """
        gaps = self.firsts[1:] - self.lasts[:-1]
        if not self.ramps[1:].all() or not len(gaps):
            return float(min(gaps[~self.ramps[1:]], default=0))
        # The width and the step mix the shares of a continuous range with those of its two ends.
        width, ends = self.lasts[-1] - self.firsts[0], np.zeros(len(self))
        ends[[0, -1]] = 0.5
        excess = width * (prior - self.shares(0))
        step = float(np.linalg.lstsq((ends - prior)[:, None], excess)[0][0])
        is_right = 0 < step <= gaps.min() + self.sliver and np.allclose(self.shares(step), prior)
        return step if is_right else 0.0

    def __len__(self) -> int:
        return len(self.firsts)


def ramps_among(states: Iterable[Sequence[object]]) -> dict[int, Bands]:
    """From each input's state names, the bands of the inputs that have a ramp, by their places."""
    found = enumerate(map(Bands.from_names, states))
    return {node: bands for node, bands in found if bands and bands.has_ramps}


def written(number: float) -> str:
    """The shortest text that reads back as the number.

    >>> written(50.0), written(-0.25), written(2e20)
    ('50', '-0.25', '2e20')
    """
    return repr(float(number) + 0.0).removesuffix(".0").replace("+", "")


def _end(number: float, outwards: float) -> tuple[float, bool]:
    """A band that ends at the float just below 50 is said to end at 50, without holding it."""
    beyond = float(np.nextafter(number, outwards))
    is_open = beyond == 0 or len(written(beyond)) < len(written(number)) - 1
    return (beyond, False) if is_open else (number, True)
