"""Judging densities by their purpose: predicting held-out rows with some of their values hidden."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.bins import coarsened
from hiddenwood.missing.density.protocol import Density

# From whole rows, as places in `Bins.values`, to (rows, outputs). It gives NaN where it has none.
Predict = Callable[[Ints], Floats]

_HIDDEN_SHARE = 0.3
# So many cases and draws show a difference of a few percent, at the cost of 16,000 predictions.
_CASES, _DRAWS = 1000, 16
_COPIES = 4  # of one row, at most
_MOST_ENTRIES = 2**22


@dataclass(frozen=True)
class Rehearsal:
    predict: Predict
    whole: Ints  # (cases, variables): rows of the finest bins
    gaps: Bools  # (cases, variables): the rows' own, which are filled in for `predict` alone
    hidden: Bools  # (cases, variables)
    wanted: Floats  # (cases, outputs): the predictions on the whole rows
    row: Ints  # (cases,): the held-out row that each is a copy of
    seed: int

    @classmethod
    def of(
        cls, predict: Predict, held_out: Ints, density: Density, rng: np.random.Generator
    ) -> "Rehearsal":
        """`density` fills in the rows' own gaps. No density is shown what it drew there."""
        n_cases = min(
            _CASES, _COPIES * len(held_out), _MOST_ENTRIES // (_DRAWS * held_out.shape[1])
        )
        row = np.arange(n_cases) % len(held_out)
        gaps = held_out[row] == GAP
        whole = _completed(density, held_out[row], gaps, 1, rng)[:, 0]
        hidden = (rng.random(gaps.shape) < _HIDDEN_SHARE) & ~gaps
        return cls(predict, whole, gaps, hidden, predict(whole), row, int(rng.integers(2**32)))

    def gains(self, density: Density, over: Density) -> Floats:
        """For each held-out row, by how much less the first density's squared error is."""
        gains = np.nan_to_num(self._errors(over) - self._errors(density))
        return np.bincount(self.row, gains)

    def _errors(self, density: Density) -> Floats:
        rng = np.random.default_rng(self.seed)
        drawn = _completed(density, self.whole, self.gaps | self.hidden, _DRAWS, rng)
        completed = np.where(self.hidden[:, None], drawn, self.whole[:, None])
        outputs = self.predict(completed.reshape(-1, completed.shape[2]))
        means = outputs.reshape(len(completed), _DRAWS, -1).mean(axis=1)
        return np.asarray(np.square(means - self.wanted).sum(axis=1))


def _completed(
    density: Density, rows: Ints, gaps: Bools, n_draws: int, rng: np.random.Generator
) -> Ints:
    """(rows, draws, variables): places in `Bins.values`, from a Latin hypercube for each row."""
    shape = density.n_uniforms, len(rows), n_draws
    strata = rng.permuted(np.broadcast_to(np.arange(n_draws), shape), axis=2)
    # All rare categories share the last bin, which has the place of the first of them.
    finest = np.minimum(rows, [each.finest().count - 1 for each in density.bins])
    given = coarsened(np.where(gaps, np.int32(GAP), finest).astype(np.int32), density.bins)
    drawn = density.draw(given, (strata + 1 - rng.random(shape)) / n_draws)
    return np.where(gaps[:, None], drawn.transpose(1, 2, 0), rows[:, None])
