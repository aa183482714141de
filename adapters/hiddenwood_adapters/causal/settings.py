"""Turning users' tables of settings and outcomes into arrays of state numbers, and back.

A *setting* gives each input a state. An *answer* is what the target does at a setting: one of its
states, a probability for each state, or a number. Users name states, and the algorithms number
them by their position, which this module calls a *code*.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hiddenwood.arrays import DRIFT, GAP, Floats, Ints
from hiddenwood.causal.bands import Bands
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.ranges import Range
from hiddenwood_adapters.aliases import Settings, Values
from hiddenwood_adapters.causal.answer_tables import (
    Answers,
    as_numbers,
    read_numbers,
    read_probabilities,
)
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.files.tables.sheet_blocks import PastOne
from hiddenwood_adapters.frames import as_frame
from hiddenwood_adapters.labels import FEW_ROWS, FLOAT_EXACT, NO_MATCH, Labels, near_misses
from hiddenwood_adapters.networks.nodes import State
from hiddenwood_adapters.rows import aligned, place_of, refusal_at, refusal_of


class Codec:
    """Encodes and decodes the settings of some inputs, and the answers of a target.

    Parameters
    ----------
    inputs, target, states
    nodes : list of str
        All nodes of the system. A column for one that is no input is never ignored silently.
    measured : list of str
        Hidden nodes that may have columns. In what `encode` returns, they follow the inputs.
    is_numeric : bool
        Whether an answer is a number.
    ranges : mapping of node to Range
        The nodes whose values are numbers in a range. A subclass says how those are coded.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        target: str,
        states: Mapping[str, Sequence[State]],
        nodes: Iterable[str] = (),
        measured: Sequence[str] = (),
        *,
        is_numeric: bool = False,
        ranges: Mapping[str, Range] | None = None,
    ) -> None:
        self.inputs, self.target, self.measured = list(inputs), target, list(measured)
        self.is_numeric, self.ranges = is_numeric, dict(ranges or {})
        self.tolerance = 0.0  # how far each probability in an answer may be off
        self.states = {name: list(states[name]) for name in (*inputs, *measured, target)}
        self.dtype: Any = np.int8 if max(map(len, self.states.values())) < 128 else np.int16
        self._other_nodes = set(nodes).difference(self.states)
        self._labels = {
            name: Labels(own, any_case=True, rounded=True) for name, own in self.states.items()
        }
        self.bands = {n: own for n in self.inputs if (own := Bands.from_names(self.states[n]))}
        self._state_arrays = {name: _as_array(own) for name, own in self.states.items()}

    @classmethod
    def of(
        cls, structure: Structure, nodes: Iterable[str] = (), *, measuring: bool = False
    ) -> Self:
        """The codec of a structure. `nodes` are any that the system has beside the structure's.

        With `measuring`, tables may have columns for hidden nodes.
        """
        return cls(
            structure.inputs,
            structure.target,
            structure.states,
            [*structure.hidden, *nodes],
            structure.hidden if measuring else (),
            is_numeric=structure.is_numeric,
            ranges=structure.ranges,
        )

    @property
    def cell_states(self) -> dict[str, Sequence[State]]:
        """The states that a file's columns are read with. A column of numbers has none."""
        numbers = [*self.ranges, *[self.target] * self.is_numeric]
        past_one = {name: PastOne() for name, own in self.ranges.items() if own.ends[1] > 1}
        return {**self.states, **dict.fromkeys(numbers, ()), **past_one}

    @property
    def answer_columns(self) -> list[str]:
        """The names under which we write an answer."""
        if self.is_numeric:
            return [self.target]
        return [f"P({self.target}={state})" for state in self.states[self.target]]

    # From tables of settings to codes

    @contextmanager
    def reading(self, settings: Settings, *, is_question: bool = False) -> Iterator[pd.DataFrame]:
        """The settings as a pandas frame that has a column for every input.

        Refusals inside the block name their file, if they have one. A column for another node is
        dropped with a warning. In a question it is refused, because the answer would ignore it.
        """
        with in_memory(settings, self.cell_states) as table:
            frame = as_frame(table, [*self.states, *self.answer_columns], self.inputs)
            if frame.shape == (0, 0):
                frame = pd.DataFrame(columns=self.inputs)
            columns = dict.fromkeys(frame.columns.tolist())
            if absent := [name for name in self.inputs if name not in columns]:
                raise InputError(
                    f"The settings have no column for the input {listing(absent)}."
                    + near_misses(absent, columns)
                )
            if twice := set(frame.columns[frame.columns.duplicated()]) & set(self.states):
                raise InputError(f"The settings have two columns named {listing(twice)}.")
            others = [
                c for c in columns if c in self._other_nodes and frame[c].notna().any(axis=None)
            ]
            if others and is_question:
                raise InputError(
                    f"The column {listing(others)} names a node that is no input, and only inputs "
                    "can be set. Drop the column, or make it an input of a DoOracle with inputs=."
                )
            if others:
                warn(f"The column {listing(others)} names a node that is no input, and is ignored.")
                frame = frame.drop(columns=others)
            yield frame

    def encode(self, settings: Settings, *, gaps: bool = False) -> Ints:
        """Codes, (rows, inputs). With `gaps`, a null becomes `GAP`; otherwise it is refused."""
        with self.reading(settings, is_question=True) as frame:
            return self.encode_columns(frame, [*self.inputs, *self.measured], gaps=gaps)

    def encode_examples(self, examples: Settings | None) -> Ints:
        """As `encode`, for settings that occurred, in which other nodes may have been seen too."""
        with self.reading([] if examples is None else examples) as frame:
            return self.encode(frame)

    def encode_columns(self, frame: pd.DataFrame, names: Sequence[str], *, gaps: bool) -> Ints:
        """Codes, (rows, names). An absent column is all gaps. A refusal lists every bad cell."""
        columns = frame
        if len(frame) <= FEW_ROWS:  # Fetching each column from pandas would be most of the work.
            columns = dict(zip(frame.columns.tolist(), frame.to_numpy(object).T, strict=True))
        codes = np.full((len(names), len(frame)), GAP, dtype=self.dtype)
        given = {name: own for name, own in zip(names, codes, strict=True) if name in columns}
        for name, own in given.items():
            own[:] = self.codes(name, columns[name])
        if _is_bad(codes, gaps).any():
            faults = [f for n, own in given.items() for f in self._faults(n, columns[n], own, gaps)]
            if faults:
                raise refusal_of(frame, faults)
        return codes.T

    def encode_column(self, name: str, values: Any, *, gaps: bool = False) -> Ints:
        """The codes of one node's values, which are checked as in `encode`."""
        codes = self.codes(name, values)
        if faults := self._faults(name, values, codes, gaps):
            raise refusal_of(values, faults)
        return codes

    def codes(self, name: str, values: Any) -> Ints:
        """The codes of one node's values, unchecked: they may hold `GAP` and `NO_MATCH`.

        Where the states are bands, a number matches the band that it is in.
        """
        codes = self._labels[name].codes(values)
        if (bands := self.bands.get(name)) is None:
            return codes
        numbers = as_numbers(values)
        states = bands.below(numbers)
        is_inside = (bands.firsts[states] <= numbers) & (numbers <= bands.lasts[states])
        return np.where(is_inside, states, codes)

    def _faults(self, name: str, values: Any, codes: Ints, gaps: bool) -> list[tuple[int, str]]:
        """The row and the reason for each bad cell. The first reason says what would do."""
        wrong, hint = "has no state", f" Its states are {listing(self.states[name], 12)}."
        if name in self.ranges:
            wrong, hint = "cannot be", f" Its range is {self.ranges[name]}."
        faults, cells = [], np.asarray(values, dtype=object)
        for row in np.flatnonzero(_is_bad(codes, gaps)).tolist():
            what = "has no value" if is_gap(codes[row]) else f"{wrong} {listing([cells[row]])}"
            faults.append((row, f"{name!r} {what}.{hint}"))
            hint = ""
        return faults

    # From codes to tables

    def decode(self, settings: Ints) -> pd.DataFrame:
        """The reverse of `encode`."""
        columns = zip(self.inputs, settings.T, strict=True)
        return pd.DataFrame({name: self.decode_column(name, codes) for name, codes in columns})

    def decode_column(self, name: str, codes: Ints) -> Any:
        states = self._state_arrays[name][codes]
        return np.where(codes == GAP, None, states) if np.any(codes == GAP) else states

    def for_oracle(self, settings: Ints) -> pd.DataFrame:
        """As `decode`, but quick for the many short, wide tables that a learner asks.

        Text has the dtype `object` under any pandas, and levels such as 0.5, 1 and 2 are floats.
        """
        blocks = [
            pd.DataFrame(states[settings[:, places] + starts], columns=names, dtype=states.dtype)
            for places, names, states, starts in self._inputs_by_dtype
        ]
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, axis=1)[self.inputs].copy()

    @cached_property
    def _inputs_by_dtype(self) -> list[tuple[list[int], pd.Index, Any, Ints]]:
        """For each dtype: its inputs' places, names, states end to end, and starts among those."""
        groups: dict[Any, dict[int, Any]] = {}
        for place, name in enumerate(self.inputs):
            states = self._state_arrays[name]
            is_mixed = pd.api.types.infer_dtype(states) == "mixed-integer-float"
            if is_mixed and max(abs(states)) < FLOAT_EXACT:
                states = states.astype(float)
            groups.setdefault(states.dtype, {})[place] = states
        found = []
        for group in groups.values():
            places, arrays = list(group), list(group.values())
            starts = np.cumsum([0, *map(len, arrays[:-1])])
            found.append((places, pd.Index(self.inputs)[places], np.concatenate(arrays), starts))
        return found

    # From tables of answers to arrays

    def read_answers(self, answers: Any, n_rows: int) -> Answers:
        """Answers in any form, as an array. It is for the caller to refuse the unusable rows."""
        states = self.states[self.target]
        answers = _as_frame_if_named(answers)
        has_both_forms = {self.target, *self.answer_columns} <= {*getattr(answers, "columns", ())}
        if has_both_forms and not self.is_numeric:
            found = self.read_answers(answers[self.answer_columns], n_rows)
            self.check_unused_target(answers, found.values)
            return found
        answers = self.by_state(answers)
        values = answers if isinstance(answers, np.ndarray) else np.asarray(answers, dtype=object)
        if self.is_numeric:
            return read_numbers(values, n_rows)
        if values.shape == (n_rows, len(states)):
            return read_probabilities(values, self.tolerance)
        if values.shape not in ((n_rows,), (n_rows, 1)):
            raise InputError(
                f"Expected probabilities of shape {(n_rows, len(states))} or {n_rows} state names "
                f"of {self.target!r}; got shape {values.shape}."
            )
        codes = self.codes(self.target, values.ravel())
        unknown = listing(values.ravel()[codes < 0][:1])
        fault = f"{unknown} is not one of the states of {self.target!r} ({listing(states)})"
        return Answers(np.eye(len(states))[np.maximum(codes, 0)], codes >= 0, fault)

    def outcomes(self, outcomes: Any, n_rows: int) -> Floats:
        """The values of `read_answers`. Any row that is not usable is refused."""
        values, usable, fault = self.read_answers(outcomes, n_rows)
        if not usable.all():
            raise refusal_at(outcomes, int(usable.argmin()), f"{fault}.")
        return values

    def answered(self, known: Settings | tuple[Settings, Values]) -> tuple[Ints, Floats]:
        """The codes and the answers of a table that has both, or of a pair (settings, answers).

        A setting that stands twice with different answers is refused.
        """
        settings, answers = known if isinstance(known, tuple) else (known, None)
        with self.reading(settings) as frame:
            answers = self._answers_in(frame) if answers is None else answers
            codes = self.encode(frame)
            values = self.outcomes(self.in_order(answers, frame, "the answers"), len(frame))
            _, firsts, groups = np.unique(codes, axis=0, return_index=True, return_inverse=True)
            first_rows = firsts[groups]  # for each row, the first one that has its setting
            slack = DRIFT * np.abs(values).max(initial=0)
            differs = np.abs(values - values[first_rows]).max(axis=1) > slack
            if differs.any():
                row = int(differs.argmax())
                unit, number = place_of(frame, first_rows[row])
                raise refusal_at(
                    frame, row, f"the setting of {unit} {number} has another answer here."
                )
        return codes, values

    def _answers_in(self, frame: pd.DataFrame) -> Any:
        if set(self.answer_columns) <= set(frame.columns):
            return frame.loc[:, frame.columns.isin([self.target, *self.answer_columns])]
        if self.target in frame.columns or not len(frame):
            return frame.get(self.target, [])
        raise InputError(
            f"The answers need a column {self.target!r}, or the columns "
            f"{listing(self.answer_columns)}."
        )

    def in_order(self, answers: Any, settings: Any, what: str | None) -> Any:
        """Answers in the order of the settings, if they share their index or are indexed by them.

        `what` is as for `rows.aligned`.
        """
        if hasattr(answers, "iloc") and set(answers.index.names) == set(self.inputs):
            row_of = rows_by_setting(self.encode(answers.index.to_frame()))
            rows = [row_of.get(setting.tobytes()) for setting in self.encode(settings)]
            if len(row_of) == len(answers) and None not in rows:
                return answers.iloc[rows]
        return aligned(answers, settings, what)

    def check_unused_target(self, settings: pd.DataFrame, counts: Floats) -> None:
        """Refuse a column for the target that has a state to which `counts` give no weight."""
        if self.target in settings.columns:
            codes = self.codes(self.target, settings[self.target])
            rows = np.flatnonzero(codes >= 0)
            if impossible := rows[counts[rows, codes[rows]] == 0].tolist():
                raise refusal_at(
                    settings,
                    impossible[0],
                    f"the column {self.target!r} contradicts the outcomes or probabilities that "
                    "are given beside it. Drop whichever is wrong.",
                )

    def by_state(self, answers: Any) -> Any:
        """From answers with named columns: the target's column, or one for each state in order."""
        answers = _as_frame_if_named(answers)
        if not isinstance(answers, pd.DataFrame):
            return answers
        names = answers.columns
        if isinstance(names, pd.RangeIndex) and names.is_monotonic_increasing:  # pandas' default
            return answers
        if self.target in names:
            return answers[self.target]
        if self.is_numeric:
            return answers
        if len(names) == 1:
            # Zeros and ones under "P(y=0)" are probabilities, though they look like states.
            has_numbers = answers.dtypes.iloc[0].kind in "biuf"
            if not (has_numbers and isinstance(names[0], str) and self.state_in(names[0]) >= 0):
                return answers
        elif order := self._order_of(names):
            return answers.iloc[:, order]
        raise InputError(
            f"The columns {listing(names)} must be named for the states "
            f"{listing(self.states[self.target])}, one for each. Or give the states in a column "
            f"{self.target!r}."
        )

    def state_in(self, name: Any) -> int:
        """The code of the state in a column's name: ``wet``, ``P(y=wet)``, ``p_wet`` and so on."""
        labels = self._labels[self.target]
        if (code := labels.code(name)) >= 0:
            return code
        if found := re.fullmatch(rf"\w+\((?:{re.escape(str(self.target))} ?= ?)?(.*)\)", str(name)):
            return labels.code(found[1])
        last_word = re.split(r"[\W_]", str(name))[-1]
        # The number in "column_1" may be a position rather than a state.
        return NO_MATCH if last_word.isdigit() else labels.code(last_word)

    def _order_of(self, columns: pd.Index) -> list[int] | None:
        """The position of each state's column, or None if the names leave that in doubt."""
        in_place = list(range(len(self.states[self.target])))
        named = [self.state_in(name) for name in columns]
        numbers = [int(end) for name in columns for end in re.findall(r"\d+$", str(name))]
        may_be_positions = False
        if max(named) < 0 and len(numbers) == len(columns):
            # In "p0" and "p1", the numbers are states or positions. Both readings must agree.
            named = self.codes(self.target, numbers).tolist()
            may_be_positions = numbers == sorted(numbers)
        if sorted(code for code in named if code >= 0) == in_place:
            order = [named.index(code) for code in in_place]
            return None if may_be_positions and order != in_place else order
        # In "other" and "yes", one column names no state, but all others are in their places.
        misplaced = [code for place, code in enumerate(named) if code != place]
        is_clear = may_be_positions or (len(misplaced) == 1 and misplaced[0] < 0)
        return in_place if is_clear and len(named) == len(in_place) else None


def is_gap(codes: Any) -> Any:
    """Which codes stand for an empty cell: `GAP` among whole numbers, and NaN among floats."""
    return np.isnan(codes) if codes.dtype.kind == "f" else codes == GAP


def is_matched(codes: Any) -> Any:
    """Which codes stand for a value. Among floats, an infinity takes the place of `NO_MATCH`."""
    return np.isfinite(codes) if codes.dtype.kind == "f" else codes >= 0


def _is_bad(codes: Any, gaps: bool) -> Any:
    return ~(is_matched(codes) | (gaps & is_gap(codes)))


def rows_by_setting(settings: Ints) -> dict[bytes, int]:
    """Each setting's row, under the bytes of its codes. If it stands twice, that is the later."""
    return {setting.tobytes(): row for row, setting in enumerate(settings)}


def _as_frame_if_named(answers: Any) -> Any:
    """Answers in pandas, if they come as a table, as columns by name, or as rows by name."""
    if isinstance(answers, list) and answers and all(hasattr(row, "keys") for row in answers):
        return as_frame(map(dict, answers))
    is_named = isinstance(answers, Mapping) or hasattr(answers, "columns")
    return as_frame(answers) if is_named else answers


def _as_array(states: Sequence[State]) -> Any:
    """An array of objects, unless all states are numbers of one type."""
    is_uniform = len(set(map(type, states))) == 1 and not isinstance(states[0], str)
    return np.array(states, dtype=None if is_uniform else object)
