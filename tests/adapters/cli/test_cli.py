import shutil
import subprocess
import sys
from importlib import resources
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from pgmpy.inference import VariableElimination
from typer.main import get_command
from typer.testing import CliRunner

import hiddenwood as hw
from hiddenwood_adapters import predicting
from hiddenwood_adapters.cli.output import report
from hiddenwood_experiments.cli.main import app
from tests import sweeps
from tests.adapters.cli.running import CELLAR, refused, run
from tests.references import FIXTURES, mixed_table, normal_table, pgmpy_do, with_gaps


def every_command(group, path=()):
    yield path
    for name, command in getattr(group, "commands", {}).items():
        yield from every_command(command, (*path, name))


@pytest.mark.parametrize("path", list(every_command(get_command(app))), ids=" ".join)
def test_every_command_has_help(path):
    assert "Usage" in CliRunner().invoke(app, [*path, "--help"]).stdout


def test_the_import_and_the_help_load_nothing_heavy():
    program = (
        "import sys; from hiddenwood_experiments.cli.main import app; "
        "app(['--help'], standalone_mode=False);"
        "sys.exit(bool({'torch', 'pgmpy', 'numba', 'sklearn', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


def test_the_demo_runs_both_jobs(tmp_path):
    result = run("demo -o out")
    assert result["hidden_causes"]["mean_error"] < 1e-9
    assert result["hidden_causes"]["gates"]["wet_ground"] == "2-of-3"
    assert result["hidden_causes"]["its_error"] < 1e-9
    assert next(iter(result["hidden_causes"]["share_that_mending_removes"])) == "burst_pipe"
    assert "16 + 0.5 * (kg - 20)" in result["tariff"]["formula"]
    assert result["missing_inputs"]["whether_it_reaches_200"]["fetch"] == "bmi"
    patient = result["missing_inputs"]["a_patient_without_bmi_and_s5"]
    assert patient["90% interval"][0] < patient["prediction"] < patient["90% interval"][1]
    assert {path.name for path in tmp_path.glob("out/*.png")} == {
        "hidden-causes.png",
        "missing-inputs.png",
        "tariff.png",
    }


@pytest.mark.parametrize("method", ["frugal", "control"])
def test_learn_writes_a_network_that_predicts_as_the_hidden_one(method):
    result = run(f"learn {CELLAR} --target flood -o out.xdsl --log log.csv --method {method}")
    log = hw.read_table("log.csv")
    assert result["largest_error"] < 1e-9
    assert (log.kind != "example").sum() == result["experiments"]
    learned, true = (hw.DoOracle(hw.read_network(path), "flood") for path in ("out.xdsl", CELLAR))
    np.testing.assert_allclose(learned(log), true(log), atol=1e-9)


def test_learn_from_a_complete_table(tmp_path):
    rows = [
        f"{a};{b};{c};{'wet' if (a == 'NA' and b) or c else 'dry'}"
        for a in ("EU", "NA")
        for b in (0, 1)
        for c in (0, 1)
    ]
    (tmp_path / "all.csv").write_text("\n".join(["a;b;c;y", *rows]))
    result = run("learn wiring.yaml --table all.csv --examples 2 --picture tree.svg")
    assert (result["largest_error"], result["gates"]) == (0, {"h": "AND", "y": "OR"})
    (tmp_path / "all.csv").write_text("\n".join(["a;b;c;y", *rows[1:]]))
    assert "not complete" in refused("learn wiring.yaml --table all.csv --examples 0")


@pytest.mark.parametrize(
    ("fault", "words", "kept"),
    sweeps.sweep(
        [("crash", "out of reagent", 2), ("hang", "time limit", 2), ("short", "wrote 2", 2)], 0, 2
    ),
)
def test_a_failing_program_that_names_its_settings_is_resumed(tmp_path, fault, words, kept):
    line = f"learn wiring.yaml -o out.bif --timeout 3 --command '{sys.executable} system.py"
    assert words in refused(f"{line} {fault}'")
    assert len((tmp_path / "out.bif.answers.csv").read_text().splitlines()[1:]) == kept
    assert run(f"{line}'")["gates"] == {"h": "AND", "y": "OR"}
    answers = (tmp_path / "out.bif.answers.csv").read_text().splitlines()
    assert len(answers) == len(set(answers))


def test_version_1_of_the_structure_and_answers_files_still_opens():
    """The answers cover every setting, so the program only confirms them."""
    answers = shutil.copy(FIXTURES / "answers-v1.csv", ".")
    command = f"--command '{sys.executable} system.py'"
    result = run(f"learn {FIXTURES / 'structure-v1.yaml'} {command} --answers {answers}")
    assert (result["experiments"], result["gates"]) == (0, {"h": "AND", "y": "OR"})


def test_a_command_gets_no_shell(tmp_path):
    assert "no answer" in refused(
        "learn wiring.yaml --command 'echo $(touch hacked); touch hacked'"
    )
    assert not (tmp_path / "hacked").exists()


def test_convert_normalize_and_inspect(tmp_path):
    assert run(f"convert {CELLAR} cellar.net")["nodes"] == 17
    assert run("normalize cellar.net -o normal.bif")["largest_change"] < 1e-12
    assert run("inspect normal.bif -o tree.png")["target"] == "flood"
    asia = resources.files("pgmpy") / "utils" / "example_models" / "asia.bif.gz"
    shared = {row["target"]: row["shared_cause"] for row in run(f"inspect {asia}")["targets"]}
    assert {node: cause for node, cause in shared.items() if cause} == {"dysp": "smoke"}
    assert "FrugalExp" in refused(f"learn {asia} --target dysp --method control")
    assert "FrugalExp" in refused(f"normalize {asia} --target dysp -o normal.net")
    assert "absent.bif" in refused("convert absent.bif out.bif")
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def booster():
    X, y = mixed_table(300)
    X = X.assign(kind=X.kind.replace("oak", "NA").astype("category")).rename(
        columns={"age": "<b>$a^$</b>"}
    )
    fitted = LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y > 2)
    fitted.booster_.save_model("model.txt")
    X.assign(tall=y > 2).to_csv("train.csv", index=False)
    return X, fitted


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_streams_keeps_ids_and_matches_python(booster, monkeypatch, suffix):
    X, fitted = booster
    rows = pd.concat([X[:50], with_gaps(X[50:], 0.3)]).assign(id=[f"{n:04}" for n in range(len(X))])
    rows.to_csv(
        "new.csv", index=False, sep=";", decimal=","
    ) if suffix == "csv" else rows.to_parquet("new.parquet")
    run("fit model.txt train.csv -o model.hw")
    monkeypatch.setattr(predicting, "_CELLS_A_CHUNK", 200)
    assert run(f"predict model.hw new.{suffix} -o out.{suffix} --interval 0.9")["rows"] == len(X)
    written = hw.read_table(f"out.{suffix}")
    assert written.id.tolist() == rows.id.tolist()
    np.testing.assert_array_equal(written["P(1)"], hw.load("model.hw").predict_proba(rows)[:, 1])
    np.testing.assert_allclose(written["P(1)"][:50], fitted.predict_proba(X[:50])[:, 1])


def test_explain_keeps_ids_and_matches_python(booster, tmp_path):
    rows = with_gaps(booster[0][:20], 0.3).assign(id=[f"{n:04}" for n in range(20)])
    rows.to_csv("new.csv", index=False)
    assert run("fit model.txt train.csv -o model.hw")["imported"]
    result = run("explain model.hw new.csv -o out.csv --picture row.svg --row 2")
    written, wanted = hw.read_table("out.csv"), hw.load("model.hw").explain(rows)
    assert written.id.tolist() == rows.id.tolist()
    np.testing.assert_allclose(written.iloc[:, 3:], wanted.values[..., 1], atol=1e-12)
    assert [each["column"] for each in result["importance"]] == list(wanted.importance().index)
    assert f"P(1) is {written['P(1)'][1]:.3f}" in (tmp_path / "row.svg").read_text()
    assert "20 rows" in refused("explain model.hw new.csv --picture row.svg --row 21")
    assert "row.gif" in refused("explain model.hw new.csv -o late.csv --picture row.gif")
    assert not (tmp_path / "late.csv").exists()


def test_fit_says_whether_the_sum_is_exact_and_can_be_told_to_keep_it_so():
    X = normal_table(600).assign(b=lambda own: own.a + 0.05 * own.b)
    X.to_csv("train.csv", index=False)
    LGBMRegressor(n_estimators=9, verbose=-1).fit(X, X.a).booster_.save_model("model.txt")
    assert not run("fit model.txt train.csv -o model.hw")["exact"]
    assert run("fit model.txt train.csv -o model.hw --density uncorrelated")["exact"]


def test_a_booster_that_is_not_imported_is_named_again_to_predict(booster):
    X = booster[0].select_dtypes("number")
    fitted = LGBMClassifier(n_estimators=3, linear_tree=True, verbose=-1).fit(X, X.iloc[:, 0] > 1)
    fitted.booster_.save_model("linear.txt")
    assert not run("fit linear.txt train.csv -o model.hw")["imported"]
    line = "predict model.hw train.csv -o out.csv"
    assert "--model" in refused(line)
    assert "another model" in refused(f"{line} --model model.txt")
    run(f"{line} --model linear.txt")
    np.testing.assert_allclose(hw.read_table("out.csv")["P(1)"], fitted.predict_proba(X)[:, 1])


@pytest.mark.usefixtures("brief_evaluation")
def test_evaluate_reports_on_the_users_model_and_names_stay_text(booster, tmp_path):
    header, *lines = (tmp_path / "train.csv").read_bytes().splitlines(True)
    (tmp_path / "few.csv").write_bytes(b"".join([header, *lines[:50]]))
    evaluate = "evaluate train.csv --target tall --model model.txt -o report.html"
    assert "--test" in refused(evaluate)
    assert "among X" in refused(f"{evaluate} --test few.csv")
    (tmp_path / "train.csv").write_bytes(b"".join([header, *lines[50:]]))
    result = run(f"{evaluate} --test few.csv")
    assert result["test_rows"] == 50
    errors = pd.DataFrame(result["errors"]).set_index("method")
    assert np.ptp(errors["0% missing"].drop("Retraining")) < 1e-12
    assert errors["70% missing"]["Expected"] < errors["70% missing"]["Default branches"]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;$a^$" in page
    assert "<b>" not in page
    assert "Did you mean 'tall'" in refused("evaluate train.csv --target tal")


@pytest.mark.parametrize("suffix", sweeps.sweep(["csv", "xlsx"], 1))
@pytest.mark.usefixtures("brief_sampling")
def test_a_study_runs_through_spreadsheets(tmp_path, suffix):
    run("study new wiring.yaml lab.db")
    assert "exists" in refused("study new wiring.yaml lab.db")
    run("study exclude lab.db b=0 c=1")
    run(f"study ask lab.db -n 40 -o plate.{suffix}")
    assert "Tell it first" in refused(f"study ask lab.db -n 5 -o plate.{suffix}")
    plate = hw.read_table(f"plate.{suffix}", states={"a": ["EU", "NA"]})
    assert plate.y.isna().all()
    plate["y"] = np.where(plate.a == "NA", "wet", "dry")
    getattr(plate, "to_csv" if suffix == "csv" else "to_excel")(f"plate.{suffix}", index=False)
    assert [run(f"study tell lab.db plate.{suffix}")["new"] for _ in range(2)] == [40, 0]

    for name in ("old.csv", "copy.csv"):
        plate.drop(columns="trial")[:7].to_csv(name, index=False)
    assert run("study tell lab.db old.csv --batch old")["n_trials"] == 47
    assert "identical" in refused("study tell lab.db copy.csv")
    assert run("study tell lab.db copy.csv --batch old")["n_trials"] == 47
    run(f"study correct lab.db {plate.trial[0]} ''")
    assert run("study status lab.db --error 0.01")["n_pending"] == 1
    run("study export lab.db -o all.csv")
    assert run("study tell lab.db all.csv")["new"] == 0
    run("study export lab.db -o fit.bif")
    assert hw.DoOracle(hw.read_network("fit.bif"), "y")({"a": "NA", "b": 1, "c": 0})[0, 1] > 0.8
    run("study report lab.db -o page.html")
    assert "After 46 trials" in (tmp_path / "page.html").read_text()


def assert_same_answers(source, written, target):
    """By pgmpy alone: the target's distribution, and that given each input."""
    networks = [hw.read_network(path) for path in (source, written)]
    inputs = hw.Structure.from_network(networks[0], target).inputs
    for evidence in ({}, *({name: networks[0].states[name][-1]} for name in inputs[:2])):
        wanted, found = (
            VariableElimination(each).query([target], evidence).values for each in networks
        )
        np.testing.assert_allclose(found, wanted, rtol=1e-2)


def test_a_fault_tree_is_learned_and_written_with_its_priors(shared):
    source = shared / "fault-trees" / "chinese.xml"
    result = run(f"learn {source} -o learned.opsa")
    assert (result["largest_error"], result["priors"]) == (0, ["given"])
    assert result["proved_within"] == "k-of-n gates"
    assert_same_answers(source, "learned.opsa", "r1")


@pytest.mark.parametrize("target", ["SAO2", pytest.param("BP", marks=pytest.mark.slow)])
def test_a_target_with_shared_causes_is_learned_in_its_own_wiring(target):
    source = resources.files("pgmpy") / "utils" / "example_models" / "alarm.bif.gz"
    result = run(f"learn {source} --target {target} -o learned.bif")
    assert result["largest_error"] < 1e-6
    assert result["network_error"] < 1e-2
    assert_same_answers(source, "learned.bif", target)


def test_a_network_that_open_psa_cannot_hold_is_not_lost(tmp_path):
    (tmp_path / "one.yaml").write_text("parents: {y: [a]}")
    (tmp_path / "all.csv").write_text("a,P(y=0),P(y=1)\n0,0.25,0.75\n1,1,0")
    assert "out.opsa.1.xmlbif" in refused("learn one.yaml --table all.csv -o out.opsa")
    assert hw.read_network("out.opsa.1.xmlbif").get_cpds("y").values[1, 0] == 0.75


def test_the_commands_open_with_their_verdict():
    def printed(line):
        return " ".join(
            CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout.split()
        )

    Path("t.xml").write_text(
        '<opsa-mef><define-fault-tree name="t"><define-gate name="y"><or><event name="a"/>'
        '<event name="b"/></or></define-gate><define-basic-event name="a"><float value="0.5"/>'
        '</define-basic-event><define-basic-event name="b"><float value="0.2"/>'
        "</define-basic-event></define-fault-tree></opsa-mef>"
    )
    assert printed("analyze t.xml").startswith(
        "P(y = True) is 0.6. The most critical input is a, which accounts for 67% of that. "
        "The likeliest of 2 minimal cut sets is {a}."
    )
    assert printed("learn t.xml --examples 0").startswith("FrugalExp learned y from 4 experiments.")
    run("study new t.xml lab.db")
    assert printed("study status lab.db").startswith("After 0 trials, it is too early")


def test_a_study_changes_its_goal_and_predicts_a_table():
    Path("s.yaml").write_text("target: y\nstates:\n  heat: 0 to 10\n  y: float\n")
    run("study new s.yaml lab.db")
    assert run("study goal lab.db min")["goal"] == hw.Study.open("lab.db").goal == "min"
    assert "goal must be" in refused("study goal lab.db best")
    hw.Study.open("lab.db").tell({"heat": [*range(11)]}, np.arange(11) * 2.0)
    Path("rows.csv").write_text("id,heat\na,2.5\nb,7.5\n")
    run("predict lab.db rows.csv -o out.csv --interval 0.9")
    out = pd.read_csv("out.csv")
    assert list(out) == ["id", "heat", "prediction", "prediction low", "prediction high"]
    assert pytest.approx(np.tile([5, 15], (3, 1)), abs=0.3) == out.iloc[:, 2:].to_numpy().T
    Path("rows.csv").write_text("id,heat\na,2.5\nb,11\n")
    assert "line 3" in refused("predict lab.db rows.csv -o out.csv")


def test_a_network_is_analyzed_and_predicts_a_table():
    network = hw.read_network(CELLAR)
    analysis = hw.analyze(network)
    inputs, target = analysis.structure.inputs, analysis.target
    held = {inputs[0]: network.states[inputs[0]][0]}
    facts = run(f"analyze {CELLAR} -o page.html --fixed {inputs[0]}={held[inputs[0]]}")
    assert facts["probability"] == analysis.probability
    assert facts["best_setting"] == analysis.best_setting(held)
    assert f"is {analysis.probability:.4g}." in Path("page.html").read_text("utf-8")

    rows = hw.draw_examples(network, 5, random_state=0)
    rows.reindex(range(6)).assign(id=list("abcdef")).to_csv("rows.csv", index=False)
    assert run(f"predict {CELLAR} rows.csv -o out.csv")["rows"] == 6
    out = pd.read_csv("out.csv")
    chances = out[[f"P({target}={state})" for state in network.states[target]]]
    assert list(out.columns[: len(inputs) + 2]) == [*rows.columns, "id", "prediction"]
    assert chances[:5].to_numpy() == pytest.approx(pgmpy_do(network, target, rows))
    assert out[f"P({target}={analysis.state})"][5] == pytest.approx(analysis.probability)
    assert "tree models" in refused(f"predict {CELLAR} rows.csv -o out.csv --interval 0.9")


def test_a_narrow_terminal_cuts_no_name_or_number(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "30")
    numbers = {name: [2.34e-6] for name in ("total effect", "birnbaum", "achievement worth")}
    report({"importance": pd.DataFrame({"input": ["cooling_pump_fails12"], **numbers})}, False)
    printed = capsys.readouterr().out
    assert printed.count("2.34e-06") == 3
    assert "cooling_pump_fails12" in printed


def test_every_command_on_networks_takes_a_model_in_several_files(tmp_path):
    events = "".join(f'<basic-event name="{name}"/>' for name in "ab")
    data = "".join(
        f'<define-basic-event name="{name}"><float value="0.5"/></define-basic-event>'
        for name in "ab"
    )
    gate = f'<define-gate name="top"><and>{events}</and></define-gate>'
    (tmp_path / "tree.xml").write_text(f"<opsa-mef>{gate}</opsa-mef>")
    (tmp_path / "data.xml").write_text(f"<opsa-mef><model-data>{data}</model-data></opsa-mef>")
    (tmp_path / "rows.csv").write_text("a,b\nTrue,\n")
    assert "If a second file defines it" in refused("inspect tree.xml")
    assert run("inspect tree.xml data.xml")["inputs"] == ["a", "b"]
    assert run("learn tree.xml data.xml")["gates"] == {"top": "AND"}
    assert run("normalize tree.xml data.xml -o normal.bif")["largest_change"] < 1e-12
    run("predict tree.xml data.xml rows.csv -o out.csv")
    assert hw.read_table("out.csv")["P(top=True)"].tolist() == [0.5]


@pytest.mark.parametrize("system", ["--target y", "halves.yaml"])
def test_a_table_is_learned_until_every_row_is_right(system, tmp_path):
    """One setting in 1,024 has another outcome, and experiments alone do not find it."""
    table = pd.DataFrame(product([0, 1], repeat=10), columns=list("abcdefghij"))
    table.assign(y=(table.index == 345) * 1).to_csv("all.csv", index=False)
    halves = "parents: {y: [u, v], u: [a, b, c, d, e], v: [f, g, h, i, j]}"
    (tmp_path / "halves.yaml").write_text(halves)
    assert run(f"learn {system} --table all.csv --examples 0")["largest_error"] < 1e-9
    assert (
        run(f"learn {system} --table all.csv --examples 0 --max-experiments 3")["experiments"] <= 3
    )
