"""What an analysis is asked: the network, the state and the priors, and what is left open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bands import Bands, written
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood_adapters.causal.answer_tables import as_numbers
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.learned import ends_in, network_of
from hiddenwood_adapters.causal.priors import checked_priors
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import numbered_net, system_of
from hiddenwood_adapters.networks.nodes import Node, Nodes, State, digest, from_pgmpy, notes_of
from hiddenwood_adapters.networks.notes import sentences
from hiddenwood_adapters.networks.state_names import named_on_state
from hiddenwood_adapters.networks.unknown_rows import reasons

_RARE = 0.04  # An input's state is rare if its prior is below this share of a uniform one.
_GIVE_PRIORS = (
    'Pass priors={input: probabilities}, or priors="uniform" to take all values of all inputs as '
    "equally likely; on the command line, --priors."
)
_OR_EXAMPLES = ' If the examples were a fair sample, priors="examples" takes their frequencies.'
_OVER_THE_GRID = "The mean and the effects are over the grid: every state of these counts alike."


@dataclass(frozen=True)
class Question:
    """The checked arguments of `analyze`, with the network in the toolkit's numbered form."""

    structure: Structure
    net: BayesNet  # The inputs that have no prior are uniform here.
    # The numbers come from this. It is `net`, unless a learner's tables only approximate its model.
    function: BayesNet
    uniform: list[Floats]  # each input's prior when all of its values count alike
    gates: Nodes  # the nodes that have parents, with their notes
    state: int | None  # the place of the target's state, if it is known
    on: Mapping[str, int]  # the place of the state that means on, where the caller or names say
    missing_priors: Mapping[str, str]  # by input, why it has none
    advice: str  # on how to give them
    excluded: Sequence[Mapping[str, State]]  # the patterns that the best setting must avoid
    caveats: list[str]
    labels: Mapping[str, str]  # what the nodes stand for, where their file says
    formula: NamedFormula | None  # the learner's own
    noted: Sequence[str]  # any kind of decision, and the formula's text, if the network kept them


def pose(source: Any, target: str | None, state: Any, priors: Any, on: Any) -> Question:
    """Check the arguments of `analyze`, and resolve them. `source` is its `network`."""
    network = network_of(source)
    structure, gates = system_of(network, target)
    roots = from_pgmpy(network, structure.inputs)
    if isinstance(priors, Mapping) and hasattr(source, "report_"):
        # A wiring that was found lacks the inputs that never mattered. Their priors are ignored,
        # where they would otherwise be refused as unknown names.
        dropped = set(source.report_.irrelevant_inputs) - set(structure.inputs)
        priors = {name: prior for name, prior in priors.items() if name not in dropped}
    uniform = {name: _uniform(roots[name]) for name in structure.inputs}
    is_uniform = isinstance(priors, str) and priors == "uniform"
    known = uniform if is_uniform else _known_priors(structure, roots, priors)
    net = numbered_net(structure, gates)
    net = net.with_priors([np.array(known.get(name, own)) for name, own in uniform.items()])
    function = net
    if getattr(source, "network_error_", 0) and structure.target == source.structure_.target:
        # The learner found no tables that match its function exactly, so the function answers.
        order = [source.structure_.inputs.index(name) for name in structure.inputs]
        function = source.function_.with_inputs_in(order).with_priors(net.priors)
    active = _named_on_states(structure, on)
    place = _state_asked(structure, state, active)
    if place is not None and len(structure.states[structure.target]) == 2:
        active.setdefault(structure.target, place)
    # An exclusion that also names an input outside this analysis is dropped, since setting that
    # input otherwise avoids it.
    excluded = [each for notes in notes_of(network).values() for each in notes.excluded]
    excluded = [each for each in excluded if {*each} <= {*structure.inputs}]

    missing = {name: why for name, why in structure.missing_priors.items() if name not in known}
    advice = _GIVE_PRIORS + (_OR_EXAMPLES if missing.keys() & _frequencies(roots) else "")
    caveats = _caveats(roots, gates, net, has_exclusions=bool(excluded))
    if missing:
        ending = advice if ends_in(structure) is None else _OVER_THE_GRID
        caveats.insert(0, " ".join([*sentences(missing.items()), ending]))
    notes = notes_of(network)
    labels = {n: notes[n].label for n in structure.nodes if n in notes and notes[n].label}
    formula = getattr(source, "formula_", None)
    noted = gates[structure.target].notes.formula
    return Question(
        structure,
        net,
        function,
        [*uniform.values()],
        gates,
        place,
        active,
        missing,
        advice,
        excluded,
        caveats,
        labels,
        formula if formula and formula.target == structure.target else None,
        noted[1:] if len(noted) == 3 and noted[0] == digest(gates) else (),
    )


def _caveats(roots: Nodes, gates: Nodes, net: BayesNet, *, has_exclusions: bool) -> list[str]:
    nodes = {**roots, **gates}
    found = reasons(gates)
    found += sentences((name, each) for name in nodes for each in nodes[name].notes.caveats)
    is_noisy = any(node.notes.noisy for node in gates.values())
    # A narrow band of a range is no rare event.
    pairs = zip(roots.values(), net.priors, strict=True)
    priors = [prior for node, prior in pairs if not Bands.from_names(node.states)]
    if is_noisy and any(prior.min() * len(prior) < _RARE for prior in priors):
        found.append(
            "These tables were fitted to data, which cannot tell a small chance from none. With "
            "inputs this rare, the probability and the importance of each can be far off."
        )
        warn(found[-1])
    if has_exclusions:
        found.append(
            "The best setting keeps to the study's exclusions. The other figures count every "
            "setting, also those that cannot be run."
        )
    return found


def _uniform(root: Node) -> Floats:
    """An input's prior when all of its values count alike. A wide band has more of them."""
    if (bands := Bands.from_names(root.states)) is None:
        return np.full(len(root.states), 1 / len(root.states))
    if len(root.notes.shares) == len(bands):
        return np.array(root.notes.shares)
    return bands.shares(bands.step(root.table[0]))


def _known_priors(structure: Structure, roots: Nodes, priors: Any) -> dict[str, Any]:
    """The network's priors, with those that the caller's `priors` add or replace."""
    if not isinstance(priors, str):
        states = {name: structure.states[name] for name in structure.inputs}
        return {**structure.priors, **checked_priors(priors, states)}
    if priors != "examples":
        raise InputError(f'priors must be a mapping, "uniform" or "examples"; got {priors!r:.80}.')
    known = {**structure.priors, **_frequencies(roots)}
    if unseen := [name for name in structure.inputs if name not in known]:
        raise InputError(f"No examples gave frequencies for {listing(unseen)}. {_GIVE_PRIORS}")
    return known


def _frequencies(roots: Nodes) -> dict[str, Floats]:
    """The frequencies among a learner's examples, for the inputs that have no prior."""
    return {
        name: node.table[0]
        for name, node in roots.items()
        if node.notes.unknown and node.notes.unknown.from_examples
    }


def _named_on_states(structure: Structure, on: Any) -> dict[str, int]:
    """The place of the state that means on, for each node where the caller or the names say."""
    named = {name: named_on_state(states) for name, states in structure.states.items()}
    found = {name: place for name, place in named.items() if place is not None}
    for name, state in as_mapping("on", on).items():
        if name not in named:
            raise unknown_name("cause", name, named)
        if (count := len(structure.states[name])) != 2:
            raise InputError(f"on is for nodes of two states; {name!r} has {count}.")
        found[name] = state_place(structure, name, state)
    return found


def _state_asked(structure: Structure, state: Any, on: Mapping[str, int]) -> int | None:
    if state in (None, "low", "high") and (ends := ends_in(structure)) is not None:
        return int(ends.argmin() if state == "low" else ends.argmax())
    return (
        on.get(structure.target)
        if state is None
        else state_place(structure, structure.target, state)
    )


def as_mapping(option: str, given: Any) -> dict[str, Any]:
    if given is not None and not hasattr(given, "keys"):
        raise InputError(f"{option} must map nodes to states; got {given!r:.80}.")
    return {} if given is None else dict(given)


def state_place(structure: Structure, node: str, state: Any) -> int:
    states = structure.states[node]
    if (place := int(Codec([node], node, structure.states).codes(node, [state])[0])) < 0:
        if bands := Bands.from_names(states):
            ends = f"{written(bands.firsts[0])} to {written(bands.lasts[-1])}"
            is_inside = bands.firsts[0] < as_numbers([state])[0] < bands.lasts[-1]
            steps = ", and that is between two of its steps" * bool(is_inside)
            raise InputError(f"{node!r} cannot be {state!r:.80}. Its range is {ends}{steps}.")
        raise InputError(f"{node!r} has no state {state!r:.80}. Its states are {listing(states)}.")
    return place
