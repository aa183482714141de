"""Intervals for the outcome: how often they hold it, and how wide they are."""

import numpy as np

from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random, outage
from hiddenwood_experiments.missing.bench.tables import on_a_split, pivots, run_on_tables
from hiddenwood_experiments.missing.data import chosen_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements

_TENTHS = [f"coverage in tenth {tenth}" for tenth in range(1, 11)]


def run(plan: Plan) -> Summary:
    tables = [table for table in chosen_tables(plan) if table.load().classes is None]
    if not tables:
        raise InputError("Intervals for the outcome need a table whose target is a number.")
    results = run_on_tables(plan, measure, tables=tables)
    titles = {"coverage": "Coverage of 90% intervals", "width": "Width over y's standard deviation"}
    tenths = results.groupby(["table", "missing"], sort=False)[_TENTHS].mean()
    worst = tenths.min(axis=1).unstack(sort=False).reset_index()
    return pivots(results, titles, "missing") | {
        "Coverage in the worst tenth of the predictions": worst
    }


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator) -> Measurements:
    """Half of the test rows calibrate the intervals, and the other half judge them."""
    held, test = test.take(np.s_[::2]), test.take(np.s_[1::2])
    model = trained.expected.calibrate(held.X, held.y, random_state=trained.seed)
    removers = {f"{share:.0%}": at_random(share) for share in (0, 0.3, 0.6)}
    main = sorted(trained.gains, key=trained.gains.__getitem__, reverse=True)
    for count, name in enumerate(["main column", "main two", "main three"], 1):
        removers[name] = outage(*main[:count])
    rows = []
    for name, remover in removers.items():
        X = remover(test.X, rng)
        low, high = model.predict_interval(X, level=0.9, of="outcome")
        is_covered = (low <= test.y) & (test.y <= high)
        by_tenth = np.array_split(is_covered[model.predict(X).argsort()], len(_TENTHS))
        rows.append(
            {
                "missing": name,
                "coverage": is_covered.mean(),
                "width": (high - low).mean() / trained.train.y.std(),
                **dict(zip(_TENTHS, map(np.mean, by_tenth), strict=True)),
            }
        )
    return rows
