"""A causal tree with tables, and the two passes over it that everything else builds on.

A *message* is a node's distribution at each setting, (..., states, rows). Leading axes, shared
with the tables, hold a batch of trees. The forward pass takes torch tensors too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.causal.wiring import Wiring

Tensor = TypeVar("Tensor", bound=Any)

_ENTRIES_A_BATCH = 2**21


@dataclass(frozen=True)
class Tree:
    """`tables[node]` is (table rows, states). An input's table is its prior: a single row."""

    wiring: Wiring
    tables: tuple[Floats, ...]

    @classmethod
    def of(cls, wiring: Wiring, gate_tables: Sequence[Floats]) -> "Tree":
        """A tree with uniform priors. Each gate has as many states as its table has columns."""
        priors = [np.full((1, n), 1 / n) for n in wiring.n_states[: wiring.n_inputs]]
        tables = (*priors, *gate_tables)
        return cls(wiring.with_states([table.shape[-1] for table in tables]), tables)

    @property
    def gate_tables(self) -> tuple[Floats, ...]:
        return self.tables[self.wiring.n_inputs :]

    def with_priors(self, priors: Sequence[Floats]) -> "Tree":
        return Tree(self.wiring, (*(prior[None] for prior in priors), *self.gate_tables))

    def messages(self, settings: Ints) -> list[Floats]:
        """Every node's message, for settings (rows, inputs). A gap is averaged over."""
        inputs = input_messages(self.wiring, settings)
        for node in np.flatnonzero((settings == GAP).any(axis=0)):
            inputs[node][:, settings[:, node] == GAP] = self.tables[node].T
        return forward(self.wiring, self.gate_tables, inputs)

    def predict(self, settings: Ints) -> Floats:
        """The target's distribution, (rows, target states)."""
        parts = batches(len(settings), rows_a_batch(self.wiring))
        return np.concatenate([self.messages(settings[part])[-1].T for part in parts])


def rows_a_batch(wiring: Wiring) -> int:
    """How many settings to pass at once so that working memory stays small."""
    return max(64, _ENTRIES_A_BATCH // (wiring.table_rows + sum(wiring.n_states)))


def input_messages(wiring: Wiring, settings: Ints) -> list[Floats]:
    """One-hot messages for settings of shape (..., rows, inputs)."""
    columns = np.ascontiguousarray(np.moveaxis(settings, -1, 0))[..., None, :]
    return [
        (column == np.arange(n_states)[:, None]).astype(np.float64)
        for column, n_states in zip(columns, wiring.n_states, strict=False)
    ]


def joint(messages: Sequence[Tensor]) -> Tensor:
    """The distribution of independent parents over their table rows: (..., table rows, rows)."""
    product = messages[0]
    for message in messages[1:]:
        outer = product[..., :, None, :] * message[..., None, :, :]
        *leading, before, added, rows = outer.shape
        product = outer.reshape(*leading, before * added, rows)
    return product


def forward(
    wiring: Wiring, gate_tables: Sequence[Tensor], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """Every node's message, from the inputs' messages."""
    messages = list(inputs)
    for node, table in zip(wiring.gates, gate_tables, strict=True):
        messages.append(table.mT @ joint([messages[parent] for parent in wiring.parents[node]]))
    return messages


def backward(
    wiring: Wiring, gate_tables: Sequence[Floats], messages: Sequence[Floats], seed: Floats
) -> Iterator[tuple[int, Floats, Floats]]:
    """Gradients of ``sum(seed * target's message)``, from the target down.

    Yields each gate, the joint distribution of its parents and the gradient with respect to its
    message. The outer product of the two is the gradient with respect to its table.
    """
    gradients = {wiring.target: seed}
    for node in reversed(wiring.gates):
        gradient = gradients.pop(node)
        incoming = [messages[parent] for parent in wiring.parents[node]]
        yield node, joint(incoming), gradient
        if max(wiring.parents[node]) < wiring.n_inputs:
            continue
        by_row = gate_tables[node - wiring.n_inputs] @ gradient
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


def through_parent(table: Floats, parent_states: Sequence[int], place: int, mix: Floats) -> Floats:
    """`table` over new states of one parent; `mix` (new, old) says what each new state means."""
    before = int(np.prod(parent_states[:place], dtype=np.int64))
    mixed: Floats = mix @ table.reshape(before, parent_states[place], -1)
    return mixed.reshape(-1, table.shape[-1])


def smoothed_frequencies(wiring: Wiring, settings: Ints) -> list[Floats]:
    """Each input's distribution among `settings`, with one more count for every state."""
    counts = [
        1 + np.bincount(column[column != GAP], minlength=n_states)
        for column, n_states in zip(settings.T, wiring.n_states, strict=False)
    ]
    return [count / count.sum() for count in counts]


def total_variation(first: Floats, second: Floats) -> Floats:
    """The error between distributions along the last axis."""
    distance: Floats = np.abs(first - second).sum(axis=-1) / 2
    return distance


def as_distributions(table: Floats) -> Floats:
    """`table` with negative entries cut off and rows that sum to 1."""
    positive = np.maximum(table, 0)
    positive += ~positive.any(axis=-1, keepdims=True)  # all digits cancelled: nothing is known
    valid: Floats = positive / positive.sum(axis=-1, keepdims=True)
    return valid
