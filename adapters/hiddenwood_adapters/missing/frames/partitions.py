"""A Dask DataFrame, from which rows can be picked by their place in the whole."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood_adapters.missing.frames.columns import MAX_CATEGORIES, Columns
from hiddenwood_adapters.missing.frames.frame import Frame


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

    def gather(self, rows: Ints) -> Frame:
        return Frame(pd.concat(dask.compute(*self.pick(rows))))

    def columns(self) -> Columns:
        """As `Columns.of` finds them in the whole table, however rare a category is."""
        shown = dask.compute(*map(dask.delayed(_showing_every_category), self._parts))
        return Columns.of(Frame(pd.concat(shown)))


def _showing_every_category(part: pd.DataFrame) -> pd.DataFrame:
    """A few rows that hold each value of the columns that are not numeric."""
    kept = np.arange(len(part)) == 0
    for _, column in part.select_dtypes(exclude="number").items():
        firsts = np.flatnonzero(~column.duplicated())
        kept[firsts[: MAX_CATEGORIES + 2]] = True  # with a gap among them, one past the limit
    return part[kept]
