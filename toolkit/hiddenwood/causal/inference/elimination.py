"""Variable elimination for a batch of settings, planned once as a list of pairwise products.

The *free* nodes are summed out. Every other node has a known message, and is taken as independent.
A *factor* is an array (..., one axis for each free node in its scope, rows). `Plan.run` multiplies
the factors as arrays, and `compiled_counts` runs the same plan in compiled code.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_letters
from typing import Any

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.inference.messages import TableGradient, joint
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class TableFactor:
    """How a free gate's table becomes a factor."""

    node: int
    fixed: list[int]  # Its parents that are not free pick, or weight, a part of the table.
    order: Ints  # This sorts the flat table so that the fixed parents change slowest.


@dataclass(frozen=True)
class Product:
    """Two factors multiplied, with the nodes summed out that no other factor has."""

    factors: tuple[int, int]
    axes: tuple[str, str, str]  # for einsum: of the two factors, and of the result


class Plan:
    """The factors are those of the `tables`, then of the `observed` nodes, then the `products`.

    The observed nodes are the free inputs and the measured hidden nodes, whose messages are factors
    as they stand. The last factor is the target's message.
    """

    def __init__(self, wiring: Wiring, free: Collection[int], measured: Sequence[int]) -> None:
        self._wiring = wiring
        self.tables: list[TableFactor] = []
        self.scopes: list[tuple[int, ...]] = []
        for node in sorted(node for node in free if node in wiring.gates):
            axes = [*wiring.parents[node], node]
            fixed = [axis for axis in axes if axis not in free]
            scope = tuple(axis for axis in axes if axis in free)
            sizes = [wiring.n_states[axis] for axis in axes]
            places = np.arange(math.prod(sizes)).reshape(sizes)
            order = places.transpose([*map(axes.index, (*fixed, *scope))]).ravel()
            self.tables.append(TableFactor(node, fixed, order))
            self.scopes.append(scope)
        self.observed = [*sorted(node for node in free if node < wiring.n_inputs), *measured]
        self.scopes += [(node,) for node in self.observed]
        self.products = list(self._planned_products())
        self.shapes = [[wiring.n_states[node] for node in scope] for scope in self.scopes]
        self.entries = sum(map(math.prod, self.shapes))  # in all factors, for one setting

    def run(
        self, gate_tables: Sequence[Any], known: Sequence[Any], einsum: Callable[..., Any]
    ) -> tuple[list[Any], list[Any]]:
        """For each table, the joint message of its fixed parents; and all the factors.

        `known` has the messages by node, each a distribution (..., states, rows). `einsum` is that
        of NumPy or of torch, to suit the arrays.
        """
        given, factors = [], []
        ones = known[0][..., :1, :] * 0 + 1  # Written so, it suits arrays and tensors alike.
        for each, shape in zip(self.tables, self.shapes, strict=False):
            given.append(joint([known[parent] for parent in each.fixed] or [ones]))
            table = gate_tables[each.node - self._wiring.n_inputs]
            leading = table.shape[:-2]
            flat = table.reshape(*leading, -1)[..., each.order]
            factor = flat.reshape(*leading, -1, math.prod(shape)).mT @ given[-1]
            factors.append(factor.reshape(*factor.shape[:-2], *shape, factor.shape[-1]))
        factors += [known[node] for node in self.observed]
        for product in self.products:
            pair = (factors[place] for place in product.factors)
            factors.append(einsum("{},{}->{}".format(*product.axes), *pair))
        return given, factors

    def gradients(
        self, given: Sequence[Floats], factors: Sequence[Floats], weights: Floats
    ) -> Iterator[TableGradient]:
        """Backpropagation through `run`, of ``sum(weights * target)``."""
        wiring, gradients = self._wiring, {len(factors) - 1: weights}
        for place, product in zip(range(len(factors))[::-1], self.products[::-1], strict=False):
            (first, second), (a, b, result) = product.factors, product.axes
            gradient = gradients.pop(place)
            gradients[first] = np.einsum(f"{result},{b}->{a}", gradient, factors[second])
            gradients[second] = np.einsum(f"{result},{a}->{b}", gradient, factors[first])
        for place, table in enumerate(self.tables):
            gradient, shape = gradients.pop(place), self.shapes[place]
            leading, n_rows = gradient.shape[: -1 - len(shape)], gradient.shape[-1]
            flat = gradient.reshape(*leading, math.prod(shape), n_rows)
            size = wiring.table_shapes[table.node - wiring.n_inputs]
            yield TableGradient(table.node, given[place], flat, size, np.argsort(table.order))

    def _planned_products(self) -> Iterator[Product]:
        """For each node in the order of elimination, multiply its factors, the smallest first.

        The scope of each product is added to `scopes`.
        """
        scopes, target = self.scopes, self._wiring.target
        sizes: dict[Any, int] = dict(enumerate(self._wiring.n_states))
        order = [step.scope[-1] for step in contraction.plan(scopes, sizes, (target,)).steps]
        unused = set(range(len(scopes)))
        for node in (*order, None):  # At the end, all factors that are left are multiplied.
            holders = [place for place in unused if node is None or node in scopes[place]]
            holders.sort(key=lambda place: (-len(scopes[place]), place))
            while len(holders) > 1:
                pair = holders.pop(), holders.pop()
                unused -= set(pair)
                both = list(dict.fromkeys([*scopes[pair[0]], *scopes[pair[1]]]))
                needed = {target}.union(*(scopes[place] for place in unused))
                unused.add(len(scopes))
                holders.append(len(scopes))
                scopes.append(tuple(each for each in both if each in needed))
                # In einsum's notation, each node gets a letter, and Z is the axis of the rows.
                a, b, result = (
                    "..." + "".join(ascii_letters[both.index(each)] for each in scopes[place]) + "Z"
                    for place in (*pair, -1)
                )
                yield Product(pair, (a, b, result))


@lru_cache(maxsize=16)
def elimination_plan(wiring: Wiring, free: frozenset[int], measured: Sequence[int] = ()) -> Plan:
    return Plan(wiring, free, measured)
