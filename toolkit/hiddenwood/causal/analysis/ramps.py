"""A network in which the values along ramps are states of their own.

A value on a ramp is a mix of the states at its ends. That gives the right mean, but an input that
was always at one end or the other would vary more. The two points of Gauss's rule on each ramp give
the right variance too, since the outcome is linear there.
"""

from collections.abc import Mapping

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.bayes_net import BayesNet, restate_parent
from hiddenwood.causal.model.wiring import Wiring

_GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)  # as shares of the way along a ramp


def with_mixes(net: BayesNet, mixes: Mapping[int, Floats]) -> BayesNet:
    """The network in which each of these inputs acts as a mix of its states, whatever it is set to.

    A new gate draws the state, so that all the input's children see the same one.
    """
    wiring, n_inputs = net.wiring, net.wiring.n_inputs
    number = [node + len(mixes) * (node >= n_inputs) for node in range(len(wiring.parents))]
    for place, node in enumerate(mixes):
        number[node] = n_inputs + place
    moved = (tuple(number[parent] for parent in own) for own in wiring.parents[n_inputs:])
    parents = (*wiring.parents[:n_inputs], *((node,) for node in mixes), *moved)
    drawing = (np.tile(mix, (len(mix), 1)) for mix in mixes.values())
    tables = (*net.tables[:n_inputs], *drawing, *net.gate_tables)
    n_states = tuple(table.shape[1] for table in tables)
    return BayesNet(Wiring(parents, n_states, frozenset(number[n] for n in wiring.helpers)), tables)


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
        restate_parent(wiring, tables, node, mixes.T)
        net = BayesNet(wiring.with_states([table.shape[1] for table in tables]), tuple(tables))
    return net
