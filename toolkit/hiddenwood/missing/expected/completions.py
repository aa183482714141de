"""A forest's margins on 64 completions of a row at once, one bit of a word for each."""

from functools import lru_cache
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, LEFT, Forest
from hiddenwood.missing.expected.sides import Coupling

DRAWS = 64


@lru_cache(maxsize=64)
def fixed_uniforms(n_uniforms: int, batch: int) -> Floats:
    """A Latin hypercube, (n_uniforms, 1, DRAWS). Later batches fall between the earlier ones.

    Every row gets the same, so its prediction depends neither on the call nor on the other rows.
    """
    stream = np.random.RandomState(batch)  # the legacy generator: its stream is frozen for good
    offset = int(f"{batch + 1:016b}"[::-1], 2) / 2**16
    strata = stream.random_sample((n_uniforms, 1, DRAWS)).argsort(axis=2)
    uniforms: Floats = (strata + offset) / DRAWS
    return uniforms


def completed_margins(forest: Forest, coupling: Coupling, cells: Ints, drawn: Ints) -> Floats:
    """Margins (rows, margins, DRAWS), from cells (rows, columns) and a density's draws."""
    margins = np.empty((len(cells), len(forest.base), DRAWS))
    margins[:] = forest.base[:, None]
    _walk(
        forest.nodes,
        forest.roots[:-1],
        forest.output,
        forest.values,
        len(forest.levels),
        forest.edges.starts + np.arange(len(forest.edges) + 1),
        (coupling.variable, coupling.cells.flat, coupling.cells.starts),
        np.ascontiguousarray(cells),
        drawn,
        margins,
    )
    return margins


@compiled
def _walk(
    nodes: tuple[Ints, Ints, Ints, Ints, Ints, Ints],
    roots: Ints,
    output: Ints,
    values: Floats,
    depth: int,
    cell_starts: Ints,
    coupling: tuple[Ints, Ints, Ints],
    cells: Ints,
    drawn: Ints,
    margins: Floats,
) -> None:
    u: Any = np.uint64
    column, cut, left, right, gap_goes, members = nodes
    variable, cell_of_value, value_starts = coupling
    up_to = np.empty(cell_starts[-1], np.uint64)  # the draws in each cell or a lower one
    stack = np.empty((depth + 2, 2), np.uint64)
    bits = u(1) << np.arange(DRAWS).astype(np.uint64)
    everyone = ~u(0)
    firsts, common = np.empty(values.shape[1]), np.zeros(margins.shape[1])

    for row in range(len(cells)):
        for on in range(cells.shape[1]):
            if cells[row, on] < 0:
                own = up_to[cell_starts[on] : cell_starts[on + 1]]
                own[:] = 0
                for draw in range(DRAWS):
                    value = drawn[variable[on], row, draw]
                    own[cell_of_value[value_starts[on] + value]] |= bits[draw]
                for cell in range(1, len(own)):
                    own[cell] |= own[cell - 1]

        for tree in range(len(roots)):
            node, draws, top, is_first = u(roots[tree]), everyone, u(0), True
            while True:
                while column[node] != LEAF:
                    on, limit = u(column[node]), cut[node]
                    cell = cells[row, on]
                    if cell >= 0:
                        goes_left = cell <= limit if limit >= 0 else members[cell - 1 - limit] != 0
                        node = u(left[node] if goes_left else right[node])
                        continue
                    if gap_goes[node] != BOTH_WAYS:
                        lefts = everyone if gap_goes[node] == LEFT else u(0)
                    elif limit >= 0:
                        lefts = up_to[u(cell_starts[on] + limit)]
                    else:
                        lefts = lower = u(0)
                        for each in range(cell_starts[on + u(1)] - cell_starts[on]):
                            here = up_to[cell_starts[on] + each]
                            lefts |= (here ^ lower) * u(members[each - 1 - limit])
                            lower = here
                    lefts &= draws
                    stack[top, 0], stack[top, 1] = right[node], draws ^ lefts
                    top += u((lefts != 0) & (lefts != draws))
                    node = u(left[node] if lefts else right[node])
                    draws = lefts if lefts else draws
                for j in range(u(values.shape[1])):
                    value, out = values[u(left[node]), j], u(output[tree]) + j
                    if is_first:  # all draws get this leaf; later leaves add their difference
                        firsts[j] = value
                        common[out] += value
                        continue
                    value -= firsts[j]
                    for draw in range(u(DRAWS)):
                        margins[row, out, draw] += value if draws & bits[draw] else 0.0
                is_first = False
                if not top:
                    break
                top -= u(1)
                node, draws = stack[top, 0], stack[top, 1]
        for out in range(len(common)):
            margins[row, out] += common[out]
            common[out] = 0
