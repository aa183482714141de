"""What the gaps cost: interval coverage, the worth of `rank_missing`, and the error of draws."""

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random, coverage
from hiddenwood_experiments.missing.bench.tables import on_a_split, run_on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements

_TEST_ROWS, _COMPLETED_ROWS, _COMPLETIONS = 1000, 30, 10_000


def run(plan: Plan) -> Summary:
    means = run_on_tables(plan, measure).drop(columns="seed").groupby("table").mean()
    return {"With 30% of cells missing": means.reset_index()}


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator) -> Measurements:
    whole = test.X[:_TEST_ROWS]
    X, ours = at_random(0.3)(whole, rng), trained.expected
    fetchable, truth = (X.isna() & whole.notna()).to_numpy(), trained.predict(whole, ours)

    def error_after_fetching(worth: Floats) -> float:
        """The distance from the whole row's prediction, once the gap of most `worth` is known."""
        best = np.where(fetchable, worth, -1).argmax(axis=1)
        fetched: Bools = best[:, None] == np.arange(X.shape[1])
        return float(
            np.sqrt(np.mean((trained.predict(whole.mask(X.isna() & ~fetched), ours) - truth) ** 2))
        )

    by_importance = error_after_fetching(
        np.array([trained.gains.get(name, 0) for name in X.columns])
    )
    row = {
        "90% coverage": coverage(ours, whole, X),
        "fetching by rank over by importance": error_after_fetching(ours.rank_missing(X).to_numpy())
        / by_importance,
    }
    if not ours.exact_:  # Our fixed draws are compared with very many random ones.
        few = X[X.isna().sum(axis=1) > 1][:_COMPLETED_ROWS]
        drawn = trained.predict(
            ours.density_.complete(few, _COMPLETIONS, random_state=trained.seed)
        )
        drawn = drawn.reshape(len(few), _COMPLETIONS, -1).astype(float)
        errors = np.abs(trained.predict(few, ours).reshape(len(few), -1) - drawn.mean(axis=1))
        if test.classes is None:
            row["error of draws over predict_std"] = errors.mean() / drawn.std(axis=1).mean()
        else:
            row["probability error"] = errors.max(axis=1).mean()
    return [row]
