"""Control normal form: Table 1 of Tadepalli, Barrie and Russell (2019).

From the inputs up, stretch each hidden table so that it holds a 0 and a 1, and make up for that
in the child's table. Predictions do not change.
"""

import numpy as np

from hiddenwood.causal.bayes_net import BayesNet, as_distributions, restate_parent, two_states

_ROUNDING = 4 * np.finfo(np.float64).eps  # A table's entry takes a few operations to compute.


def normalize(net: BayesNet) -> BayesNet:
    """The same function in control normal form. Hidden nodes have two states.

    Hidden tables may come with entries outside [0, 1], as ControlExp's do. A constant hidden node
    ends up always in its first state.
    """
    wiring, tables = net.wiring, list(net.tables)
    for node in wiring.hidden:
        on = tables[node][:, 1]
        low, high = on.min(), on.max()
        if high - low <= _ROUNDING:
            high, stretched = low, np.zeros_like(on)
        else:
            stretched = (on - low) / (high - low)
        tables[node] = two_states(stretched)
        restate_parent(wiring, tables, node, two_states(np.array([low, high])))
    if tables[-1].min() < 0:
        tables[-1] = as_distributions(tables[-1])
    return BayesNet(wiring, tuple(tables))
