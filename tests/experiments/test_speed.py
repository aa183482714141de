"""No test may depend on a real timing, so the clock here is moved by the work itself."""

import numpy as np
import pytest

from hiddenwood_experiments import timing


def test_a_ratio_is_our_least_time_over_the_peers(monkeypatch):
    now, ours = [0.0], iter([9.0, 6.0, 7.0, 0.0])

    def work(seconds, n_bytes=0):
        now[0] += seconds
        return np.zeros(n_bytes, np.uint8)

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    row = timing.compared("work", "data", lambda: work(next(ours), 10**7), "peer", lambda: work(2))
    assert (row["seconds"], row["ratio"], round(row["peak MB"])) == (6, 3, 10)


@pytest.mark.slow
def test_the_benchmark_measures_every_part_against_a_peer(run, tmp_path):
    results = run("bench speed --only trade-off,scaling,training,causal --quick")
    timed, tradeoff = (results[(results.work == "trade-off") == each] for each in (False, True))
    assert {"10 times the rows", "200 columns", "FrugalExp", "read_network"} <= set(timed.work)
    assert timed.against.notna().all()
    assert (results.ratio > 0).all()
    errors = tradeoff.set_index("method").error
    assert errors["Expected 128"] < errors["kNN"] < errors["Median"]
    assert (tmp_path / "trade-off.png").exists()
