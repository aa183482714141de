"""Walking a directed graph that is given by each node's parents."""

from collections.abc import Collection, Mapping, Sequence

Parents = Mapping[str, Sequence[str]]


def upstream(parents: Parents, target: str, inputs: Collection[str] = ()) -> list[str]:
    """The target and its ancestors, each after its parents. The walk stops at the `inputs`.

    This is a depth-first search with a stack of its own, since a tree may be thousands deep.

    >>> upstream({"y": ["h", "c"], "h": ["a"], "other": ["a"]}, "y")
    ['a', 'h', 'c', 'y']
    """
    order: list[str] = []
    seen = {target}
    stack = [(target, iter(parents[target]))]
    while stack:
        node, unvisited = stack[-1]
        parent = next((each for each in unvisited if each not in seen), None)
        if parent is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(parent)
            stack.append((parent, iter(() if parent in inputs else parents.get(parent, ()))))
    return order
