"""An answer belongs to its setting: whatever a program skips, reorders or changes."""

import os
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from filelock import FileLock

import hiddenwood as hw
from hiddenwood.causal.exact.repeats import rows_to_repeat
from tests import sweeps
from tests.adapters.cli.running import refused, run

TWO = hw.Structure({"y": ["a", "b"]})
FOUR = pd.DataFrame(product([1, 0], repeat=2), columns=["a", "b"])
READ = "import sys\nhead, *rows = sys.stdin.read().split()\n"
COMMAND = [sys.executable, "-S", "program.py"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def program(body, structure=TWO, **options):
    Path("program.py").write_text(READ + body)
    return hw.CommandOracle(COMMAND, structure, answers="answers.csv", **options)


def kept():
    known = hw.CommandOracle("unused", TWO, answers="answers.csv").known
    return [] if known is None else known.astype(int).iloc[:, [0, 1, 3]].to_numpy().tolist()


@pytest.mark.parametrize("ending", ["sys.exit(1)", "", "print('oops')"])
def test_lines_that_may_be_shifted_are_kept_neither_on_disk_nor_in_memory(ending):
    oracle = program(f"for row in rows[1:]: print(row[0])\n{ending}")
    with pytest.raises(hw.OracleError, match="inputs beside its answer"):
        oracle(FOUR)
    assert kept() == []
    Path("program.py").write_text(READ + "for row in rows: print(row[0])")
    assert oracle(FOUR)[:, 1].tolist() == FOUR.a.tolist()


def test_lines_that_name_their_setting_may_come_in_any_order_and_spelling():
    oracle = program("print('b,y,a')\nfor r in sorted(rows): print(f'{r[2]}.0,{r[0]},{r[0]}')")
    assert oracle(FOUR)[:, 1].tolist() == FOUR.a.tolist()


@pytest.mark.parametrize(("header", "inputs"), [("A,B", "ab"), ("a,A", "aA")])
def test_a_header_may_name_the_inputs_in_another_case(header, inputs):
    body = f"print('{header},y')\nfor r in sorted(rows): print(r + ',' + r[0])"
    oracle = program(body, hw.Structure({"y": list(inputs)}))
    assert oracle(FOUR.set_axis(list(inputs), axis=1))[:, 1].tolist() == FOUR.a.tolist()


@pytest.mark.parametrize("ending", ["sys.exit(1)", ""])
def test_named_lines_of_a_failed_batch_are_kept(ending):
    with pytest.raises(hw.OracleError):
        program(f"print('a,b,y')\nfor r in rows[1:3]: print(r + ',' + r[0])\n{ending}")(FOUR)
    assert kept() == [[1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("print('a,y')\nfor r in sorted(rows): print(r[0] + ',' + r[0])", "other inputs"),
        ("print('a,b,y')\nfor r in rows: print('0,0,0')", "an earlier line"),
        ("print('a,b,y')\nfor r in rows: print('0,7,0')", "not asked"),
    ],
)
def test_lines_that_name_another_setting_are_refused(body, words):
    with pytest.raises(hw.OracleError, match=words):
        program(body)(FOUR)


@pytest.mark.parametrize(
    "form", [lambda t: t, lambda t: t.to_dict("records"), lambda t: pl.DataFrame(t.to_dict("list"))]
)
def test_a_functions_table_is_matched_by_the_inputs_in_it(form):
    def reordered(settings):
        return form(settings.assign(y=settings.a)[::-1].reset_index(drop=True))

    learner = hw.FrugalExp(TWO, random_state=0).fit(reordered)
    assert learner.predict(FOUR).astype(int).tolist() == FOUR.a.tolist()


def test_a_functions_table_that_names_other_settings_is_refused():
    with pytest.raises(hw.OracleError, match="each setting once"):
        hw.FrugalExp(TWO).fit(lambda settings: settings.assign(y=settings.a, a="0"))


def test_the_file_of_a_changed_program_is_refused_and_left_as_it_is():
    program("for r in rows: print(min(r[0], r[2]))")(FOUR[:3])
    before, changed = kept(), program("for r in rows: print(max(r[0], r[2]))")
    for _ in range(2):
        with pytest.raises(hw.OracleError, match=r"2 got another answer.*delete .*answers\.csv"):
            changed(FOUR)
    assert kept() == before


def test_the_command_line_does_not_advise_going_on_with_a_changed_program():
    Path("wiring.yaml").write_text("parents: {y: [a, b]}\n")
    line = f"learn wiring.yaml -o y.bif --command '{sys.executable} -S program.py'"
    program("for r in rows: print(min(r[0], r[2]))")
    assert run(line)["gates"] == {"y": "AND"}
    program("for r in rows: print(max(r[0], r[2]))")
    refusal = refused(line)
    assert "another answer" in refusal
    assert "same command" not in refusal


@pytest.mark.parametrize("kind", [hw.FrugalExp, hw.WiringLearner, hw.ControlExp])
def test_known_answers_of_another_system_are_refused(kind):
    with pytest.raises(hw.OracleError, match="leave out known=") as caught:
        kind(TWO).fit(lambda settings: settings.a, FOUR, known=FOUR.assign(y=FOUR.b))
    assert (caught.value.is_resumable, len(caught.value.log)) == (False, 4)


@pytest.mark.parametrize("kind", [hw.FrugalExp, hw.WiringLearner, hw.ControlExp])
def test_a_noisy_system_is_refused(kind):
    structure, rng = hw.Structure({"y": list("abcd")}), np.random.default_rng(0)
    with pytest.raises(hw.OracleError, match="use Study"):
        kind(structure).fit(lambda s: rng.integers(2, size=len(s)), dict.fromkeys("abcd", 0))


def test_a_noisy_system_is_refused_long_before_the_budget_ends():
    states, rng = {f"x{i}": 3 for i in range(12)} | {"y": float}, np.random.default_rng(0)
    learner = hw.WiringLearner(states, "y", random_state=0)
    with pytest.raises(hw.OracleError, match="another answer"):
        learner.fit(lambda settings: rng.random(len(settings)))
    assert learner.n_experiments_ < 1000


def test_a_noisy_program_is_asked_again_and_not_its_memory():
    structure = hw.Structure({"y": ["a", "b"]}, {"y": float})
    body = "import os\nfor r in rows: print(100 * int(r[0]) + os.getpid() % 1000 / 1e4)"
    with pytest.raises(hw.OracleError, match="tolerance"):
        hw.FrugalExp(structure).fit(program(body, structure))
    learner = hw.FrugalExp(structure, tolerance=1e-3).fit(program(body, structure, tolerance=1e-3))
    np.testing.assert_allclose(learner.predict(FOUR), 100 * FOUR.a, atol=0.2)


def test_the_rare_answer_is_among_those_asked_again():
    answers = np.eye(2)[(np.arange(500) == 123) * 1]
    rows = rows_to_repeat(answers).tolist()
    assert (123 in rows, len(set(rows))) == (True, 8)


def test_a_second_run_on_a_file_is_refused_and_takes_nothing_from_it():
    first, second = (program("for r in rows: print(r[0])") for _ in range(2))
    first(FOUR[:2])
    with pytest.raises(hw.InputError, match="another run"):
        second(FOUR)
    with FileLock(".answers.csv.lock"), pytest.raises(hw.InputError, match="another run"):
        kept()
    first(FOUR)
    assert kept() == FOUR.assign(y=FOUR.a).to_numpy().tolist()
    assert sorted(path.name for path in Path().iterdir()) == ["answers.csv", "program.py"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize(
    ("name", "has_handler"),
    sweeps.sweep([("SIGTERM", False), ("SIGHUP", False), ("SIGTERM", True), ("SIGHUP", True)]),
)
def test_a_signal_ends_the_program_too(name, has_handler):
    """The program holds a pipe open, so the pipe ends only when the program does."""
    os.mkfifo("alive")
    waiting = "import time; f = open('alive', 'w'); print(1, file=f, flush=True); time.sleep(20)"
    waiting += "; print('survived', file=f, flush=True)"
    script = "from hiddenwood_adapters.causal.oracles.process import output_lines\n"
    if has_handler:
        script += "from hiddenwood_adapters.cli.app import exit_on_signals; exit_on_signals()\n"
    script += f"list(output_lines({[sys.executable, '-S', '-c', waiting]}, b'', 9, 60))"
    number = signal.Signals[name]
    with subprocess.Popen([sys.executable, "-c", script]) as ours, Path("alive").open() as alive:
        alive.readline()
        ours.send_signal(number)
        assert alive.read() == ""
    assert ours.returncode == (128 + number if has_handler else -number)


@pytest.mark.parametrize("first", [0, 1])
def test_lines_whose_row_numbers_show_a_sort_are_refused(first):
    body = "print(',y')\nfor n, r in [*enumerate(rows, {})][::{}]: print(n, r[0], sep=',')"
    with pytest.raises(hw.OracleError, match=r"lower row number.*Print every input"):
        program(body.format(first, -1))(FOUR)
    assert program(body.format(first, 1))(FOUR)[:, 1].tolist() == FOUR.a.tolist()


def test_a_line_whose_state_contradicts_its_probabilities_is_refused():
    body = "print('y,P(y=0),P(y=1)')\nfor r in rows: print('{}')"
    with pytest.raises(hw.OracleError, match="probability of 0"):
        program(body.format("0,0,1"))(FOUR)
    assert program(body.format("1,0.25,0.75"))(FOUR)[:, 1].tolist() == [0.75] * 4


def test_the_log_of_a_failed_batch_has_what_the_file_has():
    oracle = program("print('a,b,y')\nfor r in rows[1:]: print(r + ',' + r[0])\nsys.exit(1)")
    with pytest.raises(hw.OracleError, match=r"status 1\. The 3 answers so far") as caught:
        hw.FrugalExp(TWO).fit(oracle, FOUR)
    assert caught.value.log[["a", "b", "P(y=1)"]].astype(int).to_numpy().tolist() == kept()
