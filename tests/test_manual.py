import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import hiddenwood as hw
from hiddenwood_experiments.causal.methods import METHODS
from hiddenwood_experiments.missing.reproduction import COMPARED
from tests import sweeps
from tests.public_surface import surface

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These two run whole reproductions and studies. Their pages and test_cli have small cases.
LONG = ("add_a_method", "run_a_study")
EXAMPLES = [
    pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path.stem in LONG))
    for path in sorted(ROOT.glob("examples/*.py"))
]


@pytest.mark.parametrize("script", EXAMPLES)
def test_an_example_runs_and_its_own_check_holds(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if sweeps.is_brief():  # a new process takes seconds to import the libraries
        runpy.run_path(str(script))
    else:
        subprocess.run([sys.executable, script], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
@pytest.mark.usefixtures("brief_sampling")
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    for target in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / target).exists(), target


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in hw.__all__:
        assert getattr(hw, name).__doc__
        assert f"`{name}`" in reference


def test_every_flag_is_in_the_command_reference():
    reference = (ROOT / "docs" / "commands.md").read_text("utf-8")
    flags = {word for name in surface() for word in name.split() if word.startswith("-")}
    assert flags - set(re.findall(r"(?<!\w)--?[a-z][a-z-]*", reference)) == set()


def test_the_guide_names_every_built_in_method():
    guide = (ROOT / "docs" / "adding-a-method.md").read_text("utf-8")
    names = {*METHODS, *(name for own in COMPARED.values() for name in own)}
    assert names - set(re.findall(r"`([^`\n]+)`", guide)) == set()
