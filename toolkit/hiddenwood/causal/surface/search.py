"""Searching for a tree that explains noisy numbers, as phylogenetics searches for one.

The tree is grown by *stepwise addition* of one input after another. It is then improved by *subtree
pruning and regrafting*: a branch is cut off, and joined on again where it explains most. A score
test ranks all places at once, and only the best are fitted. Trees are compared by their evidence.

The counts below were chosen by trial, on random trees of 16 inputs with 200 outcomes. There, a
second start gained more than higher counts did.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.causal.surface.linearised import FULL_STEPS, Linearised, Mode, find_mode
from hiddenwood.causal.surface.measurements import Warped
from hiddenwood.causal.surface.space import Space
from hiddenwood.causal.surface.trees import GATE_SCALE, Node, Sweep, Tree, contrasts, function_of

_STEPS, _PLACES, _ROUNDS = 8, 3, 4  # of a quick fit; fitted for a branch; over all branches
_NEW_EFFECT = 4.0  # A joined branch's effect has this prior deviation, in those of its sibling.
SUPPORT = 3.0  # Kass and Raftery call a lead of this much in log evidence strong.
_IDLE_INPUTS = 3  # A branch of up to so many inputs is tested for being of no use.
_TINY = 1e-9  # added to the spread of a node, which may be constant


@dataclass(frozen=True)
class Fitted:
    """A tree with its fitted weights."""

    top: Node  # with the weights of the `mode`
    mode: Mode


def _best(*trees: Fitted) -> Fitted:
    return max(trees, key=lambda tree: tree.mode.log_evidence)


class Search:
    """Searches for a tree on one set of measurements, and tests the gates that it finds."""

    def __init__(self, space: Space, data: Warped) -> None:
        self._space, self._data = space, data
        self._inputs = contrasts(space, data.data.points)

    def run(self, order: Sequence[int], rng: np.random.Generator) -> Linearised:
        """The tree that is found if the inputs are added in this order. It may leave some out."""
        first, second, *others = map(self._leaf, order)
        best = self._fit(Node(np.ones(4), (first, second)), noise=0.5)
        for leaf in others:
            best = _best(*self._grafted(best, leaf))
        for _ in range(_ROUNDS):
            before = best.mode.log_evidence
            for place in rng.permutation(len(best.top.nodes) - 1):
                best = self._regrafted(best, best.top.nodes[place])
            if best.mode.log_evidence < before + 1:
                break
        # Only now may an input go. Before, it may have waited for the partner that it acts with.
        while smaller := self._without_an_idle_branch(best):
            best = smaller
        best = self._fit(best.top, best.mode.noise, FULL_STEPS)
        # There are 1 × 3 × 5 × ... binary trees on so many inputs, and all were equally likely.
        n_used = (len(best.top.nodes) + 1) // 2
        penalty = sum(map(math.log, range(1, 2 * n_used - 2, 2))) + math.log(
            math.comb(len(order), n_used)
        )
        return Linearised(Tree(self._space, best.top), best.mode, penalty)

    def supported(self, top: Node, noise: float) -> list[Node]:
        """The gates whose inputs belong together: the tree loses evidence if they are parted.

        Each is tested against its nearest-neighbour interchanges, in which one of its parents moves
        up past it. The terms of a sum fail this test, since they may be grouped in any way.
        """
        tree, found = self._fit(top, noise, FULL_STEPS), []
        for given, gate in zip(top.nodes[:-1], tree.top.nodes, strict=False):
            rivals = []
            for branch in gate.parents:
                rest = self._pruned(tree, branch, _STEPS)
                assert rest is not None
                inputs = _inputs_of(_child(tree.top, gate)) - _inputs_of(branch)
                places = [node for node in rest.top.nodes if _inputs_of(node) == inputs]
                places += [p for p in places[0].parents if not _inputs_of(p) & _inputs_of(gate)]
                rivals += self._grafted(rest, branch, places, FULL_STEPS)
            if rivals and _best(*rivals).mode.log_evidence < tree.mode.log_evidence - SUPPORT:
                found.append(given)
        return found

    def _without_an_idle_branch(self, tree: Fitted) -> Fitted | None:
        """An input that does nothing still fits some noise, in the best of its many places."""
        for branch in tree.top.nodes[:-1]:
            if (n_inputs := len(_inputs_of(branch))) <= _IDLE_INPUTS:
                rest = self._pruned(tree, branch, _STEPS)
                if rest and rest.mode.log_evidence > tree.mode.log_evidence - n_inputs * SUPPORT:
                    return rest
        return None

    def _leaf(self, node: int) -> Node:
        """A leaf whose values are the input's main effect, scaled to its prior's size."""
        read = self._inputs[node]
        if len(read) < 2:
            return Node(np.empty(0), input=node)
        effect = np.linalg.solve(read @ read.T + np.eye(len(read)), read @ self._data.means) + _TINY
        return Node(effect * math.sqrt(len(read) / (effect @ effect)), input=node)

    def _fit(self, top: Node, noise: float, n_steps: int = _STEPS) -> Fitted:
        mode = find_mode(function_of(top, self._inputs), self._data, top.parameters, noise, n_steps)
        return Fitted(top.with_parameters(mode.parameters), mode)

    def _regrafted(self, tree: Fitted, branch: Node) -> Fitted:
        rest = self._pruned(tree, branch, n_steps=2)
        return tree if rest is None else _best(tree, *self._grafted(rest, branch))

    def _pruned(self, tree: Fitted, branch: Node, n_steps: int) -> Fitted | None:
        """The tree without a branch, or None if no gate would be left."""
        top, joint = tree.top, _child(tree.top, branch)
        [sibling] = [node for node in joint.parents if node is not branch]
        # The sibling takes the joint's place, so its value is scaled to mimic the joint's.
        values = Sweep(top, self._inputs, top.parameters).values
        own, wanted = values[sibling], values[joint]
        stretch = ((own - own.mean()) * wanted).mean() / (own.var() + _TINY)
        shift = wanted.mean() - stretch * own.mean()
        if joint is not top:
            child = _child(top, joint)
            mix, weights = np.array([[1, shift], [0, stretch]]), child.weights.reshape(2, 2)
            weights = weights @ mix.T if child.parents[0] is joint else mix @ weights
            parents = tuple(sibling if node is joint else node for node in child.parents)
            rest = top.swapped(child, Node(weights.ravel(), parents))
        elif sibling.parents:
            weights = stretch * sibling.weights + np.array([shift / GATE_SCALE, 0, 0, 0])
            rest = Node(weights, sibling.parents)
        else:
            return None
        return self._fit(rest, tree.mode.noise, n_steps)

    def _grafted(
        self, tree: Fitted, branch: Node, places: Sequence[Node] = (), n_steps: int = _STEPS
    ) -> list[Fitted]:
        """The tree with the branch joined to each of the `places`, or to the most promising.

        Joined to a node of the value u, a branch of the value v adds (c + d·u) v to it. Where u and
        v are standardised, c and d are two new parameters of a linear regression.
        """
        top, nodes = tree.top, tree.top.nodes
        sweep = Sweep(top, self._inputs, top.parameters)
        scales = self._data.noise_of_means(tree.mode.noise) ** -0.5
        old, residuals = sweep.jacobian() * scales, (self._data.means - sweep.values[top]) * scales
        u = np.array([sweep.values[node] for node in nodes])
        v = Sweep(branch, self._inputs, branch.parameters).values[branch]
        u_means, u_spreads = u.mean(axis=1, keepdims=True), u.std(axis=1, keepdims=True) + _TINY
        units = _NEW_EFFECT * u_spreads / (v.std() + _TINY)
        in_c = np.array([sweep.derivatives[n] for n in nodes]) * scales * units * (v - v.mean())
        new = np.stack([in_c, in_c * (u - u_means) / u_spreads], axis=1)  # (places, 2, points)
        # Only what the old parameters could not explain as well counts.
        unexplained = new - new @ old.T @ np.linalg.solve(old @ old.T + np.eye(len(old)), old)
        information, gradients = unexplained @ new.mT + np.eye(2), unexplained @ residuals
        steps = np.linalg.solve(information, gradients[..., None])[..., 0]
        gains = (steps * gradients).sum(axis=1) - np.linalg.slogdet(information)[1]

        d = steps[:, 1:] * units / u_spreads
        c = steps[:, :1] * units - d * u_means
        weights = np.hstack([-c * v.mean(), 1 - d * v.mean(), c, d]) / GATE_SCALE
        chosen = [*map(nodes.index, places)] or np.argsort(-gains)[:_PLACES]
        joined = [top.swapped(nodes[at], Node(weights[at], (nodes[at], branch))) for at in chosen]
        return [self._fit(each, tree.mode.noise, n_steps) for each in joined]


def _child(top: Node, node: Node) -> Node:
    return next(each for each in top.nodes if node in each.parents)


def _inputs_of(node: Node) -> set[int]:
    return {each.input for each in node.nodes if not each.parents}
