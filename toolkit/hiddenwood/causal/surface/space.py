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
# A network has straight lines between its values, so it takes more of them if it has room.
_FINE_KNOTS = 25, 13
MOST_ROWS = 2**14  # in a network's tables
# If a range's ends differ by this factor, as doses do, its ratios may matter more than differences.
_WIDE_RATIO = 10
# Two random values of a range are then as far apart as two different states are, in the mean.
_RANGE_WIDTH = math.sqrt(6)
# A bend is a Legendre polynomial. Its size falls with the square of its degree, as in a curve
# that has no kink.
_DEGREES = np.arange(2, 9)
_BENDS = np.sqrt(2 * _DEGREES + 1) * 2 / _DEGREES**2
_SMOOTHNESS = 0.4  # In a table, values of a range act alike if they are within this share of it.


@dataclass(frozen=True)
class Dimension:
    """One input of a surface: some states, or a range with the knots at which tables hold it."""

    n_states: int  # For a range, these are its `knots`.
    numbers: Sequence[float] | None = None  # what its states stand for, if all are numbers
    span: Range | None = None

    @classmethod
    def of_range(cls, span: Range, n_knots: int = _KNOTS) -> "Dimension":
        knots = np.unique(cls(n_knots, None, span).at_positions(np.linspace(0, 1, n_knots)))
        knots = knots if len(knots) > 1 else np.array(span.ends, dtype=float)
        return cls(len(knots), knots.tolist(), span)

    @property
    def knots(self) -> Floats:
        """The entries that stand for the rows of a table."""
        return np.array(self.numbers if self.span else range(self.n_states), dtype=float)

    def positions(self, values: Floats) -> Floats:
        """Each value's position in the range, from 0 to 1.

        In a wide range, that is the mean of its positions on a linear and on a logarithmic scale.
        """
        return np.asarray(np.mean(self._scales(values), axis=0))

    def at_positions(self, positions: Floats) -> Floats:
        """The reverse of `positions`, rounded to values that can be set. States are all alike."""
        if self.span is None:
            return self.at_quantiles(positions)
        ends = self.span.ends
        grid = np.geomspace(*ends, 512) if self._is_wide else np.array(ends, dtype=float)
        return self._rounded(np.interp(positions, self.positions(grid), grid))

    def at_quantiles(self, shares: Floats, prior: Floats | None = None) -> Floats:
        """The entries at these quantiles of the `prior`, or of a uniform distribution."""
        if self.span is None:
            chances = np.full(self.n_states, 1 / self.n_states) if prior is None else prior
            return np.searchsorted(np.cumsum(chances)[:-1], shares, side="right").astype(float)
        (low, high), half_step = self.span.ends, (self.span.step or 0) / 2
        values = low - half_step + shares * (high - low + 2 * half_step)
        return self._rounded(values)

    def coordinates(self, entries: Floats, *, bends: bool = False) -> list[Floats]:
        """Blocks (rows, coordinates) in which a kernel measures distances. A gap is at the centre.

        States that are numbers get two blocks, so that the data decide whether their order matters.
        So does a wide range, for its values and their logarithms. With `bends`, a range gets one
        more, by which its effect can bend and yet not interact.
        """
        if self.span is not None:
            blocks = [_RANGE_WIDTH * (each[:, None] - 0.5) for each in self._scales(entries)]
            if bends:
                curves = legvander(2 * self.positions(entries) - 1, _DEGREES[-1])
                blocks.append(curves[:, _DEGREES] * _BENDS)
            return [np.nan_to_num(block) for block in blocks]
        indicators = self.weights(entries).T - 1 / self.n_states
        if self.n_states == 2:
            return [indicators[:, 1:]]
        blocks = [indicators / math.sqrt(2)]
        if self.numbers is not None and self.n_states > 2:
            blocks.append(indicators @ self._levels[:, None])
        return blocks

    def weights(self, entries: Floats) -> Floats:
        """How much each row of a table counts: (states, rows). A column sums to 1.

        A state gives an indicator, a range the weights of a cubic spline, and a gap equal weights.
        """
        if self.span is None:
            weights = (entries == self.knots[:, None]).astype(float)
        else:
            spline = CubicSpline(self.positions(self.knots), np.eye(self.n_states))
            weights = spline(self.positions(entries)).T
        return np.where(np.isnan(entries), 1 / self.n_states, weights)

    @cached_property
    def contrasts(self) -> Floats:
        """Columns (states, states - 1) whose random mixes are the effects to expect of the input.

        With standard normal weights, an effect has the mean 0 and the variance 1 over the states.
        A range's effect is smooth, and that of states is anything.
        """
        covariance = np.eye(self.n_states)
        if self.span is not None:
            places = self.positions(self.knots)
            distances = np.subtract.outer(places, places) / _SMOOTHNESS
            covariance = (1 + np.abs(distances) * 3**0.5) * np.exp(-np.abs(distances) * 3**0.5)
        centring = np.eye(self.n_states) - 1 / self.n_states
        variances, axes = np.linalg.eigh(centring @ covariance @ centring)
        shares = variances[1:] / max(variances.sum(), 1e-12)  # The first is that of a constant.
        return np.asarray(axes[:, 1:] * np.sqrt(self.n_states * shares))

    @property
    def _is_wide(self) -> bool:
        return self.span is not None and 0 < _WIDE_RATIO * self.span.ends[0] <= self.span.ends[1]

    def _scales(self, values: Floats) -> list[Floats]:
        """A range's values from 0 to 1, and in a wide range their logarithms too."""
        assert self.span is not None
        low, high = self.span.ends
        linear = (values - low) / (high - low)
        return [linear, np.log(values / low) / math.log(high / low)] if self._is_wide else [linear]

    def _rounded(self, values: Floats) -> Floats:
        """Round to the range's step, or else to three digits of its width (if wide, of the value).

        Nobody sets a heater to 73.41928 degrees, and a spreadsheet would not keep all its digits.
        """
        assert self.span is not None
        low, high = self.span.ends
        if self.span.step:
            return self.span.nearest(values)
        sizes = np.clip(values, low, high) if self._is_wide else np.full(len(values), high - low)
        decimals = 3 - np.ceil(np.log10(sizes)).astype(int)
        rounded = [*map(round, values.tolist(), decimals.tolist())]
        inside_ends = np.where((low < values) & (values < high), rounded, values)
        return np.asarray(inside_ends.clip(low, high))

    @property
    def _levels(self) -> Floats:
        """From 0 to 1, halfway between the numbers and their ranks, to suit 1, 10 and 100 too."""
        numbers = np.array(self.numbers, dtype=float)
        ranks = numbers.argsort().argsort() / (len(numbers) - 1)
        return np.asarray(((numbers - numbers.min()) / np.ptp(numbers) + ranks) / 2)


@dataclass(frozen=True)
class Space:
    """All the inputs of a surface."""

    axes: Sequence[Dimension]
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

    def refined(self) -> "Space":
        """This space with as many knots in its ranges as one table of all inputs has room for."""
        for n_knots in _FINE_KNOTS:
            finer = Space([Dimension.of_range(a.span, n_knots) if a.span else a for a in self.axes])
            if finer.n_knots <= MOST_ROWS:
                return finer
        return self

    def shares(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Numbers from 0 to 1 for each input, spread evenly as a Sobol sequence."""
        sequence = qmc.Sobol(len(self.axes), rng=rng)
        return np.asarray(sequence.random_base2((n_rows - 1).bit_length())[:n_rows])

    def sample(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Points that fill the space."""
        return self.at_positions(self.shares(n_rows, rng))

    def at_positions(self, positions: Floats) -> Floats:
        pairs = zip(self.axes, positions.T, strict=True)
        return np.column_stack([axis.at_positions(column) for axis, column in pairs])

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


def inside(points: Floats, boxes: Floats) -> Bools:
    """Which points lie in any of the boxes, which are (boxes, 2, inputs)."""
    is_inside = np.zeros(len(points), dtype=bool)
    for low, high in boxes:
        is_inside |= ((low <= points) & (points <= high)).all(axis=1)
    return is_inside
