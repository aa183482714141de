"""A deep probabilistic circuit as a density over a table."""

from collections.abc import Hashable, Sequence

import numpy as np

from hiddenwood.errors import check_count
from hiddenwood.missing.density.circuit_learning import learn_circuit
from hiddenwood.missing.density.protocol import Learned
from hiddenwood_adapters.missing.densities.base import DensityEstimator, TrainingMatrix
from hiddenwood_adapters.missing.densities.binning import BinnedTable
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.randomness import Seed


class Circuit(DensityEstimator):
    """A probabilistic circuit (a hidden Chow-Liu tree), learned from incomplete rows.

    It suits wide tables of discrete columns. Expected prediction under it is exact, but much slower
    than under `Mixture`.

    Parameters
    ----------
    n_states : int
        The number of states of each latent node. A small table gets fewer.
    max_iter : int
        The largest number of EM steps. Held-out rows decide when to stop.
    n_bins, categorical, max_rows, random_state
        As for `Mixture`.

    Examples
    --------
    >>> X = [[1.0, 10.0, 5.0], [2.0, 20.0, 5.0]] * 50
    >>> likely, unlikely = Circuit().fit(X).score_samples([[1, 10, 5], [1, 20, 5]])
    >>> bool(likely > unlikely + 2)
    True
    """

    def __init__(
        self,
        *,
        n_states: int = 32,
        max_iter: int = 40,
        n_bins: int = 64,
        categorical: Sequence[Hashable] | None = None,
        max_rows: int | None = 50_000,
        random_state: Seed = 0,
    ) -> None:
        self.n_states = n_states
        self.max_iter = max_iter
        self.n_bins = n_bins
        self.categorical = categorical
        self.max_rows = max_rows
        self.random_state = random_state

    def fit_matrix(self, matrix: TrainingMatrix, rng: np.random.Generator) -> TableDensity:
        """:meta private:"""
        n_states = check_count("n_states", self.n_states)
        max_iter = check_count("max_iter", self.max_iter)
        table = BinnedTable.of(self, matrix, rng)
        joint = learn_circuit(table.training, n_states, max_iter, rng)
        return table.with_density(Learned(joint.first(table.training.n_variables), joint))
