"""The compiled walks, on more rows than share a word or a block."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal

from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.inverse_cdf import Distributions, draw_states
from hiddenwood.missing.expected.kernels import exact
from hiddenwood.missing.sampling import fixed_hypercube
from tests.adapters.missing.models import expect
from tests.references import discrete_table, enumerated, with_gaps

WHOLE, Y = discrete_table(600)
WHOLE = WHOLE.astype({"b": "category"})
OPTIONS = {"n_estimators": 12, "min_child_samples": 2, "min_data_per_group": 2, "verbose": -1}


@pytest.mark.parametrize("most_prepared", [exact._MOST_PREPARED, 0])
def test_a_large_forests_way_and_a_small_ones_both_give_the_enumerated_mean(
    monkeypatch, most_prepared
):
    monkeypatch.setattr(exact, "_MOST_PREPARED", most_prepared)
    trees = LGBMRegressor(**OPTIONS).fit(WHOLE, Y)
    ours, rows = expect(trees, WHOLE, precision="double"), with_gaps(WHOLE, 0.5)
    wanted, _ = enumerated(trees.predict, ours.density_, WHOLE, rows)
    assert_allclose(found := ours.predict(rows), wanted, atol=1e-10)
    assert_array_equal(ours.predict(rows[:65]), found[:65])


@pytest.mark.parametrize("kept", [None, ["a"], ["b"]])
def test_each_completion_gets_the_models_own_probabilities(kept):
    X = with_gaps(WHOLE, 0.3)
    trees = LGBMClassifier(**OPTIONS).fit(X, np.digitize(Y, [2, 4]))
    predictor = expect(trees, X, keep_default=kept).predictor_
    rows = predictor.rows(predictor.columns.read(predictor.columns.frame(X[:30])))
    density = predictor.expectation.density
    drawn = density.draw(rows.bins, fixed_hypercube(density.n_uniforms, 64))
    found = predictor.expectation.on_draws(rows, drawn)
    completed = X.loc[X.index[:30].repeat(64)].reset_index(drop=True)
    for place, name in enumerate(X):
        values = predictor.density.variables.bins[place].values[drawn[place].ravel()]
        if name not in (kept or ()):
            gaps = completed[name].isna()
            completed.loc[gaps, name] = predictor.columns.decode(place, values[gaps])
    assert_allclose(found.mT.reshape(-1, 3), trees.predict_proba(completed), atol=1e-10)


def test_a_draw_inverts_its_variables_distribution():
    rng = np.random.default_rng(0)
    bins = [Bins.of_numbers(rng.poisson(40, 300) * 1.0, n_bins) for n_bins in (1, 2, 7, 64)]
    tables = [rng.dirichlet(np.ones(each.count), 3).T for each in bins]
    chances, uniforms = rng.dirichlet(np.ones(3), 20), 1 - rng.random((5, 20, 9))
    states = draw_states(chances, uniforms[:1])
    assert_array_equal(states[0], (chances.cumsum(1)[:, None] < uniforms[0, ..., None]).sum(2))
    gaps = np.ones((20, 4), dtype=bool)
    drawn = Distributions.of(np.vstack(tables), bins).draw(gaps, states, uniforms[1:])
    for own, table, levels, found in zip(bins, tables, uniforms[1:], drawn, strict=True):
        below = (table[own.bin_of_value].T * own.share_of_value).cumsum(axis=1)
        assert_array_equal(found, (below[states[0]] < levels[..., None]).sum(axis=2))
