"""The mixture as a Pyro model, and its training by SVI."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood_adapters.svi import train_tables

_ROWS_A_STEP = 512


def mixture(priors: Mapping[str, torch.Tensor], bins: torch.Tensor, n_rows: int) -> None:
    """Each row picks a component, which then draws the bin of every variable on its own.

    `priors` holds a Dirichlet's parameters, (variables, components, bins), for each group of
    variables with equally many bins. `bins` is a minibatch of the `n_rows` training rows, as places
    among all bins. A gap is the place after the last: its probability is 1, which sums it out.
    """
    first = next(iter(priors.values()))
    weights = pyro.sample("weights", dist.Dirichlet(first.new_ones(first.shape[1])))
    tables = [pyro.sample(site, dist.Dirichlet(each).to_event(2)) for site, each in priors.items()]
    logs = torch.cat([*(table.log().mT.flatten(0, 1) for table in tables), 0 * weights[None]])
    rows = torch.arange(len(bins), device=bins.device)
    with pyro.plate("rows", n_rows, subsample=rows):
        component = pyro.sample(
            "component", dist.Categorical(weights), infer={"enumerate": "parallel"}
        )
        in_each = torch.nn.functional.embedding_bag(bins, logs, mode="sum")
        pyro.factor("observed", in_each[rows, component])


class Sites:
    """Moves a mixture's tables and rows to the model's layout, and back."""

    def __init__(self, density: BinnedMixture) -> None:
        self._density = density
        grouped = defaultdict(list)
        for start, bins in zip(density.starts, density.bins, strict=False):
            grouped[f"tables_of_{bins.count}"].append(start + np.arange(bins.count))
        self._places = {site: np.array(places) for site, places in grouped.items()}
        order = np.concatenate([places.ravel() for places in self._places.values()])
        self._moved = np.append(np.argsort(order), len(order))

    def split(self, tables: Floats) -> dict[str, Floats]:
        return {site: tables[places].mT.astype(np.float32) for site, places in self._places.items()}

    def joined(self, sites: Mapping[str, Floats]) -> Floats:
        tables = np.empty_like(self._density.tables)
        for site, places in self._places.items():
            own = np.maximum(sites[site].astype(np.float64), 1e-12)
            tables[places] = (own / own.sum(axis=-1, keepdims=True)).mT
        return tables

    def bins(self, rows: Ints) -> Ints:
        return self._moved[np.where(rows < 0, -1, rows + self._density.starts[:-1])]


def fit_svi(
    start: BinnedMixture,
    rows: Ints,
    rng: np.random.Generator,
    *,
    prior: float,
    n_steps: int,
    learning_rate: float,
    device: str,
) -> BinnedMixture:
    """`prior` rows' worth of each variable's overall distribution is the prior, as in EM."""
    check_device(device)
    sites = Sites(start)
    overall = np.repeat((start.tables @ start.weights)[:, None], len(start.weights), axis=1)
    priors = {
        s: torch.tensor(p, device=device) for s, p in sites.split(1 + prior * overall).items()
    }
    size = min(_ROWS_A_STEP, len(rows))
    minibatches = (
        sites.bins(rows[rng.choice(len(rows), size, replace=False)]) for _ in range(n_steps)
    )
    trained = train_tables(
        mixture,
        {
            "weights": start.weights.astype(np.float32),
            **sites.split(np.maximum(start.tables, 1e-12)),
        },
        ((priors, torch.tensor(batch, device=device), len(rows)) for batch in minibatches),
        learning_rate=learning_rate,
        decay=0.1 ** (1 / n_steps),
        device=device,
    )
    weights = np.maximum(trained["weights"].astype(np.float64), 1e-12)
    return BinnedMixture(start.bins, weights / weights.sum(), sites.joined(trained))


def check_device(device: str) -> None:
    try:
        torch.empty(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"torch cannot use the device {device!r}: {error}") from error
