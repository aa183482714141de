import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import hiddenwood as hw
from hiddenwood_experiments.causal.families import multi_state_tree, sensitive_tree
from tests import sweeps
from tests.references import FIXTURES, network_of, pgmpy_do

SMALL = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]}, {"y": ["bad", "good"]})


def run_rounds(study, oracle, n_rounds, size):
    rng = np.random.default_rng(0)
    for _ in range(n_rounds):
        plate = study.ask(size)
        study.tell(plate, rng.multinomial(1, oracle(plate)))
    return study


@pytest.mark.parametrize("family", sweeps.sweep([sensitive_tree, multi_state_tree]))
def test_a_study_learns_and_knows_about_how_well(family):
    rng = np.random.default_rng(2)
    system = family(4, rng)
    test = system.frame(system.draw(300, rng))
    study = run_rounds(hw.Study(system.structure, random_state=0), system.oracle, 4, 1000)
    error = np.abs(study.predict_proba(test) - system.oracle(test)).sum(axis=1).mean() / 2
    status = study.status(wanted_error=study.status().error / 2)
    assert error < 0.05
    assert error / 2.5 < status.error < error * 2.5
    assert (
        8000 <= status.trials_needed <= 30_000
    )  # halving an error takes about four times the trials
    assert status.n_trials == 4000
    assert status.wiring_p_value > 0.001
    np.testing.assert_allclose(
        pgmpy_do(study.network(), "y", test[:3]), study.predict_proba(test[:3])
    )


def test_the_intervals_of_a_single_table_agree_with_its_beta_posterior():
    study = hw.Study(hw.Structure({"y": ["a"]}), random_state=0)
    counts = np.array([[90, 30], [12, 108]])
    study.tell({"a": [0, 1]}, counts)
    exact = beta(*(counts + 1).T[::-1]).interval(0.9)  # away from 0 and 1, the prior is nearly flat
    bounds = np.array(study.predict_interval({"a": [0, 1]}))
    np.testing.assert_allclose(bounds[..., 1], exact, atol=0.01)


@pytest.mark.slow
def test_the_intervals_agree_with_pyros_nuts():
    rng = np.random.default_rng(0)
    study = hw.Study(SMALL, random_state=0)
    settings = np.array(np.unravel_index(range(8), (2, 2, 2))).T
    good = np.array([0.15, 0.3, 0.2, 0.45, 0.25, 0.6, 0.35, 0.9])
    counts = rng.multinomial(120, np.column_stack([1 - good, good]))
    study.tell(settings, counts)

    learner = hw.LatentLearner(SMALL, method="nuts", max_iter=160, random_state=0)
    outcomes = np.concatenate([np.repeat(SMALL.states["y"], row) for row in counts])
    exact = np.array(learner.fit(settings.repeat(120, 0), outcomes).predict_interval(settings))
    exact = exact[..., 1]
    np.testing.assert_allclose(np.array(study.predict_interval(settings))[..., 1], exact, atol=0.02)


def test_pending_trials_count_when_choosing_the_next():
    study = hw.Study(hw.Structure({"y": ["a"]}), random_state=0)
    study.tell({"a": [0, 1]}, [[5, 5], [50, 50]])
    first, second = study.ask(90), study.ask(200)
    assert (first.a == "0").mean() > 0.8
    assert 0.4 < (second.a == "0").mean() < 0.6


@pytest.mark.usefixtures("brief_sampling")
def test_wrong_wiring_is_contradicted_by_name():
    states = {name: SMALL.states[name] for name in SMALL.nodes}
    truth = network_of(
        {"y": ["h", "c", "a"], "h": ["a", "b"]}, states, np.random.default_rng(1), 0.4
    )
    oracle, every = hw.DoOracle(truth, "y"), np.array([*np.ndindex(2, 2, 2)])
    study = run_rounds(hw.Study(SMALL, random_state=0), oracle, 2, 6000)
    status = study.status()
    assert status.wiring_p_value < 1e-3
    # Several repairs can express this system, so the one that is named must do that.
    assert status.repair in status.wiring
    repaired = study._fit().diagnosis.repaired.predict(every)
    np.testing.assert_allclose(repaired, oracle(every), atol=0.05)
    assert np.abs(study.predict_proba(every) - oracle(every)).max() > 0.05


@pytest.mark.usefixtures("brief_sampling")
def test_outcomes_may_come_late_in_part_out_of_order_and_twice():
    study = hw.Study(SMALL, random_state=0)
    first, second = study.ask(4), study.ask(2)
    study.tell(second.reset_index().assign(y="good"))
    study.tell(first, ["bad", None, "good", np.nan])
    assert (study.n_trials, study.status().n_pending) == (4, 2)
    told = study.tell(first[::-1], pd.Series(["bad", "bad", "good", "good"], first.index))
    assert (told.new, told.known) == (2, 2)
    assert study.trials().y.tolist() == ["bad", "bad", "good", "good", "good", "good"]


def test_a_named_batch_counts_once_and_may_grow():
    study, rows = hw.Study(SMALL), pd.DataFrame({"a": [0, 0, 1], "b": 1, "c": 1, "y": "good"})
    for part in (rows[:2], rows[:2], rows[::-1], rows[:1]):
        study.tell(part, batch="archive")
    assert study.n_trials == 3
    with pytest.raises(hw.InputError, match="archive"):
        study.tell(rows.assign(y="bad"), batch="archive")
    study.tell(rows[:1].drop(columns="y"), pd.DataFrame({"good": [7], "bad": [2]}))
    assert study.trials().iloc[-1, -2:].tolist() == [2, 7]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda t: t.assign(y=["bad", "bad", "fine"]), "row 3: 'y' has no state 'fine'"),
        (lambda t: t.assign(trial=[*t.trial[:2], "t0-1"]), "row 3: this study has no trial"),
        (lambda t: t.assign(a=[*t.a[:2], 1 - int(t.a[2])]), "row 3: .* another setting"),
        (lambda t: t.assign(y=["bad", "bad", "bad"]), "row 3: .* another outcome"),
    ],
)
def test_a_bad_row_is_refused_by_number_and_nothing_is_recorded(spoil, words):
    study = hw.Study(SMALL)
    sheet = study.ask(3).assign(y="good").reset_index()
    study.tell(sheet[2:])
    with pytest.raises(hw.InputError, match=words):
        study.tell(spoil(sheet))
    assert study.n_trials == 1


@pytest.mark.usefixtures("brief_sampling")
def test_a_correction_changes_the_fit_in_every_process(tmp_path):
    study = hw.Study(SMALL, path=tmp_path / "lab.db", random_state=0)
    other, plate = hw.Study.open(tmp_path / "lab.db"), study.ask(1)
    study.tell(plate, ["bad"])
    assert other.predict_proba(plate)[0, 0] > 0.5
    study.correct(plate.index[0], "good")
    assert other.predict_proba(plate)[0, 1] > 0.5
    np.testing.assert_array_equal(other.predict_proba(plate), study.predict_proba(plate))


@pytest.mark.usefixtures("brief_sampling")
def test_excluded_settings_are_never_asked():
    study = hw.Study(SMALL, random_state=0)
    study.exclude({"a": 1, "c": "0"})
    asked = run_rounds(study, lambda plate: np.full((len(plate), 2), 0.5), 2, 100).trials()
    assert not ((asked.a == "1") & (asked.c == "0")).any()
    error = study.status().error
    study.allow({"a": 1, "c": "0"})
    assert study.status().error > error  # settings that cannot be run are not held against it
    for state in "01":
        study.exclude({"b": state})
    with pytest.raises(hw.InputError, match="ruled out"):
        study.ask(1)
    study.allow({"b": "0"})
    assert set(study.ask(9).b) == {"0"}


TELLER = """
import sys, hiddenwood as hw
from hiddenwood_adapters.causal.study.store import Transaction
study, row = hw.Study.open(sys.argv[1]), {"a": 0, "b": 1, "c": 1, "y": "good"}
if sys.argv[2] == "stall":
    write = Transaction.change
    def stalling(self, number, **rest):
        self._run("PRAGMA cache_size = 1")  # so that half-written pages reach the file
        write(self, number, **rest)
        if number == 4000:
            print("midway", flush=True)
            sys.stdin.read()
    Transaction.change = stalling
    study.tell([row] * 5000)
for _ in range(25):
    study.tell([row] * 2)
"""


def test_a_process_killed_while_writing_loses_and_adds_nothing(tmp_path):
    study = hw.Study(SMALL, path=tmp_path / "lab.db")
    study.tell(study.ask(5), ["bad"] * 5)
    command = [sys.executable, "-c", TELLER, tmp_path / "lab.db", "stall"]
    size = (tmp_path / "lab.db").stat().st_size
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"midway\n"
        process.kill()
    assert (tmp_path / "lab.db").stat().st_size > size
    assert hw.Study.open(tmp_path / "lab.db").trials().y.tolist() == ["bad"] * 5


def test_two_processes_share_a_study(tmp_path):
    study = hw.Study(SMALL, path=tmp_path / "lab.db")
    processes = [
        subprocess.Popen([sys.executable, "-c", TELLER, tmp_path / "lab.db", "go"])
        for _ in range(2)
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert study.n_trials == 100


@pytest.mark.parametrize(("name", "seen_by_first"), [(None, 5), ("lab.db", 8)])
def test_a_pickled_study_has_its_own_memory_but_shares_a_file(tmp_path, name, seen_by_first):
    first = hw.Study(SMALL, path=name and tmp_path / name)
    first.tell(first.ask(5), ["bad"] * 5)
    second = pickle.loads(pickle.dumps(first))
    second.tell(second.ask(3), ["good"] * 3)
    assert (first.n_trials, second.n_trials) == (seen_by_first, 8)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.db").write_text("notes " * 100)
    with pytest.raises(hw.InputError, match=r"notes\.db"):
        hw.Study(SMALL, path=tmp_path / "notes.db")
    assert (tmp_path / "notes.db").read_text() == "notes " * 100
    with pytest.raises(hw.InputError, match="no study"):
        hw.Study.open(tmp_path / "absent.db")
    hw.Study(SMALL, path=tmp_path / "lab.db")
    with pytest.raises(hw.InputError, match="another structure"):
        hw.Study(hw.Structure({"y": ["a"]}), path=tmp_path / "lab.db")
    with closing(sqlite3.connect(tmp_path / "lab.db")) as connection:
        connection.execute("PRAGMA user_version = 5")
    with pytest.raises(hw.InputError, match="newer"):
        hw.Study.open(tmp_path / "lab.db")


@pytest.mark.usefixtures("brief_sampling")
def test_schema_version_1_still_opens(tmp_path):
    """Three trials asked, two told, 30 good outcomes as counts, and a = 1 ruled out."""
    study = hw.Study.open(shutil.copy(FIXTURES / "study-v1.db", tmp_path))
    assert (study.structure, study.n_trials, study.status().n_pending) == (SMALL, 32, 1)
    assert study.predict_proba({"a": 0, "b": 1, "c": 1})[0, 1] > 0.85
    assert set(study.ask(9).a) == {"0"}


def test_a_sheet_is_written_told_and_only_then_replaced(tmp_path):
    study, sheet = hw.Study(SMALL, random_state=0), tmp_path / "plate.csv"
    plate = study.ask(6, path=sheet)
    with pytest.raises(hw.InputError, match="Tell it first"):
        study.ask(2, path=sheet)
    with pytest.raises(hw.InputError, match="cannot be written"):
        study.ask(2, path=tmp_path / "absent" / "plate.csv")
    assert hw.read_table(sheet).trial.tolist() == study.trials().index.tolist() == [*plate.index]
    hw.write_table(hw.read_table(sheet).assign(y=["good"] * 5 + ["fine"]), sheet)
    with pytest.raises(hw.InputError, match=r"plate.csv, line 7: 'y' has no state 'fine'"):
        study.tell(sheet)
    hw.write_table(hw.read_table(sheet).assign(y="good"), sheet)
    assert study.tell(sheet).new == 6
    assert len(study.ask(2, path=sheet)) == len(hw.read_table(sheet))
