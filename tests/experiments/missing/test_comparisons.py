import numpy as np
import pytest

import hiddenwood as hw
from tests.references import mixed_table


@pytest.mark.parametrize(
    "methods",
    ["--methods 'Expected,Default branches,Median'", pytest.param("", marks=pytest.mark.slow)],
)
def test_the_reproduction_puts_expectation_ahead_of_default_branches(run, methods):
    results = run(f"reproduce missing --quick {methods}")
    errors = results[results.missing_at == "deployment"].groupby("method").rmse.mean()
    assert errors["Expected"] < min(errors["Default branches"], errors["Median"])


def test_the_benchmark_of_accuracy_finds_expectation_level_with_hot_deck(run):
    errors = run("bench accuracy --quick").pivot_table("error", "scenario", "method")
    assert errors.shape == (4, 9)
    assert (errors["Expected"] < 0.8 * errors["Default branches"]).all()
    assert (errors["Expected"] < errors["Median"]).all()
    np.testing.assert_allclose(errors["Expected"], errors["Hot-deck"], rtol=0.05)


@pytest.mark.slow
def test_the_benchmark_of_incomplete_rows_finds_the_estimator_ahead_on_random_gaps(run):
    errors = run("bench incomplete --quick").pivot_table("error", "scenario", "method")
    at_random = errors.loc[["30% at random", "60% at random"]]
    assert (at_random["Estimator"] < at_random["Default branches"]).all()
    assert (errors.loc["30% at random"] < errors.loc["60% at random"]).all()


def test_the_benchmark_of_densities_finds_them_alike_on_a_narrow_table(run):
    results = run("bench densities --quick").set_index("density")[["error", "log_likelihood"]]
    np.testing.assert_allclose(results.loc["Circuit"], results.loc["Mixture"], rtol=0.05)
    assert (results.error < 70).all()  # the target's standard deviation is 77
    assert (results.log_likelihood > -10 * np.log(64)).all()  # as if every bin were as likely


def test_the_benchmark_of_spread_finds_true_intervals_and_a_useful_ranking(run):
    results = run("bench spread --quick").iloc[0]
    assert 0.85 < results["90% coverage"] < 0.97
    assert results["fetching by rank over by importance"] < 1


def test_a_dataframe_gives_the_results_of_its_file(tmp_path):
    X, y = mixed_table(100)
    hw.write_table(table := X.assign(y=y), tmp_path / "t.csv")
    options = {"target": "y", "methods": ["Median"], "quick": True}
    from_file = hw.reproduce_missing(tmp_path / "a", table=tmp_path / "t.csv", **options)
    assert hw.reproduce_missing(tmp_path / "b", table=table, **options).equals(from_file)
    doubled = hw.reproduce_missing(tmp_path / "b", table=X.assign(y=2 * y), **options)
    np.testing.assert_allclose(doubled.rmse, 2 * from_file.rmse, rtol=1e-4)
