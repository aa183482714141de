"""Training a mixture on a Dask DataFrame: EM's statistics are summed over its partitions."""

from collections import Counter
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import dask
import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import check_count
from hiddenwood.missing.density.tuning import TrainingRows
from hiddenwood_adapters.missing.densities.base import PILOT_ROWS, sample_rows
from hiddenwood_adapters.missing.densities.binning import (
    Binned,
    BinningEstimator,
    categories_seen,
    empty_columns,
    unordered,
)
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.densities.variables import Variables
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.partitions import Partitions


def fit_on_partitions(
    options: BinningEstimator, table: Any, rng: np.random.Generator
) -> TableDensity:
    """The same fit as on the whole table in memory. Only a bounded pilot sample is gathered."""
    partitions = Partitions(table)
    columns, chosen = partitions.columns(), options._sample_rows(partitions.n_rows, rng)
    values = columns.read(partitions.gather(chosen[sample_rows(len(chosen), PILOT_ROWS, rng)]))

    def encoded(part: pd.DataFrame) -> Floats:
        return columns.read(Frame(part))

    parts = [dask.delayed(encoded)(part) for part in partitions.pick(chosen)]
    coded = sorted(unordered(columns, options.categorical))
    found = dask.compute(*(dask.delayed(categories_seen)(part, coded) for part in parts))
    seen = {c: sum((each[c] for each in found), Counter[float]()) for c in coded}
    variables = Variables.of(
        values, columns.names, seen, check_count("n_bins", options.n_bins, least=2)
    )
    # Persisted, so that each step reads bins. Dask recomputes what a lost worker held.
    finest = variables.finest()
    binned = dask.persist(*(dask.delayed(finest.settle)(part) for part in parts))

    def over_partitions(statistic: Callable[[Ints], Any]) -> Any:
        shared = dask.delayed(statistic, traverse=False)
        return reduce(add, dask.compute(*(shared(rows) for rows in binned)))

    pilot = finest.settle(values.copy())
    training = TrainingRows(pilot, pilot, len(variables.bins), over_partitions)
    whole = Binned(columns, variables, variables.bins, training, empty_columns(values))
    return whole.with_density(options._learn(variables.bins, training, rng))
