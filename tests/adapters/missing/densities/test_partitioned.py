import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from xgboost import XGBRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.densities import binning, partitioned
from tests.references import mixed_table, with_gaps


@pytest.mark.slow
def test_dask_gives_the_single_process_results_though_a_worker_is_lost(cluster, monkeypatch):
    X, y = mixed_table(3000)
    rows = with_gaps(X.astype({"kind": "category"}), 0.3)
    spread, density = dd.from_pandas(rows, npartitions=5), hw.Mixture(max_rows=2500, random_state=0)
    wanted, compute, calls = density.fit(rows).score_samples(rows), partitioned.dask.compute, []

    def losing_a_worker(*work):
        calls.append(work)
        if len(calls) == 6:  # between two EM steps
            cluster.restart_workers([next(iter(cluster.nthreads()))])
        return compute(*work)

    monkeypatch.setattr(partitioned.dask, "compute", losing_a_worker)
    np.testing.assert_allclose(density.fit(spread).score_samples(rows), wanted, atol=1e-8)
    assert len(calls) > 6
    model = hw.expect(XGBRegressor(n_estimators=9, enable_categorical=True).fit(rows, y), spread)
    np.testing.assert_array_equal(model.predict(spread).compute(), model.predict(rows))


@pytest.mark.parametrize("partitioned_table", [False, True])
def test_a_category_too_rare_for_the_pilot_sample_is_still_learned(monkeypatch, partitioned_table):
    for module in (binning, partitioned):
        monkeypatch.setattr(module, "PILOT_ROWS", 100)
    rows = pd.DataFrame({"kind": ["oak", "ash"] * 2000, "code": [1, 2] * 2000})
    rows.loc[3210] = "yew", 7
    density = hw.Mixture(max_rows=None, method="em", categorical=["code"], random_state=0)
    density.fit(dd.from_pandas(rows, npartitions=3) if partitioned_table else rows)
    chances = np.exp(density.score_samples({"kind": ["yew", None], "code": [None, 7]}))
    np.testing.assert_allclose(chances, 1 / 4000, rtol=0.5)
