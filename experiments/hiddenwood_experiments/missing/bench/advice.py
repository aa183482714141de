"""Whether the advice of `evaluate` holds on fresh rows."""

from dataclasses import replace

import numpy as np

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import Dataset
from hiddenwood_experiments.missing.bench.tables import on_a_split, pivots, run_on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements

_HALVINGS, _NEAR = 50, 1.02


def run(plan: Plan) -> Summary:
    results = run_on_tables(plan, measure)
    titles = {
        "ratio": "On fresh rows, the advised method's error over the best one's",
        "within 2%": "The share of halvings in which that is at most 1.02",
        "hindsight": "The same ratio, for the method that is best on all test rows",
    }
    return pivots(results, titles, "gaps")


@on_a_split
def measure(trained: Trained, test: Dataset, rng: np.random.Generator) -> Measurements:
    """Half of the test rows give the advice, and the other half judge it, in many halvings.

    Among near equals, one is best on a half by luck. No advice can foresee that, and `hindsight`
    shows how much it is.
    """
    train, pair = trained.train, (test.X, test.y)
    found = hw.evaluate(trained.model, train.X, train.y, test=pair, random_state=trained.seed)
    rows = []
    for comparison in found._comparisons:  # noqa: SLF001 - users get no losses by row
        best, ratios = min(comparison.losses, key=comparison.error), []
        for _ in range(_HALVINGS):
            first, fresh = (
                replace(
                    comparison, losses={name: own[half] for name, own in comparison.losses.items()}
                )
                for half in np.array_split(rng.permutation(len(comparison.losses[best])), 2)
            )
            least = min(map(fresh.error, fresh.losses))
            ratios.append((fresh.error(first.choice) / least, fresh.error(best) / least))
        advised, hindsight = np.transpose(ratios)
        rows.append(
            {
                "gaps": comparison.gaps,
                "advised": comparison.choice,
                "rows": len(comparison.losses[best]),
                "ratio": advised.mean(),
                "within 2%": (advised <= _NEAR).mean(),
                "hindsight": hindsight.mean(),
            }
        )
    return rows
