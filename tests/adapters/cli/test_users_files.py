"""No command destroys a file, counts a sheet twice, or finds a bad output only after the work."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from hiddenwood_adapters import predicting
from tests.adapters.cli.running import CELLAR, refused, run
from tests.references import crossed

COMMAND = f"--command '{sys.executable} system.py'"


@pytest.fixture
def rows():
    X, y = crossed((1.0, 2.5, 2500.0))
    model = hw.expect(DecisionTreeRegressor().fit(X, y), X, density=hw.Mixture(method="em"))
    hw.save(model, "m.hw")
    X.to_csv("in.csv", index=False)
    return X


@pytest.mark.parametrize(
    "spelling", ["~/in.csv", "sub/../in.csv", "none/../in.csv", "soft.csv", "hard.csv"]
)
def test_an_input_is_not_replaced_under_any_spelling(rows, spelling, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("sub").mkdir()
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    assert "replace an input" in refused(f"predict m.hw in.csv --output={spelling}")
    with pytest.raises(hw.InputError, match="replace"):
        hw.predict_file(hw.load("m.hw"), "in.csv", spelling)
    pd.testing.assert_frame_equal(pd.read_csv("in.csv"), rows)


def test_a_density_and_the_default_answers_are_inputs_too():
    X, y = crossed()
    LGBMRegressor(n_estimators=2, verbose=-1).fit(X, y).booster_.save_model("model.txt")
    X.to_csv("train.csv", index=False)
    for name in ("density.bif", "out.bif.answers.csv"):
        Path(name).write_text("mine")
    assert "replace" in refused("fit model.txt train.csv --density density.bif -o density.bif")
    assert "replace" in refused(f"learn wiring.yaml {COMMAND} -o out.bif --log out.bif.answers.csv")
    assert Path("density.bif").read_text() == Path("out.bif.answers.csv").read_text() == "mine"


@pytest.mark.parametrize("end", [b"\r", b"\r\n", b"\n"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_answers_are_kept_whatever_their_line_ends(start, end):
    Path("one.yaml").write_text("parents: {y: [a]}\n")
    lines = [b"a,P(y=0),P(y=1)", b"0,0.25,0.75", b"1,0.5,0.5"]
    Path("answers.csv").write_bytes(start + end.join(lines))
    Path("one.py").write_text(
        "for a in open(0).read().split()[1:]: print('.5,.5' if a == '1' else '.25,.75')"
    )
    line = f"learn one.yaml --command '{sys.executable} one.py' --answers answers.csv -o out.bif"
    assert run(line)["experiments"] == 0
    assert Path("answers.csv").read_bytes().count(b"0.5") == 2


@pytest.mark.parametrize(
    ("wiring", "output"),
    [("wiring.yaml", "absent/out.bif"), ("wiring.yaml", "out.doc"), ("spaced.yaml", "out.xdsl")],
)
def test_a_bad_output_is_refused_before_any_experiment(wiring, output):
    Path("spaced.yaml").write_text(
        Path("wiring.yaml").read_text().replace("h,", "h h,").replace(" h:", " h h:")
    )
    assert output in refused(f"learn {wiring} {COMMAND} -o {output}")
    assert not Path("asked.txt").exists()


def test_a_sheet_that_cannot_be_written_leaves_no_trial_pending(monkeypatch):
    Path("lab.db").touch()  # as a killed `study new` leaves it
    run("study new wiring.yaml lab.db")
    refused("study ask lab.db -n 8 -o absent/plate.csv")

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    assert "No space" in refused("study ask lab.db -n 8 -o plate.csv")
    assert hw.Study.open("lab.db").trials().empty


def test_a_sheet_whose_id_column_was_renamed_counts_once():
    run("study new wiring.yaml lab.db")
    run("study ask lab.db -n 8 -o plate.csv")
    sheet = pd.read_csv("plate.csv", keep_default_na=False).assign(y="DRY")
    sheet.rename(columns={"trial": "Trial ID"}).to_csv("first.csv", index=False)
    sheet.to_csv("second.csv", index=False)
    assert [run(f"study tell lab.db {name}.csv")["new"] for name in ("first", "second")] == [8, 0]


def test_one_decimal_mark_holds_for_a_whole_streamed_file(rows, monkeypatch):
    monkeypatch.setattr(predicting, "_CELLS_A_CHUNK", 200)
    Path("in.tsv").write_text("a\tb\n" + "2.500\t1\n" * 300 + "1\t1,5\n")
    assert "ambiguous" in refused("predict m.hw in.tsv -o out.csv")
    assert not Path("out.csv").exists()


def test_long_ids_with_gaps_survive_a_workbook(rows):
    ids = pd.array([2**60, 2**60 + 1, None], "Int64")
    rows[:3].assign(order=ids).to_parquet("in.parquet")
    run("predict m.hw in.parquet -o out.xlsx")
    assert pd.read_excel("out.xlsx", dtype=str).order[:2].tolist() == list(map(str, ids[:2]))


def test_redirected_output_survives_a_name_that_it_cannot_spell():
    Path("delta.bif").write_text(Path(CELLAR).read_text().replace("flood", "ΔT"), "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "hiddenwood_experiments", "inspect", "delta.bif"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (done.returncode, rb"\u0394T" in done.stdout) == (0, True)


@pytest.mark.parametrize("own", ["tab", "column"])
@pytest.mark.usefixtures("brief_sampling")
def test_a_told_sheet_with_more_in_it_is_not_replaced(own):
    study = hw.Study(hw.read_structure("wiring.yaml"), path="lab.db")
    sheet = study.ask(4).assign(y="dry")
    with pd.ExcelWriter("plate.xlsx") as book:
        sheet.assign(note="spilt" if own == "column" else None).to_excel(book, sheet_name="plate")
        if own == "tab":
            sheet.to_excel(book, sheet_name="more")
    study.tell(sheet)
    assert "of your own" in refused("study ask lab.db -n 4 -o plate.xlsx")
    for path in ("plate.xlsx", "none/../lab.db"):
        with pytest.raises(hw.InputError, match="replace"):
            study.write_report(path)
