"""Prediction sets: how often they hold the true class, and how large they are."""

import numpy as np

from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random, outage
from hiddenwood_experiments.missing.bench.tables import on_a_split, pivots, run_on_tables
from hiddenwood_experiments.missing.data import chosen_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements


def run(plan: Plan) -> Summary:
    tables = [table for table in chosen_tables(plan) if table.load().classes]
    if not tables:
        raise InputError("Prediction sets need a table whose target is a class. Pass --data.")
    results = run_on_tables(plan, measure, tables=tables)
    return pivots(results, {"coverage": "Coverage of 90% sets", "size": "Mean size"}, "missing")


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator) -> Measurements:
    """Half of the test rows calibrate the sets, and the other half judge them."""
    held, test = test.take(np.s_[::2]), test.take(np.s_[1::2])
    model = trained.expected.calibrate(held.X, held.y, random_state=trained.seed)
    removers = {f"{share:.0%}": at_random(share) for share in (0, 0.3, 0.6)}
    rows = []
    for name, remover in (removers | {"main column": outage(trained.main_column)}).items():
        sets = model.predict_set(remover(test.X, rng), level=0.9)
        coverage = sets[np.arange(len(sets)), test.y].mean()
        rows.append({"missing": name, "coverage": coverage, "size": sets.sum(axis=1).mean()})
    return rows
