"""A wiring with its tables: a causal tree, or a network whose causes are shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.causal.inference.passes import elimination, forward, is_certain
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import WIDEST_TABLE, as_one_table

_ENTRIES_A_BATCH = 2**21


@dataclass(frozen=True)
class BayesNet:
    """`tables[node]` is (table rows, states). An input's table is its prior: a single row."""

    wiring: Wiring
    tables: tuple[Floats, ...]

    @classmethod
    def of(cls, wiring: Wiring, gate_tables: Sequence[Floats]) -> "BayesNet":
        """A tree with uniform priors. Each gate has as many states as its table has columns."""
        priors = [np.full((1, n), 1 / n) for n in wiring.n_states[: wiring.n_inputs]]
        tables = (*priors, *gate_tables)
        return cls(wiring.with_states([table.shape[-1] for table in tables]), tables)

    @property
    def gate_tables(self) -> tuple[Floats, ...]:
        return self.tables[self.wiring.n_inputs :]

    @property
    def priors(self) -> list[Floats]:
        return [table[0] for table in self.tables[: self.wiring.n_inputs]]

    def with_priors(self, priors: Sequence[Floats]) -> "BayesNet":
        return BayesNet(self.wiring, (*(prior[None] for prior in priors), *self.gate_tables))

    def input_messages(self, settings: Ints) -> list[Floats]:
        """For settings (rows, inputs). A gap is averaged over."""
        return input_messages(self.wiring, settings, self.priors)

    def messages(self, settings: Ints) -> list[Floats]:
        """Every node's message, if the wiring is a tree."""
        whole = None if settings.min(initial=0) == GAP else settings
        return forward(self.wiring, self.gate_tables, self.input_messages(settings), whole)

    def predict(self, settings: Ints) -> Floats:
        """The target's distribution, (rows, target states)."""
        parts = batches(len(settings), _rows_a_batch(self.wiring))
        return np.concatenate([self._target(settings[part]).T for part in parts])

    def _target(self, settings: Ints) -> Floats:
        """Only uncertain nodes need eliminating, so a fault tree takes one forward pass."""
        wiring, messages = self.wiring, self.messages(settings)
        if all(is_certain(messages[node]) for node in wiring.shared):
            return messages[-1]
        free = {wiring.target}
        for node, parents in enumerate(wiring.parents):
            if free.intersection(parents) or not is_certain(messages[node]):
                free.add(node)
        plan = elimination(wiring, frozenset(free))
        parts = batches(len(settings), _ENTRIES_A_BATCH // plan.entries)
        return np.hstack(
            [
                plan.run(self.gate_tables, [m[:, part] for m in messages], np.einsum)[1][-1]
                for part in parts
            ]
        )

    def chains(self) -> list[list[Floats]]:
        """For each gate but the helpers, its helpers' tables and then its own."""
        groups = groupby(self.wiring.gates, self.wiring.owner.__getitem__)
        return [[self.tables[node] for node in nodes] for _, nodes in groups]

    @classmethod
    def of_chains(cls, wiring: Wiring, chains: Sequence[Sequence[Floats]]) -> "BayesNet":
        """For a wiring without helpers. Only a gate too wide for one table keeps its chain."""
        pairs = list(zip(wiring.gates, chains, strict=True))
        wide = {n for n, chain in pairs if len(chain) > 1 and len(wiring.parents[n]) > WIDEST_TABLE}
        tables = [t for n, chain in pairs for t in (chain if n in wide else [as_one_table(chain)])]
        return cls.of(wiring.chained(wide), tables)


def _rows_a_batch(wiring: Wiring) -> int:
    """How many settings to pass at once so that working memory stays small."""
    return max(64, _ENTRIES_A_BATCH // (wiring.table_rows + sum(wiring.n_states)))


def rows_a_pass(wiring: Wiring) -> int:
    """The same for a `Pass`, which eliminates every hidden node where one is shared."""
    if wiring.is_tree:
        return _rows_a_batch(wiring)
    entries = elimination(wiring, frozenset(wiring.gates)).entries
    return min(_rows_a_batch(wiring), 4 * _ENTRIES_A_BATCH // entries + 1)


def input_messages(wiring: Wiring, settings: Ints, priors: Sequence[Floats] = ()) -> list[Floats]:
    """One-hot messages for settings of shape (..., rows, inputs).

    With `priors`, an input's gap is averaged over. Further columns are the hidden nodes' measured
    states, where a gap rules nothing out.
    """
    columns = np.ascontiguousarray(np.moveaxis(settings, -1, 0))[..., None, :]
    messages = [
        (column == np.arange(n_states)[:, None]).astype(np.float64)
        for column, n_states in zip(columns, wiring.n_states, strict=False)
    ]
    for node in np.flatnonzero(
        (settings == GAP).any(axis=tuple(range(settings.ndim - 1)))
    ).tolist():
        fill = priors[node][:, None] if node < wiring.n_inputs else 1
        messages[node] += fill * (columns[node] == GAP)
    return messages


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
