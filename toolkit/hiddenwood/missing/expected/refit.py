"""New leaf values from incomplete rows, for trees whose splits stay as they are.

Every method works on a *design*: a sparse matrix that turns leaf values into margins. Without a
link it holds P(leaf | observed values), and gives the expected margins exactly. With a link it
holds the leaves that fixed completions of each row fall in. Each method returns the new values,
(leaves, width). The closed form is that of Khosravi et al. (2020).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import lsqr

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.missing.batching import CELLS_A_BATCH, by_batches
from hiddenwood.missing.expected.expectation import Rows
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.links import INVERSE_LINKS, LINKS, TINY
from hiddenwood.missing.expected.losses import Targets
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood.missing.sampling import latin_hypercubes


@dataclass(frozen=True)
class Design:
    """`matrix` is (rows * draws * groups, leaves). A *group* is the margins that one leaf adds to.

    A booster with a tree for each class has a group for each class. Where every leaf holds all the
    margins, there is one group.
    """

    matrix: sparse.csc_array
    n_draws: int
    forest: Forest
    link: str
    offsets: Floats  # (rows,): added to the margins

    @classmethod
    def of(
        cls, expectation: ForestExpectation, rows: Rows, offsets: Floats | None = None
    ) -> "Design":
        forest, n_draws = expectation.forest, 1
        offsets = np.zeros(len(rows)) if offsets is None else offsets
        if expectation.link != "identity" and rows.gaps.any():
            # Each draw of each row has an entry for every tree, so memory sets their number.
            n_draws = int(np.clip(8 * CELLS_A_BATCH // (len(rows) * forest.n_trees), 2, 32))
            rows = _completed(expectation, rows, n_draws)
        source = expectation if rows.gaps.any() else expectation.under_uniform
        row, leaf, chance = map(np.concatenate, zip(*source.leaf_probabilities(rows), strict=True))
        width = forest.values.shape[1]
        n_groups = len(forest.base) // width
        matrix = sparse.csc_array(
            (chance, (row * n_groups + forest.output_of_leaf[leaf] // width, leaf)),
            shape=(len(rows) * n_groups, len(forest.values)),
        )
        return cls(matrix, n_draws, forest, expectation.link, offsets)

    def rows(self, chosen: Ints) -> "Design":
        """The design of some rows alone."""
        each = self.n_draws * len(self.forest.base) // self.forest.values.shape[1]
        matrix = self.matrix[(chosen[:, None] * each + np.arange(each)).ravel()]
        return replace(self, matrix=matrix, offsets=self.offsets[chosen])

    def by_trees(self, n_trees: int) -> Iterator[tuple[slice, sparse.csc_array]]:
        """So many trees at a time: their leaves, and their part of the matrix."""
        starts = self.forest.leaf_starts
        for part in batches(self.forest.n_trees, n_trees):
            leaves = slice(starts[part.start], starts[part.stop])
            yield leaves, self.matrix[:, leaves]

    def margins(self, values: Floats) -> Floats:
        """(rows, margins, draws), if the leaves hold these `values`."""
        constants = self.forest.base[:, None] + self.offsets[:, None, None]
        return np.asarray(self.unflattened(self.matrix @ values) + constants)

    def predict(self, values: Floats) -> Floats:
        """The expected predictions (rows, outputs), if the leaves hold these `values`."""
        predictions: Floats = LINKS[self.link](self.margins(values)).mean(axis=2)
        return predictions

    def unflattened(self, flat: Floats) -> Floats:
        """From an array with the matrix's rows to (rows, margins, draws)."""
        return flat.reshape(-1, self.n_draws, len(self.forest.base)).mT

    def flattened(self, margins: Floats) -> Floats:
        """The inverse of `unflattened`."""
        return margins.mT.reshape(-1, self.forest.values.shape[1])


def closed_form(design: Design, targets: Targets, l2: float, resampled: Floats | None) -> Floats:
    """The paper's θ = Σ y P(leaf | x) / Σ P(leaf | x), for each tree of an average on its own.

    `l2` counts as that many rows that vote for the leaf's present value. `resampled` gives each
    tree its own row counts, (trees, rows), for bagging.
    """
    forest = design.forest
    values, wanted = forest.values.copy(), (targets.values - forest.base) / forest.n_trees
    for tree, (own, matrix) in enumerate(design.by_trees(1)):
        weights = targets.weights * (1 if resampled is None else resampled[tree])
        mass = (matrix.T @ weights + l2)[:, None]
        total = matrix.T @ (weights[:, None] * wanted) + l2 * values[own]
        np.divide(total, mass, out=values[own], where=mass > TINY)
    return values


def boosting(design: Design, targets: Targets, l2: float, rate: float) -> Floats:
    """Stage by stage: each tree takes a Newton step on what the trees before it leave over."""
    forest, link = design.forest, design.link
    mean = np.average(targets.values, axis=0, weights=targets.weights, keepdims=True)
    start = INVERSE_LINKS[link](mean)[0] - design.offsets.mean()  # about the best constant
    margins = np.zeros((len(targets.weights), len(start), design.n_draws)) + start[:, None]
    margins += design.offsets[:, None, None]
    weights = targets.weights[:, None, None] / design.n_draws
    values, n_groups = np.empty_like(forest.values), len(start) // forest.values.shape[1]
    for own, matrix in design.by_trees(n_groups):  # a round has a tree for each class
        derivatives = _derivatives(margins, targets, link)
        gradients, hessians = (design.flattened(weights * each) for each in derivatives)
        values[own] = -rate * (matrix.T @ gradients) / (matrix.T @ hessians + l2 + TINY)
        margins += design.unflattened(matrix @ values[own])
    # The forest's base stays as it is, so each output's first tree makes up the difference.
    for output, tree in zip(*np.unique(forest.output, return_index=True), strict=True):
        own = slice(*forest.leaf_starts[tree : tree + 2])
        values[own] += (start - forest.base)[output : output + values.shape[1]]
    return values


def joint(design: Design, targets: Targets, l2: float) -> Floats:
    """All leaves at once, on the loss of the expected prediction, plus `l2` on their change."""
    if design.link != "identity":
        return _through_link(design, targets, l2)
    if targets.are_classes:
        return _of_class_shares(design, targets, l2)
    # Weighted ridge regression, by LSQR (Paige and Saunders, 1982).
    forest = design.forest
    root = np.sqrt(targets.weights)[:, None, None]
    residuals = design.flattened(
        root * (targets.values[:, :, None] - design.margins(forest.values))
    )
    matrix = sparse.diags_array(np.repeat(root, len(residuals) // len(root))) @ design.matrix
    precision = 1e-4 if forest.n_trees > 1 else 1e-12
    changes = [
        lsqr(matrix, column, np.sqrt(l2), atol=precision, btol=precision, iter_lim=300)[0]
        for column in residuals.T
    ]
    return np.asarray(forest.values + np.column_stack(changes))


def _of_class_shares(design: Design, targets: Targets, l2: float) -> Floats:
    """Log-loss where leaves hold probabilities: EM, which keeps them probabilities."""
    n_trees, present = design.forest.n_trees, design.forest.values
    # EM cannot move a probability away from 0, so it starts from slightly smoothed leaves.
    values = present * 0.99 + 0.01 / (n_trees * present.shape[1])
    for _ in range(30):
        ratios = (
            targets.weights[:, None] * targets.values / np.maximum(design.matrix @ values, TINY)
        )
        counts = values * (design.matrix.T @ ratios) + (l2 + TINY) * present
        values = counts / counts.sum(axis=1, keepdims=True) / n_trees
    return np.asarray(values)


def _through_link(design: Design, targets: Targets, l2: float) -> Floats:
    """Log-loss of the mean probability; through a log link, Poisson loss of the mean. By L-BFGS."""
    present = design.forest.values
    wanted, weights = targets.values[:, :, None], targets.weights[:, None, None]
    link = "sigmoid" if design.link == "logistic" else design.link
    if design.link == "logistic":
        wanted = np.concatenate([1 - wanted, wanted], axis=1)
    if link == "exp":  # so that l2 means the same in any unit
        weights = weights / max(np.average(wanted[:, 0, 0], weights=targets.weights), TINY)
    # Scaling by each leaf's curvature makes a few steps enough.
    hessians = design.flattened(
        weights / design.n_draws * _derivatives(design.margins(present), targets, design.link)[1]
    )
    scale = 1 / np.sqrt(design.matrix.T @ hessians + l2 + 1e-3)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        change = scale * scaled.reshape(present.shape)
        outputs = LINKS[link](np.clip(design.margins(present + change), -300, 300))
        mean = np.maximum(outputs.mean(axis=2, keepdims=True), TINY)
        loss, ratios = -wanted * np.log(mean), wanted * outputs / mean
        if link == "exp":
            loss, gradients = loss + mean, outputs - ratios
        else:
            gradients = outputs * ratios.sum(axis=1, keepdims=True) - ratios
            gradients = gradients[:, -len(design.forest.base) :]
        by_leaf = (
            design.matrix.T @ design.flattened(weights * gradients / design.n_draws) + l2 * change
        )
        return (weights * loss).sum() + l2 / 2 * np.square(change).sum(), (scale * by_leaf).ravel()

    found = optimize.minimize(
        objective, np.zeros(present.size), jac=True, method="L-BFGS-B", options={"maxiter": 25}
    )
    return np.asarray(present + scale * found.x.reshape(present.shape))


def _derivatives(margins: Floats, targets: Targets, link: str) -> tuple[Floats, Floats]:
    """The first and second derivatives of the loss that goes with a link.

    Each is (rows, margins, draws). For a log link and for softmax, the second is an upper bound,
    which keeps a Newton step from overshooting.
    """
    n_margins = margins.shape[1]
    outputs = LINKS[link](margins)[:, -n_margins:]
    gradients = outputs - targets.values[:, -n_margins:, None]
    if link == "identity":
        return gradients, np.ones_like(gradients)
    if link == "exp":
        return gradients, np.maximum(outputs, targets.values[:, :, None])
    return gradients, outputs * (1 - outputs) * (2 if link == "softmax" else 1)


def _completed(expectation: ForestExpectation, rows: Rows, n_draws: int) -> Rows:
    """Each row once for each draw. Rows get different draws, so that their errors cancel."""
    density, rng = expectation.density, np.random.default_rng(0)

    def cells(part: slice) -> Ints:
        some = rows[part]
        uniforms = latin_hypercubes(density.n_uniforms, len(some), n_draws, rng)
        drawn = density.draw(some.bins, uniforms)
        return expectation.coupling.completed(some.inputs, some.gaps, drawn)

    copies = rows[np.arange(len(rows)).repeat(n_draws)]
    inputs = by_batches(cells, len(rows), n_draws * expectation.cells_a_draw)
    return replace(copies, inputs=inputs, gaps=np.zeros_like(copies.gaps))
