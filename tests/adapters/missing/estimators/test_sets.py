"""Conformal sets of classes."""

import dask.dataframe as dd
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import hiddenwood as hw
from tests.adapters.missing.models import expect
from tests.references import normal_table, with_gaps

X = normal_table(3500, "abc")
NOISE = np.random.default_rng(1).normal(size=len(X))
Y = np.array([*"wxyz"])[np.digitize(2 * X.a + X.b + NOISE / 2, [-1.5, 0, 1.5])]
# The first is far too sure of itself, so its own probabilities would give sets that are too small.
SOURCES = [LGBMClassifier(n_estimators=20, learning_rate=0.7, verbose=-1), LogisticRegression()]


@pytest.fixture(scope="module", params=SOURCES, ids=["imported", "averaged"])
def model(request):
    plain = expect(request.param.fit(X[:500], Y[:500]), X[:500])
    return plain.calibrate(X[500:1500], Y[500:1500])


def test_sets_hold_the_class_and_grow_with_what_is_missing(model):
    sizes = []
    for rows in (X, with_gaps(X, 0.3), with_gaps(X, 0.6), X.assign(a=np.nan)):
        sets = model.predict_set(rows[1500:], level=0.9)
        assert 0.87 < sets[Y[1500:, None] == model.classes_].mean() < 0.94
        sizes.append(sets.sum(axis=1).mean())
    assert sizes[0] < sizes[1] < sizes[2]


def test_a_saved_model_and_dask_give_the_same_sets(model, tmp_path):
    hw.save(model, tmp_path / "m.hw")
    loaded = hw.load(tmp_path / "m.hw", model=SOURCES[not model.imported_])
    rows = with_gaps(X[-30:], 0.4)
    assert_array_equal(
        loaded.predict_set(dd.from_pandas(rows, 2)).compute(), model.predict_set(rows)
    )


@pytest.mark.parametrize("labels", [Y, Y > "x"], ids=["four", "two"])
def test_a_classifier_without_probabilities_ranks_the_classes_by_its_scores(labels):
    source = LinearSVC().fit(X[:300], labels[:300])
    model = expect(source, X[:300]).calibrate(X[300:800], labels[300:800])
    sets = model.predict_set(X[1500:], level=0.97)
    assert sets[labels[1500:, None] == model.classes_].mean() == pytest.approx(0.97, abs=0.02)
    assert sets.mean() < 0.65


def test_each_kind_of_model_is_sent_to_its_own_method(model):
    with pytest.raises(hw.InputError, match="predict_set"):
        model.predict_interval(X[:1], of="outcome")
    with pytest.raises(hw.InputError, match="calibrate"):
        expect(LogisticRegression().fit(X[:50], Y[:50]), X[:50]).predict_set(X[:1])
    with pytest.raises(hw.InputError, match="for classifiers"):
        expect(LinearRegression().fit(X[:50], X.a[:50]), X[:50]).predict_set(X[:1])
