"""A Parquet column's type does not depend on which of its rows come first."""

import weakref
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from hiddenwood_adapters import predicting
from tests.adapters.cli.running import run

VALUES = {
    "text": "007",
    "flag": True,
    "list": [1, 2],
    "date": date(2024, 2, 29),
    "time": datetime(2024, 2, 29, 12, tzinfo=UTC),
    "id": 2**60 + 1,
    "money": Decimal("1.10"),
    "record": {"a": 1, "b": "x"},
}


def written(path, parts):
    hw.write_table((pd.DataFrame({"c": part}) for part in parts), path)
    assert len(pd.read_parquet(path)) == len(hw.read_table(path)) == sum(map(len, parts))
    return pq.read_table(path)["c"].to_pylist()


@pytest.mark.parametrize("dtype", [object, float, "string", "category", "Int64", "datetime64[ns]"])
def test_nulls_of_any_dtype_may_come_before_or_after_any_values(tmp_path, dtype):
    nulls = pd.DataFrame({name: pd.Series([None], dtype=dtype) for name in VALUES})
    hw.write_table([nulls, pd.DataFrame([VALUES]), nulls], path := tmp_path / "t.parquet")
    gaps = dict.fromkeys(VALUES)
    assert pq.read_table(path).to_pylist() == [gaps, VALUES, gaps]
    assert hw.read_table(path).iloc[1].map(str).tolist() == [
        str(np.array(value) if name == "list" else value) for name, value in VALUES.items()
    ]


@pytest.mark.parametrize(
    ("parts", "wanted"),
    [
        ([[1], [2.5], [None]], [1, 2.5, None]),
        ([pd.array([1], "Int64"), [2.5]], [1, 2.5]),
        ([np.float32([0.5]), [0.1]], [0.5, 0.1]),
        ([np.int8([1]), [2**60 + 1], [np.nan]], [1, 2**60 + 1, None]),
        ([[10**18], [0.5]], [10**18, 0.5]),
        ([[[]], [[1]], [[0.5]]], [[], [1], [0.5]]),
        ([pd.Categorical(["a"]), pd.Categorical(["b"]), [None]], ["a", "b", None]),
        ([pd.Categorical(["a"]), ["b"]], ["a", "b"]),
        ([[Decimal("1.5")], [Decimal("100.25")]], [Decimal("1.5"), Decimal("100.25")]),
        # No type but text holds both.
        ([[7], ["007"], [1.5]], ["7", "007", "1.5"]),
        ([[True], [2.5]], ["True", "2.5"]),
        ([[2**60 + 1], [0.5]], [str(2**60 + 1), "0.5"]),
        ([[date(2024, 1, 2)], [datetime(2024, 1, 2, 3)]], ["2024-01-02", "2024-01-02 03:00:00"]),
    ],
)
def test_values_survive_in_any_order_of_parts_and_in_one_part(tmp_path, parts, wanted):
    path = tmp_path / "t.parquet"
    for order in permutations(range(len(parts))):
        in_order = [wanted[at] for at in order]
        assert written(path, [parts[at] for at in order]) == in_order
        together = pd.Series([parts[at][0] for at in order], dtype=object)
        assert written(path, [together]) == in_order


def test_a_column_keeps_its_dtype_though_another_changes(tmp_path):
    parts = [pd.DataFrame({"n": pd.array([1, None]), "x": x}) for x in (1, 0.5)]
    hw.write_table(parts, tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "t.parquet"), pd.concat(parts, ignore_index=True)
    )


def test_parts_are_not_held_while_a_column_is_null(tmp_path):
    arrays = []

    def parts():
        for _ in range(10):
            x = np.ones(5)
            arrays.append(weakref.ref(x))
            yield pd.DataFrame({"x": x, "late": None}, copy=False)
        assert 1 <= sum(each() is not None for each in arrays) <= 2

    hw.write_table(parts(), tmp_path / "t.parquet")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_parts_with_other_columns_are_refused(tmp_path, suffix):
    part = pd.DataFrame({"a": [1], "b": [2]})
    with pytest.raises(hw.InputError, match=r"part 2 .*same order"):
        hw.write_table([part, part[["b", "a"]]], tmp_path / f"t.{suffix}")


def late(n_nulls, values):
    return pa.table({name: [None] * n_nulls + [value] for name, value in values.items()})


@pytest.mark.parametrize("by_pandas", [False, True])
def test_columns_that_start_with_nulls_pass_through_predict(
    identity, tmp_path, monkeypatch, by_pandas
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predicting, "_CELLS_A_CHUNK", 20)
    passed = late(4, VALUES)
    source = passed.append_column("x", [[0.5] * 5])
    if by_pandas:
        source = pa.Table.from_pandas(source.to_pandas(types_mapper=pd.ArrowDtype))
    pq.write_table(source, "in.parquet", row_group_size=2)
    hw.save(identity, "m.hw")
    for suffix in ("parquet", "csv", "xlsx"):
        run(f"predict m.hw in.parquet -o out.{suffix}")
    assert pq.read_table("out.parquet") == passed.append_column("prediction", [[0.5] * 5])
    assert pd.read_parquet("out.parquet").id[4] == VALUES["id"]
    for name in ("in.parquet", "out.parquet", "out.csv", "out.xlsx"):
        table = hw.read_table(name)[list(VALUES)]
        assert table[:4].isna().all(axis=None)
        for column in ("text", "flag", "id", "date"):
            assert str(table[column][4]) == str(VALUES[column])


def test_inputs_that_start_with_nulls_are_gaps(tmp_path, monkeypatch):
    X = pd.DataFrame({"kind": ["oak", "elm"] * 20, "wet": [True, True, False, False] * 10})
    y = 2.0 * (X.kind == "oak") + X.wet
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, DecisionTreeRegressor()).fit(X, y)
    model = hw.expect(pipeline, X, density=hw.Mixture(method="em"))
    monkeypatch.setattr(predicting, "_CELLS_A_CHUNK", 4)
    source = late(5, {"kind": "oak", "wet": True})
    pq.write_table(source, path := tmp_path / "in.parquet", row_group_size=2)
    hw.predict_file(model, path, tmp_path / "out.parquet")
    streamed = hw.read_table(tmp_path / "out.parquet").prediction
    np.testing.assert_allclose(streamed, [1.5] * 5 + [3], atol=0.05)
    np.testing.assert_allclose(streamed, model.predict(hw.read_table(path)))
