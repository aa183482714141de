"""The forward pass from the inputs to the target, and the backward pass of its gradients.

A node's *message* is its distribution at each of a batch of settings, (..., states, rows). A gate's
table is (..., table rows, states), with a table row for each combination of its parents' states.
The leading axes hold a batch of models.

In a tree, the parents of a node are independent given the inputs. So the node's message is its
table, weighted by the product of its parents' messages. `Pass` takes this short way wherever it
holds, and else uses variable elimination. Forward passes take torch tensors too.

Nodes are numbered with the inputs first and the target last. The argument `inputs` has a message
for each input. It may go on with *evidence* for each hidden node, which is 0 for the states that a
measurement rules out, and else 1. The target's message is then joint with the measurements.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.inference.elimination import elimination_plan
from hiddenwood.causal.inference.messages import TableGradient, is_certain, joint
from hiddenwood.causal.model.wiring import Wiring

ENTRIES_A_BATCH = 2**21  # 16 MB of working memory
_LONG_TABLE = 1024  # From so many rows on, looking rows up is quicker than weighting all of them.


class Pass:
    """Holds the `target`'s message for some settings, and gives its gradients on demand."""

    def __init__(
        self,
        wiring: Wiring,
        gate_tables: Sequence[Any],
        inputs: Sequence[Any],
        einsum: Callable[..., Any] = np.einsum,
    ) -> None:
        self._wiring, self._tables, self._inputs = wiring, gate_tables, inputs
        self._plan = None
        # A shared cause makes its children dependent, unless its state is known.
        uncertain = [n for n in wiring.shared if n in wiring.gates or not is_certain(inputs[n])]
        if uncertain:
            measured = range(wiring.n_inputs, len(inputs))
            eliminated = frozenset([*wiring.gates, *uncertain])
            self._plan = elimination_plan(wiring, eliminated, measured)
            self._given, self._factors = self._plan.run(gate_tables, inputs, einsum)
        else:
            self._factors = forward(wiring, gate_tables, inputs)
        self.target = self._factors[-1]

    def gradients(self, weights: Floats) -> Iterator[TableGradient]:
        """The gradient of ``sum(weights * target)`` with respect to each gate's table.

        `weights` has the shape of `target`, which is (..., target states, rows).
        """
        if self._plan is None:
            return _backward(self._wiring, self._tables, self._inputs, self._factors, weights)
        return self._plan.gradients(self._given, self._factors, weights)


def row_batches(wiring: Wiring, n_rows: int, n_models: int = 1) -> list[slice]:
    """Parts of the settings that are small enough for one `Pass` each."""
    entries = wiring.table_rows + sum(wiring.n_states)
    if wiring.is_tree:
        return batches(n_rows, max(64, ENTRIES_A_BATCH // (entries * n_models)))
    entries += elimination_plan(wiring, frozenset(wiring.gates)).entries // 4
    return batches(n_rows, ENTRIES_A_BATCH // (entries * n_models))


def forward(
    wiring: Wiring, gate_tables: Sequence[Any], inputs: Sequence[Any], settings: Ints | None = None
) -> list[Any]:
    """Every node's message. They are exact if no uncertain node has two children.

    Pass the `settings` too if they have no gaps, since that makes long tables quicker.
    """
    messages = list(inputs[: wiring.n_inputs])
    for node, table in zip(wiring.gates, gate_tables, strict=True):
        if settings is not None and len(table) >= _LONG_TABLE:
            message = _looked_up(wiring, node, table, settings, messages)
        else:
            message = table.mT @ joint([messages[parent] for parent in wiring.parents[node]])
        has_evidence = node < len(inputs)
        messages.append(message * inputs[node] if has_evidence else message)
    return messages


def _looked_up(
    wiring: Wiring, node: int, table: Floats, settings: Ints, messages: Sequence[Floats]
) -> Floats:
    """A node's message, from only those rows of its table that agree with the inputs."""
    hidden_messages = [np.ones((1, len(settings)))]  # The ones serve if no parent is hidden.
    # (combinations of the hidden parents' states, settings). A table row's number has a digit for
    # each parent. An input adds the digit that it is set to, and a hidden parent each of its own.
    table_rows = np.zeros((1, len(settings)), np.intp)
    for parent, n_states in zip(wiring.parents[node], wiring.parent_states(node), strict=True):
        if parent < wiring.n_inputs:
            table_rows = table_rows * n_states + settings[:, parent]
        else:
            by_state = table_rows[:, None] * n_states + np.arange(n_states)[:, None]
            table_rows = np.concatenate(by_state)
            hidden_messages.append(messages[parent])
    return np.asarray(np.einsum("hr,hrs->sr", joint(hidden_messages), table[table_rows]))


def _backward(
    wiring: Wiring,
    gate_tables: Sequence[Floats],
    inputs: Sequence[Floats],
    messages: Sequence[Floats],
    weights: Floats,
) -> Iterator[TableGradient]:
    """Backpropagation through `forward`."""
    gradients = {wiring.target: weights}  # with respect to each node's message
    for node in reversed(wiring.gates):
        gradient, table = gradients.pop(node), gate_tables[node - wiring.n_inputs]
        if node < len(inputs):
            gradient = gradient * inputs[node]
        incoming = [messages[parent] for parent in wiring.parents[node]]
        yield TableGradient(node, joint(incoming), gradient, table.shape[-2:], slice(None))
        has_hidden_parent = max(wiring.parents[node]) >= wiring.n_inputs
        if has_hidden_parent:
            by_table_row = table @ gradient
            for place, parent in enumerate(wiring.parents[node]):
                if parent >= wiring.n_inputs:
                    gradients[parent] = _sum_out_others(by_table_row, incoming, place)


def _sum_out_others(by_table_row: Floats, incoming: Sequence[Floats], place: int) -> Floats:
    """The gradient with respect to the message of the parent at `place`: (..., states, rows).

    `by_table_row`, (..., table rows, rows), is that with respect to the parents' joint message. The
    parents before and after this one are summed out, weighted by their `incoming` messages.
    """
    *leading, size, rows = by_table_row.shape
    summed = by_table_row
    if place > 0:
        before = joint(incoming[:place])
        size //= before.shape[-2]
        summed = summed.reshape(*leading, before.shape[-2], size, rows)
        summed = np.einsum("...bsr,...br->...sr", summed, before)
    if place < len(incoming) - 1:
        after = joint(incoming[place + 1 :])
        summed = summed.reshape(*leading, size // after.shape[-2], after.shape[-2], rows)
        summed = np.einsum("...sar,...ar->...sr", summed, after)
    return summed
