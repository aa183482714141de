"""How often each state of an input occurs: as the user gives it, or as a network has it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.networks.marginals import marginal
from hiddenwood_adapters.networks.nodes import (
    Nodes,
    State,
    from_pgmpy,
    parents_and_states,
    renormalised,
)
from hiddenwood_adapters.networks.unknown_rows import check_joint_is_known

Prior: TypeAlias = Sequence[float] | Mapping[State, float]

_SLACK = 0.011  # thirds may be typed as 0.33

# Why an input has no prior, with ``{}`` where the names go.
NO_PRIOR = "No prior was given for {}."
_COMMON_CAUSE = (
    "In the source network, {} share a cause with another input or with the target, so a prior "
    "for each does not tell how they occur together. Analyze that network instead."
)
_UNKNOWN_CAUSES = "The source network does not give all the tables that lead to {}."


def checked_priors(
    priors: Mapping[str, Prior] | None, states: Mapping[str, Sequence[State]]
) -> dict[str, list[float]]:
    """The given priors, each as a list in the order of its input's `states`."""
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must map inputs to probabilities; got {priors!r:.80}.")
    for node in (priors or {}).keys() - states.keys():
        raise unknown_name("input", node, states)
    return {n: _checked(n, priors[n], own) for n, own in states.items() if priors and n in priors}


def _checked(node: str, prior: Any, states: Sequence[State]) -> list[float]:
    """One prior as a list. A mapping may leave out one state, which gets what remains of 1."""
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


def priors_in(
    network: Network, target: str, inputs: Sequence[str]
) -> tuple[dict[str, list[float]], dict[str, str]]:
    """The distribution of each input that has one of its own, and why each other input has none."""
    parents, _ = parents_and_states(network)
    if not any(parents[name] for name in inputs):
        with suppress(InputError):  # all in one go, unless one of the tables is absent or at fault
            return _priors_of_roots(from_pgmpy(network, inputs))
    found, reasons = {}, dict.fromkeys(_sharing_a_cause(network, target, inputs), _COMMON_CAUSE)
    for name in inputs:
        if name in reasons:
            continue
        try:
            nodes = from_pgmpy(network, upstream(parents, name))
            if not parents[name] and (unknown := nodes[name].notes.unknown):
                reasons[name] = unknown.reason
                continue
            check_joint_is_known(nodes, nodes)
            found[name] = marginal(nodes, name).tolist()
        except InputError:
            reasons[name] = _UNKNOWN_CAUSES if parents[name] else NO_PRIOR
    return found, reasons


def _priors_of_roots(roots: Nodes) -> tuple[dict[str, list[float]], dict[str, str]]:
    reasons = {name: own.notes.unknown.reason for name, own in roots.items() if own.notes.unknown}
    found = {name: own.table[0].tolist() for name, own in roots.items() if name not in reasons}
    return found, reasons


def _sharing_a_cause(network: Network, target: str, inputs: Sequence[str]) -> list[str]:
    """The inputs that are not independent of the others, or of what else acts on the target."""
    parents, _ = parents_and_states(network)
    causes = {name: upstream(parents, name) for name in inputs}
    others = set(upstream(parents, target, set(inputs))) - set(inputs)
    n_uses = Counter(cause for own in (*causes.values(), others) for cause in own)
    # A root that is certain of its state ties nothing together.
    certain = {
        cpd.variable
        for cpd in network.cpds
        if not parents[cpd.variable] and np.count_nonzero(cpd.values) == 1
    }
    shared = {cause for cause, count in n_uses.items() if count > 1} - certain
    return [name for name in inputs if not shared.isdisjoint(causes[name])]
