"""The inputs of a response surface, and the forms in which its models read them.

A batch of *points* is (rows, inputs), in floats. An input with states has its state's number there,
a range has its value, and a gap is NaN. A *box* is (2, inputs): each input's least and greatest
entry. Exclusions are boxes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import CubicSpline
from scipy.stats import qmc

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.ranges import Range

# A table holds a range at so many values. A spline through them follows a sine wave to within 1%.
_KNOTS = 7
# Two random values of a range are then as far apart as two different states are, in the mean.
_RANGE_WIDTH = math.sqrt(6)
# A bend is a Legendre polynomial. Its size falls with the square of its degree, as in a curve
# that has no kink.
_DEGREES = np.arange(2, 9)
_BENDS = np.sqrt(2 * _DEGREES + 1) * 2 / _DEGREES**2
_SMOOTHNESS = 0.4  # In a table, values of a range act alike if they are within this share of it.


@dataclass(frozen=True)
class Axis:
    """One input."""

    n_states: int  # For a range, these are its `knots`.
    numbers: Sequence[float] | None = None  # what its states stand for, if all are numbers
    span: Range | None = None

    @classmethod
    def of_range(cls, span: Range) -> "Axis":
        knots = np.unique(_with_step(span).nearest(np.linspace(*span.ends, _KNOTS)))
        knots = knots if len(knots) > 1 else np.array(span.ends, dtype=float)
        return cls(len(knots), knots.tolist(), span)

    @property
    def knots(self) -> Floats:
        """The entries that stand for the rows of a table."""
        return np.array(self.numbers if self.span else range(self.n_states), dtype=float)

    @property
    def steps(self) -> Range:
        """The values that a range is set to."""
        assert self.span is not None
        return _with_step(self.span)

    def at_quantiles(self, shares: Floats, prior: Floats | None = None) -> Floats:
        """The entries at these quantiles of the `prior`, or of a uniform distribution."""
        if self.span is None:
            chances = np.full(self.n_states, 1 / self.n_states) if prior is None else prior
            return np.searchsorted(np.cumsum(chances)[:-1], shares, side="right").astype(float)
        (low, high), half_step = self.span.ends, (self.span.step or 0) / 2
        values = low - half_step + shares * (high - low + 2 * half_step)
        return self.steps.nearest(values)

    def coordinates(self, entries: Floats, *, bends: bool = False) -> list[Floats]:
        """Blocks (rows, coordinates) in which a kernel measures distances. A gap is at the centre.

        States that are numbers get two blocks, so that the data decide whether their order matters.
        With `bends`, so does a range. With the second, its effect can bend and yet not interact.
        """
        if self.span is not None:
            low, high = self.span.ends
            centred = (entries - low) / (high - low) - 0.5
            curves = legvander(2 * centred, _DEGREES[-1])[:, _DEGREES] * _BENDS
            blocks = [_RANGE_WIDTH * centred[:, None], curves][: 1 + bends]
            return [np.nan_to_num(block) for block in blocks]
        indicators = self.weights(entries).T - 1 / self.n_states
        if self.n_states == 2:
            return [indicators[:, 1:]]
        blocks = [indicators / math.sqrt(2)]
        if self.numbers is not None and self.n_states > 2:
            blocks.append(indicators @ self._positions[:, None])
        return blocks

    def weights(self, entries: Floats) -> Floats:
        """How much each row of a table counts: (states, rows). A column sums to 1.

        A state gives an indicator, a range the weights of a cubic spline, and a gap equal weights.
        """
        if self.span is None:
            weights = (entries == self.knots[:, None]).astype(float)
        else:
            weights = CubicSpline(self.knots, np.eye(self.n_states))(entries).T
        return np.where(np.isnan(entries), 1 / self.n_states, weights)

    @cached_property
    def contrasts(self) -> Floats:
        """Columns (states, states - 1) whose random mixes are the effects to expect of the input.

        With standard normal weights, an effect has the mean 0 and the variance 1 over the states.
        A range's effect is smooth, and that of states is anything.
        """
        covariance = np.eye(self.n_states)
        if self.span is not None:
            distances = np.subtract.outer(self._positions, self._positions) / _SMOOTHNESS
            covariance = (1 + np.abs(distances) * 3**0.5) * np.exp(-np.abs(distances) * 3**0.5)
        centring = np.eye(self.n_states) - 1 / self.n_states
        variances, axes = np.linalg.eigh(centring @ covariance @ centring)
        shares = variances[1:] / max(variances.sum(), 1e-12)  # The first is that of a constant.
        return np.asarray(axes[:, 1:] * np.sqrt(self.n_states * shares))

    @property
    def _positions(self) -> Floats:
        """From 0 to 1, halfway between the numbers and their ranks, to suit 1, 10 and 100 too."""
        numbers = np.array(self.numbers, dtype=float)
        ranks = numbers.argsort().argsort() / (len(numbers) - 1)
        return np.asarray(((numbers - numbers.min()) / np.ptp(numbers) + ranks) / 2)


@dataclass(frozen=True)
class Space:
    axes: Sequence[Axis]
    bends: bool = False  # whether its ranges have such `coordinates`

    @property
    def n_knots(self) -> int:
        """The rows of a table that has every input as a parent."""
        return math.prod(axis.n_states for axis in self.axes)

    @property
    def has_ranges(self) -> bool:
        return any(axis.span for axis in self.axes)

    def at_knots(self, states: Ints) -> Floats:
        pairs = zip(self.axes, states.T, strict=True)
        return np.column_stack([axis.knots[column] for axis, column in pairs])

    def sample(
        self, n_rows: int, rng: np.random.Generator, priors: Sequence[Floats | None] = ()
    ) -> Floats:
        """Points with independent inputs, spread evenly as a Sobol sequence."""
        sequence = qmc.Sobol(len(self.axes), rng=rng)
        return self.at_quantiles(sequence.random_base2((n_rows - 1).bit_length())[:n_rows], priors)

    def at_quantiles(self, shares: Floats, priors: Sequence[Floats | None] = ()) -> Floats:
        columns = zip(self.axes, shares.T, priors or [None] * len(self.axes), strict=True)
        return np.column_stack([axis.at_quantiles(own, prior) for axis, own, prior in columns])

    def coordinates(self, points: Floats) -> tuple[Floats, Ints]:
        """All inputs' coordinates (rows, coordinates), and the number of each one's block."""
        pairs = zip(self.axes, points.T, strict=True)
        blocks = [
            block for axis, column in pairs for block in axis.coordinates(column, bends=self.bends)
        ]
        widths = [block.shape[1] for block in blocks]
        return np.hstack(blocks), np.repeat(np.arange(len(blocks)), widths)

    def weights(self, points: Floats) -> list[Floats]:
        return [axis.weights(column) for axis, column in zip(self.axes, points.T, strict=True)]


def _with_step(span: Range) -> Range:
    """The range with a step. Without one of its own, that is a power of ten, below 1% of it.

    Nobody sets a heater to 73.41928 degrees, and a spreadsheet would not keep all its digits.
    """
    low, high = span.ends
    step = 10.0 ** (math.ceil(math.log10(high - low)) - 3)
    return span if span.step else Range(low, high, float(f"{step:.0e}"))


def inside(points: Floats, boxes: Floats) -> Bools:
    """Which points lie in any of the boxes, which are (boxes, 2, inputs)."""
    is_inside = np.zeros(len(points), dtype=bool)
    for low, high in boxes:
        is_inside |= ((low <= points) & (points <= high)).all(axis=1)
    return is_inside
