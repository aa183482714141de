"""The light install, for a process that only loads a model and predicts."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from lightgbm import LGBMClassifier

import hiddenwood as hw
from hiddenwood_experiments.__main__ import main
from tests.references import mixed_table

ROOT = Path(__file__).parents[1]
COMMANDS = "pip install --no-compile -r requirements-serve.txt", "pip install --no-deps ."
SERVICE = """
import json, sys
import hiddenwood as hw

model, row = hw.load(sys.argv[1]), {"size": hw.Range(1, 2), "age": None, "kind": {"ash", "yew"}}
answers = [
    model.predict_proba(row, offset=0.5),
    model.predict_interval([row, row | {"size": "<0.3"}])[0],
    model.predict_set([[1.0, None, "oak"]]),
    model.decide(row, threshold=0.7).stability,
    model.rank_missing(row),
]
print(json.dumps([float(each.sum().sum()) for each in answers]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, y = mixed_table(400)
    X, path = X.astype({"kind": "category"}), tmp_path_factory.mktemp("serving") / "model.hw"
    source = LGBMClassifier(n_estimators=9, verbose=-1).fit(X[:200], y[:200] > 3)
    model = hw.expect(source, X[:200], density=hw.Mixture(correlated=True, method="em"))
    hw.save(model.calibrate(X[200:], y[200:] > 3), path)
    return path


def test_the_serving_requirements_are_among_the_dependencies_and_in_the_manual():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = (ROOT / "requirements-serve.txt").read_text("utf-8").splitlines()
    assert {line for line in lines if not line.startswith("#")} < set(project["dependencies"])
    assert "\n".join(COMMANDS) in (ROOT / "docs/reference/serving.md").read_text("utf-8")


def test_the_command_says_that_it_needs_the_full_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "typer", None)
    with pytest.raises(SystemExit, match="needs the full install"):
        main()


@pytest.mark.slow
def test_the_two_commands_give_a_small_install_that_serves(saved, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    python = tmp_path / ("Scripts" if os.name == "nt" else "bin") / "python"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def output(*command, folder=tmp_path):
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    for command in COMMANDS:
        output(python, "-m", *command.split(), folder=ROOT)
    n_bytes = sum(path.lstat().st_size for path in tmp_path.rglob("*"))
    assert n_bytes < 400e6
    installed = {
        each["name"] for each in json.loads(output(python, "-m", "pip", "list", "--format=json"))
    }
    assert not installed & {"torch", "pgmpy", "scikit-learn", "scipy"}
    here = subprocess.check_output([sys.executable, "-c", SERVICE, saved], text=True)
    np.testing.assert_allclose(json.loads(output(python, "-c", SERVICE, saved)), json.loads(here))
