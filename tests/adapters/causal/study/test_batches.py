"""No trial counts twice because its sheet was renamed, lengthened, shortened or corrected."""

import numpy as np
import pandas as pd
import pytest

import hiddenwood as hw

STRUCTURE = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
ROWS = pd.DataFrame(np.random.default_rng(0).integers(2, size=(260, 4)), columns=list("abcy"))


@pytest.fixture
def tell(tmp_path):
    study = hw.Study(STRUCTURE)

    def told(rows, name):
        rows.to_csv(tmp_path / name, index=False)
        study.tell(tmp_path / name)
        return study.n_trials

    told(ROWS[:200], "old.csv")
    return told


@pytest.mark.parametrize("name", ["old.csv", "old v2.csv"])
@pytest.mark.parametrize(
    ("rows", "total"),
    [(ROWS, 260), (ROWS[:120], 200), (ROWS[30:200], 200), (ROWS[:200].sort_values("y"), 200)],
)
@pytest.mark.filterwarnings("ignore:These rows are taken for a version")
def test_a_version_of_a_sheet_counts_once(tell, rows, total, name):
    assert tell(rows, name) == total


def test_another_sheet_counts_in_full(tell):
    assert tell(ROWS[200:], "new.csv") == 260


@pytest.mark.parametrize("name", ["old.csv", "old fixed.csv"])
@pytest.mark.filterwarnings("ignore:These rows are taken for a version")
def test_a_corrected_row_is_refused_by_its_line_and_its_trial(tell, name):
    with pytest.raises(hw.InputError, match=r"trial \w+-0*151 ") as caught:
        tell(ROWS[:200].assign(y=ROWS.y ^ (ROWS.index == 150)), name)
    assert caught.value.line == 152


@pytest.mark.parametrize("rows", [ROWS[:3], ROWS[:200].assign(y=ROWS.y ^ (ROWS.index == 5))])
def test_a_batch_that_is_named_as_new_but_resembles_another_is_warned_of(rows):
    study = hw.Study(STRUCTURE)
    study.tell(ROWS[: len(rows) - 1], batch="old")
    with pytest.warns(hw.HiddenwoodWarning, match="'old'"):
        study.tell(rows, batch="new")


@pytest.mark.filterwarnings("ignore:These rows are taken for a version")
def test_a_sheet_that_lost_its_start_and_grew_counts_only_its_new_rows(tell):
    assert tell(ROWS[170:230], "later.csv") == 230
