"""`learn --table` for noisy outcomes, which are fitted as they are and not asked like an oracle."""

import math
from dataclasses import asdict
from typing import Any

import hiddenwood as hw
from hiddenwood_adapters.cli.output import working

_MOST_LEVELS = 12  # A column with more different numbers is a range, as for an outcome.


def noisy_rows(
    file: "hw.TableFile", structure: "hw.Structure", is_noisy: bool, *, is_given: bool
) -> tuple["hw.Structure", "hw.TableFile", Any] | None:
    """The structure, the file and its outcomes; or None if the table is to be asked as an oracle.

    It is asked if it has each setting, with one outcome, and is not known to be noisy. `is_given`
    is False if the structure was made up from the table.
    """
    numbers = [*structure.ranges, *([structure.target] if structure.is_numeric else [])]
    table = file.read({**structure.states, **dict.fromkeys(numbers, ())})
    if not {*structure.inputs, structure.target} <= {*table}:
        return None  # It has probabilities, or else the oracle names the column that it lacks.
    n_settings = len(table.drop_duplicates(structure.inputs))
    n_answers = len(table.drop_duplicates([*structure.inputs, structure.target]))
    n_possible = math.prod(len(structure.states[name]) for name in structure.inputs)
    has_ranges = any(name in structure.ranges for name in structure.inputs)
    if not (is_noisy or has_ranges) and n_possible <= n_settings == n_answers:
        return None
    if not is_given:
        states: dict[str, Any] = {**structure.states, **dict.fromkeys(numbers, float)}
        for name in structure.inputs:
            own = states[name]
            if len(own) > _MOST_LEVELS and not any(isinstance(state, str) for state in own):
                states[name] = hw.Range(min(own), max(own))
        structure = hw.Structure.unwired(states, structure.target)
    return structure, file, table[structure.target].to_numpy()


def fit(
    structure: "hw.Structure", file: "hw.TableFile", outcomes: Any, seed: int
) -> tuple[Any, dict[str, Any]]:
    """The fitted learner, and what to report of it."""
    with working("Fitting"):
        learner: Any = hw.LatentLearner(structure, random_state=seed).fit(file, outcomes)
        facts = {
            "target": structure.target,
            "method": "LatentLearner",
            "inputs": len(structure.inputs),
            "rows": len(outcomes),
        }
        if not hasattr(type(learner), "status_"):
            return learner, facts | {"log_likelihood": learner.log_likelihood_}
        status = asdict(learner.status_)
        facts["summary"] = learner.status_.summary()
        shown = "error", "noise", "wiring_p_value", "wiring", "network_error"
        facts |= {name: status[name] for name in shown}
        facts["suspect_outcomes"] = [*status["suspects"].values()] or None
        facts["importance"] = (
            hw.analyze(learner, state=_any_state(structure), priors="uniform")
            .importance()
            .reset_index()
        )
    return learner, facts


def _any_state(structure: "hw.Structure") -> Any:
    return None if structure.is_numeric else structure.states[structure.target][-1]
