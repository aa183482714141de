"""The mixture of correlated components as a Pyro model, and EM's statistics from its gradient.

`scores` are the rows' normal scores, (rows, variables), with NaN for a gap. A wide table has
several groups of variables, each with a mixture of its own, whose sites are told apart by a
`suffix`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.density.gaussians import Gaussians, Moments
from hiddenwood_adapters import svi
from hiddenwood_adapters.missing.densities.pyro_model import MixtureModel


def gaussian_mixture(scores: Floats, n_components: int, suffix: str = "") -> None:
    """Each row picks a component, and draws its scores from that component's Gaussian.

    The component and the row's gaps, which are NaN in `scores`, are summed out.
    """
    priors = _priors(n_components, scores.shape[1], suffix)
    weights, means, scales, correlations = (pyro.sample(*each) for each in priors.items())
    factors = scales.unsqueeze(-1) * correlations
    covariances = pyro.deterministic(f"covariances{suffix}", factors @ factors.mT, event_dim=3)
    with pyro.plate(f"rows{suffix}", len(scores)):
        pyro.factor(f"observed{suffix}", _log_density(weights, means, covariances, scores))


def moments(gaussians: Gaussians, scores: Floats) -> Moments:
    """EM's statistics, from the gradient of the model's log-likelihood by Fisher's identity.

    The M-step on them is a natural-gradient step of size 1.
    """
    weights, means, covariances = gaussians.weights, gaussians.means, gaussians.covariances
    correlations = np.linalg.cholesky(covariances) / gaussians.deviations[..., None]
    values = weights, means, gaussians.deviations, correlations
    with svi.isolated():
        given = {
            site: torch.tensor(value, requires_grad=True)
            for site, value in zip(_SITES, values, strict=True)
        }
        model = poutine.condition(gaussian_mixture, data=given)
        sites: Any = poutine.trace(model).get_trace(scores, len(weights)).nodes
        score = sites["observed"]["fn"].log_prob(sites["observed"]["value"]).sum()
        inputs = [sites[site]["value"] for site in ("weights", "means", "covariances")]
        gradients = torch.autograd.grad(score, inputs)
    by_weights, by_means, by_covariances = (each.numpy() for each in gradients)
    # These lines invert the formulas in `_ObservedLogDensity.backward`.
    counts = weights * by_weights
    products = counts[:, None, None] * covariances + 2 * covariances @ by_covariances @ covariances
    return Moments(
        counts, (covariances @ by_means[..., None])[..., 0], (products + products.mT) / 2
    )


def for_users(
    groups: Sequence[tuple[Floats, int]], fitted: Callable[[list[Gaussians]], Any]
) -> MixtureModel:
    """The model of all `groups`, each given by its rows of scores and its number of components."""
    suffixes = ["", *(f"_{place}" for place in range(1, len(groups)))]

    def model() -> None:
        for (scores, n_components), suffix in zip(groups, suffixes, strict=True):
            gaussian_mixture(scores, n_components, suffix)

    def density(sites: Mapping[str, Any]) -> Any:
        priors = (_priors(n, own.shape[1], s) for (own, n), s in zip(groups, suffixes, strict=True))
        return fitted([_gaussians_of(sites, own) for own in priors])

    return MixtureModel(model, density)


_SITES = "weights", "means", "scales", "correlations"


def _priors(n_components: int, n_columns: int, suffix: str) -> dict[str, Any]:
    """Vague priors by site, on the scale of normal scores. Correlations are Cholesky factors."""
    priors = (
        dist.Dirichlet(torch.ones(n_components)),
        dist.Normal(0.0, 1.0).expand([n_components, n_columns]).to_event(2),
        dist.LogNormal(0.0, 1.0).expand([n_components, n_columns]).to_event(2),
        dist.LKJCholesky(n_columns).expand([n_components]).to_event(1),
    )
    return {site + suffix: prior for site, prior in zip(_SITES, priors, strict=True)}


def _gaussians_of(sites: Mapping[str, Any], priors: Mapping[str, Any]) -> Gaussians:
    """The mixture that a user's values of the sites stand for."""
    values = svi.checked_values(sites, priors)
    for (site, prior), value in zip(priors.items(), values.values(), strict=True):
        if not (np.isfinite(value).all() and prior.support.check(torch.tensor(value).float())):
            raise InputError(f"The value of the site {site!r} is outside its prior's support.")
    weights, means, scales, correlations = values.values()
    factors, weights = scales[..., None] * correlations, np.maximum(weights, 1e-12)
    return Gaussians(weights / weights.sum(), means, factors @ factors.mT)


def _log_density(
    weights: torch.Tensor, means: torch.Tensor, covariances: torch.Tensor, scores: Floats
) -> torch.Tensor:
    """(particles, ..., rows). Particles that are drawn side by side stand left of the rows."""
    if weights.dim() == 1:
        function: Any = _ObservedLogDensity
        found: torch.Tensor = function.apply(weights, means, covariances, scores)
        return found
    particles = zip(weights, means, covariances, strict=True)
    stacked = torch.stack([_log_density(*each, scores) for each in particles])
    return stacked[0] if weights.shape[:-1] == (1,) else stacked


class _ObservedLogDensity(torch.autograd.Function):
    """Each row's log-density with its gaps summed out, and the gradient of that in closed form.

    torch's own operations would keep a Cholesky factor for every row and component.
    """

    @staticmethod
    @np.errstate(all="ignore")  # a sampler may propose a singular covariance, and then rejects it
    def forward(context: Any, *arguments: Any) -> torch.Tensor:
        *parameters, context.scores = arguments
        context.gaussians = Gaussians(
            *(each.detach().double().cpu().numpy() for each in parameters)
        )
        return torch.tensor(context.gaussians.posterior(context.scores)[1]).to(parameters[0])

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, *by_rows: torch.Tensor) -> tuple[Any, ...]:
        gaussians, row_weights = context.gaussians, by_rows[0].double().cpu().numpy().copy()
        counts, sums, products = gaussians.moments(context.scores, row_weights)
        precisions = np.linalg.inv(gaussians.covariances)
        excess = products - counts[:, None, None] * gaussians.covariances
        gradients = (
            counts / gaussians.weights,
            (precisions @ sums[..., None])[..., 0],
            precisions @ excess @ precisions / 2,
        )
        return *(torch.tensor(each).to(by_rows[0]) for each in gradients), None
