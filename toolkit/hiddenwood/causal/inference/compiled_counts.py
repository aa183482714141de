"""The E step of EM in compiled code, because a study takes it thousands of times.

As in `counts.py`, a table entry's expected count is the entry times the log-likelihood's derivative
in it. The plan of variable elimination is run forward for the likelihood, and backward for those
derivatives, on blocks of trials. A *fit* is one set of tables, and many are handled in one call.

Every entry of every factor has a *slot*, which holds its value for each trial of the block. The
first factors are *leaves*, whose entries are looked up by the trial's setting. Each later slot is a
sum of *terms*, and a term is the product of two earlier slots. The last factor is the target's
distribution.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.inference.counts import Fits, expected_counts
from hiddenwood.causal.inference.elimination import Plan, elimination_plan
from hiddenwood.causal.model.likelihood import TINY
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.compiled import compiled

_BLOCK = 64  # trials
_MOST_SLOTS = 2**14  # Past this, a block outgrows the processor's cache, and arrays are as quick.


class CompiledCounts:
    """Called with a batch of tables, it gives what `expected_counts` does for these data."""

    def __init__(self, wiring: Wiring, data: Observations) -> None:
        self._wiring, self._data = wiring, data
        settings, sizes = data.settings.astype(np.intp), wiring.n_states
        gapped = np.flatnonzero((settings[:, : wiring.n_inputs] == GAP).any(axis=0)).tolist()
        # Inputs that have a gap in some trial are summed out with the gates. The others are fixed.
        plan = elimination_plan(
            wiring, frozenset([*wiring.gates, *gapped]), (*data.measured(wiring),)
        )

        # Leaves are looked up in one vector. It holds the tables' entries, in the plan's order,
        # and then for each observed node the message of a gap and that of each state. The observed
        # nodes are the inputs with gaps, and the hidden nodes that were measured.
        self._starts = np.cumsum([0, *map(math.prod, wiring.table_shapes)])
        self._order = np.concatenate(
            [start + table.order for start, table in zip(self._starts, plan.tables, strict=False)]
        )
        messages = [
            np.append(data.priors[n] if n in gapped else np.ones(sizes[n]), np.eye(sizes[n]))
            for n in plan.observed
        ]
        self._constants = np.concatenate([[], *messages])

        # For each leaf and trial, which part of the leaf's stretch of that vector applies. A table
        # has a part for each setting of its fixed parents, and an observed node one for each
        # message, with that of `GAP` first.
        parts = [np.zeros(len(settings), dtype=np.intp) for _ in plan.tables]
        for part, table in zip(parts, plan.tables, strict=True):
            for parent in table.fixed:
                part[:] = part * sizes[parent] + settings[:, parent]
        parts += [settings[:, node] + 1 for node in plan.observed]

        self._slots = np.cumsum([0, *map(math.prod, plan.shapes)])  # where each factor starts
        leaf_starts = np.cumsum([0, *np.diff(self._starts), *map(len, messages)])[:-1]
        leaf_sizes = np.diff(self._slots)[: len(parts)]
        lookups = leaf_starts[:, None] + np.array(parts) * leaf_sizes[:, None]  # (leaves, trials)
        self._varies = (lookups != lookups[:, :1]).any(axis=1)
        # The trials that pad the last block have valid lookups and no outcomes, so add nothing.
        self._lookups = _in_blocks(lookups.astype(np.uint32), "edge")
        self._outcomes = _in_blocks(data.counts.T.astype(np.float64), "constant")
        self._terms = _terms(plan, sizes, self._slots) if plan.entries <= _MOST_SLOTS else None
        self.work = plan.entries * len(settings)  # about the products that one model takes

    def __call__(self, tables: Sequence[Floats]) -> Fits:
        counts, scores = self.flat(_flattened(tables))
        return Fits(self.split(counts), scores)

    def flat(self, entries: Floats) -> tuple[Floats, Floats]:
        """The counts and the log-likelihoods, with all tables as one array: (fits, entries)."""
        if self._terms is None:
            found = expected_counts(self._wiring, self._data, self.split(entries))
            return _flattened(found.tables), found.scores
        n_entries = len(self._order)
        known = np.empty((len(entries), n_entries + len(self._constants)))
        known[:, :n_entries], known[:, n_entries:] = entries[:, self._order], self._constants
        slots = self._slots.astype(np.uint32)
        gradients, scores = _gradients(
            known, self._lookups, self._varies, slots, self._terms, self._outcomes
        )
        counts = np.empty_like(entries)
        counts[:, self._order] = (known * gradients)[:, :n_entries]
        return counts, scores

    def split(self, entries: Floats) -> list[Floats]:
        """From (fits, entries) back to a batch of tables."""
        parts = np.split(entries, self._starts[1:-1], axis=1)
        shapes = self._wiring.table_shapes
        return [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]


def _flattened(tables: Sequence[Floats]) -> Floats:
    return np.hstack([table.reshape(len(table), -1) for table in tables])


def _terms(plan: Plan, sizes: Sequence[int], slots: Ints) -> Ints:
    """(terms, 3): the slot that each term adds to, and the two that it multiplies."""
    terms = [np.empty((0, 3), dtype=np.intp)]
    for place, product in enumerate(plan.products, len(plan.scopes) - len(plan.products)):
        nodes = list(dict.fromkeys(node for at in product.factors for node in plan.scopes[at]))
        states = dict(zip(nodes, np.indices([sizes[node] for node in nodes]), strict=True))
        columns = [
            slots[at] + np.ravel_multi_index([states[n] for n in plan.scopes[at]], plan.shapes[at])
            for at in (place, *product.factors)
        ]
        terms.append(np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 3))
    return np.concatenate(terms).astype(np.uint32)


def _in_blocks(rows: Any, padding: Any) -> Any:
    """From (columns, trials) to (blocks, columns, trials of a block)."""
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % _BLOCK)), mode=padding)
    return np.ascontiguousarray(padded.reshape(len(rows), -1, _BLOCK).swapaxes(0, 1))


@compiled
def _gradients(
    known: Floats, lookups: Ints, varies: Ints, slots: Ints, terms: Ints, outcomes: Floats
) -> tuple[Floats, Floats]:
    """Each fit's gradient in its row of `known`, and its log-likelihood.

    `known` is (fits, entries): the vector that leaves are looked up in. `lookups` (blocks, leaves,
    trials) says where each leaf starts in it. Unless a leaf `varies` between trials, it is looked
    up once. `slots` has each factor's first slot, and then their total. `outcomes` is
    (blocks, target states, trials).
    """
    gradients, scores = np.zeros_like(known), np.zeros(len(known))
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

            scores[fit] += _multinomial(values[slots[-2] :], outcomes[block], slopes[slots[-2] :])

            # Going backward, `slopes` gets the log-likelihood's derivative in each slot.
            for term in range(len(terms) - 1, -1, -1):
                _add_product(slopes, terms[term, 1], slopes, terms[term, 0], values, terms[term, 2])
                _add_product(slopes, terms[term, 2], slopes, terms[term, 0], values, terms[term, 1])
            for leaf in range(len(varies)):
                for slot in range(slots[leaf], slots[leaf + 1]):
                    step = slot - slots[leaf]
                    if varies[leaf]:
                        for row in range(_BLOCK):
                            gradients[fit, lookups[block, leaf, row] + step] += slopes[slot, row]
                    else:
                        gradients[fit, lookups[block, leaf, 0] + step] += slopes[slot].sum()
    return gradients, scores


@compiled
def _multinomial(predicted: Floats, counts: Floats, gradient: Floats) -> float:
    """Returns the log-likelihood, and fills in its gradient. All are (target states, trials)."""
    total = 0.0
    for state in range(len(counts)):
        for row in range(_BLOCK):
            if counts[state, row] > 0:
                total += counts[state, row] * math.log(predicted[state, row] + TINY)
                gradient[state, row] = counts[state, row] / (predicted[state, row] + TINY)
    return total


@compiled
def _add_product(totals: Floats, out: int, these: Floats, a: int, those: Floats, b: int) -> None:
    for row in range(_BLOCK):
        totals[out, row] += these[a, row] * those[b, row]
