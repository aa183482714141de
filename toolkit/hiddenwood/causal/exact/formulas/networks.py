"""A formula as conditional probability tables, whose size grows with its terms.

A number becomes a node of two states, low and high, with the number as their mean. A sum or a
product takes its parts one at a time, as a chain. A decision becomes a deterministic network whose
nodes carry the points so far, and which rules may still apply.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import LONGEST_TABLE, BayesNet, two_states
from hiddenwood.causal.formula import (
    Cases,
    Decision,
    Number,
    Product,
    Sum,
    Term,
    inputs_of,
    table_of,
)
from hiddenwood.causal.model.wiring import MAX_TABLE_ENTRIES, Wiring

_BROKEN = -(2**20)  # Added to a rule's count of conditions that hold, this keeps it below 0.


class _Part(NamedTuple):
    node: int
    values: Floats  # the number that each of the node's states stands for


def number_network(
    number: Number, inputs: Sequence[int], n_states: Sequence[int]
) -> tuple[Wiring, BayesNet, tuple[float, float]]:
    """The formula's own wiring on these `inputs`, its tables, and the ends of the target's range.

    `n_states` has the count of every input that the formula could have named.
    """
    parents: list[tuple[int, ...]] = [()] * len(inputs)
    chains: list[list[Floats]] = []

    def gate(nodes: Sequence[int], chain: list[Floats], ends: Floats) -> _Part:
        parents.append(tuple(nodes))
        chains.append(chain)
        return _Part(len(parents) - 1, ends)

    def built(part: Number) -> _Part:
        if isinstance(part, Term):
            return _Part(inputs.index(part.input), np.array(part.values))
        if isinstance(part, Cases):
            own = inputs_of(part)
            if math.prod(n_states[node] for node in own) > LONGEST_TABLE:
                return built(_as_sum(part))
            table, ends = _table_and_ends(table_of(part, n_states).ravel())
            return gate([inputs.index(node) for node in own], [table], ends)
        operation = np.add if isinstance(part, Sum) else np.multiply
        first, *others = map(built, part.parts or [Term(inputs[0], (0.0,) * n_states[inputs[0]])])
        values, chain = operation(first.values, part.constant), []
        for other in others:
            table, values = _table_and_ends(operation.outer(values, other.values).ravel())
            chain.append(table)
        nodes = [each.node for each in (first, *others)]
        return gate(nodes, chain, values) if others else _Part(first.node, values)

    top = built(number)
    if not chains:
        table, ends = _table_and_ends(top.values)
        top = gate([top.node], [table], ends)
    wiring = Wiring(tuple(parents), (*(n_states[node] for node in inputs), *[2] * len(chains)))
    low, high = top.values.tolist()
    return wiring, BayesNet.of_chains(wiring, chains), (low, high)


def _as_sum(cases: Cases) -> Sum:
    """The same number, as a sum of each case times a factor that is 1 in that case only."""
    flags = np.eye(len(cases.parts)).tolist()
    constants = tuple(0.0 if inputs_of(part) else float(part([])) for part in cases.parts)
    products = (
        Product(1, (Term(cases.input, tuple(own)), part))
        for own, part in zip(flags, cases.parts, strict=True)
        if inputs_of(part)
    )
    return Sum(0, (Term(cases.input, constants), *products))


def _table_and_ends(numbers: Floats) -> tuple[Floats, Floats]:
    """A table whose rows have these means, and the numbers that its two states stand for."""
    low, width = numbers.min(), np.ptp(numbers) or 1.0
    return two_states((numbers - low) / width), np.array([low, low + width])


def decision_network(
    decision: Decision, wiring: Wiring, inputs: Sequence[int], outcomes: Floats
) -> BayesNet:
    """The decision in any wiring, whose nodes get as few states as it needs.

    `outcomes` has the target's distribution for each label. Where a table would pass the limit of
    size, the points are made coarser or the last rules are dropped, and the network is inexact.
    """
    chained = wiring.chained(wiring.gates)
    span = sum(max(term.values) for term in decision.score.terms)
    scale = 1.0 if decision.score.is_whole else 1000 / span
    while True:
        maps = _state_maps(_in_whole_points(decision, scale), chained, inputs)
        if maps and all(each.size * (each.max() + 1) <= MAX_TABLE_ENTRIES for each in maps):
            break
        if scale * span > 64:
            scale *= 0.7
        else:
            decision = replace(decision, rules=decision.rules[: len(decision.rules) * 3 // 4])
    tables = [np.eye(each.max() + 1)[each.ravel()] for each in maps[:-1]]
    net = BayesNet.of(chained, [*tables, outcomes[maps[-1].ravel()]])
    return BayesNet.of_chains(wiring, net.chains())


def _in_whole_points(decision: Decision, scale: float) -> Decision:
    score = decision.score
    points = [scale * np.array(term.values) for term in score.terms]
    pairs = zip(score.terms, points, strict=True)
    terms = tuple(Term(term.input, tuple(each.round())) for term, each in pairs)
    # The cut-offs move with the mean error of rounding.
    shift = sum((each.round() - each).mean() for each in points)
    cut_offs = tuple(scale * cut_off + shift for cut_off in score.cut_offs)
    return replace(decision, score=replace(score, terms=terms, cut_offs=cut_offs))


def _state_maps(decision: Decision, wiring: Wiring, inputs: Sequence[int]) -> list[Ints] | None:
    """For each gate, its state in each row, with an axis for each parent; or None if too large.

    From the inputs up, a state is a *tally*: the points so far, and for each rule the number of its
    conditions that hold. From the target down, states that act alike are then merged.
    """
    needed = np.array([len(rule.allowed) for rule in decision.rules], dtype=int)
    tallies = [_tallies(decision, node, wiring.n_states[n]) for n, node in enumerate(inputs)]
    maps: dict[int, Ints] = {}
    for node in wiring.gates:
        parts = [tallies[p] * _carried(wiring, p, node, len(needed)) for p in wiring.parents[node]]
        if math.prod(map(len, parts)) > MAX_TABLE_ENTRIES // 16:
            return None
        sums = parts[0][:, None] + (parts[1] if parts[1:] else 0)
        rows = sums.reshape(-1, 1 + len(needed))
        rows[:, 1:][rows[:, 1:] < 0] = _BROKEN
        # Once a rule applies, neither later rules nor the points matter.
        applies = rows[:, 1:] == needed
        rows[:, 1:][applies.cumsum(axis=1) > applies] = _BROKEN
        rows[applies.any(axis=1), 0] = 0
        distinct, states = np.unique(rows, axis=0, return_inverse=True)
        tallies.append(distinct)
        maps[node] = states.reshape([*map(len, parts)])
    labels = decision.score.labels_of(tallies[-1][:, 0])
    for place, rule in reversed(list(enumerate(decision.rules))):
        labels[tallies[-1][:, 1 + place] == needed[place]] = rule.label
    maps[wiring.target] = labels[maps[wiring.target]]
    for node in reversed(wiring.hidden):
        axes = {child: wiring.parents[child].index(node) for child in wiring.children[node]}
        slices = [np.moveaxis(maps[child], axis, 0) for child, axis in axes.items()]
        effects = np.hstack([each.reshape(len(each), -1) for each in slices])
        _, kept, merged = np.unique(effects, axis=0, return_index=True, return_inverse=True)
        maps[node] = merged[maps[node]]
        for child, axis in axes.items():
            maps[child] = maps[child].take(kept, axis=axis)
    return list(maps.values())


def _tallies(decision: Decision, node: int, n_states: int) -> Ints:
    """What each state of an input adds to a tally: (states, 1 + rules)."""
    tallies = np.zeros((n_states, 1 + len(decision.rules)), dtype=int)
    tallies[:, 0] = sum(np.array(t.values) for t in decision.score.terms if t.input == node)
    for place, rule in enumerate(decision.rules, 1):
        if node in rule.allowed:
            tallies[:, place] = np.where(rule.allowed[node], 1, _BROKEN)
    return tallies


def _carried(wiring: Wiring, parent: int, child: int, n_rules: int) -> Ints:
    """Which parts of a tally go along an edge. Each part must reach the target only once.

    A shared cause gives its points to its widest child, and its conditions to its narrowest.
    """

    def width(node: int) -> int:
        return wiring.owner.count(wiring.owner[node])

    by_width = sorted(wiring.children[parent], key=width)
    return np.array([child == by_width[-1], *[child == by_width[0]] * n_rules], dtype=int)
