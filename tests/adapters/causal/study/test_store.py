"""A study's file when it is damaged, or shared with a forked process."""

import multiprocessing
import sqlite3
import threading
import time
from contextlib import closing, suppress

import numpy as np
import pytest

import hiddenwood as hw


@pytest.fixture
def path(tmp_path):
    study = hw.Study(hw.Structure({"y": ["h", "c"], "h": ["a", "b"]}), path=tmp_path / "lab.db")
    study.exclude({"a": 1, "b": 1})
    study.tell(study.ask(200).assign(y=1, h=0, lot="x"), batch="monday")
    return tmp_path / "lab.db"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE trials",
        "DROP TABLE corrections",
        "ALTER TABLE trials DROP COLUMN counts",
        "DELETE FROM facts WHERE name = 'seed'",
        "DELETE FROM facts WHERE name = 'examples'",
        "UPDATE facts SET json = '[3]' WHERE name = 'nodes'",
        "UPDATE facts SET json = '[[1, 1000000000000]]' WHERE name = 'plates'",
        "UPDATE exclusions SET pattern = '[1]'",
        "UPDATE trials SET setting = '[0, 7, 0]' WHERE number = 5",
        "UPDATE trials SET setting = '[0, ' WHERE number = 5",
        "UPDATE trials SET counts = '[-1, 2]' WHERE number = 5",
        "UPDATE trials SET counts = '1' WHERE number = 5",
        "UPDATE trials SET measured = '[0, 0]' WHERE number = 5",
        "UPDATE trials SET own = '[1]' WHERE number = 5",
        "UPDATE trials SET plate = CAST(x'ff' AS TEXT) WHERE number = 5",
    ],
)
def test_damaged_content_is_named(path, damage):
    execute(path, damage)
    with pytest.raises(hw.InputError, match=r"lab\.db .* damaged"):
        hw.Study.open(path)


def test_a_file_with_a_lost_stretch_is_whole_or_refused(path):
    content, whole = path.read_bytes(), hw.Study.open(path).trials()
    n_opened = 0
    for start in np.random.default_rng(0).integers(len(content) - 300, size=60):
        path.write_bytes(content[:start] + bytes(300) + content[start + 300 :])
        with suppress(hw.InputError):
            assert hw.Study.open(path).trials().equals(whole)
            n_opened += 1
    assert n_opened < 60


@pytest.mark.usefixtures("brief_sampling")
@pytest.mark.parametrize("fit", ["[1", '{"tables": [[[2, -1]]], "digest": 1}'])
def test_a_damaged_fit_is_made_again(path, fit):
    execute(path, f"INSERT OR REPLACE INTO facts VALUES ('fit', '{fit}')")
    assert hw.Study.open(path).predict_proba({"a": 0, "b": 0, "c": 0})[0, 1] > 0.9


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_worker_that_is_forked_while_a_thread_writes_can_write(path):
    study, is_writing = hw.Study.open(path), threading.Event()

    def write_slowly():
        with study._store.writing():
            is_writing.set()
            time.sleep(0.3)

    thread = threading.Thread(target=write_slowly)
    thread.start()
    is_writing.wait()
    row = {"a": 0, "b": 0, "c": 0, "y": 0}
    worker = multiprocessing.get_context("fork").Process(target=study.tell, args=(row,))
    worker.start()
    worker.join(60)
    worker.kill()
    thread.join()
    assert study.n_trials == 201
