import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from hiddenwood_adapters.figures import rendered
from tests import sweeps
from tests.adapters.missing.models import Formula, expect, lightgbm_model
from tests.references import discrete_table, enumerated, mixed_table, shapley_values, with_gaps

INDEPENDENT = hw.Mixture(correlated=False, n_components=1, method="em")


def outputs(model):
    return model.predict_proba if hasattr(model, "classes_") else model.predict


def by_masking(model, row):
    """One row's values, from `predict` on every way to mask it."""
    return shapley_values(lambda known: outputs(model)(np.where(known, row, np.nan)), len(row))


@pytest.fixture(
    scope="module",
    params=[
        DecisionTreeRegressor(max_depth=5),
        RandomForestClassifier(3, max_depth=4, random_state=0),
        GradientBoostingClassifier(n_estimators=4),
        Ridge(),
    ],
    ids=type,
)
def model(request):
    X, y = discrete_table()
    classes = pd.qcut(y, 3, labels=False)
    return expect(
        request.param.fit(X, classes if hasattr(request.param, "predict_proba") else y), X
    )


@pytest.fixture(scope="module")
def explained():
    X, y = mixed_table(200)
    X = X.rename(columns={"age": "$a_ge$ <b>"}).assign(id=range(200))
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", list(X)[:2]))
    pipeline = make_pipeline(steps, RandomForestClassifier(3, max_depth=4, random_state=0))
    ours = expect(pipeline.fit(X, np.where(y > 2, "tall", "short")), X)
    rows = with_gaps(X[100:130], 0.2).assign(id=range(30))
    return ours, rows, ours.explain(rows)


def test_values_are_the_mean_gain_over_all_orders_of_learning_the_columns():
    X, y = discrete_table()
    tree = DecisionTreeRegressor(max_depth=4).fit(X := X[["a", "b", "d"]], y)
    ours, wanted = expect(tree, X, precision="double"), np.zeros(3)
    for order in permutations(range(3)):
        rows = pd.concat([X[:1]] * 4).where(np.argsort(order) < np.arange(4)[:, None])
        wanted[list(order)] += np.diff(enumerated(tree.predict, ours.density_, X, rows)[0]) / 6
    assert_allclose(ours.explain(X[:1]).values[0], wanted, atol=1e-10)


def test_values_add_up_with_gaps_and_for_probabilities(model):
    rows = with_gaps(discrete_table()[0][:12], 0.35)
    rows.iloc[0] = np.nan
    found = model.explain(rows)
    assert_allclose(found.base_values + found.values.sum(axis=1), outputs(model)(rows), atol=1e-12)
    assert_allclose(found.values, [by_masking(model, row) for row in rows.to_numpy()], atol=1e-6)
    assert not found.values[rows.isna()].any()
    assert not found.standard_errors.any()
    assert model.explain(rows[:0]).values.shape == (0, *found.values.shape[1:])


@sweeps.examples(10)
@given(st.integers(0, 2**32 - 1), st.integers(1, 8))
def test_one_walk_of_any_forest_gives_what_masking_does(seed, depth):
    """With sets of categories, columns split again and again, gaps, and a default branch."""
    X, y = mixed_table(80, seed)
    X = with_gaps(X.assign(kind=pd.factorize(X.kind)[0], more=X.age.round()), 0.15, seed)
    trees = lightgbm_model(max_depth=depth).fit(X, y, categorical_feature=["kind"])
    ours = expect(trees, X, keep_default=["age"], precision="double")
    filling = expect(trees, X, keep_default=None, density=ours.density_, precision="double")
    wanted = np.array([by_masking(filling, row) for row in X[:6].to_numpy()])
    wanted[:, 1] += ours.predict(X[:6]) - filling.predict(X[:6])  # what a gap in `age` means
    assert_allclose(ours.explain(X[:6]).values, wanted, atol=1e-9)


def test_a_column_that_no_tree_splits_on_gets_credit_for_what_it_tells():
    rng = np.random.default_rng(0)
    cause, idle = rng.integers(2, size=(2, 2000)) * 1.0
    X = pd.DataFrame({"cause": cause, "twin": 3 * cause, "idle": idle})
    ours = expect(DecisionTreeRegressor().fit(X.assign(twin=0, idle=0), 8 * cause), X)
    assert_allclose(ours.explain([[1, 3, 1]]).values, [[2, 2, 0]], atol=0.15)


@pytest.mark.parametrize("n_columns", [9, 13], ids=["drawn", "sampled and drawn"])
def test_sampled_values_lie_as_near_the_truth_as_their_errors_say(n_columns):
    """With independent columns, a product's expectation is that of its factors' means."""
    X = np.random.default_rng(0).integers(4, size=(500, n_columns)) * 1.0

    def formula(rows):
        return rows[:, :-2].sum(axis=1) + (rows[:, :-2] * rows[:, 1:-1] * rows[:, 2:]).sum(axis=1)

    ours = expect(Formula(formula), X, density=INDEPENDENT)
    found, means = ours.explain(X[:8]), X.mean(axis=0)
    wanted = np.array(
        [
            shapley_values(lambda k, row=row: formula(np.where(k, row, means)), n_columns)
            for row in X[:8]
        ]
    )
    assert_allclose(found.base_values + found.values.sum(axis=1), formula(X[:8]))
    assert np.abs(found.values - wanted).mean() < 0.06 * np.abs(wanted).mean()
    assert 0.6 < np.sqrt(np.mean(((found.values - wanted) / found.standard_errors) ** 2)) < 1.7


def test_few_draws_of_a_boosted_classifier_agree_with_its_probabilities():
    X = np.random.default_rng(0).normal(size=(400, 8)).cumsum(axis=1)
    booster = GradientBoostingClassifier(n_estimators=10).fit(X, X[:, 3] > X[:, 6])
    ours = expect(booster, X)
    found = ours.explain(X[1:3])
    assert_allclose(found.values, [by_masking(ours, row) for row in X[1:3]], atol=0.01)
    assert found.standard_errors.all()


@pytest.fixture(scope="module")
def wide():
    X = np.random.default_rng(0).normal(size=(200, 13)).cumsum(axis=1)
    return X, expect(DecisionTreeRegressor(max_depth=4).fit(X, X[:, 2] * X[:, 9]), X, n_jobs=2)


@sweeps.examples(10)
@given(st.integers(0, 2**32 - 1), st.floats(0, 0.6))
def test_a_rows_values_do_not_depend_on_the_other_rows(wide, seed, share):
    X, ours = wide
    rows = with_gaps(pd.DataFrame(X[:3]), share, seed)
    together, alone = ours.explain(rows), ours.explain(rows[2:])
    assert_array_equal(alone.values, together.values[2:])
    assert_array_equal(together.standard_errors.any(axis=1), rows.count(axis=1) > 11)


def test_a_one_hot_block_gives_its_value_to_the_column_that_is_set():
    X, y = mixed_table(200)
    X = pd.get_dummies(X[["kind", "age"]], dtype=float)
    ours = expect(DecisionTreeRegressor(max_depth=4).fit(X, y), X)
    rows = pd.concat([X[:1]] * 2)
    hot = rows.iloc[0] == 1
    rows.iloc[1, hot.argmax()] = np.nan  # which the other columns give away
    whole, gappy = ours.explain(rows).values
    assert_array_equal(whole[1:] != 0, hot[1:])
    assert_allclose(gappy[1:], ~hot[1:] * whole[hot].sum() / 3)


def test_values_are_by_the_users_columns_and_the_table_keeps_the_rest(explained, tmp_path):
    ours, rows, found = explained
    assert found.values.shape == (30, 4, 2)
    assert list(found.data) == list(rows)
    assert not found.values[:, 3].any()
    table = found.to_frame()
    assert list(table) == ["id", "P(tall)", "base value", *list(rows)[:3]]
    assert table.index.equals(rows.index)
    assert_allclose(table.iloc[:, 2:].sum(axis=1), ours.predict_proba(rows)[:, 1], atol=1e-12)
    assert found.importance()["kind"] == pytest.approx(table.kind.abs().mean())
    found.save(tmp_path / "values.csv")
    assert_allclose(hw.read_table(tmp_path / "values.csv"), table)


def test_figures_and_the_card_show_names_as_text(explained):
    _, rows, found = explained
    for figure in (found.plot(), found.plot(row=0, output="short")):
        assert "$a_ge$ &lt;b&gt;" in rendered(figure, "svg").decode()
    steps = [bar.get_width() for bar in figure.axes[0].patches]
    assert_allclose(sorted(steps), sorted(filter(None, found.values[0, :, 0])))
    assert "<b><" not in found._repr_html_()
    with pytest.raises(hw.InputError, match="from 0 to 29"):
        found.plot(row=len(rows))
    with pytest.raises(hw.InputError, match="no class 'tal'"):
        found.plot(output="tal")


def test_figures_name_a_missing_column_in_a_footnote_and_give_it_no_bar(explained):
    ours, rows, _ = explained
    found = ours.explain(rows[:2].assign(size=None))
    for figure in (found.plot(), found.plot(row=0)):
        assert not any("size" in label.get_text() for label in figure.axes[0].get_yticklabels())
        assert "'size'" in figure.get_supxlabel()
    assert "size, " in ours.explain(dict.fromkeys(list(rows)[:3]))._repr_html_()


def test_shap_takes_the_values_and_stays_optional(explained, monkeypatch):
    found = explained[2]
    tall = found.to_shap()[:, :, "tall"]
    assert_array_equal(tall[3, "kind"].values, found.values[3, 2, 1])
    assert_array_equal(tall.base_values, found.base_values[:, 1])
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(hw.HiddenwoodError, match="extra 'shap'"):
        found.to_shap()


def test_progress_shows_only_when_asked_for(explained, capsys):
    ours, rows, _ = explained
    ours.explain(rows)
    assert capsys.readouterr() == ("", "")
    ours.explain(rows, progress=True)
    assert "30 of 30" in capsys.readouterr().err


def test_too_many_values_are_refused_before_any_work(wide):
    with pytest.raises(hw.InputError, match="the limit is 67,108,864"):
        wide[1].explain(np.broadcast_to(0.0, (6_000_000, 13)))
