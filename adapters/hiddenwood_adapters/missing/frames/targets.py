"""A table's targets, weights and offsets, brought into the order of its rows."""

from collections.abc import Collection, Hashable
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.aliases import Values
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.rows import aligned, refusal_at

# A number for each row, one for all, or the name of the column that holds them.
ByRow: TypeAlias = Values | float | str | None


def split_target(frame: Frame, y: Any) -> tuple[Frame, Any]:
    """The table without its target, and the target. `y` has a value a row, or names a column."""
    check_no_totals(frame)
    shape = np.asarray(y).shape
    if not shape:
        table = frame.to_pandas()
        if y not in table:
            raise unknown_name("column", y, table.columns)
        return Frame(table.drop(columns=[y])), table[y]
    if shape[0] != frame.n_rows:
        raise InputError(f"X has {frame.n_rows} rows, but y has {shape[0]}.")
    return frame, aligned(y, frame.native, "y")


def split_named(
    frame: Frame, inputs: Collection[Hashable], *given: ByRow
) -> tuple[Frame, list[Any]]:
    """The table, and `given` with each name replaced by its column.

    Such a column leaves the table, unless it is among the model's `inputs`.
    """
    if not (names := [each for each in given if isinstance(each, str)]):
        return frame, list(given)
    table = frame.to_pandas()
    for name in set(names).difference(table.columns):
        raise unknown_name("column", name, table.columns)
    columns = [table[each] if isinstance(each, str) else each for each in given]
    return Frame(table.drop(columns=list(set(names).difference(inputs)))), columns


def checked_offsets(offset: Any, frame: Frame) -> Floats | None:
    """(rows,): the offsets, if any are given."""
    if offset is None:
        return None
    given = _numbers("offset", offset, frame)
    if given.shape not in ((), (frame.n_rows,), (frame.n_rows, 1)):
        raise InputError(f"X has {frame.n_rows} rows, but offset has the shape {given.shape}.")
    offsets = np.broadcast_to(given.ravel(), frame.n_rows)
    for row in np.flatnonzero(~np.isfinite(offsets)).tolist():
        raise refusal_at(frame.native, row, f"The offset is {offsets[row]}, but must be finite.")
    return offsets


def checked_weights(sample_weight: Any, frame: Frame) -> Floats:
    """(rows,): the weights; all 1 if none are given."""
    if sample_weight is None:
        return np.ones(frame.n_rows)
    weights = _numbers("sample_weight", sample_weight, frame)
    if weights.shape != (frame.n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            f"sample_weight must hold {frame.n_rows} finite numbers, none of them negative."
        )
    if not weights.any():
        raise InputError(
            "Every sample_weight is zero. At least one weight must be a non-zero number."
        )
    return weights


def _numbers(option: str, given: Any, frame: Frame) -> Floats:
    """An option's values as floats, in the order of the table's rows."""
    given = aligned(given, frame.native, option)
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{option} must hold numbers: {error}.") from None
