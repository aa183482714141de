"""Telling whether an answer depends on rows that were not given, by three-valued logic.

Each node that such a row can affect gets one more state, "unknown". The row itself leads there.
A row with an unknown parent keeps the probability on which all of that parent's states agree, so
an AND with one false parent is still false. If the target cannot be unknown at some setting, its
distribution there is the same whatever the missing numbers are.
"""

from collections.abc import Collection
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.graphs import upstream
from hiddenwood_adapters.networks.formats.limits import MAX_ENTRIES
from hiddenwood_adapters.networks.marginals import marginal
from hiddenwood_adapters.networks.nodes import Node, Nodes
from hiddenwood_adapters.networks.notes import sentences

_UNKNOWN = "\0unknown"  # No file can hold this name, so it is no node's own state.


def reasons(nodes: Nodes) -> list[str]:
    """Why some rows of these nodes are unknown, and what to do about it."""
    return sentences(
        (name, node.notes.unknown.reason) for name, node in nodes.items() if node.notes.unknown
    )


def refusal(question: str, nodes: Nodes, row: int | None = None) -> InputError:
    opening = f"{question} depends on numbers that were not given."
    return InputError(" ".join([opening, *reasons(nodes)]), row=row)


def with_unknown_state(nodes: Nodes, counts: dict[str, int]) -> Nodes:
    """The same nodes, with a last state "unknown" where one is needed.

    `counts` has the number of states of each parent that is set, and so is not among `nodes`.
    """
    if not any(node.notes.unknown for node in nodes.values()):
        return nodes
    counts = counts | {name: len(node.states) for name, node in nodes.items()}
    widened: dict[str, Node] = {}
    room = MAX_ENTRIES
    for name in TopologicalSorter({n: node.parents for n, node in nodes.items()}).static_order():
        node = nodes.get(name)
        if node is None or not (node.notes.unknown or widened.keys() & node.parents):
            continue
        shape = [counts[parent] for parent in node.parents]
        axes = [axis for axis, parent in enumerate(node.parents) if parent in widened]
        room -= int(node.table.size * np.prod([1 + 1 / shape[axis] for axis in axes]))
        if room < 0:
            raise refusal("The network is too large to rule out that an answer", nodes)
        table = _widened_table(node, shape, axes)
        widened[name] = replace(node, states=[*node.states, _UNKNOWN], table=table)
    return {**nodes, **widened}


def known_answers(answers: Floats, n_states: int, nodes: Nodes) -> Floats:
    """A target's distributions (rows, states) without the state "unknown", which must not occur."""
    is_unknown = answers[:, n_states:].any(axis=1)
    if is_unknown.any():
        raise refusal("The answer to this setting", nodes, row=int(is_unknown.argmax()) + 1)
    return answers[:, :n_states]


def chance_of_unknown(nodes: Nodes, name: str) -> float:
    """The probability that a node is in the state "unknown", when no node is set."""
    parents = {each: node.parents for each, node in nodes.items()}
    widened = with_unknown_state({each: nodes[each] for each in upstream(parents, name)}, {})
    return float(marginal(widened, name)[len(nodes[name].states) :].sum())


def check_joint_is_known(nodes: Nodes, names: Collection[str]) -> None:
    """Refuse if the joint distribution of some nodes and their causes reaches an unknown row."""
    for name in names:
        if nodes[name].notes.unknown and chance_of_unknown(nodes, name) > 0:
            raise refusal(f"The distribution of {name!r}", {each: nodes[each] for each in names})


def _widened_table(node: Node, shape: list[int], axes: list[int]) -> Floats:
    """The node's table with a column for "unknown", and rows for the parents that are unknown.

    `shape` has each parent's own number of states. `axes` are the parents that can be unknown.
    """
    table = np.column_stack([node.table, np.zeros(len(node.table))])
    if node.notes.unknown:
        surely_unknown = [0] * len(node.states) + [1]
        table[node.notes.unknown.rows_in(node.table)] = surely_unknown
    table = table.reshape(*shape, -1)
    for axis in axes:
        agreed = table.min(axis=axis, keepdims=True)
        # Subtracting from a row rather than from 1 leaves exactly 0 where all rows are equal.
        disputed = (table.take([0], axis=axis) - agreed).sum(axis=-1)
        agreed[..., -1] += disputed
        table = np.concatenate([table, agreed], axis=axis)
    return table.reshape(-1, table.shape[-1])
