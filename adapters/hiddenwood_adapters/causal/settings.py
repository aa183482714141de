"""Settings and outcomes, between users' frames of state names and arrays of state numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.labels import NO_MATCH, Labels, place_of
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

    def frame(self, settings: Any) -> pd.DataFrame:
        """Any table of settings as a pandas frame that has a column for every input."""
        if hasattr(settings, "to_pandas"):
            settings = settings.to_pandas()
        if isinstance(settings, pd.Series):
            settings = settings.to_dict()
        if isinstance(settings, Mapping) and all(np.ndim(v) == 0 for v in settings.values()):
            settings = [settings]
        named = isinstance(settings, pd.DataFrame | Mapping) or (
            isinstance(settings, list) and all(isinstance(row, Mapping) for row in settings)
        )
        try:
            frame = pd.DataFrame(settings, columns=None if named else self.inputs)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Settings must be a table with a column for each of {listing(self.inputs)}: "
                f"{error}"
            ) from error
        if frame.shape == (0, 0):
            return pd.DataFrame(columns=self.inputs)
        if absent := [name for name in self.inputs if name not in frame.columns]:
            raise InputError(f"The settings have no column for the input {listing(absent)}.")
        if twice := set(frame.columns[frame.columns.duplicated()]) & set(self.states):
            raise InputError(f"The settings have two columns named {listing(twice)}.")
        return frame

    def encode(self, settings: Any, *, gaps: bool = False) -> Ints:
        """State numbers, (rows, inputs). With `gaps`, a null becomes -1; else it is refused."""
        frame = self.frame(settings)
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
            raise InputError(
                f"{place_of(values, row)}: {name!r} {fault}. "
                f"Its states are {listing(self.states[name], 12)}."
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
            named = self._labels[self.target].codes(list(answers.columns))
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
            raise InputError(f"{place_of(outcomes, int(usable.argmin()))}: {fault}.")
        return probabilities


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
