"""`adapt` in an outage of the main column, against a model that is trained without it."""

import numpy as np
import pandas as pd

from hiddenwood_adapters.missing.evaluation.dataset import Dataset, outage
from hiddenwood_experiments.missing.bench.tables import on_a_split, run_on_tables
from hiddenwood_experiments.missing.methods import METHODS, Trained
from hiddenwood_experiments.missing.ratios import ratio_table
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements

OURS, PEER = ("Adapted", "Expected"), "Retraining"


def run(plan: Plan) -> Summary:
    results = run_on_tables(plan, measure)
    cases = results.pivot_table("error", "table", "method")
    overall = pd.concat(ratio_table(cases, name, [PEER]).assign(peer=name) for name in OURS)
    return {
        "Error over retraining's": overall.rename(columns={"peer": "method"}),
        "By table": cases[list(OURS)].div(cases[PEER], axis=0).reset_index(),
    }


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator) -> Measurements:
    train, column = trained.train, trained.main_column
    trained.remover = outage(column)
    X = trained.remover(test.X, rng)
    adapted = trained.expected.adapt(train.X, train.y, like=[column], random_state=trained.seed)
    predicted = {name: METHODS[name](trained, X) for name in ("Expected", PEER)}
    predicted["Adapted"] = trained.predict(X, adapted)
    about = {"column": column, "metric": test.metric}
    return [about | {"method": m, "error": test.error(own)} for m, own in predicted.items()]
