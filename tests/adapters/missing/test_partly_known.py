"""Ranges and sets in place of values, against rejection sampling and enumeration."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from openpyxl import Workbook
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from tests import sweeps
from tests.adapters.missing.models import Formula, expect, xgboost_model
from tests.references import crossed, discrete_table, mixed_table

X, Y = mixed_table(500)
X = X.astype({"kind": "category"}).assign(noise=np.random.default_rng(1).normal(size=500))
SOURCE = xgboost_model(n_estimators=8, learning_rate=0.4, max_depth=4).fit(X, Y + X.noise)
DENSITIES = {
    "correlated": hw.Mixture(correlated=True, method="em", n_components=16),
    "uncorrelated": hw.Mixture(correlated=False, method="em", n_components=16),
    "circuit": hw.Circuit(n_states=4, max_iter=5),
}
GAPS = dict.fromkeys(X.columns)


@pytest.fixture(scope="module", params=DENSITIES)
def model(request):
    return expect(SOURCE, X, density=DENSITIES[request.param], precision="double")


@pytest.fixture(scope="module")
def plain():
    return expect(SOURCE, X, density=DENSITIES["uncorrelated"])


def accepted(model, row, n_draws=60_000):
    """The density's completions of the row that happen to agree with its ranges and sets."""
    partial = {name: cell for name, cell in row.items() if isinstance(cell, hw.Range | set)}
    gappy = pd.DataFrame([row | dict.fromkeys(partial)]).astype(X.dtypes)
    drawn = model.density_.complete(gappy, n_draws)
    for name, cell in partial.items():
        drawn = drawn[drawn[name].isin(cell) if isinstance(cell, set) else cell.holds(drawn[name])]
    return drawn


@pytest.mark.parametrize(
    "row",
    [
        {"size": hw.Range(0.5, 2), "age": 3.0, "kind": "yew", "noise": 0.0},
        GAPS | {"size": hw.Range(1.5, None)},
        GAPS | {"size": hw.Range(0.6, 3), "age": hw.Range(None, 4), "kind": {"oak", "yew"}},
    ],
)
def test_predictions_and_draws_are_those_of_rejection_sampling(model, row):
    drawn = accepted(model, row)
    outputs = SOURCE.predict(drawn)
    assert model.predict(row)[0] == pytest.approx(outputs.mean(), abs=0.02 * Y.std())
    assert model.predict_std(row)[0] == pytest.approx(outputs.std(), abs=0.03 * Y.std())
    low, high = model.predict_interval(row, level=0.8)
    assert np.mean((low < outputs - 1e-4) & (outputs + 1e-4 < high)) < 0.85
    assert np.mean((low < outputs + 1e-4) & (outputs - 1e-4 < high)) > 0.75

    completed = model.density_.complete(row, 4000).astype(X.dtypes)
    assert row["size"].holds(completed["size"]).all()
    assert set(completed.kind) == set(drawn.kind[drawn.kind.isin(completed.kind)])
    for name in ("size", "age"):
        assert completed[name].mean() == pytest.approx(drawn[name].mean(), abs=0.05 * X[name].std())


def network_density(table):
    network = DiscreteBayesianNetwork([("a", "b"), ("a", "d"), ("c", "d")])
    return hw.NetworkDensity(network.fit(table))


@pytest.fixture(
    scope="module", params=sweeps.sweep(["uncorrelated", "circuit", "network"], 0, 1, 2)
)
def discrete(request):
    table, y = discrete_table()
    source = xgboost_model(n_estimators=4).fit(table, y)
    density = DENSITIES.get(request.param) or network_density(table)
    every = pd.MultiIndex.from_product(
        [np.unique(table[name]) for name in table], names=list(table)
    )
    return expect(source, table, density=density, precision="double"), every.to_frame(index=False)


@given(st.integers(0, 10**6))
def test_the_sum_over_leaves_stays_exact(discrete, seed):
    (model, every), rng = discrete, np.random.default_rng(seed)
    chances, row = np.exp(model.density_.score_samples(every)), {}
    for name, column in every.items():
        values = set(rng.choice(column, 3).tolist())
        row[name] = values if rng.random() < 0.5 else hw.Range(min(values), max(values))
        chances *= [value in row[name] for value in column]
    if chances.any():  # A network may call the whole row impossible.
        wanted = np.average(model.predict(every), weights=chances)
        assert model.predict(row)[0] == pytest.approx(wanted, abs=1e-9)


def test_a_model_that_is_averaged_is_called_only_within_the_range():
    def capped(rows):
        assert rows["size"].max() <= ceiling
        return rows["size"].to_numpy()

    ceiling = np.inf
    model = expect(Formula(capped), X)
    ceiling, wanted = 1, X["size"][X["size"] <= 1].mean()
    assert model.predict(GAPS | {"size": hw.Range(None, 1)})[0] == pytest.approx(wanted, abs=0.03)


def test_trees_are_constant_beyond_their_last_split(model):
    row = X.iloc[0].to_dict()
    for known, number in (hw.Range(1e3, None), 1e3), (hw.Range(0.4242, 0.4242), 0.4242):
        wanted = model.predict(row | {"size": number})
        assert model.predict(row | {"size": known}) == pytest.approx(wanted)
        assert model.predict_std(row | {"size": known}) == 0
        assert known.holds(model.density_.complete(row | {"size": known}, 9)["size"]).all()
    assert model.predict(row | {"size": hw.Range(None, None)}) == model.predict(
        row | {"size": None}
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_a_completed_column_of_bounds_holds_numbers(plain, container):
    rows = container(
        {"size": ["<0.5", "7.5"], "age": [1, 2], "kind": ["oak", "yew"], "noise": [0, 0]}
    )
    below, given = plain.density_.complete(rows)["size"]
    assert below < 0.5
    assert float(given) == 7.5


def test_a_bound_beyond_whole_numbers_stands_for_a_whole_one():
    density = hw.Mixture(method="em").fit(pd.DataFrame({"visits": [0, 1, 2] * 20}))
    rows = pd.DataFrame({"visits": [">2", "<0", "0.2-0.4"]})
    assert density.complete(rows).visits.tolist() == [3, -1, pytest.approx(0.3, abs=0.1)]


LAB = pd.DataFrame(np.random.default_rng(0).uniform(0.3, 3, (300, 2)), columns=["crp", "iron"])


@pytest.mark.parametrize("density", DENSITIES)
def test_a_split_counts_in_a_range_where_the_density_has_no_value(density):
    table = LAB.assign(crp=LAB.crp + 10 * (LAB.crp > 2))
    tree = DecisionTreeRegressor().fit(table, table.crp > 5)
    model, row = expect(tree, table, density=DENSITIES[density]), {"crp": "6.5-8", "iron": 1}
    wanted = tree.predict(pd.DataFrame({"crp": np.linspace(6.5, 8, 999), "iron": 1})).mean()
    found = model.decide(row, threshold=0.5).iloc[0]
    assert 0.5 < wanted < 0.7
    assert (found.prediction, found.stability) == pytest.approx((wanted, wanted), abs=0.01)
    assert found.fetch == "crp"


def test_a_value_below_the_detection_limit_lies_evenly_between_0_and_that_limit():
    source = LogisticRegression(C=100).fit(LAB, LAB.crp + LAB.iron > 2)
    model, row = expect(source, LAB), {"crp": "<0.3", "iron": 1.8}
    outputs = source.predict_proba(pd.DataFrame({"crp": np.linspace(0, 0.3, 999), "iron": 1.8}))
    assert_allclose(model.predict_proba(row)[0], outputs.mean(axis=0), atol=0.005)
    bounds = np.array(model.predict_interval(row, level=0.8))[:, 0]
    assert_allclose(bounds, np.quantile(outputs, [0.1, 0.9], axis=0), atol=0.01)
    found = model.decide(row).iloc[0]
    assert found.stability == pytest.approx(np.mean(outputs[:, 0] > 0.5), abs=0.01)
    assert found.fetch == "crp"


def test_an_open_end_beyond_training_is_refused_only_if_the_model_keeps_changing():
    row = {"crp": ">5", "iron": 1}
    rising = expect(Formula(lambda rows: rows.crp.to_numpy()), LAB)
    with pytest.raises(hw.InputError, match=r"'crp' above 5, .* both its ends"):
        rising.predict(row)
    assert rising.predict(row | {"crp": "5 to 9"}) == pytest.approx(7, abs=0.01)
    assert expect(Formula(lambda rows: rows.crp.to_numpy().clip(0, 4)), LAB).predict(row) == 4


def test_an_open_end_is_refused_where_typical_rows_would_show_no_change():
    # The probability is 1 in every typical row, but the score keeps rising.
    source = LogisticRegression(C=1e6).fit(LAB, LAB.crp > LAB.iron)
    with pytest.raises(hw.InputError, match="as '9 to X'"):
        expect(source, LAB).decision_function({"crp": ">9", "iron": 1})

    model = expect(Formula(lambda rows: (rows.crp - rows.iron).to_numpy().clip(-1, 1)), LAB)
    assert model.predict({"crp": ">9", "iron": 1}) == 1
    with pytest.raises(hw.InputError, match="both its ends"):
        model.predict({"crp": ">9", "iron": 20})


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize(("text", "cell"), [("1.200", 1200), ("<1.200", "<1200")])
def test_a_bound_shows_the_decimal_mark_of_its_file(suffix, text, cell, tmp_path):
    model, path = expect(Formula(lambda rows: rows.iron.to_numpy()), LAB), tmp_path / f"lab{suffix}"
    cells = {"iron": [text, "<1.000"], "crp": ["<0,3", "1"], "pay": ["<5.000", ">=5.000"]}
    hw.write_table(pd.DataFrame(cells), path)
    assert hw.read_table(path).pay.tolist() == cells["pay"]
    wanted = model.predict({"crp": ["<0.3", 1], "iron": [cell, "<1000"]})
    assert_allclose(model.predict(path), wanted)
    assert_allclose(model.predict(hw.read_table(path)), wanted)


def test_a_band_among_numbers_follows_the_decimal_mark_but_a_category_keeps_its_name(tmp_path):
    path = tmp_path / "pay.csv"
    path.write_text("pay;group;age\n1.000-2.000;0;1,5\n1.250;1-999;2\n900;1.000+;3\n")
    table = hw.read_table(path)
    assert table.pay.tolist() == ["1000-2000", "1250", "900"]
    assert table.group.tolist() == ["0", "1-999", "1.000+"]


@pytest.mark.parametrize("text", ["1.000-2.000", ">1.000", "1.000 to 1.999"])
def test_a_range_that_may_be_of_thousands_needs_a_known_mark(text, tmp_path):
    model, path = expect(Formula(lambda rows: rows.iron.to_numpy()), LAB), tmp_path / "lab.xlsx"
    hw.write_table(pd.DataFrame({"iron": [text], "crp": [1]}), path)
    for rows in path, hw.read_table(path):
        with pytest.raises(hw.InputError, match=r"Write 1\.000 as 1 or 1000"):
            model.predict(rows)
    wanted = model.predict({"iron": text.replace(".000", ""), "crp": 1})
    assert_allclose(model.predict(hw.TableFile(path, decimal=".")), wanted)


def test_a_workbook_with_a_percentage_among_large_numbers_is_refused(tmp_path):
    model, book = expect(Formula(lambda rows: rows.iron.to_numpy()), LAB), Workbook()
    for row in ("iron", "crp"), (85, 1), (0.88, 1):
        book.active.append(row)
    book.active["A3"].number_format = "0%"
    book.save(tmp_path / "lab.xlsx")
    with pytest.raises(hw.InputError, match="A3 shows 88%"):
        model.predict(tmp_path / "lab.xlsx")


def test_a_range_with_few_values_is_filled_but_a_point_mass_stays():
    table = LAB.assign(crp=LAB.crp.mask(LAB.iron < 1, 0))
    model = expect(Formula(lambda rows: rows.crp.to_numpy()), table)
    assert model.predict({"crp": "<0.2", "iron": 0.5}) == 0
    for width in (0.001, 0.01, 0.05):
        low, high = model.predict_interval({"crp": hw.Range(2, 2 + width), "iron": 2}, level=0.99)
        assert (low[0], high[0]) == pytest.approx((2, 2 + width), abs=width / 20)


def test_a_network_refuses_a_range_that_holds_none_of_its_states():
    table, y = discrete_table()
    model = expect(xgboost_model().fit(table, y), table, density=network_density(table))
    with pytest.raises(hw.InputError, match="no value of 'c' from 3 to 9"):
        model.predict(table[:1].assign(c="3-9"))


def test_an_open_end_leaves_its_value_out():
    table, y = discrete_table()
    model = expect(xgboost_model().fit(table, y), table)
    cells = ["<2.5", "<=2.5", pd.Interval(1, 2.5), "[1, 2.5)", "> 2.5", "2.5+", "1-2.5", "1|40"]
    wanted = [1, {1, 2.5}, 2.5, 1, 40, {2.5, 40}, {1, 2.5}, {1, 40}]
    rows = table[:1].loc[[0] * len(cells)]
    assert_allclose(model.predict(rows.assign(c=cells)), model.predict(rows.assign(c=wanted)))


def test_an_end_is_included_in_a_column_of_float32_too():
    table, _ = crossed(np.float32([0.1, 0.3, 0.7]))
    model = expect(Formula(lambda rows: rows.a.to_numpy()), table)
    found = model.predict({"a": [hw.Range(0.1, 0.3), {0.3, 0.7}, ">0.3"], "b": [1, 1, 1]})
    assert_allclose(found, [0.2, 0.5, 0.7], atol=0.01)


def test_a_new_text_with_bars_is_a_category_where_training_had_such():
    table, _ = crossed(["oak", "ash", "oak|yew"])
    model = expect(Formula(lambda rows: rows.a.str.len().to_numpy()), table)
    assert model.predict({"a": "ash|oak", "b": 1}).tolist() == [7]


ROWS = pd.DataFrame(
    {
        "size": [hw.Range(None, 0.5), 1.5, hw.Range(0.5, 2.5), None],
        "age": [None, hw.Range(1, 4), 2.5, 7],
        "kind": ["oak", {"élm", "yew"}, None, "yew"],
        "noise": 0.5,
    }
)


def test_a_file_a_saved_model_and_dask_give_the_same(plain, tmp_path):
    wanted = [plain.predict(row)[0] for row in ROWS.to_dict("records")]
    assert_allclose(plain.predict(ROWS), wanted, rtol=1e-6)
    assert_allclose(plain.predict(dd.from_pandas(ROWS, 2)).compute(), wanted, rtol=1e-6)
    hw.save(plain, tmp_path / "m.hw")
    text = "size;age;kind;noise\n<=0,5;;oak;0,5\n"
    text += "1,5;1 - 4;élm|yew;0,5\n0,5 to 2,5;2,5;;0,5\n;7;yew;0,5"
    (tmp_path / "rows.csv").write_text(text, "utf-8")
    hw.predict_file(hw.load(tmp_path / "m.hw"), tmp_path / "rows.csv", tmp_path / "out.csv")
    assert_allclose(hw.read_table(tmp_path / "out.csv").prediction, wanted, rtol=1e-6)
    assert plain.gap_report(ROWS).query("cause == 'partial'").row.tolist() == [0, 1, 1, 2]


def test_a_range_in_a_kept_column_is_no_gap_that_means_something():
    gappy = X.assign(age=X.age.mask(X.noise > 1))
    source = xgboost_model().fit(gappy, Y + 9 * gappy.age.isna())
    kept, filled = (expect(source, gappy, keep_default=each) for each in (["age"], None))
    row = X.iloc[0].to_dict() | {"age": hw.Range(-99, 99)}
    assert kept.predict(row) == filled.predict(row) < kept.predict(row | {"age": None}) - 2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"size": "9-1"}, "'9-1', in the column 'size', is no range"),
        ({"size": hw.Range(1, 9, step=2)}, "has a step"),
        ({"size": {0.123, 0.456}}, "no frequent value"),
        ({"size": {"big", 1}}, "only numbers"),
        ({"kind": set()}, "empty set"),
        ({"kind": {"oak", "yev"}}, "Did you mean 'yew'"),
        ({"kind": hw.Range(1, 2)}, "none of its categories"),
    ],
)
def test_a_senseless_cell_is_refused_by_its_row(plain, cell, message):
    with pytest.raises(hw.InputError, match=f"row 2: .*{message}"):
        plain.predict([GAPS, GAPS | cell])


def test_what_cannot_use_a_range_refuses_it(plain):
    file = hw.TableFile(io.StringIO("size,age,kind,noise\n1,2,oak,0\n<1,2,oak,0"))
    with pytest.raises(hw.InputError, match=r"line 3: '<1', in the column 'size', is partly known"):
        plain.explain(file)
