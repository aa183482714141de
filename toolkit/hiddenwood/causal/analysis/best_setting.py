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
from hiddenwood.causal.analysis import sampling
from hiddenwood.causal.analysis.diagram import ROUNDING, TooLarge
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.settings import hill_climb

_MOST_ENTRIES = 2**22  # in all candidates of one factor
_HULL_DIMENSIONS = 4  # In more dimensions, a convex hull costs more than it saves.


def best_setting(
    net: BayesNet, state: int, fixed: Ints, rng: np.random.Generator
) -> tuple[Ints, bool]:
    """A setting that fits the pattern `fixed`, and whether it is proved to be the best."""
    n_states, most = net.wiring.input_states, sampling.affordable_rows(net)
    # A learned function may have negative entries. Then neither the test for monotone inputs nor
    # the bound from the target's table holds.
    is_valid = all(table.min() >= 0 for table in net.tables)
    if is_valid:
        fixed = np.where(fixed == GAP, _monotone_inputs(net, state), fixed)

    def score(settings: Ints) -> Floats:
        return net.predict(settings)[:, state]

    with suppress(TooLarge):
        settings = sampling.every_setting(n_states, fixed, most)
        return settings[score(settings).argmax()], True
    with suppress(TooLarge):
        return _by_elimination(net, state, fixed), True
    drawn, _ = sampling.weighted_settings(net.priors, min(4000, most), rng)
    drawn = np.where(fixed == GAP, drawn, fixed)
    starts = drawn[np.argsort(-score(drawn))[: sampling.STARTS]]
    best, chance = hill_climb(score, starts, n_states, fixed, most)
    # No setting can do better than the best row of the target's table.
    return best, is_valid and chance >= net.tables[-1][:, state].max() * (1 - 10 * ROUNDING)


def _monotone_inputs(net: BayesNet, state: int) -> Ints:
    """For each input, the state that is best whatever the others are, or else a gap.

    A node's *signs* hold 1 if a later state of it can help, and -1 if one can harm. They follow
    from its children's, by whether it raises or lowers the chances of their later states.
    """
    wiring = net.wiring
    signs: list[set[int]] = [set() for _ in wiring.parents]
    signs[-1].add(1)
    for node in reversed(wiring.gates):
        for parent in wiring.parents[node]:
            table = net.along(node, parent)
            # A hidden node's tails are P(state >= s) for each s above 0. Raising them all is
            # first-order stochastic dominance. The parent's states are on the first axis.
            tails = table[..., state] if node == wiring.target else table[..., :0:-1].cumsum(axis=2)
            steps, noise = np.diff(tails, axis=0), 10 * ROUNDING * np.maximum(tails[1:], tails[:-1])
            pushes = [sign for sign in (1, -1) if (sign * steps > noise).any()]
            signs[parent] |= {push * sign for push in pushes for sign in signs[node]}

    def choice(own: set[int], prior: Floats) -> int:
        if len(own) == 2:
            return GAP
        if not own:  # The input has no effect, so it takes its likeliest state.
            return int(prior.argmax())
        return len(prior) - 1 if 1 in own else 0

    return np.array([*map(choice, signs, net.priors)])


@dataclass(frozen=True)
class _Candidates:
    """What a factor can be, according to the inputs that have been summed into it."""

    factors: Floats  # (candidates, *states of the scope)
    settings: Ints  # (candidates, inputs), with 0 for the other inputs


def _by_elimination(net: BayesNet, state: int, fixed: Ints) -> Ints:
    """The best setting, by variable elimination in which each factor is a set of candidates.

    The chance of `state` is linear in each factor, so only the candidates at the corners of their
    convex hull can be best, and the others are dropped.
    """
    wiring = net.wiring
    nothing = np.zeros((1, wiring.n_inputs), dtype=np.int16)
    scopes = [(*parents, node) for node, parents in enumerate(wiring.parents)]
    live = {node: _Candidates(net.by_parents(node)[None], nothing) for node in wiring.gates}
    for node, n_states in enumerate(wiring.input_states):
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
        summed = product.sum(axis=-1)
        kept = _corners(summed.reshape(len(summed), -1))
        if len(kept) * wiring.n_inputs > 4 * _MOST_ENTRIES:
            raise TooLarge
        picks = zip(parts, np.unravel_index(kept, counts), strict=True)
        live[place] = _Candidates(summed[kept], np.sum([p.settings[at] for p, at in picks], axis=0))
    return np.asarray(np.sum([e.settings[e.factors.argmax()] for e in live.values()], axis=0))


def _corners(points: Floats) -> Ints:
    """Rows among which are all the corners of the points' convex hull."""
    spread = np.ptp(points, axis=0)
    varies = spread > 10 * ROUNDING * points.max(axis=0)
    if not varies.any():
        return np.array([0])
    scaled = (points[:, varies] - points[:, varies].min(axis=0)) / spread[varies]
    rows = np.unique(scaled, axis=0, return_index=True)[1]
    if min(len(rows), scaled.shape[1]) > 256:
        return rows
    # Qhull needs points that fill their space, so flat directions are dropped.
    along, lengths, _ = np.linalg.svd(scaled[rows] - scaled[rows].mean(axis=0), full_matrices=False)
    along = along[:, lengths > 1e-10 * lengths[0]]
    if along.shape[1] == 1:
        return rows[[along.argmin(), along.argmax()]]
    if along.shape[1] <= _HULL_DIMENSIONS:
        with suppress(QhullError):
            return np.asarray(rows[ConvexHull(along).vertices])
    return rows
