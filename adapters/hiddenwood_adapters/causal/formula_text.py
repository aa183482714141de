"""A formula with its names, and as text: points tables, products, and rules such as "age > 50"."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bands import Bands, ramps_among, written
from hiddenwood.causal.exact.thresholds.axis import last_place
from hiddenwood.causal.formula import (
    Cases,
    Decision,
    Formula,
    Number,
    Product,
    Sum,
    Term,
    inputs_of,
    terms_of,
)
from hiddenwood_adapters.networks.nodes import State

_End = tuple[float, bool]  # a number, and whether it belongs to the stretch that it ends
_INDENT = "    "
_MOST_LISTED = 5  # Past so many states, naming the one that is left out is easier to read.
_WIDTH = 96  # of a line, as in the manual's code


@dataclass(frozen=True)
class Stretch:
    """A straight piece of a term, which starts at `value` and changes by `slope` for each unit."""

    low: _End
    high: _End
    value: float
    slope: float = 0.0

    @property
    def width(self) -> float:
        return self.high[0] - self.low[0]

    def at(self, number: float) -> float:
        return self.value + self.slope * (number - self.low[0])


@dataclass(frozen=True)
class NamedFormula:
    """A formula with the names of its inputs and states. `str` gives its text."""

    formula: Formula
    inputs: Sequence[str]
    states: Sequence[Sequence[State]]  # of each input. Bands are known by their names.
    target: str
    outcomes: Sequence[State]  # the target's states, unless it is a number

    def __str__(self) -> str:
        if isinstance(self.formula, Decision):
            return "\n".join(self._decision(self.formula))
        return "\n".join(self._defined(f"{self.target} = ", self.formula))

    @property
    def kind(self) -> str | None:
        """What a decision is, in a few words."""
        if not isinstance(self.formula, Decision):
            return None
        n_cut_offs, n_rules = len(self.formula.score.cut_offs), len(self.formula.rules)
        rules = f"{n_rules} rule{'s' * (n_rules > 1)}"
        if not n_cut_offs:
            return rules if n_rules else None
        cut_offs = "a cut-off" if n_cut_offs == 1 else f"{n_cut_offs} cut-offs"
        return f"sum against {cut_offs}" + f", after {rules}" * bool(n_rules)

    def bands(self, node: int) -> Bands | None:
        return Bands.from_names(self.states[node])

    @cached_property
    def with_ramps(self) -> dict[int, Bands]:
        """The bands of the inputs that have a ramp."""
        return ramps_among(self.states)

    def is_bonus(self, number: Number) -> TypeGuard[Product]:
        """Whether it is a constant where some conditions hold, and else 0."""
        return isinstance(number, Product) and all(
            isinstance(part, Term)
            and {*part.values} == {0, 1}
            and part.input not in self.with_ramps
            for part in number.parts
        )

    def condition(self, node: int, chosen: Sequence[int]) -> str:
        return condition(self.inputs[node], self.states[node], chosen)

    def _decision(self, decision: Decision) -> Iterator[str]:
        def outcome(label: int) -> str:
            answer = decision.answers[label]
            if len(answer) == 1:
                return _number(answer[0])
            return distribution(answer, self.outcomes)

        rows, score = [], decision.score
        for rule in decision.rules:
            allowed = ((n, np.flatnonzero(flags).tolist()) for n, flags in rule.allowed.items())
            conditions = " and ".join(self.condition(*each) for each in allowed)
            rows.append((outcome(rule.label), f"if {conditions}"))
        for cut_off, label in reversed(list(zip(score.cut_offs, score.labels[1:], strict=True))):
            rows.append((outcome(label), f"if total >= {_number(cut_off)}"))
        if not rows:
            yield f"{self.target} = {outcome(score.labels[0])}"
            return
        yield f"{self.target} is the first that applies:"
        yield from _table([*rows, (outcome(score.labels[0]), "otherwise")])
        if score.terms:
            yield ""
            yield from self._defined("total = ", Sum(0, score.terms))

    def _defined(self, opening: str, number: Number) -> Iterator[str]:
        """A formula on one line, and then the table of each name in it."""
        named: dict[str, Term | Cases] = {}
        line = opening + self._expression(number, named, is_factor=False)
        # A line breaks only before a sign, so the other spaces are held by a stand-in.
        held = line.replace(" ", "\0").replace("\0+\0", " +\0").replace("\0*\0", " *\0")
        options = {"break_long_words": False, "break_on_hyphens": False}
        for part in textwrap.wrap(held, _WIDTH, subsequent_indent=_INDENT, **options):  # type: ignore[arg-type]
            yield part.replace("\0", " ")
        for name, own in named.items():
            yield from ["", name] if opening else [name]
            yield from self._rows(own)

    def _expression(self, number: Number, named: dict[str, Term | Cases], is_factor: bool) -> str:
        if self.is_bonus(number):
            flags = ((t.input, np.flatnonzero(t.values).tolist()) for t in terms_of(number))
            conditions = " and ".join(self.condition(*each) for each in flags)
            return f"({_number(number.constant)} if {conditions})"
        if isinstance(number, Term | Cases):
            name = self.name(number, is_factor=is_factor)
            named[name] = number
            return name
        is_product = isinstance(number, Product)
        parts = [self._expression(part, named, is_product) for part in number.parts]
        if number.constant != is_product or not parts:
            parts.insert(0, _number(number.constant))
        text = (" * " if is_product else " + ").join(parts)
        return f"({text})" if is_factor and not is_product else text

    def name(self, number: Term | Cases, *, is_factor: bool) -> str:
        """Such as "points(age)", "amount(usage)" or "factor(region)"."""
        values = np.array([value for term in terms_of(number) for value in term.values])
        word = "factor" if is_factor else "amount" if (values % 1).any() else "points"
        word = "amount" if self.with_ramps.keys() & inputs_of(number) else word
        return f"{word}({', '.join(str(self.inputs[node]) for node in inputs_of(number))})"

    def _rows(self, number: Number) -> Iterator[str]:
        """The indented lines that say what a named part is."""
        if isinstance(number, Term):
            yield from _table(list(self._term_rows(number)))
        elif isinstance(number, Cases):
            for condition, part in self.cases(number):
                is_constant = isinstance(part, Sum) and not part.parts
                lines = [line.strip() if is_constant else line for line in self._rows(part)]
                lines = (
                    [f"if {condition}: {lines[0]}"] if is_constant else [f"if {condition}:", *lines]
                )
                yield from (_INDENT + line for line in lines)
            if number.input in self.with_ramps:
                yield f"{_INDENT}and on a straight line between neighbouring cases"
        else:
            yield from (_INDENT + line for line in self._defined("", number))

    def cases(self, cases: Cases) -> list[tuple[str, Number]]:
        """Each distinct case, with its condition."""
        groups: dict[tuple[Number, int], list[int]] = {}
        is_apart = cases.input in self.with_ramps  # Between such cases, the number changes.
        for state, part in enumerate(cases.parts):
            groups.setdefault((part, state * is_apart), []).append(state)
        return [(self.condition(cases.input, states), part) for (part, _), states in groups.items()]

    def _term_rows(self, term: Term) -> Iterator[tuple[str, str]]:
        if (bands := self.bands(term.input)) is None:
            for value in dict.fromkeys(term.values):
                chosen = [state for state, own in enumerate(term.values) if own == value]
                yield self.condition(term.input, chosen), _number(value)
            return
        for each in stretches(term, bands):
            text, name, start = _number(each.value), self.inputs[term.input], each.low[0]
            if each.slope and abs(each.at(0)) <= 1e-9 * abs(each.value):
                text = f"{_number(each.slope)} * {name}".removeprefix("1 * ")
            elif each.slope:
                past = (
                    f"({name} {'+' if start < 0 else '-'} {written(abs(start))})" if start else name
                )
                text += f" {'-' if each.slope < 0 else '+'} {_number(abs(each.slope))} * {past}"
            yield _between(name, bands, each.low, each.high), text.removeprefix("0 + ")


def condition(name: str, states: Sequence[State], chosen: Sequence[int]) -> str:
    """The text of the condition that a node is in one of the chosen states.

    >>> condition("age", ["from_18_to_50", "from_51_to_90"], [1]), condition("x", "abc", [0, 2])
    ('age > 50', 'x is a or c')
    """
    if (bands := Bands.from_names(states)) is None:
        others = [state for place, state in enumerate(states) if place not in chosen]
        if len(others) == 1 and len(chosen) > _MOST_LISTED:
            return f"{name} is not {others[0]}"
        return f"{name} is {either([states[place] for place in chosen])}"
    runs = np.split(np.array(chosen), np.flatnonzero(np.diff(chosen) > 1) + 1)
    parts = [_between(name, bands, bands.low_end(run[0]), bands.high_end(run[-1])) for run in runs]
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


def _between(name: str, bands: Bands, low: _End, high: _End) -> str:
    if low[0] == high[0]:
        return f"{name} = {written(low[0])}"
    is_lowest, is_highest = low == bands.low_end(0), high == bands.high_end(len(bands) - 1)
    # Where there are steps, "age > 50" says the same as "age >= 51", and is what people write.
    before, after = bands.lasts[bands.lasts < low[0]], bands.firsts[bands.firsts > high[0]]
    may_reword = not bands.has_ramps
    if is_highest and not is_lowest:
        if may_reword and low[1] and _roundness(before[-1]) > _roundness(low[0]):
            low = float(before[-1]), False
        return f"{name} >{'=' * low[1]} {written(low[0])}"
    if is_lowest and not is_highest:
        if may_reword and high[1] and _roundness(after[0]) > _roundness(high[0]):
            high = float(after[0]), False
        return f"{name} <{'=' * high[1]} {written(high[0])}"
    return f"{written(low[0])} <{'=' * low[1]} {name} <{'=' * high[1]} {written(high[0])}"


def _roundness(number: float) -> tuple[int, int]:
    """Doubling makes 25 rounder than 24, as people see it."""
    return last_place(number), last_place(2 * number)


def stretches(term: Term, bands: Bands) -> list[Stretch]:
    """The term as the fewest stretches that are each flat or straight."""
    parts: list[Stretch] = []
    for state, value in enumerate(term.values):
        low, high = bands.low_end(state), bands.high_end(state)
        if bands.ramps[state]:
            start, before = float(bands.lasts[state - 1]), term.values[state - 1]
            parts.append(Stretch((start, False), low, before, (value - before) / (low[0] - start)))
        parts.append(Stretch((low[0], low[1] and not bands.ramps[state]), high, value))

    found = parts[:1]
    for part in parts[1:]:
        last = found[-1]
        # A band that is a single number, or a sliver beside a jump, takes its neighbour's slope.
        if last.width <= bands.sliver and part.slope:
            last = replace(last, value=part.at(last.low[0]), slope=part.slope)
        is_parallel = part.width <= bands.sliver or math.isclose(
            last.slope, part.slope, rel_tol=1e-8
        )
        leeway = abs(last.slope) * bands.sliver + 1e-12 * abs(part.value)
        if is_parallel and abs(last.at(part.low[0]) - part.value) <= leeway:
            found[-1] = replace(last, high=part.high)
        else:
            found.append(part)
    return found


def distribution(row: Floats, states: Sequence[State]) -> str:
    """The state that is certain, or else each possible one with its chance."""
    if np.count_nonzero(row) == 1:
        return str(states[int(np.argmax(row))])
    return ", ".join(f"{state} ({p:.3g})" for state, p in zip(states, row, strict=True) if p)


def either(choices: Sequence[object]) -> str:
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def _number(value: float) -> str:
    """A number's text, to ten digits. It has seven if the rest is a threshold's imprecision."""
    short = float(f"{value:.7g}")
    return f"{(short if math.isclose(short, value, rel_tol=3e-9) else value) + 0.0:.10g}"


def _table(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max(len(left) for left, _ in rows)
    return (f"{_INDENT}{left:<{width}}   {right}" for left, right in rows)
