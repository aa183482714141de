"""Take a pipeline with a derived feature to a service that meets gaps and an outage."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hiddenwood as hw


def with_area_a_room(table):
    return table.assign(area_a_room=table.area / table.rooms)


rng = np.random.default_rng(0)
X = pd.DataFrame({"rooms": rng.integers(1, 6, 900), "energy": rng.random(900)})
X["area"] = X.rooms * rng.uniform(18, 30, 900)
unrated = rng.random(900) < 0.2  # the worst houses have no rating
y = 3 * X.area + 40 * X.energy - 90 * unrated + rng.normal(0, 10, 900)
X["energy"] = X.energy.mask(unrated)
train, held, new = slice(500), slice(500, 700), slice(700, None)

booster = HistGradientBoostingRegressor(max_iter=40, random_state=0)
pipeline = make_pipeline(FunctionTransformer(with_area_a_room), booster).fit(X[train], y[train])
expected = hw.expect(pipeline, X[train], keep_default="auto")
print(expected.explain(X[new][:1]).to_frame())
model = expected.adapt(X[train], y[train], like=["area"]).calibrate(X[held], y[held])
hw.save(model, "houses.hw")

served = hw.load("houses.hw", model=pipeline)  # a step mixes columns, so the file has no trees
low, high = served.predict_interval(X[new].assign(area=None), level=0.9, of="outcome")
covered = ((low <= y[new]) & (y[new] <= high)).mean()
print(f"Kept: {served.keep_default_}. Without the area, 90% intervals hold {covered:.0%} of prices")
assert served.keep_default_ == ["energy"]
assert 0.8 < covered < 0.98
