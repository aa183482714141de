"""Turning the formulas of Open-PSA's gates into nodes with deterministic tables.

Every connective, such as ``or`` or ``atleast``, depends only on how many of its arguments are
true. So a formula comes down to its *literals*, which are nodes that may be negated, and to an
array `truth` with its value for each number of true literals.
"""

import math
from functools import cache
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.chains import WIDEST_TABLE, Counting
from hiddenwood_adapters.networks import wide
from hiddenwood_adapters.networks.formats.limits import MAX_ENTRIES, MAX_NODES
from hiddenwood_adapters.networks.formats.open_psa.definitions import (
    EVENTS,
    STATES,
    Definition,
    Namespace,
    attribute,
    numbered_name,
)
from hiddenwood_adapters.networks.formats.xml_tree import Element
from hiddenwood_adapters.networks.nodes import Node

REFERENCES = ("event", *EVENTS)

_IDEMPOTENT = ("and", "or", "nand", "nor")  # A repeated argument changes nothing in these.
_CONNECTIVES = (*_IDEMPOTENT, "xor", "iff", "imply", "atleast", "cardinality")

_Literal: TypeAlias = tuple[str, bool]  # a node, and whether it is negated


class Builder:
    """Gathers the nodes of a file, within the limits on a network's size."""

    def __init__(self, events: Namespace) -> None:
        self.names = events.node_names()
        self.nodes: dict[str, Node] = {}
        self._events = events
        self._taken = set(self.names.values())
        self._entries = 0
        self._constants: dict[str, bool] = {}
        self._chain = cache(Counting.chain)

    def add_root(self, event: Definition, prior: tuple[float, float]) -> None:
        self._reserve(event, 1, 2)
        self.nodes[self.names[event]] = Node(STATES, [], np.array([prior], dtype=np.float64))

    def add_constant(self, event: Definition, value: bool) -> None:
        """A constant becomes part of the tables of the gates that use it, so it feeds no node."""
        self._constants[self.names[event]] = value
        self.add_root(event, (0, 1) if value else (1, 0))

    def add_gate(self, gate: Definition) -> None:
        """The gates that it uses must have been added."""
        value = self._add_formula(gate, self.names[gate], gate.needed_body("formula"))
        if value is not None:
            self.add_constant(gate, value)

    def _add_formula(self, gate: Definition, name: str, element: Element) -> bool | None:
        """Add a formula's node, after those of the formulas within it.

        A formula that has only constants gets no node, and its value is returned instead.
        """
        formula, inverted = _without_nots(element, gate)
        if formula.tag in (*REFERENCES, "constant"):
            # A bare event or constant is an OR of one argument.
            formula = Element("or", {}, formula.line, [formula])
        elif formula.tag not in _CONNECTIVES:
            raise gate.error(f"uses <{formula.tag}>, which is no connective or event", formula)
        gate.check_arguments(formula, *((2, 2) if formula.tag == "imply" else (1, math.inf)))
        literals: list[_Literal] = []
        constants: list[bool] = []
        for place, argument in enumerate(formula.children, 1):
            inner, negated = _without_nots(argument, gate)
            premise = formula.tag == "imply" and place == 1  # "a implies b" is "not a, or b".
            value: bool | None
            if inner.tag == "constant":
                value = gate.boolean(inner)
            elif inner.tag in REFERENCES:
                parent = self.names[self._events.find(inner, gate)]
                value = self._constants.get(parent)
            else:
                parent, negated = self._new_name(f"{name}__arg{place}"), False
                value = self._add_formula(gate, parent, argument)
            if value is None:
                literals.append((parent, negated ^ premise))
            else:
                constants.append(value ^ negated ^ premise)
        if formula.tag in _IDEMPOTENT:
            literals = list(dict.fromkeys(literals))
        truth = _truth(formula, len(literals) + len(constants), gate) ^ inverted
        truth = truth[sum(constants) :][: len(literals) + 1]  # True constants always count.
        if not literals:
            return bool(truth[0])
        if len({parent for parent, _ in literals}) <= WIDEST_TABLE:
            self._add_table(gate, name, literals, truth)
        else:
            self._add_chain(gate, name, literals, truth)
        return None

    def _add_table(
        self, gate: Definition, name: str, literals: list[_Literal], truth: Bools
    ) -> None:
        # When a parent turns true, the number of true literals changes by the parent's weight.
        weights = dict.fromkeys((parent for parent, _ in literals), 0)
        for parent, negated in literals:
            weights[parent] += -1 if negated else 1
        self._reserve(gate, 1, 2 * 2 ** len(weights))
        counts = np.array([sum(negated for _, negated in literals)])
        for weight in weights.values():
            counts = np.add.outer(counts, [0, weight]).ravel()
        self.nodes[name] = Node(STATES, list(weights), np.eye(2)[truth[counts].astype(np.intp)])

    def _add_chain(
        self, gate: Definition, name: str, literals: list[_Literal], truth: Bools
    ) -> None:
        if len(literals) > wide.MAX_PARENTS:
            raise gate.error(f"passes the limit of {wide.MAX_PARENTS:,} arguments")
        self._reserve(gate, len(literals) - 1, _entries_of_chain(truth))
        parents: dict[str, bool] = {}
        for parent, negated in literals:
            if parent in parents:  # A chain counts a parent once, so a repeat needs a copy.
                original, parent = parent, self._new_name(f"{name}__again{len(parents) + 1}")
                self._add_table(gate, parent, [(original, False)], np.array([False, True]))
            parents[parent] = negated
        chain: list[Floats] = self._chain(Counting(tuple(parents.values()), tuple(truth.tolist())))
        nodes = wide.spelled(name, STATES, list(parents), chain)
        if clashes := [each for each in nodes if each != name and each in self._taken]:
            raise gate.error(f"is wide, and needs the name {clashes[0]!r} for a helper node")
        self._taken.update(nodes)
        self.nodes |= nodes

    def _new_name(self, wish: str) -> str:
        self._taken.add(name := numbered_name(wish, self._taken))
        return name

    def _reserve(self, event: Definition, n_nodes: int, n_entries: int) -> None:
        self._entries += n_entries
        if max(len(self.nodes) + n_nodes, len(self._taken)) > MAX_NODES:
            raise event.error(f"takes the network past the limit of {MAX_NODES:,} nodes")
        if self._entries > MAX_ENTRIES:
            raise event.error(f"takes the tables past the limit of {MAX_ENTRIES:,} entries")


def _without_nots(element: Element, gate: Definition) -> tuple[Element, bool]:
    negated = False
    while element.tag == "not":
        gate.check_arguments(element, 1, 1)
        element, negated = element.children[0], not negated
    return element, negated


def _truth(formula: Element, n_arguments: int, gate: Definition) -> Bools:
    """The connective's value for each count of true arguments. A premise comes negated."""
    counts = np.arange(n_arguments + 1)
    least, most = 0, n_arguments
    match formula.tag:
        case "xor":
            return np.asarray(counts % 2 == 1)
        case "iff":  # associative, as the specification has it, and so not "all are equal"
            return np.asarray((n_arguments - counts) % 2 == 0)
        case "or" | "imply":
            least = 1
        case "and":
            least = n_arguments
        case "nor":
            most = 0
        case "nand":
            most = n_arguments - 1
        case "atleast":
            least = _bound(formula, "min", gate)
        case "cardinality":
            least, most = _bound(formula, "min", gate), _bound(formula, "max", gate)
    if least > min(most, n_arguments):
        raise gate.error(
            f"has <{formula.tag}> with a min of {least}, above its max or its number of arguments",
            formula,
        )
    return np.asarray((least <= counts) & (counts <= most))


def _bound(formula: Element, key: str, gate: Definition) -> int:
    text = attribute(formula, key).removeprefix("+")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise gate.error(f"needs a count as {key} of <{formula.tag}>, not {text[:40]!r}", formula)
    return int(text)


def _entries_of_chain(truth: Bools) -> int:
    """The size of `Counting.chain`, without building it: 500 of 1000 would take over a gigabyte.

    This goes from the last link to the first. Two counts share a state of a link if they lead to
    the same states of the next, both when the next parent is false and when it is true.
    """
    futures, n_after, total = truth.astype(np.int64), 2, 0
    while len(futures) > 2:
        distinct, futures = np.unique(futures[:-1] * len(truth) + futures[1:], return_inverse=True)
        n_states = len(distinct) if len(futures) > 2 else 2
        total, n_after = total + n_states * 2 * n_after, n_states
    return total
