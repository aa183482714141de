"""The result of `expect`, among scikit-learn's tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hiddenwood as hw
from tests.adapters.missing.models import expect
from tests.references import discrete_table, with_gaps

X, Y = discrete_table(200)
LABELS, GAPPY = np.where(Y > 2, "tall", "short"), with_gaps(X, 0.2)


@pytest.fixture(scope="module", params=[DecisionTreeRegressor(), Ridge()], ids=type)
def regressor(request):
    return request.param.fit(X, Y), expect(request.param, X)


@pytest.fixture(scope="module", params=[DecisionTreeClassifier(), LogisticRegression()], ids=type)
def classifier(request):
    return request.param.fit(X, LABELS), expect(request.param, X)


def test_fitting_a_pipeline_a_clone_or_a_frozen_one_changes_nothing(regressor):
    ours = regressor[1]
    wanted, doubled = ours.predict(GAPPY), FunctionTransformer(lambda table: 2 * table)
    assert_array_equal(make_pipeline(doubled, ours).fit(X, -Y).predict(GAPPY / 2), wanted)
    assert_array_equal(FrozenEstimator(ours).fit(X, -Y).predict(GAPPY), wanted)
    assert_array_equal(cross_val_predict(ours, GAPPY, -Y, cv=2), wanted)
    assert clone(ours).set_params(n_jobs=2).n_jobs == 2
    assert ours.n_jobs is None


def test_inspection_gives_the_source_models_results_on_whole_rows(regressor):
    importance, dependence = zip(
        *(
            (
                permutation_importance(each, X, Y, n_repeats=1, random_state=0).importances,
                partial_dependence(each, X, ["a"], method="brute").average,
            )
            for each in regressor
        ),
        strict=True,
    )
    assert_allclose(*importance)
    assert_allclose(*dependence)
    assert permutation_importance(regressor[1], GAPPY, Y, n_repeats=1).importances[2] > 0.1


def test_a_regressor_has_no_probabilities(regressor):
    assert not hasattr(regressor[1], "predict_proba")
    with pytest.raises(hw.InputError, match="is a regressor"):
        regressor[1].predict_proba(X)


def test_a_classifier_is_scored_inspected_and_calibrated_on_rows_with_gaps(classifier):
    source, ours = classifier
    assert ours.score(GAPPY, LABELS) == accuracy_score(LABELS, ours.predict(GAPPY))
    assert_allclose(*(partial_dependence(each, X, ["c"]).average for each in classifier))
    calibrated = CalibratedClassifierCV(FrozenEstimator(ours), cv=2).fit(GAPPY, LABELS)
    chances = calibrated.predict_proba(GAPPY)[:, 1]
    assert chances.mean() == pytest.approx((LABELS == "tall").mean(), abs=0.02)
    assert np.corrcoef(chances, source.predict_proba(X)[:, 1])[0, 1] > 0.7
