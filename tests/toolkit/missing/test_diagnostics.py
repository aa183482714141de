"""The tests of labels and of gaps, on models whose truth is known."""

import numpy as np
import pytest

from hiddenwood.missing.diagnostics import agreement
from hiddenwood.missing.diagnostics.informative_gaps import GapTest

SIGNAL, NOISE, OTHER_NOISE = np.random.default_rng(0).normal(size=(3, 500, 1))
Y = 5 + SIGNAL + NOISE


@pytest.mark.parametrize(
    "predicted",
    [5 + SIGNAL, 5 + SIGNAL / 50, 5 + SIGNAL + 1.3 * OTHER_NOISE, np.full_like(Y, 5)],
    ids=["true", "shrunken", "overfitted", "constant"],
)
def test_a_poor_model_of_the_right_target_agrees(predicted):
    assert not agreement.numbers_disagree(predicted, Y)
    assert not agreement.is_biased(predicted, Y)


@pytest.mark.parametrize("y", [Y * 100, Y / 100, Y + 3, 10 - Y, Y[::-1], np.exp(Y)])
def test_another_target_disagrees(y):
    assert agreement.numbers_disagree(5 + SIGNAL, y)


def test_the_order_of_classes_is_found_and_is_unclear_for_a_useless_model():
    classes = np.digitize(Y[:, 0], [4.5, 5.5])
    chances = 0.1 + 0.7 * np.eye(3)[np.digitize(SIGNAL[:, 0], [-0.5, 0.5])]
    outcomes = np.eye(3)[np.array([2, 0, 1])[classes]]
    assert agreement.best_order(chances, outcomes) == [2, 0, 1]
    assert agreement.is_clear(chances, outcomes, [2, 0, 1])
    useless = chances[::-1]
    assert not agreement.is_clear(useless, outcomes, agreement.best_order(useless, outcomes))


@pytest.mark.parametrize(("effect", "wanted"), [(0, set()), (1, {1})])
def test_a_gap_is_informative_if_the_model_answers_it_unlike_its_mean(effect, wanted):
    """The model adds two independent normal columns, and takes a gap in the second for `effect`."""
    rng = np.random.default_rng(0)
    values = np.where(rng.random((1000, 2)) < 0.2, np.nan, rng.normal(size=(1000, 2)))

    def predict(rows):
        return np.where(np.isnan(rows), [0, effect], rows).sum(axis=1, keepdims=True)

    def complete(rows, n_draws):
        copies = rows.repeat(n_draws, axis=0)
        return np.where(np.isnan(copies), rng.normal(size=copies.shape), copies)

    test = GapTest(predict, complete, lambda _, shifts: 0 * shifts, False, (), rng)
    assert test.informative(values, [[0], [1]]) == wanted
