"""A tree's tables as one vector of logits, and the derivatives of its predictions in them.

A row of k probabilities has k - 1 free logits, in an orthonormal basis of the vectors that sum to
zero, so no state is special.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.passes import Pass
from hiddenwood.causal.tree import Tree, rows_a_pass
from hiddenwood.causal.wiring import Wiring


@lru_cache
def contrasts(n_states: int) -> Floats:
    """(states, states - 1)"""
    return np.linalg.qr(np.eye(n_states) - 1 / n_states)[0][:, :-1]


def blocks(wiring: Wiring) -> dict[int, slice]:
    """Each gate's part of the vector."""
    ends = np.cumsum(
        [0, *(wiring.n_rows(node) * (wiring.n_states[node] - 1) for node in wiring.gates)]
    )
    return {node: slice(int(ends[i]), int(ends[i + 1])) for i, node in enumerate(wiring.gates)}


def n_logits(wiring: Wiring) -> int:
    return sum(wiring.n_rows(node) * (wiring.n_states[node] - 1) for node in wiring.gates)


def to_logits(tree: Tree) -> Floats:
    return np.concatenate([(np.log(t) @ contrasts(t.shape[1])).ravel() for t in tree.gate_tables])


def from_logits(wiring: Wiring, logits: Floats) -> Tree:
    tables = []
    for node, block in blocks(wiring).items():
        full = logits[block].reshape(wiring.n_rows(node), -1) @ contrasts(wiring.n_states[node]).T
        odds = np.exp(np.maximum(full - full.max(axis=1, keepdims=True), -60))
        tables.append(odds / odds.sum(axis=1, keepdims=True))
    return Tree.of(wiring, tables)


def table_slopes(table: Floats) -> Floats:
    """How each entry moves with its row's logits: (table rows, states, states - 1)."""
    basis = contrasts(table.shape[1])
    slopes: Floats = table[:, :, None] * (basis - (table @ basis)[:, None, :])
    return slopes


def jacobian(tree: Tree, settings: Ints) -> tuple[Floats, Floats]:
    """Predictions (rows, target states), and their derivatives (rows, target states, logits)."""
    predicted, found = derivatives(tree, settings, [table_slopes(t) for t in tree.gate_tables])
    return predicted, np.concatenate([-found.sum(axis=0, keepdims=True), found]).transpose(2, 0, 1)


def derivatives(tree: Tree, settings: Ints, moves: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Predictions, and the derivatives (target states - 1, logits, rows) of all but the first.

    `moves` says, as `table_slopes` does, how each table's entries move with their row's numbers.
    """
    wiring, parts = tree.wiring, blocks(tree.wiring)
    n_free = wiring.n_states[-1] - 1
    predicted = np.empty((len(settings), n_free + 1))
    found = np.empty((n_free, n_logits(wiring), len(settings)))
    for rows in batches(len(settings), rows_a_pass(wiring)):
        passed = Pass(wiring, tree.gate_tables, tree.input_messages(settings[rows]))
        predicted[rows], n_rows = passed.target.T, rows.stop - rows.start
        for slope in passed.slopes(np.repeat(np.eye(n_free + 1)[1:, :, None], n_rows, axis=2)):
            block, by_row = (
                parts[slope.node],
                moves[slope.node - wiring.n_inputs].mT @ slope.by_row(),
            )
            found[:, block, rows] = by_row.reshape(n_free, block.stop - block.start, n_rows)
    return predicted, found


def whitened(predicted: Floats, slopes: Floats) -> Floats:
    """Vectors (rows, target states - 1, logits) whose outer products sum to a trial's information.

    An outcome is a sequence of yes-or-no questions (is it this state, given no earlier one?),
    whose scores are uncorrelated.
    """
    later = predicted[:, ::-1].cumsum(axis=1)[:, ::-1]
    later_slopes = slopes[:, ::-1].cumsum(axis=1)[:, ::-1]
    yes, no = predicted[:, :-1, None], later[:, 1:, None]
    vectors: Floats = (slopes[:, :-1] * no - later_slopes[:, 1:] * yes) / np.sqrt(
        yes * no * (yes + no)
    )
    return vectors
