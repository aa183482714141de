"""Formulas: a system's outcome in a form that people can read.

A number is built from `Term`s by `Sum`, `Product` and `Cases`. A `Decision` picks one of a few
outcomes, by rules and by comparing a sum of points with cut-offs.

A formula is called with a *message* for each input, which is its distribution at each setting:
(states, rows). The factors of a product share no input, so a number is linear in each message. It
is therefore exact also for a value on a ramp, and for an input that follows its prior.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, all_states

Messages: TypeAlias = Sequence[Floats] | Mapping[int, Floats]


@dataclass(frozen=True)
class Term:
    """A number for each state of one input."""

    input: int
    values: tuple[float, ...]

    def __call__(self, messages: Messages) -> Floats:
        return np.asarray(np.array(self.values) @ messages[self.input])


@dataclass(frozen=True)
class Sum:
    """A constant plus its parts. With no parts, it is just the constant."""

    constant: float
    parts: tuple[Number, ...] = ()

    def __call__(self, messages: Messages) -> Floats:
        return np.asarray(sum((part(messages) for part in self.parts), self.constant))


@dataclass(frozen=True)
class Product:
    """A constant times its parts, no two of which read the same input."""

    constant: float
    parts: tuple[Number, ...]

    def __call__(self, messages: Messages) -> Floats:
        return np.asarray(math.prod((part(messages) for part in self.parts), start=self.constant))


@dataclass(frozen=True)
class Cases:
    """A formula of other inputs for each state of one input."""

    input: int
    parts: tuple[Number, ...]

    def __call__(self, messages: Messages) -> Floats:
        pairs = zip(messages[self.input], self.parts, strict=True)
        return np.asarray(sum(weights * part(messages) for weights, part in pairs))


Number: TypeAlias = Term | Sum | Product | Cases


@dataclass(frozen=True)
class Rule:
    """A label, for the cells in which each of some inputs is in one of its allowed states."""

    allowed: Mapping[int, tuple[bool, ...]]  # by input, a flag for each state
    label: int

    def applies(self, cells: Ints) -> Bools:
        """Whether the rule applies in each cell. `cells` is (rows, inputs)."""
        flags = [np.array(allowed)[cells[:, node]] for node, allowed in self.allowed.items()]
        return np.asarray(np.all(flags, axis=0))


@dataclass(frozen=True)
class Score:
    """A sum of points, whose label depends on how many cut-offs it reaches."""

    terms: tuple[Term, ...]
    cut_offs: tuple[float, ...]  # in rising order
    labels: tuple[int, ...]  # one more than cut-offs, from the lowest total to the highest

    @property
    def is_whole(self) -> bool:
        return not any(value % 1 for term in self.terms for value in term.values)

    def totals(self, cells: Ints) -> Floats:
        points = (np.array(term.values)[cells[:, term.input]] for term in self.terms)
        return np.asarray(sum(points, np.zeros(len(cells))))

    def labels_of(self, totals: Floats) -> Ints:
        return np.array(self.labels)[np.searchsorted(self.cut_offs, totals, side="right")]


@dataclass(frozen=True, eq=False)
class Decision:
    """The first rule that applies gives the label. Where none does, the score gives it."""

    rules: tuple[Rule, ...]
    score: Score
    answers: Floats  # by label, the oracle's answer: a number, or a certain state's distribution

    def labels(self, cells: Ints) -> Ints:
        """The label of each cell. `cells` has a state for each input: (rows, inputs)."""
        labels = labels_by(self.rules, cells)
        return np.where(labels == GAP, self.score.labels_of(self.score.totals(cells)), labels)


def labels_by(rules: Sequence[Rule], cells: Ints) -> Ints:
    """For each cell, the label of the first rule that applies, or `GAP` if none does."""
    labels = np.full(len(cells), GAP)
    for rule in reversed(rules):
        labels[rule.applies(cells)] = rule.label
    return labels


Formula: TypeAlias = Number | Decision


def answers_of(formula: Formula, messages: Sequence[Floats]) -> Floats:
    """What an oracle would answer, (rows, columns). A decision takes each likeliest state."""
    if isinstance(formula, Decision):
        cells = np.column_stack([message.argmax(axis=0) for message in messages])
        return np.asarray(formula.answers[formula.labels(cells)])
    return (formula(messages) + np.zeros(messages[0].shape[1]))[:, None]


def terms_of(formula: Formula) -> list[Term]:
    """All the terms, in the order in which they are written."""
    if isinstance(formula, Decision):
        return list(formula.score.terms)
    if isinstance(formula, Term):
        return [formula]
    return [term for part in formula.parts for term in terms_of(part)]


def inputs_of(formula: Formula) -> list[int]:
    """The inputs that the formula reads, in rising order."""
    if isinstance(formula, Term):
        return [formula.input]
    if isinstance(formula, Decision):
        found = {node for rule in formula.rules for node in rule.allowed}
        return sorted(found.union(term.input for term in formula.score.terms))
    found = {formula.input} if isinstance(formula, Cases) else set()
    return sorted(found.union(*map(inputs_of, formula.parts)))


def table_of(number: Number, n_states: Sequence[int]) -> Floats:
    """The number in every cell of the inputs that it reads, with an axis for each of those."""
    inputs = inputs_of(number)
    shape = [n_states[node] for node in inputs]
    pairs = zip(inputs, all_states(shape).T, strict=True)
    return number({node: np.eye(n_states[node])[:, states] for node, states in pairs}).reshape(
        shape
    )


def rescaled(number: Number, scale: float, shift: float = 0.0) -> Number:
    """The formula for ``scale * number + shift``."""
    match number:
        case Term(node, values):
            return Term(node, tuple(scale * value + shift for value in values))
        case Sum(constant, parts):
            return Sum(scale * constant + shift, tuple(rescaled(part, scale) for part in parts))
        case Cases(node, parts):
            return Cases(node, tuple(rescaled(part, scale, shift) for part in parts))
    product = Product(scale * number.constant, number.parts)
    return Sum(shift, (product,)) if shift else product
