"""Whether the advice of `evaluate` holds on fresh rows."""

import numpy as np

import hiddenwood as hw
from hiddenwood_experiments.missing.data import TableSource, chosen_tables
from hiddenwood_experiments.missing.methods import Trained, xgboost_model
from hiddenwood_experiments.plan import Plan
from hiddenwood_experiments.runner import Measurements, Runner, Task, seeded
from hiddenwood_experiments.summary import Summary


def run(runner: Runner, plan: Plan) -> Summary:
    tables = chosen_tables(plan)
    tasks = [Task(measure, (table, seed)) for seed in range(plan.n_seeds) for table in tables]
    results = runner.run("bench advice", tasks, plan.record(tables))
    return {"On fresh rows, the advised method's error over the best one's": results}


def measure(source: TableSource, seed: int) -> Measurements:
    """Half of the test rows give the advice, and the other half judge it."""
    train, test = source.load().split(seeded(seed))
    model = Trained(train, xgboost_model, seed).model
    first, fresh = (
        hw.evaluate(model, train.X, train.y, test=(half.X, half.y), random_state=seed)
        for half in (test.take(np.s_[::2]), test.take(np.s_[1::2]))
    )
    # An outage counts where both halves miss the same column most.
    cases = first.advice.merge(fresh.advice[["gaps", "column"]])
    errors = fresh.comparison.set_index(["gaps", "method"]).value.sort_index()
    return [
        {"table": source.name, "seed": seed, "gaps": gaps, "advised": method}
        | {"best": errors[gaps].idxmin(), "ratio": errors[gaps, method] / errors[gaps].min()}
        for gaps, method in zip(cases.gaps, cases.method, strict=True)
    ]
