"""Training a mixture on a Dask DataFrame: EM's statistics are summed over its partitions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import dask
import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters.missing.densities.base import PILOT_ROWS, TrainingMatrix
from hiddenwood_adapters.missing.densities.binning import (
    BinnedTable,
    BinOptions,
    categorical_columns,
    categories_seen,
)
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.partitions import Partitions


def binned_partitions(options: BinOptions, table: Any, rng: np.random.Generator) -> BinnedTable:
    """As `BinnedTable.of` for the whole table, but only a bounded pilot sample is gathered."""
    partitions = Partitions(table)
    columns, chosen = partitions.columns(), sample_rows(partitions.n_rows, options.max_rows, rng)
    in_pilot = chosen[sample_rows(len(chosen), PILOT_ROWS, rng)]
    pilot = columns.read(partitions.gather(in_pilot))

    # Categories are counted in all rows, since the pilot may lack the rare ones.
    encoded = dask.delayed(lambda part: columns.read(Frame(part)))
    parts = [encoded(part) for part in partitions.pick(chosen)]
    categorical = sorted(categorical_columns(options, columns))
    found = dask.compute(*(dask.delayed(categories_seen)(part, categorical) for part in parts))
    seen = {c: sum((each[c] for each in found), Counter[float]()) for c in categorical}
    binned = BinnedTable.of(options, TrainingMatrix(columns, pilot), rng, seen)

    # The bins are persisted, so that no step encodes again. Dask redoes what a lost worker held.
    persisted = dask.persist(*map(dask.delayed(binned.variables.finest().settle), parts))

    def over_partitions(statistic: Callable[[Ints], Any]) -> Any:
        """The sum of a statistic over the partitions' rows of bins."""
        return reduce(add, dask.compute(*map(dask.delayed(statistic, traverse=False), persisted)))

    return replace(binned, training=replace(binned.training, over_partitions=over_partitions))
