"""Writes a network of Boolean gates as an Open-PSA fault tree.

The helper nodes of a wide gate are no events. They are written as part of that gate's formula.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from xml.sax.saxutils import escape

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.chains import ROUNDING, Counting
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.networks import wide
from hiddenwood_adapters.networks.formats.open_psa.definitions import (
    COMPLEMENT,
    MAX_PATH,
    STATES,
    numbered_name,
)
from hiddenwood_adapters.networks.formats.open_psa.formulas import (
    Formula,
    all_of,
    any_of,
    constant,
    counting_formula,
    enclosed,
    negation,
    normal_form,
)
from hiddenwood_adapters.networks.formats.spelling import check_names
from hiddenwood_adapters.networks.formats.xml_tree import prologue
from hiddenwood_adapters.networks.nodes import Node, Nodes, State, renamed
from hiddenwood_adapters.networks.state_names import named_on_state, on_state

# An XML name without dots, in which a dash stands only between other characters.
_LETTER = (
    r"A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u2070-\u218f"
    r"\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_IDENTIFIER = rf"(?=.{{1,{MAX_PATH // 2}}}$)[{_LETTER}](-?[{_LETTER}0-9\xb7\u0300-\u036f])*"


def as_events(nodes: Nodes, on: Mapping[str, State]) -> Nodes:
    """Rename the states of each event to False and True. `on` gives those that become True."""
    events, _ = _events_and_helpers(nodes)
    if unknown := on.keys() - events.keys():
        raise unknown_name("node", min(unknown), events)
    places = {name: _place_of_true(name, node, on) for name, node in events.items()}
    if unclear := [name for name, place in places.items() if place is None]:
        raise InputError(
            f"Open-PSA needs to know which state is the failure, and the names of the states of "
            f"{listing(unclear)} do not say. Pass on={{node: state}} to write_network, or write "
            "XMLBIF and pass --on NODE=STATE to `hiddenwood convert`."
        )
    states = {name: [*map(str, node.states)] for name, node in nodes.items()}
    states |= {name: [*(STATES if place else STATES[::-1])] for name, place in places.items()}
    if lost := [name for name, node in events.items() if set(node.states) != set(STATES)]:
        chosen = [f"{name}={events[name].states[states[name].index('True')]}" for name in lost]
        warn(
            "Open-PSA holds no names of states: they read back as False and True. "
            f"True stands for {listing(chosen, 40)}."
        )
    return renamed(nodes, {name: name for name in nodes}, states)


def _place_of_true(name: str, node: Node, on: Mapping[str, State]) -> int | None:
    if len(node.states) != 2:
        raise InputError(f"Open-PSA's events have 2 states; {name!r} has {len(node.states)}.")
    if name not in on:
        return named_on_state(node.states)
    if (place := Labels(node.states, any_case=True).code(on[name])) < 0:
        raise unknown_name(f"state of {name!r} named", on[name], node.states)
    return place


def write(nodes: Nodes) -> Iterator[str]:
    """Yield the lines of the file. `nodes` must come from `as_events`."""
    events, helpers = _events_and_helpers(nodes)
    check_names(events, "Open-PSA", node=_IDENTIFIER, state=r"(?s).*")
    taken, used = set(nodes), {parent for node in nodes.values() for parent in node.parents}
    gates, data = [], []
    for name, node in events.items():
        if node.parents:
            for each, formula in _formulas(nodes, [*helpers.get(name, []), name], taken):
                label = _label(node) if each == name else []
                gates.append(enclosed("define-gate", [*label, formula], f' name="{each}"'))
        else:
            data.append(_root(name, node, name in used))
    tree = [enclosed("define-fault-tree", gates, ' name="network"')] if gates else []
    # The labels have their own elements, so the comments need not repeat them.
    yield from prologue({n: replace(e, notes=replace(e.notes, label="")) for n, e in nodes.items()})
    yield from enclosed("opsa-mef", [*tree, enclosed("model-data", data)])


def _events_and_helpers(nodes: Nodes) -> tuple[Nodes, dict[str, list[str]]]:
    """The nodes that are events, and the helpers of each wide gate among them.

    A chain whose links are all Boolean consists of events that only have the names of helpers.
    """
    chains = wide.helpers({name: node.parents for name, node in nodes.items()})
    inner = {name for names in chains.values() for name in names}
    helpers = {
        gate: names
        for gate, names in chains.items()
        if gate not in inner and any(set(nodes[name].states) != set(STATES) for name in names)
    }
    hidden = {name for names in helpers.values() for name in names}
    return {name: node for name, node in nodes.items() if name not in hidden}, helpers


def _kind(node: Node) -> str:
    return "gate" if node.parents else "basic-event"


def _label(node: Node) -> list[Formula]:
    """The node's `<label>`, if it has one, without the control characters that XML forbids."""
    text = "".join(filter(str.isprintable, node.notes.label))
    return [[f"<label>{escape(text)}</label>"]] if text else []


def _root(name: str, node: Node, is_used: bool) -> Formula:
    """The definition of a node without parents: a basic event, which has a probability.

    A node that is certain and unused becomes a house event, which is a constant. If a gate uses it,
    it stays a basic event, since a house event would drop out of the cut sets.
    """
    off, on = (min(float(node.table[0, node.states.index(state)]), 1.0) for state in STATES)
    tag, body = "define-basic-event", [[f'<float value="{on!r}"/>']]
    if node.notes.unknown:
        body = []
    elif not is_used and {off, on} == {0, 1}:
        tag, body = "define-house-event", [constant(on == 1)]
    elif off != 1 - on:
        note = [f'<attribute name="{COMPLEMENT}" value="{off!r}"/>']
        body.insert(0, enclosed("attributes", [note]))
    return enclosed(tag, [*_label(node), *body], f' name="{name}"')


def _formulas(nodes: Nodes, links: Sequence[str], taken: set[str]) -> Iterator[tuple[str, Formula]]:
    """The name and formula of a gate, and of any auxiliary gates that it needs.

    `links` are the gate's helpers, if it has any, and then the gate itself.
    """
    gate = links[-1]
    names = wide.chain_parents({link: nodes[link].parents for link in links}, links)
    parents = [[f'<{_kind(nodes[name])} name="{name}"/>'] for name in names]
    results = _results(nodes, links)
    chain = [
        _one_hot(result, len(nodes[link].states))
        for link, result in zip(links, results, strict=True)
    ]
    if counting := Counting.of(chain):
        yield gate, counting_formula(counting, parents)
        return
    # Go from the last link to the first. Each auxiliary gate says that a helper is in one state.
    # `asked` has the states of the current link that need such a gate, with the gate's name.
    asked = {1: gate}
    for number in range(len(links) - 1, 0, -1):
        parent, before = parents.pop(), dict[int, str]()
        for state, name in asked.items():
            terms = []
            leads_here = results[number].reshape(-1, 2) == state
            for earlier in np.flatnonzero(leads_here.any(axis=1)).tolist():
                if earlier not in before:
                    before[earlier] = numbered_name(f"{gate}__step{number}_{earlier}", taken)
                    taken.add(before[earlier])
                if_off, if_on = leads_here[earlier].tolist()
                condition = [] if if_off and if_on else [negation(parent, if_off)]
                terms.append(all_of([[f'<gate name="{before[earlier]}"/>'], *condition]))
            yield name, any_of(terms)
        asked = before
    for state, name in asked.items():
        yield name, normal_form(gate, results[0] == state, parents)


def _results(nodes: Nodes, links: Sequence[str]) -> list[Ints]:
    """For each link, the state that each row of its table gives, or -1 if the row cannot occur.

    Rows and states are put in the order in which each event's False comes before its True.
    """
    found: list[Ints] = []
    for link in links:
        node = nodes[link]
        shape = [len(nodes[parent].states) for parent in node.parents]
        result = node.table.argmax(axis=1).reshape(shape)
        if found:
            result[~np.isin(np.arange(shape[0]), found[-1])] = -1
        doubt = np.sort(node.table, axis=1)[:, :-1].sum(axis=1)[result.ravel() >= 0].max()
        if doubt > ROUNDING:
            raise InputError(
                f"Open-PSA's gates are Boolean formulas, but {links[-1]!r} is not deterministic: "
                f"a row of {'its table' if link == links[-1] else repr(link)} leaves {doubt:.3g} "
                "to chance."
            )
        for axis, parent in enumerate(node.parents):
            if (axis or not found) and on_state(nodes[parent].states) == 0:
                result = np.flip(result, axis)
        if link == links[-1] and on_state(node.states) == 0:
            result = np.where(result < 0, result, 1 - result)
        found.append(result.ravel())
    return found


def _one_hot(result: Ints, n_states: int) -> Floats:
    return np.asarray(np.maximum(result, 0)[:, None] == np.arange(n_states), dtype=np.float64)
