from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.readwrite import BIFReader

import hiddenwood as hw
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood_experiments.causal.families import (
    System,
    multi_state_tree,
    network_system,
    paper_tree,
    sensitive_tree,
)
from tests import sweeps
from tests.references import pgmpy_do


def drawn(system, n_rows, seed=0):
    return system.frame(system.draw(n_rows, np.random.default_rng(seed)))


@given(st.integers(0, 10**6))
def test_control_exp_is_exact_on_paper_trees_and_repeats_only_to_check(seed):
    system, asked = paper_tree(16, np.random.default_rng(seed)), []

    def oracle(settings):
        asked.append(settings)
        return system.oracle(settings)

    examples, test = drawn(system, 40), drawn(system, 500, seed=1)
    learner = hw.ControlExp(system.structure).fit(oracle, examples)
    assert np.abs(learner.predict_proba(test) - system.oracle(test)).max() < 1e-9
    is_repeat = pd.concat(asked).duplicated()
    assert is_repeat.sum() in (8, 16)
    assert (~is_repeat).sum() == len(learner.log_) == learner.n_experiments_ + 40


@pytest.mark.parametrize("natural", sweeps.sweep([False, True], 1))
def test_control_exp_learns_gasifier_and_pgmpy_reads_the_result(shared, tmp_path, natural):
    network = hw.read_network(shared / "trees" / "gasifier.bif")
    system = network_system(network, "GasifierFailure")
    system = system if natural else replace(system, usual=None)
    learner = hw.ControlExp(network, target="GasifierFailure").fit(
        system.oracle, drawn(system, 100)
    )
    test = drawn(system, 1000, seed=1)
    assert np.abs(learner.predict_proba(test) - system.oracle(test)).mean() < 1e-6
    hw.write_network(learner.network_, tmp_path / "out.bif")
    theirs = pgmpy_do(BIFReader(tmp_path / "out.bif").get_model(), "GasifierFailure", test[:5])
    np.testing.assert_allclose(theirs, learner.predict_proba(test[:5]), atol=1e-12)


def test_control_exp_reports_what_it_cannot_learn():
    structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    examples = {"a": [0, 1, 1], "b": [0, 1, 0], "c": [0, 1, 0]}
    with pytest.warns(hw.HiddenwoodWarning, match="'h'"):
        assert hw.ControlExp(structure).fit(lambda s: s.c, examples).indistinguishable_ == ["h"]
    with pytest.raises(hw.InputError, match="got none"):
        hw.ControlExp(structure).fit(lambda s: s.c)
    with pytest.raises(hw.InputError, match=r"Boolean.*'a'"):
        hw.ControlExp(hw.Structure({"y": ["a"]}, {"a": 3})).fit(lambda s: s.a)


@pytest.mark.parametrize("kind", sweeps.sweep([hw.ControlExp, hw.FrugalExp]))
def test_a_chain_of_2000_nodes_hits_no_recursion_limit(kind):
    structure = hw.Structure({f"n{i + 1}": [f"n{i}"] for i in range(1999)})
    table = np.array([[0.9999, 0.0001], [0.0002, 0.9998]])
    network = System.of(structure, BayesNet.of(structure.wiring, [table] * 1999)).network
    oracle, both = hw.DoOracle(hw.normalize(network, "n1999"), "n1999"), {"n0": [0, 1]}
    learned = kind(structure).fit(oracle, both).predict_proba(both)
    np.testing.assert_allclose(learned, np.linalg.matrix_power(table, 1999))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda answers: 1 / 0, "ZeroDivisionError"),
        (lambda answers: answers[1:], "shape"),
        (lambda answers: None, "shape"),
        (lambda answers: answers * np.nan, "NaN"),
        (lambda answers: answers / 2, "sum to 1"),
        (lambda answers: ["maybe"] * len(answers), "'maybe'"),
    ],
)
@pytest.mark.parametrize("kind", [hw.ControlExp, hw.FrugalExp])
def test_a_failing_oracle_loses_no_answer(kind, spoil, words):
    system, calls = sensitive_tree(8, np.random.default_rng(0)), []

    def flaky(settings):
        calls.append(settings)
        return spoil(system.oracle(settings)) if len(calls) == 3 else system.oracle(settings)

    examples = drawn(system, 20)
    with pytest.raises(hw.OracleError, match=words) as caught:
        kind(system.structure).fit(flaky, examples)
    assert len(caught.value.log) == len(calls[0]) + len(calls[1])
    learner = kind(system.structure).fit(flaky, examples, known=caught.value.log)
    # The fourth call checks the known answers, and the last one checks them all.
    assert (len(calls[3]), len(calls[-1])) == (8, 8)
    assert not pd.concat(calls[:2] + calls[4:-1]).duplicated().any()
    np.testing.assert_allclose(learner.predict_proba(examples), system.oracle(examples), atol=1e-9)


def test_the_good_rows_of_a_bad_batch_are_kept():
    with pytest.raises(hw.OracleError) as caught:
        hw.ControlExp(hw.Structure({"y": ["a"]})).fit(lambda _: [[1, 0], [2, 0]], {"a": [0, 1]})
    assert caught.value.log.a.tolist() == ["0"]


def test_a_null_input_is_averaged_over_under_its_prior():
    system = sensitive_tree(4, np.random.default_rng(0))
    examples = drawn(system, 30)
    on, row = 0.2, examples[:1]
    structure = hw.Structure(system.structure.parents, priors={"x0": {"1": on}})
    learner = hw.FrugalExp(structure).fit(system.oracle, examples)
    wanted = on * system.oracle(row.assign(x0=1)) + (1 - on) * system.oracle(row.assign(x0=0))
    np.testing.assert_allclose(learner.predict_proba(row.assign(x0=None)), wanted)


@pytest.mark.parametrize("method", ["em", "svi"])
@pytest.mark.parametrize("as_states", sweeps.sweep([False, True], 1))
def test_the_latent_learner_fits_a_multi_state_tree(method, as_states):
    rng = np.random.default_rng(3)
    system = multi_state_tree(4, rng)
    settings, test = drawn(system, 8000), drawn(system, 300, seed=1)
    outcomes = system.oracle(settings)
    outcomes = rng.multinomial(1, outcomes).argmax(axis=1) if as_states else outcomes
    learner = hw.LatentLearner(system.structure, method=method, random_state=0).fit(
        settings, outcomes
    )
    assert np.abs(learner.predict_proba(test) - system.oracle(test)).mean() < (
        0.03 if as_states else 0.005
    )
    np.testing.assert_allclose(
        pgmpy_do(learner.network_, "y", test[:3]), learner.predict_proba(test[:3])
    )


@pytest.mark.parametrize("method", sweeps.sweep(["em", "svi"]))
def test_the_latent_learner_takes_256_inputs(method):
    system = sensitive_tree(256, np.random.default_rng(0))
    settings = drawn(system, 100)
    scores = [
        hw.LatentLearner(
            system.structure, method=method, n_restarts=2, max_iter=steps, random_state=0
        )
        .fit(settings, system.oracle(settings))
        .log_likelihood_
        for steps in (1, 15)
    ]
    assert scores[0] < scores[1] < 0


@pytest.mark.parametrize("kind", ["FrugalExp", "ControlExp", "WiringLearner", "LatentLearner"])
def test_progress_shows_only_when_asked_for(kind, capsys):
    structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    examples = hw.draw_examples(structure, 40, random_state=0)

    def system(s):
        return ((s.a == "1") & (s.b == "1") | (s.c == "1")).astype(int)

    is_passive = kind == "LatentLearner"
    arguments = (examples, system(examples)) if is_passive else (system, examples)
    getattr(hw, kind)(structure).fit(*arguments)
    assert capsys.readouterr() == ("", "")
    getattr(hw, kind)(structure).fit(*arguments, progress=True)
    shown = capsys.readouterr()
    assert (shown.out, shown.err.splitlines()[-1]) == (
        "",
        "Fitting: 300 of 300" if is_passive else "Answers: 8",
    )
