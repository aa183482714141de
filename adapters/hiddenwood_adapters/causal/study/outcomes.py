"""Reading the outcomes of a sheet's rows: a state, a count for each state, or a number."""

from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.answer_tables import as_numbers
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study.details import Outcome
from hiddenwood_adapters.labels import near_misses
from hiddenwood_adapters.rows import refusal_at, refusal_of

_MOST_OUTCOMES = 10**9  # in one cell, so that no sum of counts can overflow
_LARGEST = 1e100  # The square of a larger number could overflow in a fit.
_IF_NONE = " If the run is still to come, leave it empty. If it failed, do so and call `fail`."


def count_columns(codec: Codec) -> list[str]:
    states = () if codec.is_numeric else codec.states[codec.target]
    return [f"n({codec.target}={state})" for state in states]


def outcomes_in(frame: pd.DataFrame, codec: PointCodec) -> list[Outcome | None]:
    """A sheet's own outcomes. Where it has both states and counts, each row may use either."""
    columns = count_columns(codec)
    forms = [frame[codec.target]] if codec.target in frame else []
    if columns and set(columns) <= set(frame):
        forms.append(frame[columns])
    if not forms:
        either = f", or the columns {listing(columns)}" if columns else ""
        raise InputError(
            f"The outcomes need a column {codec.target!r}{either}."
            + near_misses([codec.target], frame)
        )
    if codec.is_numeric:  # In a table's column, NaN is how pandas holds an empty cell.
        return _as_outcomes(checked_numbers(codec, forms[0], frame, True))
    counts = [_counts(codec, form, len(frame)) for form in forms]
    first, last = counts[0], counts[-1]
    differs = first.any(axis=1) & last.any(axis=1) & (first != last).any(axis=1)
    if differs.any():
        raise refusal_at(frame, int(differs.argmax()), "the outcome and the counts differ.")
    return _as_outcomes(np.maximum(first, last))


def read_outcomes(codec: PointCodec, outcomes: Any, frame: pd.DataFrame) -> list[Outcome | None]:
    """Outcomes that are given beside the rows of the `frame`. None is one that is still to come."""
    if not codec.is_numeric:
        counts = _counts(codec, outcomes, len(frame))
        codec.check_unused_target(frame, counts)
        return _as_outcomes(counts)
    numbers = checked_numbers(codec, codec.by_state(outcomes), frame, False)
    if codec.target in frame:
        beside = as_numbers(frame[codec.target])
        differs = np.isfinite(beside + numbers) & ~np.isclose(beside, numbers, atol=0)
        if differs.any():
            reason = (
                f"the column {codec.target!r} contradicts the outcome. Drop whichever is wrong."
            )
            raise refusal_at(frame, int(differs.argmax()), reason)
    return _as_outcomes(numbers)


def checked_numbers(codec: PointCodec, cells: Any, frame: Any, nan_is_empty: bool) -> Floats:
    """A number for each row of the `frame`, or NaN for an empty cell. Any other cell is refused."""
    values = np.asarray(cells, dtype=object)
    if values.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"Expected {len(frame)} numbers; got shape {values.shape}.")
    values = values.ravel()
    numbers, (low, high) = as_numbers(values), codec.bounds.ends
    faults: list[tuple[int, str]] = []
    for row, (cell, number) in enumerate(zip(values, numbers, strict=True)):
        is_nan = isinstance(cell, float | np.floating) and np.isnan(cell)
        if cell is None or cell is pd.NA or (is_nan and nan_is_empty) or not str(cell).strip():
            continue
        if not abs(number) < _LARGEST:
            hint = "" if faults else _IF_NONE
            faults.append((row, f"the outcome {listing([cell])} is no finite number.{hint}"))
        elif not low <= number <= high:
            faults.append((row, f"the outcome {number} is outside its range, {codec.bounds}."))
    if faults:
        raise refusal_of(frame, faults)
    return numbers


def _as_outcomes(values: Floats | Ints) -> list[Outcome | None]:
    if values.ndim == 1:
        return [None if np.isnan(number) else number for number in values.tolist()]
    return [counts if any(counts) else None for counts in values.tolist()]


def _counts(codec: Codec, outcomes: Any, n_rows: int) -> Ints:
    """State names, or a count for each state, as (rows, target states). A null is no outcome."""
    states, outcomes = codec.states[codec.target], codec.by_state(outcomes)
    values = np.asarray(outcomes, dtype=object)
    if values.shape in ((n_rows,), (n_rows, 1)):
        column = outcomes if isinstance(outcomes, pd.Series) else values.ravel()
        codes = codec.encode_column(codec.target, column, gaps=True)
        return np.asarray(codes[:, None] == np.arange(len(states)), dtype=np.int64)
    if values.shape != (n_rows, len(states)):
        raise InputError(
            f"Expected {n_rows} outcomes, or counts of shape {(n_rows, len(states))}; got "
            f"shape {values.shape}."
        )
    if isinstance(outcomes, pd.DataFrame) and min(map(codec.state_in, outcomes.columns)) < 0:
        raise InputError(f"Columns of counts must be named for the states {listing(states)}.")
    cells = np.where(pd.isna(values), 0, values).ravel()
    numbers = pd.to_numeric(cells, errors="coerce").astype(float).reshape(values.shape)
    is_valid = (numbers == numbers.round().clip(0, _MOST_OUTCOMES)).all(axis=1)
    if not is_valid.all():
        row = int(is_valid.argmin())
        wanted = f"whole numbers from 0 to {_MOST_OUTCOMES:,}"
        raise refusal_at(outcomes, row, f"the counts {values[row].tolist()} must be {wanted}.")
    return np.asarray(numbers, dtype=np.int64)
