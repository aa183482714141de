"""Training a Pyro model's probability tables, leaving Pyro's and torch's global state as it was."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import SVI, Trace_ELBO
from pyro.optim import ClippedAdam

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing

# Pyro's stack of handlers and its parameter store are shared by all threads.
_PYRO_LOCK = threading.RLock()


@contextmanager
def isolated() -> Iterator[None]:
    """A block with a parameter store of its own, in which torch runs on one thread.

    On one thread, results repeat exactly, and torch starts no thread pool beside a booster's own.
    """
    with (
        _PYRO_LOCK,
        pyro.get_param_store().scope(),
        pyro.validation_enabled(False),
        torch.enable_grad(),
    ):
        n_threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(n_threads)


def expected_counts(
    model: Callable[..., Any],
    tables: Mapping[str, Floats],
    parts: Iterable[tuple[Any, ...]],
    device: str = "cpu",
) -> tuple[dict[str, Floats], list[Floats]]:
    """Each table times the gradient of the model's log-likelihood in it, summed over the `parts`.

    These are EM's expected counts, and normalising them is a natural-gradient step of size 1.
    Each of the `parts` holds the model's arguments for one batch of rows. The second result is each
    part's log-likelihood, as the model's site "observed" has it.
    """
    scores = []
    with isolated():
        given = {n: torch.tensor(t, device=device, requires_grad=True) for n, t in tables.items()}
        traced = poutine.trace(poutine.condition(model, data=given))
        for arguments in parts:
            site: Any = traced.get_trace(*arguments).nodes["observed"]
            score = site["fn"].log_prob(site["value"])
            (score.sum() * site["scale"]).backward()
            scores.append(score.detach().cpu().numpy())
    gradients: dict[str, Any] = {name: table.grad for name, table in given.items()}
    return {name: tables[name] * own.cpu().numpy() for name, own in gradients.items()}, scores


def train_tables(
    model: Callable[..., Any],
    start: Mapping[str, Floats],
    steps: Iterable[tuple[Any, ...]],
    *,
    learning_rate: float,
    decay: float = 1.0,
    device: str = "cpu",
) -> dict[str, Floats]:
    """Point estimates of the model's Dirichlet sites, which `start` names and initialises.

    Each element of `steps` holds the model's arguments for one gradient step.
    """

    def guide(*_: Any) -> None:
        """A point mass on each table, so that SVI finds the posterior's mode."""
        for name, initial in logits.items():
            table = pyro.param(f"{name}_logits", initial).softmax(dim=-1)
            pyro.sample(name, dist.Delta(table, event_dim=table.dim()))

    optimizer = ClippedAdam({"lr": learning_rate, "lrd": decay, "clip_norm": float("inf")})
    with isolated():
        logits = {
            name: torch.tensor(np.log(table), device=device, requires_grad=True)
            for name, table in start.items()
        }
        svi = SVI(model, guide, optimizer, Trace_ELBO())
        for arguments in steps:
            svi.step(*arguments)
        trained = {name: pyro.param(f"{name}_logits").detach() for name in start}
        return {name: table.softmax(dim=-1).cpu().numpy() for name, table in trained.items()}


def checked_values(sites: Any, priors: Mapping[str, Any]) -> dict[str, Floats]:
    """One draw of each site in `priors`, from the `sites` that a user's own inference gave."""
    values = {}
    for site, prior in priors.items():
        if not isinstance(sites, Mapping) or site not in sites:
            raise InputError(f"Expected a mapping with a value for each of {listing(priors)}.")
        value = torch.as_tensor(sites[site]).detach().cpu().double().numpy()
        shape = tuple(prior.event_shape)
        if value.shape[-len(shape) :] != shape or value.size != math.prod(shape):
            raise InputError(
                f"The site {site!r} has the shape {shape}; got {value.shape}. Give one draw."
            )
        values[site] = value.reshape(shape)
    return values


def checked_tables(sites: Any, priors: Mapping[str, Any]) -> dict[str, Floats]:
    """`checked_values` of Dirichlet sites."""
    tables = {}
    for site, table in checked_values(sites, priors).items():
        sums = table.sum(axis=-1, keepdims=True)
        if not ((table >= 0).all() and np.allclose(sums, 1, atol=1e-3)):
            raise InputError(f"Each row of the site {site!r} must be probabilities that sum to 1.")
        tables[site] = table / sums
    return tables
