"""A Dask DataFrame: picking rows by their place in the whole, and working on each partition."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.errors import InputError
from hiddenwood_adapters.frames import is_partitioned
from hiddenwood_adapters.missing.frames.columns import MAX_CATEGORIES, Columns
from hiddenwood_adapters.missing.frames.frame import Frame, holds_booleans_as_text
from hiddenwood_adapters.missing.frames.matching import are_columns


class Partitions:
    """The partitions of a Dask DataFrame. Making this counts their rows, on the workers."""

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
        """For each partition, the delayed result of `work` on it."""
        shared = dask.delayed(work, traverse=False)
        return [shared(part) for part in self._parts]

    def gather(self, rows: Ints) -> Frame:
        """Some sorted rows, brought into this process."""
        return Frame(pd.concat(dask.compute(*self.pick(rows))))

    def columns(self) -> Columns:
        """As `Columns.of` finds them in the whole table, however rare a category is.

        Booleans that Dask has made text of count as numbers, as they do in memory.
        """
        shown = dask.compute(*map(dask.delayed(_showing_every_category), self._parts))
        table = pd.concat(shown)
        for name, column in table.items():
            if holds_booleans_as_text(column):
                table[name] = 0.0
        return Columns.of(Frame(table))


def lazily(work: Callable[..., Any], table: Any, unknown: Any, offset: Any) -> Any:
    """A Dask array or DataFrame of ``work(partition, unknown=..., offset=...)``."""
    parts = table.to_delayed()
    is_for_all = {
        "unknown": unknown is None or (not is_partitioned(unknown) and are_columns(unknown)),
        "offset": offset is None or np.isscalar(offset),
    }
    of_no_rows, by_part = {}, {}
    for name, given in (("unknown", unknown), ("offset", offset)):
        if is_for_all[name]:
            of_no_rows[name], by_part[name] = given, [given] * len(parts)
        elif is_partitioned(given) and given.npartitions == len(parts):
            of_no_rows[name], by_part[name] = _schema(given), given.to_delayed()
        else:
            raise InputError(
                f"For a Dask DataFrame, {name} must name its columns, or be Dask's too, with the "
                "same partitions."
            )
    # A call on no rows gives the result's dtype and width, and refuses wrong columns at once.
    meta, shared = work(_schema(table), **of_no_rows), dask.delayed(work, traverse=False)
    results = [
        shared(part, **{name: own[place] for name, own in by_part.items()})
        for place, part in enumerate(parts)
    ]
    if isinstance(meta, pd.DataFrame):
        # Dask would otherwise turn a column of objects into text.
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(results, meta, table.divisions)
    shape = np.nan, *meta.shape[1:]
    return dask.array.concatenate([dask.array.from_delayed(r, shape, meta=meta) for r in results])


def _schema(table: Any) -> pd.DataFrame:
    """A pandas table with the same columns and dtypes, and no rows."""
    return table._meta  # noqa: SLF001 (Dask's name for it)


def _showing_every_category(part: pd.DataFrame) -> pd.DataFrame:
    """A few rows that hold each value of the columns that are not numeric."""
    kept = np.arange(len(part)) == 0
    for _, column in part.select_dtypes(exclude="number").items():
        firsts = np.flatnonzero(~column.duplicated())
        # Even if one of these is a gap, a column that is past the limit is seen to be so.
        kept[firsts[: MAX_CATEGORIES + 2]] = True
    return part[kept]
