"""Learning when the training rows have gaps too, against XGBoost's own handling."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import Dataset, Remover, at_random
from hiddenwood_experiments.missing import data
from hiddenwood_experiments.missing.bench.tables import on_a_split, run_on_tables
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import error_ratios, ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements

OURS, PEER = "Estimator", "Default branches"
SCENARIOS: dict[str, Remover] = {
    "30% at random": at_random(0.3),
    "60% at random": at_random(0.6),
    "given the hidden value": data.given_hidden,
    "its own gaps": lambda X, _: X,
}
_REAL_GAPS = 0.005  # the share of missing cells from which a table's own gaps are a scenario


def run(plan: Plan) -> Summary:
    def scenarios_of(table: TableSource) -> list[tuple[str]]:
        has_gaps = table.load().X.isna().mean(axis=None) > _REAL_GAPS
        return [(name,) for name in SCENARIOS if has_gaps or name != "its own gaps"]

    results = run_on_tables(plan, measure, scenarios_of)
    cases = results.pivot_table("error", ["scenario", "table"], "method")
    groups = cases.groupby(lambda case: "at random" if "random" in case[0] else case[0])
    overall = [ratio_table(own, OURS, [PEER]).assign(peer=name) for name, own in groups]
    return {
        "Estimator: error over XGBoost's own": pd.concat(overall).rename(columns={"peer": "gaps"}),
        "By table": error_ratios(cases, OURS, [PEER])[PEER].unstack("scenario").reset_index(),
    }


@on_a_split
def measure(
    trained: Trained, test: Dataset, rng: np.random.Generator, scenario: str
) -> Measurements:
    remove = SCENARIOS[scenario]
    train, test = (replace(part, X=remove(part.X, rng)) for part in (trained.train, test))
    trained = replace(trained, train=train)
    about = {"scenario": scenario, "metric": test.metric}
    return [
        about | {"method": m, "error": test.error(METHODS[m](trained, test.X))}
        for m in (OURS, PEER)
    ]
