"""The derivatives of a network's predictions in its parameters, and their Fisher information.

A table row of k probabilities has k - 1 parameters. All tables' parameters form one vector. How a
table's entries move with them is its *slopes*, (table rows, states, states - 1). By default the
parameters are logits, in an orthonormal basis so that no state is special.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, starmap

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.inference.passes import ENTRIES_A_BATCH, Pass, row_batches
from hiddenwood.causal.model.likelihood import whitened
from hiddenwood.causal.model.observations import Observations, input_messages
from hiddenwood.causal.model.wiring import Wiring


@lru_cache
def contrasts(n_states: int) -> Floats:
    """An orthonormal basis of the vectors that sum to zero: (states, states - 1)."""
    return np.linalg.qr(np.eye(n_states) - 1 / n_states)[0][:, :-1]


def logit_slopes(table: Floats) -> Floats:
    """The derivatives of a table's entries in its logits: (table rows, states, states - 1)."""
    basis = contrasts(table.shape[1])
    slopes: Floats = table[:, :, None] * (basis - (table @ basis)[:, None, :])
    return slopes


def parameter_slices(wiring: Wiring) -> list[slice]:
    """Each gate's part of the vector of parameters."""
    ends = np.cumsum([0, *(n_rows * (n_states - 1) for n_rows, n_states in wiring.table_shapes)])
    return list(starmap(slice, pairwise(ends.tolist())))


def jacobian(net: BayesNet, settings: Ints, slopes: Sequence[Floats] = ()) -> tuple[Floats, Floats]:
    """Predictions (rows, target states), and their derivatives (rows, target states, parameters).

    If the settings have measured hidden nodes, the predictions are joint with the measurements.
    """
    wiring, slices = net.wiring, parameter_slices(net.wiring)
    slopes, n_states = slopes or [*map(logit_slopes, net.gate_tables)], wiring.n_states[-1]
    # Without measurements the predictions sum to 1, which saves the pass for the first state.
    first = int(settings.shape[1] == wiring.n_inputs)
    predicted = np.empty((len(settings), n_states))
    derivatives = np.empty((n_states, wiring.n_parameters, len(settings)))
    for rows in row_batches(wiring, len(settings)):
        passed = Pass(wiring, net.gate_tables, input_messages(wiring, settings[rows], net.priors))
        predicted[rows] = passed.target.T
        one_state_each = np.eye(n_states)[first:, :, None].repeat(rows.stop - rows.start, axis=2)
        for gradient in passed.gradients(one_state_each):
            place = gradient.node - wiring.n_inputs
            part = derivatives[first:, slices[place], rows]
            part[:] = (slopes[place].mT @ gradient.by_row()).reshape(part.shape)
    derivatives[:first] = -derivatives[first:].sum(axis=0)
    return predicted, derivatives.transpose(2, 0, 1)


def jacobian_batches(wiring: Wiring, n_rows: int) -> list[slice]:
    """Parts of the settings whose Jacobians fit in working memory."""
    return batches(n_rows, 2 * ENTRIES_A_BATCH // (wiring.n_parameters * wiring.n_states[-1]))


def information_vectors(net: BayesNet, settings: Ints, slopes: Sequence[Floats] = ()) -> Floats:
    """Vectors (rows, questions, parameters) whose outer products sum to each trial's information.

    `whitened` splits an outcome of k states into k - 1 uncorrelated yes-or-no *questions*. Where
    hidden nodes are measured, a last vector holds what the measurements tell.
    """
    predicted, derivatives = jacobian(net, settings, slopes)
    if settings.shape[1] == net.wiring.n_inputs:
        return whitened(predicted, derivatives)
    chance = predicted.sum(axis=1, keepdims=True)  # of the measurements
    predicted, derivatives = predicted / chance, derivatives / chance[:, :, None]
    of_measurements = derivatives.sum(axis=1, keepdims=True)
    of_outcome = whitened(predicted, derivatives - predicted[:, :, None] * of_measurements)
    return np.hstack([of_outcome, of_measurements])


def information(net: BayesNet, trials: Observations, slopes: Sequence[Floats] = ()) -> Floats:
    """The Fisher information of the trials, (parameters, parameters). Outcomes play no part."""
    total, weights = np.zeros((net.wiring.n_parameters,) * 2), trials.counts.sum(axis=1)
    net = net.with_priors(trials.priors or net.priors)
    for rows in jacobian_batches(net.wiring, len(weights)):
        vectors = information_vectors(net, trials.settings[rows], slopes)
        flat = (vectors * np.sqrt(weights[rows, None, None])).reshape(-1, len(total))
        total += flat.T @ flat
    return total
