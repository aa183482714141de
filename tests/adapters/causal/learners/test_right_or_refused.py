"""A learned system is the system, at every setting, or `fit` refuses and says what to pass."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiddenwood as hw
from hiddenwood_experiments.causal.families import sensitive_tree
from tests import sweeps

SMALL = {"y": ["h", "c"], "h": ["a", "b"]}


def every(structure):
    states = [structure.states[name] for name in structure.inputs]
    return pd.DataFrame(product(*states), columns=structure.inputs)


def switch(settings):
    return np.where(settings.c == "1", settings.a, settings.b)


@pytest.mark.filterwarnings("ignore:The system has next to no tree")
@pytest.mark.parametrize("tolerance", sweeps.sweep([0.02, 0.005, 0.01], 0))
def test_a_wide_tolerance_neither_crashes_nor_hides_larger_effects(tolerance):
    structure = hw.Structure.unwired({f"x{i}": [0, 1] for i in range(6)} | {"y": float}, "y")
    rows = every(structure)
    learner = hw.WiringLearner(structure, tolerance=tolerance, random_state=0)
    learner.fit(lambda settings: 50 + 5.0 * settings.sum(axis=1))
    assert_allclose(learner.predict(rows), 50 + 5 * rows.sum(axis=1), atol=2 * tolerance * 80)


def test_a_model_is_not_constant_when_its_answers_were_not():
    def system(settings):
        chance = 0.5 + 0.03 * ((settings.a == "1") | (settings.b == "1"))
        return np.c_[1 - chance, chance]

    structure = hw.Structure({"y": ["h"], "h": ["a", "b"]})
    learner = hw.FrugalExp(structure, tolerance=0.01, random_state=0).fit(system)
    assert_allclose(learner.predict_proba(rows := every(structure)), system(rows), atol=1e-9)


def test_a_node_that_was_given_no_states_grows():
    structure = hw.Structure.from_network(hw.Structure(SMALL))
    learner = hw.FrugalExp(structure, random_state=0).fit(switch, rows := every(structure))
    assert learner.predict(rows).tolist() == switch(rows).tolist()
    assert (learner.report_.n_states, learner.report_.suspects) == ({"h": 4}, ["h"])


@pytest.mark.parametrize("kind", [hw.FrugalExp, hw.ControlExp])
def test_a_model_that_contradicts_its_answers_is_refused_and_they_are_kept(kind):
    structure = hw.Structure(SMALL, {"h": 2})
    learner = kind(structure)
    with pytest.raises(hw.InputError, match="off by up to"):
        learner.fit(switch, every(structure))
    assert len(learner.log_) == 8
    with pytest.raises(ValueError, match="not fitted"):
        learner.predict(every(structure))


def test_the_end_of_a_budget_that_nobody_set_is_a_refusal(monkeypatch):
    monkeypatch.setattr("hiddenwood.causal.exact.unwired.default_budget", lambda _: 16)
    learner = hw.WiringLearner(dict.fromkeys("abcdy", (0, 1, 2)), "y", random_state=0)
    with pytest.raises(hw.InputError, match="Pass max_experiments"):
        learner.fit(lambda settings: settings.sum(axis=1) % 3)


def test_a_hidden_node_cannot_be_set_but_may_be_among_the_examples():
    structure = hw.Structure(SMALL)
    with pytest.warns(hw.HiddenwoodWarning, match="'h'"):
        learner = hw.FrugalExp(structure).fit(
            lambda s: s.min(axis=1), every(structure).assign(h="1")
        )
    for ask in (learner.predict_proba, hw.DoOracle(learner.network_, "y")):
        with pytest.raises(hw.InputError, match=r"'h'.*only inputs can be set"):
            ask({"a": 0, "b": 0, "c": 1, "h": 1})


@pytest.mark.parametrize("marker", sweeps.sweep([1e12, 1e10, 1e15, -1e30], 0, 2))
def test_a_marker_that_would_erase_the_usual_answers_is_refused(marker):
    states = {"a": [1, 2, 5], "b": [1, 3, 4], "c": [0, 1], "y": float}
    learner = hw.WiringLearner(states, "y", random_state=0)
    rows = every(learner.structure)

    def cost(s):
        return np.where((s.c == 1) & (s.a == 5), marker, s.a * s.b * 1.1 + s.c)

    with pytest.raises(hw.InputError, match="dwarf"):
        learner.fit(cost, rows)


@pytest.mark.parametrize("decimals", sweeps.sweep([6, 4]))
def test_visible_rounding_needs_no_tolerance(decimals):
    system = sensitive_tree(8, np.random.default_rng(0))
    learner = hw.FrugalExp(system.structure, random_state=0)
    learner.fit(lambda settings: system.oracle(settings).round(decimals))
    report, rows = learner.report_, every(system.structure)
    assert (report.tolerance, report.suspects) == (pytest.approx(10.0**-decimals), [])
    assert_allclose(learner.predict_proba(rows), system.oracle(rows), atol=30 * 10.0**-decimals)


def test_short_exact_numbers_are_not_taken_for_rounded_ones():
    states = {"a": [1000, 4000], "b": [0, 1], "c": [1, 2], "y": float}
    learner = hw.FrugalExp(structure := hw.Structure(SMALL, states), random_state=0)
    learner.fit(lambda s: (s.a + s.b) * s.c)
    rows = every(structure)
    assert_allclose(learner.predict(rows), (rows.a + rows.b) * rows.c, atol=1e-6)


@pytest.mark.parametrize("n_parents", [7, 8])
def test_one_odd_row_in_a_table_of_up_to_256_is_found(n_parents):
    structure = hw.Structure({"y": [f"x{place}" for place in range(n_parents)]})
    chances = np.ones(2**n_parents)
    chances[[0, 0b1011010]] = 0, 0.7

    def system(settings):
        own = chances[settings.to_numpy(int) @ 2 ** np.arange(n_parents)]
        return np.c_[1 - own, own]

    learner = hw.FrugalExp(structure, random_state=0).fit(system)
    assert_allclose(learner.predict_proba(rows := every(structure)), system(rows), atol=1e-12)


@pytest.mark.parametrize(
    ("parts", "hidden", "is_reversed"),
    [
        (["small", "medium", "large"], ["bad", "fair", "excellent"], False),
        (["low", "medium", "high"], ["bad", "fair", "good"], False),
        (["good", "worn", "bad"], ["failed", "degraded", "ok"], True),
    ],
)
def test_ordered_hidden_states_keep_their_names(parts, hidden, is_reversed):
    grades = ["poor", "middling", "fine"]
    states = {"a": parts, "b": parts, "c": grades, "h": hidden, "y": grades}

    def system(settings):
        weakest = np.minimum(settings.a.map(parts.index), settings.b.map(parts.index))
        return np.take(grades, np.minimum(weakest, settings.c.map(grades.index)))

    structure = hw.Structure(SMALL, states)
    learner = hw.FrugalExp(structure, random_state=0).fit(system, every(structure))
    weakest = np.minimum.outer(range(3), range(3))
    found = learner.network_.get_cpds("h").values.argmax(axis=0)
    assert found.tolist() == (2 - weakest if is_reversed else weakest).tolist()


def test_the_bound_on_wrong_settings_is_that_of_the_checks():
    few = hw.WiringLearner(dict.fromkeys("aby", (0, 1)), "y").fit(lambda s: s.a & s.b)
    assert few.report_.most_wrong == 0
    states = {f"x{i}": [0, 1, 2] for i in range(8)} | {"y": float}
    report = hw.WiringLearner(states, "y", random_state=0).fit(lambda s: s.sum(axis=1)).report_
    assert (1 - report.most_wrong) ** report.n_fresh == pytest.approx(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 5, 8, 17])
def test_employ_is_found_at_every_setting(shared, seed):
    network = hw.read_network(shared / "trees" / "employ.bif")
    structure, oracle = hw.Structure.from_network(network, "Employ"), hw.DoOracle(network, "Employ")
    learner = hw.WiringLearner(structure, random_state=seed).fit(oracle)
    assert_allclose(learner.predict_proba(rows := every(structure)), oracle(rows), atol=1e-9)


@pytest.mark.parametrize("seed", sweeps.sweep(range(6), 0))
def test_an_outcome_that_lies_far_from_every_corner_is_found(seed):
    structure = hw.Structure(
        {"y": ["g", "h"], "g": ["a", "b", "c"], "h": ["d", "e"]}, dict.fromkeys("abcde", 5)
    )

    def system(settings):
        a, b, _, d, _ = settings[list("abcde")].to_numpy(int).T
        return (np.isin(a, (2, 3)) & np.isin(b, (2, 3)) & (d == 3)).astype(int)

    learner = hw.FrugalExp(structure, random_state=seed).fit(system)
    assert_allclose(learner.predict_proba(rows := every(structure))[:, 1], system(rows))


def test_a_caveat_of_learning_survives_the_networks_file(tmp_path):
    system = sensitive_tree(8, np.random.default_rng(0))
    with pytest.warns(hw.HiddenwoodWarning, match="max_experiments=5") as warned:
        learner = hw.FrugalExp(system.structure, max_experiments=5).fit(system.oracle)
    assert learner.caveats_ == [str(each.message) for each in warned]
    hw.write_network(learner.network_, tmp_path / "cut.xmlbif")
    caveats = hw.analyze(hw.read_network(tmp_path / "cut.xmlbif"), priors="uniform").caveats
    assert set(learner.caveats_) <= set(caveats)


def test_where_no_tables_match_the_function_an_analysis_answers_from_the_function(monkeypatch):
    monkeypatch.setattr(
        "hiddenwood.causal.exact.frugal.valid_tables", lambda net, *_: net.rounded()
    )
    system = sensitive_tree(8, np.random.default_rng(0))
    parents = {name: [] for name in system.structure.inputs[::-1]} | dict(system.structure.parents)
    with pytest.warns(hw.HiddenwoodWarning, match="No valid tables"):
        learner = hw.FrugalExp(hw.Structure(parents)).fit(system.oracle)
    analysis, rows = hw.analyze(learner, priors="uniform"), every(system.structure)
    truth = system.oracle(rows)[:, 1]
    assert analysis.probability == pytest.approx(truth.mean())
    assert analysis.value_at(analysis.best_setting()) == pytest.approx(truth.max())
    assert analysis.value_at(rows.iloc[37].to_dict()) == pytest.approx(truth[37])


def test_a_node_of_two_graded_states_runs_as_the_scales_around_it():
    grades = ["unacceptable", "acceptable", "excellent"]
    structure = hw.Structure(SMALL, dict.fromkeys("abcy", grades) | {"h": ["bad", "good"]})

    def system(settings):
        a, b, c = (settings[name].map(grades.index).to_numpy(int) for name in "abc")
        return np.take(grades, np.where(np.minimum(a, b) > 0, c, 0))

    table = hw.FrugalExp(structure).fit(system).network_.get_cpds("h").values
    assert (table[:, 0, 0].tolist(), table[:, 2, 2].tolist()) == ([1, 0], [0, 1])


def test_the_given_structure_stays_when_a_wiring_is_found():
    learner = hw.WiringLearner(dict.fromkeys("abcy", (0, 1)), "y").fit(lambda s: s.a & s.b)
    assert (learner.structure.inputs, learner.structure_.inputs) == (list("abc"), list("ab"))


@pytest.mark.parametrize("seed", sweeps.sweep(range(10), 0, 1))
def test_a_third_state_that_shows_at_one_setting_is_found_if_no_count_was_given(seed):
    structure = hw.Structure({"y": ["h", "c", "d"], "h": ["a", "b"]}, dict.fromkeys("abcd", 3))

    def system(settings):
        a, b, c, d = settings[list("abcd")].to_numpy(int).T
        level = (a + b) // 2
        return ((level >= 1) & (c == 2) & (d >= 1) | (level == 2) & (c == 1) & (d == 2)).astype(int)

    learner = hw.FrugalExp(structure, random_state=seed).fit(system)
    assert_allclose(learner.predict_proba(rows := every(structure))[:, 1], system(rows))


@pytest.mark.parametrize("is_numeric", [False, True])
def test_every_row_of_a_table_is_learned(is_numeric):
    states = dict.fromkeys("abcdef", (0, 1, 2)) | {"y": float if is_numeric else (0, 1)}
    structure = hw.Structure({"y": ["g", "h"], "g": list("abc"), "h": list("def")}, states)
    table = every(structure)
    table["y"] = (table.a * table.d > 0).astype(int)
    table.loc[394, "y"] ^= 1
    learner = hw.FrugalExp(structure).fit(hw.TableOracle(table, structure))
    assert_allclose(learner.predict(table.drop(columns="y")).astype(float), table.y, atol=1e-9)


def test_an_input_that_never_mattered_may_be_given_a_prior():
    learner = hw.WiringLearner(dict.fromkeys("abcy", (0, 1)), "y").fit(lambda s: s.a & s.b)
    priors = dict.fromkeys("abc", (0.9, 0.1))
    assert hw.analyze(learner, priors=priors).probability == pytest.approx(0.01)
