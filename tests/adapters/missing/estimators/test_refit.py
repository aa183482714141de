import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import hiddenwood as hw
from tests.references import discrete_table, enumerated, with_gaps

EM = hw.Mixture(correlated=False, method="em")  # under which the sum over leaves is exact


@pytest.fixture(scope="module")
def one_tree():
    """A tree, incomplete rows, and by enumeration the chance of each leaf for each row."""
    X, y = discrete_table(80)
    fitted, rows = DecisionTreeRegressor(max_depth=3).fit(X, y), with_gaps(X, 0.4)
    ours = hw.expect(fitted, X, density=EM, precision="double")
    leaves, firsts = np.unique(fitted.apply(X), return_index=True)
    chances, _ = enumerated(lambda T: fitted.apply(T)[:, None] == leaves, ours.density_, X, rows)
    return ours, rows, y, chances, X.iloc[firsts]


def test_the_closed_form_is_the_papers_formula_with_weights_and_l2(one_tree):
    ours, rows, y, chances, one_a_leaf = one_tree
    weights = np.arange(len(y)) % 3
    for l2 in (0, 5):
        better = ours.refit(rows, y, method="closed_form", l2=l2, sample_weight=weights)
        wanted = (weights * y @ chances + l2 * ours.predict(one_a_leaf)) / (weights @ chances + l2)
        np.testing.assert_allclose(better.predict(one_a_leaf), wanted)


def test_the_closed_form_minimises_the_expected_loss(one_tree):
    ours, rows, y, chances, one_a_leaf = one_tree
    best = ours.refit(rows, y, method="closed_form")
    least = best.expected_loss(rows, y)
    assert least == pytest.approx(
        (chances * (y[:, None] - best.predict(one_a_leaf)) ** 2).sum(1).mean()
    )
    for seed in range(10):
        nudged = y + np.random.default_rng(seed).normal(0, 0.05, len(y))
        assert ours.refit(rows, nudged, method="closed_form").expected_loss(rows, y) > least
    assert ours.expected_loss(rows, y) > least


def test_the_joint_refit_is_least_squares_on_the_expected_prediction(one_tree):
    ours, rows, y, chances, one_a_leaf = one_tree
    better = ours.refit(rows, y, method="joint", l2=0)
    np.testing.assert_allclose(
        better.predict(one_a_leaf), np.linalg.lstsq(chances, y)[0], atol=1e-8
    )


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_on_whole_rows_boosting_gives_xgboosts_own_leaves(objective):
    X, y = discrete_table()
    y = y if objective.startswith("reg") else (y > 2) * 1.0
    fitted = XGBRegressor(n_estimators=10, max_depth=3, objective=objective).fit(X, y)
    again = hw.expect(fitted, X, density=EM).refit(X, y, method="boosting", l2=1)
    np.testing.assert_allclose(again.predict(X), fitted.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (RandomForestRegressor(10, max_depth=4, random_state=0), "bagging"),
        (RandomForestRegressor(10, max_depth=4, random_state=0), "closed_form"),
        (XGBRegressor(n_estimators=20, max_depth=3), "boosting"),
        (XGBRegressor(n_estimators=20, max_depth=3, objective="count:poisson"), "joint"),
        (XGBRegressor(n_estimators=20, max_depth=3), "auto"),
    ],
)
def test_a_refit_follows_a_shifted_target(model, method):
    X, y = discrete_table(800)
    rows, y = with_gaps(X, 0.3), y + 3
    stale = hw.expect(model.fit(X, y), X, density=EM)
    errors = [
        np.mean((each.predict(rows[600:]) - 1.5 * y[600:]) ** 2)
        for each in (stale, stale.refit(rows[:600], 1.5 * y[:600], method=method))
    ]
    assert errors[1] < 0.5 * errors[0]


@pytest.mark.parametrize("method", ["joint", "auto"])
@pytest.mark.parametrize(
    "model", [RandomForestClassifier(10, max_depth=4), XGBClassifier(n_estimators=10)]
)
def test_a_classifiers_refit_lowers_the_log_loss(model, method):
    X, y = discrete_table(800)
    rows, old, new = with_gaps(X, 0.3), np.digitize(y, [1, 3]), np.digitize(y, [2.5, 4.5])
    stale = hw.expect(model.fit(X, old), X, density=EM)
    better = stale.refit(rows[:600], new[:600], method=method, l2=1)
    before, after = (log_loss(new[600:], m.predict_proba(rows[600:])) for m in (stale, better))
    assert after < 0.8 * before
    np.testing.assert_allclose(better.predict_proba(rows).sum(axis=1), 1, atol=1e-5)


def test_auto_keeps_the_leaves_when_a_refit_would_hurt():
    X, y = discrete_table(600)
    ours = hw.expect(XGBRegressor(n_estimators=20).fit(X[:300], y[:300]), X, density=EM)
    noise = np.random.default_rng(0).normal(0, 30, 300)
    kept = ours.refit(with_gaps(X[:300], 0.3), noise, validation=(X[300:], y[300:]))
    assert kept.method_ == "none"
    np.testing.assert_array_equal(kept.predict(X), ours.predict(X))


def test_unusable_arguments_are_refused():
    X, y = discrete_table(50)
    ours = hw.expect(XGBRegressor(n_estimators=3).fit(X, y), X, density=EM)
    for arguments, word in [
        ({"y": y, "method": "closed_form"}, "boosting"),
        ({"y": y, "method": "jiont"}, "joint"),
        ({"y": y[1:]}, "50 rows"),
        ({"y": pd.Series(y).mask(np.arange(50) == 3)}, "row 4"),
        ({"y": y, "l2": -1}, "l2"),
        ({"y": y, "sample_weight": -np.ones(50)}, "sample_weight"),
    ]:
        with pytest.raises(hw.InputError, match=word):
            ours.refit(X, **arguments)
