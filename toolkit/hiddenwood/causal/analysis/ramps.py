"""A network in which the values along ramps are states of their own.

A value on a ramp is a mix of the states at its ends. That gives the right mean, but an input that
was always at one end or the other would vary more. The two points of Gauss's rule on each ramp give
the right variance too, since the outcome is linear there.
"""

from collections.abc import Mapping

import numpy as np

from hiddenwood.causal.bands import Bands
from hiddenwood.causal.bayes_net import BayesNet, through_parent

_GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)  # as shares of the way along a ramp


def with_ramps(net: BayesNet, bands: Mapping[int, Bands]) -> BayesNet:
    """The network in which each of these inputs has two more states for each of its ramps."""
    for node, own in bands.items():
        starts, lengths = own.lasts[:-1], (own.firsts[1:] - own.lasts[:-1]) * own.ramps[1:]
        on_ramps = starts[:, None] + lengths[:, None] * _GAUSS
        mixes = own.weights(np.append(own.firsts, on_ramps))
        widths = np.append(own.lasts - own.firsts + own.sliver, np.repeat(lengths / 2, 2))
        # Each state's prior is spread over the values that it has a part in.
        spread = mixes * widths
        prior = net.priors[node] @ (spread / spread.sum(axis=1, keepdims=True))
        wiring, tables = net.wiring, list(net.tables)
        tables[node] = prior[None]
        for child in wiring.children[node]:
            place = wiring.parents[child].index(node)
            tables[child] = through_parent(
                tables[child], wiring.parent_states(child), place, mixes.T
            )
        net = BayesNet(wiring.with_states([table.shape[1] for table in tables]), tuple(tables))
    return net
