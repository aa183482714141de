import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiddenwood.missing.explanation.coalitions import coalitions_of
from tests.references import shapley_values


def estimated(worth, n_players):
    members = coalitions_of(n_players).members
    leads = (worth(members) - worth(~members))[:, None] / 2
    total = np.diff(worth(np.array([[False], [True]]).repeat(n_players, axis=1)))
    values, errors = coalitions_of(n_players).shapley(leads, np.zeros(leads.shape), total)
    return values[:, 0], errors[:, 0]


@given(st.integers(1, 11), st.integers(0, 2**32 - 1))
def test_any_game_of_few_players_gets_its_exact_values(n_players, seed):
    table = np.random.default_rng(seed).normal(size=2**n_players)

    def worth(members):
        return table[members @ 2 ** np.arange(n_players)]

    values, errors = estimated(worth, n_players)
    np.testing.assert_allclose(values, shapley_values(worth, n_players), atol=1e-10)
    assert not errors.any()


@pytest.mark.parametrize("n_players", [12, 20, 50, 200])
def test_the_errors_of_a_sample_are_as_large_as_stated(n_players):
    """Each prize goes to a coalition with any of its holders, who therefore share it equally."""
    rng = np.random.default_rng(0)
    holders = rng.permuted(np.tile(np.arange(n_players) < 5, (n_players, 1)), axis=1) * 1.0
    scores = []
    for prizes in rng.normal(1, 1, size=(10, n_players)):
        values, errors = estimated(lambda m, p=prizes: (m @ holders.T > 0) @ p, n_players)
        scores.append((values - prizes @ holders / 5) / errors)
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3
