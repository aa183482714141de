"""The benchmark `speed`: time and memory of both wings, as ratios to peers in the same run."""

from dataclasses import replace

import pandas as pd
from scipy.stats import gmean

from hiddenwood_experiments.causal.bench import speed as speed_causal
from hiddenwood_experiments.missing.bench import speed as speed_missing
from hiddenwood_experiments.missing.data import all_tables
from hiddenwood_experiments.missing.figures import tradeoff_figure
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Task

_REGRESSIONS = ("california", "bike", "wine_quality")
_MANY_CLASSES = ("letter",)


def run(plan: Plan) -> Summary:
    tables = all_tables(plan)
    chosen = [tables[name] for name in _REGRESSIONS if name in tables]
    if not chosen:  # The data folder has none of them, so its first regression stands in.
        chosen = [table for table in tables.values() if not table.classify][:1]
    with_classes = [tables[name] for name in _MANY_CLASSES if name in tables]
    parts = {
        "prediction": [Task(speed_missing.prediction, (table,)) for table in chosen],
        "features": [Task(speed_missing.features, (table,)) for table in chosen[:1]],
        "classes": [Task(speed_missing.many_classes, (table,)) for table in with_classes],
        "trade-off": [Task(speed_missing.tradeoff, (table,)) for table in chosen],
        "scaling": [Task(speed_missing.scaling, (table, plan.quick)) for table in chosen[:1]],
        "start": [Task(speed_missing.cold_start, (table,)) for table in chosen[:1]],
        "wide": [Task(speed_missing.wide_table, (plan.quick,))],
        "service": [Task(speed_missing.service, (plan.quick,))],
        "width": [Task(speed_missing.width, (plan.quick,))],
        "training": [Task(speed_missing.training, (plan.quick,))],
        "causal": [Task(speed_causal.measure, (plan.quick,))],
    }
    tasks = [task for name in plan.chosen(parts) for task in parts[name]]
    one_at_a_time = replace(plan.runner, n_jobs=1)  # Tasks side by side would slow each other.
    results = replace(plan, runner=one_at_a_time).run(tasks)
    is_tradeoff = results.work == "trade-off"
    summary = {"Time over the peer's": results[~is_tradeoff].dropna(axis=1, how="all")}
    repeated = results[~is_tradeoff & results.duplicated("work", keep=False)]
    if len(repeated):
        means = repeated.groupby(["work", "against"], sort=False).ratio.agg(gmean)
        summary["Geometric mean over the tables"] = means.reset_index()
    if is_tradeoff.any():
        tradeoff = pd.DataFrame(results[is_tradeoff].dropna(axis=1, how="all"))
        plan.runner.save(tradeoff_figure(tradeoff), "trade-off")
        summary["Trade-off"] = tradeoff.drop(columns="work")
    return summary
