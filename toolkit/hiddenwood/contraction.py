"""Exact inference on any discrete network, for a batch of rows: variable elimination.

The order of elimination is planned once. Each call then multiplies the network's tables with
per-row factors (evidence, or tables sliced at a setting) and sums the variables out.

A *factor* is an array (rows or 1, one axis for each variable). Its *scope* lists those variables.
The order comes from the min-weight heuristic. An order from opt_einsum's greedy path gives products
up to four times as large on published networks.
"""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError

MAX_FACTOR_ENTRIES = 2**27  # A product of this size takes 1 GiB for each row.

Scope = tuple[Hashable, ...]


@dataclass(frozen=True)
class Step:
    """Multiply some factors and sum out one variable. The result becomes the next factor."""

    factors: tuple[int, ...]
    scope: Scope  # of the product, with the eliminated variable last


@dataclass(frozen=True)
class Plan:
    """An elimination order. `scopes` covers the given factors, then each step's result."""

    scopes: tuple[Scope, ...]
    steps: tuple[Step, ...]
    remaining: tuple[int, ...]  # the factors that no step takes
    keep: Scope  # the variables that are not summed out
    largest: int  # entries a row in the largest product


def plan(scopes: Sequence[Scope], sizes: Mapping[Hashable, int], keep: Scope = ()) -> Plan:
    """Order the eliminations greedily, smallest product first."""
    all_scopes = list(scopes)
    holders: dict[Hashable, set[int]] = defaultdict(set)  # the unused factors of each variable
    for index, scope in enumerate(scopes):
        for variable in scope:
            holders[variable].add(index)
    variables = list(holders)
    position = {variable: index for index, variable in enumerate(variables)}

    def neighbours(variable: Hashable) -> list[Hashable]:
        others = {v for index in holders[variable] for v in all_scopes[index]} - {variable}
        return sorted(others, key=position.__getitem__)

    def entry(variable: Hashable) -> tuple[int, int]:
        """The size of the variable's product, and its position to break ties."""
        size = sizes[variable] * math.prod(sizes[v] for v in neighbours(variable))
        return size, position[variable]

    queue = sorted(entry(variable) for variable in variables if variable not in keep)
    steps: list[Step] = []
    largest = math.prod(sizes[variable] for variable in keep)
    while queue:
        size, place = heapq.heappop(queue)
        variable = variables[place]
        if variable not in holders or (size, place) != entry(variable):
            continue  # This entry is out of date, and a newer one was queued.
        if size > MAX_FACTOR_ENTRIES:
            raise InputError(
                "The network is too densely connected for exact inference: summing out "
                f"one node needs {size:,} entries (the limit is {MAX_FACTOR_ENTRIES:,})."
            )
        others, used = neighbours(variable), holders.pop(variable)
        largest = max(largest, size)
        steps.append(Step(tuple(sorted(used)), (*others, variable)))
        all_scopes.append(tuple(others))
        for other in others:
            holders[other] = (holders[other] - used) | {len(all_scopes) - 1}
        for other in others:
            if other not in keep:
                heapq.heappush(queue, entry(other))
    consumed = {index for step in steps for index in step.factors}
    remaining = tuple(index for index in range(len(all_scopes)) if index not in consumed)
    return Plan(tuple(all_scopes), tuple(steps), remaining, keep, largest)


def products(plan: Plan, factors: Sequence[Floats]) -> Iterator[tuple[Floats, Floats]]:
    """Each step's product, then the final one over `plan.keep`, each with a log scale a row.

    Factors and products are (rows or 1, *states of their scope). Products are rescaled as they
    go, so that wide networks do not underflow.
    """
    live = dict(enumerate(factors))
    log_scale = np.zeros(1)
    for index, step in enumerate([*plan.steps, Step(plan.remaining, plan.keep)], len(factors)):
        product = np.ones((1,) * (1 + len(step.scope)))
        for factor in step.factors:
            product = product * aligned(live.pop(factor), plan.scopes[factor], step.scope)
            peak = np.abs(product).max(axis=tuple(range(1, product.ndim)), keepdims=True)
            peak[peak == 0] = 1
            product /= peak
            log_scale = log_scale + np.log(peak.ravel())
        yield product, log_scale
        live[index] = product.sum(axis=-1)


def contract(plan: Plan, factors: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The product of all factors, summed down to `plan.keep`, and its log scale a row."""
    return deque(products(plan, factors), maxlen=1).pop()


def aligned(factor: Floats, scope: Scope, onto: Scope) -> Floats:
    """`factor` with one axis for each variable of `onto`, ready to broadcast."""
    order = [1 + scope.index(variable) for variable in onto if variable in scope]
    absent = [1 + axis for axis, variable in enumerate(onto) if variable not in scope]
    return np.expand_dims(factor.transpose(0, *order), absent)
