"""Inputs that are numbers: thresholds, formulas, and networks of bands, against the programs."""

import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination

import hiddenwood as hw
from hiddenwood_experiments.causal import programs
from tests import sweeps

SHIPPING = {"kg": hw.Range(0, 30), "age": hw.Range(18, 90, step=1), "zone": ["a", "b"], "y": float}


def shipping(s):
    charge = 3 + 0.5 * np.maximum(s.kg - 2, 0) + 4 * (s.kg > 20)
    return charge * np.where(s.zone == "b", 1.5, 1) + 2 * (s.age < 25)


def learned(program, n_examples=0, *, seed=0, wired=False, **options):
    if wired:
        learner = hw.FrugalExp(hw.Structure(program.structure.parents, program.states), **options)
    else:
        learner = hw.WiringLearner(program.states, "y", random_state=seed, **options)
    return learner.fit(program.answer, program.draw(n_examples, np.random.default_rng(seed)))


def trial_settings(program, n_rows=20_000):
    rng = np.random.default_rng(1)
    beside = [program.beside_thresholds(3, rng)] if program.thresholds else []
    return pd.concat([program.draw(n_rows, rng), *beside], ignore_index=True)


def by_the_text(text, setting):
    """The value of a printed formula at one setting, by reading it as a person would."""

    def holds(condition):
        condition = re.sub(r"(\w+) is ((?:\w+(?:, | or ))*\w+)", in_list, condition)
        return eval(condition.replace(" = ", " == "), {}, dict(setting))

    def in_list(found):
        return f"str({found[1]}) in {re.split(', | or ', found[2])}"

    def value_of(rows):
        pairs = (re.split(r"\s{3,}", row.strip()) for row in rows)
        [value] = [value for condition, value in pairs if holds(condition)]
        return eval(value, {}, dict(setting))

    blocks = [block.split("\n") for block in text.split("\n\n")]
    rules = blocks.pop(0)[1:] if "first that applies" in text else []
    if blocks:
        line = " ".join(blocks[0]).partition(" = ")[2]
        line = re.sub(r"\((\S+) if ([^)]*)\)", lambda m: m[1] if holds(m[2]) else "0", line)
        for name, *rows in blocks[1:]:
            line = line.replace(name, f"({value_of(rows)})")
        setting = {**setting, "total": eval(line)}
    for outcome, condition in (row.split(maxsplit=1) for row in rules):
        if condition == "otherwise" or holds(condition.removeprefix("if ")):
            return outcome
    return setting["total"]


def check_text(learner, settings):
    text = hw.analyze(learner).formula()
    said = [by_the_text(text, setting) for setting in settings.to_dict("records")]
    predicted = learner.predict(settings).tolist()
    assert said == (pytest.approx(predicted, 1e-7) if learner.structure.is_numeric else predicted)


@pytest.fixture(scope="module")
def shipper():
    return hw.WiringLearner(SHIPPING, "y").fit(shipping)


@pytest.mark.parametrize("wired", [False, True])
def test_news2_comes_back_as_its_published_chart(wired):
    program = programs.news2()
    learner, settings = learned(program, wired=wired), trial_settings(program)
    assert learner.n_experiments_ <= 500
    assert learner.bands_ == program.thresholds
    assert (learner.predict(settings) == program.answer(settings)).all()
    assert learner.gates_ == {"y": "sum"}
    assert sum(cpd.values.size for cpd in learner.network_.cpds) < 500
    assert "    91 <= pulse <= 110    1\n" in hw.analyze(learner).formula()


@pytest.mark.parametrize("seed", sweeps.sweep(range(20), 2))
@pytest.mark.parametrize("kind", [programs.scorecard, programs.tariff])
def test_a_generated_number_is_exact_and_so_is_its_text(kind, seed):
    program = kind(np.random.default_rng(seed))
    learner, settings = learned(program, seed=seed), trial_settings(program, 5000)
    n_thresholds = sum(map(len, program.thresholds.values()))
    assert learner.n_experiments_ <= (1000 if kind is programs.tariff else 25 * n_thresholds + 100)
    np.testing.assert_allclose(learner.predict(settings), program.answer(settings), 0, 1e-6)
    check_text(learner, settings.tail(40))


@pytest.mark.parametrize("seed", sweeps.sweep(range(8), 1))
@pytest.mark.parametrize("kind", [programs.approval, programs.rule_engine])
@pytest.mark.filterwarnings("ignore:None of .* settings gave the outcome")
def test_a_generated_decision_is_nearly_always_right_and_its_file_keeps_it(kind, seed, tmp_path):
    program = kind(np.random.default_rng(seed))
    learner, settings = learned(program, 300, seed=seed), trial_settings(program)[:20_000]
    assert learner.n_experiments_ <= 3000
    lacks_an_outcome = len(set(program.answer(settings))) < len(learner.structure.states["y"])
    assert len(learner.caveats_) == lacks_an_outcome
    assert (learner.predict(settings) != program.answer(settings)).mean() <= 0.001
    if kind is programs.approval:
        assert learner.gates_["y"].startswith("sum against a cut-off")
    check_text(learner, settings.head(100))

    hw.write_network(learner.network_, tmp_path / "y.xmlbif")
    network, some = hw.read_network(tmp_path / "y.xmlbif"), settings.head(200)
    np.testing.assert_allclose(hw.DoOracle(network, "y")(some), learner.predict_proba(some))
    assert hw.analyze(network).formula() == hw.analyze(learner).formula()


def test_a_formula_in_a_file_is_dropped_once_the_tables_are_changed():
    states = {name: hw.Range(0, 9, step=1) for name in "abc"} | {"y": ["no", "yes"]}
    learner = hw.WiringLearner(states, "y")
    network = learner.fit(lambda s: np.where((s > 4).sum(axis=1) > 1, "yes", "no")).network_
    assert "total >= 2" in hw.analyze(network).formula()
    table = network.get_cpds("y").values
    table[:, 0, 0, 0] = table[::-1, 0, 0, 0].copy()
    assert "total >= 2" not in hw.analyze(network).formula()


def test_a_threshold_without_a_step_keeps_its_side():
    states = {"a": hw.Range(-5, 100), "b": hw.Range(0, 1), "y": float}

    def program(s):
        return (s.a > 37.25) + 2.0 * (s.a >= 0) + 4 * (s.b > 1 / 3)

    learner = hw.WiringLearner(states, "y").fit(program)
    near = [np.nextafter(at, side) for at in (0, 37.25) for side in (-np.inf, at, np.inf)]
    settings = pd.DataFrame({"a": near, "b": 1 / 3 + np.tile([-2e-9, 2e-9], 3)})
    assert learner.predict(settings).tolist() == program(settings).tolist()
    assert learner.bands_["a"] == [0, 37.25]
    assert abs(learner.bands_["b"][0] - 1 / 3) <= learner.report_.precision["b"]


def test_a_band_as_wide_as_the_report_says_is_not_missed():
    states = {"a": hw.Range(0, 1000), "b": hw.Range(0, 1), "y": float}
    plain = hw.WiringLearner(states, "y").fit(lambda s: (s.a > 900) + 1.0 * (s.b > 0.5))
    width = 1.01 * plain.report_.widest_missed["a"]
    for start in np.linspace(1, 850, 5):

        def program(s, start=start):
            return (s.a > 900) + 1.0 * (s.b > 0.5) + s.a.between(start, start + width)

        assert len(hw.WiringLearner(states, "y").fit(program).bands_["a"]) == 3


def test_even_stairs_do_not_pass_for_a_straight_line():
    learner = hw.WiringLearner({"kg": hw.Range(0, 20), "y": float}, "y")
    assert learner.fit(lambda s: np.ceil(s.kg)).bands_["kg"] == list(range(20))


def test_a_threshold_that_holds_in_one_case_only_is_found():
    program = programs.news2(both_scales=True)
    learner, settings = learned(program), trial_settings(program)
    assert (learner.predict(settings) == program.answer(settings)).all()
    assert "if scale is 2:" in hw.analyze(learner).formula()


def test_a_bonus_reads_as_a_rule_within_the_sum():
    states = {name: hw.Range(0, 100, step=1) for name in "abc"} | {"y": float}
    program = programs.Program(
        states, lambda s: s.a // 40 + 2 * (s.b > 30) + s.c // 60 + 5 * ((s.a > 50) & (s.b > 70))
    )
    learner = learned(program)
    assert "(5 if a > 50 and b > 70)" in hw.analyze(learner).formula()
    check_text(learner, trial_settings(program, 100))


def test_a_product_of_two_ramps_does_not_read_as_a_bonus():
    states = {"n": hw.Range(0, 10, step=1), "price": hw.Range(0, 9.5), "y": float}
    program = programs.Program(states, lambda s: s.n * s.price - 3)
    check_text(learned(program), trial_settings(program, 20))


def test_a_curve_is_followed_to_the_tolerance_or_the_report_says_how_closely():
    states = {"a": hw.Range(0, 10), "b": hw.Range(0, 9, step=1), "y": float}
    program = programs.Program(states, lambda s: np.sin(s.a) + 2 * (s.b > 4))
    settings = trial_settings(program, 2000)

    def error(learner):
        return np.abs(learner.predict(settings) - program.answer(settings)).max()

    assert error(learned(program, tolerance=1e-3)) <= 1e-3 * 3
    with pytest.warns(hw.HiddenwoodWarning, match="curved"):
        learner = learned(program, max_experiments=600)
    assert error(learner) <= 3 * learner.report_.tolerance < 0.01


def test_prices_in_whole_cents_are_right_to_about_a_cent():
    exact = programs.tariff(np.random.default_rng(3))
    learner = learned(replace(exact, answer=lambda s: exact.answer(s).round(2)))
    settings = trial_settings(exact, 2000)
    np.testing.assert_allclose(learner.predict(settings), exact.answer(settings), 0, 0.02)


def test_a_long_list_is_searched_and_its_equal_neighbours_merge():
    states = {"a": list(range(2000)), "b": [str(n) for n in range(50, 10, -1)], "y": float}
    program = programs.Program(states, lambda s: 2 * (s.a > 777) + 4.0 * (s.b == "23"))
    learner, settings = learned(program), trial_settings(program, 2000)
    assert learner.n_experiments_ < 200
    assert learner.network_.states["a"] == ["from_0_to_777", "from_778_to_1999"]
    assert (learner.predict(settings) == program.answer(settings)).all()
    assert hw.analyze(learner).mean == pytest.approx(2 * 1222 / 2000 + 4 / 40)


def test_a_given_wiring_is_kept_and_a_wrong_one_is_refused():
    states = {"a": hw.Range(0, 10), "b": hw.Range(0, 99, step=1), "c": hw.Range(1, 5), "h": 2}

    def program(s):
        return (((s.a > 4) & (s.b < 30)) | (s.c >= 4.5)).astype(int)

    learner = hw.FrugalExp(hw.Structure({"y": ["h", "c"], "h": ["a", "b"]}, states)).fit(program)
    lines = ["y is 1 if h is 1 or c >= 4.5; else 0", "h is 1 if a > 4 and b < 30; else 0"]
    assert hw.analyze(learner).formula().split("\n") == lines
    assert hw.analyze(learner).probability == pytest.approx(1 - (1 - 0.6 * 0.3) * 0.875)
    with pytest.raises(hw.InputError, match="contradict the wiring at 'h'"):
        hw.FrugalExp(hw.Structure({"y": ["h", "b"], "h": ["a", "c"]}, states)).fit(program)


@pytest.mark.parametrize("seed", sweeps.sweep(range(10), 1))
@pytest.mark.parametrize(
    ("outcome", "program"),
    [
        (2, lambda s: (s.kg / (1 + s.km) > 0.04).astype(int)),
        (float, lambda s: 0.2 * np.maximum(s.km - s.kg, 0)),
        (float, lambda s: np.maximum(5, 2 + 1.2 * s.kg + 0.02 * s.km)),
        (float, lambda s: np.maximum(5, 2 + 1.2 * s.kg + 0.02 * s.km).round(2)),
        (float, lambda s: np.maximum(8, 0.02 * s.kg * s.km)),
        (float, lambda s: 2 * np.maximum(s.kg, s.km / 500)),
        (float, lambda s: 5.0 * (30 * s.kg + s.km < 100) + (s.kg > 15)),
    ],
)
def test_a_threshold_that_moves_with_another_input_is_soon_refused(outcome, program, seed):
    states = {"kg": hw.Range(0, 30), "km": hw.Range(0, 1000), "y": outcome}
    learner = hw.WiringLearner(states, "y", random_state=seed)
    with pytest.raises(hw.InputError, match=r"moves with another input.*ratio an input"):
        learner.fit(program)
    assert learner.n_experiments_ < 1000


def test_a_threshold_that_moves_with_a_small_count_is_found_for_each_count():
    states = {"n": hw.Range(1, 8, step=1), "price": hw.Range(1, 100), "y": float}
    program = programs.Program(states, lambda s: s.n * s.price + 4.99 * (s.n * s.price < 25))
    settings = trial_settings(program)
    np.testing.assert_allclose(learned(program).predict(settings), program.answer(settings))


def test_a_decision_with_few_cells_is_right_in_each_of_them():
    states = {"t": hw.Range(30, 43, step=0.1), "pulse": hw.Range(30, 200, step=1)}
    states |= {"rate": hw.Range(5, 60, step=1), "co2": hw.Range(10, 80)}
    states |= {"cells": hw.Range(0, 40), "young": hw.Range(0, 50), "y": ["no", "yes"]}

    def sirs(s):
        blood = (s.cells > 12) | (s.cells < 4) | (s.young > 10)
        signs = [(s.t > 38) | (s.t < 36), s.pulse > 90, (s.rate > 20) | (s.co2 < 32), blood]
        return np.where(np.sum(signs, axis=0) >= 2, "yes", "no")

    program = programs.Program(states, sirs)
    learner, settings = learned(program), trial_settings(program)
    assert (learner.predict(settings) == sirs(settings)).all()
    asked = pd.DataFrame(
        {n: np.digitize(learner.log_[n], own) for n, own in learner.bands_.items()}
    )
    assert (
        len(asked.drop_duplicates()) >= 140
    )  # of 144; a threshold itself may count to either side


@pytest.mark.parametrize("step", [3, 5])
def test_a_step_beside_a_curve_is_in_its_place_and_all_is_within_the_tolerance(step):
    states = {"x": hw.Range(0, 100), "a": hw.Range(0, 100, step=1), "y": float}
    program = programs.Program(
        states, lambda s: 10 * np.sqrt(s.x + 1) + 30 * (s.x > 33.3) + step * (s.a >= 65)
    )
    learner, settings = learned(program, seed=1, tolerance=0.01), trial_settings(program, 2000)
    truth = program.answer(settings)
    assert learner.bands_["a"] == [65]
    assert np.abs(learner.predict(settings) - truth).max() <= 0.01 * truth.max()


@pytest.mark.parametrize("seed", range(3))
def test_a_formula_from_whole_cents_has_the_programs_own_numbers(seed):
    states = {"t": hw.Range(-20, 40, step=0.5), "kg": hw.Range(0, 30), "far": 2, "y": float}

    def price(s):
        charge = 3 + 0.47 * np.maximum(s.kg - 2, 0) + 4 * (s.kg > 20)
        return charge * np.where(s.far == "1", 1.35, 1) + 2 * (s.t < -4.5)

    exact, rounded = (
        hw.analyze(learned(programs.Program(states, each), seed=seed)).formula()
        for each in (price, lambda s: price(s).round(2))
    )
    assert rounded == exact


@pytest.mark.parametrize("unit", [1, 100])
def test_rounded_prices_give_the_programs_rates_and_thresholds_in_any_unit(unit):
    states = {"kg": hw.Range(0, 200, step=0.5), "member": 2, "zone": [*"abc"], "y": float}

    def price(s):
        amount = 4.9 + s.kg * np.select([s.kg < 50, s.kg < 100], [1.29, 1.09], 0.95)
        return (
            amount * np.where(s.member == "1", 0.93, 1) * s.zone.map({"a": 1.07, "b": 1.19, "c": 1})
        )

    learner = learned(programs.Program(states, lambda s: unit * price(s).round(2)))
    settings = trial_settings(programs.Program(states, price), 500)
    np.testing.assert_allclose(learner.predict(settings), unit * price(settings), 1e-9)
    assert learner.bands_ == {"kg": [50, 100]}


def test_a_step_of_one_cent_is_kept():
    states = {"x": hw.Range(0, 100), "a": hw.Range(0, 100, step=1), "c": 2, "y": float}
    learner = hw.WiringLearner(states, "y", random_state=0)
    learner.fit(lambda s: (1.2345 * s.x + 0.01 * (s.a > 50) + 0.02 * (s.c == "1")).round(2))
    assert learner.bands_ == {"x": [], "a": [51]}
    prices = learner.predict({"x": [0, 0, 0], "a": [50, 51, 51], "c": ["0", "0", "1"]})
    assert prices.tolist() == pytest.approx([0, 0.01, 0.03])


@pytest.mark.parametrize(
    ("values", "mean"),
    [
        (hw.Range(0, 100), 0.5),
        (hw.Range(0, 100, step=2), 30 / 51),
        ([*range(20), 95, 100], 15 / 22),
    ],
)
def test_uniform_priors_count_values_alike_and_not_bands(values, mean, tmp_path):
    learner = hw.WiringLearner({"x": values, "y": float}, "y")
    hw.write_network(learner.fit(lambda s: np.maximum(s.x - 90, 0)).network_, tmp_path / "y.bif")
    for source in learner, hw.read_network(tmp_path / "y.bif"):
        assert hw.analyze(source, priors="uniform").mean == pytest.approx(mean)


def test_structural_importance_counts_values_alike_and_not_bands():
    learner = hw.WiringLearner({"a": hw.Range(0, 100), "h": ["no", "yes"], "y": ["no", "yes"]}, "y")
    learner.fit(lambda s: np.where((s.a > 90) & (s.h == "yes"), "yes", "no"))
    assert hw.analyze(learner, priors="uniform").probability == pytest.approx(0.05)
    assert hw.analyze(learner).importance().structural_birnbaum["h"] == pytest.approx(0.1)


def test_the_best_setting_keeps_a_fixed_number_in_a_band_or_on_a_ramp():
    states = {"x": hw.Range(0, 10), "a": hw.Range(0, 100, step=1), "y": float}
    analysis = hw.analyze(hw.WiringLearner(states, "y").fit(lambda s: (s.x - 3) * (s.a > 50)))
    assert analysis.best_setting({"a": 70}) == {"x": 10, "a": 70}
    assert analysis.best_setting({"x": 2.5}) == {"x": 2.5, "a": 0}
    assert analysis.best_setting({"x": 3.5}) == {"x": 3.5, "a": 51}
    for question in analysis.best_setting, analysis.value_at:
        with pytest.raises(hw.InputError, match=r"'x' cannot be 11\. Its range is 0 to 10"):
            question({"x": 11})


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net"])
def test_a_file_keeps_the_formula_of_a_number(suffix, tmp_path):
    states = {"n": hw.Range(0, 100, step=1), "price": hw.Range(0, 50), "m": 2, "y": float}
    learner = hw.WiringLearner(states, "y", random_state=0).fit(
        lambda s: (
            s.n * s.price * (1 - 0.1 * (s.n >= 50)) * (1 - 0.05 * (s.m == "1")) + 5 * (s.n < 10)
        )
    )
    hw.write_network(learner.network_, tmp_path / f"y.{suffix}")
    network = hw.read_network(tmp_path / f"y.{suffix}")
    assert hw.analyze(network).formula() == hw.analyze(learner).formula()


@pytest.mark.parametrize("budget", [0, 10, 70])
def test_a_budget_holds_and_the_work_goes_on_from_the_log(shipper, budget):
    with pytest.warns(hw.HiddenwoodWarning, match=f"max_experiments={budget}"):
        first = hw.WiringLearner(SHIPPING, "y", max_experiments=budget).fit(shipping)
    assert first.n_experiments_ <= budget
    assert first.report_.out_of_budget
    second = hw.WiringLearner(SHIPPING, "y").fit(shipping, known=first.log_)
    assert second.n_experiments_ <= shipper.n_experiments_ - 0.9 * budget
    assert second.bands_ == shipper.bands_ == {"kg": [2, 20], "age": [25]}


@pytest.mark.parametrize("budget", [5, 40])
def test_a_decision_that_is_cut_short_is_still_what_its_text_says(budget):
    states = {"a": hw.Range(0, 10), "b": hw.Range(0, 99, step=1), "y": ["no", "yes"]}
    program = programs.Program(states, lambda s: np.where((s.a > 4) | (s.b < 30), "yes", "no"))
    with pytest.warns(hw.HiddenwoodWarning, match="best model so far"):
        learner = learned(program, max_experiments=budget)
    check_text(learner, trial_settings(program, 50))


@pytest.mark.parametrize(("name", "value"), [("kg", 30.1), ("age", 20.5), ("kg", "heavy")])
def test_a_value_outside_its_range_is_refused(shipper, name, value):
    with pytest.raises(hw.InputError, match=f"'{name}' cannot be .*Its range is"):
        shipper.predict({"kg": 1, "age": 30, "zone": "a"} | {name: value})


def test_means_and_effects_count_all_values_of_a_range_alike(shipper):
    levels = [(np.arange(600) + 0.5) / 20, range(18, 91), ["a", "b"]]
    every = pd.MultiIndex.from_product(levels, names=["kg", "age", "zone"]).to_frame(index=False)
    values = shipping(every).to_numpy().reshape(600, 73, 2)
    analysis = hw.analyze(shipper)
    assert analysis.mean == pytest.approx(values.mean())
    effects = [values.var(axis=axis).mean() / values.var() for axis in range(3)]
    assert analysis.importance().total_effect[[*every]].tolist() == pytest.approx(effects, 1e-4)
    assert analysis.value_at({"kg": 10.025, "age": 30}) == pytest.approx(values[200, 12].mean())
    assert shipper.predict(analysis.best_setting()) == 33.5
    blank = shipper.predict({"kg": None, "age": 30, "zone": "b"})
    assert blank == pytest.approx(values[:, 12, 1].mean())
    chances = VariableElimination(shipper.network_).query(["y"], show_progress=False)
    ends = [float(name.partition("_")[2]) for name in chances.state_names["y"]]
    assert chances.values @ ends == pytest.approx(values.mean())


def test_a_file_keeps_the_bands_and_predicts_between_them(shipper, tmp_path):
    hw.write_network(shipper.network_, tmp_path / "y.bif")
    network = hw.read_network(tmp_path / "y.bif")
    settings = hw.draw_examples(shipper.structure, 50)
    hw.write_table(settings, tmp_path / "in.csv")
    hw.predict_file(network, tmp_path / "in.csv", tmp_path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction, shipping(settings))
    text = hw.analyze(network).formula()
    said = [by_the_text(text, setting) for setting in settings.to_dict("records")]
    assert said == pytest.approx(shipping(settings).tolist())


def test_a_program_gets_numbers_and_its_answers_are_kept(tmp_path):
    structure = hw.Structure.unwired({"a": hw.Range(-1, 1), "y": float}, "y")
    code = (
        "import sys; input(); print('a,y'); [print(f'{a[:-1]},{abs(float(a))}') for a in sys.stdin]"
    )
    counts = []
    for _ in range(2):
        oracle = hw.CommandOracle(
            [sys.executable, "-S", "-c", code], structure, answers=tmp_path / "a.csv"
        )
        learner = hw.WiringLearner(structure).fit(oracle, known=oracle.known)
        counts.append(learner.n_experiments_)
    assert counts[0] > 0 == counts[1]
    assert learner.predict({"a": [-0.3, 0.7]}).tolist() == pytest.approx([0.3, 0.7])


@pytest.mark.parametrize("has_cut_off", [False, True])
def test_a_long_sum_of_named_states_never_becomes_one_table(has_cut_off):
    points = np.random.default_rng(0).integers(0, 6, (10, 4))

    def total(s):
        summed = sum(own[s[f"x{n}"].astype(int)] for n, own in enumerate(points))
        return (summed > 25) * 1 if has_cut_off else summed

    states = {f"x{n}": 4 for n in range(10)} | {"y": 2 if has_cut_off else float}
    program = programs.Program(states, total)
    settings = trial_settings(program, 2000)
    for wired in False, True:
        learner = learned(program, wired=wired)
        assert learner.n_experiments_ < (1500 if has_cut_off else 400)
        np.testing.assert_allclose(learner.predict(settings).astype(float), total(settings))
        assert sum(cpd.values.size for cpd in learner.network_.cpds) < 20_000
        assert learner.gates_["y"].startswith("sum")
        assert "points(x9)" in hw.analyze(learner).formula()


def test_a_picture_has_a_plot_for_each_term(shipper, tmp_path):
    panels = {axes.get_title("left"): axes for axes in shipper.plot().axes}
    x, y = panels["amount(kg)"].lines[0].get_data()
    assert np.interp([1, 10, 25], x, y).tolist() == pytest.approx([3, 7, 18.5])
    assert {"points(age)", "factor(zone)"} < panels.keys()
    hw.analyze(shipper).save(tmp_path / "y.html")
    assert "age &lt; 25" in (tmp_path / "y.html").read_text()
