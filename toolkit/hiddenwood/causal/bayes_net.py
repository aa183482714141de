"""A wiring with its conditional probability tables, and small operations on such tables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.causal.inference.elimination import elimination_plan
from hiddenwood.causal.inference.messages import is_certain
from hiddenwood.causal.inference.passes import ENTRIES_A_BATCH, forward
from hiddenwood.causal.model.observations import input_messages
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import WIDEST_TABLE, as_one_table, n_rows

# A gate with more rows stays a chain, whatever its parents' states.
LONGEST_TABLE = 2**WIDEST_TABLE


@dataclass(frozen=True)
class BayesNet:
    """A Bayesian network whose nodes and states are numbers: inputs first, and the target last.

    A table has a row for each combination of the parents' states, in which the last parent changes
    fastest. While the network is being learned, entries may be negative.
    """

    wiring: Wiring
    tables: tuple[Floats, ...]  # by node: (table rows, states). An input's one row is its prior.

    @classmethod
    def of(cls, wiring: Wiring, gate_tables: Sequence[Floats]) -> "BayesNet":
        """A network with uniform priors. Each gate gets as many states as its table has columns."""
        tables = (*(prior[None] for prior in wiring.uniform_priors), *gate_tables)
        return cls(wiring.with_states([table.shape[-1] for table in tables]), tables)

    @classmethod
    def of_chains(cls, wiring: Wiring, chains: Sequence[Sequence[Floats]]) -> "BayesNet":
        """The reverse of `chains`. A chain becomes one table, unless its gate is too wide for one.

        The `wiring` has no helpers.
        """
        wide, tables = set(), list[Floats]()
        for node, chain in zip(wiring.gates, chains, strict=True):
            is_long = len(wiring.parents[node]) > WIDEST_TABLE or n_rows(chain) > LONGEST_TABLE
            if len(chain) > 1 and is_long:
                wide.add(node)
            tables += chain if node in wide else [as_one_table(chain)]
        return cls.of(wiring.chained(wide), tables)

    def chains(self) -> list[list[Floats]]:
        """For each gate that is no helper, the tables of its helpers and then its own."""
        groups = groupby(self.wiring.gates, self.wiring.owner.__getitem__)
        return [[self.tables[node] for node in nodes] for _, nodes in groups]

    @property
    def gate_tables(self) -> tuple[Floats, ...]:
        return self.tables[self.wiring.n_inputs :]

    @property
    def priors(self) -> list[Floats]:
        return [table[0] for table in self.tables[: self.wiring.n_inputs]]

    def with_priors(self, priors: Sequence[Floats]) -> "BayesNet":
        return BayesNet(self.wiring, (*(prior[None] for prior in priors), *self.gate_tables))

    def with_inputs_in(self, order: Sequence[int]) -> "BayesNet":
        """The same network, whose input i is this one's input `order[i]`."""
        old = [*order, *self.wiring.gates]
        number = np.argsort(old).tolist()
        parents = tuple(tuple(number[p] for p in self.wiring.parents[node]) for node in old)
        n_states = tuple(self.wiring.n_states[node] for node in old)
        wiring = Wiring(parents, n_states, self.wiring.helpers)
        return BayesNet(wiring, tuple(self.tables[node] for node in old))

    def rounded(self, score: Callable[[Floats], Floats] = np.asarray) -> "BayesNet":
        """The deterministic network in which each row has its state of the highest `score`."""
        tables = [np.eye(t.shape[1])[score(t).argmax(axis=1)] for t in self.gate_tables]
        return BayesNet.of(self.wiring, tables)

    def by_parents(self, node: int) -> Floats:
        """A gate's table with an axis for each parent, and a last one for its own states."""
        return self.tables[node].reshape(*self.wiring.parent_states(node), -1)

    def along(self, node: int, parent: int) -> Floats:
        """A gate's table as (one parent's states, the other parents' rows, its own states)."""
        moved = np.moveaxis(self.by_parents(node), self.wiring.parents[node].index(parent), 0)
        return moved.reshape(len(moved), -1, moved.shape[-1])

    def messages(self, settings: Ints) -> list[Floats]:
        """Every node's distribution, (states, rows). They are exact in a tree."""
        inputs = input_messages(self.wiring, settings, self.priors)
        has_gaps = settings.min(initial=0) == GAP
        return forward(self.wiring, self.gate_tables, inputs, None if has_gaps else settings)

    def predict(self, settings: Ints) -> Floats:
        """The target's distribution, (rows, target states). A gap follows its input's prior."""
        parts = self._batches(len(settings))
        return np.concatenate([self._target(self.messages(settings[part])).T for part in parts])

    def predict_mixed(self, inputs: Sequence[Floats]) -> Floats:
        """As `predict`, from each input's distribution in each row, (states, rows)."""
        parts = ([each[:, part] for each in inputs] for part in self._batches(inputs[0].shape[1]))
        messages = (forward(self.wiring, self.gate_tables, part) for part in parts)
        return np.concatenate([self._target(each).T for each in messages])

    def _batches(self, n_settings: int) -> list[slice]:
        entries = self.wiring.table_rows + sum(self.wiring.n_states)
        return batches(n_settings, max(64, ENTRIES_A_BATCH // entries))

    def _target(self, messages: Sequence[Floats]) -> Floats:
        """The target's message, (target states, rows), which is exact in any wiring.

        The forward pass is exact if every shared cause is certain, as in a fault tree with all its
        inputs set. Otherwise the uncertain nodes and their descendants are eliminated.
        """
        wiring = self.wiring
        if all(is_certain(messages[node]) for node in wiring.shared):
            return messages[-1]
        eliminated = {wiring.target}
        for node, parents in enumerate(wiring.parents):
            if eliminated.intersection(parents) or not is_certain(messages[node]):
                eliminated.add(node)
        plan, parts = elimination_plan(wiring, frozenset(eliminated)), []
        for rows in batches(messages[0].shape[1], ENTRIES_A_BATCH // plan.entries):
            _, factors = plan.run(self.gate_tables, [m[:, rows] for m in messages], np.einsum)
            parts.append(factors[-1])
        return np.hstack(parts)


def through_parent(table: Floats, parent_states: Sequence[int], place: int, mix: Floats) -> Floats:
    """A table over new states of the parent at `place`.

    Each row of `mix`, which is (new states, old states), gives a new state as a mix of the old.
    """
    mixed: Floats = mix @ table.reshape(math.prod(parent_states[:place]), parent_states[place], -1)
    return mixed.reshape(-1, table.shape[-1])


def restate_parent(wiring: Wiring, tables: list[Floats], node: int, mix: Floats) -> None:
    """Give a node new states in the tables of all its children, as `through_parent` does in one.

    `tables` is changed in place. It ends with the target's table, and may lack those of the inputs.
    """
    for child in wiring.children[node]:
        place, position = child - len(wiring.parents), wiring.parents[child].index(node)
        tables[place] = through_parent(tables[place], wiring.parent_states(child), position, mix)


def two_states(chances: Floats) -> Floats:
    """Distributions over two states, (rows, 2), from the probability of the second in each row."""
    return np.column_stack([1 - chances, chances])


def total_variation(first: Floats, second: Floats) -> Floats:
    """The distance between distributions along the last axis. It is the error everywhere here."""
    distance: Floats = np.abs(first - second).sum(axis=-1) / 2
    return distance


def as_distributions(table: Floats) -> Floats:
    """The table with negative entries set to 0, and rows that sum to 1."""
    positive = np.maximum(table, 0)
    positive += ~positive.any(axis=-1, keepdims=True)  # A row of zeros becomes uniform.
    valid: Floats = positive / positive.sum(axis=-1, keepdims=True)
    return valid
