"""Old records, blanks, measured nodes, cancelled trials, own columns and notes."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import hiddenwood as hw
from hiddenwood_adapters.causal.study import store
from tests import sweeps

FIXTURES = Path(__file__).parents[3] / "fixtures"
WIRING = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
EVERY = pd.DataFrame(np.ndindex(2, 2, 2), columns=list("abc"))


def chances(rows):
    h = 0.9 - 0.7 * (rows.a.astype(int) & rows.b.astype(int))  # it falls with its parents
    return h, lambda on: 0.1 + 0.5 * on + 0.3 * on * rows.c.astype(int)


def run(rows, rng):
    h, outcome = chances(rows)
    h = 1 * (rng.random(len(rows)) < h)
    return rows.assign(h=h, y=1 * (rng.random(len(rows)) < outcome(h)))


def records(n, rng, rates=0.5):
    return run(pd.DataFrame(1 * (rng.random((n, 3)) < rates), columns=list("abc")), rng)


def error(model):
    h, outcome = chances(EVERY)
    return np.abs(model.predict_proba(EVERY)[:, 1] - outcome(h)).mean()


def fitted(kind, table):
    if kind == "latent":
        return hw.LatentLearner(WIRING, max_iter=60, random_state=0).fit(table, table.y)
    study = hw.Study(WIRING, random_state=0)
    study.tell(table)
    return study


@pytest.mark.parametrize("kind", ["study", "latent"])
def test_a_measured_node_gets_its_own_table_even_against_the_usual_way_up(kind):
    table = records(4000, np.random.default_rng(0))
    model = fitted(kind, table.assign(h=table.h.where(table.index < 600)))
    network = model.network() if kind == "study" else model.network_
    assert network.get_cpds("h").values[1].ravel() == pytest.approx([0.9, 0.9, 0.9, 0.2], abs=0.08)
    assert (model.undetermined if kind == "study" else model.undetermined_) == {}


@pytest.mark.parametrize("kind", ["study", "latent"])
def test_an_input_that_was_not_written_down_is_summed_out_at_its_own_rate(kind):
    table = records(20_000, np.random.default_rng(1), [0.5, 0.5, 0.85]).drop(columns="h")
    assert error(fitted(kind, table.assign(c=table.c.where(table.index < 5000)))) < 0.02


@pytest.mark.parametrize("is_confounded", sweeps.sweep([False, True], 1))
def test_records_count_unless_the_trials_contradict_them(is_confounded):
    rng, study = np.random.default_rng(2), hw.Study(WIRING, random_state=0)
    old = records(2000, rng).drop(columns="h")
    if is_confounded:  # the careful crew also turns c on
        old["y"] = old.y.mask(rng.random(2000) < 0.45, old.c)
    study.tell(old, observed=True)
    assert "untested" in study.status().records
    study.tell(run(study.ask(192), rng).drop(columns="h"))
    status = study.status()
    assert ("disagree" in status.records, status.error > 0.035) == (is_confounded,) * 2
    assert error(study) < 2 * status.error
    assert study.batches().to_dict("index") == {
        "records 1": {"rows": 2000, "outcomes": 2000, "observed": True, "records": 2000}
    }


def test_a_batch_is_replaced_and_withdrawn():
    study, old = hw.Study(WIRING), records(30, np.random.default_rng(0))
    study.tell(old, batch="log", observed=True)
    with pytest.raises(hw.InputError, match="was told as observed records"):
        study.tell(old, batch="log")
    with pytest.raises(hw.InputError, match="Did you mean 'log'"):
        study.tell(old, batch="logs", replace=True)
    assert study.tell(old.assign(y=1)[:20], batch="log", replace=True).new == 20
    plate = study.ask(5)
    study.tell(plate.assign(y=0), batch="plate")
    study.tell(plate.assign(y=1)[:2], replace=True)
    assert study.trials().y.tolist() == ["1"] * 22 + ["0"] * 3
    assert study.batches().rows.to_dict() == {"log": 20, "plate": 5}
    assert (study.withdraw("log"), study.withdraw("plate"), len(study.trials())) == (20, 5, 0)
    assert (study.tell(old, batch="log").new, study.tell(plate.assign(y=0)).new) == (30, 5)


def test_a_cancelled_trial_is_not_pending_but_counts_if_it_was_run(tmp_path):
    study = hw.Study(WIRING, random_state=0)
    plate = study.ask(10, path=tmp_path / "plate.csv")
    assert (study.cancel(plate.index[0]), study.cancel(plate[:4])) == (1, 3)
    assert (study.status().n_pending, study.cancel(), study.status().n_pending) == (6, 6, 0)
    study.ask(1, path=tmp_path / "plate.csv")
    assert (study.tell(plate[:1].assign(y=1)).new, len(study.trials())) == (1, 2)
    with pytest.raises(hw.InputError, match="has an outcome"):
        study.cancel(plate)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_own_columns_are_exported_as_they_stood_and_an_export_is_known(tmp_path, suffix):
    study, path = hw.Study(WIRING, random_state=0), tmp_path / f"monday.{suffix}"
    own = {"lot": ["007", "1,250", None], "batch": ["x", "y", "z"], "note": ["=1+1", None, "NA"]}
    plate = study.ask(3).assign(y=[1, 0, None], a=None, h=[None, 1, None], **own)
    hw.write_table(plate.reset_index(), path)
    study.tell(path)
    study.tell({"a": [None], "b": [1], "c": [0], "y": [1]}, observed=True)
    exported = study.trials()
    cells = exported.astype(object).where(exported.notna(), None)
    assert cells[list(own)][:3].to_dict("list") == own
    assert cells.batch_.tolist() == ["monday", "monday", None, "records 4"]
    assert (cells.h.tolist(), cells.a.count()) == ([None, "1", None, None], 3)
    hw.write_table(exported.reset_index(), path)
    assert study.tell(path).new == 0
    pd.testing.assert_frame_equal(study.trials(), exported)


def test_notes_do_no_harm_and_all_bad_cells_are_listed(tmp_path):
    study, path = hw.Study(WIRING, random_state=0), tmp_path / "plate.csv"
    first, second, third = study.ask(3).to_csv(header=False).split()
    notes = "\n\nRun on Monday, by the early shift\nTotal,,,,1\n"
    path.write_text(f"trial,a,b,c,y\n{first},2\n{second[:-1]}x,1\n{third},yes please{notes}")
    with pytest.raises(hw.InputError, match=r"(?s)line 2: 'y'.*line 3: 'c'.*line 4: 'y'"):
        study.tell(path)
    path.write_text(f"trial,a,b,c,y\n{first},0,1\n")
    with pytest.raises(hw.InputError, match="line 2: 6 cells, but the header has 5"):
        study.tell(path)
    path.write_text(f"trial,a,b,c,y\n{first},0,,oven was hot\n{second},1\n{third}{notes}")
    told = study.tell(path)
    assert (told.new, told.blank, told.notes) == (2, 1, 2)
    assert "oven was hot" in study.trials().iloc[0].tolist()


def test_a_workbook_offers_the_outcomes(tmp_path):
    states = {"y": ["=bad, very", "good"], "a": ["a rather long name for a state", "b"]}
    study, path = hw.Study(hw.Structure({"y": ["a"]}, states), random_state=0), tmp_path / "p.xlsx"
    study.ask(8, path=path)
    book = load_workbook(path)
    sheet, [menu] = book.active, book.active.data_validations.dataValidation
    tab, cells = menu.formula1.split("!")
    assert [(c.value, c.data_type) for [c] in book[tab][cells]] == [(s, "s") for s in states["y"]]
    assert (str(menu.sqref), sheet.freeze_panes) == ("C2:C9", "A2")
    assert sheet.column_dimensions["B"].width > 30
    for [cell] in sheet["C2:C9"]:
        cell.value = "good"
    book.save(path)
    assert study.tell(path).new == len(study.ask(8, path=path)) == 8


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_upgrade_that_dies_changes_nothing(tmp_path, monkeypatch, version):
    def stored_version():
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    path = shutil.copy(FIXTURES / f"study-v{version}.db", tmp_path / "lab.db")
    study, change = hw.Study.open(path), store.Transaction.change
    before = study.trials()

    def die(records, *arguments, **values):
        change(records, *arguments, **values)
        records._run.__self__.execute("PRAGMA cache_size = 0")
        for each in tmp_path.glob("lab.db*"):  # all that a killed process leaves
            shutil.copy(each, tmp_path / each.name.replace("lab", "killed"))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(store.Transaction, "change", die)
        study.correct(before.index[0], None)
    assert stored_version() == version
    pd.testing.assert_frame_equal(hw.Study.open(tmp_path / "killed.db").trials(), before)
    study.ask(1)
    assert stored_version() == 4
    assert study.trials()[:-1].equals(before)


def test_the_third_schema_opens_whole():
    table = hw.Study.open(FIXTURES / "study-v3.db").trials()
    assert table.fillna("").to_dict("list") == {
        "a": ["1", "0", ""],
        "b": ["0", "1", "1"],
        "c": ["1", "0", "0"],
        "y": ["1", "0", "1"],
        "h": ["", "1", ""],
        "lot": ["007", "", ""],
        "batch": ["monday", "log", "log"],
        "observed": [False, True, True],
    }


@pytest.mark.parametrize(
    "levels", [np.arange(0.1, 0.45, 0.1), np.logspace(-6, 1, 4), [1 / 3, 2e4 / 3]]
)
@pytest.mark.parametrize("saved", ["xlsx", "%.15g", "%.6g", "with commas"])
def test_a_level_is_known_after_a_spreadsheet_has_rounded_it(tmp_path, levels, saved):
    study = hw.Study(hw.Structure({"y": ["dose"]}, {"dose": list(map(float, levels))}))
    sheet = pd.DataFrame({"dose": levels, "y": 1})
    if saved == "xlsx":
        sheet.to_excel(path := tmp_path / "plate.xlsx", index=False)
    else:
        style = {"float_format": saved}
        if saved == "with commas":
            style = {"float_format": "%.9g", "sep": ";", "decimal": ","}
        sheet.to_csv(path := tmp_path / "plate.csv", index=False, **style)
    study.tell(path)
    assert study.trials().dose.tolist() == list(levels)


@pytest.mark.parametrize("dose", [0.33, 0.333334, 0.6666667, 1_000_001, 1_000_000.5])
def test_another_number_is_no_rounded_level(dose):
    study = hw.Study(hw.Structure({"y": ["dose"]}, {"dose": [1 / 3, 2 / 3, 0.66666668, 10**6]}))
    with pytest.raises(hw.InputError, match="has no state"):
        study.tell({"dose": dose, "y": 1})


def test_an_export_carries_its_records_over_and_a_legend_is_no_trial(tmp_path):
    old, new = hw.Study(WIRING), hw.Study(WIRING)
    old.tell(records(5, np.random.default_rng(0)), observed=True)
    old.tell(records(3, np.random.default_rng(1)))
    new.tell(old.trials().reset_index(drop=True))
    assert new.trials().observed.tolist() == [True] * 5 + [False] * 3
    (tmp_path / "log.csv").write_text("a,b,c,y\n0,1,1,1\n\nLegend:\n,,,0\n,,,1\n")
    assert new.tell(tmp_path / "log.csv").new == 1
