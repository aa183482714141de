"""The two passes that all fits build on: from the inputs to the target, and the gradients back.

A *message* is a node's distribution at each setting, (..., states, rows). Leading axes, shared
with the tables, hold a batch of models. The forward passes take torch tensors too. In a tree,
messages are independent. Where hidden causes are shared they are not, and are eliminated in turn.

The inputs' messages may be followed by one for each hidden node: its *evidence*, which is 0 for the
states that a measurement rules out. The target's message is then joint with the measurements.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_letters
from typing import Any, TypeVar

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.model.wiring import Wiring

Tensor = TypeVar("Tensor", bound=Any)
_LONG_TABLE = 1024  # rows


def joint(messages: Sequence[Tensor]) -> Tensor:
    """The distribution of independent parents over their table rows: (..., table rows, rows)."""
    product = messages[0]
    for message in messages[1:]:
        outer = product[..., :, None, :] * message[..., None, :, :]
        *leading, before, added, rows = outer.shape
        product = outer.reshape(*leading, before * added, rows)
    return product


def forward(
    wiring: Wiring,
    gate_tables: Sequence[Any],
    inputs: Sequence[Any],
    settings: Ints | None = None,
) -> list[Any]:
    """Every node's message, from the inputs'. Exact if no uncertain node has two children.

    If the inputs' messages spell `settings` without gaps, those make long tables quicker.
    """
    messages = list(inputs[: wiring.n_inputs])
    for node, table in zip(wiring.gates, gate_tables, strict=True):
        if settings is not None and len(table) >= _LONG_TABLE:
            message = _looked_up(wiring, node, table, settings, messages)
        else:
            message = table.mT @ joint([messages[parent] for parent in wiring.parents[node]])
        messages.append(message * inputs[node] if node < len(inputs) else message)
    return messages


def _looked_up(
    wiring: Wiring, node: int, table: Floats, settings: Ints, messages: Sequence[Floats]
) -> Floats:
    """A long table is indexed by its inputs, and summed only over its hidden parents."""
    weights, rows = [np.ones((1, len(settings)))], np.zeros((1, len(settings)), np.intp)
    for parent, count in zip(wiring.parents[node], wiring.parent_states(node), strict=True):
        if parent < wiring.n_inputs:
            rows = rows * count + settings[:, parent]
        else:
            rows = np.concatenate(rows[:, None] * count + np.arange(count)[:, None])
            weights.append(messages[parent])
    return np.asarray(np.einsum("hr,hrs->sr", joint(weights), table[rows]))


@dataclass(frozen=True)
class Slope:
    """Each row's gradient in one gate's table: the outer product of two factors."""

    node: int
    given: Floats  # (..., a, rows)
    rest: Floats  # (..., b, rows)
    shape: tuple[int, int]  # of the table
    order: Any = None  # where the table's entries stand in the flat product, if not in turn

    def summed(self) -> Floats:
        """Over the rows: (..., table rows, states)."""
        product = self.given @ self.rest.mT
        flat = product.reshape(*product.shape[:-2], -1)
        return (flat if self.order is None else flat[..., self.order]).reshape(
            *flat.shape[:-1], *self.shape
        )

    def by_row(self) -> Floats:
        """(..., table rows, states, rows)"""
        flat = joint([self.given, self.rest])
        flat = flat if self.order is None else flat[..., self.order, :]
        return flat.reshape(*flat.shape[:-2], *self.shape, flat.shape[-1])


class Pass:
    """The target's message, and on demand the gradients of a weighted sum of it."""

    def __init__(
        self,
        wiring: Wiring,
        gate_tables: Sequence[Any],
        inputs: Sequence[Any],
        einsum: Callable[..., Any] = np.einsum,
    ) -> None:
        self._wiring, self._tables, self._inputs = wiring, gate_tables, inputs
        self._plan = None
        if soft := _spoilers(wiring, inputs):
            self._plan = elimination(wiring, frozenset([*wiring.gates, *soft]))
            evidence = dict(zip(wiring.hidden, inputs[wiring.n_inputs :], strict=False))
            self._given, self._factors = self._plan.run(gate_tables, inputs, einsum, evidence)
        else:
            self._factors = forward(wiring, gate_tables, inputs)
        self.target = self._factors[-1]

    def slopes(self, seed: Floats) -> Iterator[Slope]:
        """Of ``sum(seed * target)``."""
        if self._plan is None:
            return _backward(self._wiring, self._tables, self._inputs, self._factors, seed)
        return self._plan.slopes(self._given, self._inputs, self._factors, seed)


def _spoilers(wiring: Wiring, inputs: Sequence[Any]) -> list[int]:
    """The shared nodes that may be uncertain: the hidden ones, and inputs with gaps."""
    return [n for n in wiring.shared if n >= wiring.n_inputs or not is_certain(inputs[n])]


def is_certain(message: Any) -> bool:
    return bool(((message == 0) | (message == 1)).all())


def _backward(
    wiring: Wiring,
    gate_tables: Sequence[Floats],
    inputs: Sequence[Floats],
    messages: Sequence[Floats],
    seed: Floats,
) -> Iterator[Slope]:
    gradients = {wiring.target: seed}
    for node in reversed(wiring.gates):
        gradient, table = gradients.pop(node), gate_tables[node - wiring.n_inputs]
        gradient = gradient * inputs[node] if node < len(inputs) else gradient
        incoming = [messages[parent] for parent in wiring.parents[node]]
        yield Slope(node, joint(incoming), gradient, table.shape[-2:])
        if max(wiring.parents[node]) < wiring.n_inputs:
            continue
        by_row = table @ gradient
        for place, parent in enumerate(wiring.parents[node]):
            if parent >= wiring.n_inputs:
                gradients[parent] = _towards(by_row, incoming, place)


def _towards(by_row: Floats, incoming: Sequence[Floats], place: int) -> Floats:
    """Sum a gradient over table rows down to one parent, weighted by the other parents."""
    *leading, size, rows = by_row.shape
    if place > 0:
        before = joint(incoming[:place])
        size //= before.shape[-2]
        by_row = by_row.reshape(*leading, before.shape[-2], size, rows)
        by_row = np.einsum("...bsr,...br->...sr", by_row, before)
    if place < len(incoming) - 1:
        after = joint(incoming[place + 1 :])
        by_row = by_row.reshape(*leading, size // after.shape[-2], after.shape[-2], rows)
        by_row = np.einsum("...sar,...ar->...sr", by_row, after)
    return by_row


@dataclass(frozen=True)
class _Product:
    """Two factors multiplied, with the nodes summed out that no other factor has."""

    factors: tuple[int, int]
    axes: tuple[str, str, str]  # of the two and of the result, for einsum


class Elimination:
    """Sums the `free` nodes out. Each other node's message is known, and is taken as independent.

    A factor is (..., the states of each free node that it has, rows).
    """

    def __init__(self, wiring: Wiring, free: Collection[int]) -> None:
        self._wiring, self._free = wiring, sorted(free)
        self._fixed = {n: [p for p in wiring.parents[n] if p not in free] for n in self._free}
        scopes = [(*(p for p in wiring.parents[n] if p in free), n) for n in self._free]
        self._shapes = [[wiring.n_states[each] for each in scope] for scope in scopes]
        self._orders = []  # of each table's entries, with the parents that are not free first
        for node, scope in zip(self._free, scopes, strict=True):
            axes = [*wiring.parents[node], node]
            places = np.arange(wiring.n_rows(node) * wiring.n_states[node])
            places = places.reshape([wiring.n_states[each] for each in axes])
            self._orders.append(
                places.transpose([axes.index(e) for e in (*self._fixed[node], *scope)]).ravel()
            )
        self._products = in_pairs(scopes, wiring)
        # How many numbers a row the factors hold.
        self.entries = sum(math.prod(wiring.n_states[each] for each in scope) for scope in scopes)

    def run(
        self,
        gate_tables: Sequence[Any],
        known: Sequence[Any],
        einsum: Callable[..., Any],
        evidence: Mapping[int, Any] | None = None,
    ) -> tuple[list[Any], list[Any]]:
        """For each free node, the joint message of its other parents; and all the factors."""
        given, factors = [], []
        everywhere = known[0][..., :1, :] * 0 + 1
        for node, shape, order in zip(self._free, self._shapes, self._orders, strict=True):
            given.append(joint([known[parent] for parent in self._fixed[node]] or [everywhere]))
            if node < self._wiring.n_inputs:
                factors.append(known[node])
                continue
            table = gate_tables[node - self._wiring.n_inputs]
            leading = table.shape[:-2]
            table = table.reshape(*leading, -1)[..., order].reshape(*leading, -1, math.prod(shape))
            factor = table.mT @ given[-1]
            factor = factor.reshape(*factor.shape[:-2], *shape, factor.shape[-1])
            factors.append(factor * evidence[node] if evidence and node in evidence else factor)
        for each in self._products:
            pair = (factors[place] for place in each.factors)
            factors.append(einsum("{},{}->{}".format(*each.axes), *pair))
        return given, factors

    def slopes(
        self,
        given: Sequence[Floats],
        inputs: Sequence[Floats],
        factors: Sequence[Floats],
        seed: Floats,
    ) -> Iterator[Slope]:
        wiring, gradients = self._wiring, {len(factors) - 1: seed}
        for place, each in reversed(list(enumerate(self._products, len(self._free)))):
            (first, second), (a, b, result) = each.factors, each.axes
            gradient = gradients.pop(place)
            gradients[first] = np.einsum(f"{result},{b}->{a}", gradient, factors[second])
            gradients[second] = np.einsum(f"{result},{a}->{b}", gradient, factors[first])
        for place, (node, shape) in enumerate(zip(self._free, self._shapes, strict=True)):
            if node >= wiring.n_inputs:
                gradient = gradients.pop(place)
                gradient = gradient * inputs[node] if node < len(inputs) else gradient
                leading, n_rows = gradient.shape[: -1 - len(shape)], gradient.shape[-1]
                rest = gradient.reshape(*leading, math.prod(shape), n_rows)
                size = wiring.n_rows(node), wiring.n_states[node]
                yield Slope(node, given[place], rest, size, np.argsort(self._orders[place]))


@lru_cache(maxsize=16)
def elimination(wiring: Wiring, free: frozenset[int]) -> Elimination:
    return Elimination(wiring, free)


def in_pairs(scopes: list[tuple[int, ...]], wiring: Wiring) -> list[_Product]:
    """Products in a good order, down to one factor over the target. Their scopes are appended."""
    sizes: dict[Any, int] = dict(enumerate(wiring.n_states))
    steps = contraction.plan(scopes, sizes, keep=(wiring.target,)).steps
    live, products = set(range(len(scopes))), []
    for node in (*(step.scope[-1] for step in steps), None):
        holders = [place for place in live if node is None or node in scopes[place]]
        holders.sort(key=lambda place: (-len(scopes[place]), place))
        while len(holders) > 1:
            pair = holders.pop(), holders.pop()
            live -= set(pair)
            both = list(dict.fromkeys([*scopes[pair[0]], *scopes[pair[1]]]))
            needed = {wiring.target}.union(*(scopes[place] for place in live))
            live.add(len(scopes))
            holders.append(len(scopes))
            scopes.append(tuple(each for each in both if each in needed))
            a, b, result = (
                "..." + "".join(ascii_letters[both.index(each)] for each in scopes[place]) + "Z"
                for place in (*pair, -1)
            )
            products.append(_Product(pair, (a, b, result)))
    return products
