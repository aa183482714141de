"""A forest under a density: expected margins, expected predictions and their spread."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.density.protocol import Density, Tractable
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, LEFT, Forest
from hiddenwood.missing.expected.kernels.completions import DRAWS, completed_margins, fixed_uniforms
from hiddenwood.missing.expected.kernels.exact import ROWS_A_BLOCK, Kernel, chances_of_left
from hiddenwood.missing.expected.kernels.masses import Masses
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.links import LINKS, RISING
from hiddenwood.missing.expected.rare_values import draws_for_rare_values
from hiddenwood.missing.expected.sides import Coupling, Sides, find_sides, leaf_boxes

# The standard errors at which a row has had enough draws, were they independent.
_ERROR_OF_A_CHANCE, _RELATIVE_ERROR = 0.033, 0.01
_MOST_BATCHES = 32
_DRAWN_ENTRIES = 2**19


@dataclass(frozen=True)
class Rows:
    """The same rows for the forest, (rows, columns), and for the density, (rows, variables)."""

    cells: Ints
    bins: Ints

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, chosen: slice | Ints) -> "Rows":
        return Rows(self.cells[chosen], self.bins[chosen])

    @property
    def gaps(self) -> Bools:
        found: Bools = self.cells == GAP
        return found

    @property
    def has_gaps(self) -> Bools:
        return np.asarray(self.gaps.any(axis=1))


@dataclass(frozen=True)
class Expectation:
    forest: Forest
    link: str
    density: Density
    coupling: Coupling
    dtype: type = np.float32  # of the kernel's probabilities; sums over leaves are in float64
    least_draws: Ints | None = None  # by variable

    def with_values(self, values: Floats) -> "Expectation":
        changed = replace(self, forest=self.forest.with_values(values))
        vars(changed).update({k: own for k, own in vars(self).items() if k in ("sides", "_masses")})
        return changed if self.least_draws is None else changed.minding_rare_values()

    def minding_rare_values(self) -> "Expectation":
        """The same, but that it takes more draws where a rare value would otherwise be lost."""
        if self.is_exact:
            return self
        coupling, forest = self.coupling, self.forest

        def predict(places: Ints) -> Floats:
            cells = coupling.cells.flat[coupling.cells.starts[:-1] + places[:, coupling.variable]]
            return LINKS[self.link](plain_margins(forest, cells))

        variables = np.unique(coupling.variable[forest.column[forest.column != LEAF]])
        return replace(self, least_draws=draws_for_rare_values(self.density, predict, variables))

    def batches_for_rare_values(self, rows: Rows) -> Ints:
        """(rows,): the least number of batches of draws."""
        if self.least_draws is None:
            return np.ones(len(rows), np.intp)
        needed = np.where(rows.gaps, self.least_draws[self.variable] // DRAWS, 1)
        return np.asarray(needed.max(axis=1, initial=1))

    @property
    def variable(self) -> Ints:
        return self.coupling.variable

    @property
    def is_exact(self) -> bool:
        return self.link == "identity"

    @property
    def is_quick(self) -> bool:
        return self.link == "identity" and isinstance(self.density, BinnedMixture)

    @cached_property
    def _filled_in(self) -> list[int]:
        """The columns whose gaps do not take a default branch."""
        forest = self.forest
        kept = forest.column[(forest.column != LEAF) & (forest.gap_goes != BOTH_WAYS)]
        return sorted(set(range(len(forest.edges))) - set(kept.tolist()))

    @cached_property
    def sides(self) -> Sides:
        return find_sides(self.forest, self.coupling, self.density.bins)

    @cached_property
    def _masses(self) -> Masses:
        """Under any other density the kernel only finds which leaves a row can reach."""
        mixture = self.density
        if not isinstance(mixture, BinnedMixture):
            flat = np.concatenate([np.full(each.count, 1 / each.count) for each in mixture.bins])
            mixture = BinnedMixture(mixture.bins, np.ones(1), flat[:, None])
        return Masses.of(mixture, self.forest, self.sides, self.dtype)

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel.of(self.forest, self._masses)

    @cached_property
    def _importance(self) -> Ints:
        """The columns that are met most on the way down, most first."""
        weights = np.zeros(len(self.forest.edges))
        for depth, splits in enumerate(self.forest.levels):
            weights += np.bincount(self.forest.column[splits], minlength=len(weights)) * 0.5**depth
        return np.argsort(-weights, kind="stable")[:52]

    def margins(self, rows: Rows) -> Floats:
        """The exact expected margins: (rows, margins)."""
        if rows.cells.min(initial=0) != GAP:
            return plain_margins(self.forest, rows.cells)
        if len(rows) == 1:
            return self._block_margins(rows)
        # Rows with like gaps share work. In the order of a Gray code, neighbours differ least.
        gaps = np.logical_xor.accumulate(rows.cells[:, self._importance] == GAP, axis=1)
        order = np.argsort(gaps @ 0.5 ** np.arange(gaps.shape[1]), kind="stable")
        margins = np.empty((len(rows), len(self.forest.base)))
        for part in batches(len(rows), ROWS_A_BLOCK):
            margins[order[part]] = self._block_margins(rows[order[part]])
        return margins

    def predict(self, rows: Rows) -> Floats:
        """The expected prediction: exact without a link, and a mean over fixed draws with one."""
        link = LINKS[self.link]
        if self.link == "identity":
            return self.margins(rows)
        gappy = np.flatnonzero(rows.has_gaps)
        whole = np.flatnonzero(~rows.has_gaps)
        exact = link(self.margins(rows[whole]))
        predictions = np.empty((len(rows), exact.shape[1]))
        predictions[whole] = exact
        for part in self.draw_batches(len(gappy)) if len(gappy) else ():
            predictions[gappy[part]] = self._mean_over_draws(rows[gappy[part]])
        return predictions

    def draw_batches(self, n_rows: int, n_batches: int = 1) -> list[slice]:
        entries = n_batches * DRAWS * (len(self.density.bins) + len(self.forest.base))
        return batches(n_rows, _DRAWN_ENTRIES // entries)

    def draw(self, rows: Rows, batch: int) -> tuple[Ints, Floats]:
        drawn = self.density.draw(rows.bins, fixed_uniforms(self.density.n_uniforms, batch))
        margins = completed_margins(self.forest, self.coupling, rows.cells, drawn)
        return drawn, LINKS[self.link](margins)

    def on_completions(self, rows: Rows, uniforms: Floats) -> Floats:
        margins = self.margins(self.completed(rows, uniforms))
        margins = margins.reshape(len(rows), uniforms.shape[2], -1)
        return LINKS[self.link](np.ascontiguousarray(margins.transpose(0, 2, 1)))

    def completed(self, rows: Rows, uniforms: Floats) -> Rows:
        """Each row once for each draw, with the forest's gaps filled in."""
        drawn, n_draws = self.density.draw(rows.bins, uniforms), uniforms.shape[2]
        cells = np.repeat(rows.cells[:, None], n_draws, axis=1)
        for column in self._filled_in:
            gaps = rows.cells[:, column] == GAP
            cells[gaps, :, column] = self.coupling.cells[column][drawn[self.variable[column], gaps]]
        return Rows(cells.reshape(-1, cells.shape[2]), np.repeat(rows.bins, n_draws, axis=0))

    def leaf_probabilities(self, rows: Rows) -> Iterator[tuple[Ints, Ints, Floats]]:
        """In pieces: each row and leaf that it can reach, and the probability of that."""
        forest, density = self.forest, self.density
        for part in batches(len(rows), ROWS_A_BLOCK):
            block = rows[part]
            leaves = partial(self._kernel.leaves, block.cells, self._posterior(block))
            if isinstance(density, BinnedMixture) or not block.has_gaps.any():
                row, leaf, chance = leaves(range(forest.n_trees))
                yield row + part.start, leaf, chance
                continue
            assert isinstance(density, Tractable)
            for tree in range(forest.n_trees):
                row, leaf, _ = leaves(range(tree, tree + 1))
                order = np.argsort(row, kind="stable")
                row, leaf = row[order], leaf[order]
                boxes = leaf_boxes(forest, self.sides, density.bins, tree)
                box = leaf - forest.leaf_starts[tree]
                chance = density.box_probability(block.bins, boxes, row, box)
                # Scaling leaves a whole row with a chance of exactly 1.
                yield row + part.start, leaf, chance / np.bincount(row, chance)[row]

    def chances_of_left(self) -> Floats:
        """(nodes, components): the chance that a gap goes left at each split, given its path."""
        chances = chances_of_left(self._masses, len(self.forest.column))
        chances[self.forest.gap_goes == LEFT] = 1
        return chances

    def _posterior(self, rows: Rows) -> Floats:
        if isinstance(self.density, BinnedMixture) and rows.cells.min(initial=0) == GAP:
            return self.density.posterior(rows.bins, self.dtype)[0]
        return np.ones((len(rows), 1), dtype=self.dtype)

    def _block_margins(self, rows: Rows) -> Floats:
        forest = self.forest
        if rows.cells.min() != GAP:
            return plain_margins(forest, rows.cells)
        if isinstance(self.density, BinnedMixture):
            return self._kernel.margins(rows.cells, self._posterior(rows))
        margins = np.tile(forest.base, (len(rows), 1))
        for out, (row, leaf, chance) in zip(
            forest.output, self.leaf_probabilities(rows), strict=True
        ):
            own = margins[:, out : out + forest.values.shape[1]]
            np.add.at(own, row, chance[:, None] * forest.values[leaf])
        return margins

    def _mean_over_draws(self, rows: Rows) -> Floats:
        """Rows whose prediction varies much, or that may hold a rare value, get more draws."""
        outputs = self.draw(rows, 0)[1]
        sums, squares = outputs.sum(axis=2), np.vecdot(outputs, outputs)
        counts = np.full((len(rows), 1), DRAWS)
        active, least = np.arange(len(rows)), self.batches_for_rare_values(rows)
        for batch in range(1, least.max(initial=_MOST_BATCHES)):
            means = sums[active] / (batch * DRAWS)
            variances = squares[active] / (batch * DRAWS) - means**2
            allowed = _RELATIVE_ERROR * means if self.link == "exp" else _ERROR_OF_A_CHANCE
            allowed *= self.link not in RISING  # they have no scale to judge by
            is_uncertain = (variances > batch * DRAWS * allowed**2).any(axis=1)
            active = active[(is_uncertain & (batch < _MOST_BATCHES)) | (batch < least[active])]
            if not len(active):
                break
            outputs = self.draw(rows[active], batch)[1]
            sums[active] += outputs.sum(axis=2)
            squares[active] += np.vecdot(outputs, outputs)
            counts[active] += DRAWS
        return np.asarray(sums / counts)
