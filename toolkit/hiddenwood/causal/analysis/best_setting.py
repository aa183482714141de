"""The setting that makes a state likeliest, in a network whose response cannot be held whole.

The problem is NP-hard. An input that only ever pushes one way is settled first. The rest are
listed if they are few, else solved by elimination over sets of candidates (Mauá and de Campos,
"Anytime Marginal MAP Inference", 2012), and else searched for.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from hiddenwood import contraction
from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.analysis.settings import (
    affordable_rows,
    climbed,
    every_setting,
    weighted_settings,
)
from hiddenwood.causal.bayes_net import BayesNet

_ROUNDING = 1e-12
_MOST_ENTRIES, _HULL_DIMENSIONS = 2**22, 4
_DRAWS, _STARTS = 4000, 24


def best_setting(
    tree: BayesNet, state: int, fixed: Ints, rng: np.random.Generator
) -> tuple[Ints, bool]:
    """A setting, and whether it is proved to be the best."""
    n_states, most = tree.wiring.n_states[: len(fixed)], affordable_rows(tree)
    fixed = np.where(fixed == GAP, _settled(tree, state), fixed)

    def score(settings: Ints) -> Floats:
        return tree.predict(settings)[:, state]

    with suppress(TooLarge):
        settings = every_setting(n_states, fixed, most)
        return settings[score(settings).argmax()], True
    with suppress(TooLarge):
        return _by_elimination(tree, state, fixed), True
    drawn = np.where(fixed == GAP, weighted_settings(tree.priors, min(_DRAWS, most), rng)[0], fixed)
    best, chance = climbed(score, drawn[np.argsort(-score(drawn))[:_STARTS]], n_states, fixed, most)
    return best, chance >= tree.tables[-1][:, state].max() * (1 - _ROUNDING)


def _settled(tree: BayesNet, state: int) -> Ints:
    """For each input, its first or last state if that is best whatever the others are; or a gap.

    A node has a direction if its later states always help, or always harm, through every child.
    """
    wiring = tree.wiring
    directions: list[set[int]] = [set() for _ in wiring.parents]
    directions[-1].add(1)
    for node in reversed(wiring.gates):
        table = tree.tables[node]
        tails = table[:, [state]] if node == wiring.target else table[:, :0:-1].cumsum(axis=1)
        tails = tails.reshape(*wiring.parent_states(node), -1)
        for axis, parent in enumerate(wiring.parents[node]):
            own = np.moveaxis(tails, axis, 0)
            steps, noise = own[1:] - own[:-1], _ROUNDING * np.maximum(own[1:], own[:-1])
            signs = [sign for sign in (1, -1) if (sign * steps > noise).any()]
            directions[parent] |= {sign * each for sign in signs for each in directions[node]}
    return np.array(
        [
            GAP if len(own) == 2 else (len(p) - 1) * (1 in own) if own else p.argmax()
            for own, p in zip(directions, tree.priors, strict=False)
        ]
    )


@dataclass(frozen=True)
class _Candidates:
    factors: Floats  # (candidates, *states of the scope)
    settings: Ints  # (candidates, inputs), with 0 for the inputs that have not come in yet


def _by_elimination(tree: BayesNet, state: int, fixed: Ints) -> Ints:
    """The response is linear in each factor, so only the corners of a set of them can be best."""
    wiring = tree.wiring
    nothing = np.zeros((1, wiring.n_inputs), dtype=np.int16)
    scopes = [(*parents, node) for node, parents in enumerate(wiring.parents)]
    live = {}
    for node, n_states in enumerate(wiring.n_states):
        if node >= wiring.n_inputs:
            table = tree.tables[node].reshape(1, *wiring.parent_states(node), n_states)
            live[node] = _Candidates(table, nothing)
            continue
        states = np.arange(n_states) if fixed[node] == GAP else fixed[[node]]
        settings = np.repeat(nothing, len(states), axis=0)
        settings[:, node] = states
        live[node] = _Candidates(np.eye(n_states)[states], settings)
    live[len(scopes)] = _Candidates(np.eye(wiring.n_states[-1])[[state]], nothing)
    sizes: dict[Hashable, int] = dict(enumerate(wiring.n_states))
    plan = contraction.plan([*scopes, (wiring.target,)], sizes)
    for place, step in enumerate(plan.steps, len(live)):
        parts = [live.pop(each) for each in step.factors]
        counts, shape = [len(part.factors) for part in parts], [sizes[v] for v in step.scope]
        if np.prod([*counts, *shape], dtype=float) > _MOST_ENTRIES:
            raise TooLarge
        product = np.ones((1, *shape))
        for each, part in zip(step.factors, parts, strict=True):
            factors = contraction.aligned(part.factors, plan.scopes[each], step.scope)
            product = (product[:, None] * factors).reshape(-1, *shape)
        kept = _corners((summed := product.sum(axis=-1)).reshape(len(product), -1))
        if len(kept) * wiring.n_inputs > 4 * _MOST_ENTRIES:
            raise TooLarge
        picks = zip(parts, np.unravel_index(kept, counts), strict=True)
        live[place] = _Candidates(summed[kept], np.sum([p.settings[at] for p, at in picks], axis=0))
    return np.asarray(np.sum([e.settings[e.factors.argmax()] for e in live.values()], axis=0))


def _corners(points: Floats) -> Ints:
    """Rows among which are all the corners of the points' convex hull."""
    spread = np.ptp(points, axis=0)
    varies = spread > _ROUNDING * points.max(axis=0)
    if not varies.any():
        return np.array([0])
    scaled = (points[:, varies] - points[:, varies].min(axis=0)) / spread[varies]
    rows = np.unique(scaled, axis=0, return_index=True)[1]
    if min(len(rows), scaled.shape[1]) > 256:
        return rows
    along, lengths, _ = np.linalg.svd(scaled[rows] - scaled[rows].mean(axis=0), full_matrices=False)
    along = along[:, lengths > 1e-10 * lengths[0]]
    if along.shape[1] == 1:
        return rows[[along.argmin(), along.argmax()]]
    if along.shape[1] <= _HULL_DIMENSIONS:
        with suppress(QhullError):
            return np.asarray(rows[ConvexHull(along).vertices])
    return rows
