"""Putting an oracle's reply in the order of the settings that it was asked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import Oracle
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.frames import as_frame, is_records


def aligned_reply(codec: Codec, oracle: Oracle, settings: Ints, reply: Any) -> Any:
    """The reply in the order of `settings`: by any echoed inputs, else by index or position."""
    its_codec = getattr(oracle, "codec", None)
    if isinstance(its_codec, Codec) and isinstance(reply, np.ndarray) and not its_codec.is_numeric:
        # One of our own oracles may list the target's states in another order, so they are named.
        return pd.DataFrame(reply, columns=its_codec.states[its_codec.target])
    if is_records(reply) or isinstance(reply, Mapping) or hasattr(reply, "columns"):
        frame = as_frame(reply)
        # A column that is named for a state of the target holds that state's probability.
        states = {str(state) for state in codec.states[codec.target]}
        if echoed := [name for name in codec.inputs if name in frame and name not in states]:
            return frame.iloc[_rows_of(codec, settings, frame[echoed])].drop(columns=echoed)
    if hasattr(reply, "iloc"):
        return codec.in_order(reply, codec.for_oracle(settings), None)
    return reply


def _rows_of(codec: Codec, settings: Ints, echoed: pd.DataFrame) -> list[int]:
    """For each setting, the row of the reply that echoes its inputs."""
    codes = np.column_stack([codec.codes(name, echoed[name]) for name in echoed])
    asked = settings[:, [codec.inputs.index(name) for name in echoed]]
    in_order = list(range(len(codes)))
    if np.array_equal(codes, asked):
        return in_order
    row_of = {tuple(setting): row for row, setting in enumerate(codes.tolist())}
    rows = [row_of.get(tuple(setting), -1) for setting in asked.tolist()]
    if sorted(rows) != in_order:
        raise InputError(
            f"Its columns {listing(echoed)} do not name each setting once. Return every "
            "input as it was given, or only the answers, in the order of the settings"
        )
    return rows
