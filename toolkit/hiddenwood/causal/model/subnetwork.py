"""Finding the part of a network that lies between some inputs and a target."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood.graphs import Parents, upstream


def choose_inputs(parents: Parents, target: str, inputs: Sequence[str] | None) -> list[str]:
    """The user's inputs, checked; by default, the target's causes that have no parents."""
    if target not in parents:
        raise unknown_name("node", target, parents)
    if inputs is None:
        if not parents[target]:
            raise InputError(f"The target {target!r} has no parents, so no input acts on it.")
        causes = set(upstream(parents, target))
        return [node for node in parents if node in causes and not parents[node]]
    chosen = [inputs] if isinstance(inputs, str) else list(inputs)
    if not chosen:
        raise InputError("inputs is empty. Name at least one node, or leave it out.")
    seen: set[str] = set()
    for node in chosen:
        if node not in parents:
            raise unknown_name("node", node, parents)
        if node == target:
            raise InputError(f"{node!r} cannot be both the target and an input.")
        if node in seen:
            raise InputError(f"The input {node!r} is listed twice.")
        seen.add(node)
    return chosen


def between(parents: Parents, target: str, inputs: Sequence[str]) -> dict[str, list[str]]:
    """Parents of the nodes that lie on a path from an input to the target."""
    chosen = set(inputs)
    part: dict[str, list[str]] = {}
    for node in upstream(parents, target, chosen):
        reached = [] if node in chosen else [each for each in parents[node] if each in part]
        if reached or node in chosen:
            part[node] = reached
    return part


def shared_causes(parents: Parents, target: str, inputs: Sequence[str]) -> dict[str, list[str]]:
    """Each node that acts on the target through several branches, with those branches.

    A cause that no input acts on is only noise in the node that it feeds, unless it feeds two.
    """
    chosen = set(inputs)
    part = between(parents, target, inputs)
    feeds: dict[str, dict[str, None]] = defaultdict(dict)
    for node in reversed(upstream(parents, target, chosen)):
        branches = {node: None} if node in part else feeds[node]
        for parent in () if node in chosen else parents[node]:
            feeds[parent].update(branches)
    return {node: list(branches) for node, branches in feeds.items() if len(branches) > 1}


def survey(parents: Parents) -> dict[str, tuple[int, int, str | None]]:
    """For each node that has parents, what its network would be like with that node as the target.

    That is the number of inputs, the number of hidden nodes, and a shared cause's name or None.
    """
    order = list(TopologicalSorter(parents).static_order())
    roots = sum(1 << place for place, node in enumerate(order) if not parents[node])
    causes: dict[str, int] = {}  # of a node and all above it, as bits by place in `order`
    found: dict[str, tuple[int, int, str | None]] = {}
    for place, node in enumerate(order):
        above = shared = 0
        for parent in parents[node]:
            shared |= above & causes[parent]
            above |= causes[parent]
        causes[node] = above | 1 << place
        inherited = (found[p][2] for p in parents[node] if p in found and found[p][2] is not None)
        cause = order[shared.bit_length() - 1] if shared else next(inherited, None)
        if parents[node]:
            found[node] = (above & roots).bit_count(), (above & ~roots).bit_count(), cause
    return found


def part_between(parents: Parents, target: str, inputs: Sequence[str]) -> dict[str, list[str]]:
    """`between`, or an error if that part alone cannot give the target's distribution."""
    part = between(parents, target, inputs)
    if idle := [node for node in inputs if node not in part]:
        raise InputError(
            f"No path leads from the input {listing(idle)} to {target!r}, except through "
            "other inputs."
        )
    for node, branches in shared_causes(parents, target, inputs).items():
        if node not in part:
            raise InputError(
                f"{node!r} acts through {listing(branches, 4)}, but no input acts on it. Make it "
                f"an input too: inputs={[*inputs, node]!r:.400}."
            )
    return part
