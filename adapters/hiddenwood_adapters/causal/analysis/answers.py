"""The answers of an analysis, with names for nodes and states.

The toolkit works out the numbers. This file refuses each question that would rest on something
that nobody gave: a prior, a row of a table, or which state means on.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.analysis import bdd
from hiddenwood.causal.analysis.arithmetic import arithmetic_gates
from hiddenwood.causal.analysis.cut_sets import CutSets, NotMonotone
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.analysis.named_gates import NamedGate, boolean_gates
from hiddenwood.causal.analysis.ramps import with_mixes, with_ramps
from hiddenwood.causal.analysis.response import Importance, Response
from hiddenwood.causal.bands import Bands, ramps_among
from hiddenwood.errors import InputError, check_count, listing, unknown_name, warn
from hiddenwood_adapters.causal.analysis.formulas import found_formula, gate_by_gate
from hiddenwood_adapters.causal.analysis.open_tables import OpenTables
from hiddenwood_adapters.causal.analysis.question import Question, as_mapping, state_place
from hiddenwood_adapters.causal.analysis.words import in_words
from hiddenwood_adapters.causal.answer_tables import as_numbers
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.learned import ends_in
from hiddenwood_adapters.causal.tables import on_states
from hiddenwood_adapters.networks.nodes import State
from hiddenwood_adapters.networks.notes import sentences

MAX_CUT_SETS = 1_000_000  # listed in one call


class Answers:
    """Each answer is worked out when it is first asked for. `Analysis` adds ways to show them."""

    def __init__(self, question: Question) -> None:
        self.structure, self.target = question.structure, question.structure.target
        self.caveats = question.caveats
        self._question, self._net = question, question.net
        self._missing_priors = question.missing_priors
        self._open_tables = OpenTables(self.structure, question.gates, question.net)
        self._is_numeric = ends_in(self.structure) is not None

    @property
    def state(self) -> State:
        """The target's state that the analysis is about."""
        return self.structure.states[self.target][self._state]

    @property
    def probability(self) -> float:
        """The exact probability of the target's state, when each input follows its prior."""
        self._check_mean("The probability", self._coded("", {}))
        return self._response.mean

    @property
    def mean(self) -> float | None:
        """The mean of a numeric outcome, or None if the outcome has states.

        Where an input has no prior, its states are taken to be equally likely.
        """
        return self._as_value(self.probability) if self._is_numeric else None

    @property
    def priors(self) -> dict[str, dict[State, float]]:
        """For each input that has a prior, the probability of each of its states."""
        return {
            name: dict(zip(self.structure.states[name], prior.tolist(), strict=True))
            for name, prior in zip(self.structure.inputs, self._net.priors, strict=True)
            if name not in self._missing_priors
        }

    @property
    def labels(self) -> dict[str, str]:
        """The description of each node that has a ``<label>`` in its Open-PSA file."""
        return dict(self._question.labels)

    @property
    def on_states(self) -> dict[str, State]:
        """For each node of two states, the one that counts as on in measures, cut sets and gates.

        The names may say which it is, as "yes" and "no" or "stuck" and "ok" do. If an input's do
        not, it is the state that makes the target's state likelier. Other nodes are left out.
        """
        states = self.structure.states
        return {name: states[name][self._on[name]] for name in states if name in self._on}

    def importance(self) -> pd.DataFrame:
        """A table of how much each input matters, with the largest total effect first.

        `total_effect` is the total Sobol index: the share of the variance of the state's
        probability that the input has a part in. If it had to be sampled, there is a column
        `standard_error`. The rest are for inputs of two states. With P the state's probability, p
        the input's chance of being on, and P1 and P0 the probability with it on and off,
        `birnbaum` is P1 - P0, `criticality` (P1 - P0) p / P, `achievement_worth` P1 / P, and
        `reduction_worth` P / P0. A numeric outcome has only total effects.

        These need priors. Without them, the columns are `structural_effect` and
        `structural_birnbaum`: the first two measures when all settings count alike.
        """
        self._open_tables.check_every_setting("The importance of the inputs")
        if not self._lacks_priors:
            return self._measures(self._importance)
        names = {"total_effect": "structural_effect", "birnbaum": "structural_birnbaum"}
        table = self._measures(self._structural_importance).rename(columns=names)
        return table.filter([*names.values(), "standard_error"])

    def _measures(self, found: Importance) -> pd.DataFrame:
        columns = {"total_effect": found.total_effects}
        if found.standard_errors is not None:
            columns["standard_error"] = found.standard_errors
        elif np.isnan(found.total_effects).any():
            self._add_caveat(
                "The network is too large even to sample total effects, so they are left out."
            )
        if not self._is_numeric:
            columns |= self._reliability_measures(found)
        table = pd.DataFrame(columns, index=_index(self.structure.inputs, "input"))
        # Effects that differ only by rounding errors are tied, and go by name.
        effects = [-float(f"{effect:.9g}") for effect in found.total_effects]
        return table.iloc[np.lexsort(np.array([self._by_name, effects]))]

    def _reliability_measures(self, found: Importance) -> dict[str, Floats]:
        """The measures of `importance` that are for inputs of two states. Others get NaN."""
        when_on, when_off, birnbaum, chance = np.full((4, len(found.given)), np.nan)
        for node, prior in enumerate(self._net.priors):
            if len(prior) == 2 and node not in self._ramps:
                on = self._places[node]
                when_on[node], when_off[node] = found.given[node][[on, 1 - on]]
                # Subtracting from 0 gives 0.0, where negating would give -0.0.
                birnbaum[node] = found.shifts[node] if on else 0 - found.shifts[node]
                chance[node] = prior[on]
        mean = self._response.mean
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "birnbaum": birnbaum,
                "criticality": birnbaum * chance / mean,
                "achievement_worth": when_on / mean,
                "reduction_worth": mean / when_off,
            }

    @property
    def n_cut_sets(self) -> int:
        """The number of minimal cut sets, counted without listing them."""
        return self._cut_sets.count()

    def cut_sets_by_order(self) -> pd.Series:
        """The number of minimal cut sets of each order, counted without listing them."""
        counts = dict(sorted(self._cut_sets.counts_by_order().items()))
        return pd.Series(counts, name="cut_sets", dtype=None if counts else int).rename_axis(
            "order"
        )

    def cut_sets(self, limit: int = 1000) -> pd.DataFrame:
        """The smallest sets of inputs that bring the state about by being on, likeliest first.

        Each has its `events`, a frozenset; their number, `order`; and the `probability` that all
        are on. That is null where an input has no prior, and the smallest sets then come first.
        A network that is not Boolean, deterministic and monotone is refused.
        """
        family, names = self._cut_sets, self.structure.inputs
        if min(check_count("limit", limit, least=0), family.count()) > MAX_CUT_SETS:
            raise InputError(f"At most {MAX_CUT_SETS:,} cut sets are listed; got {limit=:,}.")
        pairs = zip(self._net.priors, self._places, strict=False)
        chances = np.array([prior[on] for prior, on in pairs])
        chances[[name in self._missing_priors for name in names]] = np.nan
        weights = np.full(len(names), 0.5) if self._lacks_priors else np.nan_to_num(chances)
        found = family.likeliest(weights.tolist(), self._by_name, int(limit))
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

        Where the states are bands, it gives a number in the best band, or the fixed number.
        It keeps to a study's exclusions. If the search could not prove that it is the best, there
        is a warning, which `caveats` keeps.
        """
        names, states = self.structure.inputs, self.structure.states
        held = self._coded("fixed", fixed)
        self._open_tables.check_every_setting("The best setting", held)
        patterns = [self._coded("", each) for each in self._question.excluded]
        excluded = np.reshape(patterns, (-1, len(names))).astype(int)
        response = self._response
        if mixes := self._mixes(fixed):
            response = Response.of(with_mixes(response.net, mixes), self._state)
        for node, mix in mixes.items():
            # On a ramp, an exclusion applies if it does at either end.
            excluded = excluded[(excluded[:, node] == GAP) | (mix[excluded[:, node]] > 0)]
            excluded[:, node] = GAP
        best, is_proved = response.best(held, excluded, np.random.default_rng(0))
        if best is None:
            raise InputError(
                f"The exclusions {listing(self._question.excluded, 4)} rule out every setting "
                "tried."
            )
        if not is_proved:
            self._add_caveat(
                "The network is too large to search whole for the best setting. "
                "The one given is the best that was found."
            )
        found: dict[str, State] = {}
        for name, place in zip(names, best, strict=True):
            bands = Bands.from_names(states[name])
            found[name] = bands.a_value(place) if bands else states[name][place]
            [number] = as_numbers([as_mapping("fixed", fixed).get(name)]).tolist()
            if bands and not np.isnan(number):
                found[name] = int(number) if number.is_integer() else number
        return found

    def value_at(self, setting: Mapping[str, Any]) -> float:
        """The state's probability, or a numeric outcome's mean, under an intervention.

        `setting` maps some inputs to the values that they are set to. All others follow their
        priors.
        """
        held = self._coded("setting", setting)
        for node, mix in self._mixes(setting).items():
            name = self.structure.inputs[node]
            pairs = zip(self.structure.states[name], mix, strict=True)
            return float(sum(w * self.value_at({**setting, name: s}) for s, w in pairs if w))
        self._check_mean("The value at this setting", held)
        return self._as_value(self._response.given(held))

    def gates(self) -> pd.Series:
        """The function of each latent variable and of the target, from the target down.

        It is a name such as "OR", "2-of-3" or "nearly AND", or else the table's rules in words.
        """
        on = None if self._is_numeric else self._places
        words = in_words(self.structure, self._net, self._named_gates, on, self._unclear_gates)
        for place, name in enumerate([*self.structure.hidden, self.target]):
            if name in self._open_tables.names:
                words[place] = "a table that is not given in full"
        if self._noted_kind and not self.structure.hidden and not self._named_gates:
            words = [self._noted_kind]
        names = self.structure.nodes[: -len(words) - 1 : -1]
        return pd.Series(words[::-1], index=_index(names, "node"), name="gate", dtype=object)

    def formula(self) -> str:
        """Exactly what the network computes, as text: a points table, a product, or rules.

        If no short formula does that, it is refused.
        """
        self._open_tables.check_every_setting("The formula")
        if self._question.noted:
            return self._question.noted[1]
        if self._formula:
            return str(self._formula)
        words = self.gates().to_dict()
        return "\n".join(gate_by_gate(self._question, words, self._named_gates, self._places))

    @cached_property
    def _formula(self) -> NamedFormula | None:
        """The formula with terms that can be drawn, if any. A file keeps only a decision's text."""
        question = self._question
        if question.formula or self._noted_kind or self._open_tables.names:
            return question.formula
        return found_formula(question, self._named_gates)

    @property
    def _noted_kind(self) -> str:
        """What kind of decision the network was learned as, if any."""
        return self._question.noted[0] if self._question.noted else ""

    def _add_caveat(self, caveat: str) -> None:
        """Warn of a caveat that shows only when an answer is worked out, and keep it."""
        warn(caveat)
        if caveat not in self.caveats:
            self.caveats.append(caveat)

    def _check_mean(self, question: str, held: Ints) -> None:
        """Refuse a mean over the free inputs if it depends on a number that was not given."""
        self._open_tables.check_mean(question, held)
        if not self._is_numeric and (needed := self._needed_priors(self._response, held)):
            why = " ".join(sentences(needed.items()))
            raise InputError(f"{question} depends on priors. {why} {self._question.advice}")

    def _needed_priors(self, response: Response, held: Ints) -> dict[str, str]:
        """The missing priors that could change the response's mean, with their reasons."""
        if not self._missing_priors:
            return {}
        names = itertools.compress(self.structure.inputs, response.depends_on(held))
        return {name: self._missing_priors[name] for name in names if name in self._missing_priors}

    def _coded(self, option: str, states: Any) -> Ints:
        """A setting with a gap for each input that is not named. A ramp gives its nearer end."""
        held, named = dict.fromkeys(self.structure.inputs, GAP), as_mapping(option, states)
        for node, mix in self._mixes(named).items():
            name = self.structure.inputs[node]
            named[name] = self.structure.states[name][mix.argmax()]
        for name, own in named.items():
            if name not in held:
                raise unknown_name("input", name, held)
            held[name] = state_place(self.structure, name, own)
        return np.array([*held.values()])

    def _mixes(self, setting: Mapping[str, Any] | None) -> dict[int, Floats]:
        """For each input whose number is on a ramp, the mix of states that it stands for."""
        found, named = {}, dict(setting) if setting is not None else {}
        for node, bands in self._ramps.items():
            number = as_numbers([named.get(self.structure.inputs[node])])
            if bands.holds(number)[0] and number[0] > bands.lasts[bands.below(number)[0]]:
                found[node] = bands.weights(number)[:, 0]
        return found

    def _as_value(self, chance: float) -> float:
        """For a numeric outcome, the number that the state's probability stands for."""
        if (ends := ends_in(self.structure)) is None:
            return chance
        return float(ends[1 - self._state] + chance * (ends[self._state] - ends[1 - self._state]))

    @cached_property
    def _lacks_priors(self) -> bool:
        """Whether an input without a prior matters at any setting. A numeric outcome needs none."""
        if self._is_numeric or not self._missing_priors:
            return False
        return bool(self._needed_priors(self._all_alike, self._coded("", {})))

    @property
    def _state(self) -> int:
        if self._question.state is None:
            raise InputError(
                f"Say which state of {self.target!r} is meant, with state= or --state. It has "
                f"{listing(self.structure.states[self.target])}."
            )
        return self._question.state

    @cached_property
    def _on(self) -> dict[str, int]:
        """The place of the state that means on, for each node of two states where it is known."""
        found, states = dict(self._question.on), self.structure.states
        unnamed = {
            name: place
            for place, name in enumerate(self.structure.inputs)
            if len(states[name]) == 2 and name not in found
        }
        if unnamed and not self._is_numeric:
            with suppress(InputError):
                self._open_tables.check_every_setting("Which state is on")
                shifts = self._structural_importance.shifts
                found |= {name: int(shifts[place] >= 0) for name, place in unnamed.items()}
        return found

    @cached_property
    def _places(self) -> list[int]:
        """The place of the on state for every node in turn.

        Where `_on` does not know it, the entry is a guess, on which no answer may rest.
        """
        pairs = zip(self.structure.nodes, on_states(self.structure), strict=True)
        return [self._on.get(name, otherwise) for name, otherwise in pairs]

    @cached_property
    def _unclear_gates(self) -> set[int]:
        """The gates that could be an AND or an OR, depending on which state of a node means on."""
        names, wiring = self.structure.nodes, self.structure.wiring
        unclear = {
            node
            for node, name in enumerate(names)
            if wiring.n_states[node] == 2 and name not in self._on
        }
        return {gate for gate in wiring.gates if unclear & {gate, *wiring.parents[gate]}}

    @cached_property
    def _by_name(self) -> list[int]:
        """Each input's rank by name, so that ties do not depend on the order in a file."""
        ranks: list[int] = np.argsort(np.argsort([*map(str, self.structure.inputs)])).tolist()
        return ranks

    @cached_property
    def _named_gates(self) -> dict[int, NamedGate]:
        if self._is_numeric:
            return arithmetic_gates(self.structure.wiring, self._net.chains())
        found = boolean_gates(self.structure.wiring, self._net.chains(), self._places, literal=True)
        return {
            node: gate
            for node, gate in found.items()
            if node not in self._unclear_gates
            and self.structure.nodes[node] not in self._open_tables.names
        }

    @cached_property
    def _response(self) -> Response:
        try:
            return Response.of(self._question.function, self._state)
        except TooLarge:
            raise InputError(
                f"The causes of {self.target!r} are too densely connected for a decision diagram "
                "or for exact inference. Analyze a node further down."
            ) from None

    @cached_property
    def _all_alike(self) -> Response:
        """The response when all settings count alike, which needs no priors."""
        return self._response.with_priors(self._question.uniform)

    @cached_property
    def _importance(self) -> Importance:
        return self._with_ramps(self._response).importance(np.random.default_rng(0))

    @cached_property
    def _structural_importance(self) -> Importance:
        return self._with_ramps(self._all_alike).importance(np.random.default_rng(0))

    def _with_ramps(self, response: Response) -> Response:
        """The response with the variance that it has when inputs vary along their ramps."""
        return (
            Response.of(with_ramps(response.net, self._ramps), self._state)
            if self._ramps
            else response
        )

    @cached_property
    def _ramps(self) -> dict[int, Bands]:
        """The bands of the inputs that have ramps."""
        return ramps_among(map(self.structure.states.__getitem__, self.structure.inputs))

    @cached_property
    def _cut_sets(self) -> CutSets:
        names, states = self.structure.nodes, self.structure.states
        if self._is_numeric:
            raise InputError("There are no cut sets: the outcome is a number.")
        if other := [name for name in self.structure.inputs if len(states[name]) != 2]:
            raise InputError(f"There are no cut sets: {listing(other, 3)} must have two states.")
        self._open_tables.check_every_setting("The list of cut sets")
        try:
            return CutSets.of(bdd.takes_state(self._net, self._state), self._places)
        except bdd.NotDeterministic as error:
            name = names[self._net.wiring.owner[error.node]]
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


def _index(names: list[str], title: str) -> pd.Index:
    return pd.Index(names, name=title, tupleize_cols=False)
