"""Training a Pyro model's probability tables by SVI, leaving Pyro's global state as it was."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, TraceEnum_ELBO
from pyro.optim import ClippedAdam

from hiddenwood.arrays import Floats

# Pyro's stack of handlers and its parameter store are shared by all threads.
_PYRO_LOCK = threading.Lock()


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

    Each element of `steps` holds the model's arguments for one gradient step. Sites that the
    model marks for enumeration are summed out.
    """
    logits = {
        name: torch.tensor(np.log(table), device=device, requires_grad=True)
        for name, table in start.items()
    }

    def guide(*_: Any) -> None:
        for name, initial in logits.items():
            table = pyro.param(f"{name}_logits", initial).softmax(dim=-1)
            pyro.sample(name, dist.Delta(table, event_dim=table.dim()))

    optimizer = ClippedAdam({"lr": learning_rate, "lrd": decay, "clip_norm": float("inf")})
    with (
        _PYRO_LOCK,
        pyro.get_param_store().scope(),
        pyro.validation_enabled(False),
        torch.enable_grad(),
    ):
        svi = SVI(
            model,
            guide,
            optimizer,
            TraceEnum_ELBO(max_plate_nesting=1, strict_enumeration_warning=False),
        )
        for arguments in steps:
            svi.step(*arguments)
        trained = {name: pyro.param(f"{name}_logits").detach() for name in start}
    return {name: table.softmax(dim=-1).cpu().numpy() for name, table in trained.items()}
