"""From a setting that the model gets wrong to the table row that is at fault."""

from collections.abc import Mapping, Sequence

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.batching import Work
from hiddenwood.causal.exact.interpolation.nodes import Gate
from hiddenwood.causal.inference.passes import joint

_SHARE_TO_DESCEND = 0.3


def blame(
    tree: BayesNet,
    gates: Mapping[int, Gate],
    certain: Sequence[bool],
    setting: Ints,
    found: list[int],
) -> Work[None]:
    """Find the node at fault, refute its row, and append it to `found`.

    The model says that the subtree below a node acts as a mix of the node's pivots. At the target
    that claim fails. If it fails for a parent too, descend. If not, put one of its pivots in its
    place, keeping the failure. With pivots for all parents, the setting is a row of the table,
    and the rest of it is a context that the node lacks.
    """
    wiring = tree.wiring
    messages = [message[:, 0] for message in tree.messages(setting[None])]
    node, setting = wiring.target, setting.copy()
    claim = np.eye(wiring.n_states[node])  # the answers at the node's pivots, in this context
    pending = _suspects(tree, certain, node)

    def claimed(parent: int, message: Floats) -> Floats:
        incoming = [message if each == parent else messages[each] for each in wiring.parents[node]]
        weights: Floats = joint([each[:, None] for each in incoming])[:, 0] @ tree.tables[node]
        return weights @ claim

    while pending:
        parent = pending.pop()
        gate, weights = gates[parent], messages[parent]
        used = np.flatnonzero(np.abs(weights) > 1e-9)
        variants = np.tile(setting, (1 + len(used), 1))
        variants[1:, gate.inputs] = gate.pivots[used]
        answers = yield variants
        at_pivots = np.zeros((len(weights), answers.shape[1]))
        at_pivots[used] = answers[1:]

        error = np.abs(answers[0] - claimed(parent, weights)).max()
        own_error = np.abs(answers[0] - weights @ at_pivots).max()
        if own_error > _SHARE_TO_DESCEND * error / (1 + len(pending)):
            node, claim, pending = parent, at_pivots, _suspects(tree, certain, parent)
            continue
        states = np.eye(len(weights))
        errors = [np.abs(at_pivots[p] - claimed(parent, states[p])).max() for p in used]
        worst = int(np.argmax(errors * np.abs(weights[used])))
        setting, messages[parent] = variants[1 + worst], states[used[worst]]

    found.append(node)
    row = tuple(int(messages[parent].argmax()) for parent in wiring.parents[node])
    yield from gates[node].refute(row, setting)


def _suspects(tree: BayesNet, certain: Sequence[bool], node: int) -> list[int]:
    """The node's hidden parents, the likeliest culprits last."""
    hidden = [parent for parent in tree.wiring.parents[node] if parent in tree.wiring.hidden]
    return sorted(hidden, key=lambda parent: not certain[parent])
