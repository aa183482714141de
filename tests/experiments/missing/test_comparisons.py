import numpy as np
import pytest

import hiddenwood as hw
from hiddenwood_experiments.missing.bench.explain import true_values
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
    assert errors.shape == (4, 13)
    assert (errors["Expected"] < 0.8 * errors["Default branches"]).all()
    assert (errors["Expected"] < errors["Median"]).all()
    np.testing.assert_allclose(errors["Expected"], errors["Hot-deck"], rtol=0.05)


@pytest.mark.slow
def test_the_benchmark_of_incomplete_rows_finds_the_estimator_ahead_on_random_gaps(run):
    errors = run("bench incomplete --quick").pivot_table("error", "scenario", "method")
    at_random = errors.loc[["30% at random", "60% at random"]]
    assert (at_random["Estimator"] < at_random["Default branches"]).all()
    assert (errors.loc["30% at random"] < errors.loc["60% at random"]).all()


def test_the_benchmark_of_densities_finds_the_mixture_ahead_on_correlated_columns(run):
    results = run("bench densities --quick").set_index("density")[["error", "log_likelihood"]]
    assert results.error["Circuit"] == pytest.approx(results.error["Mixture"], rel=0.05)
    assert results.log_likelihood["Mixture"] > results.log_likelihood["Circuit"] + 1
    assert (results.error < 70).all()  # the target's standard deviation is 77
    assert (results.log_likelihood > -10 * np.log(64)).all()  # as if every bin were as likely


def test_the_benchmark_of_spread_finds_true_intervals_and_a_useful_ranking(run):
    results = run("bench spread --quick").iloc[0]
    assert 0.85 < results["90% coverage"] < 0.97
    assert results["fetching by rank over by importance"] < 1


@pytest.mark.slow
def test_the_benchmark_of_any_model_finds_the_average_within_three_per_cent(run):
    results = run("bench any-model --quick")
    assert set(results.model) == {"ratio", "PCA", "transformed target", "linear"}
    assert (results.distance < 0.03).all()


@pytest.mark.slow
def test_the_benchmark_of_explanations_finds_them_ahead_where_columns_correlate(run):
    results = run("bench explain --quick")
    errors = results.dropna(subset="ours").set_index("correlation")
    assert (errors.ours[[0.5, 0.9]] < [0.8, 0.35] * errors.TreeSHAP[[0.5, 0.9]]).all()
    assert errors.TreeSHAP[0] < 0.05 * errors["mean value"][0]  # so the reference is right
    assert results.seconds.count() == 6


def test_the_true_values_of_a_slope_on_one_gaussian_column_are_shared_with_its_neighbour():
    """Knowing the neighbour alone is worth the correlation times its value."""
    covariance, row = np.array([[1, 0.8], [0.8, 1]]), np.array([2.0, 1.0])
    found = true_values(lambda rows: rows[:, 0], row, covariance)
    np.testing.assert_allclose(found, [1.6, 0.4], atol=0.01)


def test_a_dataframe_gives_the_results_of_its_file(tmp_path):
    X, y = mixed_table(100)
    hw.write_table(table := X.assign(y=y), tmp_path / "t.csv")
    options = {"target": "y", "methods": ["Median"], "quick": True}
    from_file = hw.reproduce_missing(tmp_path / "a", table=tmp_path / "t.csv", **options)
    assert hw.reproduce_missing(tmp_path / "b", table=table, **options).equals(from_file)
    doubled = hw.reproduce_missing(tmp_path / "b", table=X.assign(y=2 * y), **options)
    np.testing.assert_allclose(doubled.rmse, 2 * from_file.rmse, rtol=1e-4)


def test_the_benchmark_of_outcomes_finds_intervals_that_widen_with_the_gaps(run):
    results = run("bench outcomes --quick").set_index("missing")
    assert results.coverage.mean() > 0.8  # on 55 rows
    assert results.width["60%"] > results.width["0%"]


@pytest.mark.slow
def test_the_benchmark_of_real_gaps_keeps_few_random_ones(run):
    results = run("bench real-gaps --quick").iloc[0]
    assert results["share kept"] <= 0.2
    assert results.auto < results["default branches"]


@pytest.mark.slow
def test_the_benchmark_of_outages_finds_adapt_level_with_retraining(run):
    errors = run("bench outages --quick").set_index("method").error
    assert errors["Adapted"] < 1.03 * errors["Retraining"]


@pytest.mark.slow
def test_the_benchmark_of_advice_finds_it_sound(run):
    assert run("bench advice --quick").ratio.between(1, 1.1).all()


@pytest.mark.slow
def test_the_benchmark_of_deciding_finds_most_decisions_kept_for_less_than_the_full_cost(run):
    ours = run("bench deciding --quick").query("policy == 'decide' and confidence == 0.97").iloc[0]
    assert ours.agreement >= 0.9
    assert ours.share < 0.8


@pytest.mark.slow
def test_the_benchmark_of_ranges_finds_them_near_rejection_sampling(run):
    assert run("bench ranges --quick").distance.max() < 0.02


@pytest.mark.slow
def test_the_benchmark_of_sets_finds_them_to_cover_and_to_grow(run, shared):
    results = run(f"bench sets --quick --data {shared} --only magic").set_index("missing")
    assert results.coverage.between(0.87, 0.96).all()
    assert results["size"]["0%"] < results["size"]["30%"] < results["size"]["60%"]
