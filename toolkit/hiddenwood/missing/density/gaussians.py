"""A mixture of multivariate Gaussians, conditioned on the observed part of each row.

With precision matrix P, observed values o and gaps m, the gaps' distribution in a component has
precision P[m, m] and mean μ[m] - P[m, m]⁻¹ P[m, o] (x[o] - μ[o]). So a row costs one Cholesky
factorisation the size of its gaps for each component. Rows are floats, with NaN for a gap.

For speed, components go eight to a *pack*, one in each lane of a vector (see `lanes.py`). In the
compiled functions, `load` and `store` move one number of all eight components, so each formula
reads as it would for a single Gaussian.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hiddenwood.arrays import Floats, Ints, aligned
from hiddenwood.compiled import compiled
from hiddenwood.lanes import LANES, load, spread, sqrt, store
from hiddenwood.missing.density.mixture import NEGLIGIBLE

_NEGLIGIBLE = math.exp(NEGLIGIBLE)  # A smaller posterior counts as 0.


class Packs(NamedTuple):
    """A mixture's parameters. Lanes past the last component have no weight."""

    constants: Floats  # (packs × lanes,): the log of each weight and normalising constant
    means: Floats  # (packs, columns, lanes)
    precisions: Floats  # (packs, columns, columns, lanes)


class Conditioned(NamedTuple):
    """What `_condition` finds for one row, in arrays that serve row after row."""

    gaps: Ints  # the columns that are missing
    observed: Ints  # and the others
    posterior: Floats  # (packs × lanes,)
    residuals: Floats  # (packs, columns, lanes): x - μ, for the observed columns
    # (packs, gaps, gaps, lanes): L, where L Lᵀ = P[m, m], with the reciprocals on its diagonal.
    factor: Floats
    shift: Floats  # (packs, gaps, lanes): L⁻¹ P[m, o] (x[o] - μ[o])
    inverse: Floats  # as `factor`: L⁻¹, once `_invert` has run
    scales: Floats  # (packs × lanes,): the determinant of L⁻¹


class Moments(NamedTuple):
    """EM's statistics. Each is a sum over rows, weighted by the component's posterior."""

    counts: Floats  # (components,)
    sums: Floats  # (components, columns): of x - μ
    products: Floats  # (components, columns, columns): of (x - μ)(x - μ)ᵀ

    def __add__(self, other: Any) -> "Moments":
        return Moments(*map(np.add, self, other))


@dataclass(frozen=True)
class Gaussians:
    weights: Floats  # (components,)
    means: Floats  # (components, columns)
    covariances: Floats  # (components, columns, columns)

    @cached_property
    def deviations(self) -> Floats:
        """(components, columns)."""
        return np.asarray(np.sqrt(self.covariances.diagonal(axis1=1, axis2=2)))

    @cached_property
    def packs(self) -> Packs:
        constants = np.full(-(-len(self.weights) // LANES) * LANES, -np.inf)
        log_determinants = np.linalg.slogdet(self.covariances)[1]
        constants[: len(self.weights)] = np.log(self.weights) - log_determinants / 2
        return Packs(constants, _packed(self.means), _packed(np.linalg.inv(self.covariances)))

    def posterior(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's distribution over components, and the log-density of its observed values."""
        posterior, scores = np.empty((len(rows), len(self.weights))), np.empty(len(rows))
        _posterior(self.packs, self._scratch(), np.ascontiguousarray(rows), posterior, scores)
        return posterior, scores

    def moments(self, rows: Floats, row_weights: Floats | None = None) -> Moments:
        """The expected sufficient statistics of the whole rows, given their observed values."""
        packs, n_components = self.packs, len(self.weights)
        totals = Moments(*(aligned(each.shape, np.float64) for each in packs))
        for total in totals:
            total[:] = 0
        weights = np.ones(len(rows)) if row_weights is None else row_weights
        _add_moments(packs, self._scratch(), np.ascontiguousarray(rows), weights, totals)
        lower = _unpacked(totals.products, n_components)
        products = np.tril(lower) + np.tril(lower, -1).mT
        return Moments(totals.counts[:n_components], _unpacked(totals.sums, n_components), products)

    def conditional(self, rows: Floats, column: int) -> tuple[Floats, Floats, Floats]:
        """The mixture for a column that all rows lack: weights, means and standard deviations.

        Each is (rows, components).
        """
        found = np.empty((3, len(rows), len(self.packs.constants)))
        _conditional(self.packs, self._scratch(), np.ascontiguousarray(rows), column, found)
        weights, means, deviations = np.ascontiguousarray(found[..., : len(self.weights)])
        return weights, means, deviations

    def one_by_one(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each observed value's mean and standard deviation, given the observed ones before it.

        Both are (rows, columns, components). For a gap they are 0 and 1.
        """
        packs = self.packs
        found = np.zeros((2, *rows.shape, len(packs.constants)))
        found[1] = 1
        covariances = _packed(self.covariances)
        _one_by_one(packs.means, covariances, self._scratch(), np.ascontiguousarray(rows), found)
        means, deviations = found[..., : len(self.weights)]
        return means, deviations

    def draw(self, rows: Floats, noise: "Noise", grid: "Grid", drawn: Ints) -> None:
        """Write draws for the gaps into `drawn` (variables, rows, draws), as `grid` cuts them."""
        offsets = np.empty((rows.shape[1], noise.normals.shape[2]))
        by_draw = np.zeros((3, noise.normals.shape[2]), np.uint32)
        rows = np.ascontiguousarray(rows)
        _draw(self.packs, self._scratch(), rows, noise, grid, offsets, by_draw, drawn)

    def _scratch(self) -> Conditioned:
        """New room to work in, so that threads can share the mixture."""
        constants, means, precisions = (each.shape for each in self.packs)
        columns = [np.empty(means[1], np.int64) for _ in range(2)]
        shapes = constants, means, precisions, means, precisions, constants
        return Conditioned(*columns, *(aligned(shape, np.float64) for shape in shapes))


class Noise(NamedTuple):
    """The random numbers of a row's draws, sorted so that each component's draws are adjacent.

    The first axis has an entry for each row, or one that all rows share.
    """

    levels: Floats  # (rows, draws): ascending uniform numbers, which pick the components
    places: Ints  # (rows, draws): where each draw stood before the sorting
    # (rows, columns, draws + lanes). A row's first gap takes the first, whichever column it is in,
    # because the first dimensions of quasi-random points are the most evenly spread.
    normals: Floats


class Grid(NamedTuple):
    """How a column's Gaussian draws are cut into bins. `copula.py` explains the cuts."""

    variables: Ints  # (columns,): each one's place in `drawn`
    starts: Ints  # (columns + 1,): of each column's bins in `order` and `cuts`
    order: Ints  # the bins, from the lowest score to the highest
    cuts: Floats  # (components + 1, bins): each bin's upper end, in each component and overall
    sharp: Floats  # (components, columns): below this variance, the overall cuts hold
    # (columns, steps): the bin at each step from -REACH to REACH, which spares a search. It starts
    # with -1 for a column whose cuts differ between components.
    table: Ints


REACH = 4.5  # in standard deviations: past the outermost of 50,000 rows


def _packed(array: Floats) -> Floats:
    """From (components, ...) to (packs, ..., lanes). Spare lanes repeat the first components."""
    n_packs = -(-len(array) // LANES)
    packed = aligned((n_packs, *array.shape[1:], LANES), np.float64)
    packed[:] = np.moveaxis(np.resize(array, (n_packs, LANES, *array.shape[1:])), 1, -1)
    return packed


def _unpacked(packed: Floats, n_components: int) -> Floats:
    """The inverse of `_packed`."""
    return np.moveaxis(packed, -1, 1).reshape(-1, *packed.shape[1:-1])[:n_components]


@compiled
def _find_gaps(row: Floats, found: Conditioned) -> int:
    """List the row's gaps and its observed columns, and count the former."""
    n_gaps = 0
    for column in range(len(row)):
        found.gaps[n_gaps], found.observed[column - n_gaps] = column, column
        n_gaps += row[column] != row[column]  # Only NaN differs from itself.
    return n_gaps


@compiled
def _factorise(matrix: Floats, pack: int, columns: Ints, size: int, factor: Floats) -> None:
    """The Cholesky factor of a pack's `matrix`, within its first `size` `columns`."""
    for a in range(size):
        for b in range(a + 1):
            entry = load(matrix, (pack, columns[a], columns[b], 0))
            for c in range(b):
                entry -= load(factor, (pack, a, c, 0)) * load(factor, (pack, b, c, 0))
            if b < a:
                store(factor, (pack, a, b, 0), entry * load(factor, (pack, b, b, 0)))
            else:
                store(factor, (pack, a, a, 0), 1.0 / sqrt(entry))


@compiled
def _condition(packs: Packs, found: Conditioned, row: Floats, n_gaps: int) -> float:
    """Fill `found` for a row whose gaps it lists. Returns the observed values' log-density."""
    gaps, observed, posterior, residuals, factor, shift, _, scales = found
    precisions, n_observed = packs.precisions, len(row) - n_gaps
    for pack in range(len(precisions)):
        # The squared Mahalanobis distance of the observed values is rᵀ P[o, o] r - |shift|², where
        # r are their residuals. The first loop adds the former, and the second takes off the
        # latter.
        distance, scale = spread(0.0), spread(1.0)
        for i in range(n_observed):
            residual = row[observed[i]] - load(packs.means, (pack, observed[i], 0))
            store(residuals, (pack, observed[i], 0), residual)
            total = 0.5 * residual * load(precisions, (pack, observed[i], observed[i], 0))
            for j in range(i):
                entry = load(precisions, (pack, observed[i], observed[j], 0))
                total += entry * load(residuals, (pack, observed[j], 0))
            distance += 2.0 * residual * total

        _factorise(precisions, pack, gaps, n_gaps, factor)
        for a in range(n_gaps):
            total = spread(0.0)
            for j in range(n_observed):
                entry = load(precisions, (pack, gaps[a], observed[j], 0))
                total += entry * load(residuals, (pack, observed[j], 0))
            for b in range(a):
                total -= load(factor, (pack, a, b, 0)) * load(shift, (pack, b, 0))
            total *= load(factor, (pack, a, a, 0))
            store(shift, (pack, a, 0), total)
            distance -= total * total
            scale *= load(factor, (pack, a, a, 0))
        store(posterior, (pack * LANES,), load(packs.constants, (pack * LANES,)) - 0.5 * distance)
        store(scales, (pack * LANES,), scale)

    # `posterior` holds logs so far. They are turned into shares.
    peak, mass = -np.inf, 0.0
    for k in range(len(posterior)):
        peak = posterior[k] if posterior[k] > peak else peak
    for k in range(len(posterior)):
        posterior[k] = _exp(posterior[k] - peak) * scales[k]
        mass += posterior[k]
    for k in range(len(posterior)):
        share = posterior[k] * (1 / mass)
        posterior[k] = share if share > _NEGLIGIBLE else 0.0
    return peak + math.log(mass) - 0.5 * n_observed * math.log(2 * math.pi)


@compiled
def _exp(x: float) -> float:
    """exp(x) for x up to 0, within 1e-12. Unlike `math.exp`, it lets a loop be vectorised.

    It sums the Taylor series of exp(x / 2048), and squares that 11 times.
    """
    small, power = (x if x > -600 else -600.0) / 2048, 1.0
    for n in range(12, 0, -1):
        power = 1 + power * small * (1 / n)
    for _ in range(11):
        power *= power
    return power if x > -600 else 0.0


@compiled
def _invert(found: Conditioned, pack: int, n_gaps: int) -> None:
    """Fill a pack's `inverse`. The gaps' covariance is its transpose times itself."""
    factor, inverse = found.factor, found.inverse
    for a in range(n_gaps):
        store(inverse, (pack, a, a, 0), load(factor, (pack, a, a, 0)))
        for b in range(a):
            total = spread(0.0)
            for c in range(b, a):
                total -= load(factor, (pack, a, c, 0)) * load(inverse, (pack, c, b, 0))
            store(inverse, (pack, a, b, 0), total * load(factor, (pack, a, a, 0)))


@compiled
def _posterior(
    packs: Packs, found: Conditioned, rows: Floats, posterior: Floats, scores: Floats
) -> None:
    """The loop of `Gaussians.posterior`, which fills the last two arguments."""
    for row in range(len(rows)):
        scores[row] = _condition(packs, found, rows[row], _find_gaps(rows[row], found))
        for k in range(posterior.shape[1]):
            posterior[row, k] = found.posterior[k]


@compiled
def _add_moments(
    packs: Packs, found: Conditioned, rows: Floats, row_weights: Floats, totals: Moments
) -> None:
    """Add to the packed `totals`. Of the products, only the lower triangle is filled."""
    gaps, residuals, inverse = found.gaps, found.residuals, found.inverse
    counts, sums, products = totals
    for row in range(len(rows)):
        n_gaps = _find_gaps(rows[row], found)
        _condition(packs, found, rows[row], n_gaps)
        for pack in range(len(sums)):
            weight = row_weights[row] * load(found.posterior, (pack * LANES,))
            store(counts, (pack * LANES,), load(counts, (pack * LANES,)) + weight)

            # A gap adds its conditional mean, and its covariance with the other gaps.
            _invert(found, pack, n_gaps)
            for a in range(n_gaps):
                mean = spread(0.0)
                for c in range(a, n_gaps):
                    mean -= load(inverse, (pack, c, a, 0)) * load(found.shift, (pack, c, 0))
                store(residuals, (pack, gaps[a], 0), mean)
                for b in range(a + 1):
                    covariance = spread(0.0)
                    for c in range(a, n_gaps):
                        covariance += load(inverse, (pack, c, a, 0)) * load(
                            inverse, (pack, c, b, 0)
                        )
                    at = pack, gaps[a], gaps[b], 0
                    store(products, at, load(products, at) + weight * covariance)

            for i in range(rows.shape[1]):
                weighted = weight * load(residuals, (pack, i, 0))
                store(sums, (pack, i, 0), load(sums, (pack, i, 0)) + weighted)
                for j in range(i + 1):
                    product = weighted * load(residuals, (pack, j, 0))
                    store(products, (pack, i, j, 0), load(products, (pack, i, j, 0)) + product)


@compiled
def _conditional(
    packs: Packs, found: Conditioned, rows: Floats, column: int, results: Floats
) -> None:
    """The loop of `Gaussians.conditional`, which fills `results` (3, rows, components)."""
    for row in range(len(rows)):
        n_gaps = _find_gaps(rows[row], found)
        # The last gap's mean and standard deviation stand in the last row of the factor.
        last = n_gaps - 1
        for a in range(last):
            if found.gaps[a] == column:
                found.gaps[a], found.gaps[last] = found.gaps[last], column
        _condition(packs, found, rows[row], n_gaps)
        for pack in range(len(packs.means)):
            deviation = load(found.factor, (pack, last, last, 0))
            mean = load(packs.means, (pack, column, 0))
            mean -= deviation * load(found.shift, (pack, last, 0))
            store(results, (0, row, pack * LANES), load(found.posterior, (pack * LANES,)))
            store(results, (1, row, pack * LANES), mean)
            store(results, (2, row, pack * LANES), deviation)


@compiled
def _one_by_one(
    means: Floats, covariances: Floats, found: Conditioned, rows: Floats, results: Floats
) -> None:
    """The loop of `Gaussians.one_by_one`: forward substitution in the covariance's factor."""
    observed, factor, innovations = found.observed, found.factor, found.shift
    for row in range(len(rows)):
        n_observed = rows.shape[1] - _find_gaps(rows[row], found)
        for pack in range(len(means)):
            _factorise(covariances, pack, observed, n_observed, factor)
            for i in range(n_observed):
                mean = load(means, (pack, observed[i], 0))
                for j in range(i):
                    mean += load(factor, (pack, i, j, 0)) * load(innovations, (pack, j, 0))
                reciprocal = load(factor, (pack, i, i, 0))
                store(innovations, (pack, i, 0), (rows[row, observed[i]] - mean) * reciprocal)
                store(results, (0, row, observed[i], pack * LANES), mean)
                store(results, (1, row, observed[i], pack * LANES), 1.0 / reciprocal)


@compiled
def _draw(
    packs: Packs,
    found: Conditioned,
    rows: Floats,
    noise: Noise,
    grid: Grid,
    offsets: Floats,
    by_draw: Ints,
    drawn: Ints,
) -> None:
    """The loop of `Gaussians.draw`. `offsets` and `by_draw` (3, draws) are room to work in."""
    for row in range(len(rows)):
        n_gaps = _find_gaps(rows[row], found)
        if n_gaps == 0:
            continue
        _condition(packs, found, rows[row], n_gaps)
        own = row if len(noise.levels) > 1 else 0
        _draw_offsets(found, n_gaps, noise.levels[own], noise.normals[own], by_draw[0], offsets)
        _cut(packs.means, found, n_gaps, grid, offsets, by_draw, noise.places[own], drawn, row)


@compiled
def _draw_offsets(
    found: Conditioned,
    n_gaps: int,
    levels: Floats,
    normals: Floats,
    component: Ints,
    offsets: Floats,
) -> None:
    """Pick each draw's `component`, and find its gaps' `offsets` from that component's mean."""
    u: Any = np.uint64
    factor, shift, end, mass = found.factor, found.shift, 0, 1e-9
    for k in range(len(found.posterior)):
        start, mass = end, mass + found.posterior[k]
        while end < len(levels) and levels[u(end)] <= mass and found.posterior[k] > 0:
            component[u(end)] = k
            end += 1

        # Back-substitution, eight draws at a time. The next component overwrites any too many.
        pack, lane = u(k // LANES), u(k % LANES)
        for draw in range(start, end, LANES):
            for a in range(n_gaps - 1, -1, -1):
                total = load(normals, (a, draw)) - shift[pack, u(a), lane]
                for b in range(n_gaps - 1, a, -1):
                    total -= factor[pack, u(b), u(a), lane] * load(offsets, (b, draw))
                store(offsets, (a, draw), total * factor[pack, u(a), u(a), lane])


@compiled
def _cut(
    means: Floats,
    found: Conditioned,
    n_gaps: int,
    grid: Grid,
    offsets: Floats,
    by_draw: Ints,
    places: Ints,
    drawn: Ints,
    row: int,
) -> None:
    """Turn a row's `offsets` into scores, and write the bins of those to `places` in `drawn`."""
    u: Any = np.uint64
    component, cuts, rank = by_draw[0], by_draw[1], by_draw[2]
    table, variances, draws = grid.table, found.scales, range(u(len(places)))
    n_steps, is_inverted = table.shape[1], False
    for gap in range(n_gaps):
        column = u(found.gaps[gap])
        scores, bins = offsets[gap], drawn[grid.variables[column], row]
        for draw in draws:
            # With eight lanes, a component's number splits by bits into its pack and its lane.
            scores[draw] += means[component[draw] >> u(3), column, component[draw] & u(7)]

        if table[column, 0] >= 0:  # A continuous column's bins are looked up in its table.
            for draw in draws:
                step = (scores[draw] + REACH) * (n_steps / (2 * REACH))
                step = step if step > 0 else 0.0
                rank[draw] = np.int32(step if step < n_steps - 1 else n_steps - 1.0)
            for draw in draws:
                bins[u(places[draw])] = table[column, rank[draw]]
            continue

        # A discrete column's cuts depend on how much variance the row leaves in each component.
        for pack in range(len(means)):
            if not is_inverted:
                _invert(found, pack, n_gaps)
            variance = spread(0.0)
            for c in range(gap, n_gaps):
                entry = load(found.inverse, (pack, c, gap, 0))
                variance += entry * entry
            store(variances, (pack * LANES,), variance)
        is_inverted = True
        for draw in draws:
            k = component[draw]
            cuts[draw] = k if variances[k] > grid.sharp[k, column] else u(len(grid.sharp))
            rank[draw] = grid.starts[column]
        size = u(grid.starts[column + u(1)] - grid.starts[column] - 1)
        while size:  # binary searches in step and without branches, so that their loads overlap
            half = (size + u(1)) >> u(1)
            for draw in draws:
                is_past = grid.cuts[cuts[draw], rank[draw] + half - u(1)] < scores[draw]
                rank[draw] += half * u(is_past)
            size -= half
        for draw in draws:
            bins[u(places[draw])] = grid.order[rank[draw]]
