"""A step may mix two columns although one of them never acts in training."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw


@pytest.mark.parametrize(
    ("net", "usual", "new"),
    [(lambda t: t.price * (1 - t.other), 0.0, 0.5), (lambda t: t.min(axis=1), 500.0, 30.0)],
)
def test_it_is_not_imported_as_a_step_on_one_column(net, usual, new):
    X = pd.DataFrame({"price": np.linspace(10, 100, 40), "other": usual})
    step = FunctionTransformer(lambda table: net(table).to_frame("net"))
    pipeline = make_pipeline(step, DecisionTreeRegressor()).fit(X, X.price)
    model, rows = hw.expect(pipeline, X, density=hw.Mixture(method="em")), X.assign(other=new)
    assert not model.imported_
    np.testing.assert_allclose(model.predict(rows), pipeline.predict(rows))
