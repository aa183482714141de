"""Each gate of a network in words: its usual name if it has one, and else its rules."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.analysis.arithmetic import MOST_ROWS
from hiddenwood.causal.analysis.named_gates import NamedGate
from hiddenwood.causal.analysis.rules import Rule, rules
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.chains import Counting, as_one_table, n_rows
from hiddenwood_adapters.causal.formula_text import condition, distribution, either
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import State

NO_RULES = "with no short rules"
_MOST_RULES, _MOST_DISTRIBUTIONS = 200, 16  # Nobody would read more.


def in_words(
    structure: Structure,
    net: BayesNet,
    named: Mapping[int, NamedGate],
    on: Sequence[int] | None,
    unclear: Collection[int],
) -> list[str]:
    """For each hidden node, and then the target. Numbers have no `on` states, and no rules.

    The `unclear` gates have a parent, or a state of their own, of which it is not known whether it
    means on. Their rules name the states.
    """
    names, own = structure.nodes, structure.wiring
    found = []
    for node, chain in zip(own.gates, net.chains(), strict=True):
        parents = structure.parents[names[node]]
        states = [structure.states[each] for each in parents]
        words = None
        if node in named:
            words = named[node].spelled(names, len(parents))
        elif on is not None and n_rows(chain) == own.n_rows(node):
            counts = {own.n_states[each] for each in (node, *own.parents[node])}
            if counts == {2} and node not in unclear:
                parents_on = [on[each] for each in own.parents[node]]
                words = _counted(chain, parents, parents_on, on[node])
            if words is None and own.n_rows(node) <= MOST_ROWS:
                words = _ruled(as_one_table(chain), structure.states[names[node]], parents, states)
        found.append(words or f"a table of {own.n_rows(node):,} rows, {NO_RULES}")
    return found


def _counted(
    chain: Sequence[Floats], parents: Sequence[str], parents_on: Sequence[int], on: int
) -> str | None:
    """A gate that holds for some counts of its parents, such as "exactly 1 or 2 of 4"."""
    if len(parents) < 3 or (gate := Counting.of(chain)) is None or len(set(gate.truth)) == 1:
        return None
    # `Counting` goes by the second state of each node. These two restate it by the on states.
    truth = np.array(gate.truth) == on
    negated = np.array(gate.negated) == parents_on
    # Negating every parent and reversing the counts gives the same gate, with fewer marks here.
    if 2 * negated.sum() > len(parents):
        truth, negated = truth[::-1], ~negated
    counts = either(np.flatnonzero(truth).tolist())
    marks = "".join(f" (not {name})" for name, own in zip(parents, negated, strict=True) if own)
    return f"exactly {counts} of {len(parents)}{marks}"


def _ruled(
    table: Floats, own: Sequence[State], parents: Sequence[str], states: Sequence[Sequence[State]]
) -> str | None:
    """A few distinct rows are spelled out. For many, the rules give the likeliest state."""
    rows, labels = np.unique(table, axis=0, return_inverse=True)
    if len(rows) <= _MOST_DISTRIBUTIONS or (table.max(axis=1) == 1).all():
        opening, outcomes = "", [distribution(row, own) for row in rows]
    else:
        opening, outcomes, labels = "most likely ", list(map(str, own)), table.argmax(axis=1)
    if (found := rules(labels.reshape([*map(len, states)]), _MOST_RULES)) is None:
        return None

    def conditions(rule: Rule) -> str:
        return " and ".join(
            condition(parent, named, kept)
            for parent, named, kept in zip(parents, states, rule.states, strict=True)
            if len(kept) < len(named)
        )

    clauses = [f"{outcomes[rule.label]} if {conditions(rule)}" for rule in found[0]]
    last = f"{'else' if clauses else 'always'} {outcomes[found[1]]}"
    return opening + "; ".join([*clauses, last])
