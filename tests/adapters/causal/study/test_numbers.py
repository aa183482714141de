"""Studies of measured numbers: what they record, predict, choose and hand out."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from pgmpy.inference import VariableElimination
from pyro import poutine
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from pyro.optim import Adam
from typer.testing import CliRunner

import hiddenwood as hw
from hiddenwood.causal.surface import fitting, sensitivity
from hiddenwood.causal.surface.process import closed_form
from hiddenwood_adapters import svi
from hiddenwood_adapters.causal.pyro_surface import by_pyro
from hiddenwood_adapters.causal.study import plan
from hiddenwood_experiments.cli.main import app
from tests.adapters.cli.running import refused, run
from tests.toolkit.causal.test_surface import KERNELS, MIXED, with_replicates

FIXTURES = Path(__file__).parents[3] / "fixtures"
OVEN = hw.Structure.unwired({"lid": ["on", "off"], "heat": hw.Range(-20, 80), "y": float}, "y")
WIRED = {"y": ["g", "h"], "g": ["a", "b"], "h": ["c", "d"]}


@pytest.fixture(autouse=True)
def few_evaluations(monkeypatch):
    monkeypatch.setattr(sensitivity, "_MOST", 512)
    monkeypatch.setattr(fitting, "_SEARCHES", 1)


def baked(settings):
    return 10 - ((settings.heat - 45) / 20) ** 2 + 3 * (settings.lid == "on")


def oven_settings(n_rows, rng):
    return pd.DataFrame(
        {"lid": rng.choice(["on", "off"], n_rows), "heat": rng.uniform(-20, 80, n_rows)}
    )


def product_of_sums(n_rows, rng):
    settings = pd.DataFrame(rng.integers(2, size=(n_rows, 4)), columns=[*"abcd"])
    return settings, (settings.a + 2 * settings.b) * (settings.c - settings.d)


class TestRecording:
    @pytest.mark.parametrize("cell", ["NaN", "inf", "-inf", "failed", "n/a", "1e999", "12 g"])
    @pytest.mark.parametrize("name", ["plate.csv", "plate.xlsx"])
    def test_what_is_no_number_is_refused_by_its_line(self, tmp_path, cell, name):
        study, sheet = hw.Study(OVEN), tmp_path / name
        plate = study.ask(4).reset_index()
        hw.write_table(plate.assign(y=[1.5, None, cell, 0]), sheet)
        with pytest.raises(hw.InputError, match=rf"{name}, line 4: the outcome .* no finite"):
            study.tell(sheet)
        assert study.n_trials == 0
        hw.write_table(plate.assign(y=[1.5, None, -2, 0]), sheet)
        told = study.tell(sheet)
        assert (told.new, told.blank, study.tell(sheet).known) == (3, 1, 3)
        np.testing.assert_array_equal(study.trials().y, [1.5, np.nan, -2, 0])

    def test_none_is_still_to_come_and_nan_is_refused(self):
        study = hw.Study(OVEN)
        plate = study.ask(3)
        with pytest.raises(hw.InputError, match="row 2: the outcome nan"):
            study.tell(plate, np.array([1, np.nan, 3]))
        assert study.tell(plate, [0, None, 3]).blank == 1
        assert study.tell(plate, {plate.index[1]: 7.5}).new == 1
        study.correct(plate.index[2], 0)
        assert study.trials().y.tolist() == [0, 7.5, 0]

    def test_decimal_commas_with_a_note_below(self, tmp_path):
        (tmp_path / "log.csv").write_text(
            "heat;lid;y\n-1;on;2,5\n40,25;off;1.234,5\n\nall fine;;\n"
        )
        study = hw.Study(OVEN)
        assert study.tell(tmp_path / "log.csv").notes == 1
        assert study.trials()[["heat", "y"]].to_numpy().tolist() == [[-1, 2.5], [40.25, 1234.5]]

    def test_commas_beside_our_own_points_are_not_taken_for_thousands(self, tmp_path):
        (tmp_path / "log.csv").write_text("heat;lid;y\n69.8;on;1,254\n40.5;off;2,125\n")
        with pytest.raises(hw.InputError, match=r"line 2: '1,254'.* ambiguous"):
            hw.Study(OVEN).tell(tmp_path / "log.csv")

    def test_a_decimal_comma_that_splits_a_cell_is_refused(self, tmp_path):
        (tmp_path / "log.csv").write_text("heat,lid,y\n1,on,2\n40,off,12,5\n")
        with pytest.raises(hw.InputError, match="line 3: 4 cells"):
            hw.Study(OVEN).tell(tmp_path / "log.csv")

    @pytest.mark.parametrize("name", ["all.csv", "all.xlsx", "all.parquet"])
    def test_an_export_is_known_when_it_is_told_again(self, tmp_path, name):
        study, rng = hw.Study(OVEN), np.random.default_rng(0)
        settings = oven_settings(9, rng)
        study.tell(settings, baked(settings))
        study.ask(2)
        study.write_trials(tmp_path / name)
        told = study.tell(tmp_path / name)
        assert (told.new, told.known, told.blank) == (0, 9, 2)
        np.testing.assert_allclose(study.trials().heat[:9], settings.heat, atol=1e-10)

    def test_values_outside_their_ranges_are_refused(self):
        study = hw.Study(hw.Structure.unwired({"x": hw.Range(0, 1), "y": hw.Range(0, 100)}, "y"))
        with pytest.raises(hw.InputError, match=r"row 2: 'x' cannot be 1\.5\. Its range is 0 to 1"):
            study.tell({"x": [1, 1.5]}, [3, 4])
        with pytest.raises(hw.InputError, match=r"row 1: the outcome 101\.0 is outside"):
            study.tell({"x": [1, 0]}, [101, 4])

    def test_a_study_cannot_outgrow_its_limit(self, monkeypatch):
        monkeypatch.setattr(plan, "MAX_POINTS", 3)
        study = hw.Study(OVEN)
        study.tell({"lid": ["on"] * 6, "heat": [1, 2, 3] * 2}, range(6))
        with pytest.raises(hw.InputError, match="4 different settings"):
            study.tell({"lid": ["on"], "heat": [4]}, [1])
        assert study.n_trials == 6

    def test_schema_version_4_opens(self, tmp_path):
        study = hw.Study.open(shutil.copy(FIXTURES / "study-v4.db", tmp_path))
        assert (study.structure, study.structure.is_wired, study.goal) == (OVEN, False, "min")
        assert study.exclusions == [{"lid": "on", "heat": hw.Range(70, 80)}]
        trials, status = study.trials(), study.status()
        assert (status.n_trials, status.n_pending, status.n_failed) == (10, 1, 1)
        np.testing.assert_allclose(trials.y[:10], baked(trials[:10]))


class TestPredictions:
    def test_intervals_cover_the_mean_and_new_outcomes(self):
        rng, study = np.random.default_rng(0), hw.Study(OVEN)
        old, new = oven_settings(150, rng), oven_settings(2000, rng)
        study.tell(old, baked(old) + rng.normal(0, 0.5, 150))
        truth = baked(new)
        assert np.sqrt(((study.predict(new) - truth) ** 2).mean()) < 0.15
        low, high = study.predict_interval(new)
        assert ((low <= truth) & (truth <= high)).mean() > 0.8
        assert (high - low).mean() < 0.5
        low, high = study.predict_interval(new, of="outcome", level=0.8)
        outcomes = truth + rng.normal(0, 0.5, 2000)
        assert ((low <= outcomes) & (outcomes <= high)).mean() == pytest.approx(0.8, abs=0.07)
        status = pickle.loads(pickle.dumps(study)).status(wanted_error=0.1)
        assert (status.error, status.noise) == pytest.approx((0.5, 0.5), abs=0.08)
        assert status.trials_needed is None

    @pytest.mark.parametrize("outcomes", [[3.0], [1, 2, 4], [0.0] * 8])
    def test_too_little_bounds_nothing(self, outcomes):
        study = hw.Study(OVEN, goal="max")
        study.tell(plate := study.ask(len(outcomes)), outcomes)
        assert study.predict(plate).mean() == pytest.approx(np.mean(outcomes), abs=0.3)
        low, high = study.predict_interval(plate)
        assert np.isinf([*low, *high]).all()
        assert np.isnan(study.status().error)
        assert len(study.ask(3).drop_duplicates()) == 3

    @pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-12), (5, -1e15)])
    def test_the_outcomes_unit_does_not_matter(self, shift, scale):
        rng = np.random.default_rng(1)
        settings = oven_settings(20, rng)
        outcomes, found = baked(settings) + rng.normal(0, 0.3, 20), []
        for values in outcomes, shift + scale * outcomes:
            found.append(hw.Study(OVEN))
            found[-1].tell(settings, values)
        plain, changed = (study.predict(settings) for study in found)
        np.testing.assert_allclose((changed - shift) / scale, plain, atol=0.1)

    @pytest.mark.parametrize("seed", range(4))
    def test_a_sharp_step_without_noise_between_near_settings(self, seed):
        rng, study = np.random.default_rng(seed), hw.Study(OVEN)
        settings = oven_settings(30, rng)
        settings.loc[:14, "heat"] = 60 + 10.0 ** rng.uniform(-8, 0, 15) * rng.choice([-1, 1], 15)
        study.tell(settings, (settings.heat > 60).astype(float))
        assert study.predict({"lid": "on", "heat": 10}) < 0.6

    def test_a_slip_is_named_left_out_and_run_again(self):
        rng, study = np.random.default_rng(0), hw.Study(OVEN, goal="max")
        plate = study.ask(24)
        outcomes = baked(plate) + rng.normal(0, 0.2, 24)
        slip = outcomes.index[5]
        outcomes[slip] *= 10
        study.tell(plate, outcomes)
        assert study.status().suspects == {slip: outcomes[slip]}
        np.testing.assert_allclose(study.predict(plate), baked(plate), atol=0.5)
        assert study.predict_interval(plate.loc[[slip]], of="outcome")[1] > 30
        again = study.ask(3)[:1]
        assert again.to_numpy().tolist() == plate.loc[[slip]].to_numpy().tolist()
        study.tell(again, [outcomes[slip] + 0.1])
        assert not study.status().suspects
        assert study.predict(again) == pytest.approx(outcomes[slip], rel=0.1)

    def test_doses_over_many_orders_of_magnitude(self):
        def response(doses):
            return 100 / (1 + (1 / doses) ** 0.8)

        structure = hw.Structure.unwired({"dose": hw.Range(0.001, 1000), "y": float}, "y")
        study, doses = hw.Study(structure, goal="max"), np.geomspace(0.001, 1000, 50)
        plate = study.ask(20)
        study.tell(plate, response(plate.dose) + np.random.default_rng(0).normal(0, 1, 20))
        np.testing.assert_allclose(study.predict({"dose": doses}), response(doses), atol=5)
        network = hw.analyze(study.network())
        assert network.value_at({"dose": 1000}) == pytest.approx(100, abs=3)
        assert 1e-6 < study.status().network_error < 1

    def test_confounded_records_are_left_out(self):
        rng, study = np.random.default_rng(2), hw.Study(OVEN)
        records, trials = oven_settings(60, rng), oven_settings(30, rng)
        bias = 4 * (records.lid == "on")
        study.tell(records, baked(records) + bias + rng.normal(0, 0.3, 60), observed=True)
        assert np.isinf(study.predict_interval(trials)).all()
        study.tell(trials, baked(trials) + rng.normal(0, 0.3, 30))
        assert study.status().records_p_value < 0.05
        np.testing.assert_allclose(study.predict(records), baked(records), atol=0.7)

    def test_a_wiring_is_tested_and_a_wrong_one_costs_little(self):
        rng = np.random.default_rng(3)
        settings, truth = product_of_sums(80, rng)
        outcomes, found = truth + rng.normal(0, 0.2, 80), []
        for parents in WIRED, {"y": ["g", "h"], "g": ["a", "c"], "h": ["b", "d"]}:
            study = hw.Study(hw.Structure(parents, {"y": float}))
            study.tell(settings, outcomes)
            assert abs(study.predict(settings) - truth).mean() < 0.1
            found.append(study.status())
        right, wrong = found
        assert right.wiring_p_value > 0.05 < 0.5 < right.wiring_weight
        assert (wrong.wiring_p_value < 0.001, wrong.wiring_weight) == (True, 0)
        assert wrong.network_error > 5 * right.network_error

    def test_a_wiring_is_found_and_its_network_gives_the_predictions(self):
        rng = np.random.default_rng(4)
        settings, truth = product_of_sums(80, rng)
        structure = hw.Structure.unwired({**{n: [0, 1] for n in "abcd"}, "y": float}, "y")
        study = hw.Study(structure)
        study.tell(settings, truth + rng.normal(0, 0.2, 80))
        found, network = study.structure_, study.network()
        assert sorted(sorted(found.parents[name]) for name in found.hidden) == [[*"ab"], [*"cd"]]
        assert set(network.nodes) == set(found.nodes)
        inference, distances = VariableElimination(network), []
        for setting in settings.drop_duplicates().to_dict("records"):
            chances = inference.query(["y"], setting, show_progress=False)
            ends = [float(name.partition("_")[2]) for name in chances.state_names["y"]]
            distances.append(chances.values @ ends - study.predict(setting)[0])
        distance = np.sqrt(np.mean(np.square(distances)))
        assert 0.1 > distance == pytest.approx(study.status().network_error, rel=0.1)

    def test_states_without_a_wiring(self):
        rng = np.random.default_rng(5)
        settings = oven_settings(40, rng)
        logits = np.column_stack([settings.heat / 25, 2 * (settings.lid == "on"), np.ones(40)])
        truth = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        states = {"lid": ["on", "off"], "heat": hw.Range(-20, 80), "y": [*"abc"]}
        study = hw.Study(hw.Structure.unwired(states, "y"))
        study.tell(settings, rng.multinomial(30, truth))
        predicted, (low, high) = study.predict_proba(settings), study.predict_interval(settings)
        np.testing.assert_allclose(predicted.sum(axis=1), 1)
        error = abs(predicted - truth).sum(axis=1).mean() / 2
        assert error < 0.06
        assert ((low <= truth) & (truth <= high)).mean() > 0.8
        assert 0.7 < study.status().error / error < 2.5


class TestSearch:
    @pytest.mark.parametrize(("goal", "sign"), [("max", 1), ("min", -1)])
    def test_the_best_setting_that_can_be_run_is_found(self, goal, sign):
        rng, study = np.random.default_rng(1), hw.Study(OVEN, goal=goal)
        study.exclude({"lid": "on", "heat": hw.Range(35, None)})
        for size in 8, 4, 4:
            plate = study.ask(size)
            study.tell(plate, sign * baked(plate) + rng.normal(0, 0.05, size))
        trials = study.trials()
        assert not ((trials.lid == "on") & (trials.heat >= 35)).any()
        analysis = hw.analyze(study)
        best = analysis.best_setting()
        assert (best["lid"], best["heat"]) == ("on", pytest.approx(34, abs=1))
        low, high = analysis.interval(best, level=0.99)
        assert low < sign * baked(pd.Series(best)) < high < low + 1
        assert analysis.best_setting({"lid": "off"})["heat"] == pytest.approx(45, abs=5)
        assert analysis.mean == pytest.approx(sign * (11.5 - (100**2 / 12 + 15**2) / 400), abs=0.1)
        [pair] = analysis.interactions().itertuples()
        assert pair.low == 0 < 0.01 > pair.share
        shares = analysis.importance()
        assert shares.low.lid < 2.25 / (2.25 + 8.16) < shares.high.lid

    @pytest.mark.usefixtures("brief_sampling")
    @pytest.mark.parametrize("states", [{}, {"y": float, "a": hw.Range(0, 1)}])
    @pytest.mark.parametrize("goal", ["learn", "max"])
    def test_inputs_that_are_hard_to_change_keep_one_value(self, states, goal):
        study = hw.Study(hw.Structure(WIRED, states), goal=goal)
        study.exclude({"c": 0, "d": 0})
        plates = []
        for _ in range(3):
            plates.append(plate := study.ask(8, same=["a", "c"]))
            assert plate.nunique()[["a", "c"]].tolist() == [1, 1]
            study.tell(plate, plate.b.astype(int))
        asked = pd.concat(plates)
        assert asked.a.nunique() > 1
        assert not ((asked.c == "0") & (asked.d == "0")).any()

    @pytest.mark.usefixtures("brief_sampling")
    def test_the_goal_steers_a_study_of_states(self):
        study = hw.Study(hw.Structure({"y": ["a", "b"]}), goal="min")
        study.tell({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, [[50, 50], [95, 5], [40, 60], [9, 91]])
        assert study.ask(5).drop_duplicates().to_numpy().tolist() == [["0", "1"]]
        analysis = hw.analyze(study, priors="uniform")
        assert analysis.best_setting() == {"a": "0", "b": "1"}
        low, high = analysis.interval()
        assert 0.45 < low < 0.515 < high < 0.58
        with pytest.raises(hw.InputError, match="state="):
            hw.Study(hw.Structure({"y": ["a"]}, {"y": ["red", "blue"]}), goal="max")

    def test_settings_like_those_that_failed_are_avoided(self):
        study = hw.Study(OVEN, goal="max")
        plate = study.ask(24)
        works = plate.heat < 40
        study.tell(plate[works], plate.heat[works])
        assert study.fail(plate[~works]) == (~works).sum() == study.status().n_failed
        heats = study.ask(8).heat
        assert heats.max() < 50
        assert (heats < 41).sum() >= 6
        assert 25 < hw.analyze(study).best_setting()["heat"] < 50


class TestPyro:
    @pytest.mark.parametrize("kernel", KERNELS.values())
    def test_pyro_and_the_closed_form_have_one_posterior(self, kernel):
        _, _, data = with_replicates(0)
        known = kernel, *MIXED.coordinates(data.data.points), data
        hypers = np.random.default_rng(0).normal(-1, 1, (2, 7))
        (own, slopes), (theirs, their_slopes) = (
            zip(*map(objective(*known), hypers), strict=True)
            for objective in (closed_form, by_pyro)
        )
        assert np.diff(own) == pytest.approx(np.diff(theirs))
        np.testing.assert_allclose(slopes, their_slopes, rtol=1e-5, atol=1e-6)

    def test_a_users_own_inference_agrees_with_the_fit(self):
        rng = np.random.default_rng(0)
        settings, truth = product_of_sums(60, rng)
        study = hw.Study(hw.Structure(WIRED, {"y": float}))
        study.tell(settings, truth + rng.normal(0, 0.2, 60))
        tables = study.pyro_model()
        assert set(poutine.trace(tables).get_trace().stochastic_nodes) == set(tables.mode)
        for model in tables, tables.process:
            start = {site: value + 0.1 for site, value in model.mode.items()}
            with svi.isolated(), torch.random.fork_rng():
                guide = AutoDelta(model, init_loc_fn=init_to_value(values=start))
                inference = SVI(model, guide, Adam({"lr": 0.01}), Trace_ELBO())
                for _ in range(80):
                    inference.step()
                predicted = model.predict(guide.median(), settings)
            assert abs(predicted - study.predict(settings)).mean() < 0.08

    def test_the_learner_fits_what_a_study_does(self):
        rng = np.random.default_rng(0)
        settings = oven_settings(12, rng).set_axis(range(100, 112))
        outcomes, study = baked(settings) + rng.normal(0, 0.3, 12), hw.Study(OVEN)
        study.tell(settings, outcomes)
        learner = hw.LatentLearner(OVEN).fit(settings, outcomes[::-1])
        assert isinstance(learner, hw.LatentLearner)
        np.testing.assert_allclose(learner.predict(settings), study.predict(settings), atol=0.05)
        with pytest.raises(hw.InputError, match="row 3: there is no outcome"):
            learner.fit(settings[:3], [1, 2, None])


def test_a_summary_claims_nothing_that_three_trials_cannot_show():
    study = hw.Study(hw.Structure.unwired({"a": 2, "b": 2, "y": float}, "y"), goal="max")
    study.tell({"a": [0, 1, 1], "b": [0, 0, 1]}, [1.0, 5.0, 4.0])
    summary = hw.analyze(study).summary()
    assert summary.endswith("the trials do not bound it yet. No input is known to matter yet.")


def test_a_search_through_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("oven.yaml").write_text(
        "target: y\nstates:\n  lid: on, off\n  heat: -20 to 80\n  y: float\n"
    )
    run("study new oven.yaml lab.db --goal max")
    run("study exclude lab.db heat=70..80")
    for options in "-n 10", "-n 4 --same lid":
        assert run(f"study ask lab.db {options} -o plate.csv")["with"] == "numbers"
        plate = pd.read_csv("plate.csv")
        plate.assign(y=baked(plate)).to_csv("plate.csv", index=False)
        run("study tell lab.db plate.csv")
    assert "no finite number" in refused(f"study correct lab.db {plate.trial[0]} broken")
    assert run("study status lab.db")["error"] < 0.5
    facts = run("analyze lab.db")
    assert facts["best_setting"] == {"lid": "on", "heat": pytest.approx(45, abs=2)}
    assert facts["interval_at_best"] == pytest.approx([13, 13], abs=0.2)
    run("study report lab.db")
    for heading in "The best setting", "Progress", "Interactions", "Predicted against measured":
        assert heading in Path("study.html").read_text()
    run("study export lab.db -o oven.bif")
    assert hw.analyze(hw.read_network("oven.bif")).best_setting()["lid"] == "on"


@pytest.mark.slow
def test_learn_takes_an_incomplete_table_of_measurements(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    settings = oven_settings(30, rng)
    table = pd.concat([settings] * 2).assign(y=lambda rows: baked(rows) + rng.normal(0, 0.3, 60))
    table.to_csv("runs.csv", index=False)
    command = "learn --table runs.csv --target y -o oven.bif --structure oven.yaml --json"
    facts = json.loads(CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout)
    assert facts["noise"] == pytest.approx(0.3, abs=0.1)
    assert [row["input"] for row in facts["importance"]] == ["heat", "lid"]
    assert "heat" in hw.read_structure("oven.yaml").ranges
    assert hw.analyze(hw.read_network("oven.bif")).mean == pytest.approx(8.9, abs=0.3)


@pytest.mark.parametrize("column", ["A", "B"])
def test_a_percentage_in_a_workbook_is_a_share_or_is_refused(column, tmp_path):
    def told(high, number_format):
        book = openpyxl.Workbook()
        for row in ["x", "y"], [0.88, 0.88]:
            book.active.append(row)
        book.active[f"{column}2"].number_format = number_format
        book.save(tmp_path / "plate.xlsx")
        study = hw.Study(hw.Structure.unwired(dict.fromkeys("xy", hw.Range(0, high)), "y"))
        study.tell(tmp_path / "plate.xlsx")
        return study.trials()[["x", "y"]].to_numpy().tolist()

    assert told(1, "0%") == told(100, '0.00" %"') == [[0.88, 0.88]]
    with pytest.raises(hw.InputError, match=f"{column}2 shows 88%, but holds 0.88"):
        told(100, "0.0%")


def test_a_percentage_is_refused_among_plain_numbers_past_one(tmp_path):
    def told(other):
        book = openpyxl.Workbook()
        for row in ["x", "y"], [0, 0.88], [1, other]:
            book.active.append(row)
        book.active["B2"].number_format = "0%"
        book.save(tmp_path / "plate.xlsx")
        study = hw.Study(hw.Structure.unwired({"x": 2, "y": float}, "y"))
        study.tell(tmp_path / "plate.xlsx")
        return study.trials().y.tolist()

    assert told(0.85) == [0.88, 0.85]
    with pytest.raises(hw.InputError, match="B2 shows 88%"):
        told(85)
