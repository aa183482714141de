"""The circuit against the mixture: held-out likelihood, prediction error and speed."""

import time

import numpy as np

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random
from hiddenwood_experiments.missing.bench.tables import on_a_split, run_on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements


def run(plan: Plan) -> Summary:
    results = run_on_tables(plan, measure)
    means = results.groupby(["density", "table", "columns"]).mean()
    circuit, mixture = means.loc["Circuit"], means.loc["Mixture"]
    table = (circuit[["error", "seconds"]] / mixture[["error", "seconds"]]).rename(
        columns={"error": "error ratio", "seconds": "time ratio"}
    )
    table.insert(0, "log-likelihood gain", circuit["log_likelihood"] - mixture["log_likelihood"])
    return {"Circuit over Mixture": table.reset_index().sort_values("columns")}


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator) -> Measurements:
    """For the likelihood, each density is trained with 30% of cells missing, and scored without."""
    remove, seed = at_random(0.3), trained.seed
    gappy, X = remove(trained.train.X, rng), remove(test.X, rng)
    rows = []
    for density in (hw.Mixture(random_state=seed), hw.Circuit(random_state=seed)):
        model = trained.expect(density)
        trained.predict(X[:9], model)  # This takes the set-up out of the timing.
        started = time.process_time()
        error = test.error(trained.predict(X, model))
        rows.append(
            {
                "columns": X.shape[1],
                "density": type(density).__name__,
                "error": error,
                "seconds": time.process_time() - started,
                "log_likelihood": density.fit(gappy).score(test.X),
            }
        )
    return rows
