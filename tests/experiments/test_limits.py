"""The stated limits, from both sides. The large ones are left to the benchmark itself."""

import pytest


@pytest.mark.slow
def test_a_job_works_below_its_limit_and_is_refused_past_it(run):
    results = run("bench limits --only 'csv line,trials asked'", n_jobs=2)
    assert results.result.str[:7].tolist() == ["works", "refused"] * 2
