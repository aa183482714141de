import csv
import gzip
import io
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hiddenwood as hw
from hiddenwood_adapters.files.tables import blocks, csv_blocks, parquet
from tests import sweeps

CLEAN = pd.DataFrame(
    {"town": ["Köln", "None", np.nan], "rain": [1234.5, np.nan, -0.25], "days": [3, 40, 5]}
)
TEXT = "town,rain,days\nKöln,1234.5,3\nNone,,40\n,-0.25,5\n"
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


def read(text, **options):
    return hw.read_table(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        EUROPEAN,
        EUROPEAN.replace("1234", "1.234"),
        TEXT.replace("1234.5", '"1,234.5"'),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", " ,  "),
        TEXT.replace("\n", "\r\n\r\n"),
        TEXT.replace("\n", ",,\n") + ",,,,\n",
        "Rainfall, by town\n\n" + TEXT,
        "Rainfall;;\n;;\n" + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        *(
            TEXT.replace(",,", f",{gap},").replace("\n,", f"\n{gap},")
            for gap in ("NA", "N/A", "NaN", "null", "?")
        ),
        *(TEXT.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-be")),
        gzip.compress(TEXT.encode(), mtime=0),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    pd.testing.assert_frame_equal(read(content), CLEAN)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"])
def test_what_we_write_reads_back(tmp_path, suffix):
    hw.write_table([CLEAN[:2], CLEAN[2:]], tmp_path / f"t{suffix}")
    pd.testing.assert_frame_equal(hw.read_table(tmp_path / f"t{suffix}"), CLEAN)


def test_a_file_is_converted_by_writing_its_path(tmp_path):
    (tmp_path / "t.csv").write_text(EUROPEAN, "utf-8")
    hw.write_table(tmp_path / "t.csv", tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(hw.read_table(tmp_path / "t.parquet"), CLEAN)


def test_a_known_state_named_like_a_gap_survives():
    table = read(
        "region,flag\nNA,TRUE\nN/A,false\n",
        states={"region": ["EU", "NA"], "flag": ["true", "false"]},
    )
    assert table.fillna("gap").to_numpy().tolist() == [["NA", "true"], ["gap", "false"]]


def test_ids_lose_no_digits():
    table = read("zip,id\n01234,9007199254740993\n99999,\n")
    assert (table.zip[0], table.id[0]) == ("01234", 9007199254740993)


def test_an_ambiguous_number_is_refused_until_the_mark_is_named():
    text = "a;b\n1;2\n1,234;5\n"
    with pytest.raises(hw.InputError, match=r"line 3: '1,234'.*'a'"):
        read(text)
    assert [read(text, decimal=mark).a[1] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT + "Bonn,1\n", "line 5: 2 cells"),
        (TEXT + "Bonn,1,5,7\n", "line 5: 4 cells"),
        (TEXT + 'Bonn,1,"5\nUlm,2,3\n', "line 5: a quote"),
        (TEXT + TEXT, "line 5: the header"),
        ("a,a\n1,2\n", "'a' twice"),
        ("0.5,1.5\n1,2\n", "header"),
        ("\n\n", "empty"),
        (b"PK\x03\x04 and no more", "xlsx"),
        (b"PAR1 and no more", "Parquet"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "gzip"),
    ],
)
def test_a_faulty_table_is_refused_by_line(text, words):
    with pytest.raises(hw.InputError, match=words):
        read(text)


def test_a_stray_word_in_a_numeric_column_gets_a_warning():
    with pytest.warns(hw.HiddenwoodWarning, match="'unknown' on line 22"):
        read("x\n" + "".join(f"{n}.5\n" for n in range(20)) + "unknown\n")


def test_a_row_of_totals_gets_a_warning():
    with pytest.warns(hw.HiddenwoodWarning, match="Line 5"):
        read(TEXT + "Total,1234.25,48\n")


def test_a_formula_without_a_result_is_no_gap(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2*2"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(hw.InputError, match="B2"):
        hw.read_table(tmp_path / "t.xlsx")


@given(st.from_regex(r"'{0,2}[=+@-][A-Z(]{1,4}", fullmatch=True))
def test_text_never_becomes_a_formula(tmp_path_factory, text):
    folder, table = tmp_path_factory.mktemp("t"), pd.DataFrame({text: [text], "n": [-1]})
    hw.write_table(table, folder / "t.csv")
    assert all(line.startswith("'") for line in (folder / "t.csv").read_text().splitlines())
    pd.testing.assert_frame_equal(hw.read_table(folder / "t.csv"), table)
    hw.write_table(table, folder / "t.xlsx")
    assert [cell.data_type for cell in openpyxl.load_workbook(folder / "t.xlsx").active["A"]] == [
        "s",
        "s",
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def failing():
        yield CLEAN
        raise hw.InputError("midway")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(hw.InputError, match="midway"):
        hw.write_table(failing(), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("n_plain", [0, 30_000])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", each) for each in ("Köln", "España niño", "Århus Tromsø", "£5 m² ½", "naïve")),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва Казань"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp932", "東京 大阪 さいたま"),
        ("gb18030", "北京 上海 广州"),
    ],
)
def test_a_code_page_is_guessed_aloud_however_late_its_letters_come(encoding, words, n_plain):
    towns = ["Bonn"] * n_plain + words.split()
    content = "".join(f"{town},x\n" for town in ["town", *towns]).encode(encoding)
    with pytest.warns(hw.HiddenwoodWarning, match=r"read as \w+\. .*encoding="):
        assert read(content).town.tolist() == towns
    assert read(content, encoding=encoding).town.tolist() == towns


def test_a_refusal_carries_its_place_as_data(tmp_path):
    (tmp_path / "t.csv").write_text(TEXT + "Bonn,1\n", "utf-8")
    with pytest.raises(hw.InputError) as caught:
        hw.read_table(tmp_path / "t.csv")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.file, error.line, error.row) == (str(tmp_path / "t.csv"), 5, None)
        assert str(error) == f"{error.file}, line 5: {error.reason}"
        assert error.reason.startswith("2 cells")


def test_a_title_as_wide_as_the_table_is_warned_of():
    with pytest.warns(hw.HiddenwoodWarning, match="header"):
        hw.read_table(io.StringIO("Report,2026\narea,rooms\n10,2\n30,4\n"))


def test_a_workbook_gets_as_text_what_a_cell_cannot_hold(tmp_path):
    cells = [pd.Timestamp("2024-01-01 12:00", tz="UTC"), [1, 2], float("-inf"), 2**60 + 1]
    hw.write_table(pd.DataFrame([cells], columns=list("abcd")), tmp_path / "t.xlsx")
    assert pd.read_excel(tmp_path / "t.xlsx", dtype=str).iloc[0].tolist() == list(map(str, cells))


@pytest.mark.parametrize("row", [["x" * 40_000], [1] * 17_000], ids=["long", "wide"])
def test_what_a_workbook_would_cut_short_is_refused(tmp_path, row):
    with pytest.raises(hw.InputError, match="Use CSV"):
        hw.write_table(pd.DataFrame([row]), tmp_path / "t.xlsx")


def test_accents_get_a_byte_order_mark_for_excel(tmp_path):
    parts = [pd.DataFrame({"town": [name]}) for name in ("Leeds", "Łódź")]
    hw.write_table(parts, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == "town\r\nLeeds\r\nŁódź\r\n".encode("utf-8-sig")


CELLS = [
    "1",
    "-2.5",
    "+7",
    "1e999",
    "",
    " ",
    "NA",
    "x y",
    ' "a,b"',
    '"c ""d"""',
    '"e\nf"',
    'g"h',
    "é",
]


@sweeps.examples(60)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2), max_size=12),
    st.sampled_from(["", "\n", "1\n", "1,2,\n", "1,2,3\n", '1,"2\n', "a,b\n", "Total,3"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 30),
)
def test_rows_and_lines_are_the_csv_modules_wherever_a_stretch_ends(rows, oddity, end, size):
    lines = ["a,b\n", "1,2\n", *(",".join(row) + "\n" for row in rows)]
    lines.insert(2 + size % (len(rows) + 1), oddity)
    text = "".join(lines).replace("\n", end)
    reader, wanted, line = (
        csv.reader(io.StringIO(text + end + "\0", ""), skipinitialspace=True),
        [],
        1,
    )
    for row in reader:
        if row:
            wanted.append((line, [cell.strip() for cell in row]))
        line = reader.line_num + 1

    def found():
        _, parts = csv_blocks.csv_blocks(io.StringIO(text, ""))
        return [
            (line, [cell.strip() for cell in row.values()][:width])
            for part in parts
            for line, width, row in zip(
                part.lines, part.widths, part.cells.to_pylist(), strict=True
            )
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_blocks, "HEAD_ROWS", 2)
        patch.setattr(csv_blocks, "_STRETCH", size)
        if wanted[-1][1] == ["\0"]:
            assert found() == wanted[:-1]
        else:
            with pytest.raises(hw.InputError, match=f"line {wanted[-1][0]}: a quote is never"):
                found()


def test_a_long_table_reads_as_pandas_reads_it_and_keeps_its_lines():
    rng, n_rows = np.random.default_rng(0), 70_000
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "n": rng.integers(-9, 9, n_rows)})
    table = table.assign(word=rng.choice(["oak", "elm, red", None], n_rows), on=table.x > 0)
    table.loc[50_000, ["x", "word"]] = np.nan, "two\nlines"
    text = table.to_csv(index=False)
    wanted = pd.read_csv(io.StringIO(text))
    pd.testing.assert_frame_equal(read(text), wanted, rtol=1e-12)
    with pytest.raises(hw.InputError, match="line 70003: 5 cells"):
        read(text + "1,2,oak,True,5\n")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(("limit", "size"), [("MAX_CELLS", 9), ("MAX_COLUMNS", 3)])
def test_a_limit_holds_to_the_cell(tmp_path, monkeypatch, suffix, limit, size):
    hw.write_table(CLEAN, path := tmp_path / f"t{suffix}")
    monkeypatch.setattr(blocks, limit, size)
    assert hw.read_table(path).shape == (3, 3)
    monkeypatch.setattr(blocks, limit, size - 1)
    with pytest.raises(hw.InputError, match="limit"):
        hw.read_table(path)


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    def full(*_, **__):
        raise pa.ArrowMemoryError

    hw.write_table(CLEAN, tmp_path / "t.parquet")
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", full)
    with pytest.raises(hw.InputError, match=r"t\.parquet: there is not enough memory"):
        hw.read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("index", [None, "id", ["kind", "a.b"]])
def test_parquet_read_in_groups_of_columns_is_the_same_table(tmp_path, monkeypatch, index):
    table = pd.DataFrame({"id": [7, 7, 2], "a": [0.5, None, 2], "a.b": ["x", "y", None]})
    table = table.assign(kind=pd.Categorical([*"uvu"]), long=pd.array([2**60 + 1, None, 3]))
    stored = table.set_index(index) if index else table
    stored.to_parquet(path := tmp_path / "t.parquet")
    monkeypatch.setattr(parquet, "MAX_CELLS", 16 * 3)
    pd.testing.assert_frame_equal(hw.read_table(path), stored.reset_index(drop=not index))
