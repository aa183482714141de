"""Whether the advice of `evaluate` holds on fresh rows."""

from dataclasses import replace

import numpy as np

import hiddenwood as hw
from hiddenwood_experiments.missing.data import TableSource, on_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, seeded

_HALVINGS, _NEAR = 50, 1.02


def run(plan: Plan) -> Summary:
    results = on_tables(plan, measure)
    titles = {
        "ratio": "On fresh rows, the advised method's error over the best one's",
        "within 2%": "The share of halvings in which that is at most 1.02",
        "hindsight": "The same ratio, for the method that is best on all test rows",
    }
    return {
        title: results.pivot_table(measured, "table", "gaps", sort=False).reset_index()
        for measured, title in titles.items()
    }


def measure(source: TableSource, seed: int) -> Measurements:
    """Half of the test rows give the advice, and the other half judge it, in many halvings.

    Among near equals, one is best on a half by luck. No advice can foresee that, and `hindsight`
    shows how much it is.
    """
    train, test = source.load().split(rng := seeded(seed))
    model = Trained(train, seed).model
    found = hw.evaluate(model, train.X, train.y, test=(test.X, test.y), random_state=seed)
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
                "table": source.name,
                "seed": seed,
                "gaps": comparison.gaps,
                "advised": comparison.choice,
            }
            | {"rows": len(comparison.losses[best]), "ratio": advised.mean()}
            | {"within 2%": (advised <= _NEAR).mean(), "hindsight": hindsight.mean()}
        )
    return rows
