"""The circuit against the mixture: held-out likelihood, prediction error and speed."""

import time

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import at_random
from hiddenwood_experiments.missing.data import TableSource, on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, seeded


def run(plan: Plan) -> Summary:
    results = on_tables(plan, measure)
    means = results.groupby(["density", "table", "columns"]).mean()
    circuit, mixture = means.loc["Circuit"], means.loc["Mixture"]
    table = (circuit[["error", "seconds"]] / mixture[["error", "seconds"]]).rename(
        columns={"error": "error ratio", "seconds": "time ratio"}
    )
    table.insert(0, "log-likelihood gain", circuit["log_likelihood"] - mixture["log_likelihood"])
    return {"Circuit over Mixture": table.reset_index().sort_values("columns")}


def measure(source: TableSource, seed: int) -> Measurements:
    """Likelihood: trained with 30% of cells missing, scored on held-out rows as they are."""
    rng, remove = seeded(seed), at_random(0.3)
    train, test = source.load().split(rng)
    trained = Trained(train, seed)
    gappy = remove(train.X, rng)
    X = remove(test.X, rng)
    rows = []
    for density in (hw.Mixture(random_state=seed), hw.Circuit(random_state=seed)):
        model = trained.expect(density)
        trained.predict(X[:9], model)
        started = time.process_time()
        error = test.error(trained.predict(X, model))
        rows.append(
            {
                "table": source.name,
                "columns": X.shape[1],
                "seed": seed,
                "density": type(density).__name__,
                "error": error,
                "seconds": time.process_time() - started,
                "log_likelihood": density.fit(gappy).score(test.X),
            }
        )
    return rows
