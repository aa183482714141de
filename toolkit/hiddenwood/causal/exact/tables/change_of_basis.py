"""Turning signed tables into probabilities without changing the function that they compute.

A change of basis at a hidden node, undone in its child's table, changes no prediction. Taking a
node's most extreme rows as its states is exact for two states. With more, all bases are adjusted
together, by least squares on the negative entries. Where the child sees fewer directions than the
node has states, the node may need a state that adds no rank, and gets one within its bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, through_parent
from hiddenwood.causal.model.wiring import Wiring

_RESTARTS, _STEPS = 60, 80
_RESTARTS_BEFORE_GROWING = 4


@dataclass(frozen=True)
class _Form:
    """Tables by node, and for each hidden node the directions that its child cannot see."""

    wiring: Wiring
    tables: list[Floats]
    unseen: dict[int, Floats]

    @property
    def counts(self) -> list[int]:
        return [table.shape[1] for table in self.tables]

    @property
    def cost(self) -> float:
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
        """Add a state that acts as `mix` of the others does."""
        self._mix_in_child(node, np.vstack([np.eye(len(mix)), mix]))
        self.tables[node] = np.pad(self.tables[node], ((0, 0), (0, 1)))
        self.unseen[node] = np.vstack([np.pad(self.unseen[node], ((0, 0), (0, 1))), [*mix, -1]])

    def _mix_in_child(self, node: int, mix: Floats) -> None:
        child = self.wiring.child[node]
        parents = self.wiring.parents[child]
        counts = [self.tables[parent].shape[1] for parent in parents]
        self.tables[child] = through_parent(self.tables[child], counts, parents.index(node), mix)


@dataclass
class _Work:
    left: float = 1e9  # about 15 s on a slow core; counted and not timed, so that a run repeats


def valid_tables(
    tree: BayesNet, bounds: Sequence[int], slack: float, rng: np.random.Generator
) -> BayesNet:
    """The tree with valid tables that computes the same function, or the nearest one found.

    Entries above ``-slack`` count as valid. No node gets more states than its bound.
    """
    wiring = tree.wiring
    unseen = {node: np.empty((0, wiring.n_states[node])) for node in wiring.hidden}
    form = _Form(wiring, list(tree.tables), unseen)
    if form.cost > 0:
        for node in wiring.hidden:
            form.rebase(node, _extreme_rows(form.tables[node]))
    if any(wiring.n_states[node] > 2 for node in wiring.hidden):
        form = _search(form, bounds, slack, rng)
    return BayesNet.of(wiring, [as_distributions(form.tables[node]) for node in wiring.gates])


def _extreme_rows(table: Floats) -> Floats:
    """Rows that span a large simplex: swap one in while that makes the volume grow."""
    basis = np.eye(table.shape[1])
    for _ in range(20 * len(basis)):
        weights = np.abs(table @ np.linalg.inv(basis))
        row, state = np.unravel_index(weights.argmax(), weights.shape)
        if weights[row, state] <= 1 + 1e-14:
            break
        basis[state] = table[row]
    return basis


def _search(start: _Form, bounds: Sequence[int], slack: float, rng: np.random.Generator) -> _Form:
    work = _Work()
    best = current = _descend(start, slack, work)
    for restart in range(_RESTARTS):
        if best.cost <= slack**2 or work.left < 0:
            break
        form = current.copy()
        for node in _troubled(current):
            n_states = form.tables[node].shape[1]
            if restart >= _RESTARTS_BEFORE_GROWING and 2 < n_states < bounds[node]:
                form.grow(node, form.tables[node][form.tables[node].min(axis=1).argmin()])
            elif n_states > 2:
                noise = rng.normal(0, rng.choice([0.05, 0.2, 0.5]), (n_states, n_states))
                form.rebase(node, np.eye(n_states) + noise - noise.mean(axis=1, keepdims=True))
        form = _descend(form, slack, work)
        if form.cost < current.cost * 3 or form.counts != current.counts:
            current = form
        best = min(best, form, key=lambda each: each.cost)
    return best


def _troubled(form: _Form) -> list[int]:
    """The hidden nodes whose basis bears on the worst negative entries."""
    depths = [-table.min() for table in form.tables]
    worst = [node for node, depth in enumerate(depths) if depth > 0.1 * max(depths)]
    near = {each for node in worst for each in (node, *form.wiring.parents[node])}
    return sorted(near.intersection(form.wiring.hidden))


def _descend(form: _Form, slack: float, work: _Work) -> _Form:
    """Levenberg-Marquardt on the negative entries, each step from the current basis."""
    damping, cost = 1e-2, form.cost
    history = [cost]
    for _ in range(_STEPS):
        stalled = len(history) > 12 and cost > 0.9 * history[-12]
        if cost <= (slack / 100) ** 2 or stalled or work.left < 0:
            break
        jacobian, negatives, starts = _linearise(form)
        work.left -= 6 * jacobian.nnz + 0.004 * max(jacobian.shape) * min(
            jacobian.shape
        ) ** 2 * _is_dense(jacobian)
        moved = _moved(form, _step(jacobian, negatives, damping), starts)
        if moved.cost < cost:
            form, cost, damping = moved, moved.cost, max(damping / 5, 1e-12)
        else:
            damping *= 8
        history.append(cost)
    return form


def _is_dense(jacobian: sparse.csr_array) -> bool:
    """As where nodes have many states."""
    return bool(jacobian.nnz > max(20_000, 0.05 * jacobian.shape[0] * jacobian.shape[1]))


def _step(jacobian: sparse.csr_array, negatives: Floats, damping: float) -> Floats:
    if not _is_dense(jacobian):
        normal = jacobian @ jacobian.T + damping * sparse.identity(len(negatives))
        return np.asarray(-jacobian.T @ np.atleast_1d(spsolve(normal.tocsc(), negatives)))
    dense = jacobian.toarray()
    if len(dense) < dense.shape[1]:
        return np.asarray(
            -dense.T @ np.linalg.solve(dense @ dense.T + damping * np.eye(len(dense)), negatives)
        )
    return -np.linalg.solve(dense.T @ dense + damping * np.eye(dense.shape[1]), dense.T @ negatives)


def _linearise(form: _Form) -> tuple[sparse.csr_array, Floats, dict[int, int]]:
    """The negative entries, and their derivatives.

    A hidden node's unknowns, from `starts[node]`, are a change to its basis (states, states),
    then each row's move along the unseen directions (rows, directions).
    """
    wiring, counts = form.wiring, form.counts
    starts, n_unknowns = {}, 0
    for node in wiring.hidden:
        starts[node] = n_unknowns
        n_unknowns += counts[node] ** 2 + len(form.tables[node]) * len(form.unseen[node])
    negatives: list[float] = []
    triplets = []
    for node in wiring.gates:
        table = form.tables[node]
        rows, states = np.nonzero(table < 0)
        equations = len(negatives) + np.arange(len(rows))[:, None]
        negatives.extend(table[rows, states])
        blocks = []
        if node in starts:
            n, unseen = counts[node], form.unseen[node]
            own = -table[rows][:, :, None] * (np.eye(n)[states] - 1 / n)[:, None, :]
            blocks.append((starts[node] + np.arange(n * n), own.reshape(len(rows), n * n)))
            moves = starts[node] + n * n + rows[:, None] * len(unseen) + np.arange(len(unseen))
            blocks.append((moves, unseen.T[states]))
        stride = len(table)
        for parent in wiring.parents[node]:
            n, stride = counts[parent], stride // counts[parent]
            if parent in starts:
                at = (rows // stride % n)[:, None]
                others = table[rows[:, None] + (np.arange(n) - at) * stride, states[:, None]]
                centred = others - others.mean(axis=1, keepdims=True)
                blocks.append((starts[parent] + at * n + np.arange(n), centred))
        for unknowns, values in blocks:
            triplets.append(
                [each.ravel() for each in np.broadcast_arrays(values, equations, unknowns)]
            )
    values, *places = (np.concatenate(part) for part in zip(*triplets, strict=True))
    jacobian = sparse.csr_array((values, places), shape=(len(negatives), n_unknowns))
    return jacobian, np.array(negatives), starts


def _moved(form: _Form, step: Floats, starts: dict[int, int]) -> _Form:
    moved = form.copy()
    for node, start in starts.items():
        (n_rows, n), unseen = form.tables[node].shape, form.unseen[node]
        along = step[start + n * n :][: n_rows * len(unseen)].reshape(n_rows, len(unseen))
        moved.tables[node] = form.tables[node] + along @ unseen
    for node, start in starts.items():
        n = form.tables[node].shape[1]
        if (change := step[start : start + n * n].reshape(n, n)).any():
            moved.rebase(node, np.eye(n) + change)
    return moved
