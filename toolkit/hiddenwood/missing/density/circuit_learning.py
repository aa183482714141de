"""Learning a circuit's structure and parameters, both from incomplete rows.

The structure is the tree of Chow and Liu (1968), and the parameters come from EM.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.density.bins import Bins, smoothed_tables
from hiddenwood.missing.density.circuit import BinnedCircuit
from hiddenwood.missing.density.mixture import BinnedMixture, add_counts, expected_counts
from hiddenwood.missing.density.training import TrainingRows, tune
from hiddenwood.missing.selection import FEWEST_ROWS, first_minimum

_COARSE_BINS = 8  # for mutual information, which fine bins would overestimate
# At the start, the chance that a hidden node copies its parent's state. EM could not leave a chance
# of 1, and a low one would lose what the mixture has learned.
_STAY = 0.7
_TRANSITION_PRIOR = 2.0  # rows' worth for each state of a parent, so that no move is impossible


def learn_circuit(
    training: TrainingRows, n_states: int, max_iter: int, rng: np.random.Generator
) -> BinnedCircuit:
    """EM from a tuned mixture, for as long as held-out rows gain. The last steps see all rows."""
    # A small table gets fewer hidden states, so that each has enough rows.
    size = min(n_states, max(4, len(training.pilot) // FEWEST_ROWS))
    tuning, held_out = training.split(rng)
    prior, mixture = tune(tuning, held_out, size, expected_counts, rng)
    coarsened = training.coarsened
    rows, judged = coarsened(tuning.rows), coarsened(held_out if len(held_out) else tuning.rows)

    def steps(circuit: BinnedCircuit) -> Iterator[BinnedCircuit]:
        for _ in range(max_iter):
            circuit = _em_step(circuit, rows, prior)
            yield circuit

    start = _from_mixture(mixture, *_chow_liu(training.bins, coarsened(training.pilot)))
    best = first_minimum(steps(start), lambda circuit: -circuit.log_likelihood(judged))
    all_rows = coarsened(training.rows)
    return _em_step(_em_step(best, all_rows, prior), all_rows, prior)


def _chow_liu(bins: Sequence[Bins], rows: Ints) -> tuple[Ints, Ints]:
    """The tree of most mutual information, each pair judged on the rows that have both.

    Returns the nodes from the root down, and each node's parent.
    """
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    n_variables, size = len(bins), _COARSE_BINS
    coarse = np.column_stack(
        [_coarse(each, column) for each, column in zip(bins, rows.T, strict=True)]
    )
    hot = (coarse[:, :, None] == np.arange(size)).astype(np.float32)
    information = np.empty((n_variables, n_variables))
    for variable in range(n_variables):
        # The table of counts of this variable with each other one: (bins, variables, bins).
        counts = (hot[:, variable].T @ hot.reshape(len(rows), -1)).reshape(size, n_variables, size)
        firsts, seconds = counts.sum(axis=2, keepdims=True), counts.sum(axis=0, keepdims=True)
        totals = np.maximum(counts.sum(axis=(0, 2)), 1)
        ratios = np.maximum(counts, 1e-9) * totals[:, None] / np.maximum(firsts * seconds, 1e-9)
        freedom = ((firsts > 0).sum(axis=(0, 2)) - 1) * ((seconds > 0).sum(axis=(0, 2)) - 1)
        # The estimate's bias is subtracted, or pairs that are seldom seen together would look the
        # closest.
        information[variable] = ((counts * np.log(ratios)).sum(axis=(0, 2)) - freedom / 2) / totals
    distances = np.triu(1 + information.max() - information, k=1)
    order, parent = breadth_first_order(minimum_spanning_tree(distances), 0, directed=False)
    return order.astype(np.int64), np.maximum(parent, 0).astype(np.int64)


def _coarse(bins: Bins, column: Ints) -> Ints:
    """A variable's bins, joined into at most `_COARSE_BINS`."""
    if bins.ordered:
        groups = np.arange(bins.count) * _COARSE_BINS // bins.count
    else:  # the commonest categories, and the rest as one
        frequency = np.bincount(column[column != GAP], minlength=bins.count)
        groups = np.minimum(np.argsort(np.argsort(-frequency)), _COARSE_BINS - 1)
    return np.where(column == GAP, GAP, groups[column])


def _from_mixture(mixture: BinnedMixture, order: Ints, parent: Ints) -> BinnedCircuit:
    """A mixture is the circuit whose hidden nodes all agree. This one lets them differ a little."""
    step = _STAY * np.eye(len(mixture.weights)) + (1 - _STAY) * mixture.weights
    transitions = np.repeat(step[None], len(order), axis=0)
    transitions[order[0]] = mixture.weights
    return BinnedCircuit(mixture.bins, order, parent, transitions, mixture.tables)


def _em_step(circuit: BinnedCircuit, rows: Ints, prior: float) -> BinnedCircuit:
    """The E-step is a pass up and one down. `moves` counts each node's states by its parent's."""
    moves = np.zeros_like(circuit.transitions)
    counts = np.zeros((len(circuit.tables) + 1, circuit.tables.shape[1]))
    root = circuit.order[0]
    for part in circuit.row_batches(len(rows)):
        up = circuit.upward(rows[part])
        posteriors = np.empty_like(up.beliefs)
        for node in circuit.order:
            # The root has no parent. Its transition rows are all alike, so any weights will do.
            above: Floats = (
                np.full(1, 1 / moves.shape[1]) if node == root else posteriors[circuit.parent[node]]
            )
            ratio = above / up.messages[node]
            moves[node] += ratio.T @ up.beliefs[node]
            posteriors[node] = up.beliefs[node] * (ratio @ circuit.transitions[node])
            column = np.ascontiguousarray(rows[part, node : node + 1])
            add_counts(column, circuit.starts[node:], posteriors[node], counts)
    moves *= circuit.transitions
    overall = moves.sum(axis=1, keepdims=True) + 1e-3
    moves += _TRANSITION_PRIOR * overall / overall.sum(axis=2, keepdims=True)
    moves[root] = overall[root]
    return replace(
        circuit,
        transitions=moves / moves.sum(axis=2, keepdims=True),
        tables=smoothed_tables(counts[:-1], circuit.bins, prior=prior),
    )
