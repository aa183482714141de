"""Boolean functions as Open-PSA formulas. A formula is its lines of XML."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, batches
from hiddenwood.chains import Counting
from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.wide import MAX_PARENTS

MAX_TERMS = 4096  # Each term becomes a node when the file is read again.

Formula: TypeAlias = list[str]
_Term: TypeAlias = tuple[tuple[int, bool], ...]  # the places of parents, and which are negated


def enclosed(tag: str, contents: Sequence[Formula], attributes: str = "") -> Formula:
    lines = (f"  {line}" for each in contents for line in each)
    return [f"<{tag}{attributes}>", *lines, f"</{tag}>"]


def constant(value: bool) -> Formula:
    return [f'<constant value="{"true" if value else "false"}"/>']


def negation(formula: Formula, negated: bool = True) -> Formula:
    return enclosed("not", [formula]) if negated else formula


def all_of(factors: Sequence[Formula]) -> Formula:
    return enclosed("and", factors) if len(factors) > 1 else next(iter(factors), constant(True))


def any_of(terms: Sequence[Formula]) -> Formula:
    if len(terms) > MAX_PARENTS:  # A wider OR could not be read back.
        terms = [any_of(terms[part]) for part in batches(len(terms), MAX_PARENTS)]
    return enclosed("or", terms) if len(terms) > 1 else next(iter(terms), constant(False))


def counting_formula(gate: Counting, parents: Sequence[Formula]) -> Formula:
    """The plainest connective for a gate that depends only on how many parents are active.

    `gate.truth[count]` is its value at each count. A `negated` parent is active when it is false.
    """
    negated, truth, n_parents = gate.negated, gate.truth, len(parents)
    if all(negated):
        negated, truth = (False,) * n_parents, truth[::-1]
    arguments = [negation(*each) for each in zip(parents, negated, strict=True)]
    # `spans` are the ranges of counts at which the gate differs from its value at a count of 0.
    # The formula says that the count is in one of them, and is negated if that value is true.
    inverted = truth[0]
    spans = [
        (counts[0], counts[-1])
        for value, run in groupby(range(n_parents + 1), truth.__getitem__)
        if value != inverted and (counts := list(run))
    ]
    if not spans:  # The gate is constant, but must read back with the same parents.
        return enclosed("or" if inverted else "and", [*arguments, constant(inverted)])
    if n_parents == 1:
        return negation(arguments[0], inverted)
    if spans == [(1, n_parents)]:
        return enclosed("nor" if inverted else "or", arguments)
    if spans == [(n_parents, n_parents)]:
        return enclosed("nand" if inverted else "and", arguments)
    if spans == [(count, count) for count in range(1, n_parents + 1, 2)]:
        return negation(enclosed("xor", arguments), inverted)
    terms = [
        enclosed("atleast", arguments, f' min="{least}"')
        if most == n_parents
        else enclosed("cardinality", arguments, f' min="{least}" max="{most}"')
        for least, most in spans
    ]
    return negation(any_of(terms), inverted)


def normal_form(name: str, truth: Bools, parents: Sequence[Formula]) -> Formula:
    """An OR of ANDs with no term to spare, by Minato and Morreale's irredundant sum of products.

    `truth` has the gate's value in each row of its table. A set of rows is a Python integer with a
    bit for each row. The first parent changes slowest, so it is false in the low half of the bits.
    """

    def cover(must: int, may: int, place: int) -> tuple[list[_Term], int]:
        """Terms that are true in all rows of `must`, and only in rows of `may`; and their rows.

        The terms use the parents from `place` on.
        """
        n_rows = len(truth) >> place
        if not must:
            return [], 0
        if may == (1 << n_rows) - 1:
            return [()], may
        half = n_rows // 2
        must_off, may_off = must & (1 << half) - 1, may & (1 << half) - 1
        must_on, may_on = must >> half, may >> half
        # First come the terms that need this parent off, then on, and then those without it.
        off, rows_off = cover(must_off & ~may_on, may_off, place + 1)
        on, rows_on = cover(must_on & ~may_off, may_on, place + 1)
        rest, rows = cover(must_off & ~rows_off | must_on & ~rows_on, may_off & may_on, place + 1)
        terms = [((place, True), *t) for t in off] + [((place, False), *t) for t in on] + rest
        if len(terms) > MAX_TERMS:
            raise InputError(f"the formula of {name!r} passes the limit of {MAX_TERMS:,} terms.")
        low_half, high_half = rows_off | rows, rows_on | rows
        return terms, low_half | (high_half << half)

    rows = int.from_bytes(np.packbits(truth, bitorder="little").tobytes(), "little")
    terms = cover(rows, rows, 0)[0]
    return any_of([all_of([negation(parents[at], flag) for at, flag in term]) for term in terms])
