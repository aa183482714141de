"""New leaf values from incomplete rows, for trees whose splits stay as they are.

Every method works on a *design*: a sparse matrix that turns leaf values into margins. Without a
link it holds P(leaf | observed values), and gives the expected margins exactly. With a link it
holds the leaves that fixed completions of each row fall in.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import lsqr

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.kernels.completions import DRAWS, fixed_uniforms
from hiddenwood.missing.expected.links import LINKS

_DESIGN_ENTRIES = 2**23  # sets the number of draws
_FEWEST_DRAWS, _MOST_DRAWS = 2, 32
_TINY = 1e-12


@dataclass(frozen=True)
class Design:
    """`matrix` is (rows * draws * groups, leaves). A group is the margins that one leaf adds to."""

    matrix: sparse.csc_array
    n_draws: int
    forest: Forest
    link: str

    @classmethod
    def of(cls, expectation: Expectation, rows: Rows) -> "Design":
        forest, n_draws = expectation.forest, 1
        if expectation.link != "identity" and rows.has_gaps.any():
            affordable = _DESIGN_ENTRIES // (len(rows) * forest.n_trees)
            n_draws = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
            rows = _completed(expectation, rows, n_draws)
        width = forest.values.shape[1]
        n_groups = len(forest.base) // width
        group = np.repeat(forest.output // width, np.diff(forest.leaf_starts))
        row, leaf, chance = map(
            np.concatenate, zip(*expectation.leaf_probabilities(rows), strict=True)
        )
        shape = len(rows) * n_groups, len(forest.values)
        matrix = sparse.csc_array((chance, (row * n_groups + group[leaf], leaf)), shape=shape)
        return cls(matrix, n_draws, forest, expectation.link)

    def rows(self, chosen: Ints) -> "Design":
        each = self.n_draws * len(self.forest.base) // self.forest.values.shape[1]
        return replace(self, matrix=self.matrix[(chosen[:, None] * each + np.arange(each)).ravel()])

    def by_trees(self, n_trees: int) -> Iterator[tuple[slice, sparse.csc_array]]:
        """So many trees at a time: their leaves, and their part of the matrix."""
        starts = self.forest.leaf_starts
        for part in batches(self.forest.n_trees, n_trees):
            leaves = slice(starts[part.start], starts[part.stop])
            yield leaves, self.matrix[:, leaves]

    def margins(self, values: Floats) -> Floats:
        """(rows, margins, draws)"""
        return self.unflattened(self.matrix @ values) + self.forest.base[:, None]

    def predict(self, values: Floats) -> Floats:
        predictions: Floats = LINKS[self.link](self.margins(values)).mean(axis=2)
        return predictions

    def unflattened(self, flat: Floats) -> Floats:
        return flat.reshape(-1, self.n_draws, len(self.forest.base)).mT

    def flattened(self, margins: Floats) -> Floats:
        return margins.mT.reshape(-1, self.forest.values.shape[1])


@dataclass(frozen=True)
class Targets:
    values: Floats  # (rows, outputs); one-hot for classes
    weights: Floats
    are_classes: bool

    def __getitem__(self, chosen: Ints | slice) -> "Targets":
        return Targets(self.values[chosen], self.weights[chosen], self.are_classes)

    def losses(self, predictions: Floats) -> Floats:
        """Log-loss or squared error, summed over axis 1."""
        values = self.values.reshape(self.values.shape + (1,) * (predictions.ndim - 2))
        if self.are_classes:
            return np.asarray(-(values * np.log(np.maximum(predictions, _TINY))).sum(axis=1))
        return np.asarray(np.square(values - predictions).sum(axis=1))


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
        np.divide(total, mass, out=values[own], where=mass > _TINY)
    return values


def boosting(design: Design, targets: Targets, l2: float, rate: float) -> Floats:
    """Stage by stage: each tree takes a Newton step on what the trees before it leave over."""
    forest, link = design.forest, design.link
    start = _best_constant(targets, link)
    margins = np.zeros((len(targets.weights), len(start), design.n_draws)) + start[:, None]
    weights = targets.weights[:, None, None] / design.n_draws
    values, n_groups = np.empty_like(forest.values), len(start) // forest.values.shape[1]
    for own, matrix in design.by_trees(n_groups):  # a round has a tree for each class
        slope, bend = (design.flattened(weights * d) for d in _derivatives(margins, targets, link))
        values[own] = -rate * (matrix.T @ slope) / (matrix.T @ bend + l2 + _TINY)
        margins += design.unflattened(matrix @ values[own])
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
    values = present * 0.99 + 0.01 / (n_trees * present.shape[1])
    for _ in range(30):
        pull = targets.weights[:, None] * targets.values / np.maximum(design.matrix @ values, _TINY)
        counts = values * (design.matrix.T @ pull) + (l2 + _TINY) * present
        values = counts / counts.sum(axis=1, keepdims=True) / n_trees
    return np.asarray(values)


def _through_link(design: Design, targets: Targets, l2: float) -> Floats:
    """Log-loss of the mean probability; through a log link, Poisson loss of the mean."""
    present = design.forest.values
    wanted, weights = targets.values[:, :, None], targets.weights[:, None, None]
    link = "sigmoid" if design.link == "logistic" else design.link
    if design.link == "logistic":
        wanted = np.concatenate([1 - wanted, wanted], axis=1)
    if link == "exp":  # so that l2 means the same in any unit
        weights = weights / max(np.average(wanted[:, 0, 0], weights=targets.weights), _TINY)
    # Scaling by each leaf's curvature makes a few steps enough.
    bend = design.flattened(
        weights / design.n_draws * _derivatives(design.margins(present), targets, design.link)[1]
    )
    scale = 1 / np.sqrt(design.matrix.T @ bend + l2 + 1e-3)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        change = scale * scaled.reshape(present.shape)
        outputs = LINKS[link](np.clip(design.margins(present + change), -300, 300))
        mean = np.maximum(outputs.mean(axis=2, keepdims=True), _TINY)
        loss, pull = -wanted * np.log(mean), wanted * outputs / mean
        if link == "exp":
            loss, slope = loss + mean, outputs - pull
        else:
            slope = outputs * pull.sum(axis=1, keepdims=True) - pull
            slope = slope[:, -len(design.forest.base) :]
        gradient = (
            design.matrix.T @ design.flattened(weights * slope / design.n_draws) + l2 * change
        )
        return (weights * loss).sum() + l2 / 2 * np.square(change).sum(), (scale * gradient).ravel()

    found = optimize.minimize(
        objective, np.zeros(present.size), jac=True, method="L-BFGS-B", options={"maxiter": 25}
    )
    return np.asarray(present + scale * found.x.reshape(present.shape))


def _derivatives(margins: Floats, targets: Targets, link: str) -> tuple[Floats, Floats]:
    """The first and second derivatives of the loss that goes with a link."""
    n_margins = margins.shape[1]
    outputs = LINKS[link](margins)[:, -n_margins:]
    slope = outputs - targets.values[:, -n_margins:, None]
    if link == "identity":
        return slope, np.ones_like(slope)
    if link == "exp":
        return slope, np.maximum(outputs, targets.values[:, :, None])
    return slope, outputs * (1 - outputs) * (2 if link == "softmax" else 1)


def _best_constant(targets: Targets, link: str) -> Floats:
    mean: Floats = np.average(targets.values, axis=0, weights=targets.weights)
    if link == "identity":
        return mean
    if link in ("exp", "softmax"):
        return np.asarray(np.log(mean + _TINY))
    return np.asarray(np.log((mean[-1:] + _TINY) / (1 - mean[-1:] + _TINY)))


def _completed(expectation: Expectation, rows: Rows, n_draws: int) -> Rows:
    """Rows take different draws of the fixed ones, so that their errors cancel."""
    chosen = (np.arange(len(rows))[:, None] * n_draws + np.arange(n_draws)) % (4 * DRAWS)
    pool = np.hstack([fixed_uniforms(expectation.density.n_uniforms, b)[:, 0] for b in range(4)])
    cells = [
        expectation.completed(rows[part], np.ascontiguousarray(pool[:, chosen[part]])).cells
        for part in expectation.draw_batches(len(rows))
    ]
    return Rows(np.concatenate(cells), np.repeat(rows.bins, n_draws, axis=0))
