"""Windows and macOS, imitated."""

import sys
import time
from contextlib import closing, suppress

import psutil
import pytest

import hiddenwood as hw
from hiddenwood_adapters import extras
from hiddenwood_adapters.causal.oracles import process

STRUCTURE = hw.Structure({"y": ["a"]}, {"a": ["été", "Łódź"], "y": ["été", "Łódź"]})
ECHO = "import sys; [print(w) for w in sys.stdin.read().split()[1:] if len(w) < 5]"


def echoed(program=sys.executable):
    return hw.CommandOracle([program, "-c", ECHO], STRUCTURE)({"a": ["Łódź", "été"]}).tolist()


def test_a_windows_path_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(process, "_WINDOWS", True)
    words = process.split_command(r'C:\tools\sim.exe "D:\my runs\in.txt"')
    assert words == [r"C:\tools\sim.exe", r"D:\my runs\in.txt"]


def test_the_environments_python_is_found_and_told_of_utf8(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert echoed("python") == [[0, 1], [1, 0]]


def test_macos_may_refuse_to_list_the_children_of_a_program(monkeypatch):
    def refuse(*_, **__):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "children", refuse)
    hanging = [sys.executable, "-c", "import time; time.sleep(60)"]
    with pytest.raises(hw.OracleError, match="time limit"):
        hw.CommandOracle(hanging, STRUCTURE, timeout=0.1)({"a": "été"})


def test_a_programs_children_end_with_it():
    starter = (
        "import subprocess, sys; "
        "child = subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(60)']); "
        "print(child.pid, flush=True); child.wait()"
    )
    with closing(process.output_lines([sys.executable, "-S", "-c", starter], b"", 9, 60)) as lines:
        child = psutil.Process(int(next(lines)))
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_a_studys_path_is_no_uri(tmp_path):
    path = f"/{tmp_path}/lab #1?mode=ro%20.db"  # with two slashes, as a network path has
    hw.Study(STRUCTURE, path=path).ask(3)
    assert len(hw.Study.open(path).trials()) == 3


def test_a_librarys_whole_advice_is_shown(tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text(
        "raise ValueError('not loaded.\\n Run brew install libomp')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(hw.HiddenwoodError, match="brew install libomp"):
        extras.require("broken")
