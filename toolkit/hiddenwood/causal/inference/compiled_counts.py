"""EM's expected counts, compiled: a study asks for them thousands of times on the same trials.

Summing the hidden nodes out becomes a list of products. Its leaves are looked up, by each trial's
setting, among the tables' entries. Gaps and measurements are looked up in constant tables.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.fit.em import Fits, expected_counts
from hiddenwood.causal.inference.passes import in_pairs
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.compiled import compiled

_MOST_SLOTS, _BLOCK = 2**14, 64


class CompiledCounts:
    """Called with a batch of tables, it gives what `expected_counts` does."""

    def __init__(self, wiring: Wiring, data: Observations) -> None:
        self._wiring, self._data = wiring, data
        self._ends = np.cumsum([wiring.n_rows(n) * wiring.n_states[n] for n in wiring.gates])
        settings, sizes = data.settings.astype(np.intp), wiring.n_states
        gapped = np.flatnonzero((settings[:, : wiring.n_inputs] < 0).any(axis=0)).tolist()
        free = {*wiring.gates, *gapped}
        scopes: list[tuple[int, ...]] = []
        places, rows, constants, start = [], [], [np.empty(0)], 0
        for node in wiring.gates:
            axes = [*wiring.parents[node], node]
            fixed = [each for each in axes if each not in free]
            scopes.append(tuple(each for each in axes if each in free))
            own = np.arange(math.prod(sizes[each] for each in axes))
            own = own.reshape([sizes[each] for each in axes])
            places.append(start + own.transpose([*map(axes.index, (*fixed, *scopes[-1]))]).ravel())
            rows.append(np.zeros(len(settings), dtype=np.intp))
            for each in fixed:
                rows[-1] = rows[-1] * sizes[each] + settings[:, each]
            start += own.size
        for node in (*gapped, *data.measured(wiring)):
            for_gap = data.priors[node] if node in gapped else np.ones(sizes[node])
            constants.append(np.vstack([for_gap, np.eye(sizes[node])]).ravel())
            scopes.append((node,))
            rows.append(settings[:, node] + 1)
        self._order, self._constants = np.concatenate(places), np.concatenate(constants)
        starts = np.cumsum([0, *map(len, places), *map(len, constants[1:])])
        products = in_pairs(scopes, wiring)
        shapes = [[sizes[each] for each in scope] for scope in scopes]
        self._slots = np.cumsum([0, *map(math.prod, shapes)])
        self._is_compiled = self._slots[-1] <= _MOST_SLOTS
        widths = np.diff(self._slots)[: len(rows), None]
        lookups = starts[:-1, None] + np.array(rows) * widths
        self._varies = (lookups != lookups[:, :1]).any(axis=1)
        self._lookups = _in_blocks(lookups.astype(np.uint32), "edge")
        terms = [np.empty((0, 3), dtype=np.intp)]
        for place, product in enumerate(products if self._is_compiled else (), len(rows)):
            both = list(dict.fromkeys(each for at in product.factors for each in scopes[at]))
            grid = dict(zip(both, np.indices([sizes[each] for each in both]), strict=True))
            slots = [
                self._slots[at] + np.ravel_multi_index([grid[e] for e in scopes[at]], shapes[at])
                for at in (place, *product.factors)
            ]
            terms.append(np.stack(np.broadcast_arrays(*slots), axis=-1).reshape(-1, 3))
        self._terms = np.concatenate(terms).astype(np.uint32)
        self._counts = _in_blocks(data.counts.T.astype(np.float64), "constant")

    @property
    def work(self) -> int:
        """About how many products one fit takes."""
        return int(self._slots[-1]) * len(self._data.counts)

    def __call__(self, tables: Sequence[Floats]) -> Fits:
        counts, scores = self.flat(np.hstack([table.reshape(len(table), -1) for table in tables]))
        return Fits(self.split(counts), scores)

    def flat(self, entries: Floats) -> tuple[Floats, Floats]:
        """The same for all tables' entries in a row, (fits, entries)."""
        if not self._is_compiled:
            found = expected_counts(self._wiring, self.split(entries), self._data)
            return np.hstack([own.reshape(len(own), -1) for own in found.tables]), found.scores
        known = np.empty((len(entries), len(self._order) + len(self._constants)))
        known[:, : len(self._order)] = entries[:, self._order]
        known[:, len(self._order) :] = self._constants
        slopes, scores = _gradients(
            known,
            self._lookups,
            self._varies,
            self._slots.astype(np.uint32),
            self._terms,
            self._counts,
        )
        counts = np.empty_like(entries)
        counts[:, self._order] = (known * slopes)[:, : len(self._order)]
        return counts, scores

    def split(self, entries: Floats) -> list[Floats]:
        pairs = zip(np.split(entries, self._ends[:-1], axis=1), self._wiring.gates, strict=True)
        return [own.reshape(len(own), self._wiring.n_rows(node), -1) for own, node in pairs]


@compiled
def _gradients(
    known: Floats, lookups: Ints, varies: Ints, slots: Ints, terms: Ints, counts: Floats
) -> tuple[Floats, Floats]:
    """Each term adds the product of two slots to a third. The last slots are the target's."""
    found, scores = np.zeros_like(known), np.zeros(len(known))
    values, slopes = np.empty((slots[-1], _BLOCK)), np.empty((slots[-1], _BLOCK))
    for fit in range(len(known)):
        for block in range(len(lookups)):
            for slot in range(slots[-1]):
                for row in range(_BLOCK):
                    values[slot, row] = slopes[slot, row] = 0
            for leaf in range(len(varies)):
                for slot in range(slots[leaf], slots[leaf + 1]):
                    step = slot - slots[leaf]
                    if varies[leaf]:
                        for row in range(_BLOCK):
                            values[slot, row] = known[fit, lookups[block, leaf, row] + step]
                    else:
                        entry = known[fit, lookups[block, leaf, 0] + step]
                        for row in range(_BLOCK):
                            values[slot, row] = entry
            for term in range(len(terms)):
                _add_product(values, terms[term, 0], values, terms[term, 1], values, terms[term, 2])
            for slot in range(slots[-2], slots[-1]):
                for row in range(_BLOCK):
                    count = counts[block, slot - slots[-2], row]
                    if count > 0:
                        scores[fit] += count * math.log(values[slot, row] + 1e-300)
                        slopes[slot, row] = count / (values[slot, row] + 1e-300)
            for term in range(len(terms) - 1, -1, -1):
                _add_product(slopes, terms[term, 1], slopes, terms[term, 0], values, terms[term, 2])
                _add_product(slopes, terms[term, 2], slopes, terms[term, 0], values, terms[term, 1])
            for leaf in range(len(varies)):
                if varies[leaf]:
                    for row in range(_BLOCK):
                        at = lookups[block, leaf, row]
                        for slot in range(slots[leaf], slots[leaf + 1]):
                            found[fit, at + slot - slots[leaf]] += slopes[slot, row]
                    continue
                for slot in range(slots[leaf], slots[leaf + 1]):
                    total = 0.0
                    for row in range(_BLOCK):
                        total += slopes[slot, row]
                    found[fit, lookups[block, leaf, 0] + slot - slots[leaf]] += total
    return found, scores


@compiled
def _add_product(totals: Floats, out: int, these: Floats, a: int, those: Floats, b: int) -> None:
    for row in range(_BLOCK):
        totals[out, row] += these[a, row] * those[b, row]


def _in_blocks(rows: Any, padding: Any) -> Any:
    """From (..., rows) to (blocks, ..., rows of a block)."""
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % _BLOCK)), mode=padding)
    return np.ascontiguousarray(padded.reshape(len(rows), -1, _BLOCK).swapaxes(0, 1))
