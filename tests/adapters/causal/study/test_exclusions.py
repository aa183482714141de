"""A study's best setting is one that can be run."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood.causal.analysis.exclusions import best_allowed
from tests.adapters.cli.running import run

N_STATES = (2, 3, 2, 3)
SETTINGS = np.array([*np.ndindex(N_STATES)])
PATTERN = st.tuples(*(st.integers(-1, n - 1) | st.just(-1) for n in N_STATES))


def fits(pattern):
    return ((np.array(pattern) == -1) | (np.array(pattern) == SETTINGS)).all(axis=1)


@given(st.integers(0, 999), PATTERN, st.lists(PATTERN, max_size=6))
def test_the_search_finds_what_enumeration_does(seed, fixed, patterns):
    scores = np.random.default_rng(seed).integers(9, size=N_STATES)

    def search(held):
        return max(SETTINGS[fits(held)], key=lambda each: scores[*each]), True

    excluded = np.array(patterns, dtype=int).reshape(-1, 4)
    best, proved = best_allowed(search, lambda s: scores[*s], N_STATES, np.array(fixed), excluded)
    allowed = fits(fixed) & ~np.any([fits(each) for each in patterns], axis=0)
    assert proved
    if allowed.any():
        assert best.tolist() in SETTINGS[allowed].tolist()
        assert scores[*best] == scores.ravel()[allowed].max()
    else:
        assert best is None


def reported(page, state):
    return float(re.search(rf"There, P\(y = {state}\) is ([0-9.]+)", page.read_text())[1])


@pytest.mark.usefixtures("brief_sampling")
def test_analysis_report_and_command_keep_to_the_exclusions(tmp_path):
    path, structure = tmp_path / "lab.db", hw.Structure({"y": ["a", "b"]})
    study = hw.Study(structure, path=path, random_state=0)
    settings = pd.DataFrame(itertools.product("01", "01"), columns=["a", "b"])
    study.tell(settings, [[900, 100], [700, 300], [400, 600], [100, 900]])
    assert hw.analyze(study).best_setting() == {"a": "1", "b": "1"}

    study.exclude({"a": 1, "b": 1})
    analysis, wanted = hw.analyze(study, priors="uniform"), {"a": "1", "b": "0"}
    assert study.exclusions == [{"a": "1", "b": "1"}]
    assert analysis.best_setting() == wanted
    assert analysis.best_setting({"b": 1}) == {"a": "0", "b": "1"}
    assert analysis.value_at({"a": 1}) == pytest.approx(0.75, abs=0.02)
    with pytest.raises(hw.InputError, match="rule out every"):
        analysis.best_setting({"a": 1, "b": 1})
    facts = run(f"analyze {path}")
    assert facts["best_setting"] == wanted
    assert facts["probability_at_best"] == pytest.approx(0.6, abs=0.02)
    study.write_report(tmp_path / "page.html")
    assert reported(tmp_path / "page.html", "1") == pytest.approx(0.6, abs=0.005)
    assert "also those that cannot be run" in (tmp_path / "page.html").read_text(encoding="utf-8")
    run(f"study report {path} --state 0 -o {tmp_path / 'page.html'}")
    assert reported(tmp_path / "page.html", "0") == pytest.approx(0.9, abs=0.005)
    run(f"analyze {path} --fixed b=1 -o {tmp_path / 'page.html'}")
    assert reported(tmp_path / "page.html", "1") == pytest.approx(0.3, abs=0.005)
