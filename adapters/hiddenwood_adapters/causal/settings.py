"""Settings and outcomes, between users' frames of state names and arrays of state numbers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import Settings, Values
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.labels import NO_MATCH, Labels, place_of, refusal_at
from hiddenwood_adapters.networks.nodes import State

_ANSWER_SLACK = 1e-4  # wide enough for probabilities printed with five digits


class Codec:
    """Reads and writes the settings of some inputs, and the outcomes of a target."""

    def __init__(
        self, inputs: Sequence[str], target: str, states: Mapping[str, Sequence[State]]
    ) -> None:
        self.inputs, self.target = list(inputs), target
        self.states = {name: list(states[name]) for name in (*inputs, target)}
        self._labels = {name: Labels(own) for name, own in self.states.items()}
        self._names = {name: _as_array(own) for name, own in self.states.items()}
        self.dtype = np.int8 if max(map(len, self.states.values())) < 128 else np.int16

    @classmethod
    def of(cls, structure: Structure) -> "Codec":
        return cls(structure.inputs, structure.target, structure.states)

    @property
    def answer_columns(self) -> list[str]:
        return [f"P({self.target}={state})" for state in self.states[self.target]]

    @contextmanager
    def reading(self, settings: Settings) -> Iterator[pd.DataFrame]:
        """The settings as a frame. Refusals inside the block name their file, if they have one."""
        with in_memory(settings, self.states) as table:
            yield self._frame(table)

    def _frame(self, settings: Any) -> pd.DataFrame:
        """Any table of settings as a pandas frame that has a column for every input."""
        frame = as_frame(settings, self.inputs)
        if frame.shape == (0, 0):
            return pd.DataFrame(columns=self.inputs)
        if absent := [name for name in self.inputs if name not in frame.columns]:
            raise InputError(f"The settings have no column for the input {listing(absent)}.")
        if twice := set(frame.columns[frame.columns.duplicated()]) & set(self.states):
            raise InputError(f"The settings have two columns named {listing(twice)}.")
        return frame

    def encode(self, settings: Settings, *, gaps: bool = False) -> Ints:
        """State numbers, (rows, inputs). With `gaps`, a null becomes -1; else it is refused."""
        with self.reading(settings) as frame:
            codes = np.empty((len(self.inputs), len(frame)), dtype=self.dtype)
            for place, name in enumerate(self.inputs):
                codes[place] = self.encode_column(name, frame[name], gaps=gaps)
        return codes.T

    def encode_column(self, name: str, values: Any, *, gaps: bool = False) -> Ints:
        codes = self._labels[name].codes(values)
        bad = codes == NO_MATCH if gaps else codes < 0
        if bad.any():
            row = int(bad.argmax())
            value = listing([np.asarray(values, dtype=object)[row]])
            fault = "has no value" if codes[row] == GAP else f"has no state {value}"
            raise refusal_at(
                values, row, f"{name!r} {fault}. Its states are {listing(self.states[name], 12)}."
            )
        return codes

    def decode(self, settings: Ints) -> pd.DataFrame:
        columns = zip(self.inputs, settings.T, strict=True)
        return pd.DataFrame({name: self.decode_column(name, codes) for name, codes in columns})

    def decode_column(self, name: str, codes: Ints) -> Any:
        return self._names[name][codes]

    def read_answers(self, answers: Any, n_rows: int) -> tuple[Floats, Bools, str]:
        """Probabilities or state names as (rows, target states).

        Also returns which rows are usable, and what is wrong with the first that is not.
        """
        states = self.states[self.target]
        if isinstance(answers, pd.DataFrame) and answers.shape[1] == len(states) > 1:
            plain = dict(zip(self.answer_columns, states, strict=True))
            named = self._labels[self.target].codes([plain.get(c, c) for c in answers.columns])
            if sorted(named) == list(range(len(states))) and answers.columns.dtype.kind != "i":
                answers = answers.iloc[:, np.argsort(named)]
        values = answers if isinstance(answers, np.ndarray) else np.asarray(answers, dtype=object)
        if values.shape == (n_rows, 1) and len(states) > 1:
            values = values[:, 0]
        if values.shape == (n_rows,):
            codes = self._labels[self.target].codes(values)
            fault = (
                f"{listing(values[codes < 0][:1])} is not one of the states of "
                f"{self.target!r} ({listing(states)})"
            )
            return np.eye(len(states))[np.maximum(codes, 0)], codes >= 0, fault
        if values.shape != (n_rows, len(states)):
            raise InputError(
                f"Expected probabilities of shape {(n_rows, len(states))} or {n_rows} state names "
                f"of {self.target!r}; got shape {values.shape}."
            )
        return _read_probabilities(values)

    def outcomes(self, outcomes: Any, n_rows: int) -> Floats:
        """`read_answers`, refusing any row that is not usable."""
        probabilities, usable, fault = self.read_answers(outcomes, n_rows)
        if not usable.all():
            raise refusal_at(outcomes, int(usable.argmin()), f"{fault}.")
        return probabilities

    def answered(self, known: Settings | tuple[Settings, Values]) -> tuple[Ints, Floats]:
        """A log, settings with a column for the target, or (settings, answers), as arrays."""
        settings, answers = known if isinstance(known, tuple) else (known, None)
        with self.reading(settings) as frame:
            if answers is None and set(self.answer_columns) <= set(frame.columns):
                answers = frame[self.answer_columns]
            elif answers is None and (self.target in frame.columns or not len(frame)):
                answers = frame.get(self.target, [])
            elif answers is None:
                raise InputError(
                    f"The answers need a column {self.target!r}, or the columns "
                    f"{listing(self.answer_columns)}."
                )
            codes, probabilities = self.encode(frame), self.outcomes(answers, len(frame))
            _, firsts, kind = np.unique(codes, axis=0, return_index=True, return_inverse=True)
            first = firsts[kind.ravel()]
            if (differs := np.abs(probabilities - probabilities[first]).max(axis=1) > 1e-9).any():
                unit, number = place_of(frame, int(first[row := int(differs.argmax())]))
                raise refusal_at(
                    frame, row, f"the setting of {unit} {number} has another answer here."
                )
        return codes, probabilities


def as_frame(table: Any, positional: Sequence[str] | None = None) -> pd.DataFrame:
    """Any table, or one row, in pandas. Columns without names are those of `positional`."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.Series):
        table = table.to_dict()
    if isinstance(table, Mapping) and all(np.ndim(v) == 0 for v in table.values()):
        table = [table]
    named = isinstance(table, pd.DataFrame | Mapping) or (
        isinstance(table, list) and all(isinstance(row, Mapping) for row in table)
    )
    try:
        return pd.DataFrame(table, columns=None if named else positional)
    except (TypeError, ValueError) as error:
        wanted = f"each of {listing(positional)}" if positional else "each input"
        raise InputError(f"Settings must be a table with a column for {wanted}: {error}") from error


def _read_probabilities(values: Any) -> tuple[Floats, Bools, str]:
    numbers = pd.to_numeric(values.ravel(), errors="coerce")
    probabilities = np.array(numbers, dtype=np.float64).reshape(values.shape)
    with np.errstate(invalid="ignore"):
        totals = probabilities.sum(axis=1)
        usable = (np.abs(totals - 1) <= _ANSWER_SLACK) & (probabilities >= -1e-9).all(axis=1)
    fault = ""
    if not usable.all():
        row = usable.argmin()
        if not np.isfinite(totals[row]):
            reason = "holds NaN, or something else that is no finite number"
        elif probabilities[row].min() < -1e-9:
            reason = "holds a negative probability"
        else:
            reason = f"does not sum to 1 but to {totals[row]:.6g}"
        fault = f"{values[row].tolist()} {reason}"
    # Exact answers keep their bits, so that a log read back in gives the same model.
    off = usable & (np.abs(totals - 1) > 1e-13)
    probabilities[off] /= totals[off, None]
    return probabilities, usable, fault


def _as_array(states: Sequence[State]) -> Any:
    plain = len({type(state) for state in states}) == 1 and not isinstance(states[0], str)
    return np.array(states, dtype=None if plain else object)
