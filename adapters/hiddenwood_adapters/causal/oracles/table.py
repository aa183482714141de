"""A complete table of outcomes as an oracle."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.causal.numeric_inputs import codec_of
from hiddenwood_adapters.causal.settings import Codec, rows_by_setting
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.frames import as_frame

_MOST_CLASSES = 12  # A column with more distinct numbers is taken for a measurement.


class TableOracle:
    """Looks answers up in a table that has every setting. One that it lacks is refused.

    Parameters
    ----------
    table : table, path or TableFile
        A column for each input, and either one for the target or one of probabilities for each of
        its states, named ``P(target=state)`` as in a learner's `log_`. Others are ignored.
    target : str or Structure
        If this is a name, the inputs are the columns of the settings that the oracle is called
        with, and the answers are the table's own cells. If it is a structure, the table is read
        with its states and checked against them at once, and the answers are probabilities.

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
        self.codec = codec_of(target) if isinstance(target, Structure) else None
        self._target = target.target if isinstance(target, Structure) else target
        with in_memory(table, self.codec.cell_states if self.codec else None) as content:
            self.table = as_frame(content, (), self.codec.inputs if self.codec else None).copy()
            opening = f"P({self._target}="
            # The columns of probabilities, if there are any, with the state that each is for.
            self._states_by_column = {
                name: name[len(opening) : -1]
                for name in self.table
                if str(name).startswith(opening)
            }
            if not self._states_by_column and self._target not in self.table:
                raise unknown_name("column", self._target, self.table)
            if not len(self.table):
                raise InputError("the table has no rows.")
            self._lookup = _Lookup(self.codec, self.table) if self.codec else None

    def __call__(self, settings: Any) -> Any:
        """The answer to each setting."""
        if self.codec and self._lookup:
            answers = self._lookup.answers[self._lookup.rows(settings)]
            return answers[:, 0] if self.codec.is_numeric else answers
        settings = as_frame(settings)
        if self._lookup is None or self._lookup.codec.inputs != self._inputs_among(settings):
            self._lookup = _Lookup(self._codec_for(settings), self.table)
        answers = self.table[list(self._states_by_column) or self._target]
        return answers.iloc[self._lookup.rows(settings)].set_axis(settings.index)

    @property
    def structure(self) -> Structure:
        """The table's columns as inputs whose wiring is unknown, with their values as states.

        The outcome is a number if it has fractions, or more than 12 values.
        """
        codec = self.codec or self._codec_for(self.table)
        # Numbers go from low to high, and words stay in the order in which they came.
        states: dict[str, Any] = {
            name: own if any(isinstance(state, str) for state in own) else sorted(own)
            for name, own in codec.states.items()
        }
        if codec.is_numeric:
            states[self._target] = float
        return Structure.unwired(states, self._target)

    def __repr__(self) -> str:
        return f"<TableOracle of {self._target!r}: {len(self.table):,} rows>"

    def _inputs_among(self, columns: Iterable[str]) -> list[str]:
        return [name for name in columns if name not in (self._target, *self._states_by_column)]

    def _codec_for(self, columns: Iterable[str]) -> Codec:
        """A codec for the inputs among `columns`, whose states are the values in the table."""
        inputs = self._inputs_among(columns)
        states = {name: self._values_of(name) for name in inputs}
        outcomes = list(self._states_by_column.values()) or self._values_of(self._target)
        is_numeric = not self._states_by_column and _is_measurement(self.table[self._target])
        # A numeric target is held as two states. Which two values name them does not matter here.
        states[self._target] = outcomes[:2] if is_numeric else outcomes
        return Codec(inputs, self._target, states, is_numeric=is_numeric)

    def _values_of(self, name: str) -> list[Any]:
        if name not in self.table:
            raise unknown_name("column in the table for the input", name, self.table)
        return list(self.table[name].dropna().unique().tolist())


class _Lookup:
    """A table's checked answers, and the row in which each setting stands."""

    def __init__(self, codec: Codec, table: pd.DataFrame) -> None:
        settings, self.answers = codec.answered(table)
        self.codec, self._row_of = codec, rows_by_setting(settings)

    def rows(self, settings: Any) -> list[int]:
        codes = self.codec.encode(settings)
        rows = [self._row_of.get(setting.tobytes(), -1) for setting in codes]
        if -1 in rows:
            lacking = self.codec.decode(codes[[rows.index(-1)]]).to_dict("records")[0]
            raise InputError(f"The table is not complete: it lacks {lacking}.")
        return rows


def _is_measurement(column: pd.Series) -> bool:
    has_numbers = column.dtype.kind in "iuf"
    return has_numbers and bool(column.nunique() > _MOST_CLASSES or (column.dropna() % 1).any())
