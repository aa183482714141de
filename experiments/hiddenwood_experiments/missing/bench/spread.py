"""What the gaps cost: interval coverage, the worth of `rank_missing`, and the error of draws."""

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood_adapters.missing.evaluation.dataset import at_random, coverage
from hiddenwood_experiments.missing.data import TableSource, on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, seeded

_TEST_ROWS, _COMPLETED_ROWS, _COMPLETIONS = 1000, 30, 10_000


def run(plan: Plan) -> Summary:
    means = on_tables(plan, measure).drop(columns="seed").groupby("table").mean()
    return {"With 30% of cells missing": means.reset_index()}


def measure(source: TableSource, seed: int) -> Measurements:
    rng = seeded(seed)
    train, test = source.load().split(rng)
    trained, whole = Trained(train, seed), test.X[:_TEST_ROWS]
    X, ours = at_random(0.3)(whole, rng), trained.expected
    fetchable, truth = (X.isna() & whole.notna()).to_numpy(), trained.predict(whole, ours)

    def error_after_fetching(worth: Floats) -> float:
        best = np.where(fetchable, worth, -1).argmax(axis=1)
        fetched: Bools = best[:, None] == np.arange(X.shape[1])
        return float(
            np.sqrt(np.mean((trained.predict(whole.mask(X.isna() & ~fetched), ours) - truth) ** 2))
        )

    by_importance = error_after_fetching(
        np.array([trained.gains.get(name, 0) for name in X.columns])
    )
    row = {
        "table": source.name,
        "seed": seed,
        "90% coverage": coverage(ours, whole, X),
        "fetching by rank over by importance": error_after_fetching(ours.rank_missing(X).to_numpy())
        / by_importance,
    }
    if not ours.exact_:
        few = X[X.isna().sum(axis=1) > 1][:_COMPLETED_ROWS]
        drawn = trained.predict(ours.density_.complete(few, _COMPLETIONS, random_state=seed))
        drawn = drawn.reshape(len(few), _COMPLETIONS, -1).astype(float)
        errors = np.abs(trained.predict(few, ours).reshape(len(few), -1) - drawn.mean(axis=1))
        if train.classes is None:
            row["error of draws over predict_std"] = errors.mean() / drawn.std(axis=1).mean()
        else:
            row["probability error"] = errors.max(axis=1).mean()
    return [row]
