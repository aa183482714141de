"""Training a mixture on a Dask DataFrame: EM's statistics are summed over its partitions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.density.mixture import MixtureDensity, expected_counts
from hiddenwood_adapters.densities.base import PILOT_ROWS, Training, empty_columns, sample_rows
from hiddenwood_adapters.densities.columns import Columns
from hiddenwood_adapters.densities.fitted import TableDensity
from hiddenwood_adapters.densities.frames import Frame
from hiddenwood_adapters.densities.variables import Variables
from hiddenwood_adapters.randomness import generator

if TYPE_CHECKING:
    from hiddenwood_adapters.densities.mixture import Mixture


class Partitions:
    """A Dask DataFrame whose rows can be picked by their place in the whole."""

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


def fit_on_partitions(mixture: Mixture, table: Any) -> TableDensity:
    """The same fit as on the whole table in memory. Only a bounded pilot sample is gathered."""
    partitions, rng = Partitions(table), generator(mixture.random_state)
    chosen = mixture._sample(partitions.n_rows, rng)
    frame = partitions.gather(chosen[sample_rows(len(chosen), PILOT_ROWS, rng)])
    columns = Columns.of(frame)
    values = columns.read(frame)
    variables = mixture._variables(columns, values, ())
    pilot = variables.settle(values.copy())
    # Persisted, so that each step reads bins. Dask recomputes what a lost worker held.
    binned = dask.persist(
        *(dask.delayed(_bins)(part, columns, variables) for part in partitions.pick(chosen))
    )

    def count(density: MixtureDensity) -> Floats:
        shared = dask.delayed(density, traverse=False)
        parts = dask.compute(*(dask.delayed(expected_counts)(shared, rows) for rows in binned))
        return np.asarray(sum(parts))

    model = mixture._learn(variables.bins, Training(pilot, pilot, len(variables.bins)), rng, count)
    return TableDensity(columns, variables, model, empty_columns(values))


def _bins(part: pd.DataFrame, columns: Columns, variables: Variables) -> Ints:
    frame = Frame(part)
    return variables.settle(columns.encode(frame, columns.match(frame), {}))
