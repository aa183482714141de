"""The fit of a study or of `LatentLearner` where the tables of a wiring do not suffice.

That is so if the outcome is a number, an input is a range, or there is no wiring. A number has one
response `Surface`. An outcome with states has one for the frequency of each, or one in all for two.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation, two_states
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface import networks
from hiddenwood.causal.surface.ensemble import LEAST_POINTS, Surface
from hiddenwood.causal.surface.fitting import MAX_PARAMETERS, MAX_POINTS, Problem
from hiddenwood.causal.surface.frequencies import frequencies
from hiddenwood.causal.surface.measurements import Measurements, distinct_points
from hiddenwood.causal.surface.process import Objective, closed_form
from hiddenwood.causal.surface.sensitivity import Sensitivity
from hiddenwood.causal.surface.trees import Node
from hiddenwood.errors import InputError, check_share
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.structure import Structure, graph_of
from hiddenwood_adapters.labels import unused_name

MAX_INPUTS, MAX_STATES = 200, 2000  # The states are those of all inputs together.
_COMPARED = 2048  # A network is compared with the predictions at so many settings.

Of = Literal["prediction", "outcome"]  # what an interval is of


def needs_surface(structure: Structure) -> bool:
    return structure.is_numeric or bool(structure.ranges) or not structure.is_wired


def problem_of(structure: Structure, objective: Objective = closed_form) -> Problem:
    """What is known before any trial. A structure that is too large is refused."""
    codec = PointCodec.of(structure)
    knots = [axis.n_states for axis in codec.space.axes]
    wiring = structure.wiring.with_states([*knots, *structure.wiring.n_states[len(knots) : -1], 2])
    if len(knots) > MAX_INPUTS or sum(knots) > MAX_STATES:
        raise InputError(
            f"There are {len(knots):,} inputs with {sum(knots):,} states in all; the limits are "
            f"{MAX_INPUTS:,} and {MAX_STATES:,}. An input that is a number can be a hw.Range."
        )
    if structure.hidden and wiring.n_parameters > MAX_PARAMETERS:
        raise InputError(
            f"The wiring's tables have {wiring.n_parameters:,} free numbers, where a range counts "
            f"as 7 states; the limit is {MAX_PARAMETERS:,}. Add hidden nodes, or give no wiring."
        )
    bounds = codec.bounds.ends if structure.is_numeric else (0, 1)
    return Problem(codec.space, wiring if structure.hidden else None, bounds, objective)


def check_interval(structure: Structure, level: float, of: str) -> tuple[float, bool]:
    """The options of `predict_interval`: the level, and whether it is for an outcome."""
    if of not in ("prediction", "outcome"):
        raise InputError(f"of must be 'prediction' or 'outcome'; got {of!r}.")
    if of == "outcome" and not structure.is_numeric:
        raise InputError(f"of='outcome' is for a number, but {structure.target!r} has states.")
    return check_share("level", level), of == "outcome"


class Response:
    """The surfaces of one outcome, with names for their inputs.

    `outcomes` has a number for each setting, or a count for each state. `kinds` has a label for
    each setting, and only those with the same label count as replicates.
    """

    def __init__(
        self,
        structure: Structure,
        settings: Ints,
        outcomes: Floats,
        seed: int,
        kinds: Sequence[int] | None = None,
        objective: Objective = closed_form,
    ) -> None:
        self.given, self.codec, self._seed = structure, PointCodec.of(structure), seed
        self.problem, points = problem_of(structure, objective), self.codec.points(settings)
        labelled, where = distinct_points(np.c_[points, kinds or np.zeros(len(points))])
        if len(labelled) > MAX_POINTS:
            raise InputError(
                f"There are outcomes at {len(labelled):,} different settings; the limit is "
                f"{MAX_POINTS:,}. Replicates do not count."
            )
        self._priors: list[Any] = [structure.priors.get(name) for name in structure.inputs]
        self.kinds = labelled[:, -1]  # of the surfaces' points
        self._points, self._where, self._outcomes = labelled[:, :-1], where, outcomes

    @cached_property
    def measurements(self) -> list[Measurements]:
        if self.codec.is_numeric:
            no_noise = np.zeros(len(self._points))
            return [Measurements(self._points, self._outcomes.ravel(), self._where, no_noise)]
        counts = np.zeros((len(self._points), self._outcomes.shape[1]))
        np.add.at(counts, self._where, self._outcomes)
        modelled = counts.T[1:] if counts.shape[1] == 2 else counts.T
        return [frequencies(self.problem, self._points, own, counts.sum(1)) for own in modelled]

    @cached_property
    def surfaces(self) -> list[Surface]:
        return [Surface(self.problem, data, [self._seed]) for data in self.measurements]

    def surface_of(self, state: int) -> tuple[Surface, bool]:
        """The surface for a state, and whether that is of the other state of two."""
        if len(self.surfaces) > 1:
            return self.surfaces[state], False
        return self.surfaces[0], not (state or self.codec.is_numeric)

    def predict(self, settings: Ints) -> Floats:
        """The mean outcomes (rows, 1), or the distributions (rows, states).

        An input that is a gap is averaged over, under its prior.
        """
        question = Sensitivity(self.means, self.codec.space, self._priors)
        return question.mean(self.codec.points(settings))

    def interval(self, settings: Ints, level: float, *, of_outcome: bool) -> Floats:
        """The bounds on `predict`, with a first axis for the low and the high one."""
        points = self.codec.points(settings)
        has_gaps, columns = np.isnan(points).any(axis=1), []
        if of_outcome and has_gaps.any():
            reason = "an interval for an outcome needs every input. Fill in the blank."
            raise InputError(reason, row=int(has_gaps.argmax()) + 1)
        for surface in self.surfaces:
            columns.append(surface.interval(points, level, of_outcome=of_outcome))
            if has_gaps.any() and surface.is_tested:
                drawn = Sensitivity(surface.draws, self.codec.space, self._priors).mean(
                    points[has_gaps]
                )
                columns[-1][:, has_gaps] = np.quantile(drawn, [0.5 - level / 2, 0.5 + level / 2], 1)
        if len(columns) == 1 and not self.codec.is_numeric:
            columns.insert(0, 1 - columns[0][::-1])
        predicted = self.predict(settings)
        low, high = np.stack(columns, axis=-1)
        return np.array([np.minimum(low, predicted), np.maximum(high, predicted)])

    @property
    def is_tested(self) -> bool:
        return all(surface.is_tested for surface in self.surfaces)

    def error(self, served: Ints) -> float:
        """For a number, the root mean square error on left-out outcomes.

        For states, the mean total variation from the truth that is expected at these settings.
        """
        if not self.is_tested:
            return math.nan
        if self.codec.is_numeric:
            return self.surfaces[0].left_out.error
        drawn = [surface.draws(self.codec.points(served)) for surface in self.surfaces]
        return float(sum(abs(own - own[:, :1]).mean() for own in drawn) / min(len(drawn), 2))

    def noise(self, served: Ints) -> float:
        """The replicates' standard deviation; with too few, the models' noise at these settings."""
        data = self.measurements[0]
        means = np.bincount(data.where, data.values) / np.bincount(data.where)
        is_whole = ~data.has_gap
        deviations = (data.values - means[data.where])[is_whole[data.where]]
        if (freedom := len(deviations) - is_whole.sum()) >= LEAST_POINTS:
            return math.sqrt(deviations @ deviations / freedom)
        return math.sqrt(self.surfaces[0].joint(self.codec.points(served))[2].mean())

    def draws(self, state: int) -> Callable[[Floats], Floats]:
        """A function that gives the number or the state's probability, as `Surface.draws` does."""
        surface, is_other = self.surface_of(state)

        def function(points: Floats) -> Floats:
            drawn = 1 - surface.draws(points) if is_other else surface.draws(points)
            if len(self.surfaces) > 1:  # The estimate is that of `predict`, which sums to 1.
                drawn[:, 0] = self.means(points)[:, state]
            return drawn

        return function

    @cached_property
    def structure(self) -> Structure:
        """The wiring that was given; or else the one that the data support, which may be flat."""
        return self.given if self.given.is_wired else self.found or self.given

    @cached_property
    def found(self) -> Structure | None:
        """The wiring that the search found, if the data support any hidden node of it."""
        best = self._leading.best("tree")
        if best is None or not self._supported:
            return None
        states = graph_of(self.given)[1]
        return self._named(best.tree.wiring(self._supported), states)[0]

    @cached_property
    def network(self) -> tuple[Structure, BayesNet, tuple[float, float] | None]:
        """Valid tables, their structure, in which a range is its knots, and a number's ends."""
        given, hidden = self.given, () if self.given.is_wired else self._supported
        net, ends = networks.network_of(self._leading, hidden, self.means)
        states = {**graph_of(given)[1], **{n: self.codec.network_states(n) for n in given.inputs}}
        if given.hidden:
            structure, names = Structure(given.parents, states, priors=given.priors), given.nodes
        else:
            structure, names = self._named(net.wiring, states)
        tables = [net.tables[names.index(name)] for name in structure.nodes[len(given.inputs) :]]
        return structure, BayesNet.of(structure.wiring, tables), ends

    @cached_property
    def network_error(self) -> float:
        """The network's distance from `predict`: the root mean square, or the total variation."""
        space, (_, net, ends) = self.codec.space, self.network
        points = space.sample(_COMPARED, np.random.default_rng(0))
        inputs = space.weights(points)
        for name in self.codec.scales:  # Between its states, the network follows straight lines.
            place = self.codec.place(name)
            knots = self.codec.network_space.axes[place].knots
            inputs[place] = np.array(
                [np.interp(points[:, place], knots, row) for row in np.eye(len(knots))]
            )
        own, theirs = self.means(points), net.predict_mixed(inputs)
        if ends is None:
            return float(total_variation(own, theirs).mean())
        return math.sqrt(((theirs @ ends - own[:, 0]) ** 2).mean())

    @property
    def network_caveat(self) -> str:
        error = self.network_error
        return f"The network is off from the fit's own predictions by {error:.2g} on average."

    @cached_property
    def _leading(self) -> Surface:
        """The surface that decides the wiring: the one whose evidence gains most from a wiring."""
        return max(self.surfaces, key=lambda own: max(own.lead_of("tree"), own.lead_of("tables")))

    @cached_property
    def _supported(self) -> list[Node]:
        return networks.supported_gates(self._leading)

    def means(self, points: Floats) -> Floats:
        means = np.column_stack([surface.mean(points) for surface in self.surfaces])
        if self.codec.is_numeric:
            return means
        return two_states(means) if means.shape[1] == 1 else as_distributions(means)

    def _named(self, wiring: Wiring, states: Mapping[str, Any]) -> tuple[Structure, list[str]]:
        """A wiring that was found, with names for its hidden nodes; and each node's name."""
        given = self.given
        hidden = [unused_name(f"h{n + 1}", given.nodes) for n in range(len(wiring.hidden))]
        names = [*given.inputs, *hidden, given.target]
        parents = {names[n]: [names[p] for p in own] for n, own in enumerate(wiring.parents)}
        own_states = {name: states[name] for name in (*given.inputs, given.target)}
        found = Structure(parents, own_states | dict.fromkeys(hidden, 2), priors=given.priors)
        return found, names
