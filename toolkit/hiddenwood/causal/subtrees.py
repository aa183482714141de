"""Finding the causal tree inside a larger network, or what stands in its way."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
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


def suggest_inputs(parents: Parents, target: str, keep: Collection[str] = ()) -> list[str]:
    """Inputs under which the target heads a tree, as far upstream as a greedy search gets."""
    taken = {target, *parents[target]}
    frontier = deque(parents[target])
    inputs = []
    while frontier:
        node = frontier.popleft()
        if node in keep or not parents[node] or taken.intersection(parents[node]):
            inputs.append(node)
        else:
            taken.update(parents[node])
            frontier.extend(parents[node])
    return inputs


def survey(parents: Parents) -> tuple[dict[str, tuple[int, int]], dict[str, str]]:
    """The nodes whose causes form a tree, with its numbers of inputs and hidden nodes; and for
    each other node that has parents, a shared cause that spoils it.
    """
    order = list(TopologicalSorter(parents).static_order())
    causes: dict[str, int] = {}  # of a node and all above it, as bits by place in `order`
    sizes: dict[str, tuple[int, int]] = {}
    spoiled: dict[str, str] = {}
    for place, node in enumerate(order):
        above = shared = 0
        for parent in parents[node]:
            shared |= above & causes[parent]
            above |= causes[parent]
        causes[node] = above | 1 << place
        if shared:
            spoiled[node] = order[shared.bit_length() - 1]
        elif inherited := [spoiled[parent] for parent in parents[node] if parent in spoiled]:
            spoiled[node] = inherited[0]
        elif parents[node]:
            n_inputs = sum(sizes[p][0] if parents[p] else 1 for p in parents[node])
            sizes[node] = n_inputs, above.bit_count() - n_inputs
    return sizes, spoiled


def subtree(parents: Parents, target: str, inputs: Sequence[str]) -> dict[str, list[str]]:
    """The tree between `inputs` and `target`, or an error that says why there is none."""
    part = between(parents, target, inputs)
    if idle := [node for node in inputs if node not in part]:
        raise InputError(
            f"No path leads from the input {listing(idle)} to {target!r}, except through "
            "other inputs."
        )
    if shared := shared_causes(parents, target, inputs):
        told = [f"{node!r} acts through {listing(shared[node], 4)}" for node in list(shared)[:8]]
        rest = f"; and {len(shared) - 8} more shared causes" if len(shared) > 8 else ""
        raise InputError(
            f"The causes of {target!r} do not form a tree: {'; '.join(told)}{rest}. "
            f"With inputs={suggest_inputs(parents, target, set(inputs))!r} they would."
        )
    return part
