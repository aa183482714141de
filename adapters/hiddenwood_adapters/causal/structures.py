"""The structure to learn, from whatever a learner or a study was given."""

from collections.abc import Sequence
from typing import Any

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.structure import Structure

MAX_TABLE_ENTRIES = 2**24


def target_of(network: Any, target: str | None) -> str:
    """`target`, or else the network's one node without children."""
    if target is not None:
        return target
    sinks = [str(node) for node in network.nodes if not network.out_degree(node)]
    if len(sinks) != 1:
        raise InputError(
            f"Name the target with --target or target=. Nodes without children: {listing(sinks)}."
        )
    return sinks[0]


def as_structure(source: Any, target: str | None, inputs: Sequence[str] | None) -> Structure:
    """A structure whose tables are small enough to learn, from a structure or a network."""
    if not isinstance(source, Structure):
        if target is None:
            raise InputError("Give a Structure, or a pgmpy network together with target=.")
        source = Structure.from_network(source, target, inputs=inputs)
    elif target not in (None, source.target):
        raise InputError(f"The structure's target is {source.target!r}, not {target!r}.")
    elif inputs is not None and set(inputs) != set(source.inputs):
        raise InputError("inputs= picks a part of a network. A Structure has its own inputs.")
    structure: Structure = source
    wiring = structure.wiring
    for node in wiring.gates:
        if wiring.n_rows(node) * wiring.n_states[node] > MAX_TABLE_ENTRIES:
            raise InputError(
                f"The table of {structure.nodes[node]!r}, with its {len(wiring.parents[node])} "
                f"parents, would pass the limit of {MAX_TABLE_ENTRIES:,} entries. Group the "
                "parents under hidden nodes."
            )
    return structure
