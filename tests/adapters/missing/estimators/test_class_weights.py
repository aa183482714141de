"""Class weights shift a model's answer to any gap, even to one that says nothing."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from tests.adapters.missing.models import expect
from tests.references import with_gaps

*COLUMNS, NOISE = np.random.default_rng(0).normal(size=(3, 1500))
WHOLE = pd.DataFrame(dict(zip("ab", COLUMNS, strict=True)))
GAPPY = with_gaps(WHOLE, 0.15)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=4, class_weight={True: 20}, random_state=0),
        LGBMClassifier(n_estimators=15, learning_rate=0.3, is_unbalance=True, verbose=-1),
        XGBClassifier(n_estimators=10, max_depth=3, scale_pos_weight=20),
    ],
    ids=type,
)
def test_only_gaps_that_mean_something_are_kept(model):
    for meaning, kept in [(0, []), (1.5, ["a"])]:
        y = WHOLE.a + NOISE + meaning * GAPPY.a.isna() > 1.5
        assert expect(model.fit(GAPPY, y), GAPPY, keep_default="auto").keep_default_ == kept
