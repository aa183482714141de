"""A `CopulaMixture`, given that some variables lie among certain of their values.

A truncated mixture of Gaussians has no closed form. So each row gets *particles*: copies of it in
which those variables have values. They are drawn a variable at a time from its truncated
distribution, and weighted by the chance of what is allowed (the GHK simulator of Geweke,
Hajivassiliou and Keane), with resampling as in a particle filter. A draw then takes one particle,
and fills in its other gaps as usual.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing import normal
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.density.bins import Allowed, Bins
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.inverse_cdf import draw_states
from hiddenwood.missing.sampling import SPREAD_DRAWS, fixed_hypercube

_PARTICLES = SPREAD_DRAWS  # so that each draw behind an interval has one of its own
# `CopulaMixture.mean_of` is within 2e-7, so a ratio to a smaller chance than this is not exact.
_LEAST_CHANCE = 1e-3


@dataclass(frozen=True)
class RestrictedCopula:
    """Every row must lack the variables of `allowed`."""

    whole: CopulaMixture
    allowed: Allowed

    @cached_property
    def bins(self) -> Sequence[Bins]:
        return [
            each.restricted(self.allowed[variable]) if variable in self.allowed else each
            for variable, each in enumerate(self.whole.bins)
        ]

    @property
    def n_uniforms(self) -> int:
        return 1 + len(self.allowed) + self.whole.n_uniforms

    def draw(self, rows: Ints, uniforms: Floats) -> Ints:
        n_draws = uniforms.shape[2]
        uniforms = np.broadcast_to(uniforms, (len(uniforms), len(rows), n_draws))
        drawn = np.empty((len(self.bins), len(rows), n_draws), np.int32)
        for part in self._batches(len(rows)):
            particles, _ = self._particles(rows[part])
            chosen = np.ceil(uniforms[0, part] * _PARTICLES).astype(np.intp) - 1
            picked = np.take_along_axis(particles, chosen[..., None], axis=1)
            picked = picked.reshape(-1, len(self.bins))
            own = uniforms[1:, part].reshape(len(uniforms) - 1, len(picked), 1)
            values = self.whole.draw(picked, own[: self.whole.n_uniforms])[..., 0]
            # The last numbers pick a value within its bin: a rare category, or a point of a range.
            for variable, within in zip(self.allowed, own[self.whole.n_uniforms :], strict=True):
                positions = picked[:, variable] + within[:, 0]
                values[variable] = np.searchsorted(self.bins[variable].positions, positions)
            drawn[:, part] = values.reshape(len(self.bins), -1, n_draws)
        return drawn

    def log_likelihood(self, rows: Ints) -> Floats:
        """The log-probability of the observed bins, and of the restriction too."""
        chances = [self._particles(rows[part])[1] for part in self._batches(len(rows))]
        return np.asarray(self.whole.log_likelihood(rows) + np.concatenate(chances))

    def mean_of(self, rows: Ints, variable: int, by_bin: Floats) -> Floats:
        """As `CopulaMixture.mean_of`, with NaN for a row whose mean cannot be had exactly."""
        bins = self.whole.bins[variable]
        varies_within_bins = bins.ordered and len(bins.values) > bins.count
        if list(self.allowed) != [variable] or varies_within_bins:
            return np.full(by_bin.shape[:2], np.nan)
        shares = bins.share_allowed(self.allowed[variable])
        lowest = by_bin.min(axis=2, keepdims=True)  # Taking it off keeps the error small.
        with_ones = np.concatenate([by_bin - lowest, np.ones_like(by_bin[:, :1])], axis=1)
        sums = self.whole.mean_of(rows, variable, with_ones * shares)
        chances = np.where(sums[:, -1:] < _LEAST_CHANCE, np.nan, sums[:, -1:])
        return np.asarray(lowest[..., 0] + sums[:, :-1] / chances)

    def _batches(self, n_rows: int) -> list[slice]:
        n_components = max(len(group.gaussians.weights) for group in self.whole.groups)
        return row_batches(n_rows, _PARTICLES * (n_components + self.n_uniforms))

    def _particles(self, rows: Ints) -> tuple[Ints, Floats]:
        """Equally likely particles (rows, particles, variables), and each row's log-chance."""
        # Hypercubes of one size share their first dimensions, and the draws take those. With the
        # same numbers, a particle's values would be tied to the other gaps that are drawn for it.
        uniforms = fixed_hypercube(self.n_uniforms + 2 * len(self.allowed), _PARTICLES)
        uniforms = uniforms[self.n_uniforms :].reshape(-1, 2, _PARTICLES)
        particles, log_chances = rows[:, None], np.zeros(len(rows))
        for variable, (within, placing) in zip(self.allowed, uniforms, strict=True):
            picking = (np.arange(_PARTICLES) + within) / _PARTICLES  # one in each stratum
            particles, log_chance = self._extended(particles, variable, picking, placing)
            log_chances += log_chance
        return particles, log_chances

    def _extended(
        self, particles: Ints, variable: int, picking: Floats, placing: Floats
    ) -> tuple[Ints, Floats]:
        """New particles that have the variable too, and the log-chance of its allowed values.

        A *run* is some allowed bins that are adjacent on the normal scale. The uniform numbers
        `picking` choose an old particle, a component and a run, and `placing` a point in that run.
        """
        n_rows, n_old, n_variables = particles.shape
        order = self.whole.scales[variable].order
        shares = self.whole.bins[variable].share_allowed(self.allowed[variable])[order]
        borders = np.flatnonzero(np.diff(shares, prepend=-1, append=-1))
        is_run = shares[borders[:-1]] > 0
        starts, stops = borders[:-1][is_run], borders[1:][is_run]

        # Resampling leaves many particles alike, and each is conditioned on only once.
        distinct, copy_of = np.unique(
            particles.reshape(-1, n_variables), axis=0, return_inverse=True
        )
        given = self.whole.conditional(distinct, variable)
        cuts = np.pad(given.cuts, [(0, 0), (1, 0)], constant_values=-np.inf)
        # (distinct particles, components, runs), in standard deviations from the component's mean
        low, high = (
            (cuts[:, ends][given.taken] - given.means[..., None]) / given.deviations[..., None]
            for ends in (starts, stops)
        )
        logs, is_likely = np.full(low.shape, -np.inf), given.weights > 0
        logs[is_likely] = normal.log_mass(low[is_likely], high[is_likely]) + np.log(
            given.weights[is_likely, None] * shares[starts]
        )
        logs = logs[copy_of].reshape(n_rows, n_old * low[0].size)
        peaks = logs.max(axis=1, keepdims=True)
        odds = np.exp(logs - peaks)

        picked = draw_states(odds, picking[None, None])[0]
        old, component, run = np.unravel_index(picked, (n_old, *low.shape[1:]))
        at = np.take_along_axis(copy_of.reshape(n_rows, n_old), old, axis=1), component
        z = normal.truncated_quantile(low[*at, run], high[*at, run], placing)
        scores, rank = given.means[at] + given.deviations[at] * z, np.empty(z.shape, np.intp)
        for taken in np.unique(given.taken[at]):
            chosen = given.taken[at] == taken
            rank[chosen] = np.searchsorted(given.cuts[taken], scores[chosen])
        extended = distinct[at[0]]
        extended[..., variable] = order[rank.clip(starts[run], stops[run] - 1)]
        # With like particles adjacent, evenly spread numbers pick evenly spread particles.
        extended = np.take_along_axis(extended, scores.argsort(axis=1)[..., None], axis=1)
        return extended, peaks[:, 0] + np.log(odds.sum(axis=1) / n_old)
