"""Predictions from ranges: their distance from rejection sampling, what they gain, and their time.

The most important numeric columns are known only by their quartile, and 30% of the other cells are
missing.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random
from hiddenwood_experiments.missing.bench.tables import on_a_split, pivots, run_on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements
from hiddenwood_experiments.timing import seconds

# With fewer accepted draws, the error of rejection sampling would be most of the distance.
_FEWEST_ACCEPTED = 2000


def run(plan: Plan) -> Summary:
    sizes = (20, 2) if plan.quick else (500, 20)
    results = run_on_tables(plan, measure, lambda _: [sizes])
    titles = {
        "distance": "Mean distance from rejection sampling, over the target's standard deviation",
        "largest": "The largest such distance",
        "error": "Error over that with gaps in place of the ranges",
        "time": "Time over that with gaps in place of the ranges",
    }
    return pivots(results, titles, "ranges")


@on_a_split
def measure(
    trained: Trained, test: Dataset, rng: np.random.Generator, n_rows: int, n_sampled: int
) -> Measurements:
    test, model = test.take(slice(n_rows)), trained.expected
    ranked = sorted(trained.gains, key=trained.gains.__getitem__, reverse=True)
    numeric = [name for name in ranked if test.X[name].dtype == float]
    spread, rows = trained.train.outcomes.std(axis=0).max(), []
    for n_ranges in (1, 3):
        names = numeric[:n_ranges]
        gappy = at_random(0.3)(test.X, rng).assign(**dict.fromkeys(names, np.nan))
        banded = gappy.assign(**{name: _quartiles(test.X[name]) for name in names})
        with_ranges, with_gaps = (partial(trained.predict, X, model) for X in (banded, gappy))
        predicted, distances = with_ranges(), []
        for row in range(n_sampled):
            drawn = model.density_.complete(gappy[row : row + 1], 100_000, random_state=row)
            for name, band in banded[names].iloc[row].dropna().items():
                drawn = drawn[band.holds(drawn[name].to_numpy())]
            if len(drawn) >= _FEWEST_ACCEPTED:
                wanted = trained.predict(drawn[:20_000]).mean(axis=0, dtype=float)
                distances.append(np.abs(predicted[row] - wanted).max() / spread)
        slow, quick = seconds(with_ranges, with_gaps, repeats=1)
        rows.append(
            {
                "ranges": f"{n_ranges} a row",
                "distance": pd.Series(distances, dtype=float).mean(),
                "largest": max(distances, default=np.nan),
                "error": test.error(predicted) / test.error(with_gaps()),
                "time": slow / quick,
            }
        )
    return rows


def _quartiles(column: pd.Series) -> pd.Series:
    """Each value as the range of its quartile."""
    cuts = np.unique(column.quantile([0.25, 0.5, 0.75]))
    bands = np.array([hw.Range(low, high) for low, high in pairwise([None, *cuts, None])])
    return pd.Series(bands[np.searchsorted(cuts, column)], column.index).mask(column.isna())
