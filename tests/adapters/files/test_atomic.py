"""A writer that is stopped leaves nothing behind for good, and no live one is disturbed."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from hiddenwood_adapters.files.atomic import replacing, write_bytes

# The console script, with a command that stops halfway through a file until it gets a line.
PROGRAM = """
import sys
from hiddenwood_adapters.files.atomic import replacing
from hiddenwood_experiments.cli.main import app, main

@app.command()
def write(path: str):
    with replacing(path) as temporary:
        temporary.write_text("theirs")
        print("halfway", flush=True)
        sys.stdin.readline()

main()
"""


@contextmanager
def halfway_through(path, hangup=signal.SIG_DFL):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, "write", path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup),
    ) as writer:
        assert writer.stdout.readline() == b"halfway\n"
        yield writer


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_cleans_up_and_keeps_the_old_file(tmp_path, number):
    (tmp_path / "t.csv").write_text("old")
    with halfway_through(tmp_path / "t.csv") as writer:
        writer.send_signal(number)
        assert writer.wait() == 128 + number
    assert contents(tmp_path) == {"t.csv": "old"}


def test_a_command_under_nohup_outlives_a_hangup(tmp_path):
    with halfway_through(tmp_path / "t.csv", hangup=signal.SIG_IGN) as writer:
        writer.send_signal(signal.SIGHUP)
    assert contents(tmp_path) == {"t.csv": "theirs"}


def test_the_next_write_removes_what_a_killed_writer_left_and_nothing_else(tmp_path):
    names = [".0123456789ab.csv", ".hiddenwood-notes.lock", ".hiddenwood-notes.partial", "a.lock"]
    for name in names:
        (tmp_path / name).write_text("mine")
    with halfway_through(tmp_path / "t.csv") as writer:
        writer.kill()
    assert "theirs" in contents(tmp_path).values()
    write_bytes(tmp_path / "other.hw", b"ours")
    assert contents(tmp_path) == dict.fromkeys(names, "mine") | {"other.hw": "ours"}


def test_two_processes_may_write_one_file(tmp_path):
    with halfway_through(tmp_path / "t.csv") as writer:
        write_bytes(tmp_path / "t.csv", b"ours")
        assert (tmp_path / "t.csv").read_text() == "ours"
    assert writer.returncode == 0
    assert contents(tmp_path) == {"t.csv": "theirs"}


def test_a_write_spares_one_that_its_own_process_has_begun(tmp_path):
    with replacing(tmp_path / "t.csv") as temporary:
        temporary.write_text("outer")
        write_bytes(tmp_path / "t.csv", b"inner")
    assert contents(tmp_path) == {"t.csv": "outer"}
