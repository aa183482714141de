"""Tracing a wrong prediction to the table row that is at fault, with a few experiments."""

from collections.abc import Mapping

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.batching import Work
from hiddenwood.causal.exact.interpolation.nodes import Gate
from hiddenwood.causal.inference.messages import joint


def blame(net: BayesNet, gates: Mapping[int, Gate], setting: Ints, found: list[int]) -> Work[None]:
    """Find the node at fault for a wrong `setting`, refute its row, and append it to `found`.

    The model says that the subtree below a node acts as a mix of the node's pivots. At the target
    that claim fails. If it fails for a parent too, descend. If not, put one of its pivots in its
    place, keeping the failure. With pivots for all parents, the setting is a row of the table,
    and the rest of it is a context that the node lacks.

    A node's *message* is its weight for each of its pivots, which the model computes from the
    inputs below it. To refute a row is to tell its gate of this context, in which the row is wrong.
    """
    wiring = net.wiring
    messages = [message[:, 0] for message in net.messages(setting[None])]
    node, setting = wiring.target, setting.copy()
    # (node's pivots, target states): the answer with `node` at each pivot, in this context.
    at_own_pivots = np.eye(wiring.n_states[node])

    def suspects() -> list[int]:
        """The node's hidden parents, the likeliest culprits last."""
        hidden = [parent for parent in wiring.parents[node] if parent in wiring.hidden]
        return sorted(hidden, key=lambda parent: not gates[parent].is_complete)

    def claimed(parent: int, message: Floats) -> Floats:
        """The answer that the node's table predicts, if this parent sends that message."""
        incoming = [message if each == parent else messages[each] for each in wiring.parents[node]]
        weights: Floats = joint([each[:, None] for each in incoming])[:, 0] @ net.tables[node]
        return weights @ at_own_pivots

    pending = suspects()
    while pending:
        parent = pending.pop()
        gate, weights = gates[parent], messages[parent]
        used = np.flatnonzero(np.abs(weights) > 1e-9)
        variants = np.tile(setting, (1 + len(used), 1))
        variants[1:, gate.inputs] = gate.pivots[used]
        answers = yield variants
        at_pivots = np.zeros((len(weights), answers.shape[1]))
        at_pivots[used] = answers[1:]

        # The parent is at fault if it explains a good part of its even share of the error.
        error = np.abs(answers[0] - claimed(parent, weights)).max()
        parents_error = np.abs(answers[0] - weights @ at_pivots).max()
        if parents_error > 0.3 * error / (1 + len(pending)):
            node, at_own_pivots = parent, at_pivots
            pending = suspects()
            continue
        # The parent is cleared, so it is fixed at the pivot that keeps most of the error.
        states = np.eye(len(weights))
        errors = [np.abs(at_pivots[p] - claimed(parent, states[p])).max() for p in used]
        worst = int(np.argmax(errors * np.abs(weights[used])))
        setting, messages[parent] = variants[1 + worst], states[used[worst]]

    found.append(node)
    row = tuple(int(messages[parent].argmax()) for parent in wiring.parents[node])
    yield from gates[node].refute(row, setting)
