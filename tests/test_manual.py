import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.tree import DecisionTreeClassifier
from typer.main import get_command

import hiddenwood as hw
from hiddenwood_experiments.causal.methods import METHODS
from hiddenwood_experiments.cli.main import app
from hiddenwood_experiments.missing.reproduction import COMPARED
from tests.references import discrete_table

ROOT = Path(__file__).parents[1]


@pytest.mark.slow  # The build of the manual runs the tutorials, which are small cases of these.
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_its_own_check_holds(script, tmp_path):
    subprocess.run([sys.executable, script], check=True, cwd=tmp_path)


def test_running_a_page_writes_its_output_and_pictures_and_names_what_was_outdated(tmp_path):
    run_page = runpy.run_path(str(ROOT / "docs" / "run_pages.py"))["run_page"]
    page, picture = tmp_path / "page.md", tmp_path / "sum.png"
    text = """
```yaml
# terms.txt
4
```

```python
from pathlib import Path
Path("sum.png").write_text("new")
print("The sum is", 1 + int(Path("terms.txt").read_text().split()[-1]))
```

```text
{}
```

![](sum.png)
"""
    for stored, n_outdated in ("The sum is 3", 0), ("Something else", 1):
        page.write_text(text.format(stored))
        picture.write_text("old")
        assert len(run_page(page)) == n_outdated
        assert page.read_text() == text.format("The sum is 5")
        assert picture.read_text() == "new"


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    reference = (ROOT / "docs/reference/api.md").read_text("utf-8")
    for name in hw.__all__:
        assert getattr(hw, name).__doc__
        assert f"`{name}`" in reference


def test_fitted_objects_have_their_documented_attributes():
    structure, settings = hw.Structure({"y": ["a"]}), {"a": [0, 1]}
    X, y = discrete_table(60)
    classifier = hw.ExpectedClassifier(DecisionTreeClassifier(), density=hw.Mixture(method="em"))
    frugal = hw.FrugalExp(structure).fit(lambda asked: asked.a, settings)
    asking, columns = "structure log_ n_experiments_ n_rounds_", "n_features_in_ feature_names_in_"
    documented = [
        (frugal, f"{asking} report_ network_error_"),
        (hw.ControlExp(structure).fit(lambda s: s.a, settings), f"{asking} indistinguishable_"),
        (hw.LatentLearner(structure).fit(settings, [0, 1]), "structure log_likelihood_"),
        (hw.DoOracle(frugal.network_, "y"), "target inputs"),
        (hw.OracleError("failed"), "log"),
        (classifier.fit(X, y > 2), f"{columns} classes_ model_ density_ method_ l2_ trained_on_"),
        (classifier.model_, f"{columns} classes_ method_ l2_ n_jobs"),
        (classifier.density_, columns),
    ]
    for fitted, names in documented:
        assert set(names.split()) <= set(dir(fitted)), fitted
    assert list(frugal.log_) == ["a", "P(y=0)", "P(y=1)", "round", "kind"]


def spellings(command):
    """The names of the options and arguments of a command, and of every command under it."""
    for parameter in command.params:
        yield from parameter.opts
    for inner in getattr(command, "commands", {}).values():
        yield from spellings(inner)


def test_every_flag_is_in_the_command_reference():
    reference = (ROOT / "docs/reference/commands.md").read_text("utf-8")
    flags = {word for word in spellings(get_command(app)) if word.startswith("-")}
    assert "--decimal" in flags
    assert flags - set(re.findall(r"(?<!\w)--?[a-z][a-z-]*", reference)) == set()


def test_the_guide_names_every_built_in_method():
    guide = (ROOT / "docs/tutorials/add-a-method.md").read_text("utf-8")
    names = {*METHODS, *(name for own in COMPARED.values() for name in own)}
    assert names - set(re.findall(r"`([^`\n]+)`", guide)) == set()
