from importlib import resources

import pytest

import hiddenwood as hw

SURVEY = resources.files("pgmpy") / "utils" / "example_models" / "survey.bif.gz"


@pytest.mark.parametrize(
    "methods",
    [
        "--methods ControlExp,FrugalExp,SVM",
        pytest.param("", marks=pytest.mark.slow),
    ],
)
def test_the_reproduction_puts_control_exp_ahead_of_every_baseline(run, tmp_path, methods):
    results = run(f"reproduce causal --quick {methods}")
    errors = results[results.examples == 12].groupby("method").error.mean()
    active = ["ControlExp", "FrugalExp"]
    assert errors[active].max() < 1e-9 < errors.drop(active).min()
    assert {"figure.png", "figure.svg", "criterion.png"} <= {p.name for p in tmp_path.iterdir()}


@pytest.mark.slow
def test_the_reproduction_takes_a_network_that_is_not_boolean(run):
    results = run(
        f"reproduce causal --quick --network {SURVEY} --target O --methods 'FrugalExp,MLP (Obs)'"
    )
    assert results[results.method == "FrugalExp"].error.max() < 1e-9


def test_the_benchmark_finds_frugal_exp_exact_and_passive_learners_not(run):
    results = run("bench causal --only multi-state --quick").set_index("method")
    frugal, errors = results.loc["FrugalExp"], results.error
    assert max(frugal.largest_error, frugal.largest_in_network) < 1e-9
    assert frugal.experiments_a_row <= 3
    assert 0.01 < errors["Pyro EM"] < errors["Random forest"] < errors["Constant"]


@pytest.mark.slow
def test_the_benchmark_of_numbers_puts_a_study_ahead_of_a_forest(run):
    errors = run("bench measured --only trees,speed --quick").set_index("method").error
    assert errors["Study, wiring given"] < errors["Forest"] < 1


def test_the_benchmark_of_trials_puts_every_learner_ahead_of_a_constant(run):
    results = run("bench trials --only rare-outcome --quick").set_index("method")
    assert set(results.index) >= {"Study", "Repeated", "Pyro EM", "Pyro SVI", "Boosting"}
    assert results.error.idxmax() == "Constant"
    assert (results.error < results.error_99).all()
    assert results.coverage["Study"] > 0.8
    assert 1 / 3 < results.estimated_error["Study"] / results.error["Study"] < 3
    assert results.false_alarm["Study"] == 0


def test_a_network_gives_the_results_of_its_file(tmp_path):
    options = {"target": "O", "methods": ["FrugalExp", "Constant"], "quick": True}
    from_file = hw.reproduce_causal(tmp_path, network=SURVEY, **options)
    network = hw.read_network(SURVEY)
    assert hw.reproduce_causal(tmp_path / "new", network=network, **options).equals(from_file)
    network.get_cpds("O").values[:] = 0.5  # nothing is taken from the earlier results
    changed = hw.reproduce_causal(tmp_path, network=network, **options)
    assert changed[changed.examples > 0].error.max() < 1e-9 < from_file.error.max()


@pytest.mark.parametrize(
    "parts", ["k-of-n,noisy-OR", pytest.param("bundled", marks=pytest.mark.slow)]
)
def test_the_benchmark_goes_beyond_trees(run, parts):
    results = run(f"bench causal --only {parts} --quick")
    assert set(results.work) == set(parts.split(","))
    assert results.largest_error.max() < 1e-6
    assert results.experiments_an_edge.max() <= 10


def test_the_benchmark_finds_a_disguised_wiring(run):
    results = run("bench causal --only 'unwired sensitive 8' --quick").set_index("method")
    assert results.same_wiring["WiringLearner"] == 1
    assert results.error["WiringLearner"] < 1e-9 < results.error["Boosting"]


@pytest.mark.slow
def test_a_study_of_a_wide_gate_finds_an_interaction_that_regression_misses(run):
    [results] = run("bench wide-gates --only 'xor of two' --quick").to_dict("records")
    assert results["error"] < 0.6 * results["logistic regression"]


@pytest.mark.slow
def test_the_benchmark_of_checks_tells_a_wrong_wiring_from_a_right_one(run):
    results = run("bench checks --only none,interaction --quick").set_index("fault")
    assert results.alarm.to_dict() == {"none": 0, "interaction": 1}
    assert results.error["none"] < results.error["interaction"]


@pytest.mark.slow
def test_a_tariff_is_exact_where_one_at_a_time_and_boosting_are_not(run):
    results = run("bench causal --only tariff,scorecard --quick").set_index(["work", "method"])
    assert results.wrong["tariff", "WiringLearner"] == 0
    assert results.wrong["tariff"][["One at a time", "Boosting"]].min() > 0.9
    # Where effects do add up, varying one input at a time errs only near the thresholds.
    assert results.wrong["scorecard", "One at a time"] < 0.5
