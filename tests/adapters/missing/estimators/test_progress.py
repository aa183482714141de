"""Long work tells of its progress on standard error, and only when asked."""

import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from tests.adapters.missing.models import expect
from tests.references import discrete_table, with_gaps

X, Y = discrete_table(150)
TREE = DecisionTreeRegressor(max_depth=3)


def told(capsys):
    out, err = capsys.readouterr()
    assert not out
    return err.splitlines()


@pytest.mark.parametrize("model", [TREE, Ridge()])
def test_expect_counts_its_steps(model, capsys):
    expect(model.fit(X, Y), X)
    assert not told(capsys)
    expect(model, X, progress=True)
    assert told(capsys) == [f"Preparing the model: {step} of 5" for step in range(1, 6)]


def test_an_estimator_counts_its_steps(capsys):
    density = hw.Mixture(method="em", n_components=4)
    hw.ExpectedRegressor(TREE, density=density, keep_default=None, progress=True).fit(
        with_gaps(X, 0.2), Y
    )
    assert told(capsys) == [f"Fitting: {step} of 8" for step in range(1, 9)]


def test_a_files_chunks_are_counted_as_they_double(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hiddenwood_adapters.predicting._CELLS_A_CHUNK", 4 * 30)
    X.to_parquet(tmp_path / "in.parquet")
    model = expect(TREE.fit(X, Y), X)
    assert hw.predict_file(model, tmp_path / "in.parquet", tmp_path / "o.csv", progress=True) == 150
    assert told(capsys) == [f"Predicting chunks: {count}" for count in (1, 2, 4)]
