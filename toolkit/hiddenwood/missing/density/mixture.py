"""A mixture of factorised components over binned variables, and its closed-form EM.

This is a latent class model: a row picks a component, and then each variable picks its bin from
that component's table. Rows are (rows, variables) of bin numbers, with `GAP` for a missing value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, aligned
from hiddenwood.compiled import compiled
from hiddenwood.missing.batching import by_batches, row_batches
from hiddenwood.missing.density.bins import (
    Allowed,
    BinLookup,
    Bins,
    bin_starts,
    restricted_tables,
    smoothed_tables,
)
from hiddenwood.missing.density.inverse_cdf import Distributions, draw_states

# Stopping EM early regularises it. The prior, which held-out rows tune, is chosen for this many.
EM_STEPS = 10
# A component whose log posterior odds are lower counts as 0. That changes no sum by more than
# 1e-13, and avoids denormal numbers, which are slow to compute with.
NEGLIGIBLE = -30.0


@dataclass(frozen=True)
class BinnedMixture:
    bins: Sequence[Bins]
    weights: Floats  # (components,)
    tables: Floats  # (all bins, components)

    @cached_property
    def starts(self) -> Ints:
        return bin_starts(self.bins)

    @cached_property
    def distributions(self) -> Distributions:
        return Distributions.of(self.tables, self.bins)

    @cached_property
    def _logs(self) -> dict[type, tuple[Floats, Floats]]:
        """The logs of the weights and of the tables, in each precision."""
        # Taking each bin's likeliest component as the unit keeps single precision accurate.
        logs = np.log(self.tables)
        shifted = np.ascontiguousarray(logs - logs.max(axis=1, keepdims=True))
        return {
            t: (np.log(self.weights).astype(t), shifted.astype(t)) for t in (np.float32, np.float64)
        }

    @cached_property
    def _units(self) -> BinLookup:
        """What `_logs` took off each bin."""
        return BinLookup.of(np.split(np.log(self.tables.max(axis=1)), self.starts[1:-1]), 0)

    @property
    def n_uniforms(self) -> int:
        return 1 + len(self.bins)

    def posterior(self, rows: Ints, dtype: type = np.float64) -> tuple[Floats, Floats]:
        """Each row's distribution over components, and its log-likelihood less a constant."""
        joint, peaks = aligned((len(rows), len(self.weights)), dtype), np.empty(len(rows))
        joint[:], logs = self._logs[dtype]
        _log_joint(np.ascontiguousarray(rows), self.starts, logs, joint, peaks)
        np.exp(joint, out=joint)
        totals = joint.sum(axis=1)
        joint /= totals[:, None]
        return joint, peaks + np.log(totals)

    def log_likelihood(self, rows: Ints) -> Floats:
        def scores(part: slice) -> Floats:
            return np.asarray(self.posterior(rows[part])[1] + self._units(rows[part]).sum(axis=1))

        return by_batches(scores, len(rows), len(self.bins) + len(self.weights))

    def draw(self, rows: Ints, uniforms: Floats) -> Ints:
        components = draw_states(self.posterior(rows, np.float32)[0], uniforms[:1])
        return self.distributions.draw(rows == GAP, components, uniforms[1:])

    def restricted(self, allowed: Allowed) -> "BinnedMixture":
        bins, tables, chances = restricted_tables(self.tables, self.bins, allowed)
        logs = np.log([self.weights, *chances.values()]).sum(axis=0)
        weights = np.exp(np.maximum(logs - logs.max(), -700))  # A lower log would underflow to 0.
        return BinnedMixture(bins, weights / weights.sum(), tables)

    def arrays(self) -> dict[str, Floats]:
        return {"weights": self.weights, "tables": self.tables}

    def first(self, n_variables: int) -> "BinnedMixture":
        """The marginal of the first variables.

        Its components are sorted by the next one's mean. Where that is a model's prediction,
        evenly spread uniform numbers then draw evenly spread predictions.
        """
        tables, rest = np.split(self.tables, [self.starts[n_variables]])
        order = np.argsort(np.arange(len(rest)) @ rest, kind="stable")
        tables = np.ascontiguousarray(tables[:, order])
        return BinnedMixture(self.bins[:n_variables], self.weights[order], tables)


def pooled(members: Sequence[BinnedMixture]) -> BinnedMixture:
    """The average of mixtures, as one."""
    weights = np.concatenate([member.weights for member in members]) / len(members)
    return BinnedMixture(members[0].bins, weights, np.hstack([m.tables for m in members]))


def expected_counts(density: BinnedMixture, rows: Ints) -> Floats:
    """EM's statistics, which add over rows: (all bins + 1, components), the weights' last."""
    counts = np.zeros((len(density.tables) + 1, len(density.weights)))
    for part in row_batches(len(rows), len(density.weights)):
        batch = np.ascontiguousarray(rows[part])
        add_counts(batch, density.starts, density.posterior(batch)[0], counts)
    return counts


def from_counts(
    counts: Floats, bins: Sequence[Bins], *, prior: float, bandwidth: float = 1.0
) -> BinnedMixture:
    """EM's M-step."""
    weights = counts[-1] + 1e-3
    tables = smoothed_tables(counts[:-1], bins, bandwidth=bandwidth, prior=prior)
    return BinnedMixture(bins, weights / weights.sum(), tables)


def random_start(
    bins: Sequence[Bins], rows: Ints, n_components: int, rng: np.random.Generator
) -> BinnedMixture:
    """A start for EM: each component is a broad bump around one training row."""
    seeds = rows[np.resize(rng.permutation(len(rows)), n_components)]
    starts = bin_starts(bins)
    counts = np.zeros((starts[-1] + 1, n_components))
    add_counts(seeds, starts, np.eye(n_components), counts)
    return from_counts(counts, bins, bandwidth=4.0, prior=0.3)


def fit_em(
    start: BinnedMixture, count: Callable[[BinnedMixture], Floats], prior: float
) -> BinnedMixture:
    """Run up to `EM_STEPS` steps of EM. `count` gives `expected_counts` over all training rows."""
    density, last = start, np.array(np.inf)
    for _ in range(EM_STEPS):
        counts = count(density)
        if np.abs(counts - last).max() < 1e-6:  # with many columns, the counts soon stop moving
            break
        density, last = from_counts(counts, start.bins, prior=prior), counts
    return density


@compiled
def _log_joint(rows: Ints, starts: Ints, logs: Floats, joint: Floats, peaks: Floats) -> None:
    """Add each row's log-likelihoods to `joint` (rows, components), which has the weights' logs.

    Each row's largest entry is then subtracted from it, and kept in `peaks`.
    """
    u: Any = np.uint64
    components = range(u(joint.shape[1]))
    for row in range(u(len(rows))):
        for variable in range(u(rows.shape[1])):
            if rows[row, variable] != GAP:
                place = u(starts[variable] + rows[row, variable])
                for k in components:
                    joint[row, k] += logs[place, k]
        peak = joint[row, 0]
        for k in components:
            peak = joint[row, k] if joint[row, k] > peak else peak
        for k in components:
            odds = joint[row, k] - peak
            joint[row, k] = odds if odds > NEGLIGIBLE else -np.inf
        peaks[row] = peak


@compiled
def add_counts(rows: Ints, starts: Ints, posterior: Floats, counts: Floats) -> None:
    """Add each row's posterior to the counts of its observed bins, and to the last row."""
    for row in range(len(rows)):
        own = posterior[row]
        for variable in range(rows.shape[1] + 1):
            if variable == rows.shape[1]:
                total = counts[len(counts) - 1]
            elif rows[row, variable] >= 0:
                total = counts[starts[variable] + rows[row, variable]]
            else:
                continue
            for k in range(len(own)):
                total[k] += own[k]
