"""The mathematics of response surfaces, against dense formulas, differences and enumeration."""

import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from hiddenwood.arrays import all_states
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface import networks
from hiddenwood.causal.surface.design import PriorPredictive, Region, choose, highest
from hiddenwood.causal.surface.linearised import Linearised, find_mode
from hiddenwood.causal.surface.measurements import SHAPES, Measurements, Warp, Warped
from hiddenwood.causal.surface.posterior import Posterior
from hiddenwood.causal.surface.process import KERNELS, Process, closed_form
from hiddenwood.causal.surface.search import Search
from hiddenwood.causal.surface.sensitivity import Sensitivity
from hiddenwood.causal.surface.space import Dimension, Space, inside
from hiddenwood.causal.surface.tables import Tables
from hiddenwood.causal.surface.trees import Node, Tree
from hiddenwood.ranges import Range

MIXED = Space(
    [Dimension(2), Dimension(3), Dimension(3, [1, 10, 100]), Dimension.of_range(Range(-1, 4))]
)
TREE = Wiring(((), (), (), (), (0, 1), (4, 2), (5, 3)), (2, 3, 3, 7, 2, 3, 2))
SHARED = Wiring(((), (), (), (), (0, 3), (4, 1, 3), (4, 5, 2)), (2, 3, 3, 7, 2, 2, 2))
ANY = (-np.inf, np.inf)


def warped(points, values, shape="linear"):
    data = Measurements.pooled(points, values)
    return Warped(data, Warp.of(shape, data, ANY))


def with_replicates(seed, shape="linear"):
    rng = np.random.default_rng(seed)
    points = MIXED.sample(16, rng)[rng.integers(16, size=30)]
    values = np.exp(points[:, 0] + np.sin(points[:, 3]) + 0.2 * rng.standard_normal(30))
    return points, values, warped(points, values, shape)


@pytest.mark.parametrize("shape", SHAPES)
def test_pooled_replicates_give_what_all_outcomes_do(shape):
    points, values, data = with_replicates(0, shape)
    new, gaps = MIXED.sample(5, np.random.default_rng(1)), []
    for kernel in KERNELS.values():
        process = Process.expected(MIXED, kernel).refitted(data)
        old, fresh = process.encode(points)[1], process.encode(new)[1]
        dense = process.kernel(old, old) + process.noise * np.eye(len(points))
        gain = np.linalg.solve(dense, process.kernel(old, fresh)).T
        covariance = process.kernel(fresh, fresh) - gain @ process.kernel(old, fresh)
        posterior = Posterior(process, data)
        means, variances = posterior.moments(new)
        np.testing.assert_allclose(means, gain @ data.warp(values), atol=1e-7)
        np.testing.assert_allclose(variances, np.diag(covariance), atol=1e-7)
        np.testing.assert_allclose(posterior.covariance(new), covariance, atol=1e-7)
        slopes = (data.warp(values) - data.warp(values - 1e-4)) / 1e-4
        density = multivariate_normal(cov=dense).logpdf(data.warp(values)) + np.log(slopes).sum()
        gaps.append(posterior.log_evidence + process.penalty - density)
    # The evidence leaves out only what the counts alone decide.
    constant = len(points) / 2 * np.log(2 * np.pi) + np.log(data.counts).sum() / 2
    assert gaps == pytest.approx([constant] * 2, abs=0.01)


@pytest.mark.parametrize("kernel", KERNELS.values())
def test_the_gradient_in_the_hyperparameters(kernel):
    _, _, data = with_replicates(2)
    objective = closed_form(kernel, *MIXED.coordinates(data.data.points), data)
    hyper = np.random.default_rng(0).normal(-1, 0.5, 7)
    differences = approx_fprime(hyper, lambda at: objective(at)[0], 1e-6)
    np.testing.assert_allclose(objective(hyper)[1], differences, rtol=1e-3, atol=1e-3)


def test_a_point_that_is_left_out_is_predicted_as_by_a_fit_without_it():
    _, _, data = with_replicates(3)
    process, places = Process.expected(MIXED, KERNELS["rough"]), np.arange(len(data.means))
    found = np.transpose(Posterior(process, data).left_out(places))
    for place in places:
        without = Posterior(process, Warped(data.data.at(places != place), data.warp))
        np.testing.assert_allclose(
            found[place], np.ravel(without.moments(data.data.points[[place]]))
        )


@pytest.mark.parametrize("kernel", KERNELS.values())
def test_drawn_functions_have_the_posteriors_covariance(kernel):
    posterior = Posterior(Process.expected(MIXED, kernel), with_replicates(4)[2])
    new = MIXED.sample(6, np.random.default_rng(5))
    drawn = np.hstack([posterior.deviations(new, 400, np.random.default_rng(n)) for n in range(20)])
    exact = posterior.covariance(new)
    np.testing.assert_allclose(np.cov(drawn), exact, atol=0.08 * exact.max())


def random_tree(rng):
    loose = [Node(rng.normal(size=n), input=at) for at, n in enumerate([0, 2, 2, 6])]
    while len(loose) > 1:
        rng.shuffle(loose)
        loose = [*loose[2:], Node(rng.normal(size=4), tuple(loose[:2]))]
    return Tree(MIXED, loose[0])


@pytest.mark.parametrize("seed", range(3))
def test_jacobians(seed):
    rng = np.random.default_rng(seed)
    points, tree = MIXED.sample(8, rng), random_tree(rng)
    models = [
        (Tables(wiring, MIXED), sum(Tables(wiring, MIXED).sizes)) for wiring in (TREE, SHARED)
    ]
    for model, size in [*models, (tree, len(tree.top.parameters))]:
        function, parameters = model.at(points), rng.normal(size=size)
        differences = approx_fprime(parameters, lambda at, f=function: f(at)[0], 1e-6)
        np.testing.assert_allclose(function(parameters)[1]().T, differences, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_keeps_its_function_as_valid_tables_whichever_nodes_stay_hidden(seed):
    rng = np.random.default_rng(seed)
    tree, states = random_tree(rng), all_states([2, 3, 3, 7])
    hidden = [node for node in tree.top.nodes[:-1] if node.parents and rng.random() < 0.6]
    wanted = tree.at(MIXED.at_knots(states))(tree.top.parameters)[0]
    wiring, tables = tree.wiring(hidden), tree.tables(tree.top.parameters, hidden)
    passed = Pass(wiring, tables, MIXED.weights(MIXED.at_knots(states)))
    np.testing.assert_allclose(passed.target[0], wanted, atol=1e-9)
    net, ends = networks._with_ends(wiring, networks._valid(wiring, tables))
    assert min(table.min() for table in net.tables) >= 0
    np.testing.assert_allclose(net.predict(states) @ ends, wanted, atol=1e-9)


def test_the_mode_of_a_linear_model_has_the_evidence_of_its_process():
    _, _, data = with_replicates(6)
    tables = Tables(Wiring(((), (), (), (), (0, 1, 2, 3)), (2, 3, 3, 7, 2)), MIXED)
    function = tables.at(data.data.points)
    mode = find_mode(function, data, np.zeros(sum(tables.sizes)), 0.1, 60)
    exact = Posterior(Linearised(tables, mode), data).log_evidence - data.log_jacobian
    assert mode.log_evidence == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize(
    ("function", "groups"),
    [
        (lambda x: (x[0] + x[3]) * (x[1] + 2 * x[4]), [{0, 3}, {1, 4}]),
        (lambda x: x[0] + 2 * x[1] - x[2] + x[3] + 0.5 * x[4], []),
    ],
)
def test_the_search_supports_true_groups_and_no_others(function, groups):
    rng, space = np.random.default_rng(0), Space([Dimension(2)] * 6)
    points = space.sample(128, rng)
    search = Search(space, warped(points, function(points.T) + rng.normal(0, 0.1, 128)))
    found = search.run(range(6), rng)
    gates = search.supported(found.model.top, found.noise)
    below = [{node.input for node in gate.nodes if not node.parents} for gate in gates]
    assert sorted(below, key=min) == groups


@pytest.mark.parametrize("seed", range(3))
def test_shares_of_the_variance_match_enumeration(seed):
    rng, sizes = np.random.default_rng(seed), [2, 3, 4]
    table = rng.normal(size=sizes) + rng.normal(size=(2, 3, 1))
    question = Sensitivity(
        lambda points: table[tuple(points.astype(int).T)][:, None],
        Space([*map(Dimension, sizes)]),
        [None] * 3,
    )

    def centred(values, axis):
        return values - values.mean(axis=axis, keepdims=True)

    totals = [(centred(table, one) ** 2).mean() for one in range(3)]
    pairs = [
        (centred(centred(table, one), other) ** 2).mean()
        for one, other in itertools.combinations(range(3), 2)
    ]
    np.testing.assert_allclose(question.total_effects()[0, :, 0], totals / table.var(), atol=0.02)
    np.testing.assert_allclose(
        question.interactions(range(3))[0, :, 0], pairs / table.var(), atol=0.02
    )
    effect = table.mean(axis=(0, 2)) - table.mean()
    np.testing.assert_allclose(question.main_effects()[1][:, 0], effect, atol=0.02)


def test_a_first_plate_tries_every_setting_before_any_twice():
    rng, space = np.random.default_rng(0), Space([Dimension(2), Dimension(3), Dimension(2)])
    region, nothing = Region(space, np.empty((0, 2, 3)), np.full(3, np.nan)), np.empty((0, 3))
    options = {"sign": 0, "served": space.sample(512, rng), "tried": nothing, "awaited": nothing}
    plate = choose(PriorPredictive(space), region, 24, rng, **options)
    assert len(np.unique(plate[:12], axis=0)) == len(np.unique(plate[12:], axis=0)) == 12


def test_the_highest_point_that_is_allowed_is_found_among_ranges():
    space = Space([Dimension.of_range(Range(0, 10))] * 4 + [Dimension(3)])
    box = np.array([[[5, *[-np.inf] * 4], [np.inf] * 5]])
    region = Region(space, box, np.array([np.nan, np.nan, np.nan, 1.5, np.nan]))
    found = highest(
        lambda points: -((points - [7, 2.5, 10, 4, 1]) ** 2).sum(axis=1),
        region,
        np.empty((0, 5)),
        np.random.default_rng(0),
    )
    assert not inside(found, box).any()
    np.testing.assert_allclose(found[0], [5, 2.5, 10, 1.5, 1], atol=0.11)
