"""Control normal form (Tadepalli, Barrie and Russell, 2019) for pgmpy networks.

The mathematics is in the toolkit's `causal.exact.normalize`. This module checks and converts.
"""

from __future__ import annotations

from dataclasses import replace

from networkx import descendants

from hiddenwood.causal.exact.normalize import normalize as normalize_tree
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.structure import Structure, check_tree
from hiddenwood_adapters.causal.tables import numbered_net
from hiddenwood_adapters.networks.nodes import from_pgmpy, parents_and_states, to_pgmpy
from hiddenwood_adapters.networks.unknown_rows import refusal


class Normalizer:
    """Puts the causal tree of `target` in control normal form, with the same predictions.

    In that form each hidden table holds a 0 and a 1, so some setting turns the node fully off and
    some fully on. Hidden nodes must have two states; inputs and the target may have any number.

    Parameters
    ----------
    target : str
        The node whose causes form the tree.

    Examples
    --------
    >>> import io, hiddenwood as hw
    >>> network = hw.read_network(io.StringIO('''
    ...     variable a { type discrete [2] { off, on }; }
    ...     variable h { type discrete [2] { off, on }; }
    ...     variable y { type discrete [2] { off, on }; }
    ...     probability (a) { table 0.5, 0.5; }
    ...     probability (h | a) { (off) 0.75, 0.25; (on) 0.25, 0.75; }
    ...     probability (y | h) { (off) 1, 0; (on) 0, 1; }'''))
    >>> normal = hw.Normalizer("y").transform(network)
    >>> [normal.get_cpds(node).values[1].tolist() for node in ("h", "y")]
    [[0.0, 1.0], [0.25, 0.75]]
    """

    def __init__(self, target: str) -> None:
        self.target = target

    def transform(self, network: Network) -> Network:
        """A new network. Nodes outside the tree are kept, unless a hidden node acts on them."""
        structure = Structure.from_network(network, self.target)
        check_tree(structure, "Control normal form")
        parents, states = parents_and_states(network)
        # `from_network` folds a wide gate's helpers into one gate. Every table must be normalised,
        # so the structure is built again with each helper as a hidden node.
        in_tree = upstream(parents, self.target)
        structure = Structure(
            {name: parents[name] for name in in_tree},
            {name: states.get(name, 2) for name in in_tree},
        )
        hidden = set(structure.hidden)
        if not_boolean := [name for name in structure.hidden if len(structure.states[name]) != 2]:
            raise InputError(
                f"Control normal form needs Boolean hidden nodes, but {listing(not_boolean)} "
                "must then have exactly two states."
            )
        nodes = dict(from_pgmpy(network))
        gates = {name: nodes[name] for name in (*structure.hidden, self.target)}
        if any(node.notes.unknown for node in gates.values()):
            raise refusal("Control normal form", gates)
        tree = normalize_tree(numbered_net(structure, nodes))
        for name, table in zip([*structure.hidden, self.target], tree.gate_tables, strict=True):
            nodes[name] = replace(nodes[name], table=table)

        lost = {
            name
            for child in network.nodes
            if child not in structure.parents and set(parents[child]) & hidden
            for name in (child, *descendants(network, child))
        }
        if lost:
            warn(
                f"Left out {listing(sorted(lost, key=str))}: hidden nodes act on them, and "
                "normalising changes what the states of those nodes mean."
            )
        return to_pgmpy({name: node for name, node in nodes.items() if name not in lost})


def normalize(network: Network, target: str) -> Network:
    """Shorthand for ``Normalizer(target).transform(network)``."""
    return Normalizer(target).transform(network)
