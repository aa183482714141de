"""A complete table of outcomes as an oracle."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.causal.settings import Codec, as_frame
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.tables.reading import in_memory

_MOST_CLASSES = 12


class TableOracle:
    """Looks answers up in a table that has every setting. One that it lacks is refused.

    Parameters
    ----------
    table : table, path or TableFile
        A column for each input, and either one for the target or one of probabilities for each of
        its states, named ``P(target=state)`` as in a learner's `log_`. Others are ignored.
    target : str or Structure
        Given a name, the inputs are the columns that it is asked about, and it answers as the table
        does. Given a structure, the table is read with its states and checked against them at
        once, and the answers are probabilities.

    Attributes
    ----------
    table : pandas.DataFrame

    Examples
    --------
    >>> oracle = TableOracle({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": list("nnny")}, "y")
    >>> oracle({"a": ["1", "0"], "b": ["1", "1"]}).tolist()
    ['y', 'n']
    """

    def __init__(self, table: TableOrFile, target: str | Structure) -> None:
        self.codec = Codec.of(target) if isinstance(target, Structure) else None
        self._target = target.target if isinstance(target, Structure) else target
        with in_memory(table, self.codec.cell_states if self.codec else None) as content:
            self.table = as_frame(content, self.codec.inputs if self.codec else None).copy()
            opening = f"P({self._target}="
            self._chances = [c for c in self.table.columns if str(c).startswith(opening)]
            if not self._chances and self._target not in self.table.columns:
                raise unknown_name("column", self._target, self.table.columns)
            if not len(self.table):
                raise InputError("the table has no rows.")
            self._index = self._indexed(self.codec) if self.codec else None

    def __call__(self, settings: Any) -> Any:
        """The answer to each setting."""
        if self.codec is None:
            with in_memory(settings) as content:
                settings = as_frame(content)
            inputs = [c for c in settings.columns if c not in (self._target, *self._chances)]
            if self._index is None or self._index[0].inputs != inputs:
                self._index = self._indexed(self._codec_for(inputs))
        assert self._index is not None
        codec, row_of, probabilities = self._index
        codes = codec.encode(settings)
        rows = [row_of.get(setting.tobytes(), -1) for setting in codes]
        if -1 in rows:
            lacking = codec.decode(codes[[rows.index(-1)]]).to_dict("records")[0]
            raise InputError(f"The table is not complete: it lacks {lacking}.")
        if self.codec:
            return probabilities[rows, 0] if codec.is_numeric else probabilities[rows]
        return self.table[self._chances or self._target].iloc[rows].set_axis(settings.index)

    @property
    def structure(self) -> Structure:
        """The table's columns as inputs whose wiring is unknown, with their values as states.

        The outcome is a number if it has fractions, or more than 12 values.
        """
        codec = self.codec or self._codec_for(
            [c for c in self.table if c not in (self._target, *self._chances)]
        )
        states: dict[str, Any] = {name: _in_order(own) for name, own in codec.states.items()}
        return Structure.unwired(
            states | ({self._target: float} if codec.is_numeric else {}), self._target
        )

    def __repr__(self) -> str:
        return f"<TableOracle of {self._target!r}: {len(self.table):,} rows>"

    def _indexed(self, codec: Codec) -> tuple[Codec, dict[bytes, int], Any]:
        codes, probabilities = codec.answered(self.table)
        return codec, {setting.tobytes(): row for row, setting in enumerate(codes)}, probabilities

    def _codec_for(self, inputs: Sequence[str]) -> Codec:
        """With the values that the table holds as the states."""
        for name in set(inputs) - set(self.table.columns):
            raise unknown_name("column in the table for the input", name, self.table.columns)
        states = {name: pd.unique(self.table[name].dropna()).tolist() for name in inputs}
        numeric = not self._chances and _is_measured(self.table[self._target])
        if self._chances:
            outcomes = [name.removeprefix(f"P({self._target}=")[:-1] for name in self._chances]
        else:
            outcomes = pd.unique(self.table[self._target].dropna()).tolist()
        codec = Codec(
            inputs, self._target, {**states, self._target: outcomes[:2] if numeric else outcomes}
        )
        codec.is_numeric = numeric
        return codec


def _is_measured(column: pd.Series) -> bool:
    numbers = column.dtype.kind in "iuf"
    return numbers and bool(column.nunique() > _MOST_CLASSES or (column.dropna() % 1).any())


def _in_order(values: list[Any]) -> list[Any]:
    """Numbers from low to high. Words stay as they came."""
    return values if any(isinstance(value, str) for value in values) else sorted(values)
