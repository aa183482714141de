"""Settings and outcomes, between users' frames of state names and arrays of state numbers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.errors import InputError, listing, warn
from hiddenwood_adapters.aliases import Settings, Values
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.labels import (
    FEW_ROWS,
    FLOAT_EXACT,
    NO_MATCH,
    Labels,
    aligned,
    near_misses,
    place_of,
    refusal_at,
    refusal_of,
)
from hiddenwood_adapters.networks.nodes import State

_ANSWER_SLACK = 1e-4  # wide enough for probabilities printed with five digits
_COARSE_DECIMALS = (3, 4)  # Answers with fewer, such as 0.25, are likelier exact than rounded.


class Codec:
    """Reads and writes the settings of some inputs, and the outcomes of a target."""

    def __init__(
        self,
        inputs: Sequence[str],
        target: str,
        states: Mapping[str, Sequence[State]],
        nodes: Iterable[str] = (),
        measured: Sequence[str] = (),
    ) -> None:
        """`nodes` are all that the system has, so that a column for one is not passed over.

        The `measured` ones may have columns, which follow the inputs' in what `encode` returns.
        """
        self._unset, self.measured = set(nodes) - {*inputs, *measured, target}, list(measured)
        self.is_numeric = False  # if so, an answer is one number
        self.tolerance = 0.0  # how far each probability in an answer may be off
        self.inputs, self.target = list(inputs), target
        self.states = {name: list(states[name]) for name in (*inputs, *measured, target)}
        self._labels = {
            name: Labels(own, any_case=True, rounded=True) for name, own in self.states.items()
        }
        self._names = {name: _as_array(own) for name, own in self.states.items()}
        self.dtype = np.int8 if max(map(len, self.states.values())) < 128 else np.int16

    @classmethod
    def of(cls, structure: Structure, nodes: Iterable[str] = ()) -> "Codec":
        codec = cls(
            structure.inputs, structure.target, structure.states, [*structure.hidden, *nodes]
        )
        codec.is_numeric = structure.is_numeric
        return codec

    @property
    def cell_states(self) -> dict[str, list[State]]:
        """The states that a file's columns are read with."""
        return {n: s for n, s in self.states.items() if n != self.target or not self.is_numeric}

    @classmethod
    def measuring(cls, structure: Structure) -> "Codec":
        """For data in which hidden nodes may have been measured."""
        return cls(structure.inputs, structure.target, structure.states, measured=structure.hidden)

    @property
    def answer_columns(self) -> list[str]:
        if self.is_numeric:
            return [self.target]
        return [f"P({self.target}={state})" for state in self.states[self.target]]

    @contextmanager
    def reading(self, settings: Settings, *, is_question: bool = False) -> Iterator[pd.DataFrame]:
        """The settings as a frame. Refusals inside the block name their file, if they have one."""
        with in_memory(settings, self.cell_states) as table:
            yield self.frame(table, is_question=is_question)

    def frame(self, settings: Any, *, is_question: bool = False) -> pd.DataFrame:
        """Any table of settings as a pandas frame that has a column for every input.

        A question that sets another node is refused, because its answer would ignore that node.
        """
        if isinstance(settings, Mapping) and all(
            np.ndim(settings.get(n, ())) == 0 for n in self.inputs
        ):
            taken = {*self.states, *self.answer_columns}
            # One setting stays one, whatever else the dict holds.
            settings = {k: v for k, v in settings.items() if k in taken or not np.ndim(v)}
        frame = as_frame(settings, self.inputs)
        if frame.shape == (0, 0):
            return pd.DataFrame(columns=self.inputs)
        columns = frame.columns.tolist()
        given = set(columns)
        if absent := [name for name in self.inputs if name not in given]:
            hint = near_misses(absent, columns)
            raise InputError(f"The settings have no column for the input {listing(absent)}.{hint}")
        if twice := set(frame.columns[frame.columns.duplicated()]) & set(self.states):
            raise InputError(f"The settings have two columns named {listing(twice)}.")
        if unset := [c for c in columns if c in self._unset and frame[c].notna().to_numpy().any()]:
            if is_question:
                raise InputError(
                    f"The column {listing(unset)} names a node that is no input, and only inputs "
                    "can be set. Drop the column, or make it an input of a DoOracle with inputs=."
                )
            warn(f"The column {listing(unset)} names a node that is no input, and is ignored.")
        return frame.drop(columns=unset) if unset else frame

    def encode(self, settings: Settings, *, gaps: bool = False) -> Ints:
        """State numbers, (rows, inputs). With `gaps`, a null becomes -1; else it is refused."""
        with self.reading(settings, is_question=True) as frame:
            return self.encode_columns(frame, [*self.inputs, *self.measured], gaps=gaps)

    def encode_examples(self, examples: Settings | None) -> Ints:
        """As `encode`, for settings that occurred, in which other nodes may have been seen too."""
        with self.reading([] if examples is None else examples) as frame:
            return self.encode(frame)

    def encode_columns(self, frame: pd.DataFrame, names: Sequence[str], *, gaps: bool) -> Ints:
        """A column that is absent is all gaps. A refusal lists every bad cell."""
        codes, columns = np.full((len(names), len(frame)), GAP, dtype=self.dtype), frame
        if len(frame) <= FEW_ROWS:  # then fetching a column from pandas is most of the work
            columns = dict(zip(frame.columns.tolist(), frame.to_numpy(object).T, strict=True))
        is_given = np.array([name in columns for name in names], dtype=bool)
        for place in np.flatnonzero(is_given).tolist():
            codes[place] = self.codes(names[place], columns[names[place]])
        if (bad := is_given & (codes == NO_MATCH if gaps else codes < 0).any(axis=1)).any():
            named = [(names[place], codes[place]) for place in np.flatnonzero(bad).tolist()]
            faults = [f for name, own in named for f in self._faults(name, frame[name], own, gaps)]
            raise refusal_of(frame, faults)
        return codes.T

    def codes(self, name: str, values: Any) -> Ints:
        return self._labels[name].codes(values)

    def encode_column(self, name: str, values: Any, *, gaps: bool = False) -> Ints:
        if faults := self._faults(name, values, codes := self.codes(name, values), gaps):
            raise refusal_of(values, faults)
        return codes

    def _faults(self, name: str, values: Any, codes: Ints, gaps: bool) -> list[tuple[int, str]]:
        if not (rows := np.flatnonzero(codes == NO_MATCH if gaps else codes < 0).tolist()):
            return []
        cells, hint = np.asarray(values, dtype=object), listing(self.states[name], 12)
        what = {row: f"state {listing([cells[row]])}" for row in rows if codes[row] != GAP}
        found = [(row, f"{name!r} has no {what.get(row, 'value')}.") for row in rows]
        return [(rows[0], f"{found[0][1]} Its states are {hint}."), *found[1:]]

    def decode(self, settings: Ints) -> pd.DataFrame:
        columns = zip(self.inputs, settings.T, strict=True)
        return pd.DataFrame({name: self.decode_column(name, codes) for name, codes in columns})

    def for_oracle(self, settings: Ints) -> pd.DataFrame:
        """As `decode`, in one block a dtype, since a deep tree asks for many wide tables."""
        blocks = [
            pd.DataFrame(names[settings[:, places] + starts], columns=columns, dtype=names.dtype)
            for places, columns, names, starts in self._by_dtype
        ]
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, axis=1)[self.inputs].copy()

    @cached_property
    def _by_dtype(self) -> list[tuple[list[int], pd.Index, Any, Ints]]:
        """The inputs' places and names, all their states in a row, and where each one's start."""
        levels = [_as_floats_if_mixed(self._names[name]) for name in self.inputs]
        places: dict[Any, list[int]] = {}
        for place, own_levels in enumerate(levels):
            places.setdefault(own_levels.dtype, []).append(place)
        found = []
        for own in places.values():
            names = [levels[place] for place in own]
            starts = np.cumsum([0, *map(len, names[:-1])])
            found.append((own, pd.Index(self.inputs)[own], np.concatenate(names), starts))
        return found

    def decode_column(self, name: str, codes: Ints) -> Any:
        names = self._names[name][codes]
        return np.where(codes == GAP, None, names) if np.any(codes == GAP) else names

    def by_state(self, answers: Any) -> Any:
        """Answers whose columns have names: the target's column, or one for each state in order."""
        answers = _as_frame_if_named(answers)
        if not isinstance(answers, pd.DataFrame) or _is_unnamed(answers):
            return answers
        if self.target in answers.columns:
            return answers[self.target]
        if self.is_numeric:
            return answers
        states = self.states[self.target]
        if answers.shape[1] == 1:
            # Zeros and ones under "P(y=0)" are probabilities, though they look like states.
            name, has_numbers = answers.columns[0], answers.dtypes.iloc[0].kind in "biuf"
            if not (has_numbers and isinstance(name, str) and self.state_in(name) >= 0):
                return answers
        elif (order := self._order_of(answers.columns)) is not None:
            return answers.iloc[:, order]
        raise InputError(
            f"The columns {listing(answers.columns)} must be named for the states "
            f"{listing(states)}, one for each. Or give the states in a column {self.target!r}."
        )

    def _order_of(self, columns: pd.Index) -> list[int] | None:
        """The place of each state's column, or None if the names leave that in doubt."""
        in_place = list(range(len(self.states[self.target])))
        named = [self.state_in(name) for name in columns]
        endings = [re.search(r"\d+$", str(name)) for name in columns]
        may_be_places = False
        if max(named) < 0 and all(endings):  # as in p0 and p1, which number states or places
            numbers = [int(ending[0]) for ending in endings if ending]
            named = self.codes(self.target, numbers).tolist()
            may_be_places = numbers == sorted(numbers)
        if sorted(code for code in named if code >= 0) == in_place:
            order = [named.index(code) for code in in_place]
            return None if may_be_places and order != in_place else order
        n_in_place = sum(code == place for place, code in enumerate(named))
        only_one_is_open = n_in_place == len(in_place) - 1 and min(named) < 0
        return (
            in_place
            if len(named) == len(in_place) and (may_be_places or only_one_is_open)
            else None
        )

    def state_in(self, name: Any) -> int:
        """The state that a column's name gives: ``wet``, ``P(y=wet)``, ``n(y=wet)``, ``p_wet``."""
        labels = self._labels[self.target]
        if (code := labels.code(name)) >= 0:
            return code
        if found := re.fullmatch(rf"\w+\((?:{re.escape(str(self.target))} ?= ?)?(.*)\)", str(name)):
            return labels.code(found[1])
        word = re.split(r"[\W_]", str(name))[-1]
        return NO_MATCH if word.isdigit() else labels.code(word)  # a number there may be a place

    def in_order(self, answers: Any, settings: Any, what: str | None) -> Any:
        """Answers in the settings' order, if they share their index or are indexed by them."""
        if hasattr(answers, "iloc") and set(answers.index.names) == set(self.inputs):
            own, wanted = (self.encode(each) for each in (answers.index.to_frame(), settings))
            row_of = {setting.tobytes(): row for row, setting in enumerate(own)}
            rows = [row_of.get(setting.tobytes(), -1) for setting in wanted]
            if len(row_of) == len(own) and -1 not in rows:
                return answers.iloc[rows]
        return aligned(answers, settings, what)

    def read_answers(self, answers: Any, n_rows: int) -> tuple[Floats, Bools, str]:
        """Probabilities or state names as (rows, target states).

        Also returns which rows are usable, and what is wrong with the first that is not.
        """
        states = self.states[self.target]
        answers = _as_frame_if_named(answers)
        if not self.is_numeric and {self.target, *self.answer_columns} <= {
            *getattr(answers, "columns", ())
        }:
            probabilities, usable, fault = self.read_answers(answers[self.answer_columns], n_rows)
            self.check_unused_target(answers, probabilities)
            return probabilities, usable, fault
        answers = self.by_state(answers)
        if self.is_numeric:
            return _read_numbers(np.asarray(answers, dtype=object), n_rows)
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
        return _read_probabilities(values, max(_ANSWER_SLACK, len(states) * self.tolerance))

    def outcomes(self, outcomes: Any, n_rows: int) -> Floats:
        """`read_answers`, refusing any row that is not usable."""
        probabilities, usable, fault = self.read_answers(outcomes, n_rows)
        if not usable.all():
            raise refusal_at(outcomes, int(usable.argmin()), f"{fault}.")
        return probabilities

    def check_unused_target(self, settings: pd.DataFrame, counts: Floats) -> None:
        """Refuse settings with a column for the target, if it contradicts the outcomes given."""
        if self.target in settings.columns:
            own = self.codes(self.target, settings[self.target])
            is_impossible = (own >= 0) & (counts[np.arange(len(own)), np.maximum(own, 0)] == 0)
            if is_impossible.any():
                raise refusal_at(
                    settings,
                    int(is_impossible.argmax()),
                    f"the column {self.target!r} contradicts the outcomes or probabilities that "
                    "are given beside it. Drop whichever is wrong.",
                )

    def answered(self, known: Settings | tuple[Settings, Values]) -> tuple[Ints, Floats]:
        """A log, settings with a column for the target, or (settings, answers), as arrays."""
        settings, answers = known if isinstance(known, tuple) else (known, None)
        with self.reading(settings) as frame:
            if answers is None and set(self.answer_columns) <= set(frame.columns):
                answers = frame.loc[:, frame.columns.isin([self.target, *self.answer_columns])]
            elif answers is None and (self.target in frame.columns or not len(frame)):
                answers = frame.get(self.target, [])
            elif answers is None:
                raise InputError(
                    f"The answers need a column {self.target!r}, or the columns "
                    f"{listing(self.answer_columns)}."
                )
            answers = self.in_order(answers, frame, "the answers")
            codes, probabilities = self.encode(frame), self.outcomes(answers, len(frame))
            _, firsts, kind = np.unique(codes, axis=0, return_index=True, return_inverse=True)
            slack = 1e-9 * np.abs(probabilities).max(initial=0)
            first = firsts[kind]
            if (differs := np.abs(probabilities - probabilities[first]).max(axis=1) > slack).any():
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


def _as_frame_if_named(answers: Any) -> Any:
    """Answers in pandas, if they come as a table, as columns by name, or as rows by name."""
    rows = answers if isinstance(answers, list) else []
    if rows and all(isinstance(row, Mapping | pd.Series) for row in rows):
        return pd.DataFrame([dict(row) for row in rows])
    is_named = isinstance(answers, Mapping) or hasattr(answers, "columns")
    return as_frame(answers) if is_named else answers


def _is_unnamed(table: pd.DataFrame) -> bool:
    return isinstance(table.columns, pd.RangeIndex) and table.columns.is_monotonic_increasing


def _read_numbers(values: Any, n_rows: int) -> tuple[Floats, Bools, str]:
    def number(value: Any) -> float:
        try:
            return float(value)  # pandas' own parser can be a digit off
        except (TypeError, ValueError, OverflowError):
            return np.nan

    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"Expected {n_rows} numbers; got shape {values.shape}.")
    numbers = np.array([*map(number, values.ravel())]).reshape(n_rows, 1)
    usable = np.abs(numbers[:, 0]) < 1e300
    return numbers, usable, f"{listing(values.ravel()[~usable][:1])} is no finite number"


def _read_probabilities(values: Any, slack: float) -> tuple[Floats, Bools, str]:
    numbers = pd.to_numeric(values.ravel(), errors="coerce")
    probabilities = np.array(numbers, dtype=np.float64).reshape(values.shape)
    with np.errstate(invalid="ignore"):
        totals = probabilities.sum(axis=1)
        slacks = np.maximum(slack, _rounding_slack(probabilities))
        usable = (np.abs(totals - 1) <= slacks) & (probabilities >= -1e-9).all(axis=1)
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


def _rounding_slack(probabilities: Floats) -> Floats:
    """How far each row's sum may be from 1, by the few decimals that the row shows."""
    slack = np.zeros(len(probabilities))
    for decimals in _COARSE_DECIMALS:
        is_rounded = (np.abs(probabilities - probabilities.round(decimals)) < 1e-7).all(axis=1)
        slack = np.maximum(slack, is_rounded * probabilities.shape[1] * 0.501 * 10.0**-decimals)
    return slack


def _as_floats_if_mixed(levels: Any) -> Any:
    """Levels such as 0.5, 1 and 2 as floats, with which numpy can compute."""
    is_mixed = pd.api.types.infer_dtype(levels) == "mixed-integer-float"
    return levels.astype(float) if is_mixed and max(abs(levels)) < FLOAT_EXACT else levels


def _as_array(states: Sequence[State]) -> Any:
    plain = len({type(state) for state in states}) == 1 and not isinstance(states[0], str)
    return np.array(states, dtype=None if plain else object)
