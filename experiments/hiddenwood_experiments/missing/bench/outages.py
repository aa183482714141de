"""`adapt` in an outage of the main column, against a model that is trained without it."""

import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import outage
from hiddenwood_experiments.missing.data import TableSource, on_tables
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, seeded

OURS, PEER = ("Adapted", "Expected"), "Retraining"


def run(plan: Plan) -> Summary:
    results = on_tables(plan, measure)
    cases = results.pivot_table("error", "table", "method")
    overall = pd.concat(ratio_table(cases, name, [PEER]).assign(peer=name) for name in OURS)
    return {
        "Error over retraining's": overall.rename(columns={"peer": "method"}),
        "By table": cases[list(OURS)].div(cases[PEER], axis=0).reset_index(),
    }


def measure(source: TableSource, seed: int) -> Measurements:
    train, test = source.load().split(rng := seeded(seed))
    trained = Trained(train, seed)
    trained.remover = outage(column := trained.main_column)
    X = trained.remover(test.X, rng)
    adapted = trained.expected.adapt(train.X, train.y, like=[column], random_state=seed)
    predicted = {name: METHODS[name](trained, X) for name in ("Expected", PEER)}
    predicted["Adapted"] = trained.predict(X, adapted)
    about = {"table": source.name, "column": column, "seed": seed, "metric": test.metric}
    return [about | {"method": m, "error": test.error(own)} for m, own in predicted.items()]
