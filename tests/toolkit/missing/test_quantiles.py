import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiddenwood.missing.density.quantiles import summarise

COLUMNS = {
    "normal": lambda rng, n: rng.normal(5e4, 1e4, n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "tiny": lambda rng, n: rng.exponential(1e-200, n),
    "zero-heavy": lambda rng, n: rng.exponential(50, n) * (rng.random(n) < 0.3),
    "with an outlier": lambda rng, n: np.append(rng.random(n - 1), 1.234567e9),
}


@given(st.sampled_from(list(COLUMNS)), st.integers(200, 5000), st.integers(0, 2**32 - 1))
def test_a_summary_keeps_the_distribution_and_no_single_value(kind, n_rows, seed):
    column = COLUMNS[kind](np.random.default_rng(seed), n_rows)
    values, counts = summarise(column)
    assert counts.sum() == n_rows
    assert column.min() <= values[0] < values[-1] <= column.max()
    assert not np.isin(column[column != 0], values).any()
    assert values @ counts == pytest.approx(column.sum(), rel=0.1)
    below = (column[:, None] <= values).mean(axis=0)
    assert np.abs(below - counts.cumsum() / n_rows).max() < 0.004 + 5 / n_rows


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=40))
def test_any_numbers_give_distinct_values_within_their_range(numbers):
    values, counts = summarise(np.array(numbers))
    assert counts.sum() == len(numbers)
    assert (values[1:] > values[:-1]).all()
    assert min(numbers) <= values[0] <= values[-1] <= max(numbers)


def test_frequent_values_stay_and_whole_numbers_stay_whole():
    column = np.random.default_rng(0).negative_binomial(1, 0.05, 1000).astype(float)
    values, counts = summarise(column)
    assert (values % 1 == 0).all()
    assert (values[0], counts[0]) == (0, (column == 0).sum())
