"""Exact answers to experiments on a known network."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.subtrees import choose_inputs
from hiddenwood.errors import InputError
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import numbered_tree
from hiddenwood_adapters.networks.nodes import Nodes, from_pgmpy, parents_and_states


class DoOracle:
    """P(target | do(inputs)) on any discrete pgmpy network, exact and batched.

    Parameters
    ----------
    network : pgmpy.models.DiscreteBayesianNetwork
        Its tables are copied; later changes to it have no effect.
    target : str
    inputs : list of str, optional
        The nodes that an experiment sets. They may have parents, which then have no say in them.
        The default is the target's causes that have no parents. All other nodes are summed out.

    Examples
    --------
    >>> import io, hiddenwood as hw
    >>> network = hw.read_network(io.StringIO('''
    ...     variable rain { type discrete [2] { no, yes }; }
    ...     variable grass { type discrete [2] { dry, wet }; }
    ...     probability (rain) { table 0.8, 0.2; }
    ...     probability (grass | rain) { (no) 0.9, 0.1; (yes) 0.25, 0.75; }'''))
    >>> hw.DoOracle(network, "grass")({"rain": ["yes"]})
    array([[0.25, 0.75]])
    """

    def __init__(
        self, network: Network, target: str, *, inputs: Sequence[str] | None = None
    ) -> None:
        parents, states = parents_and_states(network)
        self.target = target
        self.inputs = choose_inputs(parents, target, inputs)
        for name in self.inputs:
            if name not in states:
                raise InputError(f"{name!r} has no table, so its states are unknown.")
        chosen = set(self.inputs)
        causes = upstream(parents, target, chosen)
        nodes = from_pgmpy(network, [name for name in causes if name not in chosen])
        self.codec = Codec(self.inputs, target, states, parents)

        if chosen == {name for name in causes if name in chosen or not parents[name]}:
            wiring: dict[str, list[str]] = {name: [] for name in self.inputs} | {
                name: parents[name] for name in nodes
            }
            structure = Structure(wiring, {name: states[name] for name in causes})
            self._predict = numbered_tree(structure, nodes).predict
        else:
            sizes = {name: len(states[name]) for name in causes}
            self._predict = _Elimination(nodes, sizes, self.inputs, target).predict

    def __call__(self, settings: Settings) -> Floats:
        """The target's distribution at each setting: (rows, target states)."""
        return self._predict(self.codec.encode(settings))

    def __repr__(self) -> str:
        return f"<DoOracle of {self.target!r}: {len(self.inputs)} inputs>"


class _Elimination:
    """Inference where some causes are not set: slice each table at the setting, then contract."""

    def __init__(
        self, nodes: Nodes, sizes: dict[Any, int], inputs: Sequence[str], target: str
    ) -> None:
        column = {name: place for place, name in enumerate(inputs)}
        self._tables: list[tuple[Floats, list[int]]] = []
        scopes: list[tuple[Hashable, ...]] = []
        for name, node in nodes.items():
            axes = [*node.parents, name]
            fixed = [axis for axis in axes if axis in column]
            free = [axis for axis in axes if axis not in column]
            table = node.table.reshape([sizes[axis] for axis in axes])
            table = table.transpose([axes.index(axis) for axis in fixed + free])
            self._tables.append((table, [column[axis] for axis in fixed]))
            scopes.append(tuple(free))
        self._plan = contraction.plan(scopes, sizes, keep=(target,))
        self._entries = self._plan.largest + sum(table.size for table, _ in self._tables)

    def predict(self, settings: Ints) -> Floats:
        answers = np.empty((len(settings), self._tables[-1][0].shape[-1]))
        for part in batches(len(settings), 2**23 // self._entries):
            factors = [
                table[tuple(settings[part, columns].T)] if columns else table[None]
                for table, columns in self._tables
            ]
            weights, _ = contraction.contract(self._plan, factors)
            answers[part] = weights / weights.sum(axis=1, keepdims=True)
        return answers
