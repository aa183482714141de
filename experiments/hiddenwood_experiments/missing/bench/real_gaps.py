"""`keep_default="auto"` on a table's own gaps, and on random ones, which it should fill in."""

from dataclasses import replace

import numpy as np

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random
from hiddenwood_experiments.missing.bench.tables import on_a_split, run_on_tables
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements

OWN, RANDOM = "its own", "30% at random"


def run(plan: Plan) -> Summary:
    def gaps_of(table: TableSource) -> list[tuple[str]]:
        return [(OWN if table.load().X.isna().any(axis=None) else RANDOM,)]

    results = run_on_tables(plan, measure, gaps_of)
    means = results.drop(columns="seed").groupby(["gaps", "table"]).mean()
    ratios = means[["auto", "expected"]].div(means["default branches"], axis=0)
    return {"Error over default branches'": ratios.join(means["share kept"]).reset_index()}


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator, gaps: str) -> Measurements:
    train = trained.train
    if gaps == RANDOM:
        train, test = (replace(part, X=at_random(0.3)(part.X, rng)) for part in (train, test))
        trained = replace(trained, train=train)
    auto = hw.expect(trained.model, train.X, density=trained.expected.density_, keep_default="auto")
    models = {"auto": auto, "expected": trained.expected, "default branches": trained.model}
    row = {"gaps": gaps, "share kept": len(auto.keep_default_) / train.X.isna().any().sum()}
    return [row | {name: test.error(trained.predict(test.X, m)) for name, m in models.items()}]
