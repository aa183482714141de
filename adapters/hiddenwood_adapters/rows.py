"""Telling which row of a user's table is meant: by pandas' index, and by place in a refusal."""

from collections.abc import Sequence
from typing import Any

from hiddenwood.errors import InputError

_MOST_FAULTS = 100  # in one message. That is about one for each row of a 96-well plate.


def aligned(values: Any, table: Any, what: str | None) -> Any:
    """`values` in the order of the table's rows, if both are indexed by the same labels.

    Otherwise they are returned as they are, to be matched by position. If the orders differ and one
    index is just 0, 1, 2, ..., either match may be meant. That is refused, in a message that calls
    the values `what`. With None for `what`, such an index counts as labels.
    """
    if not (hasattr(values, "iloc") and hasattr(table, "iloc")):
        return values
    own, wanted = values.index, table.index
    if own.equals(wanted) or len(own) != len(wanted) or own.nlevels != wanted.nlevels:
        return values
    if not (own.isin(wanted).all() and wanted.isin(own).all()):
        return values
    if not (own.is_unique and wanted.is_unique):
        raise InputError(
            f"The index of {what or 'the answers'} is the table's in another order, and repeats "
            "labels. Give unique labels, or an array."
        )
    if what and list(range(len(own))) in (own.tolist(), wanted.tolist()):
        raise InputError(
            f"The index of {what} is the table's in another order, and one of the two only counts "
            "its rows. To match rows by position, pass .to_numpy(). To match them by the index, "
            "pass .loc[table.index]."
        )
    return values.iloc[own.get_indexer(wanted)]


def place_of(table: Any, row: int) -> tuple[str, int]:
    """Where a user finds the row at this position, such as ``("line", 7)`` or ``("row", 6)``.

    A table that was read from a file has these places as its index.
    """
    index: Any = getattr(table, "index", None)
    if getattr(index, "name", None) in ("line", "row") and index.dtype.kind == "i":
        return index.name, int(index[row])
    return "row", row + 1


def refusal_at(table: Any, row: int, reason: str) -> InputError:
    """An error that names the line or row at this position in the table."""
    error = InputError(reason)
    setattr(error, *place_of(table, row))
    return error


def refusal_of(table: Any, faults: Sequence[tuple[int, str]]) -> InputError:
    """One error for many faults, each (row, reason), so that all can be mended at once."""
    (first_row, first_reason), *others = sorted(faults, key=lambda fault: fault[0])
    lines = [first_reason]
    for row, reason in others[:_MOST_FAULTS]:
        unit, number = place_of(table, row)
        lines.append(f"Also {unit} {number}: {reason}")
    if len(others) > _MOST_FAULTS:
        lines.append(f"And {len(others) - _MOST_FAULTS:,} more.")
    return refusal_at(table, first_row, "\n".join(lines))
