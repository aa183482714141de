"""A causal tree with hidden nodes as a Pyro model, and three ways to train it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value
from pyro.ops.stats import split_gelman_rubin

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.draws import Draws
from hiddenwood.causal.fit.em import EStep, fit_em
from hiddenwood.causal.inference.counts import Fits
from hiddenwood.causal.inference.passes import Pass, row_batches
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood_adapters import svi
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.learned import learned_network, priors_from
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import input_priors

_DEEPEST_TRAJECTORY = 6  # NUTS doubles a trajectory at most so often, which bounds its time.


def latent_tree(
    wiring: Wiring,
    priors: Mapping[str, dist.Distribution],
    unpack: Callable[[dict[str, torch.Tensor]], list[torch.Tensor]],
    inputs: Sequence[torch.Tensor],
    counts: torch.Tensor,
) -> None:
    """Draw every table row from a Dirichlet, pass the settings through, and see the outcomes.

    The pass sums the hidden nodes out. Pyro's own enumeration spends a tensor dimension on each,
    and runs out of them at 64.

    `unpack` turns the sites' values into a table for each gate. `inputs` are one-hot, each
    (states, rows), and `counts` (target states, rows) has how often each outcome came.
    """
    tables = unpack({site: pyro.sample(site, prior) for site, prior in priors.items()})
    target = Pass(wiring, tables, inputs, torch.einsum).target
    logs = (target + torch.finfo(target.dtype).tiny).log()
    pyro.factor("observed", (counts * logs).sum(dim=(-2, -1)))


class TreeModel:
    """What `LatentLearner.pyro_model` returns. It is called without arguments."""

    def __init__(
        self, structure: Structure, examples: Ints, data: Observations, concentration: float
    ) -> None:
        wiring, dtype = structure.wiring, torch.get_default_dtype()
        self._priors = {
            str(structure.nodes[node]): _prior(shape, concentration, dtype)
            for node, shape in zip(wiring.gates, wiring.table_shapes, strict=True)
        }
        self._structure, self._examples = structure, examples
        self._rows = _tensors(wiring, data, slice(None), dtype)

    def __call__(self) -> None:
        latent_tree(self._structure.wiring, self._priors, lambda own: [*own.values()], *self._rows)

    def network(self, sites: Mapping[str, Any]) -> Network:
        """The pgmpy network with one value of each site, such as a guide's median."""
        structure, examples = self._structure, self._examples
        net = BayesNet.of(structure.wiring, [*svi.checked_tables(sites, self._priors).values()])
        return learned_network(
            structure,
            net.with_priors(input_priors(structure, examples)),
            priors_from=priors_from(structure, len(examples)),
            noisy=True,
        )


class Trainer:
    """Trains `n_fits` models at once, from starts that are (fits, table rows, states) by gate.

    Tables of one shape share a site, since Pyro's overhead is per site.
    """

    def __init__(
        self,
        wiring: Wiring,
        data: Observations,
        n_fits: int,
        after_step: Callable[[], object] = lambda: None,
    ) -> None:
        self._wiring, self._data, self._n_fits = wiring, data, n_fits
        self._after_step = after_step
        self._sites: dict[str, list[int]] = defaultdict(list)
        for place, (n_rows, n_states) in enumerate(wiring.table_shapes):
            self._sites[f"tables_{n_rows}x{n_states}"].append(place)

    def em(self, start: Sequence[Floats], smoothing: float, max_iter: int) -> Fits:
        """EM, whose E step takes the expected counts from the gradient of the Pyro model."""
        return fit_em(self._e_step(start), start, smoothing=smoothing, max_iter=max_iter)

    def svi(self, start: Sequence[Floats], smoothing: float, max_iter: int) -> Fits:
        """Adam's steps to the posterior's mode. The learning rate falls tenfold on the way."""
        stacked = {site: own.astype(np.float32) for site, own in self._packed(start).items()}
        [arguments] = self._arguments(stacked, 1 + smoothing, [slice(None)], torch.float32)

        def steps() -> Iterator[tuple[Any, ...]]:
            for _ in range(max_iter):
                yield arguments
                self._after_step()

        decay = 0.1 ** (1 / max_iter)
        trained = svi.train_tables(latent_tree, stacked, steps(), learning_rate=0.3, decay=decay)
        tables = [table.astype(np.float64) for table in self._unpacked(trained)]
        tables = [table / table.sum(axis=-1, keepdims=True) for table in tables]
        return Fits(tables, self._e_step(tables)(tables).scores)

    def nuts(
        self, start: Sequence[Floats], concentration: float, n_steps: int, seed: int
    ) -> list[Floats]:
        """Each gate's draws: (chains, draws, table rows, states).

        The chains are independent copies in one sampler, which costs little more than one chain.
        """
        stacked = self._packed([(t + 1e-3) / (1 + 1e-3 * t.shape[-1]) for t in start])
        [arguments] = self._arguments(stacked, concentration, [slice(None)], torch.float64)
        first = init_to_value(values={site: torch.tensor(own) for site, own in stacked.items()})
        with svi.isolated(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            kernel = NUTS(latent_tree, init_strategy=first, max_tree_depth=_DEEPEST_TRAJECTORY)
            sampler = MCMC(
                kernel,
                max(4, n_steps // 2),
                n_steps // 2,
                hook_fn=lambda *_: self._after_step(),
                disable_progbar=True,
            )
            sampler.run(*arguments)
            drawn = {site: own.numpy() for site, own in sampler.get_samples().items()}
        return self._unpacked({site: own.transpose(1, 2, 0, 3, 4) for site, own in drawn.items()})

    def _e_step(self, like: Sequence[Floats]) -> EStep:
        parts = list(row_batches(self._wiring, self._data.counts.shape[-2], self._n_fits))
        arguments = self._arguments(self._packed(like), 1.0, parts, torch.float64)

        def count(tables: Sequence[Floats]) -> Fits:
            counts, scores = svi.expected_counts(latent_tree, self._packed(tables), arguments)
            self._after_step()
            return Fits(self._unpacked(counts), np.sum(scores, axis=0))

        return count

    def _arguments(
        self,
        like: Mapping[str, Floats],
        concentration: float,
        parts: Sequence[slice],
        dtype: torch.dtype,
    ) -> list[tuple[Any, ...]]:
        """The arguments of `latent_tree`, for each part of the rows."""
        priors = {site: _prior(own.shape, concentration, dtype) for site, own in like.items()}
        rows = (_tensors(self._wiring, self._data, part, dtype) for part in parts)
        return [(self._wiring, priors, self._unpacked, *each) for each in rows]

    def _packed(self, tables: Sequence[Floats]) -> dict[str, Floats]:
        """From the gates' tables to the sites' values: (gates of one shape, fits, rows, states)."""
        return {site: np.stack([tables[at] for at in own]) for site, own in self._sites.items()}

    def _unpacked(self, sites: Mapping[str, Any]) -> list[Any]:
        found: dict[int, Any] = {}
        for site, places in self._sites.items():
            found.update(zip(places, sites[site], strict=True))
        return [found[place] for place in range(len(found))]


def r_hat(draws: Draws, settings: Ints) -> float:
    """The split R-hat of the predictions, as a mean over the settings and the target's states."""
    predictions = torch.tensor(np.concatenate([*draws.predictions(settings)], axis=2))
    return float(split_gelman_rubin(predictions).nanmean())


def _prior(shape: Sequence[int], concentration: float, dtype: torch.dtype) -> Any:
    return dist.Dirichlet(torch.full(shape, concentration, dtype=dtype)).to_event(len(shape) - 1)


def _tensors(
    wiring: Wiring, data: Observations, rows: slice, dtype: torch.dtype
) -> tuple[list[torch.Tensor], torch.Tensor]:
    inputs = [torch.tensor(message, dtype=dtype) for message in data.messages(wiring, rows)]
    return inputs, torch.tensor(np.ascontiguousarray(data.counts[..., rows, :].mT), dtype=dtype)
