"""Fitting a formula's numbers to all answers, where those are rounded or imprecise.

Each number was read from a few answers, and so has their errors. Least squares, by the method of
Gauss and Newton, averages them out. A term is then given rounder numbers, if those
fit as well, since a rate of 0.9 is likelier than one of 0.8999973.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats, split_by
from hiddenwood.causal.exact.accuracy import EXACT
from hiddenwood.causal.exact.formulas.normal_form import normal_form
from hiddenwood.causal.formula import Number, Sum, Term, terms_of

_STEPS = 2  # The start is so near the optimum that each step doubles the right digits.
_LEEWAY = 1.1  # Rounder numbers may raise the root mean square error by this factor.


def polished(
    number: Number, messages: Sequence[Floats], answers: Floats, tolerance: float, idle: float
) -> Number:
    """The formula with numbers that fit these answers. The last two are as for `normal_form`."""
    # A sum's constant is fitted as a term of a further input, which has only one state.
    extra, size = len(messages), np.abs(answers).max()
    messages = [*messages, np.ones((1, len(answers)))]

    def error(formula: Number) -> float:
        return float(np.linalg.norm(formula(messages) - answers))

    number = _constants_as_terms(number, extra)
    number = _fitted(number, list(range(len(terms_of(number)))), messages, answers)
    number = _constants_as_terms(normal_form(number, tolerance, size, idle), extra)
    # The fit follows some of the rounding, and so may be nearer to the answers than the truth is.
    of_truth = min(tolerance * size, 4 * idle) * np.sqrt(len(answers) / 12)
    allowed = _LEEWAY * max(error(number), of_truth)
    free = list(range(len(terms_of(number))))
    is_constant = [term.input == extra for term in terms_of(number)]
    for place in sorted(free, key=lambda place: (is_constant[place], -place)):
        term, others = terms_of(number)[place], [each for each in free if each != place]
        for decimals in range(4):
            rounded = _with_values(number, term, np.round(term.values, decimals))
            if error(rounded := _fitted(rounded, others, messages, answers)) <= allowed:
                number, free = rounded, others
                break
    return normal_form(number, EXACT, size, idle)


def _fitted(number: Number, free: list[int], messages: Sequence[Floats], answers: Floats) -> Number:
    """The formula in which the terms at the `free` places fit the answers best."""
    for _ in range(_STEPS if free else 0):
        terms, now = [terms_of(number)[place] for place in free], number(messages)
        # A formula is linear in each term, so a step of 1 gives the exact slope.
        raised = (_with_values(number, t, np.add(t.values, 1))(messages) for t in terms)
        slopes = [messages[t.input] * (each - now) for t, each in zip(terms, raised, strict=True)]
        changes = np.linalg.lstsq(np.vstack(slopes).T, answers - now, rcond=1e-9)[0]
        by_term = split_by(changes, [*map(len, slopes)])
        for term, change in zip(terms, by_term, strict=True):
            number = _with_values(number, term, term.values + change)
    return number


def _constants_as_terms(number: Number, node: int) -> Number:
    if isinstance(number, Term):
        return number
    parts = tuple(_constants_as_terms(part, node) for part in number.parts)
    if isinstance(number, Sum):
        return Sum(0.0, (*parts, Term(node, (number.constant,))))
    return replace(number, parts=parts)


def _with_values(number: Number, term: Term, values: Floats) -> Number:
    if isinstance(number, Term):
        return Term(term.input, tuple(values.tolist())) if number is term else number
    return replace(number, parts=tuple(_with_values(part, term, values) for part in number.parts))
