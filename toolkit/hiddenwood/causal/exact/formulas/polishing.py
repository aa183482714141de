"""Fitting a formula's numbers to all answers, where those are rounded or imprecise.

Each number was read from a few answers, and so has their errors. Least squares, by the method of
Gauss and Newton, averages them out. A term is then given rounder numbers, if those
fit as well, since a rate of 0.9 is likelier than one of 0.8999973.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats, split_by
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.exact.accuracy import EXACT
from hiddenwood.causal.exact.formulas.normal_form import normal_form
from hiddenwood.causal.formula import Number, Sum, Term, terms_of

_STEPS = 2  # The start is so near the optimum that each step doubles the right digits.
_MOST_DECIMALS = 6  # A rate of three decimals has up to six once it is taxed.
_LEEWAY = 1.1  # Rounder numbers may raise the root mean square error by this factor.


def polished(
    number: Number,
    bands: Sequence[Bands],
    messages: Sequence[Floats],
    answers: Floats,
    tolerance: float,
    idle: float,
) -> Number:
    """The formula with numbers that fit these answers. The last two are as for `normal_form`."""
    # A sum's constant is fitted as a term of a further input, which has only one state.
    extra, size = len(messages), np.abs(answers).max()
    messages = [*messages, np.ones((1, len(answers)))]
    bands = [*bands, Bands.of_each(np.zeros(1))]

    def error(formula: Number) -> float:
        return float(np.linalg.norm(formula(messages) - answers))

    number = _constants_as_terms(number, extra)
    number = _fitted(number, [np.eye(len(t.values)) for t in terms_of(number)], messages, answers)
    number = _constants_as_terms(normal_form(number, tolerance, size, idle), extra)
    # The fit follows some of the rounding, and so may be nearer to the answers than the truth is.
    of_truth = min(tolerance * size, 4 * idle) * np.sqrt(len(answers) / 12)
    allowed = _LEEWAY * max(error(number), of_truth)
    inputs = [term.input for term in terms_of(number)]
    free = [_basis(bands[node]) for node in inputs]
    for place in sorted(range(len(inputs)), key=lambda place: (inputs[place] == extra, -place)):
        basis, ramps = _basis(bands[inputs[place]]), bands[inputs[place]].ramps
        for chosen in filter(np.any, [ramps, ~ramps]):  # The slopes come first.
            term = terms_of(number)[place]
            own = np.linalg.solve(basis, term.values)
            others = [*free[:place], free[place] * ~chosen, *free[place + 1 :]]
            for decimals in range(_MOST_DECIMALS + 1):
                rounded = _with_values(
                    number, term, basis @ np.where(chosen, own.round(decimals), own)
                )
                if error(rounded := _fitted(rounded, others, messages, answers)) <= allowed:
                    number, free = rounded, others
                    break
    return normal_form(number, EXACT, size, idle)


def _basis(bands: Bands) -> Floats:
    """The matrix that gives a term's values from its slope on each ramp, and its other values."""
    runs = np.cumsum(~bands.ramps)
    lengths = np.where(bands.ramps, bands.firsts - np.roll(bands.lasts, 1), 1)
    return np.asarray(np.tril(runs[:, None] == runs) * lengths)


def _fitted(
    number: Number, free: list[Floats], messages: Sequence[Floats], answers: Floats
) -> Number:
    """The formula that fits the answers best, if each term may move along its `free` columns."""
    free = [each[:, each.any(axis=0)] for each in free]
    free = [each / each.max(axis=0) for each in free]  # So no input's unit sways the solver.
    for _ in range(_STEPS if free else 0):
        terms, now = terms_of(number), number(messages)
        # A formula is linear in each term, so a step of 1 gives the exact slope.
        raised = (_with_values(number, t, np.add(t.values, 1))(messages) for t in terms)
        triples = zip(terms, free, raised, strict=True)
        slopes = [moves.T @ messages[t.input] * (each - now) for t, moves, each in triples]
        changes = np.linalg.lstsq(np.vstack(slopes).T, answers - now, rcond=1e-9)[0]
        by_term = split_by(changes, [*map(len, slopes)])
        for term, moves, change in zip(terms, free, by_term, strict=True):
            number = _with_values(number, term, term.values + moves @ change)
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
