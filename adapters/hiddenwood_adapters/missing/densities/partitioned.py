"""Training a mixture on a Dask DataFrame: EM's statistics are summed over its partitions."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import check_count
from hiddenwood.missing.density.mixture import BinnedMixture, expected_counts
from hiddenwood.missing.density.tuning import TrainingRows
from hiddenwood_adapters.missing.densities.base import PILOT_ROWS, sample_rows
from hiddenwood_adapters.missing.densities.binning import categories_seen, empty_columns, unordered
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.densities.mixture import Mixture
from hiddenwood_adapters.missing.densities.variables import Variables
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.partitions import Partitions


def fit_on_partitions(options: Mixture, table: Any, rng: np.random.Generator) -> TableDensity:
    """The same fit as on the whole table in memory. Only a bounded pilot sample is gathered."""
    partitions = Partitions(table)
    columns, chosen = partitions.columns(), options._sample_rows(partitions.n_rows, rng)
    values = columns.read(partitions.gather(chosen[sample_rows(len(chosen), PILOT_ROWS, rng)]))

    def encoded(part: pd.DataFrame) -> Floats:
        return columns.read(Frame(part))

    parts = [dask.delayed(encoded)(part) for part in partitions.pick(chosen)]
    coded = sorted(unordered(columns, options.categorical))
    found = dask.compute(*(dask.delayed(categories_seen)(part, coded) for part in parts))
    seen = {c: np.unique(np.concatenate([each[c] for each in found])) for c in coded}
    variables = Variables.of(
        values, columns.names, seen, check_count("n_bins", options.n_bins, least=2)
    )
    # Persisted, so that each step reads bins. Dask recomputes what a lost worker held.
    binned = dask.persist(*(dask.delayed(variables.settle)(part) for part in parts))

    def count(density: BinnedMixture) -> Floats:
        shared = dask.delayed(density, traverse=False)
        counts = dask.compute(*(dask.delayed(expected_counts)(shared, rows) for rows in binned))
        return np.asarray(sum(counts))

    pilot = variables.settle(values.copy())
    rows = TrainingRows(pilot, pilot, len(variables.bins))
    mixture = options._learn(variables.bins, rows, rng, count)
    return TableDensity(columns, variables, mixture, empty_columns(values))
