"""A workbook's numeric cells are numbers, whatever the text around them says."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hiddenwood as hw
from hiddenwood_adapters import predicting
from hiddenwood_adapters.files.tables.reading import read_chunks


def workbook(**columns):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row if type(cell.value) in (int, float)):
        cell.value = repr(cell.value)  # with all digits, as Excel writes them
        cell.data_type = "n"
    book.save(stream)
    stream.seek(0)
    return stream


@pytest.mark.parametrize("decimal", [None, ",", "."])
@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([1.125, 2.375, 4], float),
        ([1e-300, -1.5e300, 0.1 + 0.2], float),
        ([10**20, 3, 4], float),
        ([2**60 + 1, -3, 1250], np.int64),
        ([2**60 + 1, None, 0], "Int64"),
        ([1, None, 0], float),
        ([True, False, True], bool),
    ],
)
def test_stored_values_are_read_as_they_are(cells, dtype, decimal):
    table = hw.read_table(workbook(x=cells, t=["0,5", "7,25", "2"]), decimal=decimal)
    wanted = pd.DataFrame({"x": pd.Series(cells, dtype=dtype), "t": [0.5, 7.25, 2]})
    pd.testing.assert_frame_equal(table, wanted, check_exact=True)


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        ([1.125, "0,5", "1,250"], [1.125, 0.5, 1.25]),
        ([0.5, "1.234,5", "NA"], [0.5, 1234.5, np.nan]),
        ([1.125, "1,250.5", "1,250"], [1.125, 1250.5, 1250]),
        ([7, " 8", 9], [7, 8, 9]),
        ([7, "007", 1.5], ["7", "007", "1.5"]),
        ([1, True, "false"], ["1", "True", "false"]),
    ],
)
def test_a_column_may_mix_numbers_with_text(cells, wanted):
    table = hw.read_table(workbook(x=cells))
    pd.testing.assert_frame_equal(table, pd.DataFrame({"x": wanted}))


@pytest.mark.parametrize("columns", [{"t": [0.5, "1,250"]}, {"x": [0.5, 2], "t": [1, "1,250"]}])
def test_a_numeric_cell_does_not_settle_ambiguous_text(columns):
    with pytest.raises(hw.InputError, match=r"line 3: '1,250'.*decimal="):
        hw.read_table(workbook(**columns))
    read = [hw.read_table(workbook(**columns), decimal=mark).t[1] for mark in ",."]
    assert read == [1.25, 1250]


def test_a_stray_word_among_numeric_cells_gets_a_warning():
    with pytest.warns(hw.HiddenwoodWarning, match="'unknown' on line 22"):
        hw.read_table(workbook(x=[*(n + 0.5 for n in range(20)), "unknown"]))


@pytest.mark.parametrize(
    ("states", "wanted"),
    [
        ([1125, 2], [1.125, 2, 1125]),
        (["1125", "2.0"], [1.125, "2.0", "1125"]),
        (["1.125", "1125"], ["1.125", 2, "1125"]),
    ],
)
def test_a_numeric_cell_matches_only_a_state_of_its_value(states, wanted):
    book = workbook(x=[1.125, 2, 1125], t=["0,5"] * 3)
    assert hw.read_table(book, states={"x": states}, decimal=",").x.tolist() == wanted


def test_text_matches_a_state_by_the_files_decimal_mark():
    def read(text, states=(1.25, 1250), **options):
        return hw.read_table(io.StringIO(text), states={"x": states}, **options).x[0]

    assert read("x;t\n1.250;0,5\n") == read("x\tt\n1,250\t0.5\n") == 1250
    assert read("x;t\n1,250;a\n", decimal=",") == 1.25
    assert read("x,t\n1.250,a\n", states=[1250]) != 1250
    for other in "a", "0.5":  # Beside semicolons, another column's points do not settle a comma.
        with pytest.raises(hw.InputError, match="decimal="):
            read(f"x;t\n1,250;{other}\n")


def test_numbers_keep_their_rows_and_columns_in_chunks():
    x = [n + 0.125 for n in range(250)]  # more rows than are read to find the header
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in (["Title"], [], ["n", None, "x", "t"]):
        book.active.append(row)
    for n, value in enumerate(x):
        book.active.append([n, None, value, "0,5"])
    book.save(stream)
    stream.seek(0)
    chunks = [chunk.values for chunk in read_chunks(hw.TableFile(stream, drop=["n"]), {}, 21)]
    assert len(chunks) > 30
    assert pd.concat(chunks).to_dict("list") == {"x": x, "t": [0.5] * 250}


PASSED = {
    "price": [None, 4, 1e-20, 0.1 + 0.2],
    "count": [None, 1, None, 1250],
    "paid": [None, True, False, True],
    "code": ["007", None, "1,5", "12"],
    "mixed": [4, 1.125, "007", None],
}


@pytest.mark.parametrize("cells_a_chunk", [1, 12, 1000])
@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_cells_that_pass_through_keep_their_types(
    identity, tmp_path, monkeypatch, suffix, cells_a_chunk
):
    monkeypatch.setattr(predicting, "_CELLS_A_CHUNK", cells_a_chunk)
    source = hw.TableFile(workbook(x=["0,5", 1.125, 2.375, 4], **PASSED))
    hw.predict_file(identity, source, output := tmp_path / f"out.{suffix}")
    wanted = PASSED | {"prediction": [0.5, 1.125, 2.375, 4]}
    if suffix == "xlsx":
        columns = openpyxl.load_workbook(output).active.iter_cols(values_only=True)
        written = {name: cells for name, *cells in columns}
    else:
        written = pq.read_table(output).to_pydict()
        wanted["mixed"] = ["4", "1.125", "007", None]  # a Parquet column has one type
    assert written == wanted
    assert (type(written["paid"][1]), type(written["count"][1])) == (bool, int)


def test_a_cell_merged_down_gives_its_value_to_each_row(tmp_path):
    book = openpyxl.Workbook()
    top = [["Title"], [], ["a", "b", "c"], []]
    for row in (*top, ["lo", 1, 0], [None, 2], ["hi", 3], [None, 4, 7], [None, 5, 8]):
        book.active.append(row)
    for cells in ("A1:C2", "A3:A4", "B3:B4", "C3:C4", "A5:A6", "A7:A8", "C5:C7"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "merged.xlsx")
    assert hw.read_table(tmp_path / "merged.xlsx").fillna("gap").to_dict("list") == {
        "a": ["lo", "lo", "hi", "hi", "gap"],
        "b": [1, 2, 3, 4, 5],
        "c": [0, 0, 0, 7, 8],
    }
