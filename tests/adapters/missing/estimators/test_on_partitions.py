"""A Dask DataFrame gets the answers of the same table in memory."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal

import hiddenwood as hw
from tests.adapters.missing.models import expect
from tests.references import mixed_table, with_gaps

WHOLE, Y = mixed_table(200)
X = with_gaps(WHOLE.astype({"kind": "category"}), 0.3)
ROWS = X[:12].assign(id=range(12))


def spread(table, n_partitions=3):
    return dd.from_pandas(table, npartitions=n_partitions)


@pytest.fixture(scope="module")
def keeping():
    trees = LGBMClassifier(n_estimators=5, verbose=-1).fit(X, np.where(Y > 2, "tall", "low"))
    return expect(trees, X, keep_default=["age", "kind"])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_std"])
def test_unknown_columns_may_be_absent(keeping, method):
    rows, answer = ROWS.drop(columns="age"), getattr(keeping, method)
    lazy = answer(spread(rows), unknown=["age"], strict=True)
    assert_array_equal(lazy.compute(), answer(rows, unknown=["age"]))


def test_a_mask_goes_with_its_partitions(keeping):
    mask = ROWS.isna() & (np.arange(12) % 2 == 0)[:, None]
    wanted = keeping.predict_proba(ROWS, unknown=mask)
    assert (wanted != keeping.predict_proba(ROWS)).any()
    assert_array_equal(keeping.predict_proba(spread(ROWS), unknown=spread(mask)).compute(), wanted)
    for other in (mask, spread(mask, 2)):
        with pytest.raises(hw.InputError, match="the same partitions"):
            keeping.predict(spread(ROWS), unknown=other)


def test_what_adapt_and_calibrate_learned_holds():
    model = hw.load(Path(__file__).parents[3] / "fixtures" / "model-v2-adapted.hw")
    rows = pd.DataFrame({"x": [2, None, None, None], "twin": [2, 1, 2, None]})
    assert_array_equal(model.predict(spread(rows, 2)).compute(), model.predict(rows))
    lazy = model.predict_interval(spread(rows, 2), of="outcome")
    assert_array_equal([end.compute() for end in lazy], model.predict_interval(rows, of="outcome"))


def test_an_explanation_is_gathered(keeping, capsys):
    lazy = spread(ROWS)
    found = keeping.explain(lazy[lazy.id >= 4], progress=True)  # the first partition is empty
    pd.testing.assert_frame_equal(found.to_frame(), keeping.explain(ROWS[4:]).to_frame())
    assert "3 of 3" in capsys.readouterr().err
