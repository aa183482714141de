"""The values that an input can be set to, and which of them are best tried next.

People choose round thresholds, so the searches here try round numbers first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bands import Bands
from hiddenwood.ranges import Range

# Without a step, a threshold is found to nine digits of the range's width. With a hundred of them,
# a model is then wrong at fewer than one setting in ten million.
_DIGITS = 9
_FLOAT_DIGITS = 14  # Numbers that differ in this digit survive a program's reading and arithmetic.


@dataclass(frozen=True, eq=False)
class Axis:
    """An input's values: a range, or a rising list. Named states are listed by their codes."""

    values: Range | Floats
    is_ordered: bool = True  # If not, the values are mere codes, and each is a state.

    @classmethod
    def of_states(cls, count: int) -> "Axis":
        return cls(np.arange(count, dtype=float), is_ordered=False)

    @cached_property
    def ends(self) -> tuple[float, float]:
        if not isinstance(self.values, Range):
            return float(self.values[0]), float(self.values[-1])
        low, high = self.values.nearest(np.array(self.values.ends))
        return float(low), float(high)

    @cached_property
    def width(self) -> float:
        return self.ends[1] - self.ends[0]

    @cached_property
    def n_steps(self) -> float:
        """How many steps lead from the lowest value to the highest."""
        return float(self.count(*np.array(self.ends)))

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.values, Range) and self.values.step is None

    @cached_property
    def step(self) -> float:
        """The least distance between two values that are told apart."""
        if not isinstance(self.values, Range):
            return float(np.diff(self.values).min(initial=np.inf))
        if self.values.step is not None:
            return self.values.step
        by_width = math.floor(math.log10(self.width)) - _DIGITS
        by_size = math.ceil(math.log10(max(map(abs, self.ends)))) - _FLOAT_DIGITS
        return float(f"1e{max(by_width, by_size)}")

    def nearest(self, numbers: Floats) -> Floats:
        """For each number, the nearest value."""
        if not isinstance(self.values, Range):
            return np.asarray(self.values[Bands.of_each(self.values).nearest(numbers)])
        if self.is_continuous:
            numbers = np.round(numbers, -last_place(self.step))
        return np.asarray(self.values.nearest(numbers) + 0.0)  # Adding 0 turns -0.0 into 0.0.

    def count(self, low: Floats, high: Floats) -> Floats:
        """How many steps lead from each `low` value to each `high` one."""
        if isinstance(self.values, Range):
            return np.asarray(np.round((high - low) / self.step))
        places = np.searchsorted(self.values, high) - np.searchsorted(self.values, low)
        return np.array(places, dtype=float)

    def moved(self, values: Floats, n_steps: Floats) -> Floats:
        """The values that lie a number of steps further on, or else the end."""
        if isinstance(self.values, Range):
            return self.nearest(values + np.round(n_steps) * self.step)
        places = np.searchsorted(self.values, values) + np.round(n_steps).astype(int)
        return np.asarray(self.values.take(places, mode="clip"))

    def drawn(self, low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
        """A uniform value from each `low` one to each `high` one."""
        return self.moved(low, np.floor(rng.random(len(low)) * (self.count(low, high) + 1)))

    def inside(self, number: float, low: float, high: float) -> float:
        """The value nearest to `number` that is above `low` and below `high`."""
        least, most = self.moved(np.array([low, high]), np.array([1, -1]))
        return float(np.clip(self.nearest(np.array([number]))[0], least, most))

    def middle(self, low: float, high: float) -> float:
        """A round value in the middle half between two that are no neighbours."""
        quarter = (high - low) / 4
        return self.inside(roundest(low + quarter, high - quarter), low, high)

    def prior(self, bands: Bands) -> Floats:
        """The mean weight of each state, when all values count alike."""
        if not isinstance(self.values, Range):
            return np.asarray(bands.weights(self.values).mean(axis=1))
        return bands.shares(0 if self.is_continuous else self.step)


def uniform(axes: Sequence[Axis], count: int, rng: np.random.Generator) -> Floats:
    """Settings in which all values of an input are equally likely."""
    columns = [
        axis.drawn(np.full(count, axis.ends[0]), np.array(axis.ends[1]), rng) for axis in axes
    ]
    return np.column_stack(columns)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`, and of those the most central.

    >>> roundest(37.2, 44.9), roundest(0.121, 0.139), roundest(-3, 8)
    (40.0, 0.13, 0.0)
    """
    centre = float(low / 2 + high / 2)
    first = -math.ceil(math.log10(max(abs(low), abs(high), 1e-300))) - 1
    rounded = (round(centre, decimals) for decimals in range(first, first + 18))
    return next((number for number in rounded if low <= number <= high), centre) + 0.0


def last_place(number: float) -> int:
    """The power of ten of a number's last digit. The higher it is, the rounder is the number.

    >>> last_place(2500), last_place(37.25)
    (2, -2)
    """
    return int(Decimal(repr(float(number))).normalize().as_tuple().exponent) if number else 400
