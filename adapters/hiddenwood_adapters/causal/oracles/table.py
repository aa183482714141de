"""A complete table of outcomes as an oracle."""

import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.oracles.consulting import read_answered
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.labels import place_of


class TableOracle:
    """Looks answers up in a table of settings, with the target's states or probabilities."""

    def __init__(self, codec: Codec, table: pd.DataFrame) -> None:
        self._codec = codec
        self.settings, self.answers = read_answered(codec, table)
        self._row: dict[bytes, int] = {}
        for row, setting in enumerate(self.settings):
            first = self._row.setdefault(setting.tobytes(), row)
            if (self.answers[first] != self.answers[row]).any():
                raise InputError(
                    f"{place_of(table, row)}: the setting of {place_of(table, first)} has "
                    "another outcome here."
                )
        if not self._row:
            raise InputError("the table has no rows.")

    def __call__(self, settings: pd.DataFrame) -> Floats:
        rows = [self._row.get(setting.tobytes(), -1) for setting in self._codec.encode(settings)]
        if -1 in rows:
            raise InputError(
                f"The table is not complete: it lacks {settings.iloc[rows.index(-1)].to_dict()}."
            )
        return self.answers[rows]
