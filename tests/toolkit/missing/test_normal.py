import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from hiddenwood.missing import normal


def test_quantiles_are_scipys():
    chances = np.concatenate([np.geomspace(1e-300, 0.5, 50), 1 - np.geomspace(1e-15, 0.5, 50)])
    assert_allclose(normal.quantile(chances), stats.norm.ppf(chances), atol=1e-12)
    assert_allclose(normal.quantile(chances, refinements=0), stats.norm.ppf(chances), atol=5e-4)


def test_a_truncated_normal_is_scipys_far_into_either_tail():
    low = np.array([-np.inf, -60, -38, -1, 0.5, 8, 50])
    high = np.array([-45, -59, -36, 2, np.inf, 8.001, np.inf])
    for share in (0.001, 0.4, 0.999):
        inside = normal.truncated_quantile(low, high, np.full(len(low), share))
        assert_allclose(inside, stats.truncnorm.ppf(share, low, high), atol=1e-8)
    log_heights = stats.norm.logpdf(inside) - stats.truncnorm.logpdf(inside, low, high)
    assert_allclose(normal.log_mass(low, high), log_heights, atol=1e-7)
