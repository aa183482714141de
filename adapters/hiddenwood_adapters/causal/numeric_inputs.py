"""Inputs that are numbers: ranges, and long lists that are searched as ranges are.

The exact learners do not number such an input's states, since those are yet to be found. Their
settings are floats, which hold the number itself for these inputs, and a code for all others.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.thresholds.axis import Axis
from hiddenwood.causal.model.observations import input_messages
from hiddenwood_adapters.causal.answer_tables import as_numbers
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure, graph_of

_LONG_LIST = 16  # A scan and two thresholds take about so many experiments, so fewer are all asked.


def codec_of(structure: Structure, nodes: Iterable[str] = (), *, lists: bool = False) -> Codec:
    """A codec that takes the numbers of ranges and, with `lists`, those of long ordered lists."""
    axes = {n: Axis(structure.ranges[n]) for n in structure.inputs if n in structure.ranges}
    for name in structure.inputs if lists else ():
        states = structure.states[name]
        numbers = as_numbers(states)
        # States that were given as a count are named "0", "1" and so on, and have no order.
        is_count = states == [str(code) for code in range(len(states))]
        is_ordered = (np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all()
        if len(states) > _LONG_LIST and is_ordered and np.isfinite(numbers).all() and not is_count:
            axes[name] = Axis(np.sort(numbers))
    if not axes:
        return Codec.of(structure, nodes)
    codec = NumberCodec.of(structure, nodes)
    codec.axes, codec.dtype = axes, np.float64
    return codec


def axes_of(codec: Codec) -> list[Axis]:
    """The values of each input."""
    numeric = codec.axes if isinstance(codec, NumberCodec) else {}
    return [numeric.get(name) or Axis.of_states(len(codec.states[name])) for name in codec.inputs]


class NumberCodec(Codec):
    """A codec in floats, which `codec_of` makes. For the inputs in `axes`, a code is the value.

    A gap is NaN, and a value that matches nothing is an infinity.
    """

    axes: Mapping[str, Axis]

    def codes(self, name: str, values: Any) -> Any:
        if name not in self.inputs:
            return super().codes(name, values)
        if name in self.ranges:
            given, span = as_numbers(values), self.ranges[name]
            numbers, is_valid = span.nearest(given) + 0.0, span.holds(given)
        else:
            codes = super().codes(name, values)
            numbers = as_numbers(self.states[name])[codes] if name in self.axes else codes * 1.0
            is_valid = codes >= 0
        if not is_valid.all():
            is_empty = self._labels[name].codes(values) == GAP
            numbers = np.where(is_valid, numbers, np.where(is_empty, np.nan, np.inf))
        return numbers

    def decode_column(self, name: str, codes: Any) -> Any:
        if name in self.ranges:
            allowed = self.ranges[name]
            is_whole = isinstance(allowed.low, int) and isinstance(allowed.step, int)
            return codes.astype(np.int64) if is_whole else codes
        if name in self.axes:
            numbers = as_numbers(self.states[name])
            order = np.argsort(numbers)
            codes = order[np.searchsorted(numbers, codes, sorter=order)]
        return super().decode_column(name, codes.astype(int))

    def for_oracle(self, settings: Any) -> pd.DataFrame:
        columns = {}
        for name, codes in zip(self.inputs, settings.T, strict=True):
            values = self.decode_column(name, codes)
            is_mixed = pd.api.types.infer_dtype(self.states[name]) == "mixed-integer-float"
            is_float = is_mixed and name not in self.ranges
            columns[name] = pd.Series(values, dtype=float if is_float else values.dtype)
        return pd.DataFrame(columns)


def with_bands(structure: Structure, codec: Codec, bands: Sequence[Bands]) -> Structure:
    """The structure in which each numeric input has its bands as states.

    All values of a range count alike. So do those of a list without a prior, for a number's mean.
    """
    _, specs = graph_of(structure)
    states = {name: own for name, own in specs.items() if name not in structure.unstated_nodes}
    priors: dict[str, Any] = dict(structure.priors)
    for name, axis, own in zip(structure.inputs, axes_of(codec), bands, strict=True):
        if axis.is_ordered:
            states[name] = own.names
            if name in priors:
                priors[name] = own.weights(as_numbers(structure.states[name])) @ priors[name]
            elif name in structure.ranges or structure.is_numeric:
                priors[name] = axis.prior(own)
    return Structure(structure.parents, states, priors=priors)


def cells_of(settings: Floats, bands: Sequence[Bands]) -> Ints:
    """The nearest state of each value, and `GAP` for a NaN."""
    cells = [own.nearest(values) for own, values in zip(bands, settings.T, strict=True)]
    return np.where(np.isnan(settings), GAP, np.column_stack(cells))


def encode_with_ramps(codec: Codec, frame: pd.DataFrame) -> tuple[Ints, dict[int, Floats]]:
    """Settings for a network whose states may be bands; and by input, its numbers if it has ramps.

    In the settings, such a number stands as the first state. Where a cell has none, it is NaN.
    """
    on_ramps = {}
    for name, bands in codec.bands.items():
        if bands.has_ramps and name in frame:
            numbers = as_numbers(frame[name])
            is_held = bands.holds(numbers)
            on_ramps[codec.inputs.index(name)] = np.where(is_held, numbers, np.nan)
            frame = frame.copy()
            frame[name] = frame[name].astype(object).mask(is_held, codec.states[name][0])
    return codec.encode(frame, gaps=True), on_ramps


def predict_on_ramps(
    net: BayesNet, codec: Codec, settings: Ints, on_ramps: Mapping[int, Floats]
) -> Floats:
    """The target's distribution at what `encode_with_ramps` gave."""
    if not on_ramps:
        return net.predict(settings)
    messages = input_messages(net.wiring, settings, net.priors)
    for node, numbers in on_ramps.items():
        rows = ~np.isnan(numbers)
        messages[node][:, rows] = codec.bands[codec.inputs[node]].weights(numbers[rows])
    return net.predict_mixed(messages)
