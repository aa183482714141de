"""Which nodes of a network head a causal tree."""

import pandas as pd

from hiddenwood.causal import subtrees
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.structure import Structure, graph_of


def survey(network: Network | Structure) -> pd.DataFrame:
    """For each node that has parents, the size of the tree that it heads, or why it heads none.

    Returns
    -------
    pandas.DataFrame
        Indexed by node. `inputs` and `hidden` count the nodes of its tree. Where its causes form
        none, they are null, and `spoiled_by` names a cause that acts through several branches.

    Examples
    --------
    >>> survey(Structure({"y": ["h", "c"], "h": ["a", "b"]})).loc["y", "inputs"].item()
    3
    """
    sizes, spoiled = subtrees.survey(graph_of(network)[0])
    rows: list[tuple[object, ...]] = [(node, *size, None) for node, size in sizes.items()]
    rows += [(node, None, None, cause) for node, cause in spoiled.items()]
    table = pd.DataFrame(rows, columns=["node", "inputs", "hidden", "spoiled_by"], dtype=object)
    return table.astype({"inputs": "Int64", "hidden": "Int64"}).set_index("node")
