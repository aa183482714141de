"""The compiled walks and the expectations built on them, against recursion and enumeration."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hiddenwood.arrays import GAP
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.circuit import BinnedCircuit
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.expected import refit
from hiddenwood.missing.expected.expectation import Rows
from hiddenwood.missing.expected.forest import KEPT, LEAF, LEFT, RIGHT, Forest
from hiddenwood.missing.expected.kernels import completions
from hiddenwood.missing.expected.kernels.one_gap import margins_by_bin
from hiddenwood.missing.expected.kernels.plain import plain_margins
from hiddenwood.missing.expected.losses import Targets, expected_losses
from hiddenwood.missing.expected.of_forest import expectation_of

# Each column has the values 0 to 3, and each value is a cell of the forest and a bin of the
# density.
N_COLUMNS, N_VALUES = 3, 4
EVERY_ROW = np.array(list(product(range(N_VALUES), repeat=N_COLUMNS)), np.int32)
WITH_GAPS = np.array(list(product(range(GAP, N_VALUES), repeat=N_COLUMNS)), np.int32)
BINS = [Bins.of_categories(np.arange(N_VALUES) * 1.0)] * N_COLUMNS
COUPLING = Coupling(np.arange(N_COLUMNS), Ragged.of([np.arange(N_VALUES)] * N_COLUMNS, np.int32))
SEEDS = pytest.mark.parametrize("seed", range(3))


def random_forest(rng, n_trees=4, depth=4):
    """Full trees in heap order. A path meets a column several times, and some splits are sets."""
    size, n_splits = 2 ** (depth + 1) - 1, 2**depth - 1
    place = np.tile(np.arange(size), n_trees)
    is_leaf, root = place >= n_splits, np.arange(len(place)) - place
    sets = -1 - N_VALUES * rng.integers(5, size=len(place))
    thresholds = rng.integers(N_VALUES - 1, size=len(place))
    return Forest(
        roots=np.arange(n_trees + 1) * size,
        column=np.where(is_leaf, LEAF, rng.integers(N_COLUMNS, size=len(place))).astype(np.int32),
        cut=np.where(rng.random(len(place)) < 0.3, sets, thresholds).astype(np.int32),
        left=np.where(is_leaf, is_leaf.cumsum() - 1, root + 2 * place + 1).astype(np.int32),
        right=np.where(is_leaf, 0, root + 2 * place + 2).astype(np.int32),
        gap_goes=np.where(np.arange(len(place)) % 3, LEFT, RIGHT).astype(np.int8),
        members=rng.integers(2, size=5 * N_VALUES).astype(np.uint8),
        values=rng.normal(size=(is_leaf.sum(), 1)),
        output=np.zeros(n_trees, np.int32),
        base=np.array([0.5]),
        edges=Ragged.of([np.arange(N_VALUES - 1) + 0.5] * N_COLUMNS),
    )


def leaves_of(forest, row):
    """The leaf that a whole row reaches in each tree."""
    for node in forest.roots[:-1]:
        while forest.column[node] != LEAF:
            cell, cut = row[forest.column[node]], forest.cut[node]
            goes_left = cell <= cut if cut >= 0 else forest.members[-1 - cut + cell]
            if cell == KEPT:
                goes_left = forest.gap_goes[node] == LEFT
            node = forest.left[node] if goes_left else forest.right[node]
        yield forest.left[node]


def walked(forest, rows):
    return np.array([forest.base + forest.values[[*leaves_of(forest, r)]].sum(0) for r in rows])


def random_tables(rng, n_states):
    return np.vstack([rng.dirichlet(np.ones(N_VALUES), n_states).T for _ in range(N_COLUMNS)])


def random_mixture(rng):
    """The density, and the chance of each of `EVERY_ROW`."""
    weights, tables = rng.dirichlet(np.ones(3)), random_tables(rng, 3)
    chances = tables[EVERY_ROW + N_VALUES * np.arange(N_COLUMNS)].prod(axis=1) @ weights
    return BinnedMixture(BINS, weights, tables), chances


def random_circuit(rng):
    """The same for a chain of hidden nodes with two states each."""
    moves, tables = rng.dirichlet(np.ones(2), (N_COLUMNS, 2)), random_tables(rng, 2)
    moves[0, 1] = moves[0, 0]
    emitted = tables[EVERY_ROW + N_VALUES * np.arange(N_COLUMNS)].transpose(1, 0, 2)
    chances = np.einsum("a,ab,bc,ra,rb,rc->r", moves[0, 0], moves[1], moves[2], *emitted)
    return BinnedCircuit(BINS, np.arange(N_COLUMNS), np.array([0, 0, 1]), moves, tables), chances


def given(chances, cells):
    """(rows, every row): the chance of each whole row that agrees with each of these."""
    agrees = ((cells[:, None] == EVERY_ROW) | (cells[:, None] == GAP)).all(axis=2)
    return agrees * chances


def conditional(chances, cells):
    joint = given(chances, cells)
    return joint / joint.sum(axis=1, keepdims=True)


def rows_of(cells):
    return Rows(cells, cells, cells == GAP, np.arange(len(cells)))


@SEEDS
def test_a_whole_row_gets_the_sum_of_its_leaves(seed):
    forest = random_forest(np.random.default_rng(seed))
    assert_allclose(plain_margins(forest, EVERY_ROW), walked(forest, EVERY_ROW), atol=1e-12)


@SEEDS
@pytest.mark.parametrize("random_density", [random_mixture, random_circuit])
def test_the_likelihood_and_the_expected_margin_are_sums_over_completions(seed, random_density):
    rng = np.random.default_rng(seed)
    forest, (density, chances) = random_forest(rng), random_density(rng)
    assert_allclose(np.exp(density.log_likelihood(WITH_GAPS)), given(chances, WITH_GAPS).sum(1))
    expectation = expectation_of(forest, "identity", density, COUPLING, np.float64)
    wanted = conditional(chances, WITH_GAPS) @ walked(forest, EVERY_ROW)
    assert_allclose(expectation.margins(rows_of(WITH_GAPS)), wanted, atol=1e-10)


@pytest.mark.parametrize("link", ["identity", "exp"])
def test_one_rows_gap_takes_default_branches_while_anothers_is_filled_in(link):
    rng = np.random.default_rng(0)
    forest, (density, chances) = random_forest(rng), random_mixture(rng)
    forest = forest.with_values(forest.values / 10)
    is_kept = (WITH_GAPS == GAP) & (rng.random(WITH_GAPS.shape) < 0.5)
    rows = Rows(np.where(is_kept, KEPT, WITH_GAPS), WITH_GAPS, WITH_GAPS == GAP, np.arange(125))
    found = expectation_of(forest, link, density, COUPLING, np.float64).predict(rows)
    for row, weights in enumerate(conditional(chances, WITH_GAPS)):
        margins = walked(forest, np.where(is_kept[row], KEPT, EVERY_ROW))
        wanted = weights @ (np.exp(margins) if link == "exp" else margins)
        assert_allclose(found[row], wanted, rtol=0.02 if link == "exp" else 1e-10)


@pytest.mark.parametrize("random_density", [random_mixture, random_circuit])
def test_a_mean_through_a_link_is_near_the_enumerated_one(random_density):
    rng = np.random.default_rng(0)
    forest, (density, chances) = random_forest(rng), random_density(rng)
    found = expectation_of(forest, "sigmoid", density, COUPLING).predict(rows_of(WITH_GAPS))
    wanted = conditional(chances, WITH_GAPS) @ (1 / (1 + np.exp(-walked(forest, EVERY_ROW))))
    assert np.abs(found[:, 1:] - wanted).mean() < 0.01


@SEEDS
def test_each_completion_goes_its_own_way(seed):
    rng = np.random.default_rng(seed)
    forest, cells = random_forest(rng), WITH_GAPS[::9].copy()
    drawn = rng.integers(N_VALUES, size=(N_COLUMNS, len(cells), 128)).astype(np.int32)
    completed = np.where(cells.T[..., None] == GAP, drawn, cells.T[..., None])
    wanted = walked(forest, completed.reshape(N_COLUMNS, -1).T).reshape(len(cells), 1, -1)
    assert_allclose(completions.margins(forest, COUPLING, cells, drawn), wanted, atol=1e-12)
    means = completions.mean_margins(forest, COUPLING, cells, drawn)
    assert_allclose(means, wanted.mean(axis=2), atol=1e-12)


@SEEDS
def test_one_walk_gives_the_margin_at_each_value_of_a_single_gap(seed):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng)
    sides = expectation_of(forest, "identity", random_mixture(rng)[0], COUPLING).sides
    cells = np.where([False, False, True], GAP, EVERY_ROW[::N_VALUES]).astype(np.int32)
    wanted = walked(forest, EVERY_ROW).reshape(-1, 1, N_VALUES)
    assert_allclose(margins_by_bin(forest, sides, cells, N_VALUES), wanted, atol=1e-12)


@SEEDS
def test_one_trees_closed_form_has_the_least_expected_loss(seed):
    rng = np.random.default_rng(seed)
    tree, (density, chances) = random_forest(rng, n_trees=1, depth=2), random_mixture(rng)
    expectation, rows = (
        expectation_of(tree, "identity", density, COUPLING, np.float64),
        rows_of(WITH_GAPS),
    )
    y = rng.normal(size=(len(rows), 1))
    targets = Targets(y, np.ones(len(rows)), are_classes=False)

    def losses(values):
        errors = y - walked(tree.with_values(values), EVERY_ROW).T
        return (conditional(chances, WITH_GAPS) * errors**2).sum(axis=1)

    assert_allclose(expected_losses(expectation, rows, targets), losses(tree.values))
    best = refit.closed_form(refit.Design.of(expectation, rows), targets, 0.0, None)
    for step in 1e-4 * np.eye(len(best))[..., None]:
        assert losses(best + step).sum() == pytest.approx(losses(best - step).sum(), abs=1e-9)


@pytest.mark.parametrize("link", ["identity", "sigmoid"])
def test_a_joint_refit_ends_where_its_loss_is_flat(link):
    rng, l2 = np.random.default_rng(0), 2.0
    forest, density = random_forest(rng, n_trees=2, depth=2), random_mixture(rng)[0]
    design = refit.Design.of(expectation_of(forest, link, density, COUPLING), rows_of(WITH_GAPS))
    is_class, n_rows = link == "sigmoid", len(WITH_GAPS)
    y = np.eye(2)[rng.integers(2, size=n_rows)] if is_class else rng.normal(size=(n_rows, 1))
    targets = Targets(y, rng.uniform(0.5, 2, n_rows), is_class)

    def slopes(values):
        def loss(at):
            penalty = l2 * np.square(at - forest.values).sum() / (2 if is_class else 1)
            return targets.weights @ targets.losses(design.predict(at)) + penalty

        steps = 1e-5 * np.eye(len(values))[..., None]
        return np.abs([loss(values + step) - loss(values - step) for step in steps]).max()

    assert slopes(refit.joint(design, targets, l2)) < 1e-2 * slopes(forest.values)
