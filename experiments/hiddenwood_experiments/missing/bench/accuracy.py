"""Accuracy of a model trained on whole rows, when test rows have gaps."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random, outage
from hiddenwood_adapters.missing.evaluation.imputers import IMPUTERS
from hiddenwood_experiments.missing import data
from hiddenwood_experiments.missing.bench.tables import on_a_split, run_on_tables
from hiddenwood_experiments.missing.data import all_tables
from hiddenwood_experiments.missing.generated import CORRELATIONS, GeneratedTable
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import error_ratios, ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, seeded

OURS = ("Expected", "Expected, uncorrelated", "Expected, best")
STRONG = ("Hot-deck", "Gaussian mean", "Gaussian copula")
PEERS = ("Default branches", *IMPUTERS, *STRONG[1:], "Retraining", "Retraining, imputed")
# On wide tables, these take ten times as long as all the others together.
_SLOW = ("Iterative, forest", "Expected, best")
_BEST, _TRUTH = "Best of the three", "True density"
_MAIN_SCENARIOS = ("30% at random", "outage")


def run(plan: Plan) -> Summary:
    kinds = _kinds_of_tables(plan)
    names = plan.chosen(table.name for table in kinds)
    tables = [table for table in kinds if table.name in names]
    results = run_on_tables(plan, measure, lambda table: [(kinds[table], table.name)], tables)
    summary = {}
    for kind, own in results.groupby("kind", sort=False):
        cases = own.pivot_table("error", ["table", "scenario"], "method")
        cases[_BEST] = cases[list(STRONG)].min(axis=1)
        peers = [name for name in (*PEERS, _BEST, _TRUTH) if name in cases]
        for ours in (name for name in OURS if name in cases):
            summary[f"{kind}: {ours}, over each peer"] = ratio_table(cases, ours, peers)
        # The second table has the geometric mean over the two main scenarios, table by table.
        main = cases[cases.index.get_level_values("scenario").isin(_MAIN_SCENARIOS)]
        shown = [name for name in (OURS[1], *STRONG, _BEST, _TRUTH) if name in cases]
        logs = np.log(error_ratios(main, "Expected", shown)).groupby("table").mean()
        logs.loc["geometric mean"] = logs.mean()
        title = f"{kind}: Expected by table, at 30% missing and in an outage"
        summary[title] = pd.DataFrame(np.exp(logs)).reset_index()
    return summary


def _kinds_of_tables(plan: Plan) -> dict[Any, str]:
    kinds: dict[Any, str] = dict.fromkeys(all_tables(plan).values(), "narrow")
    if plan.data and (plan.data / "wide-tables").is_dir():
        wide = all_tables(replace(plan, data=plan.data / "wide-tables"))
        kinds |= dict.fromkeys(wide.values(), "wide")
    if not plan.quick:
        kinds |= dict.fromkeys(map(GeneratedTable, CORRELATIONS), "generated")
    return kinds


@on_a_split
def measure(
    trained: Trained, test: Dataset, rng: np.random.Generator, kind: str, table: str
) -> Measurements:
    scenarios = {
        "30% at random": at_random(0.3),
        "60% at random": at_random(0.6),
        "given observed columns": data.given_observed,
        "outage": outage(trained.main_column),
    }
    methods = {
        name: METHODS[name] for name in (*OURS, *PEERS) if kind == "narrow" or name not in _SLOW
    }
    if kind == "generated":
        methods[_TRUTH] = lambda trained, X: trained.averaged(GeneratedTable(table).draws, X)
    rows = []
    for scenario, remover in scenarios.items():
        trained.remover, X = remover, remover(test.X, seeded(trained.seed, scenario))
        about = {"kind": kind, "scenario": scenario}
        for name, method in methods.items():
            error = test.error(method(trained, X))
            rows.append(about | {"metric": test.metric, "method": name, "error": error})
    return rows
