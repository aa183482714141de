"""A response surface's two kinds of model as Pyro models: the Gaussian process, and the tables.

Both are of the outcomes on a warp's scale, where they have the mean 0 and the variance 1. Pyro's
own `GPRegression` has no place for replicates, or for one length scale over an input's states.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.surface.fitting import Rival
from hiddenwood.causal.surface.linearised import Linearised
from hiddenwood.causal.surface.measurements import Warped
from hiddenwood.causal.surface.posterior import Posterior
from hiddenwood.causal.surface.process import LEVEL_VARIANCE, Kernel, Process, squared_distances
from hiddenwood.causal.surface.tables import Tables
from hiddenwood.errors import InputError
from hiddenwood_adapters import svi
from hiddenwood_adapters.aliases import Settings
from hiddenwood_adapters.causal.response import Response


def process_model(kernel: Kernel, coordinates: Floats, blocks: Ints, data: Warped) -> None:
    """Draw the hyperparameters, and see the outcomes with the function summed out."""
    centre, spread = map(torch.tensor, kernel.hyperprior(blocks.max() + 1))
    hyper = pyro.sample("hyperparameters", dist.Normal(centre, spread).to_event(1))
    scaled = torch.tensor(coordinates) * (hyper[blocks] / 2).exp()
    correlation, _ = kernel.correlation(squared_distances(scaled, scaled), torch.exp)
    covariance = hyper[-2].exp() * correlation + LEVEL_VARIANCE + _noise(data, hyper[-1]).diag()
    zeros = torch.zeros_like(covariance[0])
    pyro.sample("means", dist.MultivariateNormal(zeros, covariance), obs=torch.tensor(data.means))
    pyro.factor("replicates", data.log_likelihood_of_scatter(hyper[-1]))


def tables_model(tables: Tables, sites: Mapping[str, dist.Distribution], data: Warped) -> None:
    """Draw each table's parameters and the noise, and see the outcomes.

    `sites` has the prior of each gate in turn, and last that of the noise's log variance.
    """
    *parameters, log_noise = (pyro.sample(name, prior) for name, prior in sites.items())
    inputs = [torch.tensor(each) for each in tables.space.weights(data.data.points)]
    passed = Pass(tables.wiring, tables.tables(parameters, torch.tensor), inputs, torch.einsum)
    around = dist.Normal(passed.target[0], _noise(data, log_noise).sqrt()).to_event(1)
    pyro.sample("means", around, obs=torch.tensor(data.means))
    pyro.factor("replicates", data.log_likelihood_of_scatter(log_noise[0]))


def _noise(data: Warped, log_noise: torch.Tensor) -> torch.Tensor:
    return log_noise.exp() / torch.tensor(data.counts) + torch.tensor(data.extra_noise)


def by_pyro(
    kernel: Kernel, coordinates: Floats, blocks: Ints, data: Warped
) -> Callable[[Floats], tuple[float, Floats]]:
    """The `Objective` of a process, from its Pyro model and torch's gradient."""

    def objective(hyper: Floats) -> tuple[float, Floats]:
        with svi.isolated():
            given = torch.tensor(hyper, requires_grad=True)
            model = poutine.condition(process_model, data={"hyperparameters": given})
            value = (
                -poutine.trace(model).get_trace(kernel, coordinates, blocks, data).log_prob_sum()
            )
            [gradient] = torch.autograd.grad(value, given)
        return value.item(), gradient.numpy()

    return objective


class SurfaceModel:
    """What `pyro_model` returns for a response surface. It is called without arguments.

    It is the model of the given wiring's tables, or else the process, which `process` always is.

    Attributes
    ----------
    mode : dict
        The value of each site in hiddenwood's own fit, as a start for your inference.
    """

    def __init__(self, response: Response, kind: str | None = None) -> None:
        if len(response.surfaces) > 1:
            raise InputError("There is no one Pyro model of more than two states without tables.")
        self._response, surface = response, response.surfaces[0]
        rival: Rival | None = surface.best(
            kind or ("tables" if response.given.hidden else "process")
        )
        assert rival is not None
        self._prior, self._data = rival.prior, Warped(surface.data, rival.warp)
        if isinstance(prior := self._prior, Process):
            values = {"hyperparameters": prior.hyper}
        else:
            assert isinstance(prior, Linearised)
            assert isinstance(prior.model, Tables)
            self._tables, gates = prior.model, [*response.given.hidden, response.given.target]
            names = [f"table_{name}" for name in gates]
            values = dict(zip(names, prior.model.split(prior.mode.parameters), strict=True))
            values["log_noise"] = np.log([prior.noise])
        self.mode = {name: torch.tensor(value) for name, value in values.items()}
        self._sites = {
            name: dist.Normal(torch.zeros_like(value), 1).to_event(value.dim())
            for name, value in self.mode.items()
        }
        if "log_noise" in self._sites:  # It has the same vague prior as the process's noise.
            self._sites["log_noise"] = dist.Normal(torch.tensor([-3.0]).double(), 3).to_event(1)

    @property
    def process(self) -> "SurfaceModel":
        """The Gaussian process, which assumes no wiring."""
        return SurfaceModel(self._response, "process")

    def __call__(self) -> None:
        if isinstance(prior := self._prior, Process):
            process_model(prior.shape, *prior.space.coordinates(self._data.data.points), self._data)
        else:
            tables_model(self._tables, self._sites, self._data)

    def predict(self, sites: Mapping[str, Any], settings: Settings) -> Floats:
        """The mean outcome at each setting, given one value of each site.

        For two states, that is the probability of the second.
        """
        codec, warp = self._response.codec, self._data.warp
        points, values = (
            codec.points(codec.encode(settings)),
            svi.checked_values(sites, self._sites),
        )
        if isinstance(prior := self._prior, Process):
            process = Process(prior.space, prior.shape, values["hyperparameters"])
            means, variances = Posterior(process, self._data).moments(points)
            return warp.mean(means, variances + process.noise)
        noise = np.exp(values.pop("log_noise"))
        parameters = np.concatenate([value.ravel() for value in values.values()])
        return warp.mean(self._tables.at(points)(parameters)[0], noise)
