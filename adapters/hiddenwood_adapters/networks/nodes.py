"""A discrete network as plain names and arrays, to and from pgmpy.

All readers, writers and analyses work on `Nodes`. Only the functions here touch pgmpy's tables.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hiddenwood.arrays import SUM_ROUNDING, Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.notes import Notes

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

State: TypeAlias = str | int | float

MAX_STATES = 10_000  # of one node. With this limit, the code of a state fits 16 bits.
# Files may round entries to two decimals. A row whose sum is further than this from 1 is a mistake.
_ROW_SUM_SLACK = 0.02


@dataclass(frozen=True)
class Node:
    """A node's states, parents, conditional probability table and notes.

    `table` is (table rows, states), with the first parent changing slowest.
    """

    states: Sequence[State]
    parents: Sequence[str]
    table: Floats
    notes: Notes = field(default_factory=Notes)


Nodes = Mapping[str, Node]  # a network: its nodes by their names


def notes_of(network: DiscreteBayesianNetwork) -> Mapping[str, Notes]:
    """The notes of each node of a pgmpy network that has any."""
    notes = {cpd.variable: getattr(cpd, "notes", None) for cpd in network.cpds}
    return {name: own for name, own in notes.items() if isinstance(own, Notes) and own}


def from_pgmpy(network: DiscreteBayesianNetwork, only: Iterable[str] | None = None) -> Nodes:
    """The checked tables of a network, or of some of its nodes, with rows that sum to 1."""
    parents, states = parents_and_states(network)
    cpds = {cpd.variable: cpd for cpd in network.cpds}
    nodes, noted = {}, notes_of(network)
    for name in parents if only is None else only:
        if name not in cpds:
            raise InputError(f"{name!r} has no table.")
        cpd, notes = cpds[name], noted.get(name, Notes())
        stored = np.array(cpd.values, dtype=np.float64).reshape(len(states[name]), -1).T
        rows = _row_order(cpd, states)
        table = np.ascontiguousarray(stored[rows])
        if (row := first_bad_row(table)) is not None:
            raise InputError(
                f"Row {row + 1} of the table of {name!r} is no distribution: {table[row]}."
            )
        table = renormalised(table)
        if notes.unknown:  # Rows that the user has filled in since are no longer marked.
            marked = notes.unknown.rows_in(stored)[rows]
            unknown = notes.unknown.on_rows(table, marked) if marked.any() else None
            notes = replace(notes, unknown=unknown)
        nodes[name] = Node(states[name], parents[name], table, notes)
    return nodes


def _row_order(cpd: Any, states: Mapping[str, list[State]]) -> Ints:
    """pgmpy lets a table list a parent's states in its own order. This gives the parent's order."""
    rows = np.arange(cpd.cardinality[1:].prod()).reshape(cpd.cardinality[1:])
    for axis, parent in enumerate(cpd.variables[1:]):
        listed = list(cpd.state_names[parent])
        own = states.get(parent, listed)
        if listed != own:
            if set(listed) != set(own):
                raise InputError(f"The table of {cpd.variable!r} has other states for {parent!r}.")
            rows = rows.take([listed.index(state) for state in own], axis=axis)
    return rows.ravel()


def parents_and_states(
    network: DiscreteBayesianNetwork,
) -> tuple[dict[str, list[str]], dict[str, list[State]]]:
    """Each node's parents, in its table's order, and the states of the nodes that have tables."""
    if not all(hasattr(network, name) for name in ("nodes", "predecessors", "cpds")):
        raise InputError(
            f"Expected a pgmpy DiscreteBayesianNetwork; got {type(network).__name__}. "
            "read_network opens a file as one."
        )
    parents = {node: list(network.predecessors(node)) for node in network.nodes}
    states = {}
    for cpd in network.cpds:
        node = cpd.variable
        if not hasattr(cpd, "cardinality"):
            raise InputError(f"{node!r} is not a discrete node.")
        if set(cpd.variables[1:]) != set(parents[node]):
            raise InputError(f"The table of {node!r} does not match its parents in the network.")
        parents[node] = list(cpd.variables[1:])
        states[node] = list(cpd.state_names[node])
    return parents, states


def first_bad_row(table: Floats) -> int | None:
    """The first row that is negative, not finite, or too far from summing to 1."""
    with np.errstate(all="ignore"):
        sums_to_one = np.abs(table.sum(axis=1) - 1) <= _ROW_SUM_SLACK + SUM_ROUNDING
        good = sums_to_one & (table >= 0).all(axis=1)
    return None if good.all() else int(good.argmin())


def renormalised(table: Floats) -> Floats:
    """Scale each row to sum to 1. A row that already does stays exactly as it is."""
    totals = table.sum(axis=1, keepdims=True)
    return np.where(np.abs(totals - 1) > SUM_ROUNDING, table / totals, table)


def digest(nodes: Nodes) -> str:
    """A checksum of the names and tables, by which a note can tell that they have been changed."""
    checksum = hashlib.sha256()
    for name in sorted(nodes, key=str):
        node = nodes[name]
        checksum.update(repr([*map(str, (name, *node.parents, *node.states))]).encode())
        checksum.update(np.ascontiguousarray(node.table, "<f8").data)
    return checksum.hexdigest()[:16]


def renamed(nodes: Nodes, names: Mapping[str, str], states: Mapping[str, Sequence[str]]) -> Nodes:
    """Under new names for all nodes and their states, both listed by the old names of nodes."""

    def translated(setting: Mapping[str, State]) -> dict[str, str]:
        places = {name: list(nodes[name].states).index(state) for name, state in setting.items()}
        return {names[name]: states[name][place] for name, place in places.items()}

    found = {}
    for name, node in nodes.items():
        excluded = [each for each in node.notes.excluded if each.keys() <= nodes.keys()]
        notes = replace(node.notes, excluded=tuple(map(translated, excluded)))
        parents = [names[parent] for parent in node.parents]
        found[names[name]] = Node(states[name], parents, node.table, notes)
    return found


def to_pgmpy(nodes: Nodes) -> DiscreteBayesianNetwork:
    """A network from tables that are known to be valid and free of cycles."""
    from networkx import DiGraph
    from pgmpy.models import DiscreteBayesianNetwork

    from hiddenwood_adapters.networks.noted_cpd import NotedCPD

    network = DiscreteBayesianNetwork()
    network.add_nodes_from(list(nodes))
    # pgmpy's add_edge and add_cpds search the whole network, so each node would take longer.
    edges = [(parent, name) for name, node in nodes.items() for parent in node.parents]
    DiGraph.add_edges_from(network, edges, weight=None)
    for name, node in nodes.items():
        cpd = NotedCPD(
            name,
            len(node.states),
            node.table.T,
            evidence=list(node.parents) or None,
            evidence_card=[len(nodes[parent].states) for parent in node.parents] or None,
            state_names={each: list(nodes[each].states) for each in (name, *node.parents)},
        )
        cpd.notes = node.notes
        network.cpds.append(cpd)
    return network
