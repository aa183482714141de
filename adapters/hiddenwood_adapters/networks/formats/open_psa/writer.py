"""Writes a network of Boolean gates as an Open-PSA fault tree."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.chains import Counting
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
from hiddenwood_adapters.networks.nodes import Node, Nodes, State, named_on_state, on_state, renamed

_ROUNDING = 1e-12
# An XML name without dots, in which a dash stands only between other characters.
_LETTER = (
    r"A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u2070-\u218f"
    r"\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_IDENTIFIER = rf"(?=.{{1,{MAX_PATH // 2}}}$)[{_LETTER}](-?[{_LETTER}0-9\xb7\u0300-\u036f])*"


def as_events(nodes: Nodes, on: Mapping[str, State]) -> Nodes:
    """With the states of each event named False and True. `on` gives those that are True."""
    hidden = {name for names in _helpers(nodes).values() for name in names}
    events = {name: node for name, node in nodes.items() if name not in hidden}
    for name in on.keys() - events.keys():
        raise unknown_name("node", name, events)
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
    helpers = _helpers(nodes)
    hidden = {name for names in helpers.values() for name in names}
    events = {name: node for name, node in nodes.items() if name not in hidden}
    check_names(events, "Open-PSA", node=_IDENTIFIER, state=r"(?s).*")
    taken = set(nodes)
    gates = [
        enclosed("define-gate", [formula], f' name="{each}"')
        for name, node in events.items()
        if node.parents
        for each, formula in _formulas(nodes, [*helpers.get(name, []), name], taken)
    ]
    used = {parent for node in nodes.values() for parent in node.parents}
    data = [_root(name, node, name in used) for name, node in events.items() if not node.parents]
    tree = [enclosed("define-fault-tree", gates, ' name="network"')] if gates else []
    yield from enclosed("opsa-mef", [*tree, enclosed("model-data", data)])


def _helpers(nodes: Nodes) -> dict[str, list[str]]:
    """Without the chains that only look like one: of events, or ending in another's helper."""
    found = wide.helpers({name: node.parents for name, node in nodes.items()})
    inner = {name for names in found.values() for name in names}
    return {
        gate: names
        for gate, names in found.items()
        if gate not in inner and any(set(nodes[name].states) != set(STATES) for name in names)
    }


def _prior(node: Node) -> tuple[float, float]:
    on = on_state(node.states)
    return float(node.table[0, 1 - on]), min(float(node.table[0, on]), 1.0)


def _kind(node: Node) -> str:
    return "gate" if node.parents else "basic-event"


def _root(name: str, node: Node, is_used: bool) -> Formula:
    """A certain input stays a basic event, since a house event would drop out of its cut sets."""
    off, on = _prior(node)
    if node.notes.unknown:
        return enclosed("define-basic-event", [], f' name="{name}"')
    if not is_used and (off, on) in ((0, 1), (1, 0)):
        return enclosed("define-house-event", [constant(on == 1)], f' name="{name}"')
    body = [[f'<float value="{on!r}"/>']]
    if off != 1 - on:
        body.insert(
            0, enclosed("attributes", [[f'<attribute name="{COMPLEMENT}" value="{off!r}"/>']])
        )
    return enclosed("define-basic-event", body, f' name="{name}"')


def _formulas(nodes: Nodes, links: Sequence[str], taken: set[str]) -> Iterator[tuple[str, Formula]]:
    """The gate that ends a chain of one or more `links`, and any auxiliary gates it needs."""
    gate = links[-1]
    names = [*nodes[links[0]].parents, *(nodes[each].parents[1] for each in links[1:])]
    parents = [[f'<{_kind(nodes[name])} name="{name}"/>'] for name in names]
    results = _results(nodes, links)
    chain = [
        _one_hot(result, len(nodes[link].states))
        for link, result in zip(links, results, strict=True)
    ]
    if counting := Counting.of(chain):
        yield gate, counting_formula(counting, parents)
        return
    # From the gate backwards, one auxiliary gate for each state of a helper that is asked for.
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
    """Each link's state by row, with every event False first. It is -1 in a row never reached."""
    found: list[Ints] = []
    for link in links:
        node = nodes[link]
        shape = [len(nodes[parent].states) for parent in node.parents]
        result = node.table.argmax(axis=1).reshape(shape)
        if found:
            result[~np.isin(np.arange(shape[0]), found[-1])] = -1
        doubt = np.sort(node.table, axis=1)[:, :-1].sum(axis=1)[result.ravel() >= 0].max()
        if doubt > _ROUNDING:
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
