"""Protect a LightGBM classifier with text columns against gaps. Needs the lightgbm extra."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import hiddenwood as hw

rng = np.random.default_rng(0)
plan = rng.choice(["basic", "plus", "team"], 3000)
seats = rng.poisson(np.where(plan == "team", 12, 2))
X = pd.DataFrame({"plan": plan, "seats": seats, "support": rng.choice(["chat", "phone"], 3000)})
X = X.astype({"plan": "category", "support": "category"})
y = np.where(rng.logistic(size=3000) < 0.4 * seats - 3 * (plan == "basic"), "stays", "leaves")

classifier = LGBMClassifier(n_estimators=50, verbose=-1).fit(X[:2000], y[:2000])
hw.save(hw.expect(classifier, X[:2000]), "churn.hw")

model = hw.load("churn.hw")  # in production: needs no LightGBM
rows = X[2000:].mask(rng.random((1000, 3)) < 0.3)
before, after = (log_loss(y[2000:], each.predict_proba(rows)) for each in (classifier, model))
print(f"Log-loss with 30% of cells missing: {before:.3f} by default branches, {after:.3f} expected")
assert after < before
