"""Take a pipeline with a derived feature to a service that meets gaps and an outage."""

import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import hiddenwood as hw

rng = np.random.default_rng(0)
X = pd.DataFrame({"width": rng.uniform(4, 12, 900), "energy": rng.random(900)})
X["depth"] = X.width * rng.uniform(1, 1.6, 900)
unrated = rng.random(900) < 0.2  # the worst houses have no rating
y = 3 * X.width * X.depth + 40 * X.energy - 90 * unrated + rng.normal(0, 10, 900)
X["energy"] = X.energy.mask(unrated)
train, held, new = slice(500), slice(500, 700), slice(700, None)

area = (PolynomialFeatures(interaction_only=True), ["width", "depth"])
pipeline = make_pipeline(
    make_column_transformer(area, remainder="passthrough"),
    HistGradientBoostingRegressor(max_iter=30, random_state=0),
).fit(X[train], y[train])
print(hw.evaluate(pipeline, X[train], y[train], test=(X[held], y[held])).recommendation)

expected = hw.expect(pipeline, X[train])
model = expected.adapt(X[train], y[train], like=["depth"]).calibrate(X[held], y[held])
low, high = model.predict_interval(X[new].assign(depth=None), level=0.9, of="outcome")
covered = ((low <= y[new]) & (y[new] <= high)).mean()
print(f"Kept: {model.keep_default_}. Without the depth, 90% intervals hold {covered:.0%} of prices")
assert model.keep_default_ == ["energy"]
assert 0.8 < covered < 0.98

hw.save(model, "houses.hw")
joblib.dump(pipeline, "pipeline.joblib")  # a step mixes columns, so houses.hw has no trees
Path("serve.py").write_text("""
import hiddenwood as hw
import joblib

model = hw.load("houses.hw", model=joblib.load("pipeline.joblib"))
request = {"width": 9.0, "depth": None, "energy": 0.5}
print(model.predict(request, strict=True), model.predict_interval(request, of="outcome"))
print(model.explain(request).to_frame())
""")
subprocess.run([sys.executable, "serve.py"], check=True)
