"""A trial is known by its id, and a row without one by its batch: none is lost or counts twice."""

import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from openpyxl.comments import Comment

import hiddenwood as hw
from tests.references import FIXTURES

STRUCTURE = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
ROWS = pd.DataFrame(np.random.default_rng(0).integers(2, size=(260, 4)), columns=list("abcy"))


@pytest.fixture
def study():
    return hw.Study(STRUCTURE, random_state=0)


@pytest.fixture
def tell(study, tmp_path):
    """Saves the rows under a name and tells that file. Returns the study's number of outcomes."""

    def told(rows, name, **options):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        study.tell(tmp_path / f"{name}.csv", **options)
        return study.n_trials

    return told


def plate_of(study, n):
    return study.ask(n).reset_index().assign(y=1)


def sizes(study):
    return study.batches().rows.to_dict()


class TestRowsWithoutAnId:
    @pytest.mark.parametrize("rows", [ROWS, ROWS[:200], ROWS.sort_values("y")])
    def test_a_sheet_may_come_again_sorted_or_longer(self, tell, rows):
        tell(ROWS[:200], "log")
        assert tell(rows, "log") == len(rows)

    def test_a_shorter_sheet_is_not_passed_over(self, tell):
        tell(ROWS[:200], "log")
        with pytest.raises(hw.InputError, match=r"only 120.*--replace.*--batch"):
            tell(ROWS[:120], "log")
        assert tell(ROWS[:120], "log", replace=True) == 120

    def test_a_corrected_row_is_refused_by_its_line_and_its_trial(self, tell):
        tell(ROWS[:200], "log")
        with pytest.raises(hw.InputError, match=r"trial \w+-0*151 ") as caught:
            tell(ROWS[:200].assign(y=ROWS.y ^ (ROWS.index == 150)), "log")
        assert caught.value.line == 152

    @pytest.mark.parametrize(
        "rows", [ROWS, ROWS[:200].sort_values("y"), ROWS[30:200], ROWS[:202].sort_values("a")]
    )
    @pytest.mark.parametrize("batch", ["log", "copy"])
    def test_identical_rows_under_a_new_name_are_what_the_user_says(self, tell, rows, batch):
        tell(ROWS[:200], "log")
        with pytest.raises(hw.InputError, match=r"--batch 'log'.*--batch 'copy'"):
            tell(rows, "copy")
        total = max(len(rows), 200) if batch == "log" else 200 + len(rows)
        assert tell(rows, "copy", batch=batch) == total

    def test_a_plate_that_lost_its_ids_does_not_count_twice(self, study, tell):
        tell(plate := plate_of(study, 12), "monday")
        with pytest.raises(hw.InputError, match="give their ids"):
            tell(plate.drop(columns="trial"), "tidy")

    @pytest.mark.parametrize(("name", "batch"), [("plate", None), ("tidy", None), ("x", "x")])
    @pytest.mark.parametrize("n_filled", [5, 12])
    @pytest.mark.parametrize("is_same", [False, True])
    def test_ids_that_come_late_do_not_count_a_plate_twice(
        self, study, tell, name, batch, n_filled, is_same
    ):
        plate = plate_of(study, 12)
        tell(plate.drop(columns="trial")[:n_filled], name)
        with pytest.raises(hw.InputError, match=rf"'{name}'.*withdraw.*--batch"):
            tell(plate[::-1], "plate", batch=batch)
        if is_same:
            study.withdraw(name)
        assert tell(plate, "plate", batch=None if is_same else "new") == 12 + n_filled * (
            not is_same
        )

    def test_a_log_from_before_a_plate_is_no_copy_of_it(self, study, tell):
        tell(ROWS, "log")
        assert tell(plate_of(study, 8), "plate") == 268

    @pytest.mark.parametrize(("batch", "total"), [("results", 2), ("tuesday", 4)])
    def test_one_name_in_two_folders_is_what_the_user_says(self, tell, tmp_path, batch, total):
        (tmp_path / "tue").mkdir()
        tell(ROWS[:2], "results")
        with pytest.raises(hw.InputError, match=r"another folder.*--batch 'results'.*new batch"):
            tell(ROWS[:2], "tue/results")
        assert tell(ROWS[:2], "tue/results", batch=batch) == total
        if batch == "results":
            assert tell(ROWS[:9], "tue/results") == 9

    @pytest.mark.parametrize(("batch", "total"), [("today", 10), ("tuesday", 11)])
    def test_an_old_row_among_many_new_ones_is_what_the_user_says(self, tell, batch, total):
        rows = ROWS.drop_duplicates()[:10]
        tell(rows[4:5], "today")
        with pytest.raises(hw.InputError, match=r"--batch 'today'.*new batch"):
            tell(rows, "today")
        assert tell(rows, "today", batch=batch) == total

    def test_a_log_may_grow_at_its_end_by_any_amount(self, tell):
        assert [tell(ROWS[:n], "log") for n in (1, 10, 200)] == [1, 10, 200]

    @pytest.mark.parametrize("is_dated", [False, True])
    def test_daily_sheets_of_one_design_all_count(self, study, tell, is_dated):
        design, rng = ROWS[list("abc")].drop_duplicates(), np.random.default_rng(0)
        days = [design.assign(y=1 * (rng.random(8) < 0.05 + 0.9 * design.a)) for _ in range(30)]
        n_refused = 0
        for day, rows in enumerate(days):
            try:
                tell(rows.assign(date=day) if is_dated else rows, f"day{day}")
            except hw.InputError:
                n_refused += 1
                tell(rows, f"day{day}", batch=f"day{day}")
        assert study.trials().y.astype(int).tolist() == pd.concat(days).y.tolist()
        assert n_refused == (0 if is_dated else 30 - len({tuple(rows.y) for rows in days}))

    @pytest.mark.parametrize("replace", [False, True])
    def test_a_reused_file_name_is_not_taken_for_its_first_batch(self, tell, replace):
        tell(ROWS[:4], "today")
        tell(ROWS[:9], "today", batch="tuesday")
        with pytest.raises(hw.InputError, match="told as the batch 'tuesday'"):
            tell(ROWS[:9], "today", replace=replace)
        assert tell(ROWS[:9], "today", batch="tuesday", replace=replace) == 13

    def test_measurements_and_notes_that_come_later_are_kept(self, study, tell):
        tell(ROWS[:60], "log")
        fuller = ROWS[:70].assign(h=ROWS.a.where(ROWS.index % 3 == 0), lot=ROWS.index[:70])
        assert tell(fuller.sample(frac=1, random_state=0), "log") == 70
        kept = study.trials()[list(fuller)].astype(float).sort_values("lot")
        np.testing.assert_array_equal(kept, fuller)
        with pytest.raises(hw.InputError, match="--replace"):
            tell(fuller.assign(h=1 - fuller.h), "log")

    def test_a_measurement_in_the_wrong_case_is_not_passed_over(self, study):
        with pytest.raises(hw.InputError, match="name it 'h'"):
            study.tell(ROWS.assign(H=ROWS.a))
        assert study.tell(ROWS.assign(H=7.5)).new == 260

    def test_each_worksheet_is_a_batch(self, study, tmp_path):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            ROWS[:8].to_excel(book, sheet_name="one", index=False)
            ROWS[8:20].to_excel(book, sheet_name="two", index=False)
        with pytest.raises(hw.InputError, match=r"book\.xlsx.*'two'.*--sheet"):
            study.tell(path)
        for sheet in ("one", "two", "one"):
            study.tell(hw.TableFile(path, sheet=sheet))
        assert sizes(study) == {"book/one": 8, "book/two": 12}


class TestPlates:
    def test_plates_under_one_file_name_are_replaced_and_withdrawn_alone(self, study, tell):
        plates = [plate_of(study, 10) for _ in range(3)]
        for plate in plates:
            tell(plate[:4], "plate")
            tell(plate[4:], "plate")
        assert sizes(study) == {"plate": 10, "plate#2": 10, "plate#3": 10}
        assert tell(plates[1][:6].assign(y=[None, 0, 0, 0, 0, 0]), "plate", replace=True) == 25
        assert study.trials().y.fillna("pending")[10:16].tolist() == ["pending", *"00000"]
        assert (study.withdraw("plate#3"), sizes(study)) == (10, {"plate": 10, "plate#2": 5})

    def test_extra_rows_stay_with_their_plate(self, study, tell):
        for extra in (ROWS[:1], ROWS[1:3]):
            sheet = pd.concat([plate_of(study, 5), extra])
            tell(sheet.assign(y=sheet.y.where(sheet.trial.isna())), "plate")
            tell(sheet, "plate")
            tell(sheet, "renamed")
        assert sizes(study) == {"plate": 6, "plate#2": 7}
        assert tell(sheet[:5], "plate", batch="plate#2", replace=True) == 11

    @pytest.mark.parametrize(("option", "total"), [({"replace": True}, 12), ({"batch": "p"}, 13)])
    @pytest.mark.parametrize("outcome", [0, 1])
    def test_a_cleared_id_does_not_count_its_trial_twice(self, study, tell, option, total, outcome):
        tell(plate := plate_of(study, 12), "p")
        plate.loc[3, ["trial", "y"]] = None, outcome
        with pytest.raises(hw.InputError, match=r"-00004.*--replace.*--batch 'p'"):
            tell(plate, "p")
        assert [tell(plate, "p", **option), tell(plate, "p")] == [total] * 2

    def test_one_half_of_a_plate_does_not_replace_the_other(self, study, tell):
        plate = plate_of(study, 8)
        assert [tell(half, "today") for half in (plate[:4], plate[4:])] == [4, 8]
        with pytest.raises(hw.InputError, match="lacks some trials"):
            tell(plate[4:].assign(y=0), "today", replace=True)
        assert study.tell(plate[4:], batch="today", replace=True).withdrawn == 4

    def test_each_half_of_a_plate_may_have_its_own_control(self, study, tell):
        plate = plate_of(study, 8)
        ann, bob = (pd.concat([half, ROWS[:1]]) for half in (plate[:4], plate[4:]))
        tell(ann, "ann")
        with pytest.raises(hw.InputError, match="--batch 'ann'"):
            tell(bob, "bob")
        assert [tell(bob, "bob", batch="bob"), tell(bob, "bob"), tell(ann, "ann")] == [10] * 3

    def test_plates_pasted_together_count_their_extra_rows_once(self, study, tell):
        sheets = [pd.concat([plate_of(study, 4), extra]) for extra in (ROWS[:2], ROWS[2:4])]
        assert [tell(sheet, "plate") for sheet in sheets] == [6, 12]
        assert tell(pd.concat(sheets), "all") == 12

    @pytest.mark.parametrize("untold", [None, "title", "comment", "row"])
    def test_a_new_plate_replaces_a_sheet_only_if_all_of_it_was_told(self, study, tmp_path, untold):
        sheet, path = pd.concat([plate_of(study, 3), ROWS[:1]]), tmp_path / "plate.xlsx"
        sheet.to_excel(path, index=False)
        study.tell(path)
        book = load_workbook(path)
        if untold == "title":
            book.active.insert_rows(1)
            book.active["A1"] = "Lot 77"
        elif untold == "comment":
            book.active["B2"].comment = Comment("contaminated", "")
        elif untold == "row":
            book.active.append([None, *ROWS.iloc[0]])
        book.save(path)
        advice = "Tell it first" if untold == "row" else "would be lost. Name another file"
        with pytest.raises(hw.InputError, match=advice) if untold else nullcontext():
            study.ask(2, path=path)
        assert len(study.trials()) == (4 if untold else 6)

    def test_a_file_of_corrections_does_not_withdraw_the_rest(self, study, tell):
        tell(plate := plate_of(study, 10), "monday")
        with pytest.raises(hw.InputError, match="--batch 'monday'"):
            tell(plate[:2].assign(y=0), "fixes", replace=True)
        assert tell(plate.assign(y=0), "fixes", replace=True) == 10
        assert tell(plate[:2], "fixes", batch="monday", replace=True) == 2

    def test_plates_that_an_earlier_release_merged_are_replaced_alone(self, tmp_path):
        study = hw.Study.open(shutil.copy(FIXTURES / "study-v3.db", tmp_path))
        path = tmp_path / "monday.csv"
        plate_of(study, 4).to_csv(path, index=False)
        study.tell(path, batch="monday")
        pd.read_csv(path)[:3].to_csv(path, index=False)
        study.tell(path, replace=True)
        assert sizes(study) == {"monday": 4, "log": 2}

    @pytest.mark.parametrize("wells", [(None, None), ("A1", "B1")])
    def test_a_replicate_under_one_id_is_not_merged(self, study, wells):
        plate = plate_of(study, 2)
        with pytest.raises(hw.InputError, match=r"row 3: .* stands twice.*clear its id"):
            study.tell(pd.concat([plate.assign(well=well) for well in wells]))
        study.tell(plate.assign(well="A1"))
        with pytest.raises(hw.InputError, match=r"'A1' in the column 'well'.*clear its id"):
            study.tell(plate.assign(well="B1"))
        assert study.tell(plate.assign(well="B1", trial=None)).new == 2


class TestRecordsStayRecords:
    def test_through_a_replacement(self, study, tell):
        tell(ROWS[:20], "log", observed=True)
        assert tell(ROWS[:30].assign(y=1), "log", replace=True) == 30
        assert study.trials().observed.all()

    @pytest.mark.parametrize("own", [{}, {"observed": "Monday"}, {"observed": False, "batch": 7}])
    @pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
    def test_through_two_exports(self, study, tmp_path, own, suffix):
        study.tell(ROWS[:5].assign(**own), observed=True)
        study.tell(study.ask(3).assign(y=1))
        for _ in range(2):
            study.write_trials(path := tmp_path / f"all.{suffix}")
            hw.write_table(hw.read_table(path).drop(columns="trial"), path)
            study = hw.Study(STRUCTURE)
            study.tell(path)
            path.unlink()
        table = study.trials()
        assert table["observed_" if own else "observed"].tolist() == [True] * 5 + [False] * 3
        for name, cell in own.items():
            assert {str(each).removesuffix(".0") for each in table[name][:5]} == {str(cell)}

    def test_a_column_of_the_user_makes_no_records(self, study):
        with pytest.raises(hw.InputError, match="rename it"):
            study.tell(ROWS.assign(observed=True))
        study.tell(ROWS.assign(observed="yes"), batch="own")
        assert not study.batches().observed.item()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_an_export_replaces_only_what_was_told(study, tmp_path, suffix):
    path, plate = tmp_path / f"all.{suffix}", plate_of(study, 4)
    study.tell(plate[:3].assign(lot=["007", "8", None], weight=1 / 3), batch="1")
    study.write_trials(path)
    study.correct(plate.trial[0], 0)
    study.write_trials(path)
    export = study.trials().reset_index()
    for typed in ({"y": "1"}, {"note": "spilt"}, {"h": "0"}, {"y": "a typo"}):
        hw.write_table(export.assign(**typed), path)
        before = path.read_bytes()
        with pytest.raises(hw.InputError, match="Tell it first"):
            study.write_trials(path)
        assert path.read_bytes() == before


def test_a_batch_of_trials_and_records_is_listed_as_both(study):
    study.tell(ROWS[:3].assign(batch="old", observed=[True, True, False]), batch="mixed")
    listed = study.batches().loc["mixed"]
    assert (listed.rows, listed.records, listed.observed) == (3, 2, False)
