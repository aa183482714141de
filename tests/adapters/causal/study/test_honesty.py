"""A study's design is balanced, and its intervals and estimates hold what they claim."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import hiddenwood as hw

TWO = hw.Structure({"y": ["a", "b"]})
EVERY = pd.DataFrame(np.ndindex(2, 2), columns=["a", "b"])


def one_gate(sizes, seed=0):
    states = {f"x{place}": size for place, size in enumerate(sizes)}
    return hw.Study(hw.Structure({"y": list(states)}, states), random_state=seed)


@given(st.lists(st.integers(2, 4), min_size=1, max_size=4), st.integers(1, 70), st.integers(1, 70))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_no_setting_is_repeated_before_all_were_asked(sizes, first, second):
    study = one_gate(sizes)
    asked = pd.concat([study.ask(first), study.ask(second)]).value_counts()
    assert len(asked) == min(first + second, np.prod(sizes))
    assert asked.max() - asked.min() <= 1


@pytest.mark.parametrize(("sizes", "n"), [([3, 3, 3], 9), ([2] * 4, 8), ([4, 2, 2], 8)])
def test_a_fraction_of_all_settings_tries_each_pair_of_states_alike(sizes, n):
    plate = one_gate(sizes).ask(n)
    for pair in itertools.combinations(plate, 2):
        counts = pd.crosstab(*(plate[name] for name in pair))
        assert (counts == n / counts.size).all(axis=None)


def test_a_first_plate_of_a_large_tree_is_balanced_in_each_gate_and_keeps_to_exclusions():
    parents = {f"h{at}": [f"x{at}{own}" for own in "abc"] for at in range(6)}
    study = hw.Study(hw.Structure({"y": list(parents)} | parents), random_state=0)
    study.exclude({"x0a": 1, "x5a": 1})
    plate = study.ask(96)
    assert len(plate) == 96
    assert not ((plate.x0a == "1") & (plate.x5a == "1")).any()
    assert plate.value_counts(parents["h2"]).between(10, 14).tolist() == [True] * 8


@pytest.mark.parametrize("n_parents", [8, pytest.param(10, marks=pytest.mark.slow)])
def test_a_wide_gate_is_right_at_settings_that_no_trial_or_example_reached(n_parents):
    study, rng = one_gate([2] * n_parents), np.random.default_rng(0)
    plate = study.ask(96)
    study.tell(plate, outcomes := rng.binomial(1, np.where(plate.x0 == "1", 0.9, 0.1)))
    every = pd.DataFrame(np.ndindex(*[2] * n_parents), columns=plate.columns)
    truth = np.where(every.x0, 0.9, 0.1)
    errors = np.abs(study.predict_proba(every)[:, 1] - truth)
    low, high = study.predict_interval(every)
    assert errors.mean() < 0.15
    peer = LogisticRegression().fit(plate.astype(int), outcomes).predict_proba(every)[:, 1]
    assert errors.mean() < 1.3 * np.abs(peer - truth).mean()
    assert ((low[:, 1] <= truth) & (truth <= high[:, 1])).mean() > 0.8


def test_intervals_allow_for_a_bias_in_records_that_the_trials_cannot_show():
    study = hw.Study(TWO, random_state=0)
    bias = 0.1 * (2 * EVERY.a - 1)
    study.tell(EVERY, np.column_stack([0.6 - bias, 0.4 + bias]).dot(1000).round(), observed=True)
    assert np.array(study.predict_interval(EVERY)).std(axis=(1, 2)).tolist() == [0, 0]
    assert study.status().error_if_biased > 0.5
    study.tell(EVERY, [[12, 8]] * 4)
    status, (low, high) = study.status(), study.predict_interval(EVERY)
    assert status.records_p_value > 0.05
    assert ((low[:, 1] < 0.4) & (high[:, 1] > 0.4)).all()
    assert 0.1 < status.error_if_biased < 0.2


@pytest.mark.usefixtures("brief_sampling")
def test_the_learning_curve_is_what_the_study_reported_on_its_way():
    rng, study, reported = np.random.default_rng(0), hw.Study(TWO, random_state=0), []
    for _ in range(3):
        plate = study.ask(30)
        study.tell(plate, rng.binomial(1, np.where(plate.a == "1", 0.8, 0.3)))
        reported.append(study.status().error)
    curve = study.learning_curve(n_points=3)
    assert curve.trials.tolist() == [30, 60, 90]
    np.testing.assert_allclose(curve.error, reported, rtol=0.1)


def test_a_study_without_outcomes_gives_no_probability():
    study = hw.Study(hw.Structure({"y": ["a"]}, priors={"a": (0.9, 0.1)}))
    with pytest.raises(hw.InputError, match="No outcomes were told"):
        _ = hw.analyze(study).probability


@pytest.mark.usefixtures("brief_sampling")
def test_a_hidden_scale_keeps_its_way_up():
    scale = ["bad", "fair", "good"]
    states = {"a": scale, "b": scale, "h": ["small", "medium", "large"], "y": scale}
    study = hw.Study(hw.Structure({"y": ["h"], "h": ["a", "b"]}, states), random_state=0)
    codes = np.array([*np.ndindex(3, 3)])
    study.tell(np.array(scale)[codes], 50 * np.eye(3)[codes.min(axis=1)])
    table = study.network().get_cpds("h")
    assert table.get_value(h="small", a="bad", b="bad") > 0.8
    assert table.get_value(h="large", a="good", b="good") > 0.8
