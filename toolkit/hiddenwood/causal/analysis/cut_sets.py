"""The minimal cut sets of a monotone Boolean function, as a zero-suppressed decision diagram.

A minimal cut set is a set of inputs that turns the function on, and has no input to spare.

This is the algorithm of Rauzy, "New Algorithms for Fault Trees Analysis" (1993). The sets of a
function are those that it has with its first input off, and that input joined to each of the other
sets that it has with the input on.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from oxidd.util import DDMemoryError
from oxidd.zbdd import ZBDDManager

from hiddenwood.causal.analysis.bdd import Formula, flattened
from hiddenwood.causal.analysis.diagram import TooLarge

_MOST_NODES = 2**20


class NotMonotone(Exception):
    """At some setting, turning this input on turns the function off."""

    def __init__(self, node: int) -> None:
        self.node = node


@dataclass(frozen=True)
class CutSets:
    """A family of sets, as the nodes of a diagram. Children come first and the root last.

    A node is (input, high, low): the sets that have the input continue at node `high`, and the
    others at node `low`. The two leaves have the input -1: one holds no set, and the one at `end`
    holds the empty set.
    """

    nodes: Sequence[tuple[int, int, int]]
    end: int | None

    @classmethod
    def of(cls, formula: Formula, on_states: Sequence[int]) -> Self:
        """The minimal cut sets of a formula whose inputs each have two states."""
        functions, *columns = flattened(formula.root)
        capacity = min(16 * _MOST_NODES, 2**16 + 256 * len(functions))
        manager = ZBDDManager(capacity, capacity // 8, 1)
        singles = [manager.singleton(each) for each in manager.add_vars(len(formula.order))]
        sets = []
        try:
            for own, variable, high, low in zip(functions, *columns, strict=True):
                if variable < 0:
                    sets.append(manager.base() if own.valid() else manager.empty())
                    continue
                on, off = (high, low) if on_states[formula.order[variable]] else (low, high)
                if not functions[off].imp(functions[on]).valid():
                    raise NotMonotone(formula.order[variable])
                sets.append(singles[variable].make_node(sets[on] - sets[off], sets[off]))
        except DDMemoryError:
            raise TooLarge from None
        if sets[-1].node_count() > _MOST_NODES:
            raise TooLarge
        families, *columns = flattened(sets[-1])
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return cls(
            [(formula.order[each] if each >= 0 else -1, high, low) for each, high, low in rows],
            families.index(manager.base()) if sets[-1] != manager.empty() else None,
        )

    def count(self) -> int:
        counts: list[int] = []
        for place, (node, high, low) in enumerate(self.nodes):
            counts.append(int(place == self.end) if node < 0 else counts[high] + counts[low])
        return counts[-1]

    def counts_by_order(self) -> Counter[int]:
        """How many sets there are of each size."""
        counts: list[Counter[int]] = []
        for place, (node, high, low) in enumerate(self.nodes):
            if node < 0:
                counts.append(Counter([0] * (place == self.end)))
            else:
                with_it = {order + 1: count for order, count in counts[high].items()}
                counts.append(counts[low] + Counter(with_it))
        return counts[-1]

    def likeliest(
        self, chances: Sequence[float], ranks: Sequence[int], most: int
    ) -> list[list[int]]:
        """The `most` likeliest sets, by a best-first search for the cheapest paths.

        `chances` has each input's probability of being on, and `ranks` orders the inputs for ties.
        """
        costs = _costs(chances, ranks)
        # For each node that leads to any set, the cost of the cheapest way on from it.
        cheapest: dict[int, int] = {} if self.end is None else {self.end: 0}
        for place, (node, high, low) in enumerate(self.nodes):
            if node >= 0:
                with_it = costs[node] + cheapest[high]
                cheapest[place] = min(with_it, cheapest.get(low, with_it))
        found: list[list[int]] = []
        root = len(self.nodes) - 1
        queue: list[tuple[int, int, tuple[int, ...]]] = []
        if root in cheapest:
            queue.append((cheapest[root], root, ()))
        while queue and len(found) < most:
            if len(queue) > 3 * most:  # Each entry leads to a set of its cost, so the rest lose.
                queue = heapq.nsmallest(most, queue)
            cost, place, chosen = heapq.heappop(queue)
            if place == self.end:
                found.append(list(chosen))
                continue
            node, high, low = self.nodes[place]
            paid = cost - cheapest[place]
            heapq.heappush(queue, (paid + costs[node] + cheapest[high], high, (*chosen, node)))
            if low in cheapest:
                heapq.heappush(queue, (paid + cheapest[low], low, chosen))
        return found


def _costs(chances: Sequence[float], ranks: Sequence[int]) -> list[int]:
    """A whole number for each input, whose sums order the sets with no ties.

    From the highest digits down, a cost holds minus the logarithm of the chance, a count of 1, and
    a bit for the rank. So ties go to the smaller set, and then to the input that ranks first.
    """
    n = len(chances)
    logs = [round(-math.log(chance) * 2**40) if chance else 2**64 for chance in chances]
    pairs = zip(logs, ranks, strict=True)
    return [((log * (n + 2) + 1) << n) - (1 << (n - 1 - rank)) for log, rank in pairs]
