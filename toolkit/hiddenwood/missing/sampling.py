"""The uniform numbers behind every average over draws: Latin hypercubes.

A Latin hypercube of n points puts one point in each n-th of every dimension. Ours are also built on
an orthogonal array (Tang, "Orthogonal Array-Based Latin Hypercubes", 1993): the first dimension is
cut into about √n *slabs*, and within each slab every other dimension is evenly spread too.
A mixture picks its component with the first dimension, so each component's draws are even.

SciPy's Sobol points would be a little more even, but a served model does without SciPy.
"""

import math
from functools import lru_cache

import numpy as np

from hiddenwood.arrays import Floats, batches
from hiddenwood.missing import normal

# No row gets more draws. A value that one row in 1,000 has is then still drawn four times.
MOST_DRAWS = 4096
# Draws that show a distribution's shape: each end of a 90% interval has 25 of them beyond it.
SPREAD_DRAWS = 512


def latin_hypercubes(
    n_dimensions: int, n_rows: int, n_draws: int, rng: np.random.Generator | np.random.RandomState
) -> Floats:
    """A random hypercube for each row: (dimensions, rows, draws), in (0, 1]."""
    n_slabs = math.gcd(n_draws, 2 ** (n_draws.bit_length() // 2))  # about the square root
    shape = n_dimensions, n_rows, n_slabs, n_draws // n_slabs
    # Each slab of the first dimension has one draw in every coarse stratum of another dimension.
    # The slabs then share out the fine strata within each coarse one.
    coarse = rng.random(shape).argsort(axis=3)
    fine = np.take_along_axis(rng.random(shape).argsort(axis=2), coarse, axis=3)
    strata = (n_slabs * coarse + fine).reshape(n_dimensions, n_rows, n_draws)
    strata[0] = np.arange(n_draws)  # In the first dimension, each slab is a run of draws.
    return np.asarray((strata + 1 - rng.random(strata.shape)) / n_draws)


@lru_cache(maxsize=16)
def fixed_hypercube(n_dimensions: int, n_draws: int) -> Floats:
    """The hypercube that all rows share: (dimensions, 1, draws), at the middles of the strata.

    With it, a prediction depends neither on the call nor on the other rows.

    Chance correlations between dimensions would be most of the error in the mean of a product of
    two missing values. They are removed by reordering each dimension's numbers (Iman and Conover,
    "A Distribution-Free Approach to Inducing Rank Correlation Among Input Variables", 1982).
    """
    # NumPy promises that the legacy generator's stream never changes.
    points = latin_hypercubes(n_dimensions, 1, n_draws, np.random.RandomState(n_draws))[:, 0]
    ranks = points.argsort(axis=1).argsort(axis=1)
    scores = normal.quantile((np.arange(n_draws) + 0.5) / n_draws)
    # Only far fewer dimensions than draws can be uncorrelated together. New ranks bring a little
    # correlation back, so each set is whitened three times.
    for part in 3 * batches(n_dimensions, min(32, n_draws // 4)):
        normals = scores[ranks[part]]
        whitened = np.linalg.solve(np.linalg.cholesky(normals @ normals.T), normals)
        ranks[part] = whitened.argsort(axis=1).argsort(axis=1)
    return np.asarray((ranks[:, None] + 0.5) / n_draws)
