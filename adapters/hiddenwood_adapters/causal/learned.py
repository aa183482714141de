"""A learned model as users get it: a pgmpy network with notes, named gates, and a picture."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.analysis.arithmetic import arithmetic_gates
from hiddenwood.causal.analysis.named_gates import NamedGate, boolean_gates
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.formulas.bonuses import with_bonuses
from hiddenwood.causal.exact.formulas.normal_form import in_own_units
from hiddenwood.causal.exact.formulas.reading import formula_in
from hiddenwood.causal.formula import Decision, Formula
from hiddenwood.causal.orientation import Doubt, undetermined
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import named_net, on_states
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.nodes import State, digest, to_pgmpy
from hiddenwood_adapters.networks.notes import Notes, Unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A numeric outcome is held as a target with two states, which stand for the ends of its range.
_ENDS = ("low", "high")
# In these two notes, `{}` is filled with the nodes' names when the note is shown.
_UNDETERMINED = (
    "The outcome does not determine {}, so their gates, and those that they feed, need not be the "
    "system's own."
)
_NO_OUTCOMES = (
    "No outcomes were told, so nothing is known of the tables of {}. Tell the study some."
)
# An input's frequencies in examples are no prior until `analyze` is told to take them as one.
_ONLY_EXAMPLES = "missing (has examples)"


def priors_from(structure: Structure, n_examples: int) -> dict[str, str]:
    """Where each input's prior comes from: "given", "missing", or "missing (has examples)"."""
    otherwise = _ONLY_EXAMPLES if n_examples else "missing"
    return {name: "given" if name in structure.priors else otherwise for name in structure.inputs}


def named_gates(
    structure: Structure, net: BayesNet, formula: NamedFormula | None = None
) -> dict[int, NamedGate]:
    """The gates whose tables match a known function, such as an OR or a sum, by node number."""
    if structure.is_numeric:
        found = arithmetic_gates(structure.wiring, net.chains())
    else:
        found = boolean_gates(structure.wiring, net.chains(), on_states(structure))
    if formula and formula.kind and not structure.hidden:
        found.setdefault(structure.wiring.target, NamedGate(formula.kind))
    return found


def draw_learned(
    structure: Structure,
    net: BayesNet,
    undetermined: Collection[str],
    path: PathLike | None,
    formula: NamedFormula | None = None,
) -> Figure:
    """The wiring with its gates' names, and a formula's terms or the tables nearest the target."""
    from hiddenwood_adapters.causal.plots import draw_wiring

    gates, nodes = named_gates(structure, net, formula), named_net(structure, net)
    return draw_wiring(
        structure.wiring,
        structure.nodes,
        gates,
        nodes,
        undetermined,
        structure.is_numeric,
        path,
        formula=formula,
    )


def formula_of(structure: Structure, net: BayesNet, numbers: Floats | None) -> NamedFormula | None:
    """What `formula_in` finds in a network, with the structure's names."""
    is_number = structure.is_numeric or ends_in(structure) is not None
    formula = formula_in(net, numbers, is_guess=not is_number)
    return None if formula is None else named_formula(formula, structure)


def named_formula(formula: Formula, structure: Structure) -> NamedFormula:
    """The formula as people would write it, with the names of the structure's inputs."""
    states, target = [structure.states[name] for name in structure.inputs], structure.target
    named = NamedFormula(formula, structure.inputs, states, target, structure.states[target])
    if isinstance(formula, Decision):
        return named
    formula = in_own_units(formula, named.with_ramps)
    return replace(named, formula=with_bonuses(formula, [*map(len, states)], {*named.with_ramps}))


def doubts(
    structure: Structure,
    net: BayesNet,
    proved: Collection[int] = (),
    measured: Collection[int] = (),
) -> dict[str, str]:
    """The hidden nodes whose tables the outcome does not determine, each with the reason.

    `proved` has the numbers of the gates for which no other table fits, and `measured` those of the
    hidden nodes whose states were measured.
    """
    found, names = undetermined(net, proved, measured), structure.nodes
    for node, chain in zip(structure.wiring.hidden, net.chains(), strict=False):
        n_learned_states = chain[-1].shape[1]
        if n_learned_states < structure.wiring.n_states[node]:
            found.setdefault(node, Doubt.MERGED)
    return {names[node]: found[node].value for node in sorted(found)}


def learned_network(
    structure: Structure,
    net: BayesNet,
    ends: tuple[float, float] | None = None,
    *,
    priors_from: Mapping[str, str] | None = None,
    undetermined: Collection[str] = (),
    noisy: bool = False,
    has_outcomes: bool = True,
    excluded: Sequence[Mapping[str, State]] = (),
    caveats: Sequence[str] = (),
    formula: NamedFormula | None = None,
    shares: Mapping[str, Floats] | None = None,
) -> Network:
    """The network, with all that learning left open in its nodes' notes.

    `ends` is the range of a numeric outcome. The target's two states are then named for it, as in
    "low_0.0" and "high_9.5". `undetermined` names the nodes that `doubts` found, and `noisy` says
    that the tables were fitted to noisy trials. The `excluded` patterns and the `caveats` concern
    the whole network, and are kept in the target's notes. So is the `formula`, which cannot
    always be read back from the tables. `shares` are those of a list's values in each of its bands.
    """
    nodes = dict(named_net(structure, net))
    for name, reason in structure.missing_priors.items():
        placeholder = tuple(nodes[name].table[0].tolist())
        from_examples = priors_from is not None and priors_from[name] == _ONLY_EXAMPLES
        unknown = Unknown(reason, placeholder, from_examples=from_examples)
        nodes[name] = replace(nodes[name], notes=Notes(unknown))
    for name, own in (shares or {}).items():
        notes = replace(nodes[name].notes, shares=tuple(own.tolist()))
        nodes[name] = replace(nodes[name], notes=notes)
    for name in (*structure.hidden, structure.target):
        notes = Notes(caveats=(_UNDETERMINED,) if name in undetermined else (), noisy=noisy)
        if name == structure.target:
            notes = replace(notes, caveats=tuple(caveats), excluded=tuple(excluded))
        nodes[name] = replace(nodes[name], notes=notes)
    if not has_outcomes:
        for name in nodes.keys() - structure.inputs:
            unknown = Unknown(_NO_OUTCOMES, ()).on_rows(nodes[name].table)
            nodes[name] = replace(nodes[name], notes=replace(nodes[name].notes, unknown=unknown))
    if ends is not None:
        # BIF's readers take no plus sign in a name, and an exponent needs none.
        named = [f"{word}_{end!r}".replace("+", "") for word, end in zip(_ENDS, ends, strict=True)]
        nodes[structure.target] = replace(nodes[structure.target], states=named)
    if formula:
        target = nodes[structure.target]
        text = (
            digest({n: own for n, own in nodes.items() if own.parents}),
            formula.kind or "",
            str(formula),
        )
        nodes[structure.target] = replace(target, notes=replace(target.notes, formula=text))
    return to_pgmpy(nodes)


def network_of(source: Any) -> Network:
    """The network of a study or a fitted learner. Anything else is returned as it is."""
    is_study = hasattr(source, "tell")
    return source.network() if is_study else getattr(source, "network_", source)


def ends_in(structure: Structure) -> Floats | None:
    """The numbers that the target's states stand for, or None if the outcome is not numeric.

    They are read back from the names that `learned_network` gives those states.

    >>> ends_in(Structure({"y": ["a"]}, {"y": ["low_-1.5", "high_2e+20"]})).tolist()
    [-1.5, 2e+20]
    """
    parts = [str(state).partition("_") for state in structure.states[structure.target]]
    with suppress(ValueError):
        if sorted(word for word, _, _ in parts) == sorted(_ENDS):
            return np.array([float(number) for _, _, number in parts])
    return None
