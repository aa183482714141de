"""Accuracy of a model trained on whole rows, when test rows have gaps."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import at_random, outage
from hiddenwood_adapters.missing.evaluation.imputers import IMPUTERS
from hiddenwood_experiments.missing import data
from hiddenwood_experiments.missing.data import TableSource, all_tables
from hiddenwood_experiments.missing.generated import CORRELATIONS, GeneratedTable
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import error_ratios, ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

Source = TableSource | GeneratedTable

OURS = ("Expected", "Expected, uncorrelated", "Expected, best")
STRONG = ("Hot-deck", "Gaussian mean", "Gaussian copula")
PEERS = ("Default branches", *IMPUTERS, *STRONG[1:], "Retraining", "Retraining, imputed")
# On wide tables, these take ten times as long as all the others together.
_SLOW = ("Iterative, forest", "Expected, best")
_BEST, _TRUTH = "Best of the three", "True density"
_MAIN_SCENARIOS = ("30% at random", "outage")


def run(plan: Plan) -> Summary:
    sources = _sources(plan)
    chosen = [sources[name] for name in plan.chosen(sources)]
    tasks = [Task(measure, (*each, seed)) for seed in range(plan.n_seeds) for each in chosen]
    results = plan.run(tasks, [source for _, source in chosen])
    summary = {}
    for kind, own in results.groupby("kind", sort=False):
        cases = own.pivot_table("error", ["table", "scenario"], "method")
        cases[_BEST] = cases[list(STRONG)].min(axis=1)
        peers = [name for name in (*PEERS, _BEST, _TRUTH) if name in cases]
        for ours in (name for name in OURS if name in cases):
            summary[f"{kind}: {ours}, over each peer"] = ratio_table(cases, ours, peers)
        main = cases[cases.index.get_level_values("scenario").isin(_MAIN_SCENARIOS)]
        shown = [name for name in (OURS[1], *STRONG, _BEST, _TRUTH) if name in cases]
        logs = np.log(error_ratios(main, "Expected", shown)).groupby("table").mean()
        logs.loc["geometric mean"] = logs.mean()
        title = f"{kind}: Expected by table, at 30% missing and in an outage"
        summary[title] = pd.DataFrame(np.exp(logs)).reset_index()
    return summary


def _sources(plan: Plan) -> dict[str, tuple[str, Source]]:
    """Each table by its name, with its kind."""
    found: dict[str, tuple[str, Source]] = {}
    found |= {name: ("narrow", table) for name, table in all_tables(plan).items()}
    if plan.data and (folder := plan.data / "wide-tables").is_dir():
        wide = all_tables(replace(plan, data=folder))
        found |= {name: ("wide", table) for name, table in wide.items()}
    if not plan.quick:
        found |= {name: ("generated", GeneratedTable(name)) for name in CORRELATIONS}
    return found


def measure(kind: str, source: Source, seed: int) -> Measurements:
    train, test = source.load().split(seeded(seed))
    trained = Trained(train, seed)
    scenarios = {
        "30% at random": at_random(0.3),
        "60% at random": at_random(0.6),
        "given observed columns": data.given_observed,
        "outage": outage(trained.main_column),
    }
    methods = {
        name: METHODS[name] for name in (*OURS, *PEERS) if kind == "narrow" or name not in _SLOW
    }
    if isinstance(source, GeneratedTable):
        methods[_TRUTH] = lambda trained, X: trained.averaged(source.draws, X)
    rows = []
    for scenario, remover in scenarios.items():
        trained.remover, X = remover, remover(test.X, seeded(seed, scenario))
        about = {"kind": kind, "table": source.name, "scenario": scenario, "seed": seed}
        for name, method in methods.items():
            error = test.error(method(trained, X))
            rows.append(about | {"metric": test.metric, "method": name, "error": error})
    return rows
