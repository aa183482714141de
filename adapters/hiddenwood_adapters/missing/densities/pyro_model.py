"""The mixture of uncorrelated components as a Pyro model, and its training.

By Fisher's identity, the gradient of a mixture's log-likelihood gives EM's expected counts. So EM
can run on the Pyro model itself, and so can Pyro's own stochastic inference.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.density.bins import Bins, bin_starts
from hiddenwood.missing.density.mixture import NEGLIGIBLE, BinnedMixture
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters import svi

# For `method="svi"`: Adam's steps, its first learning rate, which falls to a tenth, and the rows of
# a minibatch. Together they see as many rows as ten steps of EM do on 10,000.
_ADAM = 200, 0.1, 512


def mixture(priors: Mapping[str, dist.Distribution], bins: torch.Tensor, n_rows: int) -> None:
    """Each row picks a component, which is summed out, and draws every variable's bin on its own.

    `priors` starts with a Dirichlet for the weights. Then it has one over (variables, components,
    bins) for each group of variables with equally many bins. `bins` (rows, variables) is a
    minibatch of the `n_rows` training rows, as places among all bins. A gap is the place after the
    last, whose probability is 1.
    """
    weights, *tables = (pyro.sample(site, prior) for site, prior in priors.items())
    # `logs` is (all bins + 1, components). Adding up a row's entries gives its log-likelihood in
    # each component.
    by_bin = [table.log().mT.flatten(-3, -2) for table in tables]
    logs = torch.cat([*by_bin, 0 * weights.unsqueeze(-2)], dim=-2).movedim(-2, 0)
    sums = torch.nn.functional.embedding_bag(bins, logs.flatten(1), mode="sum")
    joint = sums.unflatten(1, weights.shape) + weights.log()
    # This is logsumexp over the components.
    peak = joint.detach().amax(dim=-1, keepdim=True)
    odds = (joint - peak).clamp(min=NEGLIGIBLE).exp()  # Denormal numbers would be slow.
    # Particles that are drawn side by side stand left of the plate of rows.
    observed = (odds.sum(dim=-1).log() + peak[..., 0]).reshape(len(bins), *weights.shape[:-2])
    with pyro.plate("rows", n_rows, subsample=torch.arange(len(bins), device=bins.device)):
        pyro.factor("observed", observed.movedim(0, -1))


@dataclass(frozen=True, eq=False)
class MixtureModel:
    """What `Mixture.pyro_model` returns. It is called without arguments."""

    _model: Callable[[], None]
    _density: Callable[[Mapping[str, Any]], Any]

    def __call__(self) -> None:
        self._model()

    def density(self, sites: Mapping[str, Any]) -> Any:
        """A fitted `Mixture` with one value of each site, such as a guide's median."""
        return self._density(sites)


class Sites:
    """Moves a `BinnedMixture` to the model's sites, trains it there, and moves it back.

    Rows are (rows, variables) of the coarse bins.
    """

    def __init__(self, bins: Sequence[Bins], device: str = "cpu") -> None:
        try:
            torch.empty(1, device=device)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"torch cannot use the device {device!r}: {error}") from error
        self._bins, self._starts, self._device = bins, bin_starts(bins), device
        grouped = defaultdict(list)
        for start, each in zip(self._starts, bins, strict=False):
            grouped[f"tables_of_{each.count}"].append(start + np.arange(each.count))
        # For each site, the places of its (variables, bins) among all bins.
        self._places = {site: np.array(places) for site, places in grouped.items()}
        order = np.concatenate([places.ravel() for places in self._places.values()])
        # For each bin, and last for a gap, its place when the sites are laid end to end.
        self._moved = np.append(np.argsort(order), len(order))

    def expected_counts(self, density: BinnedMixture, rows: Ints) -> Floats:
        """EM's statistics, as `mixture.expected_counts` gives them, from the model's gradient."""
        tables = self._split(density.weights, density.tables)
        priors = self._priors(tables, torch.float64)  # They are no part of the likelihood.
        parts = (rows[part] for part in row_batches(len(rows), 4 * len(density.weights)))
        arguments = ((priors, self._rows(part), len(part)) for part in parts)
        counts, _ = svi.expected_counts(mixture, tables, arguments, self._device)
        return np.vstack([self._joined(counts), counts["weights"]])

    def by_gradients(
        self, start: BinnedMixture, rows: Ints, prior: float, rng: np.random.Generator
    ) -> BinnedMixture:
        """Pyro's SVI, under `prior` rows' worth of each variable's overall distribution."""
        n_steps, rate, size = _ADAM
        ones = np.ones_like(start.weights)
        overall = np.outer(start.tables @ start.weights, ones)
        priors = self._priors(self._split(ones, 1 + prior * overall), torch.float32)
        minibatches = (rows[sample_rows(len(rows), size, rng)] for _ in range(n_steps))
        first = self._split(start.weights, np.maximum(start.tables, 1e-12))
        trained = svi.train_tables(
            mixture,
            {site: table.astype(np.float32) for site, table in first.items()},
            ((priors, self._rows(batch), len(rows)) for batch in minibatches),
            learning_rate=rate,
            decay=0.1 ** (1 / n_steps),
            device=self._device,
        )
        return self._mixture_of(trained)

    def for_users(
        self, rows: Ints, n_components: int, fitted: Callable[[BinnedMixture], Any]
    ) -> MixtureModel:
        """The model on all `rows`, with flat priors."""
        ones = self._split(np.ones(n_components), np.ones((self._starts[-1], n_components)))
        priors = self._priors(ones, torch.get_default_dtype())
        return MixtureModel(
            partial(mixture, priors, self._rows(rows), len(rows)),
            lambda sites: fitted(self._mixture_of(svi.checked_tables(sites, priors))),
        )

    def _mixture_of(self, sites: Mapping[str, Floats]) -> BinnedMixture:
        """From the sites' values, which may be in single precision or hold a 0."""
        floored = {site: np.maximum(own.astype(np.float64), 1e-12) for site, own in sites.items()}
        tables = {site: own / own.sum(axis=-1, keepdims=True) for site, own in floored.items()}
        return BinnedMixture(self._bins, tables["weights"], self._joined(tables))

    def _priors(self, concentrations: Mapping[str, Floats], dtype: torch.dtype) -> Any:
        return {
            site: dist.Dirichlet(torch.tensor(own, dtype=dtype, device=self._device)).to_event()
            for site, own in concentrations.items()
        }

    def _split(self, weights: Floats, tables: Floats) -> dict[str, Floats]:
        """From tables (all bins, components) to a value for each site."""
        return {"weights": weights} | {site: tables[at].mT for site, at in self._places.items()}

    def _joined(self, sites: Mapping[str, Floats]) -> Floats:
        """The inverse of `_split`, for the tables."""
        tables = np.empty((self._starts[-1], len(sites["weights"])))
        for site, places in self._places.items():
            tables[places] = sites[site].mT
        return tables

    def _rows(self, rows: Ints) -> torch.Tensor:
        """Rows of bins as the model takes them."""
        places = self._moved[np.where(rows == GAP, -1, rows + self._starts[:-1])]
        return torch.tensor(places, dtype=torch.int32, device=self._device)
