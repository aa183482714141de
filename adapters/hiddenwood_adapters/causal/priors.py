"""How often each state of an input occurs: as the user gives it, or as a network has it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.networks.elimination import Elimination
from hiddenwood_adapters.networks.nodes import State, from_pgmpy, parents_and_states, renormalised

Prior: TypeAlias = Sequence[float] | Mapping[State, float]

_SLACK = 0.011  # thirds may be typed as 0.33


def checked_priors(
    priors: Mapping[str, Prior] | None, states: Mapping[str, Sequence[State]]
) -> dict[str, list[float]]:
    """`states` are those of the inputs."""
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must map inputs to probabilities; got {priors!r:.80}.")
    for node in (priors or {}).keys() - states.keys():
        raise unknown_name("input", node, states)
    return {n: _checked(n, priors[n], own) for n, own in states.items() if priors and n in priors}


def _checked(node: str, prior: Any, states: Sequence[State]) -> list[float]:
    """By name, one state may be left out, and gets the rest."""
    places, given = np.arange(len(states)), prior
    if hasattr(prior, "keys"):  # a pandas Series goes by its index too
        names = list(prior.keys())
        places, given = Labels(states, any_case=True).codes(names), [prior[name] for name in names]
        if (places < 0).any():
            raise unknown_name(f"state of {node!r} named", names[int(places.argmin())], states)
    chances = np.zeros(len(states))
    with suppress(TypeError, ValueError):
        if (
            isinstance(given, Iterable)
            and not isinstance(given, str)
            and len(given := list(given)) == len(set(places.tolist()))
        ):
            chances[places] = [float(each) for each in given]
            if len(places) == len(states) - 1:
                chances[np.setdiff1d(np.arange(len(states)), places)] = max(0, 1 - chances.sum())
    if not ((chances >= 0).all() and abs(chances.sum() - 1) <= _SLACK):
        raise InputError(
            f"The prior of {node!r} must give each of {listing(states)} a probability, and these "
            f"must sum to 1; got {prior!r:.80}."
        )
    found: list[float] = renormalised(chances[None])[0].tolist()
    return found


def priors_in(network: Network, inputs: Sequence[str]) -> dict[str, list[float]]:
    """Each input's distribution in a network. One without usable tables gets none."""
    parents, _ = parents_and_states(network)
    with suppress(InputError):
        if not any(parents[name] for name in inputs):
            return {
                name: own.table[0].tolist() for name, own in from_pgmpy(network, inputs).items()
            }
    found = {}
    for name in inputs:
        with suppress(InputError):
            nodes = from_pgmpy(network, upstream(parents, name))
            sizes: dict[Any, int] = {each: len(node.states) for each, node in nodes.items()}
            marginal = Elimination(nodes, sizes, [], name).predict(np.empty((1, 0), dtype=int))
            found[name] = marginal[0].tolist()
    return found
