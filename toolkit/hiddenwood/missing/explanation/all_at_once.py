"""A row's expected margins under every way to hide its columns, from one walk of each tree.

Let b be 1 if a split's column is hidden, and t a component's chance of the child that the row does
not take. Then the split is worth ``own + b·t·(other - own)``, so the forest is a polynomial in the
b's. The walk collects its terms, and a set of hidden columns is worth those of all its subsets.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.forest import Forest, Nodes

# Past these, as in unpruned forests or with many classes, it saves little and takes much memory.
_MOST_CHANCES, _MOST_OUTPUTS = 2**24, 2


@dataclass(frozen=True)
class AllAtOnce:
    forest: Forest
    mixture: BinnedMixture
    chances_of_left: Floats  # (nodes, components)

    @classmethod
    def of(cls, expectation: object) -> "AllAtOnce | None":
        """None where the predictions are better made one by one."""
        if not (isinstance(expectation, Expectation) and expectation.is_exact):
            return None
        forest, mixture = expectation.forest, expectation.density
        if not isinstance(mixture, BinnedMixture):
            return None
        n_chances = len(forest.column) * len(mixture.weights)
        if n_chances > _MOST_CHANCES or len(forest.base) > _MOST_OUTPUTS:
            return None
        return cls(forest, mixture, expectation.chances_of_left())

    def margins(self, row: Rows, bits: Ints, variable: Ints) -> Floats:
        """(sets, margins). `bits` has each variable's bit in a set's number; 0 for a gap."""
        forest, n_sets = self.forest, int(bits.sum()) + 1
        terms = np.zeros((n_sets, len(forest.base), len(self.mixture.weights)))
        _collect(
            forest.packed,
            forest.members,
            forest.roots[:-1],
            forest.values,
            len(forest.levels),
            self.chances_of_left,
            row.cells[0],
            bits[variable],
            terms,
        )
        _sum_over_subsets(terms.reshape(n_sets, -1))
        hidden = np.where(np.arange(n_sets)[:, None] & bits, np.int32(GAP), row.bins)
        posterior = self.mixture.posterior(hidden)[0]
        return np.asarray(forest.base + np.einsum("sok,sk->so", terms, posterior))


@compiled
def _collect(
    nodes: Nodes,
    members: Ints,
    roots: Ints,
    values: Floats,
    depth: int,
    chances_of_left: Floats,
    cells: Ints,
    bits: Ints,
    terms: Floats,
) -> None:
    u: Any = np.uint64
    n_components = u(terms.shape[2])
    stack = np.empty((2 * depth + 1, 2), np.int64)  # a node, and the set that is hidden on its way
    weights = np.empty((len(stack), terms.shape[2]))

    for tree in range(len(roots)):
        stack[0, 0], stack[0, 1], weights[0], size = roots[tree], 0, 1.0, 1
        while size:
            top = u(size - 1)
            at, hidden = u(stack[top, 0]), stack[top, 1]
            node = nodes[at]
            if node.is_leaf:
                for j in range(u(values.shape[1])):
                    value, out = values[node.value, j], node.output + j
                    for k in range(n_components):
                        terms[u(hidden), out, k] += value * weights[top, k]
                size -= 1
                continue
            bit, cell, limit = bits[node.column], cells[node.column], node.cut
            left, right = node.children[0], node.children[1]
            second, third = top + u(1), top + u(2)
            if hidden & bit == bit:  # hidden already, or a gap
                for k in range(n_components):
                    weights[second, k] = weights[top, k] * chances_of_left[at, k]
                for k in range(n_components):
                    weights[top, k] -= weights[second, k]
                stack[top, 0], stack[second, 0], stack[second, 1] = right, left, hidden
                size += 1
                continue
            goes_left = cell <= limit if limit >= 0 else members[cell - 1 - limit] != 0
            own, other = (left, right) if goes_left else (right, left)
            start, slope = (1.0, -1.0) if goes_left else (0.0, 1.0)
            for k in range(n_components):
                weights[second, k] = weights[top, k] * (start + slope * chances_of_left[at, k])
            for k in range(n_components):
                weights[third, k] = -weights[second, k]
            stack[top, 0], stack[second, 0], stack[third, 0] = own, other, own
            stack[second, 1] = stack[third, 1] = hidden | bit
            size += 2


def _sum_over_subsets(terms: Floats) -> None:
    """In place, a player at a time."""
    for player in range(len(terms).bit_length() - 1):
        halves = terms.reshape(-1, 2, 2**player * terms.shape[1])
        halves[:, 1] += halves[:, 0]
