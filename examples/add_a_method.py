"""Add a method of your own to each reproduction. The second needs the xgboost extra."""

from sklearn.neighbors import KNeighborsRegressor

import hiddenwood as hw


def nearest_neighbours(problem):
    """Learn from random settings and their answers, with no regard for the wiring."""
    settings = problem.observations
    model = KNeighborsRegressor(3, metric="hamming").fit(settings, problem.oracle(settings))
    return model.predict


results = hw.reproduce_causal(
    "causal",
    methods=["ControlExp", "Constant"],
    add={"Nearest neighbours": nearest_neighbours},
    quick=True,
)
errors = results[results.examples == 12].groupby("method").error.mean()
print(errors, "\nSee causal/figure.png\n")
assert errors["ControlExp"] < errors["Nearest neighbours"]


def mean_imputation(problem):
    means = problem.X.mean(numeric_only=True)
    return lambda rows: problem.model.predict(rows.fillna(means))


results = hw.reproduce_missing(
    "missing", methods=["Default branches", "Expected"], add={"Mean": mean_imputation}, quick=True
)
errors = results[results.missing_at == "deployment"].groupby("method").rmse.mean()
print(errors, "\nSee missing/figure.png")
assert errors["Mean"] < errors["Default branches"]
