"""A tree's tables as one vector of logits, and the derivatives of its predictions in them.

A row of k probabilities has k - 1 free logits, in an orthonormal basis of the vectors that sum to
zero, so no state is special.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.bayes_net import BayesNet, rows_a_pass
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.model.wiring import Wiring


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


def to_logits(tree: BayesNet) -> Floats:
    return np.concatenate([(np.log(t) @ contrasts(t.shape[1])).ravel() for t in tree.gate_tables])


def from_logits(wiring: Wiring, logits: Floats) -> BayesNet:
    tables = []
    for node, block in blocks(wiring).items():
        full = logits[block].reshape(wiring.n_rows(node), -1) @ contrasts(wiring.n_states[node]).T
        odds = np.exp(np.maximum(full - full.max(axis=1, keepdims=True), -60))
        tables.append(odds / odds.sum(axis=1, keepdims=True))
    return BayesNet.of(wiring, tables)


def table_slopes(table: Floats) -> Floats:
    """How each entry moves with its row's logits: (table rows, states, states - 1)."""
    basis = contrasts(table.shape[1])
    slopes: Floats = table[:, :, None] * (basis - (table @ basis)[:, None, :])
    return slopes


def jacobian(
    tree: BayesNet, settings: Ints, moves: Sequence[Floats] | None = None
) -> tuple[Floats, Floats]:
    """Predictions (rows, target states), and their derivatives (rows, target states, logits)."""
    moves = moves or [table_slopes(table) for table in tree.gate_tables]
    predicted, found = derivatives(tree, settings, moves)
    if len(found) < predicted.shape[1]:
        found = np.concatenate([-found.sum(axis=0, keepdims=True), found])
    return predicted, found.transpose(2, 0, 1)


def derivatives(tree: BayesNet, settings: Ints, moves: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Predictions, and the derivatives (target states - 1, logits, rows) of all but the first.

    `moves` says, as `table_slopes` does, how each table's entries move with their row's numbers.
    Where hidden nodes are measured, predictions do not sum to 1, and the first is not left out.
    """
    wiring, parts = tree.wiring, blocks(tree.wiring)
    seeds = np.eye(wiring.n_states[-1])[int(settings.shape[1] == wiring.n_inputs) :, :, None]
    predicted, n_free = np.empty((len(settings), wiring.n_states[-1])), len(seeds)
    found = np.empty((n_free, n_logits(wiring), len(settings)))
    for rows in batches(len(settings), rows_a_pass(wiring)):
        passed = Pass(wiring, tree.gate_tables, tree.input_messages(settings[rows]))
        predicted[rows], n_rows = passed.target.T, rows.stop - rows.start
        for slope in passed.slopes(np.repeat(seeds, n_rows, axis=2)):
            block = parts[slope.node]
            by_row = moves[slope.node - wiring.n_inputs].mT @ slope.by_row()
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


def trial_vectors(tree: BayesNet, settings: Ints, moves: Sequence[Floats] | None = None) -> Floats:
    """`whitened` at some settings. A last vector is for what they say of hidden nodes, if any."""
    predicted, slopes = jacobian(tree, settings, moves)
    if settings.shape[1] == tree.wiring.n_inputs:
        return whitened(predicted, slopes)
    seen = predicted.sum(axis=1, keepdims=True)
    predicted, slopes = predicted / seen, slopes / seen[:, :, None]
    of_seen = slopes.sum(axis=1, keepdims=True)
    return np.hstack([whitened(predicted, slopes - predicted[:, :, None] * of_seen), of_seen])
