"""Reading a table of a few inputs as points for each, plus a bonus where some conditions all hold.

Take a cell that meets none of the conditions, and subtract what each input does on its own from
there. What is left of such a table is one number on a box of cells, and 0 everywhere else.
"""

import math
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import reduce

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import LONGEST_TABLE
from hiddenwood.causal.exact.accuracy import EXACT
from hiddenwood.causal.exact.formulas.normal_form import normal_form
from hiddenwood.causal.formula import Cases, Number, Product, Sum, Term, inputs_of, table_of


def with_bonuses(number: Number, n_states: Sequence[int], with_ramps: Set[int]) -> Number:
    """The same number, in which each such table of a sum has become its points and its bonus.

    The inputs `with_ramps` take values between their states, so no condition can name those.
    """
    if isinstance(number, Term):
        return number
    constant, parts = (number.constant, number.parts) if isinstance(number, Sum) else (0, [number])
    kept: list[Number] = []
    for part in parts:
        if with_ramps.isdisjoint(inputs_of(part)) and (found := _as_bonus(part, n_states)):
            constant += found.constant
            kept += found.parts
        elif isinstance(part, Term | Cases):
            kept.append(part)
        else:
            kept.append(
                replace(
                    part, parts=tuple(with_bonuses(p, n_states, with_ramps) for p in part.parts)
                )
            )
    return kept[0] if len(kept) == 1 and not constant else Sum(constant, tuple(kept))


def _as_bonus(number: Number, n_states: Sequence[int]) -> Sum | None:
    inputs = inputs_of(number)
    if len(inputs) < 2 or math.prod(n_states[node] for node in inputs) > LONGEST_TABLE:
        return None
    table = table_of(number, n_states)
    size = float(np.abs(table).max())
    # Two factors of two values each always have this form. It suits only points, and not rates.
    is_points = np.allclose(table - table.flat[0], np.round(table - table.flat[0]), 0, 1e-9)
    if isinstance(number, Product) and not is_points:
        return None
    readings = (_from_cell(table, cell, inputs, size) for cell in np.ndindex(table.shape))
    # Where several readings fit, people would write that with fewest terms and the rarest bonus.
    found = min(filter(None, readings), key=lambda pair: pair[0], default=None)
    return None if found is None else found[1]


def _from_cell(
    table: Floats, cell: tuple[int, ...], inputs: list[int], size: float
) -> tuple[tuple[int, int, float], Sum] | None:
    """The reading from a cell that meets no condition, if there is one, after its rank."""
    axes, centre = range(table.ndim), float(table[cell])
    effects = [np.moveaxis(table, n, -1)[cell[:n] + cell[n + 1 :]] - centre for n in axes]
    rest = table - centre - reduce(np.add.outer, effects)
    in_box = np.abs(rest) > 100 * EXACT * size
    flags = [
        np.moveaxis(in_box, axis, 0).reshape(table.shape[axis], -1).any(axis=1) for axis in axes
    ]
    is_box = in_box.sum() == math.prod(each.sum() for each in flags)
    if not in_box.any() or not is_box or np.ptp(rest[in_box]) > 100 * EXACT * size:
        return None
    terms = (Term(node, tuple(each.tolist())) for node, each in zip(inputs, effects, strict=True))
    points = normal_form(Sum(centre, tuple(terms)), EXACT, size, 2 * EXACT * size)
    points = points if isinstance(points, Sum) else Sum(0, (points,))
    switches = (
        Term(node, tuple(map(float, each))) for node, each in zip(inputs, flags, strict=True)
    )
    bonus = Product(float(f"{rest[in_box].mean():.10g}"), tuple(switches))
    return (len(points.parts), int(in_box.sum()), -bonus.constant), replace(
        points, parts=(*points.parts, bonus)
    )
