"""`keep_default="auto"` on a table's own gaps, and on random ones, which it should fill in."""

from dataclasses import replace

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import at_random
from hiddenwood_experiments.missing.data import TableSource, chosen_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

OWN, RANDOM = "its own", "30% at random"


def run(plan: Plan) -> Summary:
    tables = chosen_tables(plan)
    has_gaps = {table: table.load().X.isna().any(axis=None) for table in tables}
    tasks = [
        Task(measure, (table, OWN if has_gaps[table] else RANDOM, seed))
        for seed in range(plan.n_seeds)
        for table in tables
    ]
    results = plan.run(tasks, tables)
    means = results.drop(columns="seed").groupby(["gaps", "table"]).mean()
    ratios = means[["auto", "expected"]].div(means["default branches"], axis=0)
    return {"Error over default branches'": ratios.join(means["share kept"]).reset_index()}


def measure(source: TableSource, gaps: str, seed: int) -> Measurements:
    train, test = source.load().split(rng := seeded(seed))
    if gaps == RANDOM:
        train, test = (replace(part, X=at_random(0.3)(part.X, rng)) for part in (train, test))
    trained = Trained(train, seed)
    auto = hw.expect(trained.model, train.X, density=trained.expected.density_, keep_default="auto")
    models = {"auto": auto, "expected": trained.expected, "default branches": trained.model}
    row = {"table": source.name, "gaps": gaps, "seed": seed}
    row["share kept"] = len(auto.keep_default_) / train.X.isna().any().sum()
    return [row | {name: test.error(trained.predict(test.X, m)) for name, m in models.items()}]
