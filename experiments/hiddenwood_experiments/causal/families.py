"""Random causal trees, and the problems that experiments pose with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import all_certain
from hiddenwood.causal.model.observations import input_messages
from hiddenwood.causal.model.settings import natural_settings, uniform_settings
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.examples import likeliest_states
from hiddenwood_adapters.causal.oracles.network import DoOracle
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import named_net, numbered_net
from hiddenwood_adapters.networks.nodes import from_pgmpy, to_pgmpy


@dataclass(frozen=True)
class System:
    """A structure, the truth about it, and the settings that it meets."""

    structure: Structure
    answer: Callable[[Ints], Floats]  # settings by number to (rows, target states)
    usual: Ints | None = None  # the inputs' usual states; without them, settings are uniform
    every: Ints | None = None  # all settings, where the system is a table of them
    tree: BayesNet | None = None  # where it is a tree with tables

    @classmethod
    def of(cls, structure: Structure, tree: BayesNet, usual: Ints | None = None) -> "System":
        return cls(structure, tree.predict, usual, tree=tree)

    @property
    def network(self) -> Network:
        assert self.tree is not None
        return to_pgmpy(named_net(self.structure, self.tree))

    def disguised(self, order: Ints) -> "System":
        """The system without its wiring, and with its inputs renamed and put in this order.

        Only a Boolean system keeps its natural settings.
        """
        true, back = self.structure, np.argsort(order)
        names = [true.inputs[node] for node in order]
        states: dict[str, Any] = {f"v{n}": true.states[name] for n, name in enumerate(names)}
        states["y"] = float if true.is_numeric else true.states[true.target]
        usual = self.usual if set(self.wiring.n_states) == {2} else None
        return System(
            Structure.unwired(states, "y"),
            lambda settings: self.answer(settings[:, back]),
            None if usual is None else usual[order],
            None if self.every is None else self.every[:, order],
        )

    def draw(self, n_rows: int, rng: np.random.Generator) -> Ints:
        if self.usual is None:
            return uniform_settings(self.wiring, n_rows, rng)
        return natural_settings(self.wiring, self.usual, n_rows, rng)

    def draw_unseen(self, n_rows: int, seen: Ints, rng: np.random.Generator) -> Ints:
        """Settings outside `seen`. Where a small system has none left, any settings."""
        taken = {row.tobytes() for row in seen.astype(np.int64)}
        drawn = self.draw(20 * n_rows, rng).astype(np.int64)
        unseen = drawn[[row.tobytes() not in taken for row in drawn]]
        return np.resize(unseen if len(unseen) else drawn, (n_rows, drawn.shape[1]))

    @property
    def wiring(self) -> Wiring:
        return self.structure.wiring

    @property
    def is_boolean(self) -> bool:
        """Whether it is a Boolean tree, as the 2019 paper's methods need."""
        return set(self.wiring.n_states) == {2} and self.wiring.is_tree

    @cached_property
    def codec(self) -> Codec:
        return Codec.of(self.structure)

    def one_hot(self, settings: Ints) -> Floats:
        """Features for a learner that knows nothing of states."""
        return np.concatenate(input_messages(self.wiring, settings)).T

    def regressed(self, model: Any, settings: Ints, answers: Floats, test: Ints) -> Floats:
        """A regressor's answers at `test`. Where those it was given are certain, so are its own."""
        model.fit(self.one_hot(settings), answers)
        predicted: Floats = model.predict(self.one_hot(test)).reshape(len(test), -1)
        if self.structure.is_numeric or not all_certain(answers):
            return predicted
        return np.asarray(np.eye(answers.shape[1])[predicted.argmax(axis=1)])

    def frame(self, settings: Ints) -> Any:
        return self.codec.decode(settings)

    def oracle(self, settings: Any) -> Floats:
        return self.answer(self.codec.encode(settings))


def network_system(network: Network, target: str | None) -> System:
    """The causes of a node in a network. An input's usual state is its likeliest."""
    structure = Structure.from_network(network, target)
    usual, nodes = likeliest_states(network, structure), from_pgmpy(network, structure.nodes)
    if all(node.parents == structure.parents[name] for name, node in nodes.items()):
        return System.of(structure, numbered_net(structure, nodes), usual)
    oracle, codec = DoOracle(network, structure.target), Codec.of(structure)  # it has wide gates
    return System(structure, lambda codes: oracle(codec.decode(codes)), usual)


def binary_structure(n_inputs: int) -> Structure:
    """A full binary tree of Boolean nodes."""
    names = ["y", *(f"h{i}" for i in range(1, n_inputs - 1)), *(f"x{i}" for i in range(n_inputs))]
    return Structure({names[i]: names[2 * i + 1 : 2 * i + 3] for i in range(n_inputs - 1)})


def paper_tree(n_inputs: int, rng: np.random.Generator) -> System:
    """Each entry is a fair bit, moved inward by U(0, 0.1)."""
    return _noisy_gates(n_inputs, rng.integers(2, size=(n_inputs - 1, 4)), 0.1, rng)


def sensitive_tree(n_inputs: int, rng: np.random.Generator) -> System:
    """Like a paper tree, but every gate depends on both of its parents."""
    gates = (np.arange(16)[:, None] >> np.arange(4) & 1).reshape(16, 2, 2)
    both = [g.ravel() for g in gates if (g[0] != g[1]).any() and (g[:, 0] != g[:, 1]).any()]
    return _noisy_gates(n_inputs, rng.choice(both, n_inputs - 1), 0.1, rng)


def rare_outcome_tree(n_inputs: int, rng: np.random.Generator) -> System:
    """AND and OR gates moved inward by U(0, 0.02), met by natural settings around "0"."""
    bits = rng.choice([[0, 0, 0, 1], [0, 1, 1, 1]], n_inputs - 1)
    drawn = _noisy_gates(n_inputs, bits, 0.02, rng)
    return replace(drawn, usual=np.zeros(n_inputs, dtype=np.int64))


def multi_state_tree(n_inputs: int, rng: np.random.Generator) -> System:
    """Two to four states and two or three parents a node, with rows from Dirichlet(0.3)."""
    loose = [f"x{i}" for i in range(n_inputs)]
    parents: dict[str, list[str]] = {}
    while len(loose) > 1:
        rng.shuffle(loose)
        n_parents = int(rng.integers(2, 4))
        name = f"h{len(parents)}" if len(loose) > n_parents else "y"
        parents[name], loose = loose[:n_parents], [*loose[n_parents:], name]
    nodes = Structure(parents).nodes
    structure = Structure(parents, {name: int(rng.integers(2, 5)) for name in nodes})
    wiring = structure.wiring
    tables = [
        rng.dirichlet(np.full(wiring.n_states[node], 0.3), wiring.n_rows(node))
        for node in wiring.gates
    ]
    return System.of(structure, BayesNet.of(wiring, tables))


def formula(n_inputs: int, rng: np.random.Generator) -> System:
    """Random sums and products, two terms at a time, that use each input of three levels once."""
    loose, levels = [f"x{i}" for i in range(n_inputs)], rng.uniform(0.5, 3, (n_inputs, 3))
    parents: dict[str, list[str]] = {name: [] for name in loose}
    while len(loose) > 1:
        rng.shuffle(loose)
        name = f"h{len(parents)}" if len(loose) > 2 else "y"
        parents[name], loose = loose[:2], [*loose[2:], name]
    states: dict[str, Any] = {name: 3 for name, own in parents.items() if not own}
    structure = Structure(parents, states | {"y": float})
    is_sum = rng.random(len(parents)) < 0.5

    def answer(settings: Ints) -> Floats:
        values = list(levels[np.arange(n_inputs), settings].T)
        for node in structure.wiring.gates:
            one, other = (values[parent] for parent in structure.wiring.parents[node])
            values.append(one + other if is_sum[node] else one * other)
        return np.asarray(values[-1][:, None])

    return System(structure, answer)


def _noisy_gates(n_inputs: int, bits: Ints, noise: float, rng: np.random.Generator) -> System:
    structure = binary_structure(n_inputs)
    on = np.abs(bits - rng.uniform(0, noise, bits.shape))
    return System.of(
        structure, BayesNet.of(structure.wiring, list(np.stack([1 - on, on], axis=-1)))
    )


FAMILIES = {
    "paper": paper_tree,
    "sensitive": sensitive_tree,
    "rare-outcome": rare_outcome_tree,
    "multi-state": multi_state_tree,
}
