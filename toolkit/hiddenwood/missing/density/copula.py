"""A mixture whose components keep correlations: a Gaussian copula, on normal scores.

Variables fall into independent *groups*, each with a mixture of its own. An observed value enters
as its normal score. A missing one is a Gaussian variable, which *cuts* divide into bins.

A continuous variable has the same cuts in every component. A discrete one, such as a flag, is not
Gaussian within a component, and shared cuts would give its values the wrong chances. So each
component has cuts that give the chances seen in training. Only where the rest of the row all but
fixes the score is it rounded to the nearest bin's, so that a copy of a column stays a copy. Such a
score is called *sharp*, and takes the *overall* cuts, which lie halfway between the bins' scores.

`rows` is (rows, variables) of bin numbers. A *column* here is a variable's position in its group.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.lanes import LANES
from hiddenwood.missing import normal
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.density.bins import Allowed, BinLookup, Bins, Ragged, bin_starts
from hiddenwood.missing.density.gaussians import REACH, Gaussians, Grid, Noise
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.density.scores import NormalScale, score_lookup

# The share of its variance that a score has left when it counts as fixed by the row.
_SHARP = 0.05
# Steps of the lookup table. Even the narrowest of 512 quantiles spans several.
_STEPS = 4096


@dataclass(frozen=True)
class Group:
    variables: Ints
    gaussians: Gaussians
    cuts: Floats  # (components, the bins of its discrete variables): each bin's upper end


class Conditional(NamedTuple):
    """One variable's score given each row's other values. The first four are (rows, components)."""

    weights: Floats
    means: Floats
    deviations: Floats
    taken: Ints  # the set of `cuts` that holds
    cuts: Floats  # (sets, bins): each bin's upper end, from the lowest score to the highest


@dataclass(frozen=True)
class CopulaMixture:
    bins: Sequence[Bins]  # the finest ones
    scales: Sequence[NormalScale]
    # (all bins,): each one's share of the coarse bin that holds it. Other densities have only the
    # coarse bins, so `log_likelihood` divides by these shares to be comparable with theirs.
    widths: Floats
    groups: Sequence[Group]

    @classmethod
    def of_arrays(cls, bins: Sequence[Bins], arrays: Mapping[str, Floats]) -> "CopulaMixture":
        """The inverse of `arrays`."""
        shares, order = (Ragged(arrays[name], bin_starts(bins)) for name in ("shares", "order"))
        scales = [NormalScale(shares[variable], order[variable]) for variable in range(len(bins))]
        groups: list[Group] = []
        while (prefix := f"{len(groups)}.") + "variables" in arrays:
            parameters = (arrays[prefix + name] for name in ("weights", "means", "covariances"))
            variables, cuts = arrays[prefix + "variables"], arrays[prefix + "cuts"]
            groups.append(Group(variables, Gaussians(*parameters), cuts))
        return cls(bins, scales, arrays["widths"], groups)

    def arrays(self) -> dict[str, Floats]:
        arrays = {
            "shares": np.concatenate([scale.shares for scale in self.scales]),
            "order": np.concatenate([scale.order for scale in self.scales]),
            "widths": self.widths,
        }
        for place, group in enumerate(self.groups):
            for name in ("weights", "means", "covariances"):
                arrays[f"{place}.{name}"] = getattr(group.gaussians, name)
            arrays |= {f"{place}.variables": group.variables, f"{place}.cuts": group.cuts}
        return arrays

    @property
    def n_uniforms(self) -> int:
        return sum(1 + len(group.variables) for group in self.groups) + len(self._with_rare)

    def draw(self, rows: Ints, uniforms: Floats) -> Ints:
        drawn = np.zeros((len(self.bins), len(rows), uniforms.shape[2]), np.int32)
        scores, first = self._scores_of(rows), 0
        for group, grid in zip(self.groups, self._grids, strict=True):
            own = uniforms[first : first + 1 + len(group.variables)]
            noise = _shared_noise(own.tobytes(), len(own)) if own.shape[1] == 1 else _noise(own)
            group.gaussians.draw(scores[:, group.variables], noise, grid, drawn)
            first += len(own)
        # The rare categories share the last bin. A draw of that bin picks one by its frequency.
        for variable, own in zip(self._with_rare, uniforms[first:], strict=True):
            bins = self.bins[variable]
            among_rare = np.searchsorted(bins.positions[:-1], bins.count - 1 + own)
            drawn[variable] = np.where(
                drawn[variable] == bins.count - 1, among_rare, drawn[variable]
            )
        return drawn

    def restricted(self, allowed: Allowed) -> Density:
        from hiddenwood.missing.density.restricted_copula import RestrictedCopula

        return RestrictedCopula(self, allowed)

    def conditional(self, rows: Ints, variable: int) -> Conditional:
        place, column = self._places[variable]
        group, grid, scale = self.groups[place], self._grids[place], self.scales[variable]
        scores = self._scores_of(rows)[:, group.variables]
        scores[:, column] = np.nan
        weights, means, deviations = group.gaussians.conditional(scores, column)
        taken = _cuts_taken(column, grid, scale, deviations)
        return Conditional(weights, means, deviations, taken, _cuts_of(column, grid, scale))

    def mean_of(self, rows: Ints, variable: int, by_bin: Floats) -> Floats:
        """The exact mean of a function of one variable, given each row's other values.

        `by_bin` (rows, outputs, bins) is the function. The result is (rows, outputs).
        """
        weights, means, deviations, taken, cuts = self.conditional(rows, variable)
        cuts = np.ascontiguousarray(cuts.T)
        if not self.bins[variable].ordered:
            by_bin = by_bin.take(self.scales[variable].order, axis=2)
        # Summing by parts, the mean is the last bin's value, less each step between two bins times
        # the chance of lying below it. Trees make few steps, so few chances are needed.
        found = by_bin[:, :, -1].copy()
        _subtract_steps(weights, means, 1 / deviations, taken, cuts, by_bin, found)
        return found

    def log_likelihood(self, rows: Ints) -> Floats:
        """By the chain rule: each observed bin's chance, given those before it in its group."""
        places = np.where(rows == GAP, -1, rows + bin_starts(self.bins)[:-1])
        scores: Floats = -np.log(np.append(self.widths, 1))[places].sum(axis=1)
        for place, group in enumerate(self.groups):
            for part in row_batches(len(rows), LANES * group.gaussians.means.size):
                scores[part] += self._group_log_likelihood(rows[part], place)
        return scores

    def _group_log_likelihood(self, rows: Ints, place: int) -> Floats:
        group, grid = self.groups[place], self._grids[place]
        means, deviations = group.gaussians.one_by_one(self._scores_of(rows)[:, group.variables])
        joint = np.tile(np.log(group.gaussians.weights), (len(rows), 1))
        for column, variable in enumerate(group.variables):
            scale, seen = self.scales[variable], np.flatnonzero(rows[:, variable] != GAP)
            cuts = np.pad(_cuts_of(column, grid, scale), [(0, 0), (1, 0)], constant_values=-np.inf)
            mean, deviation = means[seen, column], deviations[seen, column]
            component = _cuts_taken(column, grid, scale, deviation)
            rank = np.argsort(scale.order)[rows[seen, variable], None]
            low, high = cuts[component, rank], cuts[component, rank + 1]
            joint[seen] += normal.log_mass((low - mean) / deviation, (high - mean) / deviation)
        return np.asarray(np.logaddexp.reduce(joint, axis=1))

    @cached_property
    def _scores_of(self) -> BinLookup:
        return score_lookup(self.scales)

    @cached_property
    def _with_rare(self) -> list[int]:
        """The variables that take one more uniform number, to pick among their rare categories."""
        return [variable for variable, each in enumerate(self.bins) if each.n_rare > 1]

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        """Each variable's group, and its column there."""
        return {
            variable: (place, column)
            for place, group in enumerate(self.groups)
            for column, variable in enumerate(group.variables.tolist())
        }

    @cached_property
    def _grids(self) -> list[Grid]:
        return [_grid(group, [self.scales[v] for v in group.variables]) for group in self.groups]


def _grid(group: Group, scales: Sequence[NormalScale]) -> Grid:
    """A group's cuts, laid out for the compiled draws."""
    steps = (np.arange(_STEPS) + 0.5) * (2 * REACH / _STEPS) - REACH
    table = np.full((len(scales), _STEPS), -1, np.int16)
    orders, nearest = [], []
    for column, scale in enumerate(scales):
        if scale.is_discrete:
            scores = scale.scores[scale.order]
            nearest.append(np.append((scores[:-1] + scores[1:]) / 2, np.inf))
        else:
            table[column] = scale.order[np.searchsorted(scale.ends, steps)]
        orders.append(scale.order if scale.is_discrete else scale.order[:0])
    order = Ragged.of(orders, np.int32)
    cuts = np.vstack([group.cuts, Ragged.of(nearest).flat])
    sharp = _SHARP * np.square(group.gaussians.deviations)
    return Grid(group.variables, order.starts, order.flat, cuts, sharp, table)


def _cuts_of(column: int, grid: Grid, scale: NormalScale) -> Floats:
    """A variable's sets of cuts, (sets, bins).

    A continuous one has a single set. A discrete one has a set for each component, and then the
    overall one.
    """
    if scale.is_discrete:
        return grid.cuts[:, grid.starts[column] : grid.starts[column + 1]]
    return scale.ends[None]


def _cuts_taken(column: int, grid: Grid, scale: NormalScale, deviations: Floats) -> Ints:
    """(rows, components): which set of `_cuts_of` holds, at these standard deviations."""
    if not scale.is_discrete:
        return np.zeros(deviations.shape, np.int64)
    n_components = deviations.shape[1]
    is_sharp = np.square(deviations) <= grid.sharp[:, column]
    return np.where(is_sharp, n_components, np.arange(n_components))


@lru_cache(maxsize=8)
def _shared_noise(uniforms: bytes, n_dimensions: int) -> Noise:
    """Numbers that all rows share come back at every call, so their noise is kept."""
    return _noise(np.frombuffer(uniforms).reshape(n_dimensions, 1, -1))


def _noise(uniforms: Floats) -> Noise:
    """Normal noise for a group's draws, from uniform numbers (1 + columns, rows or 1, draws).

    The first of those picks the component. The draws are sorted by it, so that each component's
    are adjacent.
    """
    places = np.argsort(uniforms[0], axis=1)
    ordered = np.take_along_axis(uniforms, places[None], axis=2)
    normals = np.zeros((uniforms.shape[1], len(uniforms) - 1, uniforms.shape[2] + LANES))
    # Even unrefined, a score is off by less than a step of the lookup table.
    scores = normal.quantile(np.minimum(ordered[1:], 1 - 1e-12), refinements=0)
    normals[..., :-LANES] = scores.swapaxes(0, 1)
    return Noise(np.ascontiguousarray(ordered[0]), places.astype(np.int32), normals)


@compiled
def _subtract_steps(
    weights: Floats,
    means: Floats,
    reciprocals: Floats,
    taken: Ints,
    cuts: Floats,
    by_bin: Floats,
    found: Floats,
) -> None:
    """Take off `found` each step of `by_bin`, times the chance of a score below that step.

    The first four arguments are (rows, components), and are overwritten. `reciprocals` are those
    of the standard deviations.
    """
    u: Any = np.uint64
    for row in range(u(len(by_bin))):
        n_likely = u(0)
        for k in range(u(weights.shape[1])):  # the components that count move to the front
            is_likely = weights[row, k] > 1e-9
            weights[row, n_likely], means[row, n_likely] = weights[row, k], means[row, k]
            reciprocals[row, n_likely], taken[row, n_likely] = reciprocals[row, k], taken[row, k]
            n_likely += u(is_likely)

        for cut in range(u(len(cuts) - 1)):
            is_step = False
            for output in range(u(by_bin.shape[1])):
                is_step |= by_bin[row, output, cut] != by_bin[row, output, cut + u(1)]
            if not is_step:
                continue
            below = 0.0
            for k in range(n_likely):
                z = (cuts[cut, u(taken[row, k])] - means[row, k]) * reciprocals[row, k]
                below += weights[row, k] * _normal_cdf(z)
            for output in range(u(by_bin.shape[1])):
                step = by_bin[row, output, cut + u(1)] - by_bin[row, output, cut]
                found[row, output] -= step * below


@compiled
def _normal_cdf(z: float) -> float:
    """Abramowitz and Stegun's formula 7.1.28. It is within 2e-7, and unlike `erf` it vectorises."""
    x = abs(z) * 0.5**0.5
    series = 0.0092705272 + x * (0.0001520143 + x * (0.0002765672 + x * 0.0000430638))
    series = 1 + x * (0.0705230784 + x * (0.0422820123 + x * series))
    tail: float = 0.5 / series**16
    return tail if z < 0 else 1 - tail
