"""A causal tree with hidden nodes as a Pyro model, and its training by SVI."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from hiddenwood.arrays import Floats
from hiddenwood.causal.em import Fits, expected_counts
from hiddenwood.causal.observations import Observations
from hiddenwood.causal.passes import Pass
from hiddenwood.causal.tree import input_messages
from hiddenwood.causal.wiring import Wiring
from hiddenwood_adapters.svi import train_tables


def latent_tree(
    wiring: Wiring,
    inputs: Sequence[torch.Tensor],
    counts: torch.Tensor,
    n_fits: int,
    smoothing: float,
) -> None:
    """Draw every table row from a Dirichlet, pass the settings through, and see the outcomes.

    The forward pass sums the hidden nodes out. Pyro's own enumeration spends a tensor dimension
    on each, and runs out of them at 64.
    """
    tables: dict[int, torch.Tensor] = {}
    for site, nodes in sites(wiring).items():
        shape = (n_fits, len(nodes), wiring.n_rows(nodes[0]), wiring.n_states[nodes[0]])
        prior = dist.Dirichlet(counts.new_full(shape, 1 + smoothing)).to_event(3)
        tables.update(zip(nodes, pyro.sample(site, prior).unbind(1), strict=True))
    target = Pass(wiring, [tables[node] for node in wiring.gates], inputs, torch.einsum).target
    pyro.factor("outcomes", (counts * target.log()).sum())


def sites(wiring: Wiring) -> Mapping[str, list[int]]:
    """Tables of one shape share a site, since Pyro's overhead is per site."""
    grouped = defaultdict(list)
    for node in wiring.gates:
        grouped[f"tables_{wiring.n_rows(node)}x{wiring.n_states[node]}"].append(node)
    return grouped


def fit_svi(
    wiring: Wiring, start: Sequence[Floats], data: Observations, *, smoothing: float, max_iter: int
) -> Fits:
    """The counterpart of `fit_em`, by gradient."""
    first = wiring.n_inputs
    stacked = {
        site: np.stack([start[node - first] for node in nodes], axis=1).astype(np.float32)
        for site, nodes in sites(wiring).items()
    }
    inputs = [torch.tensor(m, dtype=torch.float32) for m in input_messages(wiring, data.settings)]
    counts = torch.tensor(data.counts.mT, dtype=torch.float32)
    arguments = (wiring, inputs, counts, len(start[0]), smoothing)
    trained = train_tables(
        latent_tree,
        stacked,
        repeat(arguments, max_iter),
        learning_rate=0.3,
        decay=0.1 ** (1 / max_iter),
    )
    tables = list(start)
    for site, nodes in sites(wiring).items():
        for place, node in enumerate(nodes):
            table = trained[site][:, place].astype(np.float64)
            tables[node - first] = table / table.sum(axis=-1, keepdims=True)
    return Fits(tables, expected_counts(wiring, tables, data).scores)
