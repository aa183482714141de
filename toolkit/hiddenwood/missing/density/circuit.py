"""A deep probabilistic circuit: a hidden Chow-Liu tree (Liu and Van den Broeck, "Tractable
Regularization of Probabilistic Circuits", 2021).

Each variable hangs off a hidden node of its own, and the hidden nodes form a tree. Any marginal
takes one pass, in time linear in the number of parameters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.density.bins import Allowed, Bins, bin_starts, restricted_tables
from hiddenwood.missing.density.inverse_cdf import Distributions


@dataclass(frozen=True)
class Upward:
    """The result of a pass from the leaves to the root."""

    # (nodes, rows, states): the likelihood of all that is below a node, given each of its states.
    # It is scaled to sum to 1.
    beliefs: Floats
    messages: Floats  # the same, given each state of the node's parent
    log_likelihood: Floats  # (rows,)


@dataclass(frozen=True)
class BinnedCircuit:
    """Node i emits variable i. Nodes past the last variable emit nothing."""

    bins: Sequence[Bins]
    order: Ints  # the root first, and every node after its parent
    parent: Ints
    transitions: Floats  # (nodes, parent's states, states); the root's rows are all its prior
    tables: Floats  # (all bins, states)

    @cached_property
    def starts(self) -> Ints:
        return bin_starts(self.bins)

    @property
    def n_uniforms(self) -> int:
        return len(self.order) + len(self.bins)

    def row_batches(self, n_rows: int) -> list[slice]:
        return row_batches(n_rows, self.transitions[:, 0].size)

    def evidence(self, rows: Ints) -> Floats:
        """(nodes, rows, states): each node's likelihood of its own variable."""
        found = np.ones((len(self.order), len(rows), self.tables.shape[1]))
        for variable, column in enumerate(rows.T):
            seen = column != GAP
            found[variable, seen] = self.tables[self.starts[variable] + column[seen]]
        return found

    def upward(self, rows: Ints) -> Upward:
        """Belief propagation from the leaves to the root."""
        beliefs = self.evidence(rows)
        messages, log_likelihood = np.empty_like(beliefs), np.zeros(len(rows))
        for node in self.order[::-1]:
            log_likelihood += _normalise(beliefs[node])
            messages[node] = beliefs[node] @ self.transitions[node].T
            if node != self.order[0]:
                beliefs[self.parent[node]] *= messages[node]
                log_likelihood += _normalise(beliefs[self.parent[node]])
        return Upward(beliefs, messages, log_likelihood + np.log(messages[self.order[0], :, 0]))

    def log_likelihood(self, rows: Ints) -> Floats:
        parts = self.row_batches(len(rows))
        return np.concatenate([self.upward(rows[part]).log_likelihood for part in parts])

    def draw(self, rows: Ints, uniforms: Floats) -> Ints:
        beliefs = self.upward(rows).beliefs
        states = _draw_hidden(self.order, self.parent, self.transitions, beliefs, uniforms)
        return self._distributions.draw(rows == GAP, states, uniforms[len(self.order) :])

    def box_probability(
        self, rows: Ints, shares: Mapping[int, Floats], row: Ints, box: Ints
    ) -> Floats:
        """(pairs,): the chance that the gaps of `rows[row]` fall in `box`, given the row's values.

        A *box* limits some variables to a part of their range, its *side*. For each such variable,
        `shares` has (boxes, bins): the share of each bin that lies in the side.
        """
        if not shares:
            return np.ones(len(row))
        place = np.full(len(self.order), -1)
        place[list(shares)] = np.arange(len(shares))
        tables = np.split(self.tables, self.starts[1:-1])
        masses = np.stack([share @ tables[variable] for variable, share in shares.items()], axis=1)
        narrowed = np.stack([share.min(axis=1) < 1 for share in shares.values()], axis=1)
        tree = self.order, self.parent, self._into_parent
        return _box_probability(
            tree, self.tables, self.starts, rows, (place, masses, narrowed), row, box
        )

    def restricted(self, allowed: Allowed) -> "BinnedCircuit":
        """The allowed values are evidence, which an upward pass folds into the transitions."""
        bins, tables, chances = restricted_tables(self.tables, self.bins, allowed)
        transitions, beliefs = self.transitions.copy(), np.ones(self.transitions.shape[:2])
        beliefs[list(chances)] = list(chances.values())
        for node in self.order[::-1]:
            transitions[node] *= beliefs[node]
            message = transitions[node].sum(axis=1)
            transitions[node] /= message[:, None]
            if node != self.order[0]:
                beliefs[self.parent[node]] *= message / message.max()
        return replace(self, bins=bins, transitions=transitions, tables=tables)

    def arrays(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in ("order", "parent", "transitions", "tables")}

    def first(self, n_variables: int) -> "BinnedCircuit":
        """The marginal of the first variables."""
        tables = self.tables[: self.starts[n_variables]]
        return replace(self, bins=self.bins[:n_variables], tables=tables)

    @cached_property
    def _distributions(self) -> Distributions:
        return Distributions.of(self.tables, self.bins)

    @cached_property
    def _into_parent(self) -> Floats:
        return np.ascontiguousarray(self.transitions.mT)


def _normalise(beliefs: Floats) -> Floats:
    """Scale each row to sum to 1, in place. Returns the logs of the sums."""
    totals = beliefs.sum(axis=1)
    beliefs /= totals[:, None]
    return np.asarray(np.log(totals))


@compiled
def _draw_hidden(
    order: Ints, parent: Ints, transitions: Floats, beliefs: Floats, uniforms: Floats
) -> Ints:
    """Hidden states (nodes, rows, draws), from the root down."""
    n_nodes, n_rows, n_states = beliefs.shape
    states = np.zeros((n_nodes, n_rows, uniforms.shape[2]), dtype=np.int32)
    cumulative, ready = np.empty((n_states, n_states)), np.zeros(n_states, np.bool_)
    for node in order:
        for row in range(n_rows):
            # A row's cumulative posterior is worked out once for each state of the parent.
            ready[:] = False
            for draw in range(uniforms.shape[2]):
                above = states[parent[node], row, draw] if node != order[0] else 0
                if not ready[above]:
                    ready[above], total = True, 0.0
                    for state in range(n_states):
                        total += transitions[node, above, state] * beliefs[node, row, state]
                        cumulative[above, state] = total
                level = uniforms[node, row % uniforms.shape[1], draw] * cumulative[above, -1]
                below = 0
                for state in range(n_states - 1):
                    below += cumulative[above, state] < level
                states[node, row, draw] = below
    return states


@compiled
def _box_probability(
    tree: tuple[Ints, Ints, Floats],
    tables: Floats,
    starts: Ints,
    rows: Ints,
    boxes: tuple[Ints, Floats, Ints],
    row: Ints,
    box: Ints,
) -> Floats:
    """For each pair of a row and a box, the row's likelihood with the box over that without it.

    Each row takes one whole upward pass. A box narrows only a few of the row's gaps, so only the
    `dirty` nodes, which are those and their ancestors, are worked out again. In `boxes`, `place`
    leads from a node to its column in `masses` (boxes, variables, states), which has the chance of
    the box's side in each hidden state, and in `narrowed`, which says whether the side is a limit.
    """
    order, parent, into_parent = tree
    place, masses, narrowed = boxes
    n_nodes, n_states = len(order), tables.shape[1]
    beliefs, messages = np.empty((n_nodes, n_states)), np.empty((n_nodes, n_states))
    changed, message = np.empty((n_nodes, n_states)), np.empty(n_states)
    dirty, found = np.zeros(n_nodes, np.bool_), np.ones(len(row))
    for pair in range(len(row)):
        own = rows[row[pair]]
        if pair == 0 or row[pair] != row[pair - 1]:
            for node in range(n_nodes):
                seen = node < len(own) and own[node] >= 0
                for state in range(n_states):
                    beliefs[node, state] = tables[starts[node] + own[node], state] if seen else 1.0
            for node in order[::-1]:
                _send(into_parent[node], beliefs[node], messages[node])
                if node != order[0]:
                    above = beliefs[parent[node]]
                    above *= messages[node]
                    above /= above.max()
        for node in range(n_nodes):
            dirty[node] = place[node] >= 0 and own[node] < 0 and narrowed[box[pair], place[node]]
            for state in range(n_states if dirty[node] else 0):
                changed[node, state] = beliefs[node, state] * masses[box[pair], place[node], state]
        for node in order[::-1]:
            if not dirty[node]:
                continue
            _send(into_parent[node], changed[node], message)
            if node == order[0]:
                found[pair] = message[0] / messages[node, 0]
                continue
            source = changed if dirty[parent[node]] else beliefs
            for state in range(n_states):
                ratio = message[state] / messages[node, state]
                changed[parent[node], state] = source[parent[node], state] * ratio
            dirty[parent[node]] = True
    return found


@compiled
def _send(into_parent: Floats, belief: Floats, message: Floats) -> None:
    """Write a node's message to its parent. `into_parent` is (states, the parent's states)."""
    message[:] = 0
    for state in range(len(belief)):
        weight = belief[state]
        for above in range(len(message)):
            message[above] += weight * into_parent[state, above]
