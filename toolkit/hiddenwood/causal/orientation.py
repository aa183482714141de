"""Labelling hidden states so that they mean what their names say, and telling what stays open.

The outcome never shows which hidden state is which. So each node's states are put in the order in
which they push its children, from the target down. A node is then reversed if that leaves fewer
edges negated. A system whose gates all rise with their parents comes back with its own labels.
"""

from collections.abc import Collection, Sequence
from enum import Enum

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.wiring import Wiring

_ROUNDING = 1e-9


def oriented(tree: BayesNet, on_states: Sequence[int], measured: Collection[int] = ()) -> BayesNet:
    """The same function. A node whose `on_states` is 0 has its states from high to low.

    The `measured` nodes keep their labels.
    """
    wiring = tree.wiring
    named = [
        np.arange(n)[:: 1 if node in wiring.helpers or on_states[wiring.owner[node]] else -1]
        for node, n in enumerate(wiring.n_states)
    ]
    rising, leans = list(named), {}  # each node's states from low to high; each edge's sign
    for node in reversed(range(wiring.target)):
        pushes = {c: _pushes(tree, node, c, rising[c]) for c in wiring.children[node]}
        if node >= wiring.n_inputs and node not in measured:
            worth = np.sum([each.mean(axis=1) for each in pushes.values()], axis=0)
            if np.ptp(worth) > 1e-14:
                rising[node] = np.argsort(worth, kind="stable")
        for child, each in pushes.items():
            change = each[rising[node][-1]] - each[rising[node][0]]
            leans[node, child] = change.max() + change.min()
    signs, changed = np.ones(len(rising)), True
    while changed:
        changed = False
        for node in wiring.hidden:
            vote = sum(leans[parent, node] * signs[parent] for parent in wiring.parents[node])
            vote += sum(leans[node, child] * signs[child] for child in wiring.children[node])
            if vote * signs[node] < -_ROUNDING and node not in measured:
                signs[node], changed = -signs[node], True
    tables = list(tree.gate_tables)
    for node in wiring.hidden:
        tables = relabelled(wiring, tables, node, rising[node][:: int(signs[node])][named[node]])
    return BayesNet(wiring, (*tree.tables[: wiring.n_inputs], *tables))


def relabelled(wiring: Wiring, tables: Sequence[Floats], node: int, order: Ints) -> list[Floats]:
    """The gates' tables, or a batch of them, with a hidden node's states taken in this order."""
    tables, first = list(tables), wiring.n_inputs
    tables[node - first] = tables[node - first][..., order]
    for child in wiring.children[node]:
        rows = np.arange(wiring.n_rows(child)).reshape(wiring.parent_states(child))
        rows = rows.take(order, axis=wiring.parents[child].index(node)).ravel()
        tables[child - first] = tables[child - first][..., rows, :]
    return tables


def _pushes(tree: BayesNet, parent: int, child: int, rising: Ints) -> Floats:
    """The child's mean level, from 0 to 1: (the parent's states, the other parents' rows)."""
    levels = np.argsort(rising) / max(1, len(rising) - 1)
    return _by_parent(tree, parent, child) @ levels


def _by_parent(tree: BayesNet, parent: int, child: int) -> Floats:
    """The child's table as (the parent's states, the other parents' rows, its own states)."""
    wiring, n_states = tree.wiring, tree.wiring.n_states
    table = tree.tables[child].reshape(*wiring.parent_states(child), -1)
    moved = np.moveaxis(table, wiring.parents[child].index(parent), 0)
    return moved.reshape(n_states[parent], -1, n_states[child])


class Doubt(Enum):
    """Why the outcome does not determine a hidden table."""

    IDLE = "it never changed the outcome"
    STRETCH = "its probabilities can be stretched, if its child's table makes up for it"
    MERGED = "fewer states showed than were declared, so they cannot be matched to their names"
    ORDER = "its states are taken to be listed from low to high, which the outcome cannot show"
    SHARED = "it has a shared cause, so other tables may give the same outcomes"


def undetermined(
    tree: BayesNet, proved: Collection[int], measured: Collection[int]
) -> dict[int, Doubt]:
    """By number without helpers. The `proved` tables have no rival, shared causes or not.

    A node's scale is pinned from below if some setting makes each of its states certain, and from
    above if each state rules out something that another allows. Measurements pin it too.
    """
    wiring, has_shared, is_sure = tree.wiring, set(), set(range(tree.wiring.n_inputs))
    for node in wiring.gates:
        parents = wiring.parents[node]
        if any(each in has_shared or len(wiring.children[each]) > 1 for each in parents):
            has_shared.add(node)
        table = tree.tables[node]
        is_pinned = is_sure.issuperset(parents) and table.max(axis=0).min() >= 1 - _ROUNDING
        if is_pinned or np.ptp(table, axis=0).max() <= 1e-14:  # a constant loosens nothing
            is_sure.add(node)
    is_sure.update(measured)
    matters, is_shown = {wiring.target, *measured}, {wiring.target, *measured}
    for node in reversed(wiring.hidden):
        varies = np.ptp(tree.tables[node], axis=0).max() > 1e-14
        for child in matters.intersection(wiring.children[node]) if varies else ():
            rows = _by_parent(tree, node, child).reshape(wiring.n_states[node], -1)
            if np.ptp(rows, axis=0).max() > 1e-14:
                matters.add(node)
            allows = rows > _ROUNDING
            rules_out = ~allows @ allows.T | np.eye(len(rows), dtype=bool)
            if child in is_shown and rules_out.all():
                is_shown.add(node)
    found, loose = {}, set[int]()
    for node in wiring.hidden:
        if node not in is_sure or node in matters - is_shown or loose & {*wiring.parents[node]}:
            loose |= {node} - {*measured}
        if node in wiring.helpers:
            continue
        if node not in matters:
            found[wiring.owner[node]] = Doubt.IDLE
        elif loose & {node, *wiring.parents[node]}:
            found[wiring.owner[node]] = Doubt.STRETCH
        elif node in has_shared and wiring.owner[node] not in (*proved, *measured):
            found[wiring.owner[node]] = Doubt.SHARED
        elif wiring.n_states[node] > 2 and node not in measured:
            found[wiring.owner[node]] = Doubt.ORDER
    return found
