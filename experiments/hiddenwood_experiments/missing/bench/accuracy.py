"""Accuracy of a model trained on whole rows, when test rows have gaps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import at_random, outage
from hiddenwood_experiments.missing import data
from hiddenwood_experiments.missing.data import TableSource, chosen_tables
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import error_ratios, ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

OURS = ("Expected", "Expected, best")
PEERS = (
    *("Default branches", "Median", "kNN", "Iterative, linear", "Iterative, forest"),
    *("Hot-deck", "Retraining"),
)


def run(plan: Plan) -> Summary:
    tables = chosen_tables(plan)
    tasks = [
        Task(measure, (table, (*OURS, *PEERS), seed))
        for seed in range(plan.n_seeds)
        for table in tables
    ]
    results = plan.run(tasks, tables)
    cases = results.pivot_table("error", ["table", "scenario"], "method")
    ratios = error_ratios(cases, "Expected", PEERS)
    lost = ratios[(ratios >= 1).any(axis=1)]
    random = cases[cases.index.get_level_values("scenario").str.contains("at random")]
    best = error_ratios(random, "Expected", PEERS)["Hot-deck"].groupby("table").prod().idxmin()
    without_best = {}
    if len(rest := random.drop(best)):
        without_best[f"The same without its best table, {best}"] = ratio_table(
            rest, "Expected", PEERS
        )
    return {
        **{f"{name}: error over each peer's": ratio_table(cases, name, PEERS) for name in OURS},
        "Expected, on gaps at random": ratio_table(random, "Expected", PEERS),
        **without_best,
        "Expected, by table: geometric mean error over each peer's": pd.DataFrame(
            np.exp(np.log(ratios).groupby("table").mean())
        ).reset_index(),
        "Cases that Expected loses": lost.where(lost >= 1).reset_index(),
    }


def measure(source: TableSource, methods: Sequence[str], seed: int) -> Measurements:
    train, test = source.load().split(seeded(seed))
    trained = Trained(train, seed)
    scenarios = {
        "30% at random": at_random(0.3),
        "60% at random": at_random(0.6),
        "given observed columns": data.given_observed,
        "outage": outage(trained.main_column),
    }
    rows = []
    for scenario, remover in scenarios.items():
        trained.remover, X = remover, remover(test.X, seeded(seed, scenario))
        about = {"table": source.name, "scenario": scenario, "seed": seed, "metric": test.metric}
        rows += [
            about | {"method": m, "error": test.error(METHODS[m](trained, X))} for m in methods
        ]
    return rows
