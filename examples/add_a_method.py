"""Add a method to the comparison of `hiddenwood reproduce causal`: one function and one line."""

from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from hiddenwood_experiments.reports.causal_figures import final_errors, learning_curves
from hiddenwood_experiments.reports.style import save_figure
from hiddenwood_experiments.reproduce.causal import QUICK, compare
from hiddenwood_experiments.reproduce.causal_methods import METHODS, Method, constant
from hiddenwood_experiments.runner import Runner


def nearest_neighbours(batch):
    """Predictions of shape (runs, test rows, target states), from each run's random settings."""
    if not len(batch.runs[0].observed):
        return constant(batch)
    fit, answer = KNeighborsRegressor(3, metric="hamming").fit, batch.system.answer
    return np.stack(
        [fit(run.observed, answer(run.observed)).predict(run.test) for run in batch.runs]
    )


METHODS["Nearest neighbours"] = Method(nearest_neighbours)

chosen = ["ControlExp", "Constant", "Nearest neighbours"]
results = compare(Runner(Path("comparison")), QUICK, QUICK.sources(seed=0), chosen)
save_figure(learning_curves(results[results.family == "paper"]), Path("comparison/figure.png"))
print(final_errors(results))
assert set(results.method) == set(chosen)
