"""A survey of a network: how large a system each node would be, if it were the target."""

import pandas as pd

from hiddenwood.causal.model import subnetwork
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.structure import Structure, graph_of


def survey(network: Network | Structure) -> pd.DataFrame:
    """For each node that has parents, the size of the system that has it as its target.

    Returns
    -------
    pandas.DataFrame
        Indexed by node. `inputs` and `hidden` count its causes. `shared_cause` names one that acts
        through several branches, and is null where they form a tree.

    Examples
    --------
    >>> survey(Structure({"y": ["h", "c"], "h": ["a", "b"]})).loc["y", "inputs"].item()
    3
    """
    rows = [(node, *facts) for node, facts in subnetwork.survey(graph_of(network)[0]).items()]
    table = pd.DataFrame(rows, columns=["node", "inputs", "hidden", "shared_cause"], dtype=object)
    return table.astype({"inputs": int, "hidden": int}).set_index("node")
