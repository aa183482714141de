"""Turning a tree's signed tables into probabilities, without changing the function they compute.

A hidden node's table T enters predictions only through its product T C with its child's table. So
for any invertible *basis* B whose rows sum to 1, the tables T B⁻¹ and B C predict the same. The aim
is a basis for each node that leaves no entry negative. For two states, the two most extreme rows of
T are one. With more, all bases are adjusted together, by Gauss-Newton least squares on the negative
entries, with random restarts.

Valid tables may need more states than the function's rank, just as a matrix's non-negative rank may
exceed its rank. A node may then *grow* a state that acts on its child as a mix of the others does.
Moving probability between that mix and the new state changes no prediction. Such an *unseen*
direction gives each row of the node's table one more freedom.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, through_parent
from hiddenwood.causal.fit.gauss_newton import FULL_EFFORT, Effort, minimise
from hiddenwood.causal.model.wiring import Wiring

# The search has local optima. These limits on its effort were set by judgement, and not derived.
_RESTARTS, _RESTARTS_BEFORE_GROWING = 60, 4


def valid_tables(
    net: BayesNet, bounds: Mapping[int, int], slack: float, rng: np.random.Generator
) -> BayesNet:
    """The tree with valid tables that computes the same function, or the nearest one found.

    The tree is one that interpolation gave, so each hidden state is a row of its node's table.
    Entries above ``-slack`` count as valid. `bounds` has the most states that a node may grow to,
    and a node that it lacks does not grow.
    """
    wiring = net.wiring
    unseen = {node: np.empty((0, wiring.n_states[node])) for node in wiring.hidden}
    form = _Form(wiring, list(net.tables), unseen)
    if form.cost() > 0:
        for node in wiring.hidden:
            form.rebase(node, _extreme_rows(form.tables[node]))
    if any(wiring.n_states[node] > 2 for node in wiring.hidden):
        form = _search(form, bounds, slack, rng)
    return BayesNet.of(wiring, [as_distributions(form.tables[node]) for node in wiring.gates])


@dataclass(frozen=True)
class _Form:
    """One of the many sets of tables that compute the function."""

    wiring: Wiring
    tables: list[Floats]  # by node
    # For each hidden node, (directions, states): what can be added to any row of its table freely.
    unseen: dict[int, Floats]

    @property
    def counts(self) -> list[int]:
        """Each node's number of states."""
        return [table.shape[1] for table in self.tables]

    def cost(self) -> float:
        """The sum of the squares of the negative entries."""
        return sum(float(np.square(np.minimum(table, 0)).sum()) for table in self.tables)

    def copy(self) -> "_Form":
        return _Form(self.wiring, list(self.tables), dict(self.unseen))

    def rebase(self, node: int, basis: Floats) -> None:
        """Make the rows of `basis`, which are mixes of the old states, the node's states."""
        inverse = np.linalg.inv(basis)
        self._mix_in_child(node, basis)
        self.tables[node] = self.tables[node] @ inverse
        self.unseen[node] = self.unseen[node] @ inverse

    def grow(self, node: int, mix: Floats) -> None:
        """Add a state that acts as this `mix` of the others does."""
        self._mix_in_child(node, np.vstack([np.eye(len(mix)), mix]))
        self.tables[node] = np.pad(self.tables[node], ((0, 0), (0, 1)))
        self.unseen[node] = np.vstack([np.pad(self.unseen[node], ((0, 0), (0, 1))), [*mix, -1]])

    def _mix_in_child(self, node: int, mix: Floats) -> None:
        child = self.wiring.child[node]
        parents = self.wiring.parents[child]
        counts = [self.tables[parent].shape[1] for parent in parents]
        self.tables[child] = through_parent(self.tables[child], counts, parents.index(node), mix)


def _extreme_rows(table: Floats) -> Floats:
    """Rows that span a large simplex, by the maxvol algorithm: swap while the volume grows."""
    basis = np.eye(table.shape[1])
    for _ in range(20 * len(basis)):
        weights = np.abs(table @ np.linalg.inv(basis))
        row, state = np.unravel_index(weights.argmax(), weights.shape)
        if weights[row, state] <= 1 + 1e-14:
            break
        basis[state] = table[row]
    return basis


def _search(
    start: _Form, bounds: Mapping[int, int], slack: float, rng: np.random.Generator
) -> _Form:
    """The form with the least negative entries that restarts of the least squares find.

    Before each restart, the nodes around the worst entries get a random change of basis. After the
    first few, those that may grow get a new state instead, which is their most negative row.
    """
    effort, goal = Effort(FULL_EFFORT), (slack / 100) ** 2
    best = current = minimise(start, _Form.cost, _linearise, goal, effort)
    for restart in range(_RESTARTS):
        if best.cost() <= slack**2 or effort.is_spent:
            break
        form = current.copy()
        for node in _troubled(current):
            table, n_states = form.tables[node], form.counts[node]
            if restart >= _RESTARTS_BEFORE_GROWING and 2 < n_states < bounds.get(node, 0):
                form.grow(node, table[table.min(axis=1).argmin()])
            elif n_states > 2:
                noise = rng.normal(0, rng.choice([0.05, 0.2, 0.5]), (n_states, n_states))
                form.rebase(node, np.eye(n_states) + noise - noise.mean(axis=1, keepdims=True))
        form = minimise(form, _Form.cost, _linearise, goal, effort)
        # A somewhat worse form is taken too, so that the search can leave a local optimum.
        if form.cost() < 3 * current.cost() or form.counts != current.counts:
            current = form
        best = min(best, form, key=_Form.cost)
    return best


def _troubled(form: _Form) -> list[int]:
    """The hidden nodes whose basis bears on the worst negative entries."""
    violations = [-table.min() for table in form.tables]
    worst = [node for node, size in enumerate(violations) if size > 0.1 * max(violations)]
    near = {each for node in worst for each in (node, *form.wiring.parents[node])}
    return sorted(near.intersection(form.wiring.hidden))


def _linearise(form: _Form) -> tuple[Floats, Floats, Callable[[Floats], _Form]]:
    """The negative entries' Jacobian, the entries themselves, and a function that takes a step.

    A hidden node has two arrays of unknowns: a change to its basis, (states, states), and each
    row's move along the unseen directions, (table rows, directions).
    """
    wiring, counts, n_unknowns = form.wiring, form.counts, 0
    # By node, these hold the numbers of those unknowns.
    changes, moves = dict[int, Ints](), dict[int, Ints]()
    for node in wiring.hidden:
        shapes = (counts[node],) * 2, (len(form.tables[node]), len(form.unseen[node]))
        for numbers, (height, width) in zip((changes, moves), shapes, strict=True):
            numbers[node] = n_unknowns + np.arange(height * width).reshape(height, width)
            n_unknowns += height * width

    negatives: list[float] = []
    triplets = []  # Each has flat arrays of values, of their equations and of their unknowns.
    for node in wiring.gates:
        table = form.tables[node]
        rows, states = np.nonzero(table < 0)
        equations = len(negatives) + np.arange(len(rows))[:, None]
        negatives.extend(table[rows, states])
        blocks = []
        if node in wiring.hidden:
            # The table is multiplied by the inverse of the basis, whose rows keep a sum of 1.
            centred = np.eye(counts[node])[states] - 1 / counts[node]
            slopes = -table[rows, :, None] * centred[:, None, :]
            blocks.append((slopes.reshape(len(rows), changes[node].size), changes[node].ravel()))
            blocks.append((form.unseen[node].T[states], moves[node][rows]))
        stride = len(table)
        for parent in wiring.parents[node]:
            stride //= counts[parent]
            if parent in wiring.hidden:
                # An entry becomes a mix of those in the rows that differ in this parent alone.
                own_state = rows // stride % counts[parent]
                offsets = (np.arange(counts[parent]) - own_state[:, None]) * stride
                others = table[rows[:, None] + offsets, states[:, None]]
                blocks.append(
                    (others - others.mean(axis=1, keepdims=True), changes[parent][own_state])
                )
        for values, unknowns in blocks:
            triplets.append([*map(np.ravel, np.broadcast_arrays(values, equations, unknowns))])
    values, *places = map(np.concatenate, zip(*triplets, strict=True))
    jacobian = sparse.csr_array((values, places), shape=(len(negatives), n_unknowns))

    def moved(step: Floats) -> _Form:
        result = form.copy()
        for node in wiring.hidden:
            result.tables[node] = form.tables[node] + step[moves[node]] @ form.unseen[node]
        for node in wiring.hidden:
            if step[changes[node]].any():
                result.rebase(node, np.eye(counts[node]) + step[changes[node]])
        return result

    # Where nodes have many states, dense algebra is quicker.
    is_dense = 20 * jacobian.nnz > len(negatives) * n_unknowns
    return jacobian.toarray() if is_dense else jacobian, np.array(negatives), moved
