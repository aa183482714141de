"""A state's probability, what it depends on, and what brings it about."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Ints
from hiddenwood.causal.analysis import bdd
from hiddenwood.causal.analysis.cut_sets import CutSets, NotMonotone
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.analysis.response import Importance, Response
from hiddenwood.causal.named_gates import NamedGate, recognise, recognise_arithmetic
from hiddenwood.causal.tree import Tree
from hiddenwood.errors import InputError, check_count, listing, unknown_name, warn
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.analysis.words import in_words
from hiddenwood_adapters.causal.priors import Prior, checked_priors
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import CAVEATS, ends_in, network_of, on_states, system_of
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.networks.nodes import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CUT_SETS = 1_000_000  # listed in one call
_RARE = 0.02


def analyze(
    network: Network,
    target: str | None = None,
    *,
    state: State | None = None,
    priors: Mapping[str, Prior] | None = None,
    on: Mapping[str, State] | None = None,
) -> Analysis:
    """Ask a network how likely a state is, which inputs matter, and what brings it about.

    Parameters
    ----------
    network : pgmpy network, fitted learner or study
        The inputs are the target's causes that have no parents.
    target : str, optional
        By default, the one node without children.
    state : optional
        The target's state. By default, the one of two that means on, or failed. For a numeric
        outcome, ``"high"``; with ``"low"``, the best setting is that of the least value.
    priors : mapping of input to probabilities, optional
        As for `Structure`. They replace those in the network.
    on : mapping of node to state, optional
        Which of two states means on, where the names do not say; see `Analysis.on_states`.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> wiring = {"y": ["h", "c"], "h": ["a", "b"]}
    >>> structure = hw.Structure(wiring, priors={name: [0.9, 0.1] for name in "abc"})
    >>> def system(s):
    ...     return (((s.a == "1") & (s.b == "1")) | (s.c == "1")).astype(int)
    >>> analysis = hw.analyze(hw.FrugalExp(structure, random_state=0).fit(system).network_)
    >>> round(analysis.probability, 3), [sorted(each) for each in analysis.cut_sets().events]
    (0.109, [['c'], ['a', 'b']])
    """
    structure, tree = system_of(network := network_of(network), target)
    target, states = structure.target, structure.states
    given = checked_priors(priors, {name: states[name] for name in structure.inputs})
    pairs = zip(structure.inputs, tree.priors, strict=True)
    tree = tree.with_priors([np.array(given.get(name, own)) for name, own in pairs])
    active = dict(zip(structure.nodes, on_states(structure), strict=True))
    for name, own in _mapping("on", on).items():
        if name not in active:
            raise unknown_name("cause", name, active)
        if len(states[name]) != 2:
            raise InputError(f"on is for nodes of two states; {name!r} has {len(states[name])}.")
        active[name] = _place(structure, name, own)
    if state in ("low", "high") and (ends := ends_in(structure)) is not None:
        state = states[target][int(ends.argmin() if state == "low" else ends.argmax())]
    if state is None and len(states[target]) != 2:
        state = states[target][-1]
        warn(f"{target!r} has the states {listing(states[target])}. This is about {state!r}.")
    place = active[target] if state is None else _place(structure, target, state)
    learned = network.graph.get(CAVEATS, {})
    # An exclusion that names an input from elsewhere can be met by that one.
    excluded = [each for each in learned.get("excluded", ()) if {*each} <= {*structure.inputs}]
    caveats = _caveats(learned, structure, tree, given)
    if excluded:
        caveats.append(
            "The best setting keeps to the study's exclusions. The other figures count every "
            "setting, also those that cannot be run."
        )
    return Analysis(structure, tree, place, list(active.values()), caveats, excluded)


def _caveats(
    learned: Mapping[str, Any], structure: Structure, tree: Tree, given: Mapping[str, Any]
) -> list[str]:
    found, sources = [], learned.get("priors_from", {})
    if flat := [n for n in structure.inputs if sources.get(n) == "uniform" and n not in given]:
        found.append(f"No prior was given for {listing(flat)}, so a uniform one stands in.")
    if loose := [name for name in structure.nodes if name in learned.get("undetermined", ())]:
        found.append(
            f"The outcome does not determine {listing(loose)}, so their gates, and those that "
            "they feed, need not be the system's own."
        )
    if learned.get("noisy") and min(prior.min() for prior in tree.priors) < _RARE:
        found.append(
            "These tables were fitted to data, which cannot tell a small chance from none. With "
            "inputs this rare, the probability and the importance of each can be far off."
        )
        warn(found[-1])
    return found


class Analysis:
    """What `analyze` returns. Each answer is worked out when it is first asked for.

    Attributes
    ----------
    target, state
    structure : Structure
        The target and its causes.
    caveats : list of str
        What learning left open, if the network was learned.
    """

    def __init__(
        self,
        structure: Structure,
        tree: Tree,
        state: int,
        on: list[int],
        caveats: list[str],
        excluded: Sequence[Mapping[str, State]],
    ) -> None:
        self.caveats, self._excluded = caveats, excluded
        self.structure, self.target = structure, structure.target
        self.state = structure.states[self.target][state]
        self._tree, self._state, self._on = tree, state, on

    @property
    def probability(self) -> float:
        """Of the state, when each input follows its prior. It is exact."""
        return self._response.mean

    @property
    def mean(self) -> float | None:
        """Of a numeric outcome, when each input follows its prior; else None."""
        return None if ends_in(self.structure) is None else self._as_value(self.probability)

    @property
    def priors(self) -> dict[str, dict[State, float]]:
        """The probability of each input's states."""
        return {
            name: dict(zip(self.structure.states[name], prior.tolist(), strict=True))
            for name, prior in zip(self.structure.inputs, self._tree.priors, strict=True)
        }

    @property
    def on_states(self) -> dict[str, State]:
        """For each node of two states, the one that counts as on in measures, cut sets and gates.

        It is the second, unless the names say otherwise, as "yes" and "no" or "stuck" and "ok" do.
        """
        pairs = zip(self.structure.states.items(), self._on, strict=True)
        return {name: states[on] for (name, states), on in pairs if len(states) == 2}

    def importance(self) -> pd.DataFrame:
        """A row for each input, the largest total effect first.

        `total_effect` is the total Sobol index: the share of the variance of the state's
        probability that the input has a part in. If it had to be sampled, there is a column
        `standard_error`. The rest are for inputs of two states. With P the state's probability, p
        the input's chance of being on, and P1 and P0 the probability with it on and off,
        `birnbaum` is P1 - P0, `criticality` (P1 - P0) p / P, `achievement_worth` P1 / P, and
        `reduction_worth` P / P0. A numeric outcome has only total effects.
        """
        found, mean = self._importance, np.float64(self.probability)
        columns = {"total_effect": found.total_effects}
        if found.standard_errors is not None:
            columns["standard_error"] = found.standard_errors
        elif np.isnan(found.total_effects).any():
            warn("The network is too large even to sample total effects, so they are left out.")
        parts = zip(found.given, found.shifts, self._tree.priors, self._on, strict=False)
        when_on, when_off, birnbaum, chance = np.transpose(
            [
                (given[on], given[1 - on], shift if on else 0 - shift, prior[on])
                if len(prior) == 2
                else (np.nan,) * 4
                for given, shift, prior, on in parts
            ]
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= (
                {}
                if self.mean is not None
                else {
                    "birnbaum": birnbaum,
                    "criticality": birnbaum * chance / mean,
                    "achievement_worth": when_on / mean,
                    "reduction_worth": mean / when_off,
                }
            )
        table = pd.DataFrame(columns, index=_index(self.structure.inputs, "input"))
        ranks = [float(f"{effect:.9g}") for effect in found.total_effects]  # rounding breaks no tie
        return table.iloc[np.lexsort([self._by_name, np.negative(ranks).tolist()])]

    @property
    def n_cut_sets(self) -> int:
        """The number of minimal cut sets, counted without listing them."""
        return self._cut_sets.count()

    def cut_sets(self, limit: int = 1000) -> pd.DataFrame:
        """The smallest sets of inputs that bring the state about by being on, likeliest first.

        Each has its `events`, a frozenset; their number, `order`; and the `probability` that all
        are on. A network that is not Boolean, deterministic and monotone is refused.
        """
        family, names = self._cut_sets, self.structure.inputs
        if min(check_count("limit", limit, least=0), family.count()) > MAX_CUT_SETS:
            raise InputError(f"At most {MAX_CUT_SETS:,} cut sets are listed; got {limit=:,}.")
        chances = np.array([p[on] for p, on in zip(self._tree.priors, self._on, strict=False)])
        found = family.likeliest(chances.tolist(), self._by_name, int(limit))
        events = [frozenset(names[node] for node in each) for each in found]
        return pd.DataFrame(
            {
                "events": pd.Series(events, dtype=object),
                "order": np.array([*map(len, found)], dtype=int),
                "probability": np.array([np.sort(chances[each]).prod() for each in found]),
            }
        )

    def best_setting(self, fixed: Mapping[str, Any] | None = None) -> dict[str, State]:
        """The state of each input that makes the target's state likeliest, given the `fixed` ones.

        It keeps to a study's exclusions. If the search could not prove that it is the best, there
        is a warning.
        """
        names, states = self.structure.inputs, self.structure.states
        held = self._coded("fixed", fixed)
        excluded = np.reshape([self._coded("", each) for each in self._excluded], (-1, len(names)))
        best, is_proved = self._response.best(held, excluded, np.random.default_rng(0))
        if best is None:
            raise InputError(
                f"The exclusions {listing(self._excluded, 4)} rule out every setting tried."
            )
        if not is_proved:
            warn("The network is too large to search whole. This is the best setting found.")
        return {name: states[name][place] for name, place in zip(names, best, strict=True)}

    def value_at(self, setting: Mapping[str, Any]) -> float:
        """The state's probability, or a numeric outcome's mean, with these inputs held.

        Any others follow their priors.
        """
        return self._as_value(self._response.given(self._coded("setting", setting)))

    def gates(self) -> pd.Series:
        """By node, from the target down: "OR", "2 of 3", "nearly AND", or its rules in words."""
        on = self._on if self.mean is None else None
        words = in_words(self.structure, self._tree, self._named_gates, on)
        names = self.structure.nodes[: -len(words) - 1 : -1]
        return pd.Series(words[::-1], index=_index(names, "node"), name="gate", dtype=object)

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the leading inputs and cut sets. With `path`, also save it as PNG, SVG or PDF."""
        from hiddenwood_adapters.causal.analysis.report import draw
        from hiddenwood_adapters.figures import saved

        return saved(draw(self, with_cut_sets=True), path)

    def save(self, path: PathLike, *, fixed: Mapping[str, Any] | None = None) -> None:
        """Write one HTML page: the probability, importance, cut sets, wiring and priors.

        It has the best setting where there are no cut sets, or some inputs are `fixed`.
        """
        from hiddenwood_adapters.causal.analysis.report import write_report

        self._coded("fixed", fixed)
        write_report(self, self._named_gates, _mapping("fixed", fixed), path)

    def __repr__(self) -> str:
        return f"<Analysis of {self.target!r} = {self.state!r}>"

    def _repr_html_(self) -> str:
        facts: dict[str, Any] = (
            {"probability": self.probability} if self.mean is None else {"mean": self.mean}
        )
        facts["inputs"] = len(self._by_name)
        with suppress(InputError):
            facts["minimal cut sets"] = f"{self.n_cut_sets:,}"
        facts |= {"caveats": " ".join(self.caveats)} if self.caveats else {}
        leading = self.importance().head(10).dropna(axis=1, how="all").reset_index()
        return notebook_card(f"Analysis of {self.target} = {self.state}", facts, leading)

    def _coded(self, option: str, states: Any) -> Ints:
        """A setting with a gap for each input that is not named."""
        held = dict.fromkeys(self.structure.inputs, GAP)
        for name, own in _mapping(option, states).items():
            if name not in held:
                raise unknown_name("input", name, held)
            held[name] = _place(self.structure, name, own)
        return np.array([*held.values()])

    def _as_value(self, chance: float) -> float:
        if (ends := ends_in(self.structure)) is None:
            return chance
        return float(ends[1 - self._state] + chance * (ends[self._state] - ends[1 - self._state]))

    @cached_property
    def _by_name(self) -> list[int]:
        """Each input's rank by name, so that ties do not depend on the order in a file."""
        ranks: list[int] = np.argsort(np.argsort([*map(str, self.structure.inputs)])).tolist()
        return ranks

    @cached_property
    def _named_gates(self) -> dict[int, NamedGate]:
        if self.mean is not None:
            return recognise_arithmetic(self.structure.wiring, self._tree.chains())
        return recognise(self.structure.wiring, self._tree.chains(), self._on, literal=True)

    @cached_property
    def _response(self) -> Response:
        try:
            return Response(self._tree, self._state)
        except TooLarge:
            raise InputError(
                f"The causes of {self.target!r} are too densely connected for a decision diagram "
                "or for exact inference. Analyze a node further down."
            ) from None

    @cached_property
    def _importance(self) -> Importance:
        return self._response.importance(np.random.default_rng(0))

    @cached_property
    def _cut_sets(self) -> CutSets:
        names, states = self.structure.nodes, self.structure.states
        if self.mean is not None:
            raise InputError("There are no cut sets: the outcome is a number.")
        if other := [name for name in self.structure.inputs if len(states[name]) != 2]:
            raise InputError(f"There are no cut sets: {listing(other, 3)} must have two states.")
        try:
            return CutSets.of(bdd.takes_state(self._tree, self._state), self._on)
        except bdd.NotDeterministic as error:
            name = names[self._tree.wiring.owner[error.node]]
            reason = f"the network is not deterministic, as {name!r} is left to chance."
        except NotMonotone as error:
            name = names[error.node]
            reason = (
                f"the network is not monotone, as {name!r} = {self.on_states[name]!r} can keep "
                f"{self.target!r} from being {self.state!r}. If its other state is the event, "
                "say so with on."
            )
        except TooLarge:
            raise InputError("The network is too large for its cut sets to be found.") from None
        raise InputError(f"There are no cut sets: {reason}")


def _mapping(option: str, given: Any) -> dict[str, Any]:
    if given is not None and not hasattr(given, "keys"):
        raise InputError(f"{option} must map nodes to states; got {given!r:.80}.")
    return {} if given is None else dict(given)


def _place(structure: Structure, node: str, state: Any) -> int:
    states = structure.states[node]
    if (place := Labels(states, any_case=True).code(state)) < 0:
        raise InputError(f"{node!r} has no state {state!r:.80}. Its states are {listing(states)}.")
    return place


def _index(names: list[str], title: str) -> pd.Index:
    return pd.Index(names, name=title, tupleize_cols=False)
