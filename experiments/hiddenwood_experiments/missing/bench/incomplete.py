"""Learning when the training rows have gaps too, against XGBoost's own handling."""

from dataclasses import replace

import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import Remover, at_random
from hiddenwood_experiments.missing import data
from hiddenwood_experiments.missing.data import TableSource, chosen_tables
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import error_ratios, ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

OURS, PEER = "Estimator", "Default branches"
SCENARIOS: dict[str, Remover] = {
    "30% at random": at_random(0.3),
    "60% at random": at_random(0.6),
    "given the hidden value": data.given_hidden,
    "its own gaps": lambda X, _: X,
}
_REAL_GAPS = 0.005  # the share of missing cells from which a table's own gaps are a scenario


def run(plan: Plan) -> Summary:
    tables = chosen_tables(plan)
    has_gaps = {table: table.load().X.isna().mean(axis=None) > _REAL_GAPS for table in tables}
    tasks = [
        Task(measure, (table, scenario, seed))
        for table in tables
        for scenario in SCENARIOS
        if scenario != "its own gaps" or has_gaps[table]
        for seed in range(plan.n_seeds)
    ]
    results = plan.run(tasks, tables)
    cases = results.pivot_table("error", ["scenario", "table"], "method")
    groups = cases.groupby(lambda case: "at random" if "random" in case[0] else case[0])
    overall = [ratio_table(own, OURS, [PEER]).assign(peer=name) for name, own in groups]
    return {
        "Estimator: error over XGBoost's own": pd.concat(overall).rename(columns={"peer": "gaps"}),
        "By table": error_ratios(cases, OURS, [PEER])[PEER].unstack("scenario").reset_index(),
    }


def measure(source: TableSource, scenario: str, seed: int) -> Measurements:
    rng = seeded(seed)
    parts = source.load().split(rng)
    train, test = (replace(part, X=SCENARIOS[scenario](part.X, rng)) for part in parts)
    trained = Trained(train, seed)
    about = {"table": source.name, "scenario": scenario, "seed": seed, "metric": test.metric}
    return [
        about | {"method": m, "error": test.error(METHODS[m](trained, test.X))}
        for m in (OURS, PEER)
    ]
