"""What the outcome cannot tell of hidden nodes: the labels of their states, and their scale.

Swapping two hidden states changes no prediction. `oriented` picks the labelling that a person would
expect, and `undetermined` lists the nodes whose tables stay open even then.
"""

from collections.abc import Collection, Sequence
from enum import Enum

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.wiring import Wiring

_NEGLIGIBLE = 1e-9  # A learned probability this near to 0 or 1 counts as certain.
_ROUNDING = 1e-14


def oriented(net: BayesNet, directions: Sequence[int], measured: Collection[int] = ()) -> BayesNet:
    """The same function, with hidden states labelled so that gates rise with their parents.

    A node's direction is 1 if its states are named from low to high, and else 0. The `measured`
    nodes keep their labels. A system whose gates all rise comes back with its own labels.
    """
    wiring = net.wiring
    as_named = []  # for each node, its states from low to high, as their names suggest
    for node, n_states in enumerate(wiring.n_states):
        is_ascending = node in wiring.helpers or directions[wiring.owner[node]]
        as_named.append(np.arange(n_states)[:: 1 if is_ascending else -1])

    # From the target down, sort each node's states by how far they raise its children.
    ascending = list(as_named)
    effects = {}  # By edge: above 0 if the parent raises the child.
    for node in reversed(range(wiring.target)):
        levels = {c: _child_levels(net, node, c, ascending[c]) for c in wiring.children[node]}
        if node >= wiring.n_inputs and node not in measured:
            mean_levels = np.sum([each.mean(axis=1) for each in levels.values()], axis=0)
            if np.ptp(mean_levels) > _ROUNDING:
                ascending[node] = np.argsort(mean_levels, kind="stable")
        for child, each in levels.items():
            change = each[ascending[node][-1]] - each[ascending[node][0]]
            effects[node, child] = change.max() + change.min()

    # Then reverse any node for which that leaves fewer edges negated, until none does.
    signs, has_changed = np.ones(len(ascending), dtype=int), True
    while has_changed:
        has_changed = False
        for node in wiring.hidden:
            vote = sum(effects[parent, node] * signs[parent] for parent in wiring.parents[node])
            vote += sum(effects[node, child] * signs[child] for child in wiring.children[node])
            if vote * signs[node] < -_NEGLIGIBLE and node not in measured:
                signs[node], has_changed = -signs[node], True

    tables = list(net.gate_tables)
    for node in wiring.hidden:
        low_to_high = ascending[node][:: signs[node]]
        tables = relabelled(wiring, tables, node, low_to_high[as_named[node]])
    return BayesNet(wiring, (*net.tables[: wiring.n_inputs], *tables))


def relabelled(wiring: Wiring, tables: Sequence[Floats], node: int, order: Ints) -> list[Floats]:
    """The gates' tables, or a batch of them, with a hidden node's states taken in this order."""
    tables, first = list(tables), wiring.n_inputs
    tables[node - first] = tables[node - first][..., order]
    for child in wiring.children[node]:
        rows = np.arange(wiring.n_rows(child)).reshape(wiring.parent_states(child))
        rows = rows.take(order, axis=wiring.parents[child].index(node)).ravel()
        tables[child - first] = tables[child - first][..., rows, :]
    return tables


def _child_levels(net: BayesNet, parent: int, child: int, ascending: Ints) -> Floats:
    """The child's mean rank, scaled from 0 to 1: (the parent's states, the other parents' rows)."""
    return net.along(child, parent) @ (np.argsort(ascending) / max(1, len(ascending) - 1))


class Doubt(Enum):
    """Why the outcome does not determine a hidden table."""

    IDLE = "it never changed the outcome"
    STRETCH = "its probabilities can be stretched, if its child's table makes up for it"
    MERGED = "fewer states showed than were declared, so they cannot be matched to their names"
    ORDER = "its states are taken to be listed from low to high, which the outcome cannot show"
    SHARED = "it has a shared cause, so other tables may give the same outcomes"


def undetermined(
    net: BayesNet, proved: Collection[int], measured: Collection[int]
) -> dict[int, Doubt]:
    """The hidden nodes whose tables the outcome does not determine, each with the reason.

    A node's states can be mixed linearly if its child's table undoes that. A node is *pinned* where
    zeros in the tables forbid this, because the mix would make an entry negative. No mix is valid
    if the node is pinned from below and from above, or was measured. The `proved` gates are known
    to have no rival, even where causes are shared. Nodes are numbered as without helpers.
    """
    wiring, found = net.wiring, {}
    pinned_below = _pinned_from_below(net).union(measured)
    relevant, pinned_above = _relevant_and_pinned_from_above(net, measured)
    stretchable, has_shared_cause = set[int](), set[int]()
    for node in wiring.hidden:
        parents, owner = wiring.parents[node], wiring.owner[node]
        if has_shared_cause.union(wiring.shared).intersection(parents):
            has_shared_cause.add(node)
        is_loose = node not in pinned_below or node in relevant - pinned_above
        if (is_loose or stretchable.intersection(parents)) and node not in measured:
            stretchable.add(node)
        if node in wiring.helpers:
            continue
        if node not in relevant:
            found[owner] = Doubt.IDLE
        elif stretchable & {node, *parents}:
            found[owner] = Doubt.STRETCH
        elif node in has_shared_cause and owner not in (*proved, *measured):
            found[owner] = Doubt.SHARED
        elif wiring.n_states[node] > 2 and node not in measured:
            found[owner] = Doubt.ORDER
    return found


def _pinned_from_below(net: BayesNet) -> set[int]:
    """The nodes for which some setting makes each state certain, and those that are constant."""
    pinned = set(range(net.wiring.n_inputs))
    for node in net.wiring.hidden:
        reaches_each_state = net.tables[node].max(axis=0).min() >= 1 - _NEGLIGIBLE
        is_pinned = reaches_each_state and pinned.issuperset(net.wiring.parents[node])
        if is_pinned or not _rows_differ(net.tables[node]):
            pinned.add(node)
    return pinned


def _relevant_and_pinned_from_above(
    net: BayesNet, measured: Collection[int]
) -> tuple[set[int], set[int]]:
    """The nodes that change the outcome, and those that are pinned from above.

    A node is pinned from above if a pinned child's table has, for any two of the node's states, an
    entry that is 0 under the first and positive under the second.
    """
    wiring = net.wiring
    relevant, pinned = {wiring.target, *measured}, {wiring.target, *measured}
    for node in reversed(wiring.hidden):
        if not _rows_differ(net.tables[node]):
            continue
        for child in relevant.intersection(wiring.children[node]):
            by_state = net.along(child, node).reshape(wiring.n_states[node], -1)
            if _rows_differ(by_state):
                relevant.add(node)
            allows = by_state > _NEGLIGIBLE
            rules_out = ~allows @ allows.T | np.eye(len(allows), dtype=bool)
            if child in pinned and rules_out.all():
                pinned.add(node)
    return relevant, pinned


def _rows_differ(table: Floats) -> bool:
    return bool(np.ptp(table, axis=0).max() > _ROUNDING)
