"""Settings that may have ranges: as users' tables, as codes, and as the toolkit's points.

A study matches, stores and compares settings as whole numbers. So a value of a range has a code
too: the number of tiny units by which it is above the range's low end.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.model.observations import frequencies
from hiddenwood.causal.surface.space import Dimension, Space
from hiddenwood.errors import InputError, unknown_name
from hiddenwood.ranges import Range
from hiddenwood_adapters.causal.answer_tables import as_numbers
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.labels import NO_MATCH, Labels
from hiddenwood_adapters.networks.nodes import State

_DIGITS = 13  # of a range's larger end that a code keeps. A spreadsheet keeps 15.

# For each input a code, or `GAP` for any; or for a range, its least and its greatest code.
Pattern = list[int | list[int]]


class Scale:
    """Turns the values of one range into whole-number codes, and back."""

    def __init__(self, span: Range) -> None:
        self.span = span
        self._decimals = _DIGITS - math.ceil(math.log10(max(map(abs, span.ends))))
        self._first = round(span.ends[0] * 10.0**self._decimals)
        self.n_codes = round(span.ends[1] * 10.0**self._decimals) - self._first + 1

    def codes(self, numbers: Floats) -> Ints:
        """The code of each number. It is `NO_MATCH` for a NaN, or a number outside the range."""
        # An end that was held as a float32 may have come back a little outside.
        ends = np.array(self.span.ends, dtype=float)
        for end, rounded in zip(ends, ends.astype(np.float32), strict=True):
            numbers = np.where(numbers == rounded, end, numbers)
        with np.errstate(over="ignore"):
            units = np.round(numbers * 10.0**self._decimals) - self._first
        return np.where((units >= 0) & (units < self.n_codes), units, NO_MATCH).astype(np.int64)

    def numbers(self, codes: Ints) -> Floats:
        """The number of each code. It is NaN for a gap."""
        units = (codes + self._first).tolist()
        numbers = np.array([float(f"{each}e{-self._decimals}") for each in units])
        return np.where(codes == GAP, np.nan, numbers)


class PointCodec(Codec):
    """A study's codec, in which a value of a range has a whole number as its code too."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.scales = {
            name: Scale(self.ranges[name]) for name in self.inputs if name in self.ranges
        }
        self.bounds = self.ranges.get(self.target, Range(None, None))  # of a numeric outcome
        self.space = Space([self._axis(name) for name in self.inputs])
        self.network_space = self.space.refined()
        self.dtype = np.int64 if self.scales else self.dtype

    def n_codes(self, name: str) -> int:
        return self.scales[name].n_codes if name in self.scales else len(self.states[name])

    def codes(self, name: str, values: Any) -> Ints:
        if name not in self.scales:
            return super().codes(name, values)
        is_gap = Labels([]).codes(values) == GAP
        return np.where(is_gap, GAP, self.scales[name].codes(as_numbers(values)))

    def decode_column(self, name: str, codes: Ints) -> Any:
        if name not in self.scales:
            return super().decode_column(name, codes)
        numbers, span = self.scales[name].numbers(codes), self.scales[name].span
        is_whole = isinstance(span.step, int) and (numbers == numbers.round()).all()
        return numbers.astype(np.int64) if is_whole else numbers

    def points(self, codes: Ints) -> Floats:
        """Turn coded settings into the toolkit's points. Columns for hidden nodes are dropped."""
        points = np.where(codes == GAP, np.nan, codes)[:, : len(self.inputs)]
        for name, scale in self.scales.items():
            points[:, self.inputs.index(name)] = scale.numbers(codes[:, self.inputs.index(name)])
        return points

    def settings(self, points: Floats) -> Ints:
        """The reverse of `points`, without gaps."""
        columns = [
            self.scales[name].codes(column) if name in self.scales else column.astype(np.int64)
            for name, column in zip(self.inputs, points.T, strict=True)
        ]
        return np.column_stack(columns)

    def point(self, named: Mapping[str, Any]) -> Floats:
        """The point that has these values, and a gap for each other input."""
        codes = np.full((1, len(self.inputs)), GAP)
        for name, value in named.items():
            codes[0, self.place(name)] = self.encode_column(name, [value])[0]
        return np.asarray(self.points(codes)[0])

    def place(self, name: str) -> int:
        if name not in self.inputs:
            raise unknown_name("input", name, self.inputs)
        return self.inputs.index(name)

    def pattern(self, named: Mapping[str, Any]) -> Pattern:
        """An exclusion as it is stored. A range takes a number, a `Range`, or the text of one."""
        if not isinstance(named, Mapping) or not named:
            raise InputError(f"Expected some inputs with a state each; got {named!r:.80}.")
        pattern: Pattern = [GAP] * len(self.inputs)
        for name, value in named.items():
            place, scale = self.place(name), self.scales.get(name)
            part = Range.from_text(value) if scale and isinstance(value, str) else value
            if scale and isinstance(part, Range):
                (low, high), (least, most) = part.ends, scale.span.ends
                if low > most or high < least:
                    raise InputError(f"{name!r} goes from {least} to {most}, so {part} is outside.")
                pattern[place] = scale.codes(np.clip([low, high], least, most)).tolist()
            else:
                pattern[place] = int(self.encode_column(name, [value])[0])
        return pattern

    def named(self, pattern: Pattern) -> dict[str, Any]:
        """The reverse of `pattern`."""
        named = {}
        for name, entry in zip(self.inputs, pattern, strict=True):
            if entry != GAP:
                values = self.decode_column(name, np.atleast_1d(entry)).tolist()
                named[name] = Range(*values) if isinstance(entry, list) else values[0]
        return named

    def boxes(self, patterns: Sequence[Pattern]) -> Floats:
        """The least and the greatest point that each exclusion rules out: (patterns, 2, inputs)."""
        ends = [[np.resize(entry, 2) for entry in pattern] for pattern in patterns]
        codes = np.array(ends, dtype=np.int64).reshape(-1, len(self.inputs), 2).mT
        boxes = self.points(codes.reshape(-1, len(self.inputs))).reshape(codes.shape)
        return np.where(np.isnan(boxes), [[-np.inf], [np.inf]], boxes)

    def at_knots(self, pattern: Pattern) -> list[dict[str, State]]:
        """The same exclusion for a network, in which a range has only its `knots`."""
        named, choices = self.named(pattern), []
        for name, part in named.items():
            states = zip(
                self.knots(name, self.network_space), self.network_states(name), strict=True
            )
            is_range = isinstance(part, Range)
            choices.append(
                [own for knot, own in states if knot == part or (is_range and knot in part)]
            )
        return [dict(zip(named, states, strict=True)) for states in product(*choices)]

    def network_states(self, name: str) -> list[State]:
        """A range's knots are named as bands with straight lines between them."""
        if name not in self.scales:
            return self.states[name]
        knots = self.network_space.axes[self.place(name)].knots
        return [*Bands(knots, knots, ramps=np.arange(len(knots)) > 0).names]

    def frequencies(self, structure: Structure, examples: Ints) -> dict[str, list[float]]:
        """Each input's prior, or else its frequencies among the examples. A range is uniform."""
        is_range = [name in self.scales for name in self.inputs]
        ones = [np.ones(axis.n_states) for axis in self.network_space.axes]
        found = zip(self.inputs, frequencies(np.where(is_range, GAP, examples), ones), strict=True)
        return {name: own.tolist() for name, own in found} | dict(structure.priors)

    def knots(self, name: str, space: Space | None = None) -> list[Any]:
        """An input's states; for a range, the values at which tables and effects hold it."""
        axis = (space or self.space).axes[self.place(name)]
        states = self.scales[name].codes(axis.knots) if axis.span else np.arange(axis.n_states)
        return list(self.decode_column(name, states).tolist())

    def _axis(self, name: str) -> Dimension:
        if name in self.scales:
            return Dimension.of_range(self.scales[name].span)
        numbers = as_numbers(self.states[name])
        are_numbers = np.isfinite(numbers).all() and np.ptp(numbers) > 0
        return Dimension(len(numbers), numbers.tolist() if are_numbers else None)
