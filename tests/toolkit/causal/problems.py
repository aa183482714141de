"""Small random networks, and their predictions by enumeration."""

import numpy as np
from hypothesis import strategies as st

from hiddenwood.arrays import GAP, all_states
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.fit.em import random_tables
from hiddenwood.causal.model.wiring import Wiring

SEEDS = st.integers(0, 10**6)


def random_net(rng, n_inputs=4, *, shared=False, most_states=3):
    """Gates of two or three parents. If causes are `shared`, each gets any earlier node too."""
    loose, parents = list(range(n_inputs)), [()] * n_inputs
    while len(loose) > 1:
        rng.shuffle(loose)
        count = int(rng.integers(2, 4))
        extra = [int(rng.integers(len(parents)))] if shared else []
        parents.append(tuple(dict.fromkeys([*loose[:count], *extra])))
        loose = [*loose[count:], len(parents) - 1]
    wiring = Wiring(tuple(parents), tuple(rng.integers(2, most_states + 1, len(parents)).tolist()))
    net = BayesNet.of(wiring, [table[0] for table in random_tables(wiring, 1, rng)])
    return net.with_priors([rng.dirichlet(np.full(count, 3)) for count in wiring.input_states])


def every_setting(net):
    return all_states(net.wiring.input_states)


def enumerated(net, setting):
    """The target's distribution at one setting, as a sum over the states of all nodes."""
    wiring, states = net.wiring, all_states(net.wiring.n_states)
    weights = np.ones(len(states))
    for node, state in enumerate(setting):
        column = states[:, node]
        weights *= net.priors[node][column] if state == GAP else column == state
    for node in wiring.gates:
        weights *= net.by_parents(node)[tuple(states[:, [*wiring.parents[node], node]].T)]
    return np.bincount(states[:, -1], weights)


def task_for(net, wiring=None, budget=None):
    """The task of learning a network from no examples."""
    wiring = wiring or net.wiring
    log = AnswerLog(wiring, net.predict, budget)
    return Task(wiring, log, every_setting(net)[:0], [1] * len(wiring.parents))
