"""The mixture as a Pyro model, and its training by EM and by gradients."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood.missing.density.bins import Bins, bin_starts
from hiddenwood.missing.density.mixture import NEGLIGIBLE, BinnedMixture
from hiddenwood_adapters import svi

_ROWS_A_STEP, _ROWS_A_PART = 512, 2048


def mixture(priors: Mapping[str, dist.Distribution], bins: torch.Tensor, n_rows: int) -> None:
    """Each row picks a component, which is summed out, and draws every variable's bin on its own.

    After that of the weights, `priors` holds a Dirichlet over (variables, components, bins) for
    each group of variables with equally many bins. `bins` is a minibatch of the `n_rows` training
    rows, as places among all bins. A gap is the place after the last: its probability is 1.
    """
    weights, *tables = (pyro.sample(site, prior) for site, prior in priors.items())
    by_bin = [table.log().mT.flatten(-3, -2) for table in tables]
    logs = torch.cat([*by_bin, 0 * weights.unsqueeze(-2)], dim=-2).movedim(-2, 0)
    sums = torch.nn.functional.embedding_bag(bins, logs.flatten(1), mode="sum")
    joint = sums.unflatten(1, weights.shape) + weights.log()
    peak = joint.detach().amax(dim=-1, keepdim=True)
    odds = (joint - peak).clamp(min=NEGLIGIBLE).exp()  # smaller numbers are slow to compute with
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


class Trainer:
    """Moves a mixture's tables and rows to the model's layout, trains there, and moves back."""

    def __init__(self, bins: Sequence[Bins], device: str = "cpu") -> None:
        try:
            torch.empty(1, device=device)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"torch cannot use the device {device!r}: {error}") from error
        self._bins, self._starts, self._device = bins, bin_starts(bins), device
        grouped = defaultdict(list)
        for start, each in zip(self._starts, bins, strict=False):
            grouped[f"tables_of_{each.count}"].append(start + np.arange(each.count))
        self._places = {site: np.array(places) for site, places in grouped.items()}
        order = np.concatenate([places.ravel() for places in self._places.values()])
        self._moved = np.append(np.argsort(order), len(order))

    def counter(self, rows: Ints) -> Callable[[BinnedMixture], Floats]:
        """EM's statistics over `rows`, from the model's gradient."""
        parts = [self._rows(rows[part]) for part in batches(len(rows), _ROWS_A_PART)]

        def count(density: BinnedMixture) -> Floats:
            tables = self._split(density.weights, density.tables)
            priors = self._priors(tables, torch.float64)  # they are not part of the likelihood
            arguments = ((priors, part, len(part)) for part in parts)
            counts, _ = svi.expected_counts(mixture, tables, arguments, self._device)
            return np.vstack([self._joined(counts), counts["weights"]])

        return count

    def by_gradients(
        self,
        start: BinnedMixture,
        rows: Ints,
        prior: float,
        rng: np.random.Generator,
        n_steps: int,
        rate: float,
    ) -> BinnedMixture:
        priors, size = self._priors_about(start, prior, torch.float32), min(_ROWS_A_STEP, len(rows))
        drawn = (rows[rng.choice(len(rows), size, replace=False)] for _ in range(n_steps))
        first = self._split(start.weights, np.maximum(start.tables, 1e-12))
        trained = svi.train_tables(
            mixture,
            {site: table.astype(np.float32) for site, table in first.items()},
            ((priors, self._rows(batch), len(rows)) for batch in drawn),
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
        floored = {site: np.maximum(own.astype(np.float64), 1e-12) for site, own in sites.items()}
        tables = {site: own / own.sum(axis=-1, keepdims=True) for site, own in floored.items()}
        return BinnedMixture(self._bins, tables["weights"], self._joined(tables))

    def _priors_about(self, like: BinnedMixture, prior: float, dtype: torch.dtype) -> Any:
        """`prior` rows' worth of each variable's overall distribution, as in EM."""
        overall = np.outer(like.tables @ like.weights, ones := np.ones_like(like.weights))
        return self._priors(self._split(ones, 1 + prior * overall), dtype)

    def _priors(self, concentrations: Mapping[str, Floats], dtype: torch.dtype) -> Any:
        return {
            site: dist.Dirichlet(torch.tensor(own, dtype=dtype, device=self._device)).to_event()
            for site, own in concentrations.items()
        }

    def _split(self, weights: Floats, tables: Floats) -> dict[str, Floats]:
        return {"weights": weights} | {site: tables[at].mT for site, at in self._places.items()}

    def _joined(self, sites: Mapping[str, Floats]) -> Floats:
        tables = np.empty((self._starts[-1], len(sites["weights"])))
        for site, places in self._places.items():
            tables[places] = sites[site].mT
        return tables

    def _rows(self, rows: Ints) -> torch.Tensor:
        places = self._moved[np.where(rows == GAP, -1, rows + self._starts[:-1])]
        return torch.tensor(places, dtype=torch.int32, device=self._device)
