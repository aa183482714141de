"""The learner that spends the fewest experiments, on named structures."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.answers import AnswerLog
from hiddenwood.causal.frugal.accuracy import ROUNDING, accuracy_goal, rare_goal, rarest
from hiddenwood.causal.frugal.learn import MOST_EXPERIMENTS, Learning, smallest_wiring
from hiddenwood.causal.frugal.numeric import NumericLog
from hiddenwood.causal.frugal.result import Result
from hiddenwood.errors import check_count, check_share, listing, warn
from hiddenwood_adapters.aliases import Network, Oracle, Settings
from hiddenwood_adapters.causal.learners.experimenter import Experimenter
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes
from hiddenwood_adapters.causal.tables import on_states
from hiddenwood_adapters.randomness import Seed, generator

_LARGE_GAP = 1e-3  # between the function and its fitted network
_ROUNDING_AT_MOST = 2e-3  # a misfit below this is likelier rounded answers than wrong wiring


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
        Nodes that showed more states than allowed. Their bound is too low, or an input below
        them also acts through another branch.
    out_of_budget : bool
        Whether `max_experiments` cut the learning short.
    proved_within : str or None
        A family of gates, such as ``"k-of-n gates"``, in which every choice that fits the answers
        predicts as the model does. That the system is of this family was only checked, as is all
        of the result if this is None: on the `n_fresh` settings.
    """

    error: float
    largest_error: float
    n_fresh: int
    n_states: dict[str, int]
    irrelevant_inputs: list[str]
    unreached_rows: dict[str, int]
    suspects: list[str]
    out_of_budget: bool
    proved_within: str | None = None


class FrugalExp(Experimenter):
    """Learns any wiring from few experiments: a tree from about as many as its tables have rows.

    Nodes may have any numbers of states, parents and children, and be probabilistic or not. A
    hidden node's number of states is an upper bound. Experiments are asked in batches.

    Parameters
    ----------
    structure : Structure or pgmpy network
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    max_experiments : int, optional
        Never exceeded; examples and the few settings that are asked again do not count.
        If it ends the work early, there is a warning and the best model so far;
        pass `log_` as `known` to go on. Where causes are shared, the default is 100,000.
    tolerance : float
        How far an answer may be from the truth: 1e-6 for answers printed with six decimals. For a
        numeric outcome, it is a share of the largest answer.
    random_state : int or numpy Generator, optional

    Attributes
    ----------
    network_ : pgmpy network
    network_error_ : float
        The largest gap seen between `network_` and `predict_proba`. For a tree it is normally 0.
    report_ : Report
        Error on fresh settings, irrelevant inputs, unreached rows, and doubts about the wiring.
    log_ : pandas.DataFrame
        Each setting, its answer, and its round and kind.
    n_experiments_, n_rounds_ : int
        Distinct settings asked (examples and known answers not counted), and calls of the oracle.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    >>> def system(s):
    ...     return (((s.a == "1") & (s.b == "1")) | (s.c == "1")).astype(int)
    >>> learner = hw.FrugalExp(structure, random_state=0).fit(system)
    >>> learner.predict({"a": [1, 1], "b": [0, 1], "c": [0, 0]}).tolist()
    ['0', '1']
    """

    _takes_numbers = True
    _unit = 1.0  # of the errors: for a numeric outcome, what a chance of 1 stands for

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        max_experiments: int | None = None,
        tolerance: float = 1e-12,
        random_state: Seed = None,
    ) -> None:
        super().__init__(structure, target, inputs)
        self.max_experiments = max_experiments
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(
        self,
        oracle: Oracle,
        examples: Settings | None = None,
        *,
        known: Settings | None = None,
        progress: bool = False,
    ) -> Self:
        """Run the experiments.

        Parameters
        ----------
        oracle : callable
            Takes settings; returns (rows, target states) probabilities, or a state name a row.
            For a numeric outcome, a number a row.
        examples : table of settings, optional
            Settings that occur naturally. Their answers serve as free counterexamples.
        known : optional
            An earlier `log_`, or settings with a column for the target. Only up to 8 are
            asked again, to check that the system is the same. With the same examples and
            `random_state`, the work picks up where it stopped.
        progress : bool
            Count the answers on standard error.
        """
        tolerance = max(check_share("tolerance", self.tolerance, zero=True), 1e-15)
        self._codec.tolerance, budget = tolerance, self._budget()
        settings, rng = self._examples(examples), generator(self.random_state)
        with self._experimenting(oracle, known, progress, budget) as log:
            if isinstance(log, NumericLog):
                result = log.learned(
                    lambda own: self._learn(log, settings, own, deepcopy(rng)), tolerance
                )
                (result, low, high), tolerance = log.tightened(result), log.tolerance
                self._ends, self._unit = (low, high), log.span
            else:
                result = self._learn(log, settings, tolerance, rng)
        self._conclude(result, settings)
        self._warn(result, log.everything()[1], tolerance, len(settings))
        if isinstance(log, NumericLog) and result.misfit <= accuracy_goal(tolerance):
            _warn_of_markers(log, result.misfit, tolerance)
        return self

    def _budget(self) -> int | None:
        budget = self.max_experiments
        return None if budget is None else check_count("max_experiments", budget, least=0)

    def _learn(
        self, log: AnswerLog, examples: Ints, tolerance: float, rng: np.random.Generator
    ) -> Result:
        structure, on = self.structure, on_states(self.structure)
        check_table_sizes(structure, smallest_wiring(structure.wiring))
        open_nodes = {i for i, name in enumerate(structure.nodes) if name in structure.open_nodes}
        return Learning(structure.wiring, log, examples, on, open_nodes, tolerance, rng).run()

    def _conclude(self, result: Result, examples: Ints) -> None:
        self._keep(result.function, result.valid, examples, result.settled)
        self.network_error_, self.report_ = result.gap * self._unit, self._report(result)

    def _facts(self) -> dict[str, Any]:
        report = self.report_
        doubts = {
            "proved within": report.proved_within,
            "irrelevant inputs": report.irrelevant_inputs,
            "wiring contradicted at": report.suspects,
            "out of budget": report.out_of_budget,
        }
        checked = (
            {f"error on {report.n_fresh} fresh settings": report.error} if report.n_fresh else {}
        )
        return super()._facts() | checked | {name: each for name, each in doubts.items() if each}

    def _report(self, result: Result) -> Report:
        names, errors = self.structure.nodes, result.fresh_errors * self._unit
        counts = (chain[-1].shape[1] for chain in result.valid.chains())
        return Report(
            error=float(errors.mean()) if len(errors) else math.nan,
            largest_error=result.misfit * self._unit if len(errors) else math.nan,
            n_fresh=len(errors),
            n_states=dict(zip(self.structure.hidden, counts, strict=False)),
            irrelevant_inputs=[self._codec.inputs[node] for node in result.irrelevant],
            unreached_rows={names[node]: count for node, count in result.unreached.items()},
            suspects=[names[node] for node in result.suspects],
            out_of_budget=result.out_of_budget,
            proved_within=result.proved_within,
        )

    def _warn(self, result: Result, answers: Floats, tolerance: float, n_examples: int) -> None:
        off = f"The model is off by up to {result.misfit * self._unit:.2g} on answered settings."
        off = off if len(answers) else "Nothing was answered, so it knows nothing."
        rounding = " If the answers are rounded or noisy, say by how much with tolerance."
        if suspects := self.report_.suspects:
            states, hidden = (
                self.structure.states,
                set(self.structure.hidden) - self.structure.open_nodes,
            )
            default = [name for name in suspects if name in hidden and len(states[name]) == 2]
            opening = (
                f" A hidden node has two states by default: states={dict.fromkeys(default)!r:.200} "
                "leaves the count to the learner."
            )
            warn(
                f"The answers contradict the wiring at {listing(suspects)}: more "
                "states show there than are allowed. Either the node needs more states, or an "
                f"input below it also acts through another branch. {off}"
                + (opening if default else "")
                + (rounding if result.excess < _ROUNDING_AT_MOST else "")
            )
        elif not result.out_of_budget and result.misfit > accuracy_goal(tolerance):
            warn(f"{off} No node was found at fault.{rounding}")
        elif not result.out_of_budget and result.misfit > max(
            rare_goal(answers, tolerance), ROUNDING
        ):
            warn(
                f"{off} Some outcomes are as rare as {rarest(answers):.2g}, and may be wrong in "
                "relative terms."
            )
        if result.out_of_budget:
            budget = MOST_EXPERIMENTS if self.max_experiments is None else self.max_experiments
            warn(
                f"The budget, max_experiments={budget}, ended before the system was "
                f"learned. This is the best model so far. {off} To go on without paying again, "
                "pass log_ as known."
            )
        if result.gap > (0 if self.structure.wiring.is_tree else _LARGE_GAP):
            warn(
                f"No valid tables were found for the learned function: network_ differs from "
                f"predict_proba by up to {self.network_error_:.2g}."
            )
        if not result.out_of_budget:
            self._warn_of_what_never_showed(result, answers, tolerance, n_examples)

    def _warn_of_what_never_showed(
        self, result: Result, answers: Floats, tolerance: float, n_examples: int
    ) -> None:
        unseen = [self.structure.nodes[node] for node in result.never_showed]
        saw_all = len(answers) == math.prod(len(self._codec.states[n]) for n in self._codec.inputs)
        advice = "" if saw_all else " If other settings matter, pass some as examples."
        if np.ptp(answers, axis=0).max() <= 2 * tolerance:
            warn(f"All {len(answers):,} settings got one answer, so the model is constant.{advice}")
        elif result.may_miss_states and not saw_all:
            warn(
                "The system has sharp rules, such as logic, caps or thresholds, and parts of it "
                f"may never have shown. The model was only checked, on {len(answers):,} settings, "
                f"and may be wrong at rare others.{advice}"
            )
        elif unseen and not saw_all and not n_examples:
            warn(
                f"No setting was found at which {listing(unseen)} changes the outcome, so the "
                f"model holds them constant.{advice}"
            )


def _warn_of_markers(log: NumericLog, misfit: float, tolerance: float) -> None:
    sizes, off = np.abs(log.numbers()), misfit * log.span
    usual = np.quantile(sizes[sizes > 0], 0.25) if sizes.any() else 0
    if usual and off > max(_LARGE_GAP * usual, 10 * tolerance * log.span):
        warn(
            f"Some answers dwarf the usual ones, of about {usual:.2g}, so the model is off "
            f"by up to {off:.2g}. Give a marker such as 1e9 a value nearer the others."
        )
