"""What a study is set up with: its structure, examples and goal, as they are checked and stored."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.surface.fitting import MAX_POINTS
from hiddenwood.errors import InputError, listing
from hiddenwood.ranges import Range
from hiddenwood_adapters.causal.analysis.question import state_place
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.response import needs_surface, problem_of
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.store import Transaction, Trial
from hiddenwood_adapters.networks.nodes import State
from hiddenwood_adapters.networks.state_names import named_on_state

MAX_PARAMETERS = 5000  # of tables whose outcome has states. The design holds their covariance.
_SIGNS = {"learn": 0, "max": 1, "min": -1}


class Aim(NamedTuple):
    """What a study's trials are chosen for."""

    goal: str = "learn"
    state: int | None = None  # the place of the state whose probability "max" or "min" is about

    @property
    def sign(self) -> int:
        return _SIGNS[self.goal]


@dataclass(frozen=True)
class Plan:
    """All that a study was set up with, as it is read back from the store."""

    structure: Structure
    examples: Ints
    aim: Aim
    seed: int
    prefix: str  # of the trials' ids


def checked_aim(structure: Structure, goal: str | None, state: State | None) -> Aim | None:
    """Check the arguments `goal` and `state` of a study. Returns None if no goal was given."""
    if goal not in (None, *_SIGNS):
        raise InputError(f"goal must be 'learn', 'max' or 'min'; got {goal!r}.")
    if goal in (None, "learn") or structure.is_numeric:
        if state is not None:
            raise InputError("state is for the goal 'max' or 'min', and an outcome with states.")
        return None if goal is None else Aim(goal)
    states = structure.states[structure.target]
    place = (
        named_on_state(states) if state is None else state_place(structure, structure.target, state)
    )
    if place is None:
        raise InputError(
            f"Say which state's probability the goal is about, with state= or --state. "
            f"{structure.target!r} has {listing(states)}."
        )
    return Aim(str(goal), place)


def facts_of(structure: Structure, examples: Ints, rng: np.random.Generator) -> dict[str, Any]:
    """What a new study stores. A structure that is too large is refused."""
    size = structure.wiring.n_parameters
    if structure.wiring.n_states[-1] < 2 or not (
        needs_surface(structure) or size <= MAX_PARAMETERS
    ):
        raise InputError(
            "A study takes a target of two states or more, and tables of up to "
            f"{MAX_PARAMETERS:,} free numbers; these have {size:,}."
        )
    if needs_surface(structure):
        problem_of(structure)
    return {
        "nodes": [[n, structure.parents[n], structure.states[n]] for n in structure.nodes],
        "ranges": [[n, span.low, span.high, span.step] for n, span in structure.ranges.items()],
        "is_numeric": structure.is_numeric,
        "is_unwired": not structure.is_wired,
        "examples": examples.tolist(),
        "priors": list(structure.priors.items()),
        "seed": int(rng.integers(2**63)),
        # A letter first, so that no spreadsheet takes an id for a number or a date.
        "prefix": "t" + secrets.token_hex(3),
    }


def stored_plan(stored: Transaction) -> Plan:
    """The plan of a study, whose whole file is checked on the way. Older ones lack some facts."""
    stored.check_whole()
    with stored.parsing("its structure"):
        nodes, priors = stored.fact("nodes"), dict(stored.fact("priors") or ())
        states, target = {name: states for name, _, states in nodes}, nodes[-1][0]
        states |= {target: float} if stored.fact("is_numeric") else {}
        states |= {name: Range(*span) for name, *span in stored.fact("ranges") or ()}
        structure = Structure({name: parents for name, parents, _ in nodes}, states, priors=priors)
        if stored.fact("is_unwired"):
            structure = Structure.unwired(states, target, priors=priors)
        aim = Aim(*stored.fact("aim") or ())
        if aim.sign and not structure.is_numeric:
            structure.states[target][aim.state]  # type: ignore[index]
    codec = PointCodec.of(structure, measuring=True)
    stored.check_fits(
        [*map(codec.n_codes, codec.inputs)],
        [*map(codec.n_codes, codec.measured)],
        None if structure.is_numeric else codec.n_codes(target),
    )
    examples = np.array(stored.fact("examples"), dtype=np.int64).reshape(-1, len(codec.inputs))
    return Plan(structure, examples, aim, stored.fact("seed"), stored.fact("prefix"))


def is_same_system(stored: Structure, given: Structure) -> bool:
    """Whether a study's file can go on with the structure that was given."""
    parts = [(s.parents, s.states, s.ranges, s.is_numeric) for s in (stored, given)]
    return parts[0] == parts[1]


def check_room(structure: Structure, trials: Callable[[], Sequence[Trial]]) -> None:
    """Refuse outcomes that would leave a study too large to be fitted."""
    if not needs_surface(structure):
        return
    n_settings = len({(trial.observed, *trial.setting) for trial in trials() if trial.is_told})
    if n_settings > MAX_POINTS:
        raise InputError(
            f"The study would have outcomes at {n_settings:,} different settings; the limit is "
            f"{MAX_POINTS:,}. Replicates do not count. Nothing was recorded."
        )
