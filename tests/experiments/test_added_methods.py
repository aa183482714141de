import numpy as np
import pytest

import hiddenwood as hw


def constant(problem):
    mean = problem.oracle(problem.observations).mean(axis=0)
    return lambda settings: np.tile(mean, (len(settings), 1))


def frugal(problem):
    learner = hw.FrugalExp(problem.structure, random_state=problem.random_state)
    return learner.fit(problem.oracle, problem.examples).predict_proba


def median(problem):
    return lambda rows: problem.model.predict(rows.fillna(problem.X.median()))


def test_added_causal_methods_meet_the_same_data_and_have_their_answers_counted(tmp_path):
    add = {"Mine": constant, "Active": frugal}
    results = hw.reproduce_causal(tmp_path, methods=["Constant"], add=add, quick=True)
    by = results[results.examples > 0].set_index(["method", "family", "examples", "run"])
    np.testing.assert_allclose(by.error["Mine"], by.error["Constant"], atol=1e-9)
    np.testing.assert_allclose(by.answers["Mine"], by.answers["Constant"], atol=2)  # repeats
    assert by.error["Active"].median() < 1e-9
    assert (by.answers["Active"] > 16).all()


def test_an_added_imputer_scores_as_the_built_in_one_and_is_never_taken_from_disk(tmp_path):
    def errors(method):
        results = hw.reproduce_missing(tmp_path, methods="Median", add={"Mine": method}, quick=True)
        own = results[results.missing_at == "deployment"]
        return own.rmse[own.method == "Mine"].to_numpy(), own.rmse[
            own.method == "Median"
        ].to_numpy()

    np.testing.assert_allclose(*errors(median))
    changed, built_in = errors(lambda _: lambda rows: np.zeros(len(rows)))
    assert (changed > 2 * built_in).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"add": {"Mine": lambda problem: problem}}, "'Mine' must return a function"),
        ({"add": {"Mine": lambda _: lambda rows: np.ones(len(rows))}}, r"shape \(100,\), not"),
        ({"add": {"Mine": lambda _: lambda _: np.full((100, 2), np.nan)}}, "NaN"),
        ({"add": {"SVM": constant}}, "built-in"),
        ({"add": [constant]}, "map names"),
        ({"methods": ["FrugalEx"]}, "Did you mean 'FrugalExp'"),
        ({"network": object()}, "Expected a pgmpy"),
        ({}, "no method"),
    ],
)
def test_a_faulty_method_is_refused_by_name(tmp_path, options, words):
    with pytest.raises(hw.InputError, match=words):
        hw.reproduce_causal(tmp_path, quick=True, **{"methods": []} | options)
