"""From a response surface to the wiring that its data support, and to a Bayesian network.

A surface averages several models, so no network is exactly it. The network's tables are fitted to
its predictions, at many settings.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, restate_parent, two_states
from hiddenwood.causal.fit.em import EXACT_SMOOTHING, fit_em
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface.ensemble import Surface
from hiddenwood.causal.surface.fitting import SEARCHED_POINTS
from hiddenwood.causal.surface.linearised import Linearised, Mode
from hiddenwood.causal.surface.measurements import Measurements, Warp, Warped
from hiddenwood.causal.surface.search import SUPPORT, Search
from hiddenwood.causal.surface.space import MOST_ROWS
from hiddenwood.causal.surface.tables import FIRST_NOISE, Tables
from hiddenwood.causal.surface.trees import Node, Tree

_N_SETTINGS = 2048  # The tables are fitted to the predictions at this many random settings.
_EM_STEPS = 300


def supported_gates(surface: Surface) -> list[Node]:
    """The gates of the best tree that the data support as hidden nodes.

    There are none unless the tree has clearly more evidence than the Gaussian process.
    """
    best = surface.best("tree")
    if best is None or surface.lead_of("tree") < SUPPORT:
        return []
    data = Warped(surface.data, best.warp).at_most(SEARCHED_POINTS)
    return Search(surface.problem.space, data).supported(best.tree.top, best.prior.noise)


def network_of(
    surface: Surface, hidden: Collection[Node], predict: Callable[[Floats], Floats]
) -> tuple[BayesNet, tuple[float, float] | None]:
    """A network for `predict`, and the numbers that its target's two states stand for, if any.

    `predict` gives one column for a number, and else one for each state. The network has the given
    wiring, or else the best tree's with these `hidden` nodes. With none, it is a single table.
    Where a table would be too large, all the tree's gates are hidden nodes.
    """
    space = surface.problem.space.refined()
    sizes = [axis.n_states for axis in space.axes]
    if surface.problem.wiring is None and not hidden and space.n_knots <= MOST_ROWS:
        wiring = Wiring.flat(sizes, 2)
        table = predict(space.at_knots(all_states(sizes)))
        if table.shape[1] == 1:
            return _with_ends(wiring, [table])
        return BayesNet.of(wiring, [table]), None
    states = surface.rng().integers(sizes, size=(_N_SETTINGS, len(sizes)))
    wiring, tables = _fitted_tables(surface, hidden, space.at_knots(states))
    for node, (fine, coarse) in enumerate(zip(space.axes, surface.problem.space.axes, strict=True)):
        # The tables were fitted at a few knots of each range, and get a row for each finer knot.
        restate_parent(wiring, tables, node, coarse.weights(fine.knots).T)
        wiring = wiring.with_states(sizes[: node + 1])
    tables = _valid(wiring, tables)
    wanted = predict(space.at_knots(states))
    if wanted.shape[1] == 1:
        return _with_ends(wiring, tables)
    return _for_states(wiring, tables, states, wanted), None


def _fitted_tables(
    surface: Surface, hidden: Collection[Node], points: Floats
) -> tuple[Wiring, list[Floats]]:
    """Tables in the form of `tables.py`, which come as near as they can to the surface's mean."""
    data = Measurements.pooled(points, surface.mean(points))
    warp = Warp.of("linear", data, (-np.inf, np.inf))
    if given := surface.best("tables"):
        assert isinstance(given.prior, Linearised)
        model = given.prior.model
        assert isinstance(model, Tables)
        mode = given.prior.refitted(Warped(data, warp)).mode
        wiring, tables = model.wiring, model.tables(model.split(mode.parameters))
    else:
        found = surface.best("tree")
        tree = found.tree if found else Tree.of_nothing(surface.problem.space)
        if not hidden or tree.wiring(hidden).table_rows > MOST_ROWS:
            tree = tree.with_every_input()
            hidden = [node for node in tree.top.nodes[:-1] if node.parents]
        start = Linearised(tree, Mode(tree.top.parameters, FIRST_NOISE, 0))
        parameters = start.refitted(Warped(data, warp)).mode.parameters
        wiring, tables = tree.wiring(hidden), tree.tables(parameters, hidden)
    return wiring, [*tables[:-1], warp.inverse(tables[-1])]


def _valid(wiring: Wiring, tables: Sequence[Floats]) -> list[Floats]:
    """Tables for the same function, in which no hidden node has a negative probability.

    Each hidden node's states are redefined so that each has the probability 0 in some row, and its
    children's tables make up for that. In a tree, the function stays exactly as it was.
    """
    tables = list(tables)
    for node in wiring.hidden:
        least = tables[node - wiring.n_inputs].min(axis=0)
        tables[node - wiring.n_inputs] = as_distributions(tables[node - wiring.n_inputs] - least)
        old_by_new = least + (1 - least.sum()) * np.eye(len(least))
        restate_parent(wiring, tables, node, old_by_new)
    return tables


def _with_ends(wiring: Wiring, tables: Sequence[Floats]) -> tuple[BayesNet, tuple[float, float]]:
    """The target's one column of numbers becomes two states, for the least and the greatest."""
    low, high = float(tables[-1].min()), float(tables[-1].max())
    high = high if high > low else low + max(abs(low), 1)  # A constant needs two states too.
    shares = (tables[-1] - low) / (high - low)
    return BayesNet.of(wiring, [*tables[:-1], two_states(shares)]), (low, high)


def _for_states(wiring: Wiring, tables: Sequence[Floats], states: Ints, wanted: Floats) -> BayesNet:
    """EM fits the target's table to all its states, and starts from these hidden tables."""
    last = np.full((len(tables[-1]), wanted.shape[1]), 1 / wanted.shape[1])
    # EM would never move an entry that is exactly 0.
    start = BayesNet.of(wiring, [*(as_distributions(own + 0.01) for own in tables[:-1]), last])
    e_step = CompiledCounts(start.wiring, Observations.pooled(states, wanted))
    starts = [table[None] for table in start.gate_tables]
    fits = fit_em(e_step, starts, smoothing=EXACT_SMOOTHING, max_iter=_EM_STEPS)
    return BayesNet.of(wiring, fits.best())
