"""A Dask DataFrame: picking rows by their place in the whole, and working on each partition."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.frames.columns import MAX_CATEGORIES, Columns
from hiddenwood_adapters.missing.frames.frame import Frame, holds_truths, is_partitioned
from hiddenwood_adapters.missing.frames.gaps import are_columns


class Partitions:
    def __init__(self, table: Any) -> None:
        self._parts = table.to_delayed()
        self._starts = np.cumsum([0, *dask.compute(*map(dask.delayed(len), self._parts))])
        self.n_rows = int(self._starts[-1])

    def pick(self, rows: Ints) -> list[Any]:
        """For each partition, a delayed frame of its share of `rows`, which are sorted."""
        shares = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        return [
            dask.delayed(pd.DataFrame.take)(part, share - start)
            for part, share, start in zip(self._parts, shares, self._starts, strict=False)
        ]

    def each(self, work: Callable[[pd.DataFrame], Any]) -> list[Any]:
        """What `work` will give for each partition."""
        shared = dask.delayed(work, traverse=False)
        return [shared(part) for part in self._parts]

    def gather(self, rows: Ints) -> Frame:
        return Frame(pd.concat(dask.compute(*self.pick(rows))))

    def columns(self) -> Columns:
        """As `Columns.of` finds them in the whole table, however rare a category is.

        Booleans that Dask has made text of count as numbers, as they do in memory.
        """
        shown = dask.compute(*map(dask.delayed(_showing_every_category), self._parts))
        table = pd.concat(shown)
        for name, column in table.items():
            if holds_truths(column):
                table[name] = 0.0
        return Columns.of(Frame(table))


def lazily(work: Callable[..., Floats], table: Any, unknown: Any) -> Floats:
    """A Dask array of ``work(partition, unknown=...)``. A mask must be partitioned alike."""
    parts, mask = table.to_delayed(), unknown if is_partitioned(unknown) else None
    if mask is not None and mask.npartitions == len(parts):
        first, marks = _schema(mask), mask.to_delayed()
    elif mask is None and (unknown is None or are_columns(unknown)):
        first, marks = unknown, [unknown] * len(parts)
    else:
        raise InputError(
            "For a Dask DataFrame, unknown must be a list of columns, or a Dask mask with the same "
            "partitions."
        )
    meta, shared = work(_schema(table), unknown=first), dask.delayed(work, traverse=False)
    lazy: Floats = dask.array.concatenate(
        [
            dask.array.from_delayed(shared(part, unknown=own), (np.nan, *meta.shape[1:]), meta=meta)
            for part, own in zip(parts, marks, strict=True)
        ]
    )
    return lazy


def _schema(table: Any) -> pd.DataFrame:
    return table._meta  # noqa: SLF001 (Dask's name for it)


def _showing_every_category(part: pd.DataFrame) -> pd.DataFrame:
    """A few rows that hold each value of the columns that are not numeric."""
    kept = np.arange(len(part)) == 0
    for _, column in part.select_dtypes(exclude="number").items():
        firsts = np.flatnonzero(~column.duplicated())
        kept[firsts[: MAX_CATEGORIES + 2]] = True  # with a gap among them, one past the limit
    return part[kept]
