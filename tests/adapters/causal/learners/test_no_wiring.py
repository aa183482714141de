"""`WiringLearner` and numeric outcomes, against every setting of the system itself."""

import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood_experiments.causal.bench import exact
from hiddenwood_experiments.causal.bench.systems import generated
from hiddenwood_experiments.causal.families import multi_state_tree
from tests import sweeps
from tests.adapters.cli.running import run

seeds = st.integers(0, 2**32 - 1)
PRICES = {"qty": [1, 5, 20], "fee": [0, 7.5], "unit": [2.0, 3.5, 9], "tax": [1, 1.2], "y": float}


def price(s):
    return (s.qty * s.unit + s.fee) * s.tax


def every(states):
    inputs = {name: own for name, own in states.items() if name != "y"}
    return pd.DataFrame(product(*inputs.values()), columns=list(inputs))


def groups(structure):
    inputs, wiring = structure.inputs, structure.wiring
    return {" ".join(sorted(inputs[n] for n in wiring.below[node])) for node in wiring.hidden}


@sweeps.examples(2)
@given(seeds)
def test_a_sensitive_tree_comes_back_with_its_own_wiring(seed):
    row, *peers = exact.measure("", exact.Part.UNWIRED, generated("sensitive", 16), seed)
    assert (row["same_wiring"], row["error"] < 1e-9, row["experiments"] <= 192) == (1, True, True)
    assert min(peer["error"] for peer in peers) > 1e-3


@sweeps.examples(4)
@given(seeds)
def test_a_formula_is_exact_from_few_of_its_settings(seed):
    row, *_ = exact.measure("", exact.Part.UNWIRED, generated("formula", 8), seed)
    assert (row["largest_error"] < 1e-9, row["experiments"] <= 600) == (True, True)


@pytest.mark.parametrize("seed", range(2))
def test_a_tree_with_more_states_is_learned(seed):
    system = multi_state_tree(5, rng := np.random.default_rng(seed))
    learner = hw.WiringLearner(system.structure, random_state=seed).fit(system.oracle)
    test = system.frame(system.draw(300, rng))
    np.testing.assert_allclose(learner.predict_proba(test), system.oracle(test), atol=1e-7)


def test_a_rule_is_drawn_as_a_person_would():
    states = dict.fromkeys([*"gadbhcefi", "y"], (0, 1))

    def rule(s):
        return (s.a | s.b | s.c | s.d) & (s.e + s.f + s.g >= 2) & s.h

    rows = every(states)
    learner = hw.WiringLearner(states, "y", random_state=0).fit(
        rule, rows.sample(50, random_state=0)
    )
    assert (groups(learner.structure_), learner.report_.irrelevant_inputs) == (
        {"a b c d", "e f g"},
        ["i"],
    )
    assert sorted(hw.analyze(learner).gates()) == ["2-of-3", "AND", "OR"]
    assert learner.predict(rows.to_numpy()).tolist() == rule(rows).tolist()


def test_the_budget_holds_and_the_work_goes_on_from_the_log():
    states, asked = {f"x{i}": [0, 1, 2] for i in range(7)} | {"y": float}, []

    def oracle(s):
        asked.extend(map(tuple, s.to_numpy()))
        return (s.x0 + s.x3) * (s.x1 + 2 * s.x5 + 1) + np.exp(s.x2 - s.x6) * (s.x4 + 1)

    with pytest.warns(hw.HiddenwoodWarning, match="max_experiments=60.*fresh settings"):
        first = hw.WiringLearner(states, "y", max_experiments=60, random_state=0).fit(oracle)
    assert first.n_experiments_ == len(set(asked)) <= 60
    second = hw.WiringLearner(states, "y", random_state=0).fit(oracle, known=first.log_)
    assert first.n_experiments_ + second.n_experiments_ == len(set(asked)) < 500
    assert len(asked) - len(set(asked)) <= 4 * 8  # the settings that are asked again as a check
    np.testing.assert_allclose(second.predict(every(states)), oracle(every(states)), atol=1e-9)


@pytest.mark.parametrize(("n_inputs", "budget"), sweeps.sweep([(8, None), (16, 700)], 1))
@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_random_table_does_not_look_learned(n_inputs, budget, is_numeric):
    table = np.random.default_rng(0).random(2**n_inputs)
    table = table if is_numeric else (table < 0.5) * 1
    states = {f"x{i}": [0, 1] for i in range(n_inputs)} | {"y": float if is_numeric else 2}
    learner = hw.WiringLearner(states, "y", max_experiments=budget, random_state=0)
    with pytest.warns(hw.HiddenwoodWarning) as caught:
        learner.fit(lambda s: table[s.to_numpy() @ 2 ** np.arange(n_inputs)])
    assert any("no tree structure" in str(w.message) and "Study" in str(w.message) for w in caught)
    assert budget is None or learner.report_.error > 0.15


def test_rounded_numbers_work_with_a_tolerance():
    learner = hw.WiringLearner(PRICES, "y", tolerance=1e-6, random_state=0)
    learner.fit(lambda s: (price(s) / 7).round(5))
    assert groups(learner.structure_) == {"qty unit", "fee qty unit"}
    np.testing.assert_allclose(learner.predict(every(PRICES)), price(every(PRICES)) / 7, atol=1e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-1e-12, 0), (1e15, 0), (1, 1e7)])
def test_a_number_is_stored_analyzed_and_predicted_at_any_scale(tmp_path, scale, shift):
    wiring = {"y": ["net", "tax"], "net": ["goods", "fee"], "goods": ["qty", "unit"]}
    structure, rows = hw.Structure(wiring, PRICES), every(PRICES)
    truth, slack = scale * price(rows) + shift, 1e-6 * abs(scale)
    learner = hw.FrugalExp(structure, random_state=0).fit(lambda s: scale * price(s) + shift)
    np.testing.assert_allclose(learner.predict(rows), truth, atol=slack, rtol=0)
    hw.write_network(learner.network_, tmp_path / "price.xmlbif")
    analysis = hw.analyze(network := hw.read_network(tmp_path / "price.xmlbif"))
    assert analysis.mean == pytest.approx(truth.mean(), abs=slack, rel=0)
    within = truth.groupby([rows.qty, rows.fee, rows.unit]).var(ddof=0).mean()
    assert analysis.importance().total_effect["tax"] == pytest.approx(within / truth.var(ddof=0))
    assert analysis.gates().tolist() == ["product", "sum", "product"]
    assert learner.gates_ == {"y": "product", "net": "sum", "goods": "product"}
    for state, at in (("high", truth.argmax()), ("low", truth.argmin())):
        best = hw.analyze(network, state=state).best_setting()
        assert {name: float(own) for name, own in best.items()} == rows.iloc[at].to_dict()
    hw.write_table(rows, tmp_path / "rows.csv")
    hw.predict_file(network, tmp_path / "rows.csv", tmp_path / "out.csv")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv").prediction, truth, atol=slack, rtol=0
    )


def test_an_extreme_far_beyond_all_answers_is_not_cut_off():
    states = {f"x{i}": [1.0, 30.0] for i in range(10)} | {"y": float}
    chain = {f"h{i}": [f"x{i}", f"h{i + 1}" if i < 8 else "x9"] for i in range(1, 9)}
    learner = hw.FrugalExp(hw.Structure({"y": ["x0", "h1"], **chain}, states), random_state=0)
    learner.fit(lambda s: s.prod(axis=1))
    assert learner.predict([[30.0] * 10])[0] == pytest.approx(30.0**10)


def test_nan_names_its_setting_and_loses_no_answer():
    learner = hw.WiringLearner(PRICES, "y", random_state=0)
    with pytest.raises(hw.OracleError, match=r"'qty': 20.*nan is no finite number") as caught:
        learner.fit(lambda s: price(s).mask(s.qty == 20), every(PRICES))
    assert caught.value.log.y.tolist() == price(every(PRICES)[:24]).tolist()
    with pytest.raises(hw.InputError, match="ControlExp learns only states"):
        hw.ControlExp(hw.Structure({"y": ["a"]}, {"y": float}))


def test_a_program_and_a_table_give_numbers_and_the_wiring_is_a_file(tmp_path):
    program = (
        "import sys; rows = [map(float, line.split(',')) for line in list(sys.stdin)[1:]]\n"
        "for qty, fee, unit, tax in rows: print((qty * unit + fee) * tax)"
    )
    given = hw.Structure.unwired(PRICES, "y")
    command = hw.CommandOracle([sys.executable, "-c", program], given, answers=tmp_path / "a.csv")
    table = hw.TableOracle(every(PRICES).assign(y=price), "y")
    for structure, oracle in ((given, command), (table.structure, table)):
        found = hw.WiringLearner(structure, random_state=0).fit(oracle).structure_
        assert groups(found) == {"qty unit", "fee qty unit"}
    known = hw.CommandOracle("unused", given, answers=tmp_path / "a.csv").known
    assert known.y.tolist() == pytest.approx(price(known).tolist())
    for name, structure in (("found.yaml", found), ("given.json", given)):
        hw.write_structure(structure, tmp_path / name)
        back = hw.read_structure(tmp_path / name)
        assert (back.parents, back.is_numeric, back.is_wired) == (
            structure.parents,
            True,
            structure is found,
        )


def test_the_command_line_finds_a_wiring_from_a_table_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hw.write_table((rows := every(PRICES)).assign(y=price, id=range(len(rows))), "t.csv")
    facts = run(
        "learn --table t.csv --target y --inputs qty,fee,unit,tax -o p.xml --structure w.yaml"
    )
    assert (facts["method"], facts["largest_error"] < 1e-9) == ("WiringLearner", True)
    assert groups(hw.read_structure("w.yaml")) == {"qty unit", "fee qty unit"}
    assert run("analyze p.xml")["mean"] == pytest.approx(price(rows).mean())


@pytest.mark.parametrize("seed", sweeps.sweep(range(2)))
def test_a_cap_that_binds_rarely_is_found(seed):
    states = {f"x{i}": [0, 1, 2] for i in range(7)} | {"y": float}
    learner = hw.WiringLearner(states, "y", random_state=seed)
    learner.fit(lambda s: s.sum(axis=1).clip(upper=12))
    rows = every(states)
    np.testing.assert_allclose(learner.predict(rows), rows.sum(axis=1).clip(upper=12), atol=1e-8)


def test_a_cap_with_many_rare_states_is_warned_of():
    def capped(settings):
        return (settings * np.linspace(0.7, 1.9, 7)).sum(axis=1).clip(upper=15.3)

    states = {f"x{i}": [0, 1, 2] for i in range(7)} | {"y": float}
    with pytest.warns(hw.HiddenwoodWarning, match="caps or thresholds"):
        learner = hw.WiringLearner(states, "y", random_state=0).fit(capped)
    assert np.isclose(learner.predict(every(states)), capped(every(states))).mean() > 0.995
