import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw


@pytest.fixture(scope="session")
def identity():
    """A model that predicts its input `x`, for each value that these tests give it."""
    X = pd.DataFrame({"x": np.tile([0.5, 1.125, 2.375, 4, 1125], 10)})
    return hw.expect(DecisionTreeRegressor().fit(X, X.x), X, density=hw.Mixture(method="em"))
