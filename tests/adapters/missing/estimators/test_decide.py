"""`decide` and `cost_curve`, against enumeration and against playing the policy through by hand."""

from functools import cache
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hiddenwood as hw
from tests.adapters.missing.models import Formula, expect
from tests.references import discrete_table, normal_table, with_gaps

FLAGS = pd.DataFrame([*product([0.0, 1.0], repeat=4)] * 20, columns=list("abcd"))
EMPTY = dict.fromkeys("abcd")


def of_flags(outcome, kind=DecisionTreeClassifier):
    return hw.expect(kind().fit(FLAGS, outcome), FLAGS)


@pytest.fixture(scope="module", params=["imported", "averaged", "several classes"])
def case(request):
    """A model, its threshold, every possible row, and the source model's decision for each."""
    X, y = discrete_table()
    every = pd.MultiIndex.from_product([np.unique(X[name]) for name in X], names=list(X))
    every = every.to_frame(index=False)
    if request.param == "imported":
        source = DecisionTreeRegressor(max_depth=5).fit(X, y)
        return expect(source, X), 3.0, every, source.predict(every) >= 3
    if request.param == "averaged":
        source = LogisticRegression().fit(X, y > 3)
        return expect(source, X), 0.2, every, source.predict_proba(every)[:, 1] >= 0.2
    source = DecisionTreeClassifier(max_depth=5).fit(X, np.array([*"xyz"])[np.digitize(y, [1, 3])])
    return expect(source, X), None, every, source.predict(every)


@given(st.integers(0, 10**6))
def test_stability_is_the_enumerated_chance_that_the_decision_stands(case, seed):
    model, threshold, every, decisions = case
    rows = with_gaps(discrete_table(4, seed)[0], 0.6, seed)
    plan = model.decide(rows, threshold=threshold, confidence=0.9)
    chances = np.exp(model.density_.score_samples(every))
    for (_, row), found in zip(rows.iterrows(), plan.itertuples(), strict=True):
        fits = ((every == row) | row.isna()).all(axis=1)
        wanted = np.average(decisions == found.decision, weights=chances * fits)
        assert found.stability == pytest.approx(wanted, abs=0.03)
        assert (found.fetch is None) == (found.stability >= 0.9)
        assert found.fetch is None or np.isnan(row[found.fetch])
    if threshold is None:
        assert plan.decision.tolist() == model.predict(rows).tolist()
        assert_allclose(plan.prediction, model.predict_proba(rows).max(axis=1))
    else:
        assert (plan.decision == (plan.prediction >= threshold)).all()
    pd.testing.assert_frame_equal(
        plan[2:3], model.decide(rows[2:3], threshold=threshold, confidence=0.9)
    )


@given(st.permutations([1, 2, 5, 11]))
def test_the_terms_of_a_conjunction_are_fetched_from_the_cheapest(prices):
    costs = dict(zip("abcd", prices, strict=True))
    assert conjunction().decide(EMPTY, costs=costs).fetch[0] == min("abc", key=costs.get)


@cache
def conjunction():
    return of_flags(FLAGS[["a", "b", "c"]].all(axis=1))


def test_a_cheap_hint_is_skipped_if_the_dear_test_is_needed_anyway():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"scan": rng.integers(2, size=600) * 1.0})
    X["hint"] = np.where(rng.random(600) < 0.8, X.scan, 1 - X.scan)
    model = hw.expect(DecisionTreeClassifier().fit(X, X.scan), X)
    row, costs = dict.fromkeys(X), {"scan": 100, "hint": 1}
    assert model.decide(row, costs=costs).fetch[0] == "scan"
    assert model.decide(row, costs=costs, confidence=0.65).fetch[0] == "hint"


def test_columns_that_matter_only_together_are_fetched_and_useless_ones_never():
    model = of_flags(FLAGS.a != FLAGS.b)
    assert model.decide(EMPTY, costs={"a": 5, "b": 9, "c": 1, "d": 0}).fetch[0] in "ab"
    assert model.decide(EMPTY, costs={("a", "b"): 9, "c": 1}).fetch[0] == ("a", "b")
    plan = model.decide(EMPTY, costs={"c": 1, "d": 1})
    assert plan.fetch[0] is None
    assert plan.stability[0] == pytest.approx(0.5, abs=0.03)


def test_a_range_may_settle_a_decision_or_need_its_value():
    X = normal_table(300)
    model = expect(Formula(lambda rows: rows.a.to_numpy()), X)
    rows = pd.DataFrame({"a": [hw.Range(0.5, None), hw.Range(-1, 1)], "b": None})
    assert model.decide(rows, threshold=0).fetch.tolist() == [None, "a"]


def test_a_one_hot_block_is_one_panel():
    X = pd.get_dummies(pd.DataFrame({"kind": [*"xyz"] * 40, "size": [1.0, 2.0] * 60}), dtype=float)
    model = expect(DecisionTreeClassifier().fit(X, X.kind_x), X)
    row = dict.fromkeys(X) | {"kind_z": 0}
    plan = model.decide(row)
    assert plan.fetch[0] == ("kind_x", "kind_y", "kind_z")
    assert plan.stability[0] == pytest.approx(0.5, abs=0.05)
    with pytest.raises(hw.InputError, match="'kind_x' is only part of a one-hot block"):
        model.decide(row, costs={"kind_x": 1})


def test_a_saved_model_and_dask_decide_alike(tmp_path):
    rows, costs = with_gaps(FLAGS[:16], 0.5), {("a", "b"): 3, "c": 1}
    wanted = conjunction().decide(rows, costs=costs)
    assert set(wanted.fetch) == {None, "c", ("a", "b")}
    hw.save(conjunction(), tmp_path / "m.hw")
    lazy = hw.load(tmp_path / "m.hw").decide(dd.from_pandas(rows, 3), costs=costs)
    pd.testing.assert_frame_equal(lazy.compute(), wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"a": -1}}, "price of 'a'"),
        ({"costs": {"a": np.nan}}, "price of 'a'"),
        ({"costs": {("a", "e"): 1}}, "no column 'e'"),
        ({"costs": {("a", "b"): 1, ("b", "c"): 1}}, "'b' has several prices"),
        ({"costs": ["a"]}, "costs must"),
        ({"threshold": 20}, "threshold must"),
        ({"confidence": 97}, "confidence must"),
    ],
)
def test_senseless_options_are_refused_by_name(options, message):
    with pytest.raises(hw.InputError, match=message):
        conjunction().decide(EMPTY, **options)


def test_a_threshold_is_needed_by_a_regressor_and_refused_by_several_classes():
    with pytest.raises(hw.InputError, match="threshold"):
        of_flags(FLAGS.a, DecisionTreeRegressor).decide(EMPTY)
    with pytest.raises(hw.InputError, match="several classes"):
        of_flags(FLAGS.a + FLAGS.b).decide(EMPTY, threshold=0.5)


@pytest.mark.parametrize(
    ("kind", "n_values", "threshold"),
    [
        ("classes", 2, None),
        ("classes", 3, None),
        ("classes", 2, 0.8),
        ("own threshold", 2, None),
        ("numbers", 3, 1),
        ("numbers", 3, 0),
    ],
)
def test_votes_that_tie_or_lie_on_the_threshold_decide_as_in_the_forest(kind, n_values, threshold):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    X["rare"], y = rng.random(400) < 0.05, rng.integers(0, n_values, 200) - 1
    forest = RandomForestRegressor if kind == "numbers" else RandomForestClassifier
    source = forest(10, random_state=0)
    if kind == "own threshold":
        source = FixedThresholdClassifier(source, threshold=0.8)
    source.fit(X[:200], y)
    outputs = source.predict if kind == "numbers" else source.predict_proba
    # The gap makes no difference to these rows, so their decision is as sure as a whole row's.
    is_alike = outputs(X.assign(rare=True)) == outputs(X.assign(rare=False))
    rows = X[is_alike.reshape(400, -1).all(axis=1)]
    wanted = source.predict(rows)
    if threshold is not None:
        wanted = outputs(rows).reshape(len(rows), -1)[:, -1] >= threshold
        wanted = wanted if kind == "numbers" else source.classes_[wanted.astype(int)]
    model = expect(source, X[:200])
    for shown in rows, rows.assign(rare=None):
        found = model.decide(shown, threshold=threshold)
        assert found.decision.tolist() == wanted.tolist()
        assert (found.stability == 1).all()


def test_the_curve_is_what_following_decide_costs(tmp_path):
    # `a` says which of `b` and `c` decides, so no fixed order is as cheap as asking it first.
    model, whole = of_flags(FLAGS.b.where(FLAGS.a == 1, FLAGS.c)), FLAGS[:16]
    costs = {"a": 1, "b": 10, "c": 12}
    shown, paid = whole.assign(a=np.nan, b=np.nan, c=np.nan), 0
    while (fetch := model.decide(shown, costs=costs).fetch.dropna()).any():
        for row, name in fetch.items():
            shown.loc[row, name] = whole.loc[row, name]
            paid += costs[name]

    curve = model.cost_curve(whole, costs=costs, confidences=[0.4, 0.97])
    table = curve.table.set_index(["policy", "confidence"])
    assert table.loc["decide", 0.97].tolist() == [paid / 16, 12 / 23, 1, 1, 1]
    assert table.loc["best fixed order", 0.97].cost == 1 + 10 + 12 / 2
    assert curve.orders[0.97][-1] == "c"
    unasked = table.loc["decide", 0.4]
    assert (unasked.cost, unasked.agreement, sorted(unasked[-2:])) == (0, 0.5, [0, 1])
    curve.plot(path=tmp_path / "curve.svg")
    assert "best fixed order" in (tmp_path / "curve.svg").read_text("utf-8")


def test_a_gap_in_a_rehearsed_row_is_paid_for_once():
    rows = FLAGS[-1:].assign(a=np.nan)
    table = conjunction().cost_curve(rows, costs={"a": 1, "b": 2, "c": 4}, confidences=[0.97]).table
    assert table.cost.tolist() == [7, 7]
