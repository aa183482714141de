"""A discrete network as plain names and arrays, to and from pgmpy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.notes import Notes

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

State: TypeAlias = str | int | float

MAX_STATES = 10_000
ROW_SUM_SLACK = 0.02  # a row that misses 1 by more is a mistake, not rounding
ROW_SUM_ROUNDING = 1e-14  # a row that misses 1 by less is left untouched
_ON = re.compile(
    r"1(\.0)?|down|bad|fraud|"
    r"y(es)?|t(rue)?|on|present|high|positive|fail(s|ed|ing|ure)?|faulty?|broken|occur(s|red)"
)
_OFF = re.compile(
    r"0(\.0)?|up|good|"
    r"no(ne)?|false|off|absent|low|negative|ok|normal|work(s|ing)|success"
)
# These say something only beside their opposites. Beside "2", a "1" does not mean on.
_RELATIVE = re.compile(r"[01](\.0)?|on|off|high|low|up|down")
_NEGATED = re.compile(r"(?i:no[tn]?|without)(?:[\s_-]+|(?<=[a-z])(?=[A-Z])|(?i:(?=fa[iu]l)))(.+)")


@dataclass(frozen=True)
class Node:
    """`table` is (table rows, states), with the first parent changing slowest."""

    states: Sequence[State]
    parents: Sequence[str]
    table: Floats
    notes: Notes = field(default_factory=Notes)


Nodes = Mapping[str, Node]


def on_state(states: Sequence[State]) -> int:
    """The position of the state that means on, or failed: the second, unless the names say not.

    >>> [on_state(each.split()) for each in ("ok stuck", "stuck ok", "T F", "Leak NoLeak")]
    [1, 0, 0, 0]
    """
    first, last = _plain(states[0]), _plain(states[-1])
    if _ON.fullmatch(first) or len(states) != 2 or _OFF.fullmatch(first):
        return int(not _ON.fullmatch(first))
    return int(not (_OFF.fullmatch(last) or last in (f"no{first}", f"not{first}")))


def named_on_state(states: Sequence[State]) -> int | None:
    """`on_state`, if there are two states and their names settle it.

    >>> [named_on_state(each.split()) for each in ("stuck ok", "0 1", "leaking tight", "1 2")]
    [0, 1, None, None]
    >>> [named_on_state(each.split()) for each in ("not_ok ok", "no_fault ok", "NoLeak ok")]
    [0, None, None]
    """
    if len(states) != 2:
        return None
    names = [_plain(state) for state in states]
    on, off = names[on_state(states)], names[1 - on_state(states)]
    if off in (f"no{on}", f"not{on}") or (_ON.fullmatch(on) and _OFF.fullmatch(off)):
        return on_state(states)
    # Being unlike "ok" does not make a failure of what may itself deny one, as "no leak" does.
    negated = _NEGATED.fullmatch(str(states[on_state(states)]))
    if negated and not _OFF.fullmatch(_plain(negated[1])):
        return None
    telling = [name for name in names if _ON.fullmatch(name) or _OFF.fullmatch(name)]
    is_settled = len(telling) == 1 and not _RELATIVE.fullmatch(telling[0])
    return on_state(states) if is_settled else None


def _plain(state: State) -> str:
    return re.sub(r"[\s_]", "", str(state).lower())


def notes_of(network: DiscreteBayesianNetwork) -> Mapping[str, Notes]:
    """By node, for those that have any."""
    return {cpd.variable: cpd.notes for cpd in network.cpds if _has_notes(cpd)}


def _has_notes(cpd: object) -> bool:
    notes = getattr(cpd, "notes", None)
    return isinstance(notes, Notes) and bool(notes)


def from_pgmpy(network: DiscreteBayesianNetwork, only: Iterable[str] | None = None) -> Nodes:
    """The checked tables of a network, or of some of its nodes, with rows that sum to 1."""
    parents, states = parents_and_states(network)
    cpds = {cpd.variable: cpd for cpd in network.cpds}
    nodes, noted = {}, notes_of(network)
    for name in parents if only is None else only:
        if name not in cpds:
            raise InputError(f"{name!r} has no table.")
        values = np.array(cpds[name].values, dtype=np.float64)
        notes, marked = noted.get(name, Notes()), None
        if notes.unknown:
            marked = notes.unknown.rows_in(values.reshape(len(values), -1).T)
            marked = marked.reshape(1, *values.shape[1:])
        for axis, parent in enumerate(parents[name], 1):
            # pgmpy lets a table list its parent's states in an order of its own.
            listed = list(cpds[name].state_names[parent])
            own = states.get(parent, listed)
            if listed != own:
                if set(listed) != set(own):
                    raise InputError(f"The table of {name!r} has other states for {parent!r}.")
                order = [listed.index(state) for state in own]
                values = values.take(order, axis=axis)
                marked = None if marked is None else marked.take(order, axis=axis)
        table = np.ascontiguousarray(values.reshape(len(states[name]), -1).T)
        if (row := first_bad_row(table)) is not None:
            raise InputError(
                f"Row {row + 1} of the table of {name!r} is no distribution: {table[row]}."
            )
        table = renormalised(table)
        if notes.unknown and marked is not None:
            unknown = notes.unknown.on_rows(table, marked.ravel()) if marked.any() else None
            notes = replace(notes, unknown=unknown)
        nodes[name] = Node(states[name], parents[name], table, notes)
    return nodes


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
        good = (np.abs(table.sum(axis=1) - 1) <= ROW_SUM_SLACK + 1e-12) & (table >= 0).all(axis=1)
    return None if good.all() else int(good.argmin())


def renormalised(table: Floats) -> Floats:
    totals = table.sum(axis=1, keepdims=True)
    return np.where(np.abs(totals - 1) > ROW_SUM_ROUNDING, table / totals, table)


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
    # pgmpy's add_edge and add_cpds search the whole network at every call: quadratic time.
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
