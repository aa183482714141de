"""The report of FrugalExp and WiringLearner."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from hiddenwood.causal.exact.result import Result
from hiddenwood_adapters.causal.structure import Structure


@dataclass(frozen=True)
class Report:
    """How far a learned tree can be trusted.

    Attributes
    ----------
    error : float
        The mean total variation on `n_fresh` answered settings that the model was not fitted to:
        unused examples, settings asked for the purpose, and any that it could not fit. NaN if
        there were none. For a numeric outcome, errors are in its own units.
    largest_error : float
        On any answered setting. NaN if none was fresh.
    n_states : dict
        The states found for each hidden node.
    irrelevant_inputs : list
        Inputs that never mattered.
    unreached_rows : dict
        For each node that has any, the rows of its declared table that no experiment reached,
        because it never showed at the target or a parent has fewer states than allowed.
    suspects : list
        Nodes that were given no states and needed more than two, or that showed more than
        allowed before the budget ended. An input below them may also act through another branch.
    out_of_budget : bool
        Whether `max_experiments` cut the learning short.
    proved_within : str or None
        A family of gates, such as ``"k-of-n gates"``. Every model of this family that fits the
        answers is proved to predict as this one does. That the system belongs to the family is not
        proved, but tested on the `n_fresh` settings. If this is None, those tests are all there is.
    tolerance : float
        The one that was passed, or the answers' own rounding if the model needed that.
    most_wrong : float
        With 95% confidence, the model is wrong on at most this share of settings that are drawn
        as the fresh ones were. It is exact if every setting was answered.
    precision : dict
        For each input that is a range, how closely its thresholds were located.
    widest_missed : dict
        For each numeric input, the widest stretch in which no value was tried while the input
        mattered. Only a band that is narrower can have been missed. It is 0 if all were tried.
    """

    error: float
    largest_error: float
    n_fresh: int
    n_states: dict[str, int]
    irrelevant_inputs: list[str]
    unreached_rows: dict[str, int]
    suspects: list[str]
    out_of_budget: bool
    proved_within: str | None
    tolerance: float
    most_wrong: float
    precision: dict[str, float] = field(default_factory=dict)
    widest_missed: dict[str, float] = field(default_factory=dict)


def report_of(
    given: Structure,
    found: Structure,
    result: Result,
    unit: float,
    tolerance: float,
    too_small: Collection[int],
) -> Report:
    """A result with nodes by name, and with errors in the outcome's units, which is `unit` times.

    `given` is the user's structure, and `found` the learned one. They have the same nodes, unless
    the wiring had to be found. `too_small` has the nodes that showed more states than allowed.
    """
    errors = result.fresh_errors * unit
    counts = (chain[-1].shape[1] for chain in result.net.chains())
    n_states = dict(zip(found.hidden, counts, strict=False))
    suspects = {name for name in found.unstated_nodes if n_states[name] > 2}
    suspects.update(found.nodes[node] for node in too_small)
    return Report(
        error=float(errors.mean()) if len(errors) else math.nan,
        largest_error=result.misfit * unit if len(errors) else math.nan,
        n_fresh=len(errors),
        n_states=n_states,
        irrelevant_inputs=[given.inputs[node] for node in result.irrelevant],
        unreached_rows={found.nodes[node]: count for node, count in result.unreached.items()},
        suspects=[name for name in found.nodes if name in suspects],
        out_of_budget=result.out_of_budget,
        proved_within=result.proved_within,
        tolerance=tolerance,
        most_wrong=result.most_wrong,
    )
