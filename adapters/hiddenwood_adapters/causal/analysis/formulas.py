"""The formula of an analysis: the learner's own, one that is found in the network, or its gates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hiddenwood.causal.analysis.named_gates import NamedGate
from hiddenwood.causal.formula import terms_of
from hiddenwood.chains import ROUNDING
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.analysis.question import Question
from hiddenwood_adapters.causal.analysis.words import NO_RULES
from hiddenwood_adapters.causal.formula_text import NamedFormula, condition
from hiddenwood_adapters.causal.learned import ends_in, formula_of


def found_formula(question: Question, named: Mapping[int, NamedGate]) -> NamedFormula | None:
    """A formula for the number, for one of two states' chance, or for a sum against cut-offs."""
    structure, numbers = question.structure, ends_in(question.structure)
    target, outcomes = structure.target, structure.states[structure.target]
    if any(node.notes.noisy for node in question.gates.values()):
        return None  # Tables that were fitted to noise follow no short formula.
    if numbers is None and not is_deterministic(question):
        if question.state is None:
            return None
        numbers = np.eye(len(outcomes))[question.state]
        target = f"P({target} = {outcomes[question.state]})"
    elif numbers is None and len(named) == len(structure.wiring.gates):
        return None  # Logic reads best as its own gates.
    formula = formula_of(structure, question.function, numbers)
    # A list of rules without a score is left to the gates, which keep the network's own groups.
    if formula is None or (numbers is None and not terms_of(formula.formula)):
        return None
    return replace(formula, target=target)


def is_deterministic(question: Question) -> bool:
    return all(table.max(axis=1).min() >= 1 - ROUNDING for table in question.function.gate_tables)


def gate_by_gate(
    question: Question, words: Mapping[str, str], named: Mapping[int, NamedGate], on: Sequence[int]
) -> Iterator[str]:
    """A line for each gate of a deterministic network, from the target down."""
    structure, names = question.structure, question.structure.nodes
    if not is_deterministic(question) or ends_in(structure) is not None:
        raise InputError(
            f"No short formula gives {structure.target!r} exactly. gates() describes its tables."
        )
    for node in reversed(structure.wiring.gates):
        name, own = names[node], words[names[node]]
        if own.endswith(NO_RULES):
            raise InputError(f"There is no short formula: {name!r} is {own}.")
        states, parents = structure.states[name], structure.wiring.parents[node]
        if node not in named and not own.startswith("exactly "):
            yield f"{name} is {own}"
            continue
        gate = named.get(node, NamedGate(own))
        active = [(names[p], [on[p] ^ (p in gate.negated)]) for p in parents]
        conditions = [condition(each, structure.states[each], chosen) for each, chosen in active]
        joined = f"{gate.name} of ({', '.join(conditions)})"
        if gate.name in ("AND", "OR", "copy"):
            joined = f" {gate.name.lower()} ".join(conditions)
        yield f"{name} is {states[on[node]]} if {joined}; else {states[1 - on[node]]}"
